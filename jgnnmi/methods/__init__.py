"""Ways to train a model, private or not: the protocol, and our own instances."""

from jgnnmi.methods.flax_models import FlaxMethod
from jgnnmi.methods.functions import FunctionMethod
from jgnnmi.methods.gap import GAP, EdgePrivateGAP, NodePrivateGAP
from jgnnmi.methods.graph_classifiers import GINMethod
from jgnnmi.methods.inputs import prepare_query, prepare_training, prepare_trainings
from jgnnmi.methods.link_predictors import LightGCNMethod
from jgnnmi.methods.mlp import MLPMethod, NodePrivateMLP
from jgnnmi.methods.node_votes import NodePrivateVotes
from jgnnmi.methods.plain import GATMethod, GCNMethod, GraphSAGEMethod
from jgnnmi.methods.progap import EdgePrivateProGAP, NodePrivateProGAP, ProGAP
from jgnnmi.methods.protocol import Fitted, Method, Query, Supervision, Training
from jgnnmi.methods.registry import METHODS
from jgnnmi.methods.sage import SAGE, EdgePrivateSAGE, NodePrivateSAGE
from jgnnmi.methods.votes import EdgePrivateVotes, Votes

__all__ = [
    "GAP",
    "METHODS",
    "SAGE",
    "EdgePrivateGAP",
    "EdgePrivateProGAP",
    "EdgePrivateSAGE",
    "EdgePrivateVotes",
    "Fitted",
    "FlaxMethod",
    "FunctionMethod",
    "GATMethod",
    "GCNMethod",
    "GINMethod",
    "GraphSAGEMethod",
    "LightGCNMethod",
    "MLPMethod",
    "Method",
    "NodePrivateGAP",
    "NodePrivateMLP",
    "NodePrivateProGAP",
    "NodePrivateSAGE",
    "NodePrivateVotes",
    "ProGAP",
    "Query",
    "Supervision",
    "Training",
    "Votes",
    "prepare_query",
    "prepare_training",
    "prepare_trainings",
]
