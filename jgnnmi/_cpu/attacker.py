"""The gradient of the study's attacker, for a kernel that holds its whole training."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jgnnmi._cpu.kernels import row_at, row_dots, stage, sum_over

Weights = Any  # the attacker's own record of hidden, output and bias


def kernel_gradient(weights: Weights, examples: Array, shares: Array) -> Weights:
    """Of the attacker's `batch_loss`, by hand: one product gives both layers' gradients."""
    active = _active(examples, weights.hidden)
    logits = row_dots(active, weights.output[None]) + weights.bias
    errors = _errors(examples, logits, shares)
    moments = _moments(examples, jnp.where(active > 0, errors[:, None], 0))
    output = sum_over(len(moments), lambda at: row_at(weights.hidden, at) * row_at(moments, at))
    return weights._replace(hidden=moments * weights.output, output=output, bias=errors.sum())


# These take whole examples: a slice or a transpose would be copied, a number at a time.
@stage
def _active(examples: Array, hidden: Array) -> Array:
    sums = sum_over(len(hidden), lambda at: row_at(examples, at, 1)[:, None] * row_at(hidden, at))
    return jnp.where(sums < 0, 0, sums)


@stage
def _errors(examples: Array, logits: Array, shares: Array) -> Array:
    return (jax.nn.sigmoid(logits) - examples[:, -1]) * shares


@stage
def _moments(examples: Array, errors: Array) -> Array:
    return sum_over(len(examples), lambda at: row_at(examples, at)[:-1, None] * row_at(errors, at))
