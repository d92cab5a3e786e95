"""Keeps the compilers and the devices busy, a little ahead of whoever reads the results."""

import collections
import contextlib
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax

from jgnnmi.cores import usable_cores
from jgnnmi.devices import accelerated
from jgnnmi.training.bound import Bound, WithoutFloats, by_value
from jgnnmi.training.programs import Compilation, Devices, Program
from jgnnmi.training.resident import as_arrays, type_of

# How far it may read past a batch whose program is not compiled yet.
_BATCHES_AHEAD, _BYTES_AHEAD = 16, 2**26
_MOST_COMPILERS = 8
# Functions that failed with traced floats, and so are not tried that way again.
_NEED_VALUES: collections.deque[WithoutFloats] = collections.deque(maxlen=64)


class Batch(NamedTuple):
    """Runs of one function and shape. They go in as many chunks as the memory needs.

    Attributes:
        one: The shapes of a run's inputs.
        width: How many are wanted in one vmap, on each device.
        stack: Gives the stacked inputs of the runs at these places.
        tags: One for each run.
        held: The bytes that it keeps alive on the host.
    """

    run: Callable[..., Any]
    one: Any
    shared: tuple[Any, ...]
    width: int
    stack: Callable[[list[int]], Any]
    tags: list[Any]
    held: int = 0


def dispatch(
    batches: Iterable[Batch], devices: Devices, to_host: bool = True
) -> Iterator[tuple[list[Any], Any]]:
    """Yields each chunk's tags and stacked results, which may have rows to spare.

    It traces on this thread, once a shape, while other threads run the earlier chunks. Threads on
    one CPU device share a compilation; a device for each core would need one each, and a JAX
    setting that a library must not change.
    """
    if devices.span_hosts:  # hosts must meet in one order, which threads would not keep
        for tags, program, arguments in _chunks(batches, devices, 0):
            yield tags, program(*arguments, to_host)
        return
    workers = 1 if accelerated() or devices.count > 1 else usable_cores()
    running: collections.deque[tuple[list[Any], Future[Any]]] = collections.deque()
    pool = ThreadPoolExecutor(workers, thread_name_prefix="jgnnmi-sweep")
    try:
        for tags, program, arguments in _chunks(batches, devices, _BATCHES_AHEAD):
            running.append((tags, pool.submit(program, *arguments, to_host)))
            room = min(2 * workers, program.at_once - 1)
            while running and (len(running) > room or running[0][1].done()):
                done, future = running.popleft()
                yield done, future.result()
        for done, future in running:
            yield done, future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def addresses(shared: tuple[Any, ...]) -> Hashable:
    leaves, structure = jax.tree.flatten(shared)
    return structure, tuple(map(id, leaves))


def signature(run: Callable[..., Any], *arguments: Any) -> Hashable:
    leaves, structure = jax.tree.flatten(arguments)
    return by_value(run), structure, tuple(map(type_of, leaves))


def _chunks(
    batches: Iterable[Batch], devices: Devices, ahead: int
) -> Iterator[tuple[list[Any], Program, tuple[Any, Any]]]:
    """A short chunk repeats its last run: another width would mean another program."""
    given: Any = None  # kept, so that no new array can take an old one's address
    for batch, program in _with_programs(batches, devices, ahead):
        if given is None or addresses(batch.shared) != addresses(given):
            given, shared = batch.shared, devices.placed(as_arrays(batch.shared))
        for start in range(0, len(batch.tags), program.rows):
            places = [min(at, len(batch.tags) - 1) for at in range(start, start + program.rows)]
            yield batch.tags[start : start + program.rows], program, (batch.stack(places), shared)


def _with_programs(
    batches: Iterable[Batch], devices: Devices, ahead: int
) -> Iterator[tuple[Batch, Program]]:
    """Rather than wait for one program, reads on and starts those of the next batches."""
    waiting: collections.deque[tuple[Batch, Compilation]] = collections.deque()

    def is_full() -> bool:
        shared = {id(a): a for batch, _ in waiting for a in jax.tree.leaves(batch.shared)}
        held = sum(batch.held for batch, _ in waiting)
        held += sum(getattr(array, "nbytes", 0) for array in shared.values())
        return len(waiting) > ahead or held > _BYTES_AHEAD * (16 if accelerated() else 1)

    def first() -> tuple[Batch, Program]:
        batch, compilation = waiting.popleft()
        return batch, compilation.program

    compilers = ThreadPoolExecutor(min(usable_cores(), _MOST_COMPILERS), "jgnnmi-compiler")
    try:
        for started in _with_compilations(batches, devices, compilers):
            waiting.append(started)
            while waiting and (waiting[0][1].done() or is_full()):
                yield first()
        while waiting:
            yield first()
    finally:
        compilers.shutdown(wait=False, cancel_futures=True)


def _with_compilations(
    batches: Iterable[Batch], devices: Devices, compilers: Executor
) -> Iterator[tuple[Batch, Compilation]]:
    started: dict[Hashable, Compilation] = {}

    def start(batch: Batch) -> tuple[Batch, Compilation]:
        if (key := (signature(batch.run, batch.one, batch.shared), batch.width)) not in started:
            started[key] = Compilation(
                batch.run, batch.one, shapes_of(batch.shared), batch.width, devices, compilers
            )
        return batch, started[key]

    def start_with_traced_floats(batch: Batch) -> tuple[Batch, Compilation]:
        """A user's method may branch on a float, or hash it. Its floats are then constants."""
        floats, structure = jax.tree.flatten(batch.run)
        if not (isinstance(batch.run, Bound) and floats):
            return start(batch)
        general = batch._replace(run=WithoutFloats(structure), shared=(floats, *batch.shared))
        with contextlib.suppress(Exception):  # an error with another cause is raised again below
            if general.run in _NEED_VALUES:
                general = batch
            return start(general)
        particular = start(batch)
        _NEED_VALUES.append(WithoutFloats(structure))
        return particular

    return map(start_with_traced_floats, batches)


def shapes_of(tree: Any) -> Any:
    return jax.tree.map(type_of, tree)
