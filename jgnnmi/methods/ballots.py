"""What every kind of votes shares: the messages, and the size that features are brought to."""

import math

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int

from jgnnmi.errors import InputError
from jgnnmi.methods.protocol import Query
from jgnnmi.nn.sparse import Matrix, row_squares


def ballots(
    logits: Float[Array, "nodes classes"],
    known: Int[Array, "nodes"] | None = None,
    guess_scale: ArrayLike = 1.0,
) -> Float[Array, "nodes classes"]:
    """Each node's known label, or else its scaled posterior, less a blind guess.

    A label has norm 1.
    """
    classes = logits.shape[1]
    sent = guess_scale * (jax.nn.softmax(logits) - 1 / classes)
    if known is not None:
        labels = jax.nn.one_hot(known, classes, dtype=sent.dtype) - 1 / classes
        sent = jnp.where(known[:, None] >= 0, labels, sent)
    return sent / label_norm(classes)


def largest_guess_scale(classes: int, distance: float) -> float:
    """The largest scale at which every guess is within `distance`, 1 or more, of every label.

    The farthest is a sure guess of another class, at a squared distance of
    1 + 2 scale / (classes - 1) + scale^2.
    """
    opposition = 1 / max(classes - 1, 1)
    return min(1.0, max(0.0, math.sqrt(opposition**2 + (distance**2 - 1)) - opposition))


def label_norm(classes: int) -> float:
    return math.sqrt(1 - 1 / classes) or 1.0


def known_labels(query: Query) -> Int[Array, "nodes"]:
    if query.labels is None:
        raise InputError("votes need the query's known labels; give them to prepare_query")
    return query.labels


def centred(rows: Array) -> Array:
    """Ballots add up to zero, so this takes nothing but noise from their sums."""
    return rows - rows.mean(axis=-1, keepdims=True)


def row_factors(features: Matrix) -> Float[Array, "*nodes 1"]:
    """They bring a row of many features to norm 1, and leave a row of few some of its size."""
    return jax.lax.rsqrt(row_squares(features) + 4 / features.shape[-1])
