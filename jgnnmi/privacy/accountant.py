"""Epsilon from noise, and noise from epsilon, on dp-accounting and in float64."""

import functools
import logging
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import scipy

from jgnnmi.errors import InputError
from jgnnmi.options import number, one_of, positive
from jgnnmi.privacy.deferred import dp_accounting
from jgnnmi.privacy.protocol import SUMS, Gaussian, Mechanism, accountable

ACCOUNTANTS = ("tight", "rdp", "rdp_improved")

# Whole orders have exact sums. The fractional ones, for large epsilons, rest on a series.
_ORDERS = np.unique(
    np.concatenate(
        [
            1 + np.geomspace(0.02, 0.2, 6),
            np.arange(1.3, 11, 0.1),
            np.geomspace(11, 8192, 70).round(),
        ]
    )
)
_RDP_ROUNDING = 1e-14  # of one step's divergence, which must never round down to zero
_PLD_RESOLUTION = 2e-4  # as a share of epsilon; any resolution gives an upper bound
_SMALLEST_PLD_DELTA = 1e-10  # below it, the rounding of PLD's Fourier transforms could matter
_LARGEST_PLD = 500  # past this epsilon, its exponentials near the end of float64
_MULTIPLIERS = (1e-6, 1e12)

parse_epsilon = number(lambda epsilon: epsilon > 0, "above 0, or inf for no noise")
parse_delta = number(lambda delta: 0 < delta < 1, "above 0 and below 1")
parse_accountant = one_of("accountant", ACCOUNTANTS)


def compute_epsilon(
    mechanisms: Iterable[Mechanism], delta: float, *, accountant: str = "tight"
) -> float:
    """An upper bound on the epsilon of running all these mechanisms, with the noise they have.

    Args:
        mechanisms: They must protect the same unit.
        delta: Above 0 and below 1.
        accountant: `tight`, the least of the bounds that apply; `rdp`, Rényi privacy as the GAP
            paper converts it; or `rdp_improved`, with the better conversion.
    """
    return epsilon_of(*_checked(mechanisms, delta, accountant))


def calibrate_noise(
    mechanisms: Iterable[Gaussian],
    epsilon: float,
    delta: float,
    *,
    accountant: str = "tight",
    shares: Iterable[float] | None = None,
) -> tuple[Gaussian, ...]:
    """The mechanisms, with about the least noise under which together they meet the budget.

    All get the same ratio of noise to sensitivity, unless `shares` has a number for each. Then
    `count / ratio**2` is in proportion to it: without sampling, that is a mechanism's part of the
    squared shift in Gaussian privacy. The other arguments are as for `compute_epsilon`.
    """
    given, delta, accountant = _checked(mechanisms, delta, accountant)
    if not all(mechanism.gaussian for mechanism in given):
        raise InputError("a pure mechanism, such as randomised response, cannot share a budget")
    factors = (1.0,) * len(given)
    if shares is not None:
        parts = [positive("a share", share) for share in shares]
        if len(parts) != len(given):
            raise InputError(f"give a share for each of the {len(given)} mechanisms")
        pairs = zip(given, parts, strict=True)
        factors = tuple(math.sqrt(m.count * sum(parts) / part) for m, part in pairs)
    return _calibrated(given, factors, parse_epsilon("epsilon", epsilon), delta, accountant)


def _checked(
    mechanisms: Iterable[Mechanism], delta: float, accountant: str
) -> tuple[tuple[Any, ...], float, str]:
    given = tuple(map(accountable, mechanisms))
    if not given:
        raise InputError("there is no mechanism to account for")
    return given, parse_delta("delta", delta), parse_accountant("accountant", accountant)


