"""Changes to a training, or to its answers, that may lessen a leak: the protocol, and our own."""

from jgnnmi.defences.data import Distillation, DropEdges, Projection
from jgnnmi.defences.noisy import NoisyTraining
from jgnnmi.defences.outputs import LabelOnly, OutputNoise, Rounding, TopK
from jgnnmi.defences.protocol import Defence
from jgnnmi.defences.registry import DEFENCES
from jgnnmi.defences.settings import Dropout, EarlyStopping, LabelSmoothing, Narrowing, WeightDecay
from jgnnmi.defences.training_functions import defend

__all__ = [
    "DEFENCES",
    "Defence",
    "Distillation",
    "DropEdges",
    "Dropout",
    "EarlyStopping",
    "LabelOnly",
    "LabelSmoothing",
    "Narrowing",
    "NoisyTraining",
    "OutputNoise",
    "Projection",
    "Rounding",
    "TopK",
    "WeightDecay",
    "defend",
]
