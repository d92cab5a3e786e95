"""What launchers and cgroups say of a process, from files and variables that the tests make."""

import math

import pytest

from jgnnmi import InputError, cgroups
from jgnnmi.cli.hardware import Hardware
from jgnnmi.cores import usable_cores
from jgnnmi.memory import host_memory


@pytest.fixture
def limited(tmp_path, monkeypatch):
    def limit(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")

    def forget():
        cgroups.memory_limit.cache_clear()
        cgroups.cpu_limit.cache_clear()

    monkeypatch.setattr(cgroups, "_ROOT", tmp_path)
    monkeypatch.setattr(cgroups, "_MEMBERSHIP", tmp_path / "membership")
    forget()
    yield limit
    forget()


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": "5000", "cpu.max": "50000 100000"}),
        (
            "0::/slurm/job_7/step_0",
            {
                "slurm/memory.max": "9000",
                "slurm/job_7/memory.max": "5000",
                "slurm/job_7/cpu.max": "50000 100000",
                "slurm/job_7/step_0/memory.max": "max",
                "slurm/job_7/step_0/cpu.max": "max 100000",
            },
        ),
        (
            "4:memory:/docker/unmounted\n2:cpu,cpuacct:/job\n0::/",
            {
                "memory/memory.limit_in_bytes": "5000",
                "cpu/cpu.cfs_quota_us": "-1",
                "cpu/cpu.cfs_period_us": "100000",
                "cpu/job/cpu.cfs_quota_us": "50000",
                "cpu/job/cpu.cfs_period_us": "100000",
            },
        ),
    ],
    ids=["container", "nested", "version 1"],
)
def test_the_tightest_limit_of_a_group_or_its_parents_counts(limited, membership, files):
    limited(membership, files)
    assert (host_memory(), cgroups.cpu_limit(), usable_cores()) == (5000, 0.5, 1)


def test_without_cgroups_there_is_no_limit(limited):
    assert cgroups.memory_limit() == cgroups.cpu_limit() == math.inf


def slurm(tasks, hosts, place, **others):
    numbers = {"NTASKS": tasks, "PROCID": place, "STEP_NUM_NODES": hosts, "LOCALID": place}
    return {
        f"SLURM_{k}": str(v) for k, v in (numbers | {"STEP_NODELIST": "n[1-2]"}).items()
    } | others


@pytest.mark.parametrize(
    ("environment", "devices"),
    [
        (slurm(2, 2, 0, CUDA_VISIBLE_DEVICES="0,1,2,3"), []),
        (slurm(4, 2, 1, CUDA_VISIBLE_DEVICES="0,1,2,3"), [2, 3]),
        (slurm(8, 2, 3, CUDA_VISIBLE_DEVICES="0,1,2,3"), [3]),
        (slurm(8, 2, 3, CUDA_VISIBLE_DEVICES="3"), []),
        (slurm(4, 2, 1, CUDA_VISIBLE_DEVICES="0,1", SLURM_GPUS_PER_TASK="2"), []),
        (slurm(4, 2, 1, JAX_LOCAL_DEVICE_IDS="5"), None),
    ],
)
def test_under_slurm_a_hosts_processes_share_all_its_gpus(environment, devices):
    given = Hardware(cluster=True).joining(environment)
    assert (given["local_device_ids"], given["cluster_detection_method"]) == (devices, "slurm")


def test_open_mpi_5_gives_the_ranks_and_needs_the_coordinator():
    numbers = {"SIZE": "4", "RANK": "3", "LOCAL_SIZE": "2", "LOCAL_RANK": "1"}
    environment = slurm(2, 2, 0) | {f"OMPI_COMM_WORLD_{k}": v for k, v in numbers.items()}
    with pytest.raises(InputError, match="give coordinator"):
        Hardware(cluster=True).joining(environment)
    given = Hardware(cluster=True, coordinator="first:7000").joining(environment)
    assert [given[k] for k in ("num_processes", "process_id", "local_device_ids")] == [4, 3, [1]]
    assert given["cluster_detection_method"] == "deactivate"


@pytest.mark.parametrize(
    ("address", "environment", "bound"),
    [
        ("first:7000", {}, None),
        ("127.0.0.1:7000", {}, "127.0.0.1:7000"),
        ("127.0.0.1:7000", {"JAX_COORDINATOR_BIND_ADDRESS": "mine"}, None),
    ],
)
def test_jax_chooses_where_to_listen_but_within_one_machine(address, environment, bound):
    given = Hardware(coordinator=address, processes=2, process_id=0).joining(environment)
    assert given.get("coordinator_bind_address") == bound
