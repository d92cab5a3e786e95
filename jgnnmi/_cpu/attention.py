"""GAT's attention and its gradient as CPU kernels.

The softmax comes first and apart from the wide rows, so that its exponentials run in vector lanes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Float, Int

from jgnnmi._cpu.kernels import added_to_row, kernel, row_at, row_totals, stage, with_row

ByHead = Float[Array, "nodes heads width"]
Vectors = Float[Array, "2 heads width"]
Bias = Float[Array, "heads width"]
# The gradient by an edge's weight, less that by its receiver's own: a softmax ignores the shift.
Gains = Float[Array, "edges heads"]

SLOPE = 0.2


class Edges(NamedTuple):
    """Sorted by receiver. Those past `starts[-1]` are padding, and are never read."""

    starts: Int[Array, "nodes+1"]
    receivers: Int[Array, "edges"]
    senders: Int[Array, "edges"]

    def fold(self, step: Callable[..., Any], carried: Any, node: Array | None = None) -> Any:
        """Applies `step(edge, receiver, sender, carried)` to all edges, or those into `node`."""

        def turn(edge: Array, carried: Any) -> Any:
            return step(edge, row_at(self.receivers, edge), row_at(self.senders, edge), carried)

        ends = (0, len(self.starts) - 1) if node is None else (node, node + 1)
        start, stop = (row_at(self.starts, end) for end in ends)
        return jax.lax.fori_loop(start, stop, turn, carried)


class _Scores(NamedTuple):
    as_sender: Float[Array, "nodes heads"]
    as_receiver: Float[Array, "nodes heads"]

    def of_edge(self, receiver: Array, sender: Array) -> Array:
        return row_at(self.as_sender, sender) + row_at(self.as_receiver, receiver)


class _Weights(NamedTuple):
    own: Float[Array, "nodes heads"]
    edges: Float[Array, "edges heads"]


@jax.custom_vjp
def attend_by_kernels(
    edges: Edges, rows: ByHead, vectors: Vectors, bias: Bias, floor: Array
) -> ByHead:
    return _forward(edges, rows, vectors, bias, floor)[0]


def _forward(edges: Edges, rows: ByHead, vectors: Vectors, bias: Bias, floor: Array) -> Any:
    scores = _scores(rows, vectors)
    weights = _softmax(edges, scores)
    outputs = _means(edges, weights, rows, bias, floor)
    return outputs, (edges, rows, vectors, floor, scores, weights, outputs)


def _backward(saved: Any, gradient: ByHead) -> tuple[Any, ...]:
    edges, rows, vectors, floor, scores, weights, outputs = saved
    by_rows, gains, by_bias = _through_means(edges, weights, rows, floor, outputs, gradient)
    by_scores = _through_softmax(edges, scores, weights, gains)
    return None, *_through_scores(rows, vectors, by_scores, by_rows), by_bias, None


attend_by_kernels.defvjp(_forward, _backward)


@sequential_vmap
@kernel
def _scores(rows: ByHead, vectors: Vectors) -> _Scores:
    def score(node: Array, scores: _Scores) -> _Scores:
        found = row_totals(lambda *given: row_at(*given[:2]) * given[2], rows, node, vectors)
        return _Scores(*(with_row(s, node, row) for s, row in zip(scores, found, strict=True)))

    blank = jnp.zeros(rows.shape[:2], rows.dtype)
    return jax.lax.fori_loop(0, len(rows), score, _Scores(blank, blank))


@sequential_vmap
@kernel
def _means(edges: Edges, weights: _Weights, rows: ByHead, bias: Bias, floor: Array) -> ByHead:
    def add(edge: Array, _: Array, sender: Array, summed: Array) -> Array:
        return summed + row_at(weights.edges, edge)[:, None] * row_at(rows, sender)

    def receive(node: Array, outputs: ByHead) -> ByHead:
        own = row_at(weights.own, node)[:, None] * row_at(rows, node) + bias
        mean = edges.fold(add, own, node)
        return with_row(outputs, node, jnp.where(mean < floor, floor, mean))

    return jax.lax.fori_loop(0, len(rows), receive, jnp.zeros_like(rows))


@sequential_vmap
@kernel
def _softmax(edges: Edges, scores: _Scores) -> _Weights:
    def highest(_: Array, receiver: Array, sender: Array, top: Array) -> Array:
        higher = jnp.maximum(row_at(top, receiver), row_at(scores.as_sender, sender))
        return with_row(top, receiver, higher)

    peak = nn.leaky_relu(edges.fold(highest, scores.as_sender) + scores.as_receiver, SLOPE)

    def shift(edge: Array, receiver: Array, sender: Array, shifted: Array) -> Array:
        below = nn.leaky_relu(scores.of_edge(receiver, sender), SLOPE) - row_at(peak, receiver)
        return with_row(shifted, edge, jnp.where(receiver == sender, -jnp.inf, below))

    blank = jnp.zeros((len(edges.senders), peak.shape[1]), peak.dtype)
    own = nn.leaky_relu(scores.as_sender + scores.as_receiver, SLOPE) - peak
    own, powers = stage(lambda *shifted: tuple(map(jnp.exp, shifted)))(
        own, edges.fold(shift, blank)
    )
    share = 1 / edges.fold(
        lambda edge, to, _, sums: added_to_row(sums, to, row_at(powers, edge)), own
    )

    def scale(edge: Array, receiver: Array, _: Array, powers: Array) -> Array:
        return with_row(powers, edge, row_at(powers, edge) * row_at(share, receiver))

    return _Weights(own * share, edges.fold(scale, powers))


@sequential_vmap
@kernel
def _through_means(
    edges: Edges, weights: _Weights, rows: ByHead, floor: Array, outputs: ByHead, gradient: ByHead
) -> tuple[ByHead, Gains, Bias]:
    @stage
    def passed(outputs: ByHead, gradient: ByHead, floor: Array, node: Array) -> Array:
        """Where the floor has hidden a mean, nothing is wanted of it."""
        return jnp.where(row_at(outputs, node) <= floor, 0, row_at(gradient, node))

    def above_own(wanted: Array, rows: ByHead, receiver: Array, sender: Array) -> Array:
        return wanted * (row_at(rows, sender) - row_at(rows, receiver))

    def receive(node: Array, slopes: tuple[Any, ...]) -> tuple[Any, ...]:
        by_rows, gains, by_bias = slopes
        wanted = passed(outputs, gradient, floor, node)

        def add(edge: Array, receiver: Array, sender: Array, slopes: tuple[Array, Array]) -> Any:
            return (
                added_to_row(slopes[0], sender, row_at(weights.edges, edge)[:, None] * wanted),
                with_row(slopes[1], edge, row_totals(above_own, wanted, rows, receiver, sender)),
            )

        by_rows = added_to_row(by_rows, node, row_at(weights.own, node)[:, None] * wanted)
        return *edges.fold(add, (by_rows, gains), node), by_bias + wanted

    blanks = jax.tree.map(jnp.zeros_like, (rows, weights.edges, rows[0]))
    return jax.lax.fori_loop(0, len(rows), receive, blanks)


@sequential_vmap
@kernel
def _through_scores(
    rows: ByHead, vectors: Vectors, by_scores: _Scores, by_rows: ByHead
) -> tuple[ByHead, Vectors]:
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
    return by_rows, jnp.stack(by_vectors)


@sequential_vmap
@kernel
def _through_softmax(edges: Edges, scores: _Scores, weights: _Weights, gains: Gains) -> _Scores:
    def weigh(edge: Array, receiver: Array, _: Array, sums: Array) -> Array:
        return added_to_row(sums, receiver, row_at(weights.edges, edge) * row_at(gains, edge))

    usual = edges.fold(weigh, jnp.zeros_like(weights.own))

    def by_score(weight: Array, above_usual: Array, score: Array) -> Array:
        return weight * above_usual * jnp.where(score >= 0, 1, SLOPE)

    def add(edge: Array, receiver: Array, sender: Array, slopes: _Scores) -> _Scores:
        above_usual = row_at(gains, edge) - row_at(usual, receiver)
        slope = by_score(row_at(weights.edges, edge), above_usual, scores.of_edge(receiver, sender))
        return _Scores(
            added_to_row(slopes.as_sender, sender, slope),
            added_to_row(slopes.as_receiver, receiver, slope),
        )

    own = by_score(weights.own, -usual, scores.as_sender + scores.as_receiver)
    return edges.fold(add, _Scores(own, own))
