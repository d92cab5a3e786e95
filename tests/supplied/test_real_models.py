"""Audits of models as people have them: their outputs, their edges, and those that we saved."""

import dataclasses
import types

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.special
from helpers import dense, first_finding, write_tables
from sklearn.metrics import roc_auc_score

import jgnnmi
from jgnnmi import AuditConfig, InputError
from jgnnmi.cli.main import main
from jgnnmi.data.tables.alignment import Order
from jgnnmi.data.tables.outputs import as_logits
from jgnnmi.nn import RegularisedGAT, to_jraph

pytestmark = pytest.mark.filterwarnings("ignore:.*(own terms|unlike the model|are ignored)")

MEMBERS, HELD_OUT = np.arange(200) % 2 == 0, np.arange(200) % 10 == 1
NOISE = np.random.default_rng(0).normal(size=(200, 3))


def audit(graph, model, members=MEMBERS, **settings):
    given = {
        k: settings.pop(k) for k in ("train", "validation", "label_sets", "out") if k in settings
    }
    usual = {"attacks": "loss", "degree_control": False, "retrainings": 0}
    return jgnnmi.audit(graph, members, model, AuditConfig(**usual | settings), **given)


def auc(results):
    return results.summary["auc"][0]


@pytest.fixture(scope="module")
def chances(small):
    return scipy.special.softmax(np.eye(3)[small.labels] * (1.5 + MEMBERS[:, None]) + NOISE, 1)


@pytest.fixture(scope="module")
def binary(small):
    return dataclasses.replace(small, labels=small.labels % 2, class_names=["ham", "spam"])


def test_one_logit_or_probability(binary, tmp_path):
    sign = 2 * binary.labels - 1
    logit = sign * (1 + MEMBERS) + NOISE[:, 0]
    pd.DataFrame({"id": range(200), "p_ham": scipy.special.expit(-logit)})[::-1].to_csv(
        tmp_path / "ham.csv", index=False
    )
    np.savetxt(tmp_path / "one.txt", logit)
    for given in (
        logit,
        scipy.special.expit(logit)[:, None],
        lambda *_: logit,
        *tmp_path.iterdir(),
    ):
        assert auc(audit(binary, given)) == pytest.approx(roc_auc_score(MEMBERS, sign * logit))
    as_declared = as_logits(binary, scipy.special.expit(logit), "", Order(outputs="logits"))[0]
    np.testing.assert_allclose(np.diff(as_declared)[:, 0], scipy.special.expit(logit))


def test_hard_labels_by_number_or_name(small, chances, tmp_path):
    graph, said = dataclasses.replace(small, class_names=["a b", "c", "d"]), chances.argmax(axis=1)
    names = pd.Series(np.array(graph.class_names)[said], name="prediction")
    names.to_csv(tmp_path / "names.csv", index=False)
    names.str.upper()[::-1].to_csv(tmp_path / "ids.csv", index_label="id")
    for given in (said, np.eye(3)[said], names, *tmp_path.iterdir()):
        results = audit(graph, given)
        assert auc(results) == pytest.approx(roc_auc_score(MEMBERS, said == small.labels))
    assert "classes alone" in results.tables["understated"]["reason"][0]
    from_one = dataclasses.replace(small, class_names="123")
    assert (as_logits(from_one, said + 1, "")[0].argmax(axis=1) == said).all()


def test_rounded_and_truncated_probabilities(small, chances, tmp_path):
    top, second = chances.max(axis=1), np.sort(chances)[:, 1:2]
    forms = {
        "rounded to 0.1": chances.round(1),
        "top 2": chances * (chances >= second),
        "top 1": np.c_[chances.argmax(axis=1), top],
    }
    for said, given in forms.items():
        results = audit(small, given, out=tmp_path / said)
        assert said in first_finding(tmp_path / said)[1].partition("The leak may be larger")[2]
        assert auc(results) == pytest.approx(auc(audit(small, chances)), abs=0.02)
    np.testing.assert_allclose(np.exp(as_logits(small, forms["top 2"], "")[0]), chances, rtol=2e-3)
    five = dataclasses.replace(small, labels=np.arange(200) % 5)
    flat = np.tile([0.3, 0.22, 0.2, 0, 0], (200, 1))
    np.testing.assert_allclose(
        np.exp(as_logits(five, flat, "")[0][0]), [0.3, 0.22, 0.2, 0.14, 0.14]
    )


