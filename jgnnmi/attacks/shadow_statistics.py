"""How a signal is distributed among the shadow models that had an example, and the others."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jgnnmi.attacks.protocol import Shadow
from jgnnmi.errors import InputError
from jgnnmi.tasks.outliers import ninth_decile
from jgnnmi.training.resident import array_module

_POOLED_WEIGHT = 12  # the pooled variance counts as this many of a node's own residuals
_SMALLEST_VARIANCE = 1e-12
_WILD_VARIANCE = 25  # times the ninth decile of the nodes' variances


def shadow_logits(shadows: Sequence[Shadow]) -> list[np.ndarray]:
    return [shadow.outputs.logits for shadow in _some(shadows)]


def shadow_members(shadows: Sequence[Shadow]) -> np.ndarray:
    return np.stack([shadow.members for shadow in _some(shadows)])


def _some(shadows: Sequence[Shadow]) -> Sequence[Shadow]:
    if not shadows:
        raise InputError("this attack needs shadows; give them in its Knowledge")
    return shadows


@dataclasses.dataclass(frozen=True)
class Gaussians:
    """For each node, a signal's mean and variance among the shadows that had it IN and OUT."""

    mean_in: np.ndarray
    mean_out: np.ndarray
    variance_in: np.ndarray
    variance_out: np.ndarray

    @classmethod
    def fit(cls, signals: Any, members: Any, labelled: Any, used: Any = None) -> "Gaussians":
        """`signals` and `members` have a row a shadow, in NumPy or JAX; `used` masks the rows.

        Each variance is shrunk toward one that is pooled over the `labelled` nodes, less outliers.
        A node that was never IN, or never OUT, takes its other mean, moved by the usual difference.
        """
        arrays = array_module(signals)
        rows = arrays.ones((len(signals), 1), bool) if used is None else used[:, None]

        def mean(values: Any, where: Any, axis: int) -> Any:
            return arrays.where(where, values, 0).sum(axis) / arrays.maximum(where.sum(axis), 1)

        spreads = mean((signals - mean(signals, rows, 0)) ** 2, rows, 0)
        usual = labelled & (spreads <= _WILD_VARIANCE * ninth_decile(spreads * labelled))
        sides = arrays.stack([members, ~members]) & rows
        counts, means = sides.sum(axis=1), mean(signals, sides, 1)
        squares = arrays.where(sides, (signals - means[:, None]) ** 2, 0).sum(axis=1)
        freedom = arrays.maximum(counts - 1, 0)

        shift = mean(means[0] - means[1], (counts > 0).all(axis=0) & usual, 0)
        means = arrays.where(counts > 0, means, means[::-1] + arrays.array([[shift], [-shift]]))

        # Without any node twice on a side, the spread between the shadows has to do.
        total, degrees = (arrays.where(usual, each, 0).sum(axis=1) for each in (squares, freedom))
        pooled = arrays.where(
            degrees > 0, total / arrays.maximum(degrees, 1), mean(spreads, usual, 0)
        )
        variances = (squares + _POOLED_WEIGHT * pooled[:, None]) / (freedom + _POOLED_WEIGHT)
        return cls(*means, *arrays.maximum(variances, _SMALLEST_VARIANCE))

    def log_ratio(self, signal: Any) -> Any:
        """log N(signal; IN) - log N(signal; OUT)."""
        log = array_module(signal).log
        inside = (signal - self.mean_in) ** 2 / self.variance_in + log(self.variance_in)
        outside = (signal - self.mean_out) ** 2 / self.variance_out + log(self.variance_out)
        return (outside - inside) / 2
