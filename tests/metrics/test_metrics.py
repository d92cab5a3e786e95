import itertools

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from jgnnmi.metrics.accuracy import accuracy, performance_gap
from jgnnmi.metrics.intervals import student_estimate
from jgnnmi.metrics.roc import heldout_advantage, null_advantage, roc_figures


def rates(scores, is_member):
    """(FPR, TPR) at every threshold, from the definition."""
    return [
        (np.mean(scores[~is_member] >= cut), np.mean(scores[is_member] >= cut))
        for cut in [*set(scores), np.inf]
    ]


@given(st.integers(0, 1000), st.sampled_from([1, 2, 5, 300]))
def test_figures_match_their_definitions_under_ties(seed, levels):
    rng = np.random.default_rng(seed)
    is_member = rng.permutation(340) < 40
    scores = rng.integers(levels, size=340) + is_member * rng.integers(levels, size=340)
    figures, curve = roc_figures(scores, is_member), rates(scores, is_member)
    wins = np.sign(scores[is_member][:, None] - scores[~is_member])
    assert figures["auc"] == pytest.approx((wins.mean() + 1) / 2)
    assert figures["auc"] == pytest.approx(roc_auc_score(is_member, scores))
    assert figures["advantage"] == pytest.approx(max(tpr - fpr for fpr, tpr in curve))
    assert figures["tpr_at_1pct"] == max(tpr for fpr, tpr in curve if fpr <= 0.01)
    assert figures["tpr_at_0_1pct"] == max(tpr for fpr, tpr in curve if fpr == 0)


def test_constant_scores_find_nothing():
    figures = roc_figures(np.zeros(300), np.arange(300) < 100)
    assert (figures["auc"], figures["advantage"], figures["tpr_at_1pct"]) == (0.5, 0, 0)


@pytest.mark.parametrize(
    ("non_members", "resolved"), [(99, [False, False]), (100, [True, False]), (1000, [True, True])]
)
def test_an_fpr_below_one_false_positive_is_marked(non_members, resolved):
    figures = roc_figures(np.arange(non_members + 3), np.arange(non_members + 3) < 3)
    assert [figures["tpr_at_1pct_resolved"], figures["tpr_at_0_1pct_resolved"]] == resolved


@pytest.mark.parametrize(("members", "non_members"), [(1, 1), (3, 6), (6, 3)])
def test_null_advantage_matches_enumeration(members, non_members):
    scores = np.arange(members + non_members)
    exact = np.mean(
        [
            max(tpr - fpr for fpr, tpr in rates(scores, np.isin(scores, chosen)))
            for chosen in itertools.combinations(scores, members)
        ]
    )
    assert null_advantage(members, non_members) == pytest.approx(exact, rel=0.04)


def test_null_advantage_tends_to_smirnovs_limit():
    assert null_advantage(900, 2000) == pytest.approx(
        np.sqrt(np.pi / 8 * (1 / 900 + 1 / 2000)), rel=0.04
    )


def test_the_heldout_threshold_comes_from_the_known_nodes():
    scores = np.array([1, 2, 5, 6, 3, 4, 5, 0])
    is_member = np.array([0, 0, 1, 1, 1, 1, 1, 0], bool)
    known, scored = np.arange(4), np.arange(4, 8)
    assert roc_figures(scores[scored], is_member[scored])["advantage"] == 1
    assert heldout_advantage(scores, is_member, known, scored) == pytest.approx(1 / 3)


def test_the_heldout_advantage_of_noise_is_unbiased():
    rng, nodes = np.random.default_rng(0), np.arange(200)
    found = [
        heldout_advantage(rng.random(200), nodes % 2 == 0, nodes[:160], nodes[160:])
        for _ in range(300)
    ]
    assert abs(np.mean(found)) < 0.025 < null_advantage(20, 20) / 5


def test_the_interval_is_students():
    values = np.array([0.3, 0.35, 0.5, 0.42])
    estimate = student_estimate(values, (0, 1))
    expected = scipy.stats.ttest_1samp(values, 0).confidence_interval(0.95)
    assert (estimate.low, estimate.high) == pytest.approx(tuple(expected))
    assert student_estimate(np.array([0.9, 1.0]), (0, 1)).high == 1
    assert np.isnan(student_estimate(values[:1], (0, 1))).tolist() == [False, True, True, True]


def test_accuracy_and_gap():
    labels, nodes = np.array([0, 0, -1, 3]), np.array([1, 1, 1, 0], bool)
    assert accuracy(np.eye(4), labels, nodes) == 0.5
    assert performance_gap(0.8, 0.6) == pytest.approx(25)
