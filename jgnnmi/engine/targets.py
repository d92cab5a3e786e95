"""Trains any command's models and queries them, holding few of them at a time."""

import dataclasses
import itertools
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from jgnnmi.attacks.protocol import WEIGHTS, Internals, JobAsk, Outputs, limited, with_device_logits
from jgnnmi.data.graph import UNLABELLED
from jgnnmi.defences.protocol import without_answers
from jgnnmi.engine import internals
from jgnnmi.engine.cells import Cell
from jgnnmi.methods.trained_model import Querier, TrainedModel
from jgnnmi.methods.training_jobs import Request, largest_sizes, training_jobs
from jgnnmi.privacy.budget import Sizes
from jgnnmi.seeds import Identity, Randomness, new_entropy
from jgnnmi.splits.split import QueryGraph, Split
from jgnnmi.tasks import Task, TrainingData
from jgnnmi.training.hosts import from_writer
from jgnnmi.training.jobs import Job, Tag, stream, stream_groups


@dataclasses.dataclass(frozen=True, eq=False)
class Target:
    """One model: a study's target, a shadow, a release, or the model under audit.

    Attributes:
        identity: Its seed, unless its guarantee asks for secret noise.
        names: The columns that tell it from the others.
        entropy: If it has any, all its training's randomness comes from that instead.
        supplied: The outputs of a model that was trained elsewhere, and so is not trained here.
        queried_as: For a blind model, the split on whose query graphs it is asked.
    """

    cell: Cell
    split: Split
    setting: str
    identity: Identity
    names: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    validation: np.ndarray | None = None
    entropy: bytes | None = dataclasses.field(default=None, repr=False)
    supplied: Outputs | None = None
    queried_as: Split | None = None

    def unseeded(self) -> "Target":
        """The same training from the system's entropy, which all hosts share."""
        return dataclasses.replace(self, entropy=from_writer(new_entropy()))

    def randomness(self) -> Randomness:
        if self.entropy or (self.cell.guarantee and self.cell.guarantee.secret_noise):
            return Randomness.from_entropy(self.entropy)
        return Randomness.seeded(*self.identity)


