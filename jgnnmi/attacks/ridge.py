"""Ridge regression on the nodes' features, at any number of nodes and features."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg
from jax.scipy.linalg import solve_triangular

from jgnnmi.attacks.protocol import Knowledge
from jgnnmi.data.graph import Features, as_dense
from jgnnmi.metrics.posteriors import arrays_for
from jgnnmi.seeds import seeded_rng

_MOST_FACTORED = 4096  # rows of a Gram matrix; a larger system is solved by iteration
_MOST_STEPS, _TOLERANCE = 300, 1e-5
_PROBE_BLOCKS, _PROBES_A_BLOCK = 4, 16
_CELLS_AT_ONCE = 2**24


class Ridge:
    """A ridge regression on `rows`, a row a node. H is its hat matrix: H @ y is the fit of y."""

    def __init__(self, rows: Any, ridge: float) -> None:
        self.rows, self._ridge = rows, ridge
        self._by_nodes = rows.shape[0] < rows.shape[1]  # the smaller of the two Gram matrices
        self._factor = None
        if (size := min(rows.shape)) <= _MOST_FACTORED:
            gram = rows @ rows.T if self._by_nodes else rows.T @ rows
            self._factor = scipy.linalg.cho_factor(as_dense(gram) + ridge * np.eye(size))

    def residuals(self, columns: np.ndarray) -> np.ndarray:
        """What the fit leaves of each column."""
        if self._factor is None:
            return columns - self.rows @ ridge_weights(self.rows, columns, self._ridge)
        if self._by_nodes:
            return self._ridge * self._solve(columns)
        return columns - self.rows @ self._solve(self.rows.T @ columns)

    def left_out_residuals(self, columns: np.ndarray) -> np.ndarray:
        """For each node, what a fit to all the other nodes leaves of its row."""
        return self.residuals(columns) / self.residual_shares[:, None]

    @functools.cached_property
    def residual_shares(self) -> np.ndarray:
        """1 - H(i, i): how much of a change to one node's value the fit does not follow."""
        if self._factor is None:
            return self._estimated_shares()
        inverse = self._solve(np.eye(min(self.rows.shape)))
        if self._by_nodes:
            return self._ridge * inverse.diagonal()
        step = _CELLS_AT_ONCE // len(inverse)
        blocks = (self.rows[at : at + step] for at in range(0, self.rows.shape[0], step))
        return 1 - np.concatenate([(block * (block @ inverse)).sum(axis=1) for block in blocks])

    def _estimated_shares(self) -> np.ndarray:
        """Noise whose covariance is the inverse of I - H leaves residuals of covariance I - H."""
        rng, squares = seeded_rng("ridge probes"), np.zeros(self.rows.shape[0])
        for _ in range(_PROBE_BLOCKS):
            own, shared = (rng.normal(size=(size, _PROBES_A_BLOCK)) for size in self.rows.shape)
            noise = own + self.rows @ shared / np.sqrt(self._ridge)
            squares += np.mean(self.residuals(noise) ** 2, axis=1)
        return squares / _PROBE_BLOCKS

    def _solve(self, sums: np.ndarray) -> np.ndarray:
        return scipy.linalg.cho_solve(self._factor, sums, check_finite=False)


class TracedRidge:
    """`Ridge` on dense rows, as pure functions. It factors the smaller Gram matrix, at any size."""

    def __init__(self, rows: jax.Array, ridge: float) -> None:
        self._ridge, self._by_nodes = ridge, rows.shape[0] < rows.shape[1]
        gram, itself = rows @ rows.T if self._by_nodes else rows.T @ rows, jnp.eye(min(rows.shape))
        factor = jnp.linalg.cholesky(gram + ridge * itself)
        # The square of this is H or, by nodes, I - H over the ridge.
        self._root = solve_triangular(factor, itself if self._by_nodes else rows.T, lower=True)
        diagonal = jnp.sum(self._root**2, axis=0)
        self.residual_shares = ridge * diagonal if self._by_nodes else 1 - diagonal

    def left_out_residuals(self, columns: jax.Array) -> jax.Array:
        twice = self._root.T @ (self._root @ columns)
        residuals = self._ridge * twice if self._by_nodes else columns - twice
        return residuals / self.residual_shares[:, None]


def ridge_weights(rows: Any, columns: np.ndarray, ridge: float) -> np.ndarray:
    """A ridge regression by conjugate gradients. `rows` is a matrix or a `LinearOperator`."""
    sums = rows.T @ columns

    def gram(flat: np.ndarray) -> np.ndarray:
        weights = flat.reshape(sums.shape)
        return (rows.T @ (rows @ weights) + ridge * weights).ravel()

    system = scipy.sparse.linalg.LinearOperator((sums.size, sums.size), gram, dtype=float)
    found, _ = scipy.sparse.linalg.cg(system, sums.ravel(), rtol=_TOLERANCE, maxiter=_MOST_STEPS)
    return found.reshape(sums.shape)


def weighted_rows(features: Features, power: float) -> Any:
    """Each column times its squared norm to this power, so that rows have a mean squared norm of 1.

    Adam takes larger steps on rare features, so a negative power makes those weigh more.
    """
    arrays, rows = arrays_for(features), features.astype(float)
    energy = arrays.maximum((rows * rows).sum(axis=0), 1e-30)
    scale = energy**power
    scale *= arrays.sqrt(rows.shape[0] / (energy @ scale**2))
    return rows @ scipy.sparse.diags_array(scale) if scipy.sparse.issparse(rows) else rows * scale


def with_intercept(rows: Any) -> Any:
    ones = np.ones((rows.shape[0], 1))
    if not scipy.sparse.issparse(rows):
        return arrays_for(rows).hstack([rows, ones])
    return scipy.sparse.hstack([rows, scipy.sparse.csr_array(ones)], "csr")


_BUILT: weakref.WeakKeyDictionary[Knowledge, dict[Any, Any]] = weakref.WeakKeyDictionary()


def built_once(knowledge: Knowledge, build: Callable[[Features], Any]) -> Any:
    """`build(features)`, which a study's cells and query graphs share while any of them lives."""
    for other, built in list(_BUILT.items()):
        if other.features is knowledge.features and build in built:
            found = built[build]
            break
    else:
        found = build(knowledge.features)
    return _BUILT.setdefault(knowledge, {}).setdefault(build, found)
