"""DP-SGD and randomised response as mechanisms."""

import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Bool

from jgnnmi.keys import EdgeRng
from jgnnmi.loops import fori_loop, scan
from jgnnmi.options import positive, whole
from jgnnmi.privacy.deferred import dp_accounting
from jgnnmi.privacy.edges import randomised_response
from jgnnmi.privacy.guarantee import DIRECTED_EDGE, NODE
from jgnnmi.privacy.protocol import EDGES, GRADIENTS, Gaussian, Mechanism, parse_fields, static


class PrivateSgd(Gaussian, kw_only=True):
    """`count` steps, each summing the clipped gradients of a batch from `population` places."""

    population: int = static()
    batch_size: int = static()
    clip_norm: float = static()

    role = GRADIENTS
    per_query = False
    fixed_batches: ClassVar[bool] = False  # whether every batch has exactly `batch_size` examples

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_fields(self, population=whole(1), clip_norm=positive)
        parse_fields(self, batch_size=whole(1, self.population))

    def why_unfit(self, unit: str, degree_bound: int | None) -> str | None:
        if unit != NODE:
            return "DP-SGD hides one example, and an edge may be in several"
        if not (self.reads_edges and self.count):
            return None
        if degree_bound is None:
            return "it reads edges, and so needs a degree_bound"
        too_few = (self.most_senders or 0) < degree_bound
        return f"its degree_bound must be at least {degree_bound}" if too_few else None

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
    reads_edges = False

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

    A node is in its own example and in at most `degree_bound` others, and can reverse each one's
    gradient.
    """

    kind = "neighbourhood_sgd"
    fixed_batches = True

    degree_bound: int = static()

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_fields(self, degree_bound=whole(1))

    @property
    def most_senders(self) -> int:
        return self.degree_bound

    @property
    def sensitivity(self) -> float:
        return 2 * (self.degree_bound + 1) * self.clip_norm

    def draw_batch(self, key: Array) -> Bool[Array, "population"]:
        """Floyd's algorithm: a uniform subset, without sorting the population."""
        tops = jnp.arange(self.population - self.batch_size, self.population)

        def add(batch: Array, step: tuple[Array, Array]) -> tuple[Array, None]:
            top, pick = step
            return batch.at[jnp.where(batch[pick], top, pick)].set(True, unique_indices=True), None

        bits = jax.random.bits(key, (2, self.batch_size), jnp.uint32)
        picks = _modulo(bits[0], bits[1], (tops + 1).astype(jnp.uint32)).astype(tops.dtype)
        return scan(add, jnp.zeros(self.population, bool), (tops, picks))[0]

    def event(self) -> None:
        return None

    def rdp(self, orders: np.ndarray) -> np.ndarray:
        """The number of a batch's examples that one node is in is hypergeometric."""
        marked = min(self.degree_bound + 1, self.population)
        drawn = np.arange(min(marked, self.batch_size) + 1)
        log_chances = scipy.stats.hypergeom.logpmf(drawn, self.population, marked, self.batch_size)
        factor = self.sensitivity / (2 * (self.degree_bound + 1) * self.clip_norm)  # a subclass's
        shifts = 2 * drawn * self.clip_norm * factor / float(self.noise_std)
        exponents = np.outer(orders * (orders - 1) / 2, shifts**2)
        moments = scipy.special.logsumexp(log_chances + exponents, axis=1)
        return self.count * (moments - scipy.special.logsumexp(log_chances)) / (orders - 1)


def _modulo(high: Array, low: Array, modulus: Array) -> Array:
    """A 64-bit number's remainder, bit by bit: `jax.random.randint` is biased past 65,536."""

    def shift_in(bit: Array, rest: Array) -> Array:
        return (2 * rest + ((low >> (31 - bit).astype(jnp.uint32)) & 1)) % modulus

    return fori_loop(0, 32, shift_in, high % modulus)


class RandomisedResponse(Mechanism, kw_only=True):
    """Flips edges on the host, before a method sees them, at a pure `epsilon` for each release.

    Attributes:
        epsilon: `Budget.spend` chooses it. An infinite one flips nothing.
        count: 1, or 0 for a method that then reads no edge.
    """

    kind = "randomised_response"
    role = EDGES

    epsilon: Any = math.inf
    count: int = static(default=1)

    def why_unfit(self, unit: str, degree_bound: int | None) -> str | None:
        return "randomised response hides edges alone" if unit == NODE else None

    def perturb(self, rng: EdgeRng, adjacency: Any, unit: str) -> "scipy.sparse.csr_array":
        return randomised_response(rng, adjacency, self.epsilon, unit == DIRECTED_EDGE)
