"""Defences that change only what a model answers.

What an answer withholds is filled in as a good attacker would, from what it tells.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jaxtyping import Array

from jgnnmi.defences.protocol import Defence
from jgnnmi.options import option, positive, whole
from jgnnmi.tasks import Classification, RowTask

SURE = 5.0  # the logit of the one class that is told


@dataclasses.dataclass(frozen=True)
class LabelOnly(Defence):
    """`label_only`: answers with the likeliest class and nothing else."""

    needs_task = Classification
    attacks = ("label_only",)

    def answer(self, logits: Array, key: Array) -> Array:
        return SURE * jax.nn.one_hot(jnp.argmax(logits), len(logits), dtype=logits.dtype)

    def probabilities(self, answers: np.ndarray) -> np.ndarray:
        return answers / SURE


@dataclasses.dataclass(frozen=True)
class TopK(Defence):
    """`top_k`: answers with the probabilities of the `k` likeliest classes."""

    k: int = option(2, whole(1), "classes told")

    needs_task = Classification
    attacks = ("label_only",)

    def answer(self, logits: Array, key: Array) -> Array:
        if self.k >= len(logits):
            return jax.nn.log_softmax(logits)
        logs = jax.nn.log_softmax(logits)
        told = (
            jnp.zeros(len(logs), bool)
            .at[jax.lax.top_k(logs, self.k)[1]]
            .set(True, unique_indices=True)
        )
        rest = jax.nn.logsumexp(logs, where=~told) - np.log(len(logs) - self.k)
        return jnp.where(told, logs, rest)

    def probabilities(self, answers: np.ndarray) -> np.ndarray:
        ranks = np.argsort(np.argsort(-answers, axis=1, kind="stable"), axis=1)
        return scipy.special.softmax(answers, axis=1) * (ranks < self.k)


@dataclasses.dataclass(frozen=True)
class Rounding(Defence):
    """`rounding`: answers with probabilities rounded to this many decimal places."""

    places: int = option(1, whole(1, 5), "decimal places")

    needs_task = Classification
    attacks = ("label_only",)

    def answer(self, logits: Array, key: Array) -> Array:
        steps = jnp.round(jax.nn.softmax(logits) * 10**self.places)
        return jnp.log(jnp.maximum(steps, 0.25) / 10**self.places)

    def probabilities(self, answers: np.ndarray) -> np.ndarray:
        return np.exp(answers).round(self.places)


@dataclasses.dataclass(frozen=True)
class OutputNoise(Defence):
    """`output_noise`: adds Gaussian noise to each output, anew for each query."""

    std: float = option(1.0, positive, "the noise's standard deviation")

    needs_task = RowTask
    attacks = ("averaged",)

    def answer(self, logits: Array, key: Array) -> Array:
        return logits + self.std * jax.random.normal(key, logits.shape, logits.dtype)
