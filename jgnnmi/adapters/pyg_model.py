"""PyTorch Geometric's modules and trainings as plain functions. Only giving one imports torch."""

import contextlib
import copy
import functools
import inspect
import itertools
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from jgnnmi.adapters.beside_torch import seeded_torch
from jgnnmi.adapters.fresh_weights import Afresh, is_module
from jgnnmi.adapters.holders import Holder, holder_of
from jgnnmi.adapters.pyg_data import are_values
from jgnnmi.adapters.pyg_forward import SAY_HOW, Call
from jgnnmi.adapters.user_functions import Origin, Sources, are_alike
from jgnnmi.data.arrays import as_numbers, from_tensor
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
        like: The user's `Data` or its `Holder`, whose other attributes each query carries.
        call: How it is run, if the user has said.
        taught: For a shadow, one more than the highest label that it was given.
    """

    def __init__(
        self, model: Any, widths: Collection[int], like: Any, call: Call | None, taught: int = 0
    ) -> None:
        self.given, self._model = model, _for_queries(model) if is_module(model) else model
        self._widths, self._like, self._call, self._taught = widths, holder_of(like), call, taught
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

    def parameters(self) -> dict[str, np.ndarray]:
        """All that the module's file would hold: its buffers too."""
        state = self._model.state_dict() if is_module(self._model) else {}
        arrays = {name: from_tensor(each) for name, each in state.items() if _is_filled(each)}
        return {name: each for name, each in arrays.items() if isinstance(each, np.ndarray)}

    def hidden_rows(
        self, features: np.ndarray, edges: np.ndarray, *, _origin: Origin
    ) -> dict[str, np.ndarray]:
        found = self.layers_rows(features, edges, _origin=_origin)
        return {name: rows for name, rows in found.items() if name}

    def layers_rows(
        self, features: np.ndarray, edges: np.ndarray, *, _origin: Origin
    ) -> dict[str, np.ndarray]:
        """Each output with a row a node, by its layer. That of `forward` itself has no name."""
        found = {}

        def record(name: str, _: Any, __: Any, rows: Any) -> None:
            if _is_filled(rows) and rows.shape[:1] == features.shape[:1]:
                found[name] = np.array(from_tensor(rows))

        with contextlib.ExitStack() as hooks:
            for name, layer in self._model.named_modules():
                hooks.enter_context(layer.register_forward_hook(functools.partial(record, name)))
            self._answer(features, edges, _origin, 0)
        return found

    def gradients(
        self, slopes: np.ndarray, features: np.ndarray, edges: np.ndarray, *, _origin: Origin
    ) -> dict[str, np.ndarray]:
        import torch

        scores = self._answer(features, edges, _origin, 0, with_gradients=True)
        if np.shape(slopes) != scores.shape:
            raise InputError(f"slopes must have the shape of the outputs, {tuple(scores.shape)}")
        named = {
            k: w for k, w in self._model.named_parameters() if w.requires_grad and _is_filled(w)
        }
        weighed = scores * torch.tensor(slopes).to(scores)
        found = torch.autograd.grad(weighed.sum(), list(named.values()), materialize_grads=True)
        return dict(zip(named, map(from_tensor, found), strict=True))

    def _answer(
        self,
        features: np.ndarray,
        edges: np.ndarray,
        origin: Origin,
        seed: int,
        with_gradients: bool = False,
    ) -> Any:
        import torch

        data = self._like.asked(features, edges, origin)
        if is_module(self._model) and not (self._call and self._like.data is not None):
            for weights in itertools.islice(self._model.parameters(), 1):
                data = data.to(weights.device)
        call = self._call or self._like.usual_call(self._model, data)
        # Seeded, so that the audit of a module that answers at random can be repeated.
        with torch.set_grad_enabled(with_gradients), seeded_torch(seed):
            try:
                answer = call(self._model, data)
            except Exception as error:  # a user's module may raise anything
                remedy = "check call" if self._call else SAY_HOW
                raise InputError(f"the model fails on {data} with {error!r}; {remedy}") from error
        scores = self._like.outputs(answer, len(features), {*self._widths, self._taught} - {0})
        absent = max(self._widths, default=0) - self._taught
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
    afresh, like = Afresh(audited), holder_of(like)
    sources = Sources((train, call), like.content())
    if like.data is None or not takes_one_argument(train):

        @functools.wraps(train)
        def on_arrays(*arrays: Any, **named: Any) -> Any:
            model = afresh(lambda: train(*arrays, **named))
            return as_function(model, widths, like, call) if is_module(model) else model

        vars(on_arrays)["sources"] = sources
        return on_arrays

    def on_data(
        features: Any,
        edges: Any,
        labels: Any = None,
        validation: Any = None,
        *,
        _origin: Origin,
        **settings: Any,
    ) -> Any:
        has_classes = labels is not None and labels.ndim == 1 and labels.dtype.kind == "i"
        own = taught_holder(like, _origin, labels, validation)
        data = own.for_training(features.copy(), edges.copy(), _origin)
        trained = afresh(lambda: train(data, **settings))
        if not (call or is_module(trained)):
            return trained
        taught = (
            1 + max(int(np.max(part)) for part in (labels, validation) if part is not None)
            if has_classes
            else 0
        )
        model = DataModel(trained, widths, own, call, taught)
        if like.is_part(len(features)) and model.keeps_its_graph(features, edges, _origin=_origin):
            raise InputError(_TRANSDUCTIVE_ONLY)
        return model

    on_data.__name__ = getattr(train, "__name__", "train")
    vars(on_data)["sources"] = sources
    return on_data


def taught_holder(
    like: Holder, origin: Origin, labels: Any = None, validation: Any = None
) -> Holder:
    if labels is not None and validation is None:
        validation = np.full_like(labels, np.nan if are_values(labels) else -1)
    return like.taught(origin.nodes, labels, validation)


def takes_one_argument(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return False
    return True


def _is_filled(value: Any) -> bool:
    """Whether it is a tensor, and no lazy parameter that was never used."""
    import torch

    return torch.is_tensor(value) and not torch.nn.parameter.is_lazy(value)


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
    return without_caches(module)


def without_caches(module: Any) -> Any:
    for layer in module.modules():
        if getattr(layer, "cached", False) is True:  # it would answer on its first graph
            layer.cached = False
            for name in [name for name in vars(layer) if name.startswith("_cached")]:
                setattr(layer, name, None)
    return module
