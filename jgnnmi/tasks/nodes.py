"""What all tasks on nodes share."""

from typing import Any, Self

import numpy as np

from jgnnmi.data.answers import Form
from jgnnmi.data.graph import UNLABELLED, Graph
from jgnnmi.data.tables.alignment import Order
from jgnnmi.splits.split import (
    EDGE_ACCESS,
    QueryGraph,
    Split,
    induced_edges,
    query_graph,
    training_view,
)
from jgnnmi.tasks.protocol import Task, TrainingData


class NodeTask(Task):
    """A task whose examples are the graph's nodes, each with a label.

    Its further methods serve the attacks that use a node's features and neighbours, such as
    `learned`, and the checks on a user's training function.
    """

    title = "a task on nodes"
    edge_access = EDGE_ACCESS

    @property
    def examples(self) -> Graph:
        return self.graph

    def restrict(
        self, split: Split, setting: str, validation: np.ndarray | None = None
    ) -> TrainingData:
        """Validation nodes are never trained on. Inductively they keep only their own edges."""
        graph, seen, train = self.graph, split, split.members
        if validation is not None:
            train = train & ~validation
            edges = [split.edges[train[split.edges].all(axis=1)], induced_edges(graph, validation)]
            seen = Split(train | validation, np.concatenate(edges))
        nodes, adjacency = training_view(graph, seen, setting)
        rows = None if adjacency is graph.adjacency else nodes
        features = graph.features if rows is None else graph.features[rows]
        held_out = None if validation is None else validation[nodes]
        labels = self.labels[nodes]
        return TrainingData(features, adjacency, labels, train[nodes], held_out, rows=rows)

    def query(self, split: Split, edge_access: str) -> QueryGraph:
        return query_graph(self.graph, split, edge_access)

    def degrees(self, query: QueryGraph) -> np.ndarray:
        return query.degrees

    def without_labels(self, nodes: np.ndarray) -> Self:
        """The task in which the nodes of this mask have no label, and so are not scored."""
        labels = self.labels.copy()
        labels[nodes] = UNLABELLED
        return self.with_labels(labels) if nodes.any() else self

    @property
    def labels(self) -> np.ndarray:
        """What a training gets: a value or a row for each node, with -1 for no label."""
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
        """For each node, the direction in which training on it would move its outputs."""
        raise NotImplementedError

    def centred(self, outputs: np.ndarray) -> np.ndarray:
        """The outputs without any offset that the loss ignores."""
        return outputs

    def read(
        self, given: Any, what: str, order: Order, form: Form | None = None
    ) -> tuple[np.ndarray, Form | None]:
        """The outputs in a user's array or file, and the form in which they came."""
        raise NotImplementedError
