"""Each mechanism is one record, which both the code that adds noise and the accountant read.

`noise_std` is a traced leaf, so that runs at several epsilons share a program. The rest is static.
"""

import dataclasses
import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import scipy
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float

from jgnnmi.errors import InputError
from jgnnmi.options import is_traced, positive, whole
from jgnnmi.privacy.aggregation import noisy_hops, shortened
from jgnnmi.privacy.balancing import (
    Balance,
    balanced,
    balanced_sensitivity,
    listed_adjacency,
    parse_degree,
)
from jgnnmi.privacy.deferred import dp_accounting

_FAVOURED_NORM = 0.6
# An edge then costs at most 1 / noise^2 + norm^2, as if both ends sent 1 under the whole noise.
_FAVOURED_NOISE = (1 + 1e-6) / math.sqrt(2 - _FAVOURED_NORM**2)


def _static(**options: Any) -> Any:
    return struct.field(pytree_node=False, **options)


def _settle(mechanism: Any, **parsers: Any) -> None:
    for name, parse in parsers.items():
        object.__setattr__(mechanism, name, parse(name, getattr(mechanism, name)))


@jax.custom_jvp
def _constant(rows: Array) -> Array:
    return rows


@_constant.defjvp
def _refuse_gradient(*_: Any) -> Any:
    raise InputError("a gradient through a NoisySum would read the edges without noise")


