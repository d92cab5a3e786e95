"""Guided shadows: each round's are trained near the target's guessed members.

A node's output depends on who else was a member. Independent shadows leave that as noise, and
these take it out. "Cascading and Proxy Membership Inference Attacks" (NDSS 2026) is similar.
"""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy
import scipy.special

from jgnnmi.attacks.network import as_table, fit_networks
from jgnnmi.attacks.protocol import Attack, Knowledge, Outputs, Scorer, Shadow, ask_each
from jgnnmi.attacks.query_signals import QuerySignals, classes_of
from jgnnmi.attacks.rounds import OWN, Direction, Sums, against_shadows, stratified_members
from jgnnmi.attacks.shadow_statistics import shadow_members
from jgnnmi.errors import InputError
from jgnnmi.options import whole
from jgnnmi.seeds import seeded_rng
from jgnnmi.splits.split import QueryGraph

FEWEST_A_ROUND = 8
_LEAST_CHANCE = 0.04  # of being IN, and of being OUT, where the members' share allows it
_MOST_EXAMPLES, _STEPS = 120_000, 3000


@dataclasses.dataclass(frozen=True, kw_only=True)
class GuidedAttack(Attack):
    """`guided`: ours, which trains shadows anew for each target, in rounds.

    Attributes:
        rounds: Among which the shadows are divided; fewer if one would get under 8.
    """

    rounds: int = 4

    fewest_shadows = 2 * FEWEST_A_ROUND
    usual_shadows = 128
    trains_shadows = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "rounds", whole(1)("rounds", self.rounds))

    def pooled_shadows(self, budget: int) -> int:
        return round_sizes(budget, self.rounds)[0]

    def prepare(self, knowledge: Knowledge) -> Scorer:
        if knowledge.train_shadows is None or knowledge.budget < self.fewest_shadows:
            raise InputError(f"guided needs train_shadows, and a budget of {self.fewest_shadows}")
        first, *later = round_sizes(knowledge.budget, self.rounds)
        return Guide(knowledge, knowledge.shadows[:first], later)