@functools.lru_cache(maxsize=4096)
def epsilon_of(mechanisms: tuple[Any, ...], delta: float, accountant: str) -> float:
    """An upper bound on the epsilon of running all the mechanisms."""
    used = [mechanism for mechanism in mechanisms if mechanism.count]
    pure = sum(m.epsilon * m.count for m in used if not m.gaussian)
    gaussians = [mechanism for mechanism in used if mechanism.gaussian]
    if not gaussians:
        return float(pure)
    if not all(mechanism.noise_std > 0 for mechanism in gaussians):
        return math.inf
    if accountant != "rdp_improved" and _has_closed_form(gaussians):
        return pure + _gaussian_epsilon(gaussians, delta, accountant)

    rdp = sum(_rdp(mechanism) for mechanism in gaussians)
    if accountant == "rdp":
        return pure + float(np.min(rdp - math.log(delta) / (_ORDERS - 1)))
    improved = float(dp_accounting.rdp.compute_epsilon(_ORDERS, rdp, delta)[0])
    if (
        accountant == "tight"
        and delta >= _SMALLEST_PLD_DELTA
        and (pld := _pld(gaussians, improved))
    ):
        return pure + min(improved, float(pld.get_epsilon(delta)))
    return pure + improved


@functools.lru_cache(maxsize=4096)
def two_step_epsilon(mechanisms: tuple[Gaussian, ...], delta: float) -> float:
    """An upper bound on epsilon between two inputs that have a neighbour in common."""
    used = [mechanism for mechanism in mechanisms if mechanism.count]
    if not used:
        return 0.0
    if not all(mechanism.noise_std > 0 for mechanism in used):
        return math.inf
    if not any(mechanism.samples for mechanism in used):  # the Gaussian shifts add up
        return float(dp_accounting.get_epsilon_gaussian(1 / (2 * unsampled_mu(used)), delta))
    # The weak triangle inequality of Rényi divergences (Mironov 2017), from order 2a to order a.
    usable = _ORDERS > 2
    orders, rdp = _ORDERS[usable] / 2, sum(_rdp(mechanism)[usable] for mechanism in used)
    both_steps = rdp * (1 + (orders - 0.5) / (orders - 1))
    return float(dp_accounting.rdp.compute_epsilon(orders, both_steps, delta)[0])


def rdp_curve(mechanisms: Iterable[Any], orders: Any) -> np.ndarray:
    """An upper bound on the Rényi divergence of running all the mechanisms, at each order."""
    orders = np.asarray(orders, float)
    if not ((orders > 1) & (orders < math.inf)).all():
        raise InputError("an order of Rényi privacy must be finite, and above 1")

    def curve(mechanism: Any) -> Any:
        if not mechanism.gaussian:  # Bun and Steinke 2016, Proposition 1.4
            return mechanism.count * np.minimum(
                mechanism.epsilon, orders * mechanism.epsilon**2 / 2
            )
        if not mechanism.noise_std > 0:
            return math.inf
        return _rdp(mechanism, tuple(orders.ravel())).reshape(orders.shape)

    return sum((curve(each) for each in mechanisms if each.count), np.zeros(orders.shape))


def _has_closed_form(mechanisms: Sequence[Gaussian]) -> bool:
    """Whether the exact Gaussian curve is used.

    It holds for DP-SGD on full batches too, but is used for that only beside balanced weights, so
    that saved models keep their epsilons.
    """
    chosen = any(m.balanced_degree for m in mechanisms) or all(m.role == SUMS for m in mechanisms)
    return chosen and not any(mechanism.samples for mechanism in mechanisms)


def unsampled_mu(mechanisms: Sequence[Gaussian]) -> float:
    """Their joint mu in Gaussian privacy. It takes no credit for sampling."""
    return math.sqrt(sum(m.count / m.multiplier**2 for m in mechanisms if m.count))


def deltas_of(mechanisms: tuple[Gaussian, ...], epsilons: Sequence[float]) -> list[float]:
    """An upper bound on delta at each of the rising epsilons."""
    rdp = sum(_rdp(mechanism) for mechanism in mechanisms)
    compute_delta = dp_accounting.rdp.rdp_privacy_accountant.compute_delta
    deltas = [float(compute_delta(_ORDERS, rdp, e)[0]) for e in epsilons]
    if pld := _pld(mechanisms, epsilons[-1]):
        found = (max(float(pld.get_delta(e)), _SMALLEST_PLD_DELTA) for e in epsilons)
        return list(map(min, deltas, found))
    return deltas


