"""Reductions over a short last axis, written out: XLA's own are several times slower on a CPU."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array

_WIDEST = 16


@jax.custom_jvp
def row_sums(rows: Array) -> Array:
    if rows.shape[-1] > _WIDEST:
        return rows.sum(axis=-1)
    return functools.reduce(jnp.add, _columns(rows))


row_sums.defjvps(lambda tangent, *_: tangent.sum(axis=-1))  # whose transpose is a plain broadcast


def row_maxima(rows: Array) -> Array:
    if rows.shape[-1] > _WIDEST:
        return rows.max(axis=-1)
    return functools.reduce(jnp.maximum, _columns(rows))


def _columns(rows: Array) -> list[Array]:
    return [jax.lax.index_in_dim(rows, at, -1, keepdims=False) for at in range(rows.shape[-1])]
