"""The random split and the induced subgraph, as pure functions of fixed shapes."""

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool

from jgnnmi.errors import InputError


def random_members(key: Array, num_nodes: int, count: ArrayLike) -> Bool[Array, "num_nodes"]:
    """A uniform mask with exactly `count` members. The count may be traced."""
    return jax.random.permutation(key, num_nodes) < count


def induced_subgraph(graph: jraph.GraphsTuple, members: Bool[Array, "nodes"]) -> jraph.GraphsTuple:
    """What an inductive training sees of a graph, in the same shapes.

    Non-members keep their rows, with features of zero, so a layer that mixes all rows, such as
    batch norm, still counts them. Each edge that touches one becomes a loop on it. Set their labels
    to -1 as well.
    """
    if not all(
        isinstance(part, np.ndarray | jax.Array | None) for part in (graph.nodes, graph.edges)
    ):
        raise InputError('an ordinary graph is needed, such as to_jraph(graph, "jraph") gives')
    members = jnp.asarray(members)
    if members.dtype != bool or members.shape != graph.nodes.shape[:1]:
        raise InputError(f"members must be a Boolean mask of the {len(graph.nodes)} nodes")
    outside = jnp.where(members[graph.senders], graph.receivers, graph.senders)
    kept = members[graph.senders] & members[graph.receivers]

    def blanked(rows: Array, mask: Array) -> Array:
        return jnp.where(jnp.expand_dims(mask, range(1, rows.ndim)), rows, 0)

    return graph._replace(
        nodes=blanked(graph.nodes, members),
        edges=None if graph.edges is None else blanked(graph.edges, kept),
        senders=jnp.where(kept, graph.senders, outside),
        receivers=jnp.where(kept, graph.receivers, outside),
    )
