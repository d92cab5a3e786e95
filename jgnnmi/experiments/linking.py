"""`links`: which edges a trained model gives away."""

import dataclasses
import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi._cpu.switch import with_configs_kernels
from jgnnmi.attacks import links
from jgnnmi.data.graph import Features, Graph, title
from jgnnmi.errors import InputError
from jgnnmi.experiments.config import LinkConfig
from jgnnmi.experiments.declarations import attackers_features
from jgnnmi.experiments.holdout_grid import HoldoutGrid, Repeat
from jgnnmi.experiments.planning import (
    guarantee_table,
    note_chance,
    note_divergence,
    with_joint,
    with_whole_settings,
)
from jgnnmi.experiments.progress import progress_bars
from jgnnmi.experiments.recording import Pieces, graph_flags, recorded
from jgnnmi.methods.preparation import Outcome
from jgnnmi.methods.querying import Querier, TrainedModel
from jgnnmi.metrics.accuracy import UNKNOWN_SKILL, accuracy, skill
from jgnnmi.metrics.intervals import student_estimate
from jgnnmi.privacy.statement import headline
from jgnnmi.results.pieces import Piece
from jgnnmi.results.tables import Results, summarise_skill
from jgnnmi.seeding import seeded_rng

_FIGURES = ("auc", "precision")


@with_configs_kernels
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
    grid = HoldoutGrid(graph, config, config.repeats)
    probed = [_probed_nodes(graph, config, repeat) for repeat in range(config.repeats)]
    querier, features = Querier(graph, config.backend), attackers_features(graph, config)
    if links.INFLUENCE in config.attacks and any(cell.guarantee for cell in grid.cells):
        grid.notes.tell(
            "influence queries a private model once for each node, with fresh noise; "
            "epsilon_spent charges every query"
        )

    def compute(missing: list[Repeat]) -> Iterator[Piece]:
        with progress_bars(progress) as new_bar:
            on_attacked = new_bar(f"{title(graph)}: models", len(missing))
            for run, outcome in grid.trained(missing):
                rows = [
                    _row(grid, querier, run, outcome, attack, probed[run.repeat], features)
                    for attack in dict.fromkeys([*config.attacks, links.FEATURES])
                ]
                on_attacked()
                yield Piece(rows)

    def work(pieces: Pieces) -> Results:
        rows = [row for piece in pieces.each(grid.repeats, compute) for row in piece.facts]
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
    grid: HoldoutGrid,
    querier: Querier,
    run: Repeat,
    outcome: Outcome,
    attack: str,
    nodes: np.ndarray,
    features: Features,
) -> dict[str, Any]:
    graph, cell, queries = grid.graph, grid.cells[run.cell], 0
    logits, guarantee = outcome.logits[: graph.num_nodes], cell.guarantee
    if attack == links.FEATURES:
        scores = links.feature_similarity(features[nodes])
    elif attack == links.POSTERIOR:
        scores = links.posterior_similarity(logits[nodes])
    else:
        method, queries = cell.variant.method, 1 + len(nodes)
        model = TrainedModel(querier, method, outcome.weights, guarantee, grid.identity(run))
        plain, *nudged = model.ask_nudged(nodes, links.NUDGE)
        scores = links.influence(plain, np.array(nudged))
    linked = graph.adjacency[nodes][:, nodes].toarray() > 0
    diverged = outcome.diverged or not np.isfinite(scores).all()
    return {
        "dataset": graph.name,
        **cell.names,
        "attack": attack,
        "repeat": run.repeat,
        "diverged": diverged,
        **(dict.fromkeys(_FIGURES, math.nan) if diverged else links.link_figures(scores, linked)),
        "chance_precision": linked.sum() / (len(nodes) * (len(nodes) - 1)),
        "test_acc": math.nan if diverged else accuracy(logits, graph.labels, grid.parts[2]),
        **(UNKNOWN_SKILL if diverged else skill(logits, graph.labels, grid.parts[2]))._asdict(),
        "nodes": len(nodes),
        "queries": queries,
        **headline(guarantee and dataclasses.replace(guarantee, releases=1 + queries)),
        "synthetic": graph.synthetic,
    }


def _tabulate(grid: HoldoutGrid, runs: pd.DataFrame) -> Results:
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
    tables = {k: with_whole_settings(table) for k, table in with_joint(tables, spent).items()}
    return Results(tables, grid.notes.texts())
