"""The one sweep: many runs, vmapped in chunks, with a chunk on every core or device.

`sweep` takes stacked inputs, as `jax.vmap` does. `stream` takes runs one by one, of any mix of
functions and shapes, and holds only those in flight. Both feed the same dispatcher.
"""

import collections
import itertools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import numpy as np

from jgnnmi.cores import usable_cores
from jgnnmi.errors import InputError
from jgnnmi.options import whole
from jgnnmi.training.programs import (
    Compilation,
    Program,
    array_module,
    by_value,
    join_runs,
    on_every_device,
    run_count,
    take_runs,
)

Tag = TypeVar("Tag")

_ACCELERATOR_CHUNK = 8
# How far a stream may read past a chunk whose program is not compiled yet.
_CHUNKS_AHEAD, _BYTES_AHEAD = 16, 2**26
_MOST_COMPILERS = 4


class Job(NamedTuple, Generic[Tag]):
    """One call of `run(inputs, *shared)`, and a tag that comes back with its result.

    Neighbouring jobs join one vmap, up to `chunk_size` of them, if they have the same `run`, the
    same shapes, and the very same arrays in `shared`. One that is not `traced` is simply called.
    """

    tag: Tag
    run: Callable[..., Any]
    inputs: Any
    shared: tuple[Any, ...] = ()
    chunk_size: int = 1
    traced: bool = True


