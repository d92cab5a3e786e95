"""Runs a user's trainings on any `concurrent.futures.Executor`, and notices those that fail."""

import concurrent.futures
import contextlib
import functools
import os
import time
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

import cloudpickle
from joblib.externals import loky

from jgnnmi.errors import InputError, ResourceError

Name = TypeVar("Name")

# Without a limit from the user, a worker hangs once it takes this much longer than the others did.
_TIMES_LONGER, _LEAST_SECONDS = 10, 600
_IMPORTED_BY = os.getpid()


def outcomes(
    executor: Executor,
    work: Mapping[Name, Callable[[], Any]],
    modules: Sequence[types.ModuleType],
    most_minutes: float | None,
    late: Callable[[Name, Any], None],
) -> Iterator[tuple[Name, Any]]:
    """Yields each one's result, or its error, as it ends.

    Args:
        executor: Runs them.
        work: By name.
        modules: The user's own, which are sent whole. A worker that imported them would miss any
            value that was set since, such as a flag.
        most_minutes: The longest wait for the next one to end.
        late: If this is closed early, those not begun are cancelled, and it gets the others.
    """

    def end(name: Name, future: Future[Any]) -> None:
        if not (future.cancelled() or future.exception()):
            late(name, future.result())

    waiting: dict[Future[Any], Name] = {}
    longest = None
    try:
        for name, each in work.items():
            waiting[executor.submit(_run, _pickled(each, modules))] = name
        while waiting:
            limit = longest and max(_TIMES_LONGER * longest, _LEAST_SECONDS)
            limit = 60 * most_minutes if most_minutes else limit
            start = time.monotonic()
            done, _ = concurrent.futures.wait(waiting, limit, concurrent.futures.FIRST_COMPLETED)
            waited = time.monotonic() - start
            if limit and not done:
                raise ResourceError(
                    f"no training has finished for {limit / 60:.3g} minutes, so a worker seems to "
                    "hang; if one may take longer, give max_training_minutes"
                )
            for future in done:
                if not isinstance(outcome := _outcome(future), Exception):
                    longest = max(longest or 0, waited)
                yield waiting.pop(future), outcome
    except concurrent.futures.BrokenExecutor as error:
        raise ResourceError(f"the executor is broken: {error}") from error
    finally:
        for future, name in waiting.items():
            future.cancel()
            future.add_done_callback(functools.partial(end, name))


def _pickled(work: Callable[[], Any], modules: Sequence[types.ModuleType]) -> bytes:
    """Most executors' own pickling takes no lambda, and no function from a notebook."""
    already = cloudpickle.list_registry_pickle_by_value()
    try:
        with contextlib.ExitStack() as undo:
            for module in (each for each in modules if each.__name__ not in already):
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
            return bytes(cloudpickle.dumps(work))
    except Exception as error:  # a user's object may raise anything
        raise InputError(
            f"train cannot be sent to the executor: {error}; make what cannot be pickled inside it"
        ) from error


def _run(pickled: bytes) -> Any:
    if os.getpid() != _IMPORTED_BY:  # a forked worker lacks JAX's and torch's threads, and hangs
        with loky.ProcessPoolExecutor(1) as fresh:
            return fresh.submit(_run, pickled).result()
    return cloudpickle.loads(pickled)()


def _outcome(future: Future[Any]) -> Any:
    try:
        return future.result()
    except InputError as error:
        return error
    except Exception as error:  # an error of the user's own comes as an `InputError`
        lost = ResourceError(f"a worker was lost, or could not run a training: {error!r}")
        lost.__cause__ = error
        return lost
