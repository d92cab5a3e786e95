"""A shadow pool on disk: a folder named by its recipe's hash, with a file for each model."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from jgnnmi.errors import error_for
from jgnnmi.results.files import OWNER_FILE, OWNER_FOLDER, check_version, reading, write_atomically
from jgnnmi.splits.split import Split

FORMAT_VERSION = 1
DESCRIPTION = "pool.json"


class PooledModel(NamedTuple):
    split: Split
    weights: Any
    diverged: bool


class PoolFolder:
    """`recipe` holds all that decides the models, so other data or settings find another folder."""

    def __init__(self, parent: Path, recipe: Mapping[str, Any]) -> None:
        self._recipe = json.dumps(recipe, sort_keys=True)
        self._key = hashlib.sha256(self._recipe.encode()).hexdigest()
        self.path = parent / self._key[:20]

    def has(self, index: int) -> bool:
        return self._file(index).exists()

    def load(self, index: int) -> PooledModel | None:
        file = self._file(index)
        if not file.exists():
            return None
        with reading(file, "; delete it to train it anew"):
            description = json.loads((self.path / DESCRIPTION).read_text(encoding="utf-8-sig"))
            check_version(description["format_version"], FORMAT_VERSION)
            arrays = safetensors.numpy.load(file.read_bytes())
            if arrays.pop("sha256").tobytes() != self._digest(index, arrays):
                raise ValueError("it is damaged, or is from another pool")
        parts = unflatten_dict(arrays, sep="/")
        split = Split(parts["members"], parts["edges"])
        return PooledModel(split, parts["weights"], bool(parts["diverged"].item()))

    def save(self, index: int, model: PooledModel) -> None:
        parts = {"members": model.split.members, "edges": model.split.edges}
        parts |= {"weights": model.weights, "diverged": np.array([model.diverged])}
        arrays = {name: np.array(a, order="C") for name, a in flatten_dict(parts, sep="/").items()}
        arrays["sha256"] = np.frombuffer(self._digest(index, arrays), np.uint8)
        description = {"format_version": FORMAT_VERSION, "recipe": json.loads(self._recipe)}
        try:
            self.path.mkdir(OWNER_FOLDER, parents=True, exist_ok=True)
            # Two studies may grow one pool at once.
            with filelock.FileLock(self.path / "lock", mode=OWNER_FILE):
                if not (self.path / DESCRIPTION).exists():
                    text = json.dumps(description, indent=2) + "\n"
                    write_atomically(self.path / DESCRIPTION, text.encode())
                write_atomically(self._file(index), safetensors.numpy.save(arrays))
        except OSError as error:
            message = f"cannot save shadows in {self.path}: {error.strerror}"
            raise error_for(error)(message) from error

    def _file(self, index: int) -> Path:
        return self.path / f"{index:05}.safetensors"

    def _digest(self, index: int, arrays: Mapping[str, np.ndarray]) -> bytes:
        digest = hashlib.sha256(f"{self._key} {index}".encode())
        for name in sorted(arrays):
            digest.update(f"{name} {arrays[name].shape}".encode() + arrays[name].tobytes())
        return digest.digest()
