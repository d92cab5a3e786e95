"""Several devices, several processes on loopback, and lowering for platforms that are absent."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import NODE_METHODS, build_method

import jgnnmi
from jgnnmi.attacks.mlp import MLPAttack, host_batches
from jgnnmi.cli.main import main
from jgnnmi.commands.study import plan_study
from jgnnmi.devices import as_accelerator
from jgnnmi.methods.trained_model import Querier
from jgnnmi.methods.training_jobs import Request, largest_sizes, training_jobs
from jgnnmi.privacy.budget import Budget
from jgnnmi.seeds import Randomness, Secret
from jgnnmi.splits import QueryGraph
from jgnnmi.tasks.protocol import TrainingData
from jgnnmi.tasks.registry import as_task

# Three splits divide evenly over neither four devices nor two.
STUDY = ["study", "--demo_nodes=200", "--demo_classes=3", "--demo_features=60", "--hidden=8"]
STUDY += ["--epochs=30", "--attack_epochs=5", "--splits=3", "--samplers=snowball", "--noreport"]
STUDY += ["--edge_access=orig", "--attack_splits=1"]
STUDY += ["--attacks=mlp,leave_one_out"]  # the networks of `learned` amplify a device's rounding

# With a memory, it takes an accelerator's branches.
PROGRAM = """
from jgnnmi.cli.main import start
from jgnnmi.devices import as_accelerator
with as_accelerator({}):
    start()
"""


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*flags, devices=1, memory=0):
        environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, "-c", PROGRAM.format(memory), *flags]
        started.append(subprocess.Popen(command, cwd=tmp_path, env=environment, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def two_hosts():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"--coordinator=127.0.0.1:{free.getsockname()[1]}"
    return [[address, "--processes=2", f"--process_id={rank}"] for rank in (0, 1)]


def finish(process, status=0):
    printed, errors = process.communicate(timeout=240)
    assert process.returncode == status, errors
    return printed, errors


def test_one_device_four_devices_and_two_processes_agree(start, tmp_path):
    assert main([*STUDY, f"--out={tmp_path / 'one'}"]) == 0
    finish(start(*STUDY, "--out=four", devices=4))
    hosts = [start(*STUDY, f"--out=host{rank}", *flags) for rank, flags in enumerate(two_hosts())]
    assert ["Results are in" in finish(host)[0] for host in hosts] == [True, False]
    assert not (tmp_path / "host1").exists()
    for folder, counts in {"four": [4, 1], "host0": [2, 2]}.items():
        runs = (pd.read_csv(tmp_path / name / "runs.csv") for name in (folder, "one"))
        pd.testing.assert_frame_equal(*runs)
        device = json.loads((tmp_path / folder / "manifest.json").read_text())["device"]
        assert [device["count"], device["processes"]] == counts


def test_accelerators_of_one_host_and_hosts_of_unequal_memory_agree(start, tmp_path):
    study = [*STUDY, "--splits=12"]
    hosts = [
        start(*study, "--out=hosts", *flags, memory=memory)
        for flags, memory in zip(two_hosts(), (2**30, 2**20), strict=True)
    ]
    for process in [*hosts, start(*study, "--out=three", devices=3, memory=2**30)]:
        finish(process)
    runs = (pd.read_csv(tmp_path / name / "runs.csv")["auc"] for name in ("hosts", "three"))
    np.testing.assert_allclose(*runs, atol=0.01)


def test_a_sweep_takes_a_mesh():
    program = """
