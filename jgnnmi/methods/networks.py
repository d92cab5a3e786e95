"""The networks of the GAP paper.

Each is called as `network(inputs, present, training)`. Without batch norm each also takes one
example alone, and all its weights are in `Linear` layers, as per-example clipping needs.
"""

from typing import Any, Protocol

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgnnmi.nn.layers import Linear
from jgnnmi.nn.perceptron import Network, Present
from jgnnmi.privacy.aggregation import unit

COMBINERS = ("cat", "sum", "mean", "max", "attention")


class Encoder(Network):
    """Two layers and `unit`, which `encoding` returns, under a head that only trains them."""

    @nn.compact
    def __call__(
        self, rows: Any, present: Present = None, training: bool = False, encoding: bool = False
    ) -> Array:
        rows = self.hidden_layers(rows, 1, present, training)
        rows = unit(Linear(self.hidden, name="encoding")(rows))
        if encoding:
            return rows
        return Linear(self.classes, name="head")(self.activate(rows, present, training, "encoding"))


class HopClassifier(Network):
    """A layer for each hop's rows, a combiner, `unit`, and a head."""

    combiner: str = "cat"

    @nn.compact
    def __call__(
        self,
        hops: Float[Array, "hops *rows width"],
        present: Present = None,
        training: bool = False,
    ) -> Array:
        layers = [Linear(self.hidden, name=f"hop_{index}")(rows) for index, rows in enumerate(hops)]
        rows = self.activate(unit(self._combine(layers)), present, training, "combined")
        return Linear(self.classes, name="head")(rows)

    @nn.nowrap
    def _combine(self, layers: list[Array]) -> Array:
        if self.combiner == "cat":
            return jnp.concatenate(layers, axis=-1)
        stacked = jnp.stack(layers)
        if self.combiner != "attention":
            return getattr(jnp, self.combiner)(stacked, axis=0)
        scores = Linear(1, name="score")(jnp.tanh(Linear(self.hidden, name="attention")(stacked)))
        # Across a node's hops. Across nodes, it would mix examples and void their clipping.
        return jnp.sum(nn.softmax(scores, axis=0) * stacked, axis=0)


class Neighbourhoods(Protocol):
    """Feature rows, and how messages pass between them."""

    @property
    def features(self) -> Any: ...

    def own_and_summed(self, rows: Array) -> tuple[Array, Array]:
        """For each node that is predicted, its own row and the sum of its neighbours' rows."""


class SumSage(Network):
    """Two hidden layers, `hops` message layers over summed neighbours, and a head."""

    hops: int = 1
    unit_messages: bool = False
    sum_scale: float = 1.0

    @nn.compact
    def __call__(
        self, graph: Neighbourhoods, present: Present = None, training: bool = False
    ) -> Array:
        rows = self.hidden_layers(graph.features, 2, present, training)
        if self.unit_messages:
            rows = unit(rows)
        for name in (f"message_{index}" for index in range(self.hops)):
            own, summed = graph.own_and_summed(rows)
            # W1 summed + W2 own + b as one layer, which starts as the two would.
            layer = Linear(self.hidden, fan_in=self.hidden, name=name)
            rows = unit(layer(jnp.concatenate([self.sum_scale * summed, own], axis=-1)))
            rows = self.activate(rows, present, training, name)
        return Linear(self.classes, name="head")(rows)
