"""Graph layers with PyTorch Geometric's conventions, initialisation included.

Each takes a `jraph.GraphsTuple` whose `nodes` is a feature matrix and returns it with new `nodes`.
Of the edges' data only `with_edge_weights` is read, and global features are not.
"""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Float

from jgnnmi.nn.attention import attend
from jgnnmi.nn.edges import adjacency_of
from jgnnmi.nn.segments import segment_sum
from jgnnmi.nn.sparse import Matrix, Sparse, SparseMatrix, product, sparse_product
from jgnnmi.options import is_traced

_MOMENTUM = 0.1


def _uniform(bound: float) -> nn.initializers.Initializer:
    def initialise(key: Array, shape: tuple[int, ...]) -> Array:
        return jax.random.uniform(key, shape, jnp.float32, -bound, bound)

    return initialise


def _glorot(fan_in: int, fan_out: int) -> nn.initializers.Initializer:
    return _uniform(math.sqrt(6 / (fan_in + fan_out)))


class Linear(nn.Module):
    """An affine map of dense or sparse rows; it starts uniform in +-1/sqrt(fan_in), as in torch."""

    features: int
    fan_in: int | None = None  # for initialisation, where the rows are several inputs side by side

    @nn.compact
    def __call__(self, rows: Matrix) -> Float[Array, "*rows features"]:
        initialise = _uniform((self.fan_in or rows.shape[-1]) ** -0.5)
        kernel = self.param("kernel", initialise, (rows.shape[-1], self.features))
        return product(rows, kernel) + self.param("bias", initialise, (self.features,))


def drops(rate: Any) -> bool:
    """Whether dropout at this rate may change anything."""
    return is_traced(rate) or bool(rate)


class Dropout(nn.Module):
    """As flax's, but its rate may be traced."""

    rate: Any

    @nn.compact
    def __call__(self, rows: Array, deterministic: bool = False) -> Array:
        if deterministic or not drops(self.rate):
            return rows
        kept = jax.random.bernoulli(self.make_rng("dropout"), 1 - self.rate, rows.shape)
        return jnp.where(kept, rows / jnp.where(self.rate < 1, 1 - self.rate, 1), 0)


class GCNConv(nn.Module):
    """Kipf and Welling's convolution: symmetric normalisation with a loop on each node."""

    features: int

    @nn.compact
    def __call__(self, graph: jraph.GraphsTuple) -> jraph.GraphsTuple:
        fan_in = graph.nodes.shape[1]
        kernel = self.param("kernel", _glorot(fan_in, self.features), (fan_in, self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,), jnp.float32)

        weights, own = _normalised(graph)
        nodes = _propagate(weights, graph.nodes, kernel, own)
        return graph._replace(nodes=nodes + bias)


class SAGEConv(nn.Module):
    """GraphSAGE (Hamilton et al.) with the mean of the neighbours, which is zero without any."""

    features: int

    @nn.compact
    def __call__(self, graph: jraph.GraphsTuple) -> jraph.GraphsTuple:
        fan_in = graph.nodes.shape[1]
        kernel = self.param("neighbour_kernel", _uniform(fan_in**-0.5), (fan_in, self.features))

        adjacency = adjacency_of(graph)
        degrees = segment_sum(adjacency.values, adjacency.rows, adjacency.shape[0])
        at_receiver = jnp.where(degrees == 0, 1, degrees).take(adjacency.rows, mode="clip")
        mean = adjacency.with_values(adjacency.values / at_receiver)
        own = Linear(self.features, name="own")(graph.nodes)
        return graph._replace(nodes=own + _propagate(mean, graph.nodes, kernel))


class GATConv(nn.Module):
    """Graph attention (Velickovic et al.) with a loop on each node; the heads are concatenated.

    Attributes:
        features: The width of a head.
        heads: How many there are.
        dropout: The share of the attention's coefficients that is dropped in training.
        relu: Whether a ReLU follows. On a CPU that is faster than applying one afterwards.
    """

    features: int
    heads: int = 1
    dropout: float = 0.0
    relu: bool = False

    @nn.compact
    def __call__(self, graph: jraph.GraphsTuple, training: bool = False) -> jraph.GraphsTuple:
        fan_in, width = graph.nodes.shape[1], self.heads * self.features
        kernel = self.param("kernel", _glorot(fan_in, width), (fan_in, width))
        attention = self.param(
            "attention", _glorot(self.heads, self.features), (2, self.heads, self.features)
        )
        bias = self.param("bias", nn.initializers.zeros, (width,), jnp.float32)

        by_head = product(graph.nodes, kernel).reshape(-1, self.heads, self.features)
        bias = bias.reshape(self.heads, self.features)
        drop = Dropout(self.dropout) if training and drops(self.dropout) else None
        nodes = attend(adjacency_of(graph), by_head, attention, bias, self.relu, drop)
        return graph._replace(nodes=nodes.reshape(-1, width))


