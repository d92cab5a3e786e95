"""What a graph neural network reveals about who was in its training graph."""

from jgnnmi import nn, training
from jgnnmi.data.graph import Graph
from jgnnmi.data.loading import load
from jgnnmi.data.statistics import describe
from jgnnmi.data.synthetic import DemoConfig, generate
from jgnnmi.errors import InputError
from jgnnmi.experiments.config import ReproduceConfig, StudyConfig
from jgnnmi.experiments.reproduction import reproduce
from jgnnmi.experiments.studying import study
from jgnnmi.results.folder import load_results
from jgnnmi.results.tables import Results
from jgnnmi.version import __version__

__all__ = [
    "DemoConfig",
    "Graph",
    "InputError",
    "ReproduceConfig",
    "Results",
    "StudyConfig",
    "__version__",
    "describe",
    "generate",
    "load",
    "load_results",
    "nn",
    "reproduce",
    "study",
    "training",
]
