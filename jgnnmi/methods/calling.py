"""What a user's own functions are given: the edges as the user gave them, and what they ask for."""

import inspect
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jgnnmi.data.arcs import arcs_among
from jgnnmi.data.graph import Graph

WEIGHTS = ("weights", "edge_weight", "edge_weights", "edge_attr")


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
    if graph and graph.arcs:
        pairs, weights = arcs_among(graph.arcs, graph.num_nodes, rows, edges)
        edges = np.ascontiguousarray(pairs.T, np.int64)
    if name and (weights is not None or _is_required(function, name)):
        named[name] = weights
    elif weights is not None:
        warnings.warn(
            "your function gets no edge weights, since it has no parameter weights", stacklevel=2
        )
    return function(features, edges, *more, **named)


def _is_required(function: Callable[..., Any], name: str) -> bool:
    return inspect.signature(function).parameters[name].default is inspect.Parameter.empty
