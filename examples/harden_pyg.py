"""Trains a three-layer PyTorch Geometric model on mini-batches of subgraphs, with class weights.
Then it audits the model, hardens it, and serves the result in a process that has no JAX."""

import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from torch_geometric.data import Data
from torch_geometric.loader import RandomNodeLoader
from torch_geometric.nn import GraphSAGE

import jgnnmi

torch.manual_seed(0)
graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=1000, classes=4, features=400))
data = Data(
    x=torch.tensor(graph.features.toarray()),
    y=torch.tensor(graph.labels).long().clamp(max=2),  # one class is twice as common
    edge_index=torch.tensor(graph.adjacency.tocoo().coords).long(),
    train_mask=torch.randperm(1000) < 500,
)


def call(model: torch.nn.Module, data: Data) -> torch.Tensor:
    return model(data.x, data.edge_index)


def train(data: Data, epochs: int = 15) -> torch.nn.Module:
    """A defence such as `early_stopping` can set `epochs`, since it is a parameter."""
    model = GraphSAGE(data.num_features, 32, num_layers=3, out_channels=3)
    class_weights = 1 / data.y[data.train_mask].bincount(minlength=3)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(epochs):
        for batch in RandomNodeLoader(data, num_parts=2, shuffle=True):
            logits, labels = call(model, batch)[batch.train_mask], batch.y[batch.train_mask]
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits, labels, weight=class_weights).backward()
            optimizer.step()
    return model.eval()


model = train(data)
config = jgnnmi.AuditConfig(setting="transductive", attacks="loss,stand_in")
before = jgnnmi.audit(data, data.train_mask, model, config, call=call)  # it needs no training
print(before)

# Without these two it tries more defences, and confirms the best with stronger attacks.
quick = {"defences": "early_stopping:3,noisy_training:0.5:2:2", "shadows": 16}
search = jgnnmi.HardenConfig(utility="balanced_accuracy", max_accuracy_loss=0.05, **quick)
results = jgnnmi.harden(data, search, model=model, call=call, train=train)
print(results)

hardened = jgnnmi.defences.defend(train, results.recommended)(data)
after = jgnnmi.audit(data, data.train_mask, hardened, config, call=call)
print(after)

SERVER = """
import sys
sys.modules["jax"] = sys.modules["jgnnmi"] = None  # so that importing either fails
import torch
model, x, edge_index = torch.load(sys.argv[1], weights_only=False)
print(*model(x, edge_index).argmax(1).tolist())
"""
with tempfile.TemporaryDirectory() as folder:
    torch.save((hardened, data.x, data.edge_index), file := Path(folder, "model.pt"))
    served = subprocess.check_output([sys.executable, "-c", SERVER, file], text=True)
right = torch.tensor(list(map(int, served.split()))) == data.y
accuracy = right[~data.train_mask].float().mean().item()
print(f"Served without JAX, its accuracy on the non-members is {accuracy:.1%}")
