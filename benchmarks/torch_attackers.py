"""The study's attackers in PyTorch, tuned for speed: stacked, with their gradients by hand."""

import functools
from typing import Any

import torch

from benchmarks.torch_targets import DEVICE, EPOCHS, HIDDEN, fused_adam

BATCH = 32


def scores_of(
    rows: torch.Tensor,
    known: torch.Tensor,
    members: torch.Tensor,
    epochs: int = EPOCHS,
    compiled: bool = False,
) -> torch.Tensor:
    """Trains an attacker on the `known` ones of each table of rows, and scores all its rows."""
    count, _, inputs = rows.shape
    rows = torch.nn.functional.pad(rows, (0, 1), value=1)  # for the hidden layer's bias
    examples = torch.cat([rows, members[..., None]], 2).take_along_dim(known[..., None], 1)
    examples = examples.transpose(0, 1).contiguous()
    bounds = {(inputs + 1, HIDDEN): inputs**-0.5, (1, HIDDEN): HIDDEN**-0.5, (1, 1): HIDDEN**-0.5}
    weights = [b * (2 * torch.rand(count, *s, device=DEVICE) - 1) for s, b in bounds.items()]
    gradients = _compiled_gradients() if compiled else _gradients
    step = fused_adam(weights, 1e-3, 0)
    for _ in range(epochs):
        for batch in torch.randperm(len(examples), device=DEVICE).split(BATCH):
            step(gradients(*weights, examples.index_select(0, batch).transpose(0, 1)))
    hidden, output, bias = weights
    return torch.baddbmm(bias, output, torch.bmm(rows, hidden).relu_().mT)[:, 0]


def _gradients(hidden: Any, output: Any, bias: Any, batch: Any) -> list[torch.Tensor]:
    """One product of the inputs and the active units gives both layers' gradients."""
    rows, members = batch[..., :-1], batch[..., -1:]
    active = torch.bmm(rows, hidden).relu_()
    errors = torch.baddbmm(bias, output, active.mT).mT.sigmoid_().sub_(members).div_(batch.shape[1])
    moments = torch.bmm((rows * errors).mT, active.sign_())
    return [moments * output, (moments * hidden).sum(1, keepdim=True), errors.sum(1, keepdim=True)]


@functools.cache
def _compiled_gradients() -> Any:
    """Faster, but it takes longer to compile than it saves in one study."""

    def gradients(hidden: Any, output: Any, bias: Any, batch: Any) -> list[torch.Tensor]:
        *columns, members = batch[..., None].unbind(2)
        active = sum(column * hidden[:, None, at] for at, column in enumerate(columns)).relu()
        logits = (active * output).sum(2, keepdim=True) + bias
        errors = (logits.sigmoid() - members) / batch.shape[1]
        passed = torch.where(active > 0, errors, 0)
        moments = torch.stack([(column * passed).sum(1) for column in columns], 1)
        return [
            moments * output,
            (moments * hidden).sum(1, keepdim=True),
            errors.sum(1, keepdim=True),
        ]

    return torch.compile(gradients, dynamic=False)
