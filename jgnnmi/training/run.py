"""A whole full-batch training run as one pure function."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Float, Int

from jgnnmi._cpu.kernels import kernel
from jgnnmi._cpu.losses import cross_entropy_kernel
from jgnnmi._cpu.switch import kernels_on
from jgnnmi.errors import InputError
from jgnnmi.nn.graphs import adjacency_of
from jgnnmi.nn.models import GAT, GCN, GraphSAGE
from jgnnmi.options import non_negative, positive, whole
from jgnnmi.training.losses import mean_cross_entropy
from jgnnmi.training.scan import Params, Stepper, adam, descend


class Trained(NamedTuple):
    """The weights after the last epoch, for `model.apply`, and the loss before each epoch."""

    params: Params
    losses: Float[Array, "epochs"]


class _Parts(NamedTuple):
    split: Callable[[Array], Array]
    init: Callable[[Array], Params]
    loss: Callable[[Array, Array], Array]
    stepper: Stepper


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
        parts = self._parts(graph)

        def loss(params: Params, dropout_key: Array) -> Array:
            logits: Any = self.model.apply(
                params, graph, training=True, rngs={"dropout": dropout_key}
            )
            return parts.loss(logits, labels)

        def gradient(params: Params, _: None, dropout_key: Array) -> tuple[Params, None, Array]:
            value, gradients = jax.value_and_grad(loss)(params, dropout_key)
            return gradients, None, value

        init_key, dropout_key = parts.split(key)
        keys = jax.random.split(dropout_key, self.epochs)
        params, _, losses = descend(gradient, parts.stepper, parts.init(init_key), keys)
        return Trained(params, losses)

    def _parts(self, graph: jraph.GraphsTuple) -> _Parts:
        stepper = Stepper.of(adam(self.learning_rate, self.weight_decay))
        # Another module's initialisers, weights or outputs may need what a kernel cannot hold.
        ours = type(self.model) in (GCN, GraphSAGE, GAT)
        if not (ours and adjacency_of(graph).csr is not None and kernels_on()):
            init = functools.partial(self.model.init, training=False)
            return _Parts(
                jax.random.split, lambda key: init(key, graph), mean_cross_entropy, stepper
            )
        # Apart, each of their many small operations costs XLA a fixed time to compile.
        return _Parts(
            kernel(jax.random.split),
            kernel(lambda key: self.model.init(key, jax.tree.map(jnp.zeros_like, graph))),
            cross_entropy_kernel,
            Stepper(kernel(stepper.init), kernel(stepper.step)),
        )
