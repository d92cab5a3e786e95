"""Runs one side of a comparison in a new process: its start is cold, and its peak its own."""

import argparse
import concurrent.futures
import importlib
import math
import multiprocessing
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple


class Measured(NamedTuple):
    """Seconds for one run; `compiling` is what the first call took beyond a warm one, in all."""

    seconds: float
    accuracy: float = float("nan")
    compiling: float = float("nan")
    gigabytes: float = float("nan")


Pair = tuple[Measured, Measured]


def chosen_rows(description: str) -> tuple[Callable[[str], bool], int]:
    """From the command line: whether a row's name is wanted, and how many rounds."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("picked", nargs="*", help="only the rows whose names contain these")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()

    def wanted(name: str) -> bool:
        return not given.picked or any(part in name for part in given.picked)

    return wanted, given.rounds


def middle_round(pairs: list[Pair]) -> tuple[Pair, str]:
    """The middle pair by its ratio of times, or the lower of two; and that ratio with the range."""

    def ratio(pair: Pair) -> float:
        return pair[1].seconds / pair[0].seconds

    pairs = sorted(pairs, key=ratio)
    middle = pairs[(len(pairs) - 1) // 2]
    return middle, f"{ratio(middle):.1f} ({ratio(pairs[0]):.1f} to {ratio(pairs[-1]):.1f})"


def in_new_process(function: str, *arguments: Any) -> Measured:
    """`function` is `module.name` in this package, imported there alone: torch or JAX, not both."""
    spawn = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, spawn) as pool:
        return pool.submit(_measure, function, arguments).result()


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def function_of(function: str) -> Callable[..., Any]:
    module, name = function.split(".")
    return getattr(importlib.import_module(f"benchmarks.{module}"), name)


def _measure(function: str, arguments: tuple[Any, ...]) -> Measured:
    measured = function_of(function)(*arguments)
    return (
        measured._replace(gigabytes=peak_gigabytes())
        if math.isnan(measured.gigabytes)
        else measured
    )


def peak_gigabytes() -> float:
    # Not getrusage, whose peak a new process inherits from its parent.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return int(peak) * 1024 / 1e9