import jax, numpy as np
from jgnnmi.training import sweep
mesh = jax.sharding.Mesh(np.array(jax.devices()[1:5]).reshape(2, 2), ("a", "b"))
where = lambda row, by: (row * by, jax.lax.axis_index("runs"))
print(*sweep(where, np.arange(7), 2, mesh=mesh, chunk_size=2))
"""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "6", "JAX_PLATFORMS": "cpu"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed == "[ 0  2  4  6  8 10 12] [0 0 1 1 2 2 3]\n"


@pytest.mark.parametrize("rank", [0, 1])
def test_a_host_that_waits_in_vain_says_so(start, rank):
    errors = finish(start(*STUDY, *two_hosts()[rank], "--join_timeout=1"), status=3)[1]
    assert "did not all answer within 1 s" in errors


def test_a_terminated_host_ends_and_the_other_says_that_it_is_lost(start, tmp_path):
    first, second = (start(*STUDY, "--seeds=500", "--out=out", *flags) for flags in two_hosts())
    while not (tmp_path / "out" / "run.flags").exists():
        assert first.poll() is None, first.communicate()
        time.sleep(0.1)
    second.terminate()
    assert second.wait(timeout=30) == -signal.SIGTERM
    assert "a host was lost" in finish(first, status=3)[1]
    assert list((tmp_path / "out").iterdir()) == []


def test_hosts_with_other_flags_are_refused(start):
    hosts = [start(*STUDY, f"--seed={rank}", *flags) for rank, flags in enumerate(two_hosts())]
    assert "hosts differ" in finish(hosts[0], status=2)[1]


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="this machine has an accelerator")
def test_an_absent_platform_is_an_error(start):
    assert "there is no cuda device" in finish(start(*STUDY, "--platform=cuda"), status=2)[1]


@pytest.mark.parametrize(
    "flags", [["--processes=2"], ["--coordinator=127.0.0.1:1", "--processes=2", "--process_id=2"]]
)
def test_incomplete_host_flags_are_refused(flags, capsys):
    assert main([*STUDY, *flags]) == 2
    assert "process_id" in capsys.readouterr().err


def lower_for_accelerators(run, inputs, shared):
    """Exports it vmapped, which refuses callbacks and CPU kernels. Returns a result of zeros."""
    leaves, structure = jax.tree.flatten((jax.tree.map(lambda x: np.stack([x, x]), inputs), shared))

    results = []

    def flat(*leaves):
        inputs, shared = jax.tree.unflatten(structure, leaves)
        found = jax.vmap(lambda row: run(row, *shared))(inputs)
        results.append(jax.tree.structure(found))
        return jax.tree.leaves(found)

    exported = jax.export.export(jax.jit(flat), platforms=("cuda", "tpu"))(*leaves)
    assert exported.platforms == ("cuda", "tpu")
    assert all(output.shape[0] == 2 for output in exported.out_avals)
    return jax.tree.unflatten(
        results[0], [np.zeros(a.shape[1:], a.dtype) for a in exported.out_avals]
    )


@pytest.mark.parametrize("model", ["gin", "lightgcn", "gat"])
@as_accelerator(2**30)
def test_the_other_tasks_trainings_lower_for_cuda_and_tpu(small, model):
    parts = {"features": small.features, "edges": [[0, 1]], "graph_of_node": np.arange(200) // 2}
    graphs = jgnnmi.GraphSet.of(**parts, labels=np.arange(100) % 2)
    task = as_task(graphs, None) if model == "gin" else as_task(small, "link_prediction")
    plan = plan_study(task, jgnnmi.StudyConfig(models=model, splits=1, attacks="loss"))
    (fit,) = plan.trainer._jobs(plan.targets, None)
    assert lower_for_accelerators(fit.run, fit.inputs, fit.shared).weights["params"]


@pytest.mark.parametrize("model", NODE_METHODS)
@as_accelerator(2**30)
def test_training_and_prediction_lower_for_cuda_and_tpu(small, model):
    trained = np.arange(200) < 150
    task = TrainingData(small.features, small.adjacency, small.labels, trained, ~trained)
    method, sizes = build_method(model, 3, {}), largest_sizes([task])
    budget = Budget(epsilon=4.0, delta=1e-5, edge_unit="undirected_edge", accountant="rdp")
    request = Request(None, task, method.guarantee(budget, sizes), Randomness.from_entropy())
    (fit,) = training_jobs(method, [request], lambda task: task, sizes, 1)
    weights = lower_for_accelerators(fit.run, fit.inputs, fit.shared).weights
    query = Querier(small).job(
        None,
        method,
        weights,
        request.guarantee,
        QueryGraph(small.adjacency),
        Secret.from_entropy(),
        small.labels,
    )
    lower_for_accelerators(query.run, query.inputs, query.shared)


def test_the_attacker_lowers_for_cuda_and_tpu():
    attack = MLPAttack(epochs=2)
    inputs = (
        np.zeros(2, "u4"),
        np.zeros((50, 4), "f4"),
        np.arange(40, dtype="i4"),
        np.ones(40, bool),
    )
    lower_for_accelerators(
        attack._fit_and_score, inputs, (np.zeros(50, "i4"), host_batches(attack, 40))
    )
