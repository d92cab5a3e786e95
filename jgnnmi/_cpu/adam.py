"""Adam with fewer divisions, and its whole step in one pass over the weights."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from jgnnmi._cpu.kernels import kernel, row_at, with_row
from jgnnmi.options import is_traced

Params = Any

_MEAN_DECAY, _SQUARE_DECAY, _FLOOR = 0.9, 0.999, 1e-8
_BLOCK, _WORTH_A_LOOP = 64, 512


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
        step, floor = _corrected(learning_rate, count)
        mean = jax.tree.map(_mean, state.mu, gradients)
        square = jax.tree.map(_square, state.nu, gradients)
        updates = jax.tree.map(lambda m, v: step * m / (jnp.sqrt(v) + floor), mean, square)
        return updates, optax.ScaleByAdamState(count, mean, square)

    return optax.GradientTransformation(init, update)


@kernel
def adam_step(numbers: tuple[Array, Array], gradients: Params, state: Any, params: Params) -> Any:
    """The next weights and state, given the learning rate and the weight decay.

    XLA would make three passes over a large array. Here a block gets all three while it is cached.
    """
    (learning_rate, weight_decay), count = numbers, state.count + 1
    step, floor = _corrected(learning_rate, count)

    def stepped(slope: Array, *arrays: Array) -> tuple[Array, ...]:
        def in_block(at: Any, arrays: tuple[Array, ...]) -> tuple[Array, ...]:
            weights, mean, square = arrays
            decayed = row_at(slopes, at) + weight_decay * row_at(weights, at)
            mean = with_row(mean, at, _mean(row_at(mean, at), decayed))
            square = with_row(square, at, _square(row_at(square, at), decayed))
            move = step * row_at(mean, at) / (jnp.sqrt(row_at(square, at)) + floor)
            return with_row(weights, at, row_at(weights, at) + move), mean, square

        is_large = slope.size >= _WORTH_A_LOOP and slope.size % _BLOCK == 0
        shape = (-1, _BLOCK) if is_large else (1, *slope.shape)
        slopes, blocks = slope.reshape(shape), tuple(each.reshape(shape) for each in arrays)
        blocks = (
            jax.lax.fori_loop(0, len(slopes), in_block, blocks) if is_large else in_block(0, blocks)
        )
        return tuple(each.reshape(slope.shape) for each in blocks)

    triples = jax.tree.map(stepped, gradients, params, state.mu, state.nu)
    params, mean, square = jax.tree.transpose(jax.tree.structure(params), None, triples)
    return params, optax.ScaleByAdamState(count, mean, square)


def _corrected(learning_rate: Any, count: Array) -> tuple[Array, Array]:
    root = jnp.sqrt(-jnp.expm1(count * math.log(_SQUARE_DECAY)))
    return learning_rate * root / jnp.expm1(count * math.log(_MEAN_DECAY)), _FLOOR * root


def _mean(mean: Array, slope: Array) -> Array:
    return (1 - _MEAN_DECAY) * slope + _MEAN_DECAY * mean


def _square(square: Array, slope: Array) -> Array:
    return (1 - _SQUARE_DECAY) * slope**2 + _SQUARE_DECAY * square
