"""Randomness derived from a seed and a run's identity, never from its place in a grid."""

import hashlib
import json
from typing import NamedTuple

import numpy as np

Identity = tuple[str | int | float, ...]


def seeded_rng(*identity: str | int | float) -> np.random.Generator:
    digest = hashlib.sha256(json.dumps(identity).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))


def draw_key(rng: np.random.Generator) -> np.ndarray:
    """A raw JAX key, made on the host so that it costs no compilation."""
    return rng.integers(2**32, size=2, dtype=np.uint32)


class Randomness(NamedTuple):
    """Two unrelated streams: one for initial weights, and one for noise, batches and bounding."""

    public: np.random.Generator
    secret: np.random.Generator

    @classmethod
    def seeded(cls, *identity: str | int | float) -> "Randomness":
        return cls(seeded_rng(*identity, "training"), seeded_rng(*identity, "noise"))

    @classmethod
    def from_entropy(cls) -> "Randomness":
        return cls(np.random.default_rng(), np.random.default_rng())
