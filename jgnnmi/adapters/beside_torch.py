"""What a user's torch models share with us: room on a GPU, and torch's random generator."""

import contextlib
import os
import sys
from collections.abc import Iterator


def leave_room_for_torch() -> None:
    """JAX takes 75% of a GPU at its first operation, unless it is told so before then."""
    if "torch" in sys.modules:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@contextlib.contextmanager
def seeded_torch(seed: int) -> Iterator[None]:
    """Seeds torch if it is in use, and then gives the user their own generator back."""
    if (torch := sys.modules.get("torch")) is None:
        yield
        return
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        yield
