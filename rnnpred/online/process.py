"""The random process that the NARMA networks model, for experiments with a known answer."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from rnnpred.loops.scan import scan
from rnnpred.online.precision import full_precision


def narma_process(
    noise: Float[ArrayLike, " time"] | Sequence[float],
    a: Float[ArrayLike, " p"] | Sequence[float],
    b: Float[ArrayLike, " q"] | Sequence[float] = (),
    theta: Callable[[Array], Array] = jnp.tanh,
) -> Float[Array, " time"]:
    """Equation (1), from rest: y(k) = Θ(Σ aᵢ y(k-i) + Σ bⱼ e(k-j)) + e(k), with e the `noise`.

    No predictor's error has less power, on average, than noise that is independent and centred.

    Example:
        >>> import rnnpred as rp
        >>> rp.narma_process([1.0, 0, 0], a=[0.5], b=[0.25], theta=lambda v: v).tolist()
        [1.0, 0.75, 0.375]
    """
    e = jnp.asarray(noise) * 1.0
    on_outputs, on_noise = jnp.asarray(a, e.dtype), jnp.asarray(b, e.dtype)
    for name, x in (("noise", e), ("a", on_outputs), ("b", on_noise)):
        if x.ndim != 1:
            raise ValueError(f"{name} must be 1-D; got shape {x.shape}")

    @full_precision
    def step(history: tuple[Array, Array], now: Array) -> tuple[tuple[Array, Array], Array]:
        outputs, noises = history
        y = theta(on_outputs @ outputs + on_noise @ noises) + now
        return (jnp.append(y, outputs)[:-1], jnp.append(now, noises)[:-1]), y

    return scan(step, (jnp.zeros_like(on_outputs), jnp.zeros_like(on_noise)), e)[1]
