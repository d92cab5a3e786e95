"""Audits a PyTorch Geometric model, with shadows from the same training function."""

from collections.abc import Callable

import numpy as np
import torch
from torch_geometric.nn import GCN

import jgnnmi

graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=400))  # or jgnnmi.load("cora"), or your own Graph


def train(features: np.ndarray, edges: np.ndarray, labels: np.ndarray) -> Callable:
    """A label of -1 marks a node that must not be trained on."""
    model = GCN(features.shape[1], 32, num_layers=2, out_channels=graph.num_classes)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(40):
        optimizer.zero_grad()
        logits = model(torch.tensor(features), torch.tensor(edges))
        torch.nn.functional.cross_entropy(logits, torch.tensor(labels), ignore_index=-1).backward()
        optimizer.step()

    def predict(features: np.ndarray, edges: np.ndarray) -> np.ndarray:
        return model.eval()(torch.tensor(features), torch.tensor(edges)).detach().numpy()

    return predict


torch.manual_seed(0)
members = np.random.default_rng(0).permutation(graph.num_nodes)[:200]
model = train(
    graph.features[members].toarray(),
    np.array(graph.adjacency[members][:, members].nonzero(), np.int64),
    graph.labels[members].astype(np.int64),
)

config = jgnnmi.AuditConfig(attacks="loss,lira,learned", shadows=8)
results = jgnnmi.audit(graph, members, model, config, train=train)
print(results.summary[["attack", "auc", "tpr_at_1pct"]])
print(results.tables["risk"].query("attack == 'learned'").nlargest(5, "risk")[["node", "risk"]])
