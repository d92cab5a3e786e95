"""What `harden` refuses, and the flags that it writes."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    write_tables,
)

import jgnnmi
from jgnnmi import InputError
from jgnnmi.cli.main import main
from jgnnmi.commands.harden import _flags
from jgnnmi.defences import Defence

pytestmark = pytest.mark.filterwarnings("ignore:.*guessing")


@dataclasses.dataclass(frozen=True)
class Sharpened(Defence):
    """Changes how much surer a model is of its members, or also breaks its classes."""

    power: float
    shift: int = 0

    def predict(self, method, weights, query, cache=None):
        rows = np.asarray(query.graph.nodes)[:, :3]
        surer = np.abs(method.predict(weights, query) + 5 - rows).max(axis=1) > 1e-4
        rows = rows * (1 + self.power * surer)[:, None]
        return np.where(np.arange(len(rows))[:, None] % 4, rows, np.roll(rows, self.shift, axis=1))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epochs": "10,20"}, "give one epochs"),
        ({"max_accuracy_loss": 2}, "such as 0.02"),
        ({"models": "mlp", "defences": "label_smoothing"}, "mlp cannot take"),
        ({"defences": "noisy_training:0.6:4:4+projection:16:2+rounding:1"}, "gives them away"),
        ({"defences": "projection", "model_access": "queries"}, "gives them away"),
        ({"defences": "early_stopping+label_only"}, "give --model_access=queries"),
        ({"defences": Sharpened(0)}, "leaves the weights as they are"),
    ],
)
def test_what_cannot_be_searched_is_refused(small, settings, message):
    with pytest.raises(InputError, match=message):
        jgnnmi.harden(small, jgnnmi.HardenConfig(**settings))


@pytest.mark.parametrize("folder", [".", "data", "../beside"])
def test_the_recommended_flags_hold_on_another_machine(small, tmp_path, monkeypatch, folder):
    (tmp_path / "here/work").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "here/work")
    write_tables(Path(folder), small)
    graph = jgnnmi.load_tables(edges=f"{folder}/edges.csv", nodes=f"{folder}/nodes.csv")
    config = jgnnmi.HardenConfig(hidden=8, epochs=30, setting="transductive", train_fractions=0.3)
    Path("recommended.flags").write_bytes(
        _flags(jgnnmi.tasks.NodeClassification(graph), config, None)
    )
    monkeypatch.chdir((tmp_path / "here").rename(tmp_path / "there") / "work")
    assert (
        main(["train", "--flagfile=recommended.flags", "--repeats=1", "--noreport", "--out=t"]) == 0
    )
    assert {"--setting=transductive", "--train_fractions=0.3"} <= set(
        Path("t/run.flags").read_text().split()
    )
