"""What an example is, and how a model's outputs are judged on it: the protocol, and our tasks."""

from jgnnmi.tasks.classification import Classification
from jgnnmi.tasks.graph_classification import GraphClassification
from jgnnmi.tasks.link_prediction import LinkPrediction
from jgnnmi.tasks.multi_label import MultiLabel
from jgnnmi.tasks.node_classification import NodeClassification
from jgnnmi.tasks.node_regression import NodeRegression
from jgnnmi.tasks.nodes import NodeTask
from jgnnmi.tasks.protocol import Neighbours, Owners, Task, TrainingData
from jgnnmi.tasks.rows import RowTask

__all__ = [
    "Classification",
    "GraphClassification",
    "LinkPrediction",
    "MultiLabel",
    "Neighbours",
    "NodeClassification",
    "NodeRegression",
    "NodeTask",
    "Owners",
    "RowTask",
    "Task",
    "TrainingData",
]
