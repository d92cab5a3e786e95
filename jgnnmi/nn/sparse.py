"""One sparse product in two forms: CSR kernels for a CPU, jraph's segment sums for any device."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import jraph
from flax import struct
from jax.custom_batching import sequential_vmap
from jax.experimental.sparse import BCSR
from jaxtyping import Array, Float, Int

from jgnnmi.nn import kernels
from jgnnmi.nn.kernels import added_to_row, row_at
from jgnnmi.nn.tiles import TiledMatrix, tiled_product

_FLOATS_PER_SEGMENT_BLOCK = 2**25
# Up to these widths, or this many entries a row, XLA's library routines lose to plain loops.
_THIN_DENSE, _THIN_SPARSE, _SHORT_ROW = 4, 8, 8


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


@struct.dataclass
class SparseMatrix:
    """Entries by row and column. With `csr`, products use the CSR kernel; without, segment sums."""

    rows: Int[Array, "entries"]
    columns: Int[Array, "entries"]
    values: Float[Array, "entries *heads"]
    shape: tuple[int, int] = struct.field(pytree_node=False)
    csr: CsrIndex | None = None

    def with_values(self, values: Float[Array, "entries *heads"]) -> "SparseMatrix":
        csr = self.csr
        if csr is not None:
            # The whole gradient goes through `values`; this copy only serves the transpose.
            by_column = jax.lax.stop_gradient(values)[csr.column_order]
            csr = dataclasses.replace(csr, values_by_column=by_column)
        return dataclasses.replace(self, values=values, csr=csr)


@struct.dataclass
class SparseRows:
    """Some rows of a sparse matrix, picked after a product, since shapes must stay static."""

    matrix: TiledMatrix
    picked: Int[Array, "rows"]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.picked), self.matrix.shape[1]


Sparse = SparseMatrix | TiledMatrix | SparseRows
Matrix = Float[Array, "*rows columns"] | Sparse


def take_rows(matrix: Array | TiledMatrix, picked: Array) -> Matrix:
    return SparseRows(matrix, picked) if isinstance(matrix, TiledMatrix) else matrix[picked]


def product(
    matrix: Matrix, dense: Float[Array, "columns *heads width"]
) -> Float[Array, "rows *heads width"]:
    """`matrix @ dense`, differentiable in `dense` and in a `SparseMatrix`'s values.

    A sparse matrix with a value for each head multiplies each head of `dense` by its own values.
    """
    if isinstance(matrix, SparseRows):
        return product(matrix.matrix, dense)[matrix.picked]
    if isinstance(matrix, TiledMatrix):
        return tiled_product(matrix, dense)
    if not isinstance(matrix, SparseMatrix):
        return _dense_product(matrix, dense)
    return sparse_product(matrix, dense)


def sparse_product(matrix: SparseMatrix, dense: Array, diagonal: Array | None = None) -> Array:
    """`(matrix + diag(diagonal)) @ dense`."""
    if matrix.csr is None or not len(matrix.values) or dense.ndim > 2:
        return _with_diagonal(_segment_product(matrix, jnp.asarray(dense)), diagonal, dense)
    return _csr_product(matrix.values, diagonal, dense, matrix)


def _segment_product(matrix: SparseMatrix, dense: Array) -> Array:
    """Takes many entries in blocks, so that no entries-by-width array is ever held whole."""
    entries = (matrix.rows, matrix.columns, matrix.values)
    size = max(1, _FLOATS_PER_SEGMENT_BLOCK // dense[0].size)

    def messages(columns: Array, values: Array) -> Array:
        return values[..., None] * dense[columns]

    if len(matrix.values) <= size:
        return jraph.segment_sum(messages(*entries[1:]), matrix.rows, matrix.shape[0])

    @jax.checkpoint  # or the gradient would keep every block's messages
    def add_block(total: Array, block: tuple[Array, ...]) -> tuple[Array, None]:
        return total.at[block[0]].add(messages(*block[1:])), None

    whole = len(matrix.values) // size * size
    blocks = tuple(part[:whole].reshape(-1, size, *part.shape[1:]) for part in entries)
    total = jnp.zeros((matrix.shape[0], *dense.shape[1:]), dense.dtype)
    total, _ = jax.lax.scan(add_block, total, blocks)
    return add_block(total, tuple(part[whole:] for part in entries))[0]


def _dense_product(matrix: Array, kernel: Array) -> Array:
    if kernel.shape[1] >= kernel.shape[0]:
        return matrix @ kernel
    return (_thin_product if kernel.shape[1] <= _THIN_DENSE else _narrowing_product)(matrix, kernel)


def _narrowing_product(matrix: Array, kernel: Array) -> Array:
    # With a narrow kernel held transposed, its gradient transposes the narrow operand rather than
    # the wide one, which is four times faster on a CPU. The barrier keeps XLA from undoing that.
    return jnp.einsum("...i,oi->...o", matrix, jax.lax.optimization_barrier(kernel.T))


# The rows' gradient is then a few multiples of the kernel's columns, which fuse with what follows.
_thin_product = jax.custom_jvp(_narrowing_product)
_thin_product.defjvps(
    lambda tangent, _, matrix, kernel: jnp.stack([(tangent * c).sum(-1) for c in kernel.T], -1),
    lambda tangent, _, matrix, kernel: _narrowing_product(matrix, tangent),
)


@jax.custom_vjp
def _csr_product(
    values: Array, diagonal: Array | None, dense: Array, matrix: SparseMatrix
) -> Array:
    assert matrix.csr is not None
    starts = matrix.csr.row_starts
    if _suits_loop(matrix, dense):
        return _looped(matrix.rows, matrix.columns, values, starts, diagonal, dense)
    return _with_diagonal(_native(values, matrix.columns, starts, dense), diagonal, dense)


def _csr_forward(*arguments: Any) -> tuple[Array, tuple[Any, ...]]:
    return _csr_product(*arguments), arguments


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


_csr_product.defvjp(_csr_forward, _csr_backward)


def _suits_loop(matrix: SparseMatrix, dense: Array) -> bool:
    return dense.shape[1] <= _THIN_SPARSE or len(matrix.values) <= _SHORT_ROW * matrix.shape[0]


def _with_diagonal(sums: Array, diagonal: Array | None, dense: Array) -> Array:
    return sums if diagonal is None else sums + diagonal[:, None] * dense


# A plain vmap would swap the native kernel for a scatter that is ten times slower.
@sequential_vmap
def _native(values: Array, columns: Array, starts: Array, dense: Array) -> Array:
    parts = (values.astype(dense.dtype), columns, starts)
    return BCSR(parts, shape=(len(starts) - 1, len(dense))) @ dense


@sequential_vmap
@kernels.kernel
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
