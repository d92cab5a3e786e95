"""The GAP paper's split: uniform, unstratified, 75/10/15."""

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
    parts = [places == part for part in range(3)]
    for name, part in zip(("training", "validation", "test"), parts, strict=True):
        if (graph.labels[part] == UNLABELLED).all():
            raise InputError(f"a 75/10/15 split leaves {graph.name} no labelled {name} node")
    return parts
