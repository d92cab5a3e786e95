"""Private multi-hop aggregation (Sajadmanesh et al., USENIX Security 2023)."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jgnnmi._cpu.narrow import row_sums
from jgnnmi._cpu.switch import tuned_as
from jgnnmi.errors import InputError
from jgnnmi.loops import scan
from jgnnmi.nn.edges import IndexedGraph, adjacency_of
from jgnnmi.nn.segments import gathered, segment_sum
from jgnnmi.nn.sparse import SparseMatrix, product
from jgnnmi.options import whole
from jgnnmi.privacy.edge_weights import Balance, edges_checksum
from jgnnmi.privacy.noise import standard_normal

_SMALLEST_NORM = 1e-12


def aggregate(
    key: Array,
    rows: Float[ArrayLike, "nodes width"],
    graph: jraph.GraphsTuple,
    *,
    hops: int,
    noise_std: Float[ArrayLike, ""],
) -> Float[Array, "hops+1 nodes width"]:
    """X_0 = unit(rows), and X_k = unit(the sum of each node's senders' X_{k-1}, plus noise).

    A jitted pure function, which `jax.vmap` can map over keys, rows and noise scales. Each hop is
    a Gaussian mechanism. Its sensitivity is 1 for a directed edge and sqrt(2) for an undirected
    one. For a node that sends along at most D edges it is sqrt(D), over the other nodes' rows.
    A gradient through it reads the edges without noise, and is not private.

    Args:
        key: Must be secret and never reused: whoever knows it can subtract the noise.
        rows: Normalised here, whatever their size. A row that is not finite counts as zero.
        graph: Only its edges are read. They must be unweighted and each listed once; repeats are
            refused only where the edges are concrete, which is outside `jax.jit`.
        hops: How many times to aggregate.
        noise_std: The noise of each coordinate: `calibrate`'s `noise_multiplier` for `gap_edp`.
    """
    return noisy_hops(key, rows, graph, hops, noise_std)


def noisy_hops(
    key: Array,
    rows: ArrayLike,
    graph: jraph.GraphsTuple,
    hops: int,
    noise_std: ArrayLike,
    balance: Balance | None = None,
    keep_sizes: bool = False,
) -> Array:
    """As `aggregate`. With `keep_sizes`, rows are clipped to norm 1 and sums not normalised."""
    rows = jnp.asarray(rows, jnp.float32)
    if rows.ndim != 2 or (graph.nodes is not None and graph.nodes.shape[0] != len(rows)):
        raise InputError(f"rows must have a row for each node of the graph, not shape {rows.shape}")
    if not isinstance(noise_std, jax.core.Tracer) and not 0 <= np.min(noise_std) < np.inf:
        raise InputError(f"noise_std must be a finite number, 0 or more, not {noise_std}")
    if hops and balance is None and isinstance(graph.globals, Balance):
        raise InputError("this graph has balanced weights, so only a BalancedSum may sum over it")
    adjacency = unweighted_adjacency(graph._replace(nodes=rows))
    scales, hops = balance and balance.scales, whole(0)("hops", hops)
    sums = _aggregate(key, rows, adjacency, scales, hops, noise_std, keep_sizes)
    if isinstance(
        graph, IndexedGraph
    ):  # a traced graph cannot raise, so a weighted index gives NaN
        sums = jnp.where(((adjacency.values == 0) | (adjacency.values == 1)).all(), sums, jnp.nan)
    if balance is None:
        return sums
    # Weights that were solved for other edges bound nothing.
    current = edges_checksum(graph.senders, graph.receivers) == balance.edges_checksum
    return jnp.where(current, sums, jnp.nan)


def unweighted_adjacency(graph: jraph.GraphsTuple) -> SparseMatrix:
    """The matrix of a private sum, in which no edge counts more than once."""
    adjacency = adjacency_of(graph)
    if isinstance(graph, IndexedGraph):
        return adjacency
    _check_edges(graph, adjacency.shape[0])
    # Padding and `training_graph` repeat loops. One edge could add two, and exceed its sensitivity.
    loops = jnp.where(adjacency.rows == adjacency.columns, adjacency.values, 0)
    repeats = gathered(segment_sum(loops, adjacency.rows, adjacency.shape[0]), adjacency.rows)
    return adjacency.with_values(jnp.where(loops > 0, loops / repeats.clip(1), adjacency.values))


@functools.partial(jax.jit, static_argnames=("hops", "keep_sizes"))
def _aggregate(
    key: Array,
    rows: Array,
    adjacency: SparseMatrix,
    scales: Array | None,
    hops: int,
    noise_std: Array,
    keep_sizes: bool,
) -> Array:
    bounded, kept = (shortened, jnp.asarray) if keep_sizes else (unit, unit)

    def hop(previous: Array, key: Array) -> tuple[Array, Array]:
        current = kept(noisy_sum(key, previous, adjacency, noise_std, scales, bounded))
        return current, current

    first = kept(rows)
    _, later = scan(hop, first, jax.random.split(key, hops))
    return jnp.concatenate([first[None], later])


def noisy_sum(
    key: Array,
    rows: Array,
    adjacency: SparseMatrix,
    noise_std: ArrayLike,
    scales: Array | None = None,
    bounded: Callable[[Array], Array] | None = None,
) -> Array:
    """One release. It bounds its own input, and adds noise to isolated nodes too."""
    noise = jnp.asarray(noise_std, jnp.float32) * standard_normal(key, rows.shape)
    sent = (bounded or unit)(rows)
    if scales is None:
        return product(adjacency, sent) + noise
    return scales[:, None] * product(adjacency, scales[:, None] * sent) + noise


def shortened(rows: Array) -> Array:
    return jnp.where(_row_sums(rows * rows)[..., None] <= 1, rows, unit(rows))


@jax.custom_vjp  # the derived gradient lands in a fusion that is slow on a CPU
def unit(rows: Float[Array, "*nodes width"]) -> Float[Array, "*nodes width"]:
    """Rows of norm at most 1. A zero row stays zero, with a finite gradient."""
    return _unit_and_scales(rows)[0]


@tuned_as(row_sums)
def _row_sums(rows: Array) -> Array:
    return rows.sum(axis=-1)


def _unit_and_scales(rows: Array) -> tuple[Array, tuple[Array, Array]]:
    # A sum, not a matrix product, whose precision an accelerator would lower.
    squared = _row_sums(rows * rows)[..., None]
    finite = jnp.isfinite(squared)
    scales = jnp.where(finite, 1 / jnp.sqrt(jnp.maximum(squared, _SMALLEST_NORM**2)), 0)
    units = jnp.where(finite, rows * scales, 0)
    return units, (units, scales)


def _unit_gradient(saved: tuple[Array, Array], gradient: Array) -> tuple[Array]:
    units, scales = saved
    return ((gradient - units * _row_sums(gradient * units)[..., None]) * scales,)


unit.defvjp(_unit_and_scales, _unit_gradient)


def _check_edges(graph: jraph.GraphsTuple, nodes: int) -> None:
    if graph.edges is not None:
        raise InputError(
            "private aggregation takes no weighted edges; set the graph's edges to None"
        )
    if isinstance(graph.senders, jax.core.Tracer) or isinstance(graph.receivers, jax.core.Tracer):
        return
    pairs = np.stack([graph.senders, graph.receivers]).astype(np.int64)
    pairs = pairs[:, (pairs != nodes).any(axis=0)]  # those that `with_edge_mask` has kept
    if ((pairs < 0) | (pairs >= nodes)).any():
        raise InputError(f"an edge leads to no node: the nodes are 0 to {nodes - 1}")
    senders, receivers = pairs[:, pairs[0] != pairs[1]]  # padding repeats a loop, and may
    if (np.diff(np.sort(senders * nodes + receivers)) == 0).any():
        raise InputError("an edge is repeated, which weights it; list each direction once")
