"""A model is for release only under a guarantee that is proved for the graph as it was given."""

import dataclasses
import json
import math
import warnings

import dp_accounting
import numpy as np
import pandas as pd
import pytest
from helpers import (
    LIGHT_GAP,
    dense,
    heeded,
    printed,
    quick_study,
    ring,
    write_tables,
)

import jgnnmi
from jgnnmi import InputError, PredictConfig, Schema, TableConfig, TrainConfig
from jgnnmi.cli.main import main
from jgnnmi.keys import ChaChaRng
from jgnnmi.privacy import guarantee, mechanisms
from jgnnmi.privacy.budget import RELEASE_DELTA
from jgnnmi.report.guarantee_findings import guarantee_finding

pytestmark = pytest.mark.filterwarnings("ignore:.*guessing")


QUICK = {"hidden": 4, "epochs": 3, "accountant": "rdp", "delta": 1e-5, "report": False}
FLAGS = [f"--{name}={value}" for name, value in QUICK.items()]
SCHEMA = {"classes": ["0", "1", "2", "3"], "categories": {"city": ["Oslo", "Lima", "Tromsø"]}}
SCHEMA["ranges"] = {"*": [0, 1]}


def release(graph, out, **settings):
    settings = QUICK | {"models": "mlp_dp", "release": True} | settings
    models = settings.pop("models")
    config = TrainConfig(models=models, **heeded(models or "gap_edp", **settings))
    return jgnnmi.train(graph, config, out=out)


def experiment(graph, out, **settings):
    return release(graph, out, **{"release": False, "repeats": 1} | settings)


def weights_of(out, cell):
    return (out / cell.saved_model / "weights.safetensors").read_bytes()


def description(out):
    """All of the first model.json but the hashes of its noisy weights."""
    file = min(out.glob("models/*/model.json"))
    return json.loads(file.read_text()) | {"sha256": None, "weights_sha256": None}


def test_one_nodes_city_or_class_shows_in_no_model_that_is_for_release(small, tmp_path, capsys):
    cities = np.resize(["Oslo", "Lima"], 199)
    neighbours = {
        "rare": {"city": ["Tromsø", *cities], "label": [3, *small.labels[1:]]},
        "unlisted": {"city": ["Bern", *cities], "label": [9, *small.labels[1:]]},
        "blanked": {"city": ["", *cities], "label": ["", *small.labels[1:]]},
    }
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    declared = []
    for name, nodes in neighbours.items():
        folder = tmp_path / name
        train = [
            "train",
            "--release",
            "--models=mlp_dp",
            *FLAGS,
            *write_tables(folder, small, nodes),
        ]
        assert main([*train, f"--out={folder / 'inferred'}"]) == 2
        assert not list(folder.glob("inferred/*"))
        told = " ".join(capsys.readouterr().err.split())
        assert "The classes were inferred from private rows; declare them in a schema" in told
        assert "Loading inferred the categories of city" in told
        assert (
            main([*train, f"--schema={tmp_path / 'schema.json'}", f"--out={folder / 'out'}"]) == 0
        )
        declared.append(description(folder / "out"))
    assert declared[0] == declared[1] == declared[2]
    assert (declared[0]["features"], declared[0]["settings"]["classes"]) == (63, 4)
    assert declared[0]["statement"]["for_release"] is declared[0]["statement"]["end_to_end"] is True
    assert (
        main(["train", f"--flagfile={folder / 'out/run.flags'}", f"--out={folder / 'again'}"]) == 0
    )
    assert description(folder / "again") == declared[0]


EDGE_PRIVATE = jgnnmi.methods.EdgePrivateGAP(encoder=False, hops=1)  # quick to compile


