"""The Graph record checks and owns its arrays."""

import dataclasses

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import scipy.special
from hypothesis import given
from hypothesis import strategies as st

import jgnnmi
from jgnnmi import Graph, InputError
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
