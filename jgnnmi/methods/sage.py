"""The GAP paper's GraphSAGE baselines: plain, on a perturbed graph, and under DP-SGD."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Bool, Float

from jgnnmi.methods import family
from jgnnmi.methods.family import FullBatch, NodePrivate, RowsAt
from jgnnmi.methods.networks import SumSage
from jgnnmi.methods.protocol import Fitted, Query, Training
from jgnnmi.nn.edges import IndexedGraph, adjacency_of
from jgnnmi.nn.sparse import product
from jgnnmi.options import option, positive
from jgnnmi.privacy.aggregation import noisy_sum, unweighted_adjacency
from jgnnmi.privacy.budget import Budget, Sizes
from jgnnmi.privacy.guarantee import NODE, Guarantee
from jgnnmi.privacy.mechanisms import NeighbourhoodSgd, RandomisedResponse
from jgnnmi.privacy.sums import NoisySum
from jgnnmi.training.networks import Examples


class WholeGraph(NamedTuple):
    graph: jraph.GraphsTuple

    @property
    def features(self) -> Any:
        return self.graph.nodes

    def own_and_summed(self, rows: Array) -> tuple[Array, Array]:
        return rows, product(adjacency_of(self.graph), rows)


class _NoisyGraph(NamedTuple):
    query: Query

    @property
    def features(self) -> Any:
        return self.query.graph.nodes

    def own_and_summed(self, rows: Array) -> tuple[Array, Array]:
        key, mechanisms, graph, _ = self.query
        return rows, noisy_sum(
            key, rows, unweighted_adjacency(graph), mechanisms["inference"].noise_std
        )


class _OneNode(NamedTuple):
    """A node's row first, and then room for its neighbours' rows."""

    features: Float[Array, "1+room width"]
    is_neighbour: Bool[Array, "room"]

    def own_and_summed(self, rows: Array) -> tuple[Array, Array]:
        return rows[0], jnp.where(self.is_neighbour[:, None], rows[1:], 0).sum(axis=0)


def neighbourhoods(graph: jraph.GraphsTuple, max_degree: int) -> RowsAt:
    """Each node's example, from a graph whose edges are bounded."""
    receivers, senders = jnp.asarray(graph.receivers), jnp.asarray(graph.senders)
    if not isinstance(graph, IndexedGraph):  # whose edges are sorted already
        receivers, senders = jax.lax.sort_key_val(receivers, senders)
    starts = jnp.searchsorted(receivers, jnp.arange(len(graph.nodes) + 1))
    room = jnp.arange(min(max_degree, len(graph.nodes) - 1))

    def neighbourhood(node: Array) -> _OneNode:
        entries = starts[node] + room
        is_neighbour = entries < starts[node + 1]
        # An empty place repeats the node itself, so no stranger's row enters the example.
        neighbours = jnp.where(is_neighbour, senders.at[entries].get(mode="clip"), node)
        return _OneNode(graph.nodes[jnp.append(node, neighbours)], is_neighbour)

    return neighbourhood


@dataclasses.dataclass(frozen=True, kw_only=True)
class SAGE(FullBatch):
    """`sage_inf`: the GAP paper's GraphSAGE, which sums its neighbours, without privacy."""

    hops: int = family.hops(1)

    @property
    def reach(self) -> int:
        return self.hops

    def fit(self, run: Training) -> Fitted:
        present = jnp.arange(len(run.train.labels)) < run.graph.n_node[0]
        return self.train_on(
            self.network(SumSage, hops=self.hops),
            run,
            lambda part: Examples(WholeGraph(run.graph), part.labels, present),
        )

    def predict(self, weights: Any, query: Query, cache: Any = None) -> Any:
        return self.network(SumSage, hops=self.hops).apply(weights, WholeGraph(query.graph))


class EdgePrivateSAGE(SAGE):
    """`sage_edp`: the same on a graph under randomised response, which hides an edge."""

    def guarantee(self, budget: Budget, sizes: Sizes) -> Guarantee:
        flips = RandomisedResponse(count=int(self.hops > 0))
        return budget.spend(budget.edge_unit, sizes, graph=flips)


@dataclasses.dataclass(frozen=True, kw_only=True)
class NodePrivateSAGE(NodePrivate):
    """`sage_ndp`: one hop under DP-SGD (Daigavane et al. 2021), which hides a node.

    A node's whole loss is clipped, neighbours included.
    """

    max_degree: int = family.max_degree(100)
    sum_scale: float = option(
        1.0, positive, "a factor on the neighbours' sum, which tames its noise"
    )

    reach = 1

    def guarantee(self, budget: Budget, sizes: Sizes) -> Guarantee:
        return budget.spend(
            NODE,
            sizes,
            self.max_degree,
            classifier=NeighbourhoodSgd(**self.schedule(sizes), degree_bound=self.max_degree),
            inference=NoisySum(count=1, in_training=False),
        )

    def fit(self, run: Training) -> Fitted:
        rows_at = neighbourhoods(run.graph, self.max_degree)
        return self.train_rows(self._network(), run, "classifier", rows_at)

    def predict(self, weights: Any, query: Query, cache: Any = None) -> Any:
        return self._network().apply(weights, _NoisyGraph(query))

    def noisy_sums(self, rows: Array, query: Query) -> Float[Array, "2 nodes width"]:
        return jnp.stack(_NoisyGraph(query).own_and_summed(rows))

    def _network(self) -> SumSage:
        return self.network(SumSage, hops=1, unit_messages=True, sum_scale=self.sum_scale)
