"""A canary over the degree bound. It shows that cutting a graph to the bound is not end to end.

Each of its neighbours has as many other edges as the bound allows. With the canary, each must drop
an edge, so the sums of nodes that it never touches fall: together by far more than the sensitivity.
Balanced weights must withstand it.
"""

import dataclasses
from typing import Any

import jraph
import numpy as np
from jaxtyping import Array

from jgnnmi.canaries.game import Game, Suspect, draw_keys, vmapped
from jgnnmi.keys import as_key
from jgnnmi.methods.protocol import Query
from jgnnmi.methods.training_jobs import pad_any_edges, usable_edges
from jgnnmi.nn.graphs import pad_features, shared_layout
from jgnnmi.privacy.guarantee import traced_mechanisms
from jgnnmi.privacy.sums import NoisySum
from jgnnmi.seeds import LONG_KEY, Secret

LARGEST_BOUND = 16  # the edges grow with its square
TRIALS = 2000

_GROUPS, _WIDTH, _COPIES = 16, 8, 250


def over_bound_game(suspect: Suspect) -> Game | None:
    """The runs are copies of the canary's graph, side by side in one."""
    bound, modules = suspect.degree or 0, suspect.modules(NoisySum)
    if not (modules and 0 < bound <= LARGEST_BOUND):
        return None
    # A copy has the targets, then as many sources, and last the canary.
    targets = _GROUPS * bound
    size, sources = 2 * targets + 1, targets + np.arange(targets)
    within = np.argwhere(np.kron(np.eye(_GROUPS), np.ones((bound, bound)))) + np.array([0, targets])
    to_canary = np.c_[sources, np.full(targets, size - 1)]

    def observe(rng: np.random.Generator, included: np.ndarray, runs: int) -> np.ndarray:
        pairs = np.r_[within, to_canary] if included.item() else within
        starts = size * np.arange(_COPIES)[:, None, None]
        adjacency = suspect.adjacency((starts + pairs).reshape(-1, 2), size * _COPIES)
        rows = np.zeros((size * _COPIES, _WIDTH), np.float32)
        rows[:, 0], rows[size - 1 :: size, 0] = 1, included.item()
        layout = shared_layout([(rows, adjacency)], dense_features=True)
        run, mechanisms = _Sums(suspect.method, size, targets), traced_mechanisms(suspect.guarantee)

        def copies() -> np.ndarray:
            usable = usable_edges(suspect.guarantee, Secret(rng, LONG_KEY), adjacency)
            edges = pad_any_edges(usable, layout, suspect.guarantee.balanced_degree)
            graph = edges._replace(nodes=pad_features(rows, layout))
            return vmapped(run, draw_keys(rng, 1), mechanisms, graph)[0]

        return np.concatenate([copies() for _ in range(0, runs, _COPIES)])[:runs]

    return Game(suspect.claim(modules), observe)


@dataclasses.dataclass(frozen=True)
class _Sums:
    method: Any
    size: int
    targets: int

    def __call__(self, key: Array, mechanisms: Any, graph: jraph.GraphsTuple) -> Array:
        """For each copy and hop, how far its targets lean toward what is sent, and its sources."""
        hops = self.method.noisy_sums(graph.nodes, Query(as_key(key), mechanisms, graph))
        leanings = hops[1:, : self.size * _COPIES, 0].reshape(-1, _COPIES, self.size)
        groups = leanings[:, :, :-1].reshape(-1, _COPIES, 2, self.targets).sum(axis=-1)
        return groups.transpose(1, 0, 2).reshape(_COPIES, -1)
