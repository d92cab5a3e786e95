"""A game: runs of some private code, with and without canaries, and what an attacker sees."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from jgnnmi.methods.protocol import Method
from jgnnmi.methods.training_jobs import Request, largest_sizes, training_jobs
from jgnnmi.privacy.claims import Claim
from jgnnmi.privacy.guarantee import DIRECTED_EDGE, NODE, Guarantee
from jgnnmi.seeds import LONG_KEY, Randomness
from jgnnmi.tasks.protocol import TrainingData
from jgnnmi.training.jobs import Job, sweep

# Far past any bound, so that a missing normalisation or clip stands out.
CANARY_NORM = 1000.0

_CHUNK = 500

# Makes that many independent runs, each with the canaries of the mask. It returns a row for each
# run and canary, of outputs that the guarantee covers.
Observe = Callable[[np.random.Generator, np.ndarray, int], np.ndarray]

# Equal arguments give the very same function, so that games at several budgets share a program.
shared_partial = functools.lru_cache(64)(functools.partial)


class Game(NamedTuple):
    claim: Claim
    observe: Observe


@dataclasses.dataclass(frozen=True)
class PrivateMethod:
    """A method under test, with the noise that it would add to a graph of the games' size."""

    method: Method
    guarantee: Guarantee

    @property
    def hides_nodes(self) -> bool:
        return self.guarantee.unit == NODE

    @property
    def degree(self) -> int | None:
        """The degree bound, or the degree of the balanced weights."""
        return self.guarantee.degree_bound or self.guarantee.balanced_degree

    @property
    def probes(self) -> int:
        """A canary's neighbours: one at edge level, and else all that the bound allows."""
        return self.degree or 1

    def game(self, observe: Observe, role: str | None = None) -> Game | None:
        """Tests the claim of its mechanisms in that role, or of all. None if it has none in it."""
        used, given = self.guarantee.used(role), self.guarantee
        claim = Claim.of(used, given.delta, given.accountant)
        return Game(claim, observe) if used or role is None else None

    def trainings(
        self, datasets: list[TrainingData], randomness: Callable[[], Randomness], chunk: int = 1
    ) -> Iterator[Job[Any]]:
        """A job for each dataset, made as `train` makes its jobs, and tagged with that dataset."""
        requests = [Request(data, data, self.guarantee, randomness()) for data in datasets]
        return training_jobs(self.method, requests, lambda d: d, largest_sizes(datasets), chunk)

    def stars(self, included: np.ndarray, first: int = 0, count: int | None = None) -> np.ndarray:
        """The edges of the included canaries. From row `first` on, each precedes its probes."""
        count = count or self.probes
        centres = first + np.flatnonzero(included) * (1 + count)
        probes = centres[:, None] + 1 + np.arange(count)
        return np.stack([probes.ravel(), np.repeat(centres, count)], axis=1)

    def adjacency(self, edges: np.ndarray, nodes: int) -> scipy.sparse.csr_array:
        """Where one direction is protected, the second node of a pair only sends to the first."""
        ones = np.ones(len(edges), np.float32)
        one_way = scipy.sparse.csr_array((ones, tuple(edges.T)), shape=(nodes, nodes))
        return one_way if self.guarantee.unit == DIRECTED_EDGE else one_way + one_way.T


def draw_keys(rng: np.random.Generator, runs: int, words: int = LONG_KEY) -> np.ndarray:
    """A key's raw words for each run. By default the keys are as long as a release's."""
    return rng.integers(2**32, size=(runs, words), dtype=np.uint32)


def vmapped(run: Callable[..., Any], keys: np.ndarray, *shared: Any) -> np.ndarray:
    return np.asarray(sweep(run, keys, *shared, chunk_size=_CHUNK))
