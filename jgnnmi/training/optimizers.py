"""Adam, an optimiser's whole step, and a loop of such steps over batches."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import optax

from jgnnmi._cpu.adam import adam_step, folded_adam
from jgnnmi._cpu.kernels import kernel
from jgnnmi._cpu.switch import tuned_as
from jgnnmi.loops import scan

Params = Any


@tuned_as(folded_adam)
def adam(learning_rate: float, weight_decay: float = 0.0) -> optax.GradientTransformation:
    """Adam as in torch: the decay is added to the gradient, which is not AdamW."""
    return optax.chain(optax.add_decayed_weights(weight_decay), optax.adam(learning_rate))


class Stepper(NamedTuple):
    """An optimiser that also applies its updates, so that a whole step can be one kernel."""

    init: Callable[[Params], optax.OptState]
    step: Callable[..., tuple[Params, optax.OptState]]

    @classmethod
    def of(cls, optimizer: optax.GradientTransformation) -> "Stepper":
        update = optax.with_extra_args_support(optimizer).update

        def step(gradients: Params, moments: Any, params: Params, **extra: Any) -> Any:
            updates, moments = update(gradients, moments, params, **extra)
            return optax.apply_updates(params, updates), moments

        return cls(optimizer.init, step)


def adam_kernel(learning_rate: Any, weight_decay: Any) -> Stepper:
    """`adam`, with each step as one CPU kernel. Its two numbers may be traced."""
    # They are arguments, since a traced value that a kernel closed over would miss its barrier.
    numbers = jnp.float32(learning_rate), jnp.float32(weight_decay)
    return Stepper(kernel(adam(*numbers).init), lambda *others, **_: adam_step(numbers, *others))


def descend(
    gradient: Callable[[Params, Any], Params],
    optimizer: optax.GradientTransformation | Stepper,
    params: Params,
    steps: Any,
) -> Params:
    """Takes a step along `gradient(params, row)` for each row of `steps`: keys, or batches."""
    stepper = optimizer if isinstance(optimizer, Stepper) else Stepper.of(optimizer)

    def update(carried: tuple[Params, optax.OptState], row: Any) -> tuple[Any, None]:
        params, moments = carried
        return stepper.step(gradient(params, row), moments, params), None

    (params, _), _ = scan(update, (params, stepper.init(params)), steps)
    return params
