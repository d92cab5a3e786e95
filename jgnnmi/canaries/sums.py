"""Canary edges and nodes in a method's noisy sums, observed before any network reads them."""

from typing import Any

import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array

from jgnnmi.canaries.game import (
    CANARY_NORM,
    Game,
    PrivateMethod,
    draw_keys,
    shared_partial,
    vmapped,
)
from jgnnmi.keys import as_key
from jgnnmi.methods.protocol import Query
from jgnnmi.methods.trained_model import query_secret
from jgnnmi.methods.training_jobs import pad_any_edges
from jgnnmi.nn.graphs import pad_features, shared_layout
from jgnnmi.privacy.guarantee import traced_mechanisms
from jgnnmi.privacy.protocol import SUMS
from jgnnmi.splits.split import QueryGraph

_WIDTH = 32  # a wide row's noise has a steady norm, so normalising it hides next to nothing


def aggregation_game(private: PrivateMethod) -> Game | None:
    def observe(rng: np.random.Generator, included: np.ndarray, runs: int) -> np.ndarray:
        _, graph = _graph(private, included)
        return _observed(private, len(included), draw_keys(rng, runs)[:, None], [graph])

    return private.game(observe, SUMS)


def queries_game(private: PrivateMethod) -> Game | None:
    """Two queries, with keys drawn as for a trained model. Only the second can hold the canary.

    So the claim is that of one release, which noise that is used twice would break.
    """

    def observe(rng: np.random.Generator, included: np.ndarray, runs: int) -> np.ndarray:
        asked = _graph(private, included), _graph(private, included & False, with_decoy=True)
        models = rng.integers(2**63, size=runs).tolist()
        keys = [
            [query_secret((model,), query).draw_key() for query, _ in asked] for model in models
        ]
        return _observed(private, len(included), np.array(keys), [graph for _, graph in asked])

    return private.game(observe, SUMS)


def _graph(
    private: PrivateMethod, included: np.ndarray, with_decoy: bool = False
) -> tuple[QueryGraph, jraph.GraphsTuple]:
    """A decoy edge between the last two nodes keeps two queries from being the same one."""
    nodes = len(included) * (1 + private.probes) + 2
    rows = np.zeros((nodes, _WIDTH), np.float32)
    rows[:, 0] = CANARY_NORM
    if private.hides_nodes:
        rows[np.flatnonzero(~included) * (1 + private.probes)] = 0
    decoy = np.array([[nodes - 2, nodes - 1]])
    edges = np.concatenate([private.stars(included), decoy[: int(with_decoy)]])
    adjacency = private.adjacency(edges, nodes)
    fullest = private.adjacency(np.concatenate([private.stars(included | True), decoy]), nodes)
    layout = shared_layout([(rows, fullest)], dense_features=True)
    padded = pad_any_edges(adjacency, layout, private.guarantee.balanced_degree)
    return QueryGraph(adjacency), padded._replace(nodes=pad_features(rows, layout))


def _observed(private: PrivateMethod, canaries: int, keys: np.ndarray, graphs: Any) -> np.ndarray:
    run = shared_partial(_leanings, private.method, (canaries, private.probes), private.hides_nodes)
    seen = vmapped(run, keys, traced_mechanisms(private.guarantee), graphs)
    return seen.reshape(-1, seen.shape[-1])


def _leanings(
    method: Any, stars: tuple[int, int], hides_nodes: bool, keys: Array, noises: Any, graphs: Any
) -> Array:
    """For each hop, how far the sums moved toward the row that the canary would have sent."""
    canaries, probes = stars

    def visible(key: Array, graph: jraph.GraphsTuple) -> Array:
        """By hop, canary, node and coordinate. A canary node's own rows are not protected."""
        hops = method.noisy_sums(graph.nodes, Query(as_key(key), noises, graph))
        in_stars = hops[:, : canaries * (1 + probes)]
        return in_stars.reshape(len(hops), canaries, -1, _WIDTH)[:, :, hides_nodes:]

    answer, *others = map(visible, keys, graphs)
    if hides_nodes:  # the canary and its probes all start on the first axis
        leanings = answer[1:, :, :, 0].sum(axis=-1)
    else:
        by_end = jnp.sum(answer[1:] * answer[:-1, :, ::-1], axis=-1)
        leanings = jnp.concatenate([by_end[..., 0], by_end[..., 1]])
    distances = [jnp.abs(answer[1:2] - other[1:2]).sum(axis=(2, 3)) for other in others]
    return jnp.concatenate([leanings, *distances]).T
