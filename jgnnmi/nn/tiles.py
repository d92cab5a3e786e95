"""A constant sparse matrix with long rows, cut into tiles that XLA multiplies in one fused loop.

The CSR kernel loads and stores an output row for every entry. A tile does so once for eight, which
is two to three times as fast on features such as PubMed's.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from flax import struct
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Float, Int

_DEPTH, _BAND = 8, 32  # a tile holds this many entries of each of this many rows


@struct.dataclass
class Tiles:
    """Rows are sorted by length into bands, so that few places in a tile are padding."""

    columns: Int[Array, "tiles depth band"]
    values: Float[Array, "tiles depth band"]
    bands: Int[Array, "tiles"]
    used: Int[Array, ""]
    place_of_row: Int[Array, "rows"]


@struct.dataclass
class TiledMatrix:
    tiles: Tiles
    transposed: Tiles

    @property
    def shape(self) -> tuple[int, int]:
        return self.tiles.place_of_row.shape[-1], self.transposed.place_of_row.shape[-1]


def tile_counts(matrix: scipy.sparse.csr_array) -> tuple[int, int]:
    """The room that a matrix and its transpose need."""
    by_row, by_column = np.diff(matrix.indptr), np.bincount(matrix.indices)
    return int(_tiles_per_band(by_row).sum()), int(_tiles_per_band(by_column).sum())


def tiled(
    matrix: scipy.sparse.csr_array, shape: tuple[int, int], room: tuple[int, int]
) -> TiledMatrix:
    return TiledMatrix(_cut(matrix, shape[0], room[0]), _cut(matrix.T.tocsr(), shape[1], room[1]))


@jax.custom_vjp
def tiled_product(matrix: TiledMatrix, dense: Array) -> Array:
    return _multiply(matrix.tiles, dense)


tiled_product.defvjp(
    lambda matrix, dense: (_multiply(matrix.tiles, dense), matrix.transposed),
    lambda transposed, gradient: (None, _multiply(transposed, gradient)),
)


def _tiles_per_band(lengths: np.ndarray) -> np.ndarray:
    return -(-np.sort(lengths)[::-1][::_BAND] // _DEPTH)


def _cut(matrix: scipy.sparse.csr_array, rows: int, room: int) -> Any:
    lengths = np.pad(np.diff(matrix.indptr), (0, rows - matrix.shape[0]))
    place_of_row = np.argsort(np.argsort(-lengths, kind="stable")).astype(np.int32)
    counts = _tiles_per_band(lengths)
    firsts = np.cumsum(counts) - counts
    bands = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    order = np.arange(len(bands))
    if matrix.shape[1] > matrix.shape[0]:
        # The dense operand is then the larger, so the bands take turns and read it once, in order.
        order = np.argsort((order - firsts[bands] + 0.5) / counts[bands], kind="stable")

    band, lane = np.divmod(np.repeat(place_of_row, lengths), _BAND)
    row_starts = np.repeat(np.cumsum(lengths) - lengths, lengths)
    tile, depth = np.divmod(np.arange(matrix.nnz) - row_starts, _DEPTH)
    places = np.argsort(order)[firsts[band] + tile], depth, lane
    columns, values = (np.zeros((room, _DEPTH, _BAND), kind) for kind in (np.int32, np.float32))
    columns[places], values[places] = matrix.indices, matrix.data
    bands = np.pad(bands[order], (0, room - len(order)))
    return Tiles(columns, values, bands, np.int32(len(order)), place_of_row)  # type: ignore[arg-type]


@sequential_vmap
def _multiply(tiles: Tiles, dense: Array) -> Array:
    def take(array: Array, index: Array) -> Array:
        return (
            jnp.asarray(array).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
        )

    def add_tile(tile: Array, sums: Array) -> Array:
        columns, values, band = (take(p, tile) for p in (tiles.columns, tiles.values, tiles.bands))
        total = jax.lax.dynamic_index_in_dim(sums, band, 0, False, allow_negative_indices=False)
        total += sum(values[at, :, None] * take(dense, columns[at]) for at in range(_DEPTH))
        return jax.lax.dynamic_update_index_in_dim(
            sums, total, band, 0, allow_negative_indices=False
        )

    shape = (-(-len(tiles.place_of_row) // _BAND), _BAND, dense.shape[1])
    sums = jax.lax.fori_loop(0, tiles.used, add_tile, jnp.zeros(shape, dense.dtype))
    return take(sums.reshape(-1, dense.shape[1]), tiles.place_of_row)
