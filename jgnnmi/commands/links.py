"""`links`: which edges a trained model gives away."""

import dataclasses
import functools
import math
import os
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.attacks.links import FEATURES, LINK_ATTACKS, NUDGE, LinkEvidence, link_figures
from jgnnmi.data.graph import Features, Graph
from jgnnmi.engine.columns import guarantee_table, with_joint, with_setting_columns
from jgnnmi.engine.holdout import Holdout
from jgnnmi.engine.notes import note_chance, note_divergence
from jgnnmi.engine.recording import Pieces, graph_flags, recorded
from jgnnmi.engine.scaling import attackers_features
from jgnnmi.engine.settings import (
    MOST_RUNS,
    AblatedSettings,
    Execution,
    FeatureScaling,
    Privacy,
    executed_as_configured,
)
from jgnnmi.engine.targets import Target
from jgnnmi.errors import InputError
from jgnnmi.methods.probing import probe
from jgnnmi.methods.querying import TrainedModel
from jgnnmi.methods.registry import METHODS
from jgnnmi.metrics.accuracy import UNKNOWN_SKILL, accuracy, skill
from jgnnmi.metrics.intervals import student_estimate
from jgnnmi.options import option, whole
from jgnnmi.privacy.statement import headline
from jgnnmi.registry import Choice
from jgnnmi.results.tables import Results, summarise_skill
from jgnnmi.seeding import seeded_rng

_FIGURES = ("auc", "precision")


@dataclasses.dataclass(frozen=True, kw_only=True)
class LinkConfig(Execution, AblatedSettings, FeatureScaling, Privacy):
    """A grid of methods and budgets, and the attacks on their edges."""

    models: tuple[Choice, ...] = option(("gcn",), METHODS.parse, f"methods: {', '.join(METHODS)}")
    attacks: tuple[Choice, ...] = option(
        ("posterior", "influence", FEATURES),
        LINK_ATTACKS.parse,
        "posterior, influence, averaged; the control features is always run",
    )
    repeats: int = option(5, whole(1, MOST_RUNS), "trainings of each cell, each with its own pairs")
    probed_edges: int = option(
        250, whole(2, 2500), "random edges whose ends are attacked, in every pair"
    )


@executed_as_configured
def infer_links(
    graph: Graph,
    config: LinkConfig | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Results:
    """Trains as `train` does, and attacks the edges among some nodes, drawn anew for each repeat.

    The nodes are the ends of `probed_edges` random edges, and every pair of them is scored. The
    control `features` reads no model. The arguments are as in `study`.
    """
    config = config or LinkConfig()
    grid = Holdout(graph, config, config.repeats)
    probed = [_probed_nodes(graph, config, repeat) for repeat in range(config.repeats)]
    features = attackers_features(graph, config)
    if {"influence", "averaged"} & set(config.attacks) and any(
        cell.guarantee for cell in grid.cells
    ):
        grid.notes.tell(
            "influence queries a private model once for each node, with fresh noise; "
            "epsilon_spent charges every query"
        )

    if any(cell.method.reads_labels for cell in grid.cells):
        grid.notes.tell(
            "these attacks change features alone, and under votes a known label is sent whatever "
            "the features; one who can change the known labels may find more edges"
        )

    def measure(target: Target, model: TrainedModel) -> list[dict[str, Any]]:
        nodes, attacks = probed[target.names["repeat"]], dict.fromkeys([*config.attacks, FEATURES])
        return [_row(grid, target, model, attack, nodes, features) for attack in attacks]

    def work(pieces: Pieces) -> Results:
        rows = [row for _, own in grid.run(pieces, progress, measure) for row in own]
        return _tabulate(grid, pd.DataFrame(rows))

    return recorded(out, "links", config, work, [graph], graph_flags(graph))


def _probed_nodes(graph: Graph, config: LinkConfig, repeat: int) -> np.ndarray:
    rng, count = (
        seeded_rng(config.seed, "links", repeat),
        min(config.probed_edges, len(graph.edges)),
    )
    nodes = np.unique(graph.edges[rng.choice(len(graph.edges), count, replace=False)])
    if graph.adjacency[nodes][:, nodes].nnz == len(nodes) * (len(nodes) - 1):
        raise InputError(
            f"link inference needs both edges and pairs without one, and the ends of {count} "
            f"edges of {graph.name} do not have both"
        )
    return nodes


def _row(
    grid: Holdout,
    target: Target,
    model: TrainedModel,
    choice: Choice,
    nodes: np.ndarray,
    features: Features,
) -> dict[str, Any]:
    graph, cell, attack = grid.graph, target.cell, LINK_ATTACKS.resolve(choice)
    logits, guarantee = model.first_logits, cell.guarantee

    @functools.cache
    def probed(repeat: int) -> tuple[np.ndarray, np.ndarray]:
        identity = (*model.identity, "repeat", repeat) if repeat else model.identity
        return probe(dataclasses.replace(model, identity=identity), nodes, NUDGE)

    scores = np.asarray(
        attack.instance(
            LinkEvidence(features[nodes], logits[nodes], lambda repeat=0: probed(repeat))
        ),
        float,
    )
    if scores.shape != (len(nodes),) * 2:
        raise InputError(f"link attack {attack.name} must return a number for each pair of nodes")
    queries = (1 + len(nodes)) * probed.cache_info().currsize
    linked = graph.adjacency[nodes][:, nodes].toarray() > 0
    diverged = model.diverged or not np.isfinite(scores).all()
    return {
        "dataset": graph.name,
        **cell.names,
        "attack": attack.name,
        "repeat": target.names["repeat"],
        "diverged": diverged,
        **(dict.fromkeys(_FIGURES, math.nan) if diverged else link_figures(scores, linked)),
        "chance_precision": linked.sum() / (len(nodes) * (len(nodes) - 1)),
        "test_acc": math.nan if diverged else accuracy(logits, graph.labels, grid.parts[2]),
        **(UNKNOWN_SKILL if diverged else skill(logits, graph.labels, grid.parts[2]))._asdict(),
        "nodes": len(nodes),
        "queries": queries,
        **headline(guarantee and dataclasses.replace(guarantee, releases=1 + queries)),
        "synthetic": graph.synthetic,
    }


def _tabulate(grid: Holdout, runs: pd.DataFrame) -> Results:
    names, summary = ["dataset", *grid.cells[0].names, "attack"], []
    for _, cell in runs.groupby(names, sort=False, dropna=False):
        sound, row = cell[~cell["diverged"]], cell.iloc[0][names].to_dict()
        for figure in _FIGURES:
            row |= student_estimate(sound[figure].to_numpy(), (0, 1)).columns(figure)
        row |= sound[["chance_precision", "test_acc"]].mean().to_dict() | summarise_skill(sound)
        row |= {name: cell[name].max() for name in ("queries", "epsilon_spent")}
        row |= cell.iloc[0][["delta", "unit", "end_to_end", "synthetic"]].to_dict()
        summary.append(row | {"repeats": len(sound), "diverged": len(cell) - len(sound)})
    note_divergence(grid.graph, runs, grid.notes)
    cells = (({"dataset": grid.graph.name, **cell.names}, cell.guarantee) for cell in grid.cells)
    tables = {"summary": pd.DataFrame(summary), "runs": runs, **guarantee_table(cells)}
    note_chance(grid.graph, tables["summary"], grid.notes)
    releases = 1 + int(runs["queries"].max())
    spent = [dataclasses.replace(guarantee, releases=releases) for guarantee in grid.guarantees]
    tables = with_setting_columns(with_joint(tables, spent), grid.cells)
    return Results(tables, grid.notes.texts())
