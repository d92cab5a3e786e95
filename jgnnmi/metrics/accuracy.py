"""How well a target classifies."""

import math
from typing import NamedTuple

import numpy as np

from jgnnmi.data.graph import UNLABELLED

_LEAST_ERRORS_SAVED = 0.05  # of those that guessing makes
_LEAST_RECALL_GAINED = 0.1


class Skill(NamedTuple):
    """What naming the commonest class gets; the mean recall; whether a model is no better."""

    majority_acc: float
    balanced_acc: float
    target_at_chance: bool


UNKNOWN_SKILL = Skill(math.nan, math.nan, True)


def accuracy(logits: np.ndarray, labels: np.ndarray, nodes: np.ndarray) -> float:
    """The share of the labelled ones among `nodes`, a mask, that are classified rightly."""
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


def label_set_figures(
    logits: np.ndarray, sets: np.ndarray, members: np.ndarray, others: np.ndarray
) -> dict[str, float | bool]:
    """Means over the labels, each a task of two classes. It has learned if any of them has."""
    tasks = [(np.c_[-z, z], y.astype(int)) for z, y in zip(logits.T, sets.T, strict=True)]
    known = sets[:, 0] != UNLABELLED
    train, test = (
        float(np.mean([accuracy(*task, nodes) for task in tasks]))
        if known[nodes].any()
        else math.nan
        for nodes in (members, others)
    )
    judged = others if known[others].any() else members
    skills = np.array(
        [skill(*task, judged) for task in tasks]
        if known[judged].any()
        else [(math.nan, math.nan, False)]
    )
    means = dict(zip(Skill._fields, skills.mean(axis=0).tolist(), strict=True))
    figures = {"train_acc": train, "test_acc": test, "gap": performance_gap(train, test)}
    return figures | means | {"target_at_chance": means["target_at_chance"] == 1}


def predicted_classes(logits: np.ndarray) -> np.ndarray:
    """A row that overflowed gets no class."""
    return np.where(np.isfinite(logits).all(axis=1), logits.argmax(axis=1), UNLABELLED)


def performance_gap(train_acc: float, test_acc: float) -> float:
    """The percentage by which test accuracy falls below training accuracy."""
    return 100 * (train_acc - test_acc) / train_acc if train_acc else math.nan
