"""A user's method: its guarantee, the guards around it, its settings, and its saved form."""

import ast
import dataclasses
import importlib
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import optax
import pandas as pd
import pytest
import scipy.special
from helpers import quick_study

import jgnnmi
from jgnnmi import InputError, TrainConfig, VerifyConfig
from jgnnmi.methods import (
    EdgePrivateGAP,
    Fitted,
    FlaxMethod,
    GCNMethod,
    Method,
    NodePrivateGAP,
    prepare_query,
    prepare_training,
)
from jgnnmi.privacy import Budget, NoisySum, PoissonSgd
from jgnnmi.training import PrivateRun

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "own_private_method.py"
Smoothing = runpy.run_path(str(EXAMPLE))["Smoothing"]
ONE_VIEW = {"samplers": "random", "edge_access": "all_edges", "attacks": "loss"}


def train(graph, out=None, **settings):
    return jgnnmi.train(graph, TrainConfig(**{"repeats": 1, "report": False} | settings), out=out)


def faults(method, checks):
    runs = jgnnmi.verify(
        VerifyConfig(models=method, checks=checks, trials=500, accountant="rdp")
    ).runs
    return [fault for fault in runs["fault"] if fault]


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.stem)
def test_examples_are_short_and_import_only_public_names(example):
    assert len(example.read_text().splitlines()) <= 72
    for node in ast.walk(ast.parse(example.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("jgnnmi"):
            assert node.module.count(".") <= 1
            assert {n.name for n in node.names} <= set(importlib.import_module(node.module).__all__)


def test_one_file_and_one_registry_line_give_a_method_a_swept_flag(tmp_path):
    package = shutil.copytree(ROOT / "jgnnmi", tmp_path / "jgnnmi")
    source = EXAMPLE.read_text().partition("\ndef show")[0]
    inside = source.replace("from jgnnmi.methods import", "from jgnnmi.methods.protocol import")
    (package / "methods" / "smoothing.py").write_text(inside)
    registry = package / "methods" / "registry.py"
    text = registry.read_text().replace(
        '        "gcn":', '        "smoothing": Smoothing(),\n        "gcn":'
    )
    registry.write_text(
        text.replace("\nfrom jgnnmi", "\nfrom .smoothing import Smoothing\nfrom jgnnmi", 1)
    )

    flags = [
        "--models=smoothing",
        "--rounds=1,2",
        "--repeats=1",
        "--epochs=5",
        "--noreport",
        "--out=out",
    ]
    command = [sys.executable, "-m", "jgnnmi", "train", *flags]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    summary = jgnnmi.load_results(tmp_path / "out").summary
    assert summary["rounds"].tolist() == [1, 2]
    assert summary["noise_multiplier"][1] == pytest.approx(2**0.5 * summary["noise_multiplier"][0])


def test_it_gets_a_ledger_and_opens_as_weights_beside_its_class(small, tmp_path):
    summary = train(
        small, tmp_path, models=Smoothing(rounds=2, epochs=5), release=True, delta=1e-5
    ).summary
    folder = tmp_path / summary["saved_model"].item()
    assert summary["for_release"].item()
    for given, message in ((None, "give it as method"), (Uncached(), "another method")):
        with pytest.raises(InputError, match=message):
            jgnnmi.load_model(folder, given)
    assert jgnnmi.load_model(folder, Smoothing()).method == Smoothing(classes=3, rounds=2, epochs=5)
    spent = [
        jgnnmi.predict(small, jgnnmi.PredictConfig(model=folder, **budget), method=Smoothing())
        .summary["releases"]
        .item()
        for budget in ({}, {"max_epsilon": 99})
    ]
    assert spent == [1, 2]


def test_a_saved_model_by_import_gives_what_predict_does_on_scaled_features(small, tmp_path):
    graph = dataclasses.replace(small, features=small.features * 1e4)
    folder = (
        tmp_path
        / train(graph, tmp_path, models={"../a b": GCNMethod(epochs=5)})
        .summary["saved_model"]
        .item()
    )
    assert folder.parent == tmp_path / "models"
    saved = jgnnmi.load_model(folder)
    logits = saved.method.predict(saved.weights, saved.query(graph))[: graph.num_nodes]
    predicted = jgnnmi.predict(graph, jgnnmi.PredictConfig(model=folder)).tables["predictions"]
    assert saved.scaling is not None
    np.testing.assert_allclose(
        scipy.special.softmax(logits, 1), predicted.filter(like="probability"), atol=1e-5
    )


def test_a_studys_saved_target_and_members_give_its_accuracy(small, tmp_path):
    results = quick_study(small, tmp_path, **ONE_VIEW, save_models=True, weight_decay=(0, 0.1))
    members = results.tables["members"].groupby("split")["node"]
    runs = results.runs.drop_duplicates(["weight_decay", "split"]).merge(results.tables["models"])
    assert len(set(runs["saved_model"])) == 4
    for run in runs.itertuples():
        saved = jgnnmi.load_model(tmp_path / run.saved_model)
        right = (
            saved.method.predict(saved.weights, saved.query(small)).argmax(1)[:-1] == small.labels
        )
        assert saved.method.weight_decay == run.weight_decay
        assert right[members.get_group(run.split).to_numpy(int)].mean() == pytest.approx(
            run.train_acc
        )
    with pytest.raises(InputError, match="save_models needs"):
        quick_study(small, save_models=True)


class Uncached(Smoothing):
    def predict(self, weights, query, cache=None):
        return self.smoothed(weights, query)


class Spendthrift(Smoothing):
    def guarantee(self, budget, sizes):
        return super().guarantee(Budget(100), sizes)


class SelfCertified(Smoothing):
    def guarantee(self, budget, sizes):
        return dataclasses.replace(super().guarantee(budget, sizes), secret_noise=True)


class Undeclared(Smoothing):
    depth: int = 3


class Misshapen(Smoothing):
    def predict(self, weights, query, cache=None):
        return cache[:, :2]


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (Uncached, "return what it gave as the cache"),
        (Spendthrift, "does not keep to its budget"),
        (SelfCertified, "may not set secret_noise"),
        (Undeclared, "with depth as fields"),
        (Misshapen, "logits of shape"),
    ],
)
def test_a_method_that_would_misstate_its_epsilon_or_its_results_is_refused(small, kind, message):
    with pytest.raises(InputError, match=message):
        train(small, models=kind(epochs=2), epsilons=4)


