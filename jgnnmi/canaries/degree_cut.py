"""A canary over the degree bound. It shows that cutting a graph to the bound is not end to end.

Each of its neighbours has as many other edges as the bound allows. With the canary, each must drop
an edge, so the sums of nodes that it never touches fall: together by far more than the sensitivity.
Balanced weights must withstand it.
"""

from typing import Any

import numpy as np
from jaxtyping import Array

from jgnnmi.canaries.game import Game, PrivateMethod, draw_keys, shared_partial, vmapped
from jgnnmi.keys import as_key
from jgnnmi.methods.protocol import Query
from jgnnmi.methods.training_jobs import pad_any_edges, usable_edges
from jgnnmi.nn.graphs import pad_features, shared_layout
from jgnnmi.privacy.guarantee import traced_mechanisms
from jgnnmi.privacy.protocol import SUMS
from jgnnmi.seeds import LONG_KEY, Secret

LARGEST_BOUND = 16  # the edges grow with its square
TRIALS = 2000

_GROUPS, _WIDTH, _COPIES = 16, 8, 250


def over_bound_game(private: PrivateMethod) -> Game | None:
    """The runs are copies of the canary's graph, side by side in one."""
    bound = private.degree or 0
    if not 0 < bound <= LARGEST_BOUND:
        return None
    # A copy has the receivers, then as many senders, and last the canary.
    receivers = _GROUPS * bound
    size, senders = 2 * receivers + 1, receivers + np.arange(receivers)
    within = np.argwhere(np.kron(np.eye(_GROUPS), np.ones((bound, bound)))) + np.array(
        [0, receivers]
    )
    to_canary = np.c_[senders, np.full(receivers, size - 1)]

    def observe(rng: np.random.Generator, included: np.ndarray, runs: int) -> np.ndarray:
        pairs = np.r_[within, to_canary] if included.item() else within
        starts = size * np.arange(_COPIES)[:, None, None]
        adjacency = private.adjacency((starts + pairs).reshape(-1, 2), size * _COPIES)
        rows = np.zeros((size * _COPIES, _WIDTH), np.float32)
        rows[:, 0], rows[size - 1 :: size, 0] = 1, included.item()
        layout = shared_layout([(rows, adjacency)], dense_features=True)
        run = shared_partial(_leanings, private.method, receivers)

        def copies() -> np.ndarray:
            usable = usable_edges(private.guarantee, Secret(rng, LONG_KEY), adjacency)
            edges = pad_any_edges(usable, layout, private.guarantee.balanced_degree)
            graph = edges._replace(nodes=pad_features(rows, layout))
            return vmapped(run, draw_keys(rng, 1), traced_mechanisms(private.guarantee), graph)[0]

        return np.concatenate([copies() for _ in range(0, runs, _COPIES)])[:runs]

    return private.game(observe, SUMS)


def _leanings(method: Any, receivers: int, key: Array, mechanisms: Any, graph: Any) -> Array:
    """By copy and hop, how far the receivers' and the senders' sums moved toward the row sent."""
    hops = method.noisy_sums(graph.nodes, Query(as_key(key), mechanisms, graph))
    size = 2 * receivers + 1
    leanings = hops[1:, : size * _COPIES, 0].reshape(-1, _COPIES, size)
    groups = leanings[:, :, :-1].reshape(-1, _COPIES, 2, receivers).sum(axis=-1)
    return groups.transpose(1, 0, 2).reshape(_COPIES, -1)
