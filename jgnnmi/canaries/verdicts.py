"""Plays a game, and bounds epsilon from below. All choices are made in a rehearsal, never scored.

`risk` is the chance that a finding is wrong: its bound too high, or its violation a false alarm.
"""

import bisect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.special

from jgnnmi.canaries.game import Game
from jgnnmi.canaries.scores import directions, finite
from jgnnmi.privacy.claims import Claim
from jgnnmi.privacy.lower_bounds import (
    gaussian_epsilon,
    gaussian_mu,
    general_epsilon,
    one_run_epsilon,
    one_run_mu,
    one_run_p_value,
    one_run_refutes,
    upper_rate,
)

MOST_TRIALS = 10_000_000

_BLOCK = 5000  # runs whose outputs are held at once
_FEWEST_REHEARSED = 250
_CHOOSING_RISK = 1e-6  # so small that, of hundreds of choices, none wins by a few lucky guesses
_SHARES = scipy.special.expit(np.linspace(-8, 8, 65))  # of the scores, below a threshold


class Finding(NamedTuple):
    """`fpr` and `fnr` are upper limits, of the test that came nearest to a violation."""

    violated: bool
    epsilon_lower: float
    bound: str
    epsilon_lower_general: float
    mu_lower: float = math.nan
    fpr: float = math.nan
    fnr: float = math.nan
    least_fnr: float = math.nan


