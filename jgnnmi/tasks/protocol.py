"""The task protocol. The engine sees examples, masks and signals, and asks a task for the rest."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import scipy.sparse

from jgnnmi.data.answers import Form
from jgnnmi.data.arrays import as_numbers
from jgnnmi.data.graph import UNLABELLED, Features, Graph, adjacency_matrix
from jgnnmi.data.tables.alignment import Order
from jgnnmi.errors import InputError
from jgnnmi.metrics.risk import node_facts
from jgnnmi.seeds import seeded_rng
from jgnnmi.splits.split import SETTINGS, QueryGraph, Split
from jgnnmi.tasks.outliers import tamed

_SHUFFLES = 20


@dataclasses.dataclass(frozen=True, eq=False)
class TrainingData:
    """All that one training may see.

    Attributes:
        features: A row a node.
        adjacency: The edges among those nodes.
        labels: A value or a row for each node. Outside the two masks, a method gets `no_label`.
        train: A mask of the nodes to train on.
        validation: A mask of the nodes by which a method may choose its best epoch.
        scaler: Fits the feature scaling. The commands fill it in.
        rows: If `features` are some rows of the graph's, which. Trainings then share one copy.
        deletion: For a model that unlearns, what it then keeps, and what it deletes.
    """

    features: Features
    adjacency: scipy.sparse.csr_array
    labels: np.ndarray
    train: np.ndarray
    validation: np.ndarray | None = None
    scaler: Callable[[Features], Any] | None = None
    rows: np.ndarray | None = None
    no_label: float = UNLABELLED
    deletion: tuple["TrainingData", ...] = ()


class Neighbours(NamedTuple):
    """Each example's related ones: `sums @ columns` adds over them, and `counts` counts them."""

    sums: Any
    counts: np.ndarray

    def means(self, columns: np.ndarray) -> np.ndarray:
        """`columns` has a row an example. One without any neighbour gets zeros."""
        return self.sums @ columns / np.maximum(self.counts, 1).astype(columns.dtype)[:, None]


