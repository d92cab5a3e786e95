"""What `harden` may judge a model by: a function of logits and labels, where higher is better."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special

from jgnnmi.errors import InputError
from jgnnmi.metrics.accuracy import accuracy, skill
from jgnnmi.metrics.roc import roc_auc
from jgnnmi.registry import Registry

Utility = Callable[[np.ndarray, np.ndarray], float]


def _accuracy(logits: np.ndarray, labels: np.ndarray) -> float:
    return accuracy(logits, labels, np.ones(len(labels), bool))


def _balanced_accuracy(logits: np.ndarray, labels: np.ndarray) -> float:
    return skill(logits, labels, np.ones(len(labels), bool)).balanced_acc


def _auc(logits: np.ndarray, labels: np.ndarray) -> float:
    """Each class against the rest, in the mean."""
    logs = scipy.special.log_softmax(logits.astype(float), axis=1)
    return float(np.mean([roc_auc(logs[:, each], labels == each) for each in np.unique(labels)]))


def _average_precision(logits: np.ndarray, labels: np.ndarray) -> float:
    """Likewise; but of two classes it is that of the second, unless the first is clearly rare."""
    from sklearn.metrics import average_precision_score

    logs, classes = scipy.special.log_softmax(logits.astype(float), axis=1), np.unique(labels)
    if len(classes) == 2:
        classes = classes[:1] if np.mean(labels == classes[0]) < 1 / 3 else classes[1:]
    return float(np.mean([average_precision_score(labels == c, logs[:, c]) for c in classes]))


def _as_utility(name: str, given: Any) -> Utility:
    if not callable(given):
        raise InputError(f"utility must be a name, or a function of logits and labels, not {name}")
    return given


class _Utilities(Registry[Utility]):
    def name_of(self, instance: Any) -> str | None:
        return next((name for name, ours in self.items() if ours is instance), None)


UTILITIES = _Utilities(
    "utility",
    {
        "accuracy": _accuracy,
        "balanced_accuracy": _balanced_accuracy,
        "auc": _auc,
        "average_precision": _average_precision,
    },
    _as_utility,
)
