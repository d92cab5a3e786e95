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
from jgnnmi.cli import commands, compiled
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
    [(VERIFY, "", 0), (VERIFY, HALF_THE_NOISE, 1), (["describe"], "", 0), (["fly"], "", 2)],
    ids=["passed", "violated", "describe", "mistake"],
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
    monkeypatch.setattr("jgnnmi.commands.verify.judged", mock.Mock(side_effect=error))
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
    for flags in (study, train):
        assert main([*flags, f"--out=usual/{flags[0]}"]) == 0
        with setting():
            assert main([*flags, f"--out=other/{flags[0]}"]) == 0
        usual, other = (pd.read_csv(f"{at}/{flags[0]}/summary.csv") for at in ("usual", "other"))
        np.testing.assert_allclose(other["train_acc"], usual["train_acc"], atol=0.011)
    (model,) = Path("other/train/models").glob("gap_edp*on")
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


def test_damaged_compiled_programs_are_replaced_in_silence(tmp_path):
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "HOME": str(tmp_path)}
    del env["JAX_COMPILATION_CACHE_DIR"]
    assert command(*STUDY, "--epochs=30", env=env).returncode == 0
    entries = list(tmp_path.rglob("compiled/*-cache"))
    assert entries
    for entry, size in zip(entries, [0, 100, 1000], strict=False):
        entry.write_bytes(entry.read_bytes()[:size])
    done = command(*STUDY, "--epochs=30", env=env)
    assert (done.returncode, "compilation" in done.stderr) == (0, False)
    assert min(entry.stat().st_size for entry in tmp_path.rglob("compiled/*-cache")) > 1000


def test_the_oldest_compiled_programs_make_room(tmp_path):
    for age, name in enumerate(["a-cache", "b-cache", "c-cache", "notes"]):
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (0, 1000 - age))
    compiled.trim(tmp_path, 250)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a-cache", "b-cache", "notes"]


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
