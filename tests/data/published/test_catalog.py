"""The named sets have their published sizes."""

import dataclasses

import numpy as np
import pytest

import jgnnmi
from jgnnmi import InputError
from jgnnmi.data.graph import fingerprint
from jgnnmi.data.published.catalog import SOURCES


@pytest.mark.parametrize(
    ("name", "sizes", "homophily"),
    [
        ("cora", [2708, 5278, 7, 1433, 0, 0], 0.8252),
        ("citeseer", [3327, 4552, 6, 3703, 48, 15], 0.7166),
        ("pubmed", [19717, 44324, 3, 500, 0, 0], 0.7924),
        ("chameleon", [2277, 31371, 5, 2325, 0, 0], 0.2471),
    ],
)
def test_table_one(data_dir, name, sizes, homophily):
    graph = jgnnmi.load(name.upper(), data_dir)
    columns = ["nodes", "edges", "classes", "features", "isolated", "unlabelled"]
    assert jgnnmi.describe(graph).loc[0, columns].tolist() == sizes
    assert fingerprint(graph) == SOURCES[name].fingerprint
    # CiteSeer's usual figure takes its unlabelled nodes as class 0.
    filled = dataclasses.replace(graph, labels=np.maximum(graph.labels, 0))
    assert jgnnmi.describe(filled).loc[0, "homophily"] == pytest.approx(homophily, abs=5e-5)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InputError, match=r"'coral'.*demo, cora, citeseer, pubmed, chameleon"):
        jgnnmi.load("coral")


@pytest.mark.parametrize(
    ("name", "minimum", "figures"),
    [
        ("amazon_computers", None, [13752, 245861, 10, 767, 0.8017]),
        ("facebook100/Berkeley13", None, [18939, 677467, 6, 437, 0.5555]),
        ("facebook100/Amherst41", 100, [1934, 79835, 6, 100, 0.6213]),
    ],
)
def test_the_real_sets(data_dir, name, minimum, figures):
    row = jgnnmi.describe(jgnnmi.load(name, data_dir, min_class_size=minimum)).iloc[0]
    columns = ["nodes", "edges", "classes", "features", "homophily"]
    assert row[columns].tolist() == pytest.approx(figures, abs=5e-5)
