"""What is done to edges on the host: degree bounding and randomised response.

Row i of an adjacency matrix lists the nodes that send to node i.
"""

import math

import numpy as np
import scipy.sparse
import scipy.special

from jgnnmi.data.graph import adjacency_matrix
from jgnnmi.keys import EdgeRng

_COUNT_SHARE = 0.1  # of randomised response's budget, for the number of edges
_LARGEST_EPSILON = 30  # past it, the chance of a lie would round away


def largest_degree(adjacency: scipy.sparse.csr_array) -> int:
    return int(
        max(np.diff(adjacency.indptr).max(), np.bincount(adjacency.indices, minlength=1).max())
    )


def bound_senders(
    rng: EdgeRng, adjacency: scipy.sparse.csr_array, degree_bound: int
) -> scipy.sparse.csr_array:
    """Each node keeps at most `degree_bound` of its outgoing edges, drawn uniformly."""
    return bound_receivers(rng, adjacency.T.tocsr(), degree_bound).T.tocsr()


def bound_receivers(
    rng: EdgeRng, adjacency: scipy.sparse.csr_array, degree_bound: int
) -> scipy.sparse.csr_array:
    """Each node keeps at most `degree_bound` of its incoming edges, drawn uniformly."""
    bounded, degrees = adjacency.copy(), np.diff(adjacency.indptr)
    for node in np.flatnonzero(degrees > degree_bound):
        dropped = rng.permutation(degrees[node])[degree_bound:]
        bounded.data[bounded.indptr[node] + dropped] = 0
    bounded.eliminate_zeros()
    return bounded


def randomised_response(
    rng: EdgeRng, adjacency: scipy.sparse.csr_array, epsilon: float, directed: bool
) -> scipy.sparse.csr_array:
    """An epsilon-private graph with about as many edges, in time linear in their number.

    Each pair of nodes tells the truth with probability p, and then every reported edge is kept
    with probability r, chosen from a noisy count. An undirected pair answers once, for both
    directions.
    """
    nodes = adjacency.shape[0]
    if epsilon == math.inf or nodes < 2:
        return adjacency
    epsilon = min(epsilon, _LARGEST_EPSILON)
    pairs = _Pairs(nodes, directed)
    real = pairs.codes(adjacency)
    count = len(real) + rng.laplace(scale=1 / (_COUNT_SHARE * epsilon))
    density = np.clip(count / pairs.total, 0, 1)
    lie = scipy.special.expit(-(1 - _COUNT_SHARE) * epsilon)
    reported = (1 - lie) * density + lie * (1 - density)
    thinning = min(1.0, density / reported) if density else 0.0

    kept = real[rng.random(len(real)) < (1 - lie) * thinning]
    absent = pairs.total - len(real)
    ranks = np.sort(rng.choice(absent, rng.binomial(absent, lie * thinning), replace=False))
    # The absent pair of a given rank lies past every real one that has no more absent ones below.
    false = ranks + np.searchsorted(real - np.arange(len(real)), ranks, side="right")
    # Sorted together, so that no order tells the real edges from the false.
    return pairs.adjacency(np.sort(np.concatenate([kept, false])))


class _Pairs:
    """Numbers the ordered, or the unordered, pairs of distinct nodes, row by row."""

    def __init__(self, nodes: int, directed: bool) -> None:
        self.nodes, self.directed = nodes, directed
        lengths = np.full(nodes, nodes - 1) if directed else np.arange(nodes)
        self.starts = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        self.total = int(self.starts[-1])

    def codes(self, adjacency: scipy.sparse.csr_array) -> np.ndarray:
        rows, columns = adjacency.nonzero()
        counted = rows != columns if self.directed else rows > columns
        return np.sort((self.starts[rows] + columns - (columns > rows))[counted])

    def adjacency(self, codes: np.ndarray) -> scipy.sparse.csr_array:
        rows = np.searchsorted(self.starts, codes, side="right") - 1
        columns = codes - self.starts[rows]
        columns += columns >= rows
        if not self.directed:
            return adjacency_matrix(np.stack([rows, columns], axis=1), self.nodes)
        ones = np.ones(len(codes), np.float32)
        return scipy.sparse.csr_array((ones, (rows, columns)), shape=(self.nodes, self.nodes))