class Gaussian(struct.PyTreeNode, kw_only=True):
    """Gaussian noise on `count` sums of known sensitivity."""

    kind: ClassVar[str]
    per_query: ClassVar[bool] = False  # whether each further query runs it again

    count: int = _static()
    noise_std: Any = 0.0

    def __post_init__(self) -> None:
        _settle(self, count=whole(0, 2**63))

    @property
    def sensitivity(self) -> float:
        raise NotImplementedError

    @property
    def samples(self) -> bool:
        """Whether it reads a random part of the data. If not, its curve is exactly Gaussian."""
        return False

    @property
    def multiplier(self) -> float:
        return float(self.noise_std) / self.sensitivity

    def with_multiplier(self, multiplier: float) -> "Gaussian":
        """The noise is a float32 on the device, so it is rounded up to one here."""
        wanted = multiplier * self.sensitivity
        std = np.float32(wanted)
        if float(std) < wanted:
            std = np.nextafter(std, np.float32(np.inf))
        return dataclasses.replace(self, noise_std=float(std))

    def event(self) -> "dp_accounting.DpEvent | None":
        """None if dp-accounting has no event for it."""
        raise NotImplementedError

    def rdp(self, orders: np.ndarray) -> np.ndarray:
        return dp_accounting.rdp.RdpAccountant(orders).compose(self.event()).rdp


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
    per_query = True

    rows_changed: int | None = _static(default=None)
    in_training: bool = _static(default=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rows_changed is not None:
            _settle(self, rows_changed=whole(1))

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

    def event(self) -> "dp_accounting.DpEvent":
        return dp_accounting.GaussianDpEvent(self.multiplier / math.sqrt(self.count))


class FavouringSum(NoisySum, kw_only=True):
    """A `NoisySum` for an undirected edge, in which some nodes send less and so hear better."""

    kind = "favouring_gaussian"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rows_changed is not None:
            _settle(self, rows_changed=whole(2))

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

    degree: int = _static()
    most_nodes: int = _static(default=1_000_000)

    def __post_init__(self) -> None:
        super().__post_init__()
        _settle(self, degree=parse_degree, most_nodes=whole(1, 2**63))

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
        if rows > self.most_nodes + 1:  # one may be spare
            raise InputError(f"this guarantee is for graphs of up to {self.most_nodes:,} nodes")
        ready = isinstance(graph.globals, Balance) and graph.globals.degree == self.degree
        return (graph if ready else self.prepare(graph)).globals

    @property
    def sensitivity(self) -> float:
        return balanced_sensitivity(self.degree, self.most_nodes + 1)


class PrivateSgd(Gaussian, kw_only=True):
    """`count` steps, each summing the clipped gradients of a batch from `population` places."""

    population: int = _static()
    batch_size: int = _static()
    clip_norm: float = _static()

    def __post_init__(self) -> None:
        super().__post_init__()
        _settle(self, population=whole(1), clip_norm=positive)
        _settle(self, batch_size=whole(1, self.population))

    @property
    def samples(self) -> bool:
        return True

    def draw_batch(self, key: Array) -> Bool[Array, "population"]:
        raise NotImplementedError


class PoissonSgd(PrivateSgd, kw_only=True):
    """DP-SGD (Abadi et al. 2016), which `training.PrivateRun` runs.

    Attributes:
        count: Steps.
        noise_std: The noise on a batch's summed gradient, which `Budget.spend` chooses.
        population: How many examples there are. Each joins each batch independently.
        batch_size: The expected size of a batch.
        clip_norm: The bound on one example's gradient.
    """

    kind = "poisson_sgd"

    @property
    def sensitivity(self) -> float:
        return self.clip_norm

    @property
    def samples(self) -> bool:
        return self.batch_size < self.population

    def draw_batch(self, key: Array) -> Bool[Array, "population"]:
        # In whole numbers, so that rounding can only lower the rate that is accounted.
        last = np.uint32(self.batch_size * 2**32 // self.population - 1)
        return jax.random.bits(key, (self.population,), jnp.uint32) <= last

    def event(self) -> "dp_accounting.DpEvent":
        step = dp_accounting.PoissonSampledDpEvent(
            self.batch_size / self.population, dp_accounting.GaussianDpEvent(self.multiplier)
        )
        return dp_accounting.SelfComposedDpEvent(step, self.count)

    def rdp(self, orders: np.ndarray) -> np.ndarray:
        """Whole orders are binomial sums, which dp-accounting adds up too slowly, term by term."""
        exact, rate = orders % 1 == 0, self.batch_size / self.population
        if rate == 1:
            return super().rdp(orders)
        curve = np.empty(len(orders))
        curve[~exact] = super().rdp(orders[~exact]) if not exact.all() else []
        for place, order in zip(np.flatnonzero(exact), orders[exact], strict=True):
            drawn = np.arange(order + 1)
            ways = -np.log1p(order) - scipy.special.betaln(drawn + 1, order - drawn + 1)
            terms = ways + drawn * math.log(rate) + (order - drawn) * math.log1p(-rate)
            terms += drawn * (drawn - 1) / (2 * self.multiplier**2)
            curve[place] = self.count * np.logaddexp.reduce(terms) / (order - 1)
        return curve


class NeighbourhoodSgd(PrivateSgd, kw_only=True):
    """DP-SGD on one-hop neighbourhoods (Daigavane et al. 2021), in uniform batches of fixed size.

    A node is in its own example and in at most `degree_bound` others, and can turn each around.
    """

    kind = "neighbourhood_sgd"

    degree_bound: int = _static()

    def __post_init__(self) -> None:
        super().__post_init__()
        _settle(self, degree_bound=whole(1))

    @property
    def sensitivity(self) -> float:
        return 2 * (self.degree_bound + 1) * self.clip_norm

    def draw_batch(self, key: Array) -> Bool[Array, "population"]:
        """Floyd's algorithm: a uniform subset, without sorting the population."""
        tops = jnp.arange(self.population - self.batch_size, self.population)

        def add(batch: Array, step: tuple[Array, Array]) -> tuple[Array, None]:
            top, pick = step
            return batch.at[jnp.where(batch[pick], top, pick)].set(True), None

        bits = jax.random.bits(key, (2, self.batch_size), jnp.uint32)
        picks = _modulo(bits[0], bits[1], (tops + 1).astype(jnp.uint32)).astype(tops.dtype)
        return jax.lax.scan(add, jnp.zeros(self.population, bool), (tops, picks))[0]

    def event(self) -> None:
        return None

    def rdp(self, orders: np.ndarray) -> np.ndarray:
        """The number of a batch's examples that one node is in is hypergeometric."""
        marked = min(self.degree_bound + 1, self.population)
        drawn = np.arange(min(marked, self.batch_size) + 1)
        log_chances = scipy.stats.hypergeom.logpmf(drawn, self.population, marked, self.batch_size)
        shifts = 2 * drawn * self.clip_norm / float(self.noise_std)
        exponents = np.outer(orders * (orders - 1) / 2, shifts**2)
        moments = scipy.special.logsumexp(log_chances + exponents, axis=1)
        return self.count * (moments - scipy.special.logsumexp(log_chances)) / (orders - 1)


def _modulo(high: Array, low: Array, modulus: Array) -> Array:
    """A 64-bit number's remainder, bit by bit: `jax.random.randint` is biased past 65,536."""

    def shift_in(bit: Array, rest: Array) -> Array:
        return (2 * rest + ((low >> (31 - bit).astype(jnp.uint32)) & 1)) % modulus

    return jax.lax.fori_loop(0, 32, shift_in, high % modulus)


class RandomisedResponse(struct.PyTreeNode, kw_only=True):
    """Flips edges on the host, before a method sees them, at a pure `epsilon` for each release.

    Attributes:
        epsilon: `Budget.spend` chooses it. An infinite one flips nothing.
        count: 1, or 0 for a method that then reads no edge.
    """

    kind: ClassVar[str] = "randomised_response"
    per_query: ClassVar[bool] = True
    in_training: ClassVar[bool] = True

    epsilon: Any = math.inf
    count: int = _static(default=1)

    def __post_init__(self) -> None:
        _settle(self, count=whole(0))


Mechanism = Gaussian | RandomisedResponse

KINDS: dict[str, type[Mechanism]] = {
    kind.kind: kind
    for kind in (
        NoisySum,
        FavouringSum,
        BalancedSum,
        PoissonSgd,
        NeighbourhoodSgd,
        RandomisedResponse,
    )
}


def settled(mechanism: Any) -> Any:
    """The mechanism with its noise as a plain number, fit for the accountant."""
    if type(mechanism) not in KINDS.values():  # a subclass could add less noise than it says
        names = ", ".join(kind.__name__ for kind in KINDS.values())
        raise InputError(f"a mechanism must be one of {names}, not {type(mechanism).__name__}")
    name = "noise_std" if isinstance(mechanism, Gaussian) else "epsilon"
    value = getattr(mechanism, name)
    if is_traced(value) or np.ndim(value) or not 0 <= value <= math.inf:
        raise InputError(f"to be accounted, {name} must be one number, 0 or more, not {value}")
    return dataclasses.replace(mechanism, **{name: float(value)})
