"""The checks of `verify` by name. A check gives None if it does not apply to the method."""

from collections.abc import Callable

from jgnnmi.canaries.bypass import bypass_inspection
from jgnnmi.canaries.game import Game, PrivateMethod
from jgnnmi.canaries.gradients import gradient_game
from jgnnmi.canaries.inspections import Inspection, bounding_inspection, keys_inspection
from jgnnmi.canaries.labels import label_game
from jgnnmi.canaries.perturbation import perturbation_game
from jgnnmi.canaries.sums import aggregation_game, queries_game
from jgnnmi.canaries.whole_method import training_game

WHOLE_METHOD, BOUNDING, LABEL = "method", "bounding", "label"

CHECKS: dict[str, Callable[[PrivateMethod], Game | Inspection | None]] = {
    "aggregation": aggregation_game,
    "queries": queries_game,
    "gradient": gradient_game,
    LABEL: label_game,
    "perturbation": perturbation_game,
    BOUNDING: bounding_inspection,
    "keys": keys_inspection,
    "bypass": bypass_inspection,
    WHOLE_METHOD: training_game,
}
PAIR_ONLY = ("gradient", LABEL, BOUNDING, "keys", "bypass")  # they have room for one canary
