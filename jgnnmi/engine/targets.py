"""Trains any command's models and queries them, holding few of them at a time."""

import dataclasses
import itertools
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from jgnnmi.attacks.protocol import JobAsk, Outputs, staying
from jgnnmi.data.graph import UNLABELLED, Graph
from jgnnmi.engine.grid import Cell
from jgnnmi.methods.preparation import Request, Task, membership_task, training_jobs
from jgnnmi.methods.querying import Querier, TrainedModel
from jgnnmi.seeding import Identity, Randomness, new_entropy
from jgnnmi.splits.split import QueryGraph, Split
from jgnnmi.training.hosts import from_writer
from jgnnmi.training.sweeping import Job, Tag, stream, stream_groups


@dataclasses.dataclass(frozen=True, eq=False)
class Target:
    """One model to train, be it a study's target, a shadow or a release.

    Attributes:
        identity: Its seed, unless its guarantee asks for secret noise.
        names: The columns that tell it from the others.
        entropy: If it has any, all its training's randomness comes from that instead.
    """

    cell: Cell
    split: Split
    setting: str
    identity: Identity
    names: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    validation: np.ndarray | None = None
    entropy: bytes | None = dataclasses.field(default=None, repr=False)

    def unseeded(self) -> "Target":
        """The same training from the system's entropy, which all hosts share."""
        return dataclasses.replace(self, entropy=from_writer(new_entropy()))

    def model(
        self, querier: Querier, weights: Any, diverged: bool, logits: Any = None
    ) -> TrainedModel:
        method, guarantee = self.cell.method, self.cell.guarantee
        known = None
        if method.reads_labels:
            known = np.where(self.split.members, querier.graph.labels, UNLABELLED)
        seeded = self.entropy is None
        return TrainedModel(
            querier, method, weights, guarantee, self.identity, diverged, logits, known, seeded
        )


def trained(
    querier: Querier,
    targets: Iterable[Target],
    chunk_size: int | None,
    wanted: Container[Target] | None = None,
) -> Iterator[tuple[Target, TrainedModel]]:
    """Neighbours that differ only in split, seed and epsilon share a program.

    Its shapes come from all their splits, whichever are still `wanted`.
    """

    def program(target: Target) -> tuple[Any, ...]:
        cell, names = target.cell, target.names
        kin = names.get("sampler"), names.get("block")
        return cell.method, cell.scaler, cell.sizes, target.setting, *kin

    def jobs(alike: list[Target]) -> Iterator[Job[Target]]:
        first, cell = alike[0], alike[0].cell
        requests = [Request(t, t.split, t.cell.guarantee, _randomness(t)) for t in alike]
        return training_jobs(
            cell.method,
            requests,
            lambda split: _task(querier.graph, split, first),
            cell.sizes,
            querier.backend,
            chunk_size,
            querier.placed,
            wanted,
        )

    groups = (list(alike) for _, alike in itertools.groupby(targets, program))
    for target, outcome in stream((job for alike in groups for job in jobs(alike)), resident=True):
        logits = outcome.logits
        logits = None if logits is None else np.asarray(logits)[: querier.graph.num_nodes]
        yield target, target.model(querier, outcome.weights, outcome.diverged, logits)


def with_secret_noise(target: Target, model: TrainedModel) -> tuple[Target, TrainedModel]:
    """The model to save. Where a seed drew noise that protects it, that is a second training.

    An experiment's tables keep to the seeded one, and so repeat. Every host must call this.
    """
    cell = target.cell
    if target.entropy or not cell.relies_on_noise:
        return target, model
    if cell.guarantee:
        secret = dataclasses.replace(cell.guarantee, secret_noise=True, from_experiment=True)
        cell = dataclasses.replace(cell, guarantee=secret)
    again = dataclasses.replace(target, cell=cell).unseeded()
    (retrained,) = trained(model.querier, [again], None)
    return retrained


def answered(
    questions: Iterable[tuple[Tag, TrainedModel, Mapping[str, QueryGraph]]],
) -> Iterator[tuple[Tag, dict[str, Outputs | None]]]:
    """Each model's outputs on each of its query graphs, by their names; None if it diverged."""
    groups = (
        ((tag, model, graphs), [model.job(name, graph) for name, graph in graphs.items()])
        for tag, model, graphs in questions
    )
    for (tag, model, graphs), padded in stream_groups(groups, resident=True):
        yield tag, {name: _outputs(model, graph, padded[name]) for name, graph in graphs.items()}


def _outputs(model: TrainedModel, graph: QueryGraph, padded: Any) -> Outputs | None:
    logits = np.asarray(padded)[: model.querier.graph.num_nodes]
    sound = not model.diverged and np.isfinite(logits).all()
    return staying(Outputs(graph, logits, JobAsk(model.jobs)), padded) if sound else None


def _task(graph: Graph, split: Split, like: Target) -> Task:
    return membership_task(graph, split, like.setting, like.cell.scaler, like.validation)


def _randomness(target: Target) -> Randomness:
    if target.entropy or (target.cell.guarantee and target.cell.guarantee.secret_noise):
        return Randomness.from_entropy(target.entropy)
    return Randomness.seeded(*target.identity)
