"""The largest graph that is accepted. Sizes are checked before anything of that size is made."""

import operator
from typing import Any

from jgnnmi.errors import InputError
from jgnnmi.memory import check_room

MAX_NODES = 200_000_000
MAX_EDGES = 1_000_000_000  # both directions of each must have an int32 index
MAX_FEATURES = 10_000_000
MAX_CLASSES = 10_000

_BYTES_A_NODE, _BYTES_AN_EDGE = 32, 24


def check_size(what: object, *, nodes: int = 0, edges: int = 0, features: int = 0) -> None:
    """Refuses counts that are past the limits, or too large for this machine's memory."""
    limits = {"nodes": MAX_NODES, "edges": MAX_EDGES, "features": MAX_FEATURES}
    for (name, limit), count in zip(limits.items(), (nodes, edges, features), strict=True):
        if count > limit:
            raise InputError(f"{what} has {count:,} {name}, over the limit of {limit:,}")
    check_room(_BYTES_A_NODE * nodes + _BYTES_AN_EDGE * edges, str(what))


def checked_indices(matrix: Any) -> Any:
    """Returns the matrix with its indices checked: SciPy trusts them, and reads past its arrays."""
    if hasattr(matrix, "check_format"):
        # Its own check passes any pointers whose last is not positive.
        if (matrix.indptr[1:] < matrix.indptr[:-1]).any():
            raise ValueError("the index pointers of its sparse matrix decrease")
        if any(map(operator.mod, matrix.shape, getattr(matrix, "blocksize", ()))):
            raise ValueError("the blocks of its sparse matrix do not fit its shape")
        matrix.check_format(full_check=True)
    return matrix
