"""Defended models as torch modules that need only torch: no JAX, and nothing of ours.

Each is traced by `torch.fx`, whose modules are saved with their own code.
"""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

Tensor = Any
TorchAnswer = Callable[[Tensor], Tensor]


def with_answers(module: Any, answers: list[TorchAnswer]) -> Any:
    """The same module, whose outputs now pass through each of these."""
    import torch

    def hook(module: Any, inputs: Any, logits: Tensor) -> Tensor:
        return _answered(logits, answers)

    module.register_forward_hook(torch.fx.symbolic_trace(hook))
    return module


def _answered(logits: Tensor, answers: list[TorchAnswer]) -> Tensor:
    return functools.reduce(lambda rows, answer: answer(rows), answers, logits)


def top_class(logits: Tensor, logit: float) -> Tensor:
    return logits.new_zeros(logits.shape).scatter(1, logits.argmax(1, keepdim=True), logit)


def top_k(logits: Tensor, k: int, classes: int) -> Tensor:
    logs = logits.log_softmax(1)
    if k >= classes:
        return logs
    told = logs.topk(k).indices
    rest = logs.scatter(1, told, -1e30).logsumexp(1, keepdim=True) - math.log(classes - k)
    return rest.expand_as(logs).scatter(1, told, logs.gather(1, told))


def rounded(logits: Tensor, places: int) -> Tensor:
    return ((logits.softmax(1) * 10**places).round().clamp(min=0.25) / 10**places).log()


def smoothed_linear(
    weights: Mapping[str, Any], scaling: Any, norm: float, hops: int, answers: list[TorchAnswer]
) -> Any:
    """A linear model on rows of that norm, whose logits are smoothed as a GCN's layer does.

    It takes a `Data`, or `x` and `edge_index`. Like our own models it reads edges as undirected,
    and ignores their weights.
    """
    import torch

    class SmoothedLinear(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            for name, values in weights.items():
                self.register_parameter(name, torch.nn.Parameter(torch.tensor(np.array(values))))
            for name, values in (scaling or {}).items():
                self.register_buffer(name, torch.tensor(np.array(values)))

        def forward(
            self, data: Any, edge_index: Any = None, edge_weight: Any = None, edge_attr: Any = None
        ) -> Tensor:
            rows = _field(data, "x", data).to_dense().to(self.kernel)
            rows = _scaled(rows, self.centre, self.scale) if scaling else rows
            factors = norm * rows.square().sum(1, keepdim=True).clamp(min=1e-30).rsqrt()
            logits = rows @ self.kernel * factors + self.bias
            logits = _smoothed(logits, _field(data, "edge_index", edge_index), hops)
            return _answered(logits, answers)  # not by a hook, which such a module's file lacks

    served = torch.fx.symbolic_trace(SmoothedLinear())
    for node in served.graph.nodes:  # annotations would be imports in the saved code
        node.type = None
    served.recompile()
    return served.eval()


def _field(data: Any, name: str, default: Any) -> Any:
    """Traces `getattr` with a default, which is decided when the module runs."""
    found = data.tracer.create_proxy("call_function", getattr, (data, name, default), {})
    found.node.meta["is_wrapped"] = True  # or loading, which traces it again, would decide
    return found


def _scaled(rows: Tensor, centre: Tensor, scale: Tensor) -> Tensor:
    """As `feature_scaler.scaled`."""
    sizes = ((rows - centre) / scale.where(scale > 0, 1)).clamp(-3e38, 3e38)
    tails = 1 + sizes.abs().clamp(min=1).log().log1p()
    return (
        (sizes.sign() * tails).where(sizes.abs() > 1, sizes).where((scale > 0) & (rows != 0), rows)
    )


def _smoothed(rows: Tensor, edge_index: Tensor, hops: int) -> Tensor:
    import torch

    nodes = rows.shape[0]
    first, second = edge_index[0].long(), edge_index[1].long()
    pairs = torch.cat([first * nodes + second, second * nodes + first]).unique()
    pairs = pairs[pairs // nodes != pairs % nodes]
    senders, receivers = pairs // nodes, pairs % nodes
    scale = (1 + receivers.bincount(minlength=nodes)).to(rows).rsqrt().unsqueeze(1)
    for _ in range(hops):
        rows = rows * scale
        rows = rows.index_add(0, receivers, rows[senders]) * scale
    return rows
