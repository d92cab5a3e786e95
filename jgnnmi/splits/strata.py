"""The attacker's split into known and scored nodes, for members drawn class by class.

Each class then has a fixed number of members. A class with too many among the known nodes has too
few among the scored, so an attacker that reads labels would do worse than chance.
"""

import numpy as np


def is_stratified(classes: np.ndarray, members: np.ndarray) -> bool:
    """Whether each class has its due share of the members, to within one node."""
    due = members.mean() * np.bincount(classes)
    return bool(np.abs(np.bincount(classes, members) - due).max() <= 1)


def stratified_part(
    seed: int, classes: np.ndarray, members: np.ndarray, share: float
) -> np.ndarray:
    """A mask with that share of each class's members and non-members, both rounded alike."""
    rng, part = np.random.default_rng(seed), np.zeros(len(classes), bool)
    start = rng.random()
    for side in (members, ~members):
        shuffled = rng.permutation(np.flatnonzero(side))
        by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
        part[by_class] = np.diff(np.floor(start + share * np.arange(len(by_class) + 1))) > 0
    return part
