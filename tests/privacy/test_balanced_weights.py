"""Balanced weights: their equation, a search for the worst graph, and their refusals."""

import dataclasses
import itertools
import math

import jax
import jraph
import networkx
import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
import scipy.stats

import jgnnmi
from jgnnmi import InputError
from jgnnmi.data.graph import adjacency_matrix
from jgnnmi.nn import to_jraph
from jgnnmi.privacy import (
    BalancedSum,
    Budget,
    Guarantee,
    NoisySum,
    PoissonSgd,
    Sizes,
    aggregate,
    balanced_weights,
    calibrate_noise,
    compute_epsilon,
    edge_weights,
    shift_budget,
)

KEY, SIZES = jax.random.key(0), Sizes(nodes=1000, train_nodes=750, directed_edges=5000)
PROVED = math.sqrt(3 / 8)


def as_jraph(adjacency):
    receivers, senders = scipy.sparse.csr_array(adjacency).nonzero()
    sizes = np.array([adjacency.shape[0]]), np.array([len(senders)])
    return jraph.GraphsTuple(None, None, receivers, senders, None, *sizes)


def blanked(adjacency):
    """Without node 0's edges."""
    kept = scipy.sparse.diags_array(1.0 * (np.arange(adjacency.shape[0]) > 0))
    return scipy.sparse.csr_array(kept @ adjacency @ kept)


def most_moved(adjacency, degree):
    """As if each row met the worst messages for itself, which no messages can exceed."""
    change = balanced_weights(adjacency, degree) - balanced_weights(blanked(adjacency), degree)
    return np.linalg.norm(abs(change).sum(axis=1)[1:]) / math.sqrt(degree)


def worst_known(degree):
    """Node 0 is joined to all of a regular graph."""
    nodes, reach = round(1.5 * degree) + 1, round(0.375 * degree)
    ring = networkx.circulant_graph(nodes, range(1, reach + 1))
    pairs = [*(np.array(ring.edges) + 1), *((0, node + 1) for node in range(nodes))]
    return adjacency_matrix(np.array(pairs), nodes + 1)


def test_the_weights_minimise_the_convex_function(awkward):
    edges, degree = awkward.adjacency.toarray().astype(float), 3

    def value_and_gradient(logs):
        scales = np.exp(logs)
        value = degree * np.sum(scales - logs) + scales @ edges @ scales / 2
        return value, degree * (scales - 1) + scales * (edges @ scales)

    scales = np.exp(scipy.optimize.minimize(value_and_gradient, np.zeros(30), jac=True, tol=1e-9).x)
    weights = balanced_weights(awkward.adjacency, degree).toarray()
    np.testing.assert_allclose(weights, edges * np.outer(scales, scales), atol=1e-6)
    assert weights.sum(axis=1).max() < degree


def test_no_graph_of_five_nodes_passes_the_bound():
    found = []
    for graph in filter(lambda graph: len(graph) == 5, networkx.graph_atlas_g()):
        for first, degree in itertools.product(range(5), (1, 3)):
            order = np.roll(range(5), -first).tolist()
            found.append(most_moved(networkx.to_scipy_sparse_array(graph, order), degree))
    assert 0.55 < max(found) <= PROVED


@pytest.mark.parametrize("degree", [1, 4, 16])
def test_a_climb_over_blocks_with_hubs_and_shared_neighbours_stays_within_the_bound(degree):
    rng = np.random.default_rng(degree)

    def moved(sizes, densities):
        blocks = np.repeat(np.arange(5), np.r_[1, np.rint(sizes).astype(int)])
        chances = densities[blocks][:, blocks]
        upper = np.triu(np.random.default_rng(0).random(chances.shape) < chances, 1)
        return most_moved(scipy.sparse.csr_array(upper + upper.T, dtype="f4"), degree)

    found = []
    for _ in range(5):
        best = rng.choice([1, 2, degree, 4 * degree, 100], 4), rng.choice([0, 0.3, 1], (5, 5))
        record = moved(*best)
        for _ in range(40):
            sizes = np.clip(best[0] * np.exp(rng.normal(0, 0.5, 4)), 1, 150)
            densities = np.clip(
                best[1] + rng.normal(0, 0.4, (5, 5)) * (rng.random((5, 5)) < 0.4), 0, 1
            )
            if (value := moved(sizes, densities)) > record:
                best, record = (sizes, densities), value
        found.append(record)
    assert 0.5 < max(found) <= PROVED


