"""One product in three forms: a CPU's CSR kernels, segment sums, and a dense matrix."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from jgnnmi._cpu.csr import CsrIndex, csr_product
from jgnnmi._cpu.dense import dense_product
from jgnnmi._cpu.switch import kernels_on, tuned_as
from jgnnmi._cpu.tiles import TiledMatrix, by_column, by_row, entries_of, tiled_product
from jgnnmi.devices import accelerated
from jgnnmi.loops import scan
from jgnnmi.nn.segments import added_at, avoids_scatters, gathered, segment_sum

_FLOATS_PER_SEGMENT_BLOCK = 2**25
# An accelerator multiplies dense matrices some hundred times faster than it gathers and scatters.
DENSE_ON_ACCELERATOR = 1 / 256
_LARGEST_DENSE = 2**26  # entries of a matrix that is filled in for one product


@struct.dataclass
class SparseMatrix:
    """Entries by row and column. With `csr`, products use the CSR kernel.

    Without, an entry past the last row and column counts for nothing, and costs no addition.
    """

    rows: Int[Array, "entries"]
    columns: Int[Array, "entries"]
    values: Float[Array, "entries *heads"]
    shape: tuple[int, int] = struct.field(pytree_node=False)
    csr: CsrIndex | None = None

    @property
    def suits_kernels(self) -> bool:
        return self.csr is not None and len(self.values) > 0 and kernels_on()

    def with_values(self, values: Float[Array, "entries *heads"]) -> "SparseMatrix":
        csr = self.csr
        if csr is not None:
            # The whole gradient goes through `values`; this copy only serves the transpose.
            by_column = jax.lax.stop_gradient(values)[csr.column_order]
            csr = dataclasses.replace(csr, values_by_column=by_column)
        return dataclasses.replace(self, values=values, csr=csr)


@struct.dataclass
class PickedRows:
    """Some rows of a matrix, picked after a product, so that no run needs a copy of them.

    A row past the last is zero.
    """

    matrix: "Matrix"
    picked: Int[Array, "rows"]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.picked), self.matrix.shape[1]


@struct.dataclass
class NudgedRow:
    """A matrix with one row multiplied, after a product, which many nudges can then share."""

    matrix: Array | TiledMatrix | SparseMatrix
    row: Int[Array, ""]
    factor: Float[Array, ""]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.matrix.shape


Sparse = SparseMatrix | TiledMatrix | PickedRows | NudgedRow
Matrix = Float[Array, "*rows columns"] | Sparse


def take_rows(matrix: Matrix, picked: Array) -> Matrix:
    if isinstance(matrix, PickedRows):
        return PickedRows(matrix.matrix, matrix.picked[picked])
    return PickedRows(matrix, picked) if isinstance(matrix, Sparse) else matrix[picked]


def scale_row(matrix: Array | TiledMatrix | SparseMatrix, row: Array, factor: Array) -> Any:
    def scaled(values: Array, rows: Array) -> Array:
        return values * jnp.where(rows == row, factor, 1)

    if isinstance(matrix, TiledMatrix):
        return by_row(matrix, scaled)
    if isinstance(matrix, SparseMatrix):
        return matrix.with_values(scaled(matrix.values, matrix.rows))
    return scaled(matrix, jnp.arange(len(matrix))[:, None])


def keep_columns(matrix: Array | TiledMatrix | SparseMatrix, kept: Array) -> Any:
    if isinstance(matrix, TiledMatrix):
        return by_column(matrix, lambda values, columns: values * kept[columns])
    if isinstance(matrix, SparseMatrix):
        return matrix.with_values(matrix.values * kept[matrix.columns])
    return matrix * kept


def with_changed_values(matrix: Matrix, change: Callable[[Array], Array]) -> Matrix:
    """`change` gets each stored value once, and must leave zero as it is."""
    if isinstance(matrix, PickedRows | NudgedRow):
        return dataclasses.replace(matrix, matrix=with_changed_values(matrix.matrix, change))  # type: ignore[arg-type]
    if isinstance(matrix, TiledMatrix):  # which stores each twice
        matrix = SparseMatrix(*entries_of(matrix), matrix.shape)
    return (
        matrix.with_values(change(matrix.values))
        if isinstance(matrix, SparseMatrix)
        else change(matrix)
    )


def with_unit_sums(matrix: Matrix) -> Matrix:
    """Each row over the sum of its sizes. A row of zeros stays."""
    if isinstance(matrix, PickedRows):
        return PickedRows(with_unit_sums(matrix.matrix), matrix.picked)
    if isinstance(matrix, NudgedRow):
        return with_unit_sums(scale_row(matrix.matrix, matrix.row, matrix.factor))
    sums = product(
        with_changed_values(matrix, jnp.abs), jnp.ones((matrix.shape[1], 1), jnp.float32)
    )
    factors = 1 / jnp.where(sums > 0, sums, 1)[:, 0]
    if isinstance(matrix, TiledMatrix):
        return by_row(matrix, lambda values, rows: values * factors[rows])
    if isinstance(matrix, SparseMatrix):
        return matrix.with_values(matrix.values * gathered(factors, matrix.rows))
    return matrix * factors[:, None]


def row_squares(matrix: Matrix) -> Float[Array, "*rows 1"]:
    """Each row's squared norm."""
    if isinstance(matrix, PickedRows):
        return gathered(row_squares(matrix.matrix), matrix.picked)
    if isinstance(matrix, NudgedRow):
        return scale_row(row_squares(matrix.matrix), matrix.row, matrix.factor**2)
    if isinstance(matrix, TiledMatrix):
        squares: Sparse = by_row(matrix, lambda values, _: values**2)
    elif isinstance(matrix, SparseMatrix):
        squares = matrix.with_values(matrix.values**2)
    else:
        return jnp.sum(matrix**2, axis=-1, keepdims=True)
    return product(squares, jnp.ones((matrix.shape[1], 1), jnp.float32))


