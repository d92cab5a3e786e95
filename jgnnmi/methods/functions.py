"""A whole training function, in any framework, as a target."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, Self

import jax
import jraph
import numpy as np

from jgnnmi.adapters.pyg_model import as_function
from jgnnmi.adapters.user_functions import (
    ORIGIN,
    WEIGHTS,
    Sources,
    called,
    parameter_among,
    with_pairs,
)
from jgnnmi.data.answers import decoded, form_of
from jgnnmi.data.arrays import as_numbers
from jgnnmi.data.graph import Graph, class_names, is_path
from jgnnmi.data.tables.alignment import Order
from jgnnmi.errors import InputError
from jgnnmi.methods import fields
from jgnnmi.methods.protocol import Fitted, Method, Query, Supervision, Training
from jgnnmi.tasks import NodeClassification, Task

# Dense features, and edges of shape (2, directed edges), to logits or probabilities.
Predict = Callable[[np.ndarray, np.ndarray], Any]
# The same and labels, with -1 for nodes not to be trained on, to a trained model.
Train = Callable[..., Predict]

_VALIDATION = "validation"


@dataclasses.dataclass(frozen=True, eq=False)
class UsersModel:
    """What a user's training gave, as one leaf of the weights even if it is a pytree."""

    answer: Predict
    graph: Graph | None

    def __call__(self, rows: np.ndarray, features: np.ndarray, edges: np.ndarray) -> Any:
        return called(self.answer, self.graph, rows, features, edges)


def sources_of(method: Method) -> Sources:
    if sources := getattr(method, "sources", None):
        return sources
    if isinstance(method, FunctionMethod):
        return getattr(method.train, "sources", None) or Sources((method.train,))
    return Sources((type(method), *(getattr(method, f.name) for f in dataclasses.fields(method))))


