"""The GAP paper's building blocks: SELU layers, with batch norm where privacy allows it."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jgnnmi._cpu.selu import selu as tuned_selu
from jgnnmi._cpu.switch import tuned_as
from jgnnmi.nn.layers import Dropout, Linear

Present = Bool[Array, "rows"] | None

_MOMENTUM = 0.1
_VARIANCE_FLOOR = 1e-5


@tuned_as(tuned_selu)
def selu(rows: Array) -> Array:
    return jax.nn.selu(rows)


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
            running = {"mean": running_mean.value, "variance": running_variance.value}
            running = after_batch(running, mean, variance, count)
            running_mean.value, running_variance.value = running["mean"], running["variance"]
        return (rows - mean) * norm_factor(scale, variance) + bias


def norm_factor(scale: Array, variance: Array) -> Array:
    return scale / jnp.sqrt(variance + _VARIANCE_FLOOR)


def after_batch(running: dict[str, Array], mean: Array, variance: Array, count: Array) -> Any:
    batch = {"mean": mean, "variance": variance * count / jnp.maximum(count - 1, 1)}
    return {name: old + _MOMENTUM * (batch[name] - old) for name, old in running.items()}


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
        return selu(Dropout(self.dropout)(rows, not training))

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
