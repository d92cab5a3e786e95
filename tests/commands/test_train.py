"""`train`: its splits, its grid, and what it saves."""

import dataclasses
import json
import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from helpers import (
    MEMBERS,
    NODE_METHODS,
    SMALL,
    private_file,
)

import jgnnmi
from jgnnmi import InputError, PredictConfig, TrainConfig
from jgnnmi.cli.main import main
from jgnnmi.seeds import seeded_rng
from jgnnmi.splits.holdout import holdout_split

pytestmark = pytest.mark.filterwarnings("ignore:.*(own terms|unlike the model|are ignored)")


QUICK = {"models": "gap_edp", "hidden": 4, "epochs": 3, "accountant": "rdp", "repeats": 1}
QUICK |= {"report": False}
HELD_OUT = np.arange(200) % 10 == 1


def train(graph, out=None, **settings):
    return jgnnmi.train(graph, TrainConfig(**QUICK | settings), out=out)


def saved(graph, out, **settings):
    return out / train(graph, out, **settings).summary["saved_model"].iloc[0]


def predict(graph, model, **settings):
    return jgnnmi.predict(graph, PredictConfig(model=model, **settings))


def test_methods_predict_the_same_in_a_new_process(small, tmp_path):
    # test_stored.py opens saved votes and ProGAP.
    models = [name for name in NODE_METHODS if not name.startswith(("votes", "progap"))]
    summary = train(small, tmp_path / "out", models=models, heads=2).summary
    flags = [*SMALL, "--noreport", "--kernels=off"]
    program = f"""
import sys, jgnnmi.cli.main as cli
for name in sys.argv[1:]:
    assert cli.main(["predict", f"--model=out/{{name}}", f"--out=new/{{name}}", *{flags}]) == 0
"""
    done = subprocess.run(
        [sys.executable, "-c", program, *summary["saved_model"]], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    parts = holdout_split(seeded_rng(0, "holdout"), small)
    assert [part.sum() for part in parts] == [150, 20, 30]
    for cell in summary.itertuples():
        results = jgnnmi.load_results(tmp_path / "new" / cell.saved_model)
        found = results.tables["predictions"]
        here = predict(small, tmp_path / "out" / cell.saved_model).tables["predictions"]
        pd.testing.assert_frame_equal(found, here, atol=1e-5)
        if cell.unit == "none":  # a saved private model has noise of its own
            right = found["prediction"] == small.labels
            assert [right[p].mean() for p in parts] == [cell.train_acc, cell.val_acc, cell.test_acc]
        assert results.summary["epsilon_spent"].iloc[0] == cell.epsilon_spent
    pd.testing.assert_frame_equal(jgnnmi.load_results(tmp_path / "out").summary, summary)


def test_a_release_is_unseeded_and_holds_nothing_of_the_data(small, tmp_path):
    graphs = {"first": small, "again": small}
    graphs["other"] = dataclasses.replace(
        small, edges=np.vstack([small.edges, [(0, 199)]]), name="x"
    )
    models = [
        saved(graph, tmp_path / name, release=True, delta=1e-6) for name, graph in graphs.items()
    ]
    weights = [safetensors.numpy.load_file(model / "weights.safetensors") for model in models]
    assert any((weights[0][name] != weights[1][name]).any() for name in weights[0])
    assert all(max(array.shape) < 200 for array in weights[0].values())
    assert {file.name for file in models[0].iterdir()} == {"model.json", "weights.safetensors"}

    texts = [(model / "model.json").read_text() for model in models]
    assert not any(word in texts[0] for word in ("seed", "key"))
    first, _, neighbour = (json.loads(text) | {"sha256": 0, "weights_sha256": 0} for text in texts)
    assert first == neighbour
    assert first["statement"]["for_release"]
    assert private_file(models[0]).stat().st_mode & 0o777 == 0o600
    assert b"PRIVATE: never share" in private_file(models[0]).read_bytes()


@pytest.mark.parametrize("change", ["edge", "feature", "repeated edge"])
def test_the_manifests_of_a_release_are_the_same_for_neighbouring_graphs(small, tmp_path, change):
    changes = {
        "edge": {"edges": small.edges[1:]},
        "feature": {"features": small.features.toarray() * (np.arange(200) > 0)[:, None]},
        "repeated edge": {"edges": np.vstack([small.edges, small.edges[:1]])},
    }
    manifests = []
    for name, fields in {"first": {}, "second": changes[change]}.items():
        graph = dataclasses.replace(small, **fields)
        model = saved(graph, tmp_path / name, release=True, delta=1e-6)
        jgnnmi.predict(graph, PredictConfig(model=model), out=tmp_path / name / "predicted")
        for folder in (tmp_path / name, tmp_path / name / "predicted"):
            manifest = json.loads((folder / "manifest.json").read_text())
            manifests.append((manifest["data"], manifest["run"] | {"model": ""}))
    assert manifests[:2] == manifests[2:]


def test_blanking_a_node_moves_no_other_and_changes_no_mechanism(small, tmp_path):
    features, labels = small.features.toarray(), small.labels.copy()
    features[7], labels[7] = 0, -1
    blanked = dataclasses.replace(small, features=features, labels=labels, edges=[])
    np.testing.assert_array_equal(*(holdout_split(seeded_rng(0), g) for g in (small, blanked)))
    features[7] = 3.4e38  # overflows its own outputs, which must decide nothing
    huge = dataclasses.replace(small, features=features)
    models = [
        saved(g, tmp_path / str(n), models="mlp_dp", feature_scaling="off")
        for n, g in enumerate((small, blanked, huge))
    ]
    first, *others = (
        json.loads((model / "model.json").read_text())["guarantee"] for model in models
    )
    assert others == [first, first]
    weights = safetensors.numpy.load_file(models[2] / "weights.safetensors")
    features[7] *= np.sign(weights["params/hidden_0/kernel"][:, 0])
    huge = dataclasses.replace(small, features=features)
    with pytest.warns(UserWarning, match="outputs of 1 nodes overflow"):
        predictions = predict(huge, models[2]).tables["predictions"]
    assert np.flatnonzero(predictions["prediction"] < 0).tolist() == [7]


def test_an_experiments_model_is_marked_as_not_for_release(small, tmp_path):
    statement = json.loads((saved(small, tmp_path) / "model.json").read_text())["statement"]
    assert not statement["for_release"]
    assert statement["not_covered"][0].startswith("Not for release")


@pytest.mark.filterwarnings("ignore:.*finite tails")
def test_an_ablation_grid_with_extreme_budgets_and_zero_rows(awkward, tmp_path):
    epsilons = (0.01, 1000, math.inf)
    results = train(
        awkward, tmp_path, models="gap_edp,mlp", hops=(0, 1), encoder="off", epsilons=epsilons
    )
    summary = results.summary
    assert summary["hops"].tolist() == [0] * 3 + [1] * 3 + [pd.NA]
    assert summary["epsilon_spent"].tolist() == pytest.approx([0, 0, 0, *epsilons, math.inf])
    assert summary["test_acc"].notna().all()
    without_noise = predict(awkward, tmp_path / summary["saved_model"][5])
    assert without_noise.summary["epsilon_spent"].item() == math.inf


def test_noise_costs_gap_what_the_edges_gave(optimised):
    config = TrainConfig(models="gap_edp", epsilons=(0.01, "inf"), repeats=3)
    drowned, clear = jgnnmi.train(jgnnmi.load("demo"), config).summary.itertuples()
    assert 0.5 < drowned.test_acc_low <= drowned.test_acc <= drowned.test_acc_high
    assert drowned.test_acc_high + 0.05 < clear.test_acc_low


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"models": "mlp_dp", "batch_size": 151}, "larger than the 150"),
        ({"models": "gap_edp", "release": True}, "needs `out`"),
    ],
)
def test_bad_trainings_are_refused(small, settings, message):
    with pytest.raises(InputError, match=message):
        train(small, **settings)


