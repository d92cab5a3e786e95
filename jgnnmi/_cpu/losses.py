"""The mean cross-entropy over labelled rows, in two forms that give its gradient with it."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap
from jaxtyping import Array

from jgnnmi._cpu.blocks import MOST_CLASSES, column_cross_entropy
from jgnnmi._cpu.kernels import kernel, row_at, stage
from jgnnmi._cpu.narrow import row_maxima, row_sums
from jgnnmi.data.graph import UNLABELLED


def _with_own_slope(
    loss_and_slope: Callable[[Array, Array], tuple[Array, Array]],
) -> Callable[[Array, Array], Array]:
    loss = jax.custom_jvp(lambda logits, labels: loss_and_slope(logits, labels)[0])

    @loss.defjvp
    def _(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
        value, slope = loss_and_slope(*primals)
        return value, jnp.sum(slope * tangents[0])

    return loss


def _by_rows(logits: Array, labels: Array) -> tuple[Array, Array]:
    labelled, picked = labels != UNLABELLED, labels[:, None] == jnp.arange(logits.shape[-1])
    shifted = logits - row_maxima(logits)[:, None]
    powers = jnp.exp(shifted)
    totals = row_sums(powers)
    losses = jnp.log(totals) - row_sums(jnp.where(picked, shifted, 0))
    share = 1 / jnp.maximum(labelled.sum(), 1).astype(logits.dtype)
    slope = jnp.where(labelled[:, None], (powers / totals[:, None] - picked) * share, 0)
    return jnp.where(labelled, losses, 0).sum() * share, slope


def _in_one_kernel(logits: Array, labels: Array) -> tuple[Array, Array]:
    if logits.shape[-1] > MOST_CLASSES:
        return _by_rows(logits, labels)
    losses, slope = _by_columns(logits, labels.astype(jnp.int32))
    return losses.sum(), slope.reshape(logits.shape)


@sequential_vmap
@kernel
def _by_columns(logits: Array, labels: Array) -> tuple[Array, Array]:
    def count(row: Array, labelled: Array) -> Array:
        return labelled + (row_at(labels, row) != UNLABELLED)

    share = 1 / jnp.maximum(jax.lax.fori_loop(0, len(labels), count, 0), 1).astype(logits.dtype)
    shares = jnp.where(labels != UNLABELLED, share, 0)
    losses, slope = column_cross_entropy(stage(jnp.transpose)(logits), labels, shares)
    return losses, slope.T.ravel()  # flat, or XLA would hand it on by columns


cross_entropy_by_rows = _with_own_slope(_by_rows)
cross_entropy_kernel = _with_own_slope(_in_one_kernel)
