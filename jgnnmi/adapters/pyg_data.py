"""The `Data` that a query or a shadow gets: the user's own, on other nodes and edges."""

import copy
from typing import Any

import numpy as np

from jgnnmi.adapters.user_functions import Origin
from jgnnmi.data.arcs import Arcs, arcs_among
from jgnnmi.data.arrays import from_tensor

MASKS = ("train_mask", "val_mask", "test_mask")


def data_like(like: Any, features: np.ndarray, edges: np.ndarray, origin: Origin) -> Any:
    """Every attribute of a node or an edge is cut to those that are kept. The rest are copied."""
    import torch
    from torch_geometric.data import Data

    if like is None:
        data = Data(x=torch.as_tensor(features), edge_index=torch.as_tensor(edges))
        if origin.weights is not None:
            data.edge_weight = torch.as_tensor(origin.weights)
        return data
    data = copy.copy(like)
    for name, value in like.to_dict().items():
        if name == "x":
            data.x = in_layout_of(value, torch.as_tensor(features, dtype=value.dtype))
        elif name == "edge_index":
            data.edge_index = torch.as_tensor(edges, dtype=value.dtype, device=value.device)
        elif name == "num_nodes":
            data.num_nodes = len(features)
        elif _is_adjacency(value, like.num_nodes):
            data[name] = _adjacency_among(value, origin.nodes, edges)
        elif like.is_node_attr(name):
            data[name] = _taken(value, origin.nodes, like.__cat_dim__(name, value))
        elif like.is_edge_attr(name):
            data[name] = _taken(value, origin.edges, like.__cat_dim__(name, value))
        elif torch.is_tensor(value):
            data[name] = value.detach().clone()
    return data


def with_training_nodes(like: Any, nodes: np.ndarray, labels: Any, validation: Any) -> Any:
    """A copy whose masks and labels are a shadow's. Those of `nodes` have -1 for no label."""
    import torch

    data = copy.copy(like)
    has_room_for_nan = like.y.is_floating_point() or not are_values(labels)
    data.y = like.y.clone() if has_room_for_nan else like.y.float()
    train, held_out = np.zeros((2, like.num_nodes), bool)
    for mask, own in ((train, labels), (held_out, validation)):
        mask[nodes] = ~np.isnan(own) if are_values(own) else own.reshape(len(own), -1)[:, 0] >= 0
    known = train | held_out
    given = torch.as_tensor(np.fmax(labels, validation)[known[nodes]]).to(data.y)
    data.y[torch.as_tensor(known)] = given.reshape(-1, *like.y.shape[1:])
    for name, mask in zip(MASKS, (train, held_out, ~known), strict=True):
        data[name] = torch.as_tensor(mask, device=like.y.device)
        if name in like and like[name].ndim == 2:  # whichever split is picked, it is this one
            data[name] = data[name][:, None].repeat(1, like[name].shape[1])
    return data


def hide_labels(store: Any, labels: np.ndarray) -> None:
    """Hides those of the test nodes: with -1, or in a regression with NaN."""
    hidden = store.test_mask.reshape(len(store.y), -1)[:, 0]
    store.y[hidden] = np.nan if are_values(labels) else -1


def are_values(labels: np.ndarray) -> bool:
    """Whether they are a regression's numbers, for which NaN marks a missing one."""
    return labels.ndim == 1 and labels.dtype.kind == "f"


def _taken(value: Any, places: np.ndarray, axis: int) -> Any:
    """A place of -1 is an edge that was never given. Its real numbers are 1, and the others 0."""
    import torch

    if isinstance(value, list | tuple):
        return [value[place] for place in places]
    if isinstance(value, np.ndarray):
        return value.take(places, axis)
    if value.layout != torch.strided:
        return in_layout_of(value, _taken(value.to_dense(), places, axis))
    index = torch.as_tensor(places, dtype=torch.long, device=value.device)
    taken = value.detach().index_select(axis, index.clamp(min=0))
    taken.movedim(axis, 0)[index < 0] = int(value.is_floating_point())
    return taken


def _is_adjacency(value: Any, nodes: int) -> bool:
    return "sparse" in str(getattr(value, "layout", "")) and value.shape == (nodes, nodes)


def _adjacency_among(matrix: Any, nodes: np.ndarray, edges: np.ndarray) -> Any:
    import torch

    entries = from_tensor(matrix)
    arcs = Arcs(np.stack(entries.coords, axis=1), entries.data)
    (pairs, values), _ = arcs_among(arcs, matrix.shape[0], nodes, edges)
    ends, entries = torch.as_tensor(pairs.T), torch.as_tensor(values)
    part = torch.sparse_coo_tensor(
        ends, entries, (len(nodes), len(nodes)), dtype=matrix.dtype, check_invariants=True
    )
    return in_layout_of(matrix, part.coalesce())


def in_layout_of(like: Any, tensor: Any) -> Any:
    tensor = tensor.to(like.device)
    return tensor if tensor.layout == like.layout else tensor.to_sparse(layout=like.layout)