def sweep(run: Callable[..., Any], inputs: Any, *shared: Any, chunk_size: int | None = None) -> Any:
    """Computes `run(inputs[i], *shared)` for every i, and stacks the results on the host.

    Args:
        run: A pure function, such as a `Run`.
        inputs: An array or pytree with the runs along its first axis: keys, labels, graphs.
        *shared: Further arguments, the same for every run.
        chunk_size: How many runs one `jax.vmap` holds on each device. By default 1 on a CPU,
            where the cores take chunks side by side, and up to 8 elsewhere. It is lowered if it
            would not fit in memory, and changes results only by rounding.
    """
    lengths = {np.shape(leaf)[:1] for leaf in jax.tree.leaves(inputs)}
    if len(lengths) != 1 or lengths & {(), (0,)}:
        raise InputError("inputs must be arrays that share a first axis, with a row a run")
    count, devices = run_count(inputs), jax.device_count()
    if chunk_size is None:
        chunk_size = 1 if jax.default_backend() == "cpu" else even_chunk_size(count)
    size = min(-(-count // devices), whole(1)("chunk_size", chunk_size)) * devices
    shared = jax.device_put(shared)
    chunks = (Job(None, run, take_runs(inputs, at, size), shared) for at in range(0, count, size))
    return join_runs([result for _, result in _dispatch(chunks)], count)


def stream(jobs: Iterable[Job[Tag]]) -> Iterator[tuple[Tag, Any]]:
    """Yields each job's tag and result, in order, reading `jobs` only a little ahead."""
    for traced, alike in itertools.groupby(jobs, lambda job: job.traced):
        if not traced:
            yield from ((job.tag, job.run(job.inputs, *job.shared)) for job in alike)
            continue
        for tags, results in _dispatch(map(_stacked, _grouped(alike))):
            for row, tag in enumerate(tags):
                yield tag, jax.tree.map(operator.itemgetter(row), results)


def stream_groups(
    groups: Iterable[tuple[Tag, Sequence[Job[Any]]]],
) -> Iterator[tuple[Tag, dict[Any, Any]]]:
    """As `stream`, for jobs that belong together: each group's tag, and its results by theirs."""
    begun: collections.deque[tuple[Tag, int, dict[Any, Any]]] = collections.deque()

    def jobs() -> Iterator[Job[Any]]:
        for tag, own in groups:
            results: dict[Any, Any] = {}
            begun.append((tag, len(own), results))
            yield from (job._replace(tag=(results, job.tag)) for job in own)

    def finished() -> Iterator[tuple[Tag, dict[Any, Any]]]:
        while begun and begun[0][1] == len(begun[0][2]):
            tag, _, results = begun.popleft()
            yield tag, results

    for (results, tag), result in stream(jobs()):
        results[tag] = result
        yield from finished()
    yield from finished()


def even_chunk_size(runs: int) -> int:
    """A chunk size for wide vmaps that leaves the last chunk as full as it can be."""
    each = -(-runs // jax.device_count())
    return -(-each // -(-each // _ACCELERATOR_CHUNK))


def _grouped(jobs: Iterable[Job[Tag]]) -> Iterator[list[Job[Tag]]]:
    """Enough jobs for a chunk on each device."""

    def kind(job: Job[Tag]) -> Hashable:
        return _signature(job), job.chunk_size, _addresses(job.shared)

    group: list[Job[Tag]] = []
    for job in jobs:
        if group and kind(job) != kind(group[0]):
            yield group
            group = []
        group.append(job)
        if len(group) == job.chunk_size * jax.device_count():
            yield group
            group = []
    if group:
        yield group


def _stacked(group: list[Job[Tag]]) -> Job[list[Tag]]:
    first, rows = group[0], (job.inputs for job in group)
    inputs = jax.tree.map(lambda *leaves: array_module(leaves[0]).stack(leaves), *rows)
    filled = take_runs(inputs, 0, first.chunk_size * jax.device_count())
    return Job([job.tag for job in group], first.run, filled, first.shared)


def _dispatch(chunks: Iterable[Job[Tag]]) -> Iterator[tuple[Tag, Any]]:
    """Traces on this thread, once a shape, while other threads run the earlier chunks.

    Threads on one CPU device share a compilation; a device for each core would need one each,
    and a JAX setting that a library must not change.
    """
    if jax.process_count() > 1:  # hosts must meet in one order, which threads would not keep
        for tag, program, arguments in _with_programs(chunks, 0):
            yield tag, program(*arguments)
        return
    workers = usable_cores() if jax.default_backend() == "cpu" and jax.device_count() == 1 else 1
    running: collections.deque[tuple[Tag, Future[Any]]] = collections.deque()
    pool = ThreadPoolExecutor(workers, thread_name_prefix="jgnnmi-sweep")
    try:
        for tag, program, arguments in _with_programs(chunks, _CHUNKS_AHEAD):
            running.append((tag, pool.submit(program, *arguments)))
            room = min(2 * workers, program.at_once - 1)
            while running and (len(running) > room or running[0][1].done()):
                done, future = running.popleft()
                yield done, future.result()
        for done, future in running:
            yield done, future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _with_programs(chunks: Iterable[Job[Tag]], ahead: int) -> Iterator[tuple[Tag, Program, Any]]:
    """Rather than wait for one program, reads on and starts those of the next chunks."""
    waiting: collections.deque[tuple[Tag, Compilation, Any]] = collections.deque()

    def is_full() -> bool:
        arrays = jax.tree.leaves([arguments for *_, arguments in waiting])
        return len(waiting) > ahead or sum(getattr(a, "nbytes", 0) for a in arrays) > _BYTES_AHEAD

    def first() -> tuple[Tag, Program, Any]:
        tag, compilation, arguments = waiting.popleft()
        return tag, compilation.program, arguments

    compilers = ThreadPoolExecutor(min(usable_cores(), _MOST_COMPILERS), "jgnnmi-compiler")
    try:
        for started in _with_compilations(chunks, compilers):
            waiting.append(started)
            while waiting and (waiting[0][1].done() or is_full()):
                yield first()
        while waiting:
            yield first()
    finally:
        compilers.shutdown(wait=False, cancel_futures=True)


def _with_compilations(
    chunks: Iterable[Job[Tag]], compilers: Executor
) -> Iterator[tuple[Tag, Compilation, Any]]:
    started: dict[Hashable, Compilation] = {}
    given: Any = None  # kept, so that no new array can take an old one's address
    for chunk in chunks:
        if given is None or _addresses(chunk.shared) != _addresses(given):
            given, shared = chunk.shared, on_every_device(chunk.shared)
        if (signature := _signature(chunk)) not in started:
            started[signature] = Compilation(chunk.run, chunk.inputs, shared, compilers)
        yield chunk.tag, started[signature], (chunk.inputs, shared)


def _addresses(shared: tuple[Any, ...]) -> Hashable:
    leaves, structure = jax.tree.flatten(shared)
    return structure, tuple(map(id, leaves))


def _signature(job: Job[Any]) -> Hashable:
    leaves, structure = jax.tree.flatten((job.inputs, job.shared))
    return by_value(job.run), structure, tuple(jax.typeof(leaf) for leaf in leaves)
