"""Each command's flags, and its one library call."""

import dataclasses
import datetime
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jgnnmi.cli import privacy_views, study_views, terminal
from jgnnmi.cli.flags import Groups
from jgnnmi.data.catalog import SOURCES
from jgnnmi.data.graph import Graph
from jgnnmi.data.loading import load
from jgnnmi.data.statistics import describe
from jgnnmi.data.synthetic import FLAG_PREFIX, DemoConfig, generate
from jgnnmi.errors import InputError
from jgnnmi.experiments.auditing import audit
from jgnnmi.experiments.calibration import calibrate
from jgnnmi.experiments.config import (
    AuditConfig,
    CalibrateConfig,
    PredictConfig,
    ReproduceConfig,
    StudyConfig,
    TrainConfig,
)
from jgnnmi.experiments.prediction import predict
from jgnnmi.experiments.reproduction import reproduce
from jgnnmi.experiments.studying import study
from jgnnmi.experiments.utility import train
from jgnnmi.options import Options, option, path, switch, whole
from jgnnmi.training.hosts import Hardware

Given = dict[type[Options], dict[str, Any]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Data(Options):
    dataset: str = option("demo", path, f"demo (synthetic), {', '.join(SOURCES)}, or a folder")
    data_dir: str | None = option(None, path, "where named sets lie (default: JGNNMI_DATA_DIR)")
    min_class_size: int | None = option(
        None, whole(1), "the smallest class kept of facebook100/NAME, reddit and ogbn-products"
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Output(Options):
    out: str | None = option(None, path, "a new results folder (default: results/COMMAND-TIME)")


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Format(Options):
    json: bool = option(False, switch, "print JSON instead of a table")


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Audited(Options):
    logits: str | None = option(None, path, "the model's logits or probabilities, .npy or .csv")
    members: str | None = option(None, path, "the nodes that it was trained on, one id a line")
    shadow_logits: str | None = option(
        None, path, "saved shadows' outputs: a .npy of shape (shadows, nodes, classes)"
    )
    shadow_members: str | None = option(None, path, "their members: a .npy of (shadows, nodes)")


@dataclasses.dataclass(frozen=True)
class Command:
    job: str
    groups: Groups
    run: Callable[[Given], None]


def _graph(given: Given) -> Graph:
    data = _Data(**given[_Data])
    if not given[DemoConfig]:
        return load(data.dataset, data.data_dir, min_class_size=data.min_class_size)
    if data.dataset.lower() != "demo":
        raise InputError(f"the --{FLAG_PREFIX}* flags shape the demo graph, not {data.dataset}")
    return generate(DemoConfig(**given[DemoConfig]))


def _out(given: Given, command: str) -> Path:
    if out := _Output(**given[_Output]).out:
        return Path(out)
    stem = f"{command}-{datetime.datetime.now():%Y%m%d-%H%M%S}"
    names = itertools.chain([stem], (f"{stem}-{count}" for count in itertools.count(2)))
    return next(folder for name in names if not (folder := Path("results", name)).exists())


def _describe(given: Given) -> None:
    terminal.show_records(describe(_graph(given)), _Format(**given[_Format]).json)


def _study(given: Given) -> None:
    config, out = StudyConfig(**given[StudyConfig]), _out(given, "study")
    study_views.show_study(study(_graph(given), config, out=out), out)


def _reproduce(given: Given) -> None:
    config, out = ReproduceConfig(**given[ReproduceConfig]), _out(given, "reproduce")
    study_views.show_reproduction(reproduce(config, out=out), out)


def _train(given: Given) -> None:
    config, out = TrainConfig(**given[TrainConfig]), _out(given, "train")
    privacy_views.show_training(train(_graph(given), config, out=out), out)


def _predict(given: Given) -> None:
    config, out = PredictConfig(**given[PredictConfig]), _out(given, "predict")
    if "dataset" not in given[_Data] and not given[DemoConfig]:
        # A forgotten flag must not spend the model's budget on the demo graph.
        raise InputError("predict needs --dataset, the graph to predict on")
    privacy_views.show_prediction(predict(_graph(given), config, out=out), out)


def _audit(given: Given) -> None:
    config, out = AuditConfig(**given[AuditConfig]), _out(given, "audit")
    files = _Audited(**given[_Audited])
    if not (files.logits and files.members and ("dataset" in given[_Data] or given[DemoConfig])):
        raise InputError("audit needs --dataset, --logits and --members")
    results = audit(
        _graph(given),
        files.members,
        files.logits,
        config,
        shadow_logits=files.shadow_logits,
        shadow_members=files.shadow_members,
        out=out,
    )
    study_views.show_study(results, out)


def _calibrate(given: Given) -> None:
    results = calibrate(CalibrateConfig(**given[CalibrateConfig]), _graph(given))
    privacy_views.show_calibration(results, _Format(**given[_Format]).json)


_GRAPH: Groups = {_Data: "", DemoConfig: FLAG_PREFIX}

COMMANDS = {
    "describe": Command("a graph's statistics", {_Format: "", **_GRAPH}, _describe),
    "study": Command(
        "train a grid of targets, attack them, and report",
        {StudyConfig: "", _Output: "", **_GRAPH, Hardware: ""},
        _study,
    ),
    "reproduce": Command(
        "the published study beside ours, cell by cell",
        {ReproduceConfig: "", _Output: "", Hardware: ""},
        _reproduce,
    ),
    "train": Command(
        "accuracy against epsilon on a 75/10/15 split; saves models",
        {TrainConfig: "", _Output: "", **_GRAPH, Hardware: ""},
        _train,
    ),
    "predict": Command(
        "a saved model on a graph",
        {PredictConfig: "", _Output: "", **_GRAPH, Hardware: ""},
        _predict,
    ),
    "calibrate": Command(
        "the noise for a budget, with no training",
        {CalibrateConfig: "", _Format: "", **_GRAPH},
        _calibrate,
    ),
    "audit": Command(
        "attack a model that was trained elsewhere",
        {_Audited: "", AuditConfig: "", _Output: "", **_GRAPH, Hardware: ""},
        _audit,
    ),
}
