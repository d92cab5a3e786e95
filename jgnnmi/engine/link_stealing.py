"""Link stealing: the secret is whether two nodes are linked, and an example is a pair of nodes."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.attacks.links import NUDGE, LinkAttack, LinkEvidence, link_figures
from jgnnmi.data.graph import UNLABELLED, Features, Graph
from jgnnmi.engine.cells import Cell
from jgnnmi.engine.columns import with_guarantees
from jgnnmi.engine.holdout import Holdout
from jgnnmi.engine.progress import NewBar
from jgnnmi.engine.targets import Target
from jgnnmi.errors import InputError
from jgnnmi.methods.nudged_queries import probe
from jgnnmi.methods.trained_model import TrainedModel
from jgnnmi.metrics.intervals import student_estimate
from jgnnmi.privacy.statement import headline
from jgnnmi.registry import Named
from jgnnmi.results.pieces import Piece
from jgnnmi.results.tables import summarise_skill

# Linked nodes tend to share a class, so any model that has learned the classes seems to know the
# edges. Among pairs of one class, that explains nothing.
_GROUPS = ("", "same_class_")
_FIGURES = ("auc", "precision", "tpr_at_1pct")


@dataclasses.dataclass(frozen=True, eq=False)
class LinkStealing:
    """The driver's measurement for `links`.

    Attributes:
        features: The attacker's.
        probed: For each repeat, the nodes among which every pair is scored.
    """

    graph: Graph
    features: Features
    holdout: Holdout
    cells: Sequence[Cell]
    attacks: Sequence[Named[LinkAttack]]
    probed: Sequence[np.ndarray]

    def measure(
        self, models: Iterable[tuple[Target, Any]], new_bar: NewBar
    ) -> Iterator[tuple[Target, Piece]]:
        for target, model in models:
            yield target, Piece({"rows": [self._row(target, model, each) for each in self.attacks]})

    def tables(self, pieces: Iterable[tuple[Target, Piece]]) -> dict[str, pd.DataFrame]:
        runs = pd.DataFrame(row for _, piece in pieces for row in piece.facts["rows"])
        names = ["dataset", *self.cells[0].names, "attack"]
        summary = pd.DataFrame(
            dict(zip(names, cell, strict=True)) | _summary(rows)
            for cell, rows in runs.groupby(names, sort=False, dropna=False)
        )
        releases = 1 + int(runs["queries"].max())
        return with_guarantees({"summary": summary, "runs": runs}, self.graph, self.cells, releases)

    def _row(self, target: Target, model: TrainedModel, attack: Named[Any]) -> dict[str, Any]:
        graph, guarantee = self.graph, target.cell.guarantee
        nodes = self.probed[target.names["repeat"]]

        @functools.cache
        def ask(repeat: int) -> tuple[np.ndarray, np.ndarray]:
            identity = (*model.identity, "repeat", repeat) if repeat else model.identity
            return probe(dataclasses.replace(model, identity=identity), nodes, NUDGE)

        evidence = LinkEvidence(self.features[nodes], model.first_logits[nodes], lambda n=0: ask(n))
        scores = np.asarray(attack.instance(evidence), float)
        if scores.shape != (len(nodes),) * 2:
            raise InputError(f"link attack {attack.name} must return a number for each pair")
        diverged = model.diverged or not np.isfinite(scores).all()
        queries = (1 + len(nodes)) * ask.cache_info().currsize
        return {
            "dataset": graph.name,
            **target.names,
            "attack": attack.name,
            "control": attack.instance.is_control,
            "diverged": diverged,
            **self._figures(nodes, None if diverged else scores),
            **self.holdout.accuracy(None if diverged else model.first_logits, graph.labels),
            "nodes": len(nodes),
            "queries": queries,
            **headline(guarantee and dataclasses.replace(guarantee, releases=1 + queries)),
            "synthetic": graph.synthetic,
        }

    def _figures(self, nodes: np.ndarray, scores: np.ndarray | None) -> dict[str, Any]:
        pairs, labels = np.triu_indices(len(nodes), 1), self.graph.labels[nodes]
        linked = self.graph.adjacency[nodes][:, nodes].toarray()[pairs] > 0
        same_class = (labels[pairs[0]] == labels[pairs[1]]) & (labels[pairs[0]] != UNLABELLED)
        figures: dict[str, Any] = {"chance_precision": linked.mean()}
        for group, among in zip(_GROUPS, (slice(None), same_class), strict=True):
            found: dict[str, Any] = {}
            if scores is not None and 0 < linked[among].sum() < len(linked[among]):
                found = link_figures(scores[pairs][among], linked[among])
            figures |= {group + name: found.get(name, math.nan) for name in _FIGURES}
            figures[f"{group}tpr_at_1pct_resolved"] = found.get("tpr_at_1pct_resolved", False)
        return figures


def _summary(runs: pd.DataFrame) -> dict[str, Any]:
    """One attack on one cell, over its repeats."""
    sound, row = runs[~runs["diverged"]], dict[str, Any]()
    for group in _GROUPS:
        for figure in (group + name for name in _FIGURES):
            row |= student_estimate(sound[figure].dropna().to_numpy(), (0, 1)).columns(figure)
        resolved = f"{group}tpr_at_1pct_resolved"
        row[resolved] = bool(len(sound) and sound[resolved].all())
    return row | {
        **sound[["chance_precision", "test_acc"]].mean(),
        **summarise_skill(sound),
        **{name: runs[name].max() for name in ("queries", "epsilon_spent")},
        **runs.iloc[0][["control", "delta", "unit", "end_to_end", "synthetic"]],
        "repeats": len(sound),
        "diverged": len(runs) - len(sound),
    }
