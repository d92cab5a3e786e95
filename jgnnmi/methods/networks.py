"""The networks of the GAP paper: SELU, and batch norm where privacy allows it.

Each is called as `network(inputs, present, training)`. Without batch norm each also takes one
example alone, and all its weights are in `Linear` layers, as per-example clipping needs.
"""

from typing import Any, Protocol

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jgnnmi.nn.layers import Linear
from jgnnmi.privacy.aggregation import unit

COMBINERS = ("cat", "sum", "mean", "max", "attention")

Present = Bool[Array, "rows"] | None

_MOMENTUM = 0.1
_VARIANCE_FLOOR = 1e-5
_SELU_SCALE, _SELU_DEPTH = 1.0507009873554805, 1.7580993408473766


@jax.custom_jvp
def selu(rows: Array) -> Array:
    """`jax.nn.selu` to 1e-7. Its `expm1` and its gradient cost a sixth of GAP's step on a CPU."""
    return _SELU_SCALE * jnp.maximum(rows, 0) + _SELU_DEPTH * (jnp.exp(jnp.minimum(rows, 0)) - 1)


selu.defjvps(lambda tangent, out, _: tangent * jnp.where(out > 0, _SELU_SCALE, out + _SELU_DEPTH))


class BatchNorm(nn.Module):
    """As torch's, with its unbiased running variance, over the rows that are present."""

    @nn.compact
    def __call__(self, rows: Float[Array, "rows width"], present: Present, training: bool) -> Array:
        shape = rows.shape[-1:]
        scale = self.param("scale", nn.initializers.ones, shape, jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, shape, jnp.float32)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape, jnp.float32)
        running_variance = self.variable("batch_stats", "variance", jnp.ones, shape, jnp.float32)
        mean, variance = running_mean.value, running_variance.value
        if training:
            assert present is not None
            count = present.sum(dtype=jnp.float32)
            shares = present / count
            mean = jnp.matmul(shares, rows, precision="highest")
            # The variance's derivative by the mean is zero, so it need not be computed.
            centred = rows - jax.lax.stop_gradient(mean)
            variance = jnp.matmul(shares, centred * centred, precision="highest")
            unbiased = variance * count / jnp.maximum(count - 1, 1)
            running_mean.value += _MOMENTUM * (mean - running_mean.value)
            running_variance.value += _MOMENTUM * (unbiased - running_variance.value)
        return (rows - mean) * (scale / jnp.sqrt(variance + _VARIANCE_FLOOR)) + bias


class Network(nn.Module):
    classes: int
    hidden: int
    dropout: float
    batch_norm: bool

    @nn.nowrap
    def activate(self, rows: Array, present: Present, training: bool, name: str) -> Array:
        """What follows every layer but the last."""
        if self.batch_norm:
            rows = BatchNorm(name=f"{name}_norm")(rows, present, training)
        return selu(nn.Dropout(self.dropout)(rows, not training))

    @nn.nowrap
    def hidden_layers(self, rows: Any, count: int, present: Present, training: bool) -> Any:
        for name in (f"hidden_{index}" for index in range(count)):
            rows = self.activate(Linear(self.hidden, name=name)(rows), present, training, name)
        return rows


class Perceptron(Network):
    layers: int = 2

    @nn.compact
    def __call__(self, rows: Any, present: Present = None, training: bool = False) -> Array:
        rows = self.hidden_layers(rows, self.layers - 1, present, training)
        return Linear(self.classes, name="head")(rows)


class Encoder(Network):
    """Two layers and `unit`, which `encoding` returns, under a head that only trains them."""

    @nn.compact
    def __call__(
        self, rows: Any, present: Present = None, training: bool = False, encoding: bool = False
    ) -> Array:
        rows = self.hidden_layers(rows, 1, present, training)
        rows = unit(Linear(self.hidden, name="encoding")(rows))
        if encoding:
            return rows
        return Linear(self.classes, name="head")(self.activate(rows, present, training, "encoding"))


class HopClassifier(Network):
    """A layer for each hop's rows, a combiner, `unit`, and a head."""

    combiner: str = "cat"

    @nn.compact
    def __call__(
        self,
        hops: Float[Array, "hops *rows width"],
        present: Present = None,
        training: bool = False,
    ) -> Array:
        layers = [Linear(self.hidden, name=f"hop_{index}")(rows) for index, rows in enumerate(hops)]
        rows = self.activate(unit(self._combine(layers)), present, training, "combined")
        return Linear(self.classes, name="head")(rows)

    @nn.nowrap
    def _combine(self, layers: list[Array]) -> Array:
        if self.combiner == "cat":
            return jnp.concatenate(layers, axis=-1)
        stacked = jnp.stack(layers)
        if self.combiner != "attention":
            return getattr(jnp, self.combiner)(stacked, axis=0)
        scores = Linear(1, name="score")(jnp.tanh(Linear(self.hidden, name="attention")(stacked)))
        # Across a node's hops. Across nodes, it would mix examples and void their clipping.
        return jnp.sum(nn.softmax(scores, axis=0) * stacked, axis=0)


class Neighbourhoods(Protocol):
    """Feature rows, and how messages pass between them."""

    @property
    def features(self) -> Any: ...

    def own_and_summed(self, rows: Array) -> tuple[Array, Array]:
        """For each node that is predicted, its own row and the sum of its neighbours' rows."""


class SumSage(Network):
    """Two hidden layers, `hops` message layers over summed neighbours, and a head."""

    hops: int = 1
    unit_messages: bool = False

    @nn.compact
    def __call__(
        self, graph: Neighbourhoods, present: Present = None, training: bool = False
    ) -> Array:
        rows = self.hidden_layers(graph.features, 2, present, training)
        if self.unit_messages:
            rows = unit(rows)
        for name in (f"message_{index}" for index in range(self.hops)):
            own, summed = graph.own_and_summed(rows)
            # W1 summed + W2 own + b as one layer, which starts as the two would.
            layer = Linear(self.hidden, fan_in=self.hidden, name=name)
            rows = unit(layer(jnp.concatenate([summed, own], axis=-1)))
            rows = self.activate(rows, present, training, name)
        return Linear(self.classes, name="head")(rows)
