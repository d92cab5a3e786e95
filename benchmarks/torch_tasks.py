"""The other tasks' models as PyTorch Geometric's users write them, each on one core.

Each function gives the seconds of one training, and the trained model's outputs.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch_geometric import nn as pyg
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader
from torch_geometric.utils import subgraph, to_undirected

from benchmarks.measuring import timed

Result = tuple[float, np.ndarray]
_LAYERS = {"gcn": pyg.GCNConv, "sage": pyg.SAGEConv}

torch.set_num_threads(1)


class TwoLayers(nn.Module):
    def __init__(self, kind: str, inputs: int, head: int, outputs: int) -> None:
        super().__init__()
        if kind == "gat":
            self.first, self.second = pyg.GATConv(inputs, head, 8), pyg.GATConv(8 * head, outputs)
        else:
            self.first, self.second = _LAYERS[kind](inputs, 64), _LAYERS[kind](64, outputs)

    def forward(self, x: torch.Tensor, edge_index: torch.Tensor) -> torch.Tensor:
        return self.second(self.first(x, edge_index).relu(), edge_index)


class Pooled(nn.Module):
    def __init__(self, kind: str, inputs: int, classes: int) -> None:
        super().__init__()

        def layer(fan_in: int) -> nn.Module:
            if kind == "gin":
                return pyg.GINConv(pyg.MLP([fan_in, 32, 32]))
            return pyg.GATConv(fan_in, 8, 4) if kind == "gat" else _LAYERS[kind](fan_in, 32)

        self.layers = nn.ModuleList(map(layer, (inputs, 32, 32)))
        self.head = pyg.MLP([32, 32, classes], norm=None)

    def forward(self, batch: Any) -> torch.Tensor:
        rows = batch.x
        for layer in self.layers:
            rows = layer(rows, batch.edge_index).relu()
        return self.head(pyg.global_add_pool(rows, batch.batch, batch.num_graphs))


def link_prediction(kind: str, data: dict[str, Any], members: np.ndarray, seed: int) -> Result:
    torch.manual_seed(seed)
    x, edges = torch.tensor(data["x"]), torch.tensor(data["edges"][members].T).long()
    both = to_undirected(edges)
    if kind == "lightgcn":
        model: Any = pyg.LightGCN(len(x), 64, 3)

        def ranking(_: int) -> torch.Tensor:
            user, item = edges[:, torch.randint(edges.shape[1], (16_384,))]
            rival = torch.randint_like(item, data["users"], len(x))
            pairs = torch.stack([user.repeat(2), torch.cat([item, rival])])
            return model.recommendation_loss(*model(both, pairs).chunk(2), lambda_reg=0)

        return _fit(model, ranking, range(100), 0.03, 0), model.get_embedding(both).detach().numpy()
    model = TwoLayers(kind, x.shape[1], 8, 32)

    def loss(_: int) -> torch.Tensor:
        own, other = torch.where(torch.rand(edges.shape[1]) < 0.5, edges, edges.flip(0))
        rows, rival = model(x, both), torch.randint_like(own, len(x))
        true, false = ((rows[own] * rows[end]).sum(dim=1) for end in (other, rival))
        return (functional.softplus(-true) + functional.softplus(false)).mean()

    return _fit(model, loss, range(100), 0.01, 0), model(x, both).detach().numpy()


def graph_classification(kind: str, data: dict[str, Any], members: np.ndarray, seed: int) -> Result:
    torch.manual_seed(seed)
    firsts = np.cumsum(data["sizes"]) - data["sizes"]
    edges = np.split(data["edges"], np.searchsorted(data["edges"][:, 0], firsts[1:]))
    parts = zip(np.split(data["x"], firsts[1:]), edges, firsts, data["y"].tolist(), strict=True)
    graphs = [
        Data(
            torch.tensor(x), to_undirected(torch.tensor(own.T - first).long()), y=torch.tensor([y])
        )
        for x, own, first, y in parts
    ]
    model = Pooled(kind, data["x"].shape[1], data["y"].max() + 1)
    loader = DataLoader([graphs[at] for at in np.flatnonzero(members)], 128, True, drop_last=True)
    batches = (batch for _ in range(60) for batch in loader)
    seconds = _fit(model, lambda b: functional.cross_entropy(model(b), b.y), batches, 0.003, 0)
    return seconds, model(Batch.from_data_list(graphs)).detach().numpy()


def node_regression(kind: str, data: dict[str, Any], members: np.ndarray, seed: int) -> Result:
    torch.manual_seed(seed)
    x, edges = torch.tensor(data["x"]), to_undirected(torch.tensor(data["edges"].T).long())
    own, _ = subgraph(torch.tensor(members), edges, relabel_nodes=True)
    rows, values, model = x[members], data["y"][members], TwoLayers(kind, x.shape[1], 64, 1)
    wanted = torch.tensor((values - values.mean()) / values.std()).float()[:, None]
    seconds = _fit(
        model, lambda _: functional.mse_loss(model(rows, own), wanted), range(200), 0.01, 5e-4
    )
    return seconds, values.mean() + values.std() * model(x, edges).detach().numpy()


def _fit(
    model: Any, loss: Callable[..., Any], steps: Iterable[Any], rate: float, decay: float
) -> float:
    optimizer = torch.optim.Adam(model.parameters(), rate, weight_decay=decay, fused=True)

    def train() -> None:
        for step in steps:
            optimizer.zero_grad()
            loss(step).backward()
            optimizer.step()

    seconds, _ = timed(train)
    model.eval()
    return seconds
