"""Roots of residuals that are given in balls."""

from collections.abc import Callable, Sequence
from typing import Any

from flint import acb, acb_mat, arb, ctx, fmpq
from mpmath import mp

from resolvent.numerics.errors import ConvergenceError, NoValueError
from resolvent.numerics.roots import polish
from resolvent.numerics.statements.functions import Ball, inexact
from resolvent.numerics.statements.quadratures import from_mp, to_mp
from resolvent.numerics.statements.slopes import widened

Residuals = Callable[[Sequence[Ball]], Sequence[Ball]]

# Newton's last correction is this small, when the residuals hold float64 quadratures.
FLOAT_ROOT_BITS = 30


def in_mpmath(residuals: Residuals) -> Callable[[Sequence[Any]], list[Any]]:
    def values(x: Sequence[Any]) -> list[Any]:
        try:
            return [to_mp(r) for r in residuals([from_mp(part) for part in x])]
        except NoValueError as error:
            raise ConvergenceError(f"Newton's method left the equations' domain: {error}") from None

    return values


def _newton_step(residuals: Residuals, root: Sequence[Ball], is_coarse: bool) -> list[acb]:
    """Newton's step, whose radii come from the residuals' own errors."""
    count, share = len(root), arb(2) ** -(20 if is_coarse else ctx.prec // 3)
    here, columns = residuals(root), []
    for j, x in enumerate(root):
        step = (share * (size if (size := abs(inexact(x))) > 1e-300 else 1)).mid()
        try:
            there = residuals([*root[:j], x + step, *root[j + 1 :]])
        except NoValueError:
            there = residuals([*root[:j], x + (step := -step), *root[j + 1 :]])
        columns.append([(acb(b - a) / step).mid() for a, b in zip(here, there, strict=True)])
    try:
        inverse = acb_mat(columns).transpose().inv()
    except ZeroDivisionError:
        raise ConvergenceError("the root is not simple") from None
    return [sum((inverse[i, j] * inexact(here[j]) for j in range(count)), acb(0)) for i in range(count)]


def refined(
    residuals: Residuals, near: Sequence[Ball], is_coarse: bool, is_close: bool = False
) -> list[Ball]:
    """The root next to `near`. Its radius is the Newton step that the residuals' own errors allow.

    A coarse one that `is_close` is first given a single step.
    """
    near = [fmpq(0) if inexact(x).contains(0) else x if type(x) is fmpq else x.mid() for x in near]
    near = [x.real if type(x) is acb and x.imag.is_zero() else x for x in near]
    if is_coarse:  # A root on a closed end may be given a hair beyond it.
        with ctx.workprec(53):
            near = [x if type(x) is fmpq else (+x).mid() for x in near]
    if all(r == 0 for r in residuals(near)):
        return near
    if is_coarse and is_close:
        pairs = list(zip(near, _newton_step(residuals, near, True), strict=True))
        if all(abs(step.mid()) < abs(inexact(x)) * 2.0**-FLOAT_ROOT_BITS for x, step in pairs):
            moved = (x - (step if type(x) is acb else step.real) for x, step in pairs)
            return [widened(x, 3 * s.rad() + abs(s) / 2**16) for x, (_, s) in zip(moved, pairs, strict=True)]
    with mp.workprec(ctx.prec):
        start = list(map(to_mp, near))
    with mp.workprec(FLOAT_ROOT_BITS if is_coarse else 7 * ctx.prec // 8 - 32):
        root = [from_mp(x) for x in polish(in_mpmath(residuals), start)]
    steps = _newton_step(residuals, root, is_coarse)
    return [widened(x, 4 * step) for x, step in zip(root, steps, strict=True)]
