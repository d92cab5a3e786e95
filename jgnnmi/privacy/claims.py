"""What a guarantee promises about any test of two neighbours: its trade-off curve."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.special

from jgnnmi.privacy.accountant import deltas_of, epsilon_of, unsampled_mu
from jgnnmi.privacy.deferred import dp_accounting

_POINTS = 40


@dataclasses.dataclass(frozen=True)
class Claim:
    """(epsilon, delta)-privacy, and whatever more is known of the curve.

    Attributes:
        mu: The shift of the curve, if it is exactly Gaussian.
        also: Further pairs of epsilon and delta that hold as well.
    """

    epsilon: float
    delta: float
    mu: float | None = None
    also: tuple[tuple[float, float], ...] = ()

    @classmethod
    def gaussian(cls, epsilon: float, delta: float) -> "Claim":
        return cls(epsilon, delta, 1 / dp_accounting.get_sigma_gaussian(epsilon, delta))

    @classmethod
    def of(cls, mechanisms: Iterable[Any], delta: float, accountant: str) -> "Claim":
        used = tuple(mechanism for mechanism in mechanisms if mechanism.count)
        epsilon = epsilon_of(used, delta, accountant)
        if not (used and all(mechanism.gaussian for mechanism in used)):
            return cls(epsilon, delta)
        if not any(mechanism.samples for mechanism in used):
            return cls(epsilon, delta, unsampled_mu(used))
        grid = np.linspace(0, epsilon, _POINTS).tolist()
        return cls(epsilon, delta, also=tuple(zip(grid, deltas_of(used, grid), strict=True)))

    @property
    def has_curve(self) -> bool:
        """Whether it promises more than its one epsilon and delta."""
        return self.mu is not None or bool(self.also)

    def least_fnr(self, fpr: np.ndarray) -> np.ndarray:
        """No test with this false positive rate may miss the canary less often."""
        epsilons, deltas = np.transpose([(self.epsilon, self.delta), *self.also])
        odds, fpr = np.exp(np.minimum(epsilons, 700)), np.asarray(fpr)
        lines = 1 - deltas - odds * fpr[..., None], (1 - deltas - fpr[..., None]) / odds
        least = np.maximum(*lines).max(axis=-1).clip(0)
        if self.mu is None:
            return least
        return np.maximum(least, scipy.special.ndtr(-scipy.special.ndtri(fpr) - self.mu))
