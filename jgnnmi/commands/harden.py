"""`harden`: the change that leaks least for the accuracy that you can spare."""

import dataclasses
import math
import os
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import pandas as pd

from jgnnmi.adapters.pyg_forward import Call
from jgnnmi.adapters.pyg_model import takes_one_argument
from jgnnmi.attacks.protocol import QUERIES, WEIGHTS
from jgnnmi.commands.own_study import OneModel, audit_config
from jgnnmi.commands.study import StudyConfig, plan_study
from jgnnmi.data.graph import Graph, is_path
from jgnnmi.defences.protocol import Combined, of_answers
from jgnnmi.defences.registry import DEFENCES, NONE
from jgnnmi.defences.training_functions import why_not_for, why_not_in_torch
from jgnnmi.engine.cells import sample_guarantee
from jgnnmi.engine.configs import (
    METHOD_SETTINGS,
    MOST_RUNS,
    Grid,
    Shadowing,
    executed_as_configured,
)
from jgnnmi.engine.driver import Plan
from jgnnmi.engine.dry_run import Need, dry_run
from jgnnmi.engine.gates import gate_table
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.progress import NewBar
from jgnnmi.engine.results_folder import (
    Pieces,
    digest_of,
    run_in_folder,
    task_flags,
)
from jgnnmi.engine.shadows import pool_parent
from jgnnmi.engine.stand_ins import RECIPES
from jgnnmi.engine.user_trainings import NOTHING_TO_EXECUTE, Store
from jgnnmi.errors import InputError
from jgnnmi.hardening.allowance import FEWEST_SHADOWS, Allowance
from jgnnmi.hardening.canary_nodes import Planted
from jgnnmi.hardening.candidates import (
    PRIVATE_EPSILONS,
    PRIVATE_MODELS,
    Candidate,
    usual_defences,
    why_undone,
)
from jgnnmi.hardening.costly_search import (
    FEWEST_TRAININGS,
    USUAL_TRAININGS,
    CostlySearch,
    own_trainings,
)
from jgnnmi.hardening.search import ACCURACIES, BASELINE, Search, Terms
from jgnnmi.hardening.subject import Subject, subject_of
from jgnnmi.hardening.tables import search_results
from jgnnmi.methods.functions import Train
from jgnnmi.methods.protocol import Method
from jgnnmi.methods.registry import METHODS
from jgnnmi.metrics.utility import UTILITIES
from jgnnmi.options import number, one_of, option, positive, whole
from jgnnmi.privacy.budget import RELEASE_DELTA
from jgnnmi.registry import Choice, Named
from jgnnmi.results.files import write_atomically
from jgnnmi.results.run_lock import flag_lines
from jgnnmi.results.tables import RECOMMENDED, Results
from jgnnmi.splits.registry import SAMPLERS
from jgnnmi.splits.split import EDGE_ACCESS
from jgnnmi.tasks import Classification, NodeClassification, Task
from jgnnmi.tasks.registry import task_facts
from jgnnmi.training.hosts import is_writer, require_one_host

_PATHS = ("dataset", "data_dir", "nodes", "edges", "features", "schema", "interactions")
_OUR_TRAININGS = 3000
_WHOLE_SEARCH = 250  # the fewest trainings with which the model itself is searched on


def _private_models(name: str, given: Any) -> tuple[Choice, ...]:
    return () if given in ((), [], "", NONE) else METHODS.parse(name, given)


