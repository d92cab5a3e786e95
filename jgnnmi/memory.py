"""The process's memory: how much there is, what cannot fit, and Python's collector."""

import contextlib
import gc
import os
import sys
from collections.abc import Iterator

from jgnnmi.cgroups import memory_limit
from jgnnmi.errors import InputError


def host_memory() -> int:
    """In bytes: the machine's, or its container's or job's limit if that is lower."""
    if not hasattr(os, "sysconf"):  # Windows, where only the allocation itself can fail
        return sys.maxsize
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return int(min(physical, memory_limit()))


def check_room(needed: float, what: str, room: float | None = None) -> None:
    """`needed` is the least number of bytes that `what` takes."""
    room = room or host_memory()
    if needed > room:
        raise InputError(
            f"{what} would take at least {needed / 1e9:,.1f} GB of memory, and there is "
            f"{room / 1e9:,.1f} GB"
        )


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # makes all that is new old, without walking through it
            gc.freeze()
            gc.unfreeze()
        if was_running:
            gc.enable()
