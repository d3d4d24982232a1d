"""Means over matrices in a limit of large sizes.

A closed form is exact, so its terms of lower order can be asked for. Any other mean has the limit of what it
averages, which says nothing of how that fluctuates.
"""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import sympy as sp

from resolvent.derive.calculus.matrices.gradients.chain_rule import with_stand_ins
from resolvent.derive.calculus.matrices.limits import Limits
from resolvent.derive.calculus.matrices.means.closing import Averaged, averaged
from resolvent.derive.calculus.matrices.means.integrability import Degree
from resolvent.derive.calculus.matrices.means.monomials import depends
from resolvent.derive.calculus.matrices.products import parts
from resolvent.derive.calculus.matrices.scaling import Growth, leading
from resolvent.derive.calculus.matrices.variation import differentiated
from resolvent.derive.calculus.matrices.vectors import holds_vectors
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import BeyondMethod, InputError
from resolvent.derive.language.matrix_operators import Mean
from resolvent.derive.language.model import Model
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.language.validity import Condition

_AT_FINITE_SIZES = "To sample it at given sizes, leave the sizes out of [sizes]."


class WithoutMeans(NamedTuple):
    """A formula with the same limit and no mean over a matrix. The conditions are on the proportions."""

    formula: sp.Expr
    conditions: tuple[Condition, ...]
    steps: tuple[Step, ...]


def _reference(model: Model) -> sp.Symbol:
    return min(model.sizes, key=lambda size: (model.sizes[size] != 1, str(size)))


def in_one_size(formula: sp.Expr, model: Model) -> sp.Expr:
    """With the sizes outside its traces as multiples of one, and what then cancels cancelled."""
    own = _reference(model)
    plain, functionals = with_stand_ins(formula)
    plain = plain.xreplace({size: own * share / model.sizes[own] for size, share in model.sizes.items()})

    def cancelled(node: sp.Basic) -> sp.Basic:
        if not node.args or not node.has(own, *functionals):
            return node
        rebuilt = node.func(*map(cancelled, node.args))
        return sp.factor(rebuilt) if node.is_Add else rebuilt

    return cancelled(plain).xreplace(functionals)


def _margin(condition: sp.Rel, model: Model) -> sp.Expr:
    """By how much, in the proportions, one size exceeds the other."""
    gap = (condition.gts - condition.lts).as_coeff_Add()[1]
    return sp.factor(gap.xreplace(dict(model.sizes)))


def _existence(condition: sp.Rel, model: Model, doubt: sp.Basic) -> Condition:
    exists = "is known to exist" if doubt == sp.true else "exists"
    breach = f"a mean {exists} only for {text(condition)}, which fails in these proportions"
    return Condition(_margin(condition, model), sp.Gt if isinstance(condition, sp.Gt) else sp.Ge, breach)


def _fails(condition: Condition, model: Model, given: Sequence[sp.Rel]) -> bool:
    """Whether it fails in all proportions, or in all that a domain or one given condition allows."""
    known = [*given, *(c for p in model.parameters for c in p.conditions)]
    for c in (c for c in known if isinstance(c, sp.Gt | sp.Ge | sp.Lt | sp.Le) and not c.has(m.Matrix)):
        gap = c.gts - c.lts
        if c.has(m.Size):
            if not all(gap.diff(x).is_number and x in model.sizes for x in gap.free_symbols):
                continue
            gap = _margin(c, model)
        is_strict = condition.relation is sp.Gt or (c.rel_op in ("<", ">") and not c.has(m.Size))
        both = sp.expand(condition.margin + gap)
        if both.is_nonpositive if is_strict else both.is_negative:
            return True
    return condition.decided() is False


