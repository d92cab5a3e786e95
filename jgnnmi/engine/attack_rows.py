"""From the scores on one target to all that is kept of it: rows, risks and diagnostics."""

import collections
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jgnnmi.attacks.registry import BLIND
from jgnnmi.data.graph import UNLABELLED
from jgnnmi.engine.attack_plan import Trial
from jgnnmi.engine.views import View
from jgnnmi.metrics.accuracy import NO_ACCURACY
from jgnnmi.metrics.risk import Risk
from jgnnmi.metrics.roc import (
    LOW_FPRS,
    heldout_advantage,
    null_advantage,
    roc_auc,
    roc_errors,
    roc_figures,
    tprs_along_curve,
)
from jgnnmi.metrics.utility import Utility
from jgnnmi.privacy.guarantee import uncached
from jgnnmi.privacy.statement import headline
from jgnnmi.results.pieces import Piece
from jgnnmi.results.tables import CELL, FIGURES
from jgnnmi.tasks import Task

_NO_FIGURES = {
    "diverged": True,
    **dict.fromkeys([*FIGURES, "null_advantage"], math.nan),
    **{f"{name}_resolved": False for name in LOW_FPRS},
    **NO_ACCURACY,
    "curve": [],
}


class Keeping(NamedTuple):
    """What a target's piece holds besides its rows.

    Attributes:
        scores: Each example's score.
        risk: Each member's risk.
        halves: Each attack's rows on two halves of the examples. With one split, `strongest` is
            chosen on one half and scored on the other.
        errors: Each figure's standard error over the examples, which gives one split an interval.
        canaries: By kind, the examples whose AUC is kept apart.
        figures: The target's accuracy, where the task's labels are guesses and would misstate it.
        utility: What the column `utility` is, in place of the task's own figure.
    """

    scores: bool = False
    risk: bool = True
    halves: bool = False
    errors: bool = False
    canaries: Mapping[str, np.ndarray] = {}
    figures: Mapping[str, Any] = {}
    utility: Utility | None = None


def target_piece(
    task: Task, views: Sequence[View], trials: Sequence[Trial], keeping: Keeping
) -> Piece:
    """A row for each view, trial and attack split. A cell's first target also keeps diagnostics."""
    facts: dict[str, list[Any]] = {"rows": [], "halves": [], "canaries": []}
    arrays: dict[str, np.ndarray] = {}
    risks: dict[Any, Risk] = collections.defaultdict(lambda: Risk(task.examples.num_nodes))
    for view in views:
        rows, members = _Rows(task, view, keeping), view.draw.split.members
        for trial, (repeat, (known, held_out)) in itertools.product(
            filter(view.runs, trials), enumerate(view.draw.attack_splits)
        ):
            scored = held_out if trial.attack.knows_members else np.concatenate([known, held_out])
            facts["rows"].append(row := rows.on(scored, trial, repeat))
            if keeping.halves and trial.is_candidate:
                for half in (0, 1):
                    own = scored[_halves(members)[scored] == half]
                    facts["halves"].append(rows.on(own, trial, repeat) | {"half": half})
            # An attack that knows no members scores the same examples in every repeat.
            if row["diverged"] or not trial.shown or (repeat and not trial.attack.knows_members):
                continue
            scores = view.scores[trial, repeat]
            if keeping.scores:
                kept = [scored, members[scored], scores[scored]]
                arrays[f"scores/{len(facts['rows']) - 1}"] = np.array(kept, float)
            if keeping.risk and trial.is_candidate:
                risk = risks[view.names["edge_access"], trial.name]
                risk.add(scores, members, scored, view.knowledge.chances())
            if trial.is_candidate and repeat == 0:
                facts["canaries"] += _canary_rows(keeping.canaries, members, scores, row)
    for place, risk in enumerate(risks.values()):
        arrays |= {f"risk/{place}": risk.sums, f"bins/{place}": risk.bins}
    return Piece(facts | {"risks": list(risks)}, arrays | _diagnostics(task, views))


