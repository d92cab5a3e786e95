"""The bounds that a guarantee puts on a membership advantage, and whether each one applies.

A split of fixed size swaps two nodes, so a guarantee for one enters as (2 eps, (1 + e^eps) delta).
Where the split changes no neighbourhood, queries only process the weights further. So the
epsilon is the training's.
"""

import math
from typing import Any, NamedTuple

import scipy.special

from jgnnmi.privacy.accountant import unsampled_mu
from jgnnmi.privacy.guarantee import NODE, Guarantee, uncached


class Bound(NamedTuple):
    """`value` is capped at 1, since no advantage is higher."""

    bound: str
    value: float
    applies: bool
    reason: str


def advantage_bounds(guarantee: Guarantee, against: str | None) -> list[Bound]:
    """`against` is the reason why the split is not known to be exchangeable, if it is not."""
    trained = uncached(guarantee, 0)
    odds = math.exp(min(trained.epsilon, 100))
    swap_odds, swap_delta = odds**2, (1 + odds) * trained.delta
    used: Any = [mechanism for mechanism in trained.spent.values() if mechanism.count]
    mu = unsampled_mu(used) if all(m.gaussian and m.noise_std for m in used) else math.nan

    if guarantee.unit != NODE:
        against = "an edge-level guarantee bounds no attack on nodes"
    elif guarantee.reads_labels:
        against = (
            "its queries read the members' labels, which the training's epsilon does not cover"
        )
    holds = "the split is exchangeable, and swaps two protected nodes"

    def bound(name: str, value: float, unmet: str | None, detail: str = "") -> Bound:
        reason = against or unmet
        return Bound(name, min(value, 1.0), reason is None, reason or holds + detail)

    return [
        bound("yeom", swap_odds - 1, "it needs a delta of 0" if trained.delta else None),
        bound("humphries", (swap_odds - 1 + 2 * swap_delta) / (swap_odds + 1), None),
        bound(
            "gaussian",
            2 * float(scipy.special.ndtr(mu)) - 1,
            "the noise is not Gaussian" if math.isnan(mu) else None,
            "; it takes no credit for sampling batches",
        ),
    ]
