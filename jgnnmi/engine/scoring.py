"""From the scores on one target to all that is kept of it: rows, risks and signals."""

import collections
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jgnnmi.attacks.protocol import SupervisedAttack
from jgnnmi.attacks.registry import BLIND
from jgnnmi.data.graph import UNLABELLED, Graph
from jgnnmi.engine.attacking import Trial, View
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.signals import node_signals
from jgnnmi.metrics.accuracy import UNKNOWN_SKILL, Skill, accuracy, performance_gap, skill
from jgnnmi.metrics.risk import Risk
from jgnnmi.metrics.roc import (
    LOW_FPRS,
    heldout_advantage,
    roc_auc,
    roc_errors,
    roc_figures,
    tprs_along_curve,
)
from jgnnmi.privacy.guarantee import uncached
from jgnnmi.privacy.statement import headline
from jgnnmi.results.pieces import Piece
from jgnnmi.results.tables import CELL, FIGURES

_NO_FIGURES = {
    **dict.fromkeys([*FIGURES, "null_advantage"], math.nan),
    **{f"{name}_resolved": False for name in LOW_FPRS},
    **UNKNOWN_SKILL._asdict(),
}


class Keeping(NamedTuple):
    """What a target's piece holds besides its rows.

    Attributes:
        halves: Each attack's rows on two halves of the nodes, for choosing on one target.
        errors: Each figure's standard error over the nodes, for a target that stands alone.
        figures: Of the target's accuracy, in place of those that the graph's labels give.
        canaries: By kind, the nodes whose AUC is kept apart.
    """

    scores: bool = False
    risk: bool = True
    halves: bool = False
    errors: bool = False
    canaries: Mapping[str, np.ndarray] = {}
    figures: Mapping[str, Any] = {}


def target_piece(
    graph: Graph, views: Sequence[View], trials: Sequence[Trial], notes: Notes, keeping: Keeping
) -> Piece:
    """A row for each view, trial and attack split. A cell's first target also keeps its signals."""
    rows, arrays = list[dict[str, Any]](), dict[str, np.ndarray]()
    halves, canaries = list[dict[str, Any]](), list[dict[str, Any]]()
    risks: dict[tuple[str, str], Risk] = collections.defaultdict(lambda: Risk(graph.num_nodes))
    for view in views:
        members = view.draw.split.members
        own = skill(view.outputs.logits, graph.labels, ~members) if view.outputs else UNKNOWN_SKILL
        for trial, (repeat, parts) in itertools.product(
            filter(view.runs, trials), enumerate(view.draw.attack_splits)
        ):
            supervised = isinstance(trial.attack, SupervisedAttack)
            scored = parts[1] if supervised else np.concatenate(parts)
            scores, row = view.scores.get((trial, repeat)), _row(graph, view, trial, repeat, scored)
            if scores is not None and np.isfinite(scores[np.concatenate(parts)]).all():
                row |= _figures(graph, view, trial, scores, parts, scored, own)
                row |= keeping.figures
                if keeping.errors:
                    row |= _errors(graph, members, scores, scored, row)
                if trial.is_candidate and repeat == 0:
                    canaries += _canary_rows(keeping.canaries, members, scores, row)
                # The others score the same nodes in each repeat.
                is_new = trial.shown and (supervised or repeat == 0)
                if is_new and keeping.scores:
                    kept = [scored, members[scored], scores[scored]]
                    arrays[f"scores/{len(rows)}"] = np.array(kept, float)
                if is_new and keeping.risk and trial.is_candidate:
                    risk = risks[view.names["edge_access"], trial.name]
                    risk.add(scores, members, scored, view.knowledge.chances())
            rows.append(row)
            for half in range(2 * (keeping.halves and trial.is_candidate)):
                nodes, figures = scored[_halves(members)[scored] == half], dict[str, Any](half=half)
                if scores is not None and not row["diverged"] and len(set(members[nodes])) == 2:
                    figures |= _figures(graph, view, trial, scores, parts, nodes, own)
                    figures |= keeping.figures
                    figures |= _errors(graph, members, scores, nodes, row) if keeping.errors else {}
                halves.append(_row(graph, view, trial, repeat, nodes) | figures)
    arrays |= {f"risk/{place}": risk.sums for place, risk in enumerate(risks.values())}
    arrays |= {f"bins/{place}": risk.bins for place, risk in enumerate(risks.values())}
    logits = {view.names["edge_access"]: view.outputs.logits for view in views if view.outputs}
    if views[0].names["split"] == views[0].names["seed"] == 0 and logits:
        signals = node_signals(graph, views[0].draw.split, logits)
        arrays |= {f"signal/{name}": values for name, values in signals.items()}
    facts: dict[str, Any] = {"rows": rows, "halves": halves, "canaries": canaries}
    facts |= {"risks": list(risks), "notes": notes.texts()}
    return Piece(facts, arrays)


def _canary_rows(
    canaries: Mapping[str, np.ndarray], members: np.ndarray, scores: np.ndarray, row: dict[str, Any]
) -> list[dict[str, Any]]:
    names = {name: row[name] for name in (*CELL, "split")}
    return [
        names | {"kind": kind, "nodes": len(nodes), "auc": roc_auc(scores[nodes], members[nodes])}
        for kind, nodes in canaries.items()
        if len(set(members[nodes])) == 2
    ]


def _errors(
    graph: Graph, members: np.ndarray, scores: np.ndarray, nodes: np.ndarray, row: dict[str, Any]
) -> dict[str, float]:
    tested = np.sum(~members & (graph.labels != UNLABELLED))
    errors = roc_errors(scores[nodes], members[nodes])
    errors["test_acc"] = math.sqrt(row["test_acc"] * (1 - row["test_acc"]) / tested)
    return {f"{figure}_error": error for figure, error in errors.items()}


def _halves(members: np.ndarray) -> np.ndarray:
    return np.where(members, members.cumsum(), (~members).cumsum()) % 2


def _row(graph: Graph, view: View, trial: Trial, repeat: int, scored: np.ndarray) -> dict[str, Any]:
    split, queries = view.draw.split, view.queries(trial)
    return {
        "dataset": graph.name,
        **view.names,
        "attack": BLIND if trial.blind else trial.name,
        "blind_of": trial.name if trial.blind else "",
        "control": trial.is_control,
        "shown": trial.shown,
        "attack_split": repeat,
        "diverged": True,
        **_NO_FIGURES,
        "curve": [],
        "scored_members": split.members[scored].sum(),
        "scored_non_members": (~split.members[scored]).sum(),
        "train_share": split.share,
        "train_degree": split.mean_degree,
        "shadows": view.shadows(trial),
        "queries": queries,
        **headline(view.guarantee and uncached(view.guarantee, queries)),
        "synthetic": graph.synthetic,
    }


def _figures(
    graph: Graph,
    view: View,
    trial: Trial,
    scores: np.ndarray,
    parts: tuple[np.ndarray, np.ndarray],
    scored: np.ndarray,
    own: Skill,
) -> dict[str, Any]:
    outputs, members = view.blind if trial.blind else view.outputs, view.draw.split.members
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
