"""Mechanisms, their accounting, and the guarantee that they give."""

from jgnnmi.keys import secret_key
from jgnnmi.privacy.accountant import calibrate_noise, compute_epsilon
from jgnnmi.privacy.aggregation import aggregate
from jgnnmi.privacy.budget import Budget, Sizes
from jgnnmi.privacy.budget_shift import shift_budget
from jgnnmi.privacy.edge_weights import balanced_weights
from jgnnmi.privacy.guarantee import Guarantee, compose
from jgnnmi.privacy.mechanisms import NeighbourhoodSgd, PoissonSgd, RandomisedResponse
from jgnnmi.privacy.protocol import Gaussian, Mechanism
from jgnnmi.privacy.statement import not_covered
from jgnnmi.privacy.sums import BalancedSum, FavouringSum, NoisySum

__all__ = [
    "BalancedSum",
    "Budget",
    "FavouringSum",
    "Gaussian",
    "Guarantee",
    "Mechanism",
    "NeighbourhoodSgd",
    "NoisySum",
    "PoissonSgd",
    "RandomisedResponse",
    "Sizes",
    "aggregate",
    "balanced_weights",
    "calibrate_noise",
    "compose",
    "compute_epsilon",
    "not_covered",
    "secret_key",
    "shift_budget",
]