@pytest.mark.parametrize(
    ("adjacency", "degree", "least"),
    [
        (worst_known(60), 60, 0.98),
        (adjacency_matrix(np.c_[np.zeros(100_000, int), np.arange(1, 100_001)], 100_003), 60, 0),
        (adjacency_matrix(np.c_[np.ones(100_000, int), np.r_[0, 2:100_001]], 100_003), 1, 0),
        (adjacency_matrix(np.argwhere(np.ones((3, 5000))) + np.array([0, 3]), 5003), 4, 0),
    ],
    ids=["worst known", "the centre of a star", "a leaf", "three hubs"],
)
def test_the_float32_sums_move_by_no_more_than_the_sensitivity(adjacency, degree, least):
    mechanism, rows = BalancedSum(count=1, degree=degree), np.full((adjacency.shape[0], 1), 1e3)
    rows[0] *= -1
    within, without = (
        mechanism.once(KEY, rows, as_jraph(a)) for a in (adjacency, blanked(adjacency))
    )
    assert least < np.linalg.norm((within - without)[1:]) / mechanism.sensitivity <= 1


@pytest.mark.parametrize("backend", ["csr", "jraph"])
def test_sums_keep_their_size_and_only_long_rows_are_shortened(awkward, backend):
    rows = np.random.default_rng(0).normal(0, 0.6, (30, 3))
    sent = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)
    rows[7], sent[7], graph = np.nan, 0, to_jraph(awkward, backend)
    plain, mechanism = NoisySum(count=1), BalancedSum(count=1, degree=3)
    np.testing.assert_allclose(plain.once(KEY, rows, graph), awkward.adjacency @ sent, atol=1e-5)
    found = jax.jit(mechanism.once)(KEY, rows, mechanism.prepare(graph))
    np.testing.assert_allclose(found, balanced_weights(awkward.adjacency, 3) @ sent, atol=1e-5)


def test_padding_gets_no_weight_and_every_row_its_noise(awkward):
    graph = jraph.pad_with_graphs(to_jraph(awkward, "jraph"), 40, 200)
    mechanism, rows = BalancedSum(count=1, degree=3, noise_std=2.0), np.zeros((40, 500))
    assert not mechanism.prepare(graph).globals.scales[30:].any()
    np.testing.assert_allclose(np.std(mechanism.once(KEY, rows, graph), axis=1), 2, atol=0.3)


def test_weights_serve_only_the_graph_and_the_degree_that_they_were_solved_for(awkward):
    mechanism, rows = BalancedSum(count=1, degree=3), np.ones((30, 2))
    graph = mechanism.prepare(to_jraph(awkward, "jraph"))
    fewer = graph._replace(senders=graph.senders[1:], receivers=graph.receivers[1:])
    assert np.isnan(mechanism.once(KEY, rows, fewer)).all()
    with pytest.raises(InputError, match="no balanced weights for a degree of 2"):
        jax.jit(mechanism.replace(degree=2).once)(KEY, rows, graph)
    with pytest.raises(InputError, match="only a BalancedSum"):
        aggregate(KEY, rows, graph, hops=1, noise_std=1.0)
    with pytest.raises(InputError, match="up to 20 nodes"):
        mechanism.replace(most_nodes=20).once(KEY, rows, graph)


@pytest.mark.parametrize(
    ("rows", "degree", "message"),
    [
        ([[0, 1], [1, 0]], 0, "degree must be from 1"),
        ([[0, 1], [1, 0]], -2.5, "degree must be a whole number"),
        ([[0, 1], [0, 0]], 1, "undirected"),
        ([[0, 2], [2, 0]], 1, "without loops, weights"),
        ([[1, 1], [1, 0]], 1, "without loops, weights"),
    ],
)
def test_what_the_proof_does_not_cover_is_refused(rows, degree, message):
    with pytest.raises(InputError, match=message):
        balanced_weights(np.array(rows), degree)
    with pytest.raises(InputError, match=message):
        senders, receivers = np.repeat(np.argwhere(rows), np.array(rows)[np.nonzero(rows)], 0).T
        graph = as_jraph(np.array(rows))._replace(senders=senders, receivers=receivers)
        BalancedSum(count=1, degree=degree)(KEY, np.ones((2, 1)), graph)


