"""Sums multiplied out just far enough to show which of their terms cancel."""

from functools import lru_cache
from math import comb, prod

import sympy as sp

# A sum that would multiply out to more terms is left as it is.
_MOST_TERMS = 400


def _count(node: sp.Expr) -> int:
    """A bound on the number of terms, once it is multiplied out."""
    if node.is_Add or node.is_Mul:
        return (sum if node.is_Add else prod)(map(_count, node.args))
    if node.is_Pow and node.exp.is_Integer and node.exp > 0:
        return (
            comb(_count(node.base) + int(node.exp) - 1, int(node.exp)) if node.exp < 99 else _MOST_TERMS + 1
        )
    return 1


class _Masks:
    """Symbols for calls, roots and divisors, which makes a formula a polynomial in symbols and inverses."""

    def __init__(self) -> None:
        self.symbols: dict[sp.Expr, sp.Dummy] = {}
        self.squares: dict[sp.Dummy, sp.Expr] = {}

    def symbol(self, node: sp.Expr) -> sp.Dummy:
        return self.symbols.setdefault(node, sp.Dummy())

    def whole(self, node: sp.Expr) -> sp.Expr:
        """A product of symbols, so that 1 - q, 2q - 2 and q² - 2q + 1 share one."""
        if node.is_Mul:
            return sp.Mul(*map(self.whole, node.args))
        if node.is_Pow and node.exp.is_Integer:
            return self.whole(node.base) ** node.exp
        if not node.is_Add:
            return self(node)
        is_short = _count(node) < 20 and node.is_polynomial()
        scale, factors = sp.factor_list(node) if is_short else (1, [(node, 1)])
        return scale * sp.Mul(*((self.symbol(f) if f.is_Add else self(f)) ** k for f, k in factors))

    def __call__(self, node: sp.Expr) -> sp.Expr:
        if node.is_Atom or (node.is_Pow and node.base.is_Atom and node.exp.is_Rational):
            return node
        if node.is_Add or node.is_Mul:
            return node.func(*map(self, node.args))
        if node.is_Pow and node.exp.is_Integer:
            return (self(node.base) if node.exp > 0 else self.whole(node.base)) ** node.exp
        if node.is_Pow and node.exp.is_Rational and node.exp.q == 2:
            root = self.symbol(sp.sqrt(node.base))
            self.squares[root] = self.whole(node.base)
            return root**node.exp.p
        return self.symbol(node)

    def reduced(self, factor: sp.Expr) -> sp.Expr:
        """With the squares of a root written as its radicand."""
        root, power = factor.as_base_exp()
        return self.squares[root] ** (power // 2) * root ** (power % 2) if root in self.squares else factor

    def restored(self, term: sp.Expr) -> sp.Expr:
        return term.xreplace({symbol: node for node, symbol in self.symbols.items()})


def _is_zero(terms: list[sp.Expr]) -> bool:
    """Whether they cancel over a common denominator, as in q/(1 - q) + 1 - 1/(1 - q)."""
    total = sp.Add(*terms)
    if len(terms) > 24 or not total.is_rational_function():
        return False
    top = sp.numer(sp.together(total))
    return _count(top) <= _MOST_TERMS and sp.expand(top) == 0


@lru_cache(maxsize=4096)
def multiplied_out(total: sp.Expr) -> tuple[sp.Expr, ...]:
    """The terms that are left of it."""
    if _count(total) > _MOST_TERMS:
        return (total, *[sp.S.Zero] * _MOST_TERMS)
    masks = _Masks()
    terms = sp.Add.make_args(sp.expand(masks(total)))
    merged = sp.Add(*(sp.Mul(*map(masks.reduced, sp.Mul.make_args(term))) for term in terms))
    found = [masks.restored(term) for term in sp.Add.make_args(merged)]
    return () if merged == 0 or (masks.symbols and _is_zero(found)) else tuple(found)


def shortest(total: sp.Expr) -> sp.Expr:
    """As it is, or multiplied out if that takes fewer operations."""
    return min(total, sp.Add(*multiplied_out(total)), key=sp.count_ops)
