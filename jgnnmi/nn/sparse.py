"""One sparse product in two forms: CSR kernels for a CPU, jraph's segment sums for any device."""

import functools

import jax
import jax.numpy as jnp
import jraph
from flax import struct
from jax.custom_batching import sequential_vmap
from jax.experimental.sparse import BCSR
from jaxtyping import Array, Float, Int

# The values' gradient gathers two dense rows an entry; this many entries' rows stay in cache.
_ENTRIES_PER_BLOCK = 256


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
    values: Float[Array, "entries"]
    shape: tuple[int, int] = struct.field(pytree_node=False)
    csr: CsrIndex | None = None

    def with_values(self, values: Float[Array, "entries"]) -> "SparseMatrix":
        csr = self.csr
        if csr is not None:
            # The whole gradient goes through `values`; this copy only serves the transpose.
            by_column = jax.lax.stop_gradient(values)[csr.column_order]
            csr = CsrIndex(
                csr.row_starts, csr.column_starts, csr.column_order, csr.rows_by_column, by_column
            )
        return SparseMatrix(self.rows, self.columns, values, self.shape, csr)


Matrix = Float[Array, "rows columns"] | SparseMatrix


def product(matrix: Matrix, dense: Float[Array, "columns width"]) -> Float[Array, "rows width"]:
    """`matrix @ dense`, differentiable in `dense` and in the matrix's values."""
    if not isinstance(matrix, SparseMatrix):
        return matrix @ dense
    if matrix.csr is None or not len(matrix.values):
        messages = matrix.values[:, None] * jnp.asarray(dense)[matrix.columns]
        return jraph.segment_sum(messages, matrix.rows, matrix.shape[0])
    return _csr_product(matrix.values, dense, matrix)


@jax.custom_vjp
def _csr_product(values: Array, dense: Array, matrix: SparseMatrix) -> Array:
    assert matrix.csr is not None
    return _csr_kernel(values, matrix.columns, matrix.csr.row_starts, dense)


def _csr_forward(
    values: Array, dense: Array, matrix: SparseMatrix
) -> tuple[Array, tuple[Array, SparseMatrix]]:
    return _csr_product(values, dense, matrix), (dense, matrix)


def _csr_backward(saved: tuple[Array, SparseMatrix], gradient: Array) -> tuple[Array, Array, None]:
    dense, matrix = saved
    csr = matrix.csr
    assert csr is not None
    # The compiler drops the first of these wherever the values are constants.
    return (
        _entry_dots(matrix.rows, matrix.columns, csr.row_starts[-1], gradient, dense),
        _csr_kernel(csr.values_by_column, csr.rows_by_column, csr.column_starts, gradient),
        None,
    )


_csr_product.defvjp(_csr_forward, _csr_backward)


# A plain vmap would swap the native kernel for a scatter that is ten times slower.
@sequential_vmap
def _csr_kernel(values: Array, columns: Array, row_starts: Array, dense: Array) -> Array:
    shape = (len(row_starts) - 1, len(dense))
    return BCSR((values.astype(dense.dtype), columns, row_starts), shape=shape) @ dense


@sequential_vmap
def _entry_dots(rows: Array, columns: Array, used: Array, left: Array, right: Array) -> Array:
    """`left[row] . right[column]` for the first `used` entries, and zero for the padding."""
    size = min(_ENTRIES_PER_BLOCK, len(rows))

    def fill_block(block: Array, dots: Array) -> Array:
        # A last block that would overrun is moved back, alike for reading and for writing.
        take = functools.partial(jax.lax.dynamic_slice_in_dim, start_index=block * size)
        block_rows, block_columns = take(rows, slice_size=size), take(columns, slice_size=size)
        block_dots = jnp.sum(left[block_rows] * right[block_columns], axis=-1)
        return jax.lax.dynamic_update_slice_in_dim(dots, block_dots, block * size, axis=0)

    dots = jax.lax.fori_loop(0, -(-used // size), fill_block, jnp.zeros(len(rows), left.dtype))
    return jnp.where(jnp.arange(len(rows)) < used, dots, 0)
