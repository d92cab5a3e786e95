"""The one training scan, under every target and attacker."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from jgnnmi.nn.kernels import kernel_if

Params = Any

_MEAN_DECAY, _SQUARE_DECAY, _FLOOR = 0.9, 0.999, 1e-8


def adam(learning_rate: float, weight_decay: float = 0.0) -> optax.GradientTransformation:
    """Adam as in torch: the decay is added to the gradient, which is not AdamW.

    `optax.adam` divides each weight three times, a tenth of a small network's step. Here the bias
    corrections are folded into two scalars, which leaves one division.
    """

    def init(params: Params) -> optax.ScaleByAdamState:
        zeros = optax.tree.zeros_like(params)
        return optax.ScaleByAdamState(jnp.zeros((), jnp.float32), zeros, zeros)

    def update(gradients: Params, state: Any, params: Params = None) -> tuple[Params, Any]:
        if weight_decay:
            gradients = optax.tree.add_scale(gradients, weight_decay, params)
        count = state.count + 1
        mean = optax.tree.update_moment(gradients, state.mu, _MEAN_DECAY, 1)
        square = optax.tree.update_moment(gradients, state.nu, _SQUARE_DECAY, 2)
        root = jnp.sqrt(-jnp.expm1(count * math.log(_SQUARE_DECAY)))
        step = learning_rate * root / jnp.expm1(count * math.log(_MEAN_DECAY))
        updates = jax.tree.map(lambda m, v: step * m / (jnp.sqrt(v) + _FLOOR * root), mean, square)
        return updates, optax.ScaleByAdamState(count, mean, square)

    return optax.GradientTransformation(init, update)


def descend(
    gradient: Callable[[Params, Any, Any], tuple[Params, Any, Any]],
    optimizer: optax.GradientTransformation,
    params: Params,
    steps: Any,
    state: Any = None,
    in_kernels: bool = False,
) -> tuple[Params, Any, Any]:
    """Takes one step for each row of `steps`, a pytree of keys or batches.

    `gradient(params, state, step)` returns the gradient, the state to carry on, and a report.
    This returns the last weights, the last state, and the stacked reports.
    """

    def move(gradients: Params, moments: optax.OptState, params: Params) -> tuple[Params, Any]:
        updates, moments = optimizer.update(gradients, moments, params)
        return optax.apply_updates(params, updates), moments

    def update(carried: tuple[Params, optax.OptState, Any], step: Any) -> tuple[Any, Any]:
        params, moments, state = carried
        gradients, state, report = gradient(params, state, step)
        return (*kernel_if(in_kernels, move)(gradients, moments, params), state), report

    moments = kernel_if(in_kernels, optimizer.init)(params)
    (params, _, state), reports = jax.lax.scan(update, (params, moments, state), steps)
    return params, state, reports
