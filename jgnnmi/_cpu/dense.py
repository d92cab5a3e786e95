"""A dense product that narrows its rows, in the forms that a CPU runs fastest."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

_THIN = 4  # up to this width, XLA's library routine loses to plain loops


def dense_product(matrix: Array, kernel: Array) -> Array:
    if kernel.shape[1] >= kernel.shape[0]:
        return matrix @ kernel
    return (_thin_product if kernel.shape[1] <= _THIN else _narrowing_product)(matrix, kernel)


def _narrowing_product(matrix: Array, kernel: Array) -> Array:
    # With a narrow kernel held transposed, its gradient transposes the narrow operand rather than
    # the wide one, which is four times faster on a CPU. The barrier keeps XLA from undoing that.
    return jnp.einsum("...i,oi->...o", matrix, jax.lax.optimization_barrier(kernel.T))


# The rows' gradient is then a few multiples of the kernel's columns, which fuse with what follows.
_thin_product = jax.custom_jvp(_narrowing_product)
_thin_product.defjvps(
    lambda tangent, _, matrix, kernel: jnp.stack([(tangent * c).sum(-1) for c in kernel.T], -1),
    lambda tangent, _, matrix, kernel: _narrowing_product(matrix, tangent),
)
