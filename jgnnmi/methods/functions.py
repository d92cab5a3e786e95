"""A whole training function, in any framework, as a target."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, Self

import jax
import jraph
import numpy as np

from jgnnmi.data.graph import Graph, is_path
from jgnnmi.data.outputs import as_logits
from jgnnmi.errors import InputError
from jgnnmi.methods import fields
from jgnnmi.methods.protocol import Fitted, Method, Query, Training

# Dense features, and edges of shape (2, directed edges), to logits or probabilities.
Predict = Callable[[np.ndarray, np.ndarray], Any]
# The same and labels, with -1 for nodes not to be trained on, to a trained model.
Train = Callable[..., Predict]


@dataclasses.dataclass(frozen=True)
class FunctionMethod(Method):
    """Calls `train(features, edges, labels)`, and then its result with features and edges.

    All are NumPy arrays: dense features as they were given, edges of shape (2, directed edges),
    and labels with -1 for nodes not to be trained on. The result returns logits, or probabilities,
    whose rounding hides some leakage. A further parameter `seed`, if it has no default, gets a
    whole number that the run's seed decides.

    Attributes:
        layers: How many message-passing layers it has. That only tells attacks its reach.
    """

    train: Train
    _: dataclasses.KW_ONLY
    layers: int = fields.layers(2)
    _graph: Graph | None = dataclasses.field(default=None, init=False, repr=False)

    scales_features = traced = False

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            inspect.signature(self.train).bind(0, 0, 0, **self._seed(0))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"model {self.__name__} must be a Method, a flax module, or a function of "
                "features, edges and labels; give what builds an NNX module to FlaxMethod"
            ) from error

    @property
    def __name__(self) -> str:
        return getattr(self.train, "__name__", type(self.train).__name__)

    @property
    def reach(self) -> int:
        return self.layers + 1

    def __hash__(self) -> int:
        return id(self.train)  # a callable object need not be hashable

    def for_graph(self, graph: Graph) -> Self:
        """Answers that name their rows or columns are matched to this graph's."""
        fitted = dataclasses.replace(self)
        object.__setattr__(fitted, "_graph", graph)
        return fitted

    def fit(self, run: Training) -> Fitted:
        features, edges = _unpadded(run.graph)
        labels = np.array(run.train.labels, np.int64)[: len(features)]
        seed = int(jax.random.key_data(run.init_key)[0]) >> 1
        model = self.train(features, edges, labels, **self._seed(seed))
        if not callable(model):
            raise InputError(
                f"train must return a function of features and edges, not {type(model).__name__}"
            )
        return Fitted({"model": lambda *arrays: model(*arrays)})  # opaque, even if it is a pytree

    def predict(self, weights: Any, query: Query, cache: Any = None) -> Any:
        if self._graph is None:
            raise InputError("a FunctionMethod predicts only after for_graph(graph)")
        answer = weights["model"](*_unpadded(query.graph))
        answer = [answer] if is_path(answer) else answer  # text from a function is no path
        logits, _ = as_logits(self._graph, answer, f"the output of {self.__name__}")
        return np.pad(logits, ((0, len(query.graph.nodes) - len(logits)), (0, 0)))

    def _seed(self, seed: int) -> dict[str, int]:
        parameter = inspect.signature(self.train).parameters.get("seed")
        return {"seed": seed} if parameter and parameter.default is parameter.empty else {}


def _unpadded(graph: jraph.GraphsTuple) -> tuple[np.ndarray, np.ndarray]:
    """Copies, which the function may change."""
    edges = np.array([graph.receivers, graph.senders], np.int64)[:, : int(graph.n_edge[0])]
    return np.asarray(graph.nodes)[: int(graph.n_node[0])].copy(), edges.copy()
