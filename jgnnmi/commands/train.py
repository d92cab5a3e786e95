"""`train`: accuracy against epsilon on one split, and the saved models."""

import dataclasses
import math
import os
from pathlib import Path
from typing import Any

import pandas as pd

from jgnnmi.data.graph import Graph
from jgnnmi.engine.columns import guarantee_table, with_joint, with_setting_columns
from jgnnmi.engine.grid import Cell
from jgnnmi.engine.holdout import STUDY_OPTIONS, Holdout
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
    train_fraction,
)
from jgnnmi.engine.targets import Target, answered, with_secret_noise
from jgnnmi.errors import InputError
from jgnnmi.methods.family import ABLATIONS
from jgnnmi.methods.querying import TrainedModel
from jgnnmi.methods.registry import METHODS
from jgnnmi.metrics.accuracy import UNKNOWN_SKILL, accuracy, skill
from jgnnmi.metrics.intervals import bootstrap_estimate
from jgnnmi.options import one_of, option, several, switch, whole
from jgnnmi.privacy.statement import headline
from jgnnmi.registry import Choice
from jgnnmi.results.tables import Results, summarise_skill
from jgnnmi.splits.registry import SAMPLERS
from jgnnmi.splits.samplers import Snowball
from jgnnmi.splits.split import SETTINGS, QueryGraph
from jgnnmi.training.hosts import is_writer, require_one_host

_ACCURACIES = ("train_acc", "val_acc", "test_acc")


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainConfig(Execution, Defending, AblatedSettings, FeatureScaling, Privacy):
    """A grid of methods and budgets, trained on one split.

    With any of `setting`, `train_fractions` and `samplers`, each model is trained as a study's
    target is, with no validation nodes. They take one value each.
    """

    models: tuple[Choice, ...] | None = option(
        None,
        METHODS.parse,
        f"methods: {', '.join(METHODS)} (default: gap_edp, but a release must name its own)",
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
        False, switch, "make models to share: a private one gets a guarantee, or is refused"
    )
    setting: tuple[str, ...] | None = option(
        None,
        several(one_of("setting", SETTINGS)),
        "train as a study's target: inductive (its default) or transductive",
    )
    train_fractions: tuple[float, ...] | None = option(
        None, several(train_fraction), "likewise, on this share of the nodes (its default: 0.5)"
    )
    samplers: tuple[Choice, ...] | None = option(
        None, SAMPLERS.parse, f"likewise, on members drawn by one of {', '.join(SAMPLERS)}"
    )
    snowball_seeds: int = option(Snowball.seeds, whole(1), "as in study")
    snowball_neighbours: int = option(Snowball.neighbours, whole(1), "as in study")
    snowball_restart: bool = option(Snowball.restart, switch, "as in study")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.models is None and self.release:
            raise InputError(
                "a release needs models, since they decide what is hidden: votes_ndp hides a node "
                "and whether its label was trained on, and votes_edp an edge alone"
            )
        object.__setattr__(self, "models", self.models or ("gap_edp",))
        for name in STUDY_OPTIONS:
            if len(values := getattr(self, name) or ()) > 1:
                raise InputError(f"train takes one value of {name}; study compares several")
            if values and self.split == "standard":
                raise InputError(f"the standard split cannot be given with {name}")


