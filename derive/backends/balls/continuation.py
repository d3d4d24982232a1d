"""The holomorphic continuation of an integrand away from a real interval.

A Gauss rule's error is bounded by the size of the integrand on an ellipse round the interval. The values on
the interval itself choose the branch of every kink, and that branch is continued past the kink. Where
holomorphy cannot be shown the result is not finite. The complex boxes are symmetric about the real axis,
so the conjugate of an enclosure of g encloses the continuation of conj g, which is conj g(conj z).
"""

from collections.abc import Sequence
from typing import Any

import sympy as sp
from flint import acb, arb
from sympy.logic.boolalg import Boolean

from resolvent.derive.backends.balls.enclosures import Centred
from resolvent.derive.backends.balls.program import Step
from resolvent.derive.language import arithmetic, records
from resolvent.derive.language.arithmetic import NAN, ZERO, Ball, Operation, continued_log
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.laws import Share

# These are not finite on any box where they fail to be holomorphic.
_UNCUT = records.having(lambda r: r.is_holomorphic and r.cut is None and r.continued is None)
MEROMORPHIC = frozenset({sp.Add, sp.Mul, *records.RECIPROCALS, *_UNCUT})
_SELECTING = (sp.Piecewise, sp.Max, sp.Min, *records.STEPS, Centred)


def _undecided(*_: Ball) -> Ball:
    return NAN


def _modulus(x: Ball) -> Ball:
    return (acb(x) * acb(x).conjugate()).sqrt(analytic=True)


def _imaginary(x: Ball) -> Ball:
    return (acb(x) - acb(x).conjugate()) / acb(0, 2)


def _is_real(x: Ball) -> bool:
    return type(x) is arb


def _extremum(on_line: Sequence[Ball], side: int) -> Operation:
    if all(map(_is_real, on_line)):
        for i, x in enumerate(on_line):
            if all(j == i or (x >= y if side > 0 else x <= y) for j, y in enumerate(on_line)):
                return lambda *values: values[i]
    return _undecided


def _branch(conditions: Sequence[bool | None]) -> Operation:
    for i, condition in enumerate(conditions):
        if condition is None:
            break
        if condition:
            return lambda *pairs: pairs[2 * i]
    return _undecided


def _continued(step: Step, line: Sequence[Any], moving: set[int]) -> Operation:
    kind, operation = step.kind, step.operation
    if kind in MEROMORPHIC:
        return operation
    operands, result = [line[i] for i in step.operands], line[step.slot]
    first = operands[0]
    if kind is sp.Pow:
        exponent = operands[1]
        if step.operands[1] not in moving and _is_real(exponent) and exponent.is_integer():
            return operation
        if step.operands[0] not in moving:
            return lambda x, y: arithmetic.power(x, y) if x != 0 else NAN
        log = continued_log(first)
        return lambda x, y: arithmetic.exp(y * log(x))
    if (record := records.BY_CLASS.get(kind)) and record.continued:
        return record.continued(*operands) or _undecided
    if kind is Centred:
        return lambda value, *_: value
    if kind is Share:
        steady = step.operands[1] not in moving and operands[1].is_zero()
        return operation if steady else lambda x, rest: x / (x + rest)
    if kind is sp.Abs:
        if not _is_real(first):
            return _modulus
        return (lambda x: x) if first >= 0 else (lambda x: -x) if first <= 0 else _undecided
    if kind is sp.sign and not _is_real(first):
        return lambda x: x / _modulus(x)
    if kind in records.STEPS:
        return (lambda *_: result) if first != 0 or first.is_zero() else _undecided
    if kind in (sp.Max, sp.Min):
        return _extremum(operands, 1 if kind is sp.Max else -1)
    if kind is sp.Piecewise:
        return _branch(operands[1::2])
    if issubclass(kind, Boolean):
        return lambda *_: result
    if kind in (sp.re, sp.conjugate) and _is_real(first):
        return lambda x: x
    if kind is sp.re:
        return lambda x: (acb(x) + acb(x).conjugate()) / 2
    if kind is sp.conjugate:
        return lambda x: acb(x).conjugate()
    if kind is sp.im:
        return (lambda x: ZERO) if _is_real(first) else _imaginary
    if kind is sp.arg:
        log = continued_log(ZERO)
        return (lambda x: result) if _is_real(first) and first != 0 else lambda x: _imaginary(log(x))
    if kind is Expectation:
        varying = [i for i, slot in enumerate(step.operands) if slot in moving]
        inner: Any = operation
        return lambda *boxes: inner.continued(operands, boxes, varying)
    return _undecided


def is_decided(steps: Sequence[Step]) -> bool:
    """False if a kink may lie on the interval. One in a branch that is not taken does not count."""
    spoilt: set[int] = set()
    for step in steps:
        if step.operation is _undecided or (
            step.kind not in _SELECTING and spoilt.intersection(step.operands)
        ):
            spoilt.add(step.slot)
    return not steps or steps[-1].slot not in spoilt


def continue_steps(steps: Sequence[Step], line: Sequence[Any], variables: Sequence[int]) -> list[Step]:
    """`steps` for complex values of the slots `variables`, given all slots' enclosures on the `line`."""
    moving = {*variables, *(step.slot for step in steps)}
    return [
        step if step.kind in MEROMORPHIC else step._replace(operation=_continued(step, line, moving))
        for step in steps
    ]
