"""The membership study: train a grid of targets, attack them, and tabulate."""

import itertools
import math
import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.attacks.protocol import Evidence
from jgnnmi.attacks.registry import ATTACKS
from jgnnmi.data.graph import Graph, title
from jgnnmi.experiments.config import StudyConfig
from jgnnmi.experiments.draws import draw_cell, shortfall_note
from jgnnmi.experiments.planning import Notes, check_graph, guarantee_table, note_divergence
from jgnnmi.experiments.progress import NewBar, progress_bars
from jgnnmi.experiments.recording import graph_flags, recorded
from jgnnmi.experiments.targets import Answer, answers, plan_cells
from jgnnmi.metrics.accuracy import accuracy, performance_gap
from jgnnmi.metrics.roc import LOW_FPRS, heldout_advantage, roc_figures
from jgnnmi.privacy.statement import headline
from jgnnmi.results.tables import CELL, FIGURES, Results, summarise_study

_NO_FIGURES = dict.fromkeys([*FIGURES, "null_advantage"], math.nan) | {
    f"{name}_resolved": False for name in LOW_FPRS
}


def study(
    graph: Graph,
    config: StudyConfig | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Results:
    """Trains each target of the grid, attacks it on each query graph, and tabulates.

    Args:
        graph: The whole graph, from which members are drawn.
        config: The grid and the protocol.
        out: A new or empty folder for the results. Without it nothing is written.
        progress: Whether a terminal or notebook shows progress bars.

    Raises:
        InputError: Before any training, if the grid does not fit the graph or `out` is taken.
    """
    config = config or StudyConfig()
    grid = Grid(graph, config)
    with recorded(out, "study", config, [graph], graph_flags(graph)) as record:
        with progress_bars(progress) as new_bar:
            results = grid.run(new_bar)
        return record(results)


class Grid:
    """A study whose splits are drawn and found usable, and that has trained nothing yet."""

    def __init__(self, graph: Graph, config: StudyConfig) -> None:
        check_graph(graph)
        self.graph, self.config, self.notes = graph, config, Notes()
        drawn = [
            draw_cell(graph, config, fraction, sampler)
            for fraction in config.train_fractions
            for sampler in config.samplers
        ]
        self.cells = plan_cells(graph, config, drawn, self.notes)
        for draws in drawn:
            if note := shortfall_note(graph, draws):
                self.notes.warn(note)

    def run(self, new_bar: NewBar) -> Results:
        config = self.config
        targets = len(self.cells) * config.splits * config.seeds
        attacks = targets * len(config.edge_access) * len(config.attacks) * config.attack_splits
        on_trained = new_bar(f"{title(self.graph)}: targets", targets)
        on_attacked = new_bar(f"{title(self.graph)}: attacks", attacks)
        rows = []
        for row in self._attack(answers(self.graph, config, self.cells, on_trained)):
            rows.append(row)
            on_attacked()
        runs = pd.DataFrame(rows)
        runs = runs[[*CELL, *runs.columns.drop(list(CELL))]]

        note_divergence(self.graph, runs, self.notes)
        guarantees = guarantee_table(
            (
                {"dataset": self.graph.name, **cell.names, "edge_access": access},
                cell.guarantee_after(access),
            )
            for cell in self.cells
            for access in config.edge_access
        )
        return Results(
            {"summary": summarise_study(runs), "runs": runs, **guarantees}, self.notes.texts()
        )

    def _attack(self, answered: Iterable[Answer]) -> Iterator[dict[str, Any]]:
        names, repeats = self.config.attacks, range(self.config.attack_splits)
        cases = ((answer, repeat) for answer in answered for repeat in repeats)
        own, *copies = itertools.tee(cases, 1 + len(names))
        scores = {
            name: ATTACKS[name](epochs=self.config.attack_epochs).score(self._evidence(copy))
            for name, copy in zip(names, copies, strict=True)
        }
        for answer, repeat in own:
            for name in names:
                found = None if answer.logits is None else next(scores[name])
                yield self._row(answer, name, repeat, found)

    def _evidence(self, cases: Iterable[tuple[Answer, int]]) -> Iterator[Evidence]:
        for answer, repeat in cases:
            if answer.logits is not None:
                draw = answer.target.draw
                known, _ = draw.attack_splits[repeat]
                identity = (*answer.target.identity(self.config.seed), answer.edge_access, repeat)
                membership = draw.split.members[known]
                yield Evidence(answer.logits, self.graph.labels, known, membership, identity)

    def _row(
        self, answer: Answer, attack: str, repeat: int, scores: np.ndarray | None
    ) -> dict[str, Any]:
        draw, labels = answer.target.draw, self.graph.labels
        members = draw.split.members
        known, scored = draw.attack_splits[repeat]
        row = {
            "dataset": self.graph.name,
            **answer.target.names,
            "edge_access": answer.edge_access,
            "attack": attack,
            "attack_split": repeat,
            "diverged": True,
            **_NO_FIGURES,
            "scored_members": members[scored].sum(),
            "scored_non_members": (~members[scored]).sum(),
            "train_share": draw.split.share,
            "train_degree": draw.split.mean_degree,
            **headline(answer.target.cell.guarantee_after(answer.edge_access)),
            "synthetic": self.graph.synthetic,
        }
        if answer.logits is None or scores is None or not np.isfinite(scores).all():
            return row
        train_acc = accuracy(answer.logits, labels, members)
        test_acc = accuracy(answer.logits, labels, ~members)
        return row | {
            "diverged": False,
            "train_acc": train_acc,
            "test_acc": test_acc,
            "gap": performance_gap(train_acc, test_acc),
            "heldout_advantage": heldout_advantage(scores, members, known, scored),
            **roc_figures(scores[scored], members[scored]),
        }
