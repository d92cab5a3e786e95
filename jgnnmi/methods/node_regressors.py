"""The study's three models, trained on the squared error of a number for each node."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jgnnmi.methods.plain import GATMethod, GCNMethod, GraphSAGEMethod, PlainMethod
from jgnnmi.methods.protocol import Fitted, Query, Training
from jgnnmi.tasks import NodeRegression
from jgnnmi.training.full_batch import train_full_batch
from jgnnmi.training.losses import has_diverged
from jgnnmi.training.optimizers import Stepper, adam

_UNHEEDED = ("label_smoothing", "patience")


@dataclasses.dataclass(frozen=True, kw_only=True)
class NodeRegressor(PlainMethod):
    """It learns the values less the members' mean, over their deviation, so any unit will do."""

    needs_task = NodeRegression

    def settings(self) -> dict[str, Any]:
        return {k: v for k, v in super().settings().items() if k not in _UNHEEDED}

    def fit(self, run: Training) -> Fitted:
        model, values = self.model(), jnp.asarray(run.train.labels)
        mean, deviation, known = jnp.nanmean(values), jnp.nanstd(values), ~jnp.isnan(values)
        deviation = jnp.where(deviation > 0, deviation, 1)
        wanted = jnp.nan_to_num((values - mean) / deviation)

        def loss(weights: Any, key: Array) -> tuple[Array, Any]:
            guesses: Any = model.apply(weights, run.graph, training=True, rngs={"dropout": key})
            return jnp.mean((guesses[:, 0] - wanted) ** 2, where=known), {}

        init_key, key = jax.random.split(run.init_key)
        stepper = Stepper.of(adam(self.learning_rate, self.weight_decay))
        start = model.init(init_key, run.graph)
        weights, losses = train_full_batch(loss, start, stepper, key, self.epochs)
        return Fitted(weights | {"mean": mean, "deviation": deviation}, has_diverged(losses))

    def predict(self, weights: Any, query: Query, cache: Any = None) -> Any:
        guesses = self.model().apply({"params": weights["params"]}, query.graph)
        return weights["mean"] + weights["deviation"] * guesses


class GCNRegressor(NodeRegressor, GCNMethod):
    """`gcn`, for regression."""


class GraphSAGERegressor(NodeRegressor, GraphSAGEMethod):
    """`sage`, for regression."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class GATRegressor(NodeRegressor, GATMethod):
    """`gat`, for regression."""
