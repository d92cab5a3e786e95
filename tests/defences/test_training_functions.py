"""`defend` gives a user's training function back in its own form, as `harden` judged it."""

import io
import pickletools
import zipfile

import numpy as np
import pytest
from helpers import MEMBERS, dense, ridge

import jgnnmi
from jgnnmi import InputError, defences
from jgnnmi.defences import defend, training_functions
from jgnnmi.defences.protocol import answers
from jgnnmi.defences.registry import from_text
from jgnnmi.keys import as_key

geometric = pytest.importorskip("torch_geometric", reason="needs the oracle extra: make oracle")
torch = pytest.importorskip("torch")


@pytest.fixture
def data(small):
    pairs = np.r_[small.edges[::2], small.edges[1::2, ::-1], small.edges[:9], [[4, 4]]]
    x = np.c_[dense(small.features), 1e4 + 50.0 * np.arange(200)]  # the last column is scaled
    return geometric.data.Data(
        x=torch.tensor(x, dtype=torch.float32),
        y=torch.tensor(small.labels).long(),
        edge_index=torch.tensor(pairs.T).long(),
        train_mask=torch.tensor(MEMBERS),
    )


def training(seen):
    def train(data, epochs=20):
        seen.append((data, epochs))
        torch.manual_seed(0)
        return geometric.nn.GCN(61, 8, 2, 3).eval()

    return train


def call(model, data):
    return model(data.x, data.edge_index)


def reloaded(model):
    """As a server loads it. Its file must name nothing of ours, nor of JAX."""
    torch.save(model, file := io.BytesIO())
    with zipfile.ZipFile(file) as archive:
        (pickled,) = (archive.read(n) for n in archive.namelist() if n.endswith("data.pkl"))
    texts = " ".join(str(argument) for _, argument, _ in pickletools.genops(pickled))
    assert "jgnnmi" not in texts and "jax" not in texts
    file.seek(0)
    return torch.load(file, weights_only=False)


@pytest.mark.parametrize("text", ["label_only", "top_k:1", "top_k:2", "top_k:3", "rounding:1"])
def test_a_module_answers_as_the_defence_does_in_jax(data, text):
    data.x[:, -1] = 0
    train, defence = training([]), from_text(text)
    model = defend(train, defence, call=call)(data)
    logits = call(train(data), data).detach().numpy()
    expected = answers(defence, logits, as_key(np.zeros(2, np.uint32)))
    assert isinstance(model, geometric.nn.GCN)
    np.testing.assert_allclose(call(reloaded(model), data).detach(), expected, atol=1e-5)


def test_a_replacement_keeps_its_defence_of_the_answers_in_its_file(data):
    model = defend(training([]), from_text("noisy_training+label_only"))(data)
    assert reloaded(model)(data).unique().tolist() == [0, 5]


def test_a_cache_does_not_keep_the_edges_of_the_training(data):
    def train(data):
        model = geometric.nn.GCN(61, 8, 2, 3, cached=True)
        call(model, data)
        return model

    model = defend(train, defences.DropEdges())(data)
    uncached = geometric.nn.GCN(61, 8, 2, 3)
    uncached.load_state_dict(model.state_dict())
    assert torch.equal(call(model, data), call(uncached, data))


def test_noisy_training_becomes_a_torch_module_with_the_logits_of_ours(data, monkeypatch):
    seen, kept, usual = [], [], training_functions._trained

    def trained(*given):
        kept.append((given[2], *usual(*given)))
        return kept[-1][1], dict(kept[-1][2])

    monkeypatch.setattr(training_functions, "_trained", trained)
    train = defend(training(seen), from_text("noisy_training:0.1:3:1"))
    model, other = reloaded(train(data)), train(data)
    graph, method, weights = kept[0]
    query = jgnnmi.splits.QueryGraph(graph.adjacency)
    ours = jgnnmi.methods.trained_model.TrainedModel(
        jgnnmi.methods.trained_model.Querier(graph), method, weights, None, ()
    )
    expected = jgnnmi.engine.targets.answer(ours, query).logits
    assert "scaling" in weights and not seen
    for found in (model(data), call(model, data), model(data.x.to_sparse(), data.edge_index, None)):
        np.testing.assert_allclose(found.detach(), expected, atol=1e-4)
    assert (expected.argmax(axis=1) == graph.labels)[~MEMBERS].mean() > 0.7
    assert not torch.equal(model.kernel, other.kernel)  # no seed redraws its noise


def test_the_training_gets_other_settings_edges_and_labels(data):
    seen, before = [], data.clone()
    model = defend(training(seen), from_text("early_stopping:3+drop_edges:0.5"))(data)
    ((given, epochs),) = seen
    assert epochs == 3 and 0.35 < given.num_edges / data.num_edges < 0.65
    assert isinstance(model, geometric.nn.GCN) and torch.equal(given.train_mask, data.train_mask)

    seen.clear()
    defend(training(seen), defences.Distillation(2), call=call)(data, epochs=7)
    first, second, student = (given for given, _ in seen)
    assert torch.equal(first.train_mask ^ second.train_mask, data.train_mask)
    assert not torch.equal(student.y[MEMBERS], data.y[MEMBERS]) and seen[0][1] == 7
    assert all(torch.equal(data[name], before[name]) for name in before.keys())  # noqa: SIM118


def test_what_would_be_served_without_its_defence_is_refused(data):
    train = training([])
    assert defend(train, None) is train
    for defence in (defences.Projection(), defences.OutputNoise()):
        with pytest.raises(InputError, match="has no form in torch"):
            defend(train, defence)
    with pytest.raises(InputError, match="weight_decay, a setting that this model lacks"):
        defend(train, defences.WeightDecay())(data)
    for around in (lambda m, d: m.forward(d.x, d.edge_index), lambda m, d: call(m, d).flip(1)):
        with pytest.raises(InputError, match="whose forward returns just the logits"):
            defend(train, defences.LabelOnly(), call=around)(data)
    with pytest.raises(InputError, match="gives a logit for each class"):
        defend(train, defences.LabelOnly(), call=lambda m, d: call(m, d).softmax(1))(data)
    data.train_mask = torch.stack([data.train_mask, ~data.train_mask], dim=1)
    with pytest.raises(InputError, match="several splits"):
        defend(train, defences.DropEdges())(data)


@pytest.mark.parametrize("text", ["drop_edges", "noisy_training:0.1:2", "projection:20"])
def test_a_function_of_arrays_gives_one_that_answers_about_any_graph(small, text):
    features, edges = dense(small.features), np.array(small.adjacency.nonzero())
    own = np.array(small.adjacency[MEMBERS][:, MEMBERS].nonzero())
    model = defend(ridge, from_text(text))(features[MEMBERS], own, small.labels[MEMBERS])
    assert (model(features, edges).argmax(axis=1) == small.labels)[~MEMBERS].mean() > 0.45
