"""A classifier's confidence, and the divergences of the study's Section V. All are in nats.

They compute in float64 on the host, and in JAX when an argument is traced.
"""

from typing import Any

import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import scipy.special
from numpy.typing import ArrayLike

from jgnnmi.options import is_traced

# Each column of node_signals that compares two query graphs, and those two.
KL_PAIRS = {
    f"kl_{first}_{second}": (first, second)
    for first, second in [("all_edges", "no_graph"), ("orig", "no_graph"), ("orig", "all_edges")]
}

_CLAMP = 1e-6
_EDGES_AT_ONCE = 2**18


def arrays_for(*values: Any) -> Any:
    return jnp if any(map(is_traced, values)) else np


def log_odds(logits: Any, labels: Any) -> Any:
    """log(p / (1 - p)) of each node's true class, computed so that it never saturates.

    This is LiRA's signal. Unlabelled nodes get zero. The logits may have leading axes.
    """
    arrays = arrays_for(logits, labels)
    # With the classes first, NumPy reduces over them several times faster.
    by_class = arrays.moveaxis(arrays.asarray(logits, float), -1, -2).copy()
    is_label = arrays.arange(by_class.shape[-2])[:, None] == arrays.asarray(labels)
    own = arrays.where(is_label, by_class, 0).sum(axis=-2)
    others = arrays.where(is_label, -np.inf, by_class)
    # The result does not depend on the peak, whose own gradient can be 0 / 0 once compiled.
    peak = (others if arrays is np else jax.lax.stop_gradient(others)).max(axis=-2)
    odds = own - peak - arrays.log(arrays.exp(others - peak[..., None, :]).sum(axis=-2))
    unlabelled = arrays.where(arrays.asarray(labels) < 0, 0, np.nan)  # or it has no logit
    return arrays.where(is_label.any(axis=0), odds, unlabelled)


def log_confidence(logits: Any, labels: Any) -> Any:
    """log p of the true class, which keeps its order where p rounds to 1."""
    return -arrays_for(logits, labels).logaddexp(0, -log_odds(logits, labels))


def kl_divergence(first: ArrayLike, second: ArrayLike) -> Any:
    """KL(first || second) of each row of probabilities.

    A zero in `second` counts as the smallest positive float, so the result stays finite.
    """
    arrays = arrays_for(first, second)
    second = arrays.asarray(second, float)
    floored = arrays.maximum(second, np.finfo(second.dtype).tiny)
    return _special(arrays).rel_entr(arrays.asarray(first, float), floored).sum(axis=-1).clip(0)


def js_divergence(first: ArrayLike, second: ArrayLike) -> Any:
    """The Jensen-Shannon divergence of each row, from 0 to log 2. SciPy gives its square root."""
    arrays = arrays_for(first, second)
    middle = (arrays.asarray(first, float) + arrays.asarray(second, float)) / 2
    return (kl_divergence(first, middle) + kl_divergence(second, middle)) / 2


def neighbour_divergence(posteriors: ArrayLike, edges: ArrayLike) -> Any:
    """Each node's mean `js_divergence` to its neighbours, or NaN if it has none.

    `edges` are pairs of rows, with each undirected edge once.
    """
    arrays = arrays_for(posteriors, edges)
    rows, pairs = arrays.asarray(posteriors), arrays.asarray(edges, int).reshape(-1, 2)
    length = {"minlength" if arrays is np else "length": len(rows)}
    sums = arrays.zeros(len(rows))
    for start in range(0, len(pairs), _EDGES_AT_ONCE):
        block = pairs[start : start + _EDGES_AT_ONCE]
        sums += arrays.bincount(block.ravel(), js_divergence(*rows[block.T]).repeat(2), **length)
    degrees = arrays.bincount(pairs.ravel(), **length)
    return arrays.where(degrees > 0, sums / arrays.maximum(degrees, 1), np.nan)


def true_class_log_odds(posteriors: ArrayLike, labels: ArrayLike) -> Any:
    """log(p / (1 - p)), with p kept 1e-6 from 0 and 1. An unlabelled node's is NaN."""
    arrays = arrays_for(posteriors, labels)
    classes = arrays.asarray(labels)
    confidence = arrays.asarray(posteriors, float)[arrays.arange(len(classes)), classes]
    odds = _special(arrays).logit(confidence.clip(_CLAMP, 1 - _CLAMP))
    return arrays.where((classes < 0) | (classes >= np.shape(posteriors)[1]), np.nan, odds)


def _special(arrays: Any) -> Any:
    return scipy.special if arrays is np else jax.scipy.special
