"""`predict` on tables that differ from the training's, and within a budget."""

import dataclasses
import json
import shutil

import numpy as np
import pandas as pd
import pytest

import jgnnmi
from jgnnmi import InputError, PredictConfig, TableConfig
from jgnnmi.cli.main import main
from jgnnmi.results.matching import columns_digest, in_models_terms

pytestmark = pytest.mark.filterwarnings("ignore::jgnnmi.data.notes.LoadingWarning")

RNG = np.random.default_rng(0)
CLASSES = np.arange(200) % 2
NODES = pd.DataFrame(
    {
        "id": range(200),
        "label": np.array(["basic", "VIP"])[CLASSES],
        "age": CLASSES + RNG.normal(0, 0.3, 200),
        "debt": RNG.normal(0, 1, 200) - CLASSES,
        "city": RNG.choice(["Köln", "Oslo", "Paris"], 200),
    }
)
EDGES = pd.DataFrame({"source": range(198), "target": range(2, 200)})
QUICK = {"hidden": 8, "epochs": 30, "repeats": 1, "report": False, "accountant": "rdp"}


def load(nodes, edges=EDGES, **settings):
    return jgnnmi.load_tables(edges, nodes, config=TableConfig(**settings))


def saved(graph, out, **settings):
    results = jgnnmi.train(graph, jgnnmi.TrainConfig(**QUICK | settings), out=out)
    return [out / name for name in results.summary["saved_model"]]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    with pytest.warns(UserWarning, match="gcn without noise"):
        out = tmp_path_factory.mktemp("models")
        return saved(load(NODES), out, models="gcn,gap_edp", release=True, delta=1e-6)


@pytest.fixture
def private(models, tmp_path):
    shutil.copytree(models[1].parent, tmp_path / "models")
    return tmp_path / "models" / models[1].name


def predictions(graph, model, **settings):
    return jgnnmi.predict(graph, PredictConfig(model=model, **settings)).tables["predictions"]


def test_a_table_without_labels_in_another_order_gets_the_cached_classes_by_name(private, tmp_path):
    changed = NODES[["city", "debt", "id", "age"]].rename(columns=str.upper)
    changed.assign(CITY=changed["CITY"].str.upper()).to_csv(tmp_path / "nodes.csv", index=False)
    EDGES.to_csv(tmp_path / "edges.csv", index=False)
    tables = [f"--{name}={tmp_path}/{name}.csv" for name in ("nodes", "edges")]
    assert main(["predict", *tables, f"--model={private}", f"--out={tmp_path}/out"]) == 0
    results = jgnnmi.load_results(tmp_path / "out")
    assert results.summary["cached"].item()
    assert (results.tables["predictions"]["label"] == NODES["label"]).mean() > 0.8


@pytest.mark.filterwarnings("ignore:the model does not know")
def test_absent_and_new_categories_and_a_table_too_small_to_show_its_kinds(models):
    alone = predictions(load(NODES, EDGES[:0]), models[0]).filter(like="probability")
    few = NODES.drop_duplicates("city")[:2]
    served = predictions(load(few.drop(columns="label"), EDGES[:0], unlabelled=True), models[0])
    np.testing.assert_allclose(served.filter(like="probability"), alone.loc[few.index], atol=1e-6)
    new, empty = (NODES.assign(city=[city, *NODES["city"][1:]]) for city in ("Rome", ""))
    assert predictions(load(new), models[0]).equals(predictions(load(empty), models[0]))


