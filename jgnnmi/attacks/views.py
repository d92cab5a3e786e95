"""The learned attack's features: signals from several queries, each set against the shadows'."""

import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.special
from jaxtyping import Array, Bool, Float

from jgnnmi.attacks.protocol import Knowledge
from jgnnmi.attacks.signals import Gaussians, log_odds, tamed
from jgnnmi.data.graph import Features
from jgnnmi.splits.split import QueryGraph
from jgnnmi.training.resident import array_module

_MOST_FEATURES = 4096  # the commonest; their Gram matrix is factored
_RIDGES = (1.0, 8.0)  # in units of a node's squared norm
_IN_USE: weakref.WeakValueDictionary[int, "_Ridge"] = weakref.WeakValueDictionary()

OWN = 5


class Views:
    """Turns a model's logits into signals, a row a view and a column a node.

    `shadows` are each shadow's logits without edges.
    """

    def __init__(self, knowledge: Knowledge, shadows: Sequence[np.ndarray]) -> None:
        self._labels = labels = knowledge.labels
        usual = np.mean(list(map(tamed, shadows)), axis=0)
        is_label = labels[:, None] == np.arange(usual.shape[1])
        # The way in which training on a node moves logits: toward its class, away from its rivals.
        self.pull = is_label - scipy.special.softmax(np.where(is_label, -np.inf, usual), axis=1)
        self._ridge = _ridge_of(knowledge.features)

    def __call__(self, logits: np.ndarray, alone: np.ndarray) -> np.ndarray:
        alone = tamed(alone)
        own = (np.sum(part[0] * self.pull, axis=1) for part in self.residuals([alone]))
        signals = [log_odds(tamed(logits), self._labels), log_odds(alone, self._labels), *own]
        return np.array(signals, np.float32)

    def residuals(self, alone: Sequence[np.ndarray]) -> list[np.ndarray]:
        """For each ridge, an array by model, node and class.

        Training on a node also moves every node with like features. A ridge regression takes that
        shared part out, and leaves what is the node's own.
        """
        centred = less_class_means(np.hstack(alone).T, classes_of(self._labels)).T
        left = (
            (centred - part).reshape(len(centred), len(alone), -1) for part in self._ridge(centred)
        )
        return [each.transpose(1, 0, 2) for each in left]


class _Ridge:
    """Fits columns by the features, once for each of the ridges."""

    def __init__(self, features: Features) -> None:
        self.features, self._rows = features, _weighted_rows(scipy.sparse.csr_array(features))
        gram = (self._rows.T @ self._rows).toarray()
        self._factors = [scipy.linalg.cho_factor(gram + r * np.eye(len(gram))) for r in _RIDGES]

    def __call__(self, columns: np.ndarray) -> list[np.ndarray]:
        sums = self._rows.T @ columns
        solved = (scipy.linalg.cho_solve(f, sums, check_finite=False) for f in self._factors)
        return [self._rows @ weights for weights in solved]


def _ridge_of(features: Features) -> _Ridge:
    """A study's cells and query graphs share one, for as long as any of them holds it."""
    return _IN_USE.get(id(features)) or _IN_USE.setdefault(id(features), _Ridge(features))


def calibrate(inputs: Any, classes: Array, labelled: Array) -> Float[Array, "8 nodes"]:
    """One signal against the shadows': `OWN` columns, and then those that tell of neighbours too.

    `inputs` are the signal; the shadows' signals and members, a row each; and a mask of the rows.
    """
    signal, others, members, used = inputs
    arrays = array_module(signal)
    level = arrays.mean(others, axis=0, where=used[:, None])
    # A model as a whole leans toward some classes, whoever its members are.
    centred = less_class_means(arrays.vstack([signal, others]) - level, classes)
    residual, usual = centred[0], Gaussians.fit(centred[1:], members, labelled, used)
    gap = usual.mean_in - usual.mean_out
    excess = residual - (usual.mean_in + usual.mean_out) / 2
    spreads = arrays.sqrt(usual.variance_in), arrays.sqrt(usual.variance_out)
    own = level, *spreads, excess - gap / 2, excess + gap / 2
    return arrays.stack([*own, excess, gap, arrays.arcsinh(usual.log_ratio(residual))])


def with_neighbours(
    columns: np.ndarray, graph: QueryGraph, labels: np.ndarray
) -> Iterator[np.ndarray]:
    """Each column, its mean over the labelled neighbours, and over those of the node's class."""
    yield from columns
    own, other = np.repeat(labels, graph.degrees), labels[graph.adjacency.indices]
    for near in (graph.keeping(other >= 0), graph.keeping(own == other)):
        yield np.log1p(near.degrees)
        yield from (near.adjacency @ columns.T).T / np.maximum(near.degrees, 1)


def neighbour_means(graph: QueryGraph, labels: np.ndarray) -> list[scipy.sparse.csr_array]:
    """Matrices that average over the labelled neighbours, and over those of a node's class."""
    own, other = np.repeat(labels, graph.degrees), labels[graph.adjacency.indices]
    return [
        scipy.sparse.diags_array(1 / np.maximum(near.degrees, 1), dtype=np.float32) @ near.adjacency
        for near in (graph.keeping(other >= 0), graph.keeping(own == other))
    ]


def classes_of(labels: np.ndarray) -> Bool[np.ndarray, "nodes classes"]:
    """Nodes without a label are a class too."""
    return labels[:, None] == np.unique(labels)


def less_class_means(rows: Any, classes: Any) -> Any:
    """The last axis is the nodes."""
    with jax.default_matmul_precision("highest"):
        means = rows @ classes.astype(rows.dtype) / classes.sum(axis=0)
    return rows - means[..., classes.argmax(axis=1)]


def _weighted_rows(features: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    """Adam takes larger steps on rare features, so those weigh more. Rows have a mean norm of 1."""
    counts = np.bincount(features.indices, minlength=features.shape[1])
    kept = features[:, np.argsort(-counts, kind="stable")[:_MOST_FEATURES]].astype(np.float64)
    energy = np.maximum(kept.power(2).sum(axis=0), 1e-30)
    scale = energy**-0.25
    return kept @ scipy.sparse.diags_array(scale * np.sqrt(kept.shape[0] / (energy @ scale**2)))
