"""Our graphs and models work with jraph's and flax's own functions."""

import flax.linen as nn
import jax
import jraph
import numpy as np
import pytest
from helpers import (
    dense,
    random_params,
)

import jgnnmi


def test_the_graph_that_the_docs_build_is_ordinary_jraph(small):
    graph, model = jgnnmi.nn.to_jraph(small, "jraph"), jgnnmi.nn.GCN(3, 4)
    np.testing.assert_array_equal(graph.nodes, dense(small.features))
    assert nn.Dense(2).init_with_output(jax.random.key(0), graph.nodes)[0].shape == (200, 2)
    params = random_params(model, graph)
    logits = model.apply(params, graph)
    np.testing.assert_allclose(
        model.apply(params, jraph.batch([graph] * 2))[200:], logits, atol=1e-5
    )
    padded = jraph.pad_with_graphs(graph, 256, 2 * len(graph.senders))
    np.testing.assert_allclose(model.apply(params, padded)[:200], logits, atol=1e-5)

    def total(scale):
        return model.apply(params, graph._replace(nodes=graph.nodes * scale)).mean()

    assert float(jax.grad(total)(1.0)) == pytest.approx(
        float(total(1.01) - total(0.99)) / 0.02, rel=0.02
    )
