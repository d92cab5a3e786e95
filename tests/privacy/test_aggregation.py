"""Sensitivities over neighbouring graphs, and the noise that is drawn."""

import math

import jax
import numpy as np
import pytest
import scipy.sparse
import scipy.stats
from helpers import build_method
from hypothesis import given
from hypothesis import strategies as st

from jgnnmi import Graph, InputError, use_kernels
from jgnnmi.methods import prepare_training
from jgnnmi.methods.sage import neighbourhoods
from jgnnmi.nn import to_jraph, with_edge_mask, with_edge_weights
from jgnnmi.nn.edges import adjacency_of
from jgnnmi.nn.graphs import Layout, pad_graph
from jgnnmi.privacy import NoisySum, aggregate
from jgnnmi.privacy.aggregation import noisy_sum, unit
from jgnnmi.privacy.budget import Budget, Sizes
from jgnnmi.privacy.noise import normal_from_bits, standard_normal
from jgnnmi.splits import induced_subgraph

NODES, KEY = 12, jax.random.key(0)
rngs = st.integers(0, 10**6).map(np.random.default_rng)
jitted_sum = jax.jit(noisy_sum)


def guarantee_of(model, edge_unit="undirected_edge", **settings):
    budget = Budget(epsilon=4.0, delta=1e-5, edge_unit=edge_unit, accountant="rdp")
    sizes = Sizes(nodes=NODES, train_nodes=NODES, directed_edges=50)
    return build_method(model, 2, settings).guarantee(budget, sizes)


def random_case(rng):
    """A symmetric matrix, and rows of wildly different norms."""
    upper = np.triu(rng.random((NODES, NODES)) < rng.random(), 1)
    rows = rng.normal(size=(NODES, 4)) * 10.0 ** rng.integers(-6, 12, (NODES, 1))
    return (upper | upper.T).astype(np.float32), rows.astype(np.float32)


def sums(matrix, rows, noise_std=0.0, key=KEY):
    layout = Layout(NODES + 1, NODES**2, None, csr=True)
    graph = pad_graph(rows, scipy.sparse.csr_array(matrix), layout)
    return np.array(jitted_sum(key, graph.nodes, adjacency_of(graph), noise_std))[:NODES]


@given(rngs, st.sampled_from(["undirected_edge", "directed_edge"]))
def test_an_edge_moves_the_sums_by_exactly_the_sensitivity(rng, edge_unit):
    matrix, rows = random_case(rng)
    neighbour, (a, b) = matrix.copy(), rng.choice(NODES, 2, replace=False)
    neighbour[a, b] = 1 - matrix[a, b]
    if edge_unit == "undirected_edge":
        neighbour[b, a] = neighbour[a, b]
    sensitivity = guarantee_of("gap_edp", edge_unit).mechanisms["aggregation"].sensitivity
    moved = np.linalg.norm(sums(matrix, rows) - sums(neighbour, rows))
    assert moved == pytest.approx(sensitivity, rel=1e-5)


@given(rngs, st.sampled_from([("gap_ndp", "aggregation"), ("sage_ndp", "inference")]))
def test_a_node_moves_the_others_sums_by_at_most_the_sensitivity(rng, method):
    (model, module), (matrix, rows) = method, random_case(rng)
    guarantee = guarantee_of(model, max_degree=3)
    bounded = guarantee.usable_edges(rng, scipy.sparse.csr_array(matrix)).toarray()
    for node in range(NODES):
        others = np.arange(NODES) != node
        without = sums(bounded * np.outer(others, others), rows * others[:, None])
        moved = np.linalg.norm((sums(bounded, rows) - without)[others])
        assert moved <= guarantee.mechanisms[module].sensitivity * (1 + 1e-5)
        if model == "gap_ndp" and matrix[:, node].sum() >= 3:
            assert moved == pytest.approx(guarantee.mechanisms[module].sensitivity, rel=1e-5)


def test_every_row_gets_noise_of_the_given_scale_isolated_ones_too():
    matrix, rows = np.zeros((NODES, NODES)), np.zeros((NODES, 4000), np.float32)
    noise = sums(matrix, rows, 2.5)
    np.testing.assert_allclose(noise.std(axis=1), 2.5, rtol=0.04)
    assert np.abs(np.corrcoef(noise) - np.eye(NODES)).max() < 0.07


def test_the_noise_is_normal_out_to_nine_deviations():
    assert scipy.stats.kstest(standard_normal(KEY, (100_000,)), "norm").pvalue > 0.01
    high, low = np.array([0, 0, 43, 2**32 - 1], "u4"), np.array([0, 1, 0, 2**32 - 2], "u4")
    tails = np.array([2.0**-65, 1, 43 * 2.0**-33, 0.5])
    expected = scipy.stats.norm.isf(tails)
    expected[1] = -expected[0]
    np.testing.assert_allclose(normal_from_bits(high, low), expected, rtol=1e-5, atol=1e-6)
    assert expected[0] > 9


