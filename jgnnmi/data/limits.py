"""The largest graph that is accepted. Sizes are checked before anything of that size is made."""

from jgnnmi.errors import InputError
from jgnnmi.memory import check_room

MAX_NODES = 200_000_000
MAX_EDGES = 1_000_000_000  # both directions of each must have an int32 index
MAX_FEATURES = 10_000_000
MAX_CLASSES = 10_000

_BYTES_A_NODE, _BYTES_AN_EDGE = 32, 24


def check_size(what: object, *, nodes: int = 0, edges: int = 0, features: int = 0) -> None:
    counts = {"nodes": (nodes, MAX_NODES), "edges": (edges, MAX_EDGES)}
    for name, (count, limit) in (counts | {"features": (features, MAX_FEATURES)}).items():
        if count > limit:
            raise InputError(f"{what} has {count:,} {name}, over the limit of {limit:,}")
    check_room(_BYTES_A_NODE * nodes + _BYTES_AN_EDGE * edges, str(what))
