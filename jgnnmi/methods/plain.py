"""The study's targets: a flax classifier, trained full-batch and without privacy."""

import dataclasses
from typing import Any

from jgnnmi.methods.protocol import Fitted, Query, Training
from jgnnmi.nn.models import GAT, GCN, Classifier, GraphSAGE
from jgnnmi.privacy.budget import Budget, Sizes
from jgnnmi.training.losses import has_diverged
from jgnnmi.training.run import Run


@dataclasses.dataclass(frozen=True, kw_only=True)
class PlainMethod:
    """The defaults are those in the public code of the study's author."""

    classes: int
    hidden: int = 64
    layers: int = 2
    dropout: float = 0.0
    epochs: int = 200
    learning_rate: float = 0.01
    weight_decay: float = 5e-4

    dense_features = False

    @property
    def reach(self) -> int:
        return self.layers

    def model(self) -> Classifier:
        raise NotImplementedError

    def guarantee(self, budget: Budget, sizes: Sizes) -> None:
        return None

    def fit(self, run: Training) -> Fitted:
        train = Run(
            self.model(),
            epochs=self.epochs,
            learning_rate=self.learning_rate,
            weight_decay=self.weight_decay,
        )
        params, losses = train(run.init_key, run.graph, run.train.labels)
        return Fitted(params, has_diverged(losses))

    def predict(self, weights: Any, query: Query, cache: Any = None) -> Any:
        return self.model().apply(weights, query.graph)


class GcnMethod(PlainMethod):
    @property
    def reach(self) -> int:
        return self.layers + 1  # a node also changes its neighbours' degrees

    def model(self) -> Classifier:
        return GCN(self.classes, self.hidden, self.layers, self.dropout)


class SageMethod(PlainMethod):
    def model(self) -> Classifier:
        return GraphSAGE(self.classes, self.hidden, self.layers, self.dropout)


@dataclasses.dataclass(frozen=True, kw_only=True)
class GatMethod(PlainMethod):
    heads: int = 8

    def model(self) -> Classifier:
        return GAT(self.classes, self.hidden, self.layers, self.dropout, self.heads)