class Owners(NamedTuple):
    """The people whom the examples are about: their ids, and for each a 0/1 row of examples."""

    ids: np.ndarray
    examples: scipy.sparse.csr_array


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """A kind of example, such as a node or an edge, on one graph. `study` takes one for a graph.

    A model answers with a row of outputs for each node, and the task turns those into a number
    for each example. Define `examples`, `width`, `restrict`, `loss` and `utility`.

    Attributes:
        graph: The data that models are trained on and queried about.
        name: Its value of `task`, if it is one of ours.
        title: What messages call the task.
        example: What the tables and the report call one example.
        utility_name: What the report says that `utility` is.
        edge_access: The query graphs that `query` can make.
        usual_query: The one on which `audit` and `harden` ask by default.
        settings: Those in which `restrict` can train.
        has_labels: Whether a user's training function gets labels, beside features and edges.
    """

    graph: Graph

    name: ClassVar[str] = ""
    title: ClassVar[str] = "a task of your own"
    example: ClassVar[str] = "node"
    utility_name: ClassVar[str] = "the task's own figure"
    usual_query: ClassVar[str] = "all_edges"
    settings: ClassVar[tuple[str, ...]] = SETTINGS
    has_labels: ClassVar[bool] = True
    edge_access: ClassVar[tuple[str, ...]] = ("all_edges", "no_graph")

    def __post_init__(self) -> None:
        """Refuses a graph that is for another of our tasks, and names that."""
        if not isinstance(self.graph, Graph):
            raise InputError(f"a Graph is needed, such as load() gives, not {type(self.graph)}")
        if self.name and self.name not in self.graph._tasks:
            raise InputError(
                f"{self.graph!r} is not for {self.name}, but for {' or '.join(self.graph._tasks)}; "
                "give that as the task of study, audit or harden"
            )

    @property
    def examples(self) -> Graph:
        """The examples as the nodes of a graph, from which samplers draw the members.

        Its labels sort the examples into groups, and -1 marks one that is not scored. Its edges, if
        it has any, join examples that are neighbours.
        """
        raise NotImplementedError

    @property
    def width(self) -> int:
        """How many outputs a model gives each node, or 0 for any. It is a method's `classes`."""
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

    def signals(self, outputs: np.ndarray) -> list[np.ndarray]:
        """`signal` and any others, from which `learned` and `guided` learn."""
        return [self.signal(outputs)]

    def neighbours(self, query: QueryGraph) -> list[Neighbours]:
        """The examples whose signals tell those attacks something about each one's."""
        return []

    def guessed_queries(self, query: QueryGraph, likely: np.ndarray) -> list[QueryGraph]:
        """Guesses at the training graph, from a mask of the likely members."""
        return []

    def pull(self, outputs: np.ndarray) -> np.ndarray | None:
        """Where each example has a row of outputs, the direction in which training moves it."""
        return None

    def nudge(self, outputs: np.ndarray, members: np.ndarray) -> Any:
        """A change to the outputs that fits these examples better, for planting a leak; or None."""
        pull = self.pull(outputs)
        return None if pull is None else pull * members[:, None]

    def centred(self, outputs: np.ndarray) -> np.ndarray:
        """The outputs without any offset that the loss ignores."""
        return outputs

    def tamed(self, outputs: np.ndarray) -> np.ndarray:
        """With outlying rows shrunk, which would distort the attacks' means and regressions."""
        return tamed(outputs)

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

    def facts(self) -> pd.DataFrame:
        """What the table `risk` says of each example. Its first column is their ids."""
        return node_facts(self.examples).rename(columns={"node": self.example})

    def owners(self) -> Owners | None:
        """Whom each example is about, if one person has many. It gives the table `risk_users`."""
        return None

    def own_members(self, fraction: float) -> np.ndarray | None:
        """A mask of about that share of the examples, if the data itself says how to split."""
        return None

    def without_labels(self, nodes: np.ndarray) -> Self:
        """The task in which the examples of this mask have no label, and so are not scored."""
        if nodes.any():
            raise InputError(f"{self.title} cannot leave examples out")
        return self

    @property
    def inputs(self) -> Any:
        """Arrays that a compiled method gets as `graph.nodes`, in place of the graph's features."""
        return None

    def trimmed(self, padded: np.ndarray) -> np.ndarray:
        """A model's outputs without the rows that pad them."""
        return padded[: self.graph.num_nodes]

    def read(
        self, given: Any, what: str, order: Order, form: Form | None = None
    ) -> tuple[np.ndarray, Form | None]:
        """The outputs in a user's array or file, and the form in which they came."""
        outputs = as_numbers(given, what)
        if outputs.ndim != 2 or len(outputs) != self.graph.num_nodes:
            raise InputError(f"{what} must have a row for each of {self.graph.num_nodes:,} nodes")
        return outputs, None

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

    def refuse_lacking(self, edge_access: Iterable[str], settings: Iterable[str]) -> None:
        for what, flag, asked, own in (
            ("query graph", "edge_access", edge_access, self.edge_access),
            ("setting", "setting", settings, self.settings),
        ):
            if lacking := set(asked) - set(own):
                remedy = f"give {flag}={','.join(own)}"
                raise InputError(f"{self.title} has no {what} {min(lacking)}; {remedy}")


def anonymous_examples(
    like: Graph | None, count: int, unscored: np.ndarray | None = None, ids: Any = None
) -> Graph:
    """Examples of one class, without features or neighbours, under the name of a graph."""
    labels = np.zeros(count) if unscored is None else np.where(unscored, UNLABELLED, 0)
    names: Any = {"name": like.name, "synthetic": like.synthetic} if like else {"name": "the data"}
    blank, edges = np.ones((count, 1)), np.empty((0, 2), int)
    return Graph(features=blank, labels=labels, edges=edges, ids=ids, **names)
