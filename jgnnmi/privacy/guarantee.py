"""The guarantee that goes with a private result. Its epsilon is derived from its mechanisms."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
import scipy.sparse

from jgnnmi.privacy.accounting import calibrated, epsilon_of
from jgnnmi.privacy.edges import bound_receivers, bound_senders, randomised_response
from jgnnmi.privacy.mechanisms import (
    Gaussian,
    Mechanism,
    NeighbourhoodSgd,
    PrivateSgd,
    RandomisedResponse,
)

NODE, DIRECTED_EDGE, UNDIRECTED_EDGE = "node", "directed_edge", "undirected_edge"

_PUBLISHED_EPSILON = {NODE: 8.0, DIRECTED_EDGE: 4.0, UNDIRECTED_EDGE: 4.0}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sizes:
    """The counts of a training graph. They are treated as public."""

    nodes: int
    train_nodes: int
    directed_edges: int

    def units(self, unit: str) -> int:
        edges = self.directed_edges
        return {NODE: self.nodes, DIRECTED_EDGE: edges, UNDIRECTED_EDGE: edges // 2}[unit]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Budget:
    """What was asked for. None stands for the default."""

    epsilon: float | None
    delta: float | None
    edge_unit: str
    accountant: str

    def epsilon_for(self, unit: str) -> float:
        return _PUBLISHED_EPSILON[unit] if self.epsilon is None else self.epsilon

    def delta_for(self, unit: str, sizes: Sizes) -> float:
        """By default the power of ten below one over the count, as in the GAP paper."""
        count = sizes.units(NODE if unit == NODE else DIRECTED_EDGE)
        return float(f"1e-{len(str(count))}") if self.delta is None else self.delta

    def spend(
        self, unit: str, sizes: Sizes, max_degree: int | None = None, **mechanisms: Gaussian
    ) -> "Guarantee":
        """Gives the mechanisms, named by module, the noise that meets this budget."""
        epsilon, delta = self.epsilon_for(unit), self.delta_for(unit, sizes)
        noised = calibrated(tuple(mechanisms.values()), epsilon, delta, self.accountant)
        return Guarantee(
            unit=unit,
            budget=epsilon,
            delta=delta,
            accountant=self.accountant,
            mechanisms=dict(zip(mechanisms, noised, strict=True)),
            max_degree=max_degree,
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Guarantee:
    """(epsilon, delta)-privacy for one `unit`: an edge that is added or removed, or a blanked node.

    A blanked node keeps its place, since the sizes are public, and loses its features, its label
    and its edges.

    Attributes:
        budget: The epsilon that the noise was chosen for, with one release.
        mechanisms: By the module that they protect.
        max_degree: The bound that the edges are cut to, if the sensitivity needs one.
        releases: How often the edges have been read through the per-query mechanisms.
        secret_noise: Whether the noise came from the system's entropy rather than a seed.
        gaps: Sentences on why it does not hold for the graph as it was given, and what would help.
        caveats: Sentences on what this count of releases may miss.
    """

    unit: str
    budget: float
    delta: float
    accountant: str
    mechanisms: Mapping[str, Mechanism]
    max_degree: int | None = None
    releases: int = 1
    secret_noise: bool = False
    gaps: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()

    @property
    def epsilon(self) -> float:
        return epsilon_of(tuple(self.spent.values()), self.delta, self.accountant)

    @property
    def end_to_end(self) -> bool:
        return not self.gaps and self.epsilon < math.inf

    @property
    def for_release(self) -> bool:
        return self.secret_noise and self.end_to_end

    @property
    def spent(self) -> dict[str, Mechanism]:
        """The mechanisms, with counts that include every release."""
        return {
            module: dataclasses.replace(m, count=m.count * self.releases) if m.per_query else m
            for module, m in self.mechanisms.items()
        }

    @property
    def charges_queries(self) -> bool:
        return any(m.per_query and m.count for m in self.mechanisms.values())

    @property
    def noise_multiplier(self) -> float:
        """At node level, noise over sensitivity. At edge level, the noise of a coordinate."""
        first = next(iter(self.mechanisms.values()))
        if not isinstance(first, Gaussian):
            return math.nan
        return first.multiplier if self.unit == NODE else first.noise_std

    @property
    def batch_size(self) -> int | None:
        batches = (m.batch_size for m in self.mechanisms.values() if isinstance(m, PrivateSgd))
        return next(batches, None)

    def after_training_and(self, queries: int) -> "Guarantee":
        """For a model that gave no prediction yet, after `queries` over the training edges."""
        trained = any(getattr(m, "in_training", False) for m in self.mechanisms.values())
        return dataclasses.replace(self, releases=trained + queries)

    def usable_edges(
        self, rng: np.random.Generator, adjacency: scipy.sparse.csr_array
    ) -> scipy.sparse.csr_array:
        """The edges that a training or a query may read: bounded or perturbed, as accounted."""
        if self.max_degree is not None:
            adjacency = bound_senders(rng, adjacency, self.max_degree)
        for mechanism in self.mechanisms.values():
            if isinstance(mechanism, NeighbourhoodSgd):
                adjacency = bound_receivers(rng, adjacency, mechanism.max_degree)
            elif isinstance(mechanism, RandomisedResponse):
                directed = self.unit == DIRECTED_EDGE
                adjacency = randomised_response(rng, adjacency, mechanism.epsilon, directed)
        return adjacency


def together(guarantees: Sequence[Guarantee]) -> tuple[float, float]:
    """The epsilon and delta of all these, which protect one unit, at their largest delta."""
    delta = max(guarantee.delta for guarantee in guarantees)
    mechanisms = tuple(m for guarantee in guarantees for m in guarantee.spent.values())
    return epsilon_of(mechanisms, delta, guarantees[0].accountant), delta


def traced_mechanisms(guarantee: Guarantee | None) -> dict[str, Any]:
    """The mechanisms as an argument of a pure function."""
    return {} if guarantee is None else jax.tree.map(np.float32, dict(guarantee.mechanisms))
