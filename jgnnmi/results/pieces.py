"""The finished pieces of a run that has not ended, each saved whole, so that it can resume."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from jgnnmi.results.files import write_atomically


class Piece(NamedTuple):
    """`facts` is anything that JSON holds."""

    facts: Any
    arrays: dict[str, np.ndarray] = {}  # noqa: RUF012 (never changed)

    def to_bytes(self) -> bytes:
        text = json.dumps(self.facts, default=lambda number: number.item())
        arrays = {name: np.ascontiguousarray(array) for name, array in self.arrays.items()}
        return safetensors.numpy.save(arrays | {"facts": np.frombuffer(text.encode(), np.uint8)})

    @classmethod
    def from_bytes(cls, content: bytes) -> "Piece":
        arrays = safetensors.numpy.load(content)
        return cls(json.loads(arrays.pop("facts").tobytes()), arrays)


class PieceFolder:
    def __init__(self, path: Path) -> None:
        self._path = path

    def save(self, name: str, content: bytes) -> None:
        write_atomically(self._file(name), _digest(name, content) + content)

    def load(self, name: str) -> bytes | None:
        """None if it is missing or damaged, since it can then be computed again."""
        try:
            stored = self._file(name).read_bytes()
        except OSError:
            return None
        return stored[32:] if stored[:32] == _digest(name, stored[32:]) else None

    def _file(self, name: str) -> Path:
        return self._path / f"{hashlib.sha256(name.encode()).hexdigest()[:24]}.piece"


def _digest(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()
