"""Each attack against a direct statement of its formula, on models made of NumPy."""

import dataclasses

import jax
import numpy as np
import pytest
import scipy.special
import scipy.stats
from helpers import (
    assert_trees_close,
    dense,
    quick_study,
)
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_info, threadpool_limits

import jgnnmi
from jgnnmi import InputError
from jgnnmi._cpu.attacker import kernel_gradient
from jgnnmi._cpu.kernels import kernel
from jgnnmi.attacks import LiRA
from jgnnmi.attacks.gbase import GBASE, Flips
from jgnnmi.attacks.mlp import MLPAttack, Weights, attacker_inputs, batch_loss, host_batches
from jgnnmi.attacks.protocol import Attack, Evidence, Knowledge, Outputs, Shadow, SupervisedAttack
from jgnnmi.attacks.registry import ATTACKS
from jgnnmi.attacks.shadow_statistics import Gaussians
from jgnnmi.attacks.trees import fit_trees
from jgnnmi.metrics.posteriors import log_confidence, log_odds
from jgnnmi.splits import QueryGraph

pytestmark = pytest.mark.filterwarnings("ignore:.*(no better than guessing|its own members|unlike)")


ELSEWHERE = (
    "stand_in",
    "weights",
    "gbase_informed",
    "guided",
    "label_only",
    "averaged",
    "strongest",
)
UNTOLD = [k for k, attack in ATTACKS.items() if isinstance(attack, Attack) and k not in ELSEWHERE]
ONE_CELL = {"samplers": "random", "edge_access": "all_edges", "attack_splits": 1}


def build_attack(name, epochs):
    attack = ATTACKS[name]
    return dataclasses.replace(attack, epochs=epochs) if hasattr(attack, "epochs") else attack


def gcn_like(graph, seed):
    """Two normalised aggregations of random projections: its reach is three hops."""
    rows = dense(graph.features) @ np.random.default_rng(seed).normal(size=(12, 3))

    def ask(queries):
        for query in queries:
            looped = query.adjacency.toarray() + np.eye(len(rows))
            looped /= np.sqrt(np.outer(looped.sum(0), looped.sum(0)))
            yield looped @ np.tanh(looped @ (rows + 0.1 * seed))

    whole = QueryGraph(graph.adjacency)
    return Outputs(whole, next(ask([whole])), ask)


def knowledge_of(graph, shadows):
    return Knowledge(
        graph.features, graph.labels, shadows, prior=lambda: graph.labels * 0.0, identity=(0,)
    )


@pytest.fixture(scope="module")
def case(awkward):
    members = np.random.default_rng(0).random((6, 30)) < 0.5
    members[:, 0], members[:, 1] = True, False
    shadows = [Shadow(gcn_like(awkward, 1 + i), mask) for i, mask in enumerate(members)]
    return knowledge_of(awkward, shadows), gcn_like(awkward, 0)


def scores_of(name, knowledge, target):
    return build_attack(name, 2).prepare(knowledge)(target)[knowledge.labels >= 0]


def confidences(knowledge, target):
    """p of the labelled nodes, for the target and for each shadow, and the shadows' members."""
    nodes = np.flatnonzero(knowledge.labels >= 0)
    own, *others = (
        scipy.special.softmax(model.logits, axis=1)[nodes, knowledge.labels[nodes]]
        for model in [target, *(shadow.outputs for shadow in knowledge.shadows)]
    )
    return own, np.array(others), np.array([s.members[nodes] for s in knowledge.shadows])


def test_loss_base_and_rmia(case):
    p, shadows, _ = confidences(*case)
    ratios = p / shadows.mean(axis=0)
    np.testing.assert_allclose(scores_of("loss", *case), np.log(p))
    np.testing.assert_allclose(scores_of("base", *case), np.log(ratios))
    np.testing.assert_allclose(
        scores_of("rmia", *case), (ratios[:, None] / ratios > 1).mean(axis=1)
    )


def test_lira_with_nodes_that_are_never_in_or_never_out(case):
    p, shadows, members = confidences(*case)
    phi, nodes = scipy.special.logit(p), range(len(p))
    sides = [[scipy.special.logit(shadows[m[:, v], v]) for v in nodes] for m in (members, ~members)]
    shift = np.mean([a.mean() - b.mean() for a, b in zip(*sides, strict=True) if len(a) and len(b)])

    def gaussian(own, other, shift):
        means = [a.mean() if len(a) else b.mean() + shift for a, b in zip(own, other, strict=True)]
        squares = np.array([len(a) * a.var() if len(a) else 0 for a in own])
        freedom = np.array([max(len(a) - 1, 0) for a in own])
        variances = (squares + 12 * squares.sum() / freedom.sum()) / (freedom + 12)
        return scipy.stats.norm(means, np.sqrt(variances))

    inside, outside = gaussian(*sides, shift), gaussian(*sides[::-1], -shift)
    np.testing.assert_allclose(scores_of("lira", *case), inside.logpdf(phi) - outside.logpdf(phi))
    np.testing.assert_allclose(scores_of("lira_offline", *case), outside.logcdf(phi))


