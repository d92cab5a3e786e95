"""Means with their uncertainty."""

import math
from typing import NamedTuple

import numpy as np
import scipy.special

CONFIDENCE = 0.95

_RESAMPLES = 1000


class Estimate(NamedTuple):
    mean: float
    std: float
    low: float
    high: float

    def columns(self, figure: str) -> dict[str, float]:
        return dict(zip((figure + end for end in ("", "_std", "_low", "_high")), self, strict=True))


def student_estimate(values: np.ndarray, limits: tuple[float, float]) -> Estimate:
    """A mean of independent values with Student's interval, cut to the figure's own limits.

    One value gives no spread, and none no mean: those are NaN.
    """
    if len(values) < 2:
        return _without_spread(values)
    mean, std = float(np.mean(values)), float(np.std(values, ddof=1))
    quantile = scipy.special.stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2)
    half = quantile * std / math.sqrt(len(values))
    low, high = np.clip([mean - half, mean + half], *limits)
    return Estimate(mean, std, float(low), float(high))


def normal_interval(value: float, error: float, limits: tuple[float, float]) -> Estimate:
    """Around one value with a known standard error, which stands as its spread."""
    half = scipy.special.ndtri((1 + CONFIDENCE) / 2) * error
    return Estimate(value, error, *np.clip([value - half, value + half], *limits).tolist())


def wilson_interval(hits: float, tries: int) -> Estimate:
    """A share with Wilson's interval, which is not empty at 0 or 1."""
    if not tries:
        return _without_spread(np.empty(0))
    share, square = hits / tries, scipy.special.ndtri((1 + CONFIDENCE) / 2) ** 2 / tries
    half = math.sqrt(square * share * (1 - share) + square**2 / 4)
    low, high = ((share + square / 2 + side * half) / (1 + square) for side in (-1, 1))
    return Estimate(share, math.sqrt(share * (1 - share)), max(low, 0.0), min(high, 1.0))


def bootstrap_estimate(values: np.ndarray) -> Estimate:
    """A mean with a percentile bootstrap interval, as in the GAP paper, from a fixed seed."""
    if len(values) < 2:
        return _without_spread(values)
    means = np.random.default_rng(0).choice(values, (_RESAMPLES, len(values))).mean(axis=1)
    low, high = np.quantile(means, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return Estimate(float(np.mean(values)), float(np.std(values, ddof=1)), float(low), float(high))


def _without_spread(values: np.ndarray) -> Estimate:
    return Estimate(float(values[0]) if len(values) else math.nan, math.nan, math.nan, math.nan)
