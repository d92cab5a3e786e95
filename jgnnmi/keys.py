"""JAX keys from the raw words that the host draws, whatever JAX's default generator is.

JAX's own keys have 64 bits, few enough to search. A release's have 256, and drive ChaCha20
(Bernstein 2008; RFC 8439).
"""

import math
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.extend.random
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, UInt32

from jgnnmi.loops import fori_loop
from jgnnmi.seeds import LONG_KEY, Secret

Bits = Callable[[Array, int, tuple[int, ...]], Array]

_CONSTANTS = np.frombuffer(b"expand 32-byte k", "<u4")
_DOUBLE_ROUNDS = 10
_COLUMNS = ((0, 4, 8, 12), (1, 5, 9, 13), (2, 6, 10, 14), (3, 7, 11, 15))
_DIAGONALS = ((0, 5, 10, 15), (1, 6, 11, 12), (2, 7, 8, 13), (3, 4, 9, 14))
# The nonce tells the uses of one key apart, so that no draw shows a key that was split from it.
_DRAW, _SPLIT, _FOLD = 0, 1, 2
_BLOCKS_AT_ONCE = 1024


def as_key(words: Any) -> Array:
    """A JAX key from raw words: ChaCha20 for eight of them. A typed key is returned as it is."""
    if jnp.issubdtype(words.dtype, jax.dtypes.prng_key):
        return words
    return jax.random.wrap_key_data(
        words, impl=CHACHA if len(words) == LONG_KEY else "threefry2x32"
    )


def chacha_blocks(
    key: UInt32[Array, "8"], counters: UInt32[Array, "blocks"], nonce: int
) -> UInt32[Array, "blocks 16"]:
    words = [*_CONSTANTS, *key, counters, np.uint32(nonce), np.uint32(0), np.uint32(0)]
    start = [jnp.broadcast_to(word, counters.shape) for word in words]
    mixed = fori_loop(0, _DOUBLE_ROUNDS, _double_round, start)
    return jnp.stack(mixed, axis=1) + jnp.stack(start, axis=1)


def _double_round(_: Array, state: list[Array]) -> list[Array]:
    x = list(state)
    for a, b, c, d in _COLUMNS + _DIAGONALS:
        for total, term, mixed, by in ((a, b, d, 16), (c, d, b, 12), (a, b, d, 8), (c, d, b, 7)):
            x[total] += x[term]
            word = x[mixed] ^ x[total]
            x[mixed] = word << by | word >> 32 - by
    return x


def _stream(key: Array, nonce: int, shape: tuple[int, ...]) -> Array:
    count = math.prod(shape)
    counters = jnp.arange(np.uint32(-(-count // 16)), dtype=jnp.uint32)  # raises if it would wrap
    return chacha_blocks(key, counters, nonce).ravel()[:count].reshape(shape)


def chacha_bits(key: Array, width: int, shape: tuple[int, ...]) -> Array:
    if width == 64:
        return jax.lax.bitcast_convert_type(_stream(key, _DRAW, (*shape, 2)), jnp.uint64)
    return _stream(key, _DRAW, shape).astype(f"uint{width}")


def chacha_generator(name: str, bits: Bits) -> Any:
    def fold_in(key: Array, number: Any) -> Array:
        return chacha_blocks(key, jnp.asarray(number, jnp.uint32)[None], _FOLD)[0, :LONG_KEY]

    return jax.extend.random.define_prng_impl(
        key_shape=(LONG_KEY,),
        seed=lambda seed: fold_in(jnp.zeros(LONG_KEY, jnp.uint32), seed),
        split=lambda key, shape: _stream(key, _SPLIT, (*shape, LONG_KEY)),
        random_bits=bits,
        fold_in=fold_in,
        name=name,
        tag=name,
    )


CHACHA = chacha_generator("chacha20", chacha_bits)


def secret_key() -> Array:
    """A JAX key of 256 bits from the system's entropy, for noise that nobody can draw again."""
    return as_key(Secret.from_entropy().draw_key())


@jax.jit
def _drawn_blocks(key: UInt32[Array, "8"], first: UInt32[Array, ""]) -> Array:
    return chacha_blocks(key, first + jnp.arange(_BLOCKS_AT_ONCE, dtype=jnp.uint32), _DRAW)


class ChaChaRng:
    """The draws that edges are cut and flipped with, from a long key's ChaCha20 stream.

    They have the names and the distributions of NumPy's, which has no cryptographic generator.
    """

    def __init__(self, key: np.ndarray) -> None:
        self._key, self._blocks, self._unused = key, 0, np.empty(0, np.uint64)

    def words(self, count: int) -> np.ndarray:
        """The stream's next words of 64 bits."""
        parts = [self._unused]
        for _ in range(len(self._unused), count, 8 * _BLOCKS_AT_ONCE):
            blocks = _drawn_blocks(self._key, np.uint32(self._blocks))  # raises if it would wrap
            parts.append(np.asarray(blocks).ravel().view(np.uint64))
            self._blocks += _BLOCKS_AT_ONCE
        stream = np.concatenate(parts) if len(parts) > 1 else self._unused
        self._unused = stream[count:]
        return stream[:count]

    def random(self, size: int) -> np.ndarray:
        """Uniform numbers, which are never 0 or 1."""
        return ((self.words(size) >> np.uint64(12)) + 0.5) * 2.0**-52

    def permutation(self, size: int) -> np.ndarray:
        return np.argsort(self.words(int(size)))

    def laplace(self, *, scale: float) -> float:
        first, second = np.log(self.random(2))
        return float(scale * (first - second))

    def binomial(self, trials: int, chance: float) -> int:
        return int(scipy.stats.binom.ppf(self.random(1)[0], trials, chance))

    def choice(self, population: int, size: int, *, replace: Literal[False]) -> np.ndarray:
        """A uniform subset of the numbers below `population`. Its order is not random."""
        if 2 * size > population:
            return self.permutation(population)[:size]
        low_bits, chosen = np.uint64(2 ** int(population).bit_length() - 1), np.empty(0, np.int64)
        while len(chosen) < size:
            drawn = (self.words(size - len(chosen)) & low_bits).astype(np.int64)
            chosen = np.union1d(chosen, drawn[drawn < population])
        return chosen


EdgeRng = np.random.Generator | ChaChaRng


def edge_rng(secret: Secret) -> EdgeRng:
    """The generator that cuts and flips edges. It is ChaCha20 whenever the Gaussian noise is."""
    return ChaChaRng(secret.draw_key()) if secret.key_words == LONG_KEY else secret.rng
