"""Exit statuses, and the commands under other JAX settings, systems and states of the machine."""

import datetime
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pandas as pd
import pytest

import jgnnmi
from jgnnmi.cli import commands
from jgnnmi.cli.main import main
from jgnnmi.results.run_lock import sole_writer

SMALL = ["--demo_nodes=200", "--demo_classes=3", "--demo_features=60"]
TINY = [*SMALL, "--hidden=4", "--epochs=3", "--noreport"]
STUDY = ["study", *TINY, "--splits=1", "--samplers=random", "--edge_access=orig", "--attacks=loss"]
VERIFY = ["verify", "--trials=200", "--checks=aggregation", "--noreport"]
HALF_THE_NOISE = """
from jgnnmi.privacy import aggregation as a
a.standard_normal = lambda *given, normal=a.standard_normal: normal(*given) / 20
"""


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(*arguments, before="", **options):
    program = f"{before}\nfrom jgnnmi.cli.main import start\nstart()"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.run([sys.executable, "-c", program, *arguments], **options)


@pytest.mark.parametrize(
    ("arguments", "before", "status"),
    [(VERIFY, HALF_THE_NOISE, 1), (["describe"], "", 0), (["fly"], "", 2)],
    ids=["violated", "done", "mistake"],
)
def test_a_closed_pipe_leaves_the_status_as_it_is(arguments, before, status):
    reader, writer = os.pipe()
    os.close(reader)
    assert command(*arguments, before=before, stdout=writer, stderr=writer).returncode == status
    os.close(writer)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_output_to_a_full_disk_is_a_failure_and_no_verdict(unbuffered):
    with Path("/dev/full").open("w") as full:
        done = command("describe", stdout=full, env=os.environ | {"PYTHONUNBUFFERED": unbuffered})
    assert done.returncode == 3
    assert done.stderr == "error: cannot print the output: No space left on device\n"


@pytest.mark.parametrize("error", [ZeroDivisionError("a bug"), MemoryError("a bug")])
def test_a_crash_is_a_failure_and_no_verdict(error, monkeypatch, capsys):
    monkeypatch.setattr("jgnnmi.commands.verify_checks._row", mock.Mock(side_effect=error))
    assert main(VERIFY) == 3
    assert "a bug" in capsys.readouterr().err


@pytest.mark.parametrize(
    "setting",
    [lambda: jax.enable_x64(True), lambda: jax.default_prng_impl("rbg")],
    ids=["x64", "rbg"],
)
def test_other_jax_settings_give_the_same_figures(setting):
    study = [*STUDY, "--attacks=mlp,gap_mlp,shadow_mlp", "--shadows=2", "--attack_epochs=2"]
    train = ["train", *TINY, "--models=gap_edp,mlp_dp", "--repeats=1", "--accountant=rdp"]
    train += ["--encoder=off", "--hops=1"]
    for flags in (study, train):
        assert main([*flags, f"--out=usual/{flags[0]}"]) == 0
        with setting():
            assert main([*flags, f"--out=other/{flags[0]}"]) == 0
        usual, other = (pd.read_csv(f"{at}/{flags[0]}/summary.csv") for at in ("usual", "other"))
        np.testing.assert_allclose(other["train_acc"], usual["train_acc"], atol=0.011)
    (model,) = Path("other/train/models").glob("gap_edp*off")
    with setting():
        assert main(["predict", *SMALL, f"--model={model}", "--max_epsilon=9", "--noreport"]) == 0
        assert main(VERIFY) == 0


def test_a_system_without_sysconf_that_cannot_delete_a_held_lock(monkeypatch):
    unlink = Path.unlink

    def as_windows(path, **options):
        if path.name == ".lock":
            raise PermissionError(13, "in use")
        unlink(path, **options)

    monkeypatch.delattr(os, "sysconf")
    monkeypatch.setattr(Path, "unlink", as_windows)
    assert main([*STUDY, "--out=out"]) == 0
    with sole_writer(Path("out")):
        assert len(jgnnmi.load_results("out").summary) == 2


def test_a_pipe_without_greek_letters_still_gets_the_output():
    done = command(*VERIFY, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, encoding="cp1252")
    assert done.returncode == 0, done.stderr
    assert "no violation" in done.stdout


def test_commands_that_start_in_one_second_get_a_folder_each(monkeypatch):
    clock = mock.Mock(**{"datetime.now.return_value": datetime.datetime(2026, 1, 2)})
    monkeypatch.setattr("jgnnmi.cli.folders.datetime", clock)
    statuses, load = [], commands.graph_of

    def with_a_rival(*arguments, **options):
        """The rival starts once this command has its folder's name, and nothing in it."""
        monkeypatch.setattr(commands, "graph_of", load)
        statuses.append(main([*STUDY, "--seed=1"]))
        return load(*arguments, **options)

    monkeypatch.setattr(commands, "graph_of", with_a_rival)
    assert [main(STUDY), *statuses] == [0, 0]
    folders = sorted(file.parent.name for file in Path().glob("results/*/summary.csv"))
    assert folders == ["study-20260102-000000", "study-20260102-000000-2"]


def test_compiled_programs_are_kept_privately_and_within_a_limit(tmp_path):
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "HOME": str(tmp_path)}
    del env["JAX_COMPILATION_CACHE_DIR"]
    compiling = """
import jax, jgnnmi.cli.main as cli
def main():
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    for size in range(1, 9):
        jax.jit(lambda x: x + 1)(jax.numpy.zeros(size))
cli.main, cli._CACHE_BYTES = main, 10_000
"""
    done = command(before=compiling, env=env)
    assert (done.returncode, done.stderr) == (0, "")
    (folder,) = tmp_path.rglob("programs")
    assert folder.stat().st_mode & 0o777 == 0o700
    assert 0 < sum(entry.stat().st_size for entry in folder.glob("*-cache")) <= 10_000


@pytest.mark.parametrize(
    "settings",
    [
        {"nodes": 120, "mean_degree": 1e6},
        {"nodes": 20_000, "mean_degree": 9000},
        {"nodes": 9000, "classes": 9000, "mean_degree": 5000},
    ],
)
def test_an_impossible_demo_graph_is_refused_before_any_draw(settings, monkeypatch):
    monkeypatch.setattr("jgnnmi.data.synthetic.seeded_rng", None)
    with pytest.raises(jgnnmi.InputError, match="too dense"):
        jgnnmi.generate(jgnnmi.DemoConfig(**settings))
