"""A graph's edges as the layers read them: masked, weighted, or indexed for the CPU kernels."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import jraph
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jgnnmi.errors import InputError
from jgnnmi.nn.sparse import SparseMatrix
from jgnnmi.options import is_traced


class IndexedGraph(jraph.GraphsTuple):
    """A graph whose `edges` index its senders and receivers. Replacing those drops the index."""

    __slots__ = ()

    def _replace(self, **changes: Any) -> jraph.GraphsTuple:
        fields = self._asdict() | changes
        if all(fields[name] is getattr(self, name) for name in ("senders", "receivers", "edges")):
            return IndexedGraph(**fields)
        return jraph.GraphsTuple(**fields | {"edges": None} | changes)


class EdgeWeights(NamedTuple):
    """Marks a graph's `edges` as weights. Our layers ignore any other data of edges."""

    values: Float[Array, "edges"]


def with_edge_mask(graph: jraph.GraphsTuple, kept: ArrayLike) -> jraph.GraphsTuple:
    """The graph with only some of its edges, in the same shapes. It is pure.

    The others then lead past the last node, so our layers and jraph's segment sums drop them.

    Args:
        graph: As `to_jraph` gives it.
        kept: A Boolean for each of its `senders`.

    Examples:
        >>> graph = jgnnmi.nn.to_jraph(jgnnmi.generate(jgnnmi.DemoConfig(nodes=200)))
        >>> upward = with_edge_mask(graph, graph.senders < graph.receivers)
        >>> float((upward.senders < 200).mean())
        0.5
    """
    kept = jnp.asarray(kept)
    if kept.dtype != bool or kept.shape != graph.senders.shape:
        raise InputError(f"the mask must have a Boolean for each of {len(graph.senders)} edges")
    senders, receivers = (
        jnp.where(kept, ends, graph.nodes.shape[0]) for ends in (graph.senders, graph.receivers)
    )
    return graph._replace(senders=senders, receivers=receivers)


def with_edge_weights(graph: jraph.GraphsTuple, weights: ArrayLike) -> jraph.GraphsTuple:
    """The graph with a weight on each edge, which our layers read. It is pure and differentiable.

    `GCNConv` normalises by weighted degrees, `SAGEConv` takes a weighted mean, and `GATConv`
    multiplies an edge's attention by its weight before normalising. A weight of 0 removes an edge,
    and a node's own loop weighs 1. A layer of your own finds them in `graph.edges.values`.

    Args:
        graph: As `to_jraph` gives it.
        weights: A number, 0 or more, for each of its `senders`.
    """
    if np.shape(weights) != graph.senders.shape:
        raise InputError(f"weights must have a number for each of {len(graph.senders)} edges")
    if not (is_traced(weights) or (np.isfinite(weights) & (np.asarray(weights) >= 0)).all()):
        raise InputError("weights of edges must be finite, and 0 or more")
    values = jnp.asarray(weights, jnp.float32)
    # Traced weights cannot be refused, and must not give a plausible answer.
    return graph._replace(edges=EdgeWeights(jnp.where(values >= 0, values, jnp.nan)))


def adjacency_of(graph: jraph.GraphsTuple) -> SparseMatrix:
    """The matrix whose product sums, at each receiver, the rows of its senders."""
    if isinstance(graph, IndexedGraph):
        return graph.edges
    nodes = graph.nodes.shape[0]
    receivers, senders = jnp.asarray(graph.receivers), jnp.asarray(graph.senders)
    if isinstance(graph.edges, EdgeWeights):
        return SparseMatrix(receivers, senders, graph.edges.values, (nodes, nodes))
    # Padding repeats one loop, and a GPU adds to one row in turn. So the last stands for them all.
    repeats = (receivers == senders) & (receivers == receivers[-1:]) & (senders == senders[-1:])
    is_last = jnp.arange(len(senders)) == len(senders) - 1
    values = jnp.where(repeats, is_last * repeats.sum(dtype=jnp.float32), 1)
    rows, columns = (jnp.where(repeats & ~is_last, nodes, ends) for ends in (receivers, senders))
    return SparseMatrix(rows, columns, values, (nodes, nodes))
