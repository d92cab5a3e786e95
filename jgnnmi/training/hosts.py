"""Platforms and hosts. Every host runs the same experiment, and the sweep divides its runs."""

import contextlib
import dataclasses
import hashlib
from collections.abc import Iterator

import jax
import numpy as np
from jax.experimental import multihost_utils

from jgnnmi.errors import HostError, InputError
from jgnnmi.options import Options, one_of, option, path, switch, whole

_HEARTBEAT_SECONDS = 60


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hardware(Options):
    """For entry points only, since it sets up JAX for the whole process."""

    platform: str | None = option(
        None, one_of("platform", ("cpu", "cuda", "tpu")), "cpu, cuda or tpu; an error if absent"
    )
    coordinator: str | None = option(None, path, "HOST:PORT of process 0, to run on several hosts")
    processes: int | None = option(None, whole(1), "with coordinator: how many processes there are")
    process_id: int | None = option(None, whole(0), "with coordinator: this one's number, from 0")
    cluster: bool = option(False, switch, "take those three from Slurm, Open MPI or a TPU pod")

    def __post_init__(self) -> None:
        super().__post_init__()
        given = [value is not None for value in (self.coordinator, self.processes, self.process_id)]
        if any(given) and (self.cluster or not all(given)):
            raise InputError(
                "give coordinator, processes and process_id together, or cluster alone"
            )
        if (self.process_id or 0) >= (self.processes or 1):
            raise InputError(f"process_id must be below processes, which is {self.processes}")

    def start(self) -> None:
        if self.platform:
            jax.config.update("jax_platforms", self.platform)
        if self.coordinator or self.cluster:
            self._join_hosts()
        if self.platform:
            try:
                jax.devices(self.platform)
            except (RuntimeError, AssertionError) as error:
                raise InputError(
                    f"there is no {self.platform} device; it needs the hardware, and jgnnmi's "
                    f"extra of that name ({error})"
                ) from error

    def _join_hosts(self) -> None:
        try:
            jax.distributed.initialize(
                self.coordinator,
                self.processes,
                self.process_id,
                # Detection asks cloud metadata addresses, so it runs only when asked for.
                cluster_detection_method=None if self.cluster else "deactivate",
                heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
                coordinator_bind_address=self.coordinator,
            )
        except (ValueError, RuntimeError) as error:
            raise InputError(f"cannot join the other hosts: {error}") from error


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
