"""A member is an edge that the model was trained on, and a non-member a true edge held out."""

import dataclasses
import functools
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.sparse.linalg import aslinearoperator

from jgnnmi.data.answers import Form
from jgnnmi.data.arrays import as_numbers
from jgnnmi.data.graph import UNLABELLED, Graph, adjacency_matrix, node_ids, relabelled
from jgnnmi.data.tables.alignment import Order
from jgnnmi.data.tables.outputs import as_node_rows
from jgnnmi.errors import InputError
from jgnnmi.metrics.power import auc_error
from jgnnmi.metrics.roc import roc_auc
from jgnnmi.seeds import seeded_rng
from jgnnmi.splits.split import EDGE_ACCESS, QueryGraph, Split
from jgnnmi.tasks.protocol import Neighbours, Owners, Task, TrainingData, anonymous_examples

_FEWEST_EDGES, _DRAWS, _LEAST_AUC = 10, 30, 0.52
_PAIRS_AT_ONCE = 2**13  # so that their rows stay in the cache
_WHITENING_FLOOR = 1e-3  # of the mean variance


@dataclasses.dataclass(frozen=True, eq=False)
class LinkPrediction(Task):
    """Link prediction, and recommending. Its utility is the AUC of held-out edges over non-edges.

    A model answers with an embedding for each node, and an edge's score is then their dot product;
    or with one column, of a score for each of `pairs`.

    Under `orig` it answers on its training edges, which the attacker does not see.

    Attributes:
        unscored: A mask of edges that are neither members nor non-members.
    """

    unscored: np.ndarray | None = None

    name, title, example = "link_prediction", "link prediction", "edge"
    utility_name = "the AUC of held-out edges against pairs without an edge"
    edge_access, settings, has_labels = EDGE_ACCESS, ("inductive",), False
    usual_query = "orig"

    def check(self) -> None:
        edges = len(self.graph.edges)
        if edges < _FEWEST_EDGES:
            raise InputError(f"link prediction needs {_FEWEST_EDGES} edges, and there are {edges}")
        if len(self.pairs) == edges:
            raise InputError("nearly every pair of nodes has an edge, so there is none to predict")

    @property
    def users(self) -> int:
        """How many of the first nodes are users, or 0 if the nodes are all of one kind."""
        return getattr(self.graph, "users", 0)

    @functools.cached_property
    def examples(self) -> Graph:
        first, second = node_ids(self.graph).astype(str)[self.graph.edges.T]
        ids = np.char.add(np.char.add(first, " -- "), second)
        return anonymous_examples(self.graph, len(ids), self.unscored, ids)

    @functools.cached_property
    def pairs(self) -> np.ndarray:
        """The graph's edges; then for each, its first end with a node that it has no edge to.

        An edge that was given in one direction only keeps it, since a score may depend on that.
        """
        graph, rng, edges = self.graph, seeded_rng("non-edges"), self.graph.edges
        if graph.arcs:
            upward = graph.arcs.pairs[np.less(*graph.arcs.pairs.T)]
            is_upward = np.isin(np.arange(len(edges)), self.places(upward))
            edges = np.where(is_upward[:, None], edges, edges[:, ::-1])
        first, found = edges[:, 0], [edges]
        for _ in range(_DRAWS):
            drawn = np.c_[first, rng.integers(self.users, graph.num_nodes, len(first))]
            taken = (self.places(drawn) >= 0) | np.equal(*drawn.T)
            found.append(drawn[~taken])
            first = first[taken]
        return np.concatenate(found)

    def places(self, pairs: np.ndarray) -> np.ndarray:
        """Each pair's place among the graph's edges, or -1."""
        known, codes = (
            np.sort(each, axis=1).astype(np.int64) @ [self.graph.num_nodes, 1]
            for each in (self.graph.edges, pairs)
        )
        places = np.searchsorted(known, codes).clip(max=len(known) - 1)
        return np.where(known[places] == codes, places, -1)

    @property
    def width(self) -> int:
        return 0

    def without_labels(self, nodes: np.ndarray) -> Self:
        unscored = nodes | (self.examples.labels == UNLABELLED)
        return dataclasses.replace(self, unscored=unscored) if nodes.any() else self

    def own_members(self, fraction: float) -> np.ndarray | None:
        """The earliest edges, if they have times. Those of one moment stay together."""
        if (times := getattr(self.graph, "times", None)) is None:
            return None
        return times < np.quantile(times, fraction, method="higher")

    def restrict(
        self, split: Split, setting: str, validation: np.ndarray | None = None
    ) -> TrainingData:
        members = split.members if validation is None else split.members & ~validation
        nodes = self.graph.num_nodes
        labels, everyone = np.zeros(nodes, np.int32), np.ones(nodes, bool)
        return TrainingData(self.graph.features, self._with(members), labels, everyone)

    def query(self, split: Split, edge_access: str) -> QueryGraph:
        if edge_access != "orig":
            return super().query(split, edge_access)
        trained = split.members & (self.examples.labels != UNLABELLED)
        return QueryGraph(self._with(trained), shown=QueryGraph(self.graph.adjacency))

    def loss(self, outputs: np.ndarray) -> np.ndarray:
        return np.logaddexp(0, -self._scores(outputs, self.graph.edges), dtype=float)

    def signal(self, outputs: np.ndarray) -> np.ndarray:
        """The cosine of an edge's two embeddings, which tells far more than their product."""
        return self._scores(outputs if _are_scores(outputs) else _unit(outputs), self.graph.edges)

    def signals(self, outputs: np.ndarray) -> list[np.ndarray]:
        """Also the product; and the cosine after whitening, which brings out weak directions."""
        if _are_scores(outputs):
            return [self.signal(outputs)]
        rows = _unit(outputs)
        rows = rows - rows.mean(axis=0)
        variances, axes = np.linalg.eigh(rows.T @ rows / len(rows))
        floor = _WHITENING_FLOOR * variances.mean() + 1e-12
        whitened = rows @ (axes / np.sqrt(variances.clip(0) + floor))
        products = self._scores(outputs, self.graph.edges)
        return [self.signal(outputs), products / (products.std() + 1e-30), self.signal(whitened)]

    def tamed(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def nudge(self, outputs: np.ndarray, members: np.ndarray) -> np.ndarray:
        if _are_scores(outputs):
            return np.pad(members, (0, len(outputs) - len(members)))[:, None] * 1.0
        return self._with(members) @ outputs / np.sqrt(np.maximum(self._degrees, 1))[:, None]

    def utility(self, outputs: np.ndarray, examples: np.ndarray) -> float:
        edges = self.graph.edges[examples & (self.examples.labels != UNLABELLED)]
        scored = np.ones(len(self.pairs), bool)
        scored[: len(examples)] = examples & (self.examples.labels != UNLABELLED)
        scores = self._scores(outputs, self.pairs)[scored]
        return roc_auc(scores, np.arange(len(scores)) < len(edges))

    def is_at_chance(self, outputs: np.ndarray, examples: np.ndarray) -> bool:
        error = auc_error(examples.sum(), len(self.pairs) - len(examples))
        return not self.utility(outputs, examples) > max(0.5 + 2 * error, _LEAST_AUC)

    def degrees(self, query: QueryGraph) -> np.ndarray:
        """The product of an edge's two degrees in the whole graph."""
        return self._degrees[self.graph.edges].prod(axis=1)

    def neighbours(self, query: QueryGraph) -> list[Neighbours]:
        """The other edges at each of an edge's two ends."""
        return self._neighbours

    def guessed_queries(self, query: QueryGraph, likely: np.ndarray) -> list[QueryGraph]:
        return [QueryGraph(self._with(likely))] if query.adjacency.nnz else []

    def trimmed(self, padded: np.ndarray) -> np.ndarray:
        return padded[: len(self.pairs) if _are_scores(padded) else self.graph.num_nodes]

    def facts(self) -> pd.DataFrame:
        ends, (few, many) = node_ids(self.graph)[self.graph.edges.T], self._degrees[self._sides]
        if self.users:
            named = {"user": ends[0], "item": ends[1], "activity": few, "popularity": many}
            return pd.DataFrame({"edge": self.examples.ids} | named)
        named = {"source": ends[0], "target": ends[1], "degree": few}
        return pd.DataFrame({"edge": self.examples.ids} | named)

    def owners(self) -> Owners:
        """An interaction is its user's. Any other edge is both its ends'."""
        people = slice(self.users or None)
        return Owners(node_ids(self.graph)[people], self._incidence[people])

    def read(
        self, given: Any, what: str, order: Order, form: Form | None = None
    ) -> tuple[np.ndarray, Form | None]:
        """Embeddings may be a pair of arrays: the users', and the items'."""
        nodes, pairs = self.graph.num_nodes, len(self.pairs)
        if isinstance(given, tuple) and len(given) == 2 and self.users:
            users, items = (as_numbers(part, what) for part in given)
            if users.shape != (self.users, *items.shape[1:]) or len(items) != nodes - self.users:
                raise InputError(
                    f"{what} must be a row for each of {self.users:,} users, and then one as wide "
                    f"for each of {nodes - self.users:,} items, not {users.shape} and {items.shape}"
                )
            given = np.concatenate([users, items])
        if tuple(getattr(given, "shape", ())) in ((pairs,), (pairs, 1)):
            return _as_logits(as_numbers(given, what).reshape(-1, 1)), None
        unlabelled = relabelled(self.graph, np.full(nodes, UNLABELLED))
        if len(getattr(given, "shape", (0, 0))) == 2:
            embeddings, _ = as_node_rows(unlabelled, given, what, order)
            if embeddings.shape[1] > 1:
                return embeddings, None
        raise InputError(
            f"{what} must be an embedding of two numbers or more for each node, or a score for "
            f"each of the {pairs:,} pairs that it is asked about; for saved scores of the edges, "
            "use audit_scores"
        )

    def _with(self, edges: np.ndarray) -> scipy.sparse.csr_array:
        return adjacency_matrix(self.graph.edges[edges], self.graph.num_nodes)

    def _scores(self, outputs: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """`pairs` are the task's, or the first of those."""
        if _are_scores(outputs):
            return outputs[: len(pairs), 0]
        blocks = np.array_split(pairs, 1 + len(pairs) // _PAIRS_AT_ONCE)
        return np.concatenate([np.einsum("ew,ew->e", *outputs[block.T]) for block in blocks])

    @functools.cached_property
    def _degrees(self) -> np.ndarray:
        return np.diff(self.graph.adjacency.indptr).astype(np.int64)

    @functools.cached_property
    def _sides(self) -> np.ndarray:
        """A row of users and one of items; or else of the ends with fewer edges, and the others."""
        ends = self.graph.edges.T
        return ends if self.users else np.where(np.less(*self._degrees[ends]), ends, ends[::-1])

    @functools.cached_property
    def _incidence(self) -> scipy.sparse.csr_array:
        return sum(map(self._at, self._sides)).T.tocsr()  # type: ignore[union-attr]

    def _at(self, ends: np.ndarray) -> scipy.sparse.csr_array:
        """A row for each edge, with a 1 at that end."""
        ones = np.ones(len(ends), np.float32), (np.arange(len(ends)), ends)
        return scipy.sparse.csr_array(ones, (len(ends), self.graph.num_nodes))

    @functools.cached_property
    def _neighbours(self) -> list[Neighbours]:
        """As operators, since a matrix would have a hub's degree squared in entries."""
        itself = aslinearoperator(scipy.sparse.eye_array(len(self.graph.edges), dtype=np.float32))
        by_node = aslinearoperator(self._incidence)
        return [
            Neighbours(aslinearoperator(self._at(ends)) @ by_node - itself, self._degrees[ends] - 1)
            for ends in self._sides
        ]


def _are_scores(outputs: np.ndarray) -> bool:
    return outputs.shape[1] == 1


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)


def _as_logits(scores: np.ndarray) -> np.ndarray:
    """Scores that all lie from 0 to 1 are probabilities."""
    if not np.isfinite(scores).all():
        raise InputError("the model's scores must be finite")
    if scores.min() < 0 or scores.max() > 1:
        return scores
    chances = scores.astype(float).clip(1e-12, 1 - 1e-12)
    return np.log(chances / (1 - chances))
