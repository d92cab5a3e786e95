"""Whether members and non-members are exchangeable, as the bounds on an advantage need.

The verdicts follow Definition 2 and Theorem 1 of arXiv 2601.17130v1: a sample is a node with its
neighbourhood, and the graphs of both the training and the query give it one.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse

from jgnnmi.data.graph import UNLABELLED, Graph, class_names
from jgnnmi.data.statistics import node_homophily
from jgnnmi.seeds import seeded_rng
from jgnnmi.splits.samplers import Sampler

YES, NO, UNKNOWN = "yes", "no", "unknown"

LEVEL = 0.01

_PERMUTATIONS = 499
_MOST_NODES, _MOST_EDGES, _MOST_CLASSES = 20_000, 100_000, 20


class Verdict(NamedTuple):
    """`p_value` is that of the permutation test, for a sampler that no theory covers."""

    exchangeable: str
    reason: str
    p_value: float = math.nan

    @property
    def tested(self) -> bool:
        return not math.isnan(self.p_value)

    @property
    def refuted(self) -> bool:
        return self.p_value <= LEVEL


def known_verdict(sampler: Sampler) -> Verdict | None:
    """What the sampler declares. It holds where queries carry all edges, or none."""
    if sampler.exchangeable is None:
        return None
    return Verdict(YES if sampler.exchangeable[0] else NO, sampler.exchangeable[1])


def verdict_in(of_sampler: Verdict, setting: str, edge_access: str) -> Verdict:
    if of_sampler.exchangeable == NO:
        return of_sampler
    if edge_access == "orig":
        reason = "under orig a node's neighbours are those on its own side of the split"
    elif setting == "inductive":
        reason = "inductive training cuts a member's neighbourhood to the other members"
    else:
        return of_sampler
    return of_sampler._replace(exchangeable=NO, reason=reason)


def tested_verdict(graph: Graph, draws: Sequence[np.ndarray]) -> Verdict:
    """A permutation test of independent masks of members against uniform ones of their sizes.

    The largest of several standardised statistics is compared, so that together they keep the
    level. A large graph is tested on a sample of its labelled nodes.
    """
    rng = seeded_rng("exchangeability")
    nodes = rng.permutation(np.flatnonzero(graph.labels != UNLABELLED))[:_MOST_NODES]
    names, traits = _traits(graph, nodes)
    edges = rng.permutation(np.transpose(graph.adjacency[nodes][:, nodes].nonzero()))[:_MOST_EDGES]

    def statistics(masks: np.ndarray) -> np.ndarray:
        counts = masks.sum(axis=0)
        within = np.count_nonzero(masks[:, edges[:, 0]] & masks[:, edges[:, 1]])
        return np.r_[counts @ traits, within, counts @ counts]

    given = np.stack([members[nodes] for members in draws])
    shuffled = (rng.permuted(given, axis=1) for _ in range(_PERMUTATIONS))
    values = np.array([statistics(given), *map(statistics, shuffled)]).round(6)
    scores = np.abs(values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-3)
    p_value = float(np.mean(scores.max(axis=1) >= scores[0].max()))
    if p_value > LEVEL:
        reason = f"a permutation test did not refute it (p = {p_value:.2f}), and cannot prove it"
        return Verdict(UNKNOWN, reason, p_value)
    most = [*names, "edges among members", "how often a node is drawn"][np.argmax(scores[0])]
    return Verdict(NO, f"a permutation test refutes it (p = {p_value:.3f}), by {most}", p_value)


def _traits(graph: Graph, nodes: np.ndarray) -> tuple[list[str], np.ndarray]:
    degrees = np.diff(graph.adjacency.indptr)
    sizes = np.log1p(abs(scipy.sparse.csr_array(graph.features)).sum(axis=1, dtype=np.float64))
    traits = {
        "degree": np.log1p(degrees),
        "the neighbours' degree": graph.adjacency @ np.log1p(degrees) / np.maximum(degrees, 1),
        "the size of the features": sizes,
        "the neighbours' features": graph.adjacency @ sizes / np.maximum(degrees, 1),
        "homophily": np.nan_to_num(node_homophily(graph)),
        "row order": np.linspace(0, 1, graph.num_nodes),
    }
    commonest = np.argsort(-np.bincount(graph.labels[nodes]), kind="stable")[:_MOST_CLASSES]
    names = class_names(graph)
    traits |= {f"the share of class {names[label]}": graph.labels == label for label in commonest}
    return list(traits), np.column_stack([trait[nodes] for trait in traits.values()])
