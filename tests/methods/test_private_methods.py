"""The methods as they really run: what they read, and the noise that reaches their outputs."""

import dataclasses

import jax
import numpy as np
import pytest
from helpers import LIGHT_GAP, assert_trees_close, build_method, dense, heeded, quick_study
from optax import sgd

import jgnnmi
from jgnnmi.methods.protocol import Query
from jgnnmi.methods.trained_model import Querier
from jgnnmi.methods.training_jobs import Request, largest_sizes, training_jobs
from jgnnmi.nn import to_jraph
from jgnnmi.nn.perceptron import Perceptron
from jgnnmi.privacy.budget import Budget
from jgnnmi.results.tables import FIGURES
from jgnnmi.seeds import Randomness, Secret, seeded_rng
from jgnnmi.splits import QueryGraph
from jgnnmi.tasks.protocol import TrainingData
from jgnnmi.training.jobs import stream
from jgnnmi.training.networks import Examples, train_network

BUDGET = Budget(epsilon=4.0, delta=1e-5, edge_unit="undirected_edge", accountant="rdp")


def task_of(graph):
    trained = np.arange(graph.num_nodes) < 150
    return TrainingData(graph.features, graph.adjacency, graph.labels, trained, ~trained)


def fit(model, task, secret=0):
    method, sizes = build_method(model, 3, {"hidden": 4, "epochs": 3}), largest_sizes([task])
    randomness = Randomness(seeded_rng(0), Secret(seeded_rng(secret)))
    request = Request(None, task, method.guarantee(BUDGET, sizes), randomness)
    ((_, outcome),) = stream(training_jobs(method, [request], lambda t: t, sizes, 1))
    return outcome


@pytest.mark.parametrize("model", ["gap_ndp", "sage_ndp", "mlp_dp"])
def test_node_private_weights_ignore_validation_labels_and_follow_the_secret(small, model):
    task = task_of(small)
    shifted = (task.labels + task.validation) % 3
    weights = fit(model, task).weights
    assert_trees_close(fit(model, dataclasses.replace(task, labels=shifted)).weights, weights, 0)
    other = fit(model, task, secret=1).weights
    assert all(jax.tree.leaves(jax.tree.map(lambda a, b: (a != b).any(), weights, other)))
    assert "batch_stats" not in str(jax.tree.structure(weights))


def test_gap_adds_the_noise_that_its_guarantee_accounts(small):
    # Each node's one neighbour sends the first axis, so the noise is seen beside a signal of 1.
    pairs = np.arange(4000).reshape(-1, 2)
    graph = jgnnmi.Graph(features=np.eye(50)[[0] * 4000], labels=np.zeros(4000), edges=pairs)
    method = build_method("gap_edp", 2, {"encoder": False, "hops": 1})
    guarantee = method.guarantee(
        dataclasses.replace(BUDGET, epsilon=100.0), largest_sizes([task_of(small)])
    )
    rows = method._hops(
        {}, Query(jax.random.key(0), guarantee.mechanisms, to_jraph(graph, "jraph"))
    )[1]
    assert rows[:, 1:].std() / rows[:, 0].mean() == pytest.approx(
        guarantee.noise_multiplier, rel=0.02
    )


def test_sage_edp_sees_only_the_perturbed_graph(small, monkeypatch):
    monkeypatch.setattr(
        "jgnnmi.privacy.mechanisms.randomised_response", lambda *_: small.adjacency.copy()
    )
    halved = dataclasses.replace(small, edges=small.edges[::2])
    assert_trees_close(fit("sage_edp", task_of(small)), fit("sage_edp", task_of(halved)), 0)


