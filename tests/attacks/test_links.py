import dataclasses

import numpy as np
import pytest
import scipy.sparse
import scipy.spatial.distance
import scipy.special
from helpers import assert_legible, assert_trees_close, build_method, dense, random_params
from sklearn.metrics import roc_auc_score

import jgnnmi
from jgnnmi.attacks import links
from jgnnmi.methods import nudged_queries
from jgnnmi.methods.nudged_queries import probe
from jgnnmi.methods.trained_model import Querier, TrainedModel
from jgnnmi.nn import GCN, to_jraph
from jgnnmi.report import plot_links
from jgnnmi.report.link_findings import link_findings


def test_similarities_are_scipys_correlation(awkward):
    logits = np.random.default_rng(0).normal(size=(9, 4))
    posteriors = scipy.special.softmax(logits, axis=1)
    expected = 1 - scipy.spatial.distance.cdist(posteriors, posteriors, "correlation")
    np.testing.assert_allclose(links.posterior_similarity(logits), expected, atol=1e-9)
    rows = np.tile(awkward.features.astype(float), 3)
    expected = np.nan_to_num(1 - scipy.spatial.distance.cdist(rows, rows, "correlation"))
    np.testing.assert_allclose(
        links.feature_similarity(scipy.sparse.csr_array(rows)), expected, atol=1e-9
    )


@pytest.mark.parametrize("scales", [[1], [1, 1000], [1, 1, 0]])
def test_the_control_finds_edges_that_a_few_features_decide(scales):
    points = np.random.default_rng(0).random((60, len(scales))) * (np.array(scales) > 0)
    linked = scipy.spatial.distance.cdist(points, points) < 0.2
    scores, pairs = links.feature_similarity(points * scales), np.triu_indices(60, 1)
    assert links.link_figures(scores[pairs], linked[pairs])["auc"] > 0.99


def test_auc_is_scikit_learns_and_tied_guesses_share_the_precision():
    linked, pairs = np.zeros((5, 5), bool), np.triu_indices(5, 1)
    linked[0, 1] = linked[2, 3] = True
    scores = np.zeros((5, 5))
    scores[0, 1] = 1
    figures = links.link_figures(scores[pairs], linked[pairs])
    assert figures["auc"] == pytest.approx(roc_auc_score(linked[pairs], scores[pairs]))
    assert figures["precision"] == pytest.approx((1 + 1 / 9) / 2)


@pytest.mark.parametrize("kernels", ["on", "off"])
def test_a_nudged_query_equals_one_with_scaled_features(small, kernels):
    graph, nodes = to_jraph(small, "jraph"), np.array([3, 50, 199])
    weights = random_params(GCN(3), graph)
    model = TrainedModel(Querier(small), build_method("gcn", 3, {}), weights, None, ())
    with jgnnmi.use_kernels(kernels):
        plain, nudged = probe(model, nodes, 0.5)
    for node, found in zip([-1, *nodes], [plain, *nudged], strict=True):
        features = dense(small.features) * np.where(np.arange(200) == node, 1.5, 1)[:, None]
        expected = GCN(3).apply(weights, graph._replace(nodes=features.astype("f4")))
        np.testing.assert_allclose(found, expected[nodes], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "layers", "tries"), [("gcn", 2, 1), ("sage", 2, 2), ("gcn", 4, 3)]
)
def test_the_surroundings_alone_answer_only_if_they_agree(small, monkeypatch, name, layers, tries):
    """The last model reaches further than it says."""
    nodes, method = np.array([3, 199]), build_method(name, 3, {})
    network = method.model().clone(layers=layers)
    monkeypatch.setattr(type(method), "model", lambda _: network)
    weights = random_params(network, graph := to_jraph(small, "jraph"))
    method, logits = dataclasses.replace(method, epochs=layers), network.apply(weights, graph)
    model = TrainedModel(Querier(small), method, weights, None, (), False, np.array(logits))
    whole, sizes, answers = probe(model, nodes, -2), [], nudged_queries._answers
    monkeypatch.setattr(nudged_queries, "_WORTH_LEAVING_OUT", 1)
    monkeypatch.setattr(
        nudged_queries,
        "_answers",
        lambda m, *a: sizes.append(m.querier.graph.num_nodes) or answers(m, *a),
    )
    assert_trees_close(probe(model, nodes, -2), whole, 1e-4)
    assert (len(sizes), sizes[-1] < 200) == (tries, tries < 3)


def test_influence_finds_edges_through_a_normalised_row_until_noise_hides_them(small):
    settings = {"epsilons": (1, 200, "inf"), "hops": 1, "encoder": "off", "epochs": 10}
    config = jgnnmi.LinkConfig(models="gap_edp", repeats=1, probed_edges=40, hidden=4, **settings)
    with pytest.warns(match="epsilon 200"):
        results = jgnnmi.infer_links(small, config)
    summary = results.summary.set_index(["attack", "epsilon"])
    assert summary["precision"]["influence", np.inf] > 0.99
    assert summary["auc"]["influence", 200] > 0.7
    assert summary["auc"]["influence", 1] == pytest.approx(0.5, abs=0.15)
    assert summary["auc"]["features"].nunique() == 1
    assert summary["epsilon_spent"]["posterior", 1] == pytest.approx(1)
    assert summary["epsilon_spent"]["influence", 1] > 8
    leaks = dict(link_findings(results))["How much leaks"].splitlines()
    assert [line.split(",")[0] for line in leaks] == [f"Against gap_edp at ε = {e}" for e in "1∞"]
    assert_legible(plot_links(results))


def test_a_graph_without_edges_has_none_to_infer(small):
    with pytest.raises(jgnnmi.InputError, match="needs both edges and pairs without"):
        jgnnmi.infer_links(jgnnmi.Graph(features=small.features, labels=small.labels, edges=[]))
