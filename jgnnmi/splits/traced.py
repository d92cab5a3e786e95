"""The study's splits and graphs as pure functions of fixed shapes."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Int

from jgnnmi.errors import InputError, known_name
from jgnnmi.nn.edges import EdgeWeights, with_edge_mask
from jgnnmi.options import is_traced, number, whole
from jgnnmi.splits.split import EDGE_ACCESS


class SplitMasks(NamedTuple):
    """Who is in a training graph, as a pytree of fixed shapes.

    Attributes:
        members: A mask of the graph's nodes.
        edges: A mask of its `senders`: those of the members' edges that the training sees.
    """

    members: Bool[Array, "nodes"]
    edges: Bool[Array, "edges"]

    @classmethod
    def induced(cls, graph: jraph.GraphsTuple, members: ArrayLike) -> "SplitMasks":
        """These members, with every edge between two of them."""
        members = jnp.asarray(members)
        if members.dtype != bool or members.shape != graph.nodes.shape[:1]:
            raise InputError(f"members must be a Boolean mask of the {graph.nodes.shape[0]} nodes")
        ends = (members.at[e].get(mode="fill", fill_value=False) for e in _ends(graph))
        return cls(members, jnp.logical_and(*ends))


def random_members(key: Array, num_nodes: int, count: ArrayLike) -> Bool[Array, "num_nodes"]:
    """A uniform mask with exactly `count` members. The count may be traced."""
    check_count(count, num_nodes)
    return jax.random.permutation(key, num_nodes) < count


def random_split(key: Array, graph: jraph.GraphsTuple, count: ArrayLike) -> SplitMasks:
    """The `random` sampler: `count` uniform members, with the graph that they induce.

    Examples:
        >>> graph = jgnnmi.nn.to_jraph(jgnnmi.generate(jgnnmi.DemoConfig(nodes=200)))
        >>> int(random_split(jax.random.key(0), graph, 50).members.sum())
        50
    """
    return SplitMasks.induced(graph, random_members(key, graph.nodes.shape[0], count))


def check_count(count: ArrayLike, nodes: int) -> None:
    """A fraction in place of a count would silently give one member."""
    if jnp.result_type(count).kind not in "iu":
        raise InputError("count must be a whole number of members, not a fraction")
    if not is_traced(count):
        whole(0, nodes)("count", int(np.asarray(count)))


def training_graph(graph: jraph.GraphsTuple, split: SplitMasks) -> jraph.GraphsTuple:
    """What an inductive training sees of a graph, in the same shapes.

    Non-members keep their rows, with features of zero, so a layer that mixes all rows, such as
    batch norm, still counts them. Each edge that is left out becomes a loop on a non-member. Set
    their labels to -1 as well.
    """
    if not isinstance(graph.nodes, np.ndarray | jax.Array):
        raise InputError("an ordinary graph is needed, such as to_jraph(graph) gives")
    members, kept = jnp.asarray(split.members), split.edges
    senders, receivers = _ends(graph)
    # With no non-member it is past the last node, where the layers drop it.
    any_outside = jnp.argmin(jnp.append(members, False))
    outside = jnp.where(members[receivers], any_outside, receivers)
    outside = jnp.where(members[senders], outside, senders)

    def blanked(rows: Any, mask: Array) -> Array:
        return jnp.where(jnp.expand_dims(mask, range(1, rows.ndim)), rows, 0)

    has_data = isinstance(graph.edges, np.ndarray | jax.Array | dict | EdgeWeights)
    return graph._replace(
        nodes=blanked(graph.nodes, members),
        edges=jax.tree.map(lambda rows: blanked(rows, kept), graph.edges) if has_data else None,
        senders=jnp.where(kept, senders, outside),
        receivers=jnp.where(kept, receivers, outside),
    )


def induced_subgraph(graph: jraph.GraphsTuple, members: Bool[Array, "nodes"]) -> jraph.GraphsTuple:
    """The `training_graph` of these members, with every edge between two of them."""
    return training_graph(graph, SplitMasks.induced(graph, members))


def query_graph(graph: jraph.GraphsTuple, split: SplitMasks, edge_access: str) -> jraph.GraphsTuple:
    """All the nodes, with the edges that the attacker's query carries, as `with_edge_mask` gives.

    Args:
        graph: The whole graph.
        split: The target's.
        edge_access: `orig` is the training graph beside the graph that the non-members induce,
            `all_edges` the whole graph, and `no_graph` has no edge.
    """
    edge_access = known_name("edge access", edge_access, EDGE_ACCESS)
    if edge_access == "orig":
        return with_edge_mask(graph, split.edges | SplitMasks.induced(graph, ~split.members).edges)
    return with_edge_mask(graph, jnp.full(graph.senders.shape, edge_access == "all_edges"))


def attacker_split(
    key: Array, members: Bool[Array, "nodes"], scored_share: float = 0.2
) -> tuple[Int[Array, "known"], Int[Array, "scored"]]:
    """The rows whose membership an attacker is told, and the others, on which it is scored.

    It is stratified: both parts have the whole's share of members, to the nearest node. Their
    lengths depend on `scored_share` alone. If some nodes have no label, split `members[labelled]`.
    """
    members = jnp.asarray(members)
    if members.dtype != bool or members.ndim != 1:
        raise InputError("members must be a Boolean mask with one axis")
    share = number(lambda share: 0 < share < 1, "above 0 and below 1")("scored_share", scored_share)
    scored = math.ceil(share * len(members))
    order = jax.random.permutation(key, len(members))
    is_member, due = members[order], jnp.rint(scored * members.mean()).astype(jnp.int32)
    is_scored = jnp.where(
        is_member, is_member.cumsum() <= due, (~is_member).cumsum() <= scored - due
    )
    order = order[jnp.argsort(is_scored)]
    return order[:-scored], order[-scored:]


def _ends(graph: jraph.GraphsTuple) -> tuple[Array, Array]:
    return jnp.asarray(graph.senders), jnp.asarray(graph.receivers)
