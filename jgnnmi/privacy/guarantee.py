"""The guarantee that goes with a private result. Its epsilon is derived from its mechanisms."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from jgnnmi.errors import InputError, known_name
from jgnnmi.keys import EdgeRng
from jgnnmi.options import whole
from jgnnmi.privacy.accountant import epsilon_of, rdp_curve, two_step_epsilon
from jgnnmi.privacy.edges import bound_receivers, bound_senders
from jgnnmi.privacy.protocol import EDGES, GRADIENTS, Mechanism, accountable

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
        mechanisms = {module: accountable(m) for module, m in self.mechanisms.items()}
        object.__setattr__(self, "mechanisms", mechanisms)
        if not mechanisms:
            raise InputError("a guarantee needs a mechanism")
        for module, mechanism in mechanisms.items():
            if fault := mechanism.why_unfit(self.unit, self.degree_bound):
                raise InputError(f"{module} cannot protect one {self.unit}: {fault}")
        if len({m.balanced_degree for m in self.used() if m.balanced_degree}) > 1:
            raise InputError("all balanced sums must have one degree")

    def used(self, role: str | None = None) -> list[Any]:
        """The mechanisms that run at all; with a `role`, only those that have it."""
        return [m for m in self.mechanisms.values() if m.count and role in (None, m.role)]

    @property
    def epsilon(self) -> float:
        """The epsilon of all its releases together."""
        return epsilon_of(tuple(self.spent.values()), self.delta, self.accountant)

    @property
    def epsilon_replaced(self) -> float:
        """At node level, the epsilon for swapping one label for another, or one node for another.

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
        """Whether it was trained as a release, has no gap, and has secret noise."""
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
        """The degree of its balanced weights, if it uses any."""
        return next(filter(None, (m.balanced_degree for m in self.used())), None)

    @property
    def charges_queries(self) -> bool:
        return any(mechanism.per_query for mechanism in self.used())

    @property
    def noise_multiplier(self) -> float:
        """The first mechanism's noise over its sensitivity; at edge level, its `noise_std`."""
        first = next(iter(self.mechanisms.values()))
        return first.noise_std / first.sensitivity if self.unit == NODE else first.noise_std

    @property
    def batch_size(self) -> int | None:
        return next((steps.batch_size for steps in self.used(GRADIENTS)), None)

    def rdp(self, orders: ArrayLike) -> np.ndarray:
        """Its Rényi privacy at each order above 1, over all its releases.

        The curves of independent releases add up, so this composes it with another library's.
        """
        return rdp_curve(self.spent.values(), orders)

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
            if mechanism.most_senders:
                adjacency = bound_receivers(rng, adjacency, mechanism.most_senders)
            if mechanism.role == EDGES:
                adjacency = mechanism.perturb(rng, adjacency, self.unit)
        return adjacency


def uncached(guarantee: Guarantee, queries: int) -> Guarantee:
    """The guarantee of a model that has answered `queries`, none from its training's cache."""
    trained = any(m.per_query and m.in_training for m in guarantee.mechanisms.values())
    return dataclasses.replace(guarantee, releases=trained + queries)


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
