"""A classifier of whole graphs: layers of one kind, a sum or a mean of the nodes, and a head."""

import flax.linen as nn
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Float

from jgnnmi.errors import known_name
from jgnnmi.nn.batches import owners
from jgnnmi.nn.layers import Dropout, GATConv, GCNConv, GINConv, Linear, SAGEConv
from jgnnmi.nn.segments import segment_sum

CONVOLUTIONS, POOLINGS = ("gin", "gcn", "sage", "gat"), ("sum", "mean")


class GraphClassifier(nn.Module):
    """Maps a batch of graphs, as `jraph.batch` makes one, to logits, a row a graph.

    Attributes:
        classes: The width of the output.
        convolution: `gin`, `gcn`, `sage` or `gat`. A ReLU follows each.
        hidden: The width of each layer; under `gat`, of each of its `heads`.
        layers: How many convolutions there are.
        pooling: `sum` or `mean`. Either is zero for a graph without a node.
        dropout: The share of the head's hidden units dropped, using the `dropout` key.
        padded: Whether the last graph of a batch is padding, which batch norm then leaves out.
    """

    classes: int
    convolution: str = "gin"
    hidden: int = 32
    layers: int = 3
    pooling: str = "sum"
    dropout: float = 0.0
    heads: int = 4
    padded: bool = False

    @nn.compact
    def __call__(
        self, graphs: jraph.GraphsTuple, training: bool = False
    ) -> Float[Array, "graphs classes"]:
        counts = jnp.asarray(graphs.n_node)
        of_node = owners(counts, len(graphs.nodes))
        for index in range(self.layers):
            layer = self._layer(f"layer_{index}")
            norming = (
                (training, of_node < len(counts) - self.padded)
                if isinstance(layer, GINConv)
                else ()
            )
            graphs = graphs._replace(nodes=nn.relu(layer(graphs, *norming).nodes))
        rows = segment_sum(graphs.nodes, of_node, len(counts))
        if known_name("pooling", self.pooling, POOLINGS) == "mean":
            rows /= jnp.maximum(counts, 1)[:, None]
        rows = nn.relu(Linear(rows.shape[1], name="head")(rows))
        return Linear(self.classes, name="output")(Dropout(self.dropout)(rows, not training))

    @nn.nowrap
    def _layer(self, name: str) -> nn.Module:
        kind = known_name("convolution", self.convolution, CONVOLUTIONS)
        if kind == "gat":
            return GATConv(self.hidden, self.heads, name=name)
        return {"gin": GINConv, "gcn": GCNConv, "sage": SAGEConv}[kind](self.hidden, name=name)
