"""The study's three models, trained on the squared error of a number for each node."""

import dataclasses
from collections.abc import Callable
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
        mean, deviation = jnp.nanmean(run.train.labels), jnp.nanstd(run.train.labels)
        unit = {"mean": mean, "deviation": jnp.where(deviation > 0, deviation, 1)}
        (init_key, key), loss = jax.random.split(run.init_key), self.objective(run)
        weights, losses = train_full_batch(
            lambda weights, key: (loss(weights | unit, key), {}),
            dict(self.model().init(init_key, run.graph)),
            Stepper.of(adam(self.learning_rate, self.weight_decay)),
            key,
            self.epochs,
        )
        return Fitted(weights | unit, has_diverged(losses))

    def objective(self, run: Training) -> Callable[[Any, Array], Array]:
        def loss(weights: Any, key: Array) -> Array:
            wanted = (run.train.labels - weights["mean"]) / weights["deviation"]
            errors = self._in_training(weights, run, key)[:, 0] - jnp.nan_to_num(wanted)
            return jnp.mean(errors**2, where=~jnp.isnan(wanted))

        return loss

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
