"""Rows of outputs that lie far outside the others."""

from typing import Any

import numpy as np

from jgnnmi.training.resident import array_module

_WILD_LOGIT = 3  # times the ninth decile of the rows' largest logits


def tamed(logits: Any) -> Any:
    """Shrinks outlying rows, which would distort every mean and regression that they enter."""
    arrays = array_module(logits)
    # By its place, since once compiled the gradient of a maximum can be 0 / 0.
    sizes = abs(arrays.take_along_axis(logits, abs(logits).argmax(axis=1, keepdims=True), axis=1))
    limit = _WILD_LOGIT * ninth_decile(sizes)
    return logits * (limit / arrays.maximum(sizes, limit))


def ninth_decile(sizes: Any) -> Any:
    """The ninth decile of the sizes above zero, or 1 if there are none."""
    arrays, some = array_module(sizes), sizes > 0
    return arrays.nanquantile(arrays.where(some, sizes, arrays.where(some.any(), np.nan, 1)), 0.9)
