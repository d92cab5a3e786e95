"""Graph layers and node classifiers, as flax modules over jraph graphs."""

from jgnnmi.nn.graphs import from_jraph, to_jraph
from jgnnmi.nn.layers import GATConv, GCNConv, SAGEConv
from jgnnmi.nn.models import GAT, GCN, MLP, GraphSAGE, RegularisedGAT

__all__ = [
    "GAT",
    "GCN",
    "MLP",
    "GATConv",
    "GCNConv",
    "GraphSAGE",
    "RegularisedGAT",
    "SAGEConv",
    "from_jraph",
    "to_jraph",
]
