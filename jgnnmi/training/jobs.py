"""The one sweep: many runs, vmapped in chunks, with a chunk on every core or device.

`sweep` takes stacked inputs, as `jax.vmap` does. `stream` takes runs one by one, of any mix of
functions and shapes, and holds only those in flight. Both feed the same dispatcher.
"""

import collections
import functools
import itertools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh

from jgnnmi.devices import accelerated
from jgnnmi.errors import InputError
from jgnnmi.options import whole
from jgnnmi.training.dispatch import Batch, addresses, dispatch, shapes_of, signature
from jgnnmi.training.programs import Devices
from jgnnmi.training.resident import array_module, resident_rows, stacked_on_device, stacked_on_host

Tag = TypeVar("Tag")

# The most runs in one vmap, and the most bytes that they may hold on the host while they wait.
_WIDEST, _MOST_HELD = 1024, 2**30


class Job(NamedTuple, Generic[Tag]):
    """One call of `run(inputs, *shared)`, and a tag that comes back with its result.

    Neighbouring jobs join one vmap if they have the same `run`, the same shapes, and the very same
    arrays in `shared`: up to `chunk_size` of them, or with None as many as the memory holds. One
    that is not `traced` is simply called.
    """

    tag: Tag
    run: Callable[..., Any]
    inputs: Any
    shared: tuple[Any, ...] = ()
    chunk_size: int | None = 1
    traced: bool = True


def usual_width(on_cpu: int = 1) -> int | None:
    """A `Job`'s chunk size. A CPU's cores take narrow chunks side by side."""
    return None if accelerated() else on_cpu


def sweep(
    run: Callable[..., Any],
    inputs: Any,
    *shared: Any,
    chunk_size: int | None = None,
    mesh: Mesh | None = None,
) -> Any:
    """Computes `run(inputs[i], *shared)` for every i, and stacks the results on the host.

    Args:
        run: A pure function, such as a `Run`.
        inputs: An array or pytree with the runs along its first axis: keys, labels, graphs.
        *shared: Further arguments, the same for every run.
        chunk_size: How many runs one `jax.vmap` holds on each device. By default 1 on a CPU,
            where the cores take chunks side by side, and up to 1,024 elsewhere. It is lowered if
            it would not fit in memory, and changes results only by rounding.
        mesh: The devices that the runs are spread over, whatever its axes; by default all of them.
            Each gets `shared` whole.

    Examples:
        >>> sweep(lambda row, scale: scale * row.sum(), np.ones((3, 2)), 10.0).tolist()
        [20.0, 20.0, 20.0]
    """
    lengths = {np.shape(leaf)[:1] for leaf in jax.tree.leaves(inputs)}
    if len(lengths) != 1 or lengths & {(), (0,)}:
        raise InputError("inputs must be arrays that share a first axis, with a row a run")
    if not isinstance(mesh, Mesh | None):
        raise InputError(f"mesh must be a jax.sharding.Mesh, not {type(mesh).__name__}")
    ((count,),), devices = lengths, Devices.of(mesh)
    widest = usual_width() if chunk_size is None else whole(1)("chunk_size", chunk_size)
    each = -(-count // devices.count)
    width = -(-each // -(-each // (widest or _WIDEST)))  # which fills the last chunk best

    def stack(places: list[int]) -> Any:
        return jax.tree.map(operator.itemgetter(np.array(places)), inputs)

    one = jax.tree.map(lambda t: jax.core.ShapedArray(t.shape[1:], t.dtype), shapes_of(inputs))
    batch = Batch(run, one, jax.device_put(shared), width, stack, [None] * count)
    chunks = (results for _, results in dispatch([batch], devices))
    return jax.tree.map(lambda *parts: array_module(parts[0]).concatenate(parts)[:count], *chunks)


def stream(jobs: Iterable[Job[Tag]], resident: bool = False) -> Iterator[tuple[Tag, Any]]:
    """Yields each job's tag and result, in order, reading `jobs` only a little ahead.

    With `resident`, results stay on an accelerator for later jobs, each array as a `Resident`.
    """
    devices = Devices.of()
    on_device = accelerated() and not devices.span_hosts
    stack: Any = stacked_on_host
    if on_device:
        stack = functools.partial(stacked_on_device, sharding=devices.sharding())
    for traced, alike in itertools.groupby(jobs, lambda job: job.traced):
        if not traced:
            yield from ((job.tag, _on_host(job.run(job.inputs, *job.shared))) for job in alike)
            continue
        batches = (_batch(*group, devices, stack) for group in _grouped(alike, devices))
        for tags, results in dispatch(batches, devices, not (resident and on_device)):
            if resident and on_device:
                yield from zip(tags, resident_rows(results, len(tags)), strict=True)
            else:
                for row, tag in enumerate(tags):
                    yield tag, jax.tree.map(operator.itemgetter(row), results)


def stream_groups(
    groups: Iterable[tuple[Tag, Sequence[Job[Any]]]], resident: bool = False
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

    for (results, tag), result in stream(jobs(), resident):
        results[tag] = result
        yield from finished()
    yield from finished()


def _on_host(result: Any) -> Any:
    """With NumPy arrays in place of JAX's, as a traced job's result has."""
    return jax.tree.map(lambda x: np.asarray(x) if isinstance(x, jax.Array) else x, result)


def _grouped(jobs: Iterable[Job[Tag]], devices: Devices) -> Iterator[tuple[list[Job[Tag]], int]]:
    """Enough jobs for a chunk on each device, and the bytes of their inputs on the host."""

    def kind(job: Job[Tag]) -> Hashable:
        return signature(job.run, job.inputs, job.shared), job.chunk_size, addresses(job.shared)

    group: list[Job[Tag]] = []
    held, seen, usual = 0, set[int](), None
    for job in jobs:
        if (own := kind(job)) != usual and group:
            yield group, held
            group, held, seen = [], 0, set()
        group.append(job)
        new = {id(leaf): leaf for leaf in jax.tree.leaves(job.inputs) if id(leaf) not in seen}
        held, usual = held + sum(getattr(leaf, "nbytes", 0) for leaf in new.values()), own
        seen.update(new)
        is_heavy = job.chunk_size is None and held > _MOST_HELD and len(group) % devices.count == 0
        if is_heavy or len(group) == (job.chunk_size or _WIDEST) * devices.count:
            yield group, held
            group, held, seen = [], 0, set()
    if group:
        yield group, held


def _batch(group: list[Job[Tag]], held: int, devices: Devices, stack: Callable[..., Any]) -> Batch:
    first, each = group[0], -(-len(group) // devices.count)
    step = 1 << max(each.bit_length() - 3, 0)  # few widths mean few programs
    return Batch(
        first.run,
        shapes_of(first.inputs),
        first.shared,
        first.chunk_size or -(-each // step) * step,
        lambda places: stack([group[at].inputs for at in places]),
        [job.tag for job in group],
        held,
    )
