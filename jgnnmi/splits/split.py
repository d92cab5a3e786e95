"""A split, and the graphs that it gives for training and for queries."""

import dataclasses

import numpy as np
import scipy.sparse

from jgnnmi.data.graph import Graph, adjacency_matrix

SETTINGS = ("inductive", "transductive")
EDGE_ACCESS = ("orig", "all_edges", "no_graph")


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """Who is a member, and the sampled edges among them, each once, by whole-graph index."""

    members: np.ndarray
    edges: np.ndarray

    @property
    def share(self) -> float:
        return float(self.members.mean())

    @property
    def mean_degree(self) -> float:
        return 2 * len(self.edges) / int(self.members.sum())


def induced_edges(graph: Graph, nodes: np.ndarray) -> np.ndarray:
    return graph.edges[nodes[graph.edges].all(axis=1)]


def training_view(
    graph: Graph, split: Split, setting: str
) -> tuple[np.ndarray, scipy.sparse.csr_array]:
    """The nodes that training may see, and the adjacency among them."""
    if setting == "transductive":
        return np.arange(graph.num_nodes), graph.adjacency
    nodes = np.flatnonzero(split.members)
    return nodes, adjacency_matrix(np.searchsorted(nodes, split.edges), len(nodes))


def query_adjacency(graph: Graph, split: Split, edge_access: str) -> scipy.sparse.csr_array:
    """The edges that the attacker's queries carry; the same in both settings."""
    if edge_access == "all_edges":
        return graph.adjacency
    if edge_access == "no_graph":
        return adjacency_matrix(graph.edges[:0], graph.num_nodes)
    edges = np.concatenate([split.edges, induced_edges(graph, ~split.members)])
    return adjacency_matrix(edges, graph.num_nodes)
