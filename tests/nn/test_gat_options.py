"""The GAT with the regularisation of its paper, against PyTorch Geometric."""

import jax
import numpy as np
import pytest

from jgnnmi.nn import GAT, to_jraph

pytestmark = pytest.mark.filterwarnings("ignore:.*(own terms|unlike the model|are ignored)")


@pytest.mark.parametrize("backend", ["csr", "jraph"])
def test_the_regularised_gat_is_pytorch_geometrics_and_its_dropouts_keep_the_mean(awkward, backend):
    geometric = pytest.importorskip("torch_geometric", reason="needs the oracle extra: make oracle")
    import torch

    graph = to_jraph(awkward, backend)
    model = GAT(3, 4, heads=2, activation="elu", normalise_rows=True)
    params = jax.jit(model.init)(jax.random.key(0), graph)
    rows = torch.nn.functional.normalize(torch.tensor(awkward.features), p=1)
    for name, heads in (("layer_0", 2), ("layer_1", 1)):
        own = jax.tree.map(lambda leaf: torch.tensor(np.array(leaf)), params["params"][name])
        layer = geometric.nn.GATConv(rows.shape[1], len(own["bias"]) // heads, heads)
        layer.lin.weight.data = own["kernel"].T
        layer.att_src.data, layer.att_dst.data = own["attention"][:, None]
        rows = layer(rows, torch.tensor(np.array(awkward.adjacency.nonzero(), int)))
        rows = torch.nn.functional.elu(rows) if heads == 2 else rows
    np.testing.assert_allclose(jax.jit(model.apply)(params, graph), rows.detach(), atol=1e-5)

    for dropout in ("input_dropout", "attention_dropout"):
        one = GAT(3, layers=1, **{dropout: 0.5})
        weights = jax.jit(one.init)(jax.random.key(0), graph)
        weights["params"]["layer_0"]["attention"] *= 0

        def draw(key, one=one, weights=weights):
            return one.apply(weights, graph, True, rngs={"dropout": key})

        draws = jax.jit(jax.vmap(draw))(jax.random.split(jax.random.key(1), 2000))
        assert draws.std(axis=0).max() > 0.1
        np.testing.assert_allclose(
            draws.mean(axis=0), jax.jit(one.apply)(weights, graph), atol=0.12
        )
