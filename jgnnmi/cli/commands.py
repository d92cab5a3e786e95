"""Each command's flags, and its one library call."""

import contextlib
import dataclasses
import datetime
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

from jgnnmi.cli import privacy_views, study_views, terminal
from jgnnmi.cli.flags import Given, Groups
from jgnnmi.cli.graphs import GRAPH, graph_of, names_a_graph
from jgnnmi.data.statistics import describe
from jgnnmi.errors import InputError
from jgnnmi.experiments.auditing import audit
from jgnnmi.experiments.calibration import calibrate
from jgnnmi.experiments.config import (
    AuditConfig,
    CalibrateConfig,
    LinkConfig,
    PredictConfig,
    ReproduceConfig,
    StudyConfig,
    TrainConfig,
    VerifyConfig,
)
from jgnnmi.experiments.linking import infer_links
from jgnnmi.experiments.prediction import predict
from jgnnmi.experiments.reproduction import reproduce
from jgnnmi.experiments.studying import study
from jgnnmi.experiments.utility import train
from jgnnmi.experiments.verification import verify
from jgnnmi.options import Options, option, path, switch
from jgnnmi.report.writing import redraw
from jgnnmi.results.files import writing
from jgnnmi.results.tables import VIOLATED
from jgnnmi.training.hosts import Hardware, is_writer


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Output(Options):
    out: str | None = option(
        None, path, "a new results folder, or one to resume (default: results/COMMAND-TIME)"
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Saved(Options):
    out: str | None = option(None, path, "the results folder")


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
    run: Callable[[Given], int | None]  # returns the exit status, if that is not 0


@contextlib.contextmanager
def _out(given: Given, command: str) -> Iterator[Path]:
    """A default folder is claimed by making it, and is given up if it stays empty."""
    if out := _Output(**given[_Output]).out:
        yield Path(out).expanduser()
        return
    first = Path("results", f"{command}-{datetime.datetime.now():%Y%m%d-%H%M%S}")
    if not is_writer():
        yield first
        return
    later = (first.with_name(f"{first.name}-{count}") for count in itertools.count(2))
    parents = [] if first.parent.exists() else [first.parent]
    with writing(first):
        folder = next(filter(_made, itertools.chain([first], later)))
    try:
        yield folder
    finally:
        with contextlib.suppress(OSError):
            for made in (folder, *parents):
                made.rmdir()


def _made(folder: Path) -> bool:
    folder.parent.mkdir(exist_ok=True)
    try:
        folder.mkdir(parents=True)
    except FileExistsError:
        return False
    return True


def _describe(given: Given) -> None:
    terminal.show_records(describe(graph_of(given)), _Format(**given[_Format]).json)


def _study(given: Given) -> None:
    config = StudyConfig(**given[StudyConfig])
    with _out(given, "study") as out:
        study_views.show_study(study(graph_of(given), config, out=out), out)


def _reproduce(given: Given) -> None:
    config = ReproduceConfig(**given[ReproduceConfig])
    with _out(given, "reproduce") as out:
        study_views.show_reproduction(reproduce(config, out=out), out)


def _train(given: Given) -> None:
    config = TrainConfig(**given[TrainConfig])
    with _out(given, "train") as out:
        privacy_views.show_training(train(graph_of(given), config, out=out), out)


def _predict(given: Given) -> None:
    config = PredictConfig(**given[PredictConfig])
    if not names_a_graph(given):
        # A forgotten flag must not spend the model's budget on the demo graph.
        raise InputError("predict needs --dataset, or --edges and --nodes: the graph to predict on")
    with _out(given, "predict") as out:
        privacy_views.show_prediction(predict(graph_of(given), config, out=out), out)


def _audit(given: Given) -> None:
    config, files = AuditConfig(**given[AuditConfig]), _Audited(**given[_Audited])
    if not (files.logits and files.members and names_a_graph(given)):
        raise InputError("audit needs --dataset (or --edges and --nodes), --logits and --members")
    with _out(given, "audit") as out:
        results = audit(
            graph_of(given),
            files.members,
            files.logits,
            config,
            shadow_logits=files.shadow_logits,
            shadow_members=files.shadow_members,
            out=out,
        )
        study_views.show_study(results, out)


def _calibrate(given: Given) -> None:
    results = calibrate(CalibrateConfig(**given[CalibrateConfig]), graph_of(given))
    privacy_views.show_calibration(results, _Format(**given[_Format]).json)


def _verify(given: Given) -> int:
    config = VerifyConfig(**given[VerifyConfig])
    with _out(given, "verify") as out:
        results = verify(config, out=out)
        privacy_views.show_verification(results, out)
    return int((results.summary["verdict"] == VIOLATED).any())


def _links(given: Given) -> None:
    config = LinkConfig(**given[LinkConfig])
    with _out(given, "links") as out:
        privacy_views.show_links(infer_links(graph_of(given), config, out=out), out)


def _report(given: Given) -> None:
    if not (out := _Saved(**given[_Saved]).out):
        raise InputError("report needs --out, the results folder to draw")
    print(f"The report is {redraw(out)}")


COMMANDS = {
    "describe": Command("a graph's statistics", {_Format: "", **GRAPH}, _describe),
    "study": Command(
        "train a grid of targets, attack them, and report",
        {StudyConfig: "", _Output: "", **GRAPH, Hardware: ""},
        _study,
    ),
    "reproduce": Command(
        "the published study beside ours, cell by cell",
        {ReproduceConfig: "", _Output: "", Hardware: ""},
        _reproduce,
    ),
    "train": Command(
        "accuracy against epsilon on a 75/10/15 split; saves models",
        {TrainConfig: "", _Output: "", **GRAPH, Hardware: ""},
        _train,
    ),
    "predict": Command(
        "a saved model on a graph",
        {PredictConfig: "", _Output: "", **GRAPH, Hardware: ""},
        _predict,
    ),
    "calibrate": Command(
        "the noise for a budget, with no training",
        {CalibrateConfig: "", _Format: "", **GRAPH},
        _calibrate,
    ),
    "audit": Command(
        "attack a model that was trained elsewhere",
        {_Audited: "", AuditConfig: "", _Output: "", **GRAPH, Hardware: ""},
        _audit,
    ),
    "verify": Command(
        "an empirical lower bound on a private method's epsilon",
        {VerifyConfig: "", _Output: "", Hardware: ""},
        _verify,
    ),
    "links": Command(
        "which edges a trained model gives away",
        {LinkConfig: "", _Output: "", **GRAPH, Hardware: ""},
        _links,
    ),
    "report": Command("redraw figures and page from a results folder", {_Saved: ""}, _report),
}
