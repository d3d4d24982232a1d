"""Induction on a whole parameter that sets a power or the end of a sum."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import reduce

import sympy as sp

from resolvent.derive.calculus.matrices.exponents import is_at_least_zero
from resolvent.derive.calculus.matrices.normal_form import pinned_symbols, rewrite_to_zero
from resolvent.derive.calculus.matrices.series import (
    finite_sums,
    least_in,
    parts_of,
    with_last_terms_apart,
    with_plain_sums,
)
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.matrix_operators import MatrixSeries, Power
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.language.sums import Series
from resolvent.derive.language.tensors import TENSORS

# The most first cases that are proved one by one, for sums that start empty, and the rounds for the step.
MAX_CASES, STEP_ROUNDS = 3, 5
# What has a value wherever its arguments have.
_TOTAL = (
    *(sp.Add, sp.Mul, sp.Tuple, sp.Lambda, sp.exp, m.Trace, m.Determinant, m.Scaled, m.Transposed),
    *(m.MatrixSum, m.MatrixProduct, m.Stack, m.PseudoInverse, MatrixSeries, Series, *TENSORS),
)


def _counters(sides: sp.Tuple) -> list[sp.Symbol]:
    """The parameters to try, those in the upper ends of sums first."""
    places = [s.args[-1] for s in finite_sums(sides)] + [p.exponent for p in sp.ordered(sides.atoms(Power))]
    found = (k for place in places for k in sp.ordered(place.free_symbols & sides.free_symbols))
    fixed = {k for leaf in sides.atoms(m.Named, m.Identity, m.Zero) for k in leaf.free_symbols}
    return [k for k in dict.fromkeys(found) if k.is_integer and k.is_nonnegative and k not in fixed]


def _needs(node: sp.Basic, k: sp.Symbol, sums: tuple[sp.Basic, ...] = ()) -> Iterator[sp.Basic]:
    """The parts that vary with k and may lack a value. `sums` are those that the node stands in."""
    if node.is_Atom or k not in node.free_symbols:
        return
    if isinstance(node, MatrixSeries | Series):
        term, _, low, high = parts_of(node)
        is_growing = not low.has(k) and is_at_least_zero(sp.expand(high.xreplace({k: k + 1}) - high))
        if not is_growing or list(_needs(term, k, (node, *sums))):
            raise BeyondMethod
        return
    if isinstance(node, Power | sp.Pow):
        exponent = node.exponent if isinstance(node, Power) else node.exp
        is_safe = isinstance(node, sp.Pow) and node.base.is_nonzero
        if not (is_safe or is_at_least_zero(reduce(least_in, sums, exponent))):
            yield node
    elif not isinstance(node, _TOTAL):
        yield node
    for argument in node.args:
        yield from _needs(argument, k, sums)


def _stays_defined(earlier: sp.Tuple, later: sp.Tuple, k: sp.Symbol) -> bool:
    """Whether the hypothesis has a value wherever the next case has one."""
    granted = {_demand(part) for part in _needs(later, k)}
    return all(_demand(part) in granted for part in _needs(earlier, k))


def _demand(part: sp.Basic) -> sp.Basic:
    """All negative powers of a matrix ask the same of it."""
    return m.Inverse(part.matrix) if isinstance(part, Power) and part.exponent.is_negative else part


def _at(sides: sp.Tuple, k: sp.Symbol, value: sp.Expr) -> sp.Tuple:
    return sides.xreplace({k: value})


def _step(sides: sp.Tuple, k: sp.Symbol, shift: int) -> list[Step]:
    earlier, later = (with_plain_sums(_at(sides, k, k + shift + i)) for i in (0, 1))
    earlier, later = both = with_plain_sums(sp.Tuple(earlier, with_last_terms_apart(later, k)))
    if not _stays_defined(earlier, later, k):
        raise BeyondMethod
    # The hypothesis says nothing between whole numbers.
    pinned = pinned_symbols(both) | {symbol for symbol in both.free_symbols if symbol.is_integer}
    return [
        Step(f"Suppose that it holds at {text(k + shift)}:", (equal(*earlier),)),
        Step(f"At {text(k + shift + 1)} it reads:", (equal(*later),)),
        *rewrite_to_zero(later[0], later[1], pinned, STEP_ROUNDS, given=earlier),
    ]


def by_induction(sides: sp.Tuple, prove: Callable[[sp.Tuple], list[Step]]) -> list[Step]:
    """`prove` gives the steps for a first case, or raises BeyondMethod as this does."""
    # A size that also counts is freed of the shapes, which makes the statement more general.
    shapes = {leaf: leaf for leaf in sides.atoms(m.Named, m.Identity, m.Zero)}
    counts = {n: sp.Dummy(n.name, integer=True, positive=True) for n in sides.atoms(m.Size)}
    if not _counters(sides):
        sides = sides.xreplace(shapes | counts)
    for k in _counters(sides):
        least, steps = int(bool(k.is_positive)), []
        with suppress(BeyondMethod):
            for shift in range(MAX_CASES if finite_sums(sides) else 1):
                case = with_plain_sums(_at(sides, k, sp.Integer(least + shift)))
                opening = f"By induction on {text(k)}. " * (not shift)
                steps += [Step(f"{opening}At {text(k)} = {least + shift} it reads:", (equal(*case),))]
                steps += prove(case)
                with suppress(BeyondMethod):
                    return steps + _step(sides, k, shift)
    raise BeyondMethod
