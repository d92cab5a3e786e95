"""Batches of small graphs, gathered on the device into jraph graphs of one fixed shape."""

from typing import Any

import jax.numpy as jnp
import jraph
import numpy as np
import scipy.sparse
from flax import struct
from jaxtyping import Array, Float, Int

from jgnnmi._cpu.csr import CsrIndex
from jgnnmi._cpu.switch import kernels_on
from jgnnmi.data.graph import Graph, as_dense
from jgnnmi.memory import check_room
from jgnnmi.nn.edges import IndexedGraph
from jgnnmi.nn.graphs import pad_rows
from jgnnmi.nn.sparse import SparseMatrix


@struct.dataclass
class PackedGraphs:
    """Many graphs end to end, and a last, empty one, which stands for none.

    Attributes:
        features: A row a node, and a last row of zeros.
        degrees: Likewise.
        senders: For each directed edge, sorted by receiver; then a spare edge.
        receivers: Likewise.
        reverses: Likewise, the place of the edge that goes the other way.
        counts: A row of each graph's nodes, and one of its directed edges.
        starts: Likewise, where those begin.
        largest: The most nodes, and directed edges, of one graph.
    """

    features: Float[Array, "nodes+1 features"]
    degrees: Int[Array, "nodes+1"]
    senders: Int[Array, "edges+1"]
    receivers: Int[Array, "edges+1"]
    reverses: Int[Array, "edges+1"]
    counts: Int[Array, "2 graphs+1"]
    starts: Int[Array, "2 graphs+1"]
    largest: tuple[int, int] = struct.field(pytree_node=False)

    @property
    def shape(self) -> tuple[int, int]:
        """Its graphs, with the empty one, and a node's features."""
        return self.counts.shape[1], self.features.shape[1]

    def room_for(self, graphs: int) -> tuple[int, int]:
        """Nodes and edges that hold so many graphs of the mean size, or the largest alone."""
        share, totals = min(graphs / (self.shape[0] - 1), 1), (self.degrees, self.senders)
        nodes, edges = (
            max(int(np.ceil(share * (len(total) - 1))), most) + 1
            for total, most in zip(totals, self.largest, strict=True)
        )
        return nodes, edges

    def batch(self, graphs: Int[Array, "graphs"], room: tuple[int, int]) -> jraph.GraphsTuple:
        """These graphs and one of padding, as a pure function. They must leave a node of `room`."""
        counts, spare = jnp.asarray(self.counts)[:, graphs], room[0] - 1
        ends = jnp.cumsum(counts, axis=1)
        padded = jnp.c_[counts, jnp.array(room) - ends[:, -1]].astype(jnp.int32)
        # How far each graph's nodes, and its edges, move from their packed places.
        shifts = jnp.pad(ends - counts - jnp.asarray(self.starts)[:, graphs], ((0, 0), (0, 1)))
        of_node, of_edge = (owners(padded[side], room[side]) for side in (0, 1))
        is_node, is_edge = of_node < len(graphs), of_edge < len(graphs)
        nodes = jnp.where(is_node, jnp.arange(room[0]) - shifts[0, of_node], -1)
        edges = jnp.where(is_edge, jnp.arange(room[1]) - shifts[1, of_edge], -1)

        def moved(packed: Any, side: int, padding: int) -> Array:
            places = jnp.asarray(packed)[edges] + shifts[side, of_edge]
            return jnp.where(is_edge, places, padding).astype(jnp.int32)

        senders, receivers = moved(self.senders, 0, spare), moved(self.receivers, 0, spare)
        parts = jnp.asarray(self.features)[nodes], None, receivers, senders, None, *padded
        if not kernels_on():
            return jraph.GraphsTuple(*parts)
        starts = jnp.pad(jnp.cumsum(jnp.asarray(self.degrees)[nodes]), (1, 0)).astype(jnp.int32)
        values = is_edge.astype(jnp.float32)
        index = CsrIndex(starts, starts, moved(self.reverses, 1, room[1] - 1), senders, values)
        matrix = SparseMatrix(receivers, senders, values, (room[0], room[0]), index)
        return IndexedGraph(parts[0], matrix, *parts[2:])


def owners(counts: Array, total: int) -> Array:
    """For each node or edge of a batch, its graph."""
    return jnp.repeat(jnp.arange(len(counts)), counts, total_repeat_length=total)


def packed(union: Graph, sizes: np.ndarray) -> PackedGraphs:
    """`union` has the graphs' nodes in order, and `sizes` how many each has."""
    check_room(4.0 * union.num_nodes * union.features.shape[1], "the graphs' features")
    adjacency, first_nodes = union.adjacency, np.r_[0, np.cumsum(sizes)]
    degrees, starts = (
        np.diff(adjacency.indptr),
        np.array([first_nodes, adjacency.indptr[first_nodes]]),
    )
    numbered = np.arange(adjacency.nnz), adjacency.indices, adjacency.indptr
    reverses = scipy.sparse.csr_array(numbered, adjacency.shape).tocsc().data
    receivers, counts = (
        np.repeat(np.arange(len(degrees)), degrees),
        np.pad(np.diff(starts), ((0, 0), (0, 1))),
    )

    def with_spare(values: np.ndarray) -> Any:
        return np.append(values, 0).astype(np.int32)

    return PackedGraphs(
        pad_rows(as_dense(union.features), union.num_nodes + 1),
        *map(with_spare, (degrees, adjacency.indices, receivers, reverses)),
        counts.astype(np.int32),  # type: ignore[call-arg]
        starts.astype(np.int32),
        tuple(counts.max(axis=1).tolist()),
    )
