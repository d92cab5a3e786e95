"""`predict` on tables that differ from the training's, within a budget, and for whom."""

import dataclasses
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import (
    LIGHT_GAP,
    printed,
    private_file,
)

import jgnnmi
from jgnnmi import InputError, PredictConfig, TableConfig
from jgnnmi.cli.main import main
from jgnnmi.results.column_match import columns_digest, in_models_terms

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
RELEASE = {"release": True, "delta": 1e-6}
SCHEMA = {
    "classes": ["VIP", "basic"],
    "categories": {"city": ["Köln", "Oslo", "Paris"]},
    "ranges": {"*": [-2, 2]},
}


def load(nodes, edges=EDGES, **settings):
    return jgnnmi.load_tables(edges, nodes, config=TableConfig(**settings))


def saved(graph, out, **settings):
    results = jgnnmi.train(graph, jgnnmi.TrainConfig(**QUICK | settings), out=out)
    return [out / name for name in results.summary["saved_model"]]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    plain, private = (tmp_path_factory.mktemp(name) for name in ("plain", "private"))
    return [
        *saved(load(NODES), plain, models="gcn"),
        *saved(load(NODES), private, models="gap_edp", **RELEASE),
    ]


@pytest.fixture
def private(models, tmp_path):
    shutil.copytree(models[1].parent, tmp_path / "models")
    return tmp_path / "models" / models[1].name


def predictions(graph, model, **settings):
    return jgnnmi.predict(graph, PredictConfig(model=model, **settings)).tables["predictions"]


def summary(graph, model, **settings):
    return jgnnmi.predict(graph, PredictConfig(model=model, **settings)).summary.iloc[0]


def table_flags(folder, nodes, edges=EDGES, **options):
    folder.mkdir()
    nodes.to_csv(folder / "nodes.csv", index=False, **options)
    edges.to_csv(folder / "edges.csv", index=False)
    return [f"--{name}={folder}/{name}.csv" for name in ("nodes", "edges")]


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
    with pytest.raises(InputError, match="has city=Cologne and lacks city=Köln"):
        predictions(load(NODES.replace("Köln", "Cologne")), models[0])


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
    assert len(predictions(load(NODES), private, max_epsilon=4, reuse=True)) == 200
    assert file.read_bytes() == before
    with pytest.warns(UserWarning, match="Cologne"):
        config = PredictConfig(model=private, new_categories=True, max_epsilon=6.5)
        assert 5 < jgnnmi.predict(renamed, config).summary["epsilon_spent"].item() <= 6.5


def test_a_model_without_a_guarantee_is_over_any_budget(models):
    with pytest.raises(InputError, match="epsilon of inf"):
        predictions(load(NODES), models[0], max_epsilon=100)


@pytest.mark.filterwarnings("ignore:.*(not for release|guessing)")
def test_at_node_level_only_declared_names_are_shared(tmp_path):
    (inferred,) = saved(load(NODES), tmp_path / "inferred", models="mlp_dp")
    assert not any(word in (inferred / "model.json").read_text() for word in ("Oslo", "VIP"))
    swapped = predictions(load(NODES.iloc[:, ::-1]), inferred)  # by the private file's names
    assert swapped.equals(predictions(load(NODES), inferred)) and "VIP" in set(swapped["label"])
    with pytest.raises(InputError, match="names of this model's features are in its private file"):
        predictions(load(NODES.iloc[:, ::-1]), shutil.copytree(inferred, tmp_path / "alone"))

    schema = {
        "classes": ["VIP", "basic"],
        "categories": {"city": ["Köln", "Paris", "Rome"]},
        "ranges": {"*": [-2, 2]},
    }
    (declared,) = saved(
        load(NODES, schema=schema), tmp_path / "declared", models="mlp_dp", **RELEASE
    )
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


def test_a_frame_that_changes_after_loading_changes_no_prediction(models):
    frame = NODES.iloc[:, ::-1].copy()
    graph = load(frame)
    frame["age"] = 0.0
    assert predictions(graph, models[0]).equals(predictions(load(NODES), models[0]))


@pytest.mark.parametrize(
    ("nodes", "edges", "settings"),
    [(NODES, EDGES[1:], {}), (NODES.assign(age=0.5), EDGES, {}), (NODES, EDGES, {"fresh": True})],
    ids=["an edge less", "other features", "fresh"],
)
def test_nothing_is_spent_until_a_total_is_stated(private, nodes, edges, settings):
    before = private_file(private).read_bytes()
    with pytest.raises(InputError, match=r"from 4\.000 to 5\.\d+; nothing .* Give max_epsilon"):
        summary(load(nodes, edges), private, **settings)
    assert private_file(private).read_bytes() == before
    assert summary(load(nodes, edges), private, max_epsilon=6, **settings)["releases"] == 2


