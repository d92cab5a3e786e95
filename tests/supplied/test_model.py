"""The model under audit as a function, a module, or a folder that we saved."""

import dataclasses
import types

import numpy as np
import pytest
import scipy.special
from helpers import (
    MEMBERS,
    dense,
    quick_audit,
    write_tables,
)

import jgnnmi
from jgnnmi import InputError
from jgnnmi.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore:.*(own terms|unlike the model|are ignored)")


HELD_OUT = np.arange(200) % 10 == 1
NOISE = np.random.default_rng(0).normal(size=(200, 3))


@pytest.fixture(scope="module")
def chances(small):
    return scipy.special.softmax(np.eye(3)[small.labels] * (1.5 + MEMBERS[:, None]) + NOISE, 1)


@pytest.mark.parametrize("setting", ["inductive", "transductive"])
def test_functions_get_the_edges_as_given_and_validation_is_held_out(small, chances, setting):
    pairs = np.r_[small.edges[::2], small.edges[1::2, ::-1], [[0, 0]]]
    data = types.SimpleNamespace(
        x=np.c_[np.arange(200.0)],
        y=small.labels,
        edge_index=pairs.T,
        edge_weight=pairs @ [1000.0, 1],
        train_mask=MEMBERS,
        val_mask=HELD_OUT,
    )
    counts = []

    def model(features, edges, weights):
        nodes = features[:, 0].astype(int)
        assert (weights == nodes[edges.T] @ [1000, 1]).all()
        counts.append(edges.shape[1])
        return chances[nodes]

    def train(features, edges, labels, weights, validation):
        model(features, edges, weights)
        nodes = features[:, 0].astype(int)
        assert (labels >= 0).sum() == 100 and not HELD_OUT[nodes[labels >= 0]].any()
        assert (validation[validation >= 0] == small.labels[HELD_OUT]).all()
        own = np.zeros((200, 3))
        own[nodes[labels >= 0], labels[labels >= 0]] = 1
        return lambda x, edges, weights: model(x, edges, weights) + own[x[:, 0].astype(int)]

    settings = {"attacks": "lira", "shadows": 2, "setting": setting, "train": train}
    results = quick_audit(jgnnmi.from_pyg(data), model, None, **settings)
    assert counts[0] == max(counts) == len(pairs)
    with_edges = [count for count in counts if count > 1]  # a query without any keeps the loop
    assert (min(with_edges) < len(pairs) / 2) == (setting == "inductive")
    assert results.runs["scored_non_members"][0] == 80


def test_an_undirected_graph_still_gives_both_directions(small, chances):
    counts = []
    quick_audit(small, lambda _, edges: counts.append(edges.shape[1]) or chances)
    assert set(counts) == {2 * len(small.edges)}
    weighted = dataclasses.replace(small, edge_weights=np.ones(len(small.edges)))
    with pytest.warns(UserWarning, match="gets no edge weights"):
        quick_audit(weighted, lambda _, edges: counts.append(edges.shape[1]) or chances)
    assert counts[-1] == counts[0]
    with pytest.raises(InputError, match="both members and validation"):
        quick_audit(small, chances, validation=[0])


def test_a_module_answers_in_evaluation_mode_and_not_from_a_cached_graph(small):
    geometric = pytest.importorskip("torch_geometric", reason="needs the oracle extra: make oracle")
    import torch

    labels = torch.tensor(np.where(HELD_OUT, np.nan, small.labels))
    data = geometric.data.Data(
        torch.tensor(dense(small.features)), torch.tensor(small.edges.T.astype(int)), y=labels
    )
    assert (jgnnmi.from_pyg(data).labels == np.where(HELD_OUT, -1, small.labels)).all()
    module, seen = geometric.nn.GCN(60, 8, 2, 3, dropout=0.5, cached=True), []
    module(data.x, data.edge_index)

    def keep(logits, labels, adjacency):
        seen.append(logits)
        return logits[:, 0]

    with pytest.warns(UserWarning, match="guessing"):
        quick_audit(data, module, torch.tensor(MEMBERS), attacks=keep, edge_access="no_graph")
    assert module.training
    first, last = module.convs
    alone = last.lin((first.lin(data.x) + first.bias).relu()) + last.bias
    np.testing.assert_allclose(seen[0], alone.detach(), atol=1e-5)


@pytest.mark.parametrize("model", ["gcn", "votes_edp"])
def test_a_saved_model_is_audited_on_the_split_in_its_private_file(small, tmp_path, model):
    tables = write_tables(tmp_path, small)
    quick = ["--epochs=30", "--hidden=8", "--repeats=1", "--noreport", "--accountant=rdp"]
    assert main(["train", *tables, f"--models={model}", *quick, f"--out={tmp_path}/t"]) == 0
    (trained,) = jgnnmi.load_results(tmp_path / "t").summary.itertuples()
    folder = tmp_path / "t" / trained.saved_model
    flags = [f"--model={folder}", "--attacks=lira", "--shadows=2", "--retrainings=0", "--noreport"]
    assert main(["audit", *tables, *flags, f"--out={tmp_path}/a"]) == 0
    results = jgnnmi.load_results(tmp_path / "a")
    row, run = results.summary.iloc[0], results.runs.iloc[0]
    assert (row["setting"], row["epsilon"]) == ("transductive", trained.epsilon)
    assert (run["scored_members"], run["scored_non_members"]) == (150, 30)
    assert row["train_acc"] == pytest.approx(trained.train_acc, abs=0.1 * (model != "gcn") + 1e-9)
    with pytest.warns(UserWarning, match="not those that the private file has"):
        other = quick_audit(
            small, folder, validation=HELD_OUT, max_auc=0.99, setting="transductive", shadows=2
        )
    assert not other.tables["gates"]["passed"].any()
    assert other.runs["scored_non_members"][0] == 80
    with pytest.raises(InputError, match="not the graph that the model was trained on"):
        quick_audit(dataclasses.replace(small, edges=small.edges[1:]), folder, None)
