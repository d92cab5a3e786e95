"""The one training scan, under every target and attacker."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int

from jgnnmi.data.graph import UNLABELLED
from jgnnmi.nn.narrow import row_maxima, row_sums

Params = Any

_BLOW_UP = 10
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
) -> tuple[Params, Any, Any]:
    """Takes one step for each row of `steps`, a pytree of keys or batches.

    `gradient(params, state, step)` returns the gradient, the state to carry on, and a report.
    This returns the last weights, the last state, and the stacked reports.
    """

    def update(carried: tuple[Params, optax.OptState, Any], step: Any) -> tuple[Any, Any]:
        params, moments, state = carried
        gradients, state, report = gradient(params, state, step)
        updates, moments = optimizer.update(gradients, moments, params)
        return (optax.apply_updates(params, updates), moments, state), report

    (params, _, state), reports = jax.lax.scan(
        update, (params, optimizer.init(params), state), steps
    )
    return params, state, reports


@jax.custom_jvp
def mean_cross_entropy(
    logits: Float[Array, "nodes classes"], labels: Int[Array, "nodes"]
) -> Float[Array, ""]:
    """The mean over labelled nodes; padding is unlabelled."""
    return _loss_and_slope(logits, labels)[0]


@mean_cross_entropy.defjvp
def _loss_and_tangent(primals: tuple[Array, Array], tangents: Any) -> tuple[Array, Array]:
    loss, slope = _loss_and_slope(*primals)
    return loss, jnp.sum(slope * tangents[0])


def _loss_and_slope(logits: Array, labels: Array) -> tuple[Array, Array]:
    labelled, picked = labels != UNLABELLED, labels[:, None] == jnp.arange(logits.shape[-1])
    shifted = logits - row_maxima(logits)[:, None]
    powers = jnp.exp(shifted)
    totals = row_sums(powers)
    losses = jnp.log(totals) - row_sums(jnp.where(picked, shifted, 0))
    share = 1 / jnp.maximum(labelled.sum(), 1).astype(logits.dtype)
    slope = jnp.where(labelled[:, None], (powers / totals[:, None] - picked) * share, 0)
    return jnp.where(labelled, losses, 0).sum() * share, slope


def has_diverged(losses: Float[Array, "epochs"]) -> Bool[Array, ""]:
    """Adam's bounded steps seldom reach NaN, so a loss that ends far above its start counts too."""
    return ~jnp.isfinite(losses).all() | (losses[-1] > _BLOW_UP * jnp.maximum(losses[0], 1))
