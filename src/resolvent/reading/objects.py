"""Python numbers and SymPy objects as syntax trees, so that they are read by the same rules as text."""

import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import partial

import sympy as sp
from mpmath import libmp, mp
from sympy.core.function import AppliedUndef

from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.laws import Law, Normal, StandardNormal
from resolvent.derive.language.model import Equation
from resolvent.derive.language.operators import Substitution, Total
from resolvent.derive.language.proximal import Envelope, Moreau, Prox, Proximal
from resolvent.derive.language.records import FUNCTIONS, NAMESAKES, RECIPROCALS
from resolvent.derive.language.sums import Integral, Lattice, Series
from resolvent.derive.language.vectors import Entry, Length, Vector
from resolvent.reading import growth, limits, syntax
from resolvent.reading.latex import read_latex
from resolvent.reading.names import canonical, quoted

_NOWHERE = syntax.Place()
_HEADS = {
    *FUNCTIONS.values(),
    *(sp.Piecewise, sp.functions.elementary.piecewise.ExprCondPair),
    *(sp.And, sp.Or, sp.Not, sp.Lt, sp.Le, sp.Gt, sp.Ge, sp.Eq, sp.Ne),
}


@dataclass(frozen=True)
class Constant(syntax.Node):
    value: sp.Basic


@dataclass(frozen=True)
class Applied(syntax.Branch):
    """A function that is already known, so that no declared name can stand in its way."""

    function: Callable[..., sp.Basic]


def tree_of(source: object) -> syntax.Node:
    """The tree of text, a number or a SymPy expression."""
    if isinstance(source, str):
        return syntax.parse(source, read_latex)
    if isinstance(source, Equation):
        return syntax.Comparison(_NOWHERE, (tree_of(source.lhs), tree_of(source.rhs)), ("=",))
    if isinstance(source, sp.Rel):
        sides = (tree_of(source.lhs), tree_of(source.rhs))
        return syntax.Comparison(_NOWHERE, sides, (source.rel_op.replace("==", "="),))
    if isinstance(source, sp.Expr):
        try:
            growth.extent(source)
        except RecursionError:
            raise InputError(f"the expression has more than {limits.EXPANDED_DEPTH} levels.") from None
        except InputError as error:
            raise InputError(f"found {error} in the expression.") from None
        return _from_sympy(source, {})
    if isinstance(source, bool) or not isinstance(source, numbers.Complex | Decimal):
        raise InputError(f"expected a number or an expression in quotes, not {kind_of(source)}.")
    if isinstance(source, numbers.Rational):
        return syntax.Number(_NOWHERE, Fraction(int(source.numerator), int(source.denominator)))
    if isinstance(source, mp.mpf) and mp.isnormal(source):
        return _of_mpmath(source._mpf_)
    if isinstance(source, numbers.Real | Decimal):
        # The shortest text that gives this float: 0.1 is one tenth.
        text = str(source).lower()
        if "nan" in text:
            raise InputError("nan is not a number.")
        return syntax.parse(text.replace("infinity", "inf"))
    imaginary = syntax.Product(_NOWHERE, (tree_of(source.imag), Constant(_NOWHERE, sp.I)), ("*",))
    return syntax.Sum(_NOWHERE, (tree_of(source.real), imaginary), ("+",))


def _of_mpmath(value: tuple[int, int, int, int]) -> syntax.Node:
    """A short decimal that rounds to it, or else its exact value. `str` would cut it at `mp.dps`."""
    *_, exponent, bits = value
    if abs(exponent + bits) < 1000 and bits <= 53:
        return syntax.parse(repr(libmp.to_float(value)))
    text = libmp.to_str(value, max(libmp.prec_to_dps(bits) - 5, 15))
    if len(text) <= limits.LITERAL_DIGITS and libmp.from_str(text, max(bits, 53), "n") == value:
        return syntax.parse(text)
    if libmp.prec_to_dps(max(bits, bits + exponent, -exponent)) >= limits.EXACT_DIGITS:
        raise InputError(f"found a number of more than {limits.EXACT_DIGITS:,} digits. Round it.")
    return syntax.Number(_NOWHERE, Fraction(*map(int, libmp.to_rational(value))))


def kind_of(value: object) -> str:
    if isinstance(value, bool | sp.logic.boolalg.BooleanAtom):
        return "true or false"
    if isinstance(value, numbers.Number):
        return "a number"
    kinds = {str: "text", list: "a list", dict: "a table", type(None): "None"}
    return kinds.get(type(value), f"a {type(value).__name__}")


