"""A graph's own split into training, validation and test nodes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jgnnmi.errors import InputError

_SPELLINGS = (("train", "training"), ("val", "valid", "validation", "dev"), ("test", "testing"))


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


def parts_named(words: Sequence[str], codes: np.ndarray) -> Parts:
    """Each node has the code of a word, such as `train`."""
    words = [word.casefold() for word in words]
    if unknown := set(words).difference([""], *_SPELLINGS):
        raise InputError(f"must say train, validation, test or nothing, not {min(unknown)!r}")
    return Parts(*(np.isin(words, spellings)[codes] for spellings in _SPELLINGS))
