"""Rational functions of named scalars, in FLINT, with what is known of each one's sign."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Any, Literal, TypeAlias

import sympy as sp
from flint import fmpz_mpoly, fmpz_mpoly_ctx

from resolvent.derive.calculus.matrices.self_consistency import OFFSET
from resolvent.derive.calculus.matrices.sums import IrreducibleError

MAX_VARIABLES = 192
MAX_TERMS, MAX_RESULTANT = 3000, 10
SWELL = "the reduced formulas swell"

Polynomial: TypeAlias = Any
Sign = Literal["positive", "nonnegative", "real", "complex"]

# Names of one width, so that the length of a polynomial's text measures it fairly.
_RING = fmpz_mpoly_ctx.get([f"x{k:03}" for k in range(MAX_VARIABLES)])
_POWER = re.compile(r"x(\d+)(?:\^(\d+))?")
GENERATORS: tuple[Polynomial, ...] = _RING.gens()
UNIT: Polynomial = _RING.constant(1)


def variables(*polynomials: Polynomial) -> list[int]:
    return sorted({int(name[:3]) for p in polynomials for name in str(p).split("x")[1:]})


def terms(polynomial: Polynomial) -> list[tuple[int, dict[int, int]]]:
    """Each term's number, and the power of each variable in it."""
    found = []
    for c, term in zip(polynomial.coeffs(), str(polynomial).split(" ")[::2], strict=False):
        found.append((int(c), {int(v): int(power or 1) for v, power in _POWER.findall(term)}))
    return found


def by_powers(polynomial: Polynomial, variable: int) -> list[Polynomial]:
    """The coefficients of 1, the variable, its square and so on."""
    found = []
    while not polynomial.is_zero():
        polynomial, rest = divmod(polynomial, GENERATORS[variable])
        found.append(rest)
    return found


@lru_cache(maxsize=8192)
def _proper_factors(polynomial: str) -> list[tuple[Polynomial, int]]:
    """Empty if it is irreducible. FLINT's time grows with the variables of a ring, so this has its own."""
    names = sorted({f"x{name[:3]}" for name in polynomial.split("x")[1:]})
    factors = fmpz_mpoly(polynomial, fmpz_mpoly_ctx.get(names)).factor()[1]
    if len(factors) == 1 and factors[0][1] == 1:
        return []
    return [(factor.project_to_context(_RING), int(power)) for factor, power in factors]


def factorised(polynomial: Polynomial) -> tuple[int, list[tuple[Polynomial, int]]]:
    """A whole number, and irreducible polynomials whose leading terms are positive, with their powers."""
    if polynomial.is_zero():
        return 0, []
    monomial = polynomial.term_content() * (1 if polynomial.leading_coefficient() > 0 else -1)
    ((number, powers),), rest = terms(monomial), polynomial / monomial
    factors = [(GENERATORS[v], power) for v, power in powers.items()]
    return number, factors if rest.is_one() else factors + (_proper_factors(str(rest)) or [(rest, 1)])


def irreducible(polynomial: Polynomial) -> list[Polynomial]:
    return [factor for factor, _ in factorised(polynomial)[1]]


