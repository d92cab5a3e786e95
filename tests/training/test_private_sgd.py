import dataclasses
import functools
import itertools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.sparse
import scipy.stats
from helpers import assert_trees_close, random_params
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.flatten_util import ravel_pytree

from jgnnmi.methods.networks import COMBINERS, Encoder, HopClassifier, SumSage
from jgnnmi.methods.sage import WholeGraph, neighbourhoods
from jgnnmi.nn import MLP
from jgnnmi.nn.graphs import Layout, pad_graph
from jgnnmi.nn.perceptron import Perceptron
from jgnnmi.privacy.edges import bound_receivers, bound_senders
from jgnnmi.privacy.mechanisms import NeighbourhoodSgd, PoissonSgd, _modulo
from jgnnmi.training.losses import mean_cross_entropy
from jgnnmi.training.private_sgd import clipped_sum, private_gradient

NODES, KEY = 14, jax.random.key(0)
SETTINGS = {"classes": 3, "hidden": 4, "dropout": 0.0, "batch_norm": False}
# A batch size of 3 gives blocks of 3, so a batch of ten is far over what was expected.
POISSON = PoissonSgd(count=1, population=NODES, batch_size=3, clip_norm=1.5, noise_std=2.0)
SAGE = SumSage(**SETTINGS, unit_messages=True)

RNG = np.random.default_rng(0)
FEATURES = jnp.array(RNG.normal(size=(NODES, 5)) * RNG.choice([0, 1, 30], (NODES, 1)), "float32")
LABELS = jnp.array([-1, *RNG.integers(3, size=NODES - 1)])


def graph_of(matrix, features=FEATURES):
    layout = Layout(NODES + 1, NODES**2, None, csr=False)
    return jax.device_put(pad_graph(np.array(features), scipy.sparse.csr_array(matrix), layout))


def bounded(rng, bound=3):
    matrix = scipy.sparse.csr_array((rng.random((NODES, NODES)) < 0.4) * (1 - np.eye(NODES)))
    return bound_receivers(rng, bound_senders(rng, matrix, bound), bound).toarray()


class Gated(nn.Module):
    """Its weights are not ours, one is used twice, and one is no matrix."""

    dtype: str = "float32"

    @nn.compact
    def __call__(self, rows, train=False):
        layer = nn.Dense(5, param_dtype=self.dtype)
        rows = layer(nn.LayerNorm()(jnp.tanh(layer(rows))) + rows)
        return nn.Dense(3)(rows) * self.param("scale", nn.initializers.ones, (), self.dtype)


CASES = {
    "any module": (Gated(), lambda node: FEATURES[node]),
    "mlp": (MLP(3, hidden=4), lambda node: FEATURES[node]),
    "perceptron": (Perceptron(**SETTINGS, layers=3), lambda node: FEATURES[node]),
    "encoder": (Encoder(**SETTINGS), lambda node: FEATURES[node]),
    "sage": (
        SAGE,
        lambda node: neighbourhoods(graph_of(bounded(np.random.default_rng(0))), 3)(node),
    ),
} | {
    combiner: (
        HopClassifier(**SETTINGS, combiner=combiner),
        lambda node: jnp.stack([FEATURES[node], jnp.cos(FEATURES[node])]),
    )
    for combiner in COMBINERS
}


@pytest.mark.parametrize("case", CASES)
def test_the_clipped_sum_of_an_overfull_batch_matches_a_loop(case):
    network, inputs_at = CASES[case]
    params, batch = random_params(network, inputs_at(0)), np.arange(NODES) % 4 != 3

    @jax.jit
    @jax.grad
    def gradient(params, node):
        return mean_cross_entropy(network.apply(params, inputs_at(node))[None], LABELS[node][None])

    each = np.array([ravel_pytree(gradient(params, node))[0] for node in np.flatnonzero(batch)])
    norms = np.linalg.norm(each, axis=1, keepdims=True)
    mechanism = dataclasses.replace(POISSON, clip_norm=float(np.median(norms)))
    found = jax.jit(
        lambda p: clipped_sum(
            KEY, network, p, lambda n: (inputs_at(n), LABELS[n]), batch, mechanism
        )
    )(params)
    expected = (each / np.maximum(1, norms / mechanism.clip_norm)).sum(axis=0)
    np.testing.assert_allclose(ravel_pytree(found)[0], expected, atol=1e-4)


PERCEPTRON = Perceptron(**SETTINGS | {"dropout": 0.3})
PERCEPTRON_PARAMS = random_params(PERCEPTRON, FEATURES[0])


@functools.partial(jax.jit, static_argnums=2)
def perceptron_sum(features, batch, network=PERCEPTRON):
    params = random_params(network, FEATURES[0])
    params = optax.tree.cast(params, jnp.dtype(getattr(network, "dtype", "float32")))
    total = clipped_sum(KEY, network, params, lambda n: (features[n], LABELS[n]), batch, POISSON)
    return ravel_pytree(total)[0]


