"""Many small graphs, such as molecules, each with one class."""

import dataclasses
from typing import Any

import numpy as np
import scipy.sparse

from jgnnmi.data.graph import Graph, as_dense, checked_features, fingerprint, whole_numbers
from jgnnmi.errors import InputError

_ROUNDS, _MOST_PATTERNS, _MOST_KINDS = 3, 2048, 256


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GraphSet(Graph):
    """Graphs to classify. Make one with `GraphSet.of`, `load` or `from_pyg`.

    It is a `Graph` with a node for each of its graphs, and no edge. So labels, ids, members and
    outputs have a row a graph. Its `features` count each graph's commonest small patterns. Attacks
    read those to tell which graphs are alike, and the models never do.

    Attributes:
        union: All the graphs as one, with their nodes in the order of the graphs.
        sizes: How many nodes each graph has.
    """

    union: Graph
    sizes: np.ndarray

    _tasks = ("graph_classification",)

    @classmethod
    def of(
        cls, *, features: Any, edges: Any, graph_of_node: Any, labels: Any, **others: Any
    ) -> "GraphSet":
        """From all the graphs' nodes and edges together. A graph may have no node.

        Args:
            features: A row for each node.
            edges: Pairs of those rows, of shape (edges, 2).
            graph_of_node: For each node, its graph, counted from 0.
            labels: A class for each graph, or -1.
            **others: Further fields of a `Graph`, such as `ids` and `class_names`.

        Examples:
            >>> parts = {"features": np.eye(3), "edges": [[1, 2]], "graph_of_node": [0, 1, 1]}
            >>> GraphSet.of(**parts, labels=[0, 1]).sizes.tolist()
            [1, 2]
        """
        features, owners = checked_features(features), whole_numbers("graph_of_node", graph_of_node)
        nodes, count = features.shape[0], len(labels)
        if owners.shape != (nodes,) or owners.min() < 0 or owners.max() >= count:
            raise InputError(
                f"each of the {nodes:,} nodes needs a graph, and there are labels for {count:,}"
            )
        union = Graph(features=features, labels=np.zeros(nodes), edges=edges)
        owners = owners.astype(np.int64)
        if len(across := union.edges[np.not_equal(*owners[union.edges].T)]):
            raise InputError(f"an edge joins nodes {across[0].tolist()}, which are of two graphs")
        if (np.diff(owners) < 0).any():
            order = np.argsort(owners, kind="stable")
            moved = np.argsort(order)[union.edges]
            union = Graph(features=features[order], labels=union.labels, edges=moved)
        sizes = np.bincount(owners, minlength=count)
        patterns, none = _pattern_counts(union, sizes), np.empty((0, 2), int)
        return cls(features=patterns, labels=labels, edges=none, union=union, sizes=sizes, **others)

    def _described(self, usual: dict[str, Any]) -> dict[str, Any]:
        own = {name: usual[name] for name in ("dataset", "synthetic", "classes", "unlabelled")}
        counts = {
            "graphs": self.num_nodes,
            "nodes": self.union.num_nodes,
            "edges": len(self.union.edges),
        }
        return (
            own | counts | {"features": self.union.features.shape[1], "largest": self.sizes.max()}
        )

    def _further_content(self) -> tuple[Any, ...]:
        return np.frombuffer(bytes.fromhex(fingerprint(self.union)), np.uint8), self.sizes

    def __repr__(self) -> str:
        return (
            f"GraphSet({self.name}: {self.num_nodes} graphs, {self.union.num_nodes} nodes, "
            f"{len(self.union.edges)} edges, {self.num_classes} classes)"
        )


def _pattern_counts(union: Graph, sizes: np.ndarray) -> scipy.sparse.csr_array:
    """The logarithms of Weisfeiler and Lehman's subtree counts (Shervashidze et al. 2011)."""
    adjacency, owners = union.adjacency.astype(np.uint64), np.repeat(np.arange(len(sizes)), sizes)
    probe = np.random.default_rng(0).normal(size=union.features.shape[1])
    kinds, colours = np.unique((union.features @ probe).round(5), return_inverse=True)
    if len(kinds) > _MOST_KINDS:  # continuous features, so only the shape is counted
        colours = np.zeros_like(colours)
    rounds = [_scrambled(colours.astype(np.uint64))]
    for _ in range(_ROUNDS):
        rounds.append(_scrambled(_scrambled(rounds[-1]) + adjacency @ rounds[-1]))
    _, patterns = np.unique(rounds, return_inverse=True)
    places = np.tile(owners, len(rounds)), patterns.ravel()
    shape = len(sizes), patterns.max() + 1
    counts = scipy.sparse.csr_array((np.ones(patterns.size, np.float32), places), shape)
    commonest = np.argsort(-np.bincount(counts.indices), kind="stable")[:_MOST_PATTERNS]
    counts = counts[:, commonest].log1p()
    if len(kinds) <= _MOST_KINDS:
        return counts
    shares = 1 / sizes[owners], (owners, np.arange(len(owners)))
    means = as_dense(scipy.sparse.csr_array(shares, (len(sizes), len(owners))) @ union.features)
    return scipy.sparse.hstack([counts, scipy.sparse.csr_array(means)], "csr")


def _scrambled(codes: np.ndarray) -> np.ndarray:
    """A hash of each code, so that a sum of hashes tells one set of neighbours from another."""
    for odd in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
        codes = (codes + np.uint64(1)) * np.uint64(odd)
        codes ^= codes >> np.uint64(31)
    return codes
