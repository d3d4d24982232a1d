"""Exact proofs of scalar equalities, modulo the equations that define the unknowns."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import pairwise

import sympy as sp
from sympy.polys.polyerrors import BasePolynomialError

from resolvent.derive.calculus.expectations.stein import stein_normal_form
from resolvent.derive.calculus.identities import Facts, vanishes
from resolvent.derive.calculus.positive_roots import ends_positive
from resolvent.derive.kernel.pasting import paste
from resolvent.derive.kernel.stages import Assignment, LinearSystem
from resolvent.derive.language import records
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.matrix_kinds import Covariance
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.language.traces import MeanTrace
from resolvent.derive.proofs import inequalities
from resolvent.derive.proofs.finding import Finding
from resolvent.derive.proofs.question import Question, as_margin, is_stationary
from resolvent.derive.proofs.trace_algebra import in_generators, traces_in

Values = dict[sp.Symbol, sp.Expr]
_TRACE_RULES = "Relate the traces by cyclic shifts, transposition and M @ inv(M) = I."


def _facts(question: Question, values: Values) -> Facts:
    known: dict[str, list[sp.Expr]] = {">": [], ">=": [], "==": [], "!=": []}
    systems = question.kernel.systems
    conditions = [c for p in question.parameters for c in p.conditions]
    conditions += [c for s in systems for u in s.unknowns for c in u.domain.bounds(u.symbol)]
    for margin, operator in (*map(as_margin, conditions), *question.facts):
        known[operator].append(margin)
    symbols = {p.symbol for p in question.parameters}

    @cache
    def judge(x: sp.Expr, strict: bool) -> bool:
        return bool(x.free_symbols <= symbols and inequalities.is_nonnegative(question, x, strict))

    positive, nonnegative, zero = (tuple(x.xreplace(values) for x in known[k]) for k in (">", ">=", "=="))
    # Reducing modulo a Piecewise would take all its branches to be defined.
    zero = tuple(x for x in zero if not x.has(sp.Piecewise))
    return Facts(positive, nonnegative, zero, judge, tuple(x.xreplace(values) for x in known["!="]))


def _only_positive_root(residual: sp.Expr, u: sp.Symbol, facts: Facts) -> sp.Poly | None:
    """The numerator, if Descartes' rule of signs leaves it at most one positive root."""
    polynomial = sp.cancel(residual).as_numer_denom()[0].as_poly(u)
    if polynomial is None or polynomial.degree() < 1:
        return None
    signs = [facts.side(c) for c in polynomial.coeffs()]
    if signs[0] * signs[-1] != -1 or not all(c.is_real for c in polynomial.coeffs()):
        return None
    # One coefficient of unknown sign does no harm, if either sign leaves a single change.
    choices = ([s or guess for s in signs] for guess in (1, -1))
    single = signs.count(0) <= 1 and all(sum(a != b for a, b in pairwise(c)) == 1 for c in choices)
    return polynomial if single else None


def _roots(question: Question, gap: sp.Expr, values: Values, facts: Facts) -> Iterator[tuple[Values, Step]]:
    """Other expressions for the positive unknowns that their own equation determines."""
    for stage in (
        system for system in filter(is_stationary, question.kernel.systems) if len(system.unknowns) == 1
    ):
        u = stage.symbols[0]
        polynomial = _only_positive_root(stage.equations[0].residual.xreplace(values), u, facts)
        if polynomial is None or not gap.has(u) or not facts.above_zero(u):
            continue
        reason = f"By Descartes' rule of signs, the equation of {text(u)} has one positive root."
        for other in (v for system in question.kernel.systems for v in system.symbols if v != u):
            if facts.above_zero(other) and vanishes(polynomial.as_expr().subs(u, other), facts):
                yield {u: other}, Step(reason, (equal(u, other),))
        line = gap.as_numer_denom()[0].as_poly(u)
        if line is not None and line.degree() == 1:
            root = sp.cancel(-line.nth(0) / line.nth(1))
            defined = facts.side(line.nth(1))
            if defined and facts.above_zero(root) and vanishes(polynomial.as_expr().subs(u, root), facts):
                yield {u: root}, Step(reason, (equal(u, root),))
        if polynomial.degree() == 2:
            a, b, c = (polynomial if facts.above_zero(polynomial.LC()) else -polynomial).all_coeffs()
            root = (sp.sqrt(b**2 - 4 * a * c) - b) / (2 * a)
            yield {u: root}, Step(reason, (equal(u, root),))


