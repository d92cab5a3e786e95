"""Planetoid's pickles are read without running them."""

import os
import pickle

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import scipy.special
from helpers import dense, write_planetoid

import jgnnmi
from jgnnmi import InputError


def test_planetoid_rows_go_to_their_nodes(tmp_path):
    graph = jgnnmi.load(write_planetoid(tmp_path))
    assert dense(graph.features).tolist() == [[0, 1], [1, 1], [2, 1], [3, 1], [0, 0], [5, 1]]
    assert graph.labels.tolist() == [0, 1, 0, 0, -1, 1]
    assert graph.edges.tolist() == [[0, 1], [2, 4], [4, 5]]


def test_a_pickle_off_the_allow_list_is_refused_unrun(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (write_planetoid(tmp_path) / "ind.tiny.graph").write_bytes(pickle.dumps(MakesFolder()))
    with pytest.raises(InputError, match=r"mkdir, which is off the allow-list"):
        jgnnmi.load(tmp_path)
    assert not (tmp_path / "ran").exists()


def matrix_with_a_stray_index():
    matrix = scipy.sparse.csr_matrix(np.ones((2, 2)))
    matrix.indices[0] = 10**6
    return matrix


@pytest.mark.parametrize(
    ("part", "content", "message"),
    [
        ("tx", b"\x80\x04cut", "ind.tiny.tx is refused"),
        ("tx", pickle.dumps(matrix_with_a_stray_index(), 4), "ind.tiny.tx is refused"),
        ("ty", pickle.dumps(np.array([[None, 1]]), 4), "not numbers"),
        ("ty", pickle.dumps(np.ones((2, 3)), 4), "one width"),
        ("allx", pickle.dumps([[1, 2]], 4), "one width"),
        ("graph", pickle.dumps([1], 4), "no adjacency lists"),
        ("graph", pickle.dumps({n: [9] for n in range(6)}, 4), "leads to no node"),
        ("graph", pickle.dumps({n: [[1]] for n in range(6)}, 4), "must form an array"),
        ("test.index", b"5\n5\n", "a node of its own"),
        ("test.index", b"5\n99999999999\n", "a node of its own"),
    ],
)
def test_damaged_planetoid_files_name_the_cause(tmp_path, part, content, message):
    (write_planetoid(tmp_path) / f"ind.tiny.{part}").write_bytes(content)
    with pytest.raises(InputError, match=message):
        jgnnmi.load(tmp_path)
