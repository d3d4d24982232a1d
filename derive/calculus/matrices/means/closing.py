"""Replace each mean over random matrices by its closed form, where it has one."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import sympy as sp

from resolvent.derive.calculus.matrices.block_forms import with_stacks_merged
from resolvent.derive.calculus.matrices.means.expansion import Expansion
from resolvent.derive.calculus.matrices.means.integrability import Degree
from resolvent.derive.calculus.matrices.means.monomials import Sum, TooLargeError, depends
from resolvent.derive.calculus.matrices.means.pointwise import cancelled
from resolvent.derive.calculus.matrices.means.reductions import by_moments, on_a_subspace
from resolvent.derive.calculus.matrices.means.tensor_pairings import paired_edges
from resolvent.derive.calculus.matrices.means.wick import paired
from resolvent.derive.calculus.matrices.means.wishart import Wishart
from resolvent.derive.calculus.matrices.means.writing import written
from resolvent.derive.calculus.matrices.products import tidy
from resolvent.derive.calculus.matrices.tensors.contraction import contracted
from resolvent.derive.calculus.matrices.variation import differentiated
from resolvent.derive.language import matrices as m
from resolvent.derive.language import tensors
from resolvent.derive.language.errors import BeyondMethod, UndefinedError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.matrix_kinds import Gaussian, Wigner
from resolvent.derive.language.matrix_operators import Mean, mean
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step, equal

# A longer expansion is left out of the steps.
_SHOWN_TERMS = 12
# A longer sum of networks has its like terms joined already, and is slow to factor.
_COLLECTED_TERMS = 100


@dataclass(frozen=True)
class Averaged:
    """A formula with its means closed. Those that have no closed form are still in it.

    `conditions` are on the sizes. The closed means exist where they hold. Where they fail, a mean does not
    exist, unless `doubt` holds: it may for special fixed matrices, or where a size is 1.

    The mean of a pseudoinverse has one form for n ≥ d and another for n < d. If nothing says which holds,
    `formula` is left as it was and `cases` has one result for each, with the case among its conditions.
    """

    formula: sp.Basic
    conditions: tuple[sp.Rel, ...] = ()
    steps: tuple[Step, ...] = ()
    cases: tuple["Averaged", ...] = ()
    doubt: sp.Basic = sp.false


class _Undecided(Exception):
    """(rows, columns): the form of a mean depends on which is the larger."""


def _slack(relation: sp.Basic) -> list[sp.Expr]:
    """What a relation says is nonnegative."""
    if isinstance(relation, sp.Eq):
        return [relation.lhs - relation.rhs, relation.rhs - relation.lhs]
    if not isinstance(relation, sp.Ge | sp.Gt | sp.Le | sp.Lt):
        return []
    gap = relation.gts - relation.lts
    return [gap - 1 if isinstance(relation, sp.Gt | sp.Lt) and gap.is_integer else gap]


def follows(relation: sp.Basic, given: Sequence[sp.Basic]) -> bool:
    """Whether a relation between sizes plainly follows from the values and one other of those given."""
    values = {g.lhs: g.rhs for g in given if isinstance(g, sp.Eq) and g.lhs.is_Symbol and g.rhs.is_number}
    if (relation := relation.xreplace(values)) in (sp.true, sp.false):
        return bool(relation)
    known = [sp.S.Zero, *(gap.xreplace(values) for g in given for gap in _slack(g))]
    gaps = _slack(relation)
    return bool(gaps) and all(any(sp.expand(gap - k).is_nonnegative for k in known) for gap in gaps)


def _strongest(conditions: Sequence[sp.Rel]) -> tuple[sp.Rel, ...]:
    kept: list[sp.Rel] = []
    for condition in conditions:
        if not follows(condition, kept):
            kept = [*(other for other in kept if not follows(other, [condition])), condition]
    return tuple(kept)


def collected(formula: sp.Basic, larger: Sequence[sp.Expr] = (), opens: bool = False) -> sp.Basic:
    """The formula multiplied out and collected, if that is shorter. Fixed sums stay unless it `opens`."""
    with suppress(TooLargeError):
        expansion = Expansion((), opens=opens)
        found = written(expansion.alphabet, expansion(formula), formula, larger)
        return found if found.count(sp.Basic) < formula.count(sp.Basic) else formula
    return formula


def _pairing_reason(variable: m.Named) -> str:
    x, v = variable.name, text(variable.variance)
    if variable.is_symmetric:
        rule = f"{x}[i, j] has the covariance {v} with {x}[i, j] and with {x}[j, i], and twice that if i = j"
    else:
        rule = f"two entries of {x} have the covariance {v} if they are the same entry, and 0 otherwise"
    return f"Pair the factors {x} in every way (Wick): {rule}."


def _inverse_reason(wishart: Wishart, condition: sp.Basic) -> str:
    x, gram = wishart.variable.name, text(wishart.alphabet.matrices[wishart.gram])
    where = f" The mean exists for {text(condition)}." * (condition != sp.true)
    return (
        f"Given {gram}, average over the rotations of {x}. Then apply Stein's identity to {gram} @ "
        f"inv({gram}) = I, and solve the linear equations that result for the moments of the inverse.{where}"
    )


class _Closing:
    def __init__(self, given: Sequence[sp.Rel], upper: Collection[sp.Symbol]) -> None:
        self.given, self.upper = given, upper
        self.conditions: list[sp.Rel] = []
        self.doubts: dict[sp.Rel, sp.Basic] = {}
        self.steps: list[Step] = []
        self._known: dict[sp.Basic, sp.Basic] = {}
        self._larger: list[sp.Expr] = []

    def _is_tall(self, rows: sp.Expr, columns: sp.Expr) -> bool:
        for is_tall, relation in ((True, rows >= columns), (False, columns >= rows)):
            if follows(relation, self.given):
                return is_tall
        raise _Undecided(rows, columns)

    def _existence(self, node: Mean, wishart: Wishart, total: Sum) -> sp.Rel:
        rows, columns, (pole, doubt) = wishart.rows, wishart.columns, wishart.pole(total)
        condition = rows > columns + pole - 1 if pole else rows >= columns
        if condition == sp.false:
            longer, shorter = ("rows", "columns")[:: 1 if (rows, columns) == wishart.variable.shape else -1]
            needs = (
                f"{f'at least {pole} ' * (pole > 1)}more {longer} than"
                if pole
                else f"at least as many {longer} as"
            )
            absent = "does not exist: it" if doubt == sp.false else "is not known to exist: its closed form"
            raise UndefinedError(
                f"{text(node)} {absent} needs {needs} {shorter} in {m.described(wishart.variable)}."
            )
        self.doubts[condition] = doubt & self.doubts.get(condition, sp.true)
        return condition

    def _by_monomials(self, node: Mean, body: sp.Basic) -> sp.Basic:
        variables = [x for x in node.variables if depends(body, [x])]
        expansion = Expansion(variables, self._is_tall)
        alphabet, total = expansion.alphabet, expansion.expanded(body)
        if not expansion.is_closed(total):
            raise BeyondMethod
        inverted = {x: Wishart(expansion, x) for x in variables if x in expansion.tall}
        total = alphabet.collected((alphabet.monomial(*monomial), c) for monomial, c in total.items())
        # Every condition is found first: a term that is odd in one matrix must still exist in the others.
        conditions = {x: self._existence(node, wishart, total) for x, wishart in inverted.items()}
        steps = []
        is_shown = len(total) <= _SHOWN_TERMS and (inverted or len(total) > 1)
        if is_shown and (opened := written(alphabet, total, body)) != body:
            steps.append(Step("Multiply out under the mean.", (equal(body, opened),)))
        reasons = []
        for x in sorted(variables, key=lambda x: x not in inverted):
            total = inverted[x].mean(total) if x in inverted else paired(alphabet, total, x)
            reasons.append(
                _inverse_reason(inverted[x], conditions[x]) if x in inverted else _pairing_reason(x)
            )
        self._larger += [wishart.rows for wishart in inverted.values() if wishart.rows.is_Symbol]
        found = written(alphabet, total, body, self._larger)
        self.conditions += conditions.values()
        self.steps += [*steps, Step(" ".join(reasons) or "Nothing in it is averaged.", (equal(node, found),))]
        return found

    def _by_tensors(self, node: Mean, body: sp.Basic) -> sp.Basic:
        if not body.has(*tensors.TENSORS, m.Entrywise):
            raise BeyondMethod
        variables = [x for x in node.variables if depends(body, [x])]
        with suppress(BeyondMethod):
            return self._by_monomials(node, contracted(body))
        with suppress(BeyondMethod):
            found = paired_edges(body, variables)
            found = collected(found) if len(m.terms(found)) <= _COLLECTED_TERMS else found
            self.steps.append(Step(" ".join(map(_pairing_reason, variables)), (equal(node, found),)))
            return found
        if isinstance(blocks := with_stacks_merged(body), m.Stack):
            return m.stack([[self._closed(Mean(x, node.variables)) for x in row] for row in blocks.args])
        moving = [part for part in body.args if depends(part, variables)]
        if not isinstance(body, tensors.TENSORS) or len(moving) > 1:
            raise BeyondMethod
        inside = self._closed(Mean(moving[0], node.variables))
        if inside.has(Mean):
            raise BeyondMethod
        return contracted(body.func(*(inside if part in moving else part for part in body.args)))

    def _is_regular(self, matrix: m.Matrix, degree: Degree) -> bool:
        """Whether its determinant is a polynomial in the random entries that is not 0."""
        terms = [m.unscaled(term) for term in m.terms(tidy(matrix))]
        moving = [(c, x) for c, x in terms if depends(x * c, degree.variables)]
        is_linear = len(moving) == 1 and moving[0][1] in degree.variables
        if is_linear and not depends(moving[0][0], degree.variables):
            return degree.is_nonzero(moving[0][0] * moving[0][1].variance)
        return degree.has_bounded_inverse(matrix)

    def _by_cancelling(self, node: Mean, body: sp.Basic) -> sp.Basic:
        degree = Degree(node.variables, self.upper, self.given)
        inverted = [x.matrix for x in body.atoms(m.Inverse) if depends(x, node.variables)]
        divisors = [x for x in body.atoms(sp.Pow, m.LogDeterminant, sp.log) if depends(x, node.variables)]
        if not inverted or not all(self._is_regular(x, degree) for x in inverted) or body.has(Mean):
            raise BeyondMethod
        if not all(degree.is_integrable(x) or (x.is_Pow and x.exp.is_positive) for x in divisors):
            raise BeyondMethod
        held = {x: m.Identity(x.shape[0]) for x in body.atoms(m.Inverse)}
        if not depends(body.xreplace(held), node.variables):
            raise BeyondMethod
        shorter = cancelled(body)
        self.steps.append(Step("Cancel each inverse against its matrix.", (equal(body, shorter),)))
        return self._by_monomials(node, shorter)

    def _in_part(self, node: Mean, body: sp.Basic) -> sp.Basic:
        """Over some of the matrices, if the whole mean is known to exist (Fubini)."""
        if node.variables[1:] and Degree(node.variables, self.upper, self.given).is_integrable(body):
            for x in node.variables:
                with suppress(BeyondMethod):
                    inside = self._closed(Mean(body, sp.Tuple(x)))
                    return self(mean(inside, sp.Tuple(*(other for other in node.variables if other != x))))
        raise BeyondMethod

    def _on_a_subspace(self, node: Mean, body: sp.Basic) -> sp.Basic:
        for x in node.variables:
            with suppress(BeyondMethod):
                (smaller, z, b, step), start = on_a_subspace(body, x, node.variables), len(self.steps)
                if (has_rank := b.shape[0] >= b.shape[1]) == sp.false:
                    continue
                try:
                    found = self._closed(Mean(smaller, node.variables.xreplace({x: z})))
                except UndefinedError:
                    raise UndefinedError(
                        f"{text(node)} is not known to exist: what it inverts is too often nearly singular."
                    ) from None
                self.steps.insert(start, step)
                # The closed form may have lost the inverse of B.T @ B.
                self.conditions.append(has_rank)
                self.doubts[has_rank] = sp.true
                return found
        raise BeyondMethod

    def _by_moments(self, node: Expectation) -> sp.Expr:
        if (found := by_moments(node)) != node:
            self.steps.append(Step("Multiply out, and put in the moments.", (equal(node, found),)))
        return found

    def _refuse_a_wigner_inverse(self, node: Mean, body: sp.Basic) -> None:
        """An eigenvalue has a positive density at 0, so no power of the inverse has a mean."""
        inside = body.matrix if isinstance(body, m.Trace) else body
        factors = set(m.factors(m.unscaled(inside)[1])) if isinstance(inside, m.Matrix) else set()
        for x in node.variables:
            if isinstance(x, Wigner) and factors == {m.Inverse(x)}:
                raise UndefinedError(f"{text(node)} does not exist: {x.name} is too often nearly singular.")

    def _closed(self, node: Mean) -> sp.Basic:
        """Raises BeyondMethod if there is no closed form."""
        variables, start = node.variables, len(self.steps)
        if not all(
            isinstance(x, Gaussian | Wigner) and not depends(x.variance, variables) for x in variables
        ):
            raise BeyondMethod
        body = differentiated(node.body)
        self._refuse_a_wigner_inverse(node, body)
        methods = self._by_monomials, self._by_tensors, self._by_cancelling, self._in_part
        for method in (*methods, self._on_a_subspace):
            if body != node.body:
                self.steps.append(Step("Differentiate under the mean.", (equal(node.body, body),)))
            with suppress(BeyondMethod):
                return method(node, body)
            del self.steps[start:]
        raise BeyondMethod

    def _rule(self, node: sp.Basic) -> sp.Basic:
        if isinstance(node, m.Trace) and node.matrix.is_scalar:
            scalar, carrier = m.unscaled(self(node.matrix))
            return scalar * (m.Trace(carrier) if isinstance(carrier, Mean) else 1)
        parts = tuple(map(self, node.args))
        rebuilt = node if parts == node.args else node.func(*parts)
        if isinstance(rebuilt, Expectation):
            return self._by_moments(rebuilt)
        if isinstance(rebuilt, Mean):
            with suppress(BeyondMethod):
                found = self._closed(rebuilt)
                return found if isinstance(found, m.Matrix) else m.Identity(1) * found
        elif rebuilt is not node and isinstance(rebuilt, sp.Add | m.MatrixSum | m.MatrixProduct | m.Trace):
            return rebuilt if rebuilt.has(Mean) else collected(rebuilt, self._larger)
        return rebuilt

    def __call__(self, node: sp.Basic) -> sp.Basic:
        if node not in self._known:
            is_open = node.has(Mean) or any(x.has(m.Matrix) for x in node.atoms(Expectation))
            self._known[node] = self._rule(node) if is_open else node
        return self._known[node]


def averaged(formula: sp.Basic, given: Sequence[sp.Rel] = (), upper: Collection[sp.Symbol] = ()) -> Averaged:
    """Close the means in a scalar, a matrix or a Tuple, innermost first. A `diff` outside them stays.

    `given` holds relations between the sizes, or values such as Eq(n, 12), and serves to pick a case.
    A size that it sets to 1 is put in throughout, if a mean may then exist at more sizes.
    The symbols `upper` lie in the upper half-plane, which shows that a resolvent is bounded.
    Raises UndefinedError for a mean that exists at no sizes, and TooLargeError for one past the limits.
    """
    closing = _Closing(given, upper)
    try:
        closed, conditions = closing(formula), _strongest(closing.conditions)
    except _Undecided as undecided:
        rows, columns = undecided.args
    else:
        doubt = sp.Or(*(closing.doubts[c] for c in conditions if not follows(c, given)))
        ones = {x: sp.S.One for x in formula.atoms(m.Size) - {m.ANY} if follows(sp.Le(x, 1), given)}
        if doubt != sp.false and ones:
            found = averaged(formula.xreplace(ones), given, upper)
            step = Step("Put in the sizes that are 1.", tuple(equal(x, 1) for x in sp.ordered(ones)))
            return replace(found, steps=(step, *found.steps))
        doubt = sp.Or(*map(closing.doubts.get, conditions))
        return Averaged(closed, conditions, tuple(closing.steps), doubt=doubt)
    cases: list[Averaged] = []
    for case in (rows >= columns, columns > rows):
        found = averaged(formula, (*given, case), upper)
        cases += [replace(x, conditions=_strongest([case, *x.conditions])) for x in found.cases or [found]]
    return Averaged(formula, cases=tuple(cases), doubt=sp.Or(*(x.doubt for x in cases)))