def test_the_shadows_answer_as_the_model_does(small, chances):
    seen = []

    def spy(logits, labels, adjacency, shadows):
        seen.extend(len(np.unique(each)) for each in (logits, *(z for z, _ in shadows)))
        return logits[:, 0]

    shadows = {"models": "gcn", "hidden": 8, "epochs": 30, "shadows": 2, "setting": "inductive"}
    audit(small, chances.argmax(axis=1), attacks=spy, **shadows)
    assert set(seen) == {2}


def test_without_the_non_members_labels_nothing_is_read_off_their_absence(small, chances):
    graph = dataclasses.replace(small, labels=np.where(MEMBERS, small.labels, -1))
    results = audit(graph, chances)
    (row,) = results.summary.itertuples()
    assert row.auc == pytest.approx(roc_auc_score(MEMBERS, chances.max(axis=1)))
    assert row.train_acc == (chances.argmax(axis=1) == small.labels)[MEMBERS].mean()
    assert np.isnan(row.test_acc) and not row.target_at_chance
    assert "true labels are not known" in results.tables["understated"]["reason"].item()


def test_the_non_members_given_as_members_pass_no_gate(small, chances):
    with pytest.warns(UserWarning, match="fits the non-members better"):
        results = audit(small, chances, ~MEMBERS, max_auc=0.7)
    assert auc(results) < 0.35 and not results.tables["gates"]["passed"].any()


def test_several_labels_a_node(small, tmp_path):
    sets = np.c_[np.eye(3)[small.labels], small.labels > 0]
    logits = (2 * sets - 1) * (1 + 0.5 * MEMBERS[:, None]) + NOISE[:, [0, 1, 2, 0]]
    fit = -np.logaddexp(0, -(2 * sets - 1) * logits).mean(axis=1)
    for given in (logits, scipy.special.expit(logits)):
        (row,) = audit(small, given, label_sets=sets).summary.itertuples()
        assert row.auc == pytest.approx(roc_auc_score(MEMBERS, fit))
        assert row.test_acc == pytest.approx(((logits > 0) == sets)[~MEMBERS].mean())
    assert audit(small, NOISE[:, [0, 1, 2, 0]], label_sets=sets).summary["target_at_chance"][0]
    guessed = auc(audit(small, logits, outputs="multi_label"))
    assert guessed == pytest.approx(
        roc_auc_score(MEMBERS, -np.logaddexp(0, -abs(logits)).mean(axis=1))
    )

    named = [pd.DataFrame(values, columns=list("abcd")) for values in (logits, sets)]
    turned = audit(small, named[0], label_sets=named[1][list("badc")][::-1])
    assert auc(turned) == pytest.approx(roc_auc_score(MEMBERS, fit))
    with pytest.raises(InputError, match="are a, b, c, d, and those of label_sets a, b, c, e"):
        audit(small, named[0], label_sets=named[1].rename(columns={"d": "e"}))

    def ridge(features, edges, labels):
        rows, wanted = features[labels[:, 0] >= 0], 2 * labels[labels[:, 0] >= 0] - 1
        weights = np.linalg.solve(rows.T @ rows + 0.1 * np.eye(60), rows.T @ wanted)
        return lambda features, edges: 3 * features @ weights

    model = ridge(dense(small.features)[MEMBERS], None, sets[MEMBERS])
    assert (
        auc(audit(small, model, label_sets=sets, train=ridge, attacks="lira", setting="inductive"))
        > 0.8
    )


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
    results = audit(jgnnmi.from_pyg(data), model, None, **settings)
    assert counts[0] == max(counts) == len(pairs)
    assert (min(counts) < len(pairs) / 2) == (setting == "inductive")
    assert results.runs["scored_non_members"][0] == 80


