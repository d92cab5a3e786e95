"""The study in plain PyTorch Geometric: members' rows only, no data loader, every core."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torch_geometric.nn import GATConv, GCNConv, SAGEConv

from benchmarks.measuring import Measured, timed

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
EPOCHS = 200
_UNREAD = ("adjacency", "queries", "attack_splits")

Arrays = dict[str, Any]


def tensors(arrays: Arrays) -> Arrays:
    dense = {
        k: v.toarray() if k == "features" else v for k, v in arrays.items() if k not in _UNREAD
    }
    return {name: torch.as_tensor(array, device=DEVICE) for name, array in dense.items()}


class Target(torch.nn.Module):
    def __init__(self, model: str, features: int, classes: int) -> None:
        super().__init__()
        if model == "gat":
            self.first, self.last = GATConv(features, 64, heads=8), GATConv(8 * 64, classes)
        elif model == "gcn":
            self.first = GCNConv(features, 64, cached=True)
            self.last = GCNConv(64, classes, cached=True)
        else:
            self.first, self.last = SAGEConv(features, 64), SAGEConv(64, classes)

    def forward(self, graph: Arrays) -> torch.Tensor:
        return self.last(self.first(graph["features"], graph["edges"]).relu(), graph["edges"])


def train_target(model: str, members: Arrays, epochs: int) -> Target:
    target = Target(model, members["features"].shape[1], int(members["classes"])).to(DEVICE)
    optimizer = torch.optim.Adam(target.parameters(), 0.01, weight_decay=5e-4)
    for _ in range(epochs):
        optimizer.zero_grad()
        loss = cross_entropy(target(members), members["labels"])
        loss.backward()
        optimizer.step()
    loss.item()  # waits for the device
    return target


def training(model: str, whole: Arrays, splits: Sequence[Arrays]) -> Measured:
    torch.manual_seed(0)
    whole, splits = tensors(whole), [tensors(split) for split in splits]
    train_target(model, splits[0], 2)
    seconds, targets = timed(lambda: [train_target(model, split, EPOCHS) for split in splits])
    accuracies = []
    for target, split in zip(targets, splits, strict=True):
        fresh = Target(model, whole["features"].shape[1], int(whole["classes"])).to(DEVICE)
        fresh.load_state_dict(target.state_dict())  # GCN's cache is of the training graph
        right = fresh(whole).argmax(1) == whole["labels"]
        accuracies.append(right[~split["is_member"]].float().mean().item())
    return Measured(seconds / len(splits), float(np.mean(accuracies)))


def train_attacker(rows: torch.Tensor, membership: torch.Tensor, epochs: int) -> torch.nn.Module:
    layers = torch.nn.Linear(rows.shape[1], 64), torch.nn.ReLU(), torch.nn.Linear(64, 1)
    attacker = torch.nn.Sequential(*layers).to(DEVICE)
    optimizer = torch.optim.Adam(attacker.parameters(), 0.001)
    for _ in range(epochs):
        for batch in torch.randperm(len(rows), device=DEVICE).split(32):
            optimizer.zero_grad()
            loss = binary_cross_entropy_with_logits(attacker(rows[batch])[:, 0], membership[batch])
            loss.backward()
            optimizer.step()
    loss.item()
    return attacker


def attacker(case: Arrays) -> Measured:
    torch.manual_seed(0)
    case = tensors(case)
    rows, membership = case["rows"][case["known"]], case["is_member"][case["known"]].float()
    train_attacker(rows, membership, 1)
    seconds, network = timed(lambda: train_attacker(rows, membership, EPOCHS))
    scores = network(case["rows"][case["scored"]])[:, 0].detach().cpu()
    return Measured(seconds, roc_auc_score(case["is_member"][case["scored"]].cpu(), scores))


def reproduction(cells: Sequence[Arrays], case: Arrays) -> Measured:
    """Extrapolated: a fifth of one target of each cell and model, and one whole attacker.

    Imports, sampling, queries and metrics count as free.
    """
    seconds, splits, attackers_a_target = 0.0, 5, 9
    an_attacker = attacker(case).seconds
    for members in map(tensors, cells):
        for model in ("gcn", "sage", "gat"):
            train_target(model, members, 2)
            fifth = timed(lambda: train_target(model, members, EPOCHS // 5))[0]  # noqa: B023
            seconds += splits * (5 * fifth + attackers_a_target * an_attacker)
    return Measured(seconds)
