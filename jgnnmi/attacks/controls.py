"""What can be had without the target, and the learner that measures what the target adds."""

import functools
from collections.abc import Iterable, Iterator

import numpy as np

from jgnnmi.attacks.calibrated import fitted_log_odds
from jgnnmi.attacks.protocol import Evidence, ToldAttack
from jgnnmi.attacks.signals import log_odds
from jgnnmi.attacks.trees import fit_trees
from jgnnmi.metrics.roc import roc_auc


class _Control(ToldAttack):
    """One number a node. It learns from the known nodes whether more or less says "member"."""

    is_control = True

    def values(self, case: Evidence) -> np.ndarray:
        raise NotImplementedError

    def score(self, cases: Iterable[Evidence]) -> Iterator[np.ndarray]:
        for case in cases:
            values = self.values(case).astype(float)
            rising = roc_auc(values[case.known], case.known_membership) >= 0.5
            yield values if rising else -values


class Degree(_Control):
    def values(self, case: Evidence) -> np.ndarray:
        return case.outputs.graph.degrees


class Prior(_Control):
    def values(self, case: Evidence) -> np.ndarray:
        return case.knowledge.prior()


class Label(_Control):
    """The share of members among the known nodes of a node's class."""

    def values(self, case: Evidence) -> np.ndarray:
        _, classes = np.unique(case.knowledge.labels, return_inverse=True)
        members, known = (
            np.bincount(classes[case.known], weights, classes.max() + 1)
            for weights in (case.known_membership, None)
        )
        return ((members + case.known_membership.mean()) / (known + 1))[classes]


class ControlsAndOutputs(ToldAttack):
    """Boosted trees on the controls and a model's outputs, trained on the known nodes.

    It is trained anew for a blind model. One that had learnt to trust a real target's outputs
    would do worse on noise than the controls alone, and so flatter the target.
    """

    fewest_shadows = 2

    def score(self, cases: Iterable[Evidence]) -> Iterator[np.ndarray]:
        gaussians_of = functools.lru_cache(4)(fitted_log_odds)
        for case in cases:
            knowledge, usual = case.knowledge, gaussians_of(case.knowledge)
            phi = log_odds(case.outputs.logits, knowledge.labels)
            controls = [case.outputs.graph.degrees, knowledge.prior(), knowledge.labels]
            rows = np.column_stack(
                [*controls, phi, phi - usual.mean_in, phi - usual.mean_out, usual.log_ratio(phi)]
            )
            trees = fit_trees(rows[case.known], case.known_membership, count=40, depth=3, seed=0)
            yield trees(rows)
