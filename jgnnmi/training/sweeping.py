"""The one sweep: many runs, vmapped in chunks, with a chunk on every core.

`sweep` takes stacked inputs, as `jax.vmap` does. `stream` takes runs one by one, of any mix of
functions and shapes, and holds only those in flight. Both feed the same dispatcher.
"""

import collections
import dataclasses
import functools
import inspect
import os
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jgnnmi.errors import InputError
from jgnnmi.options import whole

Tag = TypeVar("Tag")

_ACCELERATOR_CHUNK = 8


class Job(NamedTuple, Generic[Tag]):
    """One call of `run(inputs, *shared)`, and a tag that comes back with its result.

    Neighbouring jobs join one vmap, up to `chunk_size` of them, if they have the same `run`, the
    same shapes, and the very same arrays in `shared`.
    """

    tag: Tag
    run: Callable[..., Any]
    inputs: Any
    shared: tuple[Any, ...] = ()
    chunk_size: int = 1


def sweep(run: Callable[..., Any], inputs: Any, *shared: Any, chunk_size: int | None = None) -> Any:
    """Computes `run(inputs[i], *shared)` for every i, and stacks the results on the host.

    Args:
        run: A pure function, such as a `Run`.
        inputs: An array or pytree with the runs along its first axis: keys, labels, graphs.
        *shared: Further arguments, the same for every run.
        chunk_size: How many runs one `jax.vmap` holds. By default 1 on a CPU, where the cores
            take chunks side by side, and up to 8 elsewhere. It changes results only by rounding.
    """
    lengths = {np.shape(leaf)[:1] for leaf in jax.tree.leaves(inputs)}
    if len(lengths) != 1 or lengths & {(), (0,)}:
        raise InputError("inputs must be arrays that share a first axis, with a row a run")
    ((count,),) = lengths
    if chunk_size is None:
        chunk_size = 1 if jax.default_backend() == "cpu" else even_chunk_size(count)
    size = min(count, whole(1)("chunk_size", chunk_size))
    shared = jax.device_put(shared)

    def chunk(start: int) -> Job[None]:
        rows = np.minimum(np.arange(start, start + size), count - 1)
        return Job(None, run, jax.tree.map(lambda leaf: leaf[rows], inputs), shared)

    results = [result for _, result in _dispatch(map(chunk, range(0, count, size)))]
    return jax.tree.map(lambda *parts: _module(parts[0]).concatenate(parts)[:count], *results)


def stream(jobs: Iterable[Job[Tag]]) -> Iterator[tuple[Tag, Any]]:
    """Yields each job's tag and result, in order, reading `jobs` only a little ahead."""
    for tags, results in _dispatch(map(_stacked, _grouped(jobs))):
        for row, tag in enumerate(tags):
            yield tag, jax.tree.map(lambda leaf: leaf[row], results)  # noqa: B023


def even_chunk_size(runs: int) -> int:
    """A chunk size for wide vmaps that leaves the last chunk as full as it can be."""
    chunks = -(-runs // _ACCELERATOR_CHUNK)
    return -(-runs // chunks)


def _grouped(jobs: Iterable[Job[Tag]]) -> Iterator[list[Job[Tag]]]:
    def kind(job: Job[Tag]) -> Hashable:
        return _signature(job), job.chunk_size, tuple(map(id, jax.tree.leaves(job.shared)))

    group: list[Job[Tag]] = []
    for job in jobs:
        if group and kind(job) != kind(group[0]):
            yield group
            group = []
        group.append(job)
        if len(group) == job.chunk_size:
            yield group
            group = []
    if group:
        yield group


def _stacked(group: list[Job[Tag]]) -> Job[list[Tag]]:
    # A short chunk repeats its last run: another width would mean another program and rounding.
    first, filled = group[0], group + group[-1:] * (group[0].chunk_size - len(group))
    inputs = jax.tree.map(
        lambda *rows: _module(rows[0]).stack(rows), *(job.inputs for job in filled)
    )
    return Job([job.tag for job in group], first.run, inputs, first.shared)


def _dispatch(chunks: Iterable[Job[Tag]]) -> Iterator[tuple[Tag, Any]]:
    """Compiles on this thread, once a shape, while other threads run the earlier chunks.

    Threads on one CPU device share a compilation; a device for each core would need one each,
    and a JAX setting that a library must not change.
    """
    workers = _usable_cores() if jax.default_backend() == "cpu" else 1
    programs: dict[Hashable, Callable[..., Any]] = {}
    running: collections.deque[tuple[Tag, Future[Any]]] = collections.deque()
    pool = ThreadPoolExecutor(workers, thread_name_prefix="jgnnmi-sweep")
    try:
        for chunk in chunks:
            signature, arguments = _signature(chunk), (chunk.inputs, chunk.shared)
            if signature not in programs:
                programs[signature] = (
                    _vmapped(_by_value(chunk.run)).lower(*arguments).compile(_compiler_options())
                )
            running.append((chunk.tag, pool.submit(_execute, programs[signature], arguments)))
            while running and (len(running) > 2 * workers or running[0][1].done()):
                tag, future = running.popleft()
                yield tag, future.result()
        for tag, future in running:
            yield tag, future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _compiler_options() -> dict[str, Any]:
    """On a CPU, LLVM's first level compiles a third sooner, and these programs run as fast."""
    return {"xla_backend_optimization_level": 1} if jax.default_backend() == "cpu" else {}


def _execute(program: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    return jax.device_get(program(*arguments))


@functools.lru_cache(maxsize=64)
def _vmapped(run: Callable[..., Any]) -> Any:
    @jax.jit
    def run_chunk(inputs: Any, shared: tuple[Any, ...]) -> Any:
        if len(jax.tree.leaves(inputs)[0]) > 1:
            return jax.vmap(lambda row: run(row, *shared))(inputs)
        # A vmap over one run would wrap each CSR kernel in a loop and copy its operands.
        result = run(jax.tree.map(lambda leaf: leaf[0], inputs), *shared)
        return jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], result)

    return run_chunk


@dataclasses.dataclass(frozen=True)
class _Bound:
    function: Callable[..., Any]
    owner: Hashable

    def __call__(self, *arguments: Any) -> Any:
        return self.function(self.owner, *arguments)


def _by_value(run: Callable[..., Any]) -> Callable[..., Any]:
    """Python compares bound methods by their owner's address; equal owners can share a program."""
    if inspect.ismethod(run) and isinstance(run.__self__, Hashable):
        return _Bound(run.__func__, run.__self__)
    return run


def _signature(job: Job[Any]) -> Hashable:
    leaves, structure = jax.tree.flatten((job.inputs, job.shared))
    return _by_value(job.run), structure, tuple(jax.typeof(leaf) for leaf in leaves)


def _module(array: Any) -> Any:
    """NumPy where it will do, since it compiles nothing; typed keys need JAX."""
    return jnp if isinstance(array, jax.Array) else np


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
