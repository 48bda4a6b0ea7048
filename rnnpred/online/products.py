"""A product of small matrices."""

import jax.numpy as jnp
from jaxtyping import Array, Float


def matmul(a: Float[Array, "i j"], b: Float[Array, "j m n"]) -> Float[Array, "i m n"]:
    """The product over j, written so that small sizes fit in one kernel."""
    if len(a) * b.size < 4096:
        return jnp.sum(a[:, :, None, None] * b[None], axis=1)
    if len(b) <= 12:
        first, *rest = (a[:, j, None, None] * b[None, j] for j in range(len(b)))
        return sum(rest, first)
    return jnp.tensordot(a, b, axes=1)