def test_whatever_else_is_inferred_is_named_and_can_be_declared(small, tmp_path):
    edges = pd.DataFrame(small.edges, columns=["source", "target"])
    nodes = pd.DataFrame({"id": range(200), "label": small.labels, "age": np.arange(200) % 2})
    words = {node: [node % 7] for node in range(200)}
    notes = nodes.assign(bio=[f"text {node}" for node in range(200)])
    prices = nodes.assign(price_index=[1.5] + [1] * 199)
    nodes.to_csv(tmp_path / "indexed.csv")
    nodes.to_csv(tmp_path / "bare.csv", index=False, header=False)
    arrays = jgnnmi.Graph(features=small.features, labels=small.labels, edges=small.edges)

    def tables(nodes, features=None, ignore_columns=None, label=None, **schema):
        declared = Schema(**{"classes": 3, "ranges": {"*": (0, 1)}} | schema)
        config = TableConfig(ignore_columns=ignore_columns, schema=declared, label_column=label)
        return jgnnmi.load_tables(edges, nodes, features, config)

    with pytest.warns(UserWarning, match="left out"):
        cases = [
            ("classes were inferred", arrays, dataclasses.replace(arrays, class_names="abcd")),
            ("indexed_features", tables(nodes, words), tables(nodes, words, indexed_features=9)),
            ("that bio is no feature", tables(notes), tables(notes, ignore_columns="bio")),
            (
                "that age is numeric",
                tables(nodes, ranges={}),
                tables(nodes, ranges={"Age": (0, 1)}),
            ),
            (
                "price_index is numeric",
                tables(prices),
                tables(prices, ignore_columns="price_index"),
            ),
            (
                "which column",
                tables(tmp_path / "bare.csv", label="2"),
                tables(tmp_path / "indexed.csv"),
            ),
        ]
    for at, (message, inferred, declared) in enumerate(cases):
        with pytest.raises(InputError, match=f"mlp_dp cannot be released.*{message}"):
            release(inferred, tmp_path / f"{at}", models=[EDGE_PRIVATE, "mlp_dp"])
        assert release(declared, tmp_path / f"declared {at}").summary["for_release"].all()
    assert description(tmp_path / "declared 0")["settings"]["classes"] == 4
    assert description(tmp_path / "declared 1")["features"] == 1 + 9


def test_a_model_does_not_tell_why_its_neighbour_in_the_folder_has_no_guarantee(small, tmp_path):
    texts = []
    for name, graph in {"within": ring(small), "over": small}.items():
        with warnings.catch_warnings(action="ignore"):
            results = experiment(graph, tmp_path / name, models="mlp_dp,sage_ndp", max_degree=2)
        file = tmp_path / name / results.summary["saved_model"][0] / "model.json"
        texts.append(json.loads(file.read_text()) | {"sha256": 0, "weights_sha256": 0})
        assert ("which is not proved" in guarantee_finding(results)) == (name == "over")
    assert texts[0] == texts[1]
    assert texts[0]["statement"]["end_to_end"]


def test_a_query_with_inferred_categories_is_refused(small, tmp_path):
    config = PredictConfig(model=tmp_path / release(small, tmp_path).summary["saved_model"][0])
    inferred = dataclasses.replace(small, inferred=("the categories of city",))
    assert jgnnmi.predict(small, config).summary["end_to_end"].item()
    with pytest.raises(InputError, match="would void the model's guarantee"):
        jgnnmi.predict(inferred, config)


def test_a_path_can_be_declared_but_not_filtered(small, tmp_path):
    arrays = {"node_features": dense(small.features), "node_labels": small.labels}
    np.savez(tmp_path / "own.npz", **arrays, edges=small.edges)
    graph = jgnnmi.load(tmp_path / "own.npz", schema={"classes": 3})
    assert release(graph, tmp_path / "whole").summary["for_release"].all()
    filtered = jgnnmi.load(tmp_path / "own.npz", min_class_size=2, schema={"classes": 3})
    for model in ("mlp_dp", "gap_edp"):
        with pytest.raises(InputError, match="dropped small classes and isolated nodes"):
            release(filtered, tmp_path / "filtered", models=model)


@pytest.mark.parametrize("model", ["gap_ndp", "sage_ndp"])
def test_a_graph_over_the_degree_bound_gets_no_claim(small, model, tmp_path):
    settings = {"models": model, "max_degree": 2}
    if model == "gap_ndp":
        settings |= {"degree_rule": "cut", **LIGHT_GAP}
    with pytest.raises(InputError, match=r"cannot be released.*over the degree bound of 2"):
        release(small, tmp_path / "over", **settings)
    with pytest.warns(UserWarning, match="no guarantee.*over the degree bound of 2"):
        over = experiment(small, tmp_path / "over", **settings)
    within = release(ring(small), tmp_path / "within", **settings)
    for name, results, holds in (("over", over, False), ("within", within, True)):
        statement = description(tmp_path / name)["statement"]
        for facts in (statement, results.summary.iloc[0], results.tables["guarantees"].iloc[0]):
            assert facts["for_release"] == facts["end_to_end"] == holds
        assert ("protects each node" in guarantee_finding(results)) == holds
    assert "seed" not in guarantee_finding(within)

    config = PredictConfig(model=tmp_path / "within" / within.summary["saved_model"][0])
    assert jgnnmi.predict(ring(small), config).summary["end_to_end"].item()
    with pytest.raises(InputError, match="would void the model's guarantee"):
        jgnnmi.predict(small, dataclasses.replace(config, bound_degree=True, max_epsilon=99))
    assert jgnnmi.predict(ring(small), config).summary["end_to_end"].item()


