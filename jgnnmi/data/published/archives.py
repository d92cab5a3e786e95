"""Readers of the sets that come as NumPy, MATLAB or gzipped CSV archives. None unpickles."""

import contextlib
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from jgnnmi.data.graph import UNLABELLED, Graph
from jgnnmi.data.limits import checked_indices
from jgnnmi.data.notes import LoadingNotes
from jgnnmi.data.parts import Parts
from jgnnmi.data.published.matlab import read_mat
from jgnnmi.data.tables.formats import reading
from jgnnmi.memory import check_room

AMAZON_FILE = "amazon_electronics_computers.npz"
REDDIT_FILES = ("reddit_data.npz", "reddit_graph.npz")
OGB_FILES = ("node-feat.csv.gz", "node-label.csv.gz", "edge.csv.gz")

_MASKS = ("train_masks", "val_masks", "test_masks")
_YEAR = 5  # `local_info` has status, gender, major, minor, housing, year and high school


def read_facebook100(folder: Path, name: str) -> Graph:
    """Reads a school: the year is the label, and five other fields are one-hot. 0 is missing."""
    path = folder / f"{name.rpartition('/')[2]}.mat"
    with reading(path):
        adjacency, fields = read_mat(path, ("A", "local_info"))
        if fields.ndim != 2 or fields.shape[1] <= _YEAR:
            raise ValueError(
                f"local_info has shape {fields.shape}, and its sixth column is the year"
            )
        widths = [len(np.unique(field)) for field in fields.T[:_YEAR]]
        check_room(len(fields) * sum(widths), "its one-hot features")
        columns = [field[:, None] == np.unique(field[field > 0]) for field in fields.T[:_YEAR]]
        years = fields[:, _YEAR]
        return Graph(
            features=scipy.sparse.csr_array(np.hstack(columns)),
            labels=np.where(
                years > 0, np.searchsorted(np.unique(years[years > 0]), years), UNLABELLED
            ),
            edges=scipy.sparse.coo_array(checked_indices(adjacency)),
            name=name,
        )


def read_npz(path: Path, name: str) -> Graph:
    """Reads a graph in the layout of gnn-benchmark, or of heterophilous-graphs."""
    with _opened(path) as arrays:

        def matrix(prefix: str) -> scipy.sparse.csr_array:
            parts = tuple(arrays[f"{prefix}_{part}"] for part in ("data", "indices", "indptr"))
            shape = tuple(arrays[f"{prefix}_shape"])
            return checked_indices(scipy.sparse.csr_array(parts, shape=shape))

        notes, parts = LoadingNotes(), None
        if "node_features" in arrays:
            features, labels, edges = (arrays[k] for k in ("node_features", "node_labels", "edges"))
            if all(name in arrays for name in _MASKS):  # the first of its ten splits
                parts = Parts(*(np.atleast_2d(arrays[name])[0] > 0 for name in _MASKS))
        elif "adj_data" in arrays:
            labels, edges = arrays["labels"], matrix("adj")
            if "attr_matrix" in arrays or "attr_data" in arrays:
                features = arrays["attr_matrix"] if "attr_matrix" in arrays else matrix("attr")
            else:
                features = scipy.sparse.eye_array(len(labels))
                notes.warn(f"{path} has no features, so each node gets one of its own")
        else:
            raise ValueError(
                "it has neither gnn-benchmark's adj_data nor heterophilous-graphs' node_features, "
                f"but {', '.join(list(arrays)[:12])}"
            )
        graph = Graph(features=features, labels=labels, edges=edges, name=name, parts=parts)
        return notes.added_to(graph)


def read_matrix(path: Path) -> Any:
    """A SciPy sparse matrix, or the one array of a NumPy archive."""
    with _opened(path) as arrays:
        if len(arrays) == 1:
            return arrays[arrays.files[0]]
        return checked_indices(scipy.sparse.load_npz(path))


def read_reddit(folder: Path, name: str) -> Graph:
    nodes_path, graph_path = (folder / file for file in REDDIT_FILES)
    edges = read_matrix(graph_path)
    with _opened(nodes_path) as arrays:
        return Graph(features=arrays["feature"], labels=arrays["label"], edges=edges, name=name)


def read_ogb(folder: Path, name: str) -> Graph:
    return read_ogb_files(folder / "raw", name)


def read_ogb_files(folder: Path, name: str) -> Graph:
    """OGB writes a missing label as nan."""

    def table(file: str, dtype: type) -> np.ndarray:
        with reading(folder / file):
            rows = pd.read_csv(folder / file, header=None, dtype=dtype, skip_blank_lines=False)
            return rows.to_numpy()

    features, labels, edges = map(table, OGB_FILES, (np.float32, np.float64, np.int64))
    with reading(folder):
        if labels.shape[1] != 1:
            raise ValueError(f"a node has {labels.shape[1]} labels, and must have one")
        labels = np.where(np.isnan(labels[:, 0]), UNLABELLED, labels[:, 0])
        return Graph(features=features, labels=labels, edges=edges, name=name)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """Opens a .npz file, unless its arrays would unpack to more than the memory holds."""
    with reading(path):
        with zipfile.ZipFile(path) as archive:
            check_room(sum(member.file_size for member in archive.infolist()), "its arrays")
        with np.load(path) as arrays:
            yield arrays