class Peeking(Smoothing):
    def smoothed(self, weights, inputs):
        graph = inputs.graph
        degrees = jax.numpy.bincount(graph.receivers, length=len(graph.nodes))
        return super().smoothed(weights, inputs).at[:, 0].add(0.01 * degrees)


class Twice(Smoothing):
    def smoothed(self, weights, inputs):
        once, keys = super().smoothed, jax.random.split(inputs.secret_key)
        return sum(once(weights, inputs._replace(secret_key=key)) for key in keys)


class Dropping(nn.Module):
    classes: int

    @nn.compact
    def __call__(self, rows, training=False):
        return nn.Dense(self.classes)(
            nn.Dropout(0.5, deterministic=not training)(nn.Dense(8)(rows))
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class OwnSgd(Method):
    centred: bool = False

    def guarantee(self, budget, sizes):
        steps = PoissonSgd(count=5, population=sizes.train_nodes, batch_size=8, clip_norm=1)
        return budget.spend("node", sizes, steps=steps)

    def fit(self, run):
        rows, nodes = run.graph.nodes, run.train.nodes
        inputs = rows[nodes], run.train.labels[nodes], run.mechanisms["steps"]
        weights = PrivateRun(Dropping(self.classes))(run.init_key, run.secret_key, *inputs)
        return Fitted({"net": weights, "centre": rows.mean(axis=0) * self.centred})

    def predict(self, weights, query, cache=None):
        return Dropping(self.classes).apply(weights["net"], query.graph.nodes - weights["centre"])


def test_verify_catches_a_read_past_the_mechanisms_and_a_second_run_of_one():
    assert faults([Smoothing(epochs=2), OwnSgd()], "keys,bypass") == []
    assert faults([Peeking(), OwnSgd(centred=True)], "bypass") == [
        f"{unit} reaches fit without passing through a mechanism" for unit in ("an edge", "a node")
    ]
    assert faults(Twice(), "keys") == ["fit runs a mechanism more often than is accounted"]


def test_inputs_by_import_are_bounded_secret_and_honest_about_gaps(small):
    method, members = NodePrivateGAP(classes=3, max_degree=2), np.arange(200) < 150
    run, query, guarantee = prepare_training(method, small, members)
    assert np.bincount(run.graph.senders[: run.graph.n_edge[0]]).max() == 2
    assert (np.asarray(run.train.labels)[150:] == -1).all() and not query.mechanisms
    assert jax.random.key_data(run.secret_key).nbytes == 32
    assert guarantee.secret_noise and not guarantee.for_release
    assert "over the degree bound" in guarantee.gaps[0]
    with pytest.raises(InputError, match="over the degree bound"):
        prepare_query(method, small, dataclasses.replace(guarantee, gaps=()))
    with pytest.raises(InputError, match="classes=3"):
        prepare_training(GCNMethod(), small, members)

    edge_level = EdgePrivateGAP(classes=3)
    assert prepare_training(edge_level, small, members).guarantee.for_release
    seeded = [
        prepare_training(edge_level, small, members, budget=Budget(e), seed=1) for e in (1, 1, 2)
    ]
    keys = [jax.random.key_data(each.training.secret_key).tolist() for each in seeded]
    assert keys[0] == keys[1] != keys[2] and not seeded[0].guarantee.for_release


def test_a_training_function_sees_the_members_alone_and_gets_intervals(small):
    calls = []

    def memorise(features, edges, labels, seed):
        calls.append((len(features), seed))
        assert edges.shape[0] == 2 and edges.max() < len(features) == len(labels)
        known = {row.tobytes(): label for row, label in zip(features, labels, strict=True)}
        return lambda rows, _: np.array(
            [5.0 * (np.arange(3) == known.get(r.tobytes())) for r in rows]
        )

    settings = {"hidden": None, "epochs": None, "splits": 3, **ONE_VIEW}
    (cell,) = quick_study(small, models=memorise, **settings).summary.itertuples()
    assert (cell.model, cell.train_acc) == ("memorise", 1) and cell.auc_low > 0.95
    assert [nodes for nodes, _ in calls] == [100] * 3 and len(set(calls)) == 3


class Normalised(nn.Module):
    @nn.compact
    def __call__(self, graph, training=False):
        return nn.Dense(3)(nn.BatchNorm(not training, momentum=0.5)(graph.nodes))


def test_state_is_saved_and_an_optimiser_takes_the_place_of_two_settings(small, tmp_path):
    method = FlaxMethod(Normalised(), optimizer=optax.sgd(0.1), epochs=20)
    assert not {"learning_rate", "weight_decay"} & set(method.settings())
    summary = train(small, tmp_path, models=method).summary
    saved = jgnnmi.load_model(tmp_path / summary["saved_model"].item(), method)
    mean = saved.weights["batch_stats"]["BatchNorm_0"]["mean"]
    np.testing.assert_allclose(mean, small.features.sum(axis=0) / 201, atol=1e-4)


def test_a_setting_with_a_columns_name_gets_a_column_of_its_own(small):
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Shifted(Smoothing):
        delta: float = 0.0

    models = [Shifted(epochs=1, delta=delta) for delta in (1, 2)]
    summary = train(small, models=models, delta=1e-5).summary
    expected = pd.DataFrame({"delta": 1e-5, "model_delta": [1.0, 2.0]})
    pd.testing.assert_frame_equal(summary[list(expected)], expected)


class StoredSums(Method):
    def guarantee(self, budget, sizes):
        return budget.spend("node", sizes, 4, sums=NoisySum(count=1))

    def fit(self, run):
        sums = run.mechanisms["sums"](run.secret_key, run.graph.nodes, run.graph)
        return Fitted({"mean": sums[1].mean(axis=0)})

    def predict(self, weights, query, cache=None):
        return jax.numpy.zeros((len(query.graph.nodes), self.classes))


def test_verify_catches_a_nodes_own_sum_in_the_weights():
    assert faults(StoredSums(), "bypass") == [
        "a node's own noisy sum reaches the weights without passing through DP-SGD"
    ]


def test_a_query_gets_only_the_mechanisms_that_it_is_charged_for(small):
    method = NodePrivateGAP(classes=3)
    guarantee = prepare_training(method, small, np.arange(200) < 150).guarantee
    assert list(prepare_query(method, small, guarantee).mechanisms) == ["aggregation"]


def test_by_import_a_node_level_model_has_every_declared_class(small):
    graph = dataclasses.replace(small, class_names=["a", "b", "c", "absent"])
    with pytest.raises(InputError, match="classes=4"):
        prepare_training(OwnSgd(classes=3), graph, np.arange(200) < 150)


def test_a_method_keeps_its_own_gaps_and_cannot_call_a_seed_secret(small):
    class Doubting(Smoothing):
        def guarantee(self, budget, sizes):
            return dataclasses.replace(super().guarantee(budget, sizes), gaps=("Mine.",))

    members = np.arange(200) < 150
    assert prepare_training(Doubting(classes=3), small, members).guarantee.gaps == ("Mine.",)
    assert not prepare_training(SelfCertified(classes=3), small, members, seed=0)[2].for_release
