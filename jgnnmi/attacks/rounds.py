"""The statistics of `guided`: a round's models against its shadows, each left out of its own."""

from typing import Any, NamedTuple

import numpy as np
import scipy.special

from jgnnmi.attacks.query_signals import less_class_means

_GAP_WEIGHT = 1.0  # the pooled gap counts as four shadows on random halves
_VARIANCE_WEIGHT = 12  # the pooled variance counts as this many of a node's own residuals
_WILD = 25  # times the ninth decile of the nodes' squared residuals

OWN = 4


class Sums(NamedTuple):
    """Of earlier rounds, each about its own means: membership by signal, and membership squared."""

    products: Any = 0.0
    squares: Any = 0.0


def stratified_members(
    rng: np.random.Generator, chances: np.ndarray, shadows: int, count: int
) -> np.ndarray:
    """A mask of `count` members for each shadow. A node is in about its share of them."""
    strata = rng.permuted(
        np.broadcast_to(np.arange(shadows)[:, None], (shadows, len(chances))), axis=0
    )
    draws = (strata + rng.random(strata.shape)) / shadows
    with np.errstate(divide="ignore"):
        order = np.argsort(scipy.special.logit(draws) - scipy.special.logit(chances), axis=1)
    members = np.zeros(order.shape, bool)
    np.put_along_axis(members, order[:, :count], True, axis=1)
    return members


def against_shadows(
    signals: np.ndarray, members: np.ndarray, classes: np.ndarray, earlier: Sums
) -> tuple[np.ndarray, Sums]:
    """Columns for each model: `OWN` of them, and then those that tell of neighbours too.

    Args:
        signals: One view of each shadow, and last of the target, a column a node.
        members: The shadows'.
        classes: As `classes_of` gives them.
        earlier: They sharpen the gap between IN and OUT, which changes less than the level does.

    Returns:
        An array by column, model and node, and the sums with this round's.
    """
    shadows, level = len(members), signals[:-1].mean(axis=0)
    # A model as a whole leans toward some classes, whoever its members are.
    values = less_class_means(signals - level, classes).astype(signals.dtype)
    inside = np.vstack([members, np.zeros(len(level), np.float32)])

    def others(rows: np.ndarray) -> np.ndarray:
        total = rows[:-1].sum(axis=0)
        return np.vstack([total - rows[:-1], total])

    count = others(np.ones((shadows + 1, 1), np.float32))
    share, mean = others(inside) / count, others(values) / count
    products = others(inside * values) - count * share * mean
    squares = count * share * (1 - share)
    spread = others(values**2) - count * mean**2
    tame = spread[-1] <= _WILD * np.quantile(spread[-1], 0.9)

    sums = Sums(earlier.products + products, earlier.squares + squares)
    pooled_gap = products[-1, tame].sum() / max(squares[-1, tame].sum(), 1e-6)
    gap = (sums.products + _GAP_WEIGHT * pooled_gap) / (sums.squares + _GAP_WEIGHT)
    left = np.maximum(spread - 2 * gap * products + gap**2 * squares, 0)
    pooled = left[-1, tame].mean() / shadows + 1e-12
    variance = (left + _VARIANCE_WEIGHT * pooled) / (count + _VARIANCE_WEIGHT)

    excess, deviation = values - mean - gap * (0.5 - share), np.sqrt(variance)
    middle = level + values - excess
    columns = (
        middle,
        np.log(deviation),
        (excess - gap / 2) / deviation,
        (excess + gap / 2) / deviation,
    )
    shared = excess, gap, np.arcsinh(gap * excess / variance)
    return np.stack([*columns, *shared], dtype=np.float32), Sums(
        sums.products[-1], sums.squares[-1]
    )


class Direction:
    """The way in which membership moves each node's row, as earlier rounds have shown it."""

    def __init__(self, pull: np.ndarray) -> None:
        self._pull, self._sizes = pull, np.linalg.norm(pull, axis=1, keepdims=True)
        self._products, self._squares, self._noise = np.zeros_like(pull), 1e-6, 0.0

    def along(self, rows: np.ndarray) -> np.ndarray:
        """`rows` are by model, node and class. It leaves the pull only as far as it is sure."""
        usual = self._pull / np.maximum(self._sizes, 1e-12)
        gaps, noise = self._products / self._squares, self._noise / self._squares**2
        gap = np.sum(gaps * usual, axis=1, keepdims=True)
        aside, typical = gaps - gap * usual, abs(np.median(gap)) + 1e-12
        real = max(np.median(np.sum(aside**2, axis=1, keepdims=True) - noise), 0)
        way = np.maximum(gap, typical / 2) * usual + aside * real / (real + noise + 1e-24)
        way *= self._sizes / np.maximum(np.linalg.norm(way, axis=1, keepdims=True), 1e-30)
        return np.einsum("mnc,nc->mn", rows, way.astype(rows.dtype))

    def learn(self, rows: np.ndarray, members: np.ndarray) -> None:
        usual = self._pull / np.maximum(self._sizes, 1e-12)
        inside, rows = members - members.mean(axis=0), rows - rows.mean(axis=0)
        squares = np.sum(inside**2, axis=0)[:, None]
        aside = np.sum(rows**2, axis=2) - np.einsum("mnc,nc->mn", rows, usual) ** 2
        self._products = self._products + np.einsum("mn,mnc->nc", inside, rows)
        self._squares = self._squares + squares
        self._noise = self._noise + squares * np.maximum(aside.mean(axis=0), 0)[:, None]