def product(
    matrix: Matrix, dense: Float[Array, "columns *heads width"]
) -> Float[Array, "rows *heads width"]:
    """`matrix @ dense`, differentiable in `dense` and in a `SparseMatrix`'s values.

    A sparse matrix with a value for each head multiplies each head of `dense` by its own values.
    """
    if isinstance(matrix, PickedRows):
        return gathered(product(matrix.matrix, dense), matrix.picked)
    if isinstance(matrix, NudgedRow):
        return scale_row(product(matrix.matrix, dense), matrix.row, matrix.factor)
    if isinstance(matrix, TiledMatrix):
        if kernels_on():
            return tiled_product(matrix, dense)
        matrix = SparseMatrix(*entries_of(matrix), matrix.shape)  # tiled before they went off
    if not isinstance(matrix, SparseMatrix):
        return _dense_product(matrix, dense)
    return sparse_product(matrix, dense)


def sparse_product(matrix: SparseMatrix, dense: Array, diagonal: Array | None = None) -> Array:
    """`(matrix + diag(diagonal)) @ dense`."""
    if matrix.suits_kernels and dense.ndim == 2:
        return csr_product(matrix.values, diagonal, dense, matrix)
    size = math.prod(matrix.shape)
    filled = dense.ndim == 2 and DENSE_ON_ACCELERATOR * size <= len(matrix.values)
    filled = filled and size <= _LARGEST_DENSE and accelerated() and not avoids_scatters()
    sums = (_filled_product if filled else _segment_product)(matrix, jnp.asarray(dense))
    return sums if diagonal is None else sums + diagonal[:, None] * dense


@tuned_as(dense_product)
def _dense_product(matrix: Array, kernel: Array) -> Array:
    return matrix @ kernel


def _filled_product(matrix: SparseMatrix, dense: Array) -> Array:
    """At full precision, like the sums that it stands for, on which a sensitivity may rest."""
    filled = jnp.zeros(matrix.shape, matrix.values.dtype)
    filled = filled.at[matrix.rows, matrix.columns].add(matrix.values, mode="drop")
    return jnp.matmul(filled, dense, precision="highest")


def _segment_product(matrix: SparseMatrix, dense: Array) -> Array:
    """Takes many entries in blocks, so that no entries-by-width array is ever held whole."""
    entries = (matrix.rows, matrix.columns, matrix.values)
    size = max(1, _FLOATS_PER_SEGMENT_BLOCK // dense[0].size)

    def messages(columns: Array, values: Array) -> Array:
        return values[..., None] * gathered(dense, columns)

    if len(matrix.values) <= size:
        return segment_sum(messages(*entries[1:]), matrix.rows, matrix.shape[0])

    @jax.checkpoint  # or the gradient would keep every block's messages
    def add_block(total: Array, block: tuple[Array, ...]) -> tuple[Array, None]:
        return added_at(total, block[0], messages(*block[1:])), None

    whole = len(matrix.values) // size * size
    blocks = tuple(part[:whole].reshape(-1, size, *part.shape[1:]) for part in entries)
    total = jnp.zeros((matrix.shape[0], *dense.shape[1:]), dense.dtype)
    total, _ = scan(add_block, total, blocks)
    return add_block(total, tuple(part[whole:] for part in entries))[0]
