"""What all tasks on nodes share."""

from typing import ClassVar

import numpy as np

from jgnnmi.splits.split import (
    EDGE_ACCESS,
    QueryGraph,
    Split,
    induced_edges,
    query_graph,
    training_view,
)
from jgnnmi.tasks.protocol import Neighbours, TrainingData
from jgnnmi.tasks.rows import RowTask


class NodeTask(RowTask):
    """A task whose examples are the graph's nodes, each with a label."""

    title = "a task on nodes"
    edge_access: ClassVar[tuple[str, ...]] = EDGE_ACCESS

    def restrict(
        self, split: Split, setting: str, validation: np.ndarray | None = None
    ) -> TrainingData:
        """Validation nodes are never trained on. Inductively they keep only their own edges."""
        graph, seen, train = self.graph, split, split.members
        if validation is not None:
            train = train & ~validation
            edges = [split.edges[train[split.edges].all(axis=1)], induced_edges(graph, validation)]
            seen = Split(train | validation, np.concatenate(edges))
        nodes, adjacency = training_view(graph, self._with_context(seen), setting)
        rows = None if adjacency is graph.adjacency else nodes
        features = graph.features if rows is None else graph.features[rows]
        held_out = None if validation is None else validation[nodes]
        labelled = self.labels[nodes], train[nodes], held_out
        return TrainingData(features, adjacency, *labelled, rows=rows, no_label=self.no_label)

    def query(self, split: Split, edge_access: str) -> QueryGraph:
        return query_graph(self.graph, split, edge_access)

    def degrees(self, query: QueryGraph) -> np.ndarray:
        return query.degrees

    def neighbours(self, query: QueryGraph) -> list[Neighbours]:
        """A node's labelled neighbours, and those of its own class."""
        labels = self.examples.labels
        own, other = np.repeat(labels, query.degrees), labels[query.adjacency.indices]
        near = query.keeping(other >= 0), query.keeping(own == other)
        return [Neighbours(each.adjacency, each.degrees) for each in near]

    def guessed_queries(self, query: QueryGraph, likely: np.ndarray) -> list[QueryGraph]:
        """The edges within the `likely` members, and those at them."""
        ends = np.repeat(likely, query.degrees), likely[query.adjacency.indices]
        return [query.keeping(ends[0] & ends[1]), query.keeping(ends[0] | ends[1])]

    def _with_context(self, seen: Split) -> Split:
        """With any nodes that every training has."""
        return seen
