"""PyTorch Geometric's lists of graphs, links and `HeteroData`, and our layers beside its own."""

import runpy
from pathlib import Path

import jax
import jraph
import numpy as np
import pytest
from helpers import aucs

import jgnnmi
from jgnnmi.methods import GCNMethod
from jgnnmi.methods.node_regressors import GCNRegressor
from jgnnmi.nn.layers import light_convolutions

torch = pytest.importorskip("torch")
pyg = pytest.importorskip("torch_geometric")
Data, HeteroData = pyg.data.Data, pyg.data.HeteroData


def edge_index(graph):
    return torch.tensor(np.array(graph.adjacency.nonzero())).long()


def test_lightgcn_matches(small):
    theirs = pyg.nn.LightGCN(200, 4, 3)
    rows = theirs.embedding.weight.detach().numpy()
    ours = light_convolutions(jgnnmi.nn.to_jraph(small), rows, 3)
    assert ours == pytest.approx(theirs.get_embedding(edge_index(small)).detach().numpy(), abs=1e-6)


def test_gin_matches_in_training_and_after(small):
    graph, layer = jgnnmi.nn.to_jraph(small), jgnnmi.nn.GINConv(5)
    weights, theirs = layer.init(jax.random.key(0), graph), pyg.nn.GINConv(pyg.nn.MLP([60, 5, 5]))
    own, (first, second) = weights["params"], theirs.nn.lins
    given = own["kernel"].T, np.zeros(5), own["second"]["kernel"].T, own["second"]["bias"]
    for parameter, values in zip([*first.parameters(), *second.parameters()], given, strict=True):
        parameter.data = torch.tensor(np.array(values)).float()
    inputs = torch.tensor(np.array(graph.nodes)), edge_index(small)
    ours, state = layer.apply(weights, graph, True, mutable="batch_stats")
    assert ours.nodes == pytest.approx(theirs(*inputs).detach().numpy(), abs=1e-4)
    after = layer.apply(weights | state, graph)
    assert isinstance(after, jraph.GraphsTuple)
    assert after.nodes == pytest.approx(theirs.eval()(*inputs).detach().numpy(), abs=1e-4)


class Linear(torch.nn.Module):
    """A ridge regression on whatever `rows` makes of the data."""

    def __init__(self, rows, labels):
        super().__init__()
        gram = rows.T @ rows + 0.3 * torch.eye(rows.shape[1])
        targets = torch.nn.functional.one_hot(labels, 3).float()
        self.weight = torch.nn.Parameter(5 * torch.linalg.solve(gram, rows.T @ targets))


@pytest.fixture(scope="module")
def graphs(wide):
    rows = torch.tensor(wide.features.toarray())[:300]
    pair = torch.tensor([[0, 1], [1, 0]])
    found = [
        Data(torch.stack([row, row / 2]), pair, y=torch.tensor([int(y)]))
        for row, y in zip(rows, wide.labels, strict=False)
    ]
    found[3] = Data(rows[:0], pair[:, :0], y=found[3].y)
    return found


def pooled(batch):
    return pyg.nn.global_add_pool(batch.x, batch.batch, batch.num_graphs)


@pytest.mark.parametrize("form", [list, pyg.data.Batch.from_data_list])
def test_a_list_of_graphs_is_audited_with_its_own_training(graphs, form):
    sizes = []

    def train(members):
        sizes.append(len(members))
        batch = pyg.data.Batch.from_data_list(members)
        return Linear(pooled(batch), batch.y)

    results = jgnnmi.audit(
        form(graphs),
        np.arange(300) < 150,
        train(graphs[:150]),
        jgnnmi.AuditConfig(attacks="lira", shadows=4),
        train=train,
        call=lambda model, batch: pooled(batch) @ model.weight,
    )
    assert sizes == [150] * 5 and aucs(results)["lira"] > 0.85


