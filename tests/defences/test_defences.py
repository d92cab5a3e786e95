"""Each defence against a formula or a spy, and through study, audit, train and predict."""

import dataclasses
import json

import jax
import numpy as np
import pytest
import scipy.special
from helpers import dense, quick_study

import jgnnmi
from jgnnmi import InputError, defences, methods
from jgnnmi.defences import DEFENCES, defend
from jgnnmi.defences.protocol import answers, shown
from jgnnmi.defences.registry import as_text, from_text
from jgnnmi.privacy import Budget
from jgnnmi.seeds import seeded_rng
from jgnnmi.splits.holdout import holdout_split

CELL = {"samplers": "random", "edge_access": "all_edges", "attacks": "loss"}
LOGITS = np.random.default_rng(0).normal(0, 3, (50, 5)).astype(np.float32)
CHANCES = scipy.special.softmax(LOGITS.astype(float), axis=1)
MEMBERS = np.arange(200) % 2 == 0


def answered(text):
    return np.asarray(answers(from_text(text), LOGITS, jax.random.key(0)), float)


def served(text):
    return shown(from_text(text), answered(text))


def centroids(seen):
    """A training function that keeps what it was given."""

    def train(features, edges, labels):
        seen.append((features, edges, labels))
        means = np.stack([features[labels == each].mean(axis=0) for each in range(3)])
        return lambda features, edges: 10 * features @ means.T

    return train


def fit_function(graph, text):
    seen = []
    method = methods.FunctionMethod(centroids(seen), classes=3).for_graph(graph)
    defended = defend(method, from_text(text))
    defended.fit(methods.prepare_training(defended, graph, MEMBERS, seed=0).training)
    return seen


@pytest.mark.parametrize(
    ("typed", "text"),
    [
        (" Projection : 32 + LABEL_ONLY", "projection:32+label_only"),
        ("projection:64:1", "projection:64"),
        ("weight_decay=1e+2+none", "weight_decay:100"),
        ("early_stopping", "early_stopping:10"),
    ],
)
def test_a_defence_has_one_spelling(typed, text):
    assert jgnnmi.StudyConfig(defences=typed).defences == (text,)
    assert jgnnmi.StudyConfig(defences=from_text(text)).defences == (text,)
    assert as_text(defences.Projection(32) + defences.LabelOnly()) == "projection:32+label_only"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("projektion", "unknown defence"),
        ("top_k:0", "in top_k:0, k must be"),
        ("label_only:3", "takes no number"),
        ("dropout:1", "from 0 to below 1"),
        ({"none": "label_only"}, "the undefended model"),
        (np.argmax, "instance of Defence"),
    ],
)
def test_a_bad_defence_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        jgnnmi.StudyConfig(defences=given)


def test_answers_tell_what_is_served_and_no_more():
    assert (served("label_only") == np.eye(5)[LOGITS.argmax(axis=1)]).all()
    np.testing.assert_array_equal(served("rounding"), CHANCES.round(1))
    told = np.sort(CHANCES)[:, -2:-1] <= CHANCES
    np.testing.assert_allclose(served("top_k:2"), CHANCES * told, atol=1e-6)
    rest = (1 - (CHANCES * told).sum(axis=1, keepdims=True)) / 3
    np.testing.assert_allclose(
        np.exp(answered("top_k:2")), np.where(told, CHANCES, rest), atol=1e-6
    )
    np.testing.assert_allclose(served("top_k:9"), CHANCES, atol=1e-6)
    assert (answered("output_noise:2") - LOGITS).std() == pytest.approx(2, rel=0.15)


def test_dropped_edges_go_in_both_directions(small):
    ((_, edges, _),) = fit_function(small, "drop_edges:0.7")
    pairs = set(map(tuple, edges.T.tolist()))
    assert pairs == {pair[::-1] for pair in pairs}
    assert all(small.adjacency[pair] for pair in pairs)
    assert len(pairs) / small.adjacency.nnz == pytest.approx(0.3, abs=0.07)


def test_the_projection_is_on_the_top_singular_vectors(small):
    ((features, _, _),) = fit_function(small, "projection:2:1")
    looped = small.adjacency.toarray() + np.eye(200)
    scale = looped.sum(axis=1) ** -0.5
    rows = (scale[:, None] * looped * scale) @ dense(small.features)
    basis = np.linalg.svd(rows)[2][:2]
    np.testing.assert_allclose(features, rows @ basis.T @ basis, atol=2e-3)


