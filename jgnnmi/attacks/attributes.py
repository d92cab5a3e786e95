"""Attribute inference: one column of each node, guessed with the model's answers and without."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.special

from jgnnmi.attacks.protocol import Outputs
from jgnnmi.attacks.query_signals import commonest
from jgnnmi.attacks.trees import fit_trees
from jgnnmi.data.graph import UNLABELLED, Graph, as_dense
from jgnnmi.data.tables.feature_columns import MARK
from jgnnmi.data.tables.table import plain
from jgnnmi.errors import InputError
from jgnnmi.metrics.roc import roc_auc
from jgnnmi.splits.split import QueryGraph
from jgnnmi.tasks import NodeTask

FEWEST_IN_A_GROUP = 10
_FOLDS, _MOST_VALUES, _MOST_FOR_TREES, _MOST_FEATURES = 5, 8, 64, 512
_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)


@dataclasses.dataclass(frozen=True, eq=False)
class Attribute:
    """A column of the features. A number with many values is guessed as over its median, or not.

    Attributes:
        name: As the graph has it.
        columns: Its features: one, or one for each category.
        values: What the model is asked about, a row each.
        groups: Each node's group, from 0; or -1, for none or one of fewer than ten.
    """

    name: str
    columns: np.ndarray
    values: np.ndarray
    groups: np.ndarray

    @classmethod
    def of(cls, task: NodeTask, name: str) -> "Attribute":
        name, columns = _columns(task.graph, name)
        rows = as_dense(task.graph.features[:, columns])
        values, groups, counts = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
        if len(values) == 1:
            raise InputError(f"the attribute {name} is the same for every node")
        labelled = task.examples.labels != UNLABELLED
        if len(columns) == 1 and len(values) > _MOST_VALUES:
            values, middle = np.unique(np.quantile(rows, _QUANTILES))[:, None], np.median(rows)
            groups = (rows[:, 0] > middle if middle < rows.max() else rows[:, 0] == middle) * 1
        else:
            values = values[np.argsort(-counts, kind="stable")[:_MOST_VALUES]]
        _refuse_label(task, name, rows[labelled], labelled)
        groups = np.where(labelled & (rows.any(axis=1) | (len(columns) == 1)), groups.ravel(), -1)
        kinds, counts = np.unique(groups[groups >= 0], return_counts=True)
        order = np.argsort(-counts, kind="stable")[:_MOST_VALUES]
        if len(large := kinds[order][counts[order] >= FEWEST_IN_A_GROUP]) < 2:
            raise InputError(f"the attribute {name} needs two values that ten nodes each have")
        is_in = groups[:, None] == large
        return cls(name, columns, values, np.where(is_in.any(axis=1), is_in.argmax(axis=1), -1))

    @property
    def questions(self) -> np.ndarray:
        """A mask for each group against the rest. Of two groups, one mask says all."""
        count = self.groups.max() + 1
        return self.groups == np.arange(int(count == 2), count)[:, None]

    def auc(self, scores: np.ndarray, nodes: np.ndarray) -> float:
        """The mean over the `questions` that these nodes can answer; NaN if there is none."""
        pairs = zip(scores[:, nodes], self.questions[:, nodes], strict=True)
        found = [roc_auc(own, truth) for own, truth in pairs if 0 < truth.sum() < len(truth)]
        return float(np.mean(found)) if found else np.nan


class AttributeAttack:
    """The attacker knows all else of a node, the edges, and the attribute of four fifths of the
    nodes. Each fifth is guessed in turn."""

    def __init__(self, task: NodeTask, attribute: Attribute, rng: np.random.Generator) -> None:
        self._task, self._attribute = task, attribute
        self._scored = attribute.groups >= 0
        self._folds = rng.permutation(len(self._scored)) % _FOLDS

    @functools.cached_property
    def imputed(self) -> np.ndarray:
        """The best guesses that read no model: a linear model's, trees', or their mean."""
        both = np.stack([self._imputed(truth) for truth in self._attribute.questions], axis=1)
        guesses = [*both, both.mean(axis=0)]
        return max(
            guesses, key=lambda each: self._attribute.auc(each, np.flatnonzero(self._scored))
        )

    def __call__(self, model: Outputs, members: np.ndarray) -> np.ndarray:
        """Guesses with the model, by one classifier that learns on members and guesses for all.

        Two classifiers would differ by luck, and that would pass for a leak.
        """
        signals = np.column_stack(list(self._signals(model)))

        def guessed(imputed: np.ndarray, truth: np.ndarray) -> np.ndarray:
            rows = np.column_stack([imputed, signals])
            return self._crossed(lambda _: rows, truth, members, _fit_linear)[0]

        return np.array(list(map(guessed, self.imputed, self._attribute.questions)))

    def _signals(self, model: Outputs) -> Iterator[np.ndarray]:
        """Every node gets the same value, so no answer depends on anyone's true one."""
        assert model.ask is not None
        task, attribute = self._task, self._attribute
        features = np.array(as_dense(task.graph.features))
        for edges in dict.fromkeys([model.graph, model.graph.without_edges()]):
            answers = []
            for value in attribute.values:
                features[:, attribute.columns] = value
                (logits,) = model.ask([QueryGraph(edges.adjacency, features=features.copy())])
                answers.append(task.signal(task.tamed(logits)))
            chances = scipy.special.expit(answers)
            yield from answers - np.mean(answers, axis=0)
            yield from chances - chances.mean(axis=0)

    def _imputed(self, truth: np.ndarray) -> np.ndarray:
        adjacency = self._task.graph.adjacency

        def rows(known: np.ndarray) -> np.ndarray:
            near = (adjacency @ (truth & known) + truth[known].mean()) / (adjacency @ known + 1)
            return np.column_stack([scipy.special.logit(near.clip(0.01, 0.99)), self._others])

        return self._crossed(rows, truth, self._scored, _fit_linear, _fit_trees)

    @functools.cached_property
    def _others(self) -> np.ndarray:
        """A node's label, its degree, its other features, and its neighbours' mean of those."""
        graph, count = self._task.graph, self._task.graph.features.shape[1]
        rest = graph.features[:, np.setdiff1d(np.arange(count), self._attribute.columns)]
        own, degrees = as_dense(commonest(rest, _MOST_FEATURES)), np.diff(graph.adjacency.indptr)
        near = graph.adjacency @ own / np.maximum(degrees, 1)[:, None]
        return np.column_stack([self._task.targets, np.log1p(degrees), own, near])

    def _crossed(
        self, rows_of: Callable[..., np.ndarray], truth: np.ndarray, among: np.ndarray, *fits: Any
    ) -> np.ndarray:
        """For each way to fit, each node's log-odds from those `among` the other folds."""
        odds = np.zeros((len(fits), len(truth)))
        for fold in range(_FOLDS):
            own = self._scored & (self._folds == fold)
            known = self._scored & among & ~own
            if own.any() and 0 < truth[known].sum() < known.sum():
                rows = rows_of(known)
                odds[:, own] = [fit(rows[known], truth[known])(rows[own]) for fit in fits]
        return odds


