"""Asked to be deterministic, an accelerator gets no scatter that it would run a row at a time."""

import re

import jax
import numpy as np
import pytest
from helpers import assert_trees_close, build_method, random_params

from jgnnmi.devices import as_accelerator, deterministic
from jgnnmi.methods import prepare_training
from jgnnmi.nn import GAT, GCN, GraphSAGE, to_jraph, with_edge_mask
from jgnnmi.privacy import Budget

MEMORY = 2**30


def serial_scatters(function, *arguments):
    program = jax.jit(lambda: function(*arguments)).lower().as_text()
    return re.findall(r"stablehlo.scatter.*unique_indices = false", program)


@pytest.mark.parametrize("model", [GCN(3, 4), GraphSAGE(3, 4), GAT(3, 2, heads=2)], ids=type)
def test_outputs_and_gradients_stay_the_same(awkward, model, monkeypatch):
    monkeypatch.setattr("jgnnmi.nn.sparse._FLOATS_PER_SEGMENT_BLOCK", 200)
    graph = to_jraph(awkward)
    graph = with_edge_mask(graph, np.arange(len(graph.senders)) % 5 > 0)
    params = random_params(model, graph)
    loss = jax.value_and_grad(lambda params: (model.apply(params, graph) ** 2).mean())
    with as_accelerator(MEMORY):
        assert serial_scatters(loss, params)
        expected = jax.jit(loss)(params)
        with deterministic(True):
            assert not serial_scatters(loss, params)
            assert_trees_close(jax.jit(loss)(params), expected)


@pytest.mark.parametrize("name", ["gat", "sage_inf", "gap_ndp", "sage_ndp", "votes_ndp"])
def test_no_training_has_one(awkward, name):
    method, train = build_method(name, 3, {"hops": 1}), np.arange(30) < 20
    with as_accelerator(MEMORY), deterministic(True):
        budget = Budget(8, 1e-3, accountant="rdp")
        run, *_ = prepare_training(method, awkward, train, ~train, budget=budget, seed=0)
        assert not serial_scatters(method.fit, run)
