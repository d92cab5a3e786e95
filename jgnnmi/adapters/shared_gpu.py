"""Leaves room on a GPU for a user's torch models."""

import os
import sys


def leave_room_for_torch() -> None:
    """JAX takes 75% of a GPU at its first operation, unless it is told so before then."""
    if "torch" in sys.modules:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
