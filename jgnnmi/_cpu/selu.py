"""SELU without `expm1`, and with a gradient from its own outputs."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

_SCALE, _DEPTH = 1.0507009873554805, 1.7580993408473766


@jax.custom_jvp
def selu(rows: Array) -> Array:
    """`jax.nn.selu` to 1e-7. Its `expm1` and its gradient cost a sixth of GAP's step on a CPU."""
    return _SCALE * jnp.maximum(rows, 0) + _DEPTH * (jnp.exp(jnp.minimum(rows, 0)) - 1)


def selu_slope(outputs: Array) -> Array:
    return jnp.where(outputs > 0, _SCALE, outputs + _DEPTH)


selu.defjvps(lambda tangent, outputs, _: tangent * selu_slope(outputs))
