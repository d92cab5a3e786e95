"""Geom-GCN's layout (Pei et al. 2020): whole feature vectors, or lists of indices."""

import re
from pathlib import Path

import numpy as np
import scipy.sparse

from jgnnmi.data.graph import Graph
from jgnnmi.data.limits import MAX_FEATURES
from jgnnmi.data.published.number_rows import read_number_rows, stacked
from jgnnmi.errors import InputError

NODES_FILE = "out1_node_feature_label.txt"
EDGES_FILE = "out1_graph_edges.txt"


def read_geom_gcn(folder: Path, name: str) -> Graph:
    """Reads rows of `node_id, features..., label`, in any order, and rows of two node ids."""
    path = folder / NODES_FILE
    header, rows = read_number_rows(path)
    if header and not re.sub(r"[ _]|\(.*\)", "", header).endswith("nodeidfeaturelabel"):
        raise InputError(f"{path} must have the columns node_id, feature, label")
    nodes = sorted(rows.values(), key=lambda row: row[0])
    lists = [row[1:-1] for row in nodes]
    if not any(map(len, lists)) or [row[0] for row in nodes] != list(range(len(nodes))):
        raise InputError(
            f"{path} must have one row of id, features and label for each node, with ids from 0 "
            "and none missing or repeated"
        )
    values, lengths = np.concatenate(lists), list(map(len, lists))
    may_index = values.max() > 1 and np.array_equal(values, values.clip(0, MAX_FEATURES) // 1)
    # A whole vector that has lost a number still repeats its values, and indices seldom do.
    varied = len(set(lengths)) > 1 and 2 * sum(map(len, map(set, lists))) > len(values)
    if may_index and (varied or "feature_amount" in header):
        entries = np.repeat(np.arange(len(nodes)), lengths), values.astype(int)
        features = scipy.sparse.csr_array(
            (np.ones(len(values), bool), entries), (len(nodes), int(values.max()) + 1)
        )
    else:
        stacked(path, rows)  # refuses a row of another length
        features = scipy.sparse.csr_array(np.array(lists))
    edges = stacked(folder / EDGES_FILE, read_number_rows(folder / EDGES_FILE)[1])
    return Graph(
        features=features, labels=np.array([row[-1] for row in nodes]), edges=edges, name=name
    )
