"""Node classifiers: layers of one kind, with ReLU and dropout between them."""

from typing import Any

import flax.linen as nn
import jraph
from jaxtyping import Array, Float

from jgnnmi.errors import InputError, known_name
from jgnnmi.nn.layers import Dropout, GATConv, GCNConv, Linear, SAGEConv, drops
from jgnnmi.nn.sparse import with_changed_values, with_unit_sums

ACTIVATIONS = ("relu", "elu")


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
        graph = graph._replace(nodes=self._inputs(graph.nodes, training))
        for index in range(self.layers - 1):
            nodes = self._hidden_layer(graph, f"layer_{index}", training)
            graph = graph._replace(nodes=Dropout(self.dropout)(nodes, not training))
        return self._layer(graph, self.classes, f"layer_{self.layers - 1}", training)

    @nn.nowrap
    def _inputs(self, rows: Any, training: bool) -> Any:
        return rows

    @nn.nowrap
    def _layer(self, graph: jraph.GraphsTuple, features: int, name: str, training: bool) -> Array:
        raise NotImplementedError

    @nn.nowrap
    def _hidden_layer(self, graph: jraph.GraphsTuple, name: str, training: bool) -> Array:
        return nn.relu(self._layer(graph, self.hidden, name, training))


class GCN(Classifier):
    """A stack of `GCNConv`."""

    @nn.nowrap
    def _layer(self, graph: jraph.GraphsTuple, features: int, name: str, training: bool) -> Array:
        return GCNConv(features, name=name)(graph).nodes


class GraphSAGE(Classifier):
    """A stack of `SAGEConv`."""

    @nn.nowrap
    def _layer(self, graph: jraph.GraphsTuple, features: int, name: str, training: bool) -> Array:
        return SAGEConv(features, name=name)(graph).nodes


class GAT(Classifier):
    """A stack of `GATConv`.

    Attributes:
        heads: Each is `hidden` wide. The last layer has one.
        input_dropout: The share of features dropped in training.
        attention_dropout: The share of the attention's coefficients dropped in training.
        activation: `relu` or `elu`.
        normalise_rows: Whether each node's features are divided by their sum of absolute values.
    """

    heads: int = 8
    input_dropout: float = 0.0
    attention_dropout: float = 0.0
    activation: str = "relu"
    normalise_rows: bool = False

    @nn.nowrap
    def _inputs(self, rows: Any, training: bool) -> Any:
        rows = with_unit_sums(rows) if self.normalise_rows else rows
        if training and drops(self.input_dropout):
            return with_changed_values(rows, Dropout(self.input_dropout))
        return rows

    @nn.nowrap
    def _layer(self, graph: jraph.GraphsTuple, features: int, name: str, training: bool) -> Array:
        return GATConv(features, 1, self.attention_dropout, name=name)(graph, training).nodes

    @nn.nowrap
    def _hidden_layer(self, graph: jraph.GraphsTuple, name: str, training: bool) -> Array:
        relu = known_name("activation", self.activation, ACTIVATIONS) == "relu"
        layer = GATConv(self.hidden, self.heads, self.attention_dropout, relu, name=name)
        nodes = layer(graph, training).nodes
        return nodes if relu else nn.elu(nodes)


class MLP(Classifier):
    """A stack of affine layers. It reads no edge, so it also takes the features alone."""

    def __call__(self, graph: Any, training: bool = False) -> Float[Array, "nodes classes"]:
        if not isinstance(graph, jraph.GraphsTuple):
            graph = jraph.GraphsTuple(graph, *[None] * 6)
        return super().__call__(graph, training)

    @nn.nowrap
    def _layer(self, graph: jraph.GraphsTuple, features: int, name: str, training: bool) -> Array:
        return Linear(features, name=name)(graph.nodes)
