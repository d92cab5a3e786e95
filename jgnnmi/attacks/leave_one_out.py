"""An attack without shadows: how much better a model does on a node than the others predict.

A trained model's logits are close to a sum of kernels around its members. A regression of those
logits on the features, without one node, therefore misses that node's own term.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import aslinearoperator

from jgnnmi.attacks.protocol import Attack, BatchScorer, Knowledge, Outputs, Scorer, without_edges
from jgnnmi.attacks.ridge import Ridge, built_once, ridge_weights, weighted_rows, with_intercept
from jgnnmi.attacks.shadow_statistics import tamed
from jgnnmi.data.graph import Features
from jgnnmi.splits.split import QueryGraph
from jgnnmi.tasks import NodeTask

_POWER, _RIDGE, _UNSMOOTHING_RIDGE = -0.2, 1.0, 0.003
_PULL_WEIGHT = 0.6


def feature_ridge(features: Features) -> Ridge:
    return Ridge(with_intercept(weighted_rows(features, _POWER)), _RIDGE)


@dataclasses.dataclass(frozen=True)
class LeaveOneOut(Attack):
    """`leave_one_out`: a node's logits against their fit from all the other nodes' features.

    It asks the model once, without edges. Where it cannot ask, it estimates that answer.
    """

    needs_task = NodeTask

    def prepare(self, knowledge: Knowledge) -> Scorer:
        ridge, labels = built_once(knowledge, feature_ridge), knowledge.labels
        task, targets = knowledge.task, knowledge.task.targets
        # Training on a node moves its logits toward what no other node teaches of its label.
        pull = task.centred(ridge.left_out_residuals(targets))

        def standardised(scores: np.ndarray) -> np.ndarray:
            return scores / (scores[labels >= 0].std() or 1)

        def score(outputs: Outputs, logits: np.ndarray) -> np.ndarray:
            logits = tamed(task.centred(logits))
            if outputs.ask is None and outputs.graph.adjacency.nnz:
                logits = _unsmoothed(logits, outputs.graph, ridge)
            own_part = ridge.left_out_residuals(logits)
            in_odds = task.signal(logits) - task.signal(logits - own_part)
            own_part = own_part[:, : task.width]  # a model may have a column that no label uses
            in_logit = np.sum(own_part * targets, axis=1)
            # The root gives every node's residual the same variance.
            toward_label = (in_odds + in_logit) * np.sqrt(ridge.residual_shares)
            along_pull = np.sum(own_part * pull, axis=1)
            return standardised(toward_label) + _PULL_WEIGHT * standardised(along_pull)

        def each(models: Sequence[Outputs]) -> list[np.ndarray]:
            return list(map(score, models, without_edges(models)))

        return BatchScorer(each)


def _unsmoothed(logits: np.ndarray, graph: QueryGraph, ridge: Ridge) -> np.ndarray:
    """The answer without edges of the linear two-hop model that best gives these logits."""
    scale = scipy.sparse.diags_array((1.0 + graph.degrees) ** -0.5)
    hop = aslinearoperator(scale @ (graph.adjacency + scipy.sparse.eye_array(len(logits))) @ scale)
    smoothed = hop @ hop @ aslinearoperator(ridge.rows)
    return ridge.rows @ ridge_weights(smoothed, logits, _UNSMOOTHING_RIDGE)