def _fit_linear(rows: np.ndarray, truth: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    model = LogisticRegression(C=min(1, 10 / rows.shape[1]), max_iter=1000)
    return make_pipeline(StandardScaler(), model).fit(rows, truth).decision_function


def _fit_trees(rows: np.ndarray, truth: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """On the columns that correlate most with the truth."""
    likeness = np.abs((truth - truth.mean()) @ rows) / (rows.std(axis=0) + 1e-12)
    kept = np.argsort(-likeness)[:_MOST_FOR_TREES]
    guess = fit_trees(rows[:, kept], truth, count=60, depth=3, seed=0)
    return lambda others: guess(others[:, kept])


def _columns(graph: Graph, asked: str) -> tuple[str, np.ndarray]:
    """By its name, in any letter case; or, where the features have none, by its number from 0."""
    names = list(graph.feature_names or map(str, range(graph.features.shape[1])))
    for part in (lambda name: name, lambda name: name.partition("=")[0]):
        found = [
            at
            for at, name in enumerate(names)
            if plain(part(name)) == plain(asked) and not name.endswith(MARK)
        ]
        if found:
            if (
                "=" in (name := part(names[found[0]]))
                and sum(n.startswith(name.partition("=")[0] + "=") for n in names) > 1
            ):
                raise InputError(f"the other categories would give {name} away; name its column")
            return name, np.array(found)
    if plain(asked) in (plain(graph._flags.get("label_column", "label")), "label", "y"):
        raise InputError(f"{asked} is the label, which the model is meant to predict")
    known = list(dict.fromkeys(name.partition("=")[0] for name in names))
    raise InputError(f"no feature is named {asked!r}; the first are {', '.join(known[:30])}")


def _refuse_label(task: NodeTask, name: str, rows: np.ndarray, labelled: np.ndarray) -> None:
    labels = task.labels[labelled].reshape(len(rows), -1)
    counts = {len(np.unique(each, axis=0)) for each in (rows, labels, np.c_[rows, labels])}
    is_copy = rows.shape == labels.shape and np.allclose(rows, labels)
    if is_copy or (len(counts) == 1 and counts.pop() <= len(rows) / 2):
        raise InputError(f"the attribute {name} is the label, which the model is meant to predict")