@pytest.fixture(scope="module")
def library(wide):
    """Papers, whose authors come first in the data; and readers, who rate papers."""
    data, rng = HeteroData(), np.random.default_rng(0)
    data["author"].x = torch.ones(50, 1)
    data["paper"].x = torch.tensor(wide.features.toarray())[:300]
    data["paper"].y = torch.tensor(wide.labels[:300]).long()
    data["paper"].train_mask = torch.arange(300) % 2 == 0
    data["paper", "by", "author"].edge_index = torch.tensor(
        np.array([range(300), rng.integers(50, size=300)])
    )
    data["reader"].num_nodes = 40
    readers = rng.integers(40, size=900)
    pairs = np.unique([readers, readers % 5 * 30 + rng.integers(40, size=900)], axis=1)
    data["reader", "rates", "paper"].edge_index = torch.tensor(rng.permutation(pairs, axis=1))
    data["reader", "rates", "paper"].stars = torch.tensor(data["rates"].edge_index[1] * 10.0)
    return pyg.transforms.ToUndirected()(data)


def on_papers(model, data):
    """With a little of the mean of the co-authored papers, so that it reads the edges."""
    (papers, authors), rows = data["by"].edge_index, data["paper"].x @ model.weight
    means = pyg.utils.scatter(rows[papers], authors, dim_size=50, reduce="mean")
    return {"paper": rows.index_add(0, papers, means[authors] / 9), "author": means}


def train_on_papers(data, weight_decay=0.0):
    papers = data["paper"]
    model = Linear(
        papers.x[papers.train_mask] / (1 + 200 * weight_decay), papers.y[papers.train_mask]
    )
    model.weight.data /= 1 + 200 * weight_decay
    return model


@pytest.mark.parametrize(("setting", "papers"), [("inductive", 150), ("transductive", 300)])
def test_nodes_of_one_type_are_members_and_the_others_always_stay(library, setting, papers):
    seen = []

    def train(data):
        data.validate()
        own = data["paper"]
        assert (own.y[~own.train_mask] == -1).all() and own.train_mask.sum() == 150
        seen.append((own.num_nodes, data["by"].num_edges, data["author"].num_nodes))
        return train_on_papers(data)

    config = jgnnmi.AuditConfig(attacks="leave_one_out,learned", shadows=4, setting=setting)
    before = library.clone()
    results = jgnnmi.audit(
        library, None, train_on_papers(library), config, train=train, call=on_papers
    )
    assert seen == [(papers, papers, 50)] * 4 and aucs(results)["learned"] > 0.9
    assert set(results.tables["risk"]["node"]) == set(range(0, 300, 2))
    assert torch.equal(library["paper"].y, before["paper"].y) and library.keys() == before.keys()


def test_a_heterogeneous_training_is_hardened_and_handed_back(library, undrawn):
    config = jgnnmi.HardenConfig(defences="distillation:2", max_trainings=40, max_accuracy_loss=0.3)
    results = jgnnmi.harden(library, config, train=train_on_papers, call=on_papers)
    assert results.summary["defence"].tolist() == ["none", "distillation:2"]
    defence = jgnnmi.defences.Distillation(2)
    model = jgnnmi.defences.defend(train_on_papers, defence, call=on_papers)(library)
    assert isinstance(model, Linear) and not torch.equal(
        model.weight, train_on_papers(library).weight
    )
    with pytest.raises(jgnnmi.InputError, match="only into a module for one Data"):
        jgnnmi.harden(
            library,
            jgnnmi.HardenConfig(defences="noisy_training"),
            train=train_on_papers,
            call=on_papers,
        )


class Factors(torch.nn.Module):
    def __init__(self, pairs, shape, hidden):
        super().__init__()
        matrix = torch.zeros(shape).index_put(tuple(pairs), torch.tensor(1.0))
        left, values, right = torch.linalg.svd(matrix, full_matrices=False)
        self.left, self.right = (
            torch.nn.Parameter(rows[:, :hidden] * values[:hidden].sqrt())
            for rows in (left, right.T)
        )


def train_on_ratings(data, hidden=20):
    own, reverse = data["rates"], data["rev_rates"]
    assert torch.equal(
        own.edge_index, reverse.edge_index.flip(0)
    )  # or held-out edges would leak in
    assert torch.equal(own.stars, own.edge_index[1] * 10.0) and data["by"].num_edges == 300
    return Factors(own.edge_index, (40, 300), hidden)


