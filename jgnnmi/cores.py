"""The cores that this process may use, and plain Python work spread over them."""

import functools
import multiprocessing
import operator
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

import joblib

Result = TypeVar("Result")

_MOST_WORKERS = 8

_may_fork = False

usable_cores = functools.cache(joblib.cpu_count)


def allow_forks() -> None:
    """For the command line. Forking is unsafe beside a caller's threads, and on macOS."""
    global _may_fork
    _may_fork = sys.platform == "linux"


def side_by_side(tasks: Sequence[Callable[[], Result]]) -> list[Result]:
    """Each task's result, in order. Tasks must be picklable, and must not use JAX.

    Workers are forked, since joblib's usual ones would each spend seconds on importing the
    package. joblib's own forking pool waits for ever if a worker is killed.
    """
    workers = min(usable_cores(), len(tasks), _MOST_WORKERS)
    if not _may_fork or workers < 2:
        return [task() for task in tasks]
    with (
        warnings.catch_warnings(),
        ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start_worker) as pool,
    ):
        warnings.filterwarnings("ignore", r".*fork\(\)")
        return list(pool.map(operator.call, tasks))


def _start_worker() -> None:
    """The parent reports Ctrl-C. If it is killed, its workers must not keep its folder locked."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent: Any = multiprocessing.parent_process()
    threading.Thread(target=lambda: parent.join() or os._exit(1), daemon=True).start()