def round_sizes(budget: int, rounds: int) -> list[int]:
    rounds = max(1, min(rounds, budget // FEWEST_A_ROUND))
    return [len(part) for part in np.array_split(range(budget), rounds)]


class Signals(NamedTuple):
    """Some models' signals by model, query and node, and their `QuerySignals.residuals`."""

    phi: np.ndarray
    residuals: list[np.ndarray]

    def joined(self, other: "Signals") -> "Signals":
        pairs = zip(self.residuals, other.residuals, strict=True)
        return Signals(np.concatenate([self.phi, other.phi]), list(map(np.concatenate, pairs)))


class _Learnt(NamedTuple):
    """What one target's rounds pass on: a direction for each ridge, and sums for each view."""

    directions: list[Direction]
    sums: dict[int, Sums]


class Guide:
    """Scores a target with its log-odds of membership."""

    def __init__(self, knowledge: Knowledge, first: Sequence[Shadow], sizes: list[int]) -> None:
        self._knowledge, self._first, self._sizes = knowledge, first, sizes
        self._labels, self._classes = knowledge.labels, classes_of(knowledge.labels)
        self._count = round(shadow_members(first).sum(axis=1).mean())
        self._prior = scipy.special.logit(knowledge.chances().clip(0.005, 0.995))
        shadows = [shadow.outputs for shadow in first]
        self._query_signals = QuerySignals(knowledge, [z for z, *_ in self._answers(shadows, None)])
        self._first_signals = self._signals(shadows, None)
        self._neighbours = functools.lru_cache(1)(knowledge.task.neighbours)

    def __call__(self, target: Outputs) -> np.ndarray:
        knowledge, first = self._knowledge, self._first_signals
        earlier = _Learnt([Direction(self._query_signals.pull) for _ in first.residuals], {})
        rng = seeded_rng(*knowledge.identity, "guided")
        signals = first.joined(self._signals([target], None))
        odds = self._round(rng, self._first, target, signals, self._prior, earlier)
        pooled, guided = odds, []
        for index, size in enumerate(self._sizes):
            chances = self._chances(odds)
            masks = stratified_members(rng, chances, size, self._count)
            assert knowledge.train_shadows is not None
            shadows = knowledge.train_shadows(list(masks), (index,))
            if len(shadows) < FEWEST_A_ROUND // 2:  # the others diverged
                continue
            likely = odds >= np.sort(odds)[-self._count]
            signals = self._signals([*(shadow.outputs for shadow in shadows), target], likely)
            odds = self._round(rng, shadows, target, signals, odds, earlier)
            guided.append(odds)
        # Each round has errors of its own, from its few shadows.
        odds = np.mean(guided[-2:] or [odds], axis=0)
        # Only the first round's shadows show how a biased sampler's members go together.
        return (odds + pooled) / 2 if np.ptp(self._prior[self._labels >= 0]) else odds

    def _chances(self, odds: np.ndarray) -> np.ndarray:
        """Chances that sum to the number of members, and are never quite 0 or 1."""
        share = self._count / len(odds)

        def chances(shift: float) -> np.ndarray:
            least = (min(_LEAST_CHANCE, side / 2) for side in (share, 1 - share))
            return scipy.special.expit(odds + shift).clip(next(least), 1 - next(least))

        reach = np.abs(odds).max() + 30
        return chances(scipy.optimize.brentq(lambda s: chances(s).mean() - share, -reach, reach))

    def _answers(self, models: Sequence[Outputs], likely: np.ndarray | None) -> Iterator[list[Any]]:
        """Each model's logits without edges, and on the graphs that `likely` suggests."""

        @functools.lru_cache(1)
        def queries(graph: QueryGraph) -> list[QueryGraph]:
            if likely is None or self._knowledge.fixed_questions:
                return [graph.without_edges()]
            return [graph.without_edges(), *self._knowledge.task.guessed_queries(graph, likely)]

        if all(model.ask for model in models) and any(m.graph.adjacency.nnz for m in models):
            return ask_each((model.ask, queries(model.graph)) for model in models)
        return ([model.logits] for model in models)

    def _signals(self, models: Sequence[Outputs], likely: np.ndarray | None) -> Signals:
        phi, alone, tamed = [], [], self._knowledge.task.tamed
        for model, answers in zip(models, self._answers(models, likely), strict=True):
            own, without_edges = self._signals_of(model, [tamed(each) for each in answers])
            phi.append(np.array(own, np.float32))
            alone.append(without_edges)
        return Signals(np.array(phi), self._query_signals.residuals(alone))

    def _signals_of(self, model: Outputs, answers: list[Any]) -> tuple[list[Any], np.ndarray]:
        """One model's signals, and its logits without edges."""
        task, (alone, *guessed) = self._knowledge.task, answers
        usual = [*task.signals(task.tamed(model.logits)), *task.signals(alone)]
        return [*usual, *map(task.signal, guessed)], alone

    def _round(
        self,
        rng: np.random.Generator,
        shadows: Sequence[Shadow],
        target: Outputs,
        signals: Signals,
        odds: np.ndarray,
        earlier: _Learnt,
    ) -> np.ndarray:
        """The target's new log-odds. `earlier` is brought up to date."""
        members, labelled = shadow_members(shadows), np.flatnonzero(self._labels >= 0)
        picked = rng.permutation(labelled)[: _MOST_EXAMPLES // len(shadows)]
        graphs = [*(shadow.outputs.graph for shadow in shadows), target.graph]
        examples, own = [], []
        for column in self._columns(signals, members, graphs, odds, earlier):
            examples.append(column[:-1, picked].ravel())
            own.append(column[-1].copy())
            del column  # a view, which would keep a large array alive while the next is made
        # Each node counts as often IN as OUT, so that the last guess is not counted twice.
        share = members[:, picked].mean(axis=0)
        weights = np.where(members[:, picked], 1 - share, share) / np.maximum(
            share * (1 - share), 1e-6
        )
        weights = weights.ravel() + 1e-9
        ratios = fit_networks(as_table(examples), members[:, picked].ravel(), rng, weights, _STEPS)
        return self._prior + np.where(self._labels >= 0, ratios([as_table(own)])[0], 0)

    def _columns(
        self,
        signals: Signals,
        members: np.ndarray,
        graphs: list[QueryGraph],
        odds: np.ndarray,
        earlier: _Learnt,
    ) -> Iterator[np.ndarray]:
        """Yields each input of the round's network, with a row for each model."""

        def around(columns: np.ndarray) -> np.ndarray:
            """From column, model and node, to each column's mean over each kind of neighbour."""
            if len(set(graphs)) == 1 or not self._neighbours(graphs[0]):
                flat = np.ascontiguousarray(columns.reshape(-1, columns.shape[-1]).T)
                kinds = self._neighbours(graphs[0])
                means = (near.means(flat).T.reshape(columns.shape) for near in kinds)
                return np.concatenate([columns[:0], *means])
            each = (
                [near.means(columns[:, at].T) for near in self._neighbours(graph)]
                for at, graph in enumerate(graphs)
            )
            return np.stack([np.hstack(means).T for means in each], axis=1)

        degrees = np.log1p(list(map(self._knowledge.task.degrees, graphs)), dtype=np.float32)
        guesses = np.broadcast_to(scipy.special.expit(odds).astype(np.float32), degrees.shape)
        yield degrees
        yield from around(np.stack([np.ones_like(degrees), degrees, guesses]))
        views = []
        for direction, rows in zip(earlier.directions, signals.residuals, strict=True):
            views.append(direction.along(rows))
            direction.learn(self._knowledge.task.centred(rows[:-1]), members)
        for at, view in enumerate([*views, *signals.phi.transpose(1, 0, 2)]):
            sums = earlier.sums.get(at, Sums())
            columns, earlier.sums[at] = against_shadows(view, members, self._classes, sums)
            yield from columns
            yield from around(columns[OWN:])
            del columns