class HardenConfig(Shadowing, OneModel, Grid):
    """One model, how it is sampled and queried, and what the search may spend.

    `defences` replaces the usual candidates, and `epsilons` those of the private ones.
    """

    models: Choice = option("gcn", METHODS.parse_one, "the one model to harden")
    max_accuracy_loss: float = option(
        0.02,
        number(
            lambda loss: 0 <= loss < 1, "a share from 0 to below 1, such as 0.02 for two points"
        ),
        "how much of the utility you can spare; 0.02 is two points",
    )
    utility: Choice | None = option(
        None,
        UTILITIES.parse_one,
        f"{', '.join(UTILITIES)} (default: both accuracy and balanced accuracy)",
    )
    model_access: str = option(
        WEIGHTS,
        one_of("model access", (QUERIES, WEIGHTS)),
        "what an attacker gets: the weights, or only queries, where defences of the outputs count",
    )
    max_minutes: float | None = option(None, positive, "the time to aim for (default: no limit)")
    max_trainings: int | None = option(
        None,
        whole(FEWEST_TRAININGS),
        f"the most models that are trained (default: {_OUR_TRAININGS}; by a training function of "
        f"your own, {USUAL_TRAININGS})",
    )
    private_models: tuple[Choice, ...] | None = option(
        None,
        _private_models,
        f"those tried in its place, at epsilon 8 and 2; or none (default: "
        f"{', '.join(PRIVATE_MODELS)}; for a training function of your own, none)",
    )
    samplers: Choice = option("random", SAMPLERS.parse_one, "the one sampler of the members")
    edge_access: str | None = option(
        None,
        one_of("edge access", EDGE_ACCESS),
        "the edges that a query may carry (default: all_edges; for link_prediction, orig)",
    )
    splits: int = option(5, whole(2, MOST_RUNS), "fresh splits in the confirmation")
    shadows: int = option(128, whole(FEWEST_SHADOWS, 10_000), "shadows in the confirmation")


