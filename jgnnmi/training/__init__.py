"""One training run as a pure function, with or without DP-SGD, and the sweep over many."""

from jgnnmi.training.full_batch import Trained
from jgnnmi.training.jobs import sweep
from jgnnmi.training.private_sgd import PrivateRun
from jgnnmi.training.run import Run

__all__ = ["PrivateRun", "Run", "Trained", "sweep"]
