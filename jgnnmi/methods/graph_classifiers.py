"""Classifiers of whole graphs, trained by Adam on batches of one fixed shape."""

import dataclasses
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jgnnmi.data.graph import UNLABELLED
from jgnnmi.loops import scan
from jgnnmi.methods import fields
from jgnnmi.methods.protocol import Fitted, Method, Query, Training
from jgnnmi.nn.batches import PackedGraphs
from jgnnmi.nn.pooling import POOLINGS, GraphClassifier
from jgnnmi.options import one_of, option
from jgnnmi.tasks import GraphClassification
from jgnnmi.training.losses import averaged, has_diverged, smoothed_loss
from jgnnmi.training.optimizers import Stepper, adam


@dataclasses.dataclass(frozen=True, kw_only=True)
class GINMethod(Method):
    """`gin`: trains `nn.GraphClassifier`. A batch holds fewer graphs where they are large."""

    hidden: int = fields.hidden(32)
    layers: int = fields.layers(3)
    pooling: str = option("sum", one_of("pooling", POOLINGS), "of a graph's nodes: sum or mean")
    dropout: float = fields.dropout(0.0)
    epochs: int = fields.epochs(60)
    batch_size: int = fields.batch_size(128)
    learning_rate: float = fields.learning_rate(0.003)
    weight_decay: float = fields.weight_decay(0.0)
    label_smoothing: float = fields.label_smoothing(0.0)

    convolution: ClassVar[str] = "gin"
    needs_task = GraphClassification
    scales_features = False

    def model(self) -> GraphClassifier:
        shape = self.hidden, self.layers, self.pooling, self.dropout
        return GraphClassifier(self.classes, self.convolution, *shape, padded=True)

    def fit(self, run: Training) -> Fitted:
        graphs, model = run.graph.nodes, self.model()
        size = min(self.batch_size, len(run.train.nodes))
        room, mean_loss = graphs.room_for(size), averaged(smoothed_loss(self.label_smoothing))
        init_key, order_key, dropout_key = jax.random.split(run.init_key, 3)
        batches = _batches(order_key, graphs, run.train.nodes, size, room, self.epochs)

        stepper = Stepper.of(adam(self.learning_rate, self.weight_decay))

        def loss(params: Any, state: Any, picked: Array, key: Array) -> tuple[Array, Any]:
            labels = jnp.append(jnp.asarray(run.train.labels)[picked], UNLABELLED)
            how: Any = {"training": True, "rngs": {"dropout": key}, "mutable": list(state)}
            logits, state = model.apply(
                {"params": params, **state}, graphs.batch(picked, room), **how
            )
            return mean_loss(logits, labels), state

        def step(carried: Any, inputs: tuple[Array, Array]) -> tuple[Any, Array]:
            params, state, moments = carried
            (value, state), slopes = jax.value_and_grad(loss, has_aux=True)(params, state, *inputs)
            params, moments = stepper.step(slopes, moments, params)
            return (params, state, moments), value

        state = dict(model.init(init_key, graphs.batch(batches[0], room)))
        params, keys = state.pop("params"), jax.random.split(dropout_key, len(batches))
        (params, state, _), losses = scan(
            step, (params, state, stepper.init(params)), (batches, keys)
        )
        return Fitted({"params": params, **state}, has_diverged(losses))

    def predict(self, weights: Any, query: Query, cache: Any = None) -> Any:
        graphs = query.graph.nodes
        count = graphs.shape[0] - 1
        logits: Any = self.model().apply(
            weights, graphs.batch(jnp.arange(count), graphs.room_for(count))
        )
        return logits


class GraphGCN(GINMethod):
    """`gcn`, on graphs."""

    convolution = "gcn"


class GraphSAGEOnGraphs(GINMethod):
    """`sage`, on graphs."""

    convolution = "sage"


@dataclasses.dataclass(frozen=True, kw_only=True)
class GraphGAT(GINMethod):
    """`gat`, on graphs."""

    hidden: int = fields.hidden(8)
    heads: int = fields.heads(4)

    convolution = "gat"

    def model(self) -> GraphClassifier:
        return super().model().clone(heads=self.heads)


def _batches(
    key: Array, graphs: PackedGraphs, members: Array, size: int, room: tuple[int, int], epochs: int
) -> Array:
    """A row of graphs for each step: the next in a shuffled order, as many as fit in `room`."""
    none, limits = graphs.shape[0] - 1, jnp.array(room)[:, None]
    order = jax.vmap(lambda own: jax.random.permutation(own, members))(
        jax.random.split(key, epochs)
    )
    order = jnp.pad(order.ravel(), (0, size), constant_values=none)

    def take(start: Array, _: Array) -> tuple[Array, Array]:
        picked = jax.lax.dynamic_slice_in_dim(order, start, size)
        fits = (jnp.cumsum(jnp.asarray(graphs.counts)[:, picked], axis=1) < limits).all(axis=0)
        following = (start + fits.sum(dtype=jnp.int32)) % (len(order) - size)
        return following, jnp.where(fits, picked, none)

    return scan(take, jnp.int32(0), jnp.arange(-(-epochs * len(members) // size)))[1]
