"""Whether a PyTorch training starts from weights that were already trained."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from jgnnmi.adapters.user_functions import AFRESH
from jgnnmi.errors import InputError

_GOES_ON = f"train goes on from a trained module, which remembers other members; {AFRESH}"


def is_module(model: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(model, torch.nn.Module)


class Afresh:
    """Runs trainings, and refuses one that goes on from the audited module or an earlier one.

    Reusing a module is sound if it is reset. To find out, the weights of both are NaN while the
    second training runs, and are then put back.
    """

    def __init__(self, audited: Any) -> None:
        self._audited, self._runs = audited, 0
        self._first: Any = None

    def __call__(self, train: Callable[[], Any]) -> Any:
        first, self._first, self._runs = self._first, None, self._runs + 1
        if is_module(first) and not _is_ruined(first):
            return _from_nan(train, [*_trainable(first), *_trainable(self._audited)])
        model = train()
        if self._runs == 1:
            self._first = model
        return model


def _from_nan(train: Callable[[], Any], weights: list[Any]) -> Any:
    before = {weight: weight.detach().clone() for weight in weights}
    try:
        for weight in before:
            weight.data.fill_(np.nan)
        model = train()
        ruined = _is_ruined(model)
    except Exception as error:  # it ran before, so the NaN is the likely cause
        raise InputError(f"{_GOES_ON} (from weights of NaN, it fails with {error!r})") from error
    finally:
        for weight, values in before.items():
            if weight.isnan().any():  # the others were reset, and now belong to the new model
                weight.data.copy_(values)
    if ruined:
        raise InputError(_GOES_ON)
    return model


def _trainable(model: Any) -> list[Any]:
    return [w for w in model.parameters() if w.requires_grad] if is_module(model) else []


def _is_ruined(model: Any) -> bool:
    """A NaN in a weight that is used spreads to the others. One in an unused weight does not."""
    are_nan = [bool(weight.isnan().any()) for weight in _trainable(model)]
    return 2 * sum(are_nan) > len(are_nan)
