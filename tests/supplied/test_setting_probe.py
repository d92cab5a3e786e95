"""An audit finds out whether the model was trained inductively or transductively."""

import numpy as np
import pandas as pd
import pytest
from helpers import (
    MEMBERS,
    dense,
    quick_audit,
)

import jgnnmi
from jgnnmi.data.graph import adjacency_matrix


def smoothed_ridge(features, edges, labels):
    """It reads edges, so it matters whether training had the non-members' too."""

    def smoothed(features, edges):
        adjacency = adjacency_matrix(edges.T, len(features)) / 2
        return (features + adjacency @ features) / (1 + adjacency.sum(axis=1))[:, None]

    rows, wanted = smoothed(features, edges)[labels >= 0], np.eye(3)[labels[labels >= 0]]
    weights = np.linalg.solve(rows.T @ rows + 0.1 * np.eye(rows.shape[1]), rows.T @ wanted)
    return lambda features, edges: 5 * smoothed(features, edges) @ weights


def trained(graph, setting):
    nodes = np.flatnonzero(MEMBERS | (setting == "transductive"))
    edges = np.array(graph.adjacency[nodes][:, nodes].nonzero())
    labels = np.where(MEMBERS, graph.labels, -1)
    return smoothed_ridge(dense(graph.features)[nodes], edges, labels[nodes])


@pytest.mark.parametrize("setting", ["inductive", "transductive"])
def test_the_setting_that_fits_is_found(small, setting):
    model, settings = trained(small, setting), {"train": smoothed_ridge, "attacks": "lira"}
    found = quick_audit(small, model, **settings, check_training=True)
    assert f"the model fits {setting} training better" in " ".join(found.notes)
    told = quick_audit(small, model, setting=setting, **settings)
    pd.testing.assert_frame_equal(found.summary, told.summary)


def test_a_given_setting_is_kept_and_an_unclear_one_is_asked_for(small):
    models = [trained(small, setting) for setting in ("inductive", "transductive")]
    kept = quick_audit(small, models[1], train=smoothed_ridge, setting="inductive")
    assert kept.summary["setting"].tolist() == ["inductive"]
    with pytest.warns(UserWarning, match="about equally.*give setting"):
        quick_audit(
            small,
            lambda *q: models[0](*q) + models[1](*q),
            train=smoothed_ridge,
            check_training=True,
        )

    def inductive_only(features, edges, labels):
        assert labels.min() >= 0
        return smoothed_ridge(features, edges, labels)

    with pytest.warns(UserWarning, match="transductive training fails with AssertionError"):
        results = quick_audit(small, models[0], train=inductive_only, check_training=True)
    assert "so give setting" in results.tables["doubts"]["doubt"].item()


@pytest.mark.parametrize("setting", ["inductive", "transductive"])
def test_built_in_shadows_find_the_setting_too(small, setting):
    seen = []

    def keep(logits, labels, adjacency):
        seen.append(logits)
        return logits.max(axis=1)

    model = {"hidden": 8, "epochs": 60, "models": "gcn"}
    config = jgnnmi.StudyConfig(**model, setting=setting, edge_access="all_edges", attacks=[keep])
    jgnnmi.study(small, config, splits=[MEMBERS])
    assert quick_audit(small, seen[0], **model, shadows=2).summary["setting"][0] == setting


@pytest.mark.filterwarnings("ignore:.*(setting|unlike|visibly)")
def test_a_setting_that_only_stand_ins_suggest_passes_no_gate(small):
    model = trained(small, "inductive")
    found = quick_audit(small, model, train=smoothed_ridge, attacks="lira")
    assert "only stand-ins say" in found.tables["understated"]["reason"].item()
    gated = quick_audit(small, model, train=smoothed_ridge, max_auc=1)
    assert "only stand-ins say" in " ".join(gated.tables["doubts"]["doubt"]) and not gated.passed
