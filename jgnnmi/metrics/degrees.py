"""What random sampling does to degrees: Equation 8 of arXiv 2601.17130v1."""

import numpy as np
import scipy
from numpy.typing import ArrayLike


def sampled_degree_distribution(degrees: ArrayLike, fraction: float) -> np.ndarray:
    """The share of sampled nodes that keep 0, 1, 2... neighbours, if each stays by its own coin."""
    counts = np.bincount(np.asarray(degrees, int))
    shares = np.zeros(len(counts))
    for degree in np.flatnonzero(counts):
        kept = scipy.stats.binom.pmf(np.arange(degree + 1), degree, fraction)
        shares[: degree + 1] += counts[degree] * kept
    return shares / counts.sum()
