import math

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import jgnnmi
from jgnnmi.data.graph import adjacency_matrix
from jgnnmi.keys import ChaChaRng
from jgnnmi.privacy.edges import bound_receivers, bound_senders, randomised_response

GENERATORS = [np.random.default_rng, lambda seed: ChaChaRng(np.full(8, seed, np.uint32))]


@given(st.integers(0, 1000), st.integers(1, 20))
def test_bounding_keeps_all_that_the_bound_allows(awkward, seed, bound):
    for cut, axis in [(bound_senders, 0), (bound_receivers, 1)]:
        kept = cut(np.random.default_rng(seed), awkward.adjacency, bound).toarray()
        assert (kept <= awkward.adjacency.toarray()).all()
        assert (kept.sum(axis) == np.minimum(awkward.adjacency.sum(axis), bound)).all()


@pytest.mark.parametrize("generator", GENERATORS)
def test_bounding_is_uniform_and_reaches_the_last_node(generator):
    star, rng = (
        adjacency_matrix(np.array([(leaf, 5) for leaf in range(5)]), 6),
        generator(0),
    )
    kept = np.mean([bound_senders(rng, star, 2).toarray()[:5, 5] for _ in range(1000)], axis=0)
    np.testing.assert_allclose(kept, 0.4, atol=0.05)


class ExactCount:
    """A generator whose Laplace draw is zero, and which records the scale asked for."""

    def __init__(self, rng):
        self.rng, self.scales = rng, set()

    def laplace(self, scale):
        self.scales.add(scale)
        return 0

    def __getattr__(self, name):
        return getattr(self.rng, name)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("generator", GENERATORS)
def test_each_pair_answers_with_the_accounted_odds(directed, generator):
    adjacency, rng = (
        adjacency_matrix(np.array([(0, 1), (0, 4), (2, 3)]), 5),
        ExactCount(generator(0)),
    )
    draws = np.array(
        [randomised_response(rng, adjacency, 1.5, directed).toarray() for _ in range(3000)]
    )
    truth, density = 1 / (1 + math.exp(-0.9 * 1.5)), 0.3
    thinning = density / (truth * density + (1 - truth) * (1 - density))
    expected = np.where(adjacency.toarray(), truth, 1 - truth) * thinning * (1 - np.eye(5))
    np.testing.assert_allclose(draws.mean(axis=0), expected, atol=0.03)
    assert set(np.unique(draws)) == {0, 1}
    assert (draws == draws.transpose(0, 2, 1)).all() != directed
    assert list(rng.scales) == pytest.approx([1 / 0.15])


def test_randomised_response_forms_no_square_array():
    graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=200_000, features=1, mean_degree=1))
    noisy = randomised_response(np.random.default_rng(0), graph.adjacency, 4, directed=False)
    assert noisy.nnz == pytest.approx(graph.adjacency.nnz, rel=0.02)
    assert noisy.has_canonical_format


@pytest.mark.parametrize("epsilon", [1000, math.inf])
def test_a_huge_budget_keeps_the_graph(small, epsilon):
    noisy = randomised_response(np.random.default_rng(0), small.adjacency, epsilon, directed=False)
    assert (noisy != small.adjacency).nnz <= 2


@given(st.integers(0, 1000), st.sampled_from([0, 1]), st.sampled_from([0.01, 1000]))
@pytest.mark.parametrize("generator", GENERATORS)
def test_empty_and_complete_graphs_work(generator, seed, filled, epsilon):
    adjacency = scipy.sparse.csr_array(filled * (1 - np.eye(4, dtype="f4")))
    noisy = randomised_response(generator(seed), adjacency, epsilon, directed=True)
    assert (noisy.toarray() <= 1 - np.eye(4)).all()
