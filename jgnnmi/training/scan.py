"""Adam, and a scan of an optimiser's steps."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import optax

from jgnnmi._cpu.adam import folded_adam
from jgnnmi._cpu.switch import tuned_as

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


def descend(
    gradient: Callable[[Params, Any, Any], tuple[Params, Any, Any]],
    stepper: Stepper,
    params: Params,
    steps: Any,
    state: Any = None,
) -> tuple[Params, Any, Any]:
    """Takes one step for each row of `steps`, a pytree of keys or batches.

    `gradient(params, state, step)` returns the gradient, the state to carry on, and a report.
    This returns the last weights, the last state, and the stacked reports.
    """

    def update(carried: tuple[Params, optax.OptState, Any], step: Any) -> tuple[Any, Any]:
        params, moments, state = carried
        gradients, state, report = gradient(params, state, step)
        return (*stepper.step(gradients, moments, params), state), report

    (params, _, state), reports = jax.lax.scan(update, (params, stepper.init(params), state), steps)
    return params, state, reports


def started_from(variables: Params, start: Params | None) -> Params:
    """With the layers that `start` has in place of their own."""
    return {kind: {**layers, **(start or {}).get(kind, {})} for kind, layers in variables.items()}
