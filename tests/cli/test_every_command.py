"""Each command once, in a process of its own, so that a crash of the interpreter is seen too."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import write_tables

from jgnnmi.cli.commands import COMMANDS

SMALL = ["--demo_nodes=200", "--demo_classes=3", "--demo_features=60"]
TINY = [*SMALL, "--hidden=8", "--epochs=30", "--noreport"]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def printed_by(*arguments):
    done = subprocess.run([sys.executable, "-m", "jgnnmi", *arguments], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def summary_of(command, *flags):
    printed_by(command, *flags, f"--out={command}")
    return pd.read_csv(f"{command}/summary.csv")


def test_no_command_is_left_out():
    tested = {word for name in globals() if name.startswith("test_") for word in name.split("_")}
    assert set(COMMANDS) <= tested


def test_describe():
    assert json.loads(printed_by("describe", *SMALL, "--json"))["nodes"] == 200


def test_calibrate():
    sizes = "--train_nodes=1000", "--delta=1e-5"
    row = json.loads(printed_by("calibrate", "--models=gap_ndp", "--epsilons=2", *sizes, "--json"))
    assert 1.99 < row["epsilon_spent"] <= 2


def test_study_and_report_and_compare(tmp_path):
    cell = ["--samplers=random", "--edge_access=no_graph", "--splits=2", "--attack_epochs=5"]
    summary = summary_of("study", *TINY, *cell, "--attacks=mlp,lira", "--shadows=2")
    assert summary.set_index("attack")["auc"]["lira"] > 0.55
    printed_by("report", "--out=study")
    assert "How much leaks" in (tmp_path / "study/report.html").read_text()
    assert (summary_of("compare", "--results=study,study", "--noreport")["auc_change"] == 0).all()


def test_harden(small, tmp_path):
    tables = write_tables(tmp_path, small)
    search = ["--defences=noisy_training:0.5:2:2", "--private_models=none", "--shadows=16"]
    flags = [*tables, "--hidden=16", "--noreport", *search, "--max_accuracy_loss=0.2"]
    rows = summary_of("harden", *flags)
    assert list(rows["recommended"]) == [False, True]
    assert {"guided", "learned"} <= set(pd.read_csv("harden/confirmation.csv")["attack"])
    trained = summary_of("train", "--flagfile=harden/recommended.flags", "--release", "--noreport")
    model = f"--model=train/{trained['saved_model'].item()}"
    assert summary_of("predict", *tables, model, "--noreport")["defence"][0] == rows["defence"][1]


def test_reproduce(data_dir):
    cell = ["--datasets=cora", "--models=gcn", "--train_fractions=0.1", "--samplers=snowball"]
    summary = summary_of("reproduce", f"--data_dir={data_dir}", "--splits=1", "--noreport", *cell)
    assert summary["test_acc_difference"].abs().max() < 0.1


def test_train_and_predict():
    models = ["--models=gap_edp,gap_ndp", "--delta=1e-5", "--accountant=rdp"]
    trained = summary_of("train", *TINY, *models, "--hops=1", "--release")
    assert trained["for_release"].all()
    model = f"--model=train/{trained['saved_model'][0]}"
    (answer,) = summary_of("predict", *SMALL, model, "--max_epsilon=9", "--noreport").itertuples()
    assert answer.epsilon_spent > trained["epsilon_spent"][0]


def test_audit(small):
    members = np.arange(200) % 2 == 0
    np.save("logits.npy", np.eye(3)[small.labels] * (1 + members[:, None]))
    np.savetxt("members.txt", np.flatnonzero(members), "%d")
    given = ["--logits=logits.npy", "--members=members.txt", "--attacks=loss", "--noreport"]
    assert summary_of("audit", *SMALL, *given).set_index("attack")["auc"]["loss"] == 1


def test_links():
    summary = summary_of("links", *TINY, "--models=gcn", "--repeats=1", "--probed_edges=20")
    assert summary.set_index("attack")["auc"]["influence"] > 0.9


def test_verify():
    flags = ["--trials=1000", "--checks=aggregation,queries", "--noreport"]
    (row,) = summary_of("verify", *flags).itertuples()
    assert row.verdict == "no violation found"
    assert row.epsilon_lower > 1


def test_deletion_and_attributes_and_people_and_review(tmp_path):
    ways = summary_of("deletion", *TINY, "--unlearning=fine_tune", "--splits=1", "--shadows=4")
    assert list(ways["unlearning"].unique()) == ["fine_tune", "retrain"]
    assert summary_of("attributes", *TINY, "--attribute=0", "--splits=2")["leak"].notna().all()
    people = summary_of("people", *TINY, "--ids=3,4", "--splits=4", "--shadows=4")
    assert people["person"].tolist() == [3, 4]
    printed_by("review", "--results=deletion,attributes,people", "--out=review")
    assert len(json.loads((tmp_path / "review/review.json").read_text())["folders"]) == 3
