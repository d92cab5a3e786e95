"""A whole full-batch training run as one pure function."""

import dataclasses
import functools
from typing import Any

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
from jgnnmi.nn.edges import adjacency_of
from jgnnmi.nn.models import GAT, GCN, GraphSAGE
from jgnnmi.options import is_traced, non_negative, positive, whole
from jgnnmi.training.full_batch import Trained, train_full_batch
from jgnnmi.training.losses import NodeLoss, averaged, labels_fit
from jgnnmi.training.models import Model, Variables, as_model
from jgnnmi.training.optimizers import Params, Stepper, adam, adam_kernel

ADAMS_NUMBERS = {"learning_rate": 0.01, "weight_decay": 5e-4}


@dataclasses.dataclass(frozen=True)
class Run:
    """Initialises a model and trains it. Fit for `jax.jit`, `jax.vmap` and `sweep`.

    Every number but `epochs` may be traced, so a `Run` can be made inside a vmapped function.

    Attributes:
        model: Maps a graph to logits. A linen module; a function that builds an NNX module from
            `nnx.Rngs`; or an NNX module, whose weights every run then starts from. If its call
            takes `training`, `train` or `deterministic`, that is given.
        epochs: Full-batch steps.
        learning_rate: Adam's step size; by default 0.01.
        weight_decay: Added to the gradient, as in torch's Adam; by default 5e-4.
        optimizer: Any optax optimiser, in place of Adam. It is refused beside those two numbers.
        loss: From logits and integer labels to a loss for each node, as optax's
            `softmax_cross_entropy_with_integer_labels`, which is the default.
        patience: Stop after this many epochs without a lower validation loss.

    Examples:
        >>> demo = jgnnmi.generate(jgnnmi.DemoConfig(nodes=200, classes=3, features=60))
        >>> graph, run = jgnnmi.nn.to_jraph(demo), Run(jgnnmi.nn.GCN(classes=3), epochs=50)
        >>> trained = jax.jit(run)(jax.random.key(0), graph, demo.labels)
        >>> bool(trained.losses[-1] < trained.losses[0] / 2)
        True
    """

    model: Any
    _: dataclasses.KW_ONLY
    epochs: int = 200
    learning_rate: Any = None
    weight_decay: Any = None
    optimizer: optax.GradientTransformation | None = None
    loss: NodeLoss | None = None
    patience: Any = None
    _model: Model = dataclasses.field(init=False, repr=False)

    def __post_init__(self) -> None:
        whole(1)("epochs", self.epochs)
        for name in ADAMS_NUMBERS:
            if self.optimizer is not None and getattr(self, name) is not None:
                raise InputError(f"{name} is Adam's, and would be ignored; put it in the optimizer")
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
        the epoch with the lowest loss on those. A label that the model has no logit for is
        refused. Traced labels cannot be refused, so the losses and weights are then NaN.
        """
        self._check(graph, labels, validation)
        split, init, mean_loss, stepper = self._parts(graph)

        def loss(variables: Variables, key: Array) -> tuple[Array, Variables]:
            logits, state = self._model.train(variables, graph, key)
            value = mean_loss(logits, labels)
            if self.loss is None:  # one of the user's may read labels in another way
                value *= jnp.where(labels_fit(logits.shape[-1], labels, validation), 1, jnp.nan)
            return value, state

        def validation_loss(variables: Variables) -> Array:
            return mean_loss(self.predict(variables, graph), validation)

        init_key, dropout_key = split(key)
        error = None if validation is None else validation_loss
        return train_full_batch(
            loss, init(init_key), stepper, dropout_key, self.epochs, error, self.patience
        )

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

    def _parts(self, graph: jraph.GraphsTuple) -> tuple[Any, Any, Any, Stepper]:
        """The functions that split the key, initialise, average the loss and take a step."""
        # Any other module, even a subclass, may need operations that a kernel cannot hold.
        ours = type(getattr(self._model, "module", None)) in (GCN, GraphSAGE, GAT)
        usual = self.optimizer is None and self.loss is None
        numbers = [
            default if (given := getattr(self, name)) is None else given
            for name, default in ADAMS_NUMBERS.items()
        ]
        if not (ours and usual and adjacency_of(graph).csr is not None and kernels_on()):
            init = functools.partial(self._model.init, inputs=graph)
            stepper = Stepper.of(self.optimizer or adam(*numbers))
            return jax.random.split, init, averaged(self.loss), stepper
        # Outside a kernel, each of their many small operations costs XLA a fixed time to compile.
        return (
            kernel(jax.random.split),
            kernel(lambda key: self._model.init(key, jax.tree.map(jnp.zeros_like, graph))),
            cross_entropy_kernel,
            adam_kernel(*numbers),
        )