def loss_change(model, labels, mask, node):
    def summed(included):
        nodes = np.where(np.arange(len(mask)) == node, included, mask)
        edges = model.graph.adjacency.toarray() * np.outer(nodes, nodes)
        (logits,) = model.ask([QueryGraph(scipy.sparse.csr_array(edges))])
        counted = np.flatnonzero(nodes & (labels >= 0))
        return -scipy.special.log_softmax(logits, axis=1)[counted, labels[counted]].sum()

    return summed(True) - summed(False)


def test_gbase_equals_a_loop_over_nodes(case):
    knowledge, target = case
    attack, models = GBASE(masks=2), [target, *(shadow.outputs for shadow in knowledge.shadows)]
    masks, prior = attack.draw_masks(knowledge)
    changes = np.array(
        [
            [[loss_change(f, knowledge.labels, m, v) for v in range(30)] for m in masks]
            for f in models
        ]
    )
    odds = -changes[0] - np.log(np.exp(-changes[1:]).mean(axis=0)) + np.log(prior / (1 - prior))
    expected = scipy.special.expit(odds).mean(axis=0)
    np.testing.assert_allclose(attack.prepare(knowledge)(target), expected, atol=1e-9)


def test_distant_nodes_share_a_query_without_changing_each_other(monkeypatch):
    monkeypatch.setattr("jgnnmi.attacks.gbase._GRAPHS_AT_ONCE", 5)
    graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=120, classes=3, features=12, mean_degree=2.5))
    model, mask = gcn_like(graph, 0), np.random.default_rng(0).random(120) < 0.5
    flips = Flips(model.graph, mask, reach=3)
    assert 5 < flips.groups.max() < 60
    expected = [loss_change(model, graph.labels, mask, node) for node in range(120)]
    (found,) = flips.loss_changes([model], jgnnmi.tasks.NodeClassification(graph))
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("name", UNTOLD)
def test_scores_are_finite_where_nodes_are_never_in_or_out_and_logits_saturate(case, name):
    knowledge, target = case
    assert np.isfinite(scores_of(name, knowledge, target)).all()
    sure = dataclasses.replace(target, logits=1e4 * target.logits)
    assert np.isfinite(scores_of(name, knowledge, sure)).all()


def test_saturated_confidences_keep_their_order():
    logits, labels = np.array([[50, 0], [60, 0], [0, 900]], np.float32), np.zeros(3, int)
    np.testing.assert_allclose(log_odds(logits, labels), [50, 60, -900])
    np.testing.assert_allclose(log_confidence(logits, labels), [-np.exp(-50), -np.exp(-60), -900])


def test_two_shadows_give_a_variance():
    signals, members = np.array([[1.0, 0], [0, 1]]), np.eye(2, dtype=bool)
    assert (Gaussians.fit(signals, members, np.ones(2, bool)).variance_in > 0.1).all()


def planted(shift):
    """Members' first logit is higher by `shift`, on top of each node's own level."""
    rng, nodes = np.random.default_rng(0), np.arange(3000)
    graph = jgnnmi.Graph(features=rng.random((3000, 2)), labels=nodes * 0, edges=[])
    level, halves = rng.normal(size=3000), rng.random((5, 3000)) < 0.5

    def model(members):
        first = level + rng.normal(size=3000) + shift * members
        return Outputs(QueryGraph(graph.adjacency), np.stack([first, nodes * 0], axis=1))

    shadows = [Shadow(model(mask), mask) for half in halves[1:] for mask in (half, ~half)]
    return knowledge_of(graph, shadows), model(halves[0]), halves[0]


@pytest.mark.parametrize(
    ("name", "spread"), [("mlp", 2), ("gap_mlp", 2), ("shadow_mlp", 2), ("learned", 1.125)]
)
def test_trained_attacks_near_the_best_auc(name, spread):
    """Gaussians 1.5 apart: of variance 2 alone, and 1 + 1/8 against eight shadows' mean."""
    (knowledge, target, members), attack = planted(1.5), build_attack(name, 20)
    if isinstance(attack, SupervisedAttack):
        known = np.arange(1500)
        scores = attack.score(Evidence(target, knowledge, known, members[known], (0,)))
    else:
        scores = attack.prepare(knowledge)(target)
    best = scipy.stats.norm.cdf(1.5 / np.sqrt(2 * spread))
    assert roc_auc_score(members[1500:], scores[1500:]) == pytest.approx(best, abs=0.03)


