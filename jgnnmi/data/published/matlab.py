"""Matrices of numbers from a MATLAB file. SciPy's reader crashes the process on damaged ones."""

import struct
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from jgnnmi.memory import host_memory

_COMPRESSED, _SPARSE_CLASS, _COMPLEX, _LOGICAL = 15, 5, 0x800, 0x200
_TYPES = {
    1: "i1",
    2: "u1",
    3: "i2",
    4: "u2",
    5: "i4",
    6: "u4",
    7: "f4",
    9: "f8",
    12: "i8",
    13: "u8",
}

Element = tuple[int, memoryview]


def read_mat(path: Path, names: Collection[str]) -> list[Any]:
    """Returns the named variables, dense or CSC. The caller must check a CSC matrix's indices."""
    content, found = memoryview(path.read_bytes()), {}
    if content[124:128] != b"\x00\x01IM":
        raise ValueError("it is not in MATLAB's format 6 or 7; save it with -v7")
    for kind, body in _elements(content[128:]):
        if kind == _COMPRESSED:
            stream = zlib.decompressobj()
            inner = stream.decompress(body, host_memory() // 4)
            if not stream.eof:
                raise ValueError("a variable is cut off, or too large for the memory")
            [(_, body)] = _elements(memoryview(inner))
        flags, shape, name, *parts = _elements(body)
        if (variable := str(name[1], "latin1")) in names:
            found[variable] = _matrix(int(_numbers(flags)[0]), _numbers(shape).tolist(), parts)
    if missing := [name for name in names if name not in found]:
        raise ValueError(f"it has no variable {missing[0]}")
    return [found[name] for name in names]


def _elements(content: memoryview) -> Iterator[Element]:
    while content:
        kind, size = struct.unpack_from("<II", content)
        start = 8
        if kind >> 16:  # up to four bytes lie in the tag itself
            kind, size, start = kind & 0xFFFF, kind >> 16, 4
        end = start + size
        if end > len(content):
            raise ValueError(f"a part claims {size:,} bytes, and is smaller")
        yield kind, content[start:end]
        padding = 0 if kind == _COMPRESSED else -end % 8
        content = content[end + padding :]


def _numbers(element: Element) -> np.ndarray:
    kind, body = element
    if kind not in _TYPES:
        raise ValueError(f"a part is of type {kind}, and must hold numbers")
    return np.frombuffer(body, "<" + _TYPES[kind])


def _matrix(flags: int, shape: list[int], parts: list[Element]) -> Any:
    if flags & _COMPLEX or flags & 0xFF < _SPARSE_CLASS:
        raise ValueError("its variables must be matrices of real numbers")
    if flags & 0xFF != _SPARSE_CLASS:
        return _numbers(parts[0]).reshape(shape, order="F")
    rows, starts = map(_numbers, parts[:2])
    # MATLAB tags the bytes of a logical matrix as doubles.
    values = np.ones(len(rows), bool) if flags & _LOGICAL else _numbers(parts[2])
    return scipy.sparse.csc_array((values[: starts[-1]], rows[: starts[-1]], starts), tuple(shape))
