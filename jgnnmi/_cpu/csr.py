"""A sparse product and its gradient through JAX's native CSR routine, or through one loop."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from flax import struct
from jax.custom_batching import sequential_vmap
from jax.experimental.sparse import BCSR
from jaxtyping import Array, Float, Int

from jgnnmi._cpu.kernels import added_to_row, kernel, row_at

# Up to this width, or this many entries a row, XLA's library routine loses to a plain loop.
_THIN, _SHORT_ROW = 8, 8

Matrix = Any  # the layers' SparseMatrix, with its `csr`


@struct.dataclass
class CsrIndex:
    """What the CSR kernel needs to multiply by a matrix and by its transpose.

    The entries are sorted by row. Those past `row_starts[-1]` are padding, and are never read.
    """

    row_starts: Int[Array, "rows+1"]
    column_starts: Int[Array, "columns+1"]
    column_order: Int[Array, "entries"]
    rows_by_column: Int[Array, "entries"]
    values_by_column: Float[Array, "entries"]


def csr_index(
    matrix: scipy.sparse.csr_array,
    shape: tuple[int, int],
    values: np.ndarray,
    padded: Callable[[np.ndarray, int, int], Any],
) -> CsrIndex:
    """For `values` that are padded already. `padded` fills indices up to a length."""
    numbered = (np.arange(matrix.nnz, dtype=np.int32), matrix.indices, matrix.indptr)
    by_column = scipy.sparse.csr_array(numbered, shape=matrix.shape).tocsc()
    order = padded(by_column.data, len(values), len(values) - 1)
    return CsrIndex(
        row_starts=padded(matrix.indptr, shape[0] + 1, matrix.nnz),
        column_starts=padded(by_column.indptr, shape[1] + 1, matrix.nnz),
        column_order=order,
        rows_by_column=padded(by_column.indices, len(values), shape[0] - 1),
        # Most graphs have no weights, and a gather over many edges is slow.
        values_by_column=values if (matrix.data == 1).all() else values[order],  # type: ignore[arg-type]
    )


@jax.custom_vjp
def csr_product(values: Array, diagonal: Array | None, dense: Array, matrix: Matrix) -> Array:
    starts = matrix.csr.row_starts
    if _suits_loop(matrix, dense):
        return _looped(matrix.rows, matrix.columns, values, starts, diagonal, dense)
    return _with_diagonal(_native(values, matrix.columns, starts, dense), diagonal, dense)


def _csr_forward(*arguments: Any) -> tuple[Array, tuple[Any, ...]]:
    return csr_product(*arguments), arguments


def _csr_backward(saved: tuple[Any, ...], gradient: Array) -> tuple[Any, ...]:
    values, diagonal, dense, matrix = saved
    csr = matrix.csr
    if _suits_loop(matrix, dense):
        starts = csr.column_starts
        by_dense = _looped(matrix.columns, matrix.rows, values, starts, diagonal, gradient)
    else:
        by_dense = _native(csr.values_by_column, csr.rows_by_column, csr.column_starts, gradient)
        by_dense = _with_diagonal(by_dense, diagonal, gradient)
    # The compiler drops these two wherever they are of constants, as in every layer here.
    by_values = jnp.sum(gradient[matrix.rows] * jnp.asarray(dense)[matrix.columns], axis=1)
    by_diagonal = None if diagonal is None else jnp.sum(gradient * dense, axis=1)
    return by_values, by_diagonal, by_dense, None


csr_product.defvjp(_csr_forward, _csr_backward)


def _suits_loop(matrix: Matrix, dense: Array) -> bool:
    return dense.shape[1] <= _THIN or len(matrix.values) <= _SHORT_ROW * matrix.shape[0]


def _with_diagonal(sums: Array, diagonal: Array | None, dense: Array) -> Array:
    return sums if diagonal is None else sums + diagonal[:, None] * dense


# A plain vmap would swap the native kernel for a scatter that is ten times slower.
@sequential_vmap
def _native(values: Array, columns: Array, starts: Array, dense: Array) -> Array:
    parts = (values.astype(dense.dtype), columns, starts)
    return BCSR(parts, shape=(len(starts) - 1, len(dense))) @ dense


@sequential_vmap
@kernel
def _looped(
    rows: Array, columns: Array, values: Array, starts: Array, diagonal: Array | None, dense: Array
) -> Array:
    """One loop over the entries: a loop for each short row would end where no CPU expects it."""

    def add_entry(at: Array, sums: Array) -> Array:
        term = row_at(values, at) * row_at(dense, row_at(columns, at))
        return added_to_row(sums, row_at(rows, at), term.astype(dense.dtype))

    sums = jnp.zeros((len(starts) - 1, dense.shape[1]), dense.dtype)
    return jax.lax.fori_loop(
        0, starts[-1], add_entry, _with_diagonal(sums, diagonal, dense).astype(dense.dtype)
    )
