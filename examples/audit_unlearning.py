"""Audits your own way of unlearning: are the nodes that it deletes really gone?"""

import torch
from torch_geometric.data import Data
from torch_geometric.nn import GCN

import jgnnmi

graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=1200, classes=4, features=400))
data = Data(
    x=torch.tensor(graph.features.toarray()),
    y=torch.tensor(graph.labels).long(),
    edge_index=torch.tensor(graph.adjacency.tocoo().coords).long(),
)


def call(model: torch.nn.Module, data: Data) -> torch.Tensor:
    return model(data.x, data.edge_index)


def descend(model: torch.nn.Module, data: Data, epochs: int, rate: float) -> torch.nn.Module:
    optimizer = torch.optim.Adam(model.parameters(), rate)
    for _ in range(epochs):
        optimizer.zero_grad()
        logits = call(model, data)[data.train_mask]
        torch.nn.functional.cross_entropy(logits, data.y[data.train_mask]).backward()
        optimizer.step()
    return model


def train(data: Data) -> torch.nn.Module:
    return descend(GCN(400, 16, 2, 4), data, 40, 0.02)


def shrink_and_tune(model: torch.nn.Module, kept: Data, deleted: Data) -> torch.nn.Module:
    for weights in model.parameters():
        weights.data *= 0.7
    return descend(model, kept, 5, 0.005)


config = jgnnmi.DeletionConfig(deleted=200, max_auc=0.6)
results = jgnnmi.audit_deletion(data, config, train=train, unlearn=shrink_and_tune, call=call)
columns = ["unlearning", "auc", "auc_low", "auc_high", "test_acc", "cost", "auc_with_older"]
print(results.tables["deletion"][columns].round(2).to_string(index=False))
print("Passed." if results.passed else "The deleted nodes can still be found.")
