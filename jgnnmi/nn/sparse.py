"""One sparse product in two forms: CSR kernels for a CPU, jraph's segment sums for any device."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import jraph
from flax import struct
from jax.custom_batching import sequential_vmap
from jax.experimental.sparse import BCSR
from jaxtyping import Array, Float, Int

from jgnnmi.nn.narrow import row_sums
from jgnnmi.nn.tiles import TiledMatrix, tiled_product

# The values' gradient gathers two dense rows an entry; blocks of this size stay in cache.
_FLOATS_PER_BLOCK = 2**16
_FLOATS_PER_SEGMENT_BLOCK = 2**25


@struct.dataclass
class CsrIndex:
    """What the CSR kernel needs to multiply by a matrix and by its transpose.

    The entries are sorted by row. Those past `row_starts[-1]` are padding, and are never read.
    """

    row_starts: Int[Array, "rows+1"]
    column_starts: Int[Array, "columns+1"]
    column_order: Int[Array, "entries"]
    rows_by_column: Int[Array, "entries"]
    columns_by_column: Int[Array, "entries"]
    values_by_column: Float[Array, "entries *heads"]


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

    matrix: SparseMatrix | TiledMatrix
    picked: Int[Array, "rows"]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.picked), self.matrix.shape[1]


Sparse = SparseMatrix | TiledMatrix | SparseRows
Matrix = Float[Array, "*rows columns"] | Sparse


def take_rows(matrix: Array | SparseMatrix | TiledMatrix, picked: Array) -> Matrix:
    return SparseRows(matrix, picked) if isinstance(matrix, Sparse) else matrix[picked]


def product(
    matrix: Matrix, dense: Float[Array, "columns *heads width"]
) -> Float[Array, "rows *heads width"]:
    """`matrix @ dense`, differentiable in `dense` and in the matrix's values.

    A sparse matrix with a value for each head multiplies each head of `dense` by its own values.
    """
    if isinstance(matrix, SparseRows):
        return product(matrix.matrix, dense)[matrix.picked]
    if isinstance(matrix, TiledMatrix):
        return tiled_product(matrix, dense)
    if not isinstance(matrix, SparseMatrix):
        return _dense_product(matrix, dense)
    if matrix.csr is None or not len(matrix.values):
        return _segment_product(matrix, jnp.asarray(dense))
    return _csr_product(matrix.values, dense, matrix)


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
    # With a narrow kernel held transposed, its gradient transposes the narrow operand rather than
    # the wide one, which is four times faster on a CPU. The barrier keeps XLA from undoing that.
    return jnp.einsum("...i,oi->...o", matrix, jax.lax.optimization_barrier(kernel.T))


@jax.custom_vjp
def _csr_product(values: Array, dense: Array, matrix: SparseMatrix) -> Array:
    assert matrix.csr is not None
    return _csr_kernel(values, matrix.rows, matrix.columns, matrix.csr.row_starts, dense)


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
        _csr_kernel(
            csr.values_by_column,
            csr.columns_by_column,
            csr.rows_by_column,
            csr.column_starts,
            gradient,
        ),
        None,
    )


_csr_product.defvjp(_csr_forward, _csr_backward)


# A plain vmap would swap the native kernel for a scatter that is ten times slower.
@sequential_vmap
def _csr_kernel(values: Array, rows: Array, columns: Array, starts: Array, dense: Array) -> Array:
    out_shape = (len(starts) - 1, *dense.shape[1:])
    if values.size > len(values):
        values, columns, starts = _interleave_heads(values, rows, columns, starts)
    dense = dense.reshape(-1, dense.shape[-1])
    parts = (values.ravel().astype(dense.dtype), columns, starts)
    return (BCSR(parts, shape=(len(starts) - 1, len(dense))) @ dense).reshape(out_shape)


def _interleave_heads(
    values: Float[Array, "entries heads"], rows: Array, columns: Array, starts: Array
) -> tuple[Array, Array, Array]:
    """One CSR matrix over (node, head) pairs, so that no dense operand is sliced or transposed."""
    heads = values.shape[1]
    head = jnp.arange(heads, dtype=starts.dtype)
    lengths = jnp.diff(starts)
    # A row's entries stand once for each head, so `heads` places in a row belong to one row.
    start, length = starts[rows][:, None], jnp.maximum(lengths[rows], 1)[:, None]
    place = (jnp.arange(len(rows), dtype=starts.dtype)[:, None] - start) * heads + head
    head_of_place = jax.lax.div(place, length)
    entry = (start + place - head_of_place * length).ravel()
    head_of_place = head_of_place.ravel()
    return (
        values.ravel().at[entry * heads + head_of_place].get(mode="clip"),
        columns.at[entry].get(mode="clip") * heads + head_of_place,
        jnp.append(starts[:-1, None] * heads + lengths[:, None] * head, starts[-1:] * heads),
    )


@sequential_vmap
def _entry_dots(rows: Array, columns: Array, used: Array, left: Array, right: Array) -> Array:
    """`left[row] . right[column]` for the first `used` entries, and zero for the padding."""
    size = min(max(1, _FLOATS_PER_BLOCK // left[0].size), len(rows), 512)

    def fill_block(block: Array, dots: Array) -> Array:
        # A last block that would overrun is moved back, alike for reading and for writing.
        take = functools.partial(jax.lax.dynamic_slice_in_dim, start_index=block * size)
        block_rows, block_columns = take(rows, slice_size=size), take(columns, slice_size=size)
        block_dots = row_sums(_rows_at(left, block_rows) * _rows_at(right, block_columns))
        in_use = take(jnp.arange(len(rows)), slice_size=size) < used
        block_dots = jnp.where(in_use, block_dots.T, 0).T
        return jax.lax.dynamic_update_slice_in_dim(dots, block_dots, block * size, axis=0)

    dots = jnp.zeros((len(rows), *left.shape[1:-1]), left.dtype)
    return jax.lax.fori_loop(0, -(-used // size), fill_block, dots)


def _rows_at(array: Array, rows: Array) -> Array:
    return array.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
