"""Calls of limit and O."""

from dataclasses import replace

import sympy as sp

from resolvent.derive.language.operators import BigO, Limit
from resolvent.reading import syntax
from resolvent.reading.scope import ScalarReader, Scope


def read_asymptotic(tree: syntax.Call, scope: Scope, scalar: ScalarReader) -> sp.Expr:
    usage = "Write limit(f, x, a), limit(f, x, a, side=1), O(x^2) or O(g, x, a)."
    parts = [scalar(p, replace(scope, admits_infinity=i == 2)) for i, p in enumerate(tree.operands)]
    if tree.name == "O" and len(parts) == 1 and len(parts[0].free_symbols) == 1:
        (x,) = parts[0].free_symbols
        base, power = parts[0].as_independent(x, as_Add=False)[1].as_base_exp()
        if power.is_number and power.is_real and base.diff(x) in (1, -1):
            parts += [x, x - base / base.diff(x) if power > 0 else sp.oo]
    if len(parts) != 3 or not parts[1].is_Symbol or parts[2].has(parts[1]):
        raise tree.place.error(f"{tree.name} needs an expression, a parameter and a point", usage)
    side = 0
    for key, value in tree.keywords:
        side = scalar(value, scope)
        if tree.name == "O" or key != "side" or side not in (1, -1):
            raise tree.place.error("only limit takes a named argument, side=1 or side=-1", usage)
    return BigO(*parts) if tree.name == "O" else Limit(parts[0], parts[1], parts[2], side)
