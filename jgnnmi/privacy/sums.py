"""The mechanisms that add noise to sums over each node's neighbours."""

import math
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import jraph
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float

from jgnnmi.errors import InputError
from jgnnmi.options import is_traced, whole
from jgnnmi.privacy.aggregation import noisy_hops, shortened
from jgnnmi.privacy.edge_weights import (
    COVERED_MOVE,
    Balance,
    balanced,
    balanced_sensitivity,
    listed_adjacency,
    parse_degree,
)
from jgnnmi.privacy.guarantee import DIRECTED_EDGE, NODE, UNDIRECTED_EDGE
from jgnnmi.privacy.protocol import SUMS, Gaussian, is_users, parse_fields, static

_FAVOURED_NORM = 0.6
# An edge then costs at most 1 / noise^2 + norm^2, as if both ends sent 1 under the whole noise.
_FAVOURED_NOISE = (1 + 1e-6) / math.sqrt(2 - _FAVOURED_NORM**2)
_ROOM_TO_GROW = 10  # a query's graph may have this many times the training graph's nodes


def rows_changed(unit: str, degree_bound: int | None) -> int | None:
    """How many nodes' sums one unit can enter."""
    return {NODE: degree_bound, UNDIRECTED_EDGE: 2, DIRECTED_EDGE: 1}[unit]


@jax.custom_jvp
def _constant(rows: Array) -> Array:
    return rows


@_constant.defjvp
def _refuse_gradient(*_: Any) -> Any:
    raise InputError("a gradient through a NoisySum would read the edges without noise")


