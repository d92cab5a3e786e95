"""Masks and weights on edges, and a fast graph that was edited."""

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest
from helpers import assert_trees_close, random_params

from jgnnmi import InputError
from jgnnmi.nn import GCN, GATConv, GCNConv, SAGEConv, to_jraph, with_edge_mask, with_edge_weights


def dense_gcn(params, rows, weights):
    looped = weights + np.eye(len(rows))
    scale = looped.sum(axis=1) ** -0.5
    return scale[:, None] * looped * scale @ rows @ params["kernel"] + params["bias"]


def dense_sage(params, rows, weights):
    mean = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-30) @ rows
    own = rows @ params["own"]["kernel"] + params["own"]["bias"]
    return own + mean @ params["neighbour_kernel"]


def dense_gat(params, rows, weights):
    rows = rows @ params["kernel"]
    sending, receiving = params["attention"][:, 0] @ rows.T
    scores = receiving[:, None] + sending
    shares = (weights + np.eye(len(rows))) * np.exp(np.maximum(scores, 0.2 * scores))
    return shares / shares.sum(axis=1, keepdims=True) @ rows + params["bias"]


@pytest.mark.parametrize("backend", ["jraph", "csr"])
@pytest.mark.parametrize(
    ("layer", "formula"),
    [(GCNConv(4), dense_gcn), (SAGEConv(4), dense_sage), (GATConv(4), dense_gat)],
)
def test_weights_and_masks_follow_the_dense_formulas(awkward, layer, formula, backend):
    graph, rng = to_jraph(awkward, backend), np.random.default_rng(0)
    weights = rng.random(len(graph.senders)) * (rng.random(len(graph.senders)) < 0.7)
    params, matrix = random_params(layer, graph), np.zeros((30, 30))
    matrix[graph.receivers, graph.senders] = weights

    @jax.jit
    def both(graph, weights):
        changed = with_edge_weights(graph, weights), with_edge_mask(graph, weights > 0)
        return [layer.apply(params, each).nodes for each in changed]

    expected = [formula(params["params"], awkward.features, m) for m in (matrix, matrix > 0)]
    assert_trees_close(both(graph, weights), expected)


def test_an_edge_without_weight_cannot_swamp_the_attention(awkward):
    layer, graph = GATConv(4), to_jraph(awkward)
    params = jax.tree.map(lambda leaf: 100 * leaf, random_params(layer, graph))
    nothing = np.zeros(len(graph.senders))
    found = layer.apply(params, with_edge_weights(graph, nothing)).nodes
    assert_trees_close(found, layer.apply(params, with_edge_mask(graph, nothing > 0)).nodes)


def test_weights_that_are_none_give_no_numbers(awkward):
    graph, layer = to_jraph(awkward), SAGEConv(2)
    negative = -np.ones(len(graph.senders))
    with pytest.raises(InputError, match="0 or more"):
        with_edge_weights(graph, negative)
    with pytest.raises(InputError, match="a Boolean for each"):
        with_edge_mask(graph, negative)
    apply = jax.jit(lambda w: layer.apply(random_params(layer, graph), with_edge_weights(graph, w)))
    assert np.isnan(apply(negative).nodes).any()


@pytest.mark.parametrize("backend", ["jraph", "csr"])
@pytest.mark.parametrize(
    "edit",
    [
        lambda graph: graph._replace(senders=graph.senders[::-1]),
        lambda graph: jraph.GraphsTuple(**graph._asdict() | {"senders": graph.senders[::-1]}),
    ],
)
def test_an_edit_under_jit_is_heeded(awkward, backend, edit):
    model, plain = GCN(3, hidden=4), to_jraph(awkward)
    params = random_params(model, plain)
    found = jax.jit(lambda graph: model.apply(params, edit(graph)))(to_jraph(awkward, backend))
    assert_trees_close(found, jax.jit(model.apply)(params, edit(plain)))
    assert not np.allclose(found, jax.jit(model.apply)(params, plain), atol=0.01)


def test_a_gradient_by_the_features_is_right_or_refused(awkward):
    layer, graph = GCNConv(1), to_jraph(awkward)
    params = random_params(layer, graph)

    def slope(graph):
        return jax.grad(lambda g: layer.apply(params, g).nodes.sum(), allow_int=True)(graph).nodes

    unit = {"kernel": jnp.eye(30), "bias": 0}
    spread = dense_gcn(unit, np.eye(30), awkward.adjacency.toarray()).sum(axis=0)
    assert_trees_close(slope(graph), np.outer(spread, params["params"]["kernel"]))
    with pytest.raises(InputError, match="no gradient by the features"):
        slope(to_jraph(awkward, "csr"))
