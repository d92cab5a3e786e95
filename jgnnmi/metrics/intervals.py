"""Means with their uncertainty."""

import math
from typing import NamedTuple

import numpy as np
import scipy.stats

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    mean: float
    std: float
    low: float
    high: float


def student_estimate(values: np.ndarray, limits: tuple[float, float]) -> Estimate:
    """A mean of independent values with Student's interval, cut to the figure's own limits.

    One value gives no spread, and none no mean: those are NaN.
    """
    if len(values) < 2:
        return Estimate(float(values[0]) if len(values) else math.nan, math.nan, math.nan, math.nan)
    mean, std = float(np.mean(values)), float(np.std(values, ddof=1))
    half = scipy.stats.t.ppf((1 + CONFIDENCE) / 2, len(values) - 1) * std / math.sqrt(len(values))
    low, high = np.clip([mean - half, mean + half], *limits)
    return Estimate(mean, std, float(low), float(high))
