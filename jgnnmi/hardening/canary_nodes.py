"""Canary nodes: some nodes made unusual, since an average hides the most exposed members.

After Aerni, Zhang and Tramer (arXiv 2404.17399). They join a split as any node does.
"""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from jgnnmi.data.graph import UNLABELLED, Graph, as_published, is_published
from jgnnmi.tasks import NodeClassification, Task

KINDS = ("relabelled", "rare_features", "twin")

_SHARE, _FEWEST, _MOST = 0.01, 4, 100  # of each kind


class Planted(NamedTuple):
    """A graph with canaries in it, and those nodes by their kind."""

    graph: Graph | Task
    nodes: dict[str, np.ndarray]


def planted_in(rng: np.random.Generator, task: Task, spared: np.ndarray | None) -> Planted:
    """Only node classification on one kind of node has canaries."""
    return plant(rng, task.graph, spared) if type(task) is NodeClassification else Planted(task, {})


def plant(rng: np.random.Generator, graph: Graph, spared: np.ndarray | None = None) -> Planted:
    """A twin copies a node's features, has another class, and is linked to that node alone.

    No node of the mask `spared` is changed.
    """
    eligible = graph.labels != UNLABELLED
    labelled = rng.permutation(np.flatnonzero(eligible if spared is None else eligible & ~spared))
    count = min(int(np.clip(_SHARE * len(labelled), _FEWEST, _MOST)), len(labelled) // 16)
    relabelled, rare, twins, originals = labelled[: 4 * count].reshape(4, count)

    labels, classes = graph.labels.copy(), np.unique(graph.labels[labelled])
    for nodes, like in ((relabelled, relabelled), (twins, originals)):
        steps = rng.integers(1, len(classes), count)
        labels[nodes] = classes[(classes.searchsorted(labels[like]) + steps) % len(classes)]

    sources = np.arange(graph.num_nodes)
    sources[twins], sources[rare] = originals, graph.num_nodes + np.arange(count)
    rows = scipy.sparse.csr_array(graph.features)
    features = scipy.sparse.vstack([rows, _rare_rows(rng, rows, count)], "csr")[sources]
    features = features.toarray() if isinstance(graph.features, np.ndarray) else features
    others = graph.edges[~np.isin(graph.edges, twins).any(axis=1)]
    edges = np.concatenate([others, np.c_[twins, originals]])
    planted = dataclasses.replace(graph, features=features, labels=labels, edges=edges)
    if is_published(graph):  # so that it is still not scaled
        as_published(planted)
    return Planted(planted, dict(zip(KINDS, (relabelled, rare, twins), strict=True)))


def _rare_rows(rng: np.random.Generator, rows: scipy.sparse.csr_array, count: int) -> Any:
    """Rows with the usual number of entries, but in rare columns and at those columns' extremes."""
    uses = np.bincount(rows.indices, minlength=rows.shape[1])
    used = np.flatnonzero(uses)
    ends = np.array([[np.inf], [-np.inf]], np.float32).repeat(rows.shape[1], axis=1)
    np.minimum.at(ends[0], rows.indices, rows.data)
    np.maximum.at(ends[1], rows.indices, rows.data)
    filled, weights = -(-rows.nnz // rows.shape[0]), 1 / uses[used]
    rare = scipy.sparse.lil_array((count, rows.shape[1]), dtype=np.float32)
    for row in range(count if filled else 0):
        columns = rng.choice(used, filled, replace=False, p=weights / weights.sum())
        rare[[row], columns] = ends[rng.integers(2, size=filled), columns]
    return rare
