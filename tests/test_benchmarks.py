"""The benchmarks use private parts, so a change to those must not leave them broken. No timing."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_trees_close, build_method

from jgnnmi.nn import to_jraph


def test_our_side_trains_and_queries(small, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    from benchmarks import ours

    (split,) = ours.splits_of(small, 0.5, "random", 1)
    (weights,) = ours.train_targets(small, "gcn", [split])
    right = ours.logits_of(small, "gcn", weights).argmax(axis=1) == small.labels
    assert right[split.members].mean() > 0.9


@pytest.mark.parametrize("name", ["gcn", "sage", "gat"])
def test_the_tuned_baseline_has_our_models_logits_and_gradients(awkward, name, monkeypatch):
    torch = pytest.importorskip("torch", reason="needs the oracle extra: make oracle")
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    from benchmarks import inputs, torch_targets

    def as_ours(read):
        """The second run's weights, or their gradients."""
        own = {
            k: read(v).detach().numpy().reshape(2, -1, *v.shape[1:])[1] for k, v in weights.items()
        }
        first = own["first"].reshape(-1, 12, own["first"].shape[-1])
        kernels = {"first": np.hstack(list(first)), "last": np.hstack(list(own["last"])).T}
        layers = []
        for layer, kernel in kernels.items():
            layers.append({"kernel": kernel, "bias": own[f"{layer}_bias"].ravel()})
            if name == "gat":
                layers[-1]["attention"] = own[f"{layer}_attention"].swapaxes(0, 1)
            if name == "sage":
                sent, layers[-1]["kernel"] = np.hsplit(kernel, 2)
                layers[-1] = {"neighbour_kernel": sent, "own": layers[-1]}
        return {"params": {f"layer_{at}": layer for at, layer in enumerate(layers)}}

    graph = inputs._arrays(awkward, 3)
    graphs = [graph | {"adjacency": 0 * graph["adjacency"]}, graph]
    theirs = torch_targets.trained(name, graphs, 3)
    weights, logits = dict(theirs.named_parameters()), theirs(torch_targets.Graphs(name, graphs))
    torch.sin(logits).sum().backward()

    def total(params):
        logits = build_method(name, 3, {}).model().apply(params, to_jraph(awkward))
        return jnp.sin(logits).sum(), logits

    found = jax.jit(jax.grad(total, has_aux=True))(as_ours(lambda weight: weight))
    assert_trees_close(found, (as_ours(lambda w: w.grad), logits[1].detach().numpy()), 1e-4)
