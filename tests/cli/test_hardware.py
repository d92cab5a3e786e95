"""What launchers say of a process, from variables that the tests make."""

import pytest

from jgnnmi import InputError
from jgnnmi.cli.hardware import Hosts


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
    given = Hosts(cluster=True).join_arguments(environment)
    assert (given["local_device_ids"], given["cluster_detection_method"]) == (devices, "slurm")


def test_open_mpi_5_gives_the_ranks_and_needs_the_coordinator():
    numbers = {"SIZE": "4", "RANK": "3", "LOCAL_SIZE": "2", "LOCAL_RANK": "1"}
    environment = slurm(2, 2, 0) | {f"OMPI_COMM_WORLD_{k}": v for k, v in numbers.items()}
    with pytest.raises(InputError, match="give coordinator"):
        Hosts(cluster=True).join_arguments(environment)
    given = Hosts(cluster=True, coordinator="first:7000").join_arguments(environment)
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
    given = Hosts(coordinator=address, processes=2, process_id=0).join_arguments(environment)
    assert given.get("coordinator_bind_address") == bound


def test_without_a_list_of_gpus_the_processes_share_all_that_the_host_has(tmp_path, monkeypatch):
    for name in (*range(4), "ctl", "-uvm"):
        (tmp_path / f"nvidia{name}").touch()
    monkeypatch.setattr("jgnnmi.cli.hardware._DEVICES", tmp_path)
    numbers = {"SIZE": "2", "RANK": "1", "LOCAL_SIZE": "2", "LOCAL_RANK": "1"}
    environment = {f"OMPI_COMM_WORLD_{k}": v for k, v in numbers.items()}
    given = Hosts(cluster=True, coordinator="first:7000").join_arguments(environment)
    assert given["local_device_ids"] == [2, 3]
