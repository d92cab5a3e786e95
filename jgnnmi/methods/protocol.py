"""What a trainable target must offer. No code outside a method asks which method it is."""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol

import jraph
import numpy as np
import scipy.sparse
from jaxtyping import Array, Bool, Float

from jgnnmi.data.graph import UNLABELLED, Features, Graph
from jgnnmi.nn.graphs import Layout
from jgnnmi.splits.split import Split, training_view


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """All that one training may see. Every label that it may not see is -1."""

    features: Features
    adjacency: scipy.sparse.csr_array
    labels: np.ndarray


def membership_task(graph: Graph, split: Split, setting: str) -> Task:
    nodes, adjacency = training_view(graph, split, setting)
    labels = np.where(split.members, graph.labels, UNLABELLED)
    return Task(graph.features[nodes], adjacency, labels[nodes])


class Fitted(NamedTuple):
    weights: Any
    diverged: Bool[Array, ""]


class Method(Protocol):
    """A frozen dataclass of static settings. Equal methods share their compilations."""

    def plan(self, tasks: Iterable[Task], backend: str) -> Layout:
        """On the host: static shapes with room for each of the tasks."""

    def prepare(self, plan: Layout, rng: np.random.Generator, task: Task) -> Any:
        """On the host: the keys and padded arrays of one run."""

    def fit(self, data: Any) -> Fitted:
        """Pure: a whole training."""

    def predict(self, weights: Any, query: jraph.GraphsTuple) -> Float[Array, "nodes classes"]:
        """Pure: logits for the nodes of a query graph."""
