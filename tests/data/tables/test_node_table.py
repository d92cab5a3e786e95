"""A node table's ids and labels. An ambiguous table is refused until a flag settles it."""

import numpy as np
import pytest
from data.samples import (
    EDGES,
    NODES,
    PLAIN_NODES,
    assert_as_meant,
    by_id,
    label_names,
    load,
    load_plain,
    load_text,
    written,
)
from helpers import dense

import jgnnmi
from jgnnmi import InputError, TableConfig
from jgnnmi.data.tables.members import member_mask
from jgnnmi.data.tables.own_tables import Wanted, read_tables

pytestmark = pytest.mark.filterwarnings("ignore::jgnnmi.data.notes.LoadingWarning")


@pytest.mark.parametrize("nodes", ["a 0 1 x\nb 1 1 y\nc 1 0 x\n", "a x 0 1\nb y 1 1\nc x 1 0\n"])
def test_without_a_header_the_label_is_the_column_that_can_be_one(nodes):
    assert by_id(load_text(nodes, "a b\nc b")) == {
        "a": ("x", [0, 1], {"b"}),
        "b": ("y", [1, 1], {"a", "c"}),
        "c": ("x", [1, 0], {"b"}),
    }


@pytest.mark.parametrize("mark", ["-1", "unknown", "NA", "-1.0", "-100", "Not Available", "?"])
def test_a_label_that_may_mean_none(mark):
    nodes = PLAIN_NODES.assign(label=["0", "1", mark, mark])
    with pytest.raises(InputError, match=r"give --no_label=.*, or --literal_labels"):
        load_plain(nodes)
    assert label_names(load_plain(nodes, no_label=mark)) == ["0", "1", None, None]
    for settings in ({"literal_labels": True}, {"schema": {"classes": ["0", "1", mark]}}):
        assert label_names(load_plain(nodes, **settings)) == ["0", "1", mark, mark]


@pytest.mark.parametrize("given", ["1 -1 1 -1", "+1 -1 -1 +1", "1.0 -1.0 1.0 1.0", "-2 -1 0 1"])
def test_signs_and_scales_are_classes(given):
    nodes = PLAIN_NODES.assign(label=given.split())
    assert label_names(load_plain(nodes, label_column="label")) == given.split()


def test_continuous_labels():
    nodes = PLAIN_NODES.assign(label=[2.4, 2.5, 3.1, 2.4])
    with pytest.raises(InputError, match=r"looks continuous.* --literal_labels"):
        load_plain(nodes)
    assert load_plain(nodes, literal_labels=True).labels.tolist() == [0, 1, 2, 0]


@pytest.mark.parametrize("given", ["0.0 1.0 1.0 0.0", "0 1.0 1 0.00", "0e+00 1.000e+00 1. 0"])
def test_whole_numbers_in_any_spelling_are_a_schemas_classes(given):
    graph = load_plain(
        PLAIN_NODES.assign(label=given.split()), schema={"classes": 2}, label_column="label"
    )
    assert (graph.labels.tolist(), graph.class_names) == ([0, 1, 1, 0], ("0", "1"))


def test_a_second_column_that_may_be_the_label():
    with pytest.raises(InputError, match="label and class may each be the label"):
        load_plain(nodes := PLAIN_NODES.assign(**{"class": [0, 1, 0, 1]}))
    assert load_plain(nodes, ignore_columns="class").feature_names == ("age",)
    assert load_plain(nodes, label_column="label").feature_names == ("age", "class")
    with pytest.raises(InputError, match="label and y may each be the label"):
        jgnnmi.load_tables([(1, 2)], PLAIN_NODES.assign(y=[[1, 0], [0, 1]] * 2))
    assert load_plain(PLAIN_NODES.assign(y=[0.5, 1.5, 0.5, 2])).feature_names == ("age", "y")


@pytest.mark.parametrize(("usual", "other"), [("Paris", "paris"), ("1", "1.0"), ("Dr", "Dr.")])
def test_values_that_differ_only_in_spelling(usual, other):
    nodes = PLAIN_NODES.assign(label=[other, usual, "x", "x"], city=[other, usual, "x", "x"])
    for table in (nodes.assign(label="a"), nodes.assign(city="a")):
        with pytest.raises(InputError, match="only in spelling; give --spellings"):
            load_plain(table, categorical_columns="city")
    merged = load_plain(nodes, spellings="merge", categorical_columns="city")
    assert label_names(merged) == [usual, usual, "x", "x"]
    assert dense(merged.features)[:, 1:].tolist() == [[1, 0], [1, 0], [0, 1], [0, 1]]
    assert label_names(load_plain(nodes, spellings="apart", ignore_columns="city")) == list(
        nodes["label"]
    )


def test_a_value_that_the_schema_spells_otherwise():
    nodes, schema = PLAIN_NODES.assign(label=list("aBab")), {"classes": ["a", "b"]}
    with pytest.raises(InputError, match="'B', which differs from 'b'"):
        load_plain(nodes, schema=schema)
    assert label_names(load_plain(nodes, schema=schema, spellings="merge")) == list("abab")
    assert label_names(load_plain(nodes, schema=schema, spellings="apart")) == ["a", None, "a", "b"]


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
        load_plain(nodes, "1,2", np.eye(3))
    assert (
        name in load_plain(nodes, "1,2", np.eye(3), keep_all_nodes=True, feature_order="table").ids
    )


@pytest.mark.parametrize(("first", "header"), [(0, True), (1, True), (0, False)])
def test_edges_may_name_the_rows_of_a_table_without_ids(first, header):
    nodes = PLAIN_NODES[["label", "age"]].to_csv(index=False, header=header)
    edges = f"from,to\n{first},{first + 3}"
    if header:
        with pytest.raises(InputError, match="--row_ids=0 or 1"):
            load_plain(nodes, edges)
    graph = load_plain(nodes, edges, row_ids=first)
    assert (label_names(graph), graph.edges.tolist()) == (list("abab"), [[0, 3]])
    assert graph.features.tolist() == PLAIN_NODES[["age"]].to_numpy().tolist()


def test_labels_match_in_any_unicode_form():
    assert_as_meant(load(NODES.assign(label=["the\u0301", "b", "thé", "b"])))


def test_ids_and_categories_match_in_any_unicode_form():
    nodes = NODES.assign(id=["é", "b", "c", "d"], city=["Ko\u0308ln", "Köln", "Oslo", "Oslo"])
    graph = load(nodes, written("source,target\ne\u0301,b"))
    assert graph.edges.tolist() == [[0, 1]]
    assert graph.feature_names == ("age", "city=Köln", "city=Oslo")
    assert member_mask(graph, written("id\ne\u0301")).tolist() == [True, False, False, False]
    old = read_tables(EDGES[:0], nodes, None, TableConfig(), Wanted(first_format=True))
    assert len(old.feature_names) == 4
