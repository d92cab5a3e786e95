"""The learned attack's features: signals from several queries, each set against the shadows'."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Bool, Float

from jgnnmi.attacks.protocol import Knowledge
from jgnnmi.attacks.ridge import Ridge, built_once, weighted_rows
from jgnnmi.attacks.shadow_statistics import Gaussians
from jgnnmi.data.graph import Features
from jgnnmi.tasks import Neighbours
from jgnnmi.training.resident import array_module

_MOST_FEATURES, _CELLS_AT_ONCE = 4096, 2**23
_RIDGES = (1.0, 8.0)  # in units of a node's squared norm
_POWER = -0.25

OWN = 5


class QuerySignals:
    """Turns a model's logits into signals, with a row for each signal and a column for each node.

    `shadows` are each shadow's logits without edges.
    """

    def __init__(self, knowledge: Knowledge, shadows: Sequence[np.ndarray]) -> None:
        self._labels, self._task = knowledge.labels, knowledge.task
        self.pull = self._task.pull(np.mean(list(map(self._task.tamed, shadows)), axis=0))
        self._ridges = [] if self.pull is None else built_once(knowledge, _ridges)

    def __call__(self, logits: np.ndarray, alone: np.ndarray) -> np.ndarray:
        task, alone = self._task, self._task.tamed(alone)
        own = (np.sum(part[0] * self.pull, axis=1) for part in self.residuals([alone]))
        return np.array([*task.signals(task.tamed(logits)), *task.signals(alone), *own], np.float32)

    def residuals(self, alone: Sequence[np.ndarray]) -> list[np.ndarray]:
        """For each ridge, an array by model, node and class.

        Training on a node also moves every node with similar features. A ridge regression takes
        that shared part out, and leaves what is the node's own.
        """
        found = [np.empty((len(alone), *alone[0].shape), np.float32) for _ in self._ridges]
        step = max(1, _CELLS_AT_ONCE // alone[0].size)
        for start in range(0, len(alone) if found else 0, step):
            some = alone[start : start + step]
            centred = less_class_means(np.hstack(some).T, classes_of(self._labels)).T
            for ridge, rows in zip(self._ridges, found, strict=True):
                left = ridge.residuals(centred).reshape(len(centred), len(some), -1)
                rows[start : start + step] = left.transpose(1, 0, 2)
        return found


def commonest(features: Features, most: int = _MOST_FEATURES) -> Features:
    """The commonest features; by default as many as a Gram matrix can be factored for."""
    if features.shape[1] <= most:
        return features
    counts = np.asarray((features != 0).sum(axis=0))
    return features[:, np.argsort(-counts, kind="stable")[:most]]


def _ridges(features: Features) -> list[Ridge]:
    rows = weighted_rows(commonest(features), _POWER)
    return [Ridge(rows, ridge) for ridge in _RIDGES]


def calibrate(inputs: Any, classes: Array, labelled: Array) -> Float[Array, "8 nodes"]:
    """One signal against the shadows': `OWN` columns, and then those that tell of neighbours too.

    `inputs` are the signal; the shadows' signals and members, a row each; and a mask of the rows.
    """
    signal, others, members, used = inputs
    arrays = array_module(signal)
    level = arrays.mean(others, axis=0, where=used[:, None])
    # A model as a whole leans toward some classes, whoever its members are.
    centred = less_class_means(arrays.vstack([signal, others]) - level, classes)
    residual, usual = centred[0], Gaussians.fit(centred[1:], members, labelled, used)
    gap = usual.mean_in - usual.mean_out
    excess = residual - (usual.mean_in + usual.mean_out) / 2
    spreads = arrays.sqrt(usual.variance_in), arrays.sqrt(usual.variance_out)
    own = level, *spreads, excess - gap / 2, excess + gap / 2
    return arrays.stack([*own, excess, gap, arrays.arcsinh(usual.log_ratio(residual))])


def with_neighbours(columns: np.ndarray, kinds: Sequence[Neighbours]) -> Iterator[np.ndarray]:
    """Each column, and for each kind of neighbour their number and the columns' means."""
    yield from columns
    for near in kinds:
        yield np.log1p(near.counts)
        yield from near.means(columns.T).T


def classes_of(labels: np.ndarray) -> Bool[np.ndarray, "nodes classes"]:
    """One-hot rows, in which the nodes without a label form a class too."""
    return labels[:, None] == np.unique(labels)


def less_class_means(rows: Any, classes: Any) -> Any:
    """Subtracts from each node's value the mean of its class. The last axis is the nodes."""
    with jax.default_matmul_precision("highest"):
        means = rows @ classes.astype(rows.dtype) / classes.sum(axis=0)
    return rows - means[..., classes.argmax(axis=1)]