@executed_as_configured
def harden(
    graph: Graph | Any,
    config: HardenConfig | None = None,
    *,
    train: Train | None = None,
    model: Any = None,
    call: Call | None = None,
    members: Any = None,
    validation: Any = None,
    executor: Executor | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Results:
    """Searches defences and private methods, and confirms the best on splits that it never saw.

    `summary` has a row a candidate. The one `recommended` is `none` if nothing helps. With `out`
    it is also written as `recommended.flags`, for `train`. For a training function of your own,
    `defences.defend(train, results.recommended)` applies it.

    Args:
        graph: The whole graph, from which members are drawn; or PyTorch Geometric's data, as
            in `audit`.
        config: The model and the search.
        train: Your own training function, as in `audit`, in place of the config's `models`. It
            runs at most 30 times by default, since candidates are screened on stand-ins. With a
            `max_trainings` of 250 or more, they are screened on your own.
        model: A module that it has trained, on which `call` is checked before any training.
        call: As in `audit`.
        members: As in `audit`; by default a `Data`'s training mask. Each split has as many.
        validation: As in `audit`.
        executor: As in `audit`.
        out: As in `study`.
        progress: As in `study`.

    Examples:
        >>> graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=200, classes=3, features=60))
        >>> config = HardenConfig(defences="early_stopping:5", private_models="none", shadows=16)
        >>> sorted(set(harden(graph, config).summary["defence"]))
        ['early_stopping:5', 'none']
    """
    require_one_host("harden")
    config, notes = config or HardenConfig(), Notes()
    known = audit_config(config, edge_access=config.edge_access, setting=None)
    subject = subject_of(graph, members, model, train, call, validation, known, notes)
    task, config = subject.task, _settled(config, subject)
    has_classes = isinstance(task, Classification)
    if config.utility is not None:
        task.refuse_unless(Classification, "utility")
    store = Store(config, pool_parent(config, out), executor)
    utility = None if config.utility is None else UTILITIES.resolve(config.utility).instance
    facts: Any = {"validation": subject.validation, "utility": utility}

    def checked(candidate: Candidate, attacks: str) -> Plan:
        return plan_study(task, _study_config(config, candidate, attacks=attacks), **facts)

    cell, *others = checked(BASELINE, "loss").cells
    if others:
        raise InputError(
            f"harden takes one model, so give one {next(iter(cell.varied), 'epsilon')}"
        )
    if executor and cell.method.traced:
        raise InputError(NOTHING_TO_EXECUTE)
    candidates = _candidates(config, cell.method, train, subject, graph)
    for candidate in candidates[: len(config.defences or ())]:
        checked(candidate, "strongest")
    for name in config.private_models or ():
        private = METHODS.resolve(name)
        task.refuse_unless(private.instance.needs_task, private.name)
    terms = Terms(
        config.max_accuracy_loss,
        config.model_access,
        ACCURACIES if has_classes and not utility else ("utility",),
        subject.validation,
    )

    def plan(
        candidate: Candidate, planted: Planted, is_final: bool, stand_in: str | None, **stage: Any
    ) -> Plan:
        own = _study_config(config, candidate, stand_in, **stage, degree_control=is_final)
        more = {"canaries": planted.nodes, "with_risk": is_final}
        pools = store.parent if is_final else None
        return plan_study(planted.graph, own, None, pools, store, **facts | more)

    def new_search(pieces: Pieces, new_bar: NewBar) -> Search:
        most, seconds = config.max_trainings or 0, 60 * (config.max_minutes or math.inf)
        is_costly = most < _WHOLE_SEARCH
        ours = _OUR_TRAININGS if is_costly else most
        allowance = Allowance(ours, seconds, (config.splits, config.shadows))
        given = task, plan, config.seed, allowance, terms, pieces, new_bar
        return CostlySearch(most, *given) if is_costly else Search(*given)

    if config.dry_run:
        first = new_search(Pieces(), lambda *_: lambda: None).first_plan()
        need = Need(cell.model, "search, at most", first.targets[0], config.max_trainings or 0)
        return dry_run(first.trainer, [need], progress)

    def work(pieces: Pieces, new_bar: NewBar) -> Results:
        search = new_search(pieces, new_bar)
        search.notes.restore(notes.saved())
        if train:
            search.notes.tell(f"your training was judged in the {config.setting} setting")
        best = search.run(candidates)
        if out is not None and is_writer():
            write_atomically(Path(out).expanduser() / RECOMMENDED, _flags(task, config, best))
        results = search_results(search, best)
        summary = results.summary.assign(
            judged_by=getattr(config.utility, "name", config.utility)
            or ("" if has_classes else "utility"),
            own_training=not cell.method.traced,
        )
        gates = _gates(search, best or BASELINE, config)
        return Results({**results.tables, "summary": summary, **gates}, results.notes)

    inputs = (
        {"the validation nodes": digest_of(subject.validation)}
        if subject.validation is not None
        else {}
    )
    flags = task_flags(task)
    results = run_in_folder(
        out, "harden", config, work, [task.graph], flags, inputs=inputs, progress=progress
    )
    named = map(DEFENCES.resolve, config.defences or ())
    return dataclasses.replace(results, _defences={each.name: each.instance for each in named})


def _settled(config: HardenConfig, subject: Subject) -> HardenConfig:
    """With a value for each field whose default depends on the inputs."""
    models = METHODS.parse_one("train", subject.method) if subject.method else config.models
    is_ours = METHODS.resolve(models).instance.traced
    is_on_nodes = isinstance(subject.task, NodeClassification)
    usual: dict[str, Any] = {
        "delta": RELEASE_DELTA,  # so that a private model is judged as `train --release` makes it
        "max_trainings": _OUR_TRAININGS if is_ours else USUAL_TRAININGS,
        "private_models": PRIVATE_MODELS if is_ours and is_on_nodes else (),
        "edge_access": subject.task.usual_query,
        "train_fractions": subject.train_fraction,
        "setting": subject.setting,
    }
    usual |= config.given() | {"models": models}
    settled = HardenConfig(**usual)
    if is_ours and (settled.max_trainings or 0) < _WHOLE_SEARCH:
        raise InputError(f"max_trainings must be from {_WHOLE_SEARCH}, not {config.max_trainings}")
    return settled


def _candidates(
    config: HardenConfig, method: Method, train: Train | None, subject: Subject, data: Any
) -> list[Candidate]:
    def why_unfit(candidate: Candidate) -> str:
        defence, reason = Combined(candidate.parts), why_undone(candidate, config.model_access)
        if reason or not (train and takes_one_argument(train)):
            return reason
        is_on_theirs = of_answers(defence).parts and own_trainings(candidate)
        reason = why_not_in_torch(defence) or why_not_for(data, defence)
        return reason or (subject.why_not_answerable if is_on_theirs else "")

    candidates = list(map(Candidate, config.defences or ()))
    for candidate in candidates:
        if reason := why_unfit(candidate):
            raise InputError(f"harden cannot recommend {candidate.name}: {reason}")
    usual = usual_defences(subject.task, method, config.model_access)
    usual = [each for each in usual if not why_unfit(each)]
    if not (candidates or usual or config.private_models):
        raise InputError(
            f"no defence applies to this training for {subject.task.title}; give it parameters "
            "such as epochs, weight_decay, dropout and hidden, which harden then sets"
        )
    private = [
        Candidate(private=model, epsilon=epsilon)
        for epsilon in config.epsilons or PRIVATE_EPSILONS
        for model in config.private_models or ()
    ]
    return (candidates or usual) + private


def _gates(search: Search, judged: Candidate, config: HardenConfig) -> dict[str, pd.DataFrame]:
    """On every attack, since the highest TPR need not come with the highest AUC."""
    record = search.records[judged]
    measured = record.confirmed[0] if record.confirmed else record.attacked or record.trained
    allowed = measured.attacks_with(config.model_access)
    gates = gate_table({**measured.results.tables, "summary": allowed}, config.limits())
    return {name: table.assign(defence=judged.name) for name, table in gates.items()}


def _choices(config: HardenConfig, candidate: Candidate) -> dict[str, Any]:
    """All that says which model a candidate is. The user's settings are for the user's model."""
    given = config.given()
    if candidate.private:
        return {"models": candidate.private, "epsilons": candidate.epsilon}
    settings = {name: given[name] for name in (*METHOD_SETTINGS, "epsilons") if name in given}
    if not sample_guarantee(config.models):
        settings.pop("epsilons", None)
    return {"models": config.models, **settings}


def _study_config(
    config: HardenConfig, candidate: Candidate, stand_in: str | None = None, **stage: Any
) -> StudyConfig:
    own = {*METHOD_SETTINGS, "epsilons", "shadows", "max_auc", "max_tpr", "model_access"}
    shared = {k: v for k, v in config.given().items() if hasattr(StudyConfig, k) and k not in own}
    fields: dict[str, Any] = (
        shared | _choices(config, candidate) | {"defences": candidate.defence} | stage
    )
    if stand_in and not candidate.private:  # under the model's own name, so that the rows line up
        recipe = Named(METHODS.resolve(config.models).name, RECIPES[stand_in], repeatable=False)
        fields = {k: v for k, v in fields.items() if k not in METHOD_SETTINGS} | {"models": recipe}
    listed = {k: [fields[k]] for k in ("models", "samplers", "defences")}
    fields |= listed | {"attack_splits": 1}
    return StudyConfig(**fields)


def _flags(task: Task, config: HardenConfig, recommended: Candidate | None) -> bytes:
    """All that `train` needs to make the model that was judged."""
    best, graph = recommended or BASELINE, task.graph
    flags = {name: _portable(name, value) for name, value in graph._flags.items()}
    flags |= _choices(config, best)
    if best.parts:
        flags["defences"] = best.defence
    judged = ["feature_scaling", "setting", "train_fractions", "samplers"]
    if config.samplers == "snowball":
        judged += ["snowball_seeds", "snowball_neighbours", "snowball_restart"]
    if sample_guarantee(flags["models"]):
        judged += ["delta", "edge_unit", "accountant"]
        own = METHODS.resolve(flags["models"]).instance.settings()
        flags.setdefault("degree_rule", own.get("degree_rule"))  # a release has another default
    flags |= {name: getattr(config, name) for name in judged}

    lines = ["# What harden recommends, for `jgnnmi train --flagfile`, or for `study`."]
    if task_facts(task):
        flags["task"], lines = (
            task.name,
            ["# What harden recommends, for `jgnnmi study --flagfile`."],
        )
    if best == BASELINE:
        lines.append("# It found nothing that helps, so this is the model as it was.")
    if config.model_access == QUERIES:
        lines.append("# It was judged for an attacker who can only query: keep the weights to you.")
    if not graph._flags:
        lines.append("# Add the flags that load your graph.")
    return "\n".join([*lines, flag_lines(flags)]).encode()


def _portable(name: str, value: Any) -> Any:
    """A path from the working folder, which holds on another machine with the same files."""
    if name in _PATHS and is_path(value) and Path(value).is_absolute():
        return f"{os.curdir}/{os.path.relpath(value)}"
    return value
