"""On the host: queries of trained models."""

import dataclasses
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import jraph
import numpy as np
import scipy.sparse

from jgnnmi.data.graph import UNLABELLED, Graph
from jgnnmi.devices import accelerated
from jgnnmi.errors import InputError
from jgnnmi.methods.entry_points import predict, predict_with_own_weights
from jgnnmi.methods.protocol import Method, Query
from jgnnmi.methods.training_jobs import PlacedGraph, pad_any_edges, usable_edges
from jgnnmi.nn.graphs import pad_rows
from jgnnmi.privacy.guarantee import Guarantee, traced_mechanisms
from jgnnmi.seeds import Identity, Secret, seeded_rng
from jgnnmi.splits.split import QueryGraph, checked_features, checked_mask
from jgnnmi.tasks import Task
from jgnnmi.training.bound import Bound
from jgnnmi.training.jobs import Job, Tag, usual_width

_MANY = 16  # this many queries of one model share a vmap, and so the work that reads no edge


class Querier:
    """Makes the jobs that query trained models about one graph's nodes, or a task's on it."""

    def __init__(self, graph: Graph, task: Task | None = None) -> None:
        self.graph, self.trimmed = graph, (task or Task(graph)).trimmed
        self.placed = PlacedGraph(graph, task and task.inputs)
        self._padded_edges: weakref.WeakKeyDictionary[QueryGraph, Any] = weakref.WeakKeyDictionary()

    def job(
        self,
        tag: Tag,
        method: Method,
        weights: Any,
        guarantee: Guarantee | None,
        graph: QueryGraph,
        secret: Secret,
        known: np.ndarray | None = None,
    ) -> Job[Tag]:
        """Gives logits, padded. Under a guarantee it is a new release, for the caller to charge.

        `known` has a label or -1 for each node. Only a method that reads labels gets it.
        """
        usable = usable_edges(guarantee, secret, graph.adjacency)
        edges = (
            self.padded_edges(graph, guarantee)
            if usable is graph.adjacency
            else self._padded(usable)
        )
        if graph.kept_features is not None:
            edges = edges._replace(nodes=checked_mask(graph.kept_features, self.graph))
        charged = {k: m for k, m in traced_mechanisms(guarantee).items() if m.per_query}
        labels = None
        if method.reads_labels and known is not None:
            labels = pad_rows(known.astype(np.int32), len(known) + 1, UNLABELLED)
        query = Query(secret.draw_key(), charged, edges, labels)  # type: ignore[arg-type]
        if method.traced and self.placed.inputs is not None:
            if graph.features is not None or graph.kept_features is not None:
                raise InputError("in this task a query cannot change the features")
            features = self.placed.inputs
        elif (features := checked_features(graph, self.graph)) is None:
            features = self.placed.features(method.dense_features)
        else:
            features = pad_rows(features, len(features) + 1)
        return Job(tag, Bound(predict, method), query, (weights, features), traced=method.traced)

    def padded_edges(self, graph: QueryGraph, guarantee: Guarantee | None) -> jraph.GraphsTuple:
        """The very same arrays for equal graphs, so that a chunk takes them once."""
        by_degree = self._padded_edges.setdefault(graph.edges_alone, {})
        if (degree := guarantee.balanced_degree if guarantee else None) not in by_degree:
            by_degree[degree] = self._padded(graph.adjacency, degree)
        return by_degree[degree]

    def _padded(
        self, adjacency: scipy.sparse.csr_array, balanced_degree: int | None = None
    ) -> jraph.GraphsTuple:
        return pad_any_edges(adjacency, self.placed.layout(True), balanced_degree)


def query_secret(model: Identity, graph: QueryGraph) -> Secret:
    """Noise that two graphs shared would cancel, and leave their difference bare."""
    return Secret(seeded_rng(*model, "query", graph.digest))


@dataclasses.dataclass(frozen=True, eq=False)
class TrainedModel:
    """An experiment's model. Each query graph gets noise of its own, seeded by its content.

    It never answers from the training's cache, whose rows would mark the members.

    Attributes:
        first_logits: Its answer on the training graph, if it was trained with validation nodes.
        known: The labels that its queries may read, which are those that it was trained on.
        seeded: False for a model whose training had no seed. Its queries then have none either.
    """

    querier: Querier
    method: Method
    weights: Any
    guarantee: Guarantee | None
    identity: Identity
    diverged: bool = False
    first_logits: Any = None
    known: np.ndarray | None = None
    seeded: bool = True

    def job(self, tag: Tag, graph: QueryGraph) -> Job[Tag]:
        """On an accelerator it shares a vmap with other models' queries."""
        job = self.job_with(tag, graph, self.secret(graph))
        if not (accelerated() and job.traced):
            return job
        (weights, features), run = job.shared, Bound(predict_with_own_weights, self.method)
        return Job(tag, run, (job.inputs, weights), (features,), None)

    def jobs(self, graphs: Sequence[QueryGraph]) -> Iterator[Job[None]]:
        if len(graphs) < _MANY or (self.guarantee and not accelerated()):
            return (self.job(None, graph) for graph in graphs)
        jobs = (self.job_with(None, graph, self.secret(graph)) for graph in graphs)
        return (job._replace(chunk_size=usual_width(_MANY)) for job in jobs)

    def job_with(self, tag: Tag, graph: QueryGraph, secret: Secret) -> Job[Tag]:
        weights = self.method.earlier(self.weights) if graph.earlier else self.weights
        return self.querier.job(
            tag, self.method, weights, self.guarantee, graph, secret, self.known
        )

    def secret(self, graph: QueryGraph) -> Secret:
        return query_secret(self.identity, graph) if self.seeded else Secret.from_entropy()