def test_validation_keeps_the_earliest_best_epoch_and_padding_changes_nothing():
    rng, network = np.random.default_rng(0), Perceptron(2, 8, 0.0, True)
    rows = rng.normal(size=(80, 3)).astype("f4")
    labels = (rows[:, 0] + rng.normal(size=80) > 0).astype("i4")
    train, validation = (Examples(rows[p], labels[p], np.ones(40, bool)) for p in np.s_[:40, 40:])
    padded = Examples(rows * 9, np.full(80, -1), np.arange(80) < 40)
    padded.inputs[:40], padded.labels[:40] = train.inputs, train.labels

    def run(train, validation, epochs):
        # Not Adam, which would follow pure rounding in the gradient of a bias before batch norm.
        return train_network(network, jax.random.key(0), train, validation, sgd(2.0), epochs)[0]

    def logits(*arguments):
        return jax.jit(lambda: network.apply(run(*arguments), rows[40:]))()

    each = [logits(train, None, epochs) for epochs in range(1, 5)]
    correct = [int(np.sum(found.argmax(axis=1) == labels[40:])) for found in each]
    assert len(set(correct)) > 1
    np.testing.assert_allclose(logits(train, validation, 4), each[np.argmax(correct)], atol=1e-4)
    np.testing.assert_allclose(logits(padded, None, 1), each[0], atol=1e-4)


@pytest.mark.parametrize(
    ("model", "spent"),
    [
        ("gap_inf", [np.inf] * 3),
        ("sage_inf", [np.inf] * 3),
        ("sage_edp", [8, 8, 4]),
        ("mlp_dp", [4, 4, 4]),
    ],
)
def test_each_method_is_a_target_and_its_queries_are_counted(small, model, spent):
    budget = {} if np.isinf(spent[0]) else {"epsilons": 4, "accountant": "rdp"}
    summary = quick_study(small, models=model, epochs=5, **budget).summary
    assert summary[list(FIGURES)].notna().all().all()
    assert summary["epsilon_spent"].tolist() == pytest.approx(spent * 2, abs=1e-3)
    assert not summary["for_release"].any()


def test_gap_edp_pays_for_a_second_release_by_the_gaussian_rule(small):
    summary = quick_study(
        small, models="gap_edp", epochs=5, encoder="off", epsilons=(4, "inf"), accountant="rdp"
    ).summary
    row = summary.iloc[0]
    mu = np.sqrt(2 * 2 * 2) / row["noise_multiplier"]  # ends, hops and releases
    twice = mu**2 / 2 + mu * np.sqrt(2 * np.log(1 / row["delta"]))
    assert summary["epsilon_spent"][:6].tolist() == pytest.approx([twice, twice, 4] + [np.inf] * 3)


@pytest.mark.parametrize(
    ("model", "first_query_is_extra"), [("gap_ndp", True), ("sage_ndp", False)]
)
def test_a_node_private_study_says_what_it_bounds_and_caps(small, model, first_query_is_extra):
    results = quick_study(
        small, models=model, max_degree=3, accountant="rdp", **heeded(model, **LIGHT_GAP)
    )
    orig, all_edges, no_graph = results.summary["epsilon_spent"][:3]
    assert no_graph < orig == all_edges
    assert (orig > 8) == first_query_is_extra
    notes = " ".join(results.notes)
    assert all(words in notes for words in ("capped at the 100", "degree 3", "last epoch"))
    assert results.tables["guarantees"]["not_covered"].str.contains("Not for release").all()


def test_a_private_query_differs_from_the_cache_on_every_node(small):
    task, method = task_of(small), build_method("gap_edp", 3, {"hidden": 4, "epochs": 3})
    outcome, guarantee = fit("gap_edp", task), method.guarantee(BUDGET, largest_sizes([task]))
    job = Querier(small).job(
        None, method, outcome.weights, guarantee, QueryGraph(small.adjacency), Secret(seeded_rng(1))
    )
    ((_, logits),) = stream([job])
    assert (logits != outcome.logits).any(axis=1).all()


def test_vmapped_epsilons_and_repeats_equal_separate_runs(small):
    graph = dataclasses.replace(small, features=dense(small.features))
    common = {"models": "mlp_dp", "epochs": 2, "batch_size": 20, "accountant": "rdp", "repeats": 2}
    together = jgnnmi.train(
        graph, jgnnmi.TrainConfig(**common, epsilons=(1, 50), chunk_size=4)
    ).runs
    alone = jgnnmi.train(graph, jgnnmi.TrainConfig(**common, epsilons=50)).runs
    assert together["train_acc"][2:].tolist() == pytest.approx(
        alone["train_acc"].tolist(), abs=0.007
    )
    assert together["train_acc"].nunique() > 2
