"""Gathering rows, and reducing them by segment. An index past the end counts for nothing.

Asked to be deterministic, a GPU's compiler runs a scatter one row at a time (XLA pull request
34917). So under `deterministic` these sort and scan instead, and their gradients do too.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array

from jgnnmi.devices import accelerated, deterministic


def avoids_scatters() -> bool:
    return bool(deterministic.value) and accelerated()


def gathered(array: Array, rows: Array) -> Array:
    if avoids_scatters() and jnp.issubdtype(array.dtype, jnp.floating):
        return _gathered_in_order(array, rows, len(array))
    return _gathered(array, rows)


def segment_sum(values: Array, segments: Array, count: int) -> Array:
    return (_sum_in_order if avoids_scatters() else jraph.segment_sum)(values, segments, count)


def segment_max(values: Array, segments: Array, count: int) -> Array:
    """Minus infinity for an empty segment. No gradient passes through it."""
    values = jax.lax.stop_gradient(values)
    if avoids_scatters():
        return _reduced(jnp.maximum, -jnp.inf, values, segments, count)
    return jraph.segment_max(values, segments, count)


def added_at(total: Array, segments: Array, values: Array) -> Array:
    if avoids_scatters():
        return total + _sum_in_order(values, segments, len(total))
    return total.at[segments].add(values, mode="drop")


def _gathered(array: Array, rows: Array) -> Array:
    return jnp.asarray(array).at[rows].get(mode="fill", fill_value=0)


def _reduced(
    combine: Callable[..., Array], empty: float, values: Array, segments: Array, count: int
) -> Array:
    def by_row(mask: Array) -> Array:
        return jnp.expand_dims(mask, range(1, values.ndim))

    def joined(earlier: Any, later: Any) -> tuple[Array, Array]:
        same = by_row(earlier[0] == later[0])
        return later[0], jnp.where(same, combine(earlier[1], later[1]), later[1])

    if not len(values):
        return jnp.full((count, *values.shape[1:]), empty, values.dtype)
    order, wanted = jnp.argsort(segments), jnp.arange(count)
    segments, running = jax.lax.associative_scan(
        joined, (jnp.asarray(segments)[order], jnp.asarray(values)[order])
    )
    lasts = jnp.maximum(jnp.searchsorted(segments, wanted, side="right") - 1, 0)
    return jnp.where(by_row(segments[lasts] == wanted), running[lasts], empty)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _sum_in_order(values: Array, segments: Array, count: int) -> Array:
    return _reduced(jnp.add, 0, values, segments, count)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _gathered_in_order(array: Array, rows: Array, count: int) -> Array:
    return _gathered(array, rows)


def _gather_gradient(count: int, rows: Array, slope: Array) -> tuple[Array, None]:
    flat = slope.reshape(rows.size, *slope.shape[rows.ndim :])
    return _sum_in_order(flat, rows.ravel(), count), None


_sum_in_order.defvjp(
    lambda values, segments, count: (_sum_in_order(values, segments, count), segments),
    lambda _, segments, slope: (gathered(slope, segments), None),
)
_gathered_in_order.defvjp(lambda array, rows, _: (_gathered(array, rows), rows), _gather_gradient)
