"""The memory limit, from cgroup files that the tests make."""

import os
import sys
import types

import pytest

from jgnnmi import devices, memory
from jgnnmi.engine.configs import executed_as_configured


@pytest.fixture
def limited(tmp_path, monkeypatch):
    def limit(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")

    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    memory._cgroup_limits.cache_clear()
    yield limit
    memory._cgroup_limits.cache_clear()


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": "5000"}),
        (
            "0::/slurm/job_7/step_0",
            {
                "slurm/memory.max": "9000",
                "slurm/job_7/memory.max": "5000",
                "slurm/job_7/step_0/memory.max": "max",
            },
        ),
        (
            "4:memory:/docker/unmounted\n2:cpu,cpuacct:/job\n0::/",
            {"memory/memory.limit_in_bytes": "5000"},
        ),
    ],
    ids=["container", "nested", "version 1"],
)
def test_the_tightest_limit_of_a_group_or_its_parents_counts(limited, membership, files):
    limited(membership, files)
    assert memory.host_memory() == 5000


def test_without_cgroups_the_limit_is_the_machines(limited):
    assert memory.host_memory() == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def test_an_accelerator_that_states_no_memory_is_not_given_the_hosts(monkeypatch):
    silent = types.SimpleNamespace(platform="gpu", memory_stats=lambda: None)
    monkeypatch.setattr("jgnnmi.devices.jax.local_devices", lambda: [silent])
    monkeypatch.setattr("jgnnmi.devices.host_memory", lambda: 2**40)
    assert devices.device_memory() == 4 * 2**30 and not devices.knows_its_memory()


@pytest.mark.parametrize(("given", "due"), [(None, "false"), ("true", "true")])
def test_a_command_leaves_a_gpus_memory_for_torch(monkeypatch, given, due):
    name = "XLA_PYTHON_CLIENT_PREALLOCATE"
    monkeypatch.setitem(sys.modules, "torch", sys.modules.get("torch", types.ModuleType("torch")))
    monkeypatch.setattr(os, "environ", {name: given} if given else {})
    assert executed_as_configured(lambda: os.environ[name])() == due
