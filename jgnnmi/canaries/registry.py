"""The checks of `verify` by name. One that a method has no mechanism for gives None."""

from collections.abc import Callable

from jgnnmi.canaries.game import Game, Suspect
from jgnnmi.canaries.gradients import gradient_game
from jgnnmi.canaries.perturbation import perturbation_game
from jgnnmi.canaries.sums import aggregation_game, queries_game
from jgnnmi.canaries.trainings import training_game

WHOLE_METHOD = "method"

CHECKS: dict[str, Callable[[Suspect], Game | None]] = {
    "aggregation": aggregation_game,
    "queries": queries_game,
    "gradient": gradient_game,
    "perturbation": perturbation_game,
    WHOLE_METHOD: training_game,
}
PAIR_ONLY = ("gradient",)  # it has room for one canary
