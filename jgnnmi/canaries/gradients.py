"""A canary gradient in DP-SGD, under a method's own batches, clip and noise."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from jgnnmi.canaries.game import CANARY_NORM, Game, PrivateMethod, draw_keys, vmapped
from jgnnmi.data.graph import UNLABELLED
from jgnnmi.keys import as_key
from jgnnmi.nn.layers import Linear
from jgnnmi.nn.perceptron import Network
from jgnnmi.privacy.mechanisms import PrivateSgd
from jgnnmi.privacy.protocol import GRADIENTS
from jgnnmi.training.private_sgd import train_privately


def gradient_game(private: PrivateMethod) -> Game | None:
    """All of a method's phases, one after the other. No other example has a gradient."""
    phases = private.guarantee.used(GRADIENTS)

    def observe(rng: np.random.Generator, included: np.ndarray, runs: int) -> np.ndarray:
        labels = [_labels(phase, included.item()) for phase in phases]
        return vmapped(_trained_weights, draw_keys(rng, runs), phases, labels)

    return private.game(observe, GRADIENTS)


def _labels(phase: PrivateSgd, included: bool) -> np.ndarray:
    labels = np.full(phase.population, UNLABELLED, np.int32)
    labels[: phase.most_senders or 0] = included  # a node may reverse its neighbours' gradients
    labels[-1] = 1 if included else UNLABELLED
    return labels


class _SteadyGradient(Network):
    """Its logits are always zero, so an example's gradient is the same at every step."""

    @nn.compact
    def __call__(self, row: Array, training: bool = False) -> Array:
        logits = Linear(self.classes)(row)
        return logits - jax.lax.stop_gradient(logits)


def _trained_weights(key: Array, phases: list[PrivateSgd], labels: list[Array]) -> Array:
    def train(key: Array, phase: PrivateSgd, labels: Array) -> Any:
        def example_at(place: Array) -> tuple[Array, Array]:
            return jnp.full(1, CANARY_NORM * max(1, phase.clip_norm), jnp.float32), labels[place]

        start = jax.random.key(0)
        network = _SteadyGradient(classes=2, hidden=0, dropout=0.0, batch_norm=False)
        return train_privately(network, start, key, example_at, phase, optax.sgd(1.0))

    keys = jax.random.split(as_key(key), len(phases))
    return ravel_pytree(list(map(train, keys, phases, labels)))[0]
