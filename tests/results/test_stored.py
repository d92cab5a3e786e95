"""What was stored opens whole, in each format's every version, or is refused as damaged."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors
import safetensors.numpy
from flax.traverse_util import unflatten_dict
from scipy.special import softmax

import jgnnmi
from jgnnmi import InputError, PredictConfig
from jgnnmi.cli.main import main

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def copy(tmp_path):
    return lambda version: shutil.copytree(STORED / f"train_format_{version}", tmp_path / "copy")


def predict(folder, model):
    graph = jgnnmi.Graph(**json.loads((folder / "graph.json").read_text()))
    return jgnnmi.predict(graph, PredictConfig(model=folder / model))


@pytest.mark.parametrize("version", [1, 2])
def test_stored_models_still_predict(version, copy):
    folder = copy(version)
    expected, summary = pd.read_csv(folder / "expected.csv"), jgnnmi.load_results(folder).summary
    assert set(summary["model"]) >= {"gcn", "gat", "gap_ndp", "sage_edp", "sage_ndp"}
    for cell in summary.itertuples():
        results = predict(folder, cell.saved_model)
        found, (row,) = results.tables["predictions"], results.summary.itertuples()
        np.testing.assert_allclose(found["probability_0"], expected[cell.model], atol=1e-5)
        assert row.epsilon_spent == pytest.approx(cell.epsilon_spent)
        if version == 1:  # which kept too little to prove a node-level guarantee
            assert row.end_to_end == (cell.model == "sage_edp")
            assert np.isnan(row.epsilon_joint) == (cell.unit != "none")
        else:
            assert row.end_to_end == cell.end_to_end
            assert row.epsilon_joint == pytest.approx(cell.epsilon_joint)


def test_a_ledger_of_format_one_goes_on_counting(copy):
    folder = copy(1)
    graph = jgnnmi.Graph(**json.loads((folder / "graph.json").read_text()))
    config = PredictConfig(model=folder / "models/sage_edp-epsilon_4-hops_1", max_epsilon=12)
    assert [jgnnmi.predict(graph, config).summary["releases"].item() for _ in "12"] == [2, 3]


@pytest.mark.parametrize(
    ("version", "change", "edit"),
    [
        (1, np.zeros_like, {}),
        (2, np.zeros_like, {}),
        (2, lambda logits: np.nextafter(logits, 9), {}),
        (2, lambda logits: logits[:-1], {}),
        (2, np.copy, {"releases": "[]"}),
    ],
)
def test_a_damaged_private_file_is_refused_and_kept(version, change, edit, copy):
    folder = copy(version)
    (file,) = folder.glob("models/sage_edp*.PRIVATE.safetensors")
    with safetensors.safe_open(file, "numpy") as stored:
        metadata = stored.metadata() | edit
    arrays = {name: change(each) for name, each in safetensors.numpy.load_file(file).items()}
    file.write_bytes(damaged := safetensors.numpy.save(arrays, metadata))
    with pytest.raises(InputError, match="damaged"):
        predict(folder, f"models/{file.name.partition('.')[0]}")
    assert file.read_bytes() == damaged


@pytest.mark.parametrize(
    ("version", "table", "change"),
    [
        (1, "summary", lambda lines: lines[:1]),
        (2, "summary", lambda lines: lines[:1]),
        (2, "runs", lambda lines: lines[:-1]),
        (2, "guarantees", lambda lines: [line.replace(",8.0,", ",1.0,") for line in lines]),
    ],
)
def test_a_damaged_table_is_refused(version, table, change, copy, capsys):
    file = copy(version) / f"{table}.csv"
    file.write_text("\n".join(change(file.read_text().splitlines())) + "\n")
    assert main(["report", f"--out={file.parent}"]) == 2
    assert f"{table}.csv is damaged" in capsys.readouterr().err


def test_other_line_ends_are_no_damage(copy):
    folder = copy(2)
    whole, file = jgnnmi.load_results(folder), folder / "summary.csv"
    file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    pd.testing.assert_frame_equal(jgnnmi.load_results(folder).summary, whole.summary)


def test_a_folder_of_format_one_is_drawn_without_a_claim_that_it_cannot_back(copy):
    page = jgnnmi.report.redraw(copy(1)).read_text()
    assert "protects each edge" in page
    assert "protects each node" not in page


def test_a_model_of_format_one_goes_on_reading_unscaled(copy):
    folder = copy(1)
    given = json.loads((folder / "graph.json").read_text())
    graph = jgnnmi.Graph(**given | {"features": 30 * np.array(given["features"])})
    weights = safetensors.numpy.load_file(folder / "models/gcn/weights.safetensors")
    model = jgnnmi.nn.GCN(graph.num_classes, hidden=2)
    logits = model.apply(unflatten_dict(weights, sep="/"), jgnnmi.nn.to_jraph(graph))
    found = jgnnmi.predict(graph, PredictConfig(model=folder / "models/gcn")).tables["predictions"]
    np.testing.assert_allclose(found["probability_0"], softmax(logits, axis=1)[:, 0], atol=1e-5)


def test_stored_votes_and_progap_still_predict(tmp_path):
    folder = shutil.copytree(STORED / "votes_format_2", tmp_path / "copy")
    graph = jgnnmi.Graph(**json.loads((STORED / "train_format_2" / "graph.json").read_text()))
    expected = pd.read_csv(folder / "expected.csv")
    for cell in jgnnmi.load_results(folder).summary.itertuples():
        noisy = cell.unit != "none"
        known = {"known_labels": "all"} if cell.model == "votes_inf" else {}
        config = PredictConfig(model=folder / cell.saved_model, **known)
        results = jgnnmi.predict(graph, config)
        found = results.tables["predictions"]["probability_0"]
        np.testing.assert_allclose(found, expected[cell.model], atol=1e-5)
        assert results.summary["cached"].item() == noisy
        assert results.summary["epsilon_spent"].item() == pytest.approx(cell.epsilon_spent)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("sample", ["defended_format_2", "named_format_2"])
def test_stored_defences_names_and_splits_still_serve_and_are_audited(sample, tmp_path):
    folder = shutil.copytree(STORED / sample, tmp_path / "copy")
    nodes, expected = (pd.read_csv(folder / f"{name}.csv") for name in ("nodes", "expected"))
    reordered = jgnnmi.load_tables(folder / "edges.csv", nodes.iloc[:, ::-1])
    tables = [f"--{name}={folder}/{name}.csv" for name in ("nodes", "edges")]
    for index, cell in enumerate(jgnnmi.load_results(folder).summary.itertuples()):
        model, out = folder / cell.saved_model, tmp_path / str(index)
        found = jgnnmi.predict(reordered, PredictConfig(model=model)).tables["predictions"]
        np.testing.assert_allclose(found["probability_0"], expected[cell.saved_model], atol=1e-5)
        assert set(found["label"]) == {"basic", "VIP"}

        flags = [f"--model={model}", "--attacks=loss", "--noreport", f"--out={out}"]
        assert main(["audit", *tables, *flags]) == 0
        audited = jgnnmi.load_results(out).summary.iloc[0]
        assert audited["train_acc"] == pytest.approx(cell.train_acc)
        assert audited["test_acc"] == pytest.approx(cell.test_acc)


@pytest.mark.parametrize("name", ["mlp", "mlp_dp", "gap_edp"])
def test_a_stored_model_remembers_how_its_tables_were_read(name, tmp_path):
    folder = shutil.copytree(STORED / "reading_format_3", tmp_path / "copy")
    model = folder / jgnnmi.load_results(folder).summary.set_index("model")["saved_model"][name]
    saved = jgnnmi.load_model(model)
    assert (saved.format_version, saved.date_orders) == (3, {"joined": "mdy"})
    assert saved.table_options["ignore_columns"] == ["note"]

    flags = [f"--{table}={folder}/{table}.csv" for table in ("nodes", "edges")]
    assert main(["predict", *flags, f"--model={model}", "--noreport", f"--out={tmp_path}/out"]) == 0
    found = jgnnmi.load_results(tmp_path / "out").tables["predictions"]["probability_0"]
    np.testing.assert_allclose(found, pd.read_csv(folder / "expected.csv")[name], atol=1e-5)
