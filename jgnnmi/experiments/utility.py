"""`train`: accuracy against epsilon on one 75/10/15 split, and the saved models."""

import dataclasses
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.data.graph import Graph, title
from jgnnmi.errors import InputError
from jgnnmi.experiments.config import TrainConfig
from jgnnmi.experiments.planning import (
    Notes,
    Variant,
    check_batch_size,
    check_graph,
    guarantee_table,
    note_divergence,
    plan_variants,
    variant_names,
    with_whole_settings,
)
from jgnnmi.experiments.progress import progress_bars
from jgnnmi.experiments.recording import graph_flags, recorded
from jgnnmi.methods.preparation import Outcome, Request, Task, largest_sizes, training_jobs
from jgnnmi.metrics.accuracy import accuracy
from jgnnmi.metrics.intervals import bootstrap_estimate
from jgnnmi.privacy.edges import largest_degree
from jgnnmi.privacy.guarantee import Guarantee
from jgnnmi.privacy.statement import headline
from jgnnmi.results.ledger import Ledger, default_private_file, write_ledger
from jgnnmi.results.models import SavedModel, save_model
from jgnnmi.results.tables import Results
from jgnnmi.seeding import Randomness, seeded_rng
from jgnnmi.splits.holdout import holdout_split
from jgnnmi.training.hosts import is_writer, require_one_host
from jgnnmi.training.sweeping import Job, stream

_ACCURACIES = ("train_acc", "val_acc", "test_acc")


def train(
    graph: Graph,
    config: TrainConfig | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Results:
    """Trains each cell of the grid `repeats` times on the whole graph, with 75% of the labels.

    With `out`, each cell's first model is saved under `models/`; none is picked by its results.
    Private cells add the table `guarantees`. The arguments are as in `study`.
    """
    config, notes = config or TrainConfig(), Notes()
    check_graph(graph)
    if config.release and out is None:
        raise InputError("a release needs `out`, the folder in which its models are saved")
    if config.release:
        require_one_host("a release")
    split_rng = np.random.default_rng() if config.release else seeded_rng(config.seed, "holdout")
    parts = holdout_split(split_rng, graph)
    task = Task(graph.features, graph.adjacency, graph.labels, *parts[:2])
    cells = _plan_cells(graph, config, task, notes)
    repeats = config.repeats or (1 if config.release else 10)

    with recorded(out, "train", config, [graph], graph_flags(graph)) as record:
        with progress_bars(progress) as new_bar:
            on_trained = new_bar(f"{title(graph)}: models", len(cells) * repeats)
            for (cell, repeat), outcome in stream(_jobs(cells, repeats, task, config)):
                logits = outcome.logits[: graph.num_nodes]
                # Not judged by the logits, which at node level are outside the guarantee.
                diverged = bool(outcome.diverged)
                figures = [
                    math.nan if diverged else accuracy(logits, graph.labels, p) for p in parts
                ]
                row = {"repeat": repeat, "diverged": diverged}
                cell.rows.append(row | dict(zip(_ACCURACIES, figures, strict=True)))
                if out is not None and is_writer() and repeat == 0 and not diverged:
                    cell.saved_model = _save(Path(out).expanduser(), graph, cell, outcome)
                on_trained()
        return record(_tabulate(graph, cells, notes))


@dataclasses.dataclass(eq=False)
class _Cell:
    variant: Variant
    guarantee: Guarantee | None
    rows: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    saved_model: str = ""

    @property
    def names(self) -> dict[str, Any]:
        return variant_names(self.variant, self.guarantee)


def _plan_cells(graph: Graph, config: TrainConfig, task: Task, notes: Notes) -> list[_Cell]:
    sizes = largest_sizes([task])
    variants = plan_variants(config.models, config, graph.num_classes, sizes, notes)
    check_batch_size(config, variants, sizes)
    cells = []
    for variant in variants:
        for guarantee in variant.guarantees:
            noisy = guarantee is not None and guarantee.budget < math.inf
            if config.release and not noisy:
                notes.warn(f"{variant.model} without noise is not private, and is not for release")
            if guarantee and config.release and noisy:
                guarantee = dataclasses.replace(guarantee, for_release=True)
                if config.delta is None and guarantee.delta:
                    notes.warn(
                        "the default delta tells the graph's rough size; give a release its own"
                    )
            bound = guarantee and guarantee.max_degree
            if bound and largest_degree(graph.adjacency) > bound:
                notes.warn(
                    f"{variant.model}: {graph.name} is over the degree bound of {bound} and is "
                    "cut to it at random; the guarantee is for the cut graph, not the one given"
                )
            cells.append(_Cell(variant, guarantee))
    if config.release:
        notes.tell(
            "only a model's own folder is for release: not its PRIVATE file, nor the rest of this "
            "results folder"
        )
    return cells


def _jobs(
    cells: list[_Cell], repeats: int, task: Task, config: TrainConfig
) -> Iterator[Job[tuple[_Cell, int]]]:
    """A variant's epsilons and repeats share one program, since the noise scale is traced."""

    def request(cell: _Cell, repeat: int) -> Request[tuple[_Cell, int]]:
        if cell.guarantee and cell.guarantee.for_release:
            randomness = Randomness.from_entropy()
        else:
            randomness = Randomness.seeded(config.seed, *cell.names.values(), repeat)
        return Request((cell, repeat), task, cell.guarantee, randomness)

    sizes = largest_sizes([task])
    for variant in dict.fromkeys(cell.variant for cell in cells):
        requests = [request(c, r) for c in cells if c.variant is variant for r in range(repeats)]
        yield from training_jobs(
            variant.method, requests, lambda task: task, sizes, config.backend, config.chunk_size
        )


def _save(out: Path, graph: Graph, cell: _Cell, outcome: Outcome) -> str:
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
    )
    folder = out / "models" / name
    weights_digest = save_model(folder, model)
    if cell.guarantee and cell.guarantee.charges_queries:
        ledger = Ledger(weights_digest).with_release(
            graph, outcome.logits[: graph.num_nodes], "training"
        )
        write_ledger(default_private_file(folder), ledger)
    return f"models/{name}"


def _tabulate(graph: Graph, cells: list[_Cell], notes: Notes) -> Results:
    runs, summary = [], []
    for cell in cells:
        names = {"dataset": graph.name, **cell.names, **headline(cell.guarantee)}
        runs += [names | row for row in cell.rows]
        sound = pd.DataFrame(cell.rows).query("not diverged")
        summary.append(
            {
                **names,
                **bootstrap_estimate(sound["test_acc"].to_numpy()).columns("test_acc"),
                **sound[["train_acc", "val_acc"]].mean(),
                "repeats": len(sound),
                "diverged": len(cell.rows) - len(sound),
                "saved_model": cell.saved_model,
            }
        )
    tables = {
        "summary": pd.DataFrame(summary).assign(synthetic=graph.synthetic),
        "runs": pd.DataFrame(runs).assign(synthetic=graph.synthetic),
        **guarantee_table(({"dataset": graph.name, **c.names}, c.guarantee) for c in cells),
    }
    note_divergence(graph, tables["runs"], notes)
    return Results(
        {name: with_whole_settings(table) for name, table in tables.items()}, notes.texts()
    )
