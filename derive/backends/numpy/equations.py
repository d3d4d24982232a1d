"""The functions of a generated module that state a system to its solvers."""

from collections.abc import Sequence
from copy import copy
from functools import lru_cache

import sympy as sp

from resolvent.derive.backends.numpy.layout import bracketed
from resolvent.derive.backends.numpy.root_source import RootSource
from resolvent.derive.backends.numpy.stable import newton_form, stable_form
from resolvent.derive.backends.systems.faces import Face, faces, iteration, jacobian_on
from resolvent.derive.backends.systems.searching import is_costly
from resolvent.derive.calculus.stationary import additive_terms
from resolvent.derive.kernel.stages import Assignment, System
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation

Linear = tuple[list[sp.Expr], list[list[sp.Expr]]]
# A mean that is 0 by symmetry comes out as rounding, and so does an unknown that it determines.
_NEAR_ZERO = sp.Rational(1, 2**50)


def _where(condition: sp.Basic, special: sp.Expr, general: sp.Expr) -> sp.Expr:
    return general if special == general else sp.Piecewise((special, condition), (general, True))


def overlaid(condition: sp.Basic, special: Linear, general: Linear) -> Linear:
    """The special values and slopes where the condition holds."""
    pairs = zip([special[0], *special[1]], [general[0], *general[1]], strict=True)
    values, *rows = ([_where(condition, a, b) for a, b in zip(*pair, strict=True)] for pair in pairs)
    return values, rows


def stable(values: Sequence[sp.Expr], rows: Sequence[Sequence[sp.Expr]]) -> Linear:
    return [*map(stable_form, values)], [[*map(stable_form, row)] for row in rows]


def _cancels_at_zero(system: System, face: Face) -> bool:
    """Whether the face is at 0, and the equation that holds on it has a mean of both signs."""
    means = system.residuals[face.residuals.index(0)].atoms(Expectation)
    return len(system.unknowns) > 1 and face.place == 0 and not all(mean.is_nonnegative for mean in means)


def on_faces(system: System, general: Linear, draws_in: bool = False) -> Linear:
    """The residuals and their Jacobian, in the forms that are exact on the faces.

    With `draws_in`, Newton's method takes an unknown that is 0 but for rounding to 0.
    """
    for face in reversed(faces(system)):
        x, (values, rows) = system.symbols[face.position], general
        condition = sp.Eq(x, face.place)
        if face.is_singular:
            values, rows = stable(face.residuals, jacobian_on(face, system))
        elif draws_in and (not face.inward or _cancels_at_zero(system, face)):
            own, values, rows = face.residuals.index(0), [*values], [*rows]
            values[own], rows[own] = x, [sp.Integer(int(y == x)) for y in system.symbols]
            condition = sp.Abs(x) < _NEAR_ZERO
        else:
            values = [exact if exact == 0 else r for exact, r in zip(face.residuals, values, strict=True)]
        general = overlaid(condition, (values, rows), general)
    return general


def as_written(system: System) -> Linear:
    return on_faces(system, stable([*system.residuals], system.jacobian))


def size_of_terms(formula: sp.Expr, unknowns: Sequence[sp.Symbol], is_absolute: bool = False) -> sp.Expr:
    """What rounding is relative to. If `is_absolute`, a logarithm or a mean near 0 still has an error."""

    def size(factor: sp.Expr) -> sp.Expr:
        is_cancelled = isinstance(factor, sp.log) or (
            isinstance(factor, Expectation) and not factor.is_nonnegative
        )
        return sp.Abs(factor, evaluate=False) + sp.Rational(int(is_cancelled), 32)

    terms = additive_terms(formula, unknowns)
    if is_absolute:
        return sp.Add(*(sp.Mul(*map(size, sp.Mul.make_args(term))) for term in terms))
    return sp.Add(*(sp.Abs(term, evaluate=False) for term in terms))


@lru_cache(maxsize=16)
def _for_newton(system: System) -> Linear:
    return stable(*newton_form(system))


