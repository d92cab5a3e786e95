"""Only its owner can read what we write, except a model that is for release."""

import errno
import fcntl
import os
import shutil
import stat
from pathlib import Path

import filelock
import pytest
from helpers import quick_study

import jgnnmi
from jgnnmi import InputError
from jgnnmi.cli.main import main
from jgnnmi.results.ledger import locked
from jgnnmi.results.run_lock import sole_writer

STORED = Path(__file__).parents[1] / "stored"
SMALL = ["--demo_nodes=200", "--demo_classes=3", "--demo_features=60"]
QUICK = {"hidden": 4, "epochs": 3, "accountant": "rdp", "repeats": 1, "report": False}


@pytest.fixture(autouse=True)
def most_open_umask():
    usual = os.umask(0)
    yield
    os.umask(usual)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def open_to_others(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix() for path in files if mode(path) & 0o077}


def test_no_file_of_a_study_is_open_to_others_at_any_moment(small, tmp_path, monkeypatch):
    written, exposed, sync = set(), set(), os.fsync

    def look(file):
        written.update(path.suffix for path in tmp_path.rglob("*"))
        exposed.update(open_to_others(tmp_path))
        sync(file)

    monkeypatch.setattr(os, "fsync", look)
    settings = {"attacks": "lira", "shadows": 2, "splits": 1, "samplers": "random"}
    settings |= {"edge_access": "orig", "save_models": True, "save_scores": True}
    quick_study(small, tmp_path / "out", shadow_dir=tmp_path / "shadows", **settings)
    assert written >= {".partial", ".piece", ".csv", ".safetensors", ".json", ".flags"}
    assert exposed | open_to_others(tmp_path) == set()
    assert {mode(tmp_path / "out"), *map(mode, (tmp_path / "shadows").iterdir())} == {0o700}


def test_merged_and_redrawn_reports_are_private_and_a_users_folder_keeps_its_mode(tmp_path):
    old = shutil.copytree(STORED / "named_format_2", tmp_path / "old")
    old.chmod(0o755)
    before = open_to_others(old)
    jgnnmi.report.redraw(old)
    assert open_to_others(old) == before
    assert (mode(old), mode(old / "report.html")) == (0o755, 0o600)

    (tmp_path / "merged").mkdir(0o775)
    jgnnmi.merge_results([old, old], out=tmp_path / "merged")
    assert any(tmp_path.glob("merged/figures/*.png"))
    assert (mode(tmp_path / "merged"), open_to_others(tmp_path / "merged")) == (0o775, set())


@pytest.mark.parametrize(
    ("model", "release"), [("gcn", False), ("gap_edp", True)], ids=["no guarantee", "for release"]
)
def test_only_a_model_for_release_follows_the_umask(small, tmp_path, monkeypatch, model, release):
    config = jgnnmi.TrainConfig(**QUICK, models=model, release=release, delta=1e-6)
    saved = jgnnmi.train(small, config, out=tmp_path / "out").summary["saved_model"].item()
    monkeypatch.chdir(tmp_path)
    assert main(["predict", *SMALL, f"--model=out/{saved}", "--noreport"]) == 0
    shared = {f"out/{saved}/{name}" for name in ("model.json", "weights.safetensors")}
    assert open_to_others(tmp_path) == (shared if release else set())
    assert mode(tmp_path / "out" / saved) == (0o777 if release else 0o700)
    assert [mode(folder) for folder in tmp_path.glob("results/predict-*")] == [0o700]


def test_a_private_model_whose_guarantee_has_a_gap_is_not_shared(small, tmp_path):
    config = jgnnmi.TrainConfig(**QUICK, models="sage_ndp", max_degree=2)
    with pytest.warns(UserWarning, match="over the degree bound"):
        jgnnmi.train(small, config, out=tmp_path)
    assert any(tmp_path.glob("models/*/weights.safetensors"))
    assert open_to_others(tmp_path) == set()


@pytest.mark.parametrize("lock", [locked, sole_writer])
@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_is_an_error_and_no_endless_wait(
    tmp_path, monkeypatch, lock, code
):
    tries = []

    def refuse(*_):
        tries.append(code)
        if len(tries) > 3:
            pytest.fail(f"filelock {filelock.__version__} keeps waiting")
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", refuse)
    with pytest.raises(InputError, match=os.strerror(code)), lock(tmp_path / "target"):
        pass
