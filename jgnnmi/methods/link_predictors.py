"""Models that embed each node, so that the two ends of an edge get a high dot product."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array

from jgnnmi.methods import fields
from jgnnmi.methods.plain import GATMethod, GCNMethod, GraphSAGEMethod, PlainMethod
from jgnnmi.methods.protocol import Fitted, Method, Query, Training
from jgnnmi.nn.layers import light_convolutions
from jgnnmi.nn.segments import gathered
from jgnnmi.options import whole
from jgnnmi.tasks import LinkPrediction
from jgnnmi.training.full_batch import train_full_batch
from jgnnmi.training.losses import has_diverged
from jgnnmi.training.optimizers import Stepper, adam

_embedding = fields.setting(whole(2, 65_536), "the width of a node's embedding")
_UNHEEDED = ("label_smoothing", "patience")


class _Sizes(NamedTuple):
    """Of the whole graph. `users` is 0 where the nodes are of one kind."""

    users: int = 0
    edges: int = 2**31
    has_features: bool = True


@dataclasses.dataclass(frozen=True, kw_only=True)
class _LinkMethod(Method):
    sizes: _Sizes = dataclasses.field(default=_Sizes(), repr=False)

    needs_task = LinkPrediction
    dense_features = False

    def for_task(self, task: Any) -> Self:
        features = task.graph.features
        has_features = features.shape[1] > 1 or bool(features.max() > features.min())
        sizes = _Sizes(task.users, len(task.graph.edges), has_features)
        return dataclasses.replace(self, sizes=sizes)

    def _edges(self, graph: jraph.GraphsTuple) -> tuple[Array, Array, Array]:
        """Each training edge once, from its user: the two ends, padded, and how many are real."""
        senders, receivers = jnp.asarray(graph.senders), jnp.asarray(graph.receivers)
        is_first = receivers < senders  # padding is loops
        room = min(len(senders) // 2, self.sizes.edges)
        (places,) = jnp.nonzero(is_first, size=room)
        return receivers[places], senders[places], is_first.sum()

    def _rivals(self, key: Array, graph: jraph.GraphsTuple, count: int) -> Array:
        """Random items, or nodes. A few have an edge to the node that they are paired with."""
        return jax.random.randint(key, (count,), self.sizes.users, graph.n_node[0])

    def _trained(self, run: Training, start: Any, key: Array) -> Fitted:
        own: Any = self
        loss, stepper = self.objective(run), Stepper.of(adam(own.learning_rate, own.weight_decay))
        weights, losses = train_full_batch(
            lambda *given: (loss(*given), {}), {"params": start}, stepper, key, own.epochs
        )
        return Fitted(weights, has_diverged(losses))


@dataclasses.dataclass(frozen=True, kw_only=True)
class LinkEncoder(_LinkMethod, PlainMethod):
    """A graph autoencoder (Kipf and Welling 2016): each edge against a new random pair an epoch.

    Where the nodes have no features, it learns a row of `hidden` numbers for each.
    """

    embedding: int = _embedding(32)
    epochs: int = fields.epochs(100)
    weight_decay: float = fields.weight_decay(0.0)

    def settings(self) -> dict[str, Any]:
        return {k: v for k, v in super().settings().items() if k not in _UNHEEDED}

    def fit(self, run: Training) -> Fitted:
        init_key, rows_key, key = jax.random.split(run.init_key, 3)
        graph, start = run.graph, {}
        if not self.sizes.has_features:
            start["rows"] = 0.1 * jax.random.normal(rows_key, (graph.nodes.shape[0], self.hidden))
        start["encoder"] = self._encoder().init(init_key, _with_rows(graph, start))["params"]
        return self._trained(run, start, key)

    def objective(self, run: Training) -> Callable[[Any, Array], Array]:
        graph, (first, second, count) = run.graph, self._edges(run.graph)

        def loss(weights: Any, key: Array) -> Array:
            rival_key, side_key, dropout_key = jax.random.split(key, 3)
            how: Any = {"training": True, "rngs": {"dropout": dropout_key}}
            rows = self._embeddings(weights["params"], graph, **how)
            own, other = first, second
            if not self.sizes.users:  # either end may be the one that is kept
                swapped = jax.random.bernoulli(side_key, shape=first.shape)
                own, other = jnp.where(swapped, second, first), jnp.where(swapped, first, second)
            true, false = _products(rows, own, other, self._rivals(rival_key, graph, len(own)))
            losses = jax.nn.softplus(-true) + jax.nn.softplus(false)
            return jnp.sum(losses, where=jnp.arange(len(own)) < count) / jnp.maximum(count, 1)

        return loss

    def predict(self, weights: Any, query: Query, cache: Any = None) -> Any:
        return self._embeddings(weights["params"], query.graph)

    def _encoder(self) -> Any:
        return self.model().clone(classes=self.embedding)

    def _embeddings(self, weights: Any, graph: jraph.GraphsTuple, **how: Any) -> Array:
        variables = {"params": weights["encoder"]}
        return self._encoder().apply(variables, _with_rows(graph, weights), **how)


class LinkGCN(LinkEncoder, GCNMethod):
    """`gcn`, as an encoder."""


class LinkGraphSAGE(LinkEncoder, GraphSAGEMethod):
    """`sage`, as an encoder."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class LinkGAT(LinkEncoder, GATMethod):
    """`gat`, as an encoder."""

    hidden: int = fields.hidden(8)


@dataclasses.dataclass(frozen=True, kw_only=True)
class LightGCNMethod(_LinkMethod):
    """`lightgcn` (He et al. 2020): learned embeddings, smoothed over the edges, and the BPR loss.

    It reads no feature. An epoch is one step, on `batch_size` edges that are drawn at random.
    """

    embedding: int = _embedding(64)
    layers: int = fields.layers(3)
    epochs: int = fields.epochs(100)
    batch_size: int = fields.batch_size(16_384)
    learning_rate: float = fields.learning_rate(0.03)
    weight_decay: float = fields.weight_decay(0.0)

    scales_features = False

    def fit(self, run: Training) -> Fitted:
        init_key, key = jax.random.split(run.init_key)
        bound = math.sqrt(6 / sum(shape := (run.graph.nodes.shape[0], self.embedding)))
        start = {"rows": jax.random.uniform(init_key, shape, jnp.float32, -bound, bound)}
        return self._trained(run, start, key)

    def objective(self, run: Training) -> Callable[[Any, Array], Array]:
        graph, (first, second, count) = run.graph, self._edges(run.graph)
        size = min(self.batch_size, len(first))

        def loss(weights: Any, key: Array) -> Array:
            edge_key, rival_key = jax.random.split(key)
            picked = jax.random.randint(edge_key, (size,), 0, count)
            rows = light_convolutions(graph, weights["params"]["rows"], self.layers)
            rivals = self._rivals(rival_key, graph, size)
            true, false = _products(rows, first[picked], second[picked], rivals)
            return jax.nn.softplus(false - true).mean()

        return loss

    def predict(self, weights: Any, query: Query, cache: Any = None) -> Any:
        return light_convolutions(query.graph, weights["params"]["rows"], self.layers)


def _with_rows(graph: jraph.GraphsTuple, weights: Any) -> jraph.GraphsTuple:
    return graph._replace(nodes=weights.get("rows", graph.nodes))


def _products(rows: Array, own: Array, *others: Array) -> list[Array]:
    at_own = gathered(rows, own)
    return [jnp.sum(at_own * gathered(rows, other), axis=1) for other in others]
