"""Compiles a run for chunks of one shape: vmapped, sharded over every device, within memory."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from typing import Any

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jgnnmi._cpu.kernels import COMPILER_OPTIONS
from jgnnmi._cpu.switch import kernels_on
from jgnnmi.devices import deterministic, device_memory, knows_its_memory
from jgnnmi.memory import check_room
from jgnnmi.training.bound import WithoutFloats, by_value
from jgnnmi.training.hosts import least_of_hosts, watching_hosts

_MEMORY_SHARE = 0.6  # the rest is for results that stay, and for the chunks that wait
_SPLIT, _WHOLE = PartitionSpec("runs"), PartitionSpec()
# Without atomic additions, and without choosing algorithms by timing them.
_DETERMINISTIC = {"xla_gpu_deterministic_ops": True, "xla_gpu_autotune_level": 0}


@dataclasses.dataclass(frozen=True)
class Devices:
    """Those that a sweep's runs are spread over. Without a mesh, it is the default one alone."""

    mesh: Mesh | None

    @classmethod
    def of(cls, mesh: Mesh | None = None) -> "Devices":
        if mesh is None and jax.device_count() == 1:
            return cls(None)
        return cls(Mesh(np.ravel(jax.devices() if mesh is None else mesh.devices), ("runs",)))

    @property
    def count(self) -> int:
        return 1 if self.mesh is None else self.mesh.size

    @property
    def span_hosts(self) -> bool:
        return self.mesh is not None and self.mesh.is_multi_process

    def sharding(self, spec: PartitionSpec = _SPLIT) -> NamedSharding | None:
        return None if self.mesh is None else NamedSharding(self.mesh, spec)

    def placed(self, tree: Any, spec: PartitionSpec = _WHOLE) -> Any:
        """Every host holds the whole tree, and gives its own devices their parts."""

        sharding: Any = self.sharding(spec)

        def place(leaf: Any) -> jax.Array:
            leaf = leaf if hasattr(leaf, "shape") else np.asarray(leaf)
            return jax.make_array_from_callback(leaf.shape, sharding, leaf.__getitem__)

        if self.span_hosts:
            return jax.tree.map(place, tree)
        return tree if self.mesh is None else jax.device_put(tree, sharding)

    def memory_budget(self) -> int:
        """Bytes for each device. Hosts must choose one width, so the smallest decides."""
        memory = device_memory()
        return int(_MEMORY_SHARE * (least_of_hosts(memory) if self.span_hosts else memory))


@dataclasses.dataclass(frozen=True)
class Program:
    """Maps the stacked inputs of `rows` runs to their stacked results.

    `at_once` calls may run side by side. `x64` is the setting that it was traced under, which
    another thread does not inherit.
    """

    compiled: Any
    devices: Devices
    rows: int
    at_once: int
    x64: bool

    def __call__(self, inputs: Any, shared: tuple[Any, ...], to_host: bool) -> Any:
        with watching_hosts(), jax.enable_x64(self.x64):
            results = self.compiled(self.devices.placed(inputs, _SPLIT), shared)
            return jax.device_get(results) if to_host else jax.block_until_ready(results)


