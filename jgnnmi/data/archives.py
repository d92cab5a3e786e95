"""Readers of the sets that come as NumPy, MATLAB or gzipped CSV archives. None unpickles."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse

from jgnnmi.data.graph import UNLABELLED, Graph
from jgnnmi.errors import InputError

AMAZON_FILE = "amazon_electronics_computers.npz"
REDDIT_FILES = ("reddit_data.npz", "reddit_graph.npz")
OGB_FILES = ("raw/node-feat.csv.gz", "raw/node-label.csv.gz", "raw/edge.csv.gz")

_YEAR = 5  # `local_info` has status, gender, major, minor, housing, year and high school


def read_facebook100(folder: Path, name: str) -> Graph:
    """The label is the year, and the features five other fields, one-hot. Zero is missing."""
    path = folder / f"{name.rpartition('/')[2]}.mat"
    with _reading(path):
        content = scipy.io.loadmat(path, variable_names=("A", "local_info"))
        fields = content["local_info"]
        columns = [field[:, None] == np.unique(field[field > 0]) for field in fields.T[:_YEAR]]
        years = fields[:, _YEAR]
        return Graph(
            features=scipy.sparse.csr_array(np.hstack(columns)),
            labels=np.where(
                years > 0, np.searchsorted(np.unique(years[years > 0]), years), UNLABELLED
            ),
            edges=_edges(content["A"]),
            name=name,
        )


def read_gnn_benchmark(folder: Path, name: str) -> Graph:
    with _reading(folder / AMAZON_FILE), np.load(folder / AMAZON_FILE) as arrays:

        def matrix(prefix: str) -> scipy.sparse.csr_array:
            parts = tuple(arrays[f"{prefix}_{part}"] for part in ("data", "indices", "indptr"))
            return _checked(scipy.sparse.csr_array(parts, shape=tuple(arrays[f"{prefix}_shape"])))

        edges = _edges(matrix("adj"))
        return Graph(features=matrix("attr"), labels=arrays["labels"], edges=edges, name=name)


def read_reddit(folder: Path, name: str) -> Graph:
    nodes_path, graph_path = (folder / file for file in REDDIT_FILES)
    with _reading(graph_path):
        edges = _edges(scipy.sparse.load_npz(graph_path))
    with _reading(nodes_path), np.load(nodes_path) as arrays:
        return Graph(features=arrays["feature"], labels=arrays["label"], edges=edges, name=name)


def read_ogb(folder: Path, name: str) -> Graph:
    def table(file: str, dtype: type) -> np.ndarray:
        with _reading(folder / file):
            return pd.read_csv(folder / file, header=None, dtype=dtype).to_numpy()

    features, labels, edges = map(table, OGB_FILES, (np.float32, np.int64, np.int64))
    with _reading(folder):
        return Graph(features=features, labels=labels.ravel(), edges=edges, name=name)


def _edges(adjacency: Any) -> np.ndarray:
    entries = scipy.sparse.coo_array(_checked(adjacency))
    present = entries.data != 0
    if (entries.data[present] != 1).any():
        raise ValueError("it has weighted edges, which no method or guarantee here allows")
    if entries.nnz and not present.any():
        raise ValueError("every one of its edges has weight 0")
    return np.stack([entries.row[present], entries.col[present]], axis=1)


def _checked(matrix: Any) -> Any:
    """SciPy trusts a compressed matrix's indices, and would read past its arrays."""
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return matrix


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a damaged archive can raise nearly anything
        raise InputError(f"cannot read {path}: {error}") from error
