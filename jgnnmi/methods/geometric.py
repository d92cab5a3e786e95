"""PyTorch Geometric's modules and trainings as plain functions. Only giving one imports torch."""

import copy
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from jgnnmi.data.libraries import weights_name
from jgnnmi.methods.calling import WEIGHTS, parameter_among


def as_function(model: Any, like: Any = None) -> Any:
    """A module answers from a copy, in evaluation mode. `like` is its `Data`. All else stays."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module):
        return model
    module = copy.deepcopy(model).eval()
    for layer in module.modules():
        if getattr(layer, "cached", False):  # it would answer every query on its first graph
            layer.cached = False
            for name in ("_cached_edge_index", "_cached_adj_t", "_cached_x"):
                setattr(layer, name, None)
    parameters = list(inspect.signature(module.forward).parameters.values())
    first = next(module.parameters(), torch.zeros(()))

    def predict(features: np.ndarray, edges: np.ndarray, weights: Any = None) -> Any:
        data = _data(features, edges, weights, like).to(first.device)
        with torch.no_grad():
            if len(parameters) == 1 or parameters[0].name in ("data", "batch", "graph"):
                return module(data)
            named, name = {}, weights_name(data)
            if name and (
                own := parameter_among(module.forward, [name])
                or parameter_among(module.forward, WEIGHTS)
            ):
                named[own] = data[name]
            elif name and len(parameters) > 2 and parameters[2].name in ("w", "weight", "ew"):
                named[parameters[2].name] = data[name]
            elif name and len(parameters) > 2 and parameters[2].default is parameters[2].empty:
                return module(data.x, data.edge_index, data[name])
            return module(data.x, data.edge_index, **named)

    return predict


def as_training(train: Callable[..., Any], like: Any) -> Callable[..., Any]:
    """A function of one `Data` gets one like the user's, with -1 for the labels that are hidden."""
    try:
        inspect.signature(train).bind(like)
    except TypeError:
        return train
    import torch

    def training(
        features: Any, edges: Any, labels: Any, weights: Any = None, validation: Any = None
    ) -> Any:
        data = _data(features, edges, weights, like)
        validation = np.full_like(labels, -1) if validation is None else validation
        known = torch.as_tensor(np.maximum(labels, validation))
        data.y = known.reshape(-1, *like.y.shape[1:]).to(like.y.dtype)
        masks = [each.reshape(len(each), -1)[:, 0] >= 0 for each in (labels, validation)]
        data.train_mask, data.val_mask = map(torch.as_tensor, masks)
        data.test_mask = ~(data.train_mask | data.val_mask)
        return as_function(train(data.to(like.x.device)), like)

    training.__name__ = getattr(train, "__name__", "train")
    return training


def _data(features: np.ndarray, edges: np.ndarray, weights: Any, like: Any) -> Any:
    import torch
    from torch_geometric.data import Data

    dtype = None if like is None else like.x.dtype
    data = Data(x=torch.as_tensor(features, dtype=dtype), edge_index=torch.as_tensor(edges))
    if weights is not None:
        data[weights_name(like) or "edge_weight"] = torch.as_tensor(weights)
    return data
