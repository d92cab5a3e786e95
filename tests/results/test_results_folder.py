import dataclasses
import json
from pathlib import Path

import pandas as pd
import pytest
from helpers import quick_study

import jgnnmi
from jgnnmi import InputError
from jgnnmi.cli.main import main
from jgnnmi.data.graph import fingerprint

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize(
    ("name", "cell"), [("=1+1", "'=1+1"), ("'quoted", "''quoted"), ("007", "007"), ("NA", "NA")]
)
def test_tables_come_back_whole_and_names_stay_text(small, tmp_path, name, cell):
    graph = dataclasses.replace(small, name=name)
    results = quick_study(graph, tmp_path, splits=1, samplers="random")
    assert (tmp_path / "summary.csv").read_text().splitlines()[1].startswith(f"{cell},")
    loaded = jgnnmi.load_results(tmp_path)
    pd.testing.assert_frame_equal(loaded.summary, results.summary, check_exact=True)
    pd.testing.assert_frame_equal(loaded.runs, results.runs, check_exact=True)


def test_the_saved_flags_repeat_a_library_run(small, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    quick_study(small, first, seed=3)
    assert main(["study", f"--flagfile={first / 'run.flags'}", f"--out={second}"]) == 0
    assert (first / "summary.csv").read_bytes() == (second / "summary.csv").read_bytes()
    manifest = json.loads((second / "manifest.json").read_text())
    (data,) = manifest["data"]
    assert data == {"name": "demo", "synthetic": True, "sha256": fingerprint(small), "notes": []}
    assert {"format_version", "device", "versions"} <= set(manifest)


def test_the_flags_of_a_users_own_graph_never_run_on_the_demo(small, tmp_path, capsys):
    quick_study(dataclasses.replace(small), tmp_path)
    assert main(["study", f"--flagfile={tmp_path / 'run.flags'}"]) == 2
    assert "dataset must be" in capsys.readouterr().err


def test_a_folder_in_use_is_refused_untouched(small, tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(InputError, match="never overwritten"):
        quick_study(small, tmp_path)
    with pytest.raises(InputError, match="cannot write results"):
        quick_study(small, tmp_path / "summary.csv")
    assert [(f.name, f.read_text()) for f in tmp_path.iterdir()] == [("summary.csv", "mine")]


def test_an_interrupted_run_frees_its_folder(small, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("jgnnmi.engine.targets.stream", interrupt)
    with pytest.raises(KeyboardInterrupt):
        quick_study(small, tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_format_one_still_opens():
    results = jgnnmi.load_results(STORED / "study_format_1")
    stored = pd.read_csv(STORED / "study_format_1" / "summary.csv").assign(blind_of="")
    pd.testing.assert_frame_equal(results.summary[stored.columns], stored, check_exact=True)
    assert len(results.runs) == 4


@pytest.mark.parametrize(
    ("manifest", "message"), [('{"format_version": 99}', "newer jgnnmi"), ("{", "cannot open")]
)
def test_a_folder_that_cannot_be_read_says_why(tmp_path, manifest, message):
    (tmp_path / "manifest.json").write_text(manifest)
    with pytest.raises(InputError, match=message):
        jgnnmi.load_results(tmp_path)


def test_no_released_column_is_lost(small):
    stored, fresh = jgnnmi.load_results(STORED / "study_format_1"), quick_study(small)
    for name, table in stored.tables.items():
        assert set(table.columns) <= set(fresh.tables[name].columns)
