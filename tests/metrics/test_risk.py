"""Each member's risk, and its chance of being a member."""

import numpy as np
import pytest
import scipy.special
import scipy.stats

import jgnnmi
from jgnnmi.metrics.probability import membership_chances
from jgnnmi.metrics.risk import Risk, node_facts
from jgnnmi.metrics.roc import roc_figures

pytestmark = pytest.mark.filterwarnings("ignore:.*(no better than guessing|its own members|unlike)")


def test_constant_scores_give_an_auc_of_a_half():
    figures = roc_figures(np.ones(50), np.arange(50) < 20)
    assert (figures["auc"], figures["advantage"]) == (0.5, 0)


def test_risk_averages_to_the_auc_and_the_tpr():
    graph, rng = jgnnmi.load("demo"), np.random.default_rng(0)
    members, risk, facts = rng.random(1500) < 0.4, Risk(1500), node_facts(graph)
    scores = (rng.normal(size=1500) + members).round(1)
    risk.add(scores, members, np.arange(1500), np.full(len(scores), 0.5))
    nodes, figures = risk.by_example(facts), roc_figures(scores, members)
    assert nodes["node"].tolist() == np.flatnonzero(members).tolist()
    assert nodes["risk"].mean() == pytest.approx(figures["auc"])
    assert nodes["exposed"].mean() == pytest.approx(figures["tpr_at_1pct"])
    groups = risk.by_group(facts).set_index(["by", "group"])
    assert set(groups.groupby("by")["nodes"].sum()) == {members.sum()}
    some = nodes.query("4 <= degree <= 7")
    assert groups.loc[("degree", "4 to 7"), "risk"] == pytest.approx(some["risk"].mean())


def test_a_nodes_homophily_leaves_out_unlabelled_neighbours():
    edges = [(0, 1), (0, 2), (0, 3)]
    graph = jgnnmi.Graph(features=np.eye(5), labels=[0, 0, 1, -1, 1], edges=edges)
    np.testing.assert_array_equal(node_facts(graph)["homophily"], [0.5, 1, 0, np.nan, np.nan])


def test_probabilities_are_bayes_rule_with_the_prior():
    rng = np.random.default_rng(0)
    prior = rng.choice([0.1, 0.6], 20_000)
    members = rng.random(20_000) < prior
    scores = rng.normal(size=20_000) + 1.5 * members
    exact = scipy.special.expit(scipy.special.logit(prior) + 1.5 * (scores - 0.75))
    assert np.abs(membership_chances(np.exp(scores), prior, members) - exact).mean() < 0.015
    blind = membership_chances(rng.normal(size=20_000), prior, members)
    np.testing.assert_allclose(blind, prior, atol=0.1)
