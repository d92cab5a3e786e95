"""GAT with its paper's settings on Cora's standard split, beside PyTorch Geometric's."""

import copy
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import cross_entropy, dropout, elu
from torch_geometric.nn import GATConv

import jgnnmi
from jgnnmi.cli.main import main

FLAGS = Path(__file__).parents[1] / "configs" / "gat_paper.flags"
REPEATS, EPOCHS, PATIENCE, RATE = 10, 1000, 100, 0.6


def theirs(graph: jgnnmi.Graph, seed: int) -> float:
    torch.manual_seed(seed)
    rows = torch.tensor(graph.features.toarray())
    rows = rows / rows.sum(dim=1, keepdim=True)
    places = rows.nonzero(as_tuple=True)
    edges = torch.tensor(np.array(graph.adjacency.nonzero(), np.int64))
    labels = torch.tensor(graph.labels.astype(np.int64))
    train, validation, test = map(torch.tensor, graph.parts)
    first, last = GATConv(rows.shape[1], 8, 8, dropout=RATE), GATConv(64, 7, dropout=RATE)
    model = torch.nn.ModuleList([first, last])

    def logits(training: bool) -> torch.Tensor:
        model.train(training)
        kept = torch.zeros_like(rows).index_put(places, dropout(rows[places], RATE, training))
        return last(dropout(elu(first(kept, edges)), RATE, training), edges)

    optimizer = torch.optim.Adam(model.parameters(), 0.005, weight_decay=5e-4)
    lowest, best, waited = np.inf, None, 0
    for _ in range(EPOCHS):
        optimizer.zero_grad()
        cross_entropy(logits(True)[train], labels[train]).backward()
        optimizer.step()
        with torch.no_grad():
            loss = cross_entropy(logits(False)[validation], labels[validation])
        if loss < lowest:
            lowest, best, waited = loss, copy.deepcopy(model.state_dict()), 0
        elif (waited := waited + 1) == PATIENCE:
            break
    model.load_state_dict(best)
    return (logits(False).argmax(dim=1) == labels)[test].float().mean().item()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as out:
        main(["train", f"--flagfile={FLAGS}", f"--repeats={REPEATS}", "--noreport", f"--out={out}"])
        found = {"jgnnmi": jgnnmi.load_results(out).runs["test_acc"].to_numpy()}
    cora = jgnnmi.load("cora")
    found["PyTorch Geometric"] = np.array([theirs(cora, seed) for seed in range(REPEATS)])
    for name, accuracies in found.items():
        print(f"{name}: {accuracies.mean():.2%}, with a deviation of {accuracies.std(ddof=1):.2%}")
