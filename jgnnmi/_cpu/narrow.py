"""Reductions over a short last axis, written out: XLA's own are several times slower on a CPU."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array

_LANES, _WIDEST_FOLDED = 16, 128


@jax.custom_jvp
def row_sums(rows: Array) -> Array:
    width = rows.shape[-1]
    if _LANES < width <= _WIDEST_FOLDED and width % _LANES == 0:
        folded = sum(rows[..., at : at + _LANES] for at in range(0, width, _LANES))
        rows = jax.lax.optimization_barrier(folded)  # so that the fold is vectorised
    if rows.shape[-1] > _LANES:
        return rows.sum(axis=-1)
    return functools.reduce(jnp.add, _columns(rows))


row_sums.defjvps(lambda tangent, *_: tangent.sum(axis=-1))  # whose transpose is a plain broadcast


def row_maxima(rows: Array) -> Array:
    if rows.shape[-1] > _LANES:
        return rows.max(axis=-1)
    return functools.reduce(jnp.maximum, _columns(rows))


def _columns(rows: Array) -> list[Array]:
    return [jax.lax.index_in_dim(rows, at, -1, keepdims=False) for at in range(rows.shape[-1])]
