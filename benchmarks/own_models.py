"""`stand_in` and `weights` beside `learned`, on ten PyTorch Geometric models of each kind."""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch_geometric.nn import GATConv, SAGEConv

import jgnnmi

_EPOCHS = 200


class Sage(torch.nn.Module):
    rate = 0.01

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.first, self.last = SAGEConv(features, 64), SAGEConv(64, classes)

    def forward(self, x: torch.Tensor, edge_index: torch.Tensor) -> torch.Tensor:
        hidden = torch.dropout(self.first(x, edge_index).relu(), 0.5, self.training)
        return self.last(hidden, edge_index)


class Gat(torch.nn.Module):
    """As in its paper: eight heads, and heavy dropout of the input, hidden rows and attention."""

    rate = 0.005

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.first = GATConv(features, 8, heads=8, dropout=0.6)
        self.last = GATConv(64, classes, dropout=0.6)

    def forward(self, x: torch.Tensor, edge_index: torch.Tensor) -> torch.Tensor:
        if self.training:  # only the entries that are set, which is far quicker
            filled = x.nonzero(as_tuple=True)
            x = x.index_put(filled, torch.dropout(x[filled], 0.6, True))
        hidden = torch.nn.functional.elu(self.first(x, edge_index))
        return self.last(torch.dropout(hidden, 0.6, self.training), edge_index)


def training_of(kind: Any, classes: int) -> Callable[..., torch.nn.Module]:
    def train(features: np.ndarray, edges: np.ndarray, labels: np.ndarray) -> torch.nn.Module:
        x, edge_index, y = map(torch.as_tensor, (features, edges, labels))
        model = kind(x.shape[1], classes)
        optimizer = torch.optim.Adam(model.parameters(), kind.rate, weight_decay=5e-4)
        for _ in range(_EPOCHS):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x, edge_index), y, ignore_index=-1).backward()
            optimizer.step()
        return model

    return train


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", default=["cora", "citeseer"])
    parser.add_argument("--shadow_dir", help="keeps the trainings, which take most of the time")
    given = parser.parse_args()
    torch.set_flush_denormal(True)
    for dataset in given.datasets:
        graph = jgnnmi.load(dataset)
        config = jgnnmi.StudyConfig(
            models={
                kind.__name__ + " in PyG": training_of(kind, graph.num_classes)
                for kind in (Sage, Gat)
            },
            attacks=["stand_in", "weights", "learned", "leave_one_out"],
            samplers="random",
            edge_access="all_edges",
            splits=10,
            attack_splits=1,
            degree_control=False,
            shadow_dir=given.shadow_dir,
        )
        print(jgnnmi.study(graph, config), flush=True)
