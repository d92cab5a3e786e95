"""An attack without shadows: how much better a model does on a node than the others predict.

A trained model's logits are close to a sum of kernels around its members. A regression of those
logits on the features, without one node, therefore misses that node's own term.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import scipy.sparse
from jaxtyping import Array, Float, Int
from scipy.sparse.linalg import aslinearoperator

from jgnnmi.attacks.protocol import Attack, BatchScorer, Knowledge, Outputs, Scorer, without_edges
from jgnnmi.attacks.ridge import (
    Ridge,
    TracedRidge,
    built_once,
    ridge_weights,
    weighted_rows,
    with_intercept,
)
from jgnnmi.data.graph import Features
from jgnnmi.errors import InputError
from jgnnmi.metrics.posteriors import log_odds
from jgnnmi.splits.split import QueryGraph
from jgnnmi.tasks import RowTask
from jgnnmi.tasks.outliers import tamed

_POWER, _RIDGE, _UNSMOOTHING_RIDGE = -0.2, 1.0, 0.003
_PULL_WEIGHT = 0.6


def feature_ridge(features: Features) -> Ridge:
    return Ridge(_regressors(features), _RIDGE)


@dataclasses.dataclass(frozen=True)
class LeaveOneOut(Attack):
    """`leave_one_out`: a node's logits against their fit from all the other nodes' features.

    It asks the model once, without edges. Where it cannot ask, it estimates that answer. Calling
    it is pure.
    """

    needs_task = RowTask

    @functools.partial(jax.jit, static_argnums=0)
    def __call__(
        self,
        logits: Float[Array, "nodes classes"],
        labels: Int[Array, "nodes"],
        features: Float[Array, "nodes features"],
    ) -> Float[Array, "nodes"]:
        """Each node's score, from the model's logits on the query graph `no_graph`.

        It factors a square matrix with a row for each node or each feature, whichever are fewer.
        A `vmap` over the logits does that once.
        """
        if not isinstance(features, jax.Array) or not len(logits) == len(labels) == len(features):
            raise InputError("logits, labels and dense features must each have a row a node")
        with jax.default_matmul_precision("highest"):
            ridge = TracedRidge(_regressors(features), _RIDGE)
            targets = jax.nn.one_hot(labels, logits.shape[1])
            pull, logits = (
                rows - rows.mean(axis=1, keepdims=True)
                for rows in (ridge.left_out_residuals(targets), logits)
            )
            signal = functools.partial(log_odds, labels=labels)
            return _scores(tamed(logits), ridge, signal, targets, pull, labels >= 0)

    def prepare(self, knowledge: Knowledge) -> Scorer:
        score = LeftOut(knowledge)

        def each(models: Sequence[Outputs]) -> list[np.ndarray]:
            return [
                score(score.alone(*pair))
                for pair in zip(models, without_edges(models), strict=True)
            ]

        return BatchScorer(each)


class LeftOut:
    """The attack's score, from a model's logits without edges. It is a signal of other attacks."""

    def __init__(self, knowledge: Knowledge) -> None:
        self._ridge, self._task = built_once(knowledge, feature_ridge), knowledge.task
        self._targets, self._labelled = self._task.targets, knowledge.labels >= 0
        self._pull = self._task.centred(self._ridge.left_out_residuals(self._targets))

    def alone(self, outputs: Outputs, logits: np.ndarray) -> np.ndarray:
        """What `without_edges` gave; or an estimate of it, for a model that cannot be queried."""
        logits = self._task.tamed(self._task.centred(logits))
        if outputs.ask is None and outputs.graph.adjacency.nnz:
            return _unsmoothed(logits, outputs.graph, self._ridge)
        return logits

    def __call__(self, alone: np.ndarray) -> np.ndarray:
        signal = self._task.signal
        return _scores(alone, self._ridge, signal, self._targets, self._pull, self._labelled)


def _regressors(features: Any) -> Any:
    return with_intercept(weighted_rows(features, _POWER))


def _scores(logits: Any, ridge: Any, signal: Any, targets: Any, pull: Any, labelled: Any) -> Any:
    """`pull` is what no other node teaches of a node's label. Training on it moves it that way."""

    def standardised(scores: Any) -> Any:
        spread = scores.std(where=labelled)
        return scores / (spread + (spread == 0))

    own_part = ridge.left_out_residuals(logits)
    in_odds = signal(logits) - signal(logits - own_part)
    own_part = own_part[:, : targets.shape[1]]  # a model may have a column that no label uses
    in_logit = (own_part * targets).sum(axis=1)
    # The root gives every node's residual the same variance.
    toward_label = (in_odds + in_logit) * ridge.residual_shares**0.5
    return standardised(toward_label) + _PULL_WEIGHT * standardised((own_part * pull).sum(axis=1))


def _unsmoothed(logits: np.ndarray, graph: QueryGraph, ridge: Ridge) -> np.ndarray:
    """The answer without edges of the linear two-hop model that best gives these logits."""
    scale = scipy.sparse.diags_array((1.0 + graph.degrees) ** -0.5)
    hop = aslinearoperator(scale @ (graph.adjacency + scipy.sparse.eye_array(len(logits))) @ scale)
    smoothed = hop @ hop @ aslinearoperator(ridge.rows)
    return ridge.rows @ ridge_weights(smoothed, logits, _UNSMOOTHING_RIDGE)
