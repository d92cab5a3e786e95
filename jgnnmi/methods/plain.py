"""The study's targets: a flax classifier, trained full-batch and without privacy."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array

from jgnnmi.data.graph import UNLABELLED
from jgnnmi.methods.protocol import Fitted, Task
from jgnnmi.nn.graphs import Layout, pad_graph, pad_rows, shared_layout
from jgnnmi.nn.models import GAT, GCN, MLP, Classifier, GraphSAGE
from jgnnmi.seeding import draw_key
from jgnnmi.training.run import Run
from jgnnmi.training.scan import has_diverged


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

    def model(self) -> Classifier:
        raise NotImplementedError

    def plan(self, tasks: Iterable[Task], backend: str) -> Layout:
        return shared_layout(((task.features, task.adjacency) for task in tasks), backend)

    def prepare(self, plan: Layout, rng: np.random.Generator, task: Task) -> Any:
        graph = pad_graph(task.features, task.adjacency, plan)
        return draw_key(rng), graph, pad_rows(task.labels, plan.nodes, UNLABELLED)

    def fit(self, data: Any) -> Fitted:
        run = Run(
            self.model(),
            epochs=self.epochs,
            learning_rate=self.learning_rate,
            weight_decay=self.weight_decay,
        )
        params, losses = run(*data)
        return Fitted(params, has_diverged(losses))

    def predict(self, weights: Any, query: jraph.GraphsTuple) -> Array:
        return jnp.asarray(self.model().apply(weights, query))


class GcnMethod(PlainMethod):
    def model(self) -> Classifier:
        return GCN(self.classes, self.hidden, self.layers, self.dropout)


class SageMethod(PlainMethod):
    def model(self) -> Classifier:
        return GraphSAGE(self.classes, self.hidden, self.layers, self.dropout)


class MlpMethod(PlainMethod):
    def model(self) -> Classifier:
        return MLP(self.classes, self.hidden, self.layers, self.dropout)


@dataclasses.dataclass(frozen=True, kw_only=True)
class GatMethod(PlainMethod):
    heads: int = 8

    def model(self) -> Classifier:
        return GAT(self.classes, self.hidden, self.layers, self.dropout, self.heads)
