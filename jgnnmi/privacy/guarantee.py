"""The guarantee that goes with a private result. Its epsilon is derived from its mechanisms."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse

from jgnnmi.errors import InputError, known_name
from jgnnmi.keys import EdgeRng
from jgnnmi.options import whole
from jgnnmi.privacy.accountant import epsilon_of, two_step_epsilon
from jgnnmi.privacy.edges import bound_receivers, bound_senders, randomised_response
from jgnnmi.privacy.gaussian import Gaussian
from jgnnmi.privacy.mechanisms import (
    Mechanism,
    NeighbourhoodSgd,
    PoissonSgd,
    PrivateSgd,
    RandomisedResponse,
    settled,
)
from jgnnmi.privacy.sums import BalancedSum, FavouringSum, NoisySum

UNITS = NODE, DIRECTED_EDGE, UNDIRECTED_EDGE = "node", "directed_edge", "undirected_edge"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Guarantee:
    """(epsilon, delta)-privacy for one `unit`: an edge that is added or removed, or a blanked node.

    A blanked node keeps its place, since the sizes are public, and loses its features, its label
    and its edges. `Budget.spend` makes a guarantee, and `epsilon` is derived from its mechanisms.

    Attributes:
        unit: `node`, `undirected_edge` or `directed_edge`.
        budget: The epsilon that the noise was chosen for, with one release.
        delta: The chance that it allows for failing.
        accountant: As for `compute_epsilon`.
        mechanisms: By the module that they protect.
        degree_bound: The bound that the edges are cut to, if the sensitivity needs one.
        reads_labels: Whether queries read known labels, as the method's own `reads_labels` says.
        covers_withheld_labels: For a node-level method that reads labels, whether `epsilon` also
            hides if a node that stays in the graph had its label known or withheld. The method
            sets it, if what a node sends then moves by no more than its sums' `covered_move`.
        releases: How often the edges have been read through the per-query mechanisms.
        secret_noise: Whether the noise came from the system's entropy rather than a seed.
        from_experiment: Whether it was saved by a run that was not set up as a release.
        gaps: Sentences on why it does not hold for the graph as it was given, and what would help.
        caveats: Sentences on what this count of releases may miss.
    """

    unit: str
    budget: float
    delta: float
    accountant: str
    mechanisms: Mapping[str, Mechanism]
    degree_bound: int | None = None
    reads_labels: bool = False
    covers_withheld_labels: bool = False
    releases: int = 1
    secret_noise: bool = False
    from_experiment: bool = False
    gaps: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "unit", known_name("unit", self.unit, UNITS))
        object.__setattr__(self, "mechanisms", {k: settled(m) for k, m in self.mechanisms.items()})
        if not self.mechanisms:
            raise InputError("a guarantee needs a mechanism")
        for module, mechanism in self.mechanisms.items():
            if fault := self._misfit(mechanism):
                raise InputError(f"{module} cannot protect one {self.unit}: {fault}")

    def _misfit(self, mechanism: Mechanism) -> str:
        if isinstance(mechanism, RandomisedResponse):
            return "randomised response hides edges alone" * (self.unit == NODE)
        if isinstance(mechanism, FavouringSum) and self.unit != UNDIRECTED_EDGE:
            return "favouring is for an undirected edge"
        if isinstance(mechanism, BalancedSum):
            if self.unit != NODE or self.degree_bound is not None:
                return "balanced weights are for a node, on a graph that is not cut"
            other = mechanism.count and mechanism.degree != self.balanced_degree
            return "all balanced sums must have one degree" * bool(other)
        if not isinstance(mechanism, NoisySum) and self.unit != NODE:
            return "DP-SGD hides one example, and an edge may be in several"
        if isinstance(mechanism, PoissonSgd) or not mechanism.count:
            return ""
        if (due := rows_changed(self.unit, self.degree_bound)) is None:
            return "it reads edges, and so needs a degree_bound"
        name = "rows_changed" if isinstance(mechanism, NoisySum) else "degree_bound"
        return f"its {name} must be at least {due}" * ((getattr(mechanism, name) or 0) < due)

    @property
    def epsilon(self) -> float:
        """What all its releases have cost."""
        return epsilon_of(tuple(self.spent.values()), self.delta, self.accountant)

    @property
    def epsilon_replaced(self) -> float:
        """At node level, what hides one label against another, or one node against another.

        Both are one blanking away from the same graph. At edge level it is infinite.
        """
        if self.unit != NODE:
            return math.inf
        return two_step_epsilon(tuple(self.spent.values()), self.delta)

    @property
    def end_to_end(self) -> bool:
        """Whether it has no gap. Only `prepare_training` and the commands look for gaps."""
        return not self.gaps and self.epsilon < math.inf

    @property
    def for_release(self) -> bool:
        """Whether it is a release's, and end to end, with noise that nobody can draw again."""
        return self.secret_noise and self.end_to_end and not self.from_experiment

    @property
    def spent(self) -> dict[str, Mechanism]:
        """The mechanisms, with counts that include every release."""
        return {
            module: dataclasses.replace(m, count=m.count * self.releases) if m.per_query else m
            for module, m in self.mechanisms.items()
        }

    @property
    def balanced_degree(self) -> int | None:
        """That of its balanced weights, if it uses any."""
        used = (m for m in self.mechanisms.values() if isinstance(m, BalancedSum) and m.count)
        return next((mechanism.degree for mechanism in used), None)

    @property
    def charges_queries(self) -> bool:
        return any(m.per_query and m.count for m in self.mechanisms.values())

    @property
    def noise_multiplier(self) -> float:
        """Its first module's: noise over sensitivity, or at edge level a coordinate's noise."""
        first = next(iter(self.mechanisms.values()))
        if not isinstance(first, Gaussian):
            return math.nan
        return first.multiplier if self.unit == NODE else first.noise_std

    @property
    def batch_size(self) -> int | None:
        batches = (m.batch_size for m in self.mechanisms.values() if isinstance(m, PrivateSgd))
        return next(batches, None)

    def after_queries(self, queries: int) -> "Guarantee":
        """After this many further queries over the training edges."""
        return dataclasses.replace(self, releases=self.releases + whole(0)("queries", queries))

    def usable_edges(
        self, rng: EdgeRng, adjacency: scipy.sparse.csr_array
    ) -> scipy.sparse.csr_array:
        """The edges that a training or a query may read: bounded or perturbed, as accounted."""
        if self.degree_bound is not None:
            adjacency = bound_senders(rng, adjacency, self.degree_bound)
        for mechanism in self.mechanisms.values():
            if isinstance(mechanism, NeighbourhoodSgd):
                adjacency = bound_receivers(rng, adjacency, mechanism.degree_bound)
            elif isinstance(mechanism, RandomisedResponse):
                directed = self.unit == DIRECTED_EDGE
                adjacency = randomised_response(rng, adjacency, mechanism.epsilon, directed)
        return adjacency


