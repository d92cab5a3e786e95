"""How well a target classifies."""

import math

import numpy as np

from jgnnmi.data.graph import UNLABELLED


def accuracy(logits: np.ndarray, labels: np.ndarray, nodes: np.ndarray) -> float:
    """The share of the labelled ones among `nodes`, a mask, that are classified rightly."""
    scored = nodes & (labels != UNLABELLED)
    return float(np.mean(predicted_classes(logits[scored]) == labels[scored]))


def predicted_classes(logits: np.ndarray) -> np.ndarray:
    """A row that overflowed gets no class."""
    return np.where(np.isfinite(logits).all(axis=1), logits.argmax(axis=1), UNLABELLED)


def performance_gap(train_acc: float, test_acc: float) -> float:
    """The percentage by which test accuracy falls below training accuracy."""
    return 100 * (train_acc - test_acc) / train_acc if train_acc else math.nan
