"""Graphs of other libraries, which are read without importing those libraries."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.data.arrays import from_tensor
from jgnnmi.data.graph import UNLABELLED, Graph
from jgnnmi.data.notes import LoadingNotes
from jgnnmi.data.parts import Parts
from jgnnmi.data.tables.formats import NODE, networkx_edges
from jgnnmi.data.tables.own_tables import TableConfig, load_tables
from jgnnmi.errors import InputError


def from_networkx(graph: Any, config: TableConfig | None = None) -> Graph:
    """The nodes' attributes are read as a node table's columns; one may be a list of numbers."""
    if not (hasattr(graph, "nodes") and callable(getattr(graph, "edges", None))):
        raise InputError(f"a networkx graph is needed, not {type(graph).__name__}")
    nodes = pd.DataFrame([{NODE: str(node), **facts} for node, facts in graph.nodes(data=True)])
    config = config or TableConfig()
    if config.schema:  # or the first node's attributes would decide the order
        nodes = nodes[sorted(nodes, key=str)]
    notes, edges = LoadingNotes(), networkx_edges(graph)
    if "weight" not in edges and any(facts for _, _, facts in graph.edges(data=True)):
        notes.warn("the edges' data, other than weights, is ignored")
    directed = config.directed or graph.is_directed()
    config = dataclasses.replace(config, id_column=NODE, directed=directed)
    return notes.added_to(load_tables(edges, nodes, config=config))


def from_pyg(data: Any) -> Graph:
    """From PyTorch Geometric's `Data`: `x`, `y`, `edge_index`, and any weights and masks.

    A label of NaN is none. Of several splits, the first is kept as `Graph.parts`.
    """
    if missing := [k for k in ("x", "y", "edge_index") if getattr(data, k, None) is None]:
        raise InputError(f"a Data with x, y and edge_index is needed; it has no {missing[0]}")
    return with_labels(data, np.asarray(from_tensor(data.y)))


def with_labels(data: Any, labels: np.ndarray) -> Graph:
    notes, weights = LoadingNotes(), weights_name(data)
    if weights:
        notes.warn("weights and other data of edges are ignored by the built-in methods")
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    graph = Graph(
        features=from_tensor(data.x),
        labels=np.where(np.isnan(labels), UNLABELLED, labels)
        if labels.dtype.kind == "f"
        else labels,
        edges=np.asarray(from_tensor(data.edge_index)).T,
        directed=True,
        edge_weights=weights and from_tensor(getattr(data, weights)),
        parts=None if getattr(data, "train_mask", None) is None else _parts(data, len(labels)),
    )
    return notes.added_to(graph)


def is_pyg_data(given: Any) -> bool:
    return hasattr(given, "edge_index") and not isinstance(given, Graph)


def weights_name(data: Any) -> str | None:
    return next(
        (k for k in ("edge_weight", "edge_attr") if getattr(data, k, None) is not None), None
    )


def _parts(data: Any, nodes: int) -> Parts:
    def mask(name: str) -> np.ndarray:
        given = getattr(data, f"{name}_mask", None)
        values = np.asarray([] if given is None else from_tensor(given))
        values = values[:, 0] if values.ndim == 2 else values
        is_mask = len(values) == nodes and np.isin(values, (0, 1)).all()
        return values.astype(bool) if is_mask else np.isin(np.arange(nodes), values)

    return Parts(mask("train"), mask("val"), mask("test"))
