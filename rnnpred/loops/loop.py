"""A scan as data: a traced step, the roles of its operands, and its data flow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.core
from jax.extend.core import (
    Jaxpr,
    JaxprEqn,
    Literal,
    jaxprs_in_params,
    mapped_aval,
    unmapped_aval,
)
from jax.interpreters import partial_eval

Mask = tuple[bool, ...]
Shape = tuple[int, ...]

CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}
"""The primitives that only call a jaxpr, and the parameter that holds it."""


class Operands(NamedTuple):
    """A loop's operands, or one value about each."""

    step_count: Any
    """Only the steps with an index below this are run. The other steps' outputs are zero."""
    consts: list[Any]
    carry: list[Any]
    xs: list[Any]

    def flatten(self) -> list[Any]:
        return [self.step_count, *self.consts, *self.carry, *self.xs]


@dataclass(frozen=True)
class Loop:
    """A loop over `body`, which takes `(*consts, *carry, *x)` and returns `(*carry, *y)`.

    Two loops are equal only if they hold the same `body` object, so each function that derives a
    loop from another is cached. Otherwise an eager call would compile every time.
    """

    body: Jaxpr
    const_count: int
    carry_count: int
    length: int
    reverse: bool

    def split_operands(self, flat: Sequence[Any]) -> Operands:
        step_count, *rest = flat
        end = self.const_count + self.carry_count
        return Operands(
            step_count, rest[: self.const_count], rest[self.const_count : end], rest[end:]
        )

    def split_results[T](self, flat: Sequence[T]) -> tuple[list[T], list[T]]:
        """Return the carry and the stacked outputs."""
        return list(flat[: self.carry_count]), list(flat[self.carry_count :])

    @property
    def variables(self) -> Operands:
        """The input variables of the body."""
        return self.split_operands([None, *self.body.invars])

    @property
    def result_avals(self) -> list[Any]:
        """The types of the results of one run."""
        carry, ys = self.split_results(self.body.out_avals)
        return carry + [unmapped_aval(self.length, 0, y) for y in ys]

    def evaluate_body(self, args: Sequence[Any]) -> list[Any]:
        return jax.core.eval_jaxpr(self.body, self.body.consts, *args)

    def step(self, consts: list[Any], carry: list[Any], x: list[Any]) -> tuple[Any, Any]:
        return self.split_results(self.evaluate_body([*consts, *carry, *x]))

    def with_variables(self, inputs: Operands, outputs: Sequence[Any]) -> Loop:
        """Return the loop whose body has these of its variables as its inputs and outputs."""
        body = self.body.replace(invars=inputs.flatten()[1:], outvars=list(outputs))
        return replace(
            self, body=body, const_count=len(inputs.consts), carry_count=len(inputs.carry)
        )

    def find_dependent_results(self, operand_mask: Sequence[bool]) -> Mask:
        """Return which results depend on the masked operands, after any number of steps."""
        return _find_dependent_results(self, tuple(operand_mask))

    def close_mask(self, operand_mask: Sequence[bool]) -> Mask:
        """Return the mask with each carry added that comes to depend on a masked operand."""
        carry, _ = self.split_results(self.find_dependent_results(operand_mask))
        return tuple(self.split_operands(operand_mask)._replace(carry=carry).flatten())


def trace_step(step: Callable[..., Any], carry: Any, xs: Any) -> tuple[Jaxpr, list[Any], Any]:
    """Return the jaxpr of a step, the closed-over values that it takes first, and its shapes."""
    x = jax.tree.map(lambda x: mapped_aval(x.shape[0], 0, jax.typeof(x)), xs)
    traced, shapes = jax.make_jaxpr(step, return_shape=True)(carry, x)
    return partial_eval.convert_constvars_jaxpr(traced), list(traced.consts), shapes


