"""Proofs of scalar <, <= and !=."""

from collections.abc import Iterator
from itertools import islice

import sympy as sp

from resolvent.derive.calculus.polynomials import coefficients, factored
from resolvent.derive.kernel.pasting import paste
from resolvent.derive.kernel.stages import Assignment, LinearSystem
from resolvent.derive.language.domains import POSITIVE, REAL
from resolvent.derive.language.functions import log1p, unfold
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.language.traces import MeanTrace
from resolvent.derive.proofs.finding import Finding
from resolvent.derive.proofs.question import Question, as_margin
from resolvent.derive.proofs.sign_prover import Goal, Proof, Prover
from resolvent.derive.proofs.sign_rules import Region
from resolvent.derive.proofs.sign_tactics import TACTICS, assuming, pieces, variables


class _Setting:
    """A question's points, in real variables. Dropping a condition that cannot be used adds points."""

    def __init__(self, question: Question, prover: Prover) -> None:
        self.prover, self.region = prover, Region()
        self.values: dict[sp.Symbol, sp.Expr] = {}
        self.equations: list[sp.Expr] = []
        stages, systems = question.kernel.stages, question.kernel.systems
        declared = [(p.symbol, p.domain) for p in question.parameters]
        declared += [(u.symbol, u.domain) for system in systems for u in system.unknowns]
        self.admits_infinity = any(d.infinite_values for _, d in declared)
        for x, d in declared:
            if d.is_complex:
                a, b = (sp.Dummy(f"{part}_{x.name}", real=True) for part in ("re", "im"))
                self.values[x] = a + sp.I * b
                self.region = self.region.within(b, POSITIVE if d.kind == "upper" else REAL)
            elif d.kind == "integer" or not x.is_real:
                self.values[x] = sp.Dummy(x.name, real=True)
        for stage in stages:
            if isinstance(stage, Assignment):
                paste(stage, self.values, question.kernel.outputs)
            elif isinstance(stage, LinearSystem) and len(stage.symbols) <= 3:
                self.values |= stage.solution(self.values)
        for x, d in declared:
            for bound in d.bounds(x) if not d.is_complex else ():
                margin, operator = as_margin(bound)
                if d.kind == "integer" and bound.rhs.is_integer and operator == ">":
                    margin, operator = margin - 1, ">="
                self._note(margin, operator)
        given = [as_margin(c) for p in question.parameters for c in p.given]
        for margin, operator in (*given, *question.facts):
            self._note(margin, operator)

    def real(self, e: sp.Expr) -> sp.Expr | None:
        """The expression in the region's variables, if every part of it is proved real."""
        e = unfold(e.xreplace(self.values)).replace(log1p, log1p.formula)
        if e.has(sp.I):
            e = sp.expand_complex(e)
        return e if self.prover.is_real(e, self.region) else None

    def _note(self, stated: sp.Expr, operator: str) -> None:
        if (e := self.real(stated)) is None:
            return
        if operator == "==" and e.has(MeanTrace):
            # Solved for a variable, it would put one trace inside another.
            self.region = self.region.knowing((e, False), (-e, False))
        elif operator == "==":
            self.equations.append(e)
        elif operator != "!=":
            self.region = assuming(self.prover, self.region, e, operator == ">")
        elif side := self.prover.side(e, self.region):
            self.region = assuming(self.prover, self.region, side * e, True)
        else:
            self.region = self.region.knowing((e**2, True))

    def _eliminated(self, goal: Goal, equations: list[sp.Expr]) -> Iterator[tuple[Proof, Goal]]:
        """The goal with each equation solved for a variable in which it is linear."""
        if not equations:
            yield (), goal
            return
        top = sp.numer(factored(equations[0]))
        for x in variables(top):
            c = coefficients(top, x)
            if len(c) == 2 and not sp.Tuple(*c).has(x) and self.prover.side(c[0], goal.region, True):
                value = factored(-c[1] / c[0])
                moved = goal.region.substituting(x, value)
                region = Region(moved.intervals)
                for fact, strict in moved.facts:
                    above, below = sp.fraction(factored(fact))
                    side = self.prover.side(below, region)
                    region = assuming(self.prover, region, sp.expand(side * above) if side else fact, strict)
                step = Step(f"Solve an equation for {x.name}.", (equal(x, value),))
                rest = [e.xreplace({x: value}) for e in equations[1:]]
                for steps, last in self._eliminated(
                    Goal(goal.e.xreplace({x: value}), region, goal.strict), rest
                ):
                    yield (step, *steps), last
        yield from self._eliminated(goal, equations[1:])

    def prove(self, expressions: list[sp.Expr], strict: bool, depth: int) -> Proof | None:
        """A proof that one of the expressions is nonnegative throughout."""
        if strict and self.admits_infinity:  # a limit keeps only the weak inequality
            return None
        goals = [Goal(e, self.region, strict) for e in map(self.real, expressions) if e is not None]
        forms = [form for goal in goals for form in islice(self._eliminated(goal, self.equations), 24)]
        for level in range(depth + 1):
            for steps, goal in forms:
                if proof := self.prover.prove(goal, level):
                    return (*steps, *dict.fromkeys(proof))
        return None


def is_nonnegative(question: Question, expression: sp.Expr, strict: bool = False) -> bool:
    """True only if the expression is real and >= 0 (> 0 if strict) wherever it is defined and asked about."""
    return _Setting(question, Prover(TACTICS, 1.5)).prove([sp.S(expression)], strict, 2) is not None


def is_nonzero(question: Question, expression: sp.Expr) -> bool:
    """True only if it is real, and keeps one strict sign wherever it is defined and asked about."""
    # Its sign where the traces are small is the likelier.
    rough = expression.replace(MeanTrace, lambda _: sp.S.Zero)
    sign = -1 if rough.xreplace(dict.fromkeys(rough.free_symbols, sp.S.One)).is_negative else 1
    setting = _Setting(question, Prover(TACTICS, 3))
    return setting.prove([sign * expression, -sign * expression], True, 3) is not None


def is_real(question: Question, expression: sp.Expr) -> bool:
    return _Setting(question, Prover(TACTICS, 1.5)).real(expression) is not None


def _finding(question: Question, prover: Prover, means: str) -> Finding | None:
    setting, gap = _Setting(question, prover), question.rhs - question.lhs
    if question.operator != "!=" and any(setting.real(side) is None for side in (question.lhs, question.rhs)):
        return None
    proof = setting.prove([gap, -gap] if question.operator == "!=" else [gap], question.operator != "<=", 5)
    if proof is None:
        return None
    sign = {"<=": "is never negative", "<": "is positive", "!=": "keeps one strict sign"}[question.operator]
    return Finding("proved", f"The gap between the sides {sign} wherever both are defined, {means}.", proof)


def prove(question: Question) -> Finding | None:
    return _finding(question, Prover(TACTICS, 5), "by exact reasoning")


def prove_on_box(question: Question) -> Finding | None:
    prover = Prover((*TACTICS, pieces), 6, boxes=True)
    return _finding(question, prover, "by exact reasoning and certified ball arithmetic")
