"""A whole training function, in any framework, as a target."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, Self

import jax
import jraph
import numpy as np

from jgnnmi.data.answers import decoded, form_of
from jgnnmi.data.arrays import as_numbers
from jgnnmi.data.graph import Graph, class_names, is_path
from jgnnmi.data.label_sets import LabelSets
from jgnnmi.data.tables.outputs import as_logits
from jgnnmi.errors import InputError
from jgnnmi.methods import fields
from jgnnmi.methods.calling import ORIGIN, WEIGHTS, called, parameter_among
from jgnnmi.methods.geometric import as_function
from jgnnmi.methods.protocol import Fitted, Method, Query, Supervision, Training

# Dense features, and edges of shape (2, directed edges), to logits or probabilities.
Predict = Callable[[np.ndarray, np.ndarray], Any]
# The same and labels, with -1 for nodes not to be trained on, to a trained model.
Train = Callable[..., Predict]

_VALIDATION = "validation"


@dataclasses.dataclass(frozen=True)
class FunctionMethod(Method):
    """Calls `train(features, edges, labels)`, and then its result with features and edges.

    All are NumPy arrays: dense features as they were given, edges of shape (2, directed edges),
    and labels with -1 for nodes not to be trained on. The result returns logits, or probabilities,
    whose rounding hides some leakage. A further parameter `seed`, if it has no default, gets a
    whole number that the run's seed decides. One named `weights`, in either function, gets the
    edges' weights; and `validation` the validation nodes' labels, with -1 for the others.

    Attributes:
        layers: How many message-passing layers it has. That only tells attacks its reach.
        label_sets: In an audit of several labels a node, what it gets as labels.
        draws: In an audit of a model that answers at random, the answers whose mean is taken.
    """

    train: Train
    _: dataclasses.KW_ONLY
    layers: int = fields.layers(2)
    label_sets: LabelSets | None = dataclasses.field(default=None, repr=False)
    draws: int = dataclasses.field(default=1, repr=False)
    _graph: Graph | None = dataclasses.field(default=None, init=False, repr=False)

    scales_features = traced = False

    def __post_init__(self) -> None:
        super().__post_init__()
        named = (parameter_among(self.train, names) for names in (WEIGHTS, [_VALIDATION], [ORIGIN]))
        asked = dict.fromkeys(filter(None, named))
        try:
            inspect.signature(self.train).bind(0, 0, 0, **self._seed(0), **asked)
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
        rows, features, edges = _unpadded(run.graph)

        def labels_of(part: Supervision) -> np.ndarray:
            labels = np.array(part.labels, np.int64)[: len(rows)]
            sets = self.label_sets
            return np.where(labels[:, None] < 0, -1, sets.matrix[rows]) if sets else labels

        named: dict[str, Any] = self._seed(int(jax.random.key_data(run.init_key)[0]) >> 1)
        if parameter_among(self.train, [_VALIDATION]):
            named[_VALIDATION] = run.validation and labels_of(run.validation)
        trained = called(
            self.train, self._graph, rows, features, edges, labels_of(run.train), **named
        )
        if not callable(model := as_function(trained, [self.classes])):
            raise InputError(
                f"train must return a function of features and edges, not {type(model).__name__}"
            )
        # Opaque, even if it is a pytree.
        return Fitted({"model": lambda *arrays: called(model, self._graph, *arrays)})

    def predict(self, weights: Any, query: Query, cache: Any = None) -> Any:
        if (graph := self._graph) is None:
            raise InputError("a FunctionMethod predicts only after for_graph(graph)")
        return sum(self._answer(graph, weights, query) for _ in range(self.draws)) / self.draws

    def _answer(self, graph: Graph, weights: Any, query: Query) -> np.ndarray:
        rows, *arrays = _unpadded(query.graph)
        answer, what = weights["model"](rows, *arrays), f"the output of {self.__name__}"
        answer = [answer] if is_path(answer) else answer  # text from a function is no path
        if self.label_sets:
            logits = self.label_sets.as_two_logits(as_numbers(answer, what), rows)
        elif len(rows) == graph.num_nodes:
            logits, _ = as_logits(graph, answer, what)
        else:  # a defence asks about the training graph
            values = as_numbers(answer, what).reshape(len(rows), -1)
            logits = decoded(values, self.classes, form_of(values, class_names(graph), None, what))
        return np.pad(logits, ((0, len(query.graph.nodes) - len(logits)), (0, 0)))

    def _seed(self, seed: int) -> dict[str, int]:
        parameter = inspect.signature(self.train).parameters.get("seed")
        return {"seed": seed} if parameter and parameter.default is parameter.empty else {}


def _unpadded(graph: jraph.GraphsTuple) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Its nodes' rows in the whole graph, and copies of the features and edges to change."""
    edges = np.array([graph.receivers, graph.senders], np.int64)[:, : int(graph.n_edge[0])]
    features = np.asarray(graph.nodes)[: int(graph.n_node[0])].copy()
    rows = graph.globals["rows"] if isinstance(graph.globals, dict) else np.arange(len(features))
    return rows, features, edges.copy()
