"""Any model at all, of which only one number for each example is known."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np
import pandas as pd
import scipy.special

from jgnnmi.data.answers import Form
from jgnnmi.data.graph import Graph
from jgnnmi.data.tables.alignment import Order
from jgnnmi.splits.split import Split
from jgnnmi.tasks.protocol import Task, TrainingData


@dataclasses.dataclass(frozen=True, eq=False)
class Scores(Task):
    """The task of `audit_scores`. A model's outputs are one column, and higher is a better fit.

    Attributes:
        population: Scores of any scale are ranked among these, sorted.
    """

    population: np.ndarray

    name, title, example = "scores", "an audit of scores", "example"
    utility_name = "not known from scores"
    edge_access, settings = ("all_edges",), ("inductive",)

    def __post_init__(self) -> None:
        """Its graph only names the examples, so any will do."""

    @property
    def examples(self) -> Graph:
        return self.graph

    @property
    def width(self) -> int:
        return 1

    def restrict(
        self, split: Split, setting: str, validation: np.ndarray | None = None
    ) -> TrainingData:
        graph = self.graph
        return TrainingData(graph.features, graph.adjacency, graph.labels, split.members)

    def signal(self, outputs: np.ndarray) -> np.ndarray:
        """A score's rank as a normal quantile, so that losses, logits and chances do alike."""
        values, quantiles = self._quantiles
        return np.interp(outputs[:, 0], values, quantiles)

    def signals(self, outputs: np.ndarray) -> list[np.ndarray]:
        spread = self.population.std() + 1e-30
        return [self.signal(outputs), (outputs[:, 0] - self.population.mean()) / spread]

    def tamed(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def nudge(self, outputs: np.ndarray, members: np.ndarray) -> np.ndarray:
        return members[:, None] * 1.0

    def loss(self, outputs: np.ndarray) -> np.ndarray:
        return -scipy.special.log_ndtr(self.signal(outputs))

    def utility(self, outputs: np.ndarray, examples: np.ndarray) -> float:
        return math.nan

    def is_at_chance(self, outputs: np.ndarray, examples: np.ndarray) -> bool:
        """Scores cannot show that a model has learned, but equal ones show that it has not."""
        return not np.ptp(outputs)

    def read(
        self, given: Any, what: str, order: Order, form: Form | None = None
    ) -> tuple[np.ndarray, Form | None]:
        return super().read(np.reshape(given, (-1, 1)), what, order)

    def facts(self) -> pd.DataFrame:
        return super().facts()[["example"]]

    @functools.cached_property
    def _quantiles(self) -> tuple[np.ndarray, np.ndarray]:
        values, counts = np.unique(self.population, return_counts=True)
        return values, scipy.special.ndtri((counts.cumsum() - counts / 2) / counts.sum())
