"""A table with two readings is refused until a flag says which is meant."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from helpers import dense

import jgnnmi
from jgnnmi import InputError, TableConfig
from jgnnmi.cli.main import main
from jgnnmi.data.tables.own_tables import Wanted, read_tables

pytestmark = pytest.mark.filterwarnings("ignore::jgnnmi.data.notes.LoadingWarning")

NODES = pd.DataFrame({"id": [1, 2, 3, 4], "label": list("abab"), "age": [1.5, 20, -3, 4]})
EDGES = "source,target\n1,2\n2,3\n3,4"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(nodes=NODES, edges=EDGES, features=None, wanted=(), **settings):
    text = nodes if isinstance(nodes, str) else nodes.to_csv(index=False)
    Path("nodes.csv").write_text(text, "utf-8")
    Path("edges.csv").write_text(edges, "utf-8")
    return read_tables("edges.csv", "nodes.csv", features, TableConfig(**settings), Wanted(wanted))


def labels(graph):
    return [graph.class_names[label] if label >= 0 else None for label in graph.labels]


@pytest.mark.parametrize("first", [1, 0, 101])
def test_matrices_of_edges_and_features_follow_one_order(first):
    places = np.array([2, 0, 3, 1])
    nodes = NODES[["label"]].assign(id=places + first)
    scipy.io.mmwrite("a.mtx", scipy.sparse.coo_array(([1], ([0], [1])), (4, 4)))
    scipy.io.mmwrite("x.mtx", np.array([[5.0], [6], [7], [8]]))
    for tables in (("a.mtx", nodes.assign(x=1)), ([(first, first + 1)], nodes, "x.mtx")):
        with pytest.raises(InputError, match=f"{first + 3} out of order.* give feature_order"):
            jgnnmi.load_tables(*tables)
    for order, features in {"id": 5 + places, "table": [5, 6, 7, 8]}.items():
        graph = jgnnmi.load_tables("a.mtx", nodes, "x.mtx", TableConfig(feature_order=order))
        assert graph.features[:, 0].tolist() == list(features)
        assert graph.features[graph.edges[0], 0].tolist() == [5, 6]


def test_the_row_numbers_that_r_writes_are_not_taken_for_ids():
    Path("x.csv").write_text('"","f"\n"1",5\n"2",6\n"3",7\n"4",8\n')
    nodes = NODES[["id", "label"]][::-1]
    with pytest.raises(InputError, match="give feature_order"):
        load(nodes, features="x.csv")
    assert load(nodes, features="x.csv", feature_order="id").features[:, 0].tolist() == [8, 7, 6, 5]


@pytest.mark.parametrize("mark", ["-1", "unknown", "NA", "-1.0", "-100", "Not Available", "?"])
def test_a_label_that_may_mean_none(mark):
    nodes = NODES.assign(label=["0", "1", mark, mark])
    with pytest.raises(InputError, match=r"give --no_label=.*, or --literal_labels"):
        load(nodes)
    assert labels(load(nodes, no_label=mark)) == ["0", "1", None, None]
    for settings in ({"literal_labels": True}, {"schema": {"classes": ["0", "1", mark]}}):
        assert labels(load(nodes, **settings)) == ["0", "1", mark, mark]


@pytest.mark.parametrize("given", ["1 -1 1 -1", "+1 -1 -1 +1", "1.0 -1.0 1.0 1.0", "-2 -1 0 1"])
def test_signs_and_scales_are_classes(given):
    nodes = NODES.assign(label=given.split())
    assert labels(load(nodes, label_column="label")) == given.split()


def test_continuous_labels():
    nodes = NODES.assign(label=[2.4, 2.5, 3.1, 2.4])
    with pytest.raises(InputError, match=r"looks continuous.* --literal_labels"):
        load(nodes)
    assert load(nodes, literal_labels=True).labels.tolist() == [0, 1, 2, 0]


@pytest.mark.parametrize("given", ["0.0 1.0 1.0 0.0", "0 1.0 1 0.00", "0e+00 1.000e+00 1. 0"])
def test_whole_numbers_in_any_spelling_are_a_schemas_classes(given):
    graph = load(NODES.assign(label=given.split()), schema={"classes": 2}, label_column="label")
    assert (graph.labels.tolist(), graph.class_names) == ([0, 1, 1, 0], ("0", "1"))


def test_a_second_column_that_may_be_the_label():
    with pytest.raises(InputError, match="label and class may each be the label"):
        load(nodes := NODES.assign(**{"class": [0, 1, 0, 1]}))
    assert load(nodes, ignore_columns="class").feature_names == ("age",)
    assert load(nodes, label_column="label").feature_names == ("age", "class")
    with pytest.raises(InputError, match="label and y may each be the label"):
        jgnnmi.load_tables([(1, 2)], NODES.assign(y=[[1, 0], [0, 1]] * 2))
    assert load(NODES.assign(y=[0.5, 1.5, 0.5, 2])).feature_names == ("age", "y")


@pytest.mark.parametrize(("usual", "other"), [("Paris", "paris"), ("1", "1.0"), ("Dr", "Dr.")])
def test_values_that_differ_only_in_spelling(usual, other):
    nodes = NODES.assign(label=[other, usual, "x", "x"], city=[other, usual, "x", "x"])
    for table in (nodes.assign(label="a"), nodes.assign(city="a")):
        with pytest.raises(InputError, match="only in spelling; give --spellings"):
            load(table, categorical_columns="city")
    merged = load(nodes, spellings="merge", categorical_columns="city")
    assert labels(merged) == [usual, usual, "x", "x"]
    assert dense(merged.features)[:, 1:].tolist() == [[1, 0], [1, 0], [0, 1], [0, 1]]
    assert labels(load(nodes, spellings="apart", ignore_columns="city")) == list(nodes["label"])


def test_a_value_that_the_schema_spells_otherwise():
    nodes, schema = NODES.assign(label=list("aBab")), {"classes": ["a", "b"]}
    with pytest.raises(InputError, match="'B', which differs from 'b'"):
        load(nodes, schema=schema)
    assert labels(load(nodes, schema=schema, spellings="merge")) == list("abab")
    assert labels(load(nodes, schema=schema, spellings="apart")) == ["a", None, "a", "b"]


VECTORS = [[0.5, 0.25, 3], [1, -2, 0.125], [0, 0, 1.5], [4, 5, 6.5]]
MASKS = np.array([[1, 0, 0, 1], [0, 1, 0, 0], [0, 0, 1, 0]], bool)


@pytest.mark.parametrize(
    ("spelled", "kind"),
    [
        (lambda row: ", ".join(map(str, row)), bool),
        (lambda row: ",".join(map(str, row)), int),
        (lambda row: ";".join(map(str, row)), float),
        (lambda row: " ".join(map(str, row)), bool),
        (lambda row: str(np.array(row)), int),
        (str, bool),
    ],
)
def test_dgls_masks_are_the_split_and_its_lists_the_features(spelled, kind):
    masks = dict(zip(["train_mask", "val_mask", "test_mask"], MASKS.astype(kind), strict=True))
    nodes = NODES[["id", "label"]].rename(columns={"id": "node_id"})
    graph = load(nodes.assign(**masks, feat=list(map(spelled, VECTORS))))
    assert graph.feature_names == ("feat[0]", "feat[1]", "feat[2]")
    assert graph.features.tolist() == VECTORS
    assert np.array_equal(graph.parts, MASKS)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1, 2", "3, 4", "5, 6, 7", "8, 9"], "row 4: feat must hold lists of numbers, of one"),
        (["[1. 2. ... 9.]"] * 4, "row 2: feat must hold lists"),
        (["1,234.5", "2,000.25", "7,000,000", "1,000.5"], "row 2: feat is '1,234.5'"),
        (["1.234,5", "2.000,25", "7.000,1", "1.000,5"], "row 2: feat is '1.234,5'"),
    ],
)
def test_what_is_no_list_of_features(cells, message):
    with pytest.raises(InputError, match=message):
        load(NODES.assign(feat=cells))


def test_a_column_named_split_is_the_split():
    graph = load(NODES.assign(split=["train", "val", "test", "train"]))
    assert graph.feature_names == ("age",)
    assert np.array_equal(graph.parts, MASKS)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("is_train", [True, False, True, False]),
        ("member", [1, 0, 1, 0]),
        ("train_mask_0", [1, 0, 1, 0]),
        ("split", [0, 1, 2, 0]),
        ("group", ["train", "test", "spare", "train"]),
    ],
)
def test_membership_is_a_feature_only_on_request(name, cells):
    nodes = NODES.assign(**{name: cells})
    for tables in ({"nodes": nodes}, {"features": nodes[["id", name]]}):
        with pytest.raises(InputError, match=f"{name} may say which nodes are trained on"):
            load(**tables)
    assert load(nodes, ignore_columns=name).feature_names == ("age",)
    assert len(load(nodes, categorical_columns=name).feature_names) == 1 + len(set(cells))


@pytest.mark.parametrize(
    "ends", ["userId,movieId", "user,item", "id,paper_id", ":START_ID(User),:END_ID(Film)"]
)
def test_ends_that_may_be_two_kinds_of_node(ends):
    with pytest.raises(InputError, match=r"two kinds of node.* --edge_columns="):
        load(edges=f"{ends}\n1,2\n3,2")
    assert load(edges=f"{ends}\n1,2\n3,2", edge_columns=ends).edges.tolist() == [[0, 1], [1, 2]]
    apart = load(NODES.assign(id=["u1", "u2", "m1", "m2"]), f"{ends}\nu1,m1")
    assert apart.edges.tolist() == [[0, 2]]


@pytest.mark.parametrize(
    "ends",
    ["user_id,friend_id", "citing,cited", "userA,userB", "V1,V2", "from_user,to_user", "i,j"],
)
def test_ends_of_one_kind_need_no_flag(ends):
    assert load(edges=f"{ends}\n1,2\n3,2").edges.tolist() == [[0, 1], [1, 2]]


def test_the_ends_can_be_named_or_numbered():
    for edges, ends in {"a,b,c\n1,2,3\n2,4,1": "c,b", "1,2,3\n2,4,1": "3,2"}.items():
        graph = load(edges=edges, edge_columns=ends, directed=True)
        assert graph.arcs.pairs.tolist() == [[2, 1], [0, 3]]
    with pytest.raises(InputError, match="must name two columns"):
        load(edge_columns="source,source")


def dates(cells, **settings):
    days = load(NODES.assign(age=cells * 2), **settings).features[:2, 0]
    return pd.to_datetime(days, unit="D", origin="1899-12-30").strftime("%Y-%m-%d").tolist()


@pytest.mark.parametrize(
    "cells",
    [
        ["24-01-13", "23-12-05"],
        ["24/1/13 08:00", "23/12/5 09:30"],
        ["24.01.13", "23.12.05"],
        ["24-Jan-13", "23-Dec-05"],
    ],
)
def test_a_short_year_may_come_first(cells):
    assert dates(cells, date_order="ymd") == ["2024-01-13", "2023-12-05"]


def test_a_short_year_at_either_end_needs_the_order():
    with pytest.raises(InputError, match="'24-01-13', whose order is not clear"):
        dates(["24-01-13", "23-12-05"])
    assert dates(["24-01-13", "23-12-05"], date_order="dmy") == ["2013-01-24", "2005-12-23"]
    assert dates(["99-01-13", "03-12-05"]) == ["1999-01-13", "2003-12-05"]


@pytest.mark.parametrize(
    "cells", [["13/05/55", "16/05/77"], ["13-May-55", "16-May-77"], ["May 13, 55", "May 16, 77"]]
)
def test_a_century_in_doubt(cells):
    with pytest.raises(InputError, match=r"row 2: .*55', whose century .* --first_year"):
        dates(cells)
    assert dates(cells, first_year=1925) == ["1955-05-13", "1977-05-16"]
    assert dates(cells, first_year=1970) == ["2055-05-13", "1977-05-16"]


def test_a_word_among_dates_is_an_error_wherever_it_stands():
    with pytest.raises(InputError, match="row 2: day is 'soon', which is no date"):
        load(NODES.assign(day=["soon", "2024-01-13", "2024-01-14", "2024-01-15"]))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("h_index", [3, 12, 7, 40]),
        ("Dow Index", [1, 2, 3, 4]),
        ("country_id", [7, 8, 7, 8]),
        ("contact", [4155550101, 2125550187, 3035550122, 4155550199]),
        ("contact", ["+14155550101", "+442079460000", "+13035550122", "+4930901820"]),
        ("Phone", [5550101, 5550187, 5550122, 5550199]),
        ("zip_code", [94103, 10001, 94103, 60601]),
    ],
)
def test_numbers_that_may_be_amounts_or_names(name, cells):
    nodes = NODES.assign(**{name: cells})
    with pytest.raises(InputError, match=f"{name} may be .* --ignore_columns .* --numeric_columns"):
        load(nodes)
    assert np.array_equal(load(nodes, numeric_columns=name).features[:, 1], np.float32(cells))
    assert load(nodes, ignore_columns=name).feature_names == ("age",)
    assert load(nodes, schema={"ranges": {name: [0, 9]}}).feature_names == ("age", name)
    for features in (("age",), ("age", name)):  # a saved model has settled it
        assert load(nodes, wanted=features).feature_names[: len(features)] == features


def test_a_column_without_a_name():
    nodes = NODES.assign(**{"": [5, 6, 7, 8]})
    with pytest.raises(InputError, match="column 4 has no name"):
        load(nodes)
    assert load(nodes, numeric_columns="column 4").features[:, 1].tolist() == [5, 6, 7, 8]
    assert load(nodes, ignore_columns="column 4").feature_names == ("age",)


def test_ordinary_columns_need_no_flag():
    more = {
        "created_at": [1700000000, 1700000500, 1600000000, 1650000000],
        "revenue": [12, 3000000000, 450000, 7],
        "has_phone": [0, 1, 1, 0],
        "is_valid": [1, 1, 0, 1],
    }
    others = {"user_id": [9, 8, 7, 6], "graph_id": 0, "travel": ["train", "bus"] * 2}
    graph = load(NODES.assign(**more, **others))
    assert graph.feature_names == ("age", *more, "travel=bus", "travel=train")


def test_an_empty_column_is_not_the_one_that_a_model_reads():
    assert load(NODES.assign(debt=""), wanted=("age", "debt")).feature_names == ("age",)


@pytest.mark.parametrize(
    "edges",
    [
        "source,target,weight\n1,2,2\n2,3,0\n3,4,1",
        "1 2 0.5\n2 3 0.000e+00\n3 4 1",
        "source;target;count\n1;2;2,5\n2;3;0,0\n3;4;1",
        "source,target,label\n1,2,True\n2,3,False\n3,4,True",
    ],
)
def test_rows_of_weight_zero(edges):
    with pytest.raises(InputError, match=r"is 0, in 1 rows.* --edge_weights=drop_zeros"):
        load(edges=edges)
    dropped = load(edges=edges, edge_weights="drop_zeros")
    assert dropped.edges.tolist() == [[0, 1], [2, 3]]
    assert dropped.arcs is None or dropped.arcs.weights.all()
    assert len(load(edges=edges, edge_weights="keep_zeros").edges) == 3


def test_a_first_row_that_may_be_pandas_header():
    nodes = NODES.assign(id=range(4))
    with pytest.raises(InputError, match=r"as pandas heads columns; give --edge_header"):
        load(nodes, "0,1\n2,3")
    assert load(nodes, "0,1\n2,3", edge_header="true").edges.tolist() == [[2, 3]]
    for edges, header in (("0,1\n2,3", "false"), ("0 1\n2 3", None), ("0,1\n2,3\n1,0", None)):
        assert load(nodes, edges, edge_header=header).edges.tolist() == [[0, 1], [2, 3]]
    assert load(nodes, "4 1\n2 3", edge_header=True).edges.tolist() == [[2, 3]]


@pytest.mark.parametrize(
    ("nodes", "name"),
    [
        ("id,y,x\n1,a,1\nSum,,2\n2,b,1", "Sum"),
        ("id,y,x\n1,a,1\n#3,a,2\n2,b,1", "#3"),
        ("0,1\n1,0\n2,1", "0"),
    ],
)
def test_a_row_that_may_be_no_node(nodes, name):
    with pytest.raises(InputError, match=f"'{name}' .* --keep_all_nodes"):
        load(nodes, "1,2", np.eye(3))
    assert name in load(nodes, "1,2", np.eye(3), keep_all_nodes=True, feature_order="table").ids


@pytest.mark.parametrize(("first", "header"), [(0, True), (1, True), (0, False)])
def test_edges_may_name_the_rows_of_a_table_without_ids(first, header):
    nodes = NODES[["label", "age"]].to_csv(index=False, header=header)
    edges = f"from,to\n{first},{first + 3}"
    if header:
        with pytest.raises(InputError, match="--row_ids=0 or 1"):
            load(nodes, edges)
    graph = load(nodes, edges, row_ids=first)
    assert (labels(graph), graph.edges.tolist()) == (list("abab"), [[0, 3]])
    assert graph.features.tolist() == NODES[["age"]].to_numpy().tolist()


def test_the_german_credit_data(data_dir, capsys):
    files = [f"--nodes={data_dir}/german/german.csv", f"--edges={data_dir}/german/german_edges.txt"]
    assert main(["describe", "--json", *files, "--row_ids=0", "--label_column=GoodCustomer"]) == 0
    row = json.loads(capsys.readouterr().out)
    assert [row[n] for n in ("nodes", "edges", "classes", "unlabelled")] == [1000, 21742, 2, 0]


@pytest.mark.parametrize("separator", [",", ";"])
@pytest.mark.parametrize("names", ["Revenue, EUR,Cost, EUR", ("Revenue, EUR", "Cost, EUR")])
def test_a_name_may_hold_a_comma(separator, names):
    more = {"Revenue, EUR": [1, 2, 1, 2], "Revenue": 7, "Cost, EUR": [3, 3, 4, 4]}
    nodes = NODES.assign(label=["a", "b", "Other, n.e.c.", "a"], **more)
    graph = load(
        nodes.to_csv(index=False, sep=separator), ignore_columns=names, no_label="Other, n.e.c."
    )
    assert (graph.feature_names, labels(graph)) == (("age", "Revenue"), ["a", "b", None, "a"])
    recorded = ",".join(graph._flags["ignore_columns"])
    assert load(nodes, ignore_columns=recorded).feature_names == ("age", "Revenue")
