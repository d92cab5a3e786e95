"""What every kind of votes shares: the messages, and the size that features are brought to."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jgnnmi.errors import InputError
from jgnnmi.methods.protocol import Query
from jgnnmi.nn.sparse import Matrix, row_squares


def ballots(
    logits: Float[Array, "nodes classes"], known: Int[Array, "nodes"] | None = None
) -> Float[Array, "nodes classes"]:
    """Each node's known label, or else its posterior, less a blind guess. A label has norm 1."""
    classes, chances = logits.shape[1], jax.nn.softmax(logits)
    if known is not None:
        labels = jax.nn.one_hot(known, classes, dtype=chances.dtype)
        chances = jnp.where(known[:, None] >= 0, labels, chances)
    return (chances - 1 / classes) / label_norm(classes)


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
