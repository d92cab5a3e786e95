"""The study's targets in PyTorch, tuned for speed. They follow PyTorch Geometric's layers.

Every sparse product is one `embedding_bag`, with a stored transpose for its gradient. Edges are
normalised once, and Adam is fused. Several runs, and GAT's heads, are blocks of one matrix.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch.nn.functional import cross_entropy, embedding_bag, leaky_relu

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
EPOCHS, HIDDEN, HEADS = 200, 64, 8

Arrays = dict[str, Any]


def on_device(array: Any, dtype: Any = None) -> torch.Tensor:
    return torch.as_tensor(np.asarray(array, dtype), device=DEVICE)


class Sparse:
    """Blocks on a diagonal, as CSR arrays. The transpose's `order` finds its entries' values."""

    def __init__(self, blocks: Sequence[Any]) -> None:
        matrix = scipy.sparse.block_diag(blocks, "csr", np.float32)
        numbered = np.arange(matrix.nnz), matrix.indices, matrix.indptr
        transposed = scipy.sparse.csr_array(numbered, shape=matrix.shape).T.tocsr()
        self.forward, self.backward = (
            (on_device(each.indices, np.int32), on_device(each.indptr[:-1], np.int32))
            for each in (matrix, transposed)
        )
        self.rows = on_device(np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr)))
        self.columns, self.order = on_device(matrix.indices, np.int64), on_device(transposed.data)
        self.rows32 = self.rows.int()
        self.values = None if (matrix.data == 1).all() else on_device(matrix.data)
        self.transposed_values = None if self.values is None else self.values[self.order]

    def __call__(self, dense: torch.Tensor, values: torch.Tensor | None = None) -> torch.Tensor:
        return _Product.apply(self, dense, values)


def _bags(index: tuple[torch.Tensor, ...], dense: torch.Tensor, values: Any) -> torch.Tensor:
    return embedding_bag(index[0], dense, index[1], mode="sum", per_sample_weights=values)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(saved: Any, matrix: Sparse, dense: torch.Tensor, values: Any) -> torch.Tensor:
        dense, values = dense.detach(), None if values is None else values.detach()
        saved.parts = matrix, dense, values
        return _bags(matrix.forward, dense, matrix.values if values is None else values)

    @staticmethod
    def backward(saved: Any, slope: torch.Tensor) -> tuple[Any, ...]:
        (matrix, dense, values), slope = saved.parts, slope.contiguous()
        if values is None:
            return None, _bags(matrix.backward, slope, matrix.transposed_values), None
        by_values = torch.ops.aten._embedding_bag_per_sample_weights_backward(
            slope, dense, *matrix.forward, matrix.rows32, 0
        )
        return None, _bags(matrix.backward, slope, values.index_select(0, matrix.order)), by_values


class _Narrowing(torch.autograd.Function):
    """`rows @ weights.mT`, transposed. Each product has the form that the BLAS runs fastest."""

    @staticmethod
    def forward(saved: Any, weights: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        saved.save_for_backward(weights, rows)
        return torch.bmm(weights, rows.mT)

    @staticmethod
    def backward(saved: Any, slope: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        (weights, rows), slope = saved.saved_tensors, slope.contiguous()
        return torch.bmm(slope, rows), torch.bmm(slope.mT, weights)


def _padded(matrix: Any, rows: int, columns: int) -> Any:
    matrix = scipy.sparse.csr_array(matrix, copy=True)
    matrix.resize(rows, columns)
    return matrix


def _mixing(model: str, adjacency: Any) -> Any:
    """What a layer multiplies its rows by. GraphSAGE has two rows a node: sent, and kept."""
    itself, degrees = scipy.sparse.eye_array(adjacency.shape[0]), adjacency.sum(axis=1)
    if model == "sage":
        mean = scipy.sparse.diags_array(1 / np.maximum(degrees, 1)) @ adjacency
        return scipy.sparse.kron(mean, [[1, 0]], "csr") + scipy.sparse.kron(itself, [[0, 1]], "csr")
    scale = scipy.sparse.diags_array((1 + degrees) ** -0.5)
    return adjacency + itself if model == "gat" else scale @ (adjacency + itself) @ scale


class Graphs:
    """A graph for each run, padded to one size."""

    def __init__(self, model: str, graphs: Sequence[Arrays]) -> None:
        nodes, heads = max(len(g["labels"]) for g in graphs), HEADS if model == "gat" else 1
        features = [_padded(g["features"], nodes, g["features"].shape[1]) for g in graphs]
        mixing = [_mixing(model, _padded(g["adjacency"], nodes, nodes)) for g in graphs]
        self.features = Sparse([each for each in features for _ in range(heads)])
        self.last = Sparse(mixing)
        self.first = Sparse([m for m in mixing for _ in range(heads)]) if heads > 1 else self.last


class Targets(torch.nn.Module):
    """`runs` models with two layers each. The first axis of a weight is the run, or its head."""

    def __init__(self, model: str, runs: int, features: int, classes: int) -> None:
        super().__init__()
        self.model, self.runs, self.classes = model, runs, classes
        heads, copies = HEADS if model == "gat" else 1, 2 if model == "sage" else 1
        wide, blocks = heads * HIDDEN, runs * heads

        def uniform(bound: float, *shape: int) -> torch.nn.Parameter:
            return torch.nn.Parameter(bound * (2 * torch.rand(shape, device=DEVICE) - 1))

        def glorot(fan_in: int, fan_out: int) -> float:
            return (6 / (fan_in + fan_out)) ** 0.5

        bounds = glorot(features, wide), glorot(wide, classes), 0, 0
        if model == "sage":
            bounds = (features**-0.5, HIDDEN**-0.5) * 2
        self.first = uniform(bounds[0], blocks * features, copies * HIDDEN)
        self.last = uniform(bounds[1], blocks, copies * classes, HIDDEN)
        self.first_bias = uniform(bounds[2], blocks, 1, HIDDEN)
        self.last_bias = uniform(bounds[3], runs, 1, classes)
        if model == "gat":
            self.first_attention = uniform(glorot(heads, HIDDEN), blocks, 2, HIDDEN)
            self.last_attention = uniform(glorot(1, classes), runs, 2, classes)

    def forward(self, graphs: Graphs) -> torch.Tensor:
        rows = self._mixed(graphs.first, graphs.features(self.first).view(-1, HIDDEN), "first")
        rows = _Narrowing.apply(self.last, rows.relu_())
        if self.model == "gat":
            rows = rows.view(self.runs, HEADS, self.classes, -1).sum(1)
        return self._mixed(graphs.last, rows.mT.reshape(-1, self.classes).contiguous(), "last")

    def _mixed(self, edges: Sparse, rows: torch.Tensor, layer: str) -> torch.Tensor:
        bias, shares = getattr(self, f"{layer}_bias"), None
        if self.model == "gat":
            by_block = rows.view(len(bias), -1, rows.shape[1])
            scores = _Narrowing.apply(getattr(self, f"{layer}_attention"), by_block)
            shares = _attention(*(s.flatten() for s in scores.unbind(1)), edges.columns, edges.rows)
        return edges(rows, shares).view(len(bias), -1, rows.shape[1]) + bias


def _attention(sending: Any, receiving: Any, senders: Any, receivers: Any) -> torch.Tensor:
    scores = leaky_relu(sending.gather(0, senders) + receiving.gather(0, receivers), 0.2)
    blank = torch.zeros_like(receiving)
    peaks = blank.scatter_reduce(0, receivers, scores.detach(), "amax", include_self=False)
    powers = (scores - peaks.gather(0, receivers)).exp()
    return powers / blank.scatter_add(0, receivers, powers).gather(0, receivers)


def fused_adam(weights: list[torch.Tensor], rate: float, decay: float) -> Callable[[Any], None]:
    """The step of `torch.optim.Adam(fused=True)`, without its Python, which takes twice as long."""
    means, squares = ([torch.zeros_like(each) for each in weights] for _ in range(2))
    count = torch.zeros((), device=DEVICE)
    numbers = {"lr": rate, "beta1": 0.9, "beta2": 0.999, "weight_decay": decay, "eps": 1e-8}

    @torch.no_grad()
    def step(gradients: Sequence[torch.Tensor]) -> None:
        state = means, squares, [], [count.add_(1)] * len(weights)
        gradients = [each.contiguous() for each in gradients]
        torch._fused_adam_(weights, gradients, *state, **numbers, amsgrad=False, maximize=False)

    return step


def trained(model: str, members: Sequence[Arrays], epochs: int = EPOCHS) -> Targets:
    """One target on each training graph."""
    graphs, first = Graphs(model, members), members[0]
    targets = Targets(model, len(members), first["features"].shape[1], first["classes"])
    nodes = max(len(each["labels"]) for each in members)
    padded = [
        np.pad(m["labels"], (0, nodes - len(m["labels"])), constant_values=-1) for m in members
    ]
    labels = on_device(padded)
    shares = (labels >= 0) / (labels >= 0).sum(1, keepdim=True)
    weights = list(targets.parameters())
    step = fused_adam(weights, 0.01, 5e-4)
    for _ in range(epochs):
        # With the classes first, the softmax runs along the nodes, in vector lanes.
        losses = cross_entropy(targets(graphs).mT, labels, ignore_index=-1, reduction="none")
        step(torch.autograd.grad(losses, weights, shares))
    losses.sum().item()  # waits for the device
    return targets
