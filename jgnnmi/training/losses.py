"""The classifiers' loss, and when its course means that a training has failed."""

import functools

import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Bool, Float, Int

from jgnnmi.data.graph import UNLABELLED
from jgnnmi.nn.blocks import MOST_CLASSES, column_cross_entropy
from jgnnmi.nn.kernels import kernel, row_at, stage
from jgnnmi.nn.narrow import row_maxima, row_sums

_BLOW_UP = 10


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def mean_cross_entropy(
    logits: Float[Array, "nodes classes"], labels: Int[Array, "nodes"], in_kernel: bool = False
) -> Float[Array, ""]:
    """The mean over labelled nodes; padding is unlabelled."""
    return _loss_and_slope(logits, labels, in_kernel)[0]


@mean_cross_entropy.defjvp
def _loss_and_tangent(
    in_kernel: bool, primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    loss, slope = _loss_and_slope(*primals, in_kernel)
    return loss, jnp.sum(slope * tangents[0])


def _loss_and_slope(logits: Array, labels: Array, in_kernel: bool) -> tuple[Array, Array]:
    if in_kernel and logits.shape[-1] <= MOST_CLASSES:
        losses, slope = _by_columns(logits, labels.astype(jnp.int32))
        return losses.sum(), slope.reshape(logits.shape)
    labelled, picked = labels != UNLABELLED, labels[:, None] == jnp.arange(logits.shape[-1])
    shifted = logits - row_maxima(logits)[:, None]
    powers = jnp.exp(shifted)
    totals = row_sums(powers)
    losses = jnp.log(totals) - row_sums(jnp.where(picked, shifted, 0))
    share = 1 / jnp.maximum(labelled.sum(), 1).astype(logits.dtype)
    slope = jnp.where(labelled[:, None], (powers / totals[:, None] - picked) * share, 0)
    return jnp.where(labelled, losses, 0).sum() * share, slope


@sequential_vmap
@kernel
def _by_columns(logits: Array, labels: Array) -> tuple[Array, Array]:
    def count(row: Array, labelled: Array) -> Array:
        return labelled + (row_at(labels, row) != UNLABELLED)

    share = 1 / jnp.maximum(jax.lax.fori_loop(0, len(labels), count, 0), 1).astype(logits.dtype)
    shares = jnp.where(labels != UNLABELLED, share, 0)
    losses, slope = column_cross_entropy(stage(jnp.transpose)(logits), labels, shares)
    return losses, slope.T.ravel()  # flat, or XLA would hand it on by columns


def has_diverged(losses: Float[Array, "epochs"]) -> Bool[Array, ""]:
    """Adam's bounded steps seldom reach NaN, so a loss that ends far above its start counts too."""
    return ~jnp.isfinite(losses).all() | (losses[-1] > _BLOW_UP * jnp.maximum(losses[0], 1))
