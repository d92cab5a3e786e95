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
from jgnnmi.training.run import ADAMS_NUMBERS, Run


@dataclasses.dataclass(frozen=True)
class FlaxMethod(Method):
    """Trains a flax model by `training.Run`, whose arguments these are, and keeps the last epoch.

    The model gets an ordinary `GraphsTuple`: dense features as they were given, and no edge data.
    A linen module's fields that hold a number, a switch or a word are settings too.

    Attributes:
        layers: For a model with no such field, how many message-passing layers it has. That only
            tells attacks its reach.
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

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, instead in self._unheeded().items():
            if getattr(self, name) != getattr(FlaxMethod, name):
                raise InputError(f"{name} would be ignored; put it in the {instead}")

    @property
    def __name__(self) -> str:
        return getattr(self.model, "__name__", type(self.model).__name__)

    @property
    def reach(self) -> int:
        return max(self.layers, self.settings()["layers"]) + 1

    def module_settings(self) -> dict[str, Any]:
        return {name: getattr(self.model, name) for name in fields.module_settings(self.model)}

    def descriptions(self) -> tuple[str, ...]:
        return () if "layers" in self.module_settings() else ("layers",)

    def settings(self) -> dict[str, Any]:
        own = {k: v for k, v in super().settings().items() if k not in self._unheeded()}
        return own | self.module_settings()

    def with_settings(self, **settings: Any) -> Self:
        parsers = fields.module_settings(self.model)
        changes = {k: parsers[k](k, settings.pop(k)) for k in parsers.keys() & settings.keys()}
        model = self.model.clone(**changes) if changes else self.model
        return dataclasses.replace(self, model=model, **settings)

    def _unheeded(self) -> dict[str, str]:
        """The settings that the user's own optimiser or loss takes the place of."""
        replaced = dict.fromkeys(ADAMS_NUMBERS, "optimizer") | {"label_smoothing": "loss"}
        return {name: part for name, part in replaced.items() if getattr(self, part)}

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
            **{name: getattr(self, name) for name in ADAMS_NUMBERS if not self.optimizer},
            optimizer=self.optimizer,
            loss=self.loss or smoothed_loss(self.label_smoothing),
        )
        params, losses = train(run.init_key, run.graph._replace(edges=None), run.train.labels)
        return Fitted(params, has_diverged(losses))

    def predict(self, weights: Any, query: Query, cache: Any = None) -> Any:
        return as_model(self.model).predict(weights, query.graph._replace(edges=None))