def test_the_commands_print_the_guarantee(tmp_path, capsys):
    flags = [f"--{name}={value}" for name, value in QUICK.items()]
    assert main(["train", *SMALL, *flags, f"--out={tmp_path / 'out'}"]) == 0
    assert "Not for release" in capsys.readouterr().out
    (model,) = (path for path in (tmp_path / "out" / "models").iterdir() if path.is_dir())
    assert main(["predict", f"--model={model}"]) == 2
    assert "needs --dataset" in capsys.readouterr().err
    calibrate = ["calibrate", "--models=gap_edp", "--epsilons=4", "--delta=1e-7", "--hops=2"]
    assert main(calibrate) == 0
    assert "2.5957" in capsys.readouterr().out
    assert main([*calibrate, "--edge_unit=directed", "--json"]) == 0
    row = json.loads(capsys.readouterr().out)
    assert (round(row["noise_multiplier"], 4), row["epsilon"], row["delta"]) == (1.8354, 4, 1e-7)


def test_train_on_a_graphs_own_split_with_patience(small):
    parts = MEMBERS, HELD_OUT, ~(MEMBERS | HELD_OUT)
    graph = dataclasses.replace(small, parts=parts)
    config = jgnnmi.TrainConfig(
        models="gcn,mlp_dp",
        hidden=8,
        epochs=30,
        patience=5,
        split="standard",
        repeats=1,
        accountant="rdp",
    )
    with pytest.warns(UserWarning, match="own split may have been chosen by private labels"):
        summary = jgnnmi.train(graph, config).summary
    assert not summary["diverged"].any() and not summary["end_to_end"].any()
    assert summary["majority_acc"][0] == np.bincount(small.labels[parts[2]]).max() / 80
