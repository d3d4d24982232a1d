"""Means that share a law and their nodes, as one function that returns them all."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import sympy as sp

from resolvent.derive.backends.numpy.axes import AXES, Layout, NoGridError, line_of
from resolvent.derive.backends.numpy.expressions import grouped
from resolvent.derive.backends.numpy.integrals import depth_of, distance_from_odd, has_parity, moved_mass
from resolvent.derive.backends.numpy.layout import Item, bracketed, function_source
from resolvent.derive.backends.numpy.names import LocalNames
from resolvent.derive.backends.numpy.source import Source, Uses
from resolvent.derive.backends.numpy.stable import with_stable_functions
from resolvent.derive.backends.statements import Call, Shape
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import sigmoid, unfold
from resolvent.derive.language.laws import StandardNormal
from resolvent.derive.language.shared import held


def _stable(mean: Expectation) -> Expectation:
    return Expectation(with_stable_functions(unfold(mean.integrand)), mean.variables)


@lru_cache(maxsize=512)
def suits_a_grid(mean: Expectation) -> bool:
    """Whether it is a real mean over standard normals, in which a fixed rule can miss nothing unawares."""
    every = mean.atoms(Expectation)
    if not all(isinstance(x.law, StandardNormal) for x in every) or depth_of(mean) > len(AXES) or held(mean):
        return False
    if mean.has(sp.I) or any(moved_mass(x.integrand, z) for x in every for z in x.variables):
        return False
    try:
        Layout.of([_stable(mean)])
    except NoGridError:
        return False
    return True


def with_products(formula: sp.Basic) -> sp.Basic:
    """With products for small whole powers, which NumPy takes fifty times as long to raise."""

    def power(base: sp.Expr, n: int) -> sp.Expr:
        return (
            base**n
            if n < 3
            else grouped(power(base, n - 1)) * base
            if n % 2
            else grouped(power(base, n // 2)) ** 2
        )

    return formula.replace(
        lambda x: x.is_Pow and x.exp.is_Integer and 2 < abs(x.exp) <= 8,
        lambda x: power(x.base, abs(int(x.exp))) ** sp.sign(x.exp),
    )


def _with_short_rows(formula: sp.Basic, inner: Sequence[sp.Symbol]) -> sp.Basic:
    """A function of a + b·w by exponentials of the two terms, which take one axis of the grid each."""

    def split(node: sp.Basic) -> sp.Basic:
        line, w = line_of(node.args[0], AXES), inner[-1]
        if not line or not node.has(w) or not node.has(*AXES[: len(inner)]):
            return node
        b = line[len(inner) + 1] * w
        a = line[0] + sp.Add(*(slope * x for slope, x in zip(line[1:], AXES[: len(inner)], strict=False)))
        if isinstance(node, sp.tanh):
            return sp.Function("_tanh_of_sum", real=True)(a, b)
        if isinstance(node, sigmoid):
            return 1 / (1 + grouped(sp.exp(-a)) * grouped(sp.exp(-b)))
        return 2 / (grouped(sp.exp(a)) * grouped(sp.exp(b)) + grouped(sp.exp(-a)) * grouped(sp.exp(-b)))

    return (
        formula.replace(lambda node: isinstance(node, sp.tanh | sp.sech | sigmoid), split)
        if inner
        else formula
    )


def print_normal_means(
    name: str,
    means: Sequence[Expectation],
    sharp: int,
    arguments: Sequence[sp.Symbol],
    define: Callable[..., Source],
    adaptive: Sequence[sp.Expr],
) -> list[Source]:
    """`def name(*arguments)`, which lists the means. `adaptive` has the call that takes each by itself."""
    means = [*map(_stable, means)]
    layout, grid = Layout.of(means), sp.Dummy("grid")
    axes, symbols = (
        AXES[: layout.depth],
        {call: sp.Dummy(call.name, real=True) for call in layout.inner.values()},
    )

    def written(formula: sp.Basic) -> sp.Basic:
        return with_products(_with_short_rows(formula.xreplace(symbols), axes[1:]))

    statements = [
        Call((x,), "_nodes", [grid, str(k), layout.cuts[x]], Shape.SCALAR) for k, x in enumerate(axes)
    ]
    for (f, k), call in layout.inner.items():
        # A power of the variable goes into the weights, which are one short row.
        power = next((n for n in range(1, 9) if axes[k] ** n in sp.Mul.make_args(f)), 0)
        operands = [grid, str(k), written(f / axes[k] ** power), *[str(power)] * bool(power)]
        statements.append(Call((symbols[call],), "_over", operands, Shape.SCALAR))
    returns = tuple([*map(written, part)] for part in (layout.integrands, layout.steep, layout.poles))
    lines = [[rate * entry for entry in line[: len(axes) + 1]] for line, rate in layout.lines.items()]
    sources = [
        define(f"{name}_integrands", [grid, *arguments], returns, statements),
        define(f"{name}_lines", arguments, lines),
    ]
    fields: list[Item] = [f"{name}_integrands", f"{name}_lines"]
    fields += [f"known={[x not in layout.unknown for x in axes]}", f"sharp={sharp}"]
    if not layout.cuts[axes[0]] and all(has_parity(m.integrand, m.variables, 1) for m in means):
        fields.append("is_even=True")
    if odd := [k for k, m in enumerate(means[:sharp]) if _is_nearly_odd(m)]:
        fields.append(f"odd={odd}")
    if (degree := max(map(layout.degree, layout.integrands[:sharp]), default=0)) > 3:
        fields.append(f"degree={degree}")
    fields += ["has_kinks=True"] * any(layout.cuts.values())
    if 0 < sharp < len(means):
        sources.append(define(f"{name}_sharp", [grid, *arguments], (returns[0][:sharp], [], []), statements))
        fields.append(f"sharp_integrands={name}_sharp")
    names, use = LocalNames(), Uses()
    values = [names[x] for x in arguments]
    calls = [[use(call.name), *(names[x] for x in call.args)] for call in adaptive]
    body = [
        *bracketed(f"_f = {use('_Means')}(", fields, ")"),
        *bracketed(f"_adaptive: list[list[{use('Any')}]] = [", calls, "]"),
        *bracketed(f"return {use('_normal_means')}(", ["_f", values, "_adaptive"], ")"),
    ]
    return [*sources, use.source(function_source(name, values, body, f"list[{use('Array')}]"))]


def _is_nearly_odd(mean: Expectation) -> bool:
    if len(mean.variables) > 1:
        parts = [mean.integrand.as_independent(x, as_Add=False)[0] for x in mean.variables]
        return any(has_parity(f, mean.variables, -1) for f in (mean.integrand, *parts))
    return distance_from_odd(mean.integrand, mean.variables[0]) is not None
