"""A method's training and its query, as functions of the raw arrays that the host prepares."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import sequential_vmap

from jgnnmi.devices import accelerated
from jgnnmi.errors import InputError
from jgnnmi.keys import as_key
from jgnnmi.methods.feature_scaler import KEY, scaled, with_scaling
from jgnnmi.methods.protocol import Fitted, Method, Query, Training
from jgnnmi.nn.segments import gathered
from jgnnmi.nn.sparse import NudgedRow, PickedRows, SparseMatrix, keep_columns, scale_row
from jgnnmi.training.resident import Resident

_WORTH_PICKING_LATE = 1 / 4  # of a matrix's rows; for fewer, a copy costs less than the product


class Outcome(NamedTuple):
    """`logits`, on the training graph, are those that the guarantee's first release pays for."""

    weights: Any
    loss_diverged: Any
    logits: Any

    @property
    def diverged(self) -> bool:
        """Weights that have stayed on an accelerator were judged there."""
        leaves = jax.tree.leaves(self.weights)
        arrays = (leaf for leaf in leaves if not (callable(leaf) or isinstance(leaf, Resident)))
        return bool(np.asarray(self.loss_diverged)) or not all(np.isfinite(a).all() for a in arrays)


def training_and_first_query(method: Method, parts: dict[str, Any]) -> tuple[Training, Query]:
    """Together they are one release, so each mechanism goes to only one of them."""
    graph = parts["edges"]._replace(nodes=_own_features(method, parts))
    fit_key, query_key = jax.random.split(as_key(parts["secret_key"]))
    early, late = (
        {k: m for k, m in parts["mechanisms"].items() if getattr(m, "in_training", True) == when}
        for when in (True, False)
    )
    run = Training(
        as_key(parts["init_key"]), fit_key, early, graph, parts["train"], parts["validation"]
    )
    if "deletion" in parts:
        keys = jax.random.split(jax.random.fold_in(run.init_key, 1), len(parts["deletion"]))
        whole = {name: part for name, part in parts.items() if name != "deletion"}
        later = (training_and_first_query(method, whole | own)[0] for own in parts["deletion"])
        runs = (each._replace(init_key=key) for each, key in zip(later, keys, strict=True))
        run = run._replace(deletion=tuple(runs))
    return run, Query(query_key, late, graph, run.train.labels if method.reads_labels else None)


def _own_features(method: Method, parts: dict[str, Any]) -> Any:
    """`rows`, if any, are the run's among features that all runs share."""
    features, rows, scaling = parts["features"], parts["rows"], parts["scaling"]
    if rows is None:
        return scaled(features, scaling)
    most = len(rows) >= _WORTH_PICKING_LATE * features.shape[0]
    late = accelerated() and most and scaling is None and not method.dense_features
    if late or isinstance(features, SparseMatrix):
        return PickedRows(scaled(features, scaling), rows)
    return scaled(gathered(features, rows), scaling)


def fit(method: Method, own: dict[str, Any], common: dict[str, Any]) -> Outcome:
    """Trains on a run's own arrays and on those that it has in common with other runs."""
    parts = own | common
    run, query = training_and_first_query(method, parts)
    with _withholding(query.mechanisms, "it is not in_training"):
        fitted = method.fit(run)
    if not (isinstance(fitted, Fitted) and isinstance(fitted.weights, dict)):
        raise InputError("fit must return a Fitted, whose weights are nested dicts of arrays")
    weights, diverged, cache = fitted
    if KEY in weights:
        raise InputError(f"the key {KEY} of a model's weights is kept for its feature scaling")
    if accelerated() and method.traced:  # a CPU would compile a tenth longer for this
        finite = [jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(weights)]
        diverged |= ~jnp.array(finite).all()
    logits = None
    if run.validation is not None:
        why = "fit has spent it on this graph; return what it gave as the cache, and use that"
        with _withholding(run.mechanisms, why):
            logits = _logits(method, weights, query, cache)
    return Outcome(with_scaling(weights, parts["scaling"]), diverged, logits)


def predict(method: Method, query: Query, weights: Any, features: Any) -> jax.Array:
    """The query's graph has no features. In their place it may have a mask of those to keep."""
    weights, kept = dict(weights), query.graph.nodes
    features = features if kept is None else keep_columns(features, kept)
    graph = query.graph._replace(nodes=scaled(features, weights.pop(KEY, None)))
    query = query._replace(secret_key=as_key(query.secret_key), graph=graph)
    return _logits(method, weights, query)


def predict_with_own_weights(method: Method, inputs: tuple[Query, Any], features: Any) -> jax.Array:
    """Takes the weights among a run's own inputs, so that one vmap can hold several models."""
    return predict(method, *inputs, features)


def predict_nudged(
    method: Method, inputs: Any, weights: Any, features: Any, edges: Any, nodes: Any
) -> Any:
    """Some nodes' logits, with one node's features multiplied. A query may leave its edges out."""

    def answer(query: Query, node: Any, factor: Any) -> jax.Array:
        query = query if query.graph else query._replace(graph=edges)
        early = method.dense_features or KEY in weights  # scaling is not linear
        nudged = (scale_row if early else NudgedRow)(features, node, factor)
        return predict(method, query, weights, nudged)[nodes]

    # A CPU takes a chunk in turn, in one set of buffers, and does its common work once.
    in_turn = method.traced and not accelerated()
    return (sequential_vmap(answer) if in_turn else answer)(*inputs)


def _logits(method: Method, weights: Any, query: Query, cache: Any = None) -> Any:
    # Attacks read small differences between logits, which lower precision would round away.
    exact = jax.default_matmul_precision("highest") if accelerated() else contextlib.nullcontext()
    with exact:
        logits = method.predict(weights, query, cache)
    shape, due = getattr(logits, "shape", ()), (query.graph.nodes.shape[0], method.classes)
    if shape != due and (method.classes or len(shape) != 2):  # a task may allow any width
        raise InputError(f"predict must return logits of shape (nodes, {method.classes})")
    return logits


@contextlib.contextmanager
def _withholding(withheld: dict[str, Any], why: str) -> Iterator[None]:
    """Explains the `KeyError` of a method that asks for a mechanism which it was not given."""
    try:
        yield
    except KeyError as error:
        if error.args and error.args[0] in withheld:
            raise InputError(f"the mechanism {error} cannot be run here, since {why}") from error
        raise
