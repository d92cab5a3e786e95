"""The ridge regression behind `leave_one_out`, against scikit-learn, and the attack itself."""

import numpy as np
import pytest
import scipy.sparse
import sklearn.linear_model
from helpers import quick_study
from sklearn.metrics import roc_auc_score

import jgnnmi
from jgnnmi.attacks import Knowledge, LeaveOneOut, Outputs, ridge
from jgnnmi.splits.split import QueryGraph


def alone(nodes):
    return QueryGraph(scipy.sparse.csr_array((nodes, nodes), dtype=np.float32))


@pytest.mark.parametrize("shape", [(40, 10), (25, 60)])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_left_out_residuals_are_those_of_a_refit_without_each_node(shape, form):
    rng = np.random.default_rng(0)
    rows, columns = rng.normal(size=shape), rng.normal(size=(shape[0], 3))
    wanted = [
        columns[node]
        - sklearn.linear_model.Ridge(0.7, fit_intercept=False)
        .fit(np.delete(rows, node, 0), np.delete(columns, node, 0))
        .predict(rows[[node]])[0]
        for node in range(len(rows))
    ]
    np.testing.assert_allclose(ridge.Ridge(form(rows), 0.7).left_out_residuals(columns), wanted)


def test_a_system_too_large_to_factor_gives_nearly_the_same(small, monkeypatch):
    rows, columns = ridge.weighted_rows(small.features, -0.2), np.eye(3)[small.labels]
    exact = ridge.Ridge(rows * 3, 1)
    monkeypatch.setattr(ridge, "_MOST_FACTORED", 0)
    iterated = ridge.Ridge(rows * 3, 1)
    np.testing.assert_allclose(iterated.residuals(columns), exact.residuals(columns), atol=1e-3)
    ratios = iterated.residual_shares / exact.residual_shares
    assert ratios.mean() == pytest.approx(1, abs=0.04) and ratios.std() < 0.25


def test_it_finds_a_kernel_models_members_among_many_nodes_and_features():
    rng, nodes = np.random.default_rng(0), 30_000
    features = scipy.sparse.random_array((nodes, 50_000), density=2e-4, rng=rng, format="csr")
    labels, members = rng.integers(3, size=nodes), rng.random(nodes) < 0.5
    logits = features @ (features.T @ (np.eye(3)[labels] * members[:, None]))
    scores = LeaveOneOut().prepare(Knowledge(features, labels))(Outputs(alone(nodes), logits))
    assert roc_auc_score(members, scores) > 0.95


@pytest.mark.parametrize("features", [np.zeros((30, 4)), np.ones((30, 1)), np.eye(30) * 1e20])
def test_odd_features_and_unlabelled_nodes_get_finite_scores(awkward, features):
    logits = np.random.default_rng(0).normal(size=(30, 3)).astype(np.float32)
    score = LeaveOneOut().prepare(Knowledge(features.astype(np.float32), awkward.labels))
    for graph in alone(30), QueryGraph(awkward.adjacency):
        assert np.isfinite(score(Outputs(graph, logits))).all()


def test_on_cora_it_beats_the_loss_with_queries_or_without_and_finds_nothing_blind(data_dir):
    cora, seen = jgnnmi.load("cora", data_dir), []

    def keeping(logits, labels, adjacency):
        seen.append(logits)
        return logits[:, 0]

    members = np.random.default_rng(0).random(cora.num_nodes) < 0.5
    settings = {"hidden": 64, "epochs": 10, "edge_access": "all_edges"}
    attacks = ["loss", "leave_one_out", keeping, "blind"]
    results = quick_study(cora, given=[members], attacks=attacks, **settings)
    auc = results.summary.set_index(["attack", "blind_of"])["auc"]
    assert auc["leave_one_out", ""] > 0.77 and auc["loss", ""] < 0.6
    assert auc["blind", "leave_one_out"] == pytest.approx(0.5, abs=0.04)
    assert results.summary["shadows"].eq(0).all()
    given = jgnnmi.audit(cora, members, seen[0], jgnnmi.AuditConfig(attacks="leave_one_out"))
    assert given.summary["auc"][0] > 0.7
