"""The edges as a user gave them, with their directions and weights, for that user's own code."""

from typing import Any, NamedTuple

import numpy as np

from jgnnmi.errors import InputError


class Arcs(NamedTuple):
    """Pairs of nodes from source to target, loops and repeats included, and any weights."""

    pairs: np.ndarray
    weights: np.ndarray | None = None


def as_arcs(pairs: np.ndarray, weights: Any, directed: bool, nodes: int) -> Arcs:
    """Checks the weights and, unless the graph is directed, adds each missing reverse pair."""
    if weights is not None:
        weights = np.array(weights)
        if weights.dtype.kind not in "biuf" or weights.shape[:1] != (len(pairs),):
            raise InputError(
                f"edge_weights must have a number, or a row, for each of {len(pairs)} edges"
            )
    arcs = Arcs(pairs.astype(np.int32), weights)
    if directed:
        return arcs
    lone = ~np.isin(_codes(pairs[:, ::-1], nodes), _codes(pairs, nodes))
    return _joined(arcs, pairs[lone, ::-1], None if weights is None else weights[lone])


def arcs_among(
    arcs: Arcs, nodes: int, rows: np.ndarray, edges: np.ndarray
) -> tuple[Arcs, np.ndarray]:
    """Returns a subgraph's arcs, renumbered. An edge without an arc goes both ways, with weight 1.

    Args:
        arcs: The whole graph's arcs.
        nodes: The whole graph's number of nodes.
        rows: The subgraph's nodes.
        edges: Its edges in both directions, of shape (2, edges), by places in `rows`.

    Returns:
        The arcs, and each one's place in `arcs`, or -1 if it was never given.
    """
    places = np.full(nodes, -1)
    places[rows] = np.arange(len(rows))
    pairs = places[arcs.pairs]
    listed, wanted = _codes(np.sort(pairs), nodes), _codes(np.sort(edges.T), nodes)
    kept = (pairs >= 0).all(axis=1) & (np.isin(listed, wanted) | np.equal(*pairs.T))
    new = edges.T[~np.isin(wanted, listed[kept])]
    sources = np.concatenate([np.flatnonzero(kept), np.full(len(new), -1)])
    if arcs.weights is None:
        return _joined(Arcs(pairs[kept]), new, None), sources
    ones = np.ones((len(new), *arcs.weights.shape[1:]), arcs.weights.dtype)
    return _joined(Arcs(pairs[kept], arcs.weights[kept]), new, ones), sources


def _joined(arcs: Arcs, pairs: np.ndarray, weights: Any) -> Arcs:
    more = None if arcs.weights is None else np.concatenate([arcs.weights, weights])
    return Arcs(np.concatenate([arcs.pairs, pairs]), more)


def _codes(pairs: np.ndarray, nodes: int) -> np.ndarray:
    """Returns one integer for each pair, so that `np.isin` can compare pairs."""
    return pairs[:, 0].astype(np.int64) * nodes + pairs[:, 1]
