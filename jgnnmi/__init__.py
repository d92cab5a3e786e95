"""What a graph neural network reveals about who was in its training graph."""

from jgnnmi import (
    attacks,
    defences,
    methods,
    metrics,
    nn,
    privacy,
    report,
    splits,
    tasks,
    training,
)
from jgnnmi._cpu.switch import use_kernels
from jgnnmi.commands.attributes import AttributeConfig, infer_attributes
from jgnnmi.commands.audit import audit, audit_scores
from jgnnmi.commands.calibrate import CalibrateConfig, calibrate
from jgnnmi.commands.compare import CompareConfig, compare
from jgnnmi.commands.deletion import DeletionConfig, audit_deletion
from jgnnmi.commands.harden import HardenConfig, harden
from jgnnmi.commands.links import LinkConfig, infer_links
from jgnnmi.commands.merge import merge_results
from jgnnmi.commands.people import PeopleConfig, audit_people
from jgnnmi.commands.predict import PredictConfig, predict
from jgnnmi.commands.reproduce import ReproduceConfig, reproduce
from jgnnmi.commands.review import ReviewConfig, review
from jgnnmi.commands.study import StudyConfig, examine_splits, study
from jgnnmi.commands.train import TrainConfig, train
from jgnnmi.commands.verify import verify, verify_mechanism
from jgnnmi.commands.verify_checks import VerifyConfig
from jgnnmi.data.graph import Graph
from jgnnmi.data.graph_sets import GraphSet
from jgnnmi.data.interactions import Interactions
from jgnnmi.data.libraries import from_networkx, from_pyg
from jgnnmi.data.load import load
from jgnnmi.data.schema import Schema
from jgnnmi.data.statistics import describe
from jgnnmi.data.synthetic import DemoConfig, generate
from jgnnmi.data.tables.config import TableConfig
from jgnnmi.data.tables.interaction_table import InteractionConfig, load_interactions
from jgnnmi.data.tables.own_tables import load_tables
from jgnnmi.errors import InputError
from jgnnmi.results.folder import load_results
from jgnnmi.results.models import SavedModel, load_model
from jgnnmi.results.tables import Results
from jgnnmi.supplied.config import AuditConfig
from jgnnmi.version import __version__

__all__ = [
    "AttributeConfig",
    "AuditConfig",
    "CalibrateConfig",
    "CompareConfig",
    "DeletionConfig",
    "DemoConfig",
    "Graph",
    "GraphSet",
    "HardenConfig",
    "InputError",
    "InteractionConfig",
    "Interactions",
    "LinkConfig",
    "PeopleConfig",
    "PredictConfig",
    "ReproduceConfig",
    "Results",
    "ReviewConfig",
    "SavedModel",
    "Schema",
    "StudyConfig",
    "TableConfig",
    "TrainConfig",
    "VerifyConfig",
    "__version__",
    "attacks",
    "audit",
    "audit_deletion",
    "audit_people",
    "audit_scores",
    "calibrate",
    "compare",
    "defences",
    "describe",
    "examine_splits",
    "from_networkx",
    "from_pyg",
    "generate",
    "harden",
    "infer_attributes",
    "infer_links",
    "load",
    "load_interactions",
    "load_model",
    "load_results",
    "load_tables",
    "merge_results",
    "methods",
    "metrics",
    "nn",
    "predict",
    "privacy",
    "report",
    "reproduce",
    "review",
    "splits",
    "study",
    "tasks",
    "train",
    "training",
    "use_kernels",
    "verify",
    "verify_mechanism",
]
