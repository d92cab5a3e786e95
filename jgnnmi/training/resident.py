"""Results that stay on an accelerator, and the stacking of runs' inputs where they lie."""

import dataclasses
import functools
import itertools
import weakref
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jgnnmi.devices import device_memory

_MEMORY_SHARE = 0.2  # past which the oldest results move to the host
_WORTH_SHARING = 1024  # bytes

_serial = itertools.count()
_ON_DEVICE: weakref.WeakValueDictionary[int, "Stack"] = weakref.WeakValueDictionary()


class Stack:
    """One array of a chunk's results. It comes to the host whole, and at most once."""

    def __init__(self, array: jax.Array) -> None:
        self.on_device: Any = array
        self.shape, self.dtype, self.nbytes = array.shape, array.dtype, array.nbytes
        _ON_DEVICE[next(_serial)] = self

    @functools.cached_property
    def on_host(self) -> np.ndarray:
        return jax.device_get(self.on_device)


@dataclasses.dataclass(frozen=True, eq=False)
class Resident:
    """One run's row of a `Stack`. A later job takes it as an array, and so does `np.asarray`."""

    stack: Stack
    index: int

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.stack.on_host[self.index], dtype, copy=copy or None)


def resident_rows(results: Any, count: int) -> list[Any]:
    """A chunk's stacked results, as a tree for each of its first runs."""
    stacks = jax.tree.map(Stack, results)
    room = _MEMORY_SHARE * device_memory() * jax.device_count()
    for serial, stack in sorted(_ON_DEVICE.items(), reverse=True):
        if (room := room - stack.nbytes) < 0:
            stack.on_host, stack.on_device = stack.on_host, None
            del _ON_DEVICE[serial]
    return [jax.tree.map(functools.partial(Resident, index=i), stacks) for i in range(count)]


def type_of(leaf: Any) -> Any:
    if isinstance(leaf, Resident):
        return jax.core.ShapedArray(leaf.stack.shape[1:], leaf.stack.dtype)
    return leaf if isinstance(leaf, jax.core.ShapedArray) else jax.typeof(leaf)


def stacked_on_host(rows: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: array_module(leaves[0]).stack(leaves), *rows)


def stacked_on_device(rows: Sequence[Any], sharding: Any = None) -> Any:
    """In one program. What is there stays there, and an array that runs share goes up once."""
    columns = list(zip(*map(jax.tree.leaves, rows), strict=True))
    picks = {at: _sources(column) for at, column in enumerate(columns) if _needs_picking(column)}
    picked = _picker(sharding)(picks) if picks else {}
    leaves = (picked[at] if at in picks else stacked_on_host(c) for at, c in enumerate(columns))
    return jax.tree.unflatten(jax.tree.structure(rows[0]), leaves)


def as_arrays(tree: Any) -> Any:
    """With each `Resident` as an array of its own, in one program."""
    leaves, structure = jax.tree.flatten(tree)
    picks = {
        at: (sources, places[0])
        for at, leaf in enumerate(leaves)
        if isinstance(leaf, Resident)
        for sources, places in [_sources([leaf])]
    }
    picked = _picker(None)(picks) if picks else {}
    return jax.tree.unflatten(structure, [picked.get(at, leaf) for at, leaf in enumerate(leaves)])


def array_module(array: Any) -> Any:
    """NumPy where it will do, since it compiles nothing; typed keys need JAX."""
    return jnp if isinstance(array, jax.Array) else np


def _needs_picking(column: Sequence[Any]) -> bool:
    repeats = len(set(map(id, column))) < len(column)
    large = isinstance(column[0], np.ndarray) and column[0].nbytes >= _WORTH_SHARING
    return (repeats and large) or any(map(_is_on_device, column))


def _is_on_device(leaf: Any) -> bool:
    return isinstance(leaf, Resident) and leaf.stack.on_device is not None


def _sources(column: Sequence[Any]) -> tuple[list[Any], np.ndarray]:
    """Stacked arrays, and each leaf's place once they are joined."""
    stacks = list(dict.fromkeys(leaf.stack for leaf in column if _is_on_device(leaf)))
    others = {id(leaf): leaf for leaf in column if not _is_on_device(leaf)}
    starts = list(itertools.accumulate((stack.shape[0] for stack in stacks), initial=0))
    first: dict[Any, int] = dict(zip(stacks, starts, strict=False))
    first |= {address: starts[-1] + at for at, address in enumerate(others)}
    places = [first[x.stack] + x.index if _is_on_device(x) else first[id(x)] for x in column]
    sources = [stack.on_device for stack in stacks]
    sources += [stacked_on_host(list(others.values()))] if others else []
    return sources, np.array(places, np.int32)


@functools.cache
def _picker(sharding: Any) -> Any:
    def pick(picks: dict[int, tuple[list[Any], Any]]) -> dict[int, jax.Array]:
        return {at: jnp.concatenate(sources)[places] for at, (sources, places) in picks.items()}

    return jax.jit(pick, **({} if sharding is None else {"out_shardings": sharding}))
