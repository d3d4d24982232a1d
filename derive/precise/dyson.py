"""A block equation at any precision: the solver of the generated modules, run on the midpoints of balls."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy as sp
from flint import acb, acb_mat, arb, ctx

from resolvent.derive import work
from resolvent.derive.codegen.block_equation import laid_out
from resolvent.derive.codegen.runtime.blocks import _NO_LIMIT, _UNDEFINED
from resolvent.derive.codegen.runtime.descent import _NoValueError
from resolvent.derive.codegen.runtime.dyson import _pencil_limit
from resolvent.derive.codegen.runtime.pencils import _Arithmetic
from resolvent.derive.errors import PrecisionError
from resolvent.derive.kernel import BlockEquation
from resolvent.derive.precise.approach import NoLimitError
from resolvent.derive.precise.branch import Place

# The radius is the estimate of the rounding error, times this power of two.
SAFETY_BITS = 12
# Below this precision a point that cannot be resolved is tried again with more.
RESOLVING_BITS = 256

_midpoints = np.frompyfunc(lambda x: acb(x).mid(), 1, 1)


def _array(values: Any) -> Any:
    work.spend(5e-5 + 1e-5 * np.size(values))
    return _midpoints(np.asarray(values, object))


def _matrix(a: Any) -> acb_mat:
    return acb_mat(*a.shape, list(_array(a).flat))


def _solve(a: Any, b: Any) -> Any:
    try:
        # Elimination is accurate only in norm, and the small entries count too.
        with ctx.workprec(2 * ctx.prec):
            solution = _matrix(a).solve(_matrix(b), algorithm="approx")
    except ZeroDivisionError as error:
        raise np.linalg.LinAlgError from error
    return _array(solution.entries()).reshape(b.shape)


def _log_determinant(a: Any) -> acb:
    return _matrix(a).det().mid().log().mid()


def block_limit(stage: BlockEquation, enclose: Callable[[Sequence[sp.Expr]], list[acb]], place: Place) -> acb:
    """The limit, with an estimated radius. `enclose` gives the balls of formulas at the point."""
    layout, coefficients = laid_out(stage.pencil)
    balls = enclose(coefficients)
    # A coefficient that cannot be told from zero leaves the value unknown at this precision.
    known = min((b.rel_accuracy_bits() for b in balls if not b.is_exact()), default=ctx.prec)
    if known < 24 and all(b.is_finite() for b in balls):
        return acb("nan")
    known, refusal = min(known, ctx.prec), None
    for bits in sorted({ctx.prec, max(ctx.prec, RESOLVING_BITS)}):
        try:
            with ctx.workprec(bits), np.errstate(all="ignore"):
                numbers = _Arithmetic(bits, _array, _solve, _log_determinant)
                value, error = _pencil_limit(layout, _array(balls), numbers)
        except _NoValueError as failure:
            refusal = failure
            continue
        radius = arb(0, arb(error) * arb(2) ** (SAFETY_BITS - known))
        ball = acb(value).mid() + acb(radius, radius)
        if not stage.symbol.is_real:
            return ball
        if ball.imag.contains(0):
            return acb(ball.real)
        refusal = _NoValueError(_UNDEFINED, "gives a value that is not real")
        break
    assert refusal is not None
    inversions = stage.pencil.inversions
    named = inversions if refusal.inversion is None else [inversions[refusal.inversion]]
    subject = " or ".join(dict.fromkeys(inversion.text for inversion in named)) or "the expression"
    message = f"{place.origin}: {subject} {refusal.reason}{place.at}"
    if refusal.status in (_NO_LIMIT, _UNDEFINED):
        raise NoLimitError(f"{message}, so there is no limit to give. Move the point, or add a regulariser.")
    raise PrecisionError(f"{message}. Move the point slightly.")
