"""Arrays as users give them: from NumPy, a .npy file, or a framework's tensor."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from jgnnmi.data.graph import is_path
from jgnnmi.errors import InputError


def from_tensor(given: Any) -> Any:
    """Converts a PyTorch tensor to NumPy or SciPy without importing torch; other values pass."""
    if not hasattr(given, "detach"):
        return given
    tensor = given.detach().cpu()
    if "sparse" not in str(tensor.layout):
        is_half = tensor.is_floating_point() and tensor.element_size() < 4
        return (tensor.float() if is_half else tensor).numpy()
    entries = tensor.to_sparse_coo().coalesce()
    parts = from_tensor(entries.values()), tuple(entries.indices().numpy())
    return scipy.sparse.coo_array(parts, shape=tuple(tensor.shape))


def as_array(given: Any, what: str) -> np.ndarray:
    try:
        if is_path(given):
            what = str(given)
            # Mapped, so that a header which claims a huge size allocates nothing.
            given = np.lib.format.open_memmap(Path(given).expanduser(), mode="r")
        return np.asarray(from_tensor(given))
    except Exception as error:  # a damaged header can raise nearly anything
        raise InputError(f"cannot read {what} as an array of numbers: {error}") from error


def as_numbers(given: Any, what: str) -> np.ndarray:
    if (values := as_array(given, what)).dtype.kind not in "biuf":
        what = str(given) if is_path(given) else what
        raise InputError(f"{what} must be an array of numbers, not of {values.dtype}")
    return values


def is_array_file(given: Any) -> bool:
    return is_path(given) and Path(given).suffix.lower() == ".npy"
