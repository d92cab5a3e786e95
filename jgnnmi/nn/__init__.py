"""Graph layers and node classifiers, as flax modules over jraph graphs."""

from jgnnmi.nn.edges import with_edge_mask, with_edge_weights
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
    "with_edge_mask",
    "with_edge_weights",
]
