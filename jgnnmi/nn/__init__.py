"""Graph layers and node classifiers, as flax modules over jraph graphs."""

from jgnnmi.nn.graphs import from_jraph, to_jraph
from jgnnmi.nn.layers import GATConv, GCNConv, SAGEConv
from jgnnmi.nn.models import GAT, GCN, MLP, GraphSAGE

__all__ = [
    "GAT",
    "GCN",
    "MLP",
    "GATConv",
    "GCNConv",
    "GraphSAGE",
    "SAGEConv",
    "from_jraph",
    "to_jraph",
]
