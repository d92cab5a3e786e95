"""What an example is, and how a model's outputs are judged on it: the protocol, and our tasks."""

from jgnnmi.tasks.multi_label import MultiLabel
from jgnnmi.tasks.node_classification import NodeClassification
from jgnnmi.tasks.nodes import NodeTask
from jgnnmi.tasks.protocol import Task, TrainingData

__all__ = ["MultiLabel", "NodeClassification", "NodeTask", "Task", "TrainingData"]
