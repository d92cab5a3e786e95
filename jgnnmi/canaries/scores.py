"""The attacker of a game: it learns, in a rehearsal, which outputs reveal the canary."""

import numpy as np
import scipy.linalg

_SINGLE_OUTPUTS, _COMBINED_OUTPUTS = 8, 512
_RIDGE = 0.01
_LARGEST = 1e30


def finite(observed: np.ndarray) -> np.ndarray:
    """An output that overflows is a signal like any other."""
    return np.nan_to_num(
        observed.astype(np.float64), nan=-2 * _LARGEST, posinf=_LARGEST, neginf=-_LARGEST
    )


def directions(without: np.ndarray, with_canary: np.ndarray) -> np.ndarray:
    """A column for each score worth trying, as weights of the outputs, with either sign.

    They are Fisher's discriminant, and the single outputs that move most.
    """
    shift = with_canary.mean(axis=0) - without.mean(axis=0)
    centred = np.concatenate([side - side.mean(axis=0) for side in (without, with_canary)])
    spread = np.maximum(centred.std(axis=0), 1e-6 * np.abs(shift) + 1e-30)
    ranked = np.argsort(-np.abs(shift) / spread, kind="stable")[:_COMBINED_OUTPUTS]

    standard = centred[:, ranked] / spread[ranked]
    correlations = standard.T @ standard / len(standard)
    ridge = (_RIDGE + len(ranked) / len(standard)) * np.eye(len(ranked))
    fisher = scipy.linalg.solve(correlations + ridge, (shift / spread)[ranked], assume_a="pos")

    single = ranked[:_SINGLE_OUTPUTS]
    weights = np.zeros((len(shift), 1 + len(single)))
    weights[ranked, 0] = fisher / spread[ranked]
    weights[single, 1 + np.arange(len(single))] = 1
    return np.hstack([weights, -weights])
