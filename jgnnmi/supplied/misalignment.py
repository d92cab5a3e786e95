"""Signs that an audit's inputs do not line up, which would make a leaking model look safe."""

import math
from collections.abc import Iterator

import numpy as np
import scipy

from jgnnmi.data.graph import UNLABELLED, Graph, class_names
from jgnnmi.data.tables.alignment import ids_are_shuffled_rows, ranks_by_id
from jgnnmi.metrics.accuracy import accuracy, skill
from jgnnmi.metrics.posteriors import log_odds
from jgnnmi.metrics.power import auc_error
from jgnnmi.metrics.roc import roc_auc
from jgnnmi.tasks import Task

_BETTER_ACCURACY = 0.05
_LOWEST_AUC = 0.47  # members may be a little harder than the others
_CLEARLY = 4  # standard errors


def class_doubts(
    graph: Graph, labels: np.ndarray, members: np.ndarray, logits: np.ndarray
) -> Iterator[str]:
    """`labels` are the graph's, with -1 for those that stand for "unknown"."""
    trained = skill(logits, labels, members)
    if trained.target_at_chance:
        yield (
            f"the model's accuracy on its own members is {accuracy(logits, labels, members):.1%}, "
            f"and guessing gets {trained.majority_acc:.1%}; if it did learn, "
            "check the order of the rows (row_order) and of the classes (class_order)"
        )
    yield from _other_columns(graph, labels, members, logits)
    if ids_are_shuffled_rows(graph) and (labels[~members] != UNLABELLED).any():
        yield from _other_members(graph, labels, members, logits)


def reversed_members(task: Task, members: np.ndarray, logits: np.ndarray) -> Iterator[str]:
    labelled = task.examples.labels != UNLABELLED
    if 0 < members[labelled].sum() < labelled.sum():
        auc = roc_auc(task.signal(logits)[labelled], members[labelled])
        if auc < _LOWEST_AUC - _CLEARLY * _error_of_auc(members[labelled]):
            yield (
                f"the model fits the non-members better than its members (an AUC of {auc:.2f}); "
                "check that the nodes given as members are not the others"
            )


def _error_of_auc(members: np.ndarray) -> float:
    return auc_error(members.sum(), (~members).sum())


def _other_columns(
    graph: Graph, labels: np.ndarray, members: np.ndarray, logits: np.ndarray
) -> Iterator[str]:
    """The order of the classes under which the model is most accurate."""
    labelled, classes = labels != UNLABELLED, graph.num_classes
    confusion = np.zeros((classes, classes))
    np.add.at(confusion, (labels[labelled], logits[labelled].argmax(axis=1)), 1)
    kept = confusion + np.eye(classes) / classes  # a tie moves no column
    _, columns = scipy.optimize.linear_sum_assignment(kept, maximize=True)
    gained = confusion[np.arange(classes), columns].sum() - confusion.trace()
    moved = confusion[columns != np.arange(classes)].sum()
    clearly = gained > max(_CLEARLY * math.sqrt(moved), _BETTER_ACCURACY * moved)
    if clearly and not skill(logits[:, columns], labels, labelled).target_at_chance:
        now, then = (accuracy(z, labels, members) for z in (logits, logits[:, columns]))
        names = class_names(graph)
        yield (
            f"the outputs' columns were read as {','.join(names)}, which gives the members an "
            f"accuracy of {now:.1%}; as {','.join(names[at] for at in np.argsort(columns))} it "
            f"would be {then:.1%}, so give that as class_order if it is the model's"
        )


def _other_members(
    graph: Graph, labels: np.ndarray, members: np.ndarray, logits: np.ndarray
) -> Iterator[str]:
    labelled, ranks = labels != UNLABELLED, ranks_by_id(graph)
    confidence, error = log_odds(logits, labels)[labelled], _error_of_auc(members[labelled])
    now = roc_auc(confidence, members[labelled])
    for other, how in (
        (members[ranks], "a mask in the order of the ids (row_order)"),
        (members[np.argsort(ranks)], "the table's row numbers, and not as ids"),
    ):
        then = roc_auc(confidence, other[labelled]) if np.ptp(other[labelled] * 1) else 0
        if then > max(now, 0.5) + _CLEARLY * error:
            yield (
                f"the node table lists the ids out of order, and with the members read as {how} "
                f"the loss attack's AUC would be {then:.2f}, not {now:.2f}"
            )
