"""What a user's own functions are given: the edges as the user gave them, and what they ask for."""

import functools
import inspect
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jgnnmi.data.arcs import arcs_among
from jgnnmi.data.graph import Graph, as_dense
from jgnnmi.errors import InputError
from jgnnmi.splits.split import QueryGraph, checked_features, checked_mask

WEIGHTS = ("weights", "edge_weight", "edge_weights", "edge_attr")
AFRESH = "train must make a new model, or reset every weight, each time that it is called"
ORIGIN = "_origin"  # the parameter by which our own wrappers ask for an `Origin`


class Origin(NamedTuple):
    """Where a call's nodes and edges stand in the whole graph, with -1 for an edge that is new."""

    nodes: np.ndarray
    edges: np.ndarray
    weights: np.ndarray | None = None


class Sources(NamedTuple):
    """What one of our wrappers of a training is made of, which decides its models.

    Attributes:
        code: The user's training function, and then any other functions of theirs.
        data: The attributes of their `Data`, but for the masks that each training replaces.
    """

    code: tuple[Any, ...]
    data: Any = None


def parameter_among(function: Callable[..., Any], names: Sequence[str]) -> str | None:
    try:
        return next(
            (name for name in inspect.signature(function).parameters if name in names), None
        )
    except (TypeError, ValueError):  # one that is built in has none to show
        return None


def called(
    function: Callable[..., Any],
    graph: Graph | None,
    rows: np.ndarray,
    features: np.ndarray,
    edges: np.ndarray,
    *more: Any,
    **named: Any,
) -> Any:
    """`edges` go both ways between places in `rows`, which are nodes of `graph`."""
    weights, name = None, parameter_among(function, WEIGHTS)
    sources = np.full(edges.shape[1], -1)
    if graph and graph.arcs:
        (pairs, weights), sources = arcs_among(graph.arcs, graph.num_nodes, rows, edges)
        edges = np.ascontiguousarray(pairs.T, np.int64)
    if parameter_among(function, [ORIGIN]):
        named[ORIGIN] = Origin(rows, sources, weights)
    elif name and (weights is not None or _is_required(function, name)):
        named[name] = weights
    elif weights is not None:
        _refuse_unfilled(function, 2 + len(more), named)
        warnings.warn(
            "your function gets no edge weights, since it has no parameter weights", stacklevel=2
        )
    return function(features, edges, *more, **named)


def asked(function: Callable[..., Any], graph: Graph, query: QueryGraph) -> Any:
    """Calls a function of features and edges on a query about the whole graph."""
    features = checked_features(query, graph)
    if features is None:
        features = np.array(as_dense(graph.features))
    if query.kept_features is not None:
        features *= checked_mask(query.kept_features, graph)
    edges = np.array(query.adjacency.nonzero(), np.int64)
    return called(function, graph, np.arange(len(features)), features, edges)


def with_pairs(model: Any, task: Any) -> Any:
    """A link predictor with a parameter `pairs` gets the task's, of shape (2, pairs), to score."""
    if not (hasattr(task, "pairs") and callable(model) and parameter_among(model, ["pairs"])):
        return model
    return functools.partial(model, pairs=np.array(task.pairs.T, np.int64))


def are_alike(answer: np.ndarray, other: np.ndarray) -> bool:
    """But for rounding, which on a GPU differs from call to call."""
    return bool(np.allclose(answer, other, rtol=1e-4, atol=1e-4 * np.abs(answer).max(initial=0)))


def _refuse_unfilled(function: Callable[..., Any], positional: int, named: dict[str, Any]) -> None:
    """A parameter that is left at None may be where the user passes the weights."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[positional:]
    except (TypeError, ValueError):
        return
    for parameter in parameters:
        if parameter.default is None and parameter.name not in (*named, "seed"):
            raise InputError(
                f"the edges have weights, and your function's {parameter.name} may be meant for "
                "them; name it weights to get them, or else remove it"
            )


def _is_required(function: Callable[..., Any], name: str) -> bool:
    return inspect.signature(function).parameters[name].default is inspect.Parameter.empty
