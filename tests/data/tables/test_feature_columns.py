"""Which columns become features, and how."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from data.samples import NODES, PLAIN_NODES, load, load_plain, written

import jgnnmi
from jgnnmi import InputError, TableConfig

pytestmark = pytest.mark.filterwarnings("ignore::jgnnmi.data.notes.LoadingWarning")


def test_a_column_that_counts_the_rows_is_no_feature():
    nodes = pd.DataFrame({"X": range(1, 31), "id": range(50, 80), "y": [0, 1] * 15, "age": 1})
    assert jgnnmi.load_tables([(50, 51)], nodes.set_index("id", drop=False)).feature_names == (
        "age",
    )


def test_degree_features_warn_and_allow_no_guarantee(small, tmp_path):
    nodes = pd.DataFrame({"label": small.labels})
    with pytest.warns(UserWarning, match="degree features expose the edges"):
        graph = jgnnmi.load_tables(small.edges, nodes, config=TableConfig(degree_features=True))
    np.testing.assert_allclose(graph.features[:, 0], np.log1p(small.adjacency.sum(axis=1)), 1e-6)
    with pytest.raises(InputError, match="no epsilon of gap_edp would hold"):
        jgnnmi.train(dataclasses.replace(graph, name="copy"), out=tmp_path / "out")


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
        load_plain(PLAIN_NODES.assign(feat=cells))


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
    nodes = PLAIN_NODES.assign(**{name: cells})
    with pytest.raises(InputError, match=f"{name} may be .* --ignore_columns .* --numeric_columns"):
        load_plain(nodes)
    assert np.array_equal(load_plain(nodes, numeric_columns=name).features[:, 1], np.float32(cells))
    assert load_plain(nodes, ignore_columns=name).feature_names == ("age",)
    assert load_plain(nodes, schema={"ranges": {name: [0, 9]}}).feature_names == ("age", name)
    for features in (("age",), ("age", name)):  # a saved model has settled it
        assert load_plain(nodes, wanted=features).feature_names[: len(features)] == features


def test_a_column_without_a_name():
    nodes = PLAIN_NODES.assign(**{"": [5, 6, 7, 8]})
    with pytest.raises(InputError, match="column 4 has no name"):
        load_plain(nodes)
    assert load_plain(nodes, numeric_columns="column 4").features[:, 1].tolist() == [5, 6, 7, 8]
    assert load_plain(nodes, ignore_columns="column 4").feature_names == ("age",)


def test_ordinary_columns_need_no_flag():
    more = {
        "created_at": [1700000000, 1700000500, 1600000000, 1650000000],
        "revenue": [12, 3000000000, 450000, 7],
        "has_phone": [0, 1, 1, 0],
        "is_valid": [1, 1, 0, 1],
    }
    others = {"user_id": [9, 8, 7, 6], "graph_id": 0, "travel": ["train", "bus"] * 2}
    graph = load_plain(PLAIN_NODES.assign(**more, **others))
    assert graph.feature_names == ("age", *more, "travel=bus", "travel=train")


def test_an_empty_column_is_not_the_one_that_a_model_reads():
    assert load_plain(PLAIN_NODES.assign(debt=""), wanted=("age", "debt")).feature_names == ("age",)


@pytest.mark.parametrize("gap", ["", "NA", "NaN", "#DIV/0!", "null"])
def test_a_missing_number_is_filled_and_marked(gap):
    with pytest.warns(UserWarning, match="1 numbers are missing in age"):
        graph = load(written(NODES.to_csv(index=False).replace("20.0", gap)))
    assert graph.feature_names == ("age", "age=(missing)")
    assert graph.features.tolist() == [[1.5, 0], [0, 1], [-3, 0], [4, 0]]


def test_no_row_decides_whether_a_declared_column_is_marked():
    schema = {"classes": ["thé", "b"], "ranges": {"age": [0, 99]}}
    for nodes in (NODES, NODES.assign(age=[1, None, 2, 3])):
        assert load(nodes, schema=schema).feature_names == ("age",)
        marked = load(nodes, schema=schema | {"missing": ["age"]})
        assert (marked.feature_names, marked.inferred) == (("age", "age=(missing)"), ())
    assert load(nodes).inferred
