"""Gaussian noise with tails long enough for a small delta."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt32

LARGEST_DEVIATION = 9.15


def standard_normal(key: Array, shape: tuple[int, ...]) -> Float[Array, "..."]:
    """Reaches 9 standard deviations.

    `jax.random.normal` stops at 5.4 in float32. An output past that edge would tell two neighbours
    apart for certain, and is likelier than a delta of 1e-7.
    """
    bits = jax.random.bits(key, (2, *shape), jnp.uint32)
    return normal_from_bits(bits[0], bits[1])


def normal_from_bits(high: UInt32[Array, "..."], low: UInt32[Array, "..."]) -> Float[Array, "..."]:
    """One bit is the sign, and the other 63 a tail probability, which float32 holds finely."""
    fraction = ((low >> 1).astype(jnp.float32) + 0.5) * 2.0**-31
    tail = (high.astype(jnp.float32) + fraction) * 2.0**-33
    return jnp.where(low & 1, 1, -1) * jax.scipy.special.ndtri(tail)
