"""A graph whose nodes each have a number to predict, in place of a class."""

import dataclasses
from typing import Any

import numpy as np

from jgnnmi.data.graph import UNLABELLED, Graph


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ValuedGraph(Graph):
    """`values` has NaN for a node without one. `labels` are 0, and -1 for those nodes."""

    values: np.ndarray

    _tasks = ("node_regression", "link_prediction")

    def _further_content(self) -> tuple[Any, ...]:
        return (np.nan_to_num(self.values.astype("<f8")).view("<i8"),)


def with_values(values: np.ndarray, **fields: Any) -> ValuedGraph:
    labels = np.where(np.isnan(values), UNLABELLED, 0)
    fields |= {"labels": labels, "class_names": None, "values": values}
    return ValuedGraph(**fields)
