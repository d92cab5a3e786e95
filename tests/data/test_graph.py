import dataclasses

import numpy as np
import pytest
import scipy.sparse
from helpers import dense
from hypothesis import given
from hypothesis import strategies as st

import jgnnmi
from jgnnmi import DemoConfig, Graph, InputError
from jgnnmi.data.graph import fingerprint


def graph_with(**changes):
    return Graph(**{"features": np.eye(4), "labels": [0, 1, 1, -1], "edges": [(0, 1)]} | changes)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3))))
def test_edges_are_kept_once_without_loops(pairs):
    graph = graph_with(edges=pairs)
    expected = sorted({tuple(sorted(pair)) for pair in pairs if pair[0] != pair[1]})
    assert list(map(tuple, graph.edges.tolist())) == expected
    assert graph.adjacency.sum() == 2 * len(expected)
    assert (graph.adjacency != graph.adjacency.T).nnz == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"features": np.diag([1, 1, np.nan, 1])}, "feature 2 of node 2 is nan"),
        ({"features": scipy.sparse.coo_array(np.diag([1, np.inf, 1, 1]))}, "node 1 is inf"),
        ({"features": np.eye(4) * 1e60}, "too large for float32"),
        ({"features": np.ones(4)}, "a row a node"),
        ({"features": [["a"]] * 4}, "real numbers"),
        ({"features": [[1], [1, 2], [1], [1]]}, "must form an array"),
        ({"edges": [(0, 1), (2, 4)]}, r"edge 1, \(2, 4\), leads to no node"),
        ({"edges": [(-1, 1)]}, "leads to no node"),
        ({"edges": [(0, 2**32)]}, "leads to no node"),
        ({"edges": [(0, 1.5)]}, "whole numbers, not 1.5"),
        ({"edges": [[0, 1, 2], [1, 2, 3]]}, "transpose"),
        ({"labels": [0, 1]}, "4 rows"),
        ({"labels": [0, 1, -2, 0]}, "node 2 has label -2"),
        ({"labels": [0, 1, np.nan, 0]}, "whole numbers"),
        ({"labels": list("abab")}, "whole numbers"),
    ],
)
def test_bad_arrays_are_refused_by_cause(changes, message):
    with pytest.raises(InputError, match=message):
        graph_with(**changes)


def test_a_graph_owns_its_arrays():
    features, labels = np.eye(4, dtype=np.float32), np.zeros(4, np.int32)
    graph = graph_with(features=features, labels=labels)
    features[0, 0] = labels[0] = 7
    assert (graph.features[0, 0], graph.labels[0]) == (1, 0)


def test_fingerprint_follows_content_alone():
    graph = graph_with()
    same = graph_with(features=scipy.sparse.csc_matrix(np.eye(4)), edges=[(1, 0)], name="other")
    assert fingerprint(graph) == fingerprint(same)
    for change in ({"edges": [(0, 2)]}, {"labels": [0, 1, 0, -1]}, {"features": 2 * np.eye(4)}):
        assert fingerprint(dataclasses.replace(graph, **change)) != fingerprint(graph)


def test_describe_leaves_unlabelled_nodes_out_of_homophily():
    row = jgnnmi.describe(graph_with(edges=[(0, 1), (1, 2), (2, 3)])).iloc[0]
    assert row["homophily"] == pytest.approx((0 + 1 / 2 + 1) / 3)
    assert row[["nodes", "edges", "classes", "isolated", "unlabelled"]].tolist() == [4, 3, 2, 0, 1]


@pytest.mark.parametrize("homophily", [0.0, 0.3, 0.9])
def test_the_generator_gives_what_was_asked(homophily):
    config = DemoConfig(nodes=5000, classes=4, features=300, mean_degree=8, homophily=homophily)
    graph = jgnnmi.generate(config)
    row = jgnnmi.describe(graph).iloc[0]
    assert row[["nodes", "classes", "features", "synthetic"]].tolist() == [5000, 4, 300, True]
    assert row["mean_degree"] == pytest.approx(8, rel=0.01)
    assert row["homophily"] == pytest.approx(homophily, abs=0.02)
    assert graph.adjacency.sum(axis=1).max() > 10 * 8
    assert dense(graph.features).mean() < 0.06


def test_the_generator_is_seeded():
    first, again, other = (fingerprint(jgnnmi.generate(DemoConfig(seed=s))) for s in (0, 0, 1))
    assert first == again == fingerprint(jgnnmi.load("demo")) != other


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"nodes": 3}, "5 classes"), ({"nodes": 10}, "too dense"), ({"nodes": 10**9}, "20,000,000")],
)
def test_an_impossible_demo_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        jgnnmi.generate(DemoConfig(**settings))
