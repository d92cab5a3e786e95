"""GAT's weighted mean over a node's senders and itself, in the sparse product's two forms.

`vectors[0]` scores a node as a sender, and `vectors[1]` as a receiver. Loops among the edges are
masked, and with them padding; each node's own loop keeps its softmax's sum above zero.
"""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jgnnmi._cpu.attention import SLOPE, Bias, ByHead, Edges, Vectors, attend_by_kernels
from jgnnmi.nn.segments import gathered, segment_max, segment_sum
from jgnnmi.nn.sparse import SparseMatrix, product

_LARGEST_EXPONENT = 30


def attend(
    adjacency: SparseMatrix,
    rows: ByHead,
    vectors: Vectors,
    bias: Bias,
    rectify: bool,
    drop: Callable[[Any], Any] | None = None,
) -> ByHead:
    """The bias and a ReLU are part of this, since apart they take a seventh of GAT's step.

    `drop` is applied to the coefficients, once they sum to one. The kernels have no such step.
    """
    if drop or not (adjacency.csr and adjacency.suits_kernels):
        outputs = _by_segments(adjacency, rows, vectors, drop or (lambda shares: shares)) + bias
        return nn.relu(outputs) if rectify else outputs
    edges = Edges(adjacency.csr.row_starts, adjacency.rows, adjacency.columns)
    floor = jnp.array(0 if rectify else -jnp.inf, rows.dtype)
    return attend_by_kernels(edges, rows, vectors, bias, floor)


def _by_segments(adjacency: SparseMatrix, rows: ByHead, vectors: Vectors, drop: Any) -> ByHead:
    receivers, senders, nodes = adjacency.rows, adjacency.columns, len(rows)
    as_sender, as_receiver = (jnp.sum(rows * vector, axis=-1) for vector in vectors)
    own = nn.leaky_relu(as_sender + as_receiver, SLOPE)
    scores = nn.leaky_relu(gathered(as_sender, senders) + gathered(as_receiver, receivers), SLOPE)
    given = jnp.where(receivers != senders, adjacency.values, 0)[:, None]
    highest = segment_max(jnp.where(given > 0, scores, -jnp.inf), receivers, nodes)
    peak = jnp.maximum(highest, jax.lax.stop_gradient(own))
    # An edge without weight may score above the peak, and must not overflow.
    weights = given * jnp.exp(jnp.minimum(scores - gathered(peak, receivers), _LARGEST_EXPONENT))
    own_weight = jnp.exp(own - peak)
    share = 1 / (own_weight + segment_sum(weights, receivers, nodes))
    others = product(adjacency.with_values(drop(weights * gathered(share, receivers))), rows)
    return others + drop(own_weight * share)[..., None] * rows