class NoisySum(Gaussian, kw_only=True):
    """Sums of unit rows over edges, with Gaussian noise. Calling it adds that noise.

    Attributes:
        count: How many hops one call makes.
        noise_std: The noise of each coordinate, which `Budget.spend` chooses.
        rows_changed: How many sums one protected unit enters, each with one unit row.
            `Budget.spend` fills it in.
        in_training: False if only queries run it.
    """

    kind = "gaussian"
    role = SUMS
    favours: ClassVar[bool] = False  # whether `once` takes a mask of favoured nodes
    # How far the row that one node sends may move, on the same edges, within the sensitivity.
    covered_move: ClassVar[float] = 1.0

    rows_changed: int | None = static(default=None)
    in_training: bool = static(default=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rows_changed is not None:
            parse_fields(self, rows_changed=whole(2 if self.favours else 1))

    def why_unfit(self, unit: str, degree_bound: int | None) -> str | None:
        if not self.count:
            return None
        if (due := rows_changed(unit, degree_bound)) is None:
            return "it reads edges, and so needs a degree_bound"
        too_few = (self.rows_changed or 0) < due
        return f"its rows_changed must be at least {due}" if too_few else None

    def sized(self, unit: str, degree_bound: int | None, nodes: int) -> Self:
        if (rows := self.rows_changed or rows_changed(unit, degree_bound)) is None:
            raise InputError("at node level a NoisySum needs a degree_bound")
        return self.replace(rows_changed=rows)

    def balanced(self, degree: int | None) -> "NoisySum":
        if self.favours or self.balanced_degree:
            return self
        if not (self.built_in or is_users(self, "balanced")):  # its sensitivity would be dropped
            raise InputError(f"{self.kind} defines no balanced; do so, or give degree_rule cut")
        if degree is None:
            raise InputError("balanced weights need a degree_bound")
        return BalancedSum(count=self.count, in_training=self.in_training, degree=degree)

    def __call__(
        self, key: Array, rows: Float[ArrayLike, "nodes width"], graph: jraph.GraphsTuple
    ) -> Float[Array, "count+1 nodes width"]:
        """One release, as `aggregate` makes it. Each further call costs as much again.

        `rows` must depend on the edges only through what is private already. At node level, a
        node's row may read no other node's data, and its rows of the result are still private:
        they may feed only its own prediction, and its own example in DP-SGD.
        """
        return self._hops(key, rows, graph, keep_sizes=False)

    def once(
        self, key: Array, rows: Float[ArrayLike, "nodes width"], graph: jraph.GraphsTuple
    ) -> Float[Array, "nodes width"]:
        """In place of a call, for a `count` of 1: the noisy sums themselves, with their sizes.

        A row longer than 1 is shortened to that, and a shorter one is sent as it is.
        """
        if self.count != 1:
            raise InputError(f"once needs a mechanism with a count of 1, not {self.count}")
        return self._hops(key, rows, graph, keep_sizes=True)[1]

    def _hops(self, key: Array, rows: Any, graph: jraph.GraphsTuple, keep_sizes: bool) -> Array:
        rows = _constant(jnp.asarray(rows, jnp.float32))
        balance = self._balance(graph, len(rows)) if self.count else None
        return noisy_hops(key, rows, graph, self.count, self.noise_std, balance, keep_sizes)

    def _balance(self, graph: jraph.GraphsTuple, rows: int) -> Balance | None:
        return None

    @property
    def sensitivity(self) -> float:
        if self.rows_changed is None:
            raise InputError("a NoisySum needs rows_changed; give it, or let Budget.spend do so")
        return math.sqrt(self.rows_changed)


class FavouringSum(NoisySum, kw_only=True):
    """A `NoisySum` for an undirected edge, in which nodes that send less get less noise."""

    kind = "favouring_gaussian"
    favours = True

    def why_unfit(self, unit: str, degree_bound: int | None) -> str | None:
        if unit != UNDIRECTED_EDGE:
            return "favouring is for an undirected edge"
        return super().why_unfit(unit, degree_bound)

    def once(
        self,
        key: Array,
        rows: Float[ArrayLike, "nodes width"],
        graph: jraph.GraphsTuple,
        favoured: Bool[ArrayLike, "nodes"] = False,
    ) -> Float[Array, "nodes width"]:
        """A favoured node's row is shortened to 0.6, and its sum gets 0.78 of the noise.

        Who is favoured must not depend on the edges.
        """
        rows, mask = jnp.asarray(rows, jnp.float32), jnp.asarray(favoured, bool)[..., None]
        rows = jnp.where(mask, _FAVOURED_NORM * shortened(rows / _FAVOURED_NORM), rows)
        noise_std = self.noise_std * jnp.where(mask, _FAVOURED_NOISE, 1)
        return NoisySum.once(self.replace(noise_std=noise_std), key, rows, graph)


class BalancedSum(NoisySum, kw_only=True):
    """A `NoisySum` over `balanced_weights`, which hides a node on any undirected graph.

    Attributes:
        degree: What a node's weights add up to at most. It must not be read off the data.
        most_nodes: The largest graph whose rounding its sensitivity allows for. `Budget.spend`
            raises it to ten times the training graph.
    """

    kind = "balanced_gaussian"
    covered_move = COVERED_MOVE

    degree: int = static()
    most_nodes: int = static(default=1_000_000)

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_fields(self, degree=parse_degree, most_nodes=whole(1, 2**63))

    def why_unfit(self, unit: str, degree_bound: int | None) -> str | None:
        fits = unit == NODE and degree_bound is None
        return None if fits else "balanced weights are for a node, on a graph that is not cut"

    def sized(self, unit: str, degree_bound: int | None, nodes: int) -> Self:
        return self.replace(most_nodes=max(self.most_nodes, _ROOM_TO_GROW * nodes))

    @property
    def balanced_degree(self) -> int:
        return self.degree

    def prepare(self, graph: jraph.GraphsTuple) -> jraph.GraphsTuple:
        """The graph with its weights in `globals`, for calls under `jax.jit`. Commands do this.

        They are solved on the host. Nothing but this mechanism may read them.
        """
        if is_traced(graph.senders) or is_traced(graph.receivers):
            raise InputError(
                f"this graph has no balanced weights for a degree of {self.degree}; "
                "pass it through the mechanism's prepare, outside jax.jit"
            )
        return balanced(graph, listed_adjacency(graph), self.degree)

    def _balance(self, graph: jraph.GraphsTuple, rows: int) -> Balance:
        if rows > self.most_nodes + 1:  # one row may be padding
            raise InputError(f"this guarantee is for graphs of up to {self.most_nodes:,} nodes")
        ready = isinstance(graph.globals, Balance) and graph.globals.degree == self.degree
        return (graph if ready else self.prepare(graph)).globals

    @property
    def sensitivity(self) -> float:
        return balanced_sensitivity(self.degree, self.most_nodes + 1)
