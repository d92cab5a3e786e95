"""The GAP paper's split of the labelled nodes: uniform, unstratified, 75/10/15."""

import numpy as np

from jgnnmi.data.graph import UNLABELLED, Graph
from jgnnmi.errors import InputError


def holdout_sizes(graph: Graph) -> tuple[int, int]:
    """The numbers of training and of validation nodes. The rest are for testing."""
    labelled = int(np.sum(graph.labels != UNLABELLED))
    if labelled < 10:
        raise InputError(
            f"a 75/10/15 split needs 10 labelled nodes, and {graph.name} has {labelled}"
        )
    return labelled * 3 // 4, labelled // 10


def holdout_split(rng: np.random.Generator, graph: Graph) -> list[np.ndarray]:
    """Masks of the training, validation and test nodes."""
    order = rng.permutation(np.flatnonzero(graph.labels != UNLABELLED))
    parts = np.split(order, np.cumsum(holdout_sizes(graph)))
    return [np.bincount(part, minlength=graph.num_nodes).astype(bool) for part in parts]
