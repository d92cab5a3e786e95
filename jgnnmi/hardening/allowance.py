"""How much `harden` may train, and how that is shared between its search and its confirmation."""

import dataclasses
import math

from jgnnmi.attacks.guided import GuidedAttack

FEWEST_SPLITS, FEWEST_SHADOWS = 3, GuidedAttack.fewest_shadows


def confirmation_cost(splits: int, shadows: int) -> int:
    """For one model: its targets, their pool, and `guided`'s own shadows for each target."""
    if shadows < FEWEST_SHADOWS:
        return splits + shadows
    return splits + shadows + splits * (shadows - GuidedAttack().pooled_shadows(shadows))


@dataclasses.dataclass
class Allowance:
    """The search may spend half, and more of the trainings if the confirmation needs fewer.

    Attributes:
        wanted: The confirmation's splits and shadows.
        pace: The seconds that a training and its attacks take.
    """

    trainings: float
    seconds: float
    wanted: tuple[int, int]
    spent_trainings: int = 0
    spent_seconds: float = 0.0
    pace: float = 0.0

    def allows_search(self, trainings: int) -> bool:
        reserved = min(2 * confirmation_cost(*self.wanted), self.trainings / 2)
        in_time = self.spent_seconds < self.seconds / 2
        return in_time and self.spent_trainings + trainings <= self.trainings - reserved

    def confirmation(
        self, models: int, fewest: tuple[int, int] = (FEWEST_SPLITS, FEWEST_SHADOWS)
    ) -> tuple[int, int] | None:
        """The most splits and shadows that what is left allows, if it allows the `fewest`."""
        timely = (self.seconds - self.spent_seconds) / self.pace if self.pace else math.inf
        left, (splits, shadows) = min(self.trainings - self.spent_trainings, timely), self.wanted
        while models * confirmation_cost(splits, shadows) > left:
            if shadows > FEWEST_SHADOWS:
                shadows = max(FEWEST_SHADOWS, shadows * 3 // 4)
            elif shadows > fewest[1]:
                shadows -= 2  # they come in pairs
            elif splits > fewest[0]:
                splits -= 1
            else:
                return None
        return splits, shadows

    def least_confirmation(self) -> tuple[int, int]:
        return min(FEWEST_SPLITS, self.wanted[0]), FEWEST_SHADOWS
