"""Graphs of other libraries, which are read without importing those libraries."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from jgnnmi.data.graph import Graph
from jgnnmi.data.notes import LoadingNotes
from jgnnmi.data.own_tables import TableConfig, load_tables
from jgnnmi.errors import InputError

_NODE = "(node)"


def from_networkx(graph: Any, config: TableConfig | None = None) -> Graph:
    """The nodes' attributes are read as a node table's columns; one may be a list of numbers."""
    if not (hasattr(graph, "nodes") and callable(getattr(graph, "edges", None))):
        raise InputError(f"a networkx graph is needed, not {type(graph).__name__}")
    nodes = pd.DataFrame([{_NODE: str(node), **facts} for node, facts in graph.nodes(data=True)])
    if config and config.schema:  # or the first node's attributes would decide the order
        nodes = nodes[sorted(nodes, key=str)]
    listed = list(graph.edges(data=True))
    edges = pd.DataFrame([(str(u), str(v)) for u, v, _ in listed], columns=["source", "target"])
    notes = LoadingNotes()
    if any(facts for _, _, facts in listed):
        notes.warn("weights and other data of edges are ignored")
    config = dataclasses.replace(config or TableConfig(), id_column=_NODE)
    return notes.added_to(load_tables(edges, nodes, config=config))


def from_pyg(data: Any) -> Graph:
    """From the `x`, `y` and `edge_index` of PyTorch Geometric's `Data`. Its masks are not read."""
    parts = {name: getattr(data, name, None) for name in ("x", "y", "edge_index")}
    if missing := [name for name, part in parts.items() if part is None]:
        raise InputError(f"a Data with x, y and edge_index is needed; it has no {missing[0]}")
    features, labels, edges = map(_as_array, parts.values())
    notes = LoadingNotes()
    if any(getattr(data, name, None) is not None for name in ("edge_weight", "edge_attr")):
        notes.warn("weights and other data of edges are ignored")
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    return notes.added_to(Graph(features=features, labels=labels, edges=edges.T))


def _as_array(tensor: Any) -> Any:
    if not hasattr(tensor, "detach"):
        return np.asarray(tensor)
    tensor = tensor.detach().cpu()
    if "sparse" not in str(tensor.layout):
        return (tensor.float() if tensor.is_floating_point() else tensor).numpy()
    entries = tensor.to_sparse_coo().coalesce()
    parts = _as_array(entries.values()), tuple(entries.indices().numpy())
    return scipy.sparse.coo_array(parts, shape=tuple(tensor.shape))
