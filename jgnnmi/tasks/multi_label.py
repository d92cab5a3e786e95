"""Nodes with several labels each. A model answers with a logit for each label."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import scipy.special

from jgnnmi.data.answers import Form
from jgnnmi.data.graph import UNLABELLED, Graph, relabelled
from jgnnmi.data.tables.alignment import Order
from jgnnmi.data.tables.outputs import as_node_rows
from jgnnmi.errors import InputError
from jgnnmi.metrics.accuracy import accuracy, accuracy_figures, skill
from jgnnmi.tasks.nodes import NodeTask

_LEAST_PROBABILITY = 1e-12


@dataclasses.dataclass(frozen=True, eq=False)
class MultiLabel(NodeTask):
    """Multi-label node classification. Loss and accuracy are means over the labels.

    Attributes:
        graph: Its own labels are ignored.
        label_sets: A row of 0 and 1 for each node. A row with -1 or NaN has no labels.
        names: The labels' names, to which the named columns of a model's outputs are matched.
    """

    label_sets: np.ndarray
    names: Sequence[str] | None = None

    title, utility_name = "multi-label node classification", "the mean accuracy over the labels"

    def __post_init__(self) -> None:
        nodes = self.graph.num_nodes
        sets = np.nan_to_num(np.asarray(self.label_sets, np.float32), nan=UNLABELLED)
        if sets.ndim != 2 or len(sets) != nodes or not np.isin(sets, (UNLABELLED, 0, 1)).all():
            raise InputError(f"label_sets must have a row of 0 and 1 for each of {nodes:,} nodes")
        unknown = sets.min(axis=1) < 0
        classless = dataclasses.replace(self.graph, class_names=None, schema=None)
        object.__setattr__(self, "label_sets", np.where(unknown[:, None], UNLABELLED, sets))
        object.__setattr__(self, "graph", relabelled(classless, np.where(unknown, UNLABELLED, 0)))

    @property
    def width(self) -> int:
        return self.label_sets.shape[1]

    @property
    def labels(self) -> np.ndarray:
        return self.label_sets

    def loss(self, outputs: np.ndarray) -> np.ndarray:
        return np.logaddexp(0, -self._signs * outputs).mean(axis=1)

    def utility(self, outputs: np.ndarray, examples: np.ndarray) -> float:
        return float(np.mean([accuracy(*label, examples) for label in self._by_label(outputs)]))

    def is_at_chance(self, outputs: np.ndarray, examples: np.ndarray) -> bool:
        return all(skill(*label, examples).target_at_chance for label in self._by_label(outputs))

    def figures(self, outputs: np.ndarray, members: np.ndarray) -> dict[str, Any]:
        return accuracy_figures(self._by_label(outputs), members)

    def with_labels(self, labels: np.ndarray) -> Self:
        return dataclasses.replace(self, label_sets=labels)

    def predicted(self, outputs: np.ndarray) -> np.ndarray:
        return outputs > 0

    def renamed(self, labels: np.ndarray) -> np.ndarray:
        return np.where(labels < 0, labels, 1 - labels)

    @property
    def targets(self) -> np.ndarray:
        return self._signs / self.width

    def pull(self, outputs: np.ndarray) -> np.ndarray:
        """Toward each label, and most toward those that are fitted worst."""
        log_errors = -np.logaddexp(0, self._signs * outputs)
        return self._signs * scipy.special.softmax(log_errors, axis=1)

    def read(
        self, given: Any, what: str, order: Order, form: Form | None = None
    ) -> tuple[np.ndarray, Form | None]:
        """Values that all lie from 0 to 1 are each label's own probability."""
        values, _ = as_node_rows(self._unlabelled, given, what, order, self.names)
        if values.shape != self.label_sets.shape:
            raise InputError(
                f"the outputs have shape {values.shape}, and the label sets {self.label_sets.shape}"
            )
        if values.min() >= 0 and values.max() <= 1:
            values = scipy.special.logit(values.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))
        return values, None

    @functools.cached_property
    def _signs(self) -> np.ndarray:
        return np.where(self.label_sets < 0, 0, 2 * self.label_sets.astype(float) - 1)

    @functools.cached_property
    def _unlabelled(self) -> Graph:
        """For the table reader, which would take a column headed by a class for the only one."""
        return relabelled(self.graph, np.full(self.graph.num_nodes, UNLABELLED))

    def _by_label(self, outputs: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each label as a yes-or-no question: its two logits, and the true answers."""
        columns = zip(outputs.T, self.label_sets.T.astype(int), strict=True)
        return [(np.c_[-logit, logit], answers) for logit, answers in columns]
