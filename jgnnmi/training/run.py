"""A whole full-batch training run as one pure function."""

import dataclasses
from typing import NamedTuple

import flax.linen as nn
import jax
import jraph
from jaxtyping import Array, Float, Int

from jgnnmi.errors import InputError
from jgnnmi.nn.kernels import kernel_if
from jgnnmi.nn.models import initial_weights, suits_kernels
from jgnnmi.options import non_negative, positive, whole
from jgnnmi.training.losses import mean_cross_entropy
from jgnnmi.training.scan import Params, adam, descend


class Trained(NamedTuple):
    """The weights after the last epoch, for `model.apply`, and the loss before each epoch."""

    params: Params
    losses: Float[Array, "epochs"]


@dataclasses.dataclass(frozen=True)
class Run:
    """Initialises a model and trains it with Adam. Fit for `jax.jit`, `jax.vmap` and `sweep`.

    Attributes:
        model: A flax module called as `model(graph, training=...)` that returns logits.
        epochs: Full-batch steps.
        learning_rate: Adam's step size.
        weight_decay: Added to the gradient, as in torch's Adam.
    """

    model: nn.Module
    _: dataclasses.KW_ONLY
    epochs: int = 200
    learning_rate: float = 0.01
    weight_decay: float = 5e-4

    def __post_init__(self) -> None:
        whole(1)("epochs", self.epochs)
        positive("learning_rate", self.learning_rate)
        non_negative("weight_decay", self.weight_decay)

    def __call__(
        self, key: Array, graph: jraph.GraphsTuple, labels: Int[Array, "nodes"]
    ) -> Trained:
        """Trains on the nodes whose label is not -1."""
        if labels.shape != graph.nodes.shape[:1]:
            raise InputError(f"labels have shape {labels.shape} for {graph.nodes.shape[0]} nodes")
        in_kernels = suits_kernels(self.model, graph)

        def loss(params: Params, dropout_key: Array) -> Array:
            logits = self.model.apply(params, graph, training=True, rngs={"dropout": dropout_key})
            return mean_cross_entropy(logits, labels, in_kernels)

        def gradient(params: Params, _: None, dropout_key: Array) -> tuple[Params, None, Array]:
            value, gradients = jax.value_and_grad(loss)(params, dropout_key)
            return gradients, None, value

        init_key, dropout_key = kernel_if(in_kernels, jax.random.split)(key)
        params, _, losses = descend(
            gradient,
            adam(self.learning_rate, self.weight_decay),
            initial_weights(self.model, init_key, graph),
            jax.random.split(dropout_key, self.epochs),
            in_kernels=in_kernels,
        )
        return Trained(params, losses)
