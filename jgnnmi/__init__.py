"""What a graph neural network reveals about who was in its training graph."""

from jgnnmi import nn, privacy, training
from jgnnmi.data.graph import Graph
from jgnnmi.data.loading import load
from jgnnmi.data.statistics import describe
from jgnnmi.data.synthetic import DemoConfig, generate
from jgnnmi.errors import InputError
from jgnnmi.experiments.auditing import audit
from jgnnmi.experiments.calibration import calibrate
from jgnnmi.experiments.config import (
    AuditConfig,
    CalibrateConfig,
    PredictConfig,
    ReproduceConfig,
    StudyConfig,
    TrainConfig,
)
from jgnnmi.experiments.prediction import predict
from jgnnmi.experiments.reproduction import reproduce
from jgnnmi.experiments.studying import study
from jgnnmi.experiments.utility import train
from jgnnmi.results.folder import load_results
from jgnnmi.results.tables import Results
from jgnnmi.version import __version__

__all__ = [
    "AuditConfig",
    "CalibrateConfig",
    "DemoConfig",
    "Graph",
    "InputError",
    "PredictConfig",
    "ReproduceConfig",
    "Results",
    "StudyConfig",
    "TrainConfig",
    "__version__",
    "audit",
    "calibrate",
    "describe",
    "generate",
    "load",
    "load_results",
    "nn",
    "predict",
    "privacy",
    "reproduce",
    "study",
    "train",
    "training",
]
