"""`stand_in` finds a leak with no shadow of the model's own recipe, at any scale of its logits."""

import numpy as np
import pytest
import scipy.stats
from helpers import MEMBERS, aucs, default_audit, dense, quick_audit, ridge, verdict

import jgnnmi
from jgnnmi.attacks import StandInAttack, stand_in
from jgnnmi.engine.shadows import ShadowPool


@pytest.fixture(scope="module")
def model(small):
    return ridge(dense(small.features), None, np.where(MEMBERS, small.labels, -1))


def scores(graph, model, members=MEMBERS):
    settings = {"attacks": "stand_in", "setting": "inductive", "save_scores": True}
    return quick_audit(graph, model, members, **settings).tables["scores"]["score"]


def test_normal_scores_are_those_of_scipys_ranks():
    values = np.random.default_rng(0).integers(9, size=40)
    expected = scipy.stats.norm.ppf((scipy.stats.rankdata(values) - 0.5) / 40)
    np.testing.assert_allclose(stand_in.normal_scores(values), expected, atol=1e-6)


def test_it_does_not_read_the_members_and_hardly_the_scale(small, model):
    usual = scores(small, model)
    other_members = np.random.default_rng(0).permutation(MEMBERS)
    np.testing.assert_array_equal(scores(small, model, other_members), usual)
    assert np.corrcoef(scores(small, lambda *query: 30 * model(*query)), usual)[0, 1] > 0.9


def test_it_is_the_default_without_a_training_and_the_verdict_says_what_is_left(small, model):
    results = default_audit(small, model, attack_splits=1, degree_control=False)
    assert aucs(results)["stand_in"] > aucs(results)["loss"]
    assert "True shadows, from the model's own training, may find more" in verdict(results)
    gated = quick_audit(small, model, max_auc=0.99)
    assert "stand_in" in list(gated.tables["gates"]["attack"])


@pytest.mark.parametrize(
    ("settings", "recipe", "least"),
    [
        ({"models": "gcn", "epochs": 15, "weight_decay": 0}, "a GCN stopped early", 0.88),
        ({"models": "sage"}, "a GraphSAGE trained to the end", 0.83),
    ],
)
def test_on_cora_it_finds_the_recipe_and_nothing_in_a_blind_model(
    data_dir, optimised, all_stand_ins, settings, recipe, least
):
    attacks = [StandInAttack(stand_ins=8), "leave_one_out", "blind"]
    cell = {"samplers": "random", "edge_access": "all_edges", "splits": 1, "attack_splits": 1}
    config = jgnnmi.StudyConfig(attacks=attacks, degree_control=False, **cell, **settings)
    results = jgnnmi.study(jgnnmi.load("cora", data_dir), config)
    found = results.summary.set_index(["attack", "blind_of"])["auc"]
    assert f"stand_in found the model most like {recipe}" in results.notes
    assert found["stand_in", ""] > max(least, found["leave_one_out", ""] + 0.03)
    assert found["blind", "stand_in"] == pytest.approx(0.5, abs=0.04)


def test_it_attacks_a_users_training_that_was_kept_as_its_answers(small):
    cell = {"samplers": "random", "edge_access": "all_edges", "splits": 1, "attack_splits": 1}
    config = jgnnmi.StudyConfig(models=ridge, attacks=[StandInAttack(stand_ins=16)], **cell)
    assert aucs(jgnnmi.study(small, config))["stand_in"] > 0.6


def test_a_dry_run_counts_the_stand_ins_that_are_trained(small, model, monkeypatch):
    trained, usual = [], ShadowPool._as_shadows
    monkeypatch.setattr(
        ShadowPool, "_as_shadows", lambda s, own, *rest: trained.extend(own) or usual(s, own, *rest)
    )
    settings = {"attacks": StandInAttack(stand_ins=16), "setting": "inductive"}
    planned = quick_audit(small, model, dry_run=True, **settings).summary["trainings"].item()
    assert not trained
    quick_audit(small, model, **settings)
    assert planned == len(trained) == 4 + 16


def test_a_large_graph_is_scored_in_parts_with_the_same_result(small, model, monkeypatch):
    def found():
        settings = {"attacks": "learned,stand_in", "setting": "inductive", "save_scores": True}
        return quick_audit(small, model, train=ridge, shadows=4, **settings).tables["scores"]

    whole = found()
    monkeypatch.setattr("jgnnmi.attacks.learned._NODES_AT_ONCE", 200)
    monkeypatch.setattr("jgnnmi.attacks.network._ROWS_AT_ONCE", 128)
    monkeypatch.setattr("jgnnmi.attacks.query_signals._CELLS_AT_ONCE", 1200)
    np.testing.assert_allclose(found()["score"], whole["score"], atol=0.02)
