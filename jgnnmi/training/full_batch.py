"""The one full-batch training loop, with the choice of its best epoch and early stopping."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from jgnnmi.loops import cond, scan
from jgnnmi.training.models import Variables, state_of
from jgnnmi.training.optimizers import Params, Stepper

# From a model's variables and a dropout key to its loss and its next state.
Loss = Callable[[Variables, Array], tuple[Array, Variables]]


class Trained(NamedTuple):
    """The model's variables, state included, and the training loss before each epoch.

    `params` is for `Run.predict`, or a linen model's `apply`. An epoch that early stopping left
    out has a loss of NaN.
    """

    params: Params
    losses: Float[Array, "epochs"]


class _Best(NamedTuple):
    variables: Variables
    error: Array
    epoch: Array


def train_full_batch(
    loss: Loss,
    start: Variables,
    stepper: Stepper,
    key: Array,
    epochs: int,
    error: Callable[[Variables], Array] | None = None,
    patience: Any = None,
) -> Trained:
    """Keeps the first epoch with the lowest validation `error`, or the last if there is none.

    With `patience`, it stops that many epochs after the best.
    """

    def step(carried: tuple[Variables, Any], key: Array) -> tuple[tuple[Variables, Any], Array]:
        def loss_at(params: Params) -> tuple[Array, Variables]:
            return loss(variables | {"params": params}, key)

        variables, moments = carried
        (value, state), gradients = jax.value_and_grad(loss_at, has_aux=True)(variables["params"])
        # Line searches, and schedules that watch the loss, ask for these.
        extra = {"value": value, "grad": gradients, "value_fn": lambda at: loss_at(at)[0]}
        params, moments = stepper.step(gradients, moments, variables["params"], **extra)
        return ({"params": params, **state_of(state)}, moments), value

    first = start, stepper.init(start["params"])
    if error is None:
        (variables, _), losses = scan(step, first, jax.random.split(key, epochs))
        return Trained(variables, losses)

    def validate_and_step(carried: Any, best: _Best, key: Array, done: Array) -> Any:
        """Validating before the step lets the two share the work on the same weights."""
        latest = _Best(carried[0], error(carried[0]).astype(jnp.float32), done)
        # The first epoch counts even with an error of NaN, or untrained weights would be kept.
        best = optax.tree.where(
            (done == 1) | ((done > 1) & (latest.error < best.error)), latest, best
        )
        carried, value = step(carried, key)
        stopped = patience is not None and done - best.epoch >= patience
        return (carried, best), jnp.where(stopped, jnp.nan, value.astype(jnp.float32))

    def epoch(progress: tuple[Any, _Best], inputs: tuple[Array, Array]) -> Any:
        if patience is None:
            return validate_and_step(*progress, *inputs)
        return cond(
            inputs[1] - progress[1].epoch <= patience,
            lambda: validate_and_step(*progress, *inputs),
            lambda: (progress, jnp.float32(jnp.nan)),
        )

    # The last epoch is validated by one more step, whose update is discarded.
    steps = jax.random.split(key, epochs + 1), jnp.arange(epochs + 1, dtype=jnp.int32)
    untrained = _Best(start, jnp.float32(jnp.inf), jnp.int32(0))
    (_, best), losses = scan(epoch, (first, untrained), steps)
    return Trained(best.variables, losses[:epochs])