@executed_as_configured
def train(
    graph: Graph,
    config: TrainConfig | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Results:
    """Trains each cell of the grid `repeats` times, by default on the whole graph.

    With `out`, each cell's first model is saved under `models/`; none is picked by its results.
    A model from a training function is not saved, because we cannot store it as arrays. Outside a
    release, a model that noise protects is trained once more to be saved, with secret noise, and
    its own accuracy is in the table `models`. Private cells add the table `guarantees`. The
    arguments are as in `study`, but a release is never resumed.

    Raises:
        InputError: Before any training, if a private method's release would have no guarantee.
    """
    config = config or TrainConfig()
    if config.release and out is None:
        raise InputError("a release needs `out`, the folder in which its models are saved")
    if config.release:
        require_one_host("a release")
    grid = Holdout(graph, config, config.repeats or (1 if config.release else 10), config.release)
    if config.release:
        if graph._features_from_edges:
            raise InputError("degree features expose the edges, so no model of them is for release")
        grid.notes.tell(
            "share only a model's own folder, and only if it says for_release: not its PRIVATE "
            "file, nor the rest of this results folder"
        )
    elif out is not None and any(cell.relies_on_noise for cell in grid.cells):
        grid.notes.tell(
            "the tables repeat from the seed; a model that noise protects is trained once more to "
            "be saved, with secret noise"
        )

    def logits_of(model: TrainedModel) -> Any:
        if model.first_logits is not None:
            return model.first_logits
        # A study's target gives no answer with its training.
        ((_, found),) = answered([(None, model, {"whole": QueryGraph(graph.adjacency)})])
        return found["whole"] and found["whole"].logits

    def measure(target: Target, model: TrainedModel) -> dict[str, Any]:
        # Not judged by the logits, which at node level are outside the guarantee.
        cell, logits, diverged = target.cell, logits_of(model), model.diverged
        sound = not diverged and logits is not None
        row = {"repeat": target.names["repeat"], "diverged": diverged, "saved": ""}
        row["saved_test_acc"] = math.nan
        for name, part in zip(_ACCURACIES, grid.parts, strict=True):
            row[name] = accuracy(logits, graph.labels, part) if sound and part.any() else math.nan
        row |= (skill(logits, graph.labels, grid.parts[2]) if sound else UNKNOWN_SKILL)._asdict()
        if out is not None and row["repeat"] == 0 and cell.method.traced and not diverged:
            row |= keep(Path(out).expanduser(), target, model, logits)
        return row

    def keep(folder: Path, target: Target, model: TrainedModel, logits: Any) -> dict[str, Any]:
        """Saves the model, or its retraining with secret noise. Returns its name and accuracy."""
        cell, own = target.cell, target.cell.method.settings()
        target, saved = with_secret_noise(target, model)
        if saved is not model:
            logits = logits_of(saved)
        facts: dict[str, Any] = {}
        if logits is not None and not saved.diverged:
            facts["saved_test_acc"] = accuracy(logits, graph.labels, grid.parts[2])
        if is_writer() and not saved.diverged:
            facts["saved"] = model_folder(cell, {k: own[k] for k in ABLATIONS if k in own})
            others = [other for other in grid.cells if other is not cell]
            save(folder / facts["saved"], target, saved, others)
        return facts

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
        inputs={} if config.release else {"the split": digest_of(*grid.parts)},
        resumable=not config.release,
    )


def _tabulate(grid: Holdout, rows: dict[Cell, pd.DataFrame]) -> Results:
    graph, runs, summary, saved = grid.graph, [], [], []
    for cell, own in rows.items():
        names = {"dataset": graph.name, **cell.names, **headline(cell.guarantee)}
        measured, first = own.drop(columns=["saved", "saved_test_acc"]), own.iloc[0]
        runs += [names | row for row in measured.to_dict("records")]
        if first["saved"]:
            figures = {"saved_model": first["saved"], "test_acc": first["saved_test_acc"]}
            saved.append({"dataset": graph.name, **cell.names, **figures})
        sound = own[~own["diverged"]]
        summary.append(
            {
                **names,
                **bootstrap_estimate(sound["test_acc"].to_numpy()).columns("test_acc"),
                **sound[["train_acc", "val_acc"]].mean(),
                "repeats": len(sound),
                "diverged": len(own) - len(sound),
                "saved_model": first["saved"],
                **summarise_skill(sound),
            }
        )
    tables = {
        "summary": pd.DataFrame(summary).assign(synthetic=graph.synthetic),
        "runs": pd.DataFrame(runs).assign(synthetic=graph.synthetic),
        **guarantee_table(({"dataset": graph.name, **c.names}, c.guarantee) for c in grid.cells),
    }
    if saved:  # apart from the others, since a model with secret noise does not repeat
        tables["models"] = pd.DataFrame(saved)
    note_divergence(graph, tables["runs"], grid.notes)
    note_chance(graph, tables["summary"], grid.notes)
    tables = with_setting_columns(with_joint(tables, grid.guarantees), grid.cells)
    classes = pd.DataFrame({"class": range(len(grid.classes)), "class_name": grid.classes})
    return Results(tables | {"classes": classes}, grid.notes.texts())
