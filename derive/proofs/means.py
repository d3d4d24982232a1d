"""Proofs that two formulas in means over random matrices are equal, where the means have no closed form.

The difference of the sides is the mean of one formula. It is 0 if that formula is a combination, with fixed
coefficients, of formulas whose means vanish by Stein's identity.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice

import sympy as sp

from resolvent.derive.calculus.matrices.means.closing import collected
from resolvent.derive.calculus.matrices.means.integrability import Degree
from resolvent.derive.calculus.matrices.means.monomials import TooLargeError, depends
from resolvent.derive.calculus.matrices.means.pointwise import reduced
from resolvent.derive.calculus.matrices.means.stein import Relation, Terms
from resolvent.derive.calculus.matrices.variation import differentiated
from resolvent.derive.language import matrices as m
from resolvent.derive.language import tensors
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.matrix_kinds import Arbitrary
from resolvent.derive.language.matrix_operators import Mean, mean
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.proofs.matrix_identities import deduce

MAX_RELATIONS = 60

_ADDITIVE = (sp.Add, sp.Tuple, m.MatrixSum, m.Stack, m.Trace, m.Transposed)
_MULTILINEAR = (sp.Mul, m.MatrixProduct, m.Scaled, *tensors.TENSORS)


def _is_scalar_mean(node: sp.Basic) -> bool:
    return isinstance(node, m.Trace) and node.matrix.is_scalar


def _flat(node: Mean) -> Mean:
    """E(E(f, X), Y) is E(f, [X, Y]), if that exists."""
    inner = node.body.matrix if _is_scalar_mean(node.body) else node.body
    if not isinstance(inner, Mean):
        return node
    return Mean(inner.body, sp.Tuple(*sp.ordered({*inner.variables, *node.variables})))


def _lifted(node: sp.Basic) -> sp.Basic:
    """A formula whose mean is this one. Of a product of means, all but one stay."""
    if isinstance(node, Mean) or _is_scalar_mean(node):
        return (node if isinstance(node, Mean) else node.matrix).body
    places = [i for i, part in enumerate(node.args) if part.has(Mean)]
    if isinstance(node, sp.Pow) and places == [0] and node.exp.is_Integer and node.exp > 0:
        return _lifted(node.base) * node.base ** (node.exp - 1)
    if not places or not isinstance(node, _ADDITIVE + _MULTILINEAR):
        return node
    for place in [None] if isinstance(node, _ADDITIVE) else places:
        parts = tuple(_lifted(x) if place in (None, i) else x for i, x in enumerate(node.args))
        if parts != node.args:
            return node.func(*parts)
    return node


def _random_parts(node: sp.Basic, variables: Collection[sp.Basic]) -> Iterator[sp.Basic]:
    """What a scalar is a rational function of, other than fixed scalars."""
    if node.is_Add or node.is_Mul or (node.is_Pow and node.exp.is_Integer):
        for part in node.args:
            yield from _random_parts(part, variables)
    elif depends(node, variables):
        yield node


def _weights(
    target: sp.Basic, relations: Sequence[Relation], variables: Collection[sp.Basic], searches: bool
) -> list[sp.Expr]:
    """Fixed scalars that combine the relations into the target. This only guesses: `deduce` decides."""
    goal, *forms = reduced([target, *(lhs - rhs for lhs, rhs in relations)], searches)
    if not goal:
        return [sp.S.Zero] * len(forms)
    if not forms:
        raise BeyondMethod
    every = sp.Tuple(*(c for form in (goal, *forms) for c in form.values()))
    random = {x: sp.Dummy() for c in every for x in _random_parts(c, variables)}
    fixed = {x: sp.Dummy() for x in every.xreplace(random).atoms(m.Functional, sp.Function)}
    unknowns, equations = [sp.Dummy() for _ in forms], []
    for word in dict.fromkeys(word for form in (goal, *forms) for word in form):
        gap = sp.Add(
            *(w * form.get(word, 0) for w, form in zip((-1, *unknowns), (goal, *forms), strict=True))
        )
        above = sp.together(gap.xreplace(random).xreplace(fixed)).as_numer_denom()[0]
        equations += sp.Poly(above, sp.Dummy(), *random.values()).coeffs()
    for solution in sp.linsolve(equations, unknowns):
        values = dict.fromkeys(unknowns, sp.S.Zero) | {symbol: x for x, symbol in fixed.items()}
        return [sp.factor(w.xreplace(values)) for w in solution]
    raise BeyondMethod


class _Difference:
    """The difference of the sides as the mean of `body`, in which a letter stands for each other mean."""

    def __init__(self, sides: sp.Tuple, degree: Degree) -> None:
        self.degree, self.variables = degree, sp.Tuple(*sp.ordered(degree.variables))
        self.difference = sides[0] - sides[1]
        lifted = _lifted(self.difference)
        self.letters = {
            x: Arbitrary(f"#mean{k}", *x.shape) for k, x in enumerate(sp.ordered(lifted.atoms(Mean)))
        }
        self.means = {letter: x for x, letter in self.letters.items()}
        self.body = lifted.xreplace(self.letters)
        self.terms = Terms(self.body, degree, self.means)

    def _of_means(self) -> Iterator[Relation]:
        """In a term that is not random, a mean can give way to its body."""
        terms, alphabet = self.terms, self.terms.alphabet
        for monomial, c in terms.terms:
            fixed = terms.spelt(monomial, c)
            for k, i, letter in () if depends(fixed, self.variables) else terms.places(monomial):
                matrix = alphabet.matrices[letter]
                if not (x := self.means.get(matrix.matrix if isinstance(matrix, m.Transposed) else matrix)):
                    continue
                body = x.body.xreplace(self.letters)
                if x.is_scalar:
                    yield Relation(fixed * (body / m.Trace(self.letters[x])), fixed)
                else:
                    opened = (alphabet.letter(matrix.xreplace({self.letters[x]: body})),)
                    yield Relation(terms.spelt(terms.replaced(monomial, k, i, opened), c), fixed)

    def _may_divide(self, weight: sp.Expr) -> bool:
        stated = [x.base for x in self.difference.atoms(sp.Pow) if x.exp.is_negative]
        divisors = (x.as_base_exp()[0] for x in sp.Mul.make_args(sp.denom(weight)))
        return all(self.degree.is_nonzero(x) or x in stated or -x in stated for x in divisors)

    def _shown(self, step: Step) -> Step:
        return Step(step.reason, tuple(_restored(x, self.means) for x in step.formulas))

    def _by(self, own: Sequence[Relation], steins: Sequence[Relation], searches: bool) -> list[Step]:
        relations = [*own, *steins]
        weights = _weights(self.body, relations, self.degree.variables, searches)
        used = {relation: w for relation, w in zip(relations, weights, strict=True) if w != 0}
        if any(depends(w, self.variables) or not self._may_divide(w) for w in used.values()):
            raise BeyondMethod
        parts = [(lhs - rhs) * w for (lhs, rhs), w in used.items()]
        is_matrix = isinstance(self.body, m.Matrix)
        combination = (m.total(parts) if parts else m.Zero(*self.body.shape)) if is_matrix else sp.Add(*parts)
        if not (proof := deduce(self.body, combination)) or proof.real_part_only:
            raise BeyondMethod

        def stated(chosen: Sequence[Relation]) -> tuple[sp.Eq, ...]:
            return tuple(equal(*(mean(x, self.variables) for x in r)) for r in chosen if r in used)

        steps = [
            Step(
                "Each mean exists, since every inverse under it is bounded and the rest grows slowly enough. "
                "By linearity, the difference of the sides is one mean.",
                (equal(self.difference, mean(self.body, self.variables)),),
            ),
            Step("A mean is not random, so:", stated(own)),
            Step(
                "Stein's identity: under a mean, a Gaussian factor can be traded for its covariance times "
                "the derivative of the other factors.",
                stated(steins),
            ),
            Step(
                "What stands under the first mean is a combination of these, for all matrices:"
                if used
                else "What stands under it is 0 for all matrices:",
                (equal(self.body, combination),),
            ),
        ]
        return [self._shown(step) for step in (*(step for step in steps if step.formulas), *proof.steps)]

    def steps(self) -> list[Step]:
        own = list(dict.fromkeys(self._of_means()))
        steins: dict[Relation, None] = {}
        for more in (None, self.terms.plain(), self.terms.hidden()):
            count = len(steins)
            steins |= dict.fromkeys(islice(more or (), MAX_RELATIONS))
            for searches in (False, True) if more is None or len(steins) > count else ():
                with suppress(BeyondMethod):
                    return self._by(own, list(steins), searches)
        raise BeyondMethod


def _restored(formula: sp.Basic, means: dict[sp.Basic, sp.Basic]) -> sp.Basic:
    if isinstance(formula, sp.Eq):
        return equal(formula.lhs.xreplace(means), formula.rhs.xreplace(means))
    return formula.xreplace(means)


def _by_collecting(sides: sp.Tuple) -> list[Step] | None:
    """For the closed form of a mean, which may hold more traces than `deduce` takes."""
    gap = collected(sides[0] - sides[1], opens=True)
    reason = "Multiplied out, with each trace in one spelling, the two sides have the same terms."
    return [Step(reason)] if gap == 0 or isinstance(gap, m.Zero) else None


def prove_means(
    lhs: sp.Basic, rhs: sp.Basic, upper: Collection[sp.Symbol] = (), given: Sequence[sp.Rel] = ()
) -> list[Step] | None:
    """The steps that show lhs = rhs at all sizes, or None. Give it the sides that `averaged` leaves.

    The symbols `upper` lie in the upper half-plane, and `given` may give the sign of others. A proof also
    shows that each mean in the sides exists.
    """
    stated = m.comparable(lhs, rhs)
    with suppress(BeyondMethod, TooLargeError):
        if not stated.has(Mean):
            return _by_collecting(stated)
        # The means as written must exist, and so must those of the derivatives that are passed under them.
        written = sp.Tuple(*(differentiated(x) for x in stated.atoms(Mean)))
        sides = differentiated(stated).replace(lambda x: isinstance(x, Mean), _flat)
        variables = {x for node in sides.atoms(Mean) for x in node.variables}
        degree = Degree(variables, upper, given)
        if any(depends(x, variables) for x in (sides, *sides.atoms(Mean))):
            return None
        if degree.is_integrable(sp.Tuple(*written, *sides.atoms(Mean))):
            reason = "Differentiate, and join nested means."
            return [Step(reason, (equal(*sides),))] * (sides != stated) + _Difference(sides, degree).steps()
    return None