@pytest.mark.parametrize("loss", ["copied", "deleted", "mistyped"])
def test_a_ledger_begins_anew_only_when_asked(private, tmp_path, loss):
    model, settings = private, {"max_epsilon": 20}
    if loss == "copied":
        model = shutil.copytree(private, tmp_path / "copy")
    elif loss == "deleted":
        private_file(private).unlink()
    else:
        settings["private_file"] = tmp_path / "typo"
    before = set(tmp_path.rglob("*"))
    with pytest.raises(InputError, match=r"does not exist.*new_ledger"):
        summary(load(NODES), model, **settings)
    assert set(tmp_path.rglob("*")) == before
    assert summary(load(NODES), model, new_ledger=True, **settings)["releases"] == 2
    with pytest.raises(InputError, match="exists and is never begun anew"):
        summary(load(NODES), model, new_ledger=True, **settings)
    assert summary(load(NODES), model, **settings)["releases"] == 3


def test_under_a_budget_an_unchanged_graph_is_answered_like_a_changed_one(private):
    def served(graph, **settings):
        results = jgnnmi.predict(graph, PredictConfig(model=private, **settings))
        row = results.summary.iloc[0]
        return results.tables["predictions"]["probability_0"], row["cached"], row["releases"]

    graphs = [load(NODES), load(NODES), load(NODES, EDGES[1:]), load(NODES, EDGES[1:])]
    answers, cached, releases = zip(*(served(g, max_epsilon=10) for g in graphs), strict=True)
    assert (cached, releases) == ((False,) * 4, (2, 3, 4, 5))
    assert (answers[0] != answers[1]).mean() > 0.9
    assert (answers[2] != answers[3]).mean() > 0.9
    for graph in (graphs[0], load(NODES, EDGES[2:])):  # nor does a spent budget tell them apart
        with pytest.raises(InputError, match="over the max_epsilon of 10"):
            served(graph, max_epsilon=10)
    again, *facts = served(graphs[0], max_epsilon=10, reuse=True)
    assert again.equals(answers[1])
    assert facts == [True, 5]
    with pytest.raises(InputError, match="fresh or reuse"):
        PredictConfig(model=private, fresh=True, reuse=True)


@pytest.fixture(scope="module")
def node_private(tmp_path_factory):
    """By name. The schema's file is gone, since a model must keep its content."""
    folder = tmp_path_factory.mktemp("node_private")
    (schema := folder / "schema.json").write_text(json.dumps(SCHEMA))
    settings = {"degree_rule": "cut", "max_degree": 2, **LIGHT_GAP, **RELEASE}
    found = saved(load(NODES, schema=schema), folder / "out", models="mlp_dp,gap_ndp", **settings)
    schema.unlink()
    return dict(zip(("mlp_dp", "gap_ndp"), found, strict=True))


@pytest.fixture
def gap_ndp(node_private, tmp_path):
    shutil.copytree(node_private["gap_ndp"].parent, tmp_path / "models")
    return tmp_path / "models" / node_private["gap_ndp"].name


@pytest.mark.parametrize(
    ("name", "audience", "said"),
    [
        ("mlp_dp", "own_node", "each row may go only to its own node"),
        ("gap_ndp", "own_node", "each row may go only to its own node"),
        ("gap_edp", "public", "is for release, as far as the edges go"),
        ("gcn", "owner", "the model is not for release, so neither are its answers"),
    ],
)
def test_predictions_say_who_may_see_them(
    models, node_private, name, audience, said, tmp_path, capsys, undrawn
):
    model = {"gcn": models[0], "gap_edp": models[1], **node_private}[name]
    flags = [*table_flags(tmp_path / "in", NODES), f"--model={model}", f"--out={tmp_path}/out"]
    assert main(["predict", *flags]) == 0
    assert said in printed(capsys)
    assert said in (tmp_path / "out" / "report.html").read_text()
    tables = jgnnmi.load_results(tmp_path / "out").tables
    for table in (tables[each] for each in ("summary", "guarantees") if each in tables):
        assert set(table["audience"]) == {audience}
        assert set(table["for_release"]) == {audience == "public"}


def test_a_model_remembers_its_schema(gap_ndp, node_private, tmp_path):
    few = NODES.drop(columns="label").replace("Oslo", "Paris")
    flags = [*table_flags(tmp_path / "in", few, EDGES[1:]), "--noreport", "--max_epsilon=20"]
    assert main(["predict", *flags, f"--model={gap_ndp}", f"--out={tmp_path}/out"]) == 0
    row = jgnnmi.load_results(tmp_path / "out").summary.iloc[0]
    assert (row["releases"], row["end_to_end"]) == (2, True)
    assert summary(load(NODES, EDGES[2:]), gap_ndp, max_epsilon=20)["end_to_end"]
    shared = shutil.copytree(node_private["mlp_dp"], tmp_path / "shared")
    assert summary(load(NODES), shared)["end_to_end"]


