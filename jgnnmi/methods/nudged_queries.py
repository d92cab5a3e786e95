"""A link attacker's queries: one for each node, whose features it changes."""

import dataclasses
from collections.abc import Iterator

import jax
import numpy as np
import scipy.sparse

from jgnnmi.data.graph import Graph
from jgnnmi.methods.entry_points import predict_nudged
from jgnnmi.methods.trained_model import Querier, TrainedModel
from jgnnmi.nn.graphs import round_up
from jgnnmi.seeds import Secret, seeded_rng
from jgnnmi.splits.split import QueryGraph
from jgnnmi.training.bound import Bound
from jgnnmi.training.jobs import Job, stream, usual_width

_CPU_CHUNK = 32
_WORTH_LEAVING_OUT = 10_000  # nodes; a smaller graph needs a program of its own


def probe(model: TrainedModel, nodes: np.ndarray, nudge: float) -> tuple[np.ndarray, np.ndarray]:
    """The logits of `nodes` on the whole graph: plain, and with each one's features scaled.

    On a large graph it asks about their surroundings alone, if that gives the same plain logits.
    """
    graph, reach = model.querier.graph, model.method.reach
    # A noisy answer cannot be compared. The last hop may count only through its degrees.
    for hops in (reach - 1, reach) if model.method.traced and not model.guarantee else ():
        inner, near = _within(graph, nodes, hops - 1), _within(graph, nodes, hops)
        if (~near).sum() < _WORTH_LEAVING_OUT:
            break
        rows = np.concatenate([np.flatnonzero(inner), np.flatnonzero(near & ~inner)])
        part = Graph(
            features=graph.features[rows], labels=graph.labels[rows], edges=graph.edges[:0]
        )
        known = None if model.known is None else model.known[rows]
        nearby = dataclasses.replace(model, querier=Querier(part), known=known)
        edges = _surroundings(graph, rows, inner.sum())
        answers = _answers(nearby, edges, np.cumsum(inner)[nodes] - 1, nudge)
        if np.allclose(plain := next(answers), model.first_logits[nodes], 1e-5, 1e-5):
            return plain, np.array(list(answers))
    plain, *nudged = _answers(model, QueryGraph(graph.adjacency), nodes, nudge)
    return plain, np.array(nudged)


def _within(graph: Graph, nodes: np.ndarray, hops: int) -> np.ndarray:
    near = np.isin(np.arange(graph.num_nodes), nodes)
    for _ in range(hops):
        near |= graph.adjacency @ near > 0
    return near


def _surroundings(graph: Graph, rows: np.ndarray, inner: int) -> QueryGraph:
    """Past the `inner` rows only a node's degree is kept, with senders that stay in the cache."""
    degrees = np.diff(graph.adjacency.indptr)[rows[inner:]].clip(max=len(rows) - 1)
    starts = np.append(0, degrees.cumsum())
    senders = np.arange(starts[-1]) - np.repeat(starts[:-1], degrees)
    senders += senders >= np.repeat(np.arange(inner, len(rows)), degrees)  # a loop would not count
    parts = np.ones(len(senders), np.float32), senders, starts
    rim = scipy.sparse.csr_array(parts, shape=(len(degrees), len(rows)))
    return QueryGraph(scipy.sparse.vstack([graph.adjacency[rows[:inner]][:, rows], rim], "csr"))


def _answers(
    model: TrainedModel, graph: QueryGraph, nodes: np.ndarray, nudge: float
) -> Iterator[np.ndarray]:
    querier = model.querier
    # Filled up, so that repeats with other nodes share a program.
    picked = np.resize(nodes, round_up(len(nodes))).astype(np.int32)
    common = jax.device_put((querier.padded_edges(graph, model.guarantee), picked))

    def job(node: int) -> Job[None]:
        plain = model.job_with(None, graph, Secret(seeded_rng(*model.identity, "nudged", node)))
        query = plain.inputs
        if query.graph is querier.padded_edges(graph, model.guarantee):  # neither cut nor perturbed
            query = query._replace(graph=None)
        inputs, shared = (query, np.int32(node), np.float32(1 + nudge)), (*plain.shared, *common)
        run = Bound(predict_nudged, model.method)
        return Job(None, run, inputs, shared, usual_width(_CPU_CHUNK), plain.traced)

    return (logits[: len(nodes)] for _, logits in stream(map(job, [-1, *nodes.tolist()])))