def _squeezed(question: Question, gap: sp.Expr) -> Finding | None:
    """Prove an identity in inverse functions through its derivative, which is algebraic."""
    if gap.has(sp.atan, sp.asin, sp.acos, sp.acosh) and all(
        inequalities.is_nonnegative(question, sign * (question.lhs - question.rhs)) for sign in (1, -1)
    ):
        reason = "The difference of the sides is proved to be at least 0 and at most 0."
        return Finding("proved", reason, (Step(reason, (equal(gap, sp.S.Zero),)),))
    return None


def _without_traces(gap: sp.Expr, facts: Facts) -> tuple[sp.Expr, Facts]:
    """With a symbol for each of the traces that generate the rest."""
    (gap,), zero = in_generators([gap], facts.zero, (*facts.positive, *facts.nonzero))
    names = {trace: sp.Dummy(real=trace.is_real) for trace in traces_in(sp.Tuple(gap, *zero))}
    positive, nonnegative, nonzero = (
        tuple(x for x in known if not x.has(MeanTrace))
        for known in (facts.positive, facts.nonnegative, facts.nonzero)
    )
    equations = tuple(x.xreplace(names) for x in zero)
    return gap.xreplace(names), Facts(positive, nonnegative, equations, facts.judge, nonzero)


def _proof(question: Question) -> Finding | None:
    values: Values = {}
    steps, remarks = [], []
    for stage in question.kernel.stages:
        if isinstance(stage, Assignment):
            paste(stage, values, question.kernel.outputs)
        elif isinstance(stage, LinearSystem):
            values |= stage.solution(values)
            remarks = ["The Jacobian of the system is taken to be invertible."]
            steps.append(
                Step("Solve for the derivatives.", tuple(equal(s, values[s]) for s in stage.symbols))
            )
    facts, gap = _facts(question, values), (question.lhs - question.rhs).xreplace(values)
    for stage in filter(is_stationary, question.kernel.systems):
        if ends_positive(stage, values, facts):
            facts = replace(facts, positive=(*facts.positive, stage.symbols[0]))
            reason = "A Stieltjes transform increases along the real axis, which rules out the negative root."
            steps.append(Step(reason, (sp.Gt(stage.symbols[0], 0, evaluate=False),)))
    equations = facts.zero
    if sp.Tuple(gap, *equations).has(MeanTrace):
        gap, facts = _without_traces(gap, facts)
        steps.append(Step(_TRACE_RULES))
    if gap.has(*records.NOT_HOLOMORPHIC) and not facts.zero:
        for z in (p.symbol for p in question.parameters if p.domain.is_complex):
            gap = gap.xreplace({z: sp.Dummy(real=True) + sp.I * sp.Dummy(real=True)})
    if gap.has(Expectation):
        gap = stein_normal_form(gap)
        steps.append(Step("Reduce the difference by linearity, parity and Stein's lemma.", (gap,)))
    if not vanishes(gap, replace(facts, zero=())) and not (facts.zero and vanishes(gap, facts)):
        for root, step in _roots(question, gap, values, facts):
            if vanishes(gap.xreplace(root), facts):
                steps.append(step)
                remarks.append(step.reason)
                break
        else:
            return _squeezed(question, gap)
    if equations:
        steps.append(Step("These equations hold.", tuple(equal(zero, sp.S.Zero) for zero in equations)))
    reason = "The difference of the sides reduces exactly to 0" + ", by the equations" * bool(equations)
    steps.append(Step(f"{reason}, in every case of sign.", (equal(question.lhs - question.rhs, sp.S.Zero),)))
    # In traces of covariances, the derived divisors repeat the stated ones in other letters.
    derived = () if question.stated.sides.has(Covariance) else (question.lhs, question.rhs)
    powers = sp.Tuple(question.stated.sides, *derived).atoms(sp.Pow)
    divisors = sorted({text(x.base) for x in powers if x.exp.is_negative and not x.base.is_nonzero})
    divisors = divisors if sum(map(len, divisors)) < 200 else ["the denominators in the steps"]
    remarks += [f"Taken to be nonzero: {', '.join(divisors)}."] * bool(divisors)
    return Finding("proved", " ".join([f"{reason}.", *remarks]), tuple(steps))


def prove(question: Question) -> Finding | None:
    try:
        return _proof(question)
    except (BasePolynomialError, NotImplementedError):  # outside what polynomial algebra can express
        return None
