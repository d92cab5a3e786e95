"""How much memory the process may use, and the refusal of what cannot fit."""

import contextlib
import functools
import os
import sys
from pathlib import Path

from jgnnmi.errors import InputError

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # cgroups 2, and cgroups 1


def host_memory() -> int:
    """In bytes: the machine's, or its container's or job's limit if that is lower."""
    if not hasattr(os, "sysconf"):  # Windows, where only the allocation itself can fail
        return sys.maxsize
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_cgroup_limits()])


def check_room(needed: float, what: str, room: float | None = None) -> None:
    """`needed` is the least number of bytes that `what` takes."""
    room = room or host_memory()
    if needed > room:
        raise InputError(
            f"{what} would take at least {needed / 1e9:,.1f} GB of memory, and there is "
            f"{room / 1e9:,.1f} GB"
        )


@functools.cache
def _cgroup_limits() -> list[int]:
    """The memory limits that Linux has set on this process's cgroup and on each one above it."""
    limits = []
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, group = line.split(":", 2)
        own = Path(group.lstrip("/"))
        for name in _LIMIT_FILES.keys() & controllers.split(","):
            for level in (own, *own.parents):
                with contextlib.suppress(OSError, ValueError):  # absent, or "max"
                    limits.append(int((_CGROUPS / name / level / _LIMIT_FILES[name]).read_text()))
    return limits
