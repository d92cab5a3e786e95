"""Audits a `to_hetero` GraphSAGE on ACM: which papers was it trained on?

The data is HeCo's (Wang et al. 2021), in the folder `acm` under JGNNMI_DATA_DIR.
"""

import os
from pathlib import Path

import numpy as np
import scipy.sparse
import torch
from torch_geometric.data import HeteroData
from torch_geometric.nn import GraphSAGE, to_hetero
from torch_geometric.transforms import ToUndirected

import jgnnmi

torch.manual_seed(0)
folder, data = Path(os.environ["JGNNMI_DATA_DIR"], "acm"), HeteroData()
data["paper"].x = torch.tensor(scipy.sparse.load_npz(folder / "p_feat.npz").toarray()).float()
data["paper"].y = torch.tensor(np.load(folder / "labels.npy")).long()
data["paper"].train_mask = torch.rand(data["paper"].num_nodes) < 0.5
for kind, file in {"author": "pa.txt", "subject": "ps.txt"}.items():
    edges = torch.tensor(np.loadtxt(folder / file, int).T)
    data["paper", "has", kind].edge_index = edges
    data[kind].x = torch.ones(int(edges[1].max()) + 1, 1)
data = ToUndirected()(data)


def call(model: torch.nn.Module, data: HeteroData) -> torch.Tensor:
    return model(data.x_dict, data.edge_index_dict)["paper"]


def train(data: HeteroData) -> torch.nn.Module:
    model, papers = to_hetero(GraphSAGE(-1, 16, 2, 3), data.metadata()), data["paper"]
    call(model, data)  # gives the lazy layers their sizes
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(15):
        optimizer.zero_grad()
        logits = call(model, data)[papers.train_mask]
        torch.nn.functional.cross_entropy(logits, papers.y[papers.train_mask]).backward()
        optimizer.step()
    return model


config = jgnnmi.AuditConfig(attacks="leave_one_out,learned", shadows=4, setting="transductive")
results = jgnnmi.audit(data, None, train(data), config, train=train, call=call)
print(results)
