"""The least leak that a test would have told from chance, four times out of five."""

import math

import numpy as np
import scipy.special

_POWER, _SURE, _FPR = 0.8, 0.975, 0.01


def auc_error(members: float, others: float) -> float:
    """The standard error of an AUC that is near 0.5."""
    return math.sqrt((1 / members + 1 / others) / 12)


def least_auc(members: float, others: float, splits: int = 1, spread: float = math.nan) -> float:
    """`spread` is the AUC's deviation between splits, which counts if it is over the sample's."""
    error = max(auc_error(members, others), 0 if math.isnan(spread) else spread)
    return min(1.0, 0.5 + sum(_quantiles(splits)) * error / math.sqrt(splits))


def least_tpr(members: float, others: float, splits: int = 1) -> float:
    """At 1% FPR; NaN if there are too few non-members to resolve that."""
    if others * _FPR < 1:
        return math.nan

    def error(tpr: float) -> float:
        # The threshold is itself estimated, from the non-members. Scores are taken as normal.
        slope = math.exp((scipy.special.ndtri(_FPR) ** 2 - scipy.special.ndtri(tpr) ** 2) / 2)
        of_threshold = slope**2 * _FPR * (1 - _FPR) / others
        return math.sqrt((tpr * (1 - tpr) / members + of_threshold) / splits)

    tprs = np.geomspace(_FPR, 1, 500)
    return next(tpr for tpr in tprs if tpr - _FPR >= sum(_quantiles(splits)) * error(tpr))


def _quantiles(splits: int) -> list[float]:
    """One split's interval is normal, over its examples. That of several is Student's."""
    levels = _SURE, _POWER
    return [
        scipy.special.stdtrit(splits - 1, p) if splits > 1 else scipy.special.ndtri(p)
        for p in levels
    ]
