"""Balanced edge weights, under which one node can move the others' sums only so far on any graph.

docs/balanced-weights.md has the proof, and the allowances that are made here.
"""

import math
from typing import Any

import jraph
import numpy as np
import scipy.sparse
from flax import struct
from jaxtyping import Array, Float, UInt32

from jgnnmi.errors import InputError
from jgnnmi.options import whole

parse_degree = whole(1)

_PROVED, _USUAL = math.sqrt(3 / 8), 0.62  # times the square root of the degree
_SOLVING = 1e-4  # likewise: how far the solver's residual may move one graph's sums
_NORMS = 1e-4  # how far past 1 rounding may leave a message's norm
_ROUNDING = 4 * 2.0**-24  # of a message: two scales are rounded, and so are its products with them
_SETTLED, _MOST_STEPS = 1e-11, 50_000

# How far one node's message may move, on the same edges, within the proved bound. The squares of a
# node's weights add up to at most a quarter of the degree.
COVERED_MOVE = 2 * _PROVED


class Balance(struct.PyTreeNode):
    """The scales solved for a graph, kept in its `globals`. They are as secret as the edges."""

    scales: Float[Array, "nodes"]
    edges_checksum: UInt32[Array, ""]
    degree: int = struct.field(pytree_node=False)


def balanced_sensitivity(degree: int, nodes: int) -> float:
    """For graphs up to that size. It allows for numerical error in both neighbouring graphs."""
    errors = _SOLVING + _ROUNDING * math.sqrt(nodes * degree)
    return max(_USUAL, (_PROVED + 2 * errors) * (1 + _NORMS)) * math.sqrt(degree)


def balanced_weights(adjacency: Any, degree: int) -> scipy.sparse.csr_array:
    """The weights that a `BalancedSum` gives the edges. A node's add up to less than `degree`.

    They are as secret as the edges. This is for studying them, and for no method's use.

    Args:
        adjacency: A symmetric matrix of zeros and ones without loops, such as `Graph.adjacency`.
        degree: A whole number from 1, chosen without looking at the graph.
    """
    adjacency = scipy.sparse.csr_array(adjacency)
    scales = scipy.sparse.diags_array(solved_scales(adjacency, parse_degree("degree", degree)))
    return scipy.sparse.csr_array(scales @ adjacency @ scales)


def solved_scales(adjacency: scipy.sparse.csr_array, degree: int) -> np.ndarray:
    """Each node's a, with a (degree + its neighbours' a) = degree. Edge ij weighs a(i) a(j)."""
    parts = adjacency.data.astype(float), adjacency.indices, adjacency.indptr
    matrix = scipy.sparse.csr_array(parts, shape=adjacency.shape)
    _check_simple(matrix)
    scales, unseen = np.ones(matrix.shape[0]), (np.diff(matrix.indptr) + 4) * 2.0**-52
    for _ in range(_MOST_STEPS):
        ratios = scales * (degree + matrix @ scales) / degree
        residuals = np.abs(ratios - 1) + unseen
        if (residuals <= _SETTLED + 2 * unseen).all():
            moved = math.sqrt(degree * np.sum(residuals**2 / scales))
            if moved <= _SOLVING and (residuals <= scales / 4).all():
                return scales
            break
        scales /= np.sqrt(ratios)
    raise InputError(
        f"the balanced weights for a degree of {degree} were not solved to the tolerance that "
        "their guarantee needs, so nothing was released; try another degree"
    )


def balanced(
    graph: jraph.GraphsTuple, adjacency: scipy.sparse.csr_array, degree: int
) -> jraph.GraphsTuple:
    """`adjacency` has the graph's edges. Nodes past it are padding, and get no weight."""
    scales = np.zeros(np.sum(graph.n_node), np.float32)
    scales[: adjacency.shape[0]] = solved_scales(adjacency, degree) * (adjacency.sum(axis=1) > 0)
    ends = np.asarray(graph.senders), np.asarray(graph.receivers)
    return graph._replace(globals=Balance(scales, edges_checksum(*ends), degree))  # type: ignore[arg-type]


def listed_adjacency(graph: jraph.GraphsTuple) -> scipy.sparse.csr_array:
    """The graph's edges as a matrix, less the padding: loops on nodes with no other edge."""
    senders, receivers = np.asarray(graph.senders), np.asarray(graph.receivers)
    kept, nodes = np.isin(senders, senders[senders != receivers]), int(np.sum(graph.n_node))
    entries = np.ones(kept.sum()), (receivers[kept], senders[kept])
    return scipy.sparse.csr_array(entries, shape=(nodes, nodes))


def edges_checksum(senders: Any, receivers: Any) -> Any:
    """A checksum of the edge list, which NumPy and JAX compute alike."""
    mixed = senders.astype(np.uint32) * np.uint32(0x9E3779B1) + np.uint32(1)
    mixed ^= receivers.astype(np.uint32) * np.uint32(0x85EBCA77)
    return mixed.sum(dtype=np.uint32)


def _check_simple(matrix: scipy.sparse.csr_array) -> None:
    square = matrix.shape[0] == matrix.shape[1]
    # Sums of whole numbers are exact, and need no transposed copy.
    probe = np.random.default_rng(0).integers(1, 2**24, matrix.shape[0]).astype(float)
    if not (square and np.array_equal(matrix @ probe, matrix.T @ probe)):
        raise InputError("balanced weights need an undirected graph, with each edge both ways")
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    if matrix.diagonal().any() or not ((matrix.data == 0) | (matrix.data == 1)).all():
        raise InputError("balanced weights need a graph without loops, weights or repeated edges")
