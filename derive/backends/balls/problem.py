"""A system at one point: its roots refined to any precision, and placed inside or outside the domains."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache

import sympy as sp
from flint import acb, arb, ctx

from resolvent.derive.backends.balls.newton import Residual, Root, Vector, krawczyk, polish, power, size
from resolvent.derive.backends.balls.values import Values, sign_of
from resolvent.derive.backends.systems.searching import is_costly
from resolvent.derive.kernel.stages import System
from resolvent.derive.language import calls
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.records import NOT_HOLOMORPHIC
from resolvent.derive.language.substitution import settle

# A root that this precision cannot tell from an end of its domain, nor algebra, is taken to lie on it.
END_BITS = 2**15
COSTLY_END_BITS = 256


class Problem:
    """`values_at(prec)` gives the parameters and the earlier stages at a precision."""

    def __init__(self, system: System, values_at: Callable[[int], Values]) -> None:
        self.system = system
        self.values_at: Callable[[int], Values] = cache(values_at)
        self._residuals: dict[int, Residual] = {}

    def residual(self) -> Residual:
        """The equations at the current precision."""
        if ctx.prec not in self._residuals:
            self._residuals[ctx.prec] = Residual(self.system, self.values_at(ctx.prec))
        return self._residuals[ctx.prec]

    def root_near(self, x: Vector, prec: int) -> Root | None:
        """The root that x approximates: certified if simple, else estimated by raising the precision."""
        trail = []
        for bits in (prec, 2 * prec, 4 * prec, 8 * prec):
            with ctx.workprec(bits):
                f = self.residual()
                if (polished := polish(f, x)) is None:
                    return None
                x = polished
                balls = krawczyk(f, x)
                # At a jump the residual is wide at any precision, and would pass for zero.
                if balls is not None and all(
                    b.rad() <= power(-bits // 8) * max(size(b), arb(1)) for b in balls
                ):
                    certified = all(b.imag.is_zero() for b, r in zip(balls, f.real, strict=True) if r)
                    # Krawczyk's test on complex boxes needs holomorphic equations.
                    certified &= all(f.real) or not any(
                        part.has(*f.symbols) for part in sp.Tuple(*f.expressions).atoms(*NOT_HOLOMORPHIC)
                    )
                    balls = [acb(b.real) if r else b for b, r in zip(balls, f.real, strict=True)]
                    return Root(balls, bits, certified)
                trail.append(x)
                if f.costly and len(trail) == 2:
                    break
        with ctx.workprec(bits):
            if not all(r.rad() < power(-prec // 2) * max(arb(1), *map(size, x)) for r in f(x)):
                return None
        balls = []
        for before, after, real in zip(trail[-2], trail[-1], f.real, strict=True):
            drift = size(after - before)
            # A point that keeps moving is sliding down an asymptote.
            if drift > power(-16) * size(after) and size(before) > power(-prec // 4):
                return None
            error = arb(0, (4 * drift + power(-prec) * size(after)).upper())
            with ctx.workprec(bits):
                balls.append(after + acb(error, 0 if real else error))
        return Root(balls, prec, False)

    def refine(self, root: Root, prec: int) -> Root | None:
        """The same root, to about `prec` bits less what its condition costs."""
        if root.refined:
            return root.refined(prec)
        if len(root.exact) == len(root.balls):
            with ctx.workprec(prec):
                return replace(root, balls=Values().enclose([root.exact[s] for s in self.system.symbols]))
        x, bits = root.balls, 4 * root.prec
        while bits < prec // 2:
            with ctx.workprec(bits):
                x = polish(self.residual(), x) or x
            bits *= 4
        refined = self.root_near(x, max(prec, root.prec))
        if refined is None or (root.certified and not refined.overlaps(root)):
            return None
        return replace(refined, exact=root.exact)

    def admit(self, root: Root) -> Root | None:
        """The root if it lies in the domains, with any coordinate that is exactly an end recorded."""
        for index, unknown in enumerate(self.system.unknowns):
            domain, ends = unknown.domain, unknown.domain.ends
            if domain.is_complex:
                ends = [(sp.S.Zero, 1, False)] if domain.kind == "upper" else []
            if domain.kind == "integer" and not root.balls[index].contains_integer():
                return None
            for end, inward, closed in ends:
                if end in (sp.oo, -sp.oo):
                    continue
                side, root = self._side(root, index, end)
                if side == -inward or (side == 0 and not closed):
                    return None
        return root

    def admitted(self, roots: Iterable[Root | None]) -> list[Root]:
        """The distinct roots in the domains, in increasing order."""
        seen: list[Root] = []
        for root in roots:
            if root is not None and not any(root.overlaps(other) for other in seen):
                seen.append(root)
        inside = [kept for root in seen if (kept := self.admit(root)) is not None]
        return sorted(inside, key=lambda root: [(b.real.mid(), b.imag.mid()) for b in root.balls])

    def meets(self, root: Root, condition: sp.Rel) -> bool:
        """Whether the condition holds at the root. Sides that no precision tells apart are equal."""
        margin, sharper = condition.lhs - condition.rhs, root
        is_dear = is_costly(self.system) or margin.has(*calls.COSTLY)
        prec, most = root.prec, COSTLY_END_BITS // 2 if is_dear else END_BITS // 8
        while True:
            with ctx.workprec(prec):
                values = self.at(sharper)
                ball = values.decide(margin)
            is_real = ball.is_finite() and ball.imag.contains(0)
            if is_real and (sign_of(ball) or ball.is_zero()):
                break
            prec *= 2 if is_dear else 4
            if prec > most or (refined := self.refine(sharper, prec)) is None:
                break
            sharper = refined
        return is_real and bool(condition.func(sign_of(ball), 0))

    def at(self, root: Root) -> Values:
        """The inputs at the current precision, with the root."""
        values = self.values_at(ctx.prec)
        balls = values.balls | dict(zip(self.system.symbols, root.balls, strict=True))
        return Values(balls, {**values.known(), **root.exact})

    def _side(self, root: Root, index: int, end: sp.Expr) -> tuple[int, Root]:
        """The sign of coordinate - end, or of the imaginary part for a complex unknown."""
        unknown, prec, sharper = self.system.unknowns[index], root.prec, root
        while True:
            with ctx.workprec(prec):
                f = self.residual()
                gap = sharper.balls[index] - f.enclose_at(sharper.balls, [end])[0]
                part = gap.imag if unknown.domain.is_complex else gap.real
                if part > 0 or part < 0 or part.is_zero():
                    return sign_of(part), sharper if prec <= 4 * root.prec else root
                exact_end = settle(f.values.settle(end), root.exact)
                if exact_end.is_infinite:
                    return -int(sp.sign(exact_end)), root
                if prec == root.prec and not unknown.domain.is_complex:
                    if root.exact.get(unknown.symbol) == exact_end:
                        return 0, root
                    side = _side_by_algebra(f, root, exact_end) if f.size == 1 else None
                    if side is not None:
                        return side, root if side else replace(root, exact={unknown.symbol: exact_end})
            prec *= 4
            refined = (
                self.refine(sharper, prec) if prec <= (COSTLY_END_BITS if f.costly else END_BITS) else None
            )
            if refined is None:
                return 0, replace(root, certified=False)
            sharper = refined


def _side_by_algebra(f: Residual, root: Root, end: sp.Expr) -> int | None:
    """The side of `end` on which a root of one equation lies, from the signs of f(end) and of f'."""
    at_end = settle(f.values.settle(f.expressions[0]), {f.symbols[0]: end})
    if at_end == 0:
        return 0 if end.is_number else None
    if f.costly and end.is_number and f(f.values.enclose([end]))[0].is_zero():
        return 0
    if at_end is sp.nan or f.costly or sp.count_ops(at_end) > 60:
        return None
    # In exponentials and erfc the leading terms of 1 - tanh(500) or 1 - erf(500) cancel exactly.
    tails = unfold(at_end, primitives=True).replace(sp.erf, lambda x: 1 - sp.erfc(x))
    top, bottom = sp.fraction(sp.together(tails.rewrite(sp.tanh, sp.exp)))
    value, place = f.values.enclose([sp.expand_mul(top) / bottom, end])
    offset = -(value / f.jacobian([root.balls[0].union(place)])[0, 0]).real
    return sign_of(offset) or None
