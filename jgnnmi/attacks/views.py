"""The learned attack's features: signals from several queries, each set against the shadows'."""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.special

from jgnnmi.attacks.protocol import Knowledge, Outputs
from jgnnmi.attacks.signals import Gaussians, log_odds, tamed
from jgnnmi.splits.split import QueryGraph

_MOST_FEATURES = 4096  # the commonest; their Gram matrix is factored
_RIDGES = (1.0, 8.0)  # in units of a node's squared norm


class Views:
    """Turns a model into signals, a row a view and a column a node."""

    def __init__(self, knowledge: Knowledge) -> None:
        self._labels = labels = knowledge.labels
        self._alone = {s.outputs: _without_edges(s.outputs) for s in knowledge.shadows}
        usual = np.mean(list(self._alone.values()), axis=0)
        is_label = labels[:, None] == np.arange(usual.shape[1])
        # The way in which training on a node moves logits: toward its class, away from its rivals.
        self._pull = is_label - scipy.special.softmax(np.where(is_label, -np.inf, usual), axis=1)
        self._rows = _weighted_rows(scipy.sparse.csr_array(knowledge.features))
        gram = (self._rows.T @ self._rows).toarray()
        self._factors = [scipy.linalg.cho_factor(gram + r * np.eye(len(gram))) for r in _RIDGES]

    def __call__(self, outputs: Outputs) -> np.ndarray:
        alone = self._alone[outputs] if outputs in self._alone else _without_edges(outputs)
        centred = less_class_means(alone.T, self._labels).T
        # Training on a node also moves every node with like features. A ridge regression takes
        # that shared part out, and leaves what is the node's own.
        shared = [
            self._rows @ scipy.linalg.cho_solve(f, self._rows.T @ centred) for f in self._factors
        ]
        return np.stack(
            [
                log_odds(tamed(outputs.logits), self._labels),
                log_odds(alone, self._labels),
                *(np.sum((centred - part) * self._pull, axis=1) for part in shared),
            ]
        )


def calibrated(
    signals: np.ndarray, references: np.ndarray, members: np.ndarray, labels: np.ndarray
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """For each view, a node's own columns, and those that also tell about its neighbours.

    `references` are the signals of shadows with those `members`, shape (shadows, views, nodes).
    """
    own, shared = [], []
    for signal, others in zip(signals, references.swapaxes(0, 1), strict=True):
        level = others.mean(axis=0)
        # A model as a whole leans toward some classes, whoever its members are.
        residual, others = (less_class_means(s - level, labels) for s in (signal, others))
        usual = Gaussians.fit(others, members, labels >= 0)
        gap = usual.mean_in - usual.mean_out
        excess = residual - (usual.mean_in + usual.mean_out) / 2
        spreads = np.sqrt([usual.variance_in, usual.variance_out])
        own += [level, *spreads, excess - gap / 2, excess + gap / 2]
        shared += [excess, gap, np.arcsinh(usual.log_ratio(residual))]
    return own, shared


def with_neighbours(
    columns: Sequence[np.ndarray], graph: QueryGraph, labels: np.ndarray
) -> Iterator[np.ndarray]:
    """Each column, its mean over the labelled neighbours, and over those of the node's class."""
    yield from columns
    own, other = np.repeat(labels, graph.degrees), labels[graph.adjacency.indices]
    for near in (graph.keeping(other >= 0), graph.keeping(own == other)):
        yield np.log1p(near.degrees)
        yield from (near.adjacency @ np.column_stack(columns)).T / np.maximum(near.degrees, 1)


def less_class_means(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The last axis is the nodes."""
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    means = np.apply_along_axis(lambda row: np.bincount(classes, row) / sizes, -1, rows)
    return rows - means[..., classes]


def _without_edges(outputs: Outputs) -> np.ndarray:
    if outputs.ask is None or not outputs.graph.adjacency.nnz:
        return tamed(outputs.logits)
    (logits,) = outputs.ask([outputs.graph.induced(np.zeros(len(outputs.logits), bool))])
    return tamed(logits)


def _weighted_rows(features: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    """Adam takes larger steps on rare features, so those weigh more. Rows have a mean norm of 1."""
    counts = np.bincount(features.indices, minlength=features.shape[1])
    kept = features[:, np.argsort(-counts, kind="stable")[:_MOST_FEATURES]].astype(np.float64)
    energy = np.maximum(kept.power(2).sum(axis=0), 1e-30)
    scale = energy**-0.25
    return kept @ scipy.sparse.diags_array(scale * np.sqrt(kept.shape[0] / (energy @ scale**2)))
