"""`train`: accuracy against epsilon on one split, and the saved models."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from jgnnmi.data.graph import UNLABELLED, Graph, class_names, declared_classes
from jgnnmi.engine.accuracy import Accuracy
from jgnnmi.engine.cells import Cell, check_batch_size, for_task, plan_cells, task_with
from jgnnmi.engine.configs import (
    MOST_RUNS,
    Grid,
    Snowballing,
    executed_as_configured,
    train_fraction,
)
from jgnnmi.engine.draws import sampling_of, target_identity
from jgnnmi.engine.driver import Plan, run
from jgnnmi.engine.holdout import Holdout, labelled_task
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.preflight import check_release, note_gaps
from jgnnmi.engine.results_folder import digest_of, graph_flags, run_in_folder
from jgnnmi.engine.targets import Trainer
from jgnnmi.errors import InputError
from jgnnmi.methods.registry import METHODS
from jgnnmi.options import one_of, option, several, switch, whole
from jgnnmi.privacy.budget import BALANCED, RELEASE_DELTA
from jgnnmi.privacy.guarantee import NODE, UNITS
from jgnnmi.registry import Choice
from jgnnmi.results.tables import Results
from jgnnmi.seeds import Identity, seeded_rng
from jgnnmi.splits.holdout import holdout_split, standard_split
from jgnnmi.splits.registry import SAMPLERS
from jgnnmi.splits.samplers import member_budget
from jgnnmi.splits.split import SETTINGS
from jgnnmi.training.hosts import require_one_host

# Any of these options has the models trained as a study's targets. The others are then these.
_STUDY_OPTIONS = {"setting": "inductive", "train_fractions": 0.5, "samplers": "random"}


class TrainConfig(Snowballing, Grid):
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

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.models is None and self.release:
            raise InputError(
                "a release needs models, since they decide what is hidden: votes_ndp hides a node "
                "and whether its label was trained on, and votes_edp an edge alone"
            )
        object.__setattr__(self, "models", self.models or ("gap_edp",))
        for name in _STUDY_OPTIONS:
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

    Examples:
        >>> graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=200, classes=3, features=60))
        >>> config = TrainConfig(models="gap_edp", epsilons=(1, 8), encoder="off", repeats=2)
        >>> train(graph, config).summary["epsilon_spent"].round(3).tolist()
        [1.0, 8.0]
    """
    config = config or TrainConfig()
    if config.release and out is None:
        raise InputError("a release needs `out`, the folder in which its models are saved")
    if config.release:
        require_one_host("a release")
    plan = plan_training(graph, [config], None if out is None else Path(out).expanduser())
    parts = cast(Accuracy, plan.measurement).holdout.parts
    inputs = {} if config.release else {"the split": digest_of(*parts)}
    facts: Any = {"inputs": inputs, "resumable": not config.release, "progress": progress}
    work = functools.partial(run, plan)
    return run_in_folder(out, "train", config, work, [graph], graph_flags(graph), **facts)


def plan_training(graph: Graph, configs: Sequence[TrainConfig], folder: Path | None = None) -> Plan:
    """The cells of all the configs, on the first one's split. Models are saved under `folder`."""
    config = configs[0]
    notes, trainer = Notes(), Trainer(labelled_task(graph), config.chunk_size)
    holdout, gaps = _holdout(graph, config)
    # A release's shape must not show whether any node has the last class.
    classes = list((config.release and declared_classes(graph)) or class_names(graph))
    cells = [
        c for each in configs for c in _cells(trainer, each, holdout, gaps, len(classes), notes)
    ]
    targets = holdout.targets(cells, config.repeats or (1 if config.release else 10))
    if config.release:
        if graph._features_from_edges:
            raise InputError("degree features expose the edges, so no model of them is for release")
        targets = [target.unseeded() for target in targets]
        notes.tell(
            "share only a model's own folder, and only if it says for_release: not its PRIVATE "
            "file, nor the rest of this results folder"
        )
    elif folder and any(cell.relies_on_noise for cell in cells):
        notes.tell(
            "the tables repeat from the seed; a model that noise protects is trained once more to "
            "be saved, with secret noise"
        )
    measurement = Accuracy(trainer, holdout, cells, classes, folder)
    return Plan(trainer, cells, targets, measurement, notes, ablations=True)


