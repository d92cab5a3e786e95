"""What a test that found little could have found."""

import numpy as np
import pytest
from helpers import aucs, default_audit, leaking, verdict
from scipy.stats import norm

import jgnnmi
from jgnnmi.metrics.power import auc_error, least_auc, least_tpr
from jgnnmi.metrics.roc import roc_errors, roc_figures


def test_a_clean_verdict_gives_its_limit_and_finds_a_planted_leak(clean):
    planted = clean.tables["planted"].set_index("attack")
    assert norm.ppf(planted["auc"]["loss"]) - norm.ppf(aucs(clean)["loss"]) == pytest.approx(
        0.5 / 2**0.5, abs=0.05
    )
    assert "an AUC of 0.57 or more" in verdict(clean) and "found that planted leak" in verdict(
        clean
    )


def test_a_small_sample_says_that_it_misses_the_planted_leak():
    members, scores = np.arange(16) % 2 == 0, np.arange(16) // 2 * 1.0
    assert "did not find that planted leak" in verdict(
        jgnnmi.audit_scores(
            members,
            scores,
            shadow_scores=scores + np.random.default_rng(0).normal(0, 4, (4, 16)),
            shadow_members=np.random.default_rng(1).random((4, 16)) < 0.5,
        )
    )


def test_nothing_is_planted_where_a_leak_shows(medium):
    assert (
        "planted"
        not in default_audit(
            medium, leaking(medium, 3 * (np.arange(600) % 2 == 0)), attacks="loss"
        ).tables
    )


def test_the_least_auc_shows_four_times_out_of_five():
    rng, members = np.random.default_rng(0), np.arange(400) < 100
    shift = norm.ppf(least_auc(100, 300)) * 2**0.5
    aucs = [roc_figures(rng.normal(size=400) + shift * members, members)["auc"] for _ in range(400)]
    assert np.mean(np.array(aucs) > 0.5 + 1.96 * auc_error(100, 300)) == pytest.approx(
        0.8, abs=0.06
    )


def test_the_least_tpr_shows_at_least_as_often():
    rng, members, shown = np.random.default_rng(0), np.arange(2000) < 1000, []
    shift = norm.ppf(0.99) + norm.ppf(least_tpr(1000, 1000))
    for _ in range(40):
        scores = rng.normal(size=2000) + shift * members
        low = (
            roc_figures(scores, members)["tpr_at_1pct"]
            - 1.96 * roc_errors(scores, members)["tpr_at_1pct"]
        )
        shown.append(low > 0.01)
    assert 0.7 <= np.mean(shown) < 1 and np.isnan(least_tpr(1000, 99))
