"""What it takes to make XLA's CPU backend run a small loop fast.

XLA dispatches each fusion of a loop body separately, at about 50 ns apiece, unless it compiles the
whole loop as one kernel. It mostly does that unasked, but a loop that branches needs a tag, which
turns many operations into compile errors. So a loop is tagged only as it is lowered, when no
transformation can change it any more, and only if all its operations are safe.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import jax
import jax.core
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import Jaxpr, JaxprEqn, get_opaque_trace_state
from jax.lax import optimization_barrier
from jaxtyping import Array

from rnnpred.loops.loop import any_equation, get_shape, has_primitive

BLOCK = 32
"""The runs that advance together. Fewer are vectorised badly, and more fall out of the cache."""
WIDEST_BLOCK = 64
"""XLA vectorises more of a step's small operations at this width."""
MOST_FLOATS = 2000
"""With more floats in a carry, it is faster to take one run at a time."""
LONGEST_SUM = 13
"""A sum of more terms is not unrolled, and then not vectorised across runs: ten times slower."""

# XLA hands sums of this many values, and products of two matrices, to a library that a single
# kernel cannot call.
LIBRARY_SIZE = 4096
_SAFE_TYPES = {"float32", "float64", "bool", "key<fry>"}
_SAFE_TYPES |= {f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)}
_REDUCTIONS = {"reduce_sum", "reduce_max", "reduce_min", "reduce_and", "reduce_or"}
ELEMENTWISE = {
    *("add", "add_any", "sub", "mul", "div", "rem", "neg", "abs", "sign", "max", "min", "clamp"),
    *("exp", "expm1", "log", "log1p", "logistic", "tanh", "sin", "cos", "erf"),
    *("pow", "integer_pow", "square", "sqrt", "rsqrt", "floor", "ceil"),
    *("eq", "ne", "lt", "le", "gt", "ge", "and", "or", "not", "is_finite", "select_n"),
    *("convert_element_type", "stop_gradient", "copy", "one_minus_square", "erf_inv"),
    *("xor", "shift_left", "shift_right_logical", "round", "exp2"),
}
_SAFE_AT_ANY_SIZE = ELEMENTWISE | {
    *("broadcast_in_dim", "reshape", "squeeze", "transpose", "rev", "iota", "pad", "slice"),
    *("concatenate", "stack", "unstack", "split", "dynamic_slice", "dynamic_update_slice"),
    *("jit", "custom_jvp_call", "cond", "scan", "while", "gather"),
    *("optimization_barrier", "xla_metadata_value"),
    *(
        "random_seed",
        "random_wrap",
        "random_unwrap",
        "random_split",
        "random_fold_in",
        "random_bits",
    ),
}


def transformed() -> bool:
    """Whether the caller is running under `jit`, `vmap`, `grad` or another transformation."""
    now = get_opaque_trace_state()
    with jax.core.eval_context():
        return now != get_opaque_trace_state()


def one_kernel(traced: Any, operands: Sequence[Any]) -> list[Array]:
    """The results of a closed jaxpr that `fits`, compiled as a single kernel."""

    # What it closes over becomes an argument, so that the barriers cover all of it.
    def plain(consts: list[Array], operands: list[Array]) -> list[Array]:
        return jax.core.eval_jaxpr(traced, consts, *operands)

    args = list(traced.consts), list(operands)
    return _tagged(plain, *args) if has_primitive(traced, "cond") else plain(*args)


def in_sequence(step: Callable[[list[Array]], Any], args: list[Array]) -> Any:
    """`step(args)`, as a call of its own.

    XLA makes no single kernel of a loop whose large operations could run side by side, but it
    does not look inside a call.
    """
    return set_xla_metadata(jax.jit(lambda args: step(args))(args), inlineable="false")


def wide_options() -> dict[str, Any]:
    """The widest vectors that the CPU has. Only an outermost `jit` accepts options."""
    return _known(xla_cpu_prefer_vector_width=512)


def quick_options() -> dict[str, Any]:
    """Options under which a program that runs once compiles in a fifth of the time."""
    return _known(xla_backend_optimization_level=0, xla_cpu_use_fusion_emitters=False)


def _known(**options: Any) -> dict[str, Any]:
    """Those that this XLA has. They only save time, and any release may drop one."""
    on_cpu = jax.default_backend() == "cpu"
    return {name: x for name, x in options.items() if on_cpu and _accepts(name, x)}


@cache
def _accepts(name: str, value: Any) -> bool:
    try:
        with jax.core.eval_context():
            jax.jit(lambda: None).lower().compile({name: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True


def _tagged(function: Callable[..., Any], *args: Any) -> Any:
    # XLA aborts the process if it optimises away the last use of a tagged call's argument. So no
    # argument may be a constant, and each is also returned; the barriers see to both.
    args = optimization_barrier(args)
    call = jax.jit(lambda *args: (function(*args), optimization_barrier(args)))
    tagged = set_xla_metadata(call(*args), xla_cpu_small_call="true", inlineable="false")
    return optimization_barrier(tagged)[0]


def fits(jaxpr: Jaxpr) -> bool:
    """Whether one kernel can do all of these operations."""
    return not any_equation(jaxpr, lambda equation: not _safe(equation))


def _safe(eqn: JaxprEqn) -> bool:
    name = eqn.primitive.name
    types = [variable.aval for variable in (*eqn.invars, *eqn.outvars)]
    if not all(str(getattr(t, "dtype", None)) in _SAFE_TYPES for t in types):
        return False
    if name in _SAFE_AT_ANY_SIZE:
        return True
    operands: list[Any] = [variable.aval for variable in eqn.invars]
    if name == "bitcast_convert_type":
        return operands[0].shape == get_shape(eqn.outvars[0])
    if name in _REDUCTIONS:
        return operands[0].size < LIBRARY_SIZE
    if name == "dot_general":
        vector, other = sorted(operands, key=lambda operand: operand.ndim)
        return vector.ndim == 1 and other.ndim <= 2 and max(other.shape) <= 1024
    return False