def uncached(guarantee: Guarantee, queries: int) -> Guarantee:
    """For a model that has given no answer with its training, and then `queries` in all."""
    trained = any(getattr(m, "in_training", False) for m in guarantee.mechanisms.values())
    return dataclasses.replace(guarantee, releases=trained + queries)


def rows_changed(unit: str, degree_bound: int | None) -> int | None:
    """How many nodes' sums one unit can enter."""
    return {NODE: degree_bound, UNDIRECTED_EDGE: 2, DIRECTED_EDGE: 1}[unit]


class Cost(NamedTuple):
    """The epsilon and delta of several guarantees together."""

    epsilon: float
    delta: float


def compose(guarantees: Iterable[Guarantee]) -> Cost:
    """What models of the same data cost together, at their largest delta.

    It holds where each of them does: within every degree bound, and with none of their gaps.
    """
    given = list(guarantees)
    if len({guarantee.unit for guarantee in given}) != 1:
        raise InputError("only guarantees that protect one and the same unit can be composed")
    delta = max(guarantee.delta for guarantee in given)
    mechanisms = tuple(m for guarantee in given for m in guarantee.spent.values())
    return Cost(epsilon_of(mechanisms, delta, given[0].accountant), delta)


def traced_mechanisms(guarantee: Guarantee | None) -> dict[str, Any]:
    """The mechanisms as an argument of a pure function."""
    return {} if guarantee is None else jax.tree.map(np.float32, dict(guarantee.mechanisms))