class Compilation:
    """A program in the making. Tracing stays on the caller's thread, whose JAX settings count.

    Args:
        run: What it maps.
        one: The shapes of one run's inputs. No array is stacked until the width is known.
        shared: Those of the further arguments.
        width: How many runs are wanted on each device.
        devices: Where it will run.
        compilers: The threads that compile.
    """

    def __init__(
        self,
        run: Callable[..., Any],
        one: Any,
        shared: tuple[Any, ...],
        width: int,
        devices: Devices,
        compilers: Executor,
    ) -> None:
        self._jitted, self._one, self._shared = _jitted(by_value(run), devices), one, shared
        self._devices, self._compilers = devices, compilers
        self._wanted = self._width = width
        self._budget = devices.memory_budget()
        traced = self._traced()
        if isinstance(run, WithoutFloats) and _calls_python(traced.jaxpr.jaxpr):
            raise TypeError("a callback could read a traced float after tracing has ended")
        # A GPU's compiler tries its products on real arrays, so it must not meet one too large.
        while self._width > 1 and self._narrowed(2 * _largest_array(traced.jaxpr.jaxpr)):
            traced = self._traced()
        self._start(traced)

    def done(self) -> bool:
        return self._compiling.done()

    @functools.cached_property
    def program(self) -> Program:
        """Waits for it, and narrows its vmap until it fits the memory budget."""
        while self._narrowed(needed := _bytes_needed(self._compiling.result())):
            self._start(self._traced())
        if knows_its_memory():
            check_room(needed, "one run of this size", self._budget / _MEMORY_SHARE)
        rows, at_once = self._width * self._devices.count, max(1, self._budget // max(needed, 1))
        return Program(self._compiling.result(), self._devices, rows, at_once, jax.enable_x64.value)

    def _traced(self) -> Any:
        def stacked(kind: Any) -> jax.ShapeDtypeStruct:
            shape = self._width * self._devices.count, *kind.shape
            return jax.ShapeDtypeStruct(shape, kind.dtype, sharding=self._devices.sharding())

        def whole(kind: Any) -> jax.ShapeDtypeStruct:
            facts = {"sharding": self._devices.sharding(_WHOLE), "weak_type": kind.weak_type}
            return jax.ShapeDtypeStruct(kind.shape, kind.dtype, **facts)

        arguments = jax.tree.map(stacked, self._one), jax.tree.map(whole, self._shared)
        return self._jitted.trace(*arguments)

    def _start(self, traced: Any) -> None:
        self._compiling = self._compilers.submit(traced.lower().compile, _compiler_options())

    def _narrowed(self, needed: int) -> bool:
        """If it must be, to the width that splits the wanted runs most evenly."""
        if needed <= self._budget or self._width == 1:
            return False
        fixed = min(self._budget, sum(map(_size, jax.tree.leaves(self._shared))))
        widest = max(1, self._width * (self._budget - fixed) // (needed - fixed))
        self._width = -(-self._wanted // -(-self._wanted // widest))
        return True


@functools.lru_cache(maxsize=64)
def _jitted(run: Callable[..., Any], devices: Devices) -> Any:
    def run_chunk(inputs: Any, shared: tuple[Any, ...]) -> Any:
        if len(jax.tree.leaves(inputs)[0]) > 1:
            return jax.vmap(lambda row: run(row, *shared))(inputs)
        # A vmap over one run would wrap each CSR kernel in a loop and copy its operands.
        result = run(jax.tree.map(lambda leaf: leaf[0], inputs), *shared)
        return jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], result)

    if devices.mesh is None:
        return jax.jit(run_chunk)
    sharded = jax.shard_map(
        run_chunk, mesh=devices.mesh, in_specs=(_SPLIT, _WHOLE), out_specs=_SPLIT, check_vma=False
    )
    # Every host needs every result, to go on to the same next step.
    results = devices.sharding(_WHOLE if devices.span_hosts else _SPLIT)
    return jax.jit(sharded, out_shardings=results)


def _operations(jaxpr: Any) -> Iterator[Any]:
    """Its innermost equations: those in loops, branches and calls too."""
    for equation in jaxpr.eqns:
        inner = list(jax.extend.core.jaxprs_in_params(equation.params))
        yield from (each for part in inner for each in _operations(part)) if inner else [equation]


def _largest_array(jaxpr: Any) -> int:
    """In bytes, on one device."""
    return max((_size(out.aval) for each in _operations(jaxpr) for out in each.outvars), default=0)


@functools.lru_cache(maxsize=64)
def _calls_python(jaxpr: Any) -> bool:
    return any("callback" in each.params for each in _operations(jaxpr))


def _size(kind: Any) -> int:
    return kind.size * kind.dtype.itemsize if hasattr(kind, "dtype") else 0


def _bytes_needed(compiled: Any) -> int:
    use = compiled.memory_analysis()
    return use.argument_size_in_bytes + use.output_size_in_bytes + use.temp_size_in_bytes


def _compiler_options() -> dict[str, Any]:
    tuned = kernels_on() and not jax.config.read("jax_disable_most_optimizations")
    return (COMPILER_OPTIONS if tuned else {}) | (_DETERMINISTIC if deterministic.value else {})
