"""Each node has a number, and a model answers with its guess at it."""

import dataclasses
import functools
from typing import Any, Self

import numpy as np
import pandas as pd

from jgnnmi.data.answers import Form
from jgnnmi.data.graph import UNLABELLED, relabelled, with_flags
from jgnnmi.data.tables.alignment import Order
from jgnnmi.data.tables.outputs import as_node_rows
from jgnnmi.data.valued import with_values
from jgnnmi.errors import InputError
from jgnnmi.tasks.nodes import NodeTask

_LEAST_ERROR = 0.01  # of the values' deviation; an error that is smaller is so by luck


@dataclasses.dataclass(frozen=True, eq=False)
class NodeRegression(NodeTask):
    """Node regression. Its utility is R², and its loss the squared error over twice the variance.

    Attributes:
        graph: Its own labels are ignored.
        values: A number for each node, or NaN; by default those that the graph was loaded with.
    """

    values: Any = None

    name, title, utility_name = "node_regression", "node regression", "R²"
    no_label = np.nan

    def __post_init__(self) -> None:
        if self.values is None:
            super().__post_init__()
        graph: Any = self.graph
        values = np.array(graph.values if self.values is None else self.values, float)
        if values.shape != (graph.num_nodes,) or np.isinf(values).any():
            raise InputError(
                f"values must be a number, or NaN, for each of {graph.num_nodes:,} nodes"
            )
        own = {f.name: getattr(graph, f.name) for f in dataclasses.fields(graph) if f.init}
        valued = with_values(values, **{k: v for k, v in own.items() if k != "values"})
        object.__setattr__(valued, "notes", graph.notes)
        object.__setattr__(self, "graph", with_flags(valued, **graph._flags))
        object.__setattr__(self, "values", values)

    def check(self) -> None:
        if len(np.unique(self.values[~np.isnan(self.values)])) < 2:
            raise InputError(f"{self.graph.name} needs nodes with at least two different values")

    @property
    def width(self) -> int:
        return 1

    @property
    def labels(self) -> np.ndarray:
        return self.values

    def loss(self, outputs: np.ndarray) -> np.ndarray:
        return self._errors(outputs) ** 2 / 2

    def signal(self, outputs: np.ndarray) -> np.ndarray:
        return -np.log(np.abs(self._errors(outputs)) + _LEAST_ERROR)

    def signals(self, outputs: np.ndarray) -> list[np.ndarray]:
        """The error keeps its sign too, since the shadows show from which side it shrinks."""
        return [self.signal(outputs), self._errors(outputs)]

    def utility(self, outputs: np.ndarray, examples: np.ndarray) -> float:
        scored = examples & ~np.isnan(self.values)
        errors, values = outputs[scored, 0] - self.values[scored], self.values[scored]
        return float(1 - np.mean(errors**2) / values.var()) if np.ptp(values) else np.nan

    def with_labels(self, labels: np.ndarray) -> Self:
        return dataclasses.replace(self, values=labels)

    def predicted(self, outputs: np.ndarray) -> np.ndarray:
        raise InputError("a regression is attacked by its errors, so give the non-members' values")

    def renamed(self, labels: np.ndarray) -> np.ndarray:
        return 2 * np.nanmean(self.values) - labels

    @property
    def targets(self) -> np.ndarray:
        return -self._errors(np.full((len(self.values), 1), np.nanmean(self.values)))[:, None]

    def pull(self, outputs: np.ndarray) -> np.ndarray:
        return -np.tanh(4 * self._errors(outputs))[:, None] / self._deviation

    def tamed(self, outputs: np.ndarray) -> np.ndarray:
        """A large value is no outlier, but an answer far outside all the values is."""
        low, high = np.nanmin(self.values), np.nanmax(self.values)
        return outputs.clip(2 * low - high, 2 * high - low)

    def facts(self) -> pd.DataFrame:
        return super().facts()[["node", "degree"]].assign(value=self.values)

    def read(
        self, given: Any, what: str, order: Order, form: Form | None = None
    ) -> tuple[np.ndarray, Form | None]:
        unlabelled = relabelled(self.graph, np.full(self.graph.num_nodes, UNLABELLED))
        values, _ = as_node_rows(unlabelled, given, what, order)
        if values.shape[1] != 1:
            raise InputError(
                f"{what} has {values.shape[1]} numbers a node, and a regression one; for logits, "
                "give task=node_classification"
            )
        return values, None

    @functools.cached_property
    def _deviation(self) -> float:
        return float(np.nanstd(self.values))

    def _errors(self, outputs: np.ndarray) -> np.ndarray:
        return np.nan_to_num((outputs[:, 0] - self.values) / self._deviation)
