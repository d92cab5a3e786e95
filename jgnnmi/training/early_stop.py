"""Early stopping inside a scan."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


class _Progress(NamedTuple):
    latest: Any
    best: Any
    lowest: Array
    waited: Array


def scan_to_best(
    epoch: Callable[[Any, Array], tuple[Any, Array]],
    validation_loss: Callable[[Any], Array],
    start: Any,
    keys: Array,
    patience: Any,
) -> tuple[Any, Float[Array, "epochs"]]:
    """As `jax.lax.scan`, but returns the earliest best carry. An epoch not run reports NaN."""

    def go_on(progress: _Progress, key: Array) -> tuple[_Progress, Array]:
        latest, loss = epoch(progress.latest, key)
        validated = validation_loss(latest).astype(jnp.float32)
        improved = _Progress(latest, latest, validated, jnp.int32(0))
        waiting = progress._replace(latest=latest, waited=progress.waited + 1)
        better = validated < progress.lowest
        chosen = jax.tree.map(lambda new, old: jnp.where(better, new, old), improved, waiting)
        return chosen, loss.astype(jnp.float32)

    def rest(progress: _Progress, _: Array) -> tuple[_Progress, Array]:
        return progress, jnp.float32(jnp.nan)

    def step(progress: _Progress, key: Array) -> tuple[_Progress, Array]:
        return jax.lax.cond(progress.waited < patience, go_on, rest, progress, key)

    first = _Progress(start, start, jnp.float32(jnp.inf), jnp.int32(0))
    progress, losses = jax.lax.scan(step, first, keys)
    return progress.best, losses
