"""GAT's weighted mean over a node's senders and itself, in the sparse product's two forms.

`vectors[0]` scores a node as a sender, and `vectors[1]` as a receiver. Loops among the edges are
masked, and with them padding; each node's own loop keeps its softmax's sum above zero.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Float, Int

from jgnnmi.nn.kernels import added_to_row, kernel, row_at, row_dots, with_row
from jgnnmi.nn.sparse import SparseMatrix, product

ByHead = Float[Array, "nodes heads width"]
Vectors = Float[Array, "2 heads width"]
Bias = Float[Array, "heads width"]

_SLOPE = 0.2


def attend(
    adjacency: SparseMatrix, rows: ByHead, vectors: Vectors, bias: Bias, rectify: bool
) -> ByHead:
    """The bias and a ReLU are part of this, since apart they take a seventh of GAT's step."""
    floor = jnp.array(0 if rectify else -jnp.inf, rows.dtype)
    if adjacency.csr is None or not len(adjacency.columns):
        outputs = _by_segments(adjacency, rows, vectors) + bias
        return nn.relu(outputs) if rectify else outputs
    senders = _Senders(adjacency.csr.row_starts, adjacency.columns)
    return _by_kernels(senders, rows, vectors, bias, floor)


def _by_segments(adjacency: SparseMatrix, rows: ByHead, vectors: Vectors) -> ByHead:
    receivers, senders, nodes = adjacency.rows, adjacency.columns, len(rows)
    as_sender, as_receiver = (jnp.sum(rows * vector, axis=-1) for vector in vectors)
    own = nn.leaky_relu(as_sender + as_receiver, _SLOPE)
    scores = nn.leaky_relu(as_sender[senders] + as_receiver[receivers], _SLOPE)
    peak = jnp.maximum(
        jraph.segment_max(jax.lax.stop_gradient(scores), receivers, nodes),
        jax.lax.stop_gradient(own),
    )
    weights = jnp.where((receivers != senders)[:, None], jnp.exp(scores - peak[receivers]), 0)
    own_weight = jnp.exp(own - peak)
    share = 1 / (own_weight + jraph.segment_sum(weights, receivers, nodes))
    others = product(adjacency.with_values(weights * share[receivers]), rows)
    return others + (own_weight * share)[..., None] * rows


class _Senders(NamedTuple):
    starts: Int[Array, "nodes+1"]
    columns: Int[Array, "edges"]

    def fold(self, node: Array, step: Callable[[Array, Array, Any], Any], carried: Any) -> Any:
        """Applies `step(sender, counts, carried)` to the node itself, and then to each sender."""
        start = row_at(self.starts, node)

        def turn(at: Array, carried: Any) -> Any:
            sender = jnp.where(at < start, node, row_at(self.columns, at))
            return step(sender, (at < start) | (sender != node), carried)

        return jax.lax.fori_loop(start - 1, row_at(self.starts, node + 1), turn, carried)


class _Softmax(NamedTuple):
    """Enough to get any edge's weight again. Each has a row a node and a column a head."""

    scores: tuple[Array, ...]  # as a sender, and as a receiver
    peak: Array
    total: Array


def _sum_of_scores(scores: tuple[Array, ...], sender: Array, node: Array) -> Array:
    return row_at(scores[0], sender) + row_at(scores[1], node)


def _power(summed: Array, peak: Array, counts: Array) -> Array:
    return jnp.where(counts, jnp.exp(nn.leaky_relu(summed, _SLOPE) - peak), 0)