class Trainer:
    """Trains models on one task, whose graph goes to the device once.

    Attributes:
        fixed_questions: As in `Knowledge`, for the models of a user's code.
    """

    fixed_questions = False

    def __init__(self, task: Task, chunk_size: int | None) -> None:
        self.task, self.chunk_size, self.querier = task, chunk_size, Querier(task.graph, task)

    def sizes(
        self, splits: Iterable[Split], setting: str, validation: np.ndarray | None = None
    ) -> Sizes:
        return largest_sizes(self.task.restrict(split, setting, validation) for split in splits)

    def trained(
        self, targets: Iterable[Target], wanted: Container[Target] | None = None
    ) -> Iterator[tuple[Target, TrainedModel]]:
        """Trains the `wanted` targets, or all of them, in order.

        Consecutive targets that differ only in split, seed and epsilon share a program. Its shapes
        come from all their splits, wanted or not, so that resuming does not change the rounding.
        """

        def program(target: Target) -> tuple[Any, ...]:
            cell, names = target.cell, target.names
            kin = names.get("sampler"), names.get("block")
            return cell.method, cell.scaler, cell.sizes, target.setting, *kin

        groups = (list(alike) for _, alike in itertools.groupby(targets, program))
        jobs = (job for alike in groups for job in self._jobs(alike, wanted))
        for target, outcome in stream(jobs, resident=True):
            logits = outcome.logits
            logits = None if logits is None else self.task.trimmed(np.asarray(logits))
            yield target, self.model(target, outcome.weights, outcome.diverged, logits)

    def name_of(self, target: Target) -> Hashable:
        """The same for two targets that need only one training."""
        return target

    def kept_seconds(self, target: Target) -> float | None:
        """How long a training took, if it is kept and so need not be run."""
        return None

    def model(
        self, target: Target, weights: Any, diverged: bool, logits: Any = None
    ) -> TrainedModel:
        method, guarantee, known = target.cell.method, target.cell.guarantee, None
        if method.reads_labels:
            known = np.where(target.split.members, self.task.graph.labels, UNLABELLED)
        facts = target.identity, diverged, logits, known, target.entropy is None
        return TrainedModel(self.querier, method, weights, guarantee, *facts)

    def with_secret_noise(self, target: Target, model: TrainedModel) -> tuple[Target, TrainedModel]:
        """The model to save. Where a seed drew noise that protects it, that is a second training.

        An experiment's tables keep to the seeded one, and so repeat. Every host must call this.
        """
        cell = target.cell
        if target.entropy or not cell.relies_on_noise:
            return target, model
        if cell.guarantee:
            secret = dataclasses.replace(cell.guarantee, secret_noise=True, from_experiment=True)
            cell = dataclasses.replace(cell, guarantee=secret)
        (retrained,) = self.trained([dataclasses.replace(target, cell=cell).unseeded()])
        return retrained

    def _jobs(self, alike: list[Target], wanted: Container[Target] | None) -> Iterator[Job[Target]]:
        first, cell = alike[0], alike[0].cell

        def data(split: Split) -> TrainingData:
            seen = self.task.restrict(split, first.setting, first.validation)
            parts = () if split.deleted is None else (split.members & ~split.deleted, split.deleted)
            later = (Split.induced(self.task.examples, part) for part in parts)
            deletion = tuple(self.task.restrict(s, first.setting, first.validation) for s in later)
            return dataclasses.replace(seen, scaler=cell.scaler, deletion=deletion)

        requests = [Request(t, t.split, t.cell.guarantee, t.randomness()) for t in alike]
        return training_jobs(
            cell.method, requests, data, cell.sizes, self.chunk_size, self.querier.placed, wanted
        )


def query_of(task: Task, own: Split, queried_as: Split | None, edge_access: str) -> QueryGraph:
    """A blind model is asked on another's query graph, unless that is a secret part of a model."""
    query = task.query(queried_as or own, edge_access)
    return task.query(own, edge_access) if queried_as and query.shown else query


def query_models(
    questions: Iterable[tuple[Tag, TrainedModel, Mapping[str, QueryGraph]]],
    model_access: str = WEIGHTS,
) -> Iterator[tuple[Tag, dict[str, Outputs | None]]]:
    """Each model's outputs on each of its query graphs, by their names; None if it diverged."""

    def outputs(model: TrainedModel, graph: QueryGraph, padded: Any) -> Outputs | None:
        logits = model.querier.trimmed(np.asarray(padded))
        if model.diverged or not np.isfinite(logits).all():
            return None
        found = Outputs(graph.shown or graph, logits, JobAsk(model.jobs, model.querier.trimmed))
        inside = _internals(model, found, graph) if model_access == WEIGHTS else None
        whole = with_device_logits(dataclasses.replace(found, internals=inside), padded)
        return limited(whole, model_access)

    groups = (
        ((tag, model, graphs), [model.job(name, graph) for name, graph in graphs.items()])
        for tag, model, graphs in questions
    )
    for (tag, model, graphs), padded in stream_groups(groups, resident=True):
        yield tag, {name: outputs(model, graph, padded[name]) for name, graph in graphs.items()}


def _internals(model: TrainedModel, outputs: Outputs, graph: QueryGraph) -> Internals:
    if (method := without_answers(model.method)) is model.method:
        return internals.of_trained(model, lambda: outputs)
    bare = dataclasses.replace(model, method=method)
    return internals.of_trained(bare, lambda: answer(bare, graph) or outputs)


def answer(model: TrainedModel, graph: QueryGraph) -> Outputs | None:
    ((_, found),) = query_models([(None, model, {"": graph})])
    return found[""]
