"""The classifiers' loss, and when its course means that a training has failed."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int

from jgnnmi._cpu.losses import cross_entropy_by_rows
from jgnnmi._cpu.switch import tuned_as
from jgnnmi.data.graph import UNLABELLED
from jgnnmi.errors import InputError
from jgnnmi.options import is_traced

# From logits and integer labels to a loss for each row.
NodeLoss = Callable[[Array, Array], Array]

_BLOW_UP = 10


@tuned_as(cross_entropy_by_rows)
def mean_cross_entropy(
    logits: Float[Array, "nodes classes"], labels: Int[Array, "nodes"]
) -> Float[Array, ""]:
    return _mean(lambda rows, own: -at_labels(jax.nn.log_softmax(rows), own), logits, labels)


def at_labels(rows: Array, labels: Array) -> Array:
    """By a mask, since the gradient of an index is a scatter, which a GPU may run serially."""
    return jnp.where(labels[:, None] == jnp.arange(rows.shape[1], dtype=labels.dtype), rows, 0).sum(
        1
    )


def smoothed_loss(share: float) -> NodeLoss | None:
    """Cross-entropy against smoothed labels; None, which is the plain one, for a share of 0."""

    def loss(logits: Array, labels: Array) -> Array:
        wanted = optax.smooth_labels(jax.nn.one_hot(labels, logits.shape[1]), share)
        return optax.softmax_cross_entropy(logits, wanted.astype(logits.dtype))

    return loss if is_traced(share) or share else None


def averaged(loss: NodeLoss | None) -> Callable[[Array, Array], Array]:
    return mean_cross_entropy if loss is None else functools.partial(_mean, loss)


def _mean(loss: NodeLoss, logits: Array, labels: Array) -> Array:
    """The mean over labelled nodes; padding is unlabelled."""
    labelled = labels != UNLABELLED
    losses = loss(
        jnp.where(labelled[:, None], logits, 0), jnp.where(labelled, labels, 0).astype(jnp.int32)
    )
    if jnp.shape(losses) != labels.shape:
        raise InputError(f"the loss must give a number for each node, not shape {losses.shape}")
    count = jnp.maximum(labelled.sum(), 1).astype(logits.dtype)
    return jnp.where(labelled, losses, 0).sum() / count


def labels_fit(classes: int, *given: Any) -> Any:
    """Whether each traced label is -1 or has a logit. Other labels that do not are refused."""
    fit: Any = True
    for labels in (each for each in given if each is not None):
        if is_traced(labels):
            fit &= ((labels >= UNLABELLED) & (labels < classes)).all()
        elif wrong := set(np.unique(labels).tolist()) - set(range(UNLABELLED, classes)):
            raise InputError(
                f"the model has {classes} classes, so a label must be from 0 to {classes - 1}, or "
                f"-1 for none, not {max(wrong)}"
            )
    return fit


def has_diverged(losses: Float[Array, "epochs"]) -> Bool[Array, ""]:
    """Adam's bounded steps seldom reach NaN, so a loss that ends far above its start counts too."""
    return ~jnp.isfinite(losses).all() | (losses[-1] > _BLOW_UP * jnp.maximum(losses[0], 1))