def test_no_teacher_has_the_label_that_it_gives(small):
    *teachers, (features, _, taught) = fit_function(small, "distillation:3")
    hidden = np.array([(labels < 0) & MEMBERS for *_, labels in teachers])
    assert (hidden.sum(axis=0) == MEMBERS).all()
    assert (taught[~MEMBERS] == -1).all()
    for own, given in zip(hidden, teachers, strict=True):
        assert (taught[own] == centroids([])(*given)(features, None).argmax(axis=1)[own]).all()


def test_noisy_training_has_its_noise_and_clips_each_node(small):
    def kernel(noise, labels=small.labels):
        method = defend(
            methods.GCNMethod(classes=3), from_text(f"noisy_training:{noise}+early_stopping:1")
        )
        graph = dataclasses.replace(small, labels=labels)
        run = methods.prepare_training(method, graph, MEMBERS, seed=0).training
        rate = 0.1 * 0.2 / np.hypot(noise / 100, 0.002) / 100
        return np.asarray(jax.jit(method.fit)(run).weights["kernel"]) / rate

    changed = np.r_[(small.labels[0] + 1) % 3, small.labels[1:]]
    assert 1 < np.linalg.norm(kernel(1e3) - kernel(1e3, changed)) <= 2
    assert kernel(1e3).std() == pytest.approx(1e3, rel=0.15)


def test_label_smoothing_is_torchs():
    torch = pytest.importorskip("torch")
    from jgnnmi.training.losses import smoothed_loss

    labels = np.arange(50) % 5
    theirs = torch.nn.functional.cross_entropy(
        torch.tensor(LOGITS), torch.tensor(labels), label_smoothing=0.2, reduction="none"
    )
    np.testing.assert_allclose(smoothed_loss(0.2)(LOGITS, labels), theirs, rtol=1e-5)


@pytest.mark.filterwarnings("ignore:.*guessing")
def test_defences_are_an_axis_and_paired_with_the_settings_they_change(small, tmp_path):
    texts = ["none", "early_stopping:5", "distillation:4+drop_edges:0.1+projection:16+rounding:1"]
    results = quick_study(small, tmp_path, defences=texts, **CELL)
    assert "label_only was not run" in results.tables["untried"].to_csv()
    summary = jgnnmi.load_results(tmp_path).summary.set_index("defence")
    assert list(summary.index) == texts
    assert not summary["target_at_chance"].iloc[[0, 2]].any()
    assert summary["auc"]["none"] == quick_study(small, **CELL).summary["auc"].item()
    assert summary["auc"][texts[1]] == quick_study(small, epochs=5, **CELL).summary["auc"].item()


def test_shadows_are_trained_and_pooled_with_the_defence(small, tmp_path):
    distinct = []

    class Spy(jgnnmi.attacks.Attack):
        fewest_shadows = 2

        def prepare(self, knowledge):
            distinct.extend(len(np.unique(s.outputs.logits)) for s in knowledge.shadows)
            return lambda outputs: outputs.logits[:, 0]

    cell = CELL | {"attacks": Spy(), "shadows": 2, "shadow_dir": tmp_path}
    quick_study(small, defences="none,label_only", **cell)
    assert [count == 2 for count in distinct] == [False, False, True, True]
    assert len(list(tmp_path.iterdir())) == 4  # and the blind models'


@pytest.mark.parametrize("text", ["projection", "distillation", "drop_edges", "noisy_training"])
def test_no_defence_leaves_a_guarantee_that_it_would_break(small, text):
    with pytest.raises(InputError, match="no guarantee"):
        jgnnmi.train(small, jgnnmi.TrainConfig(models="mlp_dp", defences=text))


def test_a_private_models_guarantee_follows_its_changed_settings(small):
    def steps(method):
        prepared = methods.prepare_training(method, small, MEMBERS, budget=Budget(accountant="rdp"))
        return prepared.guarantee.mechanisms["classifier"].count

    method = methods.NodePrivateMLP(classes=3)
    assert steps(defend(method, from_text("early_stopping:30+top_k"))) == 3 * steps(method)


