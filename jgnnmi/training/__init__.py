"""One training run as a pure function, and the sweep that turns one run into many."""

from jgnnmi.training.run import Run, Trained
from jgnnmi.training.sweeping import sweep

__all__ = ["Run", "Trained", "sweep"]
