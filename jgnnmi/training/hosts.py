"""Several hosts. Every host runs the same experiment, and the sweep divides its runs."""

import contextlib
import functools
import hashlib
from collections.abc import Iterator

import jax
import numpy as np
from jax.experimental import multihost_utils

from jgnnmi.errors import HostError, InputError


def is_writer() -> bool:
    return jax.process_index() == 0


def from_writer(content: bytes) -> bytes:
    """On every host, the writer's `content`."""
    if jax.process_count() == 1:
        return content
    with watching_hosts():
        length = int(multihost_utils.broadcast_one_to_all(np.int32(len(content))))
        padded = np.frombuffer(content[:length].ljust(1 << length.bit_length()), np.uint8)
        return multihost_utils.broadcast_one_to_all(padded).astype(np.uint8).tobytes()[:length]


@functools.cache
def least_of_hosts(memory: int) -> int:
    with watching_hosts():  # as 32 bits, which every setting of JAX has
        return int(multihost_utils.process_allgather(np.float32(memory)).min())


def require_one_host(work: str) -> None:
    if jax.process_count() > 1:
        raise InputError(f"{work} draws secret noise, which hosts do not share; run it on one")


def check_hosts_agree(work: str, what: str) -> None:
    """Hosts with other flags or other data would mix their runs into one table, unnoticed."""
    if jax.process_count() > 1:
        with watching_hosts():
            digests = multihost_utils.process_allgather(
                np.frombuffer(hashlib.sha256(work.encode()).digest(), np.uint8)
            )
        if (digests != digests[0]).any():
            raise InputError(f"the hosts differ in {what}")


@contextlib.contextmanager
def watching_hosts() -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if jax.process_count() == 1:
            raise
        raise HostError(f"a host was lost, or its device failed: {error}") from error