class Ratio:
    """A quotient of polynomials in lowest terms."""

    __slots__ = ("bottom", "top")

    def __init__(self, top: Polynomial | int, bottom: Polynomial = UNIT) -> None:
        top = UNIT * top if isinstance(top, int) else top
        if bottom.is_zero():
            raise IrreducibleError("a block of the pencil is singular")
        if len(top) > MAX_TERMS or len(bottom) > MAX_TERMS:
            raise IrreducibleError(SWELL)
        if not bottom.is_one():
            common = top.gcd(bottom) * (1 if bottom.leading_coefficient() > 0 else -1)
            top, bottom = top / common, bottom / common
        self.top, self.bottom = top, bottom

    def __bool__(self) -> bool:
        return not self.top.is_zero()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Ratio) and self.top == other.top and self.bottom == other.bottom

    def __hash__(self) -> int:
        return hash((str(self.top), str(self.bottom)))

    def __neg__(self) -> "Ratio":
        return Ratio(-self.top, self.bottom)

    def __add__(self, other: "Ratio") -> "Ratio":
        if self.bottom == other.bottom:
            return Ratio(self.top + other.top, self.bottom)
        common = self.bottom.gcd(other.bottom)
        left, right = other.bottom / common, self.bottom / common
        return Ratio(self.top * left + other.top * right, self.bottom * left)

    def __sub__(self, other: "Ratio") -> "Ratio":
        return self + -other

    def __mul__(self, other: "Ratio") -> "Ratio":
        return Ratio(self.top * other.top, self.bottom * other.bottom)

    def __truediv__(self, other: "Ratio") -> "Ratio":
        return Ratio(self.top * other.bottom, self.bottom * other.top)

    def __pow__(self, power: int) -> "Ratio":
        top, bottom = (self.top, self.bottom) if power >= 0 else (self.bottom, self.top)
        return Ratio(top ** abs(power), bottom ** abs(power))

    @property
    def size(self) -> int:
        return len(self.top) + len(self.bottom)

    @property
    def variables(self) -> list[int]:
        return variables(self.top, self.bottom)

    def substituted(self, values: Mapping[int, "Ratio"]) -> "Ratio":
        """With the variables replaced one after another."""
        result = self
        for variable, value in values.items():
            parts = [by_powers(side, variable) for side in (result.top, result.bottom)]
            if (length := max(map(len, parts))) > 1:
                powers = [value.top**k * value.bottom ** (length - 1 - k) for k in range(length)]
                top, bottom = (sum((c * p for c, p in zip(x, powers, strict=False)), 0 * UNIT) for x in parts)
                result = Ratio(top, bottom)
        return result


ZERO, ONE = Ratio(0), Ratio(1)


def single(variable: int) -> Ratio:
    return Ratio(GENERATORS[variable])


def total(ratios: Iterable[Ratio]) -> Ratio:
    return sum(ratios, ZERO)


def solution(relation: Polynomial, variable: int) -> Ratio | None:
    """The variable's value where the relation is 0, if that is linear in it."""
    parts = by_powers(relation, variable)
    return Ratio(-parts[0], parts[1]) if len(parts) == 2 else None


@dataclass
class Variable:
    meaning: sp.Expr
    sign: Sign
    # A value that it can take. What has one sign everywhere shows it there.
    sample: float
    # Whether the model gives it, unlike an unknown or a trace.
    is_given: bool = False


def sign_of(scalar: sp.Expr) -> Sign:
    if scalar.is_nonnegative:
        return "positive" if scalar.is_positive else "nonnegative"
    is_real = scalar.is_real or (not scalar.has(sp.I) and all(x.is_real for x in scalar.free_symbols))
    return "real" if is_real else "complex"


