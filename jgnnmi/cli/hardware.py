"""Sets JAX up for the whole process: its platform, and the hosts that it joins."""

import os
import queue
import re
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax

from jgnnmi.errors import HostError, InputError
from jgnnmi.options import Options, one_of, option, path, switch, whole

_HEARTBEAT_SECONDS, _QUIET_SECONDS = 60, 5
_DEVICES = Path("/dev")  # which has a file for each NVIDIA GPU
_LOOPBACK = ("127.0.0.1:", "localhost:", "[::1]:")


class Platform(Options):
    platform: str | None = option(
        None, one_of("platform", ("cpu", "cuda", "tpu")), "cpu, cuda or tpu; an error if absent"
    )


class Hosts(Options):
    coordinator: str | None = option(None, path, "HOST:PORT of process 0, to run on several hosts")
    processes: int | None = option(None, whole(1), "with coordinator: how many processes there are")
    process_id: int | None = option(None, whole(0), "with coordinator: this one's number, from 0")
    cluster: bool = option(False, switch, "take those three from Slurm, Open MPI or a TPU pod")
    join_timeout: int = option(300, whole(1, 86_400), "seconds to wait for the other hosts")

    def __post_init__(self) -> None:
        super().__post_init__()
        given = [value is not None for value in (self.coordinator, self.processes, self.process_id)]
        if any(given[1:]) if self.cluster else any(given) != all(given):
            raise InputError(
                "give coordinator, processes and process_id together, or cluster in place of the "
                "last two"
            )
        if self.coordinator and not self.coordinator.rpartition(":")[2].isdecimal():
            raise InputError(f"coordinator must be HOST:PORT, not {self.coordinator}")
        if (self.process_id or 0) >= (self.processes or 1):
            raise InputError(f"process_id must be below processes, which is {self.processes}")

    def join_arguments(self, environment: Mapping[str, str]) -> dict[str, Any]:
        """The arguments of `jax.distributed.initialize`."""
        given = {
            "coordinator_address": self.coordinator,
            "num_processes": self.processes,
            "process_id": self.process_id,
            # Detection asks cloud metadata addresses, so it runs only when asked for.
            "cluster_detection_method": None if self.cluster else "deactivate",
            "heartbeat_timeout_seconds": _HEARTBEAT_SECONDS,
            "initialization_timeout": self.join_timeout + 60,  # at which JAX would abort
        }
        # JAX listens on every interface, which a run within one machine has no need of.
        is_local = (self.coordinator or "").startswith(_LOOPBACK)
        if is_local and "JAX_COORDINATOR_BIND_ADDRESS" not in environment:
            given["coordinator_bind_address"] = self.coordinator
        return given | (_launched(environment, self.coordinator) if self.cluster else {})

    def join(self) -> None:
        jax.config.update("jax_enable_preemption_service", False)  # which swallows SIGTERM
        arguments, ended = self.join_arguments(os.environ), queue.Queue[Exception | None]()

        def initialize() -> None:
            try:
                jax.distributed.initialize(**arguments)
                ended.put(None)
            except Exception as error:
                ended.put(error)

        others = f"the other hosts at {self.coordinator or 'the address of process 0'}"
        text = f"waiting up to {self.join_timeout} s for {others}"
        notice = threading.Timer(_QUIET_SECONDS, print, [text], {"file": sys.stderr})
        threading.Thread(target=initialize, daemon=True).start()
        notice.start()
        try:
            error = ended.get(timeout=self.join_timeout)
        except queue.Empty:
            raise HostError(
                f"{others} did not all answer within {self.join_timeout} s; check that each has "
                "started and can reach that address, or raise join_timeout"
            ) from None
        finally:
            notice.cancel()
        if error:
            raise InputError(f"cannot join the other hosts: {error}") from error


def start_jax(platform: str | None, hosts: Hosts) -> None:
    if platform:
        jax.config.update("jax_platforms", platform)
    if hosts.coordinator or hosts.cluster:
        hosts.join()
    if platform:
        try:
            jax.devices(platform)
        except (RuntimeError, AssertionError) as error:
            raise InputError(
                f"there is no {platform} device; it needs the hardware, and jgnnmi's extra of "
                f"that name ({error})"
            ) from error


def _launched(environment: Mapping[str, str], coordinator: str | None) -> dict[str, Any]:
    """What Open MPI or Slurm says of this process. JAX finds any other launcher by itself."""

    def numbers(prefix: str, *names: str) -> list[int]:
        return [int(environment[prefix + name]) for name in names]

    if "OMPI_COMM_WORLD_RANK" in environment:
        names = "SIZE", "RANK", "LOCAL_SIZE", "LOCAL_RANK"
        count, rank, on_host, place = numbers("OMPI_COMM_WORLD_", *names)
        if not (coordinator or "OMPI_MCA_orte_hnp_uri" in environment):
            raise InputError("Open MPI 5 does not say where process 0 is; give coordinator as well")
        launcher = "ompi"
    elif "SLURM_STEP_NODELIST" in environment:
        names = "NTASKS", "PROCID", "STEP_NUM_NODES", "LOCALID"
        count, rank, hosts, place = numbers("SLURM_", *names)
        launcher, on_host = "slurm", -(-count // hosts)
    else:
        return {}
    # JAX would take one GPU for each process. An empty list leaves it all that it can see.
    listed = environment.get("CUDA_VISIBLE_DEVICES")
    visible = len(
        [*_DEVICES.glob("nvidia[0-9]*")] if listed is None else re.findall(r"[^, ]+", listed)
    )
    has_own = on_host == 1 or visible == 1 or "SLURM_GPUS_PER_TASK" in environment
    each = max(1, visible // on_host)
    own = [] if has_own else list(range(place * each, (place + 1) * each))
    return {
        "num_processes": count,
        "process_id": rank,
        "cluster_detection_method": "deactivate" if coordinator else launcher,
        "local_device_ids": None if "JAX_LOCAL_DEVICE_IDS" in environment else own,
    }
