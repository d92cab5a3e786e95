"""A split, and the graphs that it gives for training and for queries."""

import dataclasses
import functools
import hashlib
from typing import Any

import numpy as np
import scipy.sparse

from jgnnmi.data.graph import Graph, adjacency_matrix
from jgnnmi.errors import InputError

SETTINGS = ("inductive", "transductive")
EDGE_ACCESS = ("orig", "all_edges", "no_graph")


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """Who is in a training graph.

    Attributes:
        members: A Boolean mask of the whole graph's nodes.
        edges: Pairs of members, as rows of `Graph.edges`: all that they have, or some.
        compared: The nodes that an attacker is to tell apart, where that is not all of them.
        deleted: Those of the members that the model is to unlearn afterwards, if any.
    """

    members: np.ndarray
    edges: np.ndarray
    compared: np.ndarray | None = None
    deleted: np.ndarray | None = None

    @classmethod
    def induced(cls, graph: Graph, members: np.ndarray) -> "Split":
        """These members, with every edge between two of them."""
        return cls(members, induced_edges(graph, members))

    @property
    def share(self) -> float:
        return float(self.members.mean())

    @property
    def mean_degree(self) -> float:
        return 2 * len(self.edges) / int(self.members.sum())


@dataclasses.dataclass(frozen=True, eq=False)
class QueryGraph:
    """The edges of one query, over all the nodes. Queries that ask the same are equal.

    Attributes:
        adjacency: Row i lists the nodes that send to node i, as in `Graph.adjacency`.
        kept_features: A mask of the features. The others are zero for every node in this query.
        features: Asked about in place of the graph's own: an array of the same shape.
        repeat: Tells it from otherwise equal queries, so that a noisy model draws new noise for
            it, and is charged again.
        earlier: Whether it is put to the model from before a deletion.
        shown: If these edges are the secret, the query graph that attacks see in its place.
    """

    adjacency: scipy.sparse.csr_array
    _: dataclasses.KW_ONLY
    kept_features: np.ndarray | None = None
    features: np.ndarray | None = None
    repeat: int = 0
    earlier: bool = False
    shown: "QueryGraph | None" = None

    @property
    def edges_alone(self) -> "QueryGraph":
        is_plain = self.kept_features is None and self.features is None and not self.repeat
        return self if is_plain and not self.earlier else QueryGraph(self.adjacency)

    @property
    def degrees(self) -> np.ndarray:
        return np.diff(self.adjacency.indptr)

    @functools.cached_property
    def digest(self) -> str:
        parts = np.concatenate([self.adjacency.indptr, self.adjacency.indices], dtype="<i8")
        digest = hashlib.sha256(parts.data)
        if self.earlier:
            digest.update(b"earlier")
        if self.repeat:
            digest.update(f"repeat {self.repeat}".encode())
        if self.kept_features is not None:
            digest.update(b"features" + np.asarray(self.kept_features, bool).tobytes())
        if self.features is not None:
            digest.update(b"rows" + np.asarray(self.features, "<f4").tobytes())
        return digest.hexdigest()

    def without_edges(self) -> "QueryGraph":
        return self.keeping(np.zeros(self.adjacency.nnz, bool))

    def induced(self, nodes: np.ndarray) -> "QueryGraph":
        """The query with only the edges among `nodes`, which is a mask."""
        return self.keeping(np.repeat(nodes, self.degrees) & nodes[self.adjacency.indices])

    def keeping(self, entries: np.ndarray) -> "QueryGraph":
        """The query with only some entries of `adjacency`, given as a mask."""
        whole = self.adjacency
        starts = np.concatenate([[0], np.cumsum(entries)])[whole.indptr]
        parts = whole.data[entries], whole.indices[entries], starts.astype(whole.indptr.dtype)
        return QueryGraph(scipy.sparse.csr_array(parts, shape=whole.shape))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, QueryGraph) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)


def checked_mask(kept_features: Any, graph: Graph) -> np.ndarray:
    if np.shape(kept_features) != graph.features.shape[1:]:
        raise InputError(f"kept_features must be a mask of the {graph.features.shape[1]} features")
    return np.asarray(kept_features, bool)


def checked_features(query: QueryGraph, graph: Graph) -> np.ndarray | None:
    """A copy of the features that a query has in place of the graph's, if it has any."""
    if query.features is None:
        return None
    features = np.array(query.features, np.float32)
    if features.shape != graph.features.shape or not np.isfinite(features).all():
        raise InputError(f"a query's features must be finite, and of shape {graph.features.shape}")
    return features


def induced_edges(graph: Graph, nodes: np.ndarray) -> np.ndarray:
    return graph.edges[nodes[graph.edges].all(axis=1)]


def orig_edges(graph: Graph, split: Split) -> np.ndarray:
    return np.concatenate([split.edges, induced_edges(graph, ~split.members)])


def training_view(
    graph: Graph, split: Split, setting: str
) -> tuple[np.ndarray, scipy.sparse.csr_array]:
    """The nodes that training may see, and the adjacency among them."""
    if setting == "transductive":
        return np.arange(graph.num_nodes), graph.adjacency
    nodes = np.flatnonzero(split.members)
    return nodes, adjacency_matrix(np.searchsorted(nodes, split.edges), len(nodes))


def query_graph(graph: Graph, split: Split, edge_access: str) -> QueryGraph:
    """The edges that the attacker's queries carry; the same in both settings."""
    if edge_access == "all_edges":
        return QueryGraph(graph.adjacency)
    edges = orig_edges(graph, split) if edge_access == "orig" else graph.edges[:0]
    return QueryGraph(adjacency_matrix(edges, graph.num_nodes))
