"""Batch norm, SELU, a narrow layer and what follows it, as one kernel each way.

Apart they take some thirty passes over the rows, and each waits on memory. Rows go in blocks, and
in a block each is a column, so that sums over a row's few entries run in vector lanes.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Float, Int

from jgnnmi._cpu.kernels import added_to_row, kernel, outer_sum, row_at, stage, sum_over, with_row
from jgnnmi._cpu.selu import selu, selu_slope

Blocks = Float[Array, "blocks width rows"]
Block = Float[Array, "width rows"]
Shares = Float[Array, "blocks rows"]  # each row's weight in a mean; padding has none

MOST_CLASSES = 64
# A gradient's sums in lanes take 16 times its weights' room, and should stay in the cache.
WIDEST, MOST_PARTS = 32, 8

_ROWS, _LANES = 64, 16
_SMALLEST_SQUARE = 1e-24


class Moments(NamedTuple):
    mean: Float[Array, "width"]
    variance: Float[Array, "width"]


class Norm(NamedTuple):
    """`selu((rows - mean) * factor + bias)`."""

    mean: Float[Array, "width"]
    factor: Float[Array, "width"]
    bias: Float[Array, "width"]


class Picked(NamedTuple):
    """Blocks that a kernel cuts from plain rows as it reads them."""

    rows: Float[Array, "nodes width"]
    places: Int[Array, "blocks rows"]


class Layer(NamedTuple):
    """Each kernel reads its own part of a row, and their outputs stand side by side.

    With no kernel a row only gets the bias. Without a norm, only `Picked` rows get a gradient.
    """

    norm: Norm | None
    kernels: tuple[Float[Array, "inputs outputs"], ...]
    bias: Float[Array, "outputs"]


def in_blocks(rows: Float[Array, "rows *width"]) -> Float[Array, "blocks *width rows"]:
    padded = jnp.pad(rows, [(0, -len(rows) % _ROWS)] + [(0, 0)] * (rows.ndim - 1))
    return jnp.moveaxis(padded.reshape(-1, _ROWS, *rows.shape[1:]), 1, -1)


@jax.custom_vjp
def hidden_layer(layer: Layer, blocks: Blocks | Picked, shares: Shares) -> tuple[Blocks, Moments]:
    """The outputs and their moments. After kernels, each row is scaled to a norm of 1."""
    return _hidden_saving(layer, blocks, shares)[0]


@jax.custom_vjp
def head_loss(
    layer: Layer, blocks: Blocks, shares: Shares, labels: Int[Array, "blocks rows"]
) -> Float[Array, ""]:
    """The mean cross-entropy of the layer's outputs."""
    return _head_saving(layer, blocks, shares, labels)[0]


def _hidden_saving(layer: Layer, blocks: Blocks | Picked, shares: Shares) -> tuple[Any, Any]:
    outputs, scales, origin, sums = _hidden_forward(layer, blocks, shares)
    offset, square = (lanes.sum(axis=-1) for lanes in sums)
    moments = Moments(origin + offset, jnp.maximum(square - offset**2, 0))
    return (outputs, moments), (layer, blocks, shares, outputs, scales, moments.mean)


def _hidden_gradient(saved: Any, gradient: Any) -> tuple[Layer, Any, None]:
    sums, by_blocks = _hidden_backward(saved, *gradient)
    if isinstance(by_blocks, Picked):
        by_blocks = by_blocks._replace(places=None)  # type: ignore[arg-type]
    return _totals(saved[0], sums), by_blocks, None


def _head_saving(layer: Layer, *rows: Array) -> tuple[Array, Any]:
    losses, sums, by_blocks = _head(layer, *rows)
    return losses.sum(), (_totals(layer, sums), by_blocks)


hidden_layer.defvjp(_hidden_saving, _hidden_gradient)
head_loss.defvjp(
    _head_saving, lambda saved, slope: (*jax.tree.map(lambda g: slope * g, saved), None, None)
)


