"""DP-SGD inside the training scan."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Int

from jgnnmi.errors import InputError
from jgnnmi.loops import fori_loop
from jgnnmi.nn.models import MLP
from jgnnmi.nn.perceptron import Network
from jgnnmi.options import is_traced
from jgnnmi.privacy.mechanisms import PoissonSgd, PrivateSgd
from jgnnmi.privacy.noise import standard_normal
from jgnnmi.training.gradient_clip import (
    at_least_single,
    clipped_gradients,
    clipped_linear_gradients,
)
from jgnnmi.training.losses import NodeLoss, averaged, labels_fit
from jgnnmi.training.models import Model, as_model, started_from, state_of
from jgnnmi.training.optimizers import Params, adam, descend

# A place in the population to that example's inputs and label. A label of -1 gives no gradient.
ExampleAt = Callable[[Int[Array, ""]], tuple[Any, Int[Array, ""]]]

_FLOATS_PER_BLOCK, _GRADIENT_FLOATS_PER_BLOCK = 2**19, 2**24


@dataclasses.dataclass(frozen=True)
class PrivateRun:
    """Initialises a model and trains it by DP-SGD (Abadi et al. 2016), as one pure function.

    The model sees one example at a time, as a batch of one, so it cannot mix examples. It may
    keep no state, such as batch norm's, since that would hold them without noise.

    Attributes:
        model: Maps a batch of inputs to logits. Any flax model, given as for a `Run`.
        optimizer: Any optax optimiser that needs only gradients; by default Adam at 0.01.
        loss: As for a `Run`.
    """

    model: Any
    _: dataclasses.KW_ONLY
    optimizer: optax.GradientTransformation | None = None
    loss: NodeLoss | None = None
    _model: Model = dataclasses.field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_model", as_model(self.model))

    def __call__(
        self,
        init_key: Array,
        secret_key: Array,
        inputs: Any,
        labels: Int[Array, "examples"],
        mechanism: PoissonSgd,
    ) -> Params:
        """Returns the last step's variables. It keeps no loss, which would not be private.

        Args:
            init_key: For the first weights; it needs no secrecy.
            secret_key: For batches and noise. Whoever knows it can subtract the noise.
            inputs: An array or a pytree, with a row an example. A row must hold one protected
                unit's data alone, or else what is private already.
            labels: An example with -1 gives no gradient. A blanked node's must be -1.
            mechanism: The steps, the batch size, the clip and the noise, as they are accounted.
        """
        if not isinstance(mechanism, PoissonSgd):
            raise InputError(f"the mechanism must be a PoissonSgd, not {type(mechanism).__name__}")
        examples = jax.tree.map(jnp.asarray, (inputs, labels))
        if {leaf.shape[:1] for leaf in jax.tree.leaves(examples)} != {(mechanism.population,)}:
            raise InputError(
                f"inputs and labels must have a row for each of the mechanism's "
                f"{mechanism.population} examples"
            )

        def example_at(place: Array) -> tuple[Any, Array]:
            return jax.tree.map(lambda leaf: leaf[place][None], examples[0]), examples[1][place]

        def logits() -> Array:
            first = example_at(jnp.int32(0))[0]
            return self.predict(self._model.init(init_key, first), first)

        if self.loss is None and not is_traced(labels):
            labels_fit(jax.eval_shape(logits).size, labels)
        optimizer = self.optimizer or adam(0.01)
        return train_privately(
            self._model, init_key, secret_key, example_at, mechanism, optimizer, self.loss
        )

    def predict(self, params: Params, inputs: Any) -> Array:
        """The logits of a trained model, without dropout."""
        return self._model.predict(params, inputs)


def train_privately(
    model: Any,
    init_key: Array,
    secret_key: Array,
    example_at: ExampleAt,
    mechanism: PrivateSgd,
    optimizer: optax.GradientTransformation,
    loss: NodeLoss | None = None,
    start: Params | None = None,
) -> Params:
    """`start` has first weights for some layers, which must be private already."""

    def gradient(params: Params, key: Array) -> Params:
        noisy = private_gradient(key, model, {"params": params}, example_at, mechanism, loss)
        return noisy["params"]

    # An initialiser that reads its inputs would put an example into the weights.
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(example_at, jnp.int32(0))[0])
    first = as_model(model).init(init_key, blank)
    if state := state_of(first):
        raise InputError(
            f"DP-SGD cannot train a model that keeps {', '.join(state)}, which would hold its "
            "examples without noise; use layer norm in place of batch norm"
        )
    if any(map(jnp.iscomplexobj, jax.tree.leaves(first))):
        raise InputError("DP-SGD clips and noises real weights alone, and these are complex")
    keys = jax.random.split(secret_key, mechanism.count)
    return {"params": descend(gradient, optimizer, started_from(first, start)["params"], keys)}


def private_gradient(
    key: Array,
    model: Any,
    params: Params,
    example_at: ExampleAt,
    mechanism: PrivateSgd,
    loss: NodeLoss | None = None,
) -> Params:
    """One step's noisy mean, over the expected batch size. An empty batch gets noise too."""
    batch_key, dropout_key, noise_key = jax.random.split(key, 3)
    batch = mechanism.draw_batch(batch_key)
    total = clipped_sum(dropout_key, model, params, example_at, batch, mechanism, loss)
    flat, unflatten = ravel_pytree(total)
    noise = mechanism.noise_std * standard_normal(noise_key, flat.shape)
    # Digits finer than the noise's would come through it bare.
    noisy = flat.astype(jnp.float32) + noise.astype(jnp.float32)
    mean = unflatten((noisy / mechanism.batch_size).astype(flat.dtype))
    return jax.tree.map(lambda new, like: new.astype(like.dtype), mean, params)


def clipped_sum(
    key: Array,
    model: Any,
    params: Params,
    example_at: ExampleAt,
    batch: Bool[Array, "population"],
    mechanism: PrivateSgd,
    loss: NodeLoss | None = None,
) -> Params:
    """Takes the batch in as many blocks as it needs, so no batch is ever too large and cut."""
    model, drawn_so_far = as_model(model), jnp.cumsum(batch)
    module = getattr(model, "module", None)
    linear = isinstance(module, Network) or type(module) is MLP
    clipped = clipped_linear_gradients if linear else clipped_gradients
    size = _FLOATS_PER_BLOCK // _floats(jax.eval_shape(example_at, jnp.int32(0)))
    size = size if linear else min(size, _GRADIENT_FLOATS_PER_BLOCK // _floats(params))
    size = max(1, min(size, mechanism.batch_size * 9 // 8))

    def example_loss(params: Params, place: Array) -> Array:
        inputs, label = example_at(place)
        logits, _ = model.train(params, inputs, jax.random.fold_in(key, place))
        return averaged(loss)(logits.reshape(1, -1), label[None])

    def add_block(block: Array, total: Params) -> Params:
        ranks = block * size + jnp.arange(size) + 1
        places = jnp.minimum(jnp.searchsorted(drawn_so_far, ranks), len(batch) - 1)
        more = clipped(example_loss, params, places, ranks <= drawn_so_far[-1], mechanism.clip_norm)
        # This fails on a weight that was left out, which would otherwise go unclipped.
        return jax.tree.map(jnp.add, total, more)

    zeros = jax.tree.map(lambda leaf: at_least_single(jnp.zeros_like(leaf)), params)
    return fori_loop(0, -(-drawn_so_far[-1] // size), add_block, zeros)


def _floats(tree: Any) -> int:
    return max(1, sum(leaf.size for leaf in jax.tree.leaves(tree)))
