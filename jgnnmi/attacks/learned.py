"""Our own attack: a classifier trained on the shadows, each in turn playing the target.

A first round scores each node from calibrated signals. A second also knows the first's guesses
for the neighbours, and queries the model on the training graph that they suggest.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.special

from jgnnmi.attacks.network import as_table, fit_networks
from jgnnmi.attacks.protocol import (
    Attack,
    BatchScorer,
    Knowledge,
    Outputs,
    Scorer,
    ask_each,
    without_edges,
)
from jgnnmi.attacks.query_signals import (
    OWN,
    QuerySignals,
    calibrate,
    classes_of,
    with_neighbours,
)
from jgnnmi.attacks.shadow_statistics import shadow_members
from jgnnmi.devices import accelerated
from jgnnmi.seeds import seeded_rng
from jgnnmi.splits.split import QueryGraph
from jgnnmi.training.jobs import Job, stream_groups

_MOST_TEACHERS = 16  # shadows that play the target, and that answer the second round's queries
_MOST_EXAMPLES, _NODES_AT_ONCE = 60_000, 2**19

# From a model and its logits without edges, to further signals with a number for each node.
FurtherSignals = Callable[[Outputs, np.ndarray], Iterable[np.ndarray]]


class _Model(NamedTuple):
    """One that is scored, and the indices of the shadows that it is set against."""

    outputs: Outputs
    references: np.ndarray


@dataclasses.dataclass(frozen=True, kw_only=True)
class LearnedAttack(Attack):
    """`learned`: ours, a classifier trained with each shadow in turn as the target.

    Attributes:
        guessed_queries: Whether it also queries the training graph that its first round suggests.
    """

    guessed_queries: bool = True

    fewest_shadows = 4
    learns_from_shadows = True

    def prepare(self, knowledge: Knowledge) -> Scorer:
        return learned_scorer(knowledge, self.guessed_queries)


def learned_scorer(
    knowledge: Knowledge, guessed_queries: bool, further: FurtherSignals = lambda *_: ()
) -> BatchScorer:
    members = shadow_members(knowledge.shadows)
    rounds = _Rounds(knowledge, guessed_queries and not knowledge.fixed_questions, further)
    rng = seeded_rng(*knowledge.identity, "learned")
    contested = (
        np.ones(members.shape[1], bool) if knowledge.contested is None else knowledge.contested
    )
    teachers = [
        _Model(shadow.outputs, _references(members[:, contested], index))
        for index, shadow in enumerate(knowledge.shadows[:_MOST_TEACHERS])
    ]
    labelled = np.flatnonzero((knowledge.labels >= 0) & contested)
    picked = [rng.permutation(labelled)[: _MOST_EXAMPLES // len(teachers)] for _ in teachers]
    # A model's table is large, so those of a large graph are made a few at a time, and made again.
    step = max(1, _NODES_AT_ONCE // len(knowledge.labels))
    first_rows = functools.lru_cache(1)(lambda at: rounds.first(teachers[at : at + step]))

    def train(tables_from: Callable[[int], list[np.ndarray]]) -> Any:
        tables = (table for at in range(0, len(teachers), step) for table in tables_from(at))
        examples = np.concatenate([table[at] for table, at in zip(tables, picked, strict=True)])
        answers = np.concatenate([members[index, at] for index, at in enumerate(picked)])
        return fit_networks(examples, answers, rng)

    def second_rows(at: int) -> list[np.ndarray]:
        return rounds.second(teachers[at : at + step], first_rows(at), first(first_rows(at)))

    first, second = train(first_rows), None
    kinds = (near for s in knowledge.shadows for near in knowledge.task.neighbours(s.outputs.graph))
    if any(near.counts.any() for near in kinds):
        second = train(second_rows)
    first_rows.cache_clear()

    def score(targets: Sequence[Outputs]) -> list[np.ndarray]:
        models = [_Model(outputs, np.arange(len(members))) for outputs in targets]
        guesses = first(rows := rounds.first(models))
        return second(rounds.second(models, rows, guesses)) if second else guesses

    return BatchScorer(score)


class _Rounds:
    """Gives each model's features, a row a node."""

    def __init__(
        self, knowledge: Knowledge, guessed_queries: bool, further: FurtherSignals
    ) -> None:
        self._guessed_queries, self._further = guessed_queries, further
        self._knowledge, self._labels, self._task = knowledge, knowledge.labels, knowledge.task
        self._members = shadow_members(knowledge.shadows)
        self._shared = classes_of(knowledge.labels), knowledge.labels >= 0
        shadows = [shadow.outputs for shadow in knowledge.shadows]
        alone = without_edges(shadows)
        self._query_signals = QuerySignals(knowledge, alone)
        signals = np.stack(list(map(self._signals_of, shadows, alone)), axis=1)
        self._known = dict(zip(shadows, signals.swapaxes(0, 1), strict=True))
        self._signals = list(signals)

    def first(self, models: Sequence[_Model]) -> list[np.ndarray]:
        new = [model.outputs for model in models if model.outputs not in self._known]
        alone = zip(new, without_edges(new), strict=True)
        signals = self._known | {each: self._signals_of(each, z) for each, z in alone}

        def inputs(model: _Model) -> list[Any]:
            used = np.isin(np.arange(len(self._members)), model.references)
            views = zip(signals[model.outputs], self._signals, strict=True)
            return [(own, others, self._members, used) for own, others in views]

        calibrated = self._calibrated((model.outputs.graph, inputs(model)) for model in models)
        degrees = (np.log1p(self._task.degrees(model.outputs.graph)) for model in models)
        chances = self._knowledge.chances()
        return [as_table([a, chances, *b]) for a, b in zip(degrees, calibrated, strict=True)]

    def second(
        self, models: Sequence[_Model], rows: Sequence[np.ndarray], guesses: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        share, tables, likely = self._members.mean(), [], []
        for (outputs, _), own, guess in zip(models, rows, guesses, strict=True):
            chances = np.where(self._labels >= 0, scipy.special.expit(guess), share)
            if (contested := self._knowledge.contested) is not None:
                chances, guess = np.where(contested, chances, self._members[0]), guess * contested
            kinds = self._task.neighbours(outputs.graph)
            near = with_neighbours(np.array([chances, guess]), kinds)
            tables.append([*own.T, np.log1p(np.maximum(kinds[0].sums @ chances, 0)), *near])
            likely.append(chances > np.quantile(chances, 1 - share))
        can_ask = self._guessed_queries and all(model.outputs.ask for model in models)
        if can_ask and self._task.guessed_queries(models[0].outputs.graph, likely[0]):
            answers = self._calibrated(self._on_guessed_edges(models, likely))
            for table, mask, columns in zip(tables, likely, answers, strict=True):
                table += [mask, *columns]
        return list(map(as_table, tables))

    def _signals_of(self, outputs: Outputs, alone: np.ndarray) -> np.ndarray:
        usual = self._query_signals(outputs.logits, alone)
        return np.array([*usual, *self._further(outputs, alone)], np.float32)

    def _on_guessed_edges(
        self, models: Sequence[_Model], likely: Sequence[np.ndarray]
    ) -> Iterator[tuple[QueryGraph, list[Any]]]:
        """Asks each model, and its shadows, about the training graphs that its mask suggests."""
        shadows, room = self._knowledge.shadows, min(len(self._members), _MOST_TEACHERS)

        def questions(model: _Model, mask: np.ndarray) -> list[tuple[Any, list[QueryGraph]]]:
            queries = self._task.guessed_queries(model.outputs.graph, mask)
            asked = [model.outputs, *(shadows[index].outputs for index in model.references[:room])]
            return [(outputs.ask, queries) for outputs in asked]

        signal, tamed = self._task.signal, self._task.tamed
        answers = ask_each(itertools.chain.from_iterable(map(questions, models, likely)))
        for model in models:
            references = model.references[:room]
            own, *others = (
                np.array([signal(tamed(z)) for z in next(answers)], np.float32)
                for _ in range(1 + len(references))
            )
            # Filled up, so that every model's have one shape.
            rows = np.arange(room) % len(references)
            members, used = self._members[references[rows]], np.arange(room) < len(references)
            views = zip(own, np.stack(others, axis=1)[:, rows], strict=True)
            yield model.outputs.graph, [(*view, members, used) for view in views]

    def _calibrated(self, models: Iterable[tuple[QueryGraph, list[Any]]]) -> Iterator[list[Any]]:
        """For each query graph with its views' inputs to `calibrate`, all their columns."""

        def job(place: int, inputs: Any) -> Job[int]:
            # A CPU would take longer to compile it than to run it all in NumPy.
            return Job(place, calibrate, inputs, self._shared, None, traced=accelerated())

        groups = ((graph, list(map(job, itertools.count(), views))) for graph, views in models)
        for graph, found in stream_groups(groups):
            own, shared = np.split(np.stack(list(found.values()), axis=1), [OWN])
            yield [
                *np.concatenate(own),
                *with_neighbours(np.concatenate(shared), self._task.neighbours(graph)),
            ]


def _references(members: np.ndarray, index: int) -> np.ndarray:
    """Neither a stand-in nor its complement, whose membership would give its own away."""
    others = np.arange(len(members)) != index
    complement = ~(members & members[index]).any(axis=1)
    complement &= (members | members[index]).sum(axis=1) >= members.shape[1] - 1
    return np.flatnonzero(others & ~complement if (others & ~complement).any() else others)