@pytest.mark.parametrize("sign", [1, -1])
def test_controls_learn_their_direction(small, sign):
    degrees, known = np.diff(small.adjacency.indptr), np.arange(100)
    knowledge = dataclasses.replace(knowledge_of(small, []), prior=lambda: degrees / 100)
    told = sign * degrees[known] > sign * np.median(degrees)
    evidence = Evidence(Outputs(QueryGraph(small.adjacency), None), knowledge, known, told, ())
    for name, expected in {"degree": degrees, "prior": degrees / 100}.items():
        np.testing.assert_array_equal(ATTACKS[name].score(evidence), sign * expected)


def test_the_attacker_sees_the_unsorted_posterior_and_a_floored_loss():
    logits = np.array([[0, np.log(3)], [200, 0]], np.float32)
    expected = [[0.25, 0.75, np.log(4)], [1, 0, -np.log(1e-12)]]
    np.testing.assert_allclose(attacker_inputs(logits, np.array([0, 1])), expected, rtol=1e-6)


def test_each_epoch_visits_every_row_once_in_a_new_order():
    epochs = np.asarray(host_batches(MLPAttack(epochs=3), 70)).reshape(3, 96)
    assert (np.sort(epochs[:, :70]) == np.arange(70)).all()
    assert (epochs[:, 70:] == -1).all()
    assert len({tuple(epoch) for epoch in epochs}) == 3


@pytest.mark.parametrize("inputs", [4, 22, 43])
def test_the_attackers_gradient_by_hand_is_the_derived_one(inputs):
    rng = np.random.default_rng(0)
    *weights, rows = (rng.normal(size=s) for s in [(inputs, 64), 64, (), (32, inputs)])
    examples = np.column_stack([rows / 10, rng.random(32).round()])
    batch = (Weights(*weights), examples, (np.arange(32) < 20) / 20)
    assert_trees_close(kernel(kernel_gradient)(*batch), jax.jit(jax.grad(batch_loss))(*batch))


@pytest.mark.parametrize(("count", "threads"), [(200, 1), (10_000, 2)])
def test_only_large_trees_use_threads_and_the_callers_setting_stays(monkeypatch, count, threads):
    def openmp_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "openmp"}

    seen, fit = [], HistGradientBoostingClassifier.fit
    monkeypatch.setattr(
        HistGradientBoostingClassifier, "fit", lambda *a: seen.append(openmp_threads()) or fit(*a)
    )
    rows = np.random.default_rng(0).normal(size=(count, 2))
    with threadpool_limits(2, "openmp"):
        scores = fit_trees(rows, rows[:, 0] > 0, count=3, depth=2, seed=0)(rows)
        assert openmp_threads() == {2}
    assert min(seen[0]) == threads
    assert roc_auc_score(rows[:, 0] > 0, scores) > 0.98


@pytest.mark.parametrize("shadows", [2, 8])
@pytest.mark.parametrize("wild", [1e6, -1e3, 1e30])
def test_one_wild_value_moves_one_score(shadows, wild):
    rng = np.random.default_rng(0)
    members = rng.random((shadows, 600)).argsort(axis=0) < shadows // 2
    signals, target = rng.normal(members), rng.normal(size=600)
    spoiled = signals.copy()
    spoiled[0, 7] = wild
    usual, moved = (
        np.delete(Gaussians.fit(s, members, np.ones(600, bool)).log_ratio(target), 7)
        for s in (signals, spoiled)
    )
    np.testing.assert_allclose(moved, usual, rtol=0.02, atol=0.02)


def test_the_pure_attacker_is_as_strong_as_the_commands_and_vmaps(small):
    rng = np.random.default_rng(0)
    members, labels = rng.random(2000) < 0.5, rng.integers(3, size=2000)
    logits = rng.normal(size=(2000, 3)) + 2.0 * members[:, None] * np.eye(3)[labels]
    known, attack = np.arange(1000), MLPAttack(epochs=30)
    outputs = Outputs(QueryGraph(small.adjacency), logits)
    hosts = attack.score(Evidence(outputs, Knowledge(None, labels), known, members[known]))
    pure = jax.jit(jax.vmap(attack, (0, None, None, None, None)))(
        jax.random.split(jax.random.key(0)), logits, labels, known, members[known]
    )
    usual, *found = (roc_auc_score(members[1000:], s[1000:]) for s in (hosts, *pure))
    assert usual > 0.85 and found == pytest.approx([usual] * 2, abs=0.01)
    with pytest.raises(InputError, match="row numbers"):
        attack(jax.random.key(0), logits, labels, members, members)
    with pytest.raises(InputError, match="needs shadows"):
        LiRA().prepare(Knowledge(None, labels))


def aucs(results):
    return results.summary.set_index("attack")["auc"]


def test_informed_masks_make_gbase_no_weaker(small):
    attacks = [kind(masks=2) for kind in (jgnnmi.attacks.GBASE, jgnnmi.attacks.InformedGBASE)]
    found = aucs(quick_study(small, attacks=attacks, shadows=4, splits=1, **ONE_CELL))
    assert found["gbase"] != found["gbase_informed"] > max(0.55, found["gbase"] - 0.03)
