"""From an attacker's errors to a lower bound on epsilon.

Each holds only for independent trials, scored by a test that was chosen on other trials.
"""

import bisect
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from jgnnmi.privacy.deferred import dp_accounting

_MU_STEP, _MU_STEPS = 0.001, 2**14


def upper_rate(errors: ArrayLike, trials: int, risk: float) -> np.ndarray:
    """Clopper and Pearson's upper limit, which is below the true rate with a chance of `risk`."""
    errors = np.asarray(errors, float)
    limits = scipy.special.betainccinv(errors + 1, np.maximum(trials - errors, 1), risk)
    return np.where(errors < trials, limits, 1.0)


def general_epsilon(fpr: np.ndarray, fnr: np.ndarray, delta: float) -> np.ndarray:
    """For any mechanism, from upper limits on the two error rates."""
    ratios = np.maximum((1 - delta - fpr) / fnr, (1 - delta - fnr) / fpr)
    return np.log(np.maximum(ratios, 1))


def gaussian_mu(fpr: np.ndarray, fnr: np.ndarray) -> np.ndarray:
    """Never its absolute value, which would find leakage in pure noise."""
    return np.maximum(-scipy.special.ndtri(fpr) - scipy.special.ndtri(fnr), 0)


def gaussian_epsilon(mu: float, delta: float) -> float:
    """A bound only for a mechanism whose trade-off curve is Gaussian."""
    return float(dp_accounting.get_epsilon_gaussian(1 / mu, delta)) if mu > 0 else 0.0


def one_run_p_value(canaries: int, guesses: int, right: int, epsilon: float, delta: float) -> float:
    """A bound on the chance of so many right guesses (Steinke, Nasr and Jagielski 2023)."""
    at_least = scipy.stats.binom.sf(
        np.arange(right - 1, -2, -1), guesses, scipy.special.expit(epsilon)
    )
    slopes = (at_least[1:] - at_least[0]) / np.arange(1, right + 1)
    return float(at_least[0] + 2 * canaries * delta * slopes.max(initial=0))


def one_run_epsilon(canaries: int, guesses: int, right: int, delta: float, risk: float) -> float:
    def excess(epsilon: float) -> float:
        return one_run_p_value(canaries, guesses, right, epsilon, delta) - risk

    return 0.0 if excess(0) >= 0 else float(scipy.optimize.brentq(excess, 0, 40, xtol=1e-6))


def one_run_refutes(
    least_fnr: Callable[[Any], Any], canaries: int, guesses: int, right: int, risk: float
) -> bool:
    """Whether, under this symmetric trade-off curve, so many right guesses are rarer than `risk`.

    After Mahloujifar, Melis and Chaudhuri (arXiv 2410.22235). Suppose that they are not. Runs with
    more right guesses force runs with fewer, and the chances must not add up to more than one.
    """
    hits, misses = risk * right / canaries, risk * (guesses - right) / canaries
    for fewer in range(right - 1, -1, -1):
        forced = float(least_fnr(1 - min(hits, 1))) - misses
        if forced <= 1e-12 * misses:
            return False
        hits, misses = hits + forced * fewer / (guesses - fewer), misses + forced
        if hits + misses > guesses / canaries:
            return True
    return False


def one_run_mu(canaries: int, guesses: int, right: int, risk: float) -> float:
    """The largest shift of a Gaussian trade-off curve that those guesses refute."""

    def refuted(mu: float) -> bool:
        def least_fnr(fpr: float) -> float:
            return scipy.special.ndtr(-scipy.special.ndtri(fpr) - mu)

        return one_run_refutes(least_fnr, canaries, guesses, right, risk)

    steps = bisect.bisect_left(range(1, _MU_STEPS), True, key=lambda at: not refuted(at * _MU_STEP))
    return steps * _MU_STEP
