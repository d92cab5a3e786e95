"""Each of many graphs has one class, and a model answers with a row of logits for each graph."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.nn.batches import PackedGraphs, packed
from jgnnmi.splits.split import QueryGraph, Split
from jgnnmi.tasks.classification import Classification
from jgnnmi.tasks.protocol import TrainingData


class GraphClassification(Classification):
    """The task of a `GraphSet`. A graph is always asked about with all its own edges.

    A method gets all the graphs as `run.graph.nodes`, an `nn.PackedGraphs`, and the members as
    `run.train`.
    """

    name, title, example = "graph_classification", "graph classification", "graph"
    edge_access, settings = ("all_edges",), ("inductive",)

    def restrict(
        self, split: Split, setting: str, validation: np.ndarray | None = None
    ) -> TrainingData:
        train = split.members if validation is None else split.members & ~validation
        graph = self.graph
        return TrainingData(graph.features, graph.adjacency, graph.labels, train, validation)

    @functools.cached_property
    def inputs(self) -> PackedGraphs:
        graphs: Any = self.graph
        return packed(graphs.union, graphs.sizes)

    def signals(self, outputs: np.ndarray) -> list[np.ndarray]:
        """Also without the model's own lean and scale, which vary much between trainings."""
        centred = self.centred(outputs)
        centred -= np.median(centred, axis=0)
        return [self.signal(outputs), self.signal(centred / (np.abs(centred).mean() + 1e-30))]

    def degrees(self, query: QueryGraph) -> np.ndarray:
        """Each graph's number of nodes."""
        graphs: Any = self.graph
        return graphs.sizes

    def facts(self) -> pd.DataFrame:
        return super().facts()[["graph", "class"]].assign(size=self.degrees(None))  # type: ignore[arg-type]
