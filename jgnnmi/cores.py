"""The cores that this process may use, and plain Python work spread over them."""

import contextlib
import math
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

from jgnnmi.cgroups import cpu_limit

Result = TypeVar("Result")

_MOST_WORKERS = 8

_may_fork = False
_inherited: Sequence[Callable[[], Any]] = ()


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, cpu_limit()))


def allow_forks() -> None:
    """For a program that knows all its threads. A library does not, and macOS has its own."""
    global _may_fork
    _may_fork = sys.platform == "linux"


def side_by_side(tasks: Sequence[Callable[[], Result]]) -> list[Result]:
    """Each task's result, in order. No task may use JAX, whose threads a fork leaves behind.

    A forked worker has the imports and the data already; a new one would load them for seconds.
    """
    workers = min(usable_cores(), len(tasks), _MOST_WORKERS)
    if not _may_fork or workers < 2:
        return [task() for task in tasks]
    with _ctrl_c_held() as pressed:
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _enter, (tasks,))
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", r".*fork\(\)")
                promised = [pool.submit(_run, index) for index in range(len(tasks))]
            return [promise.result() for promise in promised if not pressed]
        finally:
            pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def _ctrl_c_held() -> Iterator[list[int]]:
    """Puts off a first Ctrl-C to the block's end: a fork would lose it, and a pool could hang."""
    pressed: list[int] = []

    def hold(number: int, _: object) -> None:
        pressed.append(number)
        signal.signal(signal.SIGINT, usual)

    usual = signal.getsignal(signal.SIGINT)
    if callable(usual):  # a background job ignores Ctrl-C
        signal.signal(signal.SIGINT, hold)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, usual)
        if pressed:
            signal.raise_signal(signal.SIGINT)


def _enter(tasks: Sequence[Callable[[], Any]]) -> None:
    global _inherited
    _inherited = tasks
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to report
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _run(index: int) -> Any:
    return _inherited[index]()


def _end_with_parent() -> None:
    """Or a killed command's workers would hold the lock on its folder for ever."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
