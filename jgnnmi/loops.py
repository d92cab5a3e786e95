"""JAX's loops, made safe under a user's `jax.shard_map`. The package uses no others.

There JAX types a constant, such as a bias of zeros, as the same on every device. A loop that
changes it is refused or, far worse, has its gradient summed over the devices' independent runs.
So these mark a loop's state as differing between devices wherever any of its inputs does.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp


def tracks_devices() -> bool:
    """Whether this is inside a `shard_map` that types values by the devices they differ on."""
    axes = jax.sharding.get_abstract_mesh().manual_axes
    return bool(axes and _axes_of(jax.lax.axis_index(axes[0])))


def varying_like(tree: Any, *inputs: Any) -> Any:
    """The same values, typed as differing between devices wherever one of the inputs does."""
    return _varying(tree, _axes_of(inputs)) if tracks_devices() else tree


def scan(step: Callable[[Any, Any], tuple[Any, Any]], start: Any, rows: Any) -> tuple[Any, Any]:
    if not tracks_devices():
        return jax.lax.scan(step, start, rows)

    def first(each: Any) -> Any:
        return each[0] if len(each) else jnp.zeros(each.shape[1:], each.dtype)

    axes = _axes_read(lambda state: step(state, jax.tree.map(first, rows)), start, rows)
    return jax.lax.scan(lambda *given: _varying(step(*given), axes), _varying(start, axes), rows)


def fori_loop(lower: Any, upper: Any, step: Callable[[Any, Any], Any], start: Any) -> Any:
    if not tracks_devices():
        return jax.lax.fori_loop(lower, upper, step, start)
    axes = _axes_read(lambda state: step(jnp.asarray(lower), state), start, lower, upper)
    return jax.lax.fori_loop(
        lower, upper, lambda *given: _varying(step(*given), axes), _varying(start, axes)
    )


def while_loop(goes_on: Callable[[Any], Any], step: Callable[[Any], Any], start: Any) -> Any:
    if not tracks_devices():
        return jax.lax.while_loop(goes_on, step, start)
    axes = _axes_read(lambda state: (goes_on(state), step(state)), start)
    return jax.lax.while_loop(goes_on, lambda s: _varying(step(s), axes), _varying(start, axes))


def cond(holds: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """JAX cannot vmap a branch under such a `shard_map`. A `vmap` would run both sides anyway."""
    if not tracks_devices():
        return jax.lax.cond(holds, then, otherwise)
    return jax.tree.map(lambda *sides: jnp.where(holds, *sides), then(), otherwise())


def _axes_read(work: Callable[[Any], Any], start: Any, *others: Any) -> frozenset[Any]:
    """Tracing the work finds the arrays that it closes over."""
    everywhere = _varying(start, frozenset(jax.sharding.get_abstract_mesh().manual_axes))
    return _axes_of((jax.make_jaxpr(work)(everywhere).consts, start, others))


def _axes_of(tree: Any) -> frozenset[Any]:
    traced = (leaf for leaf in jax.tree.leaves(tree) if isinstance(leaf, jax.core.Tracer))
    return frozenset().union(*(jax.typeof(leaf).manual_axis_type.varying for leaf in traced))


def _varying(tree: Any, axes: frozenset[Any]) -> Any:
    def marked(leaf: Any) -> Any:
        missing = tuple(axes - _axes_of(leaf))
        return jax.lax.pcast(leaf, missing, to="varying") if missing else leaf

    return jax.tree.map(marked, tree)
