"""Clipped and noisy training of a linear model, whose logits are smoothed over a query's edges."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from jgnnmi.data.graph import UNLABELLED
from jgnnmi.defences.protocol import Defence
from jgnnmi.methods import fields
from jgnnmi.methods.protocol import Fitted, Method, Query, Training
from jgnnmi.nn.layers import smoothed
from jgnnmi.nn.sparse import product, row_squares
from jgnnmi.options import option, positive, whole
from jgnnmi.training.optimizers import descend

NORM, _MOMENTUM, _LEAST_NOISE = 8.0, 0.8, 0.002  # rows have that norm, beside a bias of 1


@dataclasses.dataclass(frozen=True)
class NoisyTraining(Defence):
    """`noisy_training`: in the model's place, a linear one that is trained as DP-SGD would.

    It claims no guarantee, since it reads edges without noise.

    Attributes:
        noise: Over the whole training, in units of the most that one node's label can add.
        hops: Of smoothing over a query's edges.
        training_hops: Of the same in training.
    """

    noise: float = option(1.0, positive, "the noise")
    hops: int = option(4, whole(0, 100), "rounds of smoothing")
    training_hops: int = option(0, whole(0, 100), "rounds of smoothing")

    order = -1

    def configure(self, method: Method) -> Method:
        return _NoisyLinear(self, classes=method.classes)


@dataclasses.dataclass(frozen=True)
class _NoisyLinear(Method):
    defence: NoisyTraining
    _: dataclasses.KW_ONLY
    epochs: int = fields.epochs(40)
    learning_rate: float = fields.learning_rate(0.1)

    dense_features = False

    @property
    def reach(self) -> int:
        return self.defence.hops + 1

    def fit(self, run: Training) -> Fitted:
        features, labels = run.graph.nodes, run.train.labels
        count = jnp.maximum(jnp.sum(labels != UNLABELLED), 1)
        std = self.defence.noise * math.sqrt(self.epochs) / count
        # In units of the noise, so that one rate serves every size.
        rate = self.learning_rate / jnp.hypot(std, _LEAST_NOISE)
        optimizer = optax.sgd(rate * (1 - _MOMENTUM), _MOMENTUM)

        def outputs(weights: Any) -> Array:
            return smoothed(run.graph, _logits(weights, features), self.defence.training_hops)

        def noisy_gradient(weights: Any, key: Array) -> Any:
            logits, back = jax.vjp(outputs, weights)
            errors = jax.nn.softmax(logits) - jax.nn.one_hot(labels, self.classes)
            norms = jnp.linalg.norm(errors, axis=1, keepdims=True) * math.hypot(NORM, 1)
            (mean,) = back(errors * (labels != UNLABELLED)[:, None] / jnp.maximum(norms, 1) / count)
            return optax.tree.add_scale(mean, std, optax.tree.random_like(key, mean))

        blank = jnp.zeros((features.shape[1], self.classes), jnp.float32)
        keys = jax.random.split(run.secret_key, self.epochs)
        return Fitted(descend(noisy_gradient, optimizer, {"kernel": blank, "bias": blank[0]}, keys))

    def predict(self, weights: Any, query: Query, cache: Any = None) -> Any:
        return smoothed(query.graph, _logits(weights, query.graph.nodes), self.defence.hops)


def _logits(weights: Any, features: Any) -> Array:
    factors = NORM * jax.lax.rsqrt(jnp.maximum(row_squares(features), 1e-30))
    return product(features, weights["kernel"]) * factors + weights["bias"]
