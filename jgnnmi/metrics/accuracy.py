"""How well a target classifies."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jgnnmi.data.graph import UNLABELLED

_LEAST_ERRORS_SAVED = 0.05  # of those that guessing makes
_LEAST_RECALL_GAINED = 0.1


class Skill(NamedTuple):
    """What naming the commonest class gets; the mean recall; whether a model is no better."""

    majority_acc: float
    balanced_acc: float
    target_at_chance: bool


# The columns of a model that diverged.
NO_ACCURACY: dict[str, Any] = {
    **dict.fromkeys(("train_acc", "test_acc", "gap", "utility"), math.nan),
    **Skill(math.nan, math.nan, True)._asdict(),
}


def accuracy(logits: np.ndarray, labels: np.ndarray, nodes: np.ndarray) -> float:
    """The share of the labelled ones among `nodes`, a mask, that get their own class."""
    scored = nodes & (labels != UNLABELLED)
    return float(np.mean(predicted_classes(logits[scored]) == labels[scored]))


def skill(logits: np.ndarray, labels: np.ndarray, nodes: np.ndarray) -> Skill:
    """To be better is to be so by two standard errors, in accuracy or else in mean recall.

    A model that weighs its rare classes up can be less accurate than the guess, and has learned.
    """
    scored = nodes & (labels != UNLABELLED)
    _, classes, sizes = np.unique(labels[scored], return_inverse=True, return_counts=True)
    right = predicted_classes(logits[scored]) == labels[scored]
    majority, gains = sizes.max() / len(right), right.astype(float) - (classes == sizes.argmax())
    needed = max(2 * gains.std() / math.sqrt(len(right)), _LEAST_ERRORS_SAVED * (1 - majority))

    found = np.bincount(classes, right)
    balanced, smoothed = np.mean(found / sizes), (found + 1) / (sizes + 2)
    error = math.sqrt(np.sum(smoothed * (1 - smoothed) / sizes)) / len(sizes)
    better = gains.mean() > needed or balanced - 2 * error > 1 / len(sizes) + _LEAST_RECALL_GAINED
    return Skill(float(majority), float(balanced), not better)


def accuracy_figures(
    questions: Sequence[tuple[np.ndarray, np.ndarray]], members: np.ndarray
) -> dict[str, Any]:
    """A model's columns, as means over some pairs of logits and labels.

    There are several pairs for several labels a node. The model is at chance only if all are.
    """
    train, test = (
        float(np.mean([accuracy(*question, nodes) for question in questions]))
        for nodes in (members, ~members)
    )
    majority, balanced, at_chance = np.mean([skill(*q, ~members) for q in questions], axis=0)
    figures = {"train_acc": train, "test_acc": test, "gap": performance_gap(train, test)}
    return figures | {"utility": test} | Skill(majority, balanced, bool(at_chance == 1))._asdict()


def predicted_classes(logits: np.ndarray) -> np.ndarray:
    """A row that overflowed gets no class."""
    return np.where(np.isfinite(logits).all(axis=1), logits.argmax(axis=1), UNLABELLED)


def performance_gap(train_acc: float, test_acc: float) -> float:
    """The percentage by which test accuracy falls below training accuracy."""
    return 100 * (train_acc - test_acc) / train_acc if train_acc else math.nan
