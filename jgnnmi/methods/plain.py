"""The study's targets: a flax classifier, trained full-batch and without privacy."""

import dataclasses
from typing import Any

from jgnnmi.methods import fields
from jgnnmi.methods.protocol import Fitted, Method, Query, Training
from jgnnmi.nn.models import GAT, GCN, Classifier, GraphSAGE
from jgnnmi.options import option, whole
from jgnnmi.training.losses import has_diverged, smoothed_loss
from jgnnmi.training.run import Run


@dataclasses.dataclass(frozen=True, kw_only=True)
class PlainMethod(Method):
    """The defaults are those in the public code of the study's author."""

    hidden: int = fields.hidden(64)
    layers: int = fields.layers(2)
    dropout: float = fields.dropout(0.0)
    epochs: int = fields.epochs(200)
    learning_rate: float = fields.learning_rate(0.01)
    weight_decay: float = fields.weight_decay(5e-4)
    label_smoothing: float = fields.label_smoothing(0.0)

    dense_features = False

    @property
    def reach(self) -> int:
        return self.layers

    def model(self) -> Classifier:
        raise NotImplementedError

    def fit(self, run: Training) -> Fitted:
        train = Run(
            self.model(),
            epochs=self.epochs,
            learning_rate=self.learning_rate,
            weight_decay=self.weight_decay,
            loss=smoothed_loss(self.label_smoothing),
        )
        params, losses = train(run.init_key, run.graph, run.train.labels)
        return Fitted(params, has_diverged(losses))

    def predict(self, weights: Any, query: Query, cache: Any = None) -> Any:
        return self.model().apply(weights, query.graph)


class GCNMethod(PlainMethod):
    """`gcn`: trains `nn.GCN`."""

    @property
    def reach(self) -> int:
        return self.layers + 1  # a node also changes its neighbours' degrees

    def model(self) -> Classifier:
        return GCN(self.classes, self.hidden, self.layers, self.dropout)


class GraphSAGEMethod(PlainMethod):
    """`sage`: trains `nn.GraphSAGE`."""

    def model(self) -> Classifier:
        return GraphSAGE(self.classes, self.hidden, self.layers, self.dropout)


@dataclasses.dataclass(frozen=True, kw_only=True)
class GATMethod(PlainMethod):
    """`gat`: trains `nn.GAT`."""

    heads: int = option(8, whole(1, 256), "attention heads")

    def model(self) -> Classifier:
        return GAT(self.classes, self.hidden, self.layers, self.dropout, self.heads)
