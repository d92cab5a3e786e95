"""A user's trainings run on any executor, and survive its failures."""

import importlib
import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import distributed
import numpy as np
import pandas as pd
import pytest
from helpers import MEMBERS, dense, quick_audit

from jgnnmi import InputError
from jgnnmi.attacks import GBASE
from jgnnmi.engine import executors
from jgnnmi.errors import ResourceError

pytestmark = pytest.mark.filterwarnings("ignore:.*(do not visibly|fork)")


def training(before=lambda: None):
    """It is defined inside a function, so that only cloudpickle can send it."""

    def train(features, edges, labels):
        before()
        rows, wanted = features[labels >= 0], np.eye(3)[labels[labels >= 0]]
        weights = np.linalg.solve(rows.T @ rows + 0.1 * np.eye(60), rows.T @ wanted)
        return lambda features, edges: 5 * features @ weights

    return train


def once(marker, action):
    def before():
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            return
        action()

    return before


@pytest.fixture(scope="module")
def audit(small):
    model = training()(dense(small.features), None, np.where(MEMBERS, small.labels, -1))

    def run(train, **settings):
        usual = {"attacks": "lira", "setting": "inductive", "shadows": 4, "train_name": "mine"}
        return quick_audit(small, model, train=train, **usual | settings)

    return run


def kept(folder):
    return len(list(folder.rglob("*.safetensors")))


def test_a_dask_cluster_finishes_with_a_worker_killed(audit, tmp_path):
    train = training(once(tmp_path / "killed", lambda: os.kill(os.getpid(), signal.SIGKILL)))
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.Client(n_workers=1, silence_logs=50, **local) as client:
        found = audit(train, executor=client.get_executor())
    assert (tmp_path / "killed").exists()
    pd.testing.assert_frame_equal(found.runs, audit(training()).runs)


def test_a_forked_pool_gets_values_set_at_run_time_and_its_death_is_named(
    audit, tmp_path, monkeypatch
):
    (tmp_path / "my_flags.py").write_text("READY = False\ndef check():\n    assert READY")
    monkeypatch.syspath_prepend(tmp_path)
    flags = importlib.import_module("my_flags")
    flags.READY = True
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        found = audit(training(flags.check), executor=pool, shadows=2, shadow_dir=tmp_path)
        pd.testing.assert_frame_equal(found.runs, audit(training(), shadows=2).runs)
        pool.submit(os._exit, 1).exception()
        with pytest.raises(ResourceError, match=r"executor is broken.*finished trainings are kept"):
            audit(training(), executor=pool, shadow_dir=tmp_path)
    assert kept(tmp_path) == 2


def test_when_one_raises_the_others_are_still_kept(audit, tmp_path):
    train = training(once(tmp_path / "raised", lambda: {}["lr"]))
    with (
        ThreadPoolExecutor(2) as pool,
        pytest.warns(UserWarning, match="the other trainings may still finish"),
        pytest.raises(InputError, match=r"failed with KeyError\('lr'\); the finished") as caught,
    ):
        audit(train, executor=pool, shadow_dir=tmp_path)
    assert kept(tmp_path) == 3 and isinstance(caught.value.__cause__, KeyError)


@pytest.mark.parametrize("limit", [None, 0.03])
def test_a_worker_that_hangs_is_given_up(audit, tmp_path, monkeypatch, limit):
    audit(training())  # so that the threads compile nothing
    release = threading.Event()
    monkeypatch.setattr(os, "wait_for_release", release.wait, raising=False)
    monkeypatch.setattr(executors, "_LEAST_SECONDS", 600 if limit else 1.8)
    train = training(once(tmp_path / "hung", lambda: os.wait_for_release()))
    with ThreadPoolExecutor(2) as pool:
        try:
            with pytest.raises(ResourceError, match=r"a worker seems to hang.*are kept in"):
                audit(train, executor=pool, shadow_dir=tmp_path, max_training_minutes=limit)
            assert kept(tmp_path) == 3
        finally:
            release.set()
    assert kept(tmp_path) == 4  # the one that ended after all


def test_what_cannot_run_there_is_refused(audit):
    lock = threading.Lock()
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(InputError, match="cannot be sent to the executor"):
            audit(training(lambda: lock), executor=pool)
        with pytest.raises(InputError, match="models must stay in this process"):
            audit(training(), executor=pool, attacks=[GBASE()])
        with pytest.raises(InputError, match="none was given"):
            audit(None, executor=pool)
    with pytest.raises(InputError, match=r"must be a concurrent\.futures\.Executor"):
        audit(training(), executor=4)
