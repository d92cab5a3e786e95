"""`train`: accuracy against epsilon on one 75/10/15 split, and the saved models."""

import dataclasses
import math
import os
from pathlib import Path
from typing import Any

import pandas as pd

from jgnnmi.data.graph import Graph
from jgnnmi.engine.columns import guarantee_table, with_joint, with_setting_columns
from jgnnmi.engine.grid import Cell
from jgnnmi.engine.holdout import Holdout
from jgnnmi.engine.notes import note_chance, note_divergence
from jgnnmi.engine.recording import Pieces, digest_of, graph_flags, recorded
from jgnnmi.engine.saving import model_folder, save
from jgnnmi.engine.settings import (
    MOST_RUNS,
    AblatedSettings,
    Defending,
    Execution,
    FeatureScaling,
    Privacy,
    executed_as_configured,
)
from jgnnmi.engine.targets import Target
from jgnnmi.errors import InputError
from jgnnmi.methods.family import ABLATIONS
from jgnnmi.methods.querying import TrainedModel
from jgnnmi.methods.registry import METHODS
from jgnnmi.metrics.accuracy import UNKNOWN_SKILL, accuracy, skill
from jgnnmi.metrics.intervals import bootstrap_estimate
from jgnnmi.options import one_of, option, switch, whole
from jgnnmi.privacy.statement import headline
from jgnnmi.registry import Choice
from jgnnmi.results.tables import Results, summarise_skill
from jgnnmi.training.hosts import is_writer, require_one_host

_ACCURACIES = ("train_acc", "val_acc", "test_acc")


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainConfig(Execution, Defending, AblatedSettings, FeatureScaling, Privacy):
    """A grid of methods and budgets, trained on one split."""

    models: tuple[Choice, ...] = option(
        ("gap_edp",), METHODS.parse, f"methods: {', '.join(METHODS)}"
    )
    split: str = option(
        "random",
        one_of("split", ("random", "standard")),
        "random, which is 75/10/15, or standard: the graph's own published split",
    )
    repeats: int | None = option(
        None, whole(1, MOST_RUNS), "trainings of each cell (default: 10, or 1 for a release)"
    )
    release: bool = option(
        False, switch, "draw noise from the system's entropy, so that the models may be released"
    )


@executed_as_configured
def train(
    graph: Graph,
    config: TrainConfig | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Results:
    """Trains each cell of the grid `repeats` times on the whole graph, with some of the labels.

    With `out`, each cell's first model is saved under `models/`; none is picked by its results.
    A training function's is not, since it is no arrays. Private cells add the table `guarantees`.
    The arguments are as in `study`, but a release is never resumed.
    """
    config = config or TrainConfig()
    if config.release and out is None:
        raise InputError("a release needs `out`, the folder in which its models are saved")
    grid = Holdout(graph, config, config.repeats or (1 if config.release else 10), config.release)
    if config.release:
        require_one_host("a release")
        if graph._features_from_edges:
            raise InputError("degree features expose the edges, so no model of them is for release")
        grid.notes.tell(
            "share only a model's own folder, and only if it says for_release: not its PRIVATE "
            "file, nor the rest of this results folder"
        )

    def measure(target: Target, model: TrainedModel) -> dict[str, Any]:
        # Not judged by the logits, which at node level are outside the guarantee.
        cell, logits, diverged = target.cell, model.first_logits, model.diverged
        row = {"repeat": target.names["repeat"], "diverged": diverged, "saved": ""}
        for name, part in zip(_ACCURACIES, grid.parts, strict=True):
            row[name] = math.nan if diverged else accuracy(logits, graph.labels, part)
        row |= (UNKNOWN_SKILL if diverged else skill(logits, graph.labels, grid.parts[2]))._asdict()
        is_kept = row["repeat"] == 0 and cell.method.traced and not diverged
        if out is not None and is_writer() and is_kept:
            own = cell.method.settings()
            row["saved"] = model_folder(cell, {k: own[k] for k in ABLATIONS if k in own})
            save(Path(out).expanduser() / row["saved"], target, model, grid.cells)
        return row

    def work(pieces: Pieces) -> Results:
        rows: dict[Cell, list[Any]] = {cell: [] for cell in grid.cells}
        for target, row in grid.run(pieces, progress, measure):
            rows[target.cell].append(row)
        return _tabulate(grid, {cell: pd.DataFrame(own) for cell, own in rows.items()})

    flags = graph_flags(graph)
    return recorded(
        out,
        "train",
        config,
        work,
        [graph],
        flags,
        inputs={"the split": digest_of(*grid.parts)} if config.split == "standard" else {},
        resumable=not config.release,
    )


def _tabulate(grid: Holdout, rows: dict[Cell, pd.DataFrame]) -> Results:
    graph, runs, summary = grid.graph, [], []
    for cell, own in rows.items():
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
    tables = with_setting_columns(with_joint(tables, grid.guarantees), grid.cells)
    classes = pd.DataFrame({"class": range(len(grid.classes)), "class_name": grid.classes})
    return Results(tables | {"classes": classes}, grid.notes.texts())
