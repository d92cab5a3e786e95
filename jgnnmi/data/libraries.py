"""Graphs of other libraries, which are read without importing those libraries."""

import dataclasses
import functools
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from jgnnmi.data.arrays import as_numbers, from_tensor
from jgnnmi.data.graph import UNLABELLED, Graph
from jgnnmi.data.graph_sets import GraphSet
from jgnnmi.data.notes import LoadingNotes
from jgnnmi.data.parts import Parts
from jgnnmi.data.tables.config import TableConfig
from jgnnmi.data.tables.formats import NODE, networkx_edges
from jgnnmi.data.tables.own_tables import load_tables
from jgnnmi.data.valued import with_values
from jgnnmi.errors import InputError

_NEEDED = "a Data with x, y and edge_index is needed"


def from_networkx(graph: Any, config: TableConfig | None = None) -> Graph:
    """Builds a graph from a networkx graph, whose node attributes are read as a table's columns.

    An attribute may be a list of numbers.
    """
    if not (hasattr(graph, "nodes") and callable(getattr(graph, "edges", None))):
        raise InputError(f"a networkx graph is needed, not {type(graph).__name__}")
    nodes = pd.DataFrame([{NODE: str(node), **facts} for node, facts in graph.nodes(data=True)])
    config = config or TableConfig()
    if config.schema:  # otherwise one private node would decide the order of the columns
        nodes = nodes[sorted(nodes, key=str)]
    notes, edges = LoadingNotes(), networkx_edges(graph)
    if "weight" not in edges and any(facts for _, _, facts in graph.edges(data=True)):
        notes.warn("the edges' data, other than weights, is ignored")
    directed = config.directed or graph.is_directed()
    config = dataclasses.replace(config, id_column=NODE, directed=directed)
    return notes.added_to(load_tables(edges, nodes, config=config))


def from_pyg(data: Any, task: str | None = None) -> Graph:
    """From PyTorch Geometric's `Data`: `x`, `y`, `edge_index` or `adj_t`, weights and masks.

    A label of NaN is none. Masks that hold one split are kept as `Graph.parts`. A list, a `Batch`
    or a data set of graphs with one label each gives a `GraphSet`.

    Args:
        data: It is not changed.
        task: Under `node_regression`, `y` holds numbers. `link_prediction` needs no `y` or `x`.
    """
    if is_hetero(data):
        raise InputError("a HeteroData goes to audit or harden, with a model of your own")
    if is_graph_list(data):
        return _graph_set(data)
    if task == "link_prediction":
        return with_labels(data, np.zeros(data.num_nodes), needs_features=False)
    if getattr(data, "y", None) is None:
        raise InputError(f"{_NEEDED}; it has no y, as only task=link_prediction allows")
    labels = np.asarray(from_tensor(data.y))
    if task == "node_regression":
        return with_labels(data, labels.astype(float), is_numeric=True)
    if labels.dtype.kind == "f" and (np.nan_to_num(labels) % 1).any():
        raise InputError("labels must be whole numbers; for any others, give task=node_regression")
    return with_labels(data, labels)


def with_labels(
    data: Any, labels: np.ndarray, *, is_numeric: bool = False, needs_features: bool = True
) -> Graph:
    """As `from_pyg`, with these labels in place of `data.y`."""
    if (features := getattr(data, "x", None)) is None and needs_features:
        raise InputError(f"{_NEEDED}; it has no x")
    notes, (pairs, weights) = LoadingNotes(), _edges(data)
    if weights is not None:
        notes.warn("weights and other data of edges are ignored by the built-in methods")
    splits = splits_of(data) if needs_features else []
    if len(splits) > 1:
        notes.tell(f"the masks hold {len(splits)} splits, so none is the graph's own")
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    make: Any = functools.partial(with_values, labels) if is_numeric else Graph
    if labels.dtype.kind == "f":
        labels = np.where(np.isnan(labels), UNLABELLED, labels)
    graph = make(
        features=np.ones((len(labels), 1)) if features is None else from_tensor(features),
        labels=labels,
        edges=pairs,
        directed=True,
        edge_weights=weights,
        parts=splits[0] if len(splits) == 1 else None,
    )
    return notes.added_to(graph)


