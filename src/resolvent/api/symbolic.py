"""Expectations and activations as SymPy expressions, for use from Python."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import sympy as sp

from resolvent.derive.calculus.expansion import expanded
from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.laws import Law, Normal, StandardNormal
from resolvent.derive.language.precision import exclusive
from resolvent.derive.language.validity import open_conditions
from resolvent.derive.language.vectors import Vector
from resolvent.reading import syntax
from resolvent.reading.expressions import CONSTANTS, scalar
from resolvent.reading.latex import declaring
from resolvent.reading.laws import read_law
from resolvent.reading.names import canonical
from resolvent.reading.objects import Constant, tree_of
from resolvent.reading.scope import Scope
from resolvent.reading.usage import vector_names


class Mean(Expectation):
    """An expectation in a user's hands: it has `doit`, and takes a plain symbol to be real."""

    @exclusive
    def doit(self, **_: object) -> sp.Expr:
        real = _as_real(self)
        return _for_the_user(reduce_expectations(expanded(_recast(self, Expectation).xreplace(real))), real)

    @exclusive
    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        real = _as_real(self)
        slope = expanded(_recast(self, Expectation).xreplace(real)).diff(real.get(symbol, symbol))
        return _for_the_user(slope, real)

    def _eval_subs(self, old: sp.Basic, new: sp.Basic) -> sp.Expr:
        return Mean(*super()._eval_subs(old, new).args)

    def _xreplace(self, rule: Mapping[Any, Any]) -> tuple[sp.Expr, bool]:
        value, changed = super()._xreplace(rule)
        return Mean(*value.args) if isinstance(value, Expectation) else value, changed


def _as_real(formula: sp.Expr) -> dict[sp.Symbol, sp.Symbol]:
    return {s: sp.Symbol(s.name, real=True) for s in formula.free_symbols if s == sp.Symbol(s.name)}


def _recast(formula: sp.Expr, kind: type[Expectation]) -> sp.Expr:
    return formula.replace(lambda node: isinstance(node, Expectation), lambda node: kind(*node.args))


def _for_the_user(formula: sp.Expr, real: Mapping[sp.Symbol, sp.Symbol]) -> sp.Expr:
    """The formula with the user's own symbols and means again."""
    return _recast(formula.xreplace({twin: symbol for symbol, twin in real.items()}), Mean)


def _read(tree: syntax.Node, symbols: Iterable[sp.Symbol]) -> sp.Expr:
    known = {canonical(symbol.name): symbol for symbol in symbols}
    names = (name for name in syntax.free_names(tree) if name not in (*CONSTANTS, "inf"))
    meant = sp.Tuple(*({name: sp.Symbol(name) for name in names} | known).values())
    real = _as_real(meant)
    vectors = {name: Vector(name) for name in vector_names(tree)}
    values = {name: real.get(s, s) for s in meant if (name := canonical(s.name)) not in vectors}
    value = scalar(
        tree, Scope(values, vectors=vectors, parameters=frozenset(values.values()), in_function=True)
    )
    return _for_the_user(value, real)


@exclusive
def expression(text: str, *symbols: sp.Symbol) -> sp.Expr:
    """A formula in the syntax of files. A name means the given symbol of that name, or else a plain one."""
    with declaring([symbol.name for symbol in symbols], ()):
        return _read(tree_of(text), symbols)


def _tree(value: object) -> syntax.Node:
    """Nested lists, arrays and matrices as lists. A SymPy entry keeps its own symbols."""
    if isinstance(value, sp.MatrixBase):
        value = list(value) if 1 in value.shape else value.tolist()
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | sp.Tuple):
        return syntax.List(syntax.Place(), tuple(map(_tree, value)))
    if isinstance(value, sp.Expr) and value.free_symbols:
        return Constant(syntax.Place(), value)
    return tree_of(value)


@exclusive
def E(
    f: sp.Expr | str,
    variables: sp.Symbol | Sequence[sp.Symbol],
    *,
    cov: object = None,
    mean: object = None,
    law: str | Law | None = None,
) -> Expectation:
    """The mean of `f` over standard normal `variables`, or over the law that the keywords state.

    Names in text stand for the symbols of those names in `f`. `.doit()` gives the closed form.
    """
    listed: list[sp.Symbol] = list(variables) if isinstance(variables, list | tuple) else [variables]
    if not listed or not all(isinstance(v, sp.Symbol) for v in listed) or len(set(listed)) < len(listed):
        raise InputError("The variables of E must be distinct SymPy symbols.")
    integrand = f if isinstance(f, sp.Expr) else expression(f, *listed)
    names = {variable.name: variable for variable in listed if not variable.is_Dummy}
    integrand = integrand.xreplace({s: names[s.name] for s in integrand.free_symbols if s.name in names})
    if not isinstance(law, Law):
        given = {"law": law, "cov": cov, "mean": mean}
        keywords = tuple((name, _tree(value)) for name, value in given.items() if value is not None)
        known = integrand.free_symbols - set(listed)
        return Mean(integrand, listed, read_law(keywords, len(listed), lambda t: _read(t, known)))
    if cov is not None or mean is not None:
        raise InputError("E is given law= as well as cov= or mean=. Give one or the other.")
    count = len(law.mean) if isinstance(law, Normal) else 1
    if count != len(listed) and not isinstance(law, StandardNormal):
        raise InputError(f"E is given {len(listed)} variables, but {law} is the law of {count}.")
    open_conditions(law)
    return Mean(integrand, listed, law)
