"""The GAP paper's baselines that read no edge."""

import dataclasses
import functools
from typing import Any

from jgnnmi.methods import fields
from jgnnmi.methods.family import FullBatch, NodePrivate
from jgnnmi.methods.protocol import Fitted, Query, Training
from jgnnmi.nn.perceptron import Perceptron
from jgnnmi.nn.sparse import take_rows
from jgnnmi.privacy.budget import Budget, Sizes
from jgnnmi.privacy.guarantee import NODE, Guarantee


@dataclasses.dataclass(frozen=True, kw_only=True)
class MLPMethod(FullBatch):
    """`mlp`: a perceptron on each node's own features."""

    layers: int = fields.layers(2)

    reach = 0

    def fit(self, run: Training) -> Fitted:
        rows_at = functools.partial(take_rows, run.graph.nodes)
        return self.train_rows(
            self.network(Perceptron, layers=self.layers), run, "classifier", rows_at
        )

    def predict(self, weights: Any, query: Query, cache: Any = None) -> Any:
        return self.network(Perceptron, layers=self.layers).apply(weights, query.graph.nodes)


@dataclasses.dataclass(frozen=True, kw_only=True)
class NodePrivateMLP(NodePrivate, MLPMethod):
    """`mlp_dp`: the perceptron under DP-SGD, which hides a node."""

    def guarantee(self, budget: Budget, sizes: Sizes) -> Guarantee:
        return budget.spend(NODE, sizes, classifier=self.poisson_sgd(sizes))