def judge_pair(game: Game, rng: np.random.Generator, trials: int, risk: float) -> Finding:
    """`trials` independent runs without the canary, and as many with it."""
    claim, block = game.claim, min(_BLOCK, max(trials // 4, _FEWEST_REHEARSED))

    def runs() -> list[np.ndarray]:
        return [finite(game.observe(rng, np.array([side]), block)) for side in (False, True)]

    weights = directions(*runs())
    without, with_canary = (side @ weights for side in runs())
    columns, thresholds = _chosen_tests(claim, without, with_canary, risk)
    blocks = (
        [side @ weights[:, columns] > thresholds for side in runs()]
        for _ in range(0, trials, block)
    )
    flagged = np.concatenate(list(blocks), axis=1)[:, :trials].sum(axis=1)
    errors = flagged[0], trials - flagged[1]
    fpr, fnr = (upper_rate(count, trials, risk / (2 * len(columns))) for count in errors)

    general, mu = general_epsilon(fpr, fnr, claim.delta).max(), gaussian_mu(fpr, fnr).max()
    gaussian = 0.0 if claim.mu is None else gaussian_epsilon(mu, claim.delta)
    lower, nearest = max(general, gaussian), np.argmax(_excess(claim, fpr, fnr))
    return Finding(
        violated=bool((fnr < claim.least_fnr(fpr)).any() or lower > claim.epsilon),
        epsilon_lower=float(lower),
        bound="gaussian" if gaussian > general else "general",
        epsilon_lower_general=float(general),
        mu_lower=float(mu),
        fpr=float(fpr[nearest]),
        fnr=float(fnr[nearest]),
        least_fnr=float(claim.least_fnr(fpr[nearest])),
    )


def _chosen_tests(
    claim: Claim, without: np.ndarray, with_canary: np.ndarray, risk: float
) -> tuple[np.ndarray, np.ndarray]:
    """The score and threshold that come nearest to a violation, and those with the best bound."""
    levels = np.quantile(np.concatenate([without, with_canary]), _SHARES, axis=0, method="lower")
    # Between two values that occur, so that rounding cannot move a discrete score across it.
    levels = np.stack(
        [_raised(*pair) for pair in zip(levels.T, np.r_[without, with_canary].T, strict=True)], 1
    )
    errors = (without[:, None] > levels).sum(axis=0), (with_canary[:, None] <= levels).sum(axis=0)
    fpr, fnr = (upper_rate(count, len(without), risk / 2) for count in errors)
    merits = [_excess(claim, fpr, fnr)]
    if claim.mu is None:
        merits.append(general_epsilon(fpr, fnr, claim.delta))
    rows, columns = np.unravel_index(np.unique([np.argmax(merit) for merit in merits]), fpr.shape)
    return columns, levels[rows, columns]


def _raised(levels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    values = np.unique(scores)
    return (levels + values[np.minimum(np.searchsorted(values, levels) + 1, len(values) - 1)]) / 2


def _excess(claim: Claim, fpr: np.ndarray, fnr: np.ndarray) -> np.ndarray:
    """How far a test lies below the claimed curve, in standard normal units."""
    return scipy.special.ndtri(claim.least_fnr(fpr)) - scipy.special.ndtri(fnr)


def judge_one_run(game: Game, rng: np.random.Generator, canaries: int, risk: float) -> Finding:
    """One run, in which a coin decides on each canary. The attacker guesses its surest ones."""

    def run() -> tuple[np.ndarray, np.ndarray]:
        included = rng.random(canaries) < 0.5
        return finite(game.observe(rng, included, 1)), included

    def right_guesses(scores: np.ndarray, included: np.ndarray) -> np.ndarray:
        """Right guesses by k and score, if the k highest are guessed in and the k lowest out."""
        ranked = included[np.argsort(scores, axis=0, kind="stable")]
        return (np.cumsum(ranked[::-1], axis=0) + np.cumsum(~ranked, axis=0))[: canaries // 2]

    seen, included = run()
    while included.all() or not included.any():
        seen, included = run()
    weights = directions(seen[~included], seen[included])
    seen, included = run()
    counts = np.unique(np.geomspace(1, canaries // 2, 60).astype(int))
    right = right_guesses(seen @ weights, included)[counts - 1]
    wrong = [
        upper_rate(2 * k - row, 2 * k, _CHOOSING_RISK) for k, row in zip(counts, right, strict=True)
    ]
    row, column = np.unravel_index(np.argmin(wrong), right.shape)

    seen, included = run()
    scored, claim = right_guesses(seen @ weights[:, column], included), game.claim

    def outcome(row: Any) -> tuple[int, int, int]:
        return canaries, 2 * int(counts[row]), int(scored[counts[row] - 1])

    general = one_run_epsilon(*outcome(row), claim.delta, risk / (1 + claim.has_curve))
    if not claim.has_curve:
        return Finding(general > claim.epsilon, general, "one_run", general)
    # To refute a whole curve, many less certain guesses do better than a few sure ones.
    rehearsed = zip(2 * counts, right[:, column], strict=True)
    shifts = [one_run_mu(canaries, int(k), int(hits), _CHOOSING_RISK) for k, hits in rehearsed]
    widest = outcome(np.argmax(shifts))
    mu = one_run_mu(*widest, risk / 2)
    gaussian = 0.0 if claim.mu is None else gaussian_epsilon(mu, claim.delta)
    violated = general > claim.epsilon or one_run_refutes(claim.least_fnr, *widest, risk / 2)
    bound = "one_run_gaussian" if gaussian > general else "one_run"
    return Finding(violated, max(general, gaussian), bound, general, mu)


def fewest_pair_trials(claim: Claim, risk: float) -> int | None:
    """With fewer, not even an attacker who is always right could refute the claim."""

    def refutes(trials: int) -> bool:
        rate = upper_rate(0, trials, risk / (4 if claim.mu is None else 2))
        return bool(rate < claim.least_fnr(rate))

    return _fewest(refutes)


def fewest_canaries(claim: Claim, risk: float) -> int | None:
    def refutes(canaries: int) -> bool:
        guesses = canaries // 2 * 2
        if claim.has_curve:
            return one_run_refutes(claim.least_fnr, canaries, guesses, guesses, risk / 2)
        if guesses * scipy.special.log_expit(claim.epsilon) >= math.log(risk):
            return False  # a shortcut: delta's term only adds, and is slow for millions
        return one_run_p_value(canaries, guesses, guesses, claim.epsilon, claim.delta) < risk

    return _fewest(refutes)


def _fewest(is_enough: Callable[[int], bool]) -> int | None:
    enough = next((2**p for p in range(1, MOST_TRIALS.bit_length()) if is_enough(2**p)), None)
    return enough and bisect.bisect_left(range(enough), True, enough // 2, key=is_enough)
