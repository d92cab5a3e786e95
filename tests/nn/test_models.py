import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest
from helpers import assert_trees_close, dense, random_params

import jgnnmi
from jgnnmi.nn import GAT, GCN, MLP, GraphSAGE, to_jraph
from jgnnmi.nn.graphs import pad_graph, shared_layout

# A hidden width above the features' makes the first layer aggregate before it projects.
MODELS = [
    GCN(3, hidden=16, layers=3),
    GraphSAGE(3, hidden=16, layers=3),
    GAT(3, hidden=4, layers=3, heads=3),
    GAT(3, layers=1),
    MLP(3, hidden=5),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda m: f"{type(m).__name__}{m.layers}")


def gcn_formula(layer, a, x):
    a = a + np.eye(len(a))
    return a / np.sqrt(np.outer(a.sum(1), a.sum(1))) @ x @ layer["kernel"] + layer["bias"]


def sage_formula(layer, a, x):
    mean = a / np.maximum(a.sum(1, keepdims=True), 1) @ x
    return mean @ layer["neighbour_kernel"] + mlp_formula(layer["own"], a, x)


def gat_formula(layer, a, x):
    projected = jnp.split(x @ layer["kernel"], layer["attention"].shape[1], axis=1)
    heads = []
    for h, sender, receiver in zip(projected, *layer["attention"], strict=True):
        scores = jax.nn.leaky_relu((h @ receiver)[:, None] + (h @ sender)[None, :], 0.2)
        heads.append(jax.nn.softmax(jnp.where(a + np.eye(len(a)) > 0, scores, -jnp.inf)) @ h)
    return jnp.hstack(heads) + layer["bias"]


def mlp_formula(layer, a, x):
    return x @ layer["kernel"] + layer["bias"]


def dense_model(model, params, graph):
    formulas = {GCN: gcn_formula, GraphSAGE: sage_formula, GAT: gat_formula, MLP: mlp_formula}
    x = dense(graph.features)
    for index in range(model.layers):
        layer = params["params"][f"layer_{index}"]
        x = formulas[type(model)](layer, graph.adjacency.toarray(), jax.nn.relu(x) if index else x)
    return x


def outputs_and_gradients(forward, params):
    def score(params):
        return jnp.sin(logits := forward(params)).sum(), logits

    return jax.jit(jax.grad(score, has_aux=True))(params)


@each_model
@pytest.mark.parametrize("backend", ["csr", "jraph"])
def test_padded_models_equal_dense_formulas(awkward, model, backend):
    with jgnnmi.use_kernels("on" if backend == "csr" else "off"):
        layout = shared_layout([(awkward.features, awkward.adjacency)])
    assert layout.nodes > 30
    assert layout.edges > awkward.adjacency.nnz
    padded = pad_graph(awkward.features, awkward.adjacency, layout)
    params = random_params(model, padded)
    assert_trees_close(
        outputs_and_gradients(lambda p: model.apply(p, padded)[:30], params),
        outputs_and_gradients(lambda p: dense_model(model, p, awkward), params),
        1e-4,
    )


@each_model
@pytest.mark.parametrize("backend", ["csr", "jraph"])
def test_a_graph_without_edges_or_padding(awkward, model, backend):
    graph = type(awkward)(features=awkward.features, labels=awkward.labels, edges=[])
    params = random_params(model, to_jraph(graph, backend))
    logits = jax.jit(model.apply)(params, to_jraph(graph, backend))
    assert_trees_close(logits, jax.jit(lambda p: dense_model(model, p, graph))(params), 1e-4)


@each_model
def test_a_users_own_graphs_tuple(awkward, model):
    receivers, senders = np.random.default_rng(0).permutation(np.argwhere(awkward.adjacency)).T
    counts = {"n_node": np.array([30]), "n_edge": np.array([len(senders)])}
    graph = jraph.GraphsTuple(awkward.features, None, receivers, senders, None, **counts)
    params, apply = random_params(model, graph), jax.jit(model.apply)
    assert_trees_close(apply(params, graph), apply(params, to_jraph(awkward, "csr")), 1e-4)


def test_attention_stays_finite_on_huge_scores(awkward):
    model, graph = GAT(3, hidden=4, heads=2), to_jraph(awkward, "csr")
    params = jax.tree.map(lambda leaf: 100 * leaf, random_params(model, graph))
    results = outputs_and_gradients(lambda p: model.apply(p, graph), params)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(results))


def test_dropout_acts_only_in_training_and_is_unbiased(awkward):
    model, graph = MLP(3, hidden=8, dropout=0.5), to_jraph(awkward, "jraph")
    params = random_params(model, graph)
    plain = model.apply(params, graph)
    assert_trees_close(plain, MLP(3, hidden=8).apply(params, graph))
    dropped = jax.vmap(lambda key: model.apply(params, graph, True, rngs={"dropout": key}))(
        jax.random.split(jax.random.key(0), 4000)
    )
    assert dropped.std(axis=0).mean() > 0.2
    np.testing.assert_allclose(dropped.mean(axis=0), plain, atol=0.15)
