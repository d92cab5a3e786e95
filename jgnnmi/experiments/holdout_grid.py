"""A grid of methods and budgets, each trained several times on one 75/10/15 split."""

import dataclasses
import functools
import math
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from jgnnmi.data.graph import Graph
from jgnnmi.experiments.config import LinkConfig, TrainConfig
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
from jgnnmi.privacy.edges import largest_degree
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
        self._task = Task(graph.features, graph.adjacency, graph.labels, *self.parts[:2])
        self._sizes = largest_sizes([self._task])
        variants = plan_variants(config.models, config, graph.num_classes, self._sizes, self.notes)
        check_batch_size(config, variants, self._sizes)
        check_fits(graph, variants)
        self.cells = [self._cell(v, g, release) for v in variants for g in v.guarantees]
        self.repeats = [Repeat(c, r) for c in range(len(self.cells)) for r in range(repeats)]

    def identity(self, run: Repeat) -> Identity:
        return self.config.seed, *self.cells[run.cell].names.values(), run.repeat

    def trained(self, wanted: Collection[Repeat]) -> Iterator[tuple[Repeat, Outcome]]:
        return stream(self._jobs(set(wanted)))

    def _cell(self, variant: Variant, guarantee: Guarantee | None, release: bool) -> Cell:
        graph, notes = self.graph, self.notes
        noisy = guarantee is not None and guarantee.budget < math.inf
        if release and not noisy:
            notes.warn(f"{variant.model} without noise is not private, and is not for release")
        if guarantee and release and noisy:
            guarantee = dataclasses.replace(guarantee, for_release=True)
            if self.config.delta is None and guarantee.delta:
                notes.warn("the default delta tells the graph's rough size; give a release its own")
        bound = guarantee and guarantee.max_degree
        if bound and largest_degree(graph.adjacency) > bound:
            notes.warn(
                f"{variant.model}: {graph.name} is over the degree bound of {bound} and is "
                "cut to it at random; the guarantee is for the cut graph, not the one given"
            )
        return Cell(variant, guarantee)

    def _jobs(self, wanted: set[Repeat]) -> Iterator[Job[Repeat]]:
        """A variant's epsilons and repeats share one program, since the noise scale is traced."""

        def request(run: Repeat) -> Request[Repeat]:
            guarantee = self.cells[run.cell].guarantee
            if guarantee and guarantee.for_release:
                return Request(run, self._task, guarantee, Randomness.from_entropy())
            return Request(run, self._task, guarantee, Randomness.seeded(*self.identity(run)))

        backend, chunk_size = self.config.backend, self.config.chunk_size
        for variant in dict.fromkeys(cell.variant for cell in self.cells):
            requests = [request(r) for r in self.repeats if self.cells[r.cell].variant is variant]
            yield from training_jobs(
                variant.method, requests, lambda t: t, self._sizes, backend, chunk_size, only=wanted
            )
