"""Each exact output with its derivatives and means carried out, in its shortest form."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import NamedTuple

import sympy as sp

from resolvent.derive.calculus.derivation import bind_functions
from resolvent.derive.calculus.matrices.derivative_steps import with_steps
from resolvent.derive.calculus.matrices.gradients import conditions as gradients
from resolvent.derive.calculus.matrices.means.closing import averaged, follows
from resolvent.derive.calculus.matrices.means.existence import variance_conditions
from resolvent.derive.calculus.matrices.means.integrability import Degree
from resolvent.derive.calculus.matrices.means.monomials import TooLargeError
from resolvent.derive.calculus.matrices.means.writing import with_positive_factors
from resolvent.derive.calculus.matrices.ranks import needed_sizes
from resolvent.derive.calculus.matrices.shortest import shortest
from resolvent.derive.calculus.matrices.variation import DIFFS
from resolvent.derive.calculus.substitutions import rewritten
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import BeyondMethod, InputError, NoRuleError, UndefinedError
from resolvent.derive.language.matrix_operators import Derivative, Mean, free_matrices
from resolvent.derive.language.model import Model, Parameter, Point
from resolvent.derive.language.operators import BigO, Limit, Substitution
from resolvent.derive.language.points import describe, meets
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.language.sums import Series
from resolvent.derive.language.time_limit import time_limit
from resolvent.derive.proofs.matrix_values import MAX_TERMS
from resolvent.reading.given_matrices import Given
from resolvent.reading.names import located


class Case(NamedTuple):
    """The output is this formula where the sizes meet the conditions."""

    formula: sp.Basic
    conditions: tuple[sp.Rel, ...]

    @property
    def on_sizes(self) -> list[sp.Rel]:
        """Those between whole numbers. Any other is on a variance, and all the cases share it."""
        whole = (x for x in self.conditions if x.free_symbols == x.atoms(m.Size))
        return [x for x in whole if (x.lhs - x.rhs).is_polynomial()]


@dataclass(frozen=True)
class Closed:
    """Outside its cases it does not exist. `obstacle` says why a mean in it was not closed."""

    name: str
    stated: sp.Basic
    cases: tuple[Case, ...]
    steps: tuple[Step, ...]
    obstacle: str = ""
    # Where it may exist outside its cases after all.
    doubt: sp.Basic = sp.false

    @property
    def formulas(self) -> sp.Tuple:
        return sp.Tuple(*(case.formula for case in self.cases))

    @property
    def conditions(self) -> sp.Tuple:
        return sp.Tuple(*(x for case in self.cases for x in case.conditions))

    @property
    def is_sampled(self) -> bool:
        return bool(self.formulas.has(Mean))

    @property
    def is_scalar(self) -> bool:
        """Whether no matrix is left in it."""
        return not self.formulas.has(m.Matrix)

    @property
    def where(self) -> str:
        return " or ".join(" and ".join(map(text, case.conditions)) for case in self.cases)

    def case_at(self, point: Point) -> Case:
        """A size that has no value is taken to meet the conditions."""
        for case in self.cases:
            values = {x: point[x.name] for x in sp.Tuple(*case.conditions).free_symbols if x.name in point}
            if all(meets(x, values) for x in case.conditions if x.free_symbols <= values.keys()):
                return case
        raise self.absence(point)

    def absence(self, point: Point) -> UndefinedError:
        sizes = {name: x for name, x in point.items() if name in map(str, self.conditions.free_symbols)}
        if not self.stated.has(Mean) and needed_sizes(sp.Tuple(self.stated, *self.formulas), ()):
            return UndefinedError(
                f"{self.name} has no formula at {describe(sizes)}: a matrix that it inverts is singular "
                f"unless {self.where}."
            )
        doubt = self.doubt.xreplace({x: point[x.name] for x in self.doubt.free_symbols if x.name in point})
        absent, needs = ("does not", "mean") if doubt == sp.false else ("is not known to", "closed form")
        return UndefinedError(
            f"{self.name} {absent} exist at {describe(sizes)}: its {needs} needs {self.where}."
        )

    @property
    def conventions(self) -> list[str]:
        return [*map(gradients.convention, gradients.symmetric_variables(self.stated))]

    @property
    def caveats(self) -> list[str]:
        """Where its derivatives hold."""
        where = [need.words for need in gradients.needs(self.stated)]
        where += [f"{text(shortest(kink))} is not 0" for kink in gradients.scalar_kinks(self.stated)]
        return [f"{self.name} holds where {' and '.join(where)}."] * bool(where and not self.is_sampled)


def written_out(formula: sp.Basic, point: Point) -> sp.Basic:
    """With each short sum of scalars term by term, if a matrix in it moves with the index."""

    def terms(series: Series) -> sp.Basic:
        low, high = (
            end.xreplace({x: point.get(x.name, x) for x in end.free_symbols}) for end in series.args[-2:]
        )
        moves = any(x.has(series.variable) for x in series.body.atoms(m.Functional))
        if not (moves and low.is_Integer and high.is_Integer and high - low < MAX_TERMS):
            return series
        body = (series.body.xreplace({series.variable: sp.S(k)}) for k in range(low, high + 1))
        return sp.Add(*(written_out(term, point) for term in body))

    return formula.replace(lambda node: isinstance(node, Series), terms)


def _is_negative(conditions: Sequence[sp.Rel], x: sp.Expr) -> bool:
    return bool(x.is_integer) and follows(x <= 0, conditions)


def _for_inverses(formula: sp.Basic, known: Sequence[sp.Rel]) -> Iterator[sp.Rel]:
    """The conditions on the sizes without which a matrix that it inverts is singular."""
    for excess in (x.lhs for x in needed_sizes(formula, known)):
        if excess.is_negative:
            raise UndefinedError("a matrix that it inverts is singular, whatever its entries.")
        excess = sp.expand(sp.Mul(*(x for x in sp.Mul.make_args(sp.factor(excess)) if not x.is_positive)))
        more = sp.Add(*(x for x in sp.Add.make_args(excess) if not x.could_extract_minus_sign()))
        if (relation := more >= more - excess) != sp.true:
            yield relation.reversed if more.is_number else relation


@lru_cache(maxsize=256)
def _closed(name: str, stated: sp.Basic, given: tuple[sp.Rel, ...], *cancelled: sp.Expr) -> Closed:
    variances = tuple(x for x in variance_conditions(sp.Tuple(stated, *cancelled)) if not x.has(m.Matrix))
    try:
        mean = averaged(written_out(sp.Tuple(stated, *cancelled), {}), given)
    except TooLargeError as error:
        if cancelled:
            raise
        return Closed(name, stated, (Case(stated, variances),), (), str(error))
    cases, steps = [], list[Step]()
    for case in mean.cases or [mean]:
        steps += case.steps
        formula, *left = case.formula
        for x in (x for x in left if x.has(Mean) and not Degree((), given=given).is_integrable(x)):
            raise InputError(f"{text(min(x.atoms(Mean), key=str))} cancels, but is not known to exist.")
        if formula.has(m.Matrix) and not formula.has(Mean):
            formula, more = with_steps(formula) if formula.has(*DIFFS) else (formula, [])
            formula, steps = shortest(formula), steps + more
        if where := " and ".join(map(text, case.conditions)):
            formula = with_positive_factors(formula, partial(_is_negative, case.conditions))
            steps.append(Step(f"So for {where}:", (equal(name, formula),)))
        # A mean has its own conditions for what is under it.
        needed = _for_inverses(sp.Tuple(*(x for x in (stated, formula) if not x.has(Mean))), case.conditions)
        cases.append(Case(formula, tuple(dict.fromkeys((*case.conditions, *needed, *variances)))))
    return Closed(name, stated, tuple(cases), tuple(steps), doubt=mean.doubt)


def _refuse_moved_sizes(closed: Closed) -> None:
    for node in closed.stated.atoms(Substitution, Limit, BigO):
        if node.args[1] in closed.conditions.free_symbols and not isinstance(node, Limit):
            raise InputError(
                f"it needs {closed.where}, which subs and O cannot follow. Give {node.args[1]} a value."
            )
        if not closed.is_scalar:
            raise InputError("subs, limit and O take no exact expression in which a matrix is left.")


def _refuse_unvalued(closed: Closed, given: Given) -> None:
    """A random matrix in a bare formula is more likely a slip than a symbol."""
    if closed.stated.has(Mean, Derivative):
        return
    for x in sp.ordered(x for x in free_matrices(closed.formulas) if x.is_random):
        if x.name not in given.matrices:
            sizes = " and ".join(map(str, sp.ordered(sp.Tuple(*x.shape).free_symbols))) or "its sizes"
            raise InputError(
                f"{x.name} is random, and stands under no mean. For the mean at finite sizes, write "
                f"E(..., {x.name}). For the limit of large sizes, declare {sizes} in [sizes]. "
                f"Or give one draw, as {x.name}=@FILE."
            )


def bound(given: Given) -> Model:
    """The model with the values of its functions and vectors."""
    model, functions = given.model, given.sweep.functions
    for name in model.vectors.keys() - functions.keys():
        raise InputError(f"{model.origin}: no value for {name}. Add {name}=...")
    return bind_functions(model, functions) if model.functions or model.vectors else model


def closed_outputs(
    model: Model, given: Given, timeout: float | None, ones: Collection[str] = ()
) -> dict[str, Closed]:
    """The forms need only hold where the sizes named in `ones` are 1."""
    found = {}
    relations = (x for p in model.parameters for x in p.conditions if x.is_Relational)
    on_sizes = tuple(x for x in relations if x.free_symbols == x.atoms(m.Size))
    on_sizes += tuple(sp.Eq(m.Size(name), 1) for name in ones)
    for name in model.exact_outputs:
        with time_limit(timeout, f"Deriving {name}"), located(f"{model.origin}, [outputs] {name}"):
            try:
                found[name] = closed = _closed(
                    name, model.outputs[name], on_sizes, *model.cancelled_means(name)
                )
            except NoRuleError:
                raise
            except BeyondMethod:
                raise InputError("there is no rule for one of its derivatives.") from None
            if not closed.is_scalar and (unknowns := closed.formulas.free_symbols & model.determined):
                raise InputError(
                    f"an exact matrix expression cannot hold {min(map(str, unknowns))}, which is solved for. "
                    "Make it a parameter."
                )
            _refuse_moved_sizes(closed)
            _refuse_unvalued(closed, given)
    return found


def as_scalar(closed: Closed) -> sp.Expr:
    """One formula for all its cases."""
    if not closed.cases[1:]:
        return closed.cases[0].formula
    return sp.Piecewise(*((case.formula, sp.And(*case.conditions)) for case in closed.cases))


def scalar_model(model: Model, outputs: Mapping[str, sp.Expr], parameters: Sequence[Parameter]) -> Model:
    """An ordinary model with these outputs, in which a size is an integer like any other."""
    plain = {
        p.symbol: sp.Symbol(p.name, integer=True, positive=True)
        for p in model.parameters
        if isinstance(p.symbol, m.Size)
    }
    kept = {p.symbol for p in parameters}

    def ordinary(p: Parameter) -> Parameter:
        domain = replace(p.domain, low=p.domain.low.xreplace(plain), high=p.domain.high.xreplace(plain))
        links = (x for x in p.given if x.free_symbols <= kept)
        given = tuple(x.func(*(side.xreplace(plain) for side in x.args), evaluate=False) for x in links)
        default = (
            p.default.xreplace(plain) if p.default is not None and p.default.free_symbols <= kept else None
        )
        return Parameter(plain.get(p.symbol, p.symbol), domain, default, given)

    bare = replace(
        model,
        outputs=outputs,
        parameters=tuple(map(ordinary, parameters)),
        claims=(),
        matrices={name: x for name, x in model.matrices.items() if not model.is_exact(x)},
        definitions={
            n: x for n, x in model.definitions.items() if not (model.is_exact(x) and x.has(m.Matrix))
        },
        sizes={size: share.xreplace(plain) for size, share in model.sizes.items()},
    )
    return rewritten(bare, lambda formula: formula.xreplace(plain))
