"""Attacks that make one answer of many queries, and give that to `learned`."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import scipy.special

from jgnnmi.attacks.learned import LearnedAttack
from jgnnmi.attacks.protocol import Attack, Knowledge, Outputs, Scorer, Shadow
from jgnnmi.errors import InputError
from jgnnmi.options import whole
from jgnnmi.seeds import seeded_rng
from jgnnmi.splits.split import QueryGraph
from jgnnmi.tasks import NodeClassification, RowTask

_KEPT_SHARES = 0.25, 0.6  # of the features, from the first query to the last
_WITH_EDGES = 4  # one in so many of a label's queries is asked again with the edges


@dataclasses.dataclass(frozen=True, kw_only=True)
class LabelOnlyAttack(Attack):
    """`label_only`: how often each class is the answer as features are hidden (Conti et al. 2022).

    It reads nothing of an answer but its highest class.

    Attributes:
        queries: Of each model without edges. A quarter as many carry them.
    """

    queries: int = 128

    needs_task = NodeClassification
    fewest_shadows = LearnedAttack.fewest_shadows
    needs_queries = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "queries", whole(1)("queries", self.queries))

    def questions(self, graph: QueryGraph, features: int) -> list[QueryGraph]:
        return [*self._masked(graph, features), *self._masked(graph.without_edges(), features)]

    def _masked(self, graph: QueryGraph, features: int) -> list[QueryGraph]:
        draws = seeded_rng("label_only").random((self.queries, features))
        masks = draws < np.linspace(*_KEPT_SHARES, self.queries)[:, None]
        used = masks[::_WITH_EDGES] if graph.adjacency.nnz else masks
        return [graph, *(dataclasses.replace(graph, kept_features=mask) for mask in used)]

    def prepare(self, knowledge: Knowledge) -> Scorer:
        def margins(outputs: Outputs, graph: QueryGraph) -> np.ndarray:
            queries = self._masked(graph, knowledge.features.shape[1])
            classes = np.arange(outputs.logits.shape[1])
            wins = sum(z.argmax(axis=1)[:, None] == classes for z in _asked(outputs, queries))
            return scipy.special.ndtri((wins + 0.5) / (len(queries) + 1))

        return _learned_on(knowledge, margins, LearnedAttack(guessed_queries=False))


@dataclasses.dataclass(frozen=True, kw_only=True)
class AveragedAttack(Attack):
    """`averaged`: `learned` on the mean of repeated queries, for a model that answers with noise.

    Attributes:
        repeats: Of each query. A private model is charged for them all.
    """

    repeats: int = 8

    needs_task = RowTask
    fewest_shadows = LearnedAttack.fewest_shadows
    needs_queries = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "repeats", whole(1)("repeats", self.repeats))

    def questions(self, graph: QueryGraph, features: int) -> list[QueryGraph]:
        return [*self._repeated(graph), *self._repeated(graph.without_edges())]

    def _repeated(self, graph: QueryGraph) -> list[QueryGraph]:
        return [dataclasses.replace(graph, repeat=each) for each in range(self.repeats)]

    def prepare(self, knowledge: Knowledge) -> Scorer:
        def mean(outputs: Outputs, graph: QueryGraph) -> np.ndarray:
            return np.mean(list(_asked(outputs, self._repeated(graph))), axis=0)

        return _learned_on(knowledge, mean, LearnedAttack())


def _asked(outputs: Outputs, queries: Sequence[QueryGraph]) -> Iterator[np.ndarray]:
    if outputs.ask is None:
        raise InputError("this attack must be able to query the target and the shadows")
    return iter(outputs.ask(queries))


def _learned_on(
    knowledge: Knowledge, answer: Callable[[Outputs, QueryGraph], np.ndarray], attack: Attack
) -> Scorer:
    def changed(outputs: Outputs) -> Outputs:
        def ask(graphs: Sequence[QueryGraph]) -> list[np.ndarray]:
            return [answer(outputs, graph) for graph in graphs]

        return Outputs(outputs.graph, answer(outputs, outputs.graph), ask)

    shadows = [Shadow(changed(outputs), members) for outputs, members in knowledge.shadows]
    score = attack.prepare(dataclasses.replace(knowledge, shadows=shadows))
    return lambda outputs: score(changed(outputs))