@pytest.mark.parametrize("backend", ["csr", "jraph"])
@pytest.mark.parametrize("hops", [0, 3])
def test_aggregation_matches_the_dense_formula(awkward, backend, hops):
    def normalised(rows):
        return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)

    expected = [normalised(awkward.features)]
    for _ in range(hops):
        expected.append(normalised(awkward.adjacency @ expected[-1]))
    found = aggregate(KEY, awkward.features, to_jraph(awkward, backend), hops=hops, noise_std=0)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_vmapped_aggregation_equals_a_loop_with_new_noise_each_hop(awkward):
    graph, keys, scales = to_jraph(awkward), jax.random.split(KEY, 3), np.array([0.1, 1, 1e4], "f4")

    def one(key, scale):
        return aggregate(key, np.ones((30, 200)), graph, hops=2, noise_std=scale)

    mapped = jax.vmap(one)(keys, scales)
    np.testing.assert_allclose(mapped, list(map(one, keys, scales)), atol=1e-6)
    assert abs(np.corrcoef(mapped[2, 1].ravel(), mapped[2, 2].ravel())[0, 1]) < 0.05


def test_unit_bounds_any_row_and_has_a_gradient_at_zero():
    rows = np.array([[0, 0], [3, 4], [np.nan, 1], [np.inf, 1], [1e30, 1e30], [1e-30, 0]], "f4")
    assert np.linalg.norm(jax.jit(unit)(rows), axis=1) == pytest.approx(
        [0, 1, 0, 0, 0, 0], abs=1e-6
    )
    assert np.isfinite(jax.grad(lambda row: unit(row).sum())(rows[0])).all()


@pytest.mark.parametrize(
    ("change", "noise_std", "message"),
    [
        (lambda g: g._replace(edges=np.full(len(g.senders), 2.0)), 1, "weighted edges"),
        (lambda g: g._replace(senders=np.array([0, 0]), receivers=np.array([1, 1])), 1, "repeated"),
        (lambda g: g._replace(senders=np.array([0]), receivers=np.array([30])), 1, "no node"),
        (lambda g: g._replace(nodes=g.nodes[1:]), 1, "a row for each node"),
        (lambda g: g, math.nan, "noise_std"),
    ],
)
def test_inputs_that_would_void_the_bound_are_refused(awkward, change, noise_std, message):
    graph = change(to_jraph(awkward, "jraph"))
    with pytest.raises(InputError, match=message):
        aggregate(KEY, awkward.features, graph, hops=1, noise_std=noise_std)


def test_an_index_is_never_weighted_or_out_of_date(awkward):
    with use_kernels("on"):
        graph = to_jraph(awkward, "csr")

    def run(graph):
        return aggregate(KEY, awkward.features, graph, hops=1, noise_std=1.0)

    few = {"senders": graph.senders[:5], "receivers": graph.receivers[:5]}
    np.testing.assert_allclose(
        jax.jit(lambda graph: run(graph._replace(**few)))(graph),
        run(to_jraph(awkward)._replace(**few)),
        atol=1e-6,
    )
    weighted = graph.edges.with_values(9 * graph.edges.values)
    for changed in (graph._replace(edges=weighted), with_edge_weights(graph, weighted.values)):
        with pytest.raises(InputError, match="no weighted edges"):
            run(changed)
    assert np.isnan(run(type(graph)(graph.nodes, weighted, *graph[2:]))).all()


def test_units_gradient_is_that_of_its_formula():
    rows = np.random.default_rng(0).normal(size=(5, 48)).astype(np.float32)
    ours, derived = (
        jax.grad(lambda rows, f=f: jax.numpy.sin(3 * f(rows)).sum())(rows)
        for f in (unit, lambda rows: rows / jax.numpy.linalg.norm(rows, axis=1, keepdims=True))
    )
    np.testing.assert_allclose(ours, derived, atol=1e-6)


def test_masked_edges_stay_within_the_sensitivity():
    def sums(edges, masked):
        graph = to_jraph(Graph(features=np.ones((4, 1)), labels=[0, 1, 0, 1], edges=edges))
        return NoisySum(count=1).once(KEY, np.ones((4, 1)), masked(graph))

    def trained_on(graph):
        return induced_subgraph(graph, np.arange(4) < 2)

    change = sums([(0, 1), (1, 2)], trained_on) - sums([(0, 1)], trained_on)
    assert np.linalg.norm(change) <= math.sqrt(2)
    without = sums([(0, 1), (2, 3)], lambda graph: with_edge_mask(graph, graph.senders < 2))
    assert without.ravel().tolist() == [1, 1, 0, 0]


def test_sage_ndp_takes_no_weights_and_reads_no_stranger_after_a_mask(awkward):
    method = build_method("sage_ndp", 3, {})
    _, query, _ = prepare_training(method, awkward, np.arange(30) < 20, seed=0)
    heavy = with_edge_weights(query.graph, np.full(len(query.graph.senders), 9.0))
    with pytest.raises(InputError, match="no weighted edges"):
        method.noisy_sums(np.ones((31, 2), "f4"), query._replace(graph=heavy))

    graph = to_jraph(awkward)._replace(nodes=jax.numpy.arange(30)[:, None])
    kept = (graph.senders != 5) & (graph.receivers != 5)
    rows, present = jax.vmap(neighbourhoods(with_edge_mask(graph, kept), 30))(np.arange(30))
    found = {(node, int(rows[node, 1 + at, 0])) for node, at in np.argwhere(present)}
    assert found == {pair for pair in map(tuple, np.argwhere(awkward.adjacency)) if 5 not in pair}
