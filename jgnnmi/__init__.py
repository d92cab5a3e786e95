"""What a graph neural network reveals about who was in its training graph."""

from jgnnmi.memory import collector_paused as _collector_paused

# The libraries' imports leave little garbage, and looking for it takes a sixth of their time.
with _collector_paused():
    from jgnnmi import metrics, nn, privacy, report, training
    from jgnnmi._cpu.switch import use_kernels
    from jgnnmi.data.graph import Graph
    from jgnnmi.data.libraries import from_networkx, from_pyg
    from jgnnmi.data.loading import load
    from jgnnmi.data.own_tables import TableConfig, load_tables
    from jgnnmi.data.schema import Schema
    from jgnnmi.data.statistics import describe
    from jgnnmi.data.synthetic import DemoConfig, generate
    from jgnnmi.errors import InputError
    from jgnnmi.experiments.auditing import audit
    from jgnnmi.experiments.calibration import calibrate
    from jgnnmi.experiments.config import (
        AuditConfig,
        CalibrateConfig,
        LinkConfig,
        PredictConfig,
        ReproduceConfig,
        StudyConfig,
        TrainConfig,
        VerifyConfig,
    )
    from jgnnmi.experiments.linking import infer_links
    from jgnnmi.experiments.prediction import predict
    from jgnnmi.experiments.reproduction import reproduce
    from jgnnmi.experiments.sampling import examine_splits
    from jgnnmi.experiments.studying import study
    from jgnnmi.experiments.utility import train
    from jgnnmi.experiments.verification import verify, verify_mechanism
    from jgnnmi.results.folder import load_results
    from jgnnmi.results.tables import Results
    from jgnnmi.version import __version__

__all__ = [
    "AuditConfig",
    "CalibrateConfig",
    "DemoConfig",
    "Graph",
    "InputError",
    "LinkConfig",
    "PredictConfig",
    "ReproduceConfig",
    "Results",
    "Schema",
    "StudyConfig",
    "TableConfig",
    "TrainConfig",
    "VerifyConfig",
    "__version__",
    "audit",
    "calibrate",
    "describe",
    "examine_splits",
    "from_networkx",
    "from_pyg",
    "generate",
    "infer_links",
    "load",
    "load_results",
    "load_tables",
    "metrics",
    "nn",
    "predict",
    "privacy",
    "report",
    "reproduce",
    "study",
    "train",
    "training",
    "use_kernels",
    "verify",
    "verify_mechanism",
]