@dataclasses.dataclass(frozen=True)
class FunctionMethod(Method):
    """Calls `train(features, edges, labels)`, and then its result with features and edges.

    All are NumPy arrays: dense features as they were given, edges of shape (2, directed edges),
    and labels with -1 for nodes not to be trained on. The result returns logits, or probabilities,
    whose rounding hides some leakage. A further parameter `seed`, if it has no default, gets a
    whole number that the run's seed decides. One named `weights`, in either function, gets the
    edges' weights; and `validation` the validation nodes' labels, with -1 for the others. For
    regression a missing label is NaN, and for link prediction there are no labels.

    Attributes:
        layers: How many message-passing layers it has. That only tells attacks its reach.
        draws: In an audit of a model that answers at random, the answers whose mean is taken.
        keywords: Further arguments of `train`, as pairs of name and value. A defence such as
            `early_stopping` sets the parameter that has its setting's name, here `epochs`.
    """

    train: Train
    _: dataclasses.KW_ONLY
    layers: int = fields.layers(2)
    draws: int = dataclasses.field(default=1, repr=False)
    keywords: tuple[tuple[str, Any], ...] = dataclasses.field(default=(), repr=False)
    _task: Task | None = dataclasses.field(default=None, init=False, repr=False)

    needs_task = Task
    scales_features = traced = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self._takes(3) or self._takes(2)):
            raise InputError(
                f"model {self.__name__} must be a Method, a flax module, or a function of "
                "features, edges and labels; give what builds an NNX module to FlaxMethod"
            )

    def _takes(self, arrays: int) -> bool:
        named = (parameter_among(self.train, names) for names in (WEIGHTS, [_VALIDATION], [ORIGIN]))
        asked = dict.fromkeys(filter(None, named))
        try:
            inspect.signature(self.train).bind(*range(arrays), **self._seed(0), **asked)
        except (TypeError, ValueError):
            return False
        return True

    @property
    def __name__(self) -> str:
        return getattr(self.train, "__name__", type(self.train).__name__)

    @property
    def reach(self) -> int:
        return self.layers + 1

    def descriptions(self) -> tuple[str, ...]:
        return "layers", "draws"

    def takes(self, setting: str) -> bool:
        return bool(parameter_among(sources_of(self).code[0], [setting]))

    def with_settings(self, **settings: Any) -> Self:
        own = {k: v for k, v in settings.items() if k == "classes" or k in self.settings()}
        keywords = dict(self.keywords) | {k: v for k, v in settings.items() if k not in own}
        changed = dataclasses.replace(self, **own, keywords=tuple(keywords.items()))
        return changed.for_task(self._task)

    def __hash__(self) -> int:
        return id(self.train)  # a callable object need not be hashable

    def for_graph(self, graph: Graph) -> Self:
        return self.for_task(NodeClassification(graph))

    def for_task(self, task: Any) -> Self:
        """The task reads the answers, and matches any named rows or columns to its own."""
        if task and not self._takes(2 + task.has_labels):
            arrays = "features, edges and labels" if task.has_labels else "features and edges"
            raise InputError(f"for {task.title}, {self.__name__} must be a function of {arrays}")
        fitted = dataclasses.replace(self)
        object.__setattr__(fitted, "_task", task)
        return fitted

    def fit(self, run: Training) -> Fitted:
        graph, arrays = self._task.graph if self._task else None, arrays_of(run, self._task)
        named: dict[str, Any] = self._seed(int(jax.random.key_data(run.init_key)[0]) >> 1)
        named |= dict(self.keywords)
        if parameter_among(self.train, [_VALIDATION]):
            named[_VALIDATION] = run.validation and _labels(run.validation, len(arrays[0]))
        trained = called(self.train, graph, *arrays, **named)
        if not callable(model := as_function(trained, [self.classes])):
            raise InputError(
                f"train must return a function of features and edges, not {type(model).__name__}"
            )
        return Fitted({"model": UsersModel(with_pairs(model, self._task), graph)})

    def predict(self, weights: Any, query: Query, cache: Any = None) -> Any:
        if (task := self._task) is None:
            raise InputError("a FunctionMethod predicts only after for_graph(graph)")
        return sum(self._answer(task, weights, query) for _ in range(self.draws)) / self.draws

    def _answer(self, task: Task, weights: Any, query: Query) -> np.ndarray:
        rows, *arrays = _unpadded(query.graph)
        answer, what = weights["model"](rows, *arrays), f"the output of {self.__name__}"
        answer = [answer] if is_path(answer) else answer  # text from a function is no path
        if len(rows) == task.graph.num_nodes:
            logits, _ = task.read(answer, what, Order(rows="table"))
        else:  # a defence asks about the training graph
            values = as_numbers(answer, what).reshape(len(rows), -1)
            form = form_of(values, class_names(task.graph), None, what)
            logits = decoded(values, self.classes, form)
        return np.pad(logits, ((0, len(query.graph.nodes) - len(rows)), (0, 0)))

    def _seed(self, seed: int) -> dict[str, int]:
        parameter = inspect.signature(self.train).parameters.get("seed")
        return {"seed": seed} if parameter and parameter.default is parameter.empty else {}


def arrays_of(run: Training, task: Task | None) -> list[np.ndarray]:
    """The rows of a run's nodes, and what a training function gets: features, edges, any labels."""
    arrays = list(_unpadded(run.graph))
    return arrays if task and not task.has_labels else [*arrays, _labels(run.train, len(arrays[0]))]


def _labels(part: Supervision, count: int) -> np.ndarray:
    labels = np.array(part.labels)[:count]
    return labels.astype(np.int64) if labels.dtype.kind == "i" else labels


def _unpadded(graph: jraph.GraphsTuple) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Its nodes' rows in the whole graph, and copies of the features and edges to change."""
    edges = np.array([graph.receivers, graph.senders], np.int64)[:, : int(graph.n_edge[0])]
    features = np.asarray(graph.nodes)[: int(graph.n_node[0])].copy()
    rows = graph.globals["rows"] if isinstance(graph.globals, dict) else np.arange(len(features))
    return rows, features, edges.copy()
