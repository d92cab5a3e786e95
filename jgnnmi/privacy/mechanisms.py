"""Each mechanism is one record, which both the code that adds noise and the accountant read.

`noise_std` is a traced leaf, so that runs at several epsilons share a program. The rest is static.
"""

import dataclasses
import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from flax import struct
from jaxtyping import Array, Bool

from jgnnmi.privacy.deferred import dp_accounting


def _static(**options: Any) -> Any:
    return struct.field(pytree_node=False, **options)


class Gaussian(struct.PyTreeNode, kw_only=True):
    """Gaussian noise on `count` sums of known sensitivity."""

    kind: ClassVar[str]
    per_query: ClassVar[bool] = False  # whether each further query runs it again

    count: int = _static()
    noise_std: Any = 0.0

    @property
    def sensitivity(self) -> float:
        raise NotImplementedError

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
    """Sums of unit rows over edges, `count` hops in a row.

    Attributes:
        rows_changed: How many sums one protected unit enters, each with one unit row.
        in_training: False if only queries run it.
    """

    kind = "gaussian"
    per_query = True

    rows_changed: int = _static()
    in_training: bool = _static(default=True)

    @property
    def sensitivity(self) -> float:
        return math.sqrt(self.rows_changed)

    def event(self) -> "dp_accounting.DpEvent":
        return dp_accounting.GaussianDpEvent(self.multiplier / math.sqrt(self.count))


class PrivateSgd(Gaussian, kw_only=True):
    """`count` steps, each summing the clipped gradients of a batch from `population` places."""

    population: int = _static()
    batch_size: int = _static()
    clip_norm: float = _static()

    def draw_batch(self, key: Array) -> Bool[Array, "population"]:
        raise NotImplementedError


class PoissonSgd(PrivateSgd, kw_only=True):
    """DP-SGD (Abadi et al. 2016): each node joins each batch independently."""

    kind = "poisson_sgd"

    @property
    def sensitivity(self) -> float:
        return self.clip_norm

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
        whole, rate = orders % 1 == 0, self.batch_size / self.population
        if rate == 1:
            return super().rdp(orders)
        curve = np.empty(len(orders))
        curve[~whole] = super().rdp(orders[~whole]) if not whole.all() else []
        for place, order in zip(np.flatnonzero(whole), orders[whole], strict=True):
            drawn = np.arange(order + 1)
            ways = -np.log1p(order) - scipy.special.betaln(drawn + 1, order - drawn + 1)
            terms = ways + drawn * math.log(rate) + (order - drawn) * math.log1p(-rate)
            terms += drawn * (drawn - 1) / (2 * self.multiplier**2)
            curve[place] = self.count * np.logaddexp.reduce(terms) / (order - 1)
        return curve


class NeighbourhoodSgd(PrivateSgd, kw_only=True):
    """DP-SGD on one-hop neighbourhoods (Daigavane et al. 2021), in uniform batches of fixed size.

    A node is in its own example and in at most `max_degree` others, and can turn each around.
    """

    kind = "neighbourhood_sgd"

    max_degree: int = _static()

    @property
    def sensitivity(self) -> float:
        return 2 * (self.max_degree + 1) * self.clip_norm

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
        marked = min(self.max_degree + 1, self.population)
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
    """The graph, perturbed on the host at a pure `epsilon` for each release."""

    kind: ClassVar[str] = "randomised_response"
    per_query: ClassVar[bool] = True
    in_training: ClassVar[bool] = True

    epsilon: Any
    count: int = _static(default=1)


Mechanism = Gaussian | RandomisedResponse

KINDS: dict[str, type[Mechanism]] = {
    kind.kind: kind for kind in (NoisySum, PoissonSgd, NeighbourhoodSgd, RandomisedResponse)
}
