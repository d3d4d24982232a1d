"""Taylor series in a small scale, for formulas whose leading orders cancel there."""

from collections.abc import Iterator
from itertools import combinations
from math import gcd
from typing import Any

import sympy as sp
from flint import arb, arb_mat

from resolvent.derive.backends.laurent import Expansion, NoSeriesError, T, series_precision
from resolvent.derive.backends.numpy.layout import bracketed
from resolvent.derive.backends.numpy.printer import Printer
from resolvent.derive.backends.numpy.source import Uses
from resolvent.derive.language.expectation import Expectation, outer_means


def _in_one_scale(node: sp.Expr) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """Each product of powers t of the symbols that the formula depends on alone, and the formula in t."""
    symbols = sorted(node.free_symbols, key=sp.default_sort_key)
    p = symbols[0]
    if len(symbols) == 1 and p.is_real:
        even = node.xreplace({p: -p}) == node
        for scale, value in [(abs(p) if even else p, T), (sp.sqrt(p), T**2)]:
            yield scale, node.xreplace({p: value})
        return
    if len(symbols) > 3 or not all(symbol.is_positive for symbol in symbols):
        return
    products = [*node.atoms(sp.Mul), *(a / b for s in node.atoms(sp.Add) for a, b in combinations(s.args, 2))]
    powers = [[product.as_powers_dict().get(s, sp.S.Zero) for s in symbols] for product in products]
    rows = [[sp.S(k) / row[0] for k in row] for row in powers if all(k and sp.S(k).is_Rational for k in row)]
    for row in sorted(set(map(tuple, rows)), key=lambda row: (-rows.count([*row]), row))[:2]:
        rest = sp.Mul(*(s**k for s, k in zip(symbols[1:], row[1:], strict=True)))
        formula = node.xreplace({p: T / rest})
        if formula.free_symbols != {T}:
            formula = formula.replace(lambda part: part.is_Add, sp.factor_terms)
        if formula.free_symbols == {T}:
            for k in (1, -1, 2, -2):
                yield (p * rest) ** sp.Rational(1, k), formula.xreplace({T: T**k})


def _pade(c: list[Any], n: int) -> tuple[list[Any], list[Any]]:
    """P and Q of degree n with P/Q = Σ cₖ·xᵏ to order 2n. It reaches further than a divergent series does."""
    matrix = arb_mat([[c[n + i - j] for j in range(n)] for i in range(n)])
    q = [arb(1), *matrix.solve(arb_mat([[-c[n + i + 1]] for i in range(n)])).entries()]
    p = [sum(q[j] * c[k - j] for j in range(k + 1)) for k in range(n + 1)]
    return p, q


def _series_call(node: sp.Expr, printer: Printer) -> sp.Expr | None:
    for scale, formula in _in_one_scale(node):
        expand = Expansion()
        try:
            series = expand(formula)
        except (NoSeriesError, ValueError, ZeroDivisionError):
            continue
        step = gcd(*(n for n, c in enumerate(series.terms) if not c.is_zero())) or 1
        terms = series.terms[::step]
        if not expand.cancels or len(terms) < 16:
            continue
        order = min(len(terms) // 2 - 1, 30)
        try:
            exact = [*_pade(terms, order), *_pade(terms, order - 3)]
        except ZeroDivisionError:  # the series is that of a rational function of lower degree
            exact = [terms, [arb(1)], terms[:-4], [arb(1)]]
        if all(c.is_zero() or 1e-300 < abs(float(c)) < 1e300 for part in exact for c in part):
            name = f"_near_zero_{len(printer.series) + 1}"
            pade = [[repr(float(c)).replace("e+", "e") for c in part] for part in exact]
            body, use = bracketed("pade = [", pade, "]"), Uses()
            body.append(
                f"    return {use('_series_or_direct')}(scale, {series.lowest}, {step}, pade, direct)"
            )
            printer.series.append(use.function(name, ["scale", "direct"], body))
            return sp.Function(name, real=True)(scale, node)
    return None


def with_series(expression: sp.Expr, printer: Printer) -> sp.Expr:
    """Back each largest part that depends on one scale, and cancels as that vanishes, with its series.

    Only a guarded module can tell which of the two forms is better at a point.
    """
    if not printer.guarded or printer.complex_valued:
        return expression
    found = {}
    with series_precision():
        walk = sp.preorder_traversal(expression, keys=True)
        for node in walk:
            wanted = (node.is_Add or isinstance(node, Expectation)) and node.free_symbols
            if wanted and node not in found and node.has(sp.Function):
                found[node] = _series_call(node, printer)
            if found.get(node) is not None or isinstance(node, Expectation):
                walk.skip()
    calls = {node: call for node, call in found.items() if call is not None}
    # Inside an integrand the direct form stays.
    return expression.xreplace({**{e: e for e in outer_means(expression)}, **calls})