@lru_cache(256)
def remove_dead_code(loop: Loop, used_results: Mask) -> tuple[Loop, Mask, Mask]:
    """Return the loop that computes only `used_results`, and the operands and results it keeps.

    A carry is kept if a used result depends on it, even if its own final value is unused.
    """
    used_carry, used_ys = loop.split_results(used_results)
    consts, xs = [False] * loop.const_count, [False] * len(loop.variables.xs)
    while True:
        body, used_inputs = partial_eval.dce_jaxpr(
            loop.body, used_carry + used_ys, instantiate=consts + used_carry + xs
        )
        used = loop.split_operands([True, *used_inputs])
        if used.carry == used_carry:
            pruned = replace(
                loop, body=body, const_count=sum(used.consts), carry_count=sum(used.carry)
            )
            return pruned, tuple(used.flatten()), (*used_carry, *used_ys)
        used_carry = used.carry


@lru_cache(1024)
def _find_dependent_results(loop: Loop, operand_mask: Mask) -> Mask:
    step_count, consts, carry, xs = loop.split_operands(operand_mask)
    if step_count:
        return (True,) * len(loop.body.outvars)
    while True:
        next_carry, ys = loop.split_results(find_dependent_outputs(loop.body, consts + carry + xs))
        if (joined := [a or b for a, b in zip(carry, next_carry, strict=True)]) == carry:
            return (*carry, *ys)
        carry = joined


def find_dependent_outputs(jaxpr: Jaxpr, input_mask: Sequence[bool]) -> list[bool]:
    """Return which outputs of a jaxpr depend on its masked inputs."""
    dependent = set(select_by_mask(jaxpr.invars, input_mask))

    def get_mask(variables: Sequence[Any]) -> list[bool]:
        return [not isinstance(v, Literal) and v in dependent for v in variables]

    for equation in jaxpr.eqns:
        if any(mask := get_mask(equation.invars)):
            dependent.update(select_by_mask(equation.outvars, propagate_mask(equation, mask)))
    return get_mask(jaxpr.outvars)


def propagate_mask(equation: JaxprEqn, mask: list[bool]) -> Sequence[bool]:
    """Return which outputs of one equation depend on its masked inputs."""
    name, params, count = equation.primitive.name, equation.params, len(equation.outvars)
    if name == "jit":
        return find_dependent_outputs(params["jaxpr"], mask)
    if name == "cond" and not mask[0]:
        branches = [find_dependent_outputs(branch, mask[1:]) for branch in params["branches"]]
        return [any(flags) for flags in zip(*branches, strict=True)]
    if isinstance(params.get("loop"), Loop):
        return params["loop"].find_dependent_results(mask)
    rule = partial_eval.dce_rules.get(equation.primitive)
    if rule is None or name == "cond":
        return [True] * count
    # JAX's rule for dead code knows the data flow of any other call, but takes one pass per output.
    selections = ([i == output for i in range(count)] for output in range(count))
    used_inputs = (rule(used, [True] * len(mask), equation)[0] for used in selections)
    return [any(select_by_mask(used, mask)) for used in used_inputs]


def any_equation(jaxpr: Jaxpr, predicate: Callable[[JaxprEqn], bool]) -> bool:
    """Return whether `predicate` holds for any equation of a jaxpr or of one nested in it."""
    for equation in jaxpr.eqns:
        loop = equation.params.get("loop")
        nested = [loop.body] if isinstance(loop, Loop) else jaxprs_in_params(equation.params)
        if predicate(equation) or any(any_equation(inner, predicate) for inner in nested):
            return True
    return False


def has_primitive(jaxpr: Jaxpr, name: str) -> bool:
    return any_equation(jaxpr, lambda equation: equation.primitive.name == name)


def bind_equation(equation: JaxprEqn, *operands: Any) -> list[Any]:
    """Apply an equation's primitive to other operands."""
    primitive = equation.primitive
    result: Any = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
    return result if primitive.multiple_results else [result]


def get_shape(variable: Any) -> Shape:
    return variable.aval.shape


def select_by_mask[T](values: Sequence[T], mask: Sequence[bool]) -> list[T]:
    return [x for x, flag in zip(values, mask, strict=True) if flag]


def replace_by_mask(values: Sequence[Any], mask: Sequence[bool], new: Sequence[Any]) -> list[Any]:
    """Return `values` with the masked ones replaced in turn by `new`."""
    source = iter(new)
    return [next(source) if flag else x for x, flag in zip(values, mask, strict=True)]


def invert_mask(mask: Sequence[bool]) -> Mask:
    return tuple(not flag for flag in mask)
