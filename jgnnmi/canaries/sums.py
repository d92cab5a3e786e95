"""Canary edges and nodes in a method's noisy sums, seen before any network blurs them."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array

from jgnnmi.canaries.game import CANARY_NORM, Game, Suspect, draw_keys, vmapped
from jgnnmi.keys import as_key
from jgnnmi.methods.protocol import Query
from jgnnmi.methods.trained_model import query_secret
from jgnnmi.methods.training_jobs import pad_any_edges
from jgnnmi.nn.graphs import pad_features, shared_layout
from jgnnmi.privacy.guarantee import traced_mechanisms
from jgnnmi.privacy.sums import NoisySum
from jgnnmi.splits.split import QueryGraph

_WIDTH = 32  # a wide row's noise has a steady norm, so normalising it hides next to nothing


def aggregation_game(suspect: Suspect) -> Game | None:
    def observe(rng: np.random.Generator, included: np.ndarray, runs: int) -> np.ndarray:
        _, graph = _graph(suspect, included)
        return _observed(suspect, len(included), draw_keys(rng, runs)[:, None], [graph])

    modules = suspect.modules(NoisySum)
    return Game(suspect.claim(modules), observe) if modules else None


def queries_game(suspect: Suspect) -> Game | None:
    """Two queries, with keys drawn as for a trained model. Only the second can hold the canary.

    So the claim is that of one release, which noise that is used twice would break.
    """

    def observe(rng: np.random.Generator, included: np.ndarray, runs: int) -> np.ndarray:
        asked = _graph(suspect, included), _graph(suspect, included & False, with_decoy=True)
        models = rng.integers(2**63, size=runs).tolist()
        keys = [
            [query_secret((model,), query).draw_key() for query, _ in asked] for model in models
        ]
        return _observed(suspect, len(included), np.array(keys), [graph for _, graph in asked])

    modules = suspect.modules(NoisySum)
    return Game(suspect.claim(modules), observe) if modules else None


def _graph(
    suspect: Suspect, included: np.ndarray, with_decoy: bool = False
) -> tuple[QueryGraph, jraph.GraphsTuple]:
    """A decoy edge between the last two nodes keeps two queries from being the same one."""
    nodes = len(included) * (1 + suspect.probes) + 2
    rows = np.zeros((nodes, _WIDTH), np.float32)
    rows[:, 0] = CANARY_NORM
    if suspect.hides_nodes:
        rows[np.flatnonzero(~included) * (1 + suspect.probes)] = 0
    decoy = np.array([[nodes - 2, nodes - 1]])
    edges = np.concatenate([suspect.stars(included), decoy[: int(with_decoy)]])
    adjacency = suspect.adjacency(edges, nodes)
    fullest = suspect.adjacency(np.concatenate([suspect.stars(included | True), decoy]), nodes)
    layout = shared_layout([(rows, fullest)], dense_features=True)
    padded = pad_any_edges(adjacency, layout, suspect.guarantee.balanced_degree)
    return QueryGraph(adjacency), padded._replace(nodes=pad_features(rows, layout))


def _observed(suspect: Suspect, canaries: int, keys: np.ndarray, graphs: list[Any]) -> np.ndarray:
    run = _Queries(suspect.method, canaries, suspect.probes, suspect.hides_nodes)
    seen = vmapped(run, keys, traced_mechanisms(suspect.guarantee), graphs)
    return seen.reshape(-1, seen.shape[-1])


@dataclasses.dataclass(frozen=True)
class _Queries:
    method: Any
    canaries: int
    probes: int
    hides_nodes: bool

    def __call__(self, keys: Array, mechanisms: Any, graphs: list[jraph.GraphsTuple]) -> Array:
        """For each hop, how far the rows lean toward what the canary would have sent them."""
        answer, *others = (
            self._answer(Query(as_key(key), mechanisms, graph))
            for key, graph in zip(keys, graphs, strict=True)
        )
        if self.hides_nodes:
            # A canary's own rows are outside the guarantee. It and its probes start alike.
            leanings = answer[1:, :, :, 0].sum(axis=-1)
        else:
            by_end = jnp.sum(answer[1:] * answer[:-1, :, ::-1], axis=-1)
            leanings = jnp.concatenate([by_end[..., 0], by_end[..., 1]])
        distances = [jnp.abs(answer[1:2] - other[1:2]).sum(axis=(2, 3)) for other in others]
        return jnp.concatenate([leanings, *distances]).T

    def _answer(self, query: Query) -> Array:
        """The rows that may be seen, by hop, canary, node and coordinate."""
        hops = self.method.noisy_sums(query.graph.nodes, query)
        stars = hops[:, : self.canaries * (1 + self.probes)]
        return stars.reshape(len(hops), self.canaries, -1, _WIDTH)[:, :, self.hides_nodes :]
