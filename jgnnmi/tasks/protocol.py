"""The task protocol. The engine sees examples, masks and signals, and asks a task for the rest."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
import scipy.sparse

from jgnnmi.data.graph import UNLABELLED, Features, Graph, adjacency_matrix
from jgnnmi.errors import InputError
from jgnnmi.seeds import seeded_rng
from jgnnmi.splits.split import QueryGraph, Split

_SHUFFLES = 20


@dataclasses.dataclass(frozen=True, eq=False)
class TrainingData:
    """All that one training may see.

    Attributes:
        features: A row a node.
        adjacency: The edges among those nodes.
        labels: A value or a row for each node. Outside the two masks, a method gets -1 instead.
        train: A mask of the nodes to train on.
        validation: A mask of the nodes by which a method may choose its best epoch.
        scaler: Fits the feature scaling. The commands fill it in.
        rows: If `features` are some rows of the graph's, which. Trainings then share one copy.
    """

    features: Features
    adjacency: scipy.sparse.csr_array
    labels: np.ndarray
    train: np.ndarray
    validation: np.ndarray | None = None
    scaler: Callable[[Features], Any] | None = None
    rows: np.ndarray | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """A kind of example, such as a node or an edge, on one graph. `study` takes one for a graph.

    A model answers with a row of outputs for each node, and the task turns those into a number
    for each example. Define `examples`, `width`, `restrict`, `loss` and `utility`.

    Attributes:
        graph: The data that models are trained on and queried about.
        title: What messages call the task.
        edge_access: The query graphs that `query` can make.
    """

    graph: Graph

    title: ClassVar[str] = "a task of your own"
    edge_access: ClassVar[tuple[str, ...]] = ("all_edges", "no_graph")

    @property
    def examples(self) -> Graph:
        """The examples as the nodes of a graph, from which samplers draw the members.

        Its labels sort the examples into groups, and -1 marks one that is not scored. Its edges, if
        it has any, join examples that are neighbours.
        """
        raise NotImplementedError

    @property
    def width(self) -> int:
        """How many outputs a model gives each node. A method gets this as its `classes`."""
        raise NotImplementedError

    def restrict(
        self, split: Split, setting: str, validation: np.ndarray | None = None
    ) -> TrainingData:
        """What a training on `split.members` sees, in the inductive or transductive setting."""
        raise NotImplementedError

    def loss(self, outputs: np.ndarray) -> np.ndarray:
        """Each example's loss, which is 0 or more. A negative log-likelihood suits best."""
        raise NotImplementedError

    def utility(self, outputs: np.ndarray, examples: np.ndarray) -> float:
        """How good the outputs are on a mask of the examples. Higher is better."""
        raise NotImplementedError

    def signal(self, outputs: np.ndarray) -> np.ndarray:
        """How well each example is fitted, on the scale on which shadow attacks fit Gaussians.

        By default it is the log-odds of the likelihood, exp(-loss).
        """
        loss = np.maximum(self.loss(outputs), 1e-300, dtype=float)
        return -loss - np.log(-np.expm1(-loss))

    def is_at_chance(self, outputs: np.ndarray, examples: np.ndarray) -> bool:
        """Whether the model has learned nothing, so that a low attack figure clears nothing.

        By default it must beat its own outputs, shuffled among the nodes, by two deviations.
        """
        rng = seeded_rng("chance")
        shuffled = [self.utility(rng.permutation(outputs), examples) for _ in range(_SHUFFLES)]
        return not self.utility(outputs, examples) > np.mean(shuffled) + 2 * np.std(shuffled)

    def figures(self, outputs: np.ndarray, members: np.ndarray) -> dict[str, Any]:
        """The columns that say how good a model is."""
        others = ~members & (self.examples.labels != UNLABELLED)
        at_chance = self.is_at_chance(outputs, others)
        return {"utility": self.utility(outputs, others), "target_at_chance": at_chance}

    def query(self, split: Split, edge_access: str) -> QueryGraph:
        """The edges that an attacker's query carries."""
        if edge_access == "all_edges":
            return QueryGraph(self.graph.adjacency)
        return QueryGraph(adjacency_matrix(self.graph.edges[:0], self.graph.num_nodes))

    def degrees(self, query: QueryGraph) -> np.ndarray:
        """Each example's degree in a query, for the control `degree`."""
        return np.diff(self.examples.adjacency.indptr)

    def diagnostics(self, split: Split, outputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Columns of the table `node_signals`, from a model's outputs on each query graph."""
        return {}

    def check(self) -> None:
        """Refuses data on which membership cannot be studied."""

    @property
    def repeatable(self) -> bool:
        """Whether it is one of ours. A user's code may change, so its results are not reused."""
        return type(self).__module__.startswith(f"{__package__}.")

    def refuse_unless(self, kind: type["Task"], name: str) -> None:
        """Refuses `name`, a method or a defence that needs a task of that kind."""
        if not isinstance(self, kind):
            raise InputError(f"{name} is for {kind.title}, and this is {self.title}")
