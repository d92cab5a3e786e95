"""Whether attacks that found little would find a leak that we plant in the same model."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jgnnmi.attacks.protocol import JobAsk, Outputs, Shadow
from jgnnmi.attacks.registry import ATTACKS
from jgnnmi.data.graph import UNLABELLED
from jgnnmi.engine.attack_plan import Trial
from jgnnmi.engine.views import View, run_trials
from jgnnmi.metrics.power import auc_error
from jgnnmi.metrics.roc import roc_auc
from jgnnmi.tasks import Task

PLANTED_SIZE = 0.5  # deviations of the signal, by which the members' is raised
_LITTLE_AUC, _CLEARLY, _HALVINGS = 0.6, 2.5, 8


def planted_rows(
    task: Task, views: Sequence[View], trials: Sequence[Trial], found: Sequence[dict[str, Any]]
) -> list[dict[str, Any]]:
    """A row for each attack that needs no further training, unless a row of `found` leaks."""
    names = {trial.name for trial in trials if trial.is_candidate and _reads_answers(trial)}
    real = [row for row in found if row["attack"] in names and not row["diverged"]]
    best = max(real, key=lambda row: row["auc"], default=None)
    if best is None:
        return []
    by_luck = 0.5 + _CLEARLY * auc_error(best["scored_members"], best["scored_non_members"])
    if best["auc"] >= max(_LITTLE_AUC, by_luck):
        return []
    view = next(view for view in views if view.names["edge_access"] == best["edge_access"])
    members, knowledge, target = view.draw.split.members, view.knowledge, view.outputs
    usable = [trial for trial in trials if trial.is_candidate and trial.name in names]
    if not (target and (step := _step(task, target.logits, members))):
        return []

    def planted(model: Outputs, own: np.ndarray) -> Outputs:
        def moved(logits: np.ndarray) -> np.ndarray:
            return logits + step * task.nudge(logits, own)

        own_ask: Any = model.ask
        ask = own_ask and (lambda graphs: map(moved, own_ask(graphs)))
        if isinstance(own_ask, JobAsk):  # whose queries share programs
            ask = JobAsk(own_ask.jobs, lambda padded: moved(own_ask.trimmed(padded)))
        return Outputs(model.graph, moved(model.logits), ask)

    shadows = [Shadow(planted(*shadow), shadow.members) for shadow in knowledge.shadows]
    changed: Any = {"knowledge": dataclasses.replace(knowledge, shadows=shadows)}
    view = dataclasses.replace(view, **changed, outputs=planted(target, members))
    view = dataclasses.replace(view, scores={}, asked={})
    list(run_trials([(None, [view])], usable))
    scored = np.concatenate(view.draw.attack_splits[0])
    return [
        {"dataset": task.examples.name, **view.names, "attack": trial.name}
        | {"auc": auc, "found": auc > by_luck}
        for trial in usable
        if (trial, 0) in view.scores
        for auc in [roc_auc(view.scores[trial, 0][scored], members[scored])]
    ]


def _reads_answers(trial: Trial) -> bool:
    attack = trial.attack
    trains = attack.trains_shadows or attack.needs_stand_ins or attack.knows_members
    is_ours = ATTACKS.name_of(attack) is not None  # a user's own must see only real answers
    return is_ours and not (trains or attack.needs_weights or attack.needs_queries)


def _step(task: Task, logits: np.ndarray, members: np.ndarray) -> float:
    """How far along `nudge` the members gain `PLANTED_SIZE`; 0 if nothing makes them."""
    if (way := task.nudge(logits, members)) is None:
        return 0
    labelled, before = task.examples.labels != UNLABELLED, task.signal(logits)
    wanted = PLANTED_SIZE * before[labelled].std()

    def is_enough(step: float) -> bool:
        gains = task.signal(logits + step * way) - before
        return bool(gains[labelled & members].mean() - gains[labelled & ~members].mean() >= wanted)

    scale = np.abs(logits).std() / (np.abs(way).max() + 1e-30)
    high = next(filter(is_enough, scale * 2.0 ** np.arange(-6, 9)), 0)
    low = high / 2
    for _ in range(_HALVINGS if high else 0):
        low, high = (low, middle) if is_enough(middle := (low + high) / 2) else (middle, high)
    return float(high)
