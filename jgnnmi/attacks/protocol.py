"""What an attack sees and gives. It never sees a method, so any model is attacked alike."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Protocol

import numpy as np

from jgnnmi.seeding import Identity


@dataclasses.dataclass(frozen=True, eq=False)
class Evidence:
    """One target's answers on one query graph, and what else the attacker is told.

    Attributes:
        logits: A row for each node of the graph.
        labels: The true classes; an unlabelled node's score is never read.
        known: The nodes whose membership the attacker is told.
        known_membership: Whether each of `known` is a member. No other membership is in here.
        identity: The root seed and the run's name, from which the attack draws its randomness.
    """

    logits: np.ndarray
    labels: np.ndarray
    known: np.ndarray
    known_membership: np.ndarray
    identity: Identity


class Attack(Protocol):
    def score(self, cases: Iterable[Evidence]) -> Iterator[np.ndarray]:
        """Yields, for each case in order, a score a node; a higher score says "member".

        The cases come as a stream, so that an attack can batch them through the sweep.
        """
