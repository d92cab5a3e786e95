"""What kind of device the programs run on, and how much it holds."""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax

from jgnnmi.memory import host_memory

_SMALL_ACCELERATOR = 4 * 2**30  # bytes, which are assumed of one that does not state its own

# JAX's caches are keyed by these, so no program of one setting serves another.
_imitated_memory = jax.make_user_context(0)
deterministic = jax.make_user_context(False)


def accelerated() -> bool:
    """The one question on which the engine branches."""
    return bool(_imitated_memory.value) or jax.default_backend() != "cpu"


@contextlib.contextmanager
def as_accelerator(memory: int) -> Iterator[None]:
    """On this thread, takes an accelerator's branches, as on a device of that many bytes."""
    with _imitated_memory(memory):
        yield


def device_memory() -> int:
    """Bytes on this host's smallest device. CPU devices share the host's memory."""
    devices = jax.local_devices()
    unstated = _SMALL_ACCELERATOR if devices[0].platform != "cpu" else host_memory() // len(devices)
    return _imitated_memory.value or min(_stated_memory(each) or unstated for each in devices)


def knows_its_memory() -> bool:
    """False for an accelerator whose allocator does not say, such as the platform's own."""
    return all(each.platform == "cpu" or _stated_memory(each) for each in jax.local_devices())


def _stated_memory(device: Any) -> int | None:
    return (device.memory_stats() or {}).get("bytes_limit")