def test_a_function_lacks_settings(small):
    with pytest.raises(InputError, match="train cannot take early_stopping:10"):
        quick_study(small, models=centroids([]), defences="early_stopping", **CELL)


def test_predict_serves_the_saved_defence(small, tmp_path):
    config = jgnnmi.TrainConfig(
        models="gcn",
        hidden=8,
        epochs=30,
        repeats=1,
        report=False,
        defences="projection:8+label_only",
    )
    (row,) = jgnnmi.train(small, config, out=tmp_path).tables["models"].itertuples()
    folder = tmp_path / row.saved_model
    assert json.loads((folder / "model.json").read_text())["defence"] == row.defence
    table = jgnnmi.predict(small, jgnnmi.PredictConfig(model=folder)).tables["predictions"]
    assert (table.filter(like="probability") == np.eye(3)[table["prediction"]]).all(axis=None)
    tested = holdout_split(seeded_rng(0, "holdout"), small)[2]
    assert (table["prediction"] == small.labels)[tested].mean() == pytest.approx(row.test_acc)


@dataclasses.dataclass(frozen=True)
class Cooling(defences.Defence):
    temperature: float = 100.0

    def answer(self, logits, key):
        return logits / self.temperature


def test_an_own_defence_is_never_served_without_itself(small, tmp_path):
    config = jgnnmi.TrainConfig(
        models="gcn", hidden=8, epochs=30, repeats=1, report=False, defences=Cooling()
    )
    folder = tmp_path / jgnnmi.train(small, config, out=tmp_path).summary["saved_model"].item()
    with pytest.raises(InputError, match="own defence"):
        jgnnmi.load_model(folder)
    with pytest.raises(InputError, match="trained with the defence Cooling:100"):
        jgnnmi.load_model(folder, defend(methods.GCNMethod(), Cooling(1)))
    method = defend(methods.GCNMethod(), Cooling())
    table = jgnnmi.predict(small, jgnnmi.PredictConfig(model=folder), method=method).tables[
        "predictions"
    ]
    assert table["probability_0"].between(0.3, 0.37).all()


@pytest.mark.filterwarnings("ignore:.*(has no guarantee|guessing)")
def test_a_release_draws_a_defences_noise_from_no_seed(small, tmp_path, monkeypatch):
    split = holdout_split(np.random.default_rng(0), small)
    monkeypatch.setattr("jgnnmi.commands.train.holdout_split", lambda *_: split)

    def weights(name, release):
        config = jgnnmi.TrainConfig(
            models="gcn", defences="noisy_training", repeats=1, release=release, report=False
        )
        path = jgnnmi.train(small, config, out=tmp_path / name).summary["saved_model"].item()
        return jgnnmi.load_model(tmp_path / name / path).weights["kernel"]

    assert not np.allclose(weights("a", True), weights("b", True))
    assert not np.allclose(weights("c", False), weights("d", False))


@pytest.mark.filterwarnings("ignore:.*own terms")
def test_an_audit_wraps_the_users_model_and_training(small):
    seen = []
    train = centroids(seen)
    model = train(dense(small.features), None, np.where(MEMBERS, small.labels, -1))
    config = jgnnmi.AuditConfig(
        attacks="loss,lira",
        shadows=2,
        retrainings=0,
        setting="inductive",
        defences="none,label_only,projection:2",
    )
    summary = jgnnmi.audit(small, MEMBERS, model, config, train=train).summary
    rows = summary[summary["attack"] == "loss"].set_index("defence")
    right = rows.loc["none", ["train_acc", "test_acc"]]
    assert rows["auc"]["label_only"] == pytest.approx(0.5 + (right.iloc[0] - right.iloc[1]) / 2)
    ranks = [np.linalg.matrix_rank(features, 1e-4) for features, *_ in seen]
    assert ranks.count(2) == 3  # the model again, and two shadows
    with pytest.raises(InputError, match="changes the training"):
        jgnnmi.audit(small, MEMBERS, model, jgnnmi.AuditConfig(defences="projection"))


def test_every_defence_can_be_written_and_read():
    assert [from_text(as_text(each)) for each in DEFENCES.values()] == list(DEFENCES.values())
