"""Targets on one split of training, validation and test nodes, for `train` and `links`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jgnnmi.data.graph import UNLABELLED, Graph
from jgnnmi.engine.cells import Cell
from jgnnmi.engine.targets import Target
from jgnnmi.errors import InputError
from jgnnmi.metrics.accuracy import NO_ACCURACY, accuracy, skill
from jgnnmi.seeds import Identity
from jgnnmi.splits.split import Split
from jgnnmi.tasks import NodeClassification


class Holdout(NamedTuple):
    """Who is trained on, and how.

    Attributes:
        parts: The masks of the training, validation and test nodes.
        identity: Gives the seed of a cell's repeat.
    """

    split: Split
    setting: str
    parts: list[np.ndarray]
    identity: Callable[[Cell, int], Identity]

    @classmethod
    def transductive(cls, graph: Graph, parts: list[np.ndarray], seed: int) -> "Holdout":
        """Every training sees the whole graph, and the labels of the first two parts."""
        split = Split(parts[0], graph.edges[:0])
        return cls(split, "transductive", parts, lambda cell, n: (seed, *cell.identity, n))

    def targets(self, cells: Sequence[Cell], repeats: int) -> list[Target]:
        validation = self.parts[1] if self.parts[1].any() else None
        return [
            Target(cell, self.split, self.setting, self.identity(cell, n), names, validation)
            for cell in cells
            for n in range(repeats)
            for names in [{**cell.names, "repeat": n}]
        ]

    def accuracy(self, logits: np.ndarray | None, labels: np.ndarray) -> dict[str, Any]:
        """A model's columns. `logits` are None if it diverged."""
        figures = {name: value for name, value in NO_ACCURACY.items() if name != "gap"}
        figures["val_acc"] = np.nan
        if logits is None:
            return figures
        for name, part in zip(("train_acc", "val_acc", "test_acc"), self.parts, strict=True):
            if part.any():
                figures[name] = accuracy(logits, labels, part)
        figures["utility"] = figures["test_acc"]
        return figures | skill(logits, labels, self.parts[2])._asdict()


def labelled_task(graph: Graph) -> NodeClassification:
    """One class will do. A release must not show, by a refusal, that no node has another."""
    task = NodeClassification(graph)
    if (graph.labels == UNLABELLED).all():
        raise InputError(f"{graph.name} needs labelled nodes")
    return task
