"""The classifiers' loss, and when its course means that a training has failed."""

import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int

from jgnnmi._cpu.losses import cross_entropy_by_rows
from jgnnmi._cpu.switch import tuned_as
from jgnnmi.data.graph import UNLABELLED

_BLOW_UP = 10


@tuned_as(cross_entropy_by_rows)
def mean_cross_entropy(
    logits: Float[Array, "nodes classes"], labels: Int[Array, "nodes"]
) -> Float[Array, ""]:
    """The mean over labelled nodes; padding is unlabelled."""
    labelled = labels != UNLABELLED
    losses = optax.softmax_cross_entropy_with_integer_labels(
        jnp.where(labelled[:, None], logits, 0), jnp.where(labelled, labels, 0).astype(jnp.int32)
    )
    return jnp.where(labelled, losses, 0).sum() / jnp.maximum(labelled.sum(), 1).astype(
        logits.dtype
    )


def has_diverged(losses: Float[Array, "epochs"]) -> Bool[Array, ""]:
    """Adam's bounded steps seldom reach NaN, so a loss that ends far above its start counts too."""
    return ~jnp.isfinite(losses).all() | (losses[-1] > _BLOW_UP * jnp.maximum(losses[0], 1))
