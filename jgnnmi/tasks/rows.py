"""What all tasks share whose model answers with a row for each labelled example."""

from typing import ClassVar, Self

import numpy as np

from jgnnmi.data.graph import Graph
from jgnnmi.tasks.protocol import Task


class RowTask(Task):
    """A task whose examples each have a label, a row of features and a row of outputs.

    Its further methods serve the attacks that use an example's features, such as `leave_one_out`,
    and the checks on a user's training function.

    Attributes:
        no_label: What stands in `labels` for an example without one.
    """

    title = "a task with a label for each node or graph"
    no_label: ClassVar[float] = -1

    @property
    def examples(self) -> Graph:
        return self.graph

    def without_labels(self, nodes: np.ndarray) -> Self:
        labels = self.labels.copy()
        labels[nodes] = self.no_label
        return self.with_labels(labels) if nodes.any() else self

    @property
    def labels(self) -> np.ndarray:
        """What a training gets: a value or a row for each example."""
        raise NotImplementedError

    def with_labels(self, labels: np.ndarray) -> Self:
        """The same task with other labels."""
        raise NotImplementedError

    def predicted(self, outputs: np.ndarray) -> np.ndarray:
        """The labels that these outputs predict."""
        raise NotImplementedError

    def renamed(self, labels: np.ndarray) -> np.ndarray:
        """These labels under other names, which a sound training learns equally well."""
        raise NotImplementedError

    @property
    def targets(self) -> np.ndarray:
        """The labels in the shape of the outputs, as one-hot rows are; zeros for no label."""
        raise NotImplementedError

    def pull(self, outputs: np.ndarray) -> np.ndarray:
        raise NotImplementedError
