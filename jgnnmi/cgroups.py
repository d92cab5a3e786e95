"""The limits that a container or a scheduler has set on this process, through Linux's cgroups."""

import contextlib
import functools
import math
from collections.abc import Iterator
from pathlib import Path

_MEMBERSHIP, _ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


@functools.cache
def memory_limit() -> float:
    """In bytes, or infinite."""
    limits = [*_numbers("", "memory.max"), *_numbers("memory", "memory.limit_in_bytes")]
    return min((limit for (limit,) in limits), default=math.inf)


@functools.cache
def cpu_limit() -> float:
    """In cores, or infinite."""
    shares = [*_numbers("", "cpu.max"), *_numbers("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min((quota / period for quota, period in shares if quota > 0), default=math.inf)


def _numbers(controller: str, *files: str) -> Iterator[list[int]]:
    """From the process's group and each above it. Version 2 has no controller's name."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controller in controllers.split(","):
            own = Path(group.lstrip("/"))
            for folder in (_ROOT / controller / level for level in (own, *own.parents)):
                with contextlib.suppress(OSError, ValueError):  # absent, or "max"
                    yield [int(word) for f in files for word in (folder / f).read_text().split()]
