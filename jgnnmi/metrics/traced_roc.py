"""The ROC figures as pure functions, for `jax.jit` and `jax.vmap`.

They equal the tables' figures, which `roc` computes on the host in float64.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jgnnmi.errors import InputError


def auc(
    scores: ArrayLike, members: ArrayLike, *, where: ArrayLike | None = None
) -> Float[Array, ""]:
    """The chance that a member outscores a non-member; a tie counts half.

    It is NaN without members or without non-members, and if a score that counts is NaN.

    Args:
        scores: One for each node, higher for a member.
        members: A Boolean mask of the members.
        where: A mask of the nodes that count; by default all.

    Examples:
        >>> float(auc([0.9, 0.8, 0.3, 0.1], [True, False, True, False]))
        0.75
    """
    fpr, tpr, _ = _curve(scores, members, where)
    return jnp.trapezoid(tpr, fpr)


def advantage(
    scores: ArrayLike, members: ArrayLike, *, where: ArrayLike | None = None
) -> Float[Array, ""]:
    """The largest TPR - FPR over all thresholds, which is biased upward. Arguments as in `auc`."""
    fpr, tpr, _ = _curve(scores, members, where)
    return jnp.max(tpr - fpr)


def tpr_at_fpr(
    scores: ArrayLike, members: ArrayLike, fpr: ArrayLike, *, where: ArrayLike | None = None
) -> Float[Array, ""]:
    """The largest TPR at an FPR of at most `fpr`, without interpolation. Others as in `auc`.

    With fewer than 1 / `fpr` non-members it is the TPR at no false positive, and may overstate.
    """
    rates, tpr, sound = _curve(scores, members, where)
    # A rate that equals the limit may have been rounded to the float above it.
    allowed = rates <= jnp.asarray(fpr, rates.dtype) * (1 + 2 * jnp.finfo(rates.dtype).eps)
    return jnp.where(sound, jnp.max(jnp.where(allowed, tpr, 0)), jnp.nan)


def _curve(scores: ArrayLike, members: ArrayLike, where: ArrayLike | None) -> tuple[Array, ...]:
    """FPR and TPR from 0 to 1, a point a node, and whether they are defined."""
    scores, members = _on_device(scores), jnp.asarray(members)
    where = jnp.ones(scores.shape, bool) if where is None else jnp.asarray(where)
    if scores.ndim != 1 or any(
        m.shape != scores.shape or m.dtype != bool for m in (members, where)
    ):
        raise InputError(
            "scores must have one axis, and members and where be Boolean masks of that length; "
            f"they are {', '.join(f'{a.dtype}{list(a.shape)}' for a in (scores, members, where))}"
        )
    order = jnp.argsort(scores)
    # Tied nodes all take the point of the first of them.
    firsts = jnp.append(jnp.searchsorted(scores[order], scores[order]), len(scores))[::-1]

    def share_flagged(side: Array) -> Array:
        from_here = jnp.append(jnp.cumsum(side[order][::-1], dtype=jnp.int32)[::-1], 0)
        return from_here[firsts] / side.sum()

    sides = where & ~members, where & members
    sound = sides[0].any() & sides[1].any() & ~(where & jnp.isnan(scores)).any()
    return *(jnp.where(sound, share_flagged(side), jnp.nan) for side in sides), sound


def _on_device(scores: Any) -> Array:
    """Scores of 64 bits go as their ranks, since rounding them to 32 could tie them."""
    if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(scores)):
        return jnp.asarray(scores)
    scores = np.asarray(scores)
    ranks = np.unique(scores, return_inverse=True)[1].reshape(scores.shape).astype(np.int32)
    # As bits of floats they keep their order, however many there are, and leave room for NaN.
    ordered = (ranks + np.float32(1).view(np.int32)).view(np.float32)
    return jnp.asarray(np.where(np.isnan(scores), np.float32(np.nan), ordered))
