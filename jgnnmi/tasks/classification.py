"""What the tasks share in which each example has one class."""

import dataclasses
from typing import Any, Self

import numpy as np
import scipy.special

from jgnnmi.data.answers import Form
from jgnnmi.data.graph import UNLABELLED, class_names, relabelled
from jgnnmi.data.tables.alignment import Order
from jgnnmi.data.tables.outputs import as_logits
from jgnnmi.errors import InputError
from jgnnmi.metrics.accuracy import accuracy, accuracy_figures, skill
from jgnnmi.metrics.posteriors import log_confidence, log_odds
from jgnnmi.tasks.rows import RowTask


class Classification(RowTask):
    """A model answers with a logit a class. Its utility is accuracy, and its signal `log_odds`."""

    title, utility_name = "classification with one label a node or graph", "accuracy"

    def check(self) -> None:
        if len(np.unique(self.labels[self.labels != UNLABELLED])) < 2:
            raise InputError(
                f"{self.graph.name} needs labelled {self.example}s of at least two classes"
            )

    @property
    def width(self) -> int:
        return self.graph.num_classes

    @property
    def labels(self) -> np.ndarray:
        return self.graph.labels

    def loss(self, outputs: np.ndarray) -> np.ndarray:
        return -log_confidence(outputs, self.labels)

    def signal(self, outputs: np.ndarray) -> np.ndarray:
        return log_odds(outputs, self.labels)

    def utility(self, outputs: np.ndarray, examples: np.ndarray) -> float:
        return accuracy(outputs, self.labels, examples)

    def is_at_chance(self, outputs: np.ndarray, examples: np.ndarray) -> bool:
        return skill(outputs, self.labels, examples).target_at_chance

    def figures(self, outputs: np.ndarray, members: np.ndarray) -> dict[str, Any]:
        return accuracy_figures([(outputs, self.labels)], members)

    def with_labels(self, labels: np.ndarray) -> Self:
        return dataclasses.replace(self, graph=relabelled(self.graph, labels))

    def predicted(self, outputs: np.ndarray) -> np.ndarray:
        labels = outputs.argmax(axis=1)
        if labels.max() + 1 < self.width:
            raise InputError(
                f"the model never answers {class_names(self.graph)[-1]}, so its answers cannot "
                "stand in for the labels; give the labels of some non-members"
            )
        return labels

    def renamed(self, labels: np.ndarray) -> np.ndarray:
        """Each of this task's classes gets the next one's number."""
        classes, renamed = np.unique(self.labels[self.labels != UNLABELLED]), labels.copy()
        for old, new in zip(classes, np.roll(classes, -1), strict=True):
            renamed[labels == old] = new
        return renamed

    @property
    def targets(self) -> np.ndarray:
        return (self.labels[:, None] == np.arange(self.width)).astype(float)

    def pull(self, outputs: np.ndarray) -> np.ndarray:
        """Toward the node's class, and away from its rivals."""
        is_label = self.labels[:, None] == np.arange(outputs.shape[1])
        return is_label - scipy.special.softmax(np.where(is_label, -np.inf, outputs), axis=1)

    def centred(self, outputs: np.ndarray) -> np.ndarray:
        return outputs - outputs.mean(axis=-1, keepdims=True, dtype=float)

    def read(
        self, given: Any, what: str, order: Order, form: Form | None = None
    ) -> tuple[np.ndarray, Form | None]:
        return as_logits(self.graph, given, what, order, form)
