"""A user's numeric columns train at any scale, and take no statistic that they must not."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import scipy.sparse
from helpers import NoisyCentroids, dense, heeded, quick_study

import jgnnmi
from jgnnmi import PredictConfig, TrainConfig
from jgnnmi._cpu.tiles import untiled
from jgnnmi.engine.scaler_choice import scaler_for
from jgnnmi.methods.feature_scaler import INFER, Scaler, scaled
from jgnnmi.nn.graphs import pad_features, shared_layout

RNG = np.random.default_rng(0)
COLUMNS = {
    "views": RNG.normal(700_000, 1000, 600),
    "income": RNG.lognormal(np.log(50_000), 1, 600),
    "year": RNG.integers(1990, 2025, 600),
    "debt": -RNG.pareto(0.3, 600) * (RNG.random(600) < 0.3),
}
STUDY = {"samplers": "random", "edge_access": "all_edges", "attacks": "loss", "epochs": 60}
TRAIN = {"repeats": 1, "report": False, "accountant": "rdp"}


@pytest.fixture(scope="module")
def graph():
    return jgnnmi.generate(jgnnmi.DemoConfig(nodes=600, classes=3, features=100))


def with_column(graph, column, **changes):
    return dataclasses.replace(graph, features=np.c_[dense(graph.features), column], **changes)


def scaling_of(features):
    return Scaler(np.full((features.shape[1], 2), np.nan), INFER)(features)


def saved_weights(graph, out, **settings):
    summary = jgnnmi.train(graph, TrainConfig(**TRAIN | settings), out=out).summary
    return safetensors.numpy.load_file(out / summary["saved_model"][0] / "weights.safetensors")


@pytest.mark.parametrize("name", [*COLUMNS, "all tiny", "all offset"])
def test_a_column_of_any_size_costs_no_accuracy_and_hides_no_leak(graph, name, optimised):
    features = {"all tiny": graph.features * 1e-6, "all offset": dense(graph.features) + 5000}
    if name in COLUMNS:
        changed = with_column(graph, COLUMNS[name])
    else:
        changed = dataclasses.replace(graph, features=features[name])
    given = dense(changed.features).copy()
    usual, found = (quick_study(g, **STUDY).summary.iloc[0] for g in (graph, changed))
    assert found["test_acc"] == pytest.approx(usual["test_acc"], abs=0.03)
    assert found["auc"] == pytest.approx(usual["auc"], abs=0.03)
    np.testing.assert_array_equal(dense(changed.features), given)


def test_without_scaling_the_failure_is_named(graph):
    with pytest.warns(UserWarning, match="no better than guessing"):
        quick_study(with_column(graph, COLUMNS["views"]), **STUDY, feature_scaling="off")


@pytest.mark.parametrize(("model", "kernels"), [("gcn", "on"), ("mlp_dp", "off")])
def test_a_saved_model_reapplies_its_own_scaling(graph, model, kernels, tmp_path):
    config = TrainConfig(
        **TRAIN, models=model, kernels=kernels, epsilons="inf", **heeded(model, batch_size=32)
    )
    changed = with_column(graph, COLUMNS["views"])
    (usual,) = jgnnmi.train(graph, config).summary.itertuples()
    (cell,) = jgnnmi.train(changed, config, out=tmp_path).summary.itertuples()
    assert cell.test_acc > usual.test_acc - 0.08

    def predicted(graph):
        config = PredictConfig(model=tmp_path / cell.saved_model, fresh=True)
        return jgnnmi.predict(graph, config).tables["predictions"]

    whole = predicted(changed)
    assert np.mean(whole["prediction"] == graph.labels) >= cell.test_acc
    if model == "mlp_dp":  # which reads no other node, so the others' statistics must not matter
        few = jgnnmi.Graph(features=changed.features[:5], labels=graph.labels[:5], edges=[])
        pd.testing.assert_frame_equal(predicted(few), whole[:5], atol=1e-4)


def test_inductive_training_takes_no_statistic_from_non_members(graph):
    members, seen = np.arange(600) < 300, []

    def keep(logits, labels, adjacency):
        seen.append(logits[members])
        return logits.max(axis=1)

    for others in (COLUMNS["views"], 1e6 * COLUMNS["income"]):
        changed = with_column(graph, np.where(members, COLUMNS["views"], others))
        quick_study(changed, given=[members], attacks=[keep], edge_access="no_graph")
    np.testing.assert_array_equal(*seen)


def test_a_node_level_release_takes_no_scale_from_private_rows(graph, tmp_path):
    settings = {"models": "mlp_dp", "release": True, "delta": 1e-5, "epochs": 1}
    with pytest.warns(UserWarning, match="takes no scale from private rows.*feature 100"):
        large = saved_weights(with_column(graph, COLUMNS["views"]), tmp_path / "large", **settings)
    plain = saved_weights(with_column(graph, np.zeros(600)), tmp_path / "plain", **settings)
    for weights in (large, plain):
        assert (set(weights["scaling/centre"]), set(weights["scaling/scale"])) == ({0}, {1})
    schema = {"classes": 3, "ranges": {100: (690_000, 710_000), "*": (-1, 2)}}
    declared = with_column(graph, COLUMNS["income"], schema=schema)
    weights = saved_weights(declared, tmp_path / "declared", **settings)
    assert weights["scaling/centre"][99:].tolist() == [0, 700_000]
    assert weights["scaling/scale"][99:].tolist() == [2, 10_000]


def test_a_node_level_experiment_that_infers_a_scale_is_not_end_to_end(graph):
    config = TrainConfig(**TRAIN, models=["mlp_dp", NoisyCentroids()], epochs=1)
    with pytest.warns(UserWarning, match="The scales of feature 100 were inferred"):
        results = jgnnmi.train(with_column(graph, COLUMNS["year"]), config)
    assert results.summary["end_to_end"].tolist() == [False, True]


def test_a_node_level_experiment_that_is_end_to_end_reads_no_scale(graph, tmp_path):
    declared = with_column(graph, COLUMNS["year"], schema={"classes": 3, "ranges": {100: (0, 3e3)}})
    features = np.c_[declared.features, np.zeros(600), np.linspace(0, 1, 600)]
    weights = saved_weights(
        dataclasses.replace(declared, features=features), tmp_path, models="mlp_dp", epochs=1
    )
    assert weights["scaling/scale"][100:].tolist() == [3e3, 0, 0]
    assert jgnnmi.load_results(tmp_path).summary["end_to_end"].all()


def test_named_sets_keep_the_papers_features(data_dir):
    pubmed = jgnnmi.load("pubmed")
    assert scaler_for(pubmed, TrainConfig()) is None
    assert scaler_for(pubmed, TrainConfig(feature_scaling="on"))(pubmed.features)


def test_ordinary_columns_are_left_as_they_are():
    rng = np.random.default_rng(0)
    ordinary = np.c_[rng.normal(size=600), rng.random(600), rng.poisson(1, 600), np.ones(600)]
    assert scaling_of(ordinary) is None
    mixed = np.c_[ordinary, COLUMNS["year"]]
    np.testing.assert_array_equal(scaled(mixed, scaling_of(mixed))[:, :4], ordinary)


def test_scaling_keeps_zeros_and_order_in_every_layout(graph):
    missing_years = COLUMNS["year"] * (np.arange(600) % 4 > 0)
    extremes = np.resize([3e38, -3e38, 1e-30, 1], 600)
    features = np.c_[*COLUMNS.values(), missing_years, extremes, np.zeros((600, 40))].astype("f4")
    sparse = scipy.sparse.csr_array(features)
    scaling = scaling_of(features)
    np.testing.assert_array_equal(scaling_of(sparse)["scale"], scaling["scale"])
    expected = scaled(features, scaling)
    assert np.abs(expected).max() < 6
    assert not expected[features == 0].any()
    in_order = np.take_along_axis(expected, features.argsort(axis=0), axis=0)[:, :4]
    assert (np.diff(in_order, axis=0) >= 0).all()
    assert np.median(expected[missing_years > 0, 4]) > 0.5  # and so apart from the zeros

    with jgnnmi.use_kernels("on"):
        tiles = scaled(pad_features(sparse, shared_layout([(sparse, graph.adjacency)])), scaling)
    turned = dataclasses.replace(tiles, tiles=tiles.transposed, transposed=tiles.tiles)
    for found in (scaled(sparse, scaling), untiled(tiles), untiled(turned).T):
        np.testing.assert_allclose(found.toarray()[:600], expected, atol=1e-5)


def test_scaled_shadows_are_not_taken_for_unscaled_ones(graph, tmp_path):
    for feature_scaling in ("off", "auto", "on"):
        settings = {"shadows": 2, "shadow_dir": tmp_path, "feature_scaling": feature_scaling}
        quick_study(
            with_column(graph, COLUMNS["year"]), **STUDY | {"epochs": 3}, **settings, splits=1
        )
    assert len(list(tmp_path.iterdir())) == 2 * 2  # shadows and blind models


def test_the_control_of_links_is_not_drowned_by_one_column(graph):
    config = jgnnmi.LinkConfig(attacks="posterior", repeats=1, epochs=3, hidden=4)
    usual, found = (
        jgnnmi.infer_links(g, config).summary.set_index("attack")["auc"]["features"]
        for g in (graph, with_column(graph, COLUMNS["income"]))
    )
    assert found == pytest.approx(usual, abs=0.02)


def test_a_named_set_stays_unscaled_until_its_features_change(data_dir):
    def is_scaled(**changes):
        return scaler_for(dataclasses.replace(cora, **changes), jgnnmi.StudyConfig()) is not None

    cora = jgnnmi.load("cora", data_dir)
    for same in (
        {"name": "cora"},
        {"edges": cora.edges[:9]},
        {"features": cora.features.toarray()},
    ):
        assert not is_scaled(**same)
    assert is_scaled(features=1000 * cora.features)
