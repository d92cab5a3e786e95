"""Mechanisms, their accounting, and the guarantee that they give."""

from jgnnmi.keys import secret_key
from jgnnmi.privacy.accounting import calibrate_noise, compute_epsilon
from jgnnmi.privacy.aggregation import aggregate
from jgnnmi.privacy.budget import Budget, Sizes
from jgnnmi.privacy.guarantee import Guarantee, compose
from jgnnmi.privacy.mechanisms import NeighbourhoodSgd, NoisySum, PoissonSgd, RandomisedResponse
from jgnnmi.privacy.statement import not_covered

__all__ = [
    "Budget",
    "Guarantee",
    "NeighbourhoodSgd",
    "NoisySum",
    "PoissonSgd",
    "RandomisedResponse",
    "Sizes",
    "aggregate",
    "calibrate_noise",
    "compose",
    "compute_epsilon",
    "not_covered",
    "secret_key",
]