def print_equations(system: System, source: RootSource) -> str:
    """Define `_equations<suffix>(*unknowns, *given)`, and return its name."""
    (*residuals,), jacobian = _for_newton(system)
    constants = []
    for i, residual in enumerate(residuals):
        # The terms without an unknown are summed first, so that they cannot swallow a small root.
        constant, rest = residual.as_independent(*system.symbols, as_Add=True)
        if constant.is_Add:
            constants.append(Assignment(sp.Dummy(f"constant{i + 1}"), constant))
        residuals[i] = rest + constants[-1].symbol if constant.is_Add else residual
    returns, doc = on_faces(system, (residuals, jacobian), draws_in=True), "The residuals and their Jacobian."
    printer = copy(source.printer) if system.uniqueness else source.printer
    # Every step to a positive root of random matrices is real, also in a model with complex values.
    printer.complex_valued &= not system.uniqueness
    arguments = [*system.symbols, *source.given]
    return source.define("_equations", arguments, returns, constants, doc=doc, printer=printer)


def print_intervals(system: System, source: RootSource) -> str:
    return source.define("_intervals", source.given, [[u.domain.low, u.domain.high] for u in system.unknowns])


def print_closed(system: System, source: RootSource) -> str:
    flags = [
        [str(closed and end.is_finite is not False) for end, _, closed in u.domain.ends]
        for u in system.unknowns
    ]
    source.lines += bracketed("closed = [", flags, "]")
    return "closed"


def print_start(system: System, source: RootSource) -> str:
    """The call that gives the starts."""
    starts = [sp.nan if unknown.start is None else unknown.start for unknown in system.unknowns]
    return f"{source.define('_start', source.given, starts)}(*{source.values})"


def print_given(system: System, source: RootSource) -> str:
    """Define the test of the conditions. Sides that differ only by rounding are equal."""
    tests = []
    for link in system.given:
        margin = stable_form(link.lhs - link.rhs if isinstance(link, sp.Eq | sp.Ne) else link.gts - link.lts)
        slack = size_of_terms(margin, system.symbols) / 2 ** (42 if is_costly(system) else 48)
        margin = sp.re(margin, evaluate=False) if source.printer.complex_valued else margin
        if isinstance(link, sp.Eq | sp.Ne):
            relation = sp.Le if isinstance(link, sp.Eq) else sp.Gt
            tests.append(relation(sp.Abs(margin, evaluate=False), slack, evaluate=False))
        elif isinstance(link, sp.Gt | sp.Lt):
            tests.append(sp.Gt(margin, slack, evaluate=False))
        else:
            tests.append(sp.Ge(margin, -slack, evaluate=False))
    doc = "Whether a root meets the conditions."
    return source.define("_given", [*system.symbols, *source.given], sp.And(*tests), doc=doc)


def print_map(system: System, source: RootSource) -> str:
    """Define the right sides, in the order of the unknowns, with their Jacobian."""
    if not (order := iteration(system)):
        raise InputError(
            "[system] select: the iteration needs one equation of the form unknown = formula for each "
            "unknown. Write the equations in the form that is to be iterated."
        )

    def slopes(rows: Sequence[Sequence[sp.Expr]]) -> list[list[sp.Expr]]:
        return [[int(j == k) - entry for j, entry in enumerate(rows[i])] for k, i in enumerate(order)]

    general = stable([system.equations[i].rhs for i in order], slopes(system.jacobian))
    for face in reversed(faces(system)):
        x = system.symbols[face.position]
        images = [
            y.xreplace({x: face.place}) - face.residuals[i]
            for y, i in zip(system.symbols, order, strict=True)
        ]
        if face.is_singular:
            special = stable(images, slopes(jacobian_on(face, system)))
        else:
            pairs = zip(order, images, general[0], strict=True)
            special = [exact if face.residuals[i] == 0 else value for i, exact, value in pairs], general[1]
        general = overlaid(sp.Eq(x, face.place), special, general)
    doc = "One step of the iteration, and its Jacobian."
    return source.define("_step", [*system.symbols, *source.given], general, doc=doc)