def test_a_query_that_would_void_the_guarantee_is_refused_before_any_charge(gap_ndp, node_private):
    before = private_file(gap_ndp).read_bytes()
    star = pd.DataFrame({"source": 0, "target": range(1, 200)})
    changed = load(NODES, EDGES[1:], schema=SCHEMA)
    undeclared = dataclasses.replace(changed, inferred=("the categories of plan",))
    for model, graph, cause in [
        (gap_ndp, undeclared, "the categories of plan"),
        (gap_ndp, load(NODES, star), "over the degree bound of 2"),
        (node_private["mlp_dp"], undeclared, "the categories of plan"),
    ]:
        with pytest.raises(InputError, match=f"would void the model's guarantee.*{cause}"):
            summary(graph, model, max_epsilon=50, bound_degree=True)
    assert private_file(gap_ndp).read_bytes() == before


DAYS = pd.Series(pd.to_datetime("2024-01-01") + pd.to_timedelta(200 * CLASSES + 7, "D"))
DAYS += pd.to_timedelta(np.arange(200) % 23, "D")


@pytest.mark.parametrize(
    ("nodes", "options"),
    [
        (NODES.assign(day=DAYS.dt.strftime("%Y%m%d")), {"date_order": "ymd"}),
        (
            NODES.assign(day=DAYS.dt.strftime("%m/01/%Y")).rename(columns={"label": "plan"}),
            {"date_order": "mdy", "label_column": "plan", "encoding": "cp1252"},
        ),
        (
            NODES.assign(fold=["train", "test"] * 100, note=0.5).rename(columns={"id": "key"}),
            {"split_column": "fold", "ignore_columns": "note", "id_column": "key"},
        ),
    ],
    ids=["digits as dates", "labels and encoding", "columns that are no features"],
)
def test_a_model_remembers_the_options_that_read_its_tables(nodes, options, tmp_path):
    encoding = options.get("encoding")
    tables = table_flags(tmp_path / "in", nodes, encoding=encoding)
    graph = load(tmp_path / "in" / "nodes.csv", **options)
    (model,) = saved(graph, tmp_path / "trained", models="gcn")
    expected = predictions(graph, model)
    bare = nodes.drop(columns=["label", "plan", "fold", "note"], errors="ignore")
    for name, flags in {
        "same": tables,
        "bare": table_flags(tmp_path / "bare_in", bare, encoding=encoding),
    }.items():
        out = tmp_path / name
        assert main(["predict", *flags, f"--model={model}", "--noreport", f"--out={out}"]) == 0
        pd.testing.assert_frame_equal(jgnnmi.load_results(out).tables["predictions"], expected)

    flags = [*tables, f"--model={model}", "--attacks=loss", "--noreport", f"--out={tmp_path}/audit"]
    assert main(["audit", *flags]) == 0
    trained, audited = (jgnnmi.load_results(tmp_path / at).summary for at in ("trained", "audit"))
    assert audited["train_acc"][0] == pytest.approx(trained["train_acc"].item())


@pytest.mark.parametrize(
    ("name", "form"), [("mlp", "%d/%m/%Y"), ("mlp", "%m/%d/%Y"), ("mlp_dp", "%m/%d/%Y")]
)
def test_a_model_remembers_the_date_order_that_its_rows_showed(name, form, tmp_path):
    nodes = NODES.assign(day=DAYS.dt.strftime(form))
    (model,) = saved(load(nodes), tmp_path / "trained", models=name)
    assert ("date_orders" in (model / "model.json").read_text()) == (name == "mlp")
    unclear = DAYS.dt.day <= 12
    flags = [*table_flags(tmp_path / "in", nodes[unclear], EDGES[:0]), f"--model={model}"]
    assert main(["predict", *flags, "--noreport", f"--out={tmp_path}/out"]) == 0
    found = jgnnmi.load_results(tmp_path / "out").tables["predictions"]["probability_0"]
    expected = predictions(load(nodes), model)["probability_0"][unclear]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_an_option_that_is_given_replaces_the_remembered_one(tmp_path):
    first = DAYS.dt.to_period("M").dt.start_time
    day_first, month_first = (
        NODES.assign(day=first.dt.strftime(form)) for form in ("%d/%m/%Y", "%m/%d/%Y")
    )
    (model,) = saved(graph := load(day_first, date_order="dmy"), tmp_path, models="mlp")
    assert predictions(load(month_first, date_order="mdy"), model).equals(predictions(graph, model))
