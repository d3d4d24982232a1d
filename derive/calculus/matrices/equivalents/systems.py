"""The equations of a root, and its System."""

from collections.abc import Callable
from functools import cache

import sympy as sp

from resolvent.derive.calculus.matrices.equivalents.roots import Root
from resolvent.derive.calculus.matrices.equivalents.scalars import UNIT, Polynomial, Ratio, variables
from resolvent.derive.calculus.matrices.equivalents.writing import Writer
from resolvent.derive.calculus.matrices.roots import direction, without_offset
from resolvent.derive.calculus.matrices.self_consistency import OFFSET
from resolvent.derive.kernel.stages import RegulatorPath, System
from resolvent.derive.language.domains import NAMED_DOMAINS
from resolvent.derive.language.model import Equation, Unknown

UNIQUE = "monotonicity of the traces in one another"

Name = Callable[[int], sp.Expr]


def _nested(root: Root, writer: Writer, name: Name) -> Callable[[Ratio], sp.Expr]:
    """Writes a formula with those of the eliminated variables inside it."""
    scalars = root.raw.map.algebra.scalars

    def written(value: Ratio) -> sp.Expr:
        value = writer.with_multiples(value, only_sizes=True)
        is_given = all(scalars.variables[v].is_given for v in variables(value.top))
        if len(value.top) > 1 or len(value.bottom) == 1 or not is_given:
            return writer.written(value, inner)
        # As a paper has it: 1/(1 + a + b), with each term's scalars in that term.
        terms = (Ratio(UNIT.context().term(c, powers), value.top) for powers, c in value.bottom.terms())
        return 1 / sp.Add(*(writer.written(term, inner) for term in terms))

    @cache
    def inner(variable: int) -> sp.Expr:
        if variable not in root.reduced.values:
            return name(variable)
        is_own = variable in root.reduced.substituted and root.reduced.is_nested
        return written(root.raw.formulas[variable] if is_own else root.reduced.values[variable])

    return written


def _balanced(relation: Polynomial, writer: Writer, name: Name) -> Equation:
    """The terms of each sign on one side, the shorter on the left."""
    relation = writer.with_multiples(Ratio(relation), only_sizes=True).top
    gains = sum((UNIT.context().term(c, powers) for powers, c in relation.terms() if c > 0), 0 * UNIT)
    sides = sorted((Ratio(gains), Ratio(gains - relation)), key=writer.compact.length)
    return Equation(*(writer.written(side, name) for side in sides))


def equations(root: Root, writer: Writer, name: Name) -> list[Equation]:
    """Each as `unknown = formula`, or in a network with its divisors cleared, if that is shorter."""
    found = []
    for source, relation in root.reduced.relations.items():
        forms: list[Callable[[Name], Equation]] = []
        if source in root.reduced.unknowns:
            formula = root.raw.formulas[source]
            forms.append(lambda n, x=source, f=formula: Equation(n(x), _nested(root, writer, n)(f)))  # type: ignore[misc]
        if root.is_network:
            forms.append(lambda n, r=relation: _balanced(r, writer, n))  # type: ignore[misc]
        found.append(min(forms, key=lambda form: sp.count_ops(form(lambda v: sp.Symbol(f"x{v}"))))(name))
    return found


def _path(root: Root, writer: Writer, stated: list[Equation]) -> RegulatorPath:
    symbols = [writer.computed(v) for v in root.reduced.unknowns]
    regulator = sp.Dummy("regulator" + "_" * ("regulator" in writer.names.taken), nonnegative=True)
    offset = {OFFSET: sp.I * direction(root.shift) * regulator}
    limits = root.at_infinity()
    far = {
        x: writer.written(limits[v], writer.computed)
        for x, v in zip(symbols, root.reduced.unknowns, strict=True)
    }
    return RegulatorPath(
        regulator,
        tuple(equation.residual.xreplace(offset) for equation in stated),
        tuple(tuple(equation.residual.diff(x).xreplace(offset) for x in symbols) for equation in stated),
        tuple(equation.rhs.xreplace(far).xreplace(offset) for equation in stated),
        _resolvent(root, writer).xreplace(offset),
        root.shift,
        root.graph.inverted.text,
    )


def _resolvent(
    root: Root,
    writer: Writer,
) -> sp.Expr:
    own = root.raw.values.get((0, 0)) if len(root.graph.own) == 1 else None
    return _nested(root, writer, writer.computed)(own or root.resolvent(writer.proportion))


def system(root: Root, writer: Writer) -> System:
    """The unknowns must have been declared."""
    symbols = [writer.computed(v) for v in root.reduced.unknowns]
    stated = equations(root, writer, writer.computed)
    exact = tuple(Equation(*map(without_offset, equation)) for equation in stated)
    kind = "positive" if root.is_network else "real" if symbols[0].is_real else "complex"
    return System(
        tuple(Unknown(x, NAMED_DOMAINS[kind]) for x in symbols),
        exact,
        tuple(tuple(equation.residual.diff(x) for x in symbols) for equation in exact),
        regulated=None if root.is_network else _path(root, writer, stated),
        uniqueness=UNIQUE * root.is_network,
        subject=root.graph.inverted.text,
    )