def scores(model, data):
    readers, papers = data["rates"].edge_label_index
    return (model.left[readers] * model.right[papers]).sum(dim=1)


def embeddings(model, data):
    return {"reader": model.left, "paper": model.right}


def test_edges_of_one_type_are_members_by_scores_or_by_embeddings(library):
    members = torch.arange(library["rates"].num_edges) % 2 == 0
    pairs = library["rates"].edge_index[:, members]
    config = jgnnmi.AuditConfig(member_type="reader,rates,paper", attacks="loss,lira", shadows=4)
    first, second = (
        aucs(
            jgnnmi.audit(
                library,
                given,
                Factors(pairs, (40, 300), 20),
                config,
                train=train_on_ratings,
                call=call,
            )
        )
        for given, call in ((members, scores), (pairs, embeddings))
    )
    assert first["loss"] == pytest.approx(second["loss"], abs=1e-3)
    assert min(first["lira"], second["lira"]) > 0.9


def test_a_recommender_is_hardened_by_its_own_settings(library, tmp_path):
    config = jgnnmi.HardenConfig(
        member_type="reader,rates,paper",
        defences="narrowing:5",
        max_trainings=250,
        shadows=16,
        splits=3,
    )
    results = jgnnmi.harden(library, config, train=train_on_ratings, call=embeddings, out=tmp_path)
    assert results.recommended == jgnnmi.defences.Narrowing(5)
    assert results.summary["auc"][1] < results.summary["auc"][0] - 0.02
    assert jgnnmi.defences.defend(train_on_ratings, results.recommended)(library).left.shape == (
        40,
        5,
    )
    page = (tmp_path / "report.html").read_text()
    assert "nan%" not in page and "which edges were" in page


def test_a_link_predictor_gets_its_own_edges_and_the_pairs_to_score(small):
    data = Data(torch.tensor(small.features.toarray()), edge_index(small))
    members = data.edge_index.sum(dim=0) % 2 == 0

    def train(data):
        assert data.num_edges == 2 * data.edge_label_index.shape[1] == 2 * len(data.edge_label)
        return Factors(data.edge_index, (200, 200), 30)

    def call(model, data):
        return (model.left[data.edge_label_index[0]] * model.right[data.edge_label_index[1]]).sum(1)

    model = Factors(data.edge_index[:, members], (200, 200), 30)
    config = jgnnmi.AuditConfig(task="link_prediction", attacks="loss,lira", shadows=2)
    assert aucs(jgnnmi.audit(data, members, model, config, train=train, call=call))["loss"] > 0.85


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task": "link_prediction"}, "give member_type, as one of paper,by,author; reader,rates"),
        ({"member_type": "film"}, "the data has author; paper"),
        ({"member_type": "author"}, "need one class each"),
        ({"member_type": "paper", "task": "graph_classification"}, "are for node_classification"),
    ],
)
def test_a_type_that_does_not_fit_is_refused(library, settings, message):
    with pytest.raises(jgnnmi.InputError, match=message):
        jgnnmi.audit(library, None, np.zeros((300, 3)), jgnnmi.AuditConfig(**settings))


def test_a_regressor_trains_as_pygs_does_from_the_same_weights(small):
    values = np.random.default_rng(0).normal(size=200).astype("f4") + small.labels
    method = GCNRegressor(classes=1, hidden=8, epochs=20)
    prepared = jgnnmi.methods.prepare_training(
        GCNMethod(classes=3), small, np.ones(200, bool), seed=0
    )
    run = prepared.training._replace(
        train=prepared.training.train._replace(labels=np.r_[values, np.nan])
    )
    ours = method.predict(jax.jit(method.fit)(run).weights, prepared.first_query)[:200, 0]

    theirs = pyg.nn.GCN(60, 8, 2, 1)
    first = method.model().init(jax.random.split(run.init_key)[0], run.graph)["params"]
    for layer, own in zip(theirs.convs, first.values(), strict=True):
        layer.lin.weight.data = torch.tensor(np.array(own["kernel"].T))
    inputs = torch.tensor(small.features.toarray()), edge_index(small)
    optimizer = torch.optim.Adam(theirs.parameters(), 0.01, weight_decay=5e-4)
    wanted = torch.tensor((values - values.mean()) / values.std()).float()
    for _ in range(20):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(theirs(*inputs)[:, 0], wanted).backward()
        optimizer.step()
    guesses = values.mean() + values.std() * theirs(*inputs)[:, 0].detach().numpy()
    assert np.array(ours) == pytest.approx(guesses, abs=5e-3)


