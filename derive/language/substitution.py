"""Exact values put into a formula, without the steps in which SymPy hangs or guesses."""

from collections.abc import Mapping

import sympy as sp

# An exact power is not expanded past this size.
EXACT_BITS, FACTORED_BITS = 50_000, 600
FUNCTIONS = (sp.Function, sp.Max, sp.Min)


def settle(node: sp.Basic, exact: Mapping[sp.Symbol, sp.Expr]) -> sp.Basic:
    """Substitute exact values, so that ties are decided. A pole anywhere makes the result nan."""
    if node.is_Atom:
        return exact.get(node, node)
    if isinstance(node, sp.Piecewise):
        pieces = [(settle(value, exact), settle(condition, exact)) for value, condition in node.args]
        pieces = [piece for piece in pieces if piece[1] is not sp.nan]
        return sp.Piecewise(*pieces) if pieces else sp.nan
    if not isinstance(node, (sp.Add, sp.Mul, sp.Pow, sp.logic.boolalg.Boolean, *FUNCTIONS)):
        # An expectation keeps its symbols, but no ball can stand for an infinite one.
        return node.xreplace({s: value for s, value in exact.items() if value.is_infinite})
    args = [settle(arg, exact) for arg in node.args]
    if sp.nan in args:
        return sp.nan
    if node.is_Pow and args[1].is_Rational and args[0] not in (0, 1, -1):
        numbers = [abs(part) for n in args[0].atoms(sp.Rational) for part in (n.p, n.q)]
        if max(numbers, default=0).bit_length() * max(abs(args[1].p), args[1].q) > EXACT_BITS:
            return node
        # SymPy tries to factor what stands under a root.
        if not all(n.bit_length() < FACTORED_BITS or sp.integer_nthroot(n, args[1].q)[1] for n in numbers):
            return node
    # Signs of transcendental numbers are left to balls: SymPy guesses them, and hangs on exp(exp(exp(10))).
    nested = isinstance(node, FUNCTIONS) and any(a.has(sp.Function) for a in args)
    nested = nested and not any(a.is_Atom and a.is_infinite for a in args)
    try:
        value = node.func(*args, evaluate=False) if nested else node.func(*args)
    except (TypeError, ValueError):  # An order between values that are not real.
        return sp.nan
    except (MemoryError, OverflowError):  # SymPy tried to write out a tower of exponentials.
        return node
    if (value.is_Mul or value.is_Pow) and value.is_number and value.has(sp.I) and not value.has(sp.Function):
        value = value.expand() if all(abs(p.exp) <= 64 for p in value.atoms(sp.Pow)) else value
    diverges = value.is_Atom and value.is_infinite and not any(a.has(sp.oo, -sp.oo) for a in args)
    return sp.nan if value is sp.zoo or diverges or isinstance(value, sp.AccumBounds) else value
