"""Which cancellations a search can be trusted with.

The accuracy rule excuses a sum that cancels, except where its slopes vanish too. In one or two parameters a
search finds such points. In more they can lie where four numbers are nearly equal, as for a covariance.
"""

from collections import Counter
from collections.abc import Mapping

import sympy as sp

_SEARCHED = 2


def _occurrences(formula: sp.Basic, named: Mapping[sp.Symbol, sp.Expr]) -> Counter[sp.Basic]:
    """How often each parameter would occur with the named values written out."""
    found = Counter(node for node in sp.preorder_traversal(formula) if node.is_Symbol)
    for symbol, value in reversed([*named.items()]):
        times = found.pop(symbol, 0)
        found.update(x for x in sp.preorder_traversal(value) for _ in range(min(times, 2)) if x.is_Symbol)
    return found


def is_trusted(total: sp.Add, output: sp.Expr, named: Mapping[sp.Symbol, sp.Expr]) -> bool:
    """Whether this sum in the output has few parameters, or slopes that cannot vanish.

    They cannot if each term but one has a factor that is a parameter used nowhere else.
    """
    if len(_occurrences(total, named)) <= _SEARCHED:
        return True
    counts = _occurrences(output, named)

    def has_own_factor(term: sp.Expr) -> bool:
        bases = (f.base if f.is_Pow and f.exp.is_Rational else f for f in sp.Mul.make_args(term))
        return any(counts[base] == 1 and not base.is_integer for base in bases)

    return sum(not has_own_factor(term) for term in total.args) <= 1