class _Rows:
    """Makes one view's rows."""

    def __init__(self, task: Task, view: View, keeping: Keeping) -> None:
        self._examples, self._view, self._keeping = task.examples, view, keeping
        self._members = view.draw.split.members
        self._known_errors: dict[tuple[int, int], dict[str, float]] = {}

        def figures(logits: np.ndarray) -> dict[str, Any]:
            found, labels = task.figures(logits, self._members), self._examples.labels
            if keeping.utility:
                tested = ~self._members & (labels != UNLABELLED)
                found["utility"] = float(keeping.utility(logits[tested], labels[tested]))
            return found

        own, blind = (
            figures(outputs.logits) if outputs else NO_ACCURACY
            for outputs in (view.outputs, view.blind)
        )
        # By whether a trial is blind. Every row says whether the real target learned anything.
        self._utility = {False: own, True: blind | {"target_at_chance": own["target_at_chance"]}}

    def on(self, scored: np.ndarray, trial: Trial, repeat: int) -> dict[str, Any]:
        """A trial's row on some examples. It has no figures if the attack or its model failed."""
        view, members, queries = self._view, self._members[scored], self._view.queries(trial)
        return {
            "dataset": self._examples.name,
            **view.names,
            "attack": BLIND if trial.blind else trial.name,
            "blind_of": trial.name if trial.blind else "",
            "control": trial.is_control,
            "shown": trial.shown,
            "attack_split": repeat,
            **_NO_FIGURES,
            **self._figures(scored, trial, repeat),
            "scored_members": members.sum(),
            "scored_non_members": (~members).sum(),
            "train_share": view.draw.split.share,
            "train_degree": view.draw.split.mean_degree,
            "shadows": view.shadows(trial),
            "queries": queries,
            **headline(view.guarantee and uncached(view.guarantee, queries)),
            "synthetic": self._examples.synthetic,
        }

    def _figures(self, scored: np.ndarray, trial: Trial, repeat: int) -> dict[str, Any]:
        scores, parts = (
            self._view.scores.get((trial, repeat)),
            self._view.draw.attack_splits[repeat],
        )
        members = self._members[scored]
        if scores is None or not np.isfinite(scores[np.concatenate(parts)]).all():
            return {}
        if members.all() or not members.any():
            return {}
        figures = {
            "diverged": False,
            **self._utility[trial.blind],
            **self._keeping.figures,
            "heldout_advantage": heldout_advantage(scores, self._members, *parts),
            "null_advantage": null_advantage(int(members.sum()), int((~members).sum())),
            **roc_figures(scores[scored], members),
            "curve": tprs_along_curve(scores[scored], members).tolist(),
        }
        if self._keeping.errors:
            tested = np.sum(~self._members & (self._examples.labels != UNLABELLED))
            accuracy, errors = figures.get("test_acc", math.nan), self._errors(scores, scored)
            errors = errors | {"test_acc": math.sqrt(accuracy * (1 - accuracy) / tested)}
            figures |= {f"{figure}_error": error for figure, error in errors.items()}
        return figures

    def _errors(self, scores: np.ndarray, scored: np.ndarray) -> dict[str, float]:
        """An attack that knows no members has the same in every repeat, and they are slow."""
        scored = np.sort(scored)
        if (key := (id(scores), hash(scored.tobytes()))) not in self._known_errors:
            self._known_errors[key] = roc_errors(scores[scored], self._members[scored])
        return self._known_errors[key]


def _halves(members: np.ndarray) -> np.ndarray:
    """0 or 1 for each example, so that each half has as many members and non-members."""
    return np.where(members, members.cumsum(), (~members).cumsum()) % 2


def _canary_rows(
    canaries: Mapping[str, np.ndarray], members: np.ndarray, scores: np.ndarray, row: dict[str, Any]
) -> list[dict[str, Any]]:
    names = {name: row[name] for name in (*CELL, "split")}
    return [
        names | {"kind": kind, "nodes": len(nodes), "auc": roc_auc(scores[nodes], members[nodes])}
        for kind, nodes in canaries.items()
        if len(set(members[nodes])) == 2
    ]


def _diagnostics(task: Task, views: Sequence[View]) -> dict[str, np.ndarray]:
    first = views[0]
    outputs = {view.names["edge_access"]: view.outputs.logits for view in views if view.outputs}
    if first.names["split"] or first.names["seed"] or not outputs:
        return {}
    columns = task.diagnostics(first.draw.split, outputs)
    return {f"signal/{name}": values.astype(np.float32) for name, values in columns.items()} | (
        {"signal/member": first.draw.split.members} if columns else {}
    )
