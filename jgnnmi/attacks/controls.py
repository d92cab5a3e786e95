"""What can be had without the target, and the learner that measures what the target adds."""

import functools

import numpy as np

from jgnnmi.attacks.calibrated import shadow_gaussians
from jgnnmi.attacks.leave_one_out import feature_ridge
from jgnnmi.attacks.protocol import Evidence, SupervisedAttack
from jgnnmi.attacks.ridge import built_once
from jgnnmi.attacks.trees import fit_trees
from jgnnmi.data.graph import as_dense
from jgnnmi.metrics.roc import roc_auc
from jgnnmi.tasks import GraphClassification, LinkPrediction, RowTask

_FOLDS, _MOST_RAW_FEATURES = 5, 64


class Control(SupervisedAttack):
    """Scores without the target. The known examples show whether a higher value says "member"."""

    is_control = True

    def values(self, case: Evidence) -> np.ndarray:
        raise NotImplementedError

    def score(self, evidence: Evidence) -> np.ndarray:
        values = self.values(evidence).astype(float)
        rising = roc_auc(values[evidence.known], evidence.known_membership) >= 0.5
        return values if rising else -values


class Degree(Control):
    def values(self, case: Evidence) -> np.ndarray:
        return case.knowledge.task.degrees(case.outputs.graph)


class Popularity(Degree):
    """How many edges the two ends of an edge have."""

    needs_task = LinkPrediction


class Size(Degree):
    """How many nodes a graph has."""

    needs_task = GraphClassification


class Prior(Control):
    def values(self, case: Evidence) -> np.ndarray:
        return case.knowledge.chances()


class Label(Control):
    """The share of members among the known nodes of a node's class."""

    def values(self, case: Evidence) -> np.ndarray:
        _, classes = np.unique(case.knowledge.labels, return_inverse=True)
        members, known = (
            np.bincount(classes[case.known], weights, classes.max() + 1)
            for weights in (case.known_membership, None)
        )
        return ((members + case.known_membership.mean()) / (known + 1))[classes]


class FeatureControl(Control):
    """Boosted trees that tell the known members from the others by features and labels alone.

    They see a linear guess at membership, how well a node's features suit its label, how unusual
    and how large its row is, and the features themselves if those are few.
    """

    needs_task = RowTask

    def values(self, case: Evidence) -> np.ndarray:
        ridge, labels = built_once(case.knowledge, feature_ridge), case.knowledge.labels
        task = case.knowledge.task
        suits = task.signal(task.targets - ridge.left_out_residuals(task.targets))

        # A known node gets the guess of a fit that lacks it, or the trees would overrate it.
        folds, signs = np.arange(len(labels)) % _FOLDS, np.zeros(len(labels))
        signs[case.known] = case.known_membership - case.known_membership.mean()
        taught = signs[:, None] * (folds[:, None] != np.arange(_FOLDS))
        guesses = (taught - ridge.residuals(taught))[np.arange(len(labels)), folds]

        features = case.knowledge.features
        sizes = [(features != 0).sum(axis=1), abs(features).sum(axis=1)]
        rows = np.column_stack([guesses, suits, ridge.residual_shares, labels, *sizes])
        if features.shape[1] <= _MOST_RAW_FEATURES:
            rows = np.hstack([rows, as_dense(features)])
        return fit_trees(rows[case.known], case.known_membership, count=40, depth=3, seed=0)(rows)


class ControlsAndOutputs(SupervisedAttack):
    """Boosted trees on the controls and a model's outputs, trained on the known nodes.

    It is trained anew for a blind model. One that had learnt to trust a real target's outputs
    would do worse on noise than the controls alone, and so flatter the target. So would a small
    network, which finds less in the controls than the trees do.
    """

    fewest_shadows = 2

    def __init__(self) -> None:
        self._gaussians_of = functools.lru_cache(4)(shadow_gaussians)

    def score(self, evidence: Evidence) -> np.ndarray:
        knowledge, usual = evidence.knowledge, self._gaussians_of(evidence.knowledge)
        phi = knowledge.task.signal(evidence.outputs.logits)
        degrees = knowledge.task.degrees(evidence.outputs.graph)
        controls = [degrees, knowledge.chances(), knowledge.labels]
        rows = np.column_stack(
            [*controls, phi, phi - usual.mean_in, phi - usual.mean_out, usual.log_ratio(phi)]
        )
        known = rows[evidence.known]
        return fit_trees(known, evidence.known_membership, count=40, depth=3, seed=0)(rows)
