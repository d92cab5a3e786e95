"""The GAP paper's split: uniform, unstratified, 75/10/15. Or a graph's own."""

import numpy as np

from jgnnmi.data.graph import UNLABELLED, Graph
from jgnnmi.errors import InputError


def holdout_sizes(num_nodes: int) -> tuple[int, int]:
    """The numbers of training and of validation nodes. The rest are for testing."""
    return num_nodes * 3 // 4, num_nodes // 10


def holdout_split(rng: np.random.Generator, graph: Graph) -> list[np.ndarray]:
    """Masks of the training, validation and test nodes.

    Unlabelled nodes take places too. Otherwise one node's label would move others between the
    parts, and no node-level guarantee would hold.
    """
    places = np.searchsorted(
        np.cumsum(holdout_sizes(graph.num_nodes)), rng.permutation(graph.num_nodes), side="right"
    )
    return _labelled([places == part for part in range(3)], graph, "a 75/10/15 split")


def standard_split(graph: Graph) -> list[np.ndarray]:
    if graph.parts is None:
        raise InputError(f"{graph.name} has no split of its own; in a table, name its split_column")
    if np.sum(graph.parts, axis=0).max() > 1:
        raise InputError(f"the split of {graph.name} has a node in two of its parts")
    return _labelled(list(graph.parts), graph, "its own split")


def _labelled(parts: list[np.ndarray], graph: Graph, what: str) -> list[np.ndarray]:
    for name, part in zip(("training", "validation", "test"), parts, strict=True):
        if (graph.labels[part] == UNLABELLED).all():
            raise InputError(f"{what} leaves {graph.name} no labelled {name} node")
    return parts
