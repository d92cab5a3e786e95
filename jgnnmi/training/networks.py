"""Trains the GAP paper's networks, which take rows and a mask, and are validated by accuracy."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Int

from jgnnmi.training.full_batch import Loss, train_full_batch
from jgnnmi.training.losses import has_diverged, mean_cross_entropy
from jgnnmi.training.models import Variables, started_from, state_of
from jgnnmi.training.optimizers import Stepper


class Examples(NamedTuple):
    """A network's inputs, each output row's label or -1, and which rows are not padding."""

    inputs: Any
    labels: Int[Array, "rows"]
    present: Bool[Array, "rows"]


def plain_loss(network: nn.Module, train: Examples) -> Loss:
    def loss(variables: Variables, key: Array) -> tuple[Array, Any]:
        options: Any = {"rngs": {"dropout": key}, "mutable": list(state_of(variables))}
        logits, state = network.apply(variables, train.inputs, train.present, True, **options)
        return mean_cross_entropy(logits, train.labels), state

    return loss


def train_network(
    network: nn.Module,
    key: Array,
    train: Examples,
    validation: Examples | None,
    optimizer: optax.GradientTransformation,
    epochs: int,
    loss: Loss | None = None,
    start: Variables | None = None,
) -> tuple[Variables, Bool[Array, ""]]:
    """Returns the variables of the most accurate epoch, or of the last, and whether it diverged."""

    def mistakes(variables: Variables) -> Array:
        assert validation
        logits: Any = network.apply(variables, validation.inputs)
        return jnp.sum(logits.argmax(axis=-1) != validation.labels)

    init_key, dropout_key = jax.random.split(key)
    first = started_from(dict(network.init(init_key, train.inputs)), start)
    loss, error = loss or plain_loss(network, train), mistakes if validation else None
    trained = train_full_batch(loss, first, Stepper.of(optimizer), dropout_key, epochs, error)
    return trained.params, has_diverged(trained.losses)
