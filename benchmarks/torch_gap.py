"""GAP and DP-SGD in plain PyTorch and Opacus, with the noise that jgnnmi calibrated."""

import copy
import warnings

import torch
from opacus import GradSampleModule
from opacus.optimizers import DPOptimizer
from torch.nn import SELU, BatchNorm1d, Identity, Linear, Module, ModuleList, Sequential
from torch.nn.functional import cross_entropy, normalize
from torch_geometric.utils import to_torch_csr_tensor

from benchmarks.measuring import Measured, timed
from benchmarks.torch_plain import DEVICE, Arrays, tensors

WIDTH, HOPS, BATCH, MAX_DEGREE = 16, 2, 256, 100


def activation(width: int, private: bool) -> Module:
    return Sequential(Identity() if private else BatchNorm1d(width), SELU())


class Encoder(Module):
    def __init__(self, features: int, classes: int, private: bool) -> None:
        super().__init__()
        self.body = Sequential(
            Linear(features, WIDTH), activation(WIDTH, private), Linear(WIDTH, WIDTH)
        )
        self.head = Sequential(activation(WIDTH, private), Linear(WIDTH, classes))

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return self.head(normalize(self.body(rows)))


class Classifier(Module):
    def __init__(self, classes: int, private: bool) -> None:
        super().__init__()
        self.bases = ModuleList(Linear(WIDTH, WIDTH) for _ in range(HOPS + 1))
        joined = (HOPS + 1) * WIDTH
        self.head = Sequential(activation(joined, private), Linear(joined, classes))

    def forward(self, hops: torch.Tensor) -> torch.Tensor:
        joined = torch.cat([base(hops[:, hop]) for hop, base in enumerate(self.bases)], dim=1)
        return self.head(normalize(joined))


def fit_full_batch(network: Module, rows: torch.Tensor, data: Arrays) -> Module:
    train, validation = ((rows[data[p]], data["labels"][data[p]]) for p in ("train", "validation"))
    optimizer, best, best_correct = torch.optim.Adam(network.parameters(), 0.01), {}, -1
    for _ in range(100):
        optimizer.zero_grad()
        cross_entropy(network.train()(train[0]), train[1]).backward()
        optimizer.step()
        with torch.no_grad():
            correct = (network.eval()(validation[0]).argmax(1) == validation[1]).sum().item()
        if correct > best_correct:
            best, best_correct = copy.deepcopy(network.state_dict()), correct
    network.load_state_dict(best)
    return network


def fit_with_opacus(network: Module, rows: torch.Tensor, data: Arrays) -> Module:
    rows, labels = rows[data["train"]], data["labels"][data["train"]]
    sampled = GradSampleModule(network)
    optimizer = DPOptimizer(
        torch.optim.Adam(sampled.parameters(), 0.01),
        noise_multiplier=float(data["noise"]),
        max_grad_norm=1.0,
        expected_batch_size=BATCH,
    )
    for _ in range(10 * len(rows) // BATCH):
        batch = (torch.rand(len(rows), device=DEVICE) < BATCH / len(rows)).nonzero()[:, 0]
        optimizer.zero_grad()
        cross_entropy(sampled(rows[batch]), labels[batch]).backward()
        optimizer.step()
    return sampled.to_standard_module().eval()


def bounded(edges: torch.Tensor) -> torch.Tensor:
    edges = edges[:, torch.randperm(edges.shape[1], device=DEVICE)]
    edges = edges[:, edges[1].argsort(stable=True)]
    rank = torch.arange(edges.shape[1], device=DEVICE) - torch.searchsorted(edges[1], edges[1])
    return edges[:, rank < MAX_DEGREE]


def logits_of(model: str, data: Arrays) -> torch.Tensor:
    features, classes, private = data["features"], int(data["classes"]), model != "gap_edp"
    fit = fit_with_opacus if private else fit_full_batch
    if model == "mlp_dp":
        mlp = Sequential(Linear(features.shape[1], WIDTH), SELU(), Linear(WIDTH, classes))
        return fit(mlp.to(DEVICE), features, data)(features)
    encoder = fit(Encoder(features.shape[1], classes, private).to(DEVICE), features, data)
    adjacency, noise = data["adjacency"], float(data["noise"])
    if private:
        adjacency = to_torch_csr_tensor(bounded(data["edges"]), size=len(features))
        noise *= MAX_DEGREE**0.5
    with torch.no_grad():
        hops = [normalize(encoder.body(features))]
        for _ in range(HOPS):
            hops.append(normalize(adjacency @ hops[-1] + noise * torch.randn_like(hops[0])))
    stacked = torch.stack(hops, dim=1)
    return fit(Classifier(classes, private).to(DEVICE), stacked, data)(stacked)


def training(model: str, data: Arrays, repeats: int) -> Measured:
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    data = tensors(data)
    data["adjacency"] = to_torch_csr_tensor(data["edges"], size=len(data["labels"]))

    def accuracy() -> float:
        right = logits_of(model, data).argmax(1) == data["labels"]
        return right[data["test"]].float().mean().item()

    seconds, accuracies = zip(*(timed(accuracy) for _ in range(repeats)), strict=True)
    return Measured(min(seconds), sum(accuracies) / repeats)  # the first is also its warm-up