@sequential_vmap
@kernel
def _hidden_forward(layer: Layer, blocks: Blocks | Picked, shares: Shares) -> tuple[Any, ...]:
    def step(at: Array, carried: tuple[Any, ...]) -> tuple[Any, ...]:
        outputs, scales, origin, sums = carried
        block = _affine(layer, _activated(layer.norm, _block_at(blocks, at)))
        if layer.kernels:
            scale = stage(_inverse_root)(_column_dots(block, block))
            block, scales = stage(jnp.multiply)(block, scale[None]), with_row(scales, at, scale)
        # Squares about zero would lose the variance of a feature that lies far from it.
        origin = jnp.where(at == 0, block[:, 0], origin)
        offsets, share = block - origin[:, None], row_at(shares, at)[None]
        sums = sums[0] + _folded(offsets * share), sums[1] + _folded(offsets * offsets * share)
        return with_row(outputs, at, block), scales, origin, sums

    outputs = jnp.zeros((len(shares), len(layer.bias), _ROWS), shares.dtype)
    blanks = jnp.zeros_like(shares), jnp.zeros_like(layer.bias), _in_lanes((layer.bias,) * 2)
    return jax.lax.fori_loop(0, len(shares), step, (outputs, *blanks))


@sequential_vmap
@kernel
def _hidden_backward(saved: Any, by_outputs: Blocks, by_moments: Moments) -> tuple[Any, ...]:
    layer, blocks, shares, outputs, scales, mean = saved

    def step(at: Array, carried: tuple[Any, ...]) -> tuple[Any, ...]:
        block, output = _block_at(blocks, at), row_at(outputs, at)
        through = by_moments.mean[:, None] + 2 * by_moments.variance[:, None] * (
            output - mean[:, None]
        )
        slope = row_at(by_outputs, at) + row_at(shares, at)[None] * through
        if layer.kernels:
            along = _column_dots(slope, output)
            slope = (slope - output * along[None]) * row_at(scales, at)[None]
        return _pulled_back(layer, at, block, _activated(layer.norm, block), slope, *carried)

    by_blocks: Blocks | Picked | None = None
    if isinstance(blocks, Picked):
        by_blocks = blocks._replace(rows=jnp.zeros_like(blocks.rows))
    elif layer.norm:
        by_blocks = jnp.zeros_like(blocks)
    return jax.lax.fori_loop(0, len(shares), step, (_in_lanes(layer), by_blocks))


@sequential_vmap
@kernel
def _head(layer: Layer, blocks: Blocks, shares: Shares, labels: Array) -> tuple[Any, ...]:
    def step(at: Array, carried: tuple[Any, ...]) -> tuple[Any, ...]:
        block, share = row_at(blocks, at), row_at(shares, at)
        active = _activated(layer.norm, block)
        losses, slope = column_cross_entropy(_affine(layer, active), row_at(labels, at), share)
        return carried[0] + losses, *_pulled_back(layer, at, block, active, slope, *carried[1:])

    blanks = jnp.zeros_like(shares[0]), _in_lanes(layer), jnp.zeros_like(blocks)
    return jax.lax.fori_loop(0, len(shares), step, blanks)


def _pulled_back(
    layer: Layer, at: Array, block: Block, active: Block, slope: Block, sums: Layer, by_blocks: Any
) -> tuple[Layer, Any]:
    """Adds one block's gradients, given the slope at `_affine`'s outputs."""
    parts = zip(sums.kernels, _parts(layer, active), _parts(layer, slope), strict=True)
    sums = Layer(sums.norm, tuple(_add_outer(*part) for part in parts), sums.bias + _folded(slope))
    if layer.norm and sums.norm:
        (weights,), (mean, factor, _) = layer.kernels, layer.norm
        slope = stage(lambda by, out: by * selu_slope(out))(outer_sum(weights.T, slope), active)
        by_factor = sums.norm.factor + _folded(slope * (block - mean[:, None]))
        sums = sums._replace(norm=Norm(sums.norm.mean, by_factor, sums.norm.bias + _folded(slope)))
        slope *= factor[:, None]
    return sums, None if by_blocks is None else _with_slope(by_blocks, at, slope)