def is_pyg_data(given: Any) -> bool:
    """Whether it is a `Data`, a `HeteroData`, or several graphs."""
    if isinstance(given, Graph):
        return False
    return is_hetero(given) or is_graph_list(given) or hasattr(given, "edge_index")


def is_hetero(given: Any) -> bool:
    return hasattr(type(given), "edge_types")


def is_graph_list(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return bool(given) and all(hasattr(each, "edge_index") for each in given)
    return any(hasattr(type(given), name) for name in ("to_data_list", "index_select"))


def graph_list(given: Any) -> list[Any]:
    return given.to_data_list() if hasattr(given, "to_data_list") else list(given)


def _graph_set(given: Any) -> GraphSet:
    graphs = graph_list(given)
    sizes = np.array([graph.num_nodes or 0 for graph in graphs])
    labels: Any = [
        np.ravel(from_tensor(graph.y)) if graph.y is not None else [] for graph in graphs
    ]
    if len(graphs) == 1 or any(len(own) != 1 for own in labels):
        raise InputError(
            "several graphs are for graph_classification, and each needs one class as its y; for "
            "a task on nodes, give one Data"
        )
    rows = [as_numbers(graph.x, "x") for graph in graphs if graph.x is not None and graph.num_nodes]
    if rows and (len({own.shape[1:] for own in rows}) > 1 or len(rows) < np.count_nonzero(sizes)):
        raise InputError("every graph's x must have the same features")
    firsts, classes = np.cumsum(sizes) - sizes, np.concatenate(labels)
    edges = [
        np.asarray(from_tensor(graph.edge_index)).T + first
        for graph, first in zip(graphs, firsts, strict=True)
        if graph.edge_index is not None
    ]
    return GraphSet.of(
        features=np.concatenate(rows).reshape(sizes.sum(), -1)
        if rows
        else np.ones((sizes.sum(), 1)),
        edges=np.concatenate([np.empty((0, 2), int), *edges]),
        graph_of_node=np.repeat(np.arange(len(graphs)), sizes),
        labels=np.where(np.isnan(classes), UNLABELLED, classes),
    )


def splits_of(data: Any) -> list[Parts]:
    """Returns a split for each column of the masks. A mask of one column holds for every split."""
    if getattr(data, "train_mask", None) is None:
        return []
    nodes = (data.y if getattr(data, "x", None) is None else data.x).shape[0]

    def columns(name: str) -> np.ndarray:
        given = getattr(data, f"{name}_mask", None)
        values = np.asarray([] if given is None else from_tensor(given))
        if len(values) == nodes and np.isin(values, (0, 1)).all():
            return values.astype(bool).reshape(nodes, -1).T
        return np.isin(np.arange(nodes), values)[None]

    masks = [columns(name) for name in ("train", "val", "test")]
    if len({len(mask) for mask in masks} - {1}) > 1:
        raise InputError("train_mask, val_mask and test_mask hold different numbers of splits")
    return [Parts(*split) for split in zip(*np.broadcast_arrays(*masks), strict=True)]


def _edges(data: Any) -> tuple[np.ndarray, Any]:
    """Pairs from source to target, and their weights if there are any."""
    given = (getattr(data, name, None) for name in ("edge_weight", "edge_attr"))
    weights = next((from_tensor(each) for each in given if each is not None), None)
    if getattr(data, "edge_index", None) is not None:
        return np.asarray(from_tensor(data.edge_index)).T, weights
    transposed = from_tensor(getattr(data, "adj_t", None))
    if not scipy.sparse.issparse(transposed):
        raise InputError(f"{_NEEDED}; it has no edge_index, nor a sparse torch tensor adj_t")
    if weights is None and (transposed.data != 1).any():
        weights = transposed.data
    return np.stack(transposed.coords[::-1], axis=1), weights
