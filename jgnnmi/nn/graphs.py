"""From host arrays to the padded jraph graphs that the layers read."""

import dataclasses
import itertools
import math
from collections.abc import Iterable
from typing import Any

import jax
import jraph
import numpy as np
import scipy.sparse

from jgnnmi._cpu.csr import csr_index
from jgnnmi._cpu.switch import kernels_on
from jgnnmi._cpu.tiles import TiledMatrix, tile_count, tiled, untiled
from jgnnmi.data.graph import Features, Graph
from jgnnmi.data.notes import LoadingNotes
from jgnnmi.devices import accelerated
from jgnnmi.errors import InputError, known_name
from jgnnmi.memory import check_room
from jgnnmi.nn.edges import IndexedGraph
from jgnnmi.nn.sparse import DENSE_ON_ACCELERATOR, SparseMatrix

BACKENDS = ("jraph", "csr")

_DENSE_FROM = 0.2  # the share of non-zero features from which a CPU's dense product is faster
_LARGEST_PADDING = 2**16
_ALIGNMENT = 64


@dataclasses.dataclass(frozen=True)
class Layout:
    """The static shapes of a graph on the device. Graphs of one layout share a compilation.

    Attributes:
        nodes: Rows. If edges are padded, the last one is spare: padding edges are its loops.
        edges: Directed edges.
        feature_room: For non-zero features, in tiles under `csr`; None keeps the features dense.
        csr: Whether products use the CSR kernel.
    """

    nodes: int
    edges: int
    feature_room: int | None
    csr: bool


def to_jraph(graph: Graph, backend: str = "jraph") -> jraph.GraphsTuple:
    """The graph as an ordinary `GraphsTuple`: dense `nodes`, and both directions of each edge.

    Args:
        graph: Its labels stay in `graph.labels`.
        backend: `csr` asks for a form that is much faster on a CPU, and is the ordinary one where
            the kernels are off. Only our layers can read its `nodes` and `edges`, and it refuses
            a gradient by the features.

    Examples:
        >>> to_jraph(jgnnmi.generate(jgnnmi.DemoConfig(nodes=200, features=60))).nodes.shape
        (200, 60)
    """
    csr = known_name("backend", backend, BACKENDS) == "csr" and kernels_on()
    room = shared_layout([(graph.features, graph.adjacency)]).feature_room if csr else None
    exact = Layout(graph.num_nodes, graph.adjacency.nnz, room, csr)
    return jax.device_put(pad_graph(graph.features, graph.adjacency, exact))


def from_jraph(graph: jraph.GraphsTuple, labels: Any) -> Graph:
    """One graph without padding, whose `nodes` are its features. It undoes `to_jraph`."""
    if np.size(graph.n_node) != 1:
        raise InputError("one graph is needed; use jraph's unbatch or unpad_with_graphs first")
    notes = LoadingNotes()
    if not isinstance(graph.edges, SparseMatrix | None):
        notes.warn("weights and other data of edges are ignored")
    features = untiled(graph.nodes) if isinstance(graph.nodes, TiledMatrix) else graph.nodes
    edges = np.transpose([graph.senders, graph.receivers])
    return notes.added_to(Graph(features=features, labels=labels, edges=edges))


def shared_layout(
    graphs: Iterable[tuple[Features, scipy.sparse.csr_array]], dense_features: bool = False
) -> Layout:
    """One layout with room for each pair of features and adjacency."""
    csr = kernels_on()
    dense_from = _DENSE_FROM if csr else DENSE_ON_ACCELERATOR * accelerated()

    def sizes(features: Features, adjacency: scipy.sparse.csr_array) -> tuple[int, ...]:
        entries = _count_nonzero(features)
        sparse = not dense_features and entries < dense_from * math.prod(features.shape)
        room = round_up(tile_count(scipy.sparse.csr_array(features))) if sparse and csr else entries
        return not sparse, features.shape[0], adjacency.nnz, room

    dense, nodes, edges, room = map(max, zip(*itertools.starmap(sizes, graphs), strict=True))
    return Layout(
        nodes=nodes + 1,
        # A CPU skips padding, so sparse graphs of one size may as well share a shape.
        edges=round_up(edges if accelerated() else max(edges, 4 * nodes)),
        feature_room=None if dense else room,
        csr=csr,
    )


