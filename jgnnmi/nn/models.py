"""Node classifiers: layers of one kind, with ReLU and dropout between them."""

from typing import Any

import flax.linen as nn
import jraph
from jaxtyping import Array, Float

from jgnnmi.errors import InputError
from jgnnmi.nn.layers import Dropout, GATConv, GCNConv, Linear, RectifiedGATConv, SAGEConv


class Classifier(nn.Module):
    """Maps a graph to logits, a row a node. Dropout acts only when `training`.

    Attributes:
        classes: The width of the output.
        hidden: The width of the other layers.
        layers: How many layers there are.
        dropout: The share of hidden units dropped, using the `dropout` key.
    """

    classes: int
    hidden: int = 64
    layers: int = 2
    dropout: float = 0.0

    @nn.compact
    def __call__(
        self, graph: jraph.GraphsTuple, training: bool = False
    ) -> Float[Array, "nodes classes"]:
        if self.layers < 1:
            raise InputError(f"layers must be at least 1, not {self.layers}")
        for index in range(self.layers - 1):
            nodes = self._hidden_layer(graph, f"layer_{index}")
            graph = graph._replace(nodes=Dropout(self.dropout)(nodes, not training))
        return self._layer(graph, self.classes, f"layer_{self.layers - 1}")

    @nn.nowrap
    def _layer(self, graph: jraph.GraphsTuple, features: int, name: str) -> Array:
        raise NotImplementedError

    @nn.nowrap
    def _hidden_layer(self, graph: jraph.GraphsTuple, name: str) -> Array:
        return nn.relu(self._layer(graph, self.hidden, name))


class GCN(Classifier):
    """A stack of `GCNConv`."""

    @nn.nowrap
    def _layer(self, graph: jraph.GraphsTuple, features: int, name: str) -> Array:
        return GCNConv(features, name=name)(graph).nodes


class GraphSAGE(Classifier):
    """A stack of `SAGEConv`."""

    @nn.nowrap
    def _layer(self, graph: jraph.GraphsTuple, features: int, name: str) -> Array:
        return SAGEConv(features, name=name)(graph).nodes


class GAT(Classifier):
    """A stack of `GATConv`: `heads` heads of width `hidden` each, and one in the last layer."""

    heads: int = 8

    @nn.nowrap
    def _layer(self, graph: jraph.GraphsTuple, features: int, name: str) -> Array:
        return GATConv(features, name=name)(graph).nodes

    @nn.nowrap
    def _hidden_layer(self, graph: jraph.GraphsTuple, name: str) -> Array:
        return RectifiedGATConv(self.hidden, self.heads, name=name)(graph).nodes


class MLP(Classifier):
    """A stack of affine layers. It reads no edge, so it also takes the features alone."""

    def __call__(self, graph: Any, training: bool = False) -> Float[Array, "nodes classes"]:
        if not isinstance(graph, jraph.GraphsTuple):
            graph = jraph.GraphsTuple(graph, *[None] * 6)
        return super().__call__(graph, training)

    @nn.nowrap
    def _layer(self, graph: jraph.GraphsTuple, features: int, name: str) -> Array:
        return Linear(features, name=name)(graph.nodes)
