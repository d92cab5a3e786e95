"""How posteriors move with the query graph: Section V of arXiv 2601.17130v1. All are in nats."""

import numpy as np
import scipy.special
from numpy.typing import ArrayLike

_CLAMP = 1e-6
_EDGES_AT_ONCE = 2**18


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
