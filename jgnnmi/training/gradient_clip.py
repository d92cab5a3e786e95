"""The sum of some examples' clipped gradients, in two forms that agree.

Both run the model on one example at a time, so no layer can mix examples. An example whose
gradient is not finite counts as zero.
"""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.traverse_util import unflatten_dict
from jaxtyping import Array, Bool, Int

from jgnnmi.loops import varying_like
from jgnnmi.nn.layers import Linear
from jgnnmi.training.optimizers import Params

# From the weights and an example's place to that example's loss.
ExampleLoss = Callable[[Params, Array], Array]
Places = Int[Array, "examples"]
InBatch = Bool[Array, "examples"]

_EXACT = jax.lax.Precision.HIGHEST  # an accelerator's default would loosen the clip
_SMALLEST_SQUARE = 1e-30  # a square that underflows must not hide a huge input

Path = tuple[str, ...]
Factors = dict[Path, tuple[Array, Array]]


def clipped_gradients(
    loss: ExampleLoss, params: Params, places: Places, in_batch: InBatch, clip_norm: float
) -> Params:
    """The definition, which forms each example's gradient."""
    each = jax.tree.map(at_least_single, jax.vmap(jax.grad(loss), (None, 0))(params, places))
    squares = (jnp.sum(leaf.reshape(len(leaf), -1) ** 2, axis=1) for leaf in jax.tree.leaves(each))
    counted, scales = _scales(sum(squares), in_batch, clip_norm)  # type: ignore[arg-type]
    return jax.tree.map(lambda leaf: jnp.where(counted, leaf.T * scales, 0).sum(axis=-1).T, each)


def at_least_single(array: Array) -> Array:
    """Half precision would round a clipped gradient past its bound, and integers wrap around."""
    return array.astype(jnp.promote_types(array.dtype, jnp.float32))


def clipped_linear_gradients(
    loss: ExampleLoss, params: Params, places: Places, in_batch: InBatch, clip_norm: float
) -> Params:
    """For a network with all its weights in `Linear` layers. It forms few gradients."""
    factors = jax.vmap(functools.partial(_factors, loss, params))(places)
    return {"params": unflatten_dict(_clip_and_sum(factors, in_batch, clip_norm))}


def _scales(squared_norms: Array, in_batch: InBatch, clip_norm: float) -> tuple[Array, Array]:
    norms = jnp.sqrt(squared_norms)
    return in_batch & jnp.isfinite(norms), clip_norm / jnp.maximum(norms, clip_norm)


def _factors(loss: ExampleLoss, params: Params, place: Array) -> Factors:
    """For one example, each Linear layer's input rows and the loss's gradient at its output rows.

    The kernel's gradient is their product.
    """

    def tapped(offsets: dict[Path, Array]) -> tuple[Array, Factors]:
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
            return loss(params, place), seen

    _, shapes = jax.eval_shape(tapped, {})
    zeros = {path: jnp.zeros_like(output) for path, (_, output) in shapes.items()}
    errors, seen = jax.grad(tapped, has_aux=True)(varying_like(zeros, params, place))
    return {path: (_as_rows(seen[path][0]), _as_rows(errors[path])) for path in errors}


def _clip_and_sum(
    factors: Factors, in_batch: InBatch, clip_norm: float
) -> dict[Path, dict[str, Array]]:
    squares: Any = sum(_squared_norms(*pair) for pair in factors.values())
    counted, scales = (each[:, None, None] for each in _scales(squares, in_batch, clip_norm))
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
    return at_least_single(array).reshape(-1, array.shape[-1])
