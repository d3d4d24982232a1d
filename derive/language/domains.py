"""Where a parameter or an unknown lives."""

from dataclasses import dataclass
from typing import Literal

import sympy as sp


@dataclass(frozen=True)
class Domain:
    """An interval of the reals or the integers, the upper half-plane, or the plane.

    The ends are exact, and may be expressions in the parameters. A closed infinite end admits `inf`.
    """

    kind: Literal["real", "integer", "upper", "complex"] = "real"
    low: sp.Expr = -sp.oo
    high: sp.Expr = sp.oo
    low_closed: bool = False
    high_closed: bool = False

    @property
    def is_complex(self) -> bool:
        return self.kind in ("upper", "complex")

    def symbol(self, name: str) -> sp.Symbol:
        """A symbol that carries what SymPy can know of this domain."""
        if self.is_complex:
            return sp.Symbol(name, complex=True)
        facts: list[str] = ["real" if self.infinite_values else self.kind]
        if self.low.is_extended_nonnegative:
            facts.append("positive" if self.low.is_positive or not self.low_closed else "nonnegative")
        elif self.high.is_extended_nonpositive:
            facts.append("negative" if self.high.is_negative or not self.high_closed else "nonpositive")
        # SymPy takes what is real, positive or whole to be finite.
        return sp.Symbol(name, **{"extended_" * bool(self.infinite_values) + fact: True for fact in facts})

    @property
    def ends(self) -> list[tuple[sp.Expr, int, bool]]:
        """Each end, the direction from it into the domain, and whether it is closed."""
        return [(self.low, 1, self.low_closed), (self.high, -1, self.high_closed)]

    @property
    def closed_ends(self) -> list[sp.Expr]:
        return [end for end, _, is_closed in self.ends if is_closed]

    @property
    def infinite_values(self) -> list[sp.Expr]:
        return [end for end in self.closed_ends if end.is_infinite]

    def bounds(self, symbol: sp.Expr) -> list[sp.Rel]:
        """The finite ends, as unevaluated inequalities."""
        if self.kind == "upper":
            return [sp.Gt(sp.im(symbol), 0, evaluate=False)]
        above, below = sp.Ge if self.low_closed else sp.Gt, sp.Le if self.high_closed else sp.Lt
        ends = [(above, self.low), (below, self.high)]
        return [relation(symbol, end, evaluate=False) for relation, end in ends if not end.is_infinite]

    def margins(self, value: sp.Expr) -> list[sp.Expr]:
        """How far inside each finite end the value lies."""
        return [bound.gts - bound.lts for bound in self.bounds(value)]

    def __str__(self) -> str:
        for name, domain in NAMED_DOMAINS.items():
            if domain == self:
                return name
        low, high = (
            sp.sstr(end) if not end.is_infinite else str(float(end)) for end in (self.low, self.high)
        )
        interval = f"{'[' if self.low_closed else '('}{low}, {high}{']' if self.high_closed else ')'}"
        return f"integer {interval}" if self.kind == "integer" else interval


REAL = Domain()
POSITIVE = Domain(low=sp.S.Zero)
COUNT = Domain("integer", sp.S.One, low_closed=True)
NONNEGATIVE = Domain(low=sp.S.Zero, low_closed=True)
UPPER = Domain("upper")

NAMED_DOMAINS = {
    "real": REAL,
    "positive": POSITIVE,
    "nonnegative": NONNEGATIVE,
    "negative": Domain(high=sp.S.Zero),
    "nonpositive": Domain(high=sp.S.Zero, high_closed=True),
    "integer": Domain("integer"),
    "upper": UPPER,
    "complex": Domain("complex"),
}
