"""A graph's own split into training, validation and test nodes."""

from typing import Any, NamedTuple

import numpy as np

from jgnnmi.errors import InputError


class Parts(NamedTuple):
    """Boolean masks of the nodes. A node may be in none."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def checked_parts(given: Any, nodes: int) -> Parts:
    masks = [np.array(mask) for mask in given]
    if [(mask.dtype.kind, mask.shape) for mask in masks] != [("b", (nodes,))] * 3:
        raise InputError(f"parts must be three Boolean masks of {nodes} nodes")
    return Parts(*masks)
