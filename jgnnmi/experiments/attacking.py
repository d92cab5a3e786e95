"""Runs the attacks and their controls on any models. It trains no target."""

import collections
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jgnnmi.attacks.controls import ControlsAndOutputs
from jgnnmi.attacks.protocol import (
    Attack,
    Evidence,
    Knowledge,
    Outputs,
    Scorer,
    ToldAttack,
    UntoldAttack,
)
from jgnnmi.attacks.registry import BLIND, build_attack
from jgnnmi.data.graph import Graph
from jgnnmi.errors import InputError
from jgnnmi.experiments.draws import Draw
from jgnnmi.experiments.settings import Attacking
from jgnnmi.metrics.accuracy import UNKNOWN_SKILL, Skill, accuracy, performance_gap, skill
from jgnnmi.metrics.risk import Risk
from jgnnmi.metrics.roc import LOW_FPRS, heldout_advantage, roc_figures, tprs_along_curve
from jgnnmi.privacy.guarantee import Guarantee
from jgnnmi.privacy.statement import headline
from jgnnmi.results.tables import FIGURES
from jgnnmi.seeding import Identity
from jgnnmi.splits.split import EDGE_ACCESS, QueryGraph

DEFAULT_SHADOWS = 8
ADDED = "controls and outputs"
_NO_FIGURES = {
    **dict.fromkeys([*FIGURES, "null_advantage"], math.nan),
    **{f"{name}_resolved": False for name in LOW_FPRS},
    **UNKNOWN_SKILL._asdict(),
}


@dataclasses.dataclass(frozen=True, eq=False)
class Subject:
    """One target on one query graph.

    Attributes:
        names: The columns that tell it from the others.
        outputs: None if it diverged.
        blind: The outputs, on the same query graph, of a model trained on an independent split.
    """

    names: dict[str, Any]
    draw: Draw
    guarantee: Guarantee | None
    knowledge: Knowledge
    outputs: Outputs | None
    blind: Outputs | None
    identity: Identity


class Trial(NamedTuple):
    """One that is not `shown` only serves to measure what the model adds."""

    name: str
    attack: Attack
    blind: bool
    shown: bool = True

    def outputs(self, subject: Subject) -> Outputs | None:
        """None where a model that it needs has diverged."""
        if subject.outputs is None or len(subject.knowledge.shadows) < self.attack.fewest_shadows:
            return None
        return subject.blind if self.blind else subject.outputs


def shadow_count(attacks: Sequence[str], asked: int | None) -> int:
    needs = {name: build_attack(name, None).fewest_shadows for name in attacks if name != BLIND}
    if asked is None:
        return DEFAULT_SHADOWS if any(needs.values()) else 0
    for name, fewest in needs.items():
        if asked < fewest:
            raise InputError(f"{name} needs at least {fewest} shadows, not {asked}")
    return asked


def plan_trials(
    attacks: Sequence[str], config: Attacking, with_added: bool, draws: Iterable[Draw]
) -> list[Trial]:
    """`blind` repeats each attack that reads outputs, or `mlp` if none does.

    `draws` has each cell's first. Members that failed their test may differ by class.
    """
    controls = ["degree", *["label"] * any(draw.verdict.refuted for draw in draws)]
    names = dict.fromkeys([*attacks, *controls * config.degree_control])
    built = {name: build_attack(name, config.attack_epochs) for name in {*names, "mlp"} - {BLIND}}
    trials = [Trial(str(name), built[name], False) for name in names if name != BLIND]
    real, asked = [trial.name for trial in trials if not trial.attack.is_control], BLIND in names
    if asked or with_added:
        trials += [Trial(name, built[name], True, asked) for name in real or ["mlp"] * asked]
    if with_added:
        trials += [Trial(ADDED, ControlsAndOutputs(), blind, False) for blind in (False, True)]
    return trials


class Attacked(NamedTuple):
    """A subject's rows, and for each real attack the risk that it adds to the members.

    `scores` has, by the place of its row, each run's scored nodes and all nodes' scores.
    """

    subject: Subject
    rows: list[dict[str, Any]]
    risks: dict[str, Risk]
    scores: dict[int, tuple[np.ndarray, np.ndarray]]


def attacked(
    graph: Graph, subjects: Iterable[Subject], trials: Sequence[Trial], with_risk: bool = True
) -> Iterator[Attacked]:
    for subject, by_trial in _scored(subjects, trials):
        rows, kept = list[dict[str, Any]](), {}
        own, members = UNKNOWN_SKILL, subject.draw.split.members
        if subject.outputs:
            own = skill(subject.outputs.logits, graph.labels, ~members)
        risks: dict[str, Risk] = collections.defaultdict(lambda: Risk(graph.num_nodes))
        for trial, found in zip(trials, by_trial, strict=True):
            told = isinstance(trial.attack, ToldAttack)
            for repeat, parts in enumerate(subject.draw.attack_splits):
                scores = found.scores[repeat]
                scored = parts[1] if told else np.concatenate(parts)
                row = _row(graph, subject, trial, repeat, scored, found.queries)
                if scores is not None and np.isfinite(scores[np.concatenate(parts)]).all():
                    row |= _figures(graph, subject, trial, scores, parts, scored, own)
                    is_new = told or repeat == 0  # the others score the same nodes in each repeat
                    if trial.shown and is_new:
                        kept[len(rows)] = scored, scores
                    if with_risk and _is_real(trial) and is_new:
                        risks[trial.name].add(scores, members, scored)
                rows.append(row)
        yield Attacked(subject, rows, risks, kept)


