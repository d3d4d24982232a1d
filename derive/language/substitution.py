"""Exact values put into a formula, without the steps in which SymPy hangs or guesses."""

from collections.abc import Mapping

import sympy as sp

from resolvent.derive.language import records

# An exact power is not expanded past this size.
EXACT_BITS, FACTORED_BITS = 50_000, 600
FUNCTIONS = (sp.Function, sp.Max, sp.Min)
_WITH_POLES = (*records.having(lambda r: r.has_poles), *records.RECIPROCALS)


def settle(
    node: sp.Basic, exact: Mapping[sp.Symbol, sp.Expr], doubtful: list[sp.Basic] | None = None
) -> sp.Basic:
    """Substitute exact values, so that ties are decided. A pole anywhere makes the result nan.

    SymPy takes 0/u for 0 and u/u for 1, although u may be a 0 in disguise, such as log 6 - log 2 - log 3. So
    the result holds only if the parts that are added to `doubtful` are finite.
    """
    doubtful = [] if doubtful is None else doubtful
    if node.is_Atom:
        doubtful += [node] * (node.is_Symbol and node not in exact)
        return exact.get(node, node)
    if isinstance(node, sp.Piecewise):
        pieces = []
        for value, condition in node.args:
            if (truth := settle(condition, exact, doubtful)) not in (sp.nan, sp.false):
                pieces.append((settle(value, exact, doubtful), truth))
            if truth is sp.true:
                break
        return sp.Piecewise(*pieces) if pieces else sp.nan
    if hasattr(node, "exactly") and (value := node.exactly()) is not None:
        return settle(value, exact, doubtful)
    if not isinstance(node, (sp.Add, sp.Mul, sp.Pow, sp.logic.boolalg.Boolean, *FUNCTIONS)):
        # An expectation keeps its symbols, but no ball can stand for an infinite one.
        return node.xreplace({s: value for s, value in exact.items() if value.is_infinite})
    args = [settle(arg, exact, doubtful) for arg in node.args]
    if isinstance(node, sp.And | sp.Or) and node.zero in args:
        return node.zero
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
    can_fail = not (args[1].is_Rational and args[1] > 0) if node.is_Pow else isinstance(node, _WITH_POLES)
    if can_fail and sp.Tuple(*args).has(sp.Add, *FUNCTIONS) and not value.has(sp.oo, -sp.oo):
        doubtful.append(value)
    diverges = value.is_Atom and value.is_infinite and not any(a.has(sp.oo, -sp.oo) for a in args)
    return sp.nan if value is sp.zoo or diverges or isinstance(value, sp.AccumBounds) else value
