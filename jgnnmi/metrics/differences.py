"""How far one figure lies from another, and how sure that is."""

import math
from typing import NamedTuple

import numpy as np
import scipy.special

from jgnnmi.metrics.intervals import CONFIDENCE

# One pool of shadows serves every split, so no spread between splits shows its luck. That luck is
# taken to have this share of the splits' variance, however many they are.
POOL_SHARE = 0.25

_LEAST_ERROR = 1e-4  # figures that count nodes may agree exactly by chance


class Difference(NamedTuple):
    """The second less the first, its standard error, and the degrees of freedom of that."""

    mean: float
    error: float
    freedom: float

    def interval(self, comparisons: int = 1) -> tuple[float, float]:
        """The 95% interval. For several comparisons all hold together, by Bonferroni's rule."""
        quantile = scipy.special.stdtrit(self.freedom, 1 - (1 - CONFIDENCE) / (2 * comparisons))
        half = float(quantile * np.maximum(self.error, _LEAST_ERROR))
        return self.mean - half, self.mean + half


def paired(first: np.ndarray, second: np.ndarray, shared: float = 0.0) -> Difference:
    """The difference on the same splits. No mean averages out the `shared` part of its variance."""
    steps = np.asarray(second) - np.asarray(first)
    return Difference(float(steps.mean()), math.sqrt(_variance(steps, shared)), len(steps) - 1)


def unpaired(first: np.ndarray, second: np.ndarray, shared: float = 0.0) -> Difference:
    """Welch's difference, for values on independent splits."""
    variances = np.array([_variance(first, shared), _variance(second, shared)]) + 1e-30
    weights, counts = variances / variances.sum(), np.array([len(first), len(second)])
    freedom = 1 / np.sum(weights**2 / np.maximum(counts - 1, 1))
    return Difference(float(np.mean(second) - np.mean(first)), variances.sum() ** 0.5, freedom)


def of_two_models(values: tuple[float, float], errors: tuple[float, float]) -> Difference:
    return Difference(values[1] - values[0], math.hypot(*errors), math.inf)


def _variance(values: np.ndarray, shared: float) -> float:
    """The variance of their mean."""
    return (
        float(np.var(values, ddof=1) * (1 / len(values) + shared)) if len(values) > 1 else math.nan
    )
