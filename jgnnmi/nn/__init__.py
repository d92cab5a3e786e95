"""Graph layers and classifiers, as flax modules over jraph graphs."""

from jgnnmi.nn.batches import PackedGraphs
from jgnnmi.nn.edges import with_edge_mask, with_edge_weights
from jgnnmi.nn.graphs import from_jraph, to_jraph
from jgnnmi.nn.layers import GATConv, GCNConv, GINConv, SAGEConv
from jgnnmi.nn.models import GAT, GCN, MLP, GraphSAGE
from jgnnmi.nn.pooling import GraphClassifier

__all__ = [
    "GAT",
    "GCN",
    "MLP",
    "GATConv",
    "GCNConv",
    "GINConv",
    "GraphClassifier",
    "GraphSAGE",
    "PackedGraphs",
    "SAGEConv",
    "from_jraph",
    "to_jraph",
    "with_edge_mask",
    "with_edge_weights",
]
