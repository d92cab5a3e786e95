"""Nodes with several labels each, as a task of two classes that every attack can read.

A node's class stands for its set of labels, and a model's log-odds of that class for how well it
fits the whole set.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.special

from jgnnmi.data.graph import UNLABELLED
from jgnnmi.errors import InputError

_LEAST = 1e-12


@dataclasses.dataclass(frozen=True, eq=False)
class LabelSets:
    """`matrix` has a row a node of 0 and 1, or of -1 if its labels are not known."""

    matrix: np.ndarray
    names: Sequence[str] | None = None

    @classmethod
    def of(cls, given: np.ndarray, nodes: int, names: Sequence[str] | None = None) -> "LabelSets":
        matrix = np.nan_to_num(given.astype(np.float32), nan=UNLABELLED)
        if (
            matrix.ndim != 2
            or len(matrix) != nodes
            or not np.isin(matrix, (UNLABELLED, 0, 1)).all()
        ):
            raise InputError(f"label_sets must have a row of 0 and 1 for each of {nodes:,} nodes")
        return cls(np.where((matrix < 0).any(axis=1, keepdims=True), UNLABELLED, matrix), names)

    @property
    def classes(self) -> np.ndarray:
        """Each node's value of the most even label."""
        known = self.matrix[self.matrix[:, 0] >= 0]
        return self.matrix[:, np.abs(2 * known.sum(axis=0) - len(known)).argmin()].astype(int)

    def negated(self) -> "LabelSets":
        return LabelSets(np.where(self.matrix < 0, self.matrix, 1 - self.matrix), self.names)

    def as_two_logits(self, values: np.ndarray, rows: Any = slice(None)) -> np.ndarray:
        """From the geometric mean of the probabilities that `values` give a node's labels."""
        sets = self.matrix[rows]
        if values.shape != sets.shape:
            raise InputError(
                f"the outputs have shape {values.shape}, and the label sets {sets.shape}"
            )
        loss = np.logaddexp(0, -(2 * sets - 1) * each_logit(values)).mean(axis=1).clip(1e-300)
        odds = -loss - np.log(-np.expm1(-loss))
        return odds[:, None] * (2 * self.classes[rows, None] - 1) * [-0.5, 0.5]


def each_logit(values: np.ndarray) -> np.ndarray:
    """Values from 0 to 1 are each label's own probability."""
    are_shares = values.min() >= 0 and values.max() <= 1
    return scipy.special.logit(values.clip(_LEAST, 1 - _LEAST)) if are_shares else values