def test_a_mismatch_is_refused_before_any_charge(private):
    file = private.with_name(f"{private.name}.PRIVATE.safetensors")
    before, renamed = file.read_bytes(), load(NODES.replace("Köln", "Cologne"))
    with pytest.raises(InputError, match="has city=Cologne and lacks city=Köln"):
        predictions(renamed, private)
    for column in ("debt", "city"):
        with pytest.raises(InputError, match=f"lacks the model's {column}"):
            predictions(load(NODES.drop(columns=column)), private)
    with pytest.raises(InputError, match="over the max_epsilon of 5; nothing was answered"):
        predictions(load(NODES, EDGES[1:]), private, max_epsilon=5)
    assert len(predictions(load(NODES), private, max_epsilon=4)) == 200
    assert file.read_bytes() == before
    with pytest.warns(UserWarning, match="Cologne"):
        config = PredictConfig(model=private, new_categories=True, max_epsilon=6.5)
        assert 5 < jgnnmi.predict(renamed, config).summary["epsilon_spent"].item() <= 6.5


def test_a_model_without_a_guarantee_is_over_any_budget(models):
    with pytest.raises(InputError, match="epsilon of inf"):
        predictions(load(NODES), models[0], max_epsilon=100)


@pytest.mark.filterwarnings("ignore:.*(not for release|guessing)")
def test_at_node_level_only_declared_names_are_shared(tmp_path):
    settings = {"models": "mlp_dp", "release": True, "delta": 1e-6}
    (inferred,) = saved(load(NODES), tmp_path / "inferred", **settings)
    assert not any(word in (inferred / "model.json").read_text() for word in ("Oslo", "VIP"))
    swapped = predictions(load(NODES.iloc[:, ::-1]), inferred)  # by the private file's names
    assert swapped.equals(predictions(load(NODES), inferred)) and "VIP" in set(swapped["label"])

    schema = {
        "classes": ["VIP", "basic"],
        "categories": {"city": ["Köln", "Paris", "Rome"]},
        "ranges": {"*": [-2, 2]},
    }
    (declared,) = saved(load(NODES, schema=schema), tmp_path / "declared", **settings)
    description = json.loads((declared / "model.json").read_text())
    assert description["statement"]["for_release"]
    assert description["feature_names"] == ["age", "debt", "city=Köln", "city=Paris", "city=Rome"]


@pytest.mark.parametrize("days", [2, 200])
def test_a_model_of_the_first_format_reads_dates_as_it_did(models, days):
    nodes = NODES.assign(
        day=pd.date_range("2024-01-01", periods=days).repeat(200 // days).astype(str)
    )
    then = load(nodes, **{"categorical_columns" if days == 2 else "ignore_columns": "day"})
    facts = {"features": then.features.shape[1], "columns": columns_digest(then)}
    model = dataclasses.replace(
        jgnnmi.load_model(models[0]), feature_names=None, format_version=1, **facts
    )
    assert "day" in load(nodes).feature_names
    assert in_models_terms(model, load(nodes), print).feature_names == then.feature_names
    with pytest.raises(InputError, match="other names, or another order"):
        in_models_terms(model, load(nodes.iloc[:, ::-1]), print)


def test_no_lost_column_passes_for_a_category_or_for_part_of_a_matrix(models):
    def matched(trained, given):
        names = trained.feature_names
        model = dataclasses.replace(jgnnmi.load_model(models[1]), feature_names=names)
        return in_models_terms(model, given, print)

    flags = NODES.assign(**{"age>=18": CLASSES, "age>=65": 1 - CLASSES})
    with pytest.raises(InputError, match="lacks the model's age>=65"):
        matched(load(flags), load(flags.drop(columns="age>=65")))
    narrow, wide = (jgnnmi.load_tables(EDGES, NODES, np.ones((200, width))) for width in (3, 7))
    with pytest.raises(InputError, match="reads 3 features without names"):
        matched(narrow, wide)


def test_a_budget_is_never_checked_against_a_new_ledger(private):
    with pytest.raises(
        InputError, match=r"max_epsilon needs the ledger, and .*typo does not exist"
    ):
        predictions(load(NODES), private, max_epsilon=9, private_file=private.parent / "typo")


def test_a_frame_that_changes_after_loading_changes_no_prediction(models):
    frame = NODES.iloc[:, ::-1].copy()
    graph = load(frame)
    frame["age"] = 0.0
    assert predictions(graph, models[0]).equals(predictions(load(NODES), models[0]))
