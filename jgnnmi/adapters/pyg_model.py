"""PyTorch Geometric's modules and trainings as plain functions. Only giving one imports torch."""

import copy
import functools
import inspect
import itertools
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from jgnnmi.adapters.fresh_weights import Afresh, is_module
from jgnnmi.adapters.pyg_data import data_like, with_training_nodes
from jgnnmi.adapters.pyg_forward import SAY_HOW, Call, class_scores, plain_call
from jgnnmi.adapters.user_functions import Origin, are_alike
from jgnnmi.data.arrays import as_numbers
from jgnnmi.errors import InputError

_TRANSDUCTIVE_ONLY = (
    "the module that train returns keeps the graph that it was trained on, so it cannot answer "
    "about other nodes; give setting='transductive', or have it read the graph that it is given"
)


class DataModel:
    """A model that reads a `Data`, as a function of features and edges.

    Args:
        model: A module answers from a copy, in evaluation mode and without its caches.
        widths: The numbers of columns that its logits may have.
        like: The user's `Data`, whose other attributes each query carries.
        call: How it is run, if the user has said.
        taught: For a shadow, one more than the highest label that it was given.
    """

    def __init__(
        self, model: Any, widths: Collection[int], like: Any, call: Call | None, taught: int = 0
    ) -> None:
        self._model = _for_queries(model) if is_module(model) else model
        self._widths, self._like, self._call, self._taught = widths, like, call, taught
        self._seeds = itertools.count()

    def __call__(self, features: np.ndarray, edges: np.ndarray, *, _origin: Origin) -> Any:
        return self._answer(features, edges, _origin, next(self._seeds))

    def keeps_its_graph(self, features: np.ndarray, edges: np.ndarray, *, _origin: Origin) -> bool:
        """Whether it ignores the edges of a query, and is no function of each node's features."""
        no_edges = Origin(_origin.nodes, _origin.edges[:0], None)
        if _origin.weights is not None:
            no_edges = no_edges._replace(weights=_origin.weights[:0])

        def alone(features: np.ndarray) -> np.ndarray:
            return as_numbers(self._answer(features.copy(), edges[:, :0], no_edges, 0), "outputs")

        usual = as_numbers(self._answer(features.copy(), edges, _origin, 0), "outputs")
        try:
            if not (edges.size and are_alike(usual, alone(features))):
                return False
        except InputError:  # it fails without edges, so it reads them
            return False
        changed = features.copy()
        changed[::2] = np.roll(features[::2], 1, axis=0)
        after = alone(changed)
        return are_alike(usual, after) or not are_alike(usual[1::2], after[1::2])

    def _answer(self, features: np.ndarray, edges: np.ndarray, origin: Origin, seed: int) -> Any:
        import torch

        data = data_like(self._like, features, edges, origin)
        if is_module(self._model) and not (self._call and self._like):
            data = data.to(next(self._model.parameters(), data.x).device)
        call = self._call or plain_call(self._model, data)
        # Seeded, so that the audit of a module that answers at random can be repeated.
        with torch.no_grad(), torch.random.fork_rng():
            torch.manual_seed(seed)
            try:
                answer = call(self._model, data)
            except Exception as error:  # a user's module may raise anything
                remedy = "check call" if self._call else SAY_HOW
                raise InputError(f"the model fails on {data} with {error!r}; {remedy}") from error
        scores = class_scores(answer, len(features), {*self._widths, self._taught} - {0})
        absent = max(self._widths) - self._taught
        if torch.is_tensor(scores) and scores.shape[1:] == (self._taught,) and absent > 0:
            # It was sized by `y.max() + 1`, and gives the classes above that no chance.
            return torch.nn.functional.pad(scores, (0, absent), value=min(float(scores.min()), 0))
        return scores


def as_function(
    model: Any, widths: Collection[int], like: Any = None, call: Call | None = None
) -> Any:
    """A module, or whatever `call` runs, becomes a `DataModel`. All else stays."""
    return DataModel(model, widths, like, call) if call or is_module(model) else model


def as_training(
    train: Callable[..., Any],
    widths: Collection[int],
    like: Any = None,
    call: Call | None = None,
    audited: Any = None,
) -> Callable[..., Any]:
    """A function of one `Data` gets one like the user's, with -1 for the labels that are hidden.

    `audited` is the user's own module, from which no training may start.
    """
    afresh = Afresh(audited)
    if like is None or not _takes_one_argument(train):

        @functools.wraps(train)
        def on_arrays(*arrays: Any, **named: Any) -> Any:
            model = afresh(lambda: train(*arrays, **named))
            return as_function(model, widths, like, call) if is_module(model) else model

        return on_arrays

    def on_data(
        features: Any, edges: Any, labels: Any, validation: Any = None, *, _origin: Origin
    ) -> Any:
        validation = np.full_like(labels, -1) if validation is None else validation
        # Its queries carry its own masks too, for a model that reads the training labels.
        own = with_training_nodes(like, _origin.nodes, labels, validation)
        data = data_like(own, features.copy(), edges.copy(), _origin)
        data.y[data.test_mask.reshape(len(features), -1)[:, 0]] = -1
        trained = afresh(lambda: train(data))
        if not (call or is_module(trained)):
            return trained
        taught = int(np.max([labels, validation])) + 1 if labels.ndim == 1 else 0
        model = DataModel(trained, widths, own, call, taught)
        is_part = len(features) < like.num_nodes
        if is_part and model.keeps_its_graph(features, edges, _origin=_origin):
            raise InputError(_TRANSDUCTIVE_ONLY)
        return model

    on_data.__name__ = getattr(train, "__name__", "train")
    return on_data


def _takes_one_argument(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return False
    return True


def _for_queries(module: Any) -> Any:
    import torch

    class Detaching(torch.overrides.TorchFunctionMode):
        """torch refuses to copy a tensor that has a history, such as an activation that is kept."""

        def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            if func is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
                return args[0].detach().clone()
            return func(*args, **(kwargs or {}))

    # What torch.compile wraps gives the same answers, names its parameters, and compiles nothing.
    with Detaching():
        module = copy.deepcopy(getattr(module, "_orig_mod", module)).eval()
    for layer in module.modules():
        if getattr(layer, "cached", False) is True:  # it would answer on its first graph
            layer.cached = False
            for name in [name for name in vars(layer) if name.startswith("_cached")]:
                setattr(layer, name, None)
    return module
