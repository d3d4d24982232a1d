"""The search among those parameters that a comparison holds only in closed form, with the rest held fixed.

Scans, zeros and expansions need a closed form, and a root, a mean or a trend beside it would switch them off.
The numbers that stand in for those are inexact, so what is found here is a hint and no verdict.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace

import sympy as sp
from flint import ctx

from resolvent.derive.backends.balls.digits import exact_middle
from resolvent.derive.backends.balls.stages import Evaluation, sharp
from resolvent.derive.kernel.pasting import paste
from resolvent.derive.kernel.stages import Assignment, moving_stages
from resolvent.derive.language.calls import COSTLY
from resolvent.derive.language.definedness import is_explicit
from resolvent.derive.language.errors import ResolventError
from resolvent.derive.language.expectation import outermost
from resolvent.derive.language.model import Point
from resolvent.derive.language.points import short
from resolvent.derive.language.printing import text
from resolvent.derive.proofs.ends import failure_at_an_end
from resolvent.derive.proofs.question import Question
from resolvent.derive.proofs.readings import is_moderate
from resolvent.derive.proofs.search import Search
from resolvent.derive.proofs.special_points import SMALL_INTEGERS

# The relative gap that the numbers which stand in, of 16 digits, are trusted to show.
VISIBLE = sp.Rational(1, 10**11)
ALLOWANCE = 1.5


def loosened(lhs: sp.Expr, rhs: sp.Expr, operator: str, numbers: Iterable[sp.Expr]) -> dict[str, sp.Expr]:
    """The sides of a `<=` that allows for the rounding of these numbers. For `<`, a touch fails."""
    margin = VISIBLE * (1 + sum(abs(x) for x in numbers if x.is_Rational))
    if operator == "=":
        return {"lhs": sp.Abs(lhs - rhs, evaluate=False), "rhs": margin * (1 + sp.Abs(rhs, evaluate=False))}
    return {"lhs": lhs, "rhs": rhs - margin if operator == "<" else rhs + margin}


def _closed(question: Question, base: Point, held: Collection[str]) -> tuple[Question, Point] | None:
    """The question in the closed-form parameters alone, and the values of those that stay fixed."""
    kernel, inlined = question.kernel, dict[sp.Symbol, sp.Expr]()
    moving = {
        p.symbol: list(moving_stages(kernel, p.symbol)) for p in kernel.parameters if p.name not in held
    }
    moved = {x for stages in moving.values() for stage in stages for x in stage.symbols}
    for stage in kernel.stages:
        if isinstance(stage, Assignment) and stage.symbol in moved and not paste(stage, inlined, {}):
            return None
    sides = sp.Tuple(question.lhs, question.rhs).xreplace(inlined)
    symbols = {p.symbol for p in kernel.parameters}
    opaque = sp.Tuple(*sides.atoms(*COSTLY))
    free = {x for x, stages in moving.items() if all(isinstance(stage, Assignment) for stage in stages)}
    if not (free := (free & sides.free_symbols) - opaque.free_symbols):
        return None

    def is_fixed(node: sp.Basic) -> bool:
        return isinstance(node, sp.Expr) and not node.free_symbols & free and not is_explicit(node, symbols)

    fixed = dict.fromkeys(outermost(sides, is_fixed))
    with ctx.workprec(128):
        balls = sharp(next(Evaluation([kernel], base).branches(128)).values(0, 128), list(fixed))
    if not all(ball.is_finite() for ball in balls):
        return None
    numbers = {node: short(exact_middle(ball)) for node, ball in zip(fixed, balls, strict=True)}
    lhs, rhs = sides.xreplace(numbers)
    outputs = loosened(lhs, rhs, "=" if question.operator == "=" else "<=", numbers.values())
    explicit = tuple(c for c in kernel.conditions if is_explicit(c.margin, symbols))
    closed = replace(kernel, stages=(), outputs=outputs, conditions=explicit)
    pin = {p.name: base[p.name] for p in kernel.parameters if p.symbol not in free}
    return replace(question, operator="<=", kernel=closed, margins=()), pin


def hints(
    question: Question, base: Point, held: Collection[str], seed: int, scale: int
) -> tuple[list[Point], str]:
    """Points at which the comparison seems to fail or its sides to touch, and any doubt that is left."""
    try:
        found = _closed(question, base, held) if question.operator != "!=" else None
    except (ResolventError, ArithmeticError):
        found = None
    if found is None:
        return [], ""
    closed, pin = found
    search = Search(closed, seed, [pin], scale)
    search.read(base)
    search.sweep(search.scanned(base, pin), 1)
    if (finding := search.thorough(ALLOWANCE * scale)).verdict == "refuted":
        return [dict(finding.checkpoints[0].point)], ""
    if (far := failure_at_an_end(closed, base, pin, scale)) and (end := far.checkpoints[0].end):
        return [], f"It seems to fail as {end.name} tends to {text(end.point)}."
    level = (r for r in search.having("holds") if question.operator == "<" and abs(r.gap) < 100 * VISIBLE)
    touches = [r.point for r in level if is_moderate(r.point, SMALL_INTEGERS)]
    return sorted(touches, key=lambda point: sum(map(abs, point.values())))[:3], search.doubt
