"""Our own attack: a classifier trained on the shadows, each in turn standing in for the target.

A first round scores each node from calibrated signals. A second also knows the first's guesses
for the neighbours, and queries the model on the training graph that they suggest.
"""

import dataclasses
import warnings
from collections.abc import Callable, Sequence

import numpy as np
import scipy.special

from jgnnmi.attacks.protocol import Attack, Knowledge, Outputs, Scorer
from jgnnmi.attacks.signals import log_odds, shadow_members, tamed
from jgnnmi.attacks.trees import fit_trees
from jgnnmi.attacks.views import Views, calibrated, with_neighbours
from jgnnmi.seeding import seeded_rng

_MOST_STAND_INS = 16  # and as many shadows answer the second round's queries
_MOST_EXAMPLES = 60_000

Classifier = Callable[[np.ndarray], np.ndarray]


@dataclasses.dataclass(frozen=True, kw_only=True)
class LearnedAttack(Attack):
    """`learned`: ours, a classifier trained with each shadow in turn as the target."""

    fewest_shadows = 4

    def prepare(self, knowledge: Knowledge) -> Scorer:
        members, rounds = shadow_members(knowledge.shadows), _Rounds(knowledge)
        rng = seeded_rng(*knowledge.identity, "learned")
        stand_ins = [
            (shadow.outputs, _references(members, index))
            for index, shadow in enumerate(knowledge.shadows[:_MOST_STAND_INS])
        ]
        labelled = np.flatnonzero(knowledge.labels >= 0)
        picked = [rng.permutation(labelled)[: _MOST_EXAMPLES // len(stand_ins)] for _ in stand_ins]

        def train(rows: Sequence[np.ndarray]) -> Classifier:
            examples = np.concatenate([each[at] for each, at in zip(rows, picked, strict=True)])
            answers = np.concatenate([members[index, at] for index, at in enumerate(picked)])
            return _fit(examples, answers, int(rng.integers(2**32)))

        rows = [rounds.first(*stand_in) for stand_in in stand_ins]
        first, everyone = train(rows), np.arange(len(members))
        if not any(shadow.outputs.graph.adjacency.nnz for shadow in knowledge.shadows):
            return lambda outputs: first(rounds.first(outputs, everyone))
        second = train(
            [rounds.second(*s, r, first(r)) for s, r in zip(stand_ins, rows, strict=True)]
        )

        def score(outputs: Outputs) -> np.ndarray:
            own = rounds.first(outputs, everyone)
            return second(rounds.second(outputs, everyone, own, first(own)))

        return score


class _Rounds:
    """A model's features, a row a node, against the shadows whose indices are `references`."""

    def __init__(self, knowledge: Knowledge) -> None:
        self._knowledge, self._views = knowledge, Views(knowledge)
        self._members = shadow_members(knowledge.shadows)
        self._signals = np.stack([self._views(shadow.outputs) for shadow in knowledge.shadows])

    def first(self, outputs: Outputs, references: np.ndarray) -> np.ndarray:
        labels, graph = self._knowledge.labels, outputs.graph
        own, shared = calibrated(
            self._views(outputs), self._signals[references], self._members[references], labels
        )
        controls = [np.log1p(graph.degrees), self._knowledge.chances()]
        return _as_rows([*controls, *own, *with_neighbours(shared, graph, labels)])

    def second(
        self, outputs: Outputs, references: np.ndarray, rows: np.ndarray, guesses: np.ndarray
    ) -> np.ndarray:
        labels, graph, shadows = self._knowledge.labels, outputs.graph, self._knowledge.shadows
        chances = np.where(labels >= 0, scipy.special.expit(guesses), self._members.mean())
        around = graph.adjacency @ chances
        columns = [np.log1p(around), *with_neighbours([chances, guesses], graph, labels)]
        if outputs.ask:
            likely = chances > np.quantile(chances, 1 - self._members.mean())
            ends = np.repeat(likely, graph.degrees), likely[graph.adjacency.indices]
            queries = [graph.keeping(ends[0] & ends[1]), graph.keeping(ends[0] | ends[1])]
            references = references[:_MOST_STAND_INS]
            signals = np.array(
                [
                    [log_odds(tamed(logits), labels) for logits in model.ask(queries)]
                    for model in [outputs, *(shadows[index].outputs for index in references)]
                    if model.ask
                ]
            )
            own, shared = calibrated(signals[0], signals[1:], self._members[references], labels)
            columns += [likely, *own, *with_neighbours(shared, graph, labels)]
        return np.hstack([rows, _as_rows(columns)])


def _references(members: np.ndarray, index: int) -> np.ndarray:
    """Neither a stand-in nor its complement, whose membership would give its own away."""
    others = np.arange(len(members)) != index
    complement = ~(members & members[index]).any(axis=1)
    complement &= (members | members[index]).sum(axis=1) >= members.shape[1] - 1
    return np.flatnonzero(others & ~complement if (others & ~complement).any() else others)


def _as_rows(columns: list[np.ndarray]) -> np.ndarray:
    return np.nan_to_num(np.column_stack(columns).clip(-1e9, 1e9)).astype(np.float32)


def _fit(rows: np.ndarray, is_member: np.ndarray, seed: int) -> Classifier:
    """The mean log-odds of boosted trees and of a small network."""
    from sklearn.exceptions import ConvergenceWarning  # all slow to import
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    trees = fit_trees(rows, is_member, count=100, depth=4, seed=seed)
    layers = MLPClassifier(
        64, alpha=0.03, batch_size=min(256, len(rows)), max_iter=20, random_state=seed
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network = make_pipeline(StandardScaler(), layers).fit(rows, is_member)

    def log_odds_of(rows: np.ndarray) -> np.ndarray:
        chances = network.predict_proba(rows).astype(np.float64).clip(1e-7, 1)
        return (trees(rows) + np.log(chances[:, 1] / chances[:, 0])) / 2

    return log_odds_of