def test_an_undirected_graph_still_gives_both_directions(small, chances):
    counts = []
    audit(small, lambda _, edges: counts.append(edges.shape[1]) or chances)
    assert set(counts) == {2 * len(small.edges)}
    weighted = dataclasses.replace(small, edge_weights=np.ones(len(small.edges)))
    with pytest.warns(UserWarning, match="gets no edge weights"):
        audit(weighted, lambda _, edges: counts.append(edges.shape[1]) or chances)
    assert counts[-1] == counts[0]
    with pytest.raises(InputError, match="both members and validation"):
        audit(small, chances, validation=[0])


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
        audit(data, module, torch.tensor(MEMBERS), attacks=keep, edge_access="no_graph")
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
    flags = [f"--model={folder}", "--attacks=lira", "--shadows=2", "--retrainings=0"]
    assert main(["audit", *tables, *flags, f"--out={tmp_path}/a"]) == 0
    results = jgnnmi.load_results(tmp_path / "a")
    row, run = results.summary.iloc[0], results.runs.iloc[0]
    assert (row["setting"], row["epsilon"]) == ("transductive", trained.epsilon)
    assert (run["scored_members"], run["scored_non_members"]) == (150, 30)
    assert row["train_acc"] == pytest.approx(trained.train_acc, abs=0.1 * (model != "gcn") + 1e-9)
    with pytest.warns(UserWarning, match="not those that the private file has"):
        other = audit(small, folder, validation=HELD_OUT, max_auc=0.99, setting="transductive")
    assert not other.tables["gates"]["passed"].any()
    assert other.runs["scored_non_members"][0] == 80
    with pytest.raises(InputError, match="not the graph that the model was trained on"):
        audit(dataclasses.replace(small, edges=small.edges[1:]), folder, None)


@pytest.mark.parametrize("backend", ["csr", "jraph"])
def test_the_regularised_gat_is_pytorch_geometrics_and_its_dropouts_keep_the_mean(awkward, backend):
    geometric = pytest.importorskip("torch_geometric", reason="needs the oracle extra: make oracle")
    import torch

    graph = to_jraph(awkward, backend)
    model = RegularisedGAT(3, 4, heads=2, activation="elu", normalise_rows=True)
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
        one = RegularisedGAT(3, layers=1, **{dropout: 0.5})
        weights = jax.jit(one.init)(jax.random.key(0), graph)
        weights["params"]["layer_0"]["attention"] *= 0

        def draw(key, one=one, weights=weights):
            return one.apply(weights, graph, True, rngs={"dropout": key})

        draws = jax.jit(jax.vmap(draw))(jax.random.split(jax.random.key(1), 2000))
        assert draws.std(axis=0).max() > 0.1
        np.testing.assert_allclose(draws.mean(axis=0), one.apply(weights, graph), atol=0.12)


def test_train_on_a_graphs_own_split_with_patience(small):
    parts = MEMBERS, HELD_OUT, ~(MEMBERS | HELD_OUT)
    graph = dataclasses.replace(small, parts=parts)
    config = jgnnmi.TrainConfig(
        models="gcn,mlp_dp",
        hidden=8,
        epochs=30,
        patience=5,
        split="standard",
        repeats=1,
        accountant="rdp",
    )
    with pytest.warns(UserWarning, match="own split may have been chosen by private labels"):
        summary = jgnnmi.train(graph, config).summary
    assert not summary["diverged"].any() and not summary["end_to_end"].any()
    assert summary["majority_acc"][0] == np.bincount(small.labels[parts[2]]).max() / 80
