"""Each command's flags, and its one library call."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jgnnmi.cli.flags import Given, Groups
from jgnnmi.cli.folders import results_folder
from jgnnmi.cli.graphs import ANY_TASK, GRAPH, graph_of, names_a_graph
from jgnnmi.cli.hardware import Hosts, Platform
from jgnnmi.commands.attributes import AttributeConfig, infer_attributes
from jgnnmi.commands.audit import audit, audit_scores
from jgnnmi.commands.calibrate import CalibrateConfig, calibrate
from jgnnmi.commands.compare import CompareConfig, compare
from jgnnmi.commands.deletion import DeletionConfig, audit_deletion
from jgnnmi.commands.harden import HardenConfig, harden
from jgnnmi.commands.links import LinkConfig, infer_links
from jgnnmi.commands.people import PeopleConfig, audit_people
from jgnnmi.commands.predict import PredictConfig, predict
from jgnnmi.commands.reproduce import ReproduceConfig, reproduce
from jgnnmi.commands.review import PAGE, ReviewConfig, review
from jgnnmi.commands.study import StudyConfig, study
from jgnnmi.commands.train import TrainConfig, train
from jgnnmi.commands.verify import verify
from jgnnmi.commands.verify_checks import VerifyConfig
from jgnnmi.data.answers import MULTI_LABEL
from jgnnmi.data.statistics import describe
from jgnnmi.data.tables.own_tables import Wanted
from jgnnmi.errors import InputError
from jgnnmi.options import Options, option, path, switch
from jgnnmi.report import terminal
from jgnnmi.report.page import redraw
from jgnnmi.results.column_match import wanted_by
from jgnnmi.results.models import open_model
from jgnnmi.results.tables import Results
from jgnnmi.supplied.config import AuditConfig


class OutFlag(Options):
    out: str | None = option(
        None, path, "a new results folder, or one to resume (default: results/COMMAND-TIME)"
    )


class _Saved(Options):
    out: str | None = option(None, path, "the results folder")


class _Handed(Options):
    out: str | None = option(None, path, "a new folder, for the page and the JSON file alone")


class JsonFlag(Options):
    json: bool = option(False, switch, "print JSON instead of a table")


class _Audited(Options):
    logits: str | None = option(None, path, "the model's outputs or embeddings, as a table or .npy")
    model: str | None = option(None, path, "or the folder of a model that train or study saved")
    validation: str | None = option(None, path, "nodes that are neither members nor non-members")
    label_sets: str | None = option(
        None, path, "for several labels a node: a row of 0 and 1 for each"
    )
    members: str | None = option(None, path, "what it was trained on: one id, or one edge, a line")
    shadow_logits: str | None = option(
        None, path, "saved shadows' outputs: a .npy of shape (shadows, nodes, classes)"
    )
    scores: str | None = option(
        None, path, "or, for any model and with no graph, one for each example"
    )
    shadow_scores: str | None = option(None, path, "the shadows': a .npy of (shadows, examples)")
    shadow_members: str | None = option(None, path, "their members: a .npy of (shadows, nodes)")


class _Members(Options):
    members: str | None = option(None, path, "what your own model was trained on, as in audit")


class _OwnModel(_Members):
    model: str | None = option(None, path, "the folder of a model that train or study saved")


class _AfterDeletion(_OwnModel):
    logits: str | None = option(None, path, "or the outputs of your model after a real deletion")


_HARDWARE: Groups = {Platform: "", Hosts: ""}
_ON_GRAPH: Groups = {**GRAPH, **_HARDWARE}
_ON_ONE_HOST: Groups = {**GRAPH, Platform: ""}


@dataclasses.dataclass(frozen=True)
class Command:
    name: str
    job: str
    groups: Groups
    run: Callable[[Given], int | None]  # returns the exit status, if that is not 0
    main_flags: str = ""  # those that --help shows, separated by spaces; by default all


def _writing(
    name: str,
    job: str,
    config: type[Options],
    call: Callable[[Given, Any, Path], Results],
    main_flags: str = "",
    other_groups: Groups = _ON_GRAPH,
) -> Command:
    """A command with a results folder. A failed gate or a violated claim is its exit status 1."""

    def run(given: Given) -> int:
        settings = config(**given[config])
        with results_folder(OutFlag(**given[OutFlag]).out, name) as out:
            results = call(given, settings, out)
            if getattr(settings, "write_shadows", None):
                terminal.show_written_shadows(results)
            elif not getattr(settings, "dry_run", False):  # which prints its own table
                terminal.show_results(name, results, out)
        return int(not results.passed)

    return Command(name, job, {config: "", OutFlag: "", **other_groups}, run, main_flags)


def _on_graph(function: Callable[..., Results]) -> Callable[[Given, Any, Path], Results]:
    return lambda given, config, out: function(
        graph_of(given, task=getattr(config, "task", None)), config, out=out
    )


def _alone(function: Callable[..., Results]) -> Callable[[Given, Any, Path], Results]:
    return lambda _, config, out: function(config, out=out)


def _describe(given: Given) -> None:
    terminal.show_records(describe(graph_of(given)), JsonFlag(**given[JsonFlag]).json)


def _wanted(model: str, private_file: str | None) -> Wanted:
    file = Path(private_file).expanduser() if private_file else None
    return wanted_by(open_model(Path(model).expanduser().resolve(), None, file)[0])


def _predict(given: Given, config: PredictConfig, out: Path) -> Results:
    if not names_a_graph(given):
        # A forgotten flag must not spend the model's budget on the demo graph.
        raise InputError("predict needs --dataset, or --edges and --nodes: the graph to predict on")
    graph = graph_of(given, _wanted(config.model, config.private_file), unlabelled=True)
    return predict(graph, config, out=out)


def _audit(given: Given, config: AuditConfig, out: Path) -> Results:
    files = _Audited(**given[_Audited])
    if files.scores or files.shadow_scores:
        others = given[_Audited].keys() - {"scores", "members", "shadow_scores", "shadow_members"}
        if others or names_a_graph(given) or not (files.scores and files.members):
            raise InputError("--scores needs --members, and takes no graph, logits or model")
        shadows: Any = {name: getattr(files, name) for name in ("shadow_scores", "shadow_members")}
        return audit_scores(files.members, files.scores, config, **shadows, out=out)
    if not (names_a_graph(given) and bool(files.logits) != bool(files.model)):
        raise InputError(
            "audit needs --dataset (or --edges and --nodes), and either --logits and --members, "
            "or a saved --model"
        )
    wanted = _wanted(files.model, config.private_file) if files.model else None
    has_label_sets = bool(files.label_sets) or config.outputs == MULTI_LABEL
    return audit(
        graph_of(given, wanted, unlabelled=has_label_sets, task=config.task),
        files.members,
        files.logits or files.model,
        config,
        shadow_logits=files.shadow_logits,
        shadow_members=files.shadow_members,
        validation=files.validation,
        label_sets=files.label_sets,
        out=out,
    )


def _deletion(given: Given, config: DeletionConfig, out: Path) -> Results:
    files = _AfterDeletion(**given[_AfterDeletion])
    if files.logits and files.model:
        raise InputError("give --logits or --model, not both")
    graph = graph_of(given, _wanted(files.model, None) if files.model else None, task=config.task)
    model = files.logits or files.model
    return audit_deletion(graph, config, members=files.members, model=model, out=out)


def _attributes(given: Given, config: AttributeConfig, out: Path) -> Results:
    files = _OwnModel(**given[_OwnModel])
    graph = graph_of(given, _wanted(files.model, None) if files.model else None, task=config.task)
    return infer_attributes(graph, config, members=files.members, model=files.model, out=out)


def _people(given: Given, config: PeopleConfig, out: Path) -> Results:
    members = _Members(**given[_Members]).members
    return audit_people(graph_of(given, task=config.task), config, members=members, out=out)


def _review(given: Given) -> int:
    if not (out := _Handed(**given[_Handed]).out):
        raise InputError("review needs --out, a new folder for what may be handed over")
    results = review(ReviewConfig(**given[ReviewConfig]), out=out)
    print(f"The review is {Path(out, PAGE)}" + ("" if results.passed else "; a gate failed"))
    return int(not results.passed)


def _calibrate(given: Given) -> None:
    results = calibrate(CalibrateConfig(**given[CalibrateConfig]), graph_of(given))
    if JsonFlag(**given[JsonFlag]).json:
        terminal.show_records(results.summary, as_json=True)
    else:
        terminal.show_results("calibrate", results)


def _report(given: Given) -> None:
    if not (out := _Saved(**given[_Saved]).out):
        raise InputError("report needs --out, the results folder to draw")
    print(f"The report is {redraw(out)}")


_GRAPH_FLAGS = "dataset edges nodes"
_COMMANDS = (
    Command(
        "describe",
        "a graph's statistics",
        {JsonFlag: "", **ANY_TASK},
        _describe,
        f"{_GRAPH_FLAGS} features id_column label_column ignore_columns encoding json",
    ),
    _writing(
        "study",
        "train a grid of targets, attack them, and report",
        StudyConfig,
        _on_graph(study),
        f"{_GRAPH_FLAGS} task models defences epsilons attacks splits max_auc dry_run out",
        {**ANY_TASK, **_HARDWARE},
    ),
    _writing(
        "harden",
        "find the change that leaks least for the accuracy that you can spare",
        HardenConfig,
        _on_graph(harden),
        f"{_GRAPH_FLAGS} models max_accuracy_loss model_access max_minutes "
        "utility defences max_auc dry_run out",
        {**ANY_TASK, Platform: ""},
    ),
    _writing(
        "compare",
        "whether one results folder leaks less than another",
        CompareConfig,
        _alone(compare),
        other_groups={},
    ),
    _writing(
        "reproduce",
        "a paper's figures beside ours, cell by cell",
        ReproduceConfig,
        _alone(reproduce),
        "paper datasets data_dir models samplers train_fractions splits epsilons repeats out",
        _HARDWARE,
    ),
    _writing(
        "train",
        "accuracy against epsilon on one split; saves models",
        TrainConfig,
        _on_graph(train),
        f"{_GRAPH_FLAGS} schema models release split repeats defences epsilons delta out",
    ),
    _writing(
        "predict",
        "a saved model on a graph",
        PredictConfig,
        _predict,
        f"{_GRAPH_FLAGS} model private_file known_labels max_epsilon reuse new_ledger out",
        _ON_ONE_HOST,
    ),
    Command(
        "calibrate",
        "the noise for a budget, with no training",
        {CalibrateConfig: "", JsonFlag: "", **GRAPH},
        _calibrate,
        f"{_GRAPH_FLAGS} models train_nodes epsilons delta edge_unit accountant json",
    ),
    _writing(
        "audit",
        "attack a model that was trained elsewhere",
        AuditConfig,
        _audit,
        f"{_GRAPH_FLAGS} logits members validation model models attacks max_auc dry_run out",
        {_Audited: "", **ANY_TASK, **_HARDWARE},
    ),
    _writing(
        "verify",
        "an empirical lower bound on a private method's epsilon",
        VerifyConfig,
        _alone(verify),
        "models trials confidence level checks game epsilons delta out seed",
        _HARDWARE,
    ),
    _writing(
        "links",
        "which edges a trained model gives away",
        LinkConfig,
        _on_graph(infer_links),
        f"{_GRAPH_FLAGS} models repeats probed_edges defences epsilons attacks max_auc out",
    ),
    _writing(
        "deletion",
        "whether examples that were deleted from a model are gone",
        DeletionConfig,
        _deletion,
        f"{_GRAPH_FLAGS} task models unlearning deleted members logits max_auc dry_run out",
        {_AfterDeletion: "", **ANY_TASK, Platform: ""},
    ),
    _writing(
        "attributes",
        "whether a model gives away one column of its members",
        AttributeConfig,
        _attributes,
        f"{_GRAPH_FLAGS} attribute models model members splits max_leak out",
        {_OwnModel: "", **_ON_ONE_HOST},
    ),
    _writing(
        "people",
        "how exposed some named people are, and the worst off",
        PeopleConfig,
        _people,
        f"{_GRAPH_FLAGS} task ids models members splits max_auc dry_run out",
        {_Members: "", **ANY_TASK, Platform: ""},
    ),
    Command(
        "review",
        "a page about results folders that may be handed over",
        {ReviewConfig: "", _Handed: ""},
        _review,
    ),
    Command("report", "redraw figures and page from a results folder", {_Saved: ""}, _report),
)
COMMANDS = {command.name: command for command in _COMMANDS}
