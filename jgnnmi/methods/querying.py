"""On the host: queries of trained models."""

import dataclasses
import functools
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
import scipy.sparse

from jgnnmi.data.graph import Graph
from jgnnmi.methods.calls import Predict, PredictNudged
from jgnnmi.methods.preparation import pad_any_edges, usable_edges
from jgnnmi.methods.protocol import Method, Query
from jgnnmi.nn.graphs import Layout, pad_features, shared_layout
from jgnnmi.privacy.guarantee import Guarantee, traced_mechanisms
from jgnnmi.seeding import Identity, Secret, seeded_rng
from jgnnmi.splits.split import QueryGraph
from jgnnmi.training.sweeping import Job, Tag, stream

_MANY = 16  # this many queries of one model share a vmap, and so the work that reads no edge


class Querier:
    """Makes the jobs that query trained models about one graph's nodes."""

    def __init__(self, graph: Graph, backend: str) -> None:
        self.graph, self.backend = graph, backend
        self._padded_edges: weakref.WeakKeyDictionary[QueryGraph, Any] = weakref.WeakKeyDictionary()

        @functools.cache
        def padded(dense: bool) -> tuple[Layout, Any]:
            layout = shared_layout([(graph.features, graph.adjacency)], backend, dense)
            return layout, jax.device_put(pad_features(graph.features, layout))

        self._padded = padded

    def job(
        self,
        tag: Tag,
        method: Method,
        weights: Any,
        guarantee: Guarantee | None,
        adjacency: scipy.sparse.csr_array,
        secret: Secret,
    ) -> Job[Tag]:
        """Gives logits, padded. Under a guarantee it is a new release, for the caller to charge."""
        layout, features = self._padded(method.dense_features)
        edges = pad_any_edges(usable_edges(guarantee, secret.rng, adjacency), layout)
        charged = {k: m for k, m in traced_mechanisms(guarantee).items() if m.per_query}
        query = Query(secret.draw_key(), charged, edges)  # type: ignore[arg-type]
        return Job(tag, Predict(method), query, (weights, features), traced=method.traced)

    def batched_job(self, method: Method, weights: Any, graph: QueryGraph) -> Job[None]:
        """For one of many graphs that several models without a guarantee will be asked about."""
        layout, features = self._padded(method.dense_features)
        if graph not in self._padded_edges:
            self._padded_edges[graph] = pad_any_edges(graph.adjacency, layout)
        query = Query(np.zeros(2, np.uint32), {}, self._padded_edges[graph])  # type: ignore[arg-type]
        return Job(None, Predict(method), query, (weights, features), _MANY, method.traced)


def query_secret(model: Identity, graph: QueryGraph) -> Secret:
    """Noise that two graphs shared would cancel, and leave their difference bare."""
    return Secret(seeded_rng(*model, "query", graph.digest))


@dataclasses.dataclass(frozen=True, eq=False)
class TrainedModel:
    """An experiment's model. Each query graph gets noise of its own, seeded by its content.

    It never answers from the training's cache, whose rows would mark the members.

    Attributes:
        first_logits: Its answer on the training graph, if it was trained with validation nodes.
    """

    querier: Querier
    method: Method
    weights: Any
    guarantee: Guarantee | None
    identity: Identity
    diverged: bool = False
    first_logits: Any = None

    def job(self, tag: Tag, graph: QueryGraph) -> Job[Tag]:
        secret = query_secret(self.identity, graph)
        return self.querier.job(
            tag, self.method, self.weights, self.guarantee, graph.adjacency, secret
        )

    def ask(self, graphs: Sequence[QueryGraph]) -> Iterator[np.ndarray]:
        if len(graphs) >= _MANY and self.guarantee is None:
            jobs = (self.querier.batched_job(self.method, self.weights, g) for g in graphs)
        else:
            jobs = (self.job(None, graph) for graph in graphs)
        return (padded[: self.querier.graph.num_nodes] for _, padded in stream(jobs))

    def ask_nudged(self, nodes: np.ndarray, nudge: float) -> Iterator[np.ndarray]:
        """The logits of `nodes` on the whole graph: plain, and with each one's features scaled."""
        querier, guarantee = self.querier, self.guarantee

        def job(node: int) -> Job[None]:
            secret = Secret(seeded_rng(*self.identity, "nudged", node))
            plain = querier.job(None, self.method, self.weights, guarantee, adjacency, secret)
            inputs = plain.inputs, np.int32(node), np.float32(1 + nudge)
            return plain._replace(run=PredictNudged(self.method), inputs=inputs)

        adjacency = querier.graph.adjacency
        return (logits[nodes] for _, logits in stream(map(job, [-1, *nodes.tolist()])))
