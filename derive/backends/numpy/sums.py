"""Means over whole numbers as source: their terms, their ends and the call."""

from collections.abc import Callable, Sequence

import sympy as sp

from resolvent.derive.backends.numpy.groups import with_products
from resolvent.derive.backends.numpy.integrals import critical_levels
from resolvent.derive.backends.numpy.layout import bracketed, function_source
from resolvent.derive.backends.numpy.names import LocalNames
from resolvent.derive.backends.numpy.source import Source, Uses
from resolvent.derive.backends.numpy.stable import with_stable_functions
from resolvent.derive.language import records
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.sums import Lattice
from resolvent.derive.language.vectors import Entry


def term_of(mean: Expectation, variable: sp.Symbol) -> sp.Expr:
    """The integrand times its weight, which as a rule cancels."""
    [k], law = mean.variables, mean.law
    assert isinstance(law, Lattice)
    parts = (part * law.weight(k) for part in sp.Add.make_args(mean.integrand))
    return with_stable_functions(unfold(sp.Add(*parts))).xreplace({k: variable})


def print_finite_sums(
    name: str, means: Sequence[Expectation], arguments: Sequence[sp.Symbol], define: Callable[..., Source]
) -> list[Source]:
    """`def name(*arguments)`, which lists the means over one Counting law."""
    names, use, k = LocalNames(), Uses(), sp.Dummy("k", real=True)
    values = [names[x] for x in arguments]
    call = [f"{name}_terms", f"{name}_ends({', '.join(values)})", values]
    body = bracketed(f"return {use('_finite_sums')}(", call, ")")
    return [
        define(f"{name}_terms", [k, *arguments], [with_products(term_of(mean, k)) for mean in means]),
        define(f"{name}_ends", arguments, [*means[0].law.support]),
        use.source(function_source(name, values, body, f"list[{use('Array')}]")),
    ]


def _slope(formula: sp.Expr, k: sp.Symbol) -> list[sp.Expr]:
    slope = formula.diff(k).replace(sp.DiracDelta, lambda *_: sp.S.Zero)
    return [] if slope.has(sp.Derivative, sp.nan, Expectation) else [slope]


def _levels(term: sp.Expr, k: sp.Symbol) -> tuple[list[sp.Expr], ...]:
    """The three lists of `_Series.levels` in runtime/sums.py."""
    kinks, steep, speeds = list[sp.Expr](), list[sp.Expr](), list[sp.Expr]()
    for level, is_steep in critical_levels(term, k):
        if not level.has(Expectation, sp.I):
            (steep if is_steep else kinks).extend(x for x in (level, *_slope(level, k)) if x.has(k))
    for node in (node for node in sp.preorder_traversal(term, keys=True) if node.has(k)):
        if isinstance(node, records.PERIODIC):
            speeds += _slope(node.args[0], k) or [sp.S.One]
        elif isinstance(node, sp.exp) and not node.exp.is_real:
            speeds += [sp.im(x) for x in _slope(node.exp, k)] or [sp.S.One]
        elif node.is_Pow and node.exp.has(k) and not node.base.is_nonnegative:
            speeds.append(sp.Piecewise((0, sp.Eq(abs(node.base), node.base)), (1, True)))
        elif isinstance(node, Entry | Lattice | sp.floor | sp.binomial):
            speeds.append(sp.S.One)
    # The variable of an inner mean stands at its lower end, or else at 1.
    inner = {x: mean.law.support[0] for mean in term.atoms(Expectation) for x in mean.variables}
    inner = {
        x: low if low.is_finite and low.free_symbols <= term.free_symbols else sp.S.One
        for x, low in inner.items()
    }
    return tuple([*dict.fromkeys(x.xreplace(inner) for x in found)] for found in (kinks, steep, speeds))


def print_series(
    name: str, mean: Expectation, arguments: Sequence[sp.Symbol], define: Callable[..., Source]
) -> list[Source]:
    """`def name(*arguments)`, for a mean over an Onward law."""
    # It is real, since the terms are also taken between the whole numbers.
    names, use, k = LocalNames(), Uses(), sp.Dummy("k", real=True)
    term = term_of(mean, k)
    values = [names[x] for x in arguments]
    series = f"{use('_Series')}({name}_term, {name}_levels)"
    body = bracketed(
        f"return {use('_infinite_sum')}(", [series, f"{name}_low({', '.join(values)})", values], ")"
    )
    return [
        define(f"{name}_term", [k, *arguments], term),
        define(f"{name}_levels", [k, *arguments], _levels(term, k)),
        define(f"{name}_low", arguments, mean.law.support[0]),
        use.function(name, values, body),
    ]