def test_a_study_and_links_say_what_is_end_to_end_and_what_all_cells_cost(small):
    settings = {"models": "gap_ndp,gap_edp", "max_degree": 2, "epsilons": (1, 2), **QUICK}
    settings |= LIGHT_GAP
    studied = quick_study(small, **settings, splits=1, samplers="random", attacks="loss")
    with pytest.warns(UserWarning, match="no guarantee for the graph as given"):
        config = jgnnmi.LinkConfig(**settings, repeats=1, attacks="posterior")
        linked = jgnnmi.infer_links(small, config)
    for results in (studied, linked):
        for table in (results.summary, results.tables["guarantees"]):
            assert table["end_to_end"].tolist() == (table["model"] == "gap_edp").tolist()
            assert (table["epsilon_joint"] > table["epsilon_spent"]).all()
        assert "protects each node" not in guarantee_finding(results)


def test_three_budgets_on_cora_cost_9_43_together(data_dir, tmp_path, capsys, undrawn):
    flags = ["--repeats=1", "--models=gap_ndp", "--epsilons=1,4,8", "--delta=1e-5", "--hidden=2"]
    assert main(["train", "--dataset=cora", *flags, f"--out={tmp_path}"]) == 0
    assert "have spent ε = 9.43" in printed(capsys)
    page = (tmp_path / "report.html").read_text()
    assert "have spent ε = 9.43" in page
    assert "protects each node" not in page
    table = pd.read_csv(tmp_path / "guarantees.csv")
    assert set(table["epsilon_joint"].round(2)) == {9.43}
    assert not (table["for_release"] | table["end_to_end"]).any()
    assert round(description(tmp_path)["statement"]["epsilon_joint"], 2) == 9.43


def test_the_joint_epsilon_is_the_composition_within_each_unit(small, tmp_path):
    settings = {"models": "gap_edp,sage_edp,mlp_dp,mlp", "accountant": "tight"}
    with pytest.warns(UserWarning, match="mlp has no guarantee"):
        summary = release(small, tmp_path / "out", epsilons=(1, 2), **settings).summary
    mu = math.sqrt(sum(2 * 2 / summary["noise_multiplier"][:2] ** 2))
    edges = dp_accounting.get_epsilon_gaussian(1 / mu, 1e-5) + 1 + 2
    joint = summary["epsilon_joint"].tolist()
    assert joint[:4] == pytest.approx([edges] * 4)
    assert 2 < joint[4] == joint[5] < 3
    assert joint[6] == math.inf

    config = PredictConfig(model=tmp_path / "out" / summary["saved_model"][2])
    assert jgnnmi.predict(small, config).summary["epsilon_joint"].item() == pytest.approx(edges)
    config = dataclasses.replace(config, max_epsilon=2)
    later = jgnnmi.predict(ring(small), config).summary["epsilon_joint"].item()
    assert later == pytest.approx(edges + 1)
    bare = experiment(small, None, models="gap_edp", epsilons=(1, "inf"))
    assert "no guarantee, since one has no noise" in guarantee_finding(bare)


@pytest.mark.parametrize(
    ("model", "module", "drawing"),
    [("sage_edp", mechanisms, "randomised_response"), ("sage_ndp", guarantee, "bound_senders")],
)
def test_a_release_and_its_queries_draw_noise_cuts_and_flips_from_chacha20(
    small, model, module, drawing, tmp_path, monkeypatch
):
    lengths, generators = [], []
    draw, change = jgnnmi.seeds.Secret.draw_key, getattr(module, drawing)
    monkeypatch.setattr(
        jgnnmi.seeds.Secret, "draw_key", lambda s: lengths.append(s.key_words) or draw(s)
    )
    monkeypatch.setattr(
        module, drawing, lambda rng, *given: generators.append(type(rng)) or change(rng, *given)
    )
    results = release(ring(small), tmp_path, models=model, max_degree=2)
    jgnnmi.load_model(tmp_path / results.summary["saved_model"][0]).query(ring(small))
    assert (set(lengths), generators) == ({8}, [ChaChaRng] * 2)


