"""What an attack sees and gives. It never sees a method, so any model is attacked alike.

A score is a number a node, and a higher one says "member". An unlabelled node's is never read.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from jgnnmi.data.graph import Features
from jgnnmi.seeding import Identity
from jgnnmi.splits.split import QueryGraph

Ask = Callable[[Sequence[QueryGraph]], Iterable[np.ndarray]]


@dataclasses.dataclass(frozen=True, eq=False)
class Outputs:
    """A model as an attacker sees it.

    Attributes:
        graph: The edges that the attacker has.
        logits: The model's answer on those, a row a node.
        ask: Gives its logits on further graphs, made of those edges; None if it cannot be queried.
    """

    graph: QueryGraph
    logits: np.ndarray
    ask: Ask | None = None


class Shadow(NamedTuple):
    """A model trained as the target was, on a split of its own."""

    outputs: Outputs
    members: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Knowledge:
    """What the attacker has before it meets a target. No target's membership is in here.

    Attributes:
        prior: Gives the chance that the sampler picks each node.
        reach: How many hops away a node can change another's output.
    """

    features: Features
    labels: np.ndarray
    shadows: Sequence[Shadow]
    prior: Callable[[], np.ndarray]
    reach: int
    identity: Identity


@dataclasses.dataclass(frozen=True, eq=False)
class Evidence:
    """A target's outputs, with the membership of the `known` nodes and of no others."""

    outputs: Outputs
    knowledge: Knowledge
    known: np.ndarray
    known_membership: np.ndarray
    identity: Identity


class Attack:
    """What an attack needs."""

    fewest_shadows: ClassVar[int] = 0
    needs_queries: ClassVar[bool] = False
    is_control: ClassVar[bool] = False  # a control reads no output of the target


class ToldAttack(Attack):
    """It is told part of the membership, and is scored on the rest."""

    def score(self, cases: Iterable[Evidence]) -> Iterator[np.ndarray]:
        """Yields each case's scores in order. They come as a stream, so that it can batch them."""
        raise NotImplementedError


Scorer = Callable[[Outputs], np.ndarray]


class UntoldAttack(Attack):
    """It is told no membership, and is scored on every node."""

    def prepare(self, knowledge: Knowledge) -> Scorer:
        """Does once the work that serves every target."""
        raise NotImplementedError
