"""A constant sparse matrix, such as the features, cut into tiles of four entries of one row.

The CSR kernel loads and stores an output row for every entry, and a tile does so once for four.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from flax import struct
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Float, Int

from jgnnmi._cpu.kernels import added_to_row, kernel, row_at
from jgnnmi.errors import InputError

_DEPTH = 4
_CACHED_ROWS, _ROWS_IN_TURN = 32, 128  # of the dense operand, and of the result
_FEW_ROWS = 2048


@struct.dataclass
class Tiles:
    """A row's last tile is filled up with zeros. Tiles past `used` are never read."""

    rows: Int[Array, "tiles"]
    columns: Int[Array, "tiles depth"]
    values: Float[Array, "tiles depth"]
    used: Int[Array, ""]
    height: int = struct.field(pytree_node=False)


@struct.dataclass
class TiledMatrix:
    tiles: Tiles
    transposed: Tiles

    @property
    def shape(self) -> tuple[int, int]:
        return self.tiles.height, self.transposed.height


def tile_count(matrix: scipy.sparse.csr_array) -> int:
    """The room that a matrix or its transpose needs."""
    lengths = np.diff(matrix.indptr), np.bincount(matrix.indices)
    return max(int(np.sum(-(-each // _DEPTH))) for each in lengths)


def tiled(matrix: scipy.sparse.csr_array, shape: tuple[int, int], room: int) -> TiledMatrix:
    return TiledMatrix(_cut(matrix, shape[0], room), _cut(matrix.T.tocsr(), shape[1], room))


def entries_of(matrix: TiledMatrix) -> tuple[Array, Array, Array]:
    """Rows, columns and values, with the zeros that fill the tiles."""
    tiles = matrix.tiles
    return tiles.rows.repeat(_DEPTH), tiles.columns.ravel(), tiles.values.ravel()


def untiled(matrix: TiledMatrix) -> scipy.sparse.coo_array:
    *places, values = entries_of(jax.device_get(matrix))
    return scipy.sparse.coo_array((values, tuple(places)), shape=matrix.shape)


def by_row(matrix: TiledMatrix, change: Callable[[Array, Array], Array]) -> TiledMatrix:
    """As `by_column`, with the values' rows."""
    changed = by_column(TiledMatrix(matrix.transposed, matrix.tiles), change)
    return TiledMatrix(changed.transposed, changed.tiles)


def by_column(matrix: TiledMatrix, change: Callable[[Array, Array], Array]) -> TiledMatrix:
    """`change` gets stored values and their columns, and must leave zero as it is."""
    tiles, transposed = matrix.tiles, matrix.transposed
    return TiledMatrix(
        dataclasses.replace(tiles, values=change(tiles.values, tiles.columns)),
        dataclasses.replace(transposed, values=change(transposed.values, transposed.rows[:, None])),
    )


@jax.custom_vjp
def tiled_product(matrix: TiledMatrix, dense: Array) -> Array:
    return _multiply(matrix.tiles, dense)


def _forward(matrix: Any, dense: Any) -> tuple[Array, Tiles]:
    """Each leaf comes with whether a gradient by it is wanted."""
    if any(leaf.perturbed for leaf in jax.tree.leaves(matrix)):
        raise InputError("the csr form has no gradient by the features; use to_jraph(graph)")
    matrix = jax.tree.map(lambda leaf: leaf.value, matrix)
    return _multiply(matrix.tiles, dense.value), matrix.transposed


tiled_product.defvjp(
    _forward, lambda transposed, slope: (None, _multiply(transposed, slope)), symbolic_zeros=True
)


def _cut(matrix: scipy.sparse.csr_array, height: int, room: int) -> Any:
    counts = -(-np.diff(matrix.indptr) // _DEPTH)
    rows = np.repeat(np.arange(len(counts)), counts)
    firsts = matrix.indptr[rows] + _DEPTH * (
        np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
    )
    lasts = np.minimum(firsts + _DEPTH, matrix.indptr[rows + 1]) - 1
    if matrix.shape[0] <= max(_FEW_ROWS, matrix.shape[1] // 2):
        # One pass over the dense operand, whose rows are first needed in the order they are stored.
        order = np.argsort(matrix.indices[lasts], kind="stable")
    else:  # some rows take turns at a cached part of it
        order = np.lexsort((matrix.indices[firsts] // _CACHED_ROWS, rows // _ROWS_IN_TURN))
    rows, firsts = rows[order], firsts[order]
    places, last = firsts[:, None] + np.arange(_DEPTH), lasts[order, None]
    entries = np.minimum(places, last)  # a filler reads no row that the tile would not
    parts = (
        rows.astype(np.int32),
        matrix.indices[entries].astype(np.int32),
        np.where(places <= last, matrix.data[entries], 0).astype(np.float32),
    )
    padded = [np.pad(p, [(0, room - len(p))] + [(0, 0)] * (p.ndim - 1)) for p in parts]
    return Tiles(*padded, np.int32(len(rows)), height)  # type: ignore[arg-type, call-arg]


@sequential_vmap
@kernel
def _multiply(tiles: Tiles, dense: Array) -> Array:
    def add_tile(tile: Array, sums: Array) -> Array:
        row, columns, values = (row_at(p, tile) for p in (tiles.rows, tiles.columns, tiles.values))
        terms = (values[at] * row_at(dense, columns[at]) for at in range(_DEPTH))
        return added_to_row(sums, row, sum(terms))  # type: ignore[arg-type]

    sums = jnp.zeros((tiles.height, dense.shape[1]), dense.dtype)
    return jax.lax.fori_loop(0, tiles.used, add_tile, sums)
