"""`harden`'s budget of trainings and of time."""

import math

import pytest

from jgnnmi import attacks
from jgnnmi.hardening.allowance import Allowance, confirmation_cost

pytestmark = pytest.mark.filterwarnings("ignore:.*guessing")


def test_the_allowance_shrinks_the_confirmation_to_what_is_left():
    assert confirmation_cost(5, 128) == 5 + 128 + 5 * (
        128 - attacks.GuidedAttack().pooled_shadows(128)
    )
    assert Allowance(3000, math.inf, (5, 128)).confirmation(2) == (5, 128)
    splits, shadows = Allowance(3000, 60, (5, 128), spent_seconds=30, pace=0.1).confirmation(2)
    assert 200 < 2 * confirmation_cost(splits, shadows) <= 300
    assert Allowance(3000, 60, (5, 128), spent_seconds=59, pace=0.1).confirmation(2) is None
    assert not Allowance(3000, 60, (5, 128), spent_seconds=31).allows_search(1)
