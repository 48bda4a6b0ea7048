"""The precision at which a predictor computes."""

import functools
from collections.abc import Callable

import jax


def full_precision[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Keep all the bits in the function's products, which a GPU by default rounds to 10."""

    @functools.wraps(function)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> T:
        with jax.default_matmul_precision("highest"):
            return function(*args, **kwargs)

    return wrapped