@pytest.mark.parametrize("network", [PERCEPTRON, Gated(), Gated("bfloat16")])
@given(st.integers(0, 1000), st.sampled_from([0, 1, 1e4, 1e19, 1e30, np.inf, np.nan]))
def test_one_example_moves_the_sum_by_at_most_the_clip(network, seed, size):
    rng = np.random.default_rng(seed)
    node, batch = rng.integers(NODES), rng.random(NODES) < 0.6
    features = np.array(FEATURES)
    features[node] = size * rng.normal(size=5)
    with_it, without = (
        perceptron_sum(features, np.where(np.arange(NODES) == node, inside, batch), network)
        for inside in (True, False)
    )
    assert np.linalg.norm(with_it - without) <= POISSON.sensitivity * (1 + 1e-5)


def test_the_clip_is_reached():
    alone = np.eye(NODES, dtype=bool)
    largest = max(np.linalg.norm(perceptron_sum(FEATURES, batch)) for batch in alone)
    assert largest == pytest.approx(POISSON.sensitivity, rel=1e-5)


NEIGHBOURHOOD = NeighbourhoodSgd(
    count=1, population=NODES, batch_size=5, clip_norm=0.1, degree_bound=3
)


@jax.jit
def sage_sum(params, graph, labels, batch):
    at = neighbourhoods(graph, 3)
    total = clipped_sum(KEY, SAGE, params, lambda n: (at(n), labels[n]), batch, NEIGHBOURHOOD)
    return ravel_pytree(total)[0]


@settings(max_examples=15)
@given(st.integers(0, 1000))
def test_a_node_moves_a_sage_batch_by_at_most_twice_the_clip_for_each_example_it_is_in(seed):
    rng = np.random.default_rng(seed)
    matrix, batch = bounded(rng), rng.random(NODES) < 0.6
    params = random_params(SAGE, WholeGraph(graph_of(matrix)))
    total = sage_sum(params, graph_of(matrix), LABELS, batch)
    for node in range(NODES):
        others = np.arange(NODES) != node
        graph = graph_of(matrix * np.outer(others, others), FEATURES * others[:, None])
        moved = np.linalg.norm(
            total - sage_sum(params, graph, jnp.where(others, LABELS, -1), batch)
        )
        examples = np.sum(batch & (~others | (matrix[:, node] > 0)))
        assert moved <= 2 * 0.1 * examples + 1e-6 <= NEIGHBOURHOOD.sensitivity + 1e-6


def test_sage_on_a_neighbourhood_equals_sage_on_the_graph():
    graph = graph_of(bounded(np.random.default_rng(1)))
    params = random_params(SAGE, WholeGraph(graph))
    each = jax.jit(jax.vmap(lambda node: SAGE.apply(params, neighbourhoods(graph, 3)(node))))
    assert_trees_close(each(jnp.arange(NODES)), jax.jit(SAGE.apply)(params, WholeGraph(graph))[:-1])


def test_an_empty_batch_gets_noise_of_the_accounted_scale_over_the_expected_size():
    rare = dataclasses.replace(POISSON, population=10**4, batch_size=2)
    keys = jax.random.split(KEY, 400)

    def step(key):
        gradient = private_gradient(
            key, PERCEPTRON, PERCEPTRON_PARAMS, lambda _: (FEATURES[0], LABELS[0]), rare
        )
        return ravel_pytree(gradient)[0]

    empty = ~jax.vmap(lambda key: rare.draw_batch(jax.random.split(key, 3)[0]).any())(keys)
    noise = jax.jit(jax.vmap(step))(keys)[empty]
    assert len(noise) > 30
    assert noise.std() == pytest.approx(2.0 / 2, rel=0.05)


def test_batches_are_poisson():
    batches = np.array(jax.vmap(POISSON.draw_batch)(jax.random.split(KEY, 20_000)))
    rate = 3 / NODES
    np.testing.assert_allclose(np.cov(batches.T), np.eye(NODES) * rate * (1 - rate), atol=0.007)
    np.testing.assert_allclose(batches.mean(axis=0), rate, atol=0.01)
    assert dataclasses.replace(POISSON, batch_size=NODES).draw_batch(KEY).all()


def test_sage_batches_are_uniform_subsets():
    mechanism = dataclasses.replace(NEIGHBOURHOOD, population=6, batch_size=3)
    batches = np.array(jax.jit(jax.vmap(mechanism.draw_batch))(jax.random.split(KEY, 10_000)))
    subsets, counts = np.unique(batches, axis=0, return_counts=True)
    assert {tuple(np.flatnonzero(s)) for s in subsets} == set(itertools.combinations(range(6), 3))
    assert scipy.stats.chisquare(counts).pvalue > 0.01
    high, low = np.random.default_rng(0).integers(2**32, size=(2, 50), dtype="u4")
    expected = ((high.astype("u8") << 32) + low) % 2_000_000_011
    assert (_modulo(high, low, np.uint32(2_000_000_011)) == expected).all()


def test_a_weight_that_the_fast_path_would_leave_unclipped_is_refused():
    class WithScale(Perceptron):
        @nn.compact
        def __call__(self, row, training=False):
            return Perceptron(**SETTINGS)(row) * self.param("scale", nn.initializers.ones, ())

    network, batch = WithScale(**SETTINGS), np.ones(NODES, bool)
    params = random_params(network, FEATURES[0])
    with pytest.raises(ValueError, match="scale"):
        clipped_sum(KEY, network, params, lambda n: (FEATURES[n], LABELS[n]), batch, POISSON)
