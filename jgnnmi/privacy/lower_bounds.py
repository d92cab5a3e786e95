"""From an attacker's errors to a lower bound on epsilon.

Each holds only for independent trials, scored by a test that was chosen on other trials.
"""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from jgnnmi.privacy.deferred import dp_accounting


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
