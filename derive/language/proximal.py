"""Proximal points and Moreau envelopes: as they are stated, and what is left where no closed form exists."""

from functools import cached_property
from typing import Any

import sympy as sp

from resolvent.derive.language.forms import with_sech
from resolvent.derive.language.functions import Defined
from resolvent.derive.language.operators import Binder, Operator


def _written(name: str, latex: bool, f: str, p: str, t: str, x: str) -> str:
    """The function goes by its name if it has one."""
    for opening, closing in (("(", ")"), (r"{\left(", r" \right)}"), (r"\left(", r"\right)")):
        if (head := f.removesuffix(opening + p + closing)) != f and not set(head) & set(" (*/+-"):
            f, p = head, ""
            break
    if latex:
        f = rf"{p} \mapsto {f}" if p else f
        return rf"\operatorname{{{name}}}_{{{f}}}\left({x};\, {t}\right)"
    return f"{name}({f}, {t}, {x})" if p in ("", "x") else f"{name}({p} -> {f}, {t}, {x})"


class Prox(Binder):
    """`Prox(p ↦ f, t, x)`, the minimiser of f(p) + (p - x)²/(2t)."""

    is_real = True

    @staticmethod
    def written(latex: bool, *parts: str) -> str:
        return _written("prox", latex, *parts)


class Moreau(Binder):
    """`Moreau(p ↦ f, t, x)`, that minimum."""

    is_real = True

    @staticmethod
    def written(latex: bool, *parts: str) -> str:
        return _written("moreau", latex, *parts)


def slope_of(f: sp.Expr, p: sp.Symbol) -> sp.Expr:
    """f′, in which u^r gives r·u^(r - 1). SymPy's r·u^r/u has no value at u = 0."""
    powers = {
        x: sp.Dummy() for x in f.atoms(sp.Pow) if x.base.has(p) and not (x.exp.has(p) or x.exp.is_integer)
    }
    masked = f.xreplace(powers)
    inner = (
        masked.diff(mask) * x.exp * x.base ** (x.exp - 1) * slope_of(x.base, p) for x, mask in powers.items()
    )
    return with_sech(sp.Add(masked.diff(p), *inner).xreplace({mask: x for x, mask in powers.items()}))


class Penalty(sp.Atom):
    """A function `f` of `variable` and `symbols`, between `low` and `high`. No walker looks inside it."""

    variable = sp.Symbol("p", real=True)
    symbols: tuple[sp.Symbol, ...]
    f: sp.Expr
    low: sp.Expr
    high: sp.Expr

    def __new__(cls, symbols: tuple[sp.Symbol, ...], f: sp.Expr, low: sp.Expr, high: sp.Expr) -> "Penalty":
        penalty: Penalty = super().__new__(cls)
        penalty.symbols, penalty.f, penalty.low, penalty.high = symbols, f, low, high
        return penalty

    @classmethod
    def of(cls, f: sp.Expr, p: sp.Symbol, low: sp.Expr, high: sp.Expr) -> tuple["Penalty", list[sp.Expr]]:
        """The penalty, and the values of its symbols: the parts that do not hold p."""
        names: dict[sp.Basic, sp.Symbol] = {}

        def closed(node: sp.Basic) -> sp.Basic:
            if node == p or node.is_number:
                return cls.variable if node == p else node
            if p in node.free_symbols or not isinstance(node, sp.Expr):
                return node.func(*map(closed, node.args)) if node.args else node
            facts = {fact: True for fact in ("positive", "nonnegative") if getattr(node, f"is_{fact}")}
            return names.setdefault(node, sp.Symbol(f"a{len(names) + 1}", real=True, **facts))

        parts = closed(f), closed(low), closed(high)
        return cls(tuple(names.values()), *parts), list(names)

    @cached_property
    def slope(self) -> sp.Expr:
        return slope_of(self.f, self.variable)

    @cached_property
    def curvature(self) -> sp.Expr:
        return slope_of(self.slope, self.variable)

    def at(self, formula: sp.Expr, p: sp.Expr, values: tuple[sp.Expr, ...]) -> sp.Expr:
        return formula.xreplace({self.variable: p, **dict(zip(self.symbols, values, strict=True))})

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.symbols, self.f, self.low, self.high

    def _hashable_content(self) -> tuple[sp.Basic, ...]:
        return sp.Tuple(*self.symbols), self.f, self.low, self.high

    def _sympystr(self, _: Any) -> str:
        return f"Penalty{self._hashable_content()}"

    _sympyrepr = _sympystr


def _stated(kind: type[Binder], penalty: Penalty, t: sp.Expr, x: sp.Expr, *values: sp.Expr) -> Binder:
    p = sp.Dummy("x", real=True)
    return kind(sp.Lambda(p, penalty.at(penalty.f, p, values)), t, x)


class Proximal(Operator):
    """`Proximal(penalty, t, x, *values)`: the p between the penalty's ends with p + t·f′(p) = x.

    There f is smooth and convex, and t ≥ 0. If the root lies outside, it is the nearer end, and has no use.
    """

    is_real = True

    @property
    def penalty(self) -> Penalty:
        penalty: Penalty = self.args[0]
        return penalty

    def _eval_is_extended_nonnegative(self) -> bool | None:
        return self.penalty.low.is_extended_nonnegative or None

    def _eval_is_extended_nonpositive(self) -> bool | None:
        return self.penalty.high.is_extended_nonpositive or None

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        penalty, t, x, *values = self.args
        rates = (slope_of(penalty.slope, a) for a in penalty.symbols)
        # As a quotient, a curvature that is infinite at an end leaves a finite derivative there.
        slope, top, bottom, *mixed = (
            penalty.at(formula, self, values)
            for formula in (penalty.slope, *sp.fraction(penalty.curvature), *rates)
        )
        tilt = sp.Add(*(rate * value.diff(symbol) for rate, value in zip(mixed, values, strict=True)))
        return (x.diff(symbol) - t.diff(symbol) * slope - t * tilt) * bottom / (bottom + t * top)

    def _sympystr(self, printer: Any) -> str:
        return str(printer._print(_stated(Prox, *self.args)))

    _latex = _sympystr


class Envelope(Defined):
    """`Envelope(p, penalty, t, x, *values)`: f(p) + (p - x)²/(2t), where p is the proximal point.

    That is stationary in p, so p is held fixed in its derivatives. No kink of f may move with the values.
    """

    is_real = True
    _eval_is_extended_real = _eval_is_finite = _eval_is_extended_positive = lambda _: None

    def definition(self) -> sp.Expr:
        p, penalty, t, x, *values = self.args
        return penalty.at(penalty.f, p, values) + (p - x) ** 2 / (2 * t)

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        p, penalty, t, x, *values = self.args
        # On one smooth piece the pull is f′(p), which does not cancel at small t.
        is_smooth = isinstance(p, Proximal) and p.args[2] == x
        pull = p.penalty.at(p.penalty.slope, p, p.args[3:]) if is_smooth else (x - p) / t
        rates = (penalty.at(penalty.f.diff(a), p, values) for a in penalty.symbols)
        tilt = sp.Add(*(rate * value.diff(symbol) for rate, value in zip(rates, values, strict=True)))
        return pull * x.diff(symbol) - pull**2 * t.diff(symbol) / 2 + tilt

    def _sympystr(self, printer: Any) -> str:
        return str(printer._print(_stated(Moreau, *self.args[1:])))

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return self._sympystr(printer) + f"^{{{exp}}}" * (exp is not None)
