"""A run that is cut off at any moment goes on to the tables of an unbroken one."""

import dataclasses
import errno
import itertools
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from helpers import quick_study

import jgnnmi
from jgnnmi import InputError
from jgnnmi.cli.main import main
from jgnnmi.engine import targets
from jgnnmi.results.run_lock import sole_writer

GRID = {"attacks": "mlp,lira", "shadows": 2, "edge_access": "orig", "samplers": "random"}
FLAGS = ["study", "--demo_nodes=200", "--demo_classes=3", "--demo_features=60", "--hidden=8"]
FLAGS += ["--epochs=30", "--attacks=loss", "--samplers=random", "--noreport"]


def tables(folder):
    return {file.name: file.read_bytes() for file in folder.glob("*.csv")}


def at_each_write(monkeypatch, action):
    """Calls `action` with a count, when a file is written but not in its place, and once it is."""
    count, sync = itertools.count(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: action(next(count)) or sync(file))


@pytest.mark.filterwarnings("ignore:.*is finished")
def test_what_a_kill_at_ten_moments_would_leave_resumes_to_the_same_tables(small, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        at_each_write(
            patch, lambda n: shutil.copytree(tmp_path / "whole", tmp_path / f"cut{n}") and None
        )
        quick_study(small, tmp_path / "whole", **GRID)
    moments = len(list(tmp_path.glob("cut*")))
    for moment in [
        0,
        moments - 1,
        *np.random.default_rng(0).choice(range(1, 20), 7, False),
        moments - 6,
    ]:
        quick_study(small, tmp_path / f"cut{moment}", **GRID)
        assert tables(tmp_path / f"cut{moment}") == tables(tmp_path / "whole")
        assert not (tmp_path / f"cut{moment}" / "unfinished").exists()


def test_a_killed_command_gives_up_its_folder_and_trains_only_the_rest(tmp_path, monkeypatch):
    flags = [*FLAGS, "--kernels=off", "--splits=40", "--attack_splits=1", "--edge_access=orig"]
    with subprocess.Popen(
        [sys.executable, "-m", "jgnnmi", *flags, f"--out={tmp_path / 'cut'}"]
    ) as run:
        while len(list(tmp_path.glob("cut/unfinished/*.piece"))) < 2:
            assert run.poll() is None
            time.sleep(0.005)
        run.kill()
    saved = list(tmp_path.glob("cut/unfinished/*.piece"))
    saved[0].write_bytes(saved[0].read_bytes()[:-1] + b"?")
    assert main([*flags, f"--out={tmp_path / 'whole'}"]) == 0

    trained, jobs = [], targets.training_jobs
    monkeypatch.setattr(targets, "training_jobs", lambda *a: trained.extend(a[-1]) or jobs(*a))
    assert main([*flags, f"--out={tmp_path / 'cut'}"]) == 0
    assert len(trained) == 40 - len(saved) + 1
    assert tables(tmp_path / "cut") == tables(tmp_path / "whole")


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (KeyboardInterrupt(), 130, "to resume, run the same command with --out="),
        (OSError(errno.ENOSPC, "No space left on device"), 3, "No space left on device; what was"),
    ],
)
def test_ctrl_c_or_a_full_disk_keeps_what_is_finished(tmp_path, capsys, error, status, message):
    def fail(count):
        if count == 8:
            raise error

    with pytest.MonkeyPatch.context() as patch:
        at_each_write(patch, fail)
        assert main([*FLAGS, f"--out={tmp_path}"]) == status
    assert message in capsys.readouterr().err
    assert sorted(file.suffix for file in tmp_path.glob("unfinished/*")) == [
        ".json",
        *[".piece"] * 2,
    ]
    assert main(["report", f"--out={tmp_path}"]) == 2
    assert "not finished" in capsys.readouterr().err
    assert main([*FLAGS, "--seed=1", f"--out={tmp_path}"]) == 2
    assert "seed was 0, and is now 1" in capsys.readouterr().err
    assert main(["study", f"--flagfile={tmp_path / 'run.flags'}", f"--out={tmp_path}"]) == 0


def test_a_finished_folder_answers_its_own_run_and_refuses_others(small, tmp_path):
    first = quick_study(small, tmp_path)
    before = {file: file.stat().st_mtime_ns for file in tmp_path.iterdir()}
    with pytest.warns(UserWarning, match="is finished"):
        assert quick_study(small, tmp_path).summary.equals(first.summary)
    with pytest.raises(InputError, match="epochs was 30, and is now 31"):
        quick_study(small, tmp_path, epochs=31)
    with pytest.raises(InputError, match=r"the data was demo \(\w+\), and is now demo"):
        quick_study(dataclasses.replace(small, edges=small.edges[1:]), tmp_path)
    with pytest.raises(InputError, match="the ids and class names was"):
        quick_study(dataclasses.replace(small, ids=np.arange(200)[::-1]), tmp_path)
    assert before == {file: file.stat().st_mtime_ns for file in tmp_path.iterdir()}


def test_two_processes_cannot_write_one_folder(small, tmp_path):
    with sole_writer(tmp_path), pytest.raises(InputError, match="another process is writing"):
        quick_study(small, tmp_path)


@pytest.mark.parametrize("release", [False, True])
def test_a_training_resumes_unless_it_is_a_release(small, tmp_path, release):
    settings = {"hidden": 4, "epochs": 3, "accountant": "rdp", "repeats": 3, "delta": 1e-6}
    settings |= {"encoder": "off", "hops": 1}
    config = jgnnmi.TrainConfig(
        **settings, models="gap_edp" if release else "gap_inf", release=release, report=False
    )
    with pytest.MonkeyPatch.context() as patch:
        at_each_write(
            patch,
            lambda n: n == 12 and shutil.copytree(tmp_path / "whole", tmp_path / "cut") and None,
        )
        jgnnmi.train(small, config, out=tmp_path / "whole")
    assert len(list(tmp_path.glob("cut/unfinished/*.piece"))) == 1
    if release:
        with pytest.raises(InputError, match="never overwritten"):
            jgnnmi.train(small, config, out=tmp_path / "cut")
    else:
        jgnnmi.train(small, config, out=tmp_path / "cut")
        assert tables(tmp_path / "cut") == tables(tmp_path / "whole")


def every_other_node(rng, graph, size):
    return jgnnmi.splits.Split.induced(graph, np.arange(graph.num_nodes) % 2 == 0)


@pytest.mark.parametrize(
    "own", [{"models": {"own": jgnnmi.nn.GCN(3, hidden=8)}}, {"samplers": every_other_node}]
)
def test_a_run_with_your_own_code_resumes_only_if_you_vouch_for_it(small, tmp_path, own):
    def fail(count):
        if any(tmp_path.glob("cut/unfinished/*.piece")):
            raise KeyboardInterrupt

    settings = {"attacks": "loss", "samplers": "random", **own}
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        at_each_write(patch, fail)
        quick_study(small, tmp_path / "cut", **settings)
    with pytest.raises(InputError, match="give same_code to resume"):
        quick_study(small, tmp_path / "cut", **settings)
    assert any(tmp_path.glob("cut/unfinished/*.piece"))
    quick_study(small, tmp_path / "cut", same_code=True, **settings)
    quick_study(small, tmp_path / "whole", **settings)
    assert tables(tmp_path / "cut") == tables(tmp_path / "whole")