@pytest.mark.parametrize(("name", "value"), [("_MOST_STEPS", 5), ("_SETTLED", 1e-3)])
def test_a_solver_that_misses_its_tolerance_releases_nothing(small, monkeypatch, name, value):
    monkeypatch.setattr(edge_weights, name, value)
    with pytest.raises(InputError, match="not solved to the tolerance"):
        jgnnmi.train(small, jgnnmi.TrainConfig(models="votes_ndp"))


def test_an_inexact_solution_moves_the_sums_no_further_than_is_allowed_for(awkward):
    edges, rng = awkward.adjacency.toarray().astype(float), np.random.default_rng(0)
    for degree, size in itertools.product((1, 5), (1e-6, 1e-3)):
        exact = edge_weights.solved_scales(awkward.adjacency, degree)
        rough = exact * np.exp(rng.normal(0, size, 30))
        residuals = rough * (degree + edges @ rough) / degree - 1
        change = edges * np.abs(np.outer(rough, rough) - np.outer(exact, exact))
        assert np.linalg.norm(change.sum(axis=1)) <= degree * np.sqrt(np.sum(residuals**2 / rough))


def test_the_rule_decides_the_sensitivity_and_whether_the_graph_is_cut():
    def spent(sizes=SIZES, **rule):
        return Budget(4, 1e-6).spend("node", sizes, 100, sums=NoisySum(count=2), **rule)

    cut, balanced = spent(), spent(degree_rule="balanced")
    assert (cut.degree_bound, balanced.degree_bound, balanced.balanced_degree) == (100, None, 100)
    ratio = balanced.mechanisms["sums"].noise_std / cut.mechanisms["sums"].noise_std
    assert ratio == pytest.approx(0.62) and balanced.epsilon == pytest.approx(4)
    huge = spent(dataclasses.replace(SIZES, nodes=10**8), degree_rule="balanced")
    assert huge.mechanisms["sums"].sensitivity > 10 * PROVED + 8 * 2**-24 * 100 * math.sqrt(1e9)


@pytest.mark.parametrize(
    ("others", "message"),
    [
        ({"unit": "undirected_edge"}, "are for a node"),
        ({"degree_bound": 3}, "not cut"),
        (
            {"mechanisms": {k: BalancedSum(count=1, degree=len(k)) for k in ("a", "ab")}},
            "one degree",
        ),
    ],
)
def test_a_guarantee_refuses_weights_that_do_not_fit_it(others, message):
    usual = {"unit": "node", "budget": 1, "delta": 1e-5, "accountant": "tight"}
    with pytest.raises(InputError, match=message):
        Guarantee(**usual | {"mechanisms": {"sums": BalancedSum(count=1, degree=3)}} | others)


FULL = PoissonSgd(count=30, population=50, batch_size=50, clip_norm=2.0)


def squared_shift(mechanism):
    return mechanism.count * (mechanism.sensitivity / float(mechanism.noise_std)) ** 2


def test_shares_divide_the_squared_shift_whose_delta_is_the_closed_form():
    sums, steps = calibrate_noise([BalancedSum(count=2, degree=5), FULL], 3, 1e-5, shares=[4, 1])
    assert squared_shift(sums) == pytest.approx(4 * squared_shift(steps))
    mu, cdf = math.sqrt(squared_shift(sums) + squared_shift(steps)), scipy.stats.norm.cdf
    assert cdf(mu / 2 - 3 / mu) - math.e**3 * cdf(-mu / 2 - 3 / mu) == pytest.approx(1e-5, rel=1e-4)
    with pytest.raises(InputError, match="shares must name"):
        Budget().spend("node", SIZES, shares={"other": 1}, steps=FULL)


@pytest.mark.parametrize("share", [0, 0.3, 0.99, 7, -1, math.nan])
def test_a_shift_costs_nothing_whatever_its_share(share):
    given = calibrate_noise([BalancedSum(count=1, degree=9), FULL], 3, 1e-5, shares=[5, 1])
    giver, taker = jax.jit(shift_budget)(*given, share)
    assert 2.999 < compute_epsilon([giver, taker], 1e-5) <= 3
    kept = squared_shift(giver) / squared_shift(given[0])
    assert kept == pytest.approx(1 - np.clip(np.nan_to_num(share), 0, 0.99), rel=1e-4)
    with pytest.raises(InputError, match="full batches"):
        shift_budget(given[0], given[1].replace(batch_size=49), share)
