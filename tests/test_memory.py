"""The memory limit, from cgroup files that the tests make."""

import os

import pytest

from jgnnmi import memory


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
