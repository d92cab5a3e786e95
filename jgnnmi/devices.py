"""What kind of device the programs run on, and how much it holds."""

import contextlib
from collections.abc import Iterator

import jax

from jgnnmi.memory import host_memory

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
    limits = [(device.memory_stats() or {}).get("bytes_limit") for device in jax.local_devices()]
    return _imitated_memory.value or min(each or host_memory() // len(limits) for each in limits)
