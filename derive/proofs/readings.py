"""The two sides of a comparison at one point, in balls, and what they show."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

import sympy as sp
from flint import acb, acb_mat, arb, ctx

from resolvent.derive.backends.balls.branch import NoRootError, UnfoundRootError
from resolvent.derive.backends.balls.digits import decimal_text
from resolvent.derive.backends.balls.regulator_limit import NoLimitError
from resolvent.derive.backends.balls.stages import Evaluation, sharp
from resolvent.derive.backends.balls.values import Values, sign_of
from resolvent.derive.kernel.stages import Assignment, formulas, is_costly
from resolvent.derive.language import records
from resolvent.derive.language.calls import COSTLY
from resolvent.derive.language.errors import ResolventError, RootError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.model import Point
from resolvent.derive.language.operators import Total
from resolvent.derive.language.rigour import rigour
from resolvent.derive.proofs.finding import Checkpoint
from resolvent.derive.proofs.question import Question

# The worst comes first. `underived`: the engine's formulas do not cover the point. `unknown`: the evaluation
# failed. `blurred`: it has too few digits. `tied`: a strict comparison whose sides cannot be told apart.
Status = Literal["fails", "underived", "unknown", "blurred", "tied", "holds", "undefined", "outside"]
# An estimated radius counts this many times over.
MARGIN = 10**8
# Agreement to fewer digits is no evidence.
LEAST_DIGITS = 12
# A few points are read again with this many bits, for terms such as exp(-3000) or erfc(50).
DEEP = 16384


@dataclass(frozen=True)
class Reading:
    point: Point
    status: Status
    sides: tuple[acb, ...] = ()
    certified: bool = False
    # To how many digits the sides are known.
    digits: int = 0
    # rhs - lhs, and its ratio to |lhs| + |rhs|.
    gap: float = math.nan
    slack: float = math.nan
    is_equal: bool = False
    cause: str = ""
    # The signs of the Reader's switches, with 0 for one that is not known.
    switches: tuple[int, ...] = ()
    # The unknowns, and how many admissible roots the point has. The reading is that of the worst.
    root: Mapping[str, acb] = field(default_factory=dict)
    roots: int = 1

    @property
    def is_open(self) -> bool:
        """Whether the second route must settle the point. Too few digits at an extreme one are excused."""
        return self.status in ("underived", "unknown") or (
            self.status == "blurred" and is_moderate(self.point)
        )

    def checkpoint(self, question: Question) -> Checkpoint:
        sides = question.as_stated(self.sides) if self.status in ("holds", "fails", "tied") else ()
        return Checkpoint(self.point, sides, self.root, self.cause, self.is_open)

    def told_root(self) -> str:
        return ", ".join(f"{name} = {shown(value, 10)}" for name, value in self.root.items())

    def texts(self) -> tuple[str, str]:
        """The sides, with enough digits to show a difference."""
        hidden = -math.log10(abs(self.slack)) if 0 < abs(self.slack) < 1 else 0
        with ctx.workprec(8192):
            lhs, rhs = (shown(side, max(10, int(hidden) + 4)) for side in self.sides)
        return lhs, rhs


def is_moderate(point: Point, reach: float = 20) -> bool:
    """Whether no value is very large, very small, or within a hair of a simple number."""
    is_short = all(x.q < 10**12 for v in point.values() for x in v.atoms(sp.Rational))
    return is_short and all(v == 0 or 1 / reach <= abs(v) <= reach for v in point.values())


def shown(side: acb, digits: int) -> str:
    if not side.is_finite():
        return "inf" if side.real > 0 else "-inf"
    text = decimal_text(side, digits)
    return text.rstrip("0").rstrip(".") if "." in text and not {"e", "j"} & set(text) else text


def _is_zero(values: Values, expression: sp.Expr) -> bool:
    exact = values.settle(expression)
    exact = exact.replace(
        lambda n: isinstance(n, sp.exp | sp.log) and {n.func, n.args[0].func} == {sp.exp, sp.log},
        lambda n: n.func(*n.args),
    )
    if exact == 0 or exact.is_Atom or exact.has(*COSTLY) or sp.count_ops(exact) > 60:
        return bool(exact == 0)
    is_small = all(max(abs(n.p), n.q) < 1000 for n in exact.atoms(sp.Rational))
    # SymPy would form the powers of large numbers in full.
    is_tame = all(isinstance(f, sp.sin | sp.cos | sp.tan | sp.atan) for f in exact.atoms(sp.Function))
    is_tame &= all(p.exp.is_Rational and abs(p.exp.p) < 20 for p in exact.atoms(sp.Pow))
    return (is_small or is_tame) and (sp.expand(exact) == 0 or sp.simplify(exact) == 0)


def meets(values: Values, margin: sp.Expr, relation: str) -> bool | None:
    (ball,) = sharp(values, [margin])
    if not ball.is_finite() or (relation in (">", ">=") and not ball.imag.contains(0)):
        return False
    if not ball.contains(0):
        return relation == "!=" or (relation != "==" and bool(ball.real > 0))
    return relation in (">=", "==") if ball.is_zero() or _is_zero(values, margin) else None


def _switches(question: Question) -> list[sp.Expr]:
    """Formulas in unknowns or expectations, at whose zeros the claim or its conditions change form."""
    kernel = question.kernel
    found = [margin for margin, _ in question.conditions]
    pending = [question.lhs, question.rhs, *(s.value for s in kernel.stages if isinstance(s, Assignment))]
    while pending:
        node = pending.pop(0)
        found += records.switches(node)
        if node.is_Pow and node.exp.is_positive and node.base.is_Add and question.operator != "=":
            found.append(node.base)
        pending += () if isinstance(node, Expectation) else node.args
    symbols = {p.symbol for p in question.parameters}
    return [x for x in dict.fromkeys(found) if x.has(*COSTLY) or x.free_symbols - symbols][:6]


def status_of(error: Exception) -> Status:
    if isinstance(error, NoLimitError):
        return "underived"
    if isinstance(error, RootError):
        is_sure = isinstance(error, NoRootError) and not isinstance(error, UnfoundRootError)
        return "undefined" if is_sure else "unknown"
    return "undefined" if isinstance(error, ValueError) else "blurred"


class Reader:
    def __init__(self, question: Question) -> None:
        self.question, kernel = question, question.kernel
        self.has_quadrature = is_costly([kernel])
        self.precisions = (128, 192) if self.has_quadrature else (512, 2048)
        self.conditions = question.conditions
        self.switches = _switches(question)
        self.sides = kernel.outputs["lhs"], kernel.outputs["rhs"]
        # A derivative is NaN on a kink that its formulas do not settle, and a mean where it may diverge.
        self.has_gaps = any(formula.has(sp.nan) for formula in formulas(kernel))

    def read(self, point: Point, deep: bool = False) -> Reading:
        precisions = (DEEP,) if deep else self.precisions
        try:
            branches = list(Evaluation([self.question.kernel], point).branches(precisions[0]))
            found = [replace(self._on_branch(b, precisions), root=b.root()) for b in branches]
        except (ResolventError, ArithmeticError) as error:
            return Reading(point, status_of(error), cause=str(error).partition("\n")[0])
        if self.question.stated.sides.has(Total) and len(found) > 1:
            for branch, reading in zip(branches, found, strict=True):
                if reading.status == "undefined" and self._is_multiple(branch, precisions[0]):
                    cause = f"A derivative is not settled at the multiple root {reading.told_root()}."
                    found.append(replace(reading, status="underived", cause=cause))
                    break
        worst = min(found, key=lambda r: (get_args(Status).index(r.status), abs(r.slack)))
        return replace(worst, roots=len(branches))

    def _is_multiple(self, evaluation: Evaluation, prec: int) -> bool:
        """Whether the root is multiple. Implicit differentiation then fails, though a slope may exist."""
        values = evaluation.values(0, prec)
        with ctx.workprec(prec):
            jacobians = ([values.enclose(row) for row in s.jacobian] for s in self.question.kernel.systems)
            return any(acb_mat(jacobian).det().contains(0) for jacobian in jacobians)

    def _on_branch(self, evaluation: Evaluation, precisions: tuple[int, ...]) -> Reading:
        for prec in precisions:
            reading = self._at(evaluation, prec)
            if reading.status == "fails" and not reading.certified:
                again = self._at(evaluation, prec + 64)
                if again.status == "fails" and abs(reading.slack - again.slack) <= 1e-6 * abs(again.slack):
                    return again
                return Reading(reading.point, "blurred", cause="Two precisions disagree.")
            is_sharp = reading.digits >= prec // 4 or self.question.operator != "="
            if reading.status in ("fails", "outside") or (reading.status == "holds" and is_sharp):
                break
        if not self.switches or prec == DEEP:
            return reading
        values = evaluation.values(0, prec)
        with ctx.workprec(prec):
            return replace(reading, switches=tuple(map(sign_of, values.enclose(self.switches))))

    def _at(self, evaluation: Evaluation, prec: int) -> Reading:
        point = evaluation.point
        values = evaluation.values(0, prec)
        with ctx.workprec(prec), rigour() as record:
            for margin, relation in self.conditions:
                if (met := meets(values, margin, relation)) is None:
                    return Reading(point, "blurred", cause="A condition could not be decided.")
                if not met:
                    return Reading(point, "outside")
            for c in (c for c in self.question.kernel.conditions if c.is_shortcut):
                if not meets(values, c.margin, c.formula.rel_op):
                    return Reading(point, "underived", cause=f"{c.breach}.")
            sides = sharp(values, self.sides)
            certified = record.certified and evaluation.certified(prec)
            reading = Reading(point, "holds", tuple(sides), certified)
            if self.question.operator in ("<", "<=") and any(
                side.is_finite() and not side.imag.contains(0) for side in sides
            ):
                return Reading(point, "undefined", cause="A side is not real.")
            if not all(side.is_finite() for side in sides):
                return self._infinite(reading, values)
            return self._finite(reading, values)

    def _infinite(self, reading: Reading, values: Values) -> Reading:
        sides, ranks = list(reading.sides), [0, 0]
        for i, formula in enumerate(self.sides):
            if not sides[i].is_finite():
                if (exact := values.settle(formula)) not in (sp.oo, -sp.oo):
                    if self.has_gaps:
                        cause = "A derivative is not settled here, or a mean diverges."
                        return Reading(reading.point, "underived", cause=cause)
                    return Reading(reading.point, "undefined", cause="A side has no finite value.")
                sides[i], ranks[i] = acb(arb(str(float(exact)))), 1 if exact == sp.oo else -1
        a, b = ranks
        holds = {"=": a == b, "!=": a != b, "<": a < b, "<=": a <= b}[self.question.operator]
        status: Status = "holds" if holds else "fails"
        return replace(reading, status=status, sides=tuple(sides), digits=ctx.dps, is_equal=a == b)

    def _finite(self, reading: Reading, values: Values) -> Reading:
        (lhs, rhs), operator = reading.sides, self.question.operator
        gap, size = rhs - lhs, lhs.abs_upper() + rhs.abs_upper()
        # Sides that cannot be told from zero are compared absolutely.
        unit = arb(1) if lhs.contains(0) and rhs.contains(0) else size
        lost = -math.inf if gap.rad() == 0 else float((gap.rad() / unit).log()) / math.log(10)
        digits = int(max(0, min(ctx.dps, -lost))) if not math.isnan(lost) else 0
        part = gap.real if gap.imag.contains(0) else abs(gap)
        slack = float(part.mid() / size) if size > 0 else 0.0
        reading = replace(reading, digits=digits, gap=float(part.mid()), slack=slack)
        if not gap.contains(0):
            fails = operator == "=" or (operator != "!=" and gap.real < 0)
            doubt = MARGIN * (gap.rad() + size * arb((1, -ctx.prec)))
            # An estimate can miss a tail or a spike that is far below the terms it does see.
            if fails and not reading.certified and not abs(gap) > doubt + arb((1, -ctx.prec)):
                if digits - 8 < LEAST_DIGITS:
                    return replace(reading, status="blurred", cause="The error estimates are too wide.")
                return replace(reading, digits=digits - 8)
            return replace(reading, status="fails" if fails else "holds")
        if operator in ("=", "<="):
            if digits >= LEAST_DIGITS:
                return reading
            return replace(reading, status="blurred", cause="Too few digits survive cancellation.")
        is_last = ctx.prec >= self.precisions[-1]
        if gap.is_zero() or (is_last and _is_zero(values, self.question.rhs - self.question.lhs)):
            return replace(reading, status="fails", slack=0.0, gap=0.0, is_equal=True)
        return replace(reading, status="tied", cause="The sides cannot be told apart.")