def _pld(mechanisms: Sequence[Gaussian], rough_epsilon: float) -> Any:
    """A PLD accountant of them all, or None if one has no event or epsilon is out of range."""
    events = [mechanism.event() for mechanism in mechanisms]
    if None in events or not 0 < rough_epsilon < _LARGEST_PLD:
        return None
    step = rough_epsilon * _PLD_RESOLUTION
    pld = dp_accounting.pld.PLDAccountant(value_discretization_interval=step)
    return pld.compose(dp_accounting.ComposedDpEvent(events))


@functools.lru_cache(maxsize=1024)
def _calibrated(
    mechanisms: tuple[Gaussian, ...],
    factors: tuple[float, ...],
    epsilon: float,
    delta: float,
    accountant: str,
) -> tuple[Gaussian, ...]:
    """The mechanisms with about the least noise that meets the budget, in these proportions."""

    def scaled(log_multiplier: float) -> tuple[Gaussian, ...]:
        pairs = zip(mechanisms, factors, strict=True)
        return tuple(m.with_multiplier(math.exp(log_multiplier) * factor) for m, factor in pairs)

    if epsilon == math.inf or not any(mechanism.count for mechanism in mechanisms):
        return scaled(-math.inf)

    def excess(log_multiplier: float) -> float:
        return min(epsilon_of(scaled(log_multiplier), delta, accountant) / epsilon, 1e9) - 1

    exact = _has_closed_form(mechanisms)
    found = _least_root(excess, tolerance=1e-8 if exact else 1e-4)
    if found is None:
        raise InputError(
            f"no noise reaches epsilon {epsilon:g} at delta {delta:g} under the {accountant} "
            "accountant; raise epsilon or delta"
        )
    return scaled(found)


def _least_root(excess: Callable[[float], float], tolerance: float) -> float | None:
    """About the least log multiplier whose excess is checked to be zero or less."""
    lowest, highest = np.log(_MULTIPLIERS)
    high = 0.0
    while excess(high) > 0:
        high += 1
        if high > highest:
            return None
    while excess(high - 1) <= 0:
        high -= 1
        if high < lowest:
            return high
    root = scipy.optimize.brentq(excess, high - 1, high, xtol=tolerance)
    while excess(root) > 0:  # Brent's method ends on either side
        root, tolerance = min(root + tolerance, high), 2 * tolerance
    return root


def _gaussian_epsilon(mechanisms: list[Gaussian], delta: float, accountant: str) -> float:
    """Gaussians compose to one, whose shift is `mu` standard deviations."""
    mu = unsampled_mu(mechanisms)
    if accountant == "rdp":  # the least over alpha of alpha mu^2 / 2 + log(1 / delta) / (alpha - 1)
        return mu**2 / 2 + mu * math.sqrt(-2 * math.log(delta))
    return float(dp_accounting.get_epsilon_gaussian(1 / mu, delta))


@functools.lru_cache(maxsize=256)
def _rdp(mechanism: Gaussian, orders: tuple[float, ...] = tuple(_ORDERS)) -> np.ndarray:
    def is_worth_logging(record: logging.LogRecord) -> bool:
        """An order whose series does not converge is left out, which only raises epsilon."""
        return "Excluding this order" not in str(record.msg)

    logger = logging.getLogger("absl")
    logger.addFilter(is_worth_logging)
    try:
        curve = np.maximum(mechanism.rdp(np.array(orders)), 0) + _RDP_ROUNDING * mechanism.count
    finally:
        logger.removeFilter(is_worth_logging)
    return np.where(np.isnan(curve), np.inf, curve)  # dp-accounting takes NaN for an epsilon of 0
