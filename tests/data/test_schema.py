"""A schema declares what loading would otherwise infer from private rows."""

import math

import networkx
import pandas as pd
import pytest
from helpers import dense

import jgnnmi
from jgnnmi import InputError, TableConfig


def test_with_a_schema_no_node_decides_the_order_of_networkx_attributes():
    schema = {"classes": ["a", "b"], "categories": {"city": ["x"], "job": ["y"]}}
    names = set()
    for first in ({"city": "x", "job": "y", "label": "a"}, {}):
        graph = networkx.path_graph(3)
        others = {1: {"job": "y", "label": "b"}, 2: {"city": "x", "label": "a"}}
        networkx.set_node_attributes(graph, {0: first} | others)
        names.add(jgnnmi.from_networkx(graph, TableConfig(schema=schema)).feature_names)
    assert names == {("city=x", "job=y")}


@pytest.mark.parametrize(("declared", "typed"), [("\u00f6", "o\u0308"), ("o\u0308", "\u00f6")])
def test_a_schemas_values_match_in_either_unicode_form(declared, typed):
    nodes = pd.DataFrame({"id": [0, 1], "label": ["a", typed], "city": ["a", typed]})
    schema = {"classes": ["a", declared], "categories": {"city": ["a", declared]}}
    edges = pd.DataFrame({"source": [0], "target": [1]})
    graph = jgnnmi.load_tables(edges, nodes, config=TableConfig(schema=schema))
    assert (graph.labels.tolist(), dense(graph.features).tolist()) == ([0, 1], [[1, 0], [0, 1]])


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"class": ["a"]}, "it has 'class', and may have classes"),
        ({"classes": "ab"}, "must be a list"),
        ({"classes": ["a", "a"]}, "once each"),
        ({"classes": ["x", "y"]}, "none of the schema's values"),
        ({"categories": {"town": ["a"]}}, "no column is named 'town'"),
        ({"ranges": {"age": [3, 1]}}, "a low and a higher number"),
        ({"ranges": {"age": [0, math.inf]}}, "finite"),
        ({"ranges": {"height": [0, 1]}}, "a range for 'height', which is no numeric feature"),
        ('{"classes": 2, "classes": 3}', "stands twice"),
        ('{"classes": [', "cannot read"),
        ("absent.json", "absent.json"),
    ],
)
def test_a_bad_schema_is_refused(schema, message):
    nodes = pd.DataFrame({"id": [0, 1], "label": ["a", "b"], "age": [30, 40]})
    edges = pd.DataFrame({"source": [0], "target": [1]})
    with pytest.raises(InputError, match=message):
        jgnnmi.load_tables(edges, nodes, config=TableConfig(schema=schema))


@pytest.mark.parametrize("as_file", [False, True])
def test_no_nodes_attributes_decide_the_columns_of_a_declared_graph(as_file, tmp_path):
    def read(first, ranges):
        graph = networkx.path_graph(3)
        others = {node: {"label": "ab"[node % 2], "age": 5, "debt": 7} for node in (1, 2)}
        networkx.set_node_attributes(graph, {0: first} | others)
        config = TableConfig(schema={"classes": ["a", "b"], "ranges": ranges})
        networkx.write_graphml(graph, file := tmp_path / "graph.graphml")
        if as_file:
            return jgnnmi.load_tables(file, file, config=config)
        return jgnnmi.from_networkx(graph, config)

    named = {"age": [0, 9], "debt": [0, 9]}
    with pytest.warns(UserWarning, match="missing"):
        lacking, rare = read({"debt": 1}, named), read({"virus": 1}, named | {"*": [0, 1]})
    assert (lacking.feature_names, lacking.inferred) == (("age", "debt"), ())
    assert rare.inferred == ("that virus is numeric",)
