"""`harden`: the change that leaks least for the accuracy that you can spare."""

import dataclasses
import math
import os
from pathlib import Path
from typing import Any

import pandas as pd

from jgnnmi.commands.study import StudyConfig, plan_study
from jgnnmi.data.graph import Graph, is_path
from jgnnmi.defences.registry import NONE
from jgnnmi.engine.cells import sample_guarantee
from jgnnmi.engine.configs import (
    METHOD_SETTINGS,
    MOST_RUNS,
    Grid,
    Shadowing,
    executed_as_configured,
    train_fraction,
)
from jgnnmi.engine.driver import Plan
from jgnnmi.engine.gates import gate_table
from jgnnmi.engine.progress import NewBar
from jgnnmi.engine.results_folder import Pieces, graph_flags, run_in_folder
from jgnnmi.engine.shadows import pool_parent
from jgnnmi.errors import InputError
from jgnnmi.hardening.allowance import FEWEST_SHADOWS, Allowance
from jgnnmi.hardening.canary_nodes import Planted
from jgnnmi.hardening.candidates import (
    MODEL_ACCESS,
    PRIVATE_EPSILONS,
    PRIVATE_MODELS,
    QUERIES,
    WEIGHTS,
    Candidate,
    usual_defences,
    why_undone,
)
from jgnnmi.hardening.search import BASELINE, Search
from jgnnmi.hardening.tables import search_results
from jgnnmi.methods.functions import Train
from jgnnmi.methods.registry import METHODS
from jgnnmi.options import number, one_of, option, positive, whole
from jgnnmi.privacy.budget import RELEASE_DELTA
from jgnnmi.registry import Choice
from jgnnmi.results.files import write_atomically
from jgnnmi.results.run_lock import flag_lines
from jgnnmi.results.tables import RECOMMENDED, Results
from jgnnmi.splits.registry import SAMPLERS
from jgnnmi.splits.split import EDGE_ACCESS, SETTINGS
from jgnnmi.training.hosts import is_writer, require_one_host

_PATHS = ("dataset", "data_dir", "nodes", "edges", "features", "schema")


def _private_models(name: str, given: Any) -> tuple[Choice, ...]:
    return () if given in ((), [], "", NONE) else METHODS.parse(name, given)


class HardenConfig(Shadowing, Grid):
    """One model, how it is sampled and queried, and what the search may spend.

    `defences` replaces the usual candidates, and `epsilons` those of the private ones.
    """

    models: Choice = option("gcn", METHODS.parse_one, "the one model to harden")
    max_accuracy_loss: float = option(
        0.02,
        number(
            lambda loss: 0 <= loss < 1, "a share from 0 to below 1, such as 0.02 for two points"
        ),
        "the accuracy, and balanced accuracy, that you can spare; 0.02 is two points",
    )
    model_access: str = option(
        WEIGHTS,
        one_of("model access", MODEL_ACCESS),
        "what an attacker gets: the weights, or only queries, where defences of the outputs count",
    )
    max_minutes: float | None = option(None, positive, "the time to aim for (default: no limit)")
    max_trainings: int = option(3000, whole(250), "the most models that are trained")
    private_models: tuple[Choice, ...] = option(
        PRIVATE_MODELS, _private_models, "those tried in its place, at epsilon 8 and 2; or none"
    )
    samplers: Choice = option("random", SAMPLERS.parse_one, "the one sampler of the members")
    train_fractions: float = option(0.5, train_fraction, "the one share that are members")
    setting: str = option("inductive", one_of("setting", SETTINGS), "inductive or transductive")
    edge_access: str = option(
        "all_edges", one_of("edge access", EDGE_ACCESS), "the edges that a query may carry"
    )
    splits: int = option(5, whole(2, MOST_RUNS), "fresh splits in the confirmation")
    shadows: int = option(128, whole(FEWEST_SHADOWS, 10_000), "shadows in the confirmation")


