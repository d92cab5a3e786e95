"""Moves budget from one mechanism to another during a training, at no cost to the guarantee."""

from typing import Any

import jax.numpy as jnp
from jax.typing import ArrayLike

from jgnnmi.errors import InputError

MOST_SHIFTED = 0.99

_MOST_GAIN = 100  # so that the huge noise of `verify`'s bypass check stays huge on the taker
_UPWARD = 1 + 1e-6  # so that float32 rounding never lowers the noise


def shift_budget(giver: Any, taker: Any, share: ArrayLike) -> tuple[Any, Any]:
    """The two mechanisms, with more noise on the first and less on the second. Run these instead.

    Their squared shifts in Gaussian privacy add up as before, so the guarantee holds whatever the
    share turns out to be (fully adaptive composition: Smith and Thakurta 2022).

    Args:
        giver: A noisy sum, or DP-SGD whose batch is its whole population. It has not run yet.
        taker: The same kind of mechanism, which has not run either.
        share: Of the giver's budget, from 0 to 0.99. It may be traced, and may depend on the data
            only through what is private already: weights from DP-SGD, but at node level no sum.
    """
    if not all(m.gaussian and m.count and not m.samples for m in (giver, taker)):
        raise InputError("budget shifts only between noisy sums and DP-SGD on full batches")
    share = jnp.nan_to_num(jnp.asarray(share, jnp.float32)).clip(0, MOST_SHIFTED)
    louder = (
        (taker.noise_std / taker.sensitivity) / jnp.asarray(giver.noise_std) * giver.sensitivity
    )
    gain = jnp.nan_to_num(louder**2 * giver.count / taker.count).clip(max=_MOST_GAIN)
    return (
        giver.replace(noise_std=giver.noise_std * _UPWARD / jnp.sqrt(1 - share)),
        taker.replace(noise_std=taker.noise_std * _UPWARD / jnp.sqrt(1 + share * gain)),
    )
