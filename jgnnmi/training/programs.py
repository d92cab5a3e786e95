"""Compiles a run for chunks of one shape: vmapped, sharded over every device, within memory."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Hashable
from concurrent.futures import Executor, Future
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jgnnmi._cpu.kernels import COMPILER_OPTIONS
from jgnnmi._cpu.switch import kernels_on
from jgnnmi.memory import check_room, host_memory
from jgnnmi.training.hosts import watching_hosts

_MEMORY_SHARE = 0.6  # the rest is for the graph, the results, and the chunks that wait
_SPLIT, _WHOLE = PartitionSpec("runs"), PartitionSpec()


@dataclasses.dataclass(frozen=True)
class Program:
    """Maps a chunk's stacked inputs to its stacked results, on the host.

    A chunk of more than `rows` runs is run in pieces. `at_once` chunks may run side by side.
    `x64` is the setting that it was traced under, which another thread does not inherit.
    """

    compiled: Any
    rows: int
    at_once: int
    x64: bool

    def __call__(self, inputs: Any, shared: tuple[Any, ...]) -> Any:
        count = run_count(inputs)
        pieces = (take_runs(inputs, start, self.rows) for start in range(0, count, self.rows))
        with watching_hosts(), jax.enable_x64(self.x64):
            results = [jax.device_get(self.compiled(_placed(p, _SPLIT), shared)) for p in pieces]
        return join_runs(results, count)


class Compilation:
    """A program in the making. Tracing stays on the caller's thread, whose JAX settings count."""

    def __init__(
        self, run: Callable[..., Any], inputs: Any, shared: tuple[Any, ...], compilers: Executor
    ) -> None:
        def start(rows: int) -> Future[Any]:
            piece = _placed(take_runs(inputs, 0, rows), _SPLIT)
            lowered = _jitted(by_value(run)).lower(piece, shared)
            return compilers.submit(lowered.compile, _compiler_options())

        self._start, self._rows = start, run_count(inputs)
        self._compiling = start(self._rows)

    def done(self) -> bool:
        return self._compiling.done()

    @functools.cached_property
    def program(self) -> Program:
        """Waits for it, and narrows its vmap until it fits the memory budget."""
        budget, devices = memory_budget(), jax.device_count()
        while True:
            needed, width = _bytes_needed(self._compiling.result()), self._rows // devices
            if needed <= budget or width == 1:
                break
            self._rows = max(1, width * budget // needed) * devices
            self._compiling = self._start(self._rows)
        check_room(needed, "one run of this size", budget / _MEMORY_SHARE)
        del self._start  # which holds a chunk's arrays
        at_once = max(1, budget // max(needed, 1))
        return Program(self._compiling.result(), self._rows, at_once, jax.enable_x64.value)


def run_count(inputs: Any) -> int:
    return len(jax.tree.leaves(inputs)[0])


def take_runs(inputs: Any, start: int, size: int) -> Any:
    """A short piece repeats its last run: another width would mean another program."""
    if (start, size) == (0, run_count(inputs)):
        return inputs
    rows = np.minimum(np.arange(start, start + size), run_count(inputs) - 1)
    return jax.tree.map(lambda leaf: leaf[rows], inputs)


def join_runs(results: list[Any], count: int) -> Any:
    return jax.tree.map(lambda *parts: array_module(parts[0]).concatenate(parts)[:count], *results)


def array_module(array: Any) -> Any:
    """NumPy where it will do, since it compiles nothing; typed keys need JAX."""
    return jnp if isinstance(array, jax.Array) else np


def on_every_device(shared: tuple[Any, ...]) -> tuple[Any, ...]:
    return _placed(shared, _WHOLE)


def memory_budget() -> int:
    """Bytes for each device. CPU devices share the host's memory."""
    if limit := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return int(_MEMORY_SHARE * limit)
    return int(_MEMORY_SHARE * host_memory() / jax.local_device_count())


@dataclasses.dataclass(frozen=True)
class _Bound:
    function: Callable[..., Any]
    owner: Hashable

    def __call__(self, *arguments: Any) -> Any:
        return self.function(self.owner, *arguments)


def by_value(run: Callable[..., Any]) -> Callable[..., Any]:
    """Python compares bound methods by their owner's address; equal owners can share a program."""
    if inspect.ismethod(run) and isinstance(run.__self__, Hashable):
        return _Bound(run.__func__, run.__self__)
    return run


@functools.lru_cache(maxsize=64)
def _jitted(run: Callable[..., Any]) -> Any:
    def run_chunk(inputs: Any, shared: tuple[Any, ...]) -> Any:
        if run_count(inputs) > 1:
            return jax.vmap(lambda row: run(row, *shared))(inputs)
        # A vmap over one run would wrap each CSR kernel in a loop and copy its operands.
        result = run(jax.tree.map(lambda leaf: leaf[0], inputs), *shared)
        return jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], result)

    if jax.device_count() == 1:
        return jax.jit(run_chunk)
    sharded = jax.shard_map(
        run_chunk, mesh=_mesh(), in_specs=(_SPLIT, _WHOLE), out_specs=_SPLIT, check_vma=False
    )
    # Every host needs every result, to go on to the same next step.
    results = _WHOLE if jax.process_count() > 1 else _SPLIT
    return jax.jit(sharded, out_shardings=NamedSharding(_mesh(), results))


@functools.cache
def _mesh() -> Mesh:
    return Mesh(np.array(jax.devices()), ("runs",))


def _placed(tree: Any, spec: PartitionSpec) -> Any:
    """Every host holds the whole tree, and gives its own devices their parts."""
    if jax.device_count() == 1:
        return tree
    sharding = NamedSharding(_mesh(), spec)

    def place(leaf: Any) -> jax.Array:
        leaf = leaf if hasattr(leaf, "shape") else np.asarray(leaf)
        return jax.make_array_from_callback(leaf.shape, sharding, leaf.__getitem__)

    return jax.tree.map(place, tree)


def _bytes_needed(compiled: Any) -> int:
    use = compiled.memory_analysis()
    return use.argument_size_in_bytes + use.output_size_in_bytes + use.temp_size_in_bytes


def _compiler_options() -> dict[str, Any]:
    tuned = kernels_on() and not jax.config.read("jax_disable_most_optimizations")
    return COMPILER_OPTIONS if tuned else {}
