"""Randomness derived from a seed and a run's identity, never from its place in a grid."""

import hashlib
import json
import secrets
from typing import NamedTuple

import numpy as np

Identity = tuple[str | int | float, ...]

SHORT_KEY, LONG_KEY = 2, 8  # words of 32 bits


def seeded_rng(*identity: str | int | float) -> np.random.Generator:
    digest = hashlib.sha256(json.dumps(identity).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))


def draw_key(rng: np.random.Generator, words: int = SHORT_KEY) -> np.ndarray:
    """A key's raw words, made on the host so that it costs no compilation."""
    return rng.integers(2**32, size=words, dtype=np.uint32)


def new_entropy() -> bytes:
    """256 random bits from the operating system."""
    return secrets.token_bytes(4 * LONG_KEY)


class Secret(NamedTuple):
    """The source of noise, batches and bounding. In an experiment it is seeded, with short keys."""

    rng: np.random.Generator
    key_words: int = SHORT_KEY

    @classmethod
    def from_entropy(cls, entropy: bytes | None = None) -> "Secret":
        seed = np.random.SeedSequence(int.from_bytes(entropy or new_entropy()), pool_size=LONG_KEY)
        return cls(np.random.default_rng(seed), LONG_KEY)

    def draw_key(self) -> np.ndarray:
        return draw_key(self.rng, self.key_words)


class Randomness(NamedTuple):
    """Two unrelated streams. The public one gives the initial weights."""

    public: np.random.Generator
    secret: Secret

    @classmethod
    def seeded(cls, *identity: str | int | float) -> "Randomness":
        return cls(seeded_rng(*identity, "training"), Secret(seeded_rng(*identity, "noise")))

    @classmethod
    def from_entropy(cls, entropy: bytes | None = None) -> "Randomness":
        """The public stream starts from a hash, and so tells nothing of the secret one."""
        entropy = entropy or new_entropy()
        return cls(seeded_rng(entropy.hex(), "training"), Secret.from_entropy(entropy))
