"""The study's Section V, against SciPy and simulation."""

import numpy as np
import pytest
import scipy.spatial.distance
import scipy.stats
from helpers import quick_study
from sklearn.metrics import roc_curve

import jgnnmi
from jgnnmi import metrics
from jgnnmi.metrics.roc import CURVE_FPRS, tprs_along_curve

FIRST, SECOND = np.random.default_rng(0).dirichlet([0.3] * 4, (2, 30))


def test_the_divergences_are_scipys():
    np.testing.assert_allclose(
        metrics.kl_divergence(FIRST, SECOND), scipy.stats.entropy(FIRST, SECOND, axis=1)
    )
    distances = scipy.spatial.distance.jensenshannon(FIRST, SECOND, axis=1)
    np.testing.assert_allclose(metrics.js_divergence(FIRST, SECOND), distances**2)


def test_they_stay_finite_at_probabilities_of_zero_and_one():
    sure, other = np.eye(2), np.eye(2)[[0, 0]]
    assert metrics.kl_divergence(sure, other) == pytest.approx([0, 708.396], abs=1e-3)
    assert metrics.js_divergence(sure, other) == pytest.approx([0, np.log(2)])
    limit = np.log((1 - 1e-6) / 1e-6)
    odds = metrics.true_class_log_odds([[1, 0], [1, 0], [0.2, 0.8], [1, 0]], [0, 1, 1, -1])
    np.testing.assert_allclose(odds, [limit, -limit, np.log(4), np.nan])


def test_the_mean_over_neighbours_leaves_out_nodes_without_any(awkward):
    expected = [
        np.mean(
            [scipy.spatial.distance.jensenshannon(FIRST[v], FIRST[u]) ** 2 for u in around]
            or [np.nan]
        )
        for v, around in enumerate(awkward.adjacency.tolil().rows)
    ]
    assert np.isnan(expected).any()
    np.testing.assert_allclose(metrics.neighbour_divergence(FIRST, awkward.edges), expected)


def test_equation_eight_matches_simulation_and_snowball_favours_hubs():
    graph = jgnnmi.load("demo")
    config = jgnnmi.StudyConfig(train_fractions=0.3, splits=60, attack_splits=1)
    tables = jgnnmi.examine_splits(graph, config).tables
    apart = (
        tables["degree_distribution"]
        .eval("apart = abs(sampled - predicted)")
        .groupby("sampler")["apart"]
        .max()
    )
    assert apart["random"] < 0.006 < 0.2 < apart["snowball"]
    random, snowball = tables["sampling"].itertuples()
    assert (random.hub_bias, random.train_degree) == pytest.approx((1, 0.3 * 5), rel=0.03)
    assert snowball.hub_bias > 1.3
    coverage = tables["class_coverage"].query("sampler == 'random'")["coverage"]
    assert coverage.tolist() == pytest.approx([0.3] * 5, abs=0.012)


def test_the_saved_curve_is_scikit_learns():
    rng = np.random.default_rng(0)
    members = np.arange(700) < 200
    scores = (rng.normal(size=700) + members).round(1)
    fpr, tpr, _ = roc_curve(members, scores, drop_intermediate=False)
    assert tprs_along_curve(scores, members) == pytest.approx(
        [tpr[fpr <= rate].max() for rate in CURVE_FPRS]
    )


def test_a_study_saves_each_nodes_signals_and_counts_those_left_out(small):
    seen = {}

    def watcher(logits, labels, adjacency):
        seen.setdefault(len(seen), (scipy.special.softmax(logits.astype(float), axis=1), adjacency))
        return labels

    tables = quick_study(small, samplers="random", attacks=watcher).tables
    (_, orig), (with_edges, _), (without, _) = (seen[at] for at in range(3))
    nodes, alone = tables["node_signals"], np.diff(orig.indptr) == 0
    np.testing.assert_allclose(
        nodes["kl_all_edges_no_graph"], scipy.stats.entropy(with_edges, without, axis=1), rtol=1e-5
    )
    assert nodes["js_no_graph"].isna().tolist() == alone.tolist()
    assert tables["signals"].query("signal == 'js_orig'")["left_out"].sum() == alone.sum() > 0
