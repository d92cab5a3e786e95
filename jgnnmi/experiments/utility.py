"""`train`: accuracy against epsilon on one 75/10/15 split, and the saved models."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from jgnnmi._cpu.switch import with_configs_kernels
from jgnnmi.data.graph import Graph, title
from jgnnmi.errors import InputError
from jgnnmi.experiments.config import TrainConfig
from jgnnmi.experiments.holdout_grid import Cell, HoldoutGrid, Repeat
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
from jgnnmi.metrics.accuracy import UNKNOWN_SKILL, accuracy, skill
from jgnnmi.metrics.intervals import bootstrap_estimate
from jgnnmi.privacy.statement import headline
from jgnnmi.results.ledger import Ledger, default_private_file, write_ledger
from jgnnmi.results.models import SavedModel, columns_digest, save_model
from jgnnmi.results.pieces import Piece
from jgnnmi.results.tables import Results, summarise_skill
from jgnnmi.training.hosts import is_writer, require_one_host

_ACCURACIES = ("train_acc", "val_acc", "test_acc")


@with_configs_kernels
def train(
    graph: Graph,
    config: TrainConfig | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Results:
    """Trains each cell of the grid `repeats` times on the whole graph, with 75% of the labels.

    With `out`, each cell's first model is saved under `models/`; none is picked by its results.
    Private cells add the table `guarantees`. The arguments are as in `study`, but a release is
    never resumed.
    """
    config = config or TrainConfig()
    if config.release and out is None:
        raise InputError("a release needs `out`, the folder in which its models are saved")
    grid = HoldoutGrid(
        graph, config, config.repeats or (1 if config.release else 10), config.release
    )
    if config.release:
        require_one_host("a release")
        if graph._features_from_edges:
            raise InputError("degree features expose the edges, so no model of them is for release")
        grid.notes.tell(
            "share only a model's own folder, and only if it says for_release: not its PRIVATE "
            "file, nor the rest of this results folder"
        )

    def compute(missing: list[Repeat]) -> Iterator[Piece]:
        with progress_bars(progress) as new_bar:
            on_trained = new_bar(f"{title(graph)}: models", len(missing))
            for run, outcome in grid.trained(missing):
                logits = outcome.logits[: graph.num_nodes]
                # Not judged by the logits, which at node level are outside the guarantee.
                diverged = outcome.diverged
                row: dict[str, Any] = {"repeat": run.repeat, "diverged": diverged, "saved": ""}
                for name, part in zip(_ACCURACIES, grid.parts, strict=True):
                    row[name] = math.nan if diverged else accuracy(logits, graph.labels, part)
                learned = UNKNOWN_SKILL if diverged else skill(logits, graph.labels, grid.parts[2])
                row |= learned._asdict()
                if out is not None and is_writer() and run.repeat == 0 and not diverged:
                    row["saved"] = _save(
                        Path(out).expanduser(), grid, grid.cells[run.cell], outcome
                    )
                on_trained()
                yield Piece(row)

    def work(pieces: Pieces) -> Results:
        rows = pd.DataFrame(piece.facts for piece in pieces.each(grid.repeats, compute))
        return _tabulate(grid, rows)

    flags = graph_flags(graph)
    return recorded(out, "train", config, work, [graph], flags, resumable=not config.release)


def _save(out: Path, grid: HoldoutGrid, cell: Cell, outcome: Outcome) -> str:
    graph, unit = grid.graph, cell.guarantee and cell.guarantee.unit
    settings = {k: v for k, v in cell.names.items() if k != "model" and v not in (None, "")}
    if cell.guarantee is None:
        del settings["epsilon"]
    name = "-".join(
        [cell.variant.model, *(f"{k}_{v}".removesuffix(".0") for k, v in settings.items())]
    )
    model = SavedModel(
        cell.variant.model,
        cell.variant.method,
        graph.features.shape[1],
        outcome.weights,
        cell.guarantee,
        # A hash of the names would let anyone test a guess at a rare category.
        None if cell.guarantee and cell.guarantee.secret_noise else columns_digest(graph),
        [g for g in grid.guarantees if g.unit == unit and g is not cell.guarantee],
    )
    folder = out / "models" / name
    weights_digest = save_model(folder, model)
    if cell.guarantee and cell.guarantee.charges_queries:
        ledger = Ledger(weights_digest).with_release(
            graph, outcome.logits[: graph.num_nodes], "training"
        )
        write_ledger(default_private_file(folder), ledger)
    return f"models/{name}"


def _tabulate(grid: HoldoutGrid, rows: pd.DataFrame) -> Results:
    graph, runs, summary = grid.graph, [], []
    by_cell = rows.groupby(pd.Series(run.cell for run in grid.repeats))
    for cell, (_, own) in zip(grid.cells, by_cell, strict=True):
        names = {"dataset": graph.name, **cell.names, **headline(cell.guarantee)}
        runs += [names | row for row in own.drop(columns="saved").to_dict("records")]
        sound = own[~own["diverged"]]
        summary.append(
            {
                **names,
                **bootstrap_estimate(sound["test_acc"].to_numpy()).columns("test_acc"),
                **sound[["train_acc", "val_acc"]].mean(),
                "repeats": len(sound),
                "diverged": len(own) - len(sound),
                "saved_model": own["saved"].iloc[0],
                **summarise_skill(sound),
            }
        )
    tables = {
        "summary": pd.DataFrame(summary).assign(synthetic=graph.synthetic),
        "runs": pd.DataFrame(runs).assign(synthetic=graph.synthetic),
        **guarantee_table(({"dataset": graph.name, **c.names}, c.guarantee) for c in grid.cells),
    }
    note_divergence(graph, tables["runs"], grid.notes)
    note_chance(graph, tables["summary"], grid.notes)
    tables = {k: with_whole_settings(t) for k, t in with_joint(tables, grid.guarantees).items()}
    classes = pd.DataFrame({"class": range(len(grid.classes)), "class_name": grid.classes})
    return Results(tables | {"classes": classes}, grid.notes.texts())