def example(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))["results"]


def test_the_example_audits_a_to_hetero_model(data_dir):
    found = aucs(example("audit_hetero"))
    assert found["learned"] > 0.6 and found["degree"] == pytest.approx(0.5, abs=0.06)


def test_the_example_audits_a_recommender_by_its_embeddings(data_dir):
    results = example("audit_recommender")
    assert aucs(results)["learned"] > aucs(results)["loss"] + 0.1 > 0.7
    assert results.tables["risk_users"]["user"].nunique() == 200


def test_the_example_audits_an_own_unlearning_function():
    results = example("audit_unlearning")
    ways = results.tables["deletion"].set_index("unlearning")
    assert ways["auc_low"]["shrink_and_tune"] > 0.6 > ways["auc"]["retrain"] and not results.passed


def test_a_directed_edge_is_scored_in_its_own_direction(small):
    downward = torch.tensor(small.edges.T[::-1].copy()).long()
    members, seen = torch.arange(len(small.edges)) % 2 == 0, []
    data = Data(
        torch.ones(200, 1), downward, train_mask=members, pos_edge_label_index=downward[:, members]
    )

    def train(data):
        seen.append(
            bool(data.train_mask.all()) and data.pos_edge_label_index.shape == data.edge_index.shape
        )
        return Factors(data.pos_edge_label_index, (200, 200), 60)

    def call(model, data):
        return (model.left[data.edge_label_index[0]] * model.right[data.edge_label_index[1]]).sum(1)

    config = jgnnmi.AuditConfig(task="link_prediction", attacks="loss,lira", shadows=4)
    found = aucs(
        jgnnmi.audit(
            data,
            members,
            Factors(downward[:, members], (200, 200), 60),
            config,
            train=train,
            call=call,
        )
    )
    assert min(found["loss"], found["lira"]) > 0.85 and seen == [True] * 4


def test_a_reverse_type_is_cut_under_any_name_and_with_an_edge_of_its_own(library):
    data, counts = library.clone(), []
    del data["paper", "rev_rates", "reader"]
    data["paper", "read_by", "reader"].edge_index = torch.cat(
        [data["rates"].edge_index.flip(0), torch.tensor([[299], [0]])], 1
    )

    def train(data):
        counts.append(data["read_by"].num_edges - data["rates"].num_edges)
        return Factors(data["rates"].edge_index, (40, 300), 20)

    pairs = data["rates"].edge_index[:, ::2]
    config = jgnnmi.AuditConfig(member_type="reader,rates,paper", attacks="lira", shadows=2)
    jgnnmi.audit(data, pairs, Factors(pairs, (40, 300), 20), config, train=train, call=embeddings)
    assert counts == [1, 1]


def test_a_regression_on_whole_numbers_hides_them_as_nan(small):
    x, members = torch.tensor(small.features.toarray()), torch.arange(200) < 100
    data = Data(x, edge_index(small), y=torch.tensor(small.labels).long() * 10, train_mask=members)

    def train(data):
        model, known = torch.nn.Linear(60, 1, bias=False), data.train_mask
        assert data.y.dtype == torch.int64 or data.y[~known].isnan().all()
        model.weight.data = (torch.linalg.pinv(data.x[known]) @ data.y[known].float())[None]
        return model

    config = jgnnmi.AuditConfig(
        task="node_regression", attacks="lira", shadows=4, setting="transductive"
    )
    results = jgnnmi.audit(data, None, train(data), config, train=train, call=lambda m, d: m(d.x))
    assert aucs(results)["lira"] > 0.65
