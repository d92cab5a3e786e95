"""Attacks with a closed form: an example's loss or signal, alone or against the shadows'."""

import dataclasses

import numpy as np
import scipy.special

from jgnnmi.attacks.protocol import Attack, Knowledge, Outputs, Scorer
from jgnnmi.attacks.shadow_statistics import Gaussians, shadow_logits, shadow_members


@dataclasses.dataclass(frozen=True)
class LossAttack(Attack):
    """`loss`: a low loss says member (Yeom et al. 2018)."""

    def prepare(self, knowledge: Knowledge) -> Scorer:
        return lambda outputs: -knowledge.task.loss(outputs.logits)


@dataclasses.dataclass(frozen=True)
class LiRA(Attack):
    """`lira`: the likelihood ratio of Carlini et al. 2022, with shrunk variances."""

    fewest_shadows = 2

    def prepare(self, knowledge: Knowledge) -> Scorer:
        gaussians = shadow_gaussians(knowledge)
        return lambda outputs: gaussians.log_ratio(knowledge.task.signal(outputs.logits))


@dataclasses.dataclass(frozen=True)
class OfflineLiRA(Attack):
    """`lira_offline`: LiRA against only the shadows that did not have the example."""

    fewest_shadows = 2

    def prepare(self, knowledge: Knowledge) -> Scorer:
        gaussians = shadow_gaussians(knowledge)

        def score(outputs: Outputs) -> np.ndarray:
            excess = knowledge.task.signal(outputs.logits) - gaussians.mean_out
            return scipy.special.log_ndtr(excess / np.sqrt(gaussians.variance_out))

        return score


@dataclasses.dataclass(frozen=True)
class BASE(Attack):
    """`base`: the confidence over the shadows' mean (Lassila et al., arXiv 2505.24089)."""

    fewest_shadows = 1

    def prepare(self, knowledge: Knowledge) -> Scorer:
        loss = knowledge.task.loss
        usual = log_mean_exp([-loss(logits) for logits in shadow_logits(knowledge.shadows)])
        return lambda outputs: -loss(outputs.logits) - usual


class RMIA(BASE):
    """`rmia`: Zarifzadeh et al. 2024, at gamma = 1, with the scored examples as the population."""

    def prepare(self, knowledge: Knowledge) -> Scorer:
        log_ratios = super().prepare(knowledge)

        def score(outputs: Outputs) -> np.ndarray:
            ratios = log_ratios(outputs)
            population = np.sort(ratios[knowledge.labels >= 0])
            return np.searchsorted(population, ratios) / len(population)

        return score


def shadow_gaussians(knowledge: Knowledge) -> Gaussians:
    labels, shadows = knowledge.labels, knowledge.shadows
    signals = np.stack([knowledge.task.signal(logits) for logits in shadow_logits(shadows)])
    return Gaussians.fit(signals, shadow_members(shadows), labels >= 0)


def log_mean_exp(rows: list[np.ndarray]) -> np.ndarray:
    """Over the rows. Values that differ from zero by less than 1e-16 keep their order."""
    peak = np.max(rows, axis=0)
    return peak + np.log1p(np.mean(np.expm1(rows - peak), axis=0))
