"""The defences that `harden` tries."""

import numpy as np
import pytest
import safetensors.numpy
from helpers import dense, quick_study
from sklearn.metrics import roc_auc_score

import jgnnmi
from jgnnmi.engine.cells import task_with
from jgnnmi.hardening.candidates import Candidate, between, joined, usual_defences
from jgnnmi.methods import FunctionMethod, GCNMethod

pytestmark = pytest.mark.filterwarnings("ignore:.*guessing")


def memorising(features, edges, labels):
    """It is surer of its members, and no more accurate."""
    known = features[:, 3]
    return lambda rows, _: rows[:, :3] * (1 + 0.7 * np.isin(rows[:, 3], known))[:, None] - 5


def test_the_basis_of_a_projection_gives_its_members_away(data_dir, tmp_path):
    """Which is why harden refuses it."""
    citeseer = jgnnmi.load("citeseer", data_dir)
    cell = {"samplers": "random", "edge_access": "no_graph", "attacks": "loss", "splits": 1}
    results = quick_study(citeseer, tmp_path, **cell, defences="projection:16:2", save_models=True)
    weights = safetensors.numpy.load_file(next(tmp_path.glob("models/*/weights.safetensors")))
    (basis,) = (value for name, value in weights.items() if "basis" in name)
    gram = dense(citeseer.features @ citeseer.features.T)
    gram += 0.3 * gram.diagonal().mean() * np.eye(len(gram), dtype=np.float32)
    scores = np.linalg.norm(np.linalg.solve(gram, citeseer.features @ basis), axis=1)
    members = np.isin(np.arange(citeseer.num_nodes), results.tables["members"]["node"].astype(int))
    assert roc_auc_score(members, scores) > 0.9 > results.summary["auc"].item() + 0.3


def test_candidates_suit_the_model_and_are_joined_and_halved():
    def names(method, access="weights"):
        return [each.name for each in usual_defences(task_with(3), method, access)]

    assert {"early_stopping:10", "noisy_training:1:4:4"} <= set(names(GCNMethod()))
    of_outputs = set(names(GCNMethod(), "queries")) - set(names(GCNMethod()))
    assert of_outputs == {"label_only", "rounding:1", "top_k:1", "output_noise:1"}
    assert "projection" not in " ".join(names(GCNMethod(), "queries"))
    assert "early_stopping:10" not in names(GCNMethod(epochs=10)) + names(
        FunctionMethod(memorising)
    )
    others = map(Candidate, ["drop_edges:0.1", "top_k:1", "dropout:0.5"])
    assert [c.name for c in joined(Candidate("drop_edges:0.5+label_only"), others)] == [
        "dropout:0.5+drop_edges:0.5+label_only"
    ]
    assert (
        between(Candidate("projection:4:2"), Candidate("projection:16:2")).name == "projection:8:2"
    )
    assert between(Candidate("projection:4:2"), Candidate("projection:16")) is None