class Scalars:
    """The variables of one derivation. `is_positive` knows of sums that the model's domains make positive."""

    def __init__(self, is_positive: Callable[[sp.Expr], bool]) -> None:
        self.is_positive = is_positive
        self.variables: list[Variable] = []
        self._converted: dict[sp.Expr, Ratio] = {}
        self._nonzero: dict[str, bool] = {}
        (self.offset,) = self.of(OFFSET).variables

    @property
    def has_room(self) -> bool:
        """Whether variables are left for what is only convenient."""
        return len(self.variables) < 0.9 * MAX_VARIABLES

    def new(self, meaning: sp.Expr, sign: Sign, sample: float | None = None) -> int:
        if (index := len(self.variables)) == MAX_VARIABLES:
            raise IrreducibleError(SWELL)
        self.variables.append(Variable(meaning, sign, 1 + (index + 2) ** -0.7 if sample is None else sample))
        return index

    def fresh(self, stem: str, sign: Sign, sample: float | None = None) -> int:
        return self.new(sp.Dummy(f"{stem}{len(self.variables):03}", **{sign: True}), sign, sample)

    def of(self, scalar: sp.Expr) -> Ratio:
        """What is not rational is a variable of its own, and so is a divisor that might vanish."""
        if scalar not in self._converted:
            self._converted[scalar] = self._ratio(scalar)
        return self._converted[scalar]

    def _ratio(self, scalar: sp.Expr) -> Ratio:
        if scalar.is_Rational:
            return Ratio(int(scalar.p), UNIT * int(scalar.q))
        if scalar.is_Mul:
            return prod(map(self.of, scalar.args), start=ONE)
        if scalar.is_Add and not scalar.is_negative and self.is_positive(-scalar):
            return -self.of(-scalar)
        if scalar.is_Add and (scalar.is_positive or not self.is_positive(scalar)):
            return total(map(self.of, scalar.args))
        if scalar.is_Pow and scalar.exp.is_Rational and scalar.exp != sp.S.Half:
            base, (whole, rest) = self.of(scalar.base), divmod(scalar.exp, 1)
            if whole and (whole > 0 or self.is_nonzero(base.top)):
                return base ** int(whole) * self.of(scalar.base**rest)
        sign = "positive" if self.is_positive(scalar) else sign_of(scalar)
        variable = self.new(scalar, sign, -1.3 if scalar.is_negative else None)
        self.variables[variable].is_given = True
        if scalar.is_zero is False:
            self.never_zero(GENERATORS[variable])
        return single(variable)

    def formula(self, value: Ratio) -> sp.Expr:
        """In the meanings of the variables, multiplied out."""

        def written(polynomial: Polynomial) -> sp.Expr:
            products = (
                (c, *(self.variables[v].meaning ** k for v, k in t.items())) for c, t in terms(polynomial)
            )
            return sp.Add(*(sp.Mul(*factors) for factors in products))

        return written(value.top) / written(value.bottom)

    def sample(self, value: Ratio) -> float:
        top, bottom = (
            sum(c * prod(self.variables[v].sample ** k for v, k in t.items()) for c, t in terms(side))
            for side in (value.top, value.bottom)
        )
        return float(top / (bottom or 1))

    def side(self, polynomial: Polynomial, strictly: bool = True) -> int:
        """1 or -1 if all its terms have that sign, and 0 otherwise. Unless `strictly`, all may vanish."""
        if len(signs := {c > 0 for c in polynomial.coeffs()}) != 1:
            return 0
        kinds = [[(self.variables[v].sign, k) for v, k in t.items()] for _, t in terms(polynomial)]
        if any(sign == "complex" or (sign == "real" and k % 2) for term in kinds for sign, k in term):
            return 0
        if strictly and not any(all(sign == "positive" for sign, _ in term) for term in kinds):
            return 0
        return 1 if signs.pop() else -1

    def sign(self, value: Ratio, strictly: bool = True) -> int:
        return self.side(value.top, strictly) * self.side(value.bottom)

    def never_zero(self, polynomial: Polynomial) -> None:
        self._nonzero.update(dict.fromkeys(map(str, irreducible(polynomial)), True))

    def is_nonzero_factor(self, factor: Polynomial) -> bool:
        if (key := str(factor)) not in self._nonzero:
            self._nonzero[key] = bool(self.side(factor))
        return self._nonzero[key]

    def is_nonzero(self, polynomial: Polynomial) -> bool:
        return not polynomial.is_zero() and all(map(self.is_nonzero_factor, irreducible(polynomial)))

    def core(self, relation: Polynomial) -> Polynomial:
        """The relation without the factors that cannot vanish."""
        kept = (factor for factor in irreducible(relation) if not self.is_nonzero_factor(factor))
        return relation if relation.is_zero() else prod(kept, start=UNIT)

    def _never_both(self, first: Polynomial, second: Polynomial) -> bool:
        """Whether a resultant shows that they have no common zero."""
        if first.is_zero() or len(first) + len(second) > MAX_RESULTANT:
            return False
        first, second = self.core(first), self.core(second)
        shared = sorted(set(variables(first)).intersection(variables(second)))
        return any(self.is_nonzero(first.resultant(second, v)) for v in shared[:3])

    def safe_solution(self, relation: Polynomial, variable: int) -> Ratio | None:
        """As `solution`, if nothing that may vanish is divided by. In a·x + b = 0, a is not 0 if b is not."""
        parts = by_powers(relation, variable)
        if len(parts) != 2 or not (any(map(self.is_nonzero, parts)) or self._never_both(*parts)):
            return None
        self.never_zero(parts[1])
        if self.is_nonzero(GENERATORS[variable]):
            self.never_zero(parts[0])
        return Ratio(-parts[0], parts[1])
