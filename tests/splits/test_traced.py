"""Splits as pure JAX functions."""

import jax
import numpy as np
import pytest
from helpers import (
    random_params,
)

import jgnnmi
from jgnnmi.splits import (
    induced_subgraph,
    random_members,
)


def test_random_members_are_exact_in_number_and_uniform():
    keys = jax.random.split(jax.random.key(0), 2000)
    masks = jax.jit(jax.vmap(lambda key, count: random_members(key, 10, count), (0, None)))(keys, 3)
    assert (masks.sum(axis=1) == 3).all()
    np.testing.assert_allclose(masks.mean(axis=0), 0.3, atol=0.04)


@pytest.mark.parametrize("kind", [jgnnmi.nn.GCN, jgnnmi.nn.GraphSAGE, jgnnmi.nn.GAT])
def test_the_induced_subgraph_gives_members_what_the_true_subgraph_does(small, kind):
    members, whole, model = np.arange(200) % 3 > 0, jgnnmi.nn.to_jraph(small, "jraph"), kind(3, 4)
    part = jgnnmi.Graph(
        features=small.features[members],
        labels=small.labels[members],
        edges=small.adjacency[members][:, members],
    )
    params, masked = random_params(model, whole), jax.jit(induced_subgraph)(whole, members)
    apply = jax.jit(model.apply)
    expected = apply(params, jgnnmi.nn.to_jraph(part, "jraph"))
    np.testing.assert_allclose(apply(params, masked)[members], expected, atol=1e-4)
    assert not masked.nodes[~members].any()