def _from_sympy(node: sp.Basic, bound: Mapping[sp.Symbol, str]) -> syntax.Node:
    def trees(*parts: sp.Basic) -> tuple[syntax.Node, ...]:
        return tuple(_from_sympy(part, bound) for part in parts)

    if isinstance(node, sp.Symbol):
        return syntax.Name(_NOWHERE, bound.get(node, canonical(node.name)))
    if node.is_Float:
        is_double = node._prec == 53 and sp.Float(float(node)) == node
        return syntax.parse(repr(float(node)) if is_double else str(node))
    if node.is_infinite and node.is_Number:
        return syntax.parse("inf" if node > 0 else "-inf")
    if node.is_Rational or node in (sp.pi, sp.E, sp.I, sp.true, sp.false):
        return Constant(_NOWHERE, node)
    if node.func is sp.Tuple:
        return syntax.List(_NOWHERE, trees(*node.args))
    if node.is_Add:
        return syntax.Sum(_NOWHERE, trees(*node.args), ("+",) * (len(node.args) - 1))
    if node.is_Mul:
        return syntax.Product(_NOWHERE, trees(*node.args), ("*",) * (len(node.args) - 1))
    if node.is_Pow:
        return syntax.Operation(_NOWHERE, trees(*node.args), "power")
    if isinstance(node, Total):
        return syntax.Call(_NOWHERE, trees(*node.args), "diff")
    if isinstance(node, sp.Derivative):
        orders = [part for pair in node.variable_count for part in pair]
        return syntax.Call(_NOWHERE, trees(node.expr, *orders), "diff")
    if isinstance(node, AppliedUndef):
        return syntax.Call(_NOWHERE, trees(*node.args), canonical(node.name))
    if isinstance(node, Expectation) and isinstance(law := node.law, Lattice):
        (k,) = node.variables
        node = Series(sp.Lambda(k, node.integrand * law.weight(k)), law.low, law.high)
    if isinstance(node, Proximal):
        return Applied(_NOWHERE, trees(*node.args[1:]), partial(Proximal, node.penalty))
    if isinstance(node, Envelope):
        return _from_sympy(node.definition(), bound)
    if isinstance(node, Expectation):
        # No declared name has a #, so a namesake of the variable stays free.
        inner = {**bound, **{v: f"{v.name}#{len(bound) + i}" for i, v in enumerate(node.variables)}}
        variables = syntax.List(_NOWHERE, tuple(_from_sympy(v, inner) for v in node.variables))
        keywords: tuple[tuple[str, syntax.Node], ...] = ()
        if isinstance(node.law, Normal):
            keywords = tuple(zip(("mean", "cov"), trees(*node.law.args), strict=True))
        elif not isinstance(node.law, StandardNormal):
            keywords = (("law", _from_sympy(node.law, bound)),)
        return syntax.Call(_NOWHERE, (_from_sympy(node.integrand, inner), variables), "E", keywords)
    if isinstance(node, Law):
        return syntax.Call(
            _NOWHERE, trees(*(x.vector if isinstance(x, Length) else x for x in node.args)), node.keyword
        )
    if isinstance(node, Vector):
        return syntax.Name(_NOWHERE, node.name)
    if isinstance(node, Entry):
        return syntax.Indexed(_NOWHERE, trees(*node.args))
    if isinstance(node, Length | Substitution):
        return syntax.Call(_NOWHERE, trees(*node.args), "len" if isinstance(node, Length) else "subs")
    if isinstance(node, sp.Sum | sp.Integral) and len(node.limits[-1]) == 3:
        *earlier, (x, low, high) = node.limits
        body = node.func(node.function, *earlier) if earlier else node.function
        node = (Series if isinstance(node, sp.Sum) else Integral)(sp.Lambda(x, body), low, high)
    if isinstance(node, Series | Integral):
        inner = {**bound, node.variable: f"{node.variable.name}#{len(bound)}"}
        parts = (_from_sympy(x, inner) for x in (node.body, node.variable))
        return syntax.Call(
            _NOWHERE, (*parts, *trees(*node.args[1:])), "sum" if isinstance(node, Series) else "integral"
        )
    if isinstance(node, Prox | Moreau):
        body = _from_sympy(node.body, {**bound, node.variable: (name := f"x#{len(bound)}")})
        function = syntax.Pasted(_NOWHERE, (syntax.Name(_NOWHERE, "x"),), "f", (name,), body)
        return syntax.Call(_NOWHERE, (function, *trees(*node.args[1:])), type(node).__name__.lower())
    if node.func in RECIPROCALS:
        return _from_sympy(1 / RECIPROCALS[node.func](*node.args), bound)
    if node.func in _HEADS:
        return Applied(_NOWHERE, trees(*node.args), node.func)
    if (record := NAMESAKES.get(node.func)) and len(node.args) == record.arity[0]:
        return Applied(_NOWHERE, trees(*node.args), record.build)
    raise InputError(f"SymPy's {type(node).__name__} is not supported, in {quoted(str(node))}.")
