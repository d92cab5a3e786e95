"""Audits an ordinary PyTorch Geometric model: batch norm, early stopping, masks, weighted directed
edges and one logit. The audit begins at `config`."""

import copy

import torch
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv

import jgnnmi

torch.manual_seed(0)
y = torch.arange(600) % 2
sources, steps, places = (
    torch.randint(600, (1500,)),
    torch.randint(300, (1500,)),
    torch.randperm(600),
)
data = Data(
    x=torch.randn(600, 100) + 0.2 * y[:, None],
    y=y,
    edge_index=torch.stack([sources, (sources + 2 * steps) % 600]),
    edge_weight=torch.rand(1500),
    train_mask=places < 250,
    val_mask=(places >= 250) & (places < 350),
)


class Net(torch.nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.first, self.last = GCNConv(features, 16), GCNConv(16, 1)
        self.norm = torch.nn.BatchNorm1d(16)

    def forward(
        self, x: torch.Tensor, edge_index: torch.Tensor, edge_weight: torch.Tensor
    ) -> torch.Tensor:
        hidden = self.norm(self.first(x, edge_index, edge_weight)).relu()
        return self.last(hidden, edge_index, edge_weight).squeeze(1)


def call(model: Net, data: Data) -> torch.Tensor:
    return model(data.x, data.edge_index, data.edge_weight)


def train(data: Data) -> Net:
    def loss(mask: torch.Tensor) -> torch.Tensor:
        logits = call(model, data)[mask]
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, data.y[mask].float())

    model, lowest, waited = Net(data.num_features), torch.inf, 0
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(100):
        model.train().zero_grad()
        loss(data.train_mask).backward()
        optimizer.step()
        model.eval()
        if (validated := loss(data.val_mask).item()) < lowest:
            best, lowest, waited = copy.deepcopy(model), validated, 0
        elif (waited := waited + 1) == 5:
            break
    return best


config = jgnnmi.AuditConfig(attacks="loss,lira,learned", setting="transductive")
results = jgnnmi.audit(data, data.train_mask, train(data), config, call=call, train=train)
print(results.summary[["attack", "test_acc", "auc", "auc_low", "auc_high", "tpr_at_1pct"]])
print(results.tables["risk"].query("attack == 'learned'").nlargest(5, "risk")[["node", "risk"]])
