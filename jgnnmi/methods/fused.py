"""The training losses of GAP's two networks through CPU kernels, from the networks' own weights."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from jgnnmi._cpu.blocks import (
    MOST_CLASSES,
    MOST_PARTS,
    WIDEST,
    Layer,
    Norm,
    Picked,
    head_loss,
    hidden_layer,
    in_blocks,
)
from jgnnmi.methods.networks import Encoder, HopClassifier
from jgnnmi.nn.layers import drops
from jgnnmi.nn.perceptron import Network, after_batch, norm_factor
from jgnnmi.nn.sparse import PickedRows, product
from jgnnmi.training.full_batch import Loss
from jgnnmi.training.models import Variables
from jgnnmi.training.networks import Examples
from jgnnmi.training.optimizers import Params


def fused_loss(network: Network, train: Examples) -> Loss | None:
    """None where the kernels do not fit. The rows that are present must be the labelled ones."""
    narrow = network.hidden <= WIDEST and network.classes <= MOST_CLASSES
    if drops(network.dropout) or not (network.batch_norm and narrow):
        return None
    count = train.present.sum(dtype=jnp.float32)
    shares, labels = in_blocks(train.present / count), in_blocks(train.labels)

    def loss_of(first: Callable[[Params], tuple[Layer, Any]], *later: tuple[str, str]) -> Loss:
        def loss(variables: Variables, _: Array) -> tuple[Array, Any]:
            params, running = variables["params"], variables["batch_stats"]
            (layer, blocks), updated = first(params), {}
            for norm, linear in later:
                blocks, moments = hidden_layer(layer, blocks, shares)
                updated[norm] = after_batch(running[norm], *moments, count)
                factor = norm_factor(params[norm]["scale"], moments.variance)
                layer = _layer(params, Norm(moments.mean, factor, params[norm]["bias"]), linear)
            return head_loss(layer, blocks, shares, labels), {"batch_stats": updated}

        return loss

    if isinstance(network, Encoder):
        sparse = isinstance(train.inputs, PickedRows)
        features = train.inputs.matrix if sparse else train.inputs
        places = in_blocks(train.inputs.picked if sparse else jnp.arange(len(features)))

        def projected(params: Params) -> tuple[Layer, Picked]:
            rows = product(features, params["hidden_0"]["kernel"])
            return Layer(None, (), params["hidden_0"]["bias"]), Picked(rows, places)

        return loss_of(projected, ("hidden_0_norm", "encoding"), ("encoding_norm", "head"))
    if isinstance(network, HopClassifier) and network.combiner == "cat":
        layers, _, width = train.inputs.shape  # a node's own row, and one for each hop
        if layers <= MOST_PARTS and width <= WIDEST:
            joined = in_blocks(jnp.concatenate(train.inputs, axis=1))
            names = [f"hop_{index}" for index in range(layers)]
            return loss_of(
                lambda params: (_layer(params, None, *names), joined), ("combined_norm", "head")
            )
    return None


def _layer(params: Params, norm: Norm | None, *names: str) -> Layer:
    kernels, biases = ([params[name][part] for name in names] for part in ("kernel", "bias"))
    return Layer(norm, tuple(kernels), jnp.concatenate(biases))