@sequential_vmap
@kernel
def _forward(
    senders: _Senders, rows: ByHead, vectors: Vectors, bias: Bias, floor: Array
) -> tuple[ByHead, _Softmax]:
    blank = jnp.zeros(rows.shape[:2], rows.dtype)

    def score(node: Array, scores: tuple[Array, ...]) -> tuple[Array, ...]:
        found = (row_dots(row_at(rows, node), vector) for vector in vectors)
        return tuple(with_row(each, node, row) for each, row in zip(scores, found, strict=True))

    scores = jax.lax.fori_loop(0, len(rows), score, (blank, blank))

    def receive(node: Array, results: tuple[Array, ...]) -> tuple[Array, ...]:
        def highest(sender: Array, _: Array, peak: Array) -> Array:
            return jnp.maximum(peak, _sum_of_scores(scores, sender, node))

        peak = nn.leaky_relu(senders.fold(node, highest, blank[0] - jnp.inf), _SLOPE)

        def add(sender: Array, counts: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
            power = _power(_sum_of_scores(scores, sender, node), peak, counts)
            return sums[0] + power[:, None] * row_at(rows, sender), sums[1] + power

        summed, total = senders.fold(node, add, (jnp.zeros_like(rows[0]), blank[0]))
        found = jnp.maximum(summed * (1 / total)[:, None] + bias, floor), peak, total
        return tuple(with_row(each, node, row) for each, row in zip(results, found, strict=True))

    outputs, *softmax = jax.lax.fori_loop(
        0, len(rows), receive, (jnp.zeros_like(rows), blank, blank)
    )
    return outputs, _Softmax(scores, *softmax)


@sequential_vmap
@kernel
def _backward(saved: Any, gradient: ByHead) -> tuple[ByHead, Vectors, Bias]:
    senders, rows, vectors, bias, floor, outputs, softmax = saved

    def receive(node: Array, slopes: tuple[Array, ...]) -> tuple[Array, ...]:
        # Where the floor has hidden a mean, nothing is wanted of it.
        wanted = jnp.where(row_at(outputs, node) <= floor, 0, row_at(gradient, node))
        usual = row_dots(wanted, row_at(outputs, node) - bias)

        def add(sender: Array, counts: Array, slopes: tuple[Array, ...]) -> tuple[Array, ...]:
            summed = _sum_of_scores(softmax.scores, sender, node)
            weight = _power(summed, row_at(softmax.peak, node), counts)
            weight /= row_at(softmax.total, node)
            gain = row_dots(wanted, row_at(rows, sender)) - usual
            by_score = weight * gain * jnp.where(summed >= 0, 1, _SLOPE)
            return (
                added_to_row(slopes[0], sender, weight[:, None] * wanted),
                added_to_row(slopes[1], sender, by_score),
                added_to_row(slopes[2], node, by_score),
            )

        return *senders.fold(node, add, slopes[:3]), slopes[3] + wanted

    blanks = tuple(map(jnp.zeros_like, (rows, softmax.peak, softmax.peak, bias)))
    by_rows, *by_scores, by_bias = jax.lax.fori_loop(0, len(rows), receive, blanks)

    def score(node: Array, slopes: tuple[Array, ...]) -> tuple[Array, ...]:
        sending, receiving = (row_at(each, node)[:, None] for each in by_scores)
        return (
            added_to_row(slopes[0], node, sending * vectors[0] + receiving * vectors[1]),
            slopes[1] + sending * row_at(rows, node),
            slopes[2] + receiving * row_at(rows, node),
        )

    by_rows, *by_vectors = jax.lax.fori_loop(
        0, len(rows), score, (by_rows, *jnp.zeros_like(vectors))
    )
    return by_rows, jnp.stack(by_vectors), by_bias


@jax.custom_vjp
def _by_kernels(
    senders: _Senders, rows: ByHead, vectors: Vectors, bias: Bias, floor: Array
) -> ByHead:
    return _forward(senders, rows, vectors, bias, floor)[0]


def _saving(*operands: Any) -> tuple[ByHead, Any]:
    outputs, softmax = _forward(*operands)
    return outputs, (*operands, outputs, softmax)


_by_kernels.defvjp(_saving, lambda saved, gradient: (None, *_backward(saved, gradient), None))
