"""What an attacker who has a model's weights can read, for our models and for torch modules."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from flax.traverse_util import flatten_dict

from jgnnmi.adapters.pyg_model import DataModel
from jgnnmi.adapters.user_functions import asked
from jgnnmi.attacks.protocol import Arrays, Internals, Outputs
from jgnnmi.data.graph import Graph
from jgnnmi.errors import InputError
from jgnnmi.methods.feature_scaler import KEY
from jgnnmi.methods.functions import UsersModel
from jgnnmi.methods.trained_model import TrainedModel
from jgnnmi.splits.split import QueryGraph


def of_module(model: DataModel, graph: Graph, outputs: Callable[[], Outputs]) -> Internals:
    def gradients(query: QueryGraph, slopes: np.ndarray) -> Arrays:
        return dict(asked(functools.partial(model.gradients, slopes), graph, query))

    hidden_rows = functools.partial(asked, model.hidden_rows, graph)
    return Internals(outputs, model.parameters, hidden_rows, gradients)


def of_trained(model: TrainedModel, outputs: Callable[[], Outputs]) -> Internals:
    """`model` has no defence of its answers."""
    own = model.weights.get("model")
    if model.method.traced:
        parts = (
            functools.partial(each, model) for each in (parameters_of, _hidden_rows, _gradients)
        )
        return Internals(outputs, *parts)
    if isinstance(own, UsersModel) and isinstance(own.answer, DataModel):
        return of_module(own.answer, model.querier.graph, outputs)
    return Internals(outputs, functools.partial(parameters_of, model), _out_of_reach, _out_of_reach)


def parameters_of(model: TrainedModel) -> dict[str, np.ndarray]:
    found: dict[str, np.ndarray] = {}
    for name, leaf in _named({k: v for k, v in model.weights.items() if k != KEY}).items():
        if isinstance(leaf, UsersModel) and isinstance(leaf.answer, DataModel):
            found |= leaf.answer.parameters()
        elif not callable(leaf):
            found[name] = np.asarray(leaf)
    return found


def _named(weights: Any) -> dict[str, Any]:
    return {"/".join(map(str, path)): leaf for path, leaf in flatten_dict(weights).items()}


def _hidden_rows(model: TrainedModel, query: QueryGraph) -> Arrays:
    nodes, found = model.querier.graph.num_nodes, {}

    def record(call: Any, arguments: Any, options: Any, context: Any) -> Any:
        result = call(*arguments, **options)
        rows = getattr(result, "nodes", result)
        is_known = isinstance(rows, jax.Array) and not isinstance(rows, jax.core.Tracer)
        if is_known and context.module.path and rows.shape[:1] == (nodes + 1,):
            found["/".join(context.module.path)] = np.asarray(rows)[:nodes]
        return result

    with nn.intercept_methods(record):
        _logits(model, query)(_arrays(model))
    return found


def _gradients(model: TrainedModel, query: QueryGraph, slopes: np.ndarray) -> Arrays:
    if np.shape(slopes) != (due := (model.querier.graph.num_nodes, model.method.classes)):
        raise InputError(f"slopes must have the shape of the logits, {due}")
    logits = _logits(model, query)
    found = jax.grad(lambda at: (logits(at)[:-1] * slopes).sum(), allow_int=True)(_arrays(model))
    return parameters_of(dataclasses.replace(model, weights=found))


def _arrays(model: TrainedModel) -> Any:
    return jax.tree.map(np.asarray, model.weights)


def _logits(model: TrainedModel, query: QueryGraph) -> Callable[[Any], jax.Array]:
    """As a function of the weights."""
    job = model.job_with(None, query, model.secret(query))
    return lambda weights: job.run(jax.device_put(job.inputs), weights, job.shared[1])


def _out_of_reach(*_: Any) -> Arrays:
    raise InputError("only our own models and torch modules show their hidden rows and gradients")
