"""From an attack's scores and the sampler's prior to a probability of membership."""

import numpy as np
import pandas as pd
import scipy.special

BINS = 10

_FEWEST_A_SIDE = 10


def membership_chances(scores: np.ndarray, prior: np.ndarray, is_member: np.ndarray) -> np.ndarray:
    """Each half of the nodes gets its chances from a logistic regression on the other half."""
    from sklearn.linear_model import LogisticRegression

    is_flat = not (np.ptp(scores) or np.ptp(prior))  # on which the solver would warn
    if is_flat or min(is_member.sum(), (~is_member).sum()) < _FEWEST_A_SIDE:
        return np.full(len(scores), is_member.mean())
    normal = scipy.special.ndtri((pd.Series(scores).rank().to_numpy() - 0.5) / len(scores))
    odds = scipy.special.logit(prior.clip(0.005, 0.995))
    tails = np.maximum(normal - 1, 0), np.minimum(normal + 1, 0), np.abs(normal)
    rows = np.column_stack([normal, *tails, odds - odds.mean()])
    first = np.where(is_member, is_member.cumsum(), (~is_member).cumsum()) % 2 == 0
    chances = np.empty(len(scores))
    for half in (first, ~first):
        fitted = LogisticRegression(solver="newton-cholesky").fit(rows[~half], is_member[~half])
        chances[half] = fitted.predict_proba(rows[half])[:, 1]
    return chances


def calibration_sums(chances: np.ndarray, is_member: np.ndarray) -> np.ndarray:
    """For each bin of the chances: its nodes, their chances, and its members."""
    bins = np.minimum(chances * BINS, BINS - 1).astype(int)
    return np.array([np.bincount(bins, weights, BINS) for weights in (None, chances, is_member)])