def _holdout(graph: Graph, config: TrainConfig) -> tuple[Holdout, dict[str, str]]:
    """The split; and by a guarantee's unit, why this split would be outside that guarantee."""
    if any(getattr(config, name) for name in _STUDY_OPTIONS):
        return _as_in_study(graph, config)
    if config.split == "standard":
        gap = (
            "The graph's own split may have been chosen by private labels; leave out "
            "--split=standard."
        )
        return Holdout.transductive(graph, standard_split(graph), config.seed), {NODE: gap}
    rng = np.random.default_rng() if config.release else seeded_rng(config.seed, "holdout")
    return Holdout.transductive(graph, holdout_split(rng, graph), config.seed), {}


def _as_in_study(graph: Graph, config: TrainConfig) -> tuple[Holdout, dict[str, str]]:
    """Outside a release, the split and the seeds are those of a study's first split."""
    (setting,), (fraction,), (sampler,) = (
        getattr(config, name) or [usual] for name, usual in _STUDY_OPTIONS.items()
    )
    sampling = sampling_of(
        graph, config, sampler, fraction, member_budget(fraction, graph.num_nodes)
    )
    rng = np.random.default_rng() if config.release else sampling.rng("split", 0)
    split = sampling.split_from(rng)
    for name, part in (("member", split.members), ("non-member", ~split.members)):
        if (graph.labels[part] == UNLABELLED).all():
            raise InputError(f"a train fraction of {fraction} leaves no labelled {name}")

    def identity(cell: Cell, repeat: int) -> Identity:
        return target_identity(sampling, setting, cell.names | {"split": 0, "seed": repeat})

    parts = [split.members, np.zeros_like(split.members), ~split.members]
    gap = f"The sampler {sampling.name} may read private data; give --samplers=random."
    gaps = {} if sampling.sampler.uniform else dict.fromkeys(UNITS, gap)
    return Holdout(split, setting, parts, identity), gaps


def _cells(
    trainer: Trainer,
    config: TrainConfig,
    holdout: Holdout,
    gaps: dict[str, str],
    classes: int,
    notes: Notes,
) -> list[Cell]:
    graph, release = trainer.task.graph, config.release
    if release and config.delta is None:
        config = dataclasses.replace(config, delta=RELEASE_DELTA)
    sizes = trainer.sizes([holdout.split], holdout.setting)
    defaults = {"degree_rule": BALANCED} if release else None
    cells = plan_cells(
        config.models or (), config, task_with(classes), sizes, notes, defaults, config.defences
    )
    check_batch_size(config, cells)

    def checked(cell: Cell) -> Cell:
        guarantee = cell.guarantee
        if guarantee and guarantee.unit in gaps:
            guarantee = dataclasses.replace(guarantee, gaps=(*guarantee.gaps, gaps[guarantee.unit]))
        if not release:
            note_gaps(cell.model, guarantee, notes)
        elif guarantee is None:
            notes.warn(f"{cell.model} has no guarantee, so it is not marked for_release")
        else:
            # An inductive training sees a part of the graph, and its model will answer all of it.
            whole = {"nodes": graph.num_nodes, "directed_edges": graph.adjacency.nnz}
            check_release(cell.model, guarantee, dataclasses.replace(cell.sizes, **whole))
            guarantee = dataclasses.replace(guarantee, secret_noise=True)
        return dataclasses.replace(cell, guarantee=guarantee)

    return list(map(checked, for_task(cells, trainer.task, config, notes, release)))
