"""A whole full-batch training run as one pure function."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from jgnnmi._cpu.kernels import kernel
from jgnnmi._cpu.losses import cross_entropy_kernel
from jgnnmi._cpu.switch import kernels_on
from jgnnmi.data.graph import UNLABELLED
from jgnnmi.errors import InputError
from jgnnmi.nn.graphs import adjacency_of
from jgnnmi.nn.models import GAT, GCN, GraphSAGE
from jgnnmi.options import is_traced, non_negative, positive, whole
from jgnnmi.training.early_stop import scan_to_best
from jgnnmi.training.losses import NodeLoss, averaged
from jgnnmi.training.models import Model, Variables, as_model, state_of
from jgnnmi.training.scan import Params, Stepper, adam


class Trained(NamedTuple):
    """The model's variables, state included, and the training loss before each epoch.

    `params` is for `Run.predict`, or a linen model's `apply`. An epoch that early stopping left
    out has a loss of NaN.
    """

    params: Params
    losses: Float[Array, "epochs"]


class _Parts(NamedTuple):
    split: Callable[[Array], Array]
    init: Callable[[Array], Variables]
    loss: Callable[[Array, Array], Array]
    stepper: Stepper


@dataclasses.dataclass(frozen=True)
class Run:
    """Initialises a model and trains it. Fit for `jax.jit`, `jax.vmap` and `sweep`.

    Every number but `epochs` may be traced, so a `Run` can be made inside a vmapped function.

    Attributes:
        model: Maps a graph to logits. A linen module; a function that builds an NNX module from
            `nnx.Rngs`; or an NNX module, whose weights every run then starts from. If its call
            takes `training`, `train` or `deterministic`, that is given.
        epochs: Full-batch steps.
        learning_rate: Adam's step size.
        weight_decay: Added to the gradient, as in torch's Adam.
        optimizer: Any optax optimiser, in place of Adam and those two numbers.
        loss: From logits and integer labels to a loss for each node, as optax's
            `softmax_cross_entropy_with_integer_labels`, which is the default.
        patience: Stop after this many epochs without a lower validation loss.
    """

    model: Any
    _: dataclasses.KW_ONLY
    epochs: int = 200
    learning_rate: Any = 0.01
    weight_decay: Any = 5e-4
    optimizer: optax.GradientTransformation | None = None
    loss: NodeLoss | None = None
    patience: Any = None
    _model: Model = dataclasses.field(init=False, repr=False)

    def __post_init__(self) -> None:
        whole(1)("epochs", self.epochs)
        checks = {"learning_rate": positive, "weight_decay": non_negative, "patience": whole(1)}
        for name, check in checks.items():
            if not (is_traced(value := getattr(self, name)) or value is None):
                check(name, value.item() if hasattr(value, "item") else value)
        object.__setattr__(self, "_model", as_model(self.model))

    def __call__(
        self,
        key: Array,
        graph: jraph.GraphsTuple,
        labels: Int[Array, "nodes"],
        validation: Int[Array, "nodes"] | None = None,
    ) -> Trained:
        """Trains on the nodes whose label is not -1, and returns the last epoch's weights.

        With `validation`, the labels of other nodes and -1 elsewhere, it returns the weights of
        the epoch with the lowest loss on those.
        """
        self._check(graph, labels, validation)
        parts = self._parts(graph)

        def epoch(carried: tuple[Variables, Any], key: Array) -> tuple[Any, Array]:
            def loss(params: Params) -> tuple[Array, Variables]:
                logits, state = self._model.train(variables | {"params": params}, graph, key)
                return parts.loss(logits, labels), state

            (variables, moments), params = carried, carried[0]["params"]
            (value, state), gradients = jax.value_and_grad(loss, has_aux=True)(params)
            # What line searches and schedules by the loss ask for.
            extra = {"value": value, "grad": gradients, "value_fn": lambda at: loss(at)[0]}
            params, moments = parts.stepper.step(
                gradients, moments, params, **(extra if self.optimizer else {})
            )
            return ({"params": params, **state_of(state)}, moments), value

        def validation_loss(carried: tuple[Variables, Any]) -> Array:
            return parts.loss(self.predict(carried[0], graph), validation)  # type: ignore[arg-type]

        init_key, dropout_key = parts.split(key)
        keys, first = jax.random.split(dropout_key, self.epochs), parts.init(init_key)
        start = first, parts.stepper.init(first["params"])
        if validation is None:
            (variables, _), losses = jax.lax.scan(epoch, start, keys)
        else:
            patience = self.epochs if self.patience is None else self.patience
            (variables, _), losses = scan_to_best(epoch, validation_loss, start, keys, patience)
        return Trained(variables, losses)

    def predict(self, params: Params, graph: jraph.GraphsTuple) -> Float[Array, "nodes classes"]:
        """The logits of a trained model, without dropout and with its state as it was left."""
        return self._model.predict(params, graph)

    def _check(self, graph: jraph.GraphsTuple, labels: Any, validation: Any) -> None:
        nodes = graph.nodes.shape[0]
        for name, given in (("labels", labels), ("validation labels", validation)):
            if given is not None and given.shape != (nodes,):
                raise InputError(f"{name} have shape {given.shape} for {nodes} nodes")
        if validation is None:
            if self.patience is not None:
                raise InputError("patience needs validation labels, the run's fourth argument")
        elif validation.dtype == bool:
            raise InputError("validation must be labels, with -1 for the other nodes, not a mask")
        elif not is_traced(validation) and (np.asarray(validation) == UNLABELLED).all():
            raise InputError("no validation node has a label")

    def _parts(self, graph: jraph.GraphsTuple) -> _Parts:
        stepper = Stepper.of(self.optimizer or adam(self.learning_rate, self.weight_decay))
        # Another module's initialisers, weights or outputs may need what a kernel cannot hold.
        ours = type(getattr(self._model, "module", None)) in (GCN, GraphSAGE, GAT)
        usual = self.optimizer is None and self.loss is None
        usual &= not (is_traced(self.learning_rate) or is_traced(self.weight_decay))
        if not (ours and usual and adjacency_of(graph).csr is not None and kernels_on()):
            init = functools.partial(self._model.init, inputs=graph)
            return _Parts(jax.random.split, init, averaged(self.loss), stepper)
        # Apart, each of their many small operations costs XLA a fixed time to compile.
        return _Parts(
            kernel(jax.random.split),
            kernel(lambda key: self._model.init(key, jax.tree.map(jnp.zeros_like, graph))),
            cross_entropy_kernel,
            Stepper(kernel(stepper.init), kernel(stepper.step)),
        )
