"""Attacks with a closed form: an example's loss or signal, alone or against the shadows'.

Their scorers run on the host in float64, and take traced outputs too.
"""

import dataclasses
import functools
from typing import Any

import jax
import jax.scipy.special
import numpy as np
import scipy.special
from jaxtyping import Array, Bool, Float, Int

from jgnnmi.attacks.protocol import Attack, Knowledge, Outputs, Scorer
from jgnnmi.attacks.shadow_statistics import Gaussians, shadow_logits, shadow_members
from jgnnmi.errors import InputError
from jgnnmi.metrics.posteriors import arrays_for, log_confidence, log_odds
from jgnnmi.options import is_traced

Logits = Float[Array, "nodes classes"]
Labels = Int[Array, "nodes"]
ShadowLogits = Float[Array, "shadows nodes classes"]
Scores = Float[Array, "nodes"]


@dataclasses.dataclass(frozen=True)
class LossAttack(Attack):
    """`loss`: a low loss says member (Yeom et al. 2018)."""

    def prepare(self, knowledge: Knowledge) -> Scorer:
        return lambda outputs: -knowledge.task.loss(outputs.logits)


class _AgainstGaussians(Attack):
    fewest_shadows = 2

    def __call__(
        self,
        logits: Logits,
        labels: Labels,
        shadow_logits: ShadowLogits,
        shadow_members: Bool[Array, "shadows nodes"],
    ) -> Scores:
        """Each node's score, as a pure function of the target's logits and the shadows'."""
        _check_shapes(logits, labels, shadow_logits)
        if shadow_members.dtype != bool or shadow_members.shape != shadow_logits.shape[:2]:
            raise InputError("shadow_members must be a Boolean mask of the nodes for each shadow")
        self._check_members(shadow_members)
        return self._traced(logits, labels, shadow_logits, shadow_members)

    def prepare(self, knowledge: Knowledge) -> Scorer:
        self._check_members(shadow_members(knowledge.shadows))
        gaussians = shadow_gaussians(knowledge)
        return lambda outputs: self._score(gaussians, knowledge.task.signal(outputs.logits))

    @functools.partial(jax.jit, static_argnums=0)
    def _traced(self, logits: Array, labels: Array, shadows: Array, members: Array) -> Scores:
        gaussians = Gaussians.fit(log_odds(shadows, labels), members, labels >= 0)
        scores = self._score(gaussians, log_odds(logits, labels))
        return jax.numpy.where((members != members[0]).any(), scores, np.nan)

    def _check_members(self, members: Any) -> None:
        """With less, every score would be the same, which reads as if nothing leaked."""
        if len(members) < 2 or not (is_traced(members) or (members != members[0]).any()):
            raise InputError("LiRA needs at least 2 shadows, and their members must differ")

    def _score(self, gaussians: Gaussians, signal: Any) -> Any:
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class LiRA(_AgainstGaussians):
    """`lira`: the likelihood ratio of Carlini et al. 2022, with shrunk variances.

    Calling it is pure.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> members, labels = rng.random((9, 200)) < 0.5, np.zeros(200, int)
        >>> logits = rng.normal(size=(9, 200, 2)) + members[..., None] * [4, 0]
        >>> scores = LiRA()(logits[0], labels, logits[1:], members[1:])
        >>> bool(jgnnmi.metrics.auc(scores, members[0]) > 0.9)
        True
    """

    def _score(self, gaussians: Gaussians, signal: Any) -> Any:
        return gaussians.log_ratio(signal)


@dataclasses.dataclass(frozen=True)
class OfflineLiRA(_AgainstGaussians):
    """`lira_offline`: LiRA against only the shadows that did not have the example."""

    def _score(self, gaussians: Gaussians, signal: Any) -> Any:
        special: Any = jax.scipy.special if is_traced(signal) else scipy.special
        return special.log_ndtr((signal - gaussians.mean_out) / gaussians.variance_out**0.5)


@dataclasses.dataclass(frozen=True)
class BASE(Attack):
    """`base`: the confidence over the shadows' mean (Lassila et al., arXiv 2505.24089).

    Calling it is pure.
    """

    fewest_shadows = 1

    @functools.partial(jax.jit, static_argnums=0)
    def __call__(self, logits: Logits, labels: Labels, shadow_logits: ShadowLogits) -> Scores:
        """Each node's score, as a pure function of the target's logits and the shadows'."""
        _check_shapes(logits, labels, shadow_logits)
        usual = log_mean_exp(log_confidence(shadow_logits, labels))
        return self._score(log_confidence(logits, labels) - usual, labels)

    def prepare(self, knowledge: Knowledge) -> Scorer:
        loss = knowledge.task.loss
        usual = log_mean_exp([-loss(logits) for logits in shadow_logits(knowledge.shadows)])

        def score(outputs: Outputs) -> np.ndarray:
            return self._score(-loss(outputs.logits) - usual, knowledge.labels)

        return score

    def _score(self, log_ratios: Any, labels: Any) -> Any:
        return log_ratios


class RMIA(BASE):
    """`rmia`: Zarifzadeh et al. 2024, at gamma = 1, with the scored examples as the population."""

    def _score(self, log_ratios: Any, labels: Any) -> Any:
        arrays = arrays_for(log_ratios)
        known = ~arrays.isnan(log_ratios)
        population = arrays.sort(arrays.where(known & (labels >= 0), log_ratios, np.inf))
        ranks = arrays.searchsorted(population, log_ratios) / (labels >= 0).sum()
        return arrays.where(known, ranks, np.nan)


def shadow_gaussians(knowledge: Knowledge) -> Gaussians:
    labels, shadows = knowledge.labels, knowledge.shadows
    signals = np.stack([knowledge.task.signal(logits) for logits in shadow_logits(shadows)])
    return Gaussians.fit(signals, shadow_members(shadows), labels >= 0)


def log_mean_exp(rows: Any) -> Any:
    """Over the rows. Values that differ from zero by less than 1e-16 keep their order."""
    arrays = arrays_for(rows)
    peak = arrays.max(rows, axis=0)
    return peak + arrays.log1p(arrays.mean(arrays.expm1(rows - peak), axis=0))


def _check_shapes(logits: Any, labels: Any, shadows: Any) -> None:
    if shadows.shape[1:] != logits.shape or labels.shape != logits.shape[:1] or not len(shadows):
        raise InputError(
            f"logits of shape {logits.shape} need a label for each row, and shadows' logits of "
            f"that shape along a first axis; they are {labels.shape} and {shadows.shape}"
        )
