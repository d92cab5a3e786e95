"""Any flax model as a target, trained as the study's are."""

import dataclasses
from typing import Any, Self

import jax
import jraph
import numpy as np
import optax

from jgnnmi.data.graph import Graph
from jgnnmi.errors import InputError
from jgnnmi.methods import fields
from jgnnmi.methods.protocol import Fitted, Method, Query, Training
from jgnnmi.training.losses import NodeLoss, has_diverged, smoothed_loss
from jgnnmi.training.models import as_model
from jgnnmi.training.run import Run


@dataclasses.dataclass(frozen=True)
class FlaxMethod(Method):
    """Trains a flax model by `training.Run`, whose arguments these are, and keeps the last epoch.

    The model gets an ordinary `GraphsTuple`: dense features as they were given, and no edge data.

    Attributes:
        layers: How many message-passing layers it has. That only tells attacks its reach.
    """

    model: Any
    _: dataclasses.KW_ONLY
    optimizer: optax.GradientTransformation | None = None
    loss: NodeLoss | None = None
    layers: int = fields.layers(2)
    epochs: int = fields.epochs(200)
    learning_rate: float = fields.learning_rate(0.01)
    weight_decay: float = fields.weight_decay(5e-4)
    label_smoothing: float = fields.label_smoothing(0.0)

    scales_features = False

    @property
    def __name__(self) -> str:
        return getattr(self.model, "__name__", type(self.model).__name__)

    @property
    def reach(self) -> int:
        return self.layers + 1

    def settings(self) -> dict[str, Any]:
        unheeded: tuple[str, ...] = ("learning_rate", "weight_decay") if self.optimizer else ()
        unheeded += ("label_smoothing",) if self.loss else ()
        return {name: value for name, value in super().settings().items() if name not in unheeded}

    def for_graph(self, graph: Graph) -> Self:
        """Traces the model on three nodes, so that a misfit shows before anything is trained."""
        model, ends = as_model(self.model), np.array([[0, 1], [1, 0]], np.int32)
        features = np.zeros((3, graph.features.shape[1]), np.float32)
        tiny = jraph.GraphsTuple(features, None, *ends, None, *np.array([[3], [2]]))
        logits = jax.eval_shape(lambda g: model.predict(model.init(jax.random.key(0), g), g), tiny)
        if getattr(logits, "shape", None) != (3, self.classes):
            raise InputError(
                f"model {self.__name__} must return logits of shape (nodes, {self.classes})"
            )
        return self

    def fit(self, run: Training) -> Fitted:
        train = Run(
            self.model,
            epochs=self.epochs,
            learning_rate=self.learning_rate,
            weight_decay=self.weight_decay,
            optimizer=self.optimizer,
            loss=self.loss or smoothed_loss(self.label_smoothing),
        )
        params, losses = train(run.init_key, run.graph._replace(edges=None), run.train.labels)
        return Fitted(params, has_diverged(losses))

    def predict(self, weights: Any, query: Query, cache: Any = None) -> Any:
        return as_model(self.model).predict(weights, query.graph._replace(edges=None))
