"""Geom-GCN's layout (Pei et al. 2020), with whole feature vectors: Chameleon."""

from pathlib import Path

import numpy as np
import scipy.sparse

from jgnnmi.data.graph import Graph
from jgnnmi.data.text_rows import read_number_rows
from jgnnmi.errors import InputError

NODES_FILE = "out1_node_feature_label.txt"
EDGES_FILE = "out1_graph_edges.txt"


def read_geom_gcn(folder: Path, name: str) -> Graph:
    """Reads rows of `node_id, features..., label`, in any order, and rows of two node ids."""
    header, nodes = read_number_rows(folder / NODES_FILE)
    if header and not "".join(header).replace("_", "").endswith("nodeidfeaturelabel"):
        raise InputError(f"{folder / NODES_FILE} must have the columns node_id, feature, label")
    if (
        not len(nodes)
        or nodes.shape[1] < 3
        or not np.array_equal(np.sort(nodes[:, 0]), np.arange(len(nodes)))
    ):
        raise InputError(
            f"{folder / NODES_FILE} must have one row of id, features and label for each node, "
            "with ids from 0 and none missing or repeated"
        )
    nodes = nodes[np.argsort(nodes[:, 0])]
    return Graph(
        features=scipy.sparse.csr_array(nodes[:, 1:-1]),
        labels=nodes[:, -1],
        edges=read_number_rows(folder / EDGES_FILE)[1],
        name=name,
    )
