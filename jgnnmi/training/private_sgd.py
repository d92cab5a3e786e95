"""DP-SGD inside the training scan, with per-example clipping that forms few gradients."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax.traverse_util import unflatten_dict
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Int

from jgnnmi.nn.layers import Linear
from jgnnmi.privacy.mechanisms import PrivateSgd
from jgnnmi.privacy.noise import standard_normal
from jgnnmi.training.losses import mean_cross_entropy
from jgnnmi.training.scan import Params, Stepper, descend

# A place in the population to that example's inputs and label. A label of -1 gives no gradient.
ExampleAt = Callable[[Int[Array, ""]], tuple[Any, Int[Array, ""]]]

_EXACT = jax.lax.Precision.HIGHEST  # an accelerator's default would loosen the clip
_FLOATS_PER_BLOCK = 2**19
_SMALLEST_SQUARE = 1e-30  # a square that underflows must not hide a huge input


def train_privately(
    network: nn.Module,
    init_key: Array,
    secret_key: Array,
    example_at: ExampleAt,
    mechanism: PrivateSgd,
    optimizer: optax.GradientTransformation,
) -> Params:
    """Returns the last step's weights. No loss is kept, since nothing may be chosen by one."""

    def gradient(params: Params, _: None, key: Array) -> tuple[Params, None, None]:
        return private_gradient(key, network, params, example_at, mechanism), None, None

    params = network.init(init_key, example_at(jnp.int32(0))[0])
    keys = jax.random.split(secret_key, mechanism.count)
    return descend(gradient, Stepper.of(optimizer), params, keys)[0]


def private_gradient(
    key: Array, network: nn.Module, params: Params, example_at: ExampleAt, mechanism: PrivateSgd
) -> Params:
    """One step's noisy mean, over the expected batch size. An empty batch gets noise too."""
    batch_key, dropout_key, noise_key = jax.random.split(key, 3)
    batch = mechanism.draw_batch(batch_key)
    total = clipped_sum(dropout_key, network, params, example_at, batch, mechanism)
    flat, unflatten = ravel_pytree(total)
    noise = mechanism.noise_std * standard_normal(noise_key, flat.shape)
    return unflatten((flat + noise) / mechanism.batch_size)


def clipped_sum(
    key: Array,
    network: nn.Module,
    params: Params,
    example_at: ExampleAt,
    batch: Bool[Array, "population"],
    mechanism: PrivateSgd,
) -> Params:
    """Takes the batch in as many blocks as it needs, so no batch is ever too large and cut."""
    example = jax.eval_shape(example_at, jnp.int32(0))
    floats = sum(leaf.size for leaf in jax.tree.leaves(example))
    size = max(1, min(_FLOATS_PER_BLOCK // floats, mechanism.batch_size * 9 // 8))
    drawn_so_far = jnp.cumsum(batch)

    def add_block(block: Array, total: Params) -> Params:
        ranks = block * size + jnp.arange(size) + 1
        places = jnp.minimum(jnp.searchsorted(drawn_so_far, ranks), len(batch) - 1)
        factors = jax.vmap(
            lambda place: _factors(
                network, params, *example_at(place), jax.random.fold_in(key, place)
            )
        )(places)
        clipped = _clip_and_sum(factors, ranks <= drawn_so_far[-1], mechanism.clip_norm)
        # This fails on any weight outside a Linear layer, which would otherwise go unclipped.
        return jax.tree.map(jnp.add, total, {"params": unflatten_dict(clipped)})

    blocks = -(-drawn_so_far[-1] // size)
    return jax.lax.fori_loop(0, blocks, add_block, jax.tree.map(jnp.zeros_like, params))


Path = tuple[str, ...]
Factors = dict[Path, tuple[Array, Array]]


def _factors(network: nn.Module, params: Params, inputs: Any, label: Array, key: Array) -> Factors:
    """For one example, each Linear layer's input rows and the loss's gradient at its output rows.

    The kernel's gradient is their product. One example at a time, no layer can mix examples.
    """

    def loss(offsets: dict[Path, Array]) -> tuple[Array, Factors]:
        seen: Factors = {}

        def tap(call: Any, arguments: Any, options: Any, context: Any) -> Any:
            output = call(*arguments, **options)
            if not isinstance(context.module, Linear) or context.method_name != "__call__":
                return output
            if context.module.path in seen:
                raise NotImplementedError("clipping needs each Linear layer to be called once")
            seen[context.module.path] = arguments[0], output
            return output + offsets.get(context.module.path, 0)

        with nn.intercept_methods(tap):
            logits: Any = network.apply(params, inputs, training=True, rngs={"dropout": key})
        return mean_cross_entropy(logits.reshape(1, -1), label[None]), seen

    _, shapes = jax.eval_shape(loss, {})
    zeros = {path: jnp.zeros_like(output) for path, (_, output) in shapes.items()}
    errors, seen = jax.grad(loss, has_aux=True)(zeros)
    return {path: (_as_rows(seen[path][0]), _as_rows(errors[path])) for path in errors}


def _clip_and_sum(
    factors: Factors, in_batch: Bool[Array, "examples"], clip_norm: float
) -> dict[Path, dict[str, Array]]:
    norms = jnp.sqrt(sum(_squared_norms(*pair) for pair in factors.values()))
    counted = (in_batch & jnp.isfinite(norms))[:, None, None]
    scales = (clip_norm / jnp.maximum(norms, clip_norm))[:, None, None]
    sums = {}
    for path, (rows, errors) in factors.items():
        rows, errors = jnp.where(counted, rows, 0), jnp.where(counted, errors * scales, 0)
        kernel = jnp.einsum("eri,ero->io", rows, errors, precision=_EXACT)
        sums[path] = {"kernel": kernel, "bias": errors.sum(axis=(0, 1))}
    return sums


def _squared_norms(rows: Array, errors: Array) -> Array:
    """Of each example's kernel and bias gradients. One row's is a product of two norms."""
    if rows.shape[1] == 1:
        squared_errors = jnp.maximum(jnp.sum(errors**2, axis=(1, 2)), _SMALLEST_SQUARE)
        return (jnp.sum(rows**2, axis=(1, 2)) + 1) * squared_errors
    kernels = jnp.einsum("eri,ero->eoi", rows, errors, precision=_EXACT)
    return jnp.sum(kernels**2, axis=(1, 2)) + jnp.sum(errors.sum(axis=1) ** 2, axis=1)


def _as_rows(array: Array) -> Array:
    return array.reshape(-1, array.shape[-1])
