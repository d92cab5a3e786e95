"""Full-batch training with batch norm, keeping the best epoch where there are validation nodes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Int

from jgnnmi.training.losses import has_diverged, mean_cross_entropy
from jgnnmi.training.scan import Params, Stepper, descend, started_from

# From the weights, the running statistics and a dropout key: the loss, and the next statistics.
Loss = Callable[[Params, Any, Array], tuple[Array, Any]]


class Examples(NamedTuple):
    """A network's inputs, each output row's label or -1, and which rows are not padding."""

    inputs: Any
    labels: Int[Array, "rows"]
    present: Bool[Array, "rows"]


class _Progress(NamedTuple):
    statistics: Any
    best: Params
    best_correct: Int[Array, ""]


def plain_loss(network: nn.Module, train: Examples) -> Loss:
    def loss(params: Params, statistics: Any, key: Array) -> tuple[Array, Any]:
        logits, updated = network.apply(
            {"params": params, **statistics},
            train.inputs,
            train.present,
            training=True,
            rngs={"dropout": key},
            mutable=list(statistics),
        )
        return mean_cross_entropy(logits, train.labels), updated

    return loss


def train_full_batch(
    network: nn.Module,
    key: Array,
    train: Examples,
    validation: Examples | None,
    optimizer: optax.GradientTransformation,
    epochs: int,
    loss: Loss | None = None,
    start: Params | None = None,
) -> tuple[Params, Bool[Array, ""]]:
    """Returns the earliest best epoch's variables, or else the last's, and whether it diverged."""
    loss = loss or plain_loss(network, train)

    def gradient(params: Params, progress: _Progress, step: Any) -> tuple[Params, _Progress, Array]:
        key, epochs_done = step
        if validation is not None:
            variables = {"params": params, **progress.statistics}
            logits: Any = network.apply(variables, validation.inputs)
            correct = jnp.sum(logits.argmax(axis=-1) == validation.labels, dtype=jnp.int32)
            better = (epochs_done > 0) & (correct > progress.best_correct)
            progress = jax.tree.map(
                lambda new, old: jnp.where(better, new, old),
                progress._replace(best=variables, best_correct=correct),
                progress,
            )
        (value, statistics), gradients = jax.value_and_grad(loss, has_aux=True)(
            params, progress.statistics, key
        )
        return gradients, progress._replace(statistics=statistics), value

    init_key, dropout_key = jax.random.split(key)
    variables = started_from(network.init(init_key, train.inputs), start)
    statistics = {name: value for name, value in variables.items() if name != "params"}
    # A step validates the epoch before it, so the last epoch needs one step more.
    steps = epochs + (validation is not None)
    params, progress, losses = descend(
        gradient,
        Stepper.of(optimizer),
        variables["params"],
        (jax.random.split(dropout_key, steps), jnp.arange(steps)),
        _Progress(statistics, variables, jnp.int32(-1)),
    )
    last = {"params": params, **progress.statistics}
    return (last if validation is None else progress.best), has_diverged(losses[:epochs])
