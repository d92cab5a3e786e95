"""Adam with fewer divisions."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import optax

from jgnnmi.options import is_traced

Params = Any

_MEAN_DECAY, _SQUARE_DECAY, _FLOOR = 0.9, 0.999, 1e-8


def folded_adam(learning_rate: float, weight_decay: float = 0.0) -> optax.GradientTransformation:
    """`optax.adam` divides each weight three times, a tenth of a small network's step.

    Here the bias corrections are folded into two scalars, which leaves one division.
    """

    def init(params: Params) -> optax.ScaleByAdamState:
        zeros = optax.tree.zeros_like(params)
        return optax.ScaleByAdamState(jnp.zeros((), jnp.float32), zeros, zeros)

    def update(gradients: Params, state: Any, params: Params = None) -> tuple[Params, Any]:
        if is_traced(weight_decay) or weight_decay:
            gradients = optax.tree.add_scale(gradients, weight_decay, params)
        count = state.count + 1
        mean = optax.tree.update_moment(gradients, state.mu, _MEAN_DECAY, 1)
        square = optax.tree.update_moment(gradients, state.nu, _SQUARE_DECAY, 2)
        root = jnp.sqrt(-jnp.expm1(count * math.log(_SQUARE_DECAY)))
        step = learning_rate * root / jnp.expm1(count * math.log(_MEAN_DECAY))
        updates = jax.tree.map(lambda m, v: step * m / (jnp.sqrt(v) + _FLOOR * root), mean, square)
        return updates, optax.ScaleByAdamState(count, mean, square)

    return optax.GradientTransformation(init, update)
