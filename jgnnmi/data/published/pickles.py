"""Reads the arrays, CSR matrices and dictionaries in Planetoid's pickles, and runs none of them.

Even NumPy's own constructors can be made to read memory that is not theirs, so each allowed name
stands for an inert record. Arrays are built from the records afterwards, and checked.
"""

import collections
import io
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from jgnnmi.data.limits import check_size, checked_indices
from jgnnmi.errors import InputError


class _Record:
    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _CsrRecord(_Record):
    pass


_ALLOWED = {
    "__builtin__.list": list,
    "builtins.list": list,
    "collections.defaultdict": collections.defaultdict,
    "numpy.dtype": _Record,
    "numpy.ndarray": _Record,
    "numpy.core.multiarray._reconstruct": _Record,
    "numpy._core.multiarray._reconstruct": _Record,
    "scipy.sparse.csr.csr_matrix": _CsrRecord,
    "scipy.sparse._csr.csr_matrix": _CsrRecord,
}


class _AllowListUnpickler(pickle._Unpickler):
    """Built on Python's unpickler, since the C one allocates any size that a file claims."""

    dispatch = dict(pickle._Unpickler.dispatch)  # noqa: RUF012
    del dispatch[pickle.BYTEARRAY8[0]]  # it allocates a claimed size; Planetoid has none

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ALLOWED:
            raise pickle.UnpicklingError(f"it names {module}.{name}, which is off the allow-list")
        return _ALLOWED[f"{module}.{name}"]


def read_pickle(path: Path) -> Any:
    """Returns an array, a CSR matrix or plain Python data."""
    with io.BytesIO(path.read_bytes()) as file:
        try:
            content = _AllowListUnpickler(file, encoding="latin1").load()
            if isinstance(content, _CsrRecord):
                return _csr_matrix(content.state)
            return _array(content) if isinstance(content, _Record) else content
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise InputError(
                f"{path} is refused as a Planetoid pickle: {str(error) or 'cut off'}"
            ) from error


def _array(record: _Record) -> np.ndarray:
    _, shape, element, fortran_order, raw = record.state
    dtype = np.dtype(element.state[1] + element.arguments[0])
    if dtype.kind not in "biuf":
        raise ValueError(f"it holds {dtype} values, not numbers")
    values = np.frombuffer(raw.encode("latin1") if isinstance(raw, str) else raw, dtype)
    return values.reshape(shape, order="F" if fortran_order else "C").copy()


def _csr_matrix(state: dict[str, Any]) -> scipy.sparse.csr_array:
    parts = tuple(_array(state[name]) for name in ("data", "indices", "indptr"))
    matrix = scipy.sparse.csr_array(parts, shape=state["_shape"])
    check_size("its matrix", nodes=matrix.shape[0], features=matrix.shape[1])
    return checked_indices(matrix)
