"""Canary edges under randomised response, seen in the perturbed graph itself."""

import math

import numpy as np

from jgnnmi.canaries.game import Game, PrivateMethod
from jgnnmi.keys import edge_rng
from jgnnmi.privacy.protocol import EDGES
from jgnnmi.seeds import LONG_KEY, Secret

_FEWEST_NODES = 16


def perturbation_game(private: PrivateMethod) -> Game | None:
    """Half of all pairs are edges, since the answers of a sparse graph are mostly thinned away."""

    def observe(rng: np.random.Generator, included: np.ndarray, runs: int) -> np.ndarray:
        nodes = max(_FEWEST_NODES, math.isqrt(2 * len(included)) + 2)
        pairs = np.argwhere(np.tri(nodes, k=-1))
        present = np.r_[included, np.arange(len(pairs) - len(included)) % 2 == 0]
        adjacency, canaries = private.adjacency(pairs[present], nodes), pairs[: len(included)]
        flips = edge_rng(Secret(rng, LONG_KEY))
        answers = (private.guarantee.usable_edges(flips, adjacency).toarray() for _ in range(runs))
        return np.concatenate([answer[canaries, canaries[:, ::-1]] for answer in answers])

    return private.game(observe, EDGES)
