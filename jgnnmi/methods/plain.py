"""The study's targets: a flax classifier, trained full-batch and without privacy."""

import dataclasses
from collections.abc import Callable
from typing import Any

from jgnnmi.methods import fields
from jgnnmi.methods.protocol import Fitted, Method, Query, Training
from jgnnmi.nn.models import ACTIVATIONS, GAT, GCN, Classifier, GraphSAGE
from jgnnmi.options import one_of, option, switch, whole
from jgnnmi.training.losses import averaged, has_diverged, smoothed_loss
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
    patience: int = option(
        0,
        whole(0),
        "with validation nodes, stop this many epochs after the best, and keep that; 0 keeps the "
        "last",
    )

    dense_features = False

    @property
    def reach(self) -> int:
        return self.layers

    def model(self) -> Classifier:
        raise NotImplementedError

    def fit(self, run: Training) -> Fitted:
        validation = run.validation.labels if run.validation and self.patience else None
        train = Run(
            self.model(),
            epochs=self.epochs,
            learning_rate=self.learning_rate,
            weight_decay=self.weight_decay,
            loss=smoothed_loss(self.label_smoothing),
            patience=None if validation is None else self.patience,
        )
        params, losses = train(run.init_key, run.graph, run.train.labels, validation)
        # An epoch that was left out has no loss, and one that diverged is never the best.
        return Fitted(params, has_diverged(losses if validation is None else losses[:1]))

    def objective(self, run: Training) -> Callable[[Any, Any], Any]:
        mean_loss = averaged(smoothed_loss(self.label_smoothing))
        return lambda weights, key: mean_loss(
            self._in_training(weights, run, key), run.train.labels
        )

    def _in_training(self, weights: Any, run: Training, key: Any) -> Any:
        variables = {"params": weights["params"]}
        return self.model().apply(variables, run.graph, training=True, rngs={"dropout": key})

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

    heads: int = fields.heads(8)
    input_dropout: float = fields.input_dropout(0.0)
    attention_dropout: float = fields.attention_dropout(0.0)
    activation: str = option("relu", one_of("activation", ACTIVATIONS), "relu or elu")
    normalise_rows: bool = option(False, switch, "divide each node's features by their sum")

    def model(self) -> Classifier:
        shape = self.classes, self.hidden, self.layers, self.dropout, self.heads
        dropouts = self.input_dropout, self.attention_dropout
        return GAT(*shape, *dropouts, self.activation, self.normalise_rows)