class GINConv(nn.Module):
    """Xu et al.'s layer: on a node plus its neighbours, affine map, batch norm, ReLU, affine map.

    In training, the norm's statistics are those of the nodes in the mask `real`, or of all. Their
    running means are the collection `batch_stats`.
    """

    features: int

    @nn.compact
    def __call__(
        self, graph: jraph.GraphsTuple, training: bool = False, real: Array | None = None
    ) -> jraph.GraphsTuple:
        fan_in = graph.nodes.shape[1]
        kernel = self.param("kernel", _uniform(fan_in**-0.5), (fan_in, self.features))

        itself = jnp.ones(graph.nodes.shape[0], jnp.float32)
        sums = _propagate(adjacency_of(graph), graph.nodes, kernel, itself)  # the norm has the bias
        normed = _BatchNorm(name="norm")(sums, itself if real is None else real, training)
        return graph._replace(nodes=Linear(self.features, name="second")(nn.relu(normed)))


class _BatchNorm(nn.Module):
    """As torch's. Its sums are products, which a CPU does far faster than sums over rows."""

    @nn.compact
    def __call__(self, rows: Array, real: Array, training: bool) -> Array:
        width = rows.shape[1]
        scale = self.param("scale", nn.initializers.ones, (width,), jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, (width,), jnp.float32)
        usual = self.variable("batch_stats", "moments", lambda: jnp.array([[0.0], [1.0]]) * scale)
        mean, variance = usual.value
        if training:
            count = jnp.maximum(real.sum(dtype=jnp.float32), 1)
            mean = jnp.matmul(real / count, rows, precision="highest")
            variance = jnp.matmul(real / count, (rows - mean) ** 2, precision="highest")
            unbiased = variance * count / jnp.maximum(count - 1, 1)
            usual.value += _MOMENTUM * (jnp.stack([mean, unbiased]) - usual.value)
        return (rows - mean) * (scale * jax.lax.rsqrt(variance + 1e-5)) + bias


def light_convolutions(graph: jraph.GraphsTuple, rows: Array, hops: int) -> Array:
    """LightGCN's mean of the rows after 0 to `hops` normalised sums over the neighbours."""
    weights, total = _normalised(graph, loops=0)[0], rows
    for _ in range(hops):
        total += (rows := sparse_product(weights, rows))
    return total / (hops + 1)


def smoothed(graph: jraph.GraphsTuple, rows: Array, hops: int) -> Array:
    """Rows passed over the edges as `GCNConv` passes them, with no weights to learn."""
    weights, own = _normalised(graph)
    for _ in range(hops):
        rows = sparse_product(weights, rows, own)
    return rows


def _normalised(graph: jraph.GraphsTuple, loops: int = 1) -> tuple[SparseMatrix, Array]:
    """The weights of the edges, and of each node's own loop."""
    adjacency = adjacency_of(graph)
    # Loops are masked, and with them padding.
    ends = adjacency.rows, adjacency.columns
    present = jnp.where(jnp.not_equal(*ends), adjacency.values, 0)
    degrees = loops + segment_sum(present, adjacency.rows, adjacency.shape[0])
    scale = jax.lax.rsqrt(degrees if loops else jnp.where(degrees > 0, degrees, 1))
    at_receiver, at_sender = (scale.take(at, mode="clip") for at in ends)
    return adjacency.with_values(present * at_receiver * at_sender), scale**2


def _propagate(
    weights: SparseMatrix, nodes: Matrix, kernel: Array, own_weight: Array | None = None
) -> Array:
    """`(weights + diag(own_weight)) @ nodes @ kernel`, aggregating at the narrower side."""
    if isinstance(nodes, Sparse) or kernel.shape[1] <= kernel.shape[0]:
        return sparse_product(weights, product(nodes, kernel), own_weight)
    return sparse_product(weights, nodes, own_weight) @ kernel
