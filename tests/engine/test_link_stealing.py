"""`links` on the driver: its figures, its defences and its gates."""

import dataclasses

import jax
import numpy as np
import pytest
from helpers import dense
from sklearn.metrics import roc_auc_score, roc_curve

import jgnnmi
from jgnnmi.commands import links
from jgnnmi.methods import Fitted, Method


@dataclasses.dataclass(frozen=True, kw_only=True)
class Centroids(Method):
    """Compares each node, and a share of its neighbours, with each class's mean."""

    share: float = 1.0

    def fit(self, run):
        members = jax.nn.one_hot(run.train.labels, self.classes)
        return Fitted({"means": run.graph.nodes.T @ members / members.sum(axis=0)})

    def predict(self, weights, query, cache=None):
        graph, own = query.graph, query.graph.nodes @ weights["means"]
        sums = jax.ops.segment_sum(own[graph.senders], graph.receivers, len(own))
        return own + self.share * sums


@pytest.fixture(scope="module")
def graph(small):
    """Each node's own features show its class, so that a model needs no edge to learn."""
    features = dense(small.features) + np.eye(60)[small.labels]
    return dataclasses.replace(small, features=features)


def attacked(graph, **settings):
    usual = {"models": Centroids(), "repeats": 2, "probed_edges": 40}
    return jgnnmi.infer_links(graph, jgnnmi.LinkConfig(**usual | settings))


def test_the_figures_for_all_pairs_and_for_those_of_one_class_are_scikit_learns(graph):
    nodes = links._probed_nodes(graph, jgnnmi.LinkConfig(probed_edges=40), 0)
    same = graph.labels[nodes, None] == graph.labels[nodes]
    scores = same + np.random.default_rng(0).random(same.shape)
    summary = attacked(graph, attacks={"by_class": lambda _: scores}, repeats=1).summary
    (row,) = summary[~summary["control"]].itertuples()

    pairs = np.triu_indices(len(nodes), 1)
    linked, scores = graph.adjacency[nodes][:, nodes].toarray()[pairs], scores[pairs]
    fpr, tpr, _ = roc_curve(linked, scores, drop_intermediate=False)
    assert row.auc == pytest.approx(roc_auc_score(linked, scores)) and row.auc > 0.65
    assert row.tpr_at_1pct == pytest.approx(tpr[fpr <= 0.01].max())
    within = roc_auc_score(linked[same[pairs]], scores[same[pairs]])
    assert row.same_class_auc == pytest.approx(within) == pytest.approx(0.5, abs=0.1)


def test_a_gate_adds_influence_and_passes_only_a_model_that_hides_its_edges(graph):
    models = [Centroids(share=0.0), Centroids()]
    gates = attacked(graph, models=models, attacks="features", max_tpr=0.5).tables["gates"]
    passed = gates.set_index(["share", "attack"])["passed"].to_dict()
    assert passed == {
        (0, "posterior"): True,
        (0, "influence"): True,
        (1, "posterior"): True,
        (1, "influence"): False,
    }


def test_noisy_answers_are_averaged_by_default(graph):
    results = attacked(graph, defences="none,output_noise:2")
    aucs = results.summary.set_index(["defence", "attack"])["auc"]
    noisy = aucs["output_noise:2"]
    assert aucs["none", "influence"] > 0.99 > noisy["influence"]
    assert noisy["averaged"] > noisy["influence"] + 0.02
    assert "untried" not in results.tables


def test_one_repeat_has_no_interval_and_passes_no_gate(graph):
    results = attacked(graph, models=Centroids(share=0.0), repeats=1, max_tpr=0.5)
    assert not results.passed
    assert results.tables["gates"]["reason"].str.endswith("give more --repeats").all()


def test_a_needed_attack_that_was_left_out_is_recorded(graph):
    (reason,) = attacked(graph, attacks="posterior").tables["untried"]["reason"]
    assert reason.startswith("the attack influence was not run")


def test_a_defence_that_no_link_attack_suits_passes_no_gate(graph):
    results = attacked(graph, models=Centroids(share=0.0), defences="label_only", max_tpr=0.5)
    assert (results.tables["gates"]["value"] < 0.1).all() and not results.passed
    assert "coarse answers of label_only" in results.tables["gates"]["reason"][0]