def _is_linear(matrix: m.Matrix) -> bool:
    """Whether each term holds at most one mean of a matrix, and beside it nothing random."""
    if isinstance(matrix, Mean):
        return matrix.is_scalar or not any(_means_of_matrices(matrix.body))
    if not any(_means_of_matrices(matrix)):
        return True
    inside = [part for part in matrix.args if isinstance(part, m.Matrix)]
    if isinstance(matrix, m.MatrixProduct) and sum(map(m.is_random, inside)) > 1:
        return False
    is_kept = isinstance(matrix, m.MatrixProduct | m.MatrixSum | m.Scaled | m.Transposed)
    return is_kept and all(map(_is_linear, inside))


def _means_of_matrices(matrix: m.Matrix) -> Iterator[bool]:
    return (isinstance(part, Mean) for part in parts(matrix))


class _Dropping:
    """Takes E off the means that have no closed form."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.upper = [p.symbol for p in model.parameters if p.domain.kind == "upper"]
        self._domains = {p.symbol: p.domain for p in model.parameters}

    def _limits(self) -> Limits:
        return Limits(self.model.sizes, [], [], self.upper, domains=self._domains, model=self.model)

    def _check(self, node: Mean) -> None:
        random = {x for x in node.atoms(m.Named) if x.is_random}
        if left := sorted(x.name for x in random if depends(node, [x])):
            raise InputError(
                f"{text(node)} has no closed form and leaves {left[0]} random. No limit is derived for a "
                f"mean over only some of the matrices. Average over {left[0]} too, or write it with no E."
            )
        try:
            is_bounded = Degree(random, self.upper)(differentiated(node.body)) < math.inf
        except BeyondMethod:
            is_bounded = False
        if not is_bounded:
            raise InputError(
                f"{text(node)} has no closed form, and what it averages is not known to be bounded, so rare "
                "draws may decide its limit. For the limit of a typical draw, write it with no E."
            )

    def bare(self, node: sp.Basic, is_apart: bool = False) -> sp.Basic:
        """If `is_apart`, each mean has matrices of its own, so that nothing cancels between means."""
        if isinstance(node, m.Trace) and node.matrix.is_scalar:
            return self.bare(node.matrix, is_apart)
        if not isinstance(node, Mean):
            return node.func(*(self.bare(x, is_apart) for x in node.args)) if node.has(Mean) else node
        body, mark = self.bare(node.body, is_apart), sp.Dummy().dummy_index
        copies = {x: x.func(f"{x.name}#{mark}", *x.args[1:]) for x in node.variables if is_apart}
        return body.xreplace(copies)

    def _order(self, apart: sp.Expr, formula: sp.Expr) -> sp.Rational:
        """That of the largest term, whether or not it cancels."""
        names = {x: x.func(x.name.partition("#")[0], *x.args[1:]) for x in apart.atoms(m.Named)}
        limits = self._limits()

        def functional(node: m.Functional) -> Growth:
            return Growth(sp.Dummy(), limits.leading(node.xreplace(names)).order)

        order = leading(apart, self.model.sizes, functional).order
        inverted = sp.Tuple(
            *(x for node in formula.atoms(Mean) for x in node.atoms(m.Inverse, m.LogDeterminant))
        )
        if limits.dropped and self.bare(inverted).has(*limits.dropped):
            raise InputError(
                f"in {text(formula)}, an inverse under a mean is bounded only by a term of lower order in "
                "the size. For the limit of a typical draw, write it with no E."
            )
        return order

    def __call__(self, formula: sp.Expr) -> sp.Expr:
        for node in sp.ordered(formula.atoms(Mean)):
            self._check(node)
        for trace in sp.ordered(formula.atoms(m.Functional)):
            if any(_means_of_matrices(trace.matrix)) and not (
                isinstance(trace, m.Trace) and _is_linear(trace.matrix)
            ):
                raise InputError(
                    f"in {text(trace)}, the mean of a matrix has no closed form. Its limit is derived only "
                    "inside a trace that is linear in it and holds nothing else random."
                )
        apart, bare = self.bare(formula, is_apart=True), self.bare(formula)
        if self._order(apart, formula) > 0:
            raise InputError(
                f"{text(formula)} has terms that grow with the size, and a mean with no closed form, of "
                "which only the leading order is known. If they cancel, as in a variance, what is left "
                f"is not derived. Otherwise divide by a size. {_AT_FINITE_SIZES}"
            )
        if holds_vectors(apart):
            # This refuses a form that stays random, before it can cancel against its own mean.
            self._limits().leading(apart)
        plain, functionals = with_stand_ins(apart)
        if bare.count(m.Functional) < apart.count(m.Functional) and not plain.is_polynomial(*functionals):
            raise InputError(
                f"in {text(formula)}, means with no closed form cancel at leading order, and what they leave "
                f"is not derived. {_AT_FINITE_SIZES}"
            )
        return bare


def _one_case(stated: sp.Expr, closed: Averaged, model: Model, dropping: _Dropping) -> WithoutMeans:
    formula, steps = closed.formula, list(closed.steps)
    if closed.steps and (shorter := in_one_size(formula, model)) != formula:
        own = _reference(model)
        others = [size for size in model.sizes if size != own and stated.has(size)]
        sizes = (equal(size, own * model.sizes[size] / model.sizes[own]) for size in others)
        steps.append(Step("Take the sizes exactly in their proportions.", (*sizes, equal(stated, shorter))))
        formula = shorter
    if formula.has(Mean):
        reason = "A bounded, normalised trace concentrates, so its mean has the same limit as it has."
        try:
            formula = dropping(formula)
        except InputError as error:
            # The copies that keep the means apart go by the names of their matrices.
            error.args = (re.sub(r"#\d+", "", str(error)),)
            raise
        steps.append(Step(reason, (formula,)))
    elif (
        formula.has(m.Size)
        and not formula.has(m.Functional)
        and formula.is_rational_function(_reference(model))
    ):
        above, below = (sp.Poly(part, _reference(model)) for part in sp.fraction(sp.together(formula)))
        if above.degree() <= below.degree():
            formula = sp.factor(above.nth(below.degree()) / below.LC())
            steps.append(Step("Let the sizes grow.", (formula,)))
    conditions = tuple(_existence(c, model, closed.doubt) for c in closed.conditions)
    return WithoutMeans(formula, conditions, tuple(steps))


def without_means(formula: sp.Expr, model: Model, given: Sequence[sp.Rel] = ()) -> WithoutMeans:
    """Raises InputError if a mean exists in no proportions, or if more than its limit would be needed."""
    if not formula.has(Mean):
        return WithoutMeans(formula, (), ())
    if undeclared := sorted(map(str, formula.atoms(m.Size) - {m.ANY, *model.sizes})):
        raise InputError(
            f"the size {undeclared[0]} has no proportion, so no limit can be taken. Give it in [sizes]."
        )
    dropping = _Dropping(model)
    closed = averaged(formula, given, dropping.upper)
    cases = [_one_case(formula, case, model, dropping) for case in closed.cases or [closed]]
    possible = [case for case in cases if not any(_fails(c, model, given) for c in case.conditions)]
    if not possible:
        raise InputError(f"{next(c.breach for c in cases[0].conditions if _fails(c, model, given))}.")
    cases = [
        case._replace(conditions=tuple(c for c in case.conditions if not c.decided())) for case in possible
    ]
    if len(cases) == 1:
        return cases[0]
    pieces = [(case.formula, sp.And(*(c.relation(c.margin, 0) for c in case.conditions))) for case in cases]
    # Between the cases the sizes are equal, and only a mean of a bounded formula exists.
    is_bounded = any(all(c.relation is sp.Ge for c in case.conditions) for case in cases)
    breach = "a mean of a pseudoinverse does not exist, or is unbounded, where its two sizes are equal"
    edges = [] if is_bounded else [Condition(c.margin, sp.Ne, breach) for c in cases[0].conditions]
    steps = tuple(step for case in cases for step in case.steps)
    return WithoutMeans(sp.Piecewise(*pieces[:-1], (pieces[-1][0], True)), tuple(edges), steps)