class _Found(NamedTuple):
    """A trial's scores for each repeat, and how many of its queries carried edges."""

    scores: Sequence[np.ndarray | None]
    queries: int


def _scored(
    subjects: Iterable[Subject], trials: Sequence[Trial]
) -> Iterator[tuple[Subject, list[_Found]]]:
    own, *copies = itertools.tee(subjects, 1 + len(trials))
    # One for each attack under each of a cell's query graphs, serving its blind trial too.
    prepared = functools.lru_cache(len(EDGE_ACCESS) * len(trials))(_prepare)
    found = [
        _told(trial, trial.attack, copy)
        if isinstance(trial.attack, ToldAttack)
        else _untold(trial, prepared, copy)
        for trial, copy in zip(trials, copies, strict=True)
    ]
    return ((subject, [next(each) for each in found]) for subject in own)


def _told(trial: Trial, attack: ToldAttack, subjects: Iterable[Subject]) -> Iterator[_Found]:
    own, ahead = itertools.tee(subjects)
    scores = attack.score(
        Evidence(outputs, s.knowledge, known, s.draw.split.members[known], (*s.identity, repeat))
        for s in ahead
        if (outputs := trial.outputs(s))
        for repeat, (known, _) in enumerate(s.draw.attack_splits)
    )
    for subject in own:
        seen = trial.outputs(subject)
        found = [next(scores) if seen else None for _ in subject.draw.attack_splits]
        yield _Found(found, _first(subject))


def _prepare(attack: UntoldAttack, knowledge: Knowledge) -> Scorer:
    return attack.prepare(knowledge)


def _untold(
    trial: Trial, prepared: Callable[[Any, Knowledge], Scorer], subjects: Iterable[Subject]
) -> Iterator[_Found]:
    for subject in subjects:
        scores, asked = None, set[str]()
        if outputs := trial.outputs(subject):
            scores = prepared(trial.attack, subject.knowledge)(_watched(outputs, asked))
            asked.discard(outputs.graph.digest)
        yield _Found([scores] * len(subject.draw.attack_splits), _first(subject) + len(asked))


def _watched(outputs: Outputs, asked: set[str]) -> Outputs:
    """Notes each graph with edges that is asked about. A repeated one gets the same answer."""

    def ask(graphs: Sequence[QueryGraph]) -> Iterable[np.ndarray]:
        assert outputs.ask is not None
        asked.update(graph.digest for graph in graphs if graph.adjacency.nnz)
        return outputs.ask(graphs)

    return dataclasses.replace(outputs, ask=outputs.ask and ask)


def _first(subject: Subject) -> int:
    return int(subject.names["edge_access"] != "no_graph")


def _is_real(trial: Trial) -> bool:
    return trial.shown and not (trial.blind or trial.attack.is_control)


def _row(
    graph: Graph, subject: Subject, trial: Trial, repeat: int, scored: np.ndarray, queries: int
) -> dict[str, Any]:
    split = subject.draw.split
    return {
        "dataset": graph.name,
        **subject.names,
        "attack": BLIND if trial.blind else trial.name,
        "blind_of": trial.name if trial.blind else "",
        "shown": trial.shown,
        "attack_split": repeat,
        "diverged": True,
        **_NO_FIGURES,
        "curve": [],
        "scored_members": split.members[scored].sum(),
        "scored_non_members": (~split.members[scored]).sum(),
        "train_share": split.share,
        "train_degree": split.mean_degree,
        "shadows": len(subject.knowledge.shadows) if trial.attack.fewest_shadows else 0,
        "queries": queries,
        **headline(subject.guarantee and subject.guarantee.after_queries(queries)),
        "synthetic": graph.synthetic,
    }


def _figures(
    graph: Graph,
    subject: Subject,
    trial: Trial,
    scores: np.ndarray,
    parts: tuple[np.ndarray, np.ndarray],
    scored: np.ndarray,
    own: Skill,
) -> dict[str, Any]:
    outputs, members = trial.outputs(subject), subject.draw.split.members
    assert outputs is not None
    train_acc = accuracy(outputs.logits, graph.labels, members)
    test_acc = accuracy(outputs.logits, graph.labels, ~members)
    return {
        "diverged": False,
        "train_acc": train_acc,
        "test_acc": test_acc,
        "gap": performance_gap(train_acc, test_acc),
        **(skill(outputs.logits, graph.labels, ~members) if trial.blind else own)._asdict(),
        "target_at_chance": own.target_at_chance,
        "heldout_advantage": heldout_advantage(scores, members, *parts),
        **roc_figures(scores[scored], members[scored]),
        "curve": tprs_along_curve(scores[scored], members[scored]).tolist(),
    }
