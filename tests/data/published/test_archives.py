"""Reddit, ogbn-products and Facebook100, and their class filter."""

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import scipy.special
from helpers import dense

import jgnnmi
from jgnnmi import InputError

# Class 0 is too small, and node 5 is isolated once that class is gone.
LABELS = np.array([2, 0, 1, 2, 1, 2])

FEATURES = np.arange(12.0).reshape(6, 2)

EDGES = np.array([(0, 2), (2, 0), (3, 4), (4, 4), (1, 5), (0, 1)])

ADJACENCY = scipy.sparse.coo_array((np.ones(6), tuple(EDGES.T)), shape=(6, 6))


def write_reddit(root, adjacency=ADJACENCY, labels=LABELS):
    (root / "reddit").mkdir()
    np.savez(root / "reddit" / "reddit_data.npz", feature=FEATURES, label=labels)
    scipy.sparse.save_npz(root / "reddit" / "reddit_graph.npz", adjacency)


def write_products(root):
    raw = root / "ogbn-products" / "raw"
    raw.mkdir(parents=True)
    for name, table in {"node-feat": FEATURES, "node-label": LABELS, "edge": EDGES}.items():
        pd.DataFrame(table).to_csv(raw / f"{name}.csv.gz", header=False, index=False)


@pytest.mark.parametrize(
    ("name", "write", "default"),
    [("reddit", write_reddit, "10,000"), ("ogbn-products", write_products, "100,000")],
)
def test_large_sets_in_their_layout_with_the_class_filter(tmp_path, name, write, default):
    with pytest.raises(InputError, match=rf"(?s)Put these files in {tmp_path / name}.*\.zip"):
        jgnnmi.load(name, tmp_path)
    write(tmp_path)
    graph = jgnnmi.load(name, tmp_path, min_class_size=2)
    assert graph.features.tolist() == FEATURES[[0, 2, 3, 4]].tolist()
    assert (graph.labels.tolist(), graph.edges.tolist()) == ([1, 0, 1, 0], [[0, 1], [2, 3]])
    with pytest.raises(InputError, match=f"{default} nodes or more.*lower min_class_size"):
        jgnnmi.load(name, tmp_path)


def test_a_school_is_one_hot_before_it_is_filtered(tmp_path):
    fields = np.zeros((6, 7), np.uint16)
    fields[:, 0], fields[:, 5] = [1, 2, 0, 3, 1, 1], [2009, 0, 2008, 2009, 2008, 2009]
    fields[:, 6] = 77
    (tmp_path / "facebook100").mkdir()
    scipy.io.savemat(tmp_path / "facebook100" / "Tiny1.mat", {"A": ADJACENCY, "local_info": fields})
    graph = jgnnmi.load("facebook100/Tiny1", tmp_path, min_class_size=1)
    assert dense(graph.features).tolist() == [[1, 0, 0], [0, 0, 0], [0, 0, 1], [1, 0, 0]]
    assert (graph.name, graph.labels.tolist()) == ("facebook100/Tiny1", [1, 0, 1, 0])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"adjacency": 0 * ADJACENCY}, "weight 0"),
        ({"labels": LABELS.astype(object)}, "allow_pickle"),
        ({"labels": LABELS[:3]}, "reddit_data.npz: labels have shape"),
    ],
)
def test_bad_archives_name_the_cause(tmp_path, changes, message):
    write_reddit(tmp_path, **changes)
    with pytest.raises(InputError, match=message):
        jgnnmi.load("reddit", tmp_path, min_class_size=2)


def test_the_class_minimum_is_not_silently_ignored():
    with pytest.raises(InputError, match="min_class_size is for"):
        jgnnmi.load("demo", min_class_size=5)