@executed_as_configured
def harden(
    graph: Graph,
    config: HardenConfig | None = None,
    *,
    train: Train | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Results:
    """Searches defences and private methods, and confirms the best on splits that it never saw.

    `summary` has a row a candidate. The one `recommended` is `none` if nothing helps. With `out`
    it is also written as `recommended.flags`, for `train`.

    Args:
        graph: The whole graph, from which members are drawn.
        config: The model and the search.
        train: Your own training function, as in `audit`, in place of the config's `models`.
        out: As in `study`.
        progress: As in `study`.

    Examples:
        >>> graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=200, classes=3, features=60))
        >>> config = HardenConfig(defences="early_stopping:5", private_models="none", shadows=16)
        >>> sorted(set(harden(graph, config).summary["defence"]))
        ['early_stopping:5', 'none']
    """
    require_one_host("harden")
    config = config or HardenConfig()
    if train is not None:
        config = dataclasses.replace(config, models=METHODS.parse_one("train", train))
    if config.delta is None:  # so that a private model is judged as `train --release` makes it
        config = dataclasses.replace(config, delta=RELEASE_DELTA)
    cell, *others = plan_study(graph, _study_config(config, BASELINE, attacks="loss")).cells
    if others:
        raise InputError(
            f"harden takes one model, so give one {next(iter(cell.varied), 'epsilon')}"
        )
    candidates = list(map(Candidate, config.defences or ()))
    for candidate in candidates:
        if reason := why_undone(candidate, config.model_access):
            raise InputError(f"harden cannot recommend {candidate.name}: {reason}")
        plan_study(graph, _study_config(config, candidate, attacks="strongest"))  # to check it
    candidates = candidates or usual_defences(cell.method, config.model_access)
    candidates += [
        Candidate(private=model, epsilon=epsilon)
        for epsilon in config.epsilons or PRIVATE_EPSILONS
        for model in config.private_models
    ]

    def plan(candidate: Candidate, planted: Planted, is_final: bool, **stage: Any) -> Plan:
        own = _study_config(config, candidate, **stage, degree_control=is_final)
        pools = pool_parent(config, out) if is_final else None
        return plan_study(
            planted.graph, own, None, pools, canaries=planted.nodes, with_risk=is_final
        )

    def work(pieces: Pieces, new_bar: NewBar) -> Results:
        seconds = 60 * (config.max_minutes or math.inf)
        allowance = Allowance(config.max_trainings, seconds, (config.splits, config.shadows))
        search = Search(
            graph, plan, config.seed, allowance, config.max_accuracy_loss, pieces, new_bar
        )
        best = search.run(candidates)
        if out is not None and is_writer():
            write_atomically(Path(out).expanduser() / RECOMMENDED, _flags(graph, config, best))
        results = search_results(search, best, config.model_access)
        return Results(
            {**results.tables, **_gates(search, best or BASELINE, config)}, results.notes
        )

    return run_in_folder(
        out, "harden", config, work, [graph], graph_flags(graph), progress=progress
    )


def _gates(search: Search, judged: Candidate, config: HardenConfig) -> dict[str, pd.DataFrame]:
    """On every attack, since the highest TPR need not come with the highest AUC."""
    record = search.records[judged]
    measured = record.confirmed[0] if record.confirmed else record.attacked or record.trained
    gates = gate_table(measured.results.tables, config.limits())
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


def _study_config(config: HardenConfig, candidate: Candidate, **stage: Any) -> StudyConfig:
    own = {*METHOD_SETTINGS, "epsilons", "shadows", "max_auc", "max_tpr"}
    shared = {k: v for k, v in config.given().items() if hasattr(StudyConfig, k) and k not in own}
    fields: dict[str, Any] = (
        shared | _choices(config, candidate) | {"defences": candidate.defence} | stage
    )
    listed = {k: [fields[k]] for k in ("models", "samplers", "defences")}
    fields |= listed | {"attack_splits": 1}
    return StudyConfig(**fields)


def _flags(graph: Graph, config: HardenConfig, recommended: Candidate | None) -> bytes:
    """All that `train` needs to make the model that was judged."""
    best = recommended or BASELINE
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