def _block_at(blocks: Blocks | Picked, at: Array) -> Block:
    if not isinstance(blocks, Picked):
        return row_at(blocks, at)
    pick = stage(lambda rows, places: rows.at[places].get(mode="promise_in_bounds"))
    return stage(jnp.transpose)(pick(blocks.rows, row_at(blocks.places, at)))


def _with_slope(blocks: Blocks | Picked, at: Array, slope: Block) -> Blocks | Picked:
    if not isinstance(blocks, Picked):
        return with_row(blocks, at, slope)
    places, slopes = row_at(blocks.places, at), stage(jnp.transpose)(slope)

    def add(row: Array, rows: Array) -> Array:
        return added_to_row(rows, row_at(places, row), row_at(slopes, row))

    return blocks._replace(rows=jax.lax.fori_loop(0, _ROWS, add, blocks.rows))


def _totals(layer: Layer, sums: Layer) -> Layer:
    totals = jax.tree.map(lambda lanes: lanes.sum(axis=-1), sums)
    if layer.norm is None:
        return totals
    return totals._replace(norm=totals.norm._replace(mean=-totals.norm.bias * layer.norm.factor))


def _activated(norm: Norm | None, block: Block) -> Block:
    def activate(norm: Norm, block: Block) -> Block:
        return selu((block - norm.mean[:, None]) * norm.factor[:, None] + norm.bias[:, None])

    return block if norm is None else stage(activate)(norm, block)


def _affine(layer: Layer, block: Block) -> Block:
    if layer.kernels:
        block = jnp.concatenate(list(map(outer_sum, layer.kernels, _parts(layer, block))))
    return stage(jnp.add)(block, layer.bias[:, None])


def _parts(layer: Layer, block: Block) -> list[Block]:
    return jnp.split(block, len(layer.kernels)) if layer.kernels else []


@stage
def column_cross_entropy(logits: Block, labels: Array, share: Array) -> tuple[Array, Block]:
    """Each column's loss times its share, and the slope of their sum."""
    picked = labels[None] == jnp.arange(len(logits), dtype=labels.dtype)[:, None]
    shifted = logits - stage(lambda rows: functools.reduce(jnp.maximum, rows))(logits)[None]
    powers = stage(jnp.exp)(shifted)
    total = stage(lambda rows: sum_over(len(rows), functools.partial(row_at, rows)))(powers)
    losses = jnp.log(total) - _column_dots(shifted, picked.astype(logits.dtype))
    return losses * share, powers * (share / total)[None] - jnp.where(picked, share[None], 0)


@stage
def _column_dots(left: Block, right: Block) -> Float[Array, "rows"]:
    return sum_over(len(left), lambda at: row_at(left, at) * row_at(right, at))


@stage
def _add_outer(sums: Float[Array, "left right lanes"], left: Block, right: Block) -> Array:
    return sums + sum(a[:, None] * b[None] for a, b in zip(_cut(left), _cut(right), strict=True))


def _inverse_root(squares: Array) -> Array:
    return 1 / jnp.sqrt(jnp.maximum(squares, _SMALLEST_SQUARE))


def _in_lanes(tree: Any) -> Any:
    """Sums over rows stay in lanes until the last block: adding across lanes is slow."""
    return jax.tree.map(lambda leaf: jnp.zeros((*leaf.shape, _LANES), leaf.dtype), tree)


def _folded(block: Block) -> Float[Array, "width lanes"]:
    return functools.reduce(jnp.add, _cut(block))


def _cut(block: Block) -> list[Array]:
    return jnp.split(block, _ROWS // _LANES, axis=1)
