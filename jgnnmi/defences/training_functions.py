"""`defend`: a defence for one of our methods, or for a user's own training function."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jgnnmi.adapters import torch_serving
from jgnnmi.adapters.fresh_weights import is_module
from jgnnmi.adapters.hetero import HeteroNodes, member_type
from jgnnmi.adapters.pyg_forward import Call
from jgnnmi.adapters.pyg_model import DataModel, as_training, takes_one_argument, without_caches
from jgnnmi.adapters.user_functions import WEIGHTS, Sources, are_alike, asked
from jgnnmi.data.answers import LOGITS, form_of
from jgnnmi.data.arrays import as_numbers
from jgnnmi.data.graph import UNLABELLED, Graph, declared_ranges
from jgnnmi.data.libraries import from_pyg, is_graph_list, is_hetero, splits_of
from jgnnmi.defences.noisy import NORM, NoisyTraining
from jgnnmi.defences.outputs import SURE, LabelOnly, Rounding, TopK
from jgnnmi.defences.protocol import Defence, answers, defend_method, defining
from jgnnmi.defences.registry import as_text
from jgnnmi.errors import InputError
from jgnnmi.keys import as_key
from jgnnmi.methods.feature_scaler import INFER, KEY, Scaler
from jgnnmi.methods.functions import FunctionMethod, Train, UsersModel
from jgnnmi.methods.protocol import Method
from jgnnmi.methods.trained_model import Querier
from jgnnmi.methods.training_jobs import Request, largest_sizes, training_jobs
from jgnnmi.seeds import Randomness, Secret
from jgnnmi.splits.split import QueryGraph
from jgnnmi.tasks import NodeClassification, TrainingData
from jgnnmi.training.jobs import stream

# Each defence of the answers in torch, from that defence, the number of classes and the logits.
# `output_noise` is missing: a server that seeds torch would replay its noise.
_IN_TORCH: dict[type[Defence], Callable[[Any, int, Any], Any]] = {
    LabelOnly: lambda _, __, logits: torch_serving.top_class(logits, SURE),
    TopK: lambda own, classes, logits: torch_serving.top_k(logits, own.k, classes),
    Rounding: lambda own, _, logits: torch_serving.rounded(logits, own.places),
}


def defend(method: Method | Train, defence: Defence | None, *, call: Call | None = None) -> Any:
    """The method, or your own training function, under a defence. None changes nothing.

    A method is for `fit` and `predict` by import; give it its `classes` first. A private one keeps
    its guarantee, and so takes only changes of settings and of answers.

    A training function gives one of the same form. If that takes a `Data`, its model is a torch
    module that needs no JAX; save it whole, with `torch.save(model)`. Each training draws its
    noise from the system's entropy. `call` is as in `audit`.

    Examples:
        >>> def train(features, edges, labels):
        ...     means = np.eye(3)[labels[labels >= 0]].T @ features[labels >= 0]
        ...     return lambda features, edges: features @ means.T
        >>> graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=200, classes=3, features=60))
        >>> features, edges = graph.features.toarray(), graph.edges.T
        >>> model = defend(train, LabelOnly())(features, edges, graph.labels)
        >>> np.unique(model(features, edges)).tolist()
        [0.0, 5.0]
    """
    if defence is None:
        return method
    if not isinstance(defence, Defence):
        raise InputError(f"a Defence is needed, not {type(defence).__name__}")
    if isinstance(method, Method):
        return defend_method(method, defence)
    if not callable(method):
        raise InputError(f"defend takes a Method or a training function, not {type(method)}")
    if not defining(defence, "fit", "predict", "answer") and all(
        p.order >= 0 for p in defence.parts
    ):
        return functools.wraps(method)(functools.partial(_with_settings, method, defence))
    if not takes_one_argument(method):
        return functools.wraps(method)(functools.partial(_on_arrays, method, defence))
    if reason := why_not_in_torch(defence):
        raise InputError(reason)
    return functools.wraps(method)(functools.partial(_on_data, method, defence, call))


def why_not_in_torch(defence: Defence) -> str:
    """Why a torch module cannot be served under it, or nothing if it can."""
    for part in defence.parts:
        is_known = type(part) in _IN_TORCH or isinstance(part, NoisyTraining)
        if not is_known and (defining(part, "predict", "answer") or part.order < 0):
            return f"{as_text(part)} has no form in torch, so it cannot go into a torch module"
    return ""


def why_not_for(data: Any, defence: Defence) -> str:
    """Why a module for a `HeteroData`, or for a list of graphs, cannot be handed back under it."""
    hooks = ["answer", "fit"] if is_graph_list(data) else ["answer"]
    for part in defence.parts if is_hetero(data) or is_graph_list(data) else ():
        if part.order < 0 or defining(part, *hooks):
            return f"{as_text(part)} can go only into a module for one Data"
    return ""


def _with_settings(train: Train, defence: Defence, *data: Any, **named: Any) -> Any:
    """Only its keyword arguments change, so it may be for any task."""

    def shown(features: Any, edges: Any) -> Any:
        """Stands for `train`, whatever its arguments, while the defence sets its keywords."""

    vars(shown)["sources"], method = Sources((train,)), FunctionMethod(shown)
    for part in defence.parts:
        method = part.configure(method)  # type: ignore[assignment]
    model = train(*data, **named | dict(method.keywords))
    return without_caches(model).eval() if is_module(model) else model


def _on_data(train: Train, defence: Defence, call: Call | None, data: Any, **named: Any) -> Any:
    if reason := why_not_for(data, defence):
        raise InputError(reason)
    holder = HeteroNodes(data, member_type(data, None, False)) if is_hetero(data) else None
    if len(splits_of(data[holder.kind] if holder else data)) > 1:
        raise InputError("the masks hold several splits; keep the one to train on")
    graph = holder.graph() if holder else from_pyg(data)
    own = as_training(functools.partial(train, **named), [graph.num_classes], holder or data, call)
    members, validation = graph.parts[:2] if graph.parts else (graph.labels != UNLABELLED, None)
    method, weights = _trained(own, defence, graph, members, validation)
    if not method.traced:
        return _users_model(weights["model"].answer, defence, graph)
    (noisy,) = (part for part in defence.parts if isinstance(part, NoisyTraining))
    scaling = weights.pop(KEY, None)
    answering = _in_torch(defence, graph.num_classes)
    served = torch_serving.smoothed_linear(weights, scaling, NORM, noisy.hops, answering)
    return served.to(data.x.device)


def _on_arrays(
    train: Train, defence: Defence, features: Any, edges: Any, labels: Any, **named: Any
) -> Any:
    weights_of_edges = next((named.pop(name) for name in WEIGHTS if name in named), None)
    members, held_out = np.asarray(labels) != UNLABELLED, named.pop("validation", None)
    validation = None if held_out is None else np.asarray(held_out) != UNLABELLED
    labels = labels if held_out is None else np.maximum(labels, held_out)
    graph = _graph_of(features, edges, labels, weights_of_edges)
    method, weights = _trained(
        functools.partial(train, **named), defence, graph, members, validation
    )
    if not (method.traced or defining(defence, "predict")):
        return _users_model(weights["model"].answer, defence, graph)

    def model(features: np.ndarray, edges: np.ndarray) -> np.ndarray:
        about = _graph_of(features, edges, np.full(len(features), method.classes - 1))
        own = jax.tree.map(
            lambda w: dataclasses.replace(w, graph=about) if isinstance(w, UsersModel) else w,
            weights,
        )
        query, secret = QueryGraph(about.adjacency), Secret.from_entropy()
        job = Querier(about).job(None, method.for_graph(about), own, None, query, secret)
        ((_, padded),) = stream([job])
        return np.asarray(padded)[: len(features)]

    return model


def _graph_of(features: Any, edges: Any, labels: Any, weights: Any = None) -> Graph:
    pairs = np.transpose(edges)
    return Graph(features=features, labels=labels, edges=pairs, directed=True, edge_weights=weights)


def _trained(
    train: Train, defence: Defence, graph: Graph, members: np.ndarray, validation: Any
) -> tuple[Method, Any]:
    """Trains it as `harden` did. Returns the defended method, and its weights."""
    task = NodeClassification(graph)
    method = defend_method(FunctionMethod(train, classes=task.width), defence).for_task(task)
    scaler = Scaler(declared_ranges(graph), INFER) if method.scales_features else None
    held_out = validation if validation is not None and validation.any() else None
    data = TrainingData(graph.features, graph.adjacency, graph.labels, members, held_out, scaler)
    request = Request(None, data, None, Randomness.from_entropy())
    ((_, outcome),) = stream(
        training_jobs(method, [request], lambda own: own, largest_sizes([data]), 1)
    )
    if outcome.diverged:
        raise InputError(f"the training diverged under {as_text(defence)}")
    return method, outcome.weights


def why_not_answerable(model: Any, graph: Graph) -> str:
    """Why no defence of the answers can be put on a user's model, or nothing if one can."""
    query, names = QueryGraph(graph.adjacency), [""] * graph.num_classes
    logits = as_numbers(asked(model, graph, query), "the model's output")
    if logits.shape[1:] != (len(names),) or form_of(logits, names, None, "it").kind != LOGITS:
        return "a defence of the answers needs a model that gives a logit for each class"
    if isinstance(model, DataModel) and is_module(model.given):
        own = asked(model.layers_rows, graph, query).get("")
        is_traced = hasattr(model.given, "recompile")  # a module of torch.fx is saved without hooks
        if is_traced or np.shape(own) != logits.shape or not _are_same_logits(own, logits):
            return "a defence of the answers needs a module whose forward returns just the logits"
    return ""


def _are_same_logits(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether they are the same logits, as before and after a `log_softmax`."""
    return are_alike(*(each - each.mean(axis=1, keepdims=True) for each in (first, second)))


def _users_model(answer: Any, defence: Defence, graph: Graph) -> Any:
    model = answer.given if isinstance(answer, DataModel) else answer
    if is_module(model):  # a cache would hold the edges that the defence gave its training
        without_caches(model).eval()
    if not defining(defence, "answer"):
        return model
    if reason := why_not_answerable(answer, graph) or (
        is_module(model) and why_not_in_torch(defence)
    ):
        raise InputError(reason)
    if is_module(model):
        return torch_serving.with_answers(model, _in_torch(defence, graph.num_classes))

    @functools.wraps(model)
    def defended(*arguments: Any, **named: Any) -> np.ndarray:
        logits = as_numbers(model(*arguments, **named), "the model's output")
        return np.asarray(answers(defence, logits, as_key(Secret.from_entropy().draw_key())))

    return defended


def _in_torch(defence: Defence, classes: int) -> list[torch_serving.TorchAnswer]:
    parts = defining(defence, "answer")
    return [functools.partial(_IN_TORCH[type(part)], part, classes) for part in parts]
