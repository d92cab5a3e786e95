"""A classifier's confidence, and the divergences of the study's Section V. All are in nats."""

import numpy as np
import scipy.special
from numpy.typing import ArrayLike

# Each column of node_signals that compares two query graphs, and those two.
KL_PAIRS = {
    f"kl_{first}_{second}": (first, second)
    for first, second in [("all_edges", "no_graph"), ("orig", "no_graph"), ("orig", "all_edges")]
}

_CLAMP = 1e-6
_EDGES_AT_ONCE = 2**18


def log_odds(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """log(p / (1 - p)) of each node's true class, computed so that it never saturates.

    This is LiRA's signal. Unlabelled nodes get zero.
    """
    nodes, others = np.arange(len(labels)), logits.T.astype(np.float64, order="C")
    own = others[labels, nodes]
    others[labels, nodes] = -np.inf
    peak = others.max(axis=0)
    return np.where(labels < 0, 0, own - peak - np.log(np.exp(others - peak).sum(axis=0)))


def log_confidence(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """log p of the true class, which keeps its order where p rounds to 1."""
    return -np.logaddexp(0, -log_odds(logits, labels))


def kl_divergence(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """KL(first || second) of each row of probabilities.

    A zero in `second` counts as the smallest positive float, so the result stays under 709.
    """
    floored = np.maximum(np.asarray(second, float), np.finfo(float).tiny)
    return scipy.special.rel_entr(np.asarray(first, float), floored).sum(axis=-1).clip(0)


def js_divergence(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """The Jensen-Shannon divergence of each row, from 0 to log 2. SciPy gives its square root."""
    middle = np.add(first, second, dtype=float) / 2
    return (kl_divergence(first, middle) + kl_divergence(second, middle)) / 2


def neighbour_divergence(posteriors: ArrayLike, edges: ArrayLike) -> np.ndarray:
    """Each node's mean `js_divergence` to its neighbours, or NaN if it has none.

    `edges` are pairs of rows, with each undirected edge once.
    """
    posteriors, edges = np.asarray(posteriors), np.asarray(edges, int).reshape(-1, 2)
    sums = np.zeros(len(posteriors))
    for start in range(0, len(edges), _EDGES_AT_ONCE):
        block = edges[start : start + _EDGES_AT_ONCE]
        sums += np.bincount(block.ravel(), js_divergence(*posteriors[block.T]).repeat(2), len(sums))
    degrees = np.bincount(edges.ravel(), minlength=len(sums))
    return np.where(degrees > 0, sums / np.maximum(degrees, 1), np.nan)


def true_class_log_odds(posteriors: ArrayLike, labels: ArrayLike) -> np.ndarray:
    """log(p / (1 - p)), with p kept 1e-6 from 0 and 1. An unlabelled node's is NaN."""
    labels = np.asarray(labels)
    confidence = np.asarray(posteriors, float)[np.arange(len(labels)), labels]
    return np.where(labels < 0, np.nan, scipy.special.logit(confidence.clip(_CLAMP, 1 - _CLAMP)))
