"""A grid of methods and budgets, each trained several times on one 75/10/15 split."""

import dataclasses
import functools
import math
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from jgnnmi.data.graph import Graph, class_names, declared_classes
from jgnnmi.experiments.config import LinkConfig, TrainConfig
from jgnnmi.experiments.declarations import for_graph, note_scaling, scaler_for
from jgnnmi.experiments.planning import (
    Notes,
    Variant,
    check_batch_size,
    check_fits,
    check_graph,
    plan_variants,
    variant_names,
)
from jgnnmi.methods.preparation import Outcome, Request, Task, largest_sizes, training_jobs
from jgnnmi.methods.scaling import Scaler
from jgnnmi.privacy.guarantee import Guarantee
from jgnnmi.seeding import Identity, Randomness, seeded_rng
from jgnnmi.splits.holdout import holdout_split
from jgnnmi.training.sweeping import Job, stream


@dataclasses.dataclass(frozen=True, eq=False)
class Cell:
    variant: Variant
    guarantee: Guarantee | None

    @functools.cached_property
    def names(self) -> dict[str, Any]:
        return variant_names(self.variant, self.guarantee)


class Repeat(NamedTuple):
    """One training: its cell's place in the grid, and its number there."""

    cell: int
    repeat: int


class HoldoutGrid:
    def __init__(
        self, graph: Graph, config: TrainConfig | LinkConfig, repeats: int, release: bool = False
    ) -> None:
        check_graph(graph)
        self.graph, self.config, self.notes = graph, config, Notes()
        split_rng = np.random.default_rng() if release else seeded_rng(config.seed, "holdout")
        self.parts = holdout_split(split_rng, graph)
        task = Task(graph.features, graph.adjacency, graph.labels, self.parts[0], self.parts[1])
        self._sizes = largest_sizes([task])
        # A release's shape must not show whether any node has the last class.
        self.classes = list((release and declared_classes(graph)) or class_names(graph))
        variants = plan_variants(config.models, config, len(self.classes), self._sizes, self.notes)
        self._tasks = {
            v: dataclasses.replace(task, scaler=self._scaler(v, release)) for v in variants
        }
        check_batch_size(config, variants, self._sizes)
        check_fits(graph, variants)
        self.cells = [self._cell(v, g, release) for v in variants for g in v.guarantees]
        self.repeats = [Repeat(c, r) for c in range(len(self.cells)) for r in range(repeats)]

    @property
    def guarantees(self) -> list[Guarantee]:
        return [cell.guarantee for cell in self.cells if cell.guarantee]

    def identity(self, run: Repeat) -> Identity:
        return self.config.seed, *self.cells[run.cell].names.values(), run.repeat

    def trained(self, wanted: Collection[Repeat]) -> Iterator[tuple[Repeat, Outcome]]:
        return stream(self._jobs(set(wanted)))

    def _scaler(self, variant: Variant, release: bool) -> Scaler | None:
        scaler = scaler_for(self.graph, self.config, variant, release)
        note_scaling(self.graph, scaler, self.notes)
        return scaler

    def _cell(self, variant: Variant, guarantee: Guarantee | None, release: bool) -> Cell:
        notes, model = self.notes, variant.model
        guarantee = for_graph(guarantee, self.graph, self._tasks[variant].scaler)
        noisy = guarantee is not None and guarantee.budget < math.inf
        if release and not noisy:
            notes.warn(f"{model} without noise is not private, and is not for release")
        if guarantee and release and noisy:
            guarantee = dataclasses.replace(guarantee, secret_noise=True)
            if self.config.delta is None and guarantee.delta:
                notes.warn("the default delta tells the graph's rough size; give a release its own")
        verdict = "is not for release" if release else "has no guarantee for the graph as given"
        for gap in guarantee.gaps if guarantee else ():
            notes.warn(f"{model} {verdict}. {gap.removesuffix('.')}")
        return Cell(variant, guarantee)

    def _jobs(self, wanted: set[Repeat]) -> Iterator[Job[Repeat]]:
        """A variant's epsilons and repeats share one program, since the noise scale is traced."""

        def request(run: Repeat) -> Request[Repeat]:
            guarantee, task = (
                self.cells[run.cell].guarantee,
                self._tasks[self.cells[run.cell].variant],
            )
            if guarantee and guarantee.secret_noise:
                return Request(run, task, guarantee, Randomness.from_entropy())
            return Request(run, task, guarantee, Randomness.seeded(*self.identity(run)))

        backend, chunk_size = self.config.backend, self.config.chunk_size
        for variant in dict.fromkeys(cell.variant for cell in self.cells):
            requests = [request(r) for r in self.repeats if self.cells[r.cell].variant is variant]
            yield from training_jobs(
                variant.method, requests, lambda t: t, self._sizes, backend, chunk_size, only=wanted
            )
