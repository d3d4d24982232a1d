"""The unknowns of one system in terms of another's, where both describe the same resolvent.

The arguments of the inverses suggest the values. They count once they are proved to lie in the domains and
to solve the equations, which have no other root there.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, product
from operator import methodcaller

import sympy as sp
from sympy.polys.polyerrors import BasePolynomialError

from resolvent.derive.backends.systems.uniqueness import proof_of_uniqueness
from resolvent.derive.calculus.polynomials import atoms, coefficients, factored
from resolvent.derive.kernel.pasting import paste
from resolvent.derive.kernel.stages import Assignment, Kernel, Stage, System, formulas, rewritten
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.language.traces import Applied, Letter, MeanTrace, Pseudo
from resolvent.derive.proofs.inequalities import is_nonnegative, is_nonzero, is_real
from resolvent.derive.proofs.question import Question, as_margin, is_stationary
from resolvent.derive.proofs.trace_algebra import in_generators

Guess = dict[sp.Symbol, sp.Expr]
# The coefficient of each product of matrices, and under the key 1 that of I.
Pencil = dict[sp.Expr, sp.Expr]
MAX_GUESSES = 12


def _uncoupled(system: System) -> list[System]:
    """The system as parts that share no unknown. Each keeps every root, whatever rule picks one."""
    groups = [{x} for x in system.symbols]
    for residual in system.residuals:
        tied, groups = sp.sift(groups, lambda group, r=residual: r.has(*group), binary=True)
        groups += [set().union(*tied)] * bool(tied)
    if len(groups) == 1 or system.potential is not None or system.given or system.ends.has(*system.symbols):
        return [system]
    parts = []
    for group in sorted(groups, key=lambda group: min(map(system.symbols.index, group))):
        rows = [i for i, residual in enumerate(system.residuals) if residual.has(*group)]
        columns = [j for j, x in enumerate(system.symbols) if x in group]
        jacobian = tuple(tuple(system.jacobian[i][j] for j in columns) for i in rows)
        unknowns = tuple(system.unknowns[j] for j in columns)
        equations = tuple(system.equations[i] for i in rows)
        parts.append(System(unknowns, equations, jacobian, uniqueness=system.uniqueness))
    is_square = all(len(part.unknowns) == len(part.equations) for part in parts)
    return parts if is_square and sum(len(p.equations) for p in parts) == len(system.equations) else [system]


def _with_stages(question: Question, stages: Sequence[Stage]) -> Question:
    return replace(question, kernel=replace(question.kernel, stages=tuple(stages)))


def _divisors(formula: sp.Basic) -> list[sp.Expr]:
    """Scalars and matrices alike."""
    return [power.base for power in sp.ordered(formula.atoms(sp.Pow)) if power.exp.is_negative]


def _pencil(form: sp.Expr) -> Pencil:
    found: Pencil = {}
    for term in sp.Add.make_args(sp.expand_mul(form, deep=False)):
        scalars, word = term.args_cnc()
        found[sp.Mul(*word)] = found.get(sp.Mul(*word), sp.S.Zero) + sp.Mul(*scalars)
    return found


def _solved(zeros: Sequence[sp.Expr], unknowns: Sequence[sp.Symbol], guess: Guess) -> Guess:
    """The guess, extended by each factor of a zero that is linear in an unknown. It is only a guess."""
    for zero in zeros:
        top = sp.numer(factored(zero.xreplace(guess)))
        factors = [factor.as_base_exp()[0] for factor in sp.Mul.make_args(top)]
        for x, factor in product(unknowns, factors):
            c = coefficients(factor, x)
            if x not in guess and len(c) == 2 and c[1] != 0 and not sp.Tuple(*c).has(x):
                value = factored(-c[1] / c[0])
                guess = {y: factored(v.xreplace({x: value})) for y, v in guess.items()} | {x: value}
                break
    return guess


def _is_invertible(question: Question, divisor: sp.Expr) -> bool:
    """A scalar that is not 0, or a multiple of I with semidefinite terms of the same sign."""
    if divisor.is_commutative:
        return is_nonzero(question, divisor)
    terms = _pencil(divisor)
    shift = terms.pop(sp.S.One, sp.S.Zero)
    needed = [word.matrix.semidefinite_if if isinstance(word, Letter) else None for word in terms]
    if any(n is None or not all(x.is_nonnegative for x in n) for n in needed):
        return False
    return any(
        is_nonnegative(question, sign * shift, True)
        and all(is_nonnegative(question, sign * c) for c in terms.values())
        for sign in (1, -1)
    )


def _is_rational(formula: sp.Basic, symbols: Sequence[sp.Symbol]) -> bool:
    """Whether these stand only in sums, products, whole powers and traces."""
    if formula.is_Atom or not formula.has(*symbols):
        return True
    is_plain = formula.is_Add or formula.is_Mul or (formula.is_Pow and formula.exp.is_Integer)
    return bool(is_plain or isinstance(formula, MeanTrace | sp.Tuple)) and all(
        _is_rational(part, symbols) for part in formula.args
    )


class _Identifying:
    """`known` has the stages before the system, and so what holds at their roots."""

    def __init__(self, question: Question, earlier: Sequence[Stage], system: System) -> None:
        self.system, self.unknowns = system, system.symbols
        later = {x for stage in question.kernel.stages if stage not in earlier for x in stage.symbols}
        margins = [pair for pair in question.margins if not question.kernel.outputs[pair[0]].has(*later)]
        conditions = tuple(c for c in question.kernel.conditions if not c.margin.has(*later))
        kernel = replace(question.kernel, stages=tuple(earlier), conditions=conditions)
        self.known = replace(question, kernel=kernel, margins=tuple(margins))
        self.values: Guess = {}
        for stage in earlier:
            if isinstance(stage, Assignment):
                paste(stage, self.values, question.kernel.outputs)
        self.residuals = system.residuals.xreplace(self.values)
        self.zeros = [x.xreplace(self.values) for x, relation in self.known.facts if relation == "=="]
        domains = [(p.symbol, p.domain) for p in question.parameters]
        domains += [(u.symbol, u.domain) for s in self.known.kernel.systems for u in s.unknowns]
        bounds = (as_margin(bound) for x, domain in domains for bound in domain.bounds(x))
        self.nonzero = [margin for margin, relation in bounds if relation == ">"]
        self.others = [x for stage in self.known.kernel.systems for x in stage.symbols]
        whole = sp.Tuple(*formulas(question.kernel)).xreplace(self.values)
        self.sources = [d for d in _divisors(whole) if d.has(*self.others) and not d.has(*later)]
        self.targets = [d for d in _divisors(self.residuals) if d.has(*self.unknowns)]

    def uniqueness(self) -> str | None:
        """Why the system has at most one root."""
        system, (x, *more) = self.system, self.unknowns
        if (reason := proof_of_uniqueness(system)) or more or system.is_complex:
            return reason
        anywhere = _with_stages(
            self.known, (*self.known.kernel.stages, replace(system, equations=(), given=()))
        )
        at_roots = _with_stages(self.known, (*self.known.kernel.stages, replace(system, given=())))
        is_smooth = all(_is_invertible(anywhere, divisor) for divisor in self.targets)
        if is_smooth and is_nonzero(at_roots, system.jacobian[0][0]):
            return f"the sign of the slope in {text(x)}, which is the same at every root"
        return None

    def _by_resolvents(self) -> Iterator[list[sp.Expr]]:
        """What must vanish for each inverted matrix to be a multiple of a known one."""
        targets, sources = (
            [_pencil(d) for d in ds if not d.is_commutative] for ds in (self.targets, self.sources)
        )
        choices = [[(a, b) for b in sources if a.keys() == b.keys()] for a in targets]
        for pairs in product(*filter(None, choices)) if any(choices) else ():
            words = [(a, b, list(sp.ordered(a))) for a, b in pairs]
            yield [a[w] * b[first] - a[first] * b[w] for a, b, (first, *rest) in words for w in rest]

    def _by_poles(self) -> Iterator[list[sp.Expr]]:
        """With explicit eigenvalues: x = c·u or c/u, with c such that two poles meet."""

        def poles(divisors: Sequence[sp.Expr], x: sp.Symbol) -> list[sp.Expr]:
            lines = (coefficients(d, x) for d in divisors if d.is_commutative and not atoms(d))
            return list(dict.fromkeys(-c[1] / c[0] for c in lines if len(c) == 2 and c[1] != 0))

        for x, u in product(self.unknowns, self.others):
            for p, q in product(poles(self.targets, x)[:1], poles(self.sources, u)):
                yield from ([x * q - p * u], [x * u - p * q])

    def guesses(self) -> Iterator[Guess]:
        for zeros in islice((z for way in (self._by_resolvents, self._by_poles) for z in way()), MAX_GUESSES):
            guess = _solved(zeros, self.unknowns, {})
            if guess and len(guess) < len(self.unknowns):
                rest, _ = in_generators(self.residuals.xreplace(guess), self.zeros, self.nonzero)
                guess = _solved([*rest, *rest], self.unknowns, guess)
            if len(guess) == len(self.unknowns) and not sp.Tuple(*guess.values()).has(*self.unknowns):
                yield {x: guess[x] for x in self.unknowns}

    def is_root(self, guess: Guess) -> bool:
        """Whether it is defined, lies in the domains, and solves the equations, at every known root."""
        known, system = self.known, self.system
        rest, _ = in_generators(self.residuals.xreplace(guess), self.zeros, self.nonzero)
        if any(x != 0 for x in rest) or sp.Tuple(*guess.values()).has(Applied, Pseudo):
            return False
        bounds = [*(b for u in system.unknowns for b in u.domain.bounds(u.symbol)), *system.given]
        margins = [(margin.xreplace(guess), relation) for margin, relation in map(as_margin, bounds)]
        divisors = [d for d in _divisors(sp.Tuple(*guess.values())) if d not in self.sources]
        return (
            all(is_real(known, value) for value in guess.values())
            and all(op in (">", ">=") and is_nonnegative(known, x, op == ">") for x, op in margins)
            and all(_is_invertible(known, d.xreplace(guess)) for d in (*divisors, *self.targets))
        )

    def solution(self) -> tuple[Guess, Step] | None:
        system = self.system
        is_plain = is_stationary(system) and _is_rational(self.residuals, self.unknowns)
        if not (is_plain and self.sources) or system.is_complex:
            return None
        with suppress(BasePolynomialError, NotImplementedError):
            guess = next(filter(self.is_root, self.guesses()), None)
            if guess and (why := self.uniqueness()):
                told = " and ".join(f"{text(x)} = {text(value)}" for x, value in guess.items())
                reason = f"Put {told if len(told) < 80 else 'the values in the steps'}. That solves the "
                reason += f"equations of {' and '.join(map(text, guess))} in their domains, where "
                reason += f"they have only one root, by {why.rstrip('.')}."
                return guess, Step(reason, tuple(equal(x, value) for x, value in guess.items()))
        return None


def identified(question: Question) -> tuple[Question, tuple[Step, ...]]:
    """The same question, with a formula in place of each system that an earlier one determines.

    It is for proofs only: it may have lost the rule that picks a root.
    """
    parts = [
        part for s in question.kernel.stages for part in (_uncoupled(s) if isinstance(s, System) else [s])
    ]
    if sum(isinstance(part, System) for part in parts) < 2:
        return question, ()
    split, stages, steps = _with_stages(question, parts), list[Stage](), []
    for k, stage in enumerate(parts):
        now = _with_stages(split, (*stages, *parts[k:]))
        if isinstance(stage, System) and (found := _Identifying(now, stages, stage).solution()):
            stages += [Assignment(x, value) for x, value in found[0].items()]
            steps.append(found[1])
        else:
            stages.append(stage)
    return (_with_stages(question, stages), tuple(steps)) if steps else (question, ())


def _gaps(kernel: Kernel) -> dict[sp.Rel, sp.Expr]:
    """Left minus right of each test that the parameters and the covariances decide."""
    values: Guess = {}
    for stage in kernel.stages:
        if isinstance(stage, Assignment):
            paste(stage, values, kernel.outputs)
    tests = sp.ordered(sp.Tuple(*formulas(kernel)).atoms(sp.Rel))
    gaps = {test: (test.lhs - test.rhs).xreplace(values) for test in tests}
    parameters = {parameter.symbol for parameter in kernel.parameters}
    return {test: x for test, x in gaps.items() if x.free_symbols <= parameters and not x.has(sp.Piecewise)}


def _where(question: Question, gap: sp.Expr, sign: int) -> Question:
    """The question where the gap has this sign, with the cases that this settles taken."""
    kernel, known = question.kernel, {gap: sign, -gap: -sign}
    while settled := {
        test: test.func(known.get(x, x), 0)
        for test, x in _gaps(kernel).items()
        if x in known or x.is_Rational
    }:
        kernel = rewritten(kernel, methodcaller("xreplace", settled))
    name = f"regime{len(question.margins)}"
    kernel = replace(kernel, outputs={**kernel.outputs, name: (sign or 1) * gap})
    return replace(question, kernel=kernel, margins=(*question.margins, (name, ">" if sign else "==")))


def regimes(question: Question) -> list[tuple[Question, tuple[Step, ...]]]:
    """The question in each region that it meets, where a system holds in some proportions only."""
    is_confined = any(system.residuals.has(sp.Piecewise) for system in question.kernel.systems)
    if not is_confined or (gap := next(iter(_gaps(question.kernel).values()), None)) is None:
        return [(question, ())]
    if is_nonnegative(question, gap, True):
        signs = [1]
    else:
        signs = [-1] if is_nonnegative(question, -gap, True) else [1, -1, 0]
    return [
        (
            part,
            (Step("In the case", ({1: sp.Gt, -1: sp.Lt, 0: sp.Eq}[sign](gap, 0, evaluate=False),)), *steps),
        )
        for sign in signs
        for part, steps in regimes(_where(question, gap, sign))
    ]