@pytest.mark.parametrize(
    ("settings", "is_secret"),
    [
        ({"models": "mlp_dp"}, True),
        ({"models": "sage_edp"}, True),
        ({"models": "gcn", "defences": "noisy_training"}, True),
        ({"models": "gcn", "defences": "drop_edges:0.5"}, True),
        ({"models": "gcn", "defences": "weight_decay:0.1"}, False),
    ],
)
def test_the_tables_repeat_from_the_seed_and_a_saved_models_noise_does_not(
    small, settings, is_secret, tmp_path
):
    first, again = (experiment(small, tmp_path / name, epochs=3, **settings) for name in "ab")
    pd.testing.assert_frame_equal(first.runs, again.runs)
    (cell,) = first.summary.itertuples()
    assert (weights_of(tmp_path / "a", cell) != weights_of(tmp_path / "b", cell)) == is_secret
    model = tmp_path / "a" / cell.saved_model
    (served,) = jgnnmi.predict(small, PredictConfig(model=model)).summary.itertuples()
    assert (served.epsilon_spent, served.for_release) == (cell.epsilon_spent, False)
    if cell.unit != "none":
        assert jgnnmi.load_model(model).guarantee.secret_noise
        assert description(tmp_path / "a")["statement"]["epsilon_joint"] == cell.epsilon_spent


@pytest.mark.parametrize("model", ["gap_ndp", "progap_ndp"])
def test_a_release_over_the_degree_bound_has_balanced_weights_by_default(small, model, tmp_path):
    release(small, tmp_path, models=model, max_degree=2, **LIGHT_GAP)
    saved = description(tmp_path)
    assert (saved["settings"]["degree_rule"], saved["statement"]["for_release"]) == (
        "balanced",
        True,
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"models": None}, "a release needs models"),
        ({"epsilons": (1, "inf")}, "An infinite epsilon adds no noise"),
        ({"delta": 0.005}, "one over the 200 protected units.*give a smaller delta"),
        ({"models": "gap_edp", "epsilons": 200}, "finite tails.*give a smaller epsilon"),
        ({"models": "gcn", "epsilons": 1}, "none of these models is private"),
        ({"split": "standard"}, "leave out --split=standard"),
        ({"samplers": "snowball"}, "snowball may read private data; give --samplers=random"),
        ({"samplers": "per_class", "train_fractions": 0.3}, "per_class may read private data"),
        ({"samplers": "snowball", "models": "gap_edp"}, "snowball may read private data"),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_release_without_a_guarantee_is_refused_before_training(
    small, settings, message, tmp_path
):
    graph = dataclasses.replace(small, parts=[np.arange(200) % 3 == part for part in range(3)])
    with pytest.raises(InputError, match=message):
        release(graph, tmp_path, **settings)
    assert not list(tmp_path.iterdir())


def test_a_model_without_privacy_takes_an_infinite_epsilon_and_no_other(small):
    assert experiment(small, None, models="mlp", epsilons="inf").summary["unit"].item() == "none"
    with pytest.raises(InputError, match="none of these models is private"):
        quick_study(small, models="gcn,mlp", epsilons=(1, "inf"))


def test_a_defended_model_is_released_without_a_claim(small, tmp_path):
    with pytest.warns(UserWarning, match="gcn has no guarantee"):
        release(small, tmp_path, models="gcn", defences="noisy_training", setting="inductive")
    assert description(tmp_path)["statement"]["for_release"] is False


@pytest.mark.parametrize("model", ["votes_edp", "sage_edp", "votes_ndp"])
def test_the_number_of_edges_shows_nowhere_in_a_released_model(small, model, tmp_path):
    pairs, found = np.argwhere(np.tri(200, k=-1)), []
    for count in (499, 500):
        graph = dataclasses.replace(small, edges=pairs[:count])
        release(graph, tmp_path / str(count), models=model, delta=None)
        found.append(description(tmp_path / str(count)))
    assert found[0] == found[1]
    assert found[0]["statement"]["delta"] == (0 if model == "sage_edp" else RELEASE_DELTA)


def test_by_import_only_a_seeded_training_reads_its_delta_off_the_graph(small):
    method, members = dataclasses.replace(EDGE_PRIVATE, classes=3), np.arange(200) < 150
    secret, seeded = (
        jgnnmi.methods.prepare_training(method, ring(small), members, seed=seed).guarantee
        for seed in (None, 0)
    )
    assert (secret.delta, seeded.delta) == (RELEASE_DELTA, 1e-3)


def test_the_default_delta_is_refused_where_the_graph_is_too_large_for_it(
    small, tmp_path, monkeypatch
):
    monkeypatch.setattr("jgnnmi.commands.train.RELEASE_DELTA", 1 / 200)
    with warnings.catch_warnings(action="ignore"), pytest.raises(InputError, match="smaller delta"):
        release(ring(small), tmp_path, models="gap_edp", delta=None)
