"""A user's trainings on disk, as their answers: a folder for a recipe, and a file for each."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import numpy as np
import safetensors.numpy

from jgnnmi.results.files import (
    OWNER_FILE,
    OWNER_FOLDER,
    check_version,
    reading,
    write_atomically,
    writing,
)

FORMAT_VERSION = 1
DESCRIPTION = "answers.json"


class Answered(NamedTuple):
    """All that is kept of one training.

    Attributes:
        logits: By the digest of each query graph that it was asked about.
        matrices: Those of its parameters that the attack `weights` reads.
        seconds: How long it took.
    """

    logits: dict[str, np.ndarray]
    matrices: dict[str, np.ndarray]
    diverged: bool
    seconds: float


class AnswerFolder:
    """`recipe` holds the data and the settings. A file is named by training, code and questions."""

    def __init__(self, parent: Path, recipe: Mapping[str, Any]) -> None:
        self._recipe = json.dumps(recipe, sort_keys=True)
        self.path = parent / hashlib.sha256(self._recipe.encode()).hexdigest()[:20]

    def files(self, training: str, code: str = "*") -> list[Path]:
        """Those of a training by this code, or by any, the newest first."""
        files = self.path.glob(f"{training}.{code}.*.safetensors")
        return sorted(files, key=lambda file: -file.stat().st_mtime_ns)

    def load(self, training: str, file: Path) -> Answered:
        with reading(file, "; delete it to train it anew"):
            description = json.loads((self.path / DESCRIPTION).read_text(encoding="utf-8-sig"))
            check_version(description["format_version"], FORMAT_VERSION)
            arrays = safetensors.numpy.load(file.read_bytes())
            if arrays.pop("sha256").tobytes() != _digest(training, arrays):
                raise ValueError("it is damaged, or is from another training")
        logits, matrices = (
            {name.removeprefix(kind): a for name, a in arrays.items() if name.startswith(kind)}
            for kind in ("logits/", "matrices/")
        )
        return Answered(logits, matrices, arrays["diverged"].item(), arrays["seconds"].item())

    def save(self, training: str, code: str, answered: Answered) -> None:
        parts: dict[str, Any] = {"diverged": [answered.diverged], "seconds": [answered.seconds]}
        parts |= {f"logits/{digest}": each for digest, each in answered.logits.items()}
        parts |= {f"matrices/{name}": each for name, each in answered.matrices.items()}
        arrays = {name: np.array(each, order="C") for name, each in parts.items()}
        arrays["sha256"] = np.frombuffer(_digest(training, arrays), np.uint8)
        description = {"format_version": FORMAT_VERSION, "recipe": json.loads(self._recipe)}
        questions = hashlib.sha256(" ".join(sorted(answered.logits)).encode()).hexdigest()[:8]
        file = self.path / f"{training}.{code}.{questions}.safetensors"
        self.make()
        with filelock.FileLock(self.path / "lock", mode=OWNER_FILE):  # two audits may share it
            write_atomically(self.path / DESCRIPTION, json.dumps(description, indent=2).encode())
            write_atomically(file, safetensors.numpy.save(arrays))

    def make(self) -> None:
        """Call it before a training, so that a folder which cannot be made costs none."""
        with writing(self.path):
            for folder in (self.path.parent, self.path):
                folder.mkdir(OWNER_FOLDER, parents=True, exist_ok=True)


def _digest(training: str, arrays: Mapping[str, np.ndarray]) -> bytes:
    digest = hashlib.sha256(training.encode())
    for name in sorted(arrays):
        digest.update(f"{name} {arrays[name].shape}".encode() + arrays[name].tobytes())
    return digest.digest()
