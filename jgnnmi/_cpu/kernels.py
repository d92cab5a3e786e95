"""Loops over single rows, which XLA compiles for a CPU into one native function.

XLA's runtime otherwise dispatches each operation of each turn by itself. A kernel may hold only
loops, slices and elementwise work: products, scatters and large reductions do not compile in one.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array, Float

from jgnnmi.cores import usable_cores

# LLVM's first level compiles a third sooner, and these programs run as fast. XLA would use only
# half of an AVX-512 register; narrower processors use what they have.
# Splitting a program among more threads than there are cores only adds to the work.
COMPILER_OPTIONS = {
    "xla_backend_optimization_level": 1,
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_parallel_codegen_split_count": max(1, usable_cores() // 2),
}

_LANES = 8


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles `function` whole.

    XLA aborts on a kernel with an argument that it finds no use for. So the barrier keeps
    constants from being folded in, and an outer call uses every argument by passing it on.
    """
    nested = stage(stage(function))
    return jax.jit(lambda *arguments: nested(*jax.lax.optimization_barrier(arguments)))


def stage(function: Callable[..., Any]) -> Callable[..., Any]:
    """Only for use inside a kernel: a part that is computed once, and not anew for each use.

    The marks are those that XLA puts on small loops itself. Without them only speed is lost.
    """
    # Where a part has a single, costly result, XLA would split it over threads and fail to link.
    paired = jax.jit(lambda *arguments: (function(*arguments), jnp.zeros((), jnp.int32)))
    marks = {"xla_cpu_small_call": "true", "inlineable": "false"}
    return lambda *arguments: jax.lax.optimization_barrier(
        set_xla_metadata(paired(*arguments), **marks)
    )[0]


def row_at(array: Array, index: Any, axis: int = 0) -> Array:
    return jax.lax.dynamic_index_in_dim(array, _unsigned(index), axis, False)


def with_row(array: Array, index: Any, row: Array) -> Array:
    return jax.lax.dynamic_update_index_in_dim(array, row, _unsigned(index), 0)


def _unsigned(index: Any) -> Any:
    """XLA clamps every index, and one that cannot be negative in half the instructions."""
    return np.uint32(index) if isinstance(index, int) else index.astype(jnp.uint32)


def added_to_row(array: Array, index: Any, row: Array) -> Array:
    return with_row(array, index, row_at(array, index) + row)


@stage
def outer_sum(left: Float[Array, "terms rows"], right: Float[Array, "terms columns"]) -> Array:
    """`left.T @ right`."""
    return sum_over(len(left), lambda at: row_at(left, at)[:, None] * row_at(right, at))


@stage
def row_dots(left: Float[Array, "rows width"], right: Float[Array, "#rows width"]) -> Array:
    return row_totals(jnp.multiply, left, right)


def row_totals(rows_of: Callable[..., Array], *arguments: Array) -> Array:
    """`rows_of(*arguments).sum(axis=-1)`, first in vector lanes, and with no copy of the rows."""

    def folded(*arguments: Array) -> Array:
        rows = rows_of(*arguments)
        lanes = 1 if rows.shape[-1] % _LANES else _LANES
        return sum_over(
            rows.shape[-1] // lanes,
            lambda at: jax.lax.dynamic_slice_in_dim(rows, _unsigned(at * lanes), lanes, -1),
        )

    partial = stage(folded)(*arguments)
    return functools.reduce(jnp.add, (partial[..., lane] for lane in range(partial.shape[-1])))


def sum_over(count: int, term: Callable[[Any], Array]) -> Array:
    """Several terms a turn, which then add up in registers."""
    turns = max(0, count // _LANES - 1)

    def add_terms(turn: Array, total: Array) -> Array:
        return sum((term(turn * _LANES + at) for at in range(_LANES)), total)

    rest = functools.reduce(jnp.add, map(term, range(turns * _LANES, count)))
    return jax.lax.fori_loop(0, turns, add_terms, rest) if turns else rest