def round_up(count: int) -> int:
    step = min(1 << max(count - 1, 1).bit_length(), _LARGEST_PADDING)
    return max(1, -(-count // step)) * step


def pad_graph(
    features: Features, adjacency: scipy.sparse.csr_array, layout: Layout
) -> jraph.GraphsTuple:
    """A graph of NumPy arrays. Row i of `adjacency` lists the nodes that send to node i."""
    return pad_edges(adjacency, layout)._replace(nodes=pad_features(features, layout))


def pad_edges(adjacency: scipy.sparse.csr_array, layout: Layout) -> jraph.GraphsTuple:
    """As `pad_graph`, without features: one feature matrix serves every query graph."""
    matrix = _pad_sparse(adjacency, (layout.nodes, layout.nodes), layout.edges, layout.csr)
    counts = np.array([[adjacency.shape[0], adjacency.nnz], [layout.nodes, layout.edges]], np.int32)
    counts[1] -= counts[0]
    n_node, n_edge = counts[: 1 + counts[1].any()].T  # padding is a second graph, as in jraph
    return (IndexedGraph if layout.csr else jraph.GraphsTuple)(
        nodes=None,
        edges=matrix if layout.csr else None,
        senders=matrix.columns,
        receivers=matrix.rows,
        globals=None,
        n_node=n_node,
        n_edge=n_edge,
    )


def with_edge_room(graph: jraph.GraphsTuple, room: int) -> jraph.GraphsTuple:
    """What `pad_edges` gave, with more padding."""
    (nodes, spare), count = graph.n_node, graph.n_edge[0]
    entries = np.ones(count, np.float32), (graph.receivers[:count], graph.senders[:count])
    layout = Layout(int(nodes + spare), room, None, isinstance(graph, IndexedGraph))
    return pad_edges(scipy.sparse.csr_array(entries, shape=(nodes, nodes)), layout)


def pad_features(features: Features, layout: Layout) -> np.ndarray | TiledMatrix | SparseMatrix:
    if layout.feature_room is None:
        check_room(4.0 * layout.nodes * features.shape[1], "the features as a dense array")
        dense = features if isinstance(features, np.ndarray) else features.toarray()
        return pad_rows(dense, layout.nodes)
    shape = (layout.nodes, features.shape[1])
    if layout.csr:
        return tiled(scipy.sparse.csr_array(features), shape, layout.feature_room)
    return _pad_sparse(scipy.sparse.csr_array(features), shape, layout.feature_room, csr=False)


def pad_rows(array: np.ndarray, rows: int, fill: float = 0) -> Any:
    """A new array, so aligned that JAX on a CPU takes it over without a copy."""
    shape = (rows, *array.shape[1:])
    size = math.prod(shape) * array.itemsize
    room = np.empty(size + _ALIGNMENT, np.uint8)
    padded = room[-room.ctypes.data % _ALIGNMENT :][:size].view(array.dtype).reshape(shape)
    padded[: len(array)], padded[len(array) :] = array, fill
    return padded


def _count_nonzero(features: Features) -> int:
    return int(np.count_nonzero(features) if isinstance(features, np.ndarray) else features.nnz)


def _pad_sparse(
    matrix: scipy.sparse.csr_array, shape: tuple[int, int], entries: int, csr: bool
) -> SparseMatrix:
    """Padding entries are zeros in the last row and column."""

    def indices(array: np.ndarray, length: int, fill: int) -> Any:
        return pad_rows(array.astype(np.int32, copy=False), length, fill)

    row_of_entry = np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))
    rows = indices(row_of_entry, entries, shape[0] - 1)
    columns = indices(matrix.indices, entries, shape[1] - 1)
    values = pad_rows(matrix.data.astype(np.float32, copy=False), entries)
    index = csr_index(matrix, shape, values, indices) if csr else None
    return SparseMatrix(rows, columns, values, shape, index)
