"""The command line writes the shadows' members for a batch queue, and reads their outputs back."""

import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import MEMBERS, STORED, dense, printed, quick_audit, ridge, write_tables

from jgnnmi.cli.main import main

IDS = np.array(["007", "a,b", "=1+1", 'say "x"', "id", "NA", *(f"n{i}" for i in range(194))])


def logits_of(graph, members):
    features = dense(graph.features)
    return ridge(features, None, np.where(members, graph.labels, -1))(features, None)


@pytest.fixture
def audit(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("logits.npy", logits_of(small, MEMBERS))
    np.save("members.npy", MEMBERS)
    given = [*write_tables(tmp_path, small, {"id": IDS}), "--logits=logits.npy"]
    given += ["--members=members.npy", "--attacks=lira", "--noreport", "--nodegree_control"]
    return lambda *flags: main(["audit", *given, *flags])


def run_job(graph, members):
    listed = pd.read_csv(members, dtype=str, keep_default_na=False, header=None)[0]
    return logits_of(graph, np.isin(IDS, listed))


def test_lists_go_out_and_outputs_come_back_as_if_we_had_trained(small, audit, tmp_path, capsys):
    queue = tmp_path / "queue"
    assert audit("--write_shadows=queue", "--shadows=2") == 0
    first = (queue / "shadow_000.members.txt").read_bytes()
    assert audit("--write_shadows=queue", "--shadows=4") == 0
    assert "read_shadows=queue" in printed(capsys) and not (tmp_path / "results").exists()
    lists = sorted(queue.glob("*.members.txt"))
    assert len(lists) == 4 and lists[0].read_bytes() == first
    assert all(file.stat().st_mode & 0o077 == 0 for file in lists)

    for index in range(3):
        np.save(queue / f"shadow_00{index}.outputs.npy", run_job(small, lists[index]))
    assert audit("--read_shadows=queue") == 2
    assert "lacks shadow_003.outputs.npy" in capsys.readouterr().err
    table = pd.DataFrame(run_job(small, lists[3])).add_prefix("logit_").assign(id=IDS)
    table[::-1].to_csv(queue / "shadow_003.outputs.csv", index=False, sep=";")
    assert audit("--read_shadows=queue", "--shadows=4", "--out=done") == 0

    here = quick_audit(
        small,
        logits_of(small, MEMBERS),
        train=ridge,
        attacks="lira",
        shadows=4,
        setting="inductive",
    )
    assert pd.read_csv("done/summary.csv")["auc"][0] == pytest.approx(
        here.summary["auc"][0], abs=1e-3
    )


def test_lists_of_another_audit_are_neither_overwritten_nor_read(small, audit, tmp_path, capsys):
    assert audit("--write_shadows=queue") == 0
    assert audit("--write_shadows=queue", "--seed=1") == 2
    assert "is from another audit, and is never overwritten" in capsys.readouterr().err
    assert audit("--write_shadows=queue", "--max_auc=0.6") == 2  # status 0 would pass the gate
    assert audit("--read_shadows=queue", "--ignore_columns=f0") == 2
    assert "are for other data" in capsys.readouterr().err


def test_a_stored_folder_of_format_one_is_read(small, tmp_path):
    folder = shutil.copytree(STORED / "queue_format_1", tmp_path / "queue")
    settings = {"attacks": "lira", "shadows": 2, "setting": "inductive"}
    stored, here = (
        quick_audit(small, logits_of(small, MEMBERS), **settings, **source).summary["auc"][0]
        for source in ({"read_shadows": folder}, {"train": ridge})
    )
    assert stored == pytest.approx(here, abs=1e-3)
