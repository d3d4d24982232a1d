"""The scalars of an exact identity, as rational functions of atoms, and which of them may be divided by.

A parameter is free: a proof that divides by a polynomial in free atoms holds off its zeros, and so, by
continuity, wherever the statement is defined. Sizes, traces and the like are bound: a polynomial in them can
vanish throughout, so it divides only if the statement does so too or its sign is known.
"""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import sympy as sp
from flint import fmpq, fmpq_mpoly_ctx

from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.matrices import Functional, Size

MAX_ATOMS = 96
MAX_TERMS = 3000
_RING: Any = fmpq_mpoly_ctx.get(("x", MAX_ATOMS), "lex")
_ONE = _RING.constant(1)


class Ratio:
    """A quotient of polynomials in the atoms. Its denominator is known not to vanish."""

    __slots__ = ("above", "below", "field")

    def __init__(self, field: "Field", above: Any, below: Any = _ONE) -> None:
        for relation in field.roots:
            above, below = above % relation, below % relation
        if not below.is_one():
            if below.is_zero() or len(above) + len(below) > MAX_TERMS:
                raise BeyondMethod
            common = above.gcd(below) * below.leading_coefficient()
            above, below = above / common, below / common
        self.field, self.above, self.below = field, above, below

    def __bool__(self) -> bool:
        return not self.above.is_zero()

    def __add__(self, other: "Ratio") -> "Ratio":
        if self.below == other.below:
            return Ratio(self.field, self.above + other.above, self.below)
        return Ratio(
            self.field, self.above * other.below + other.above * self.below, self.below * other.below
        )

    def __neg__(self) -> "Ratio":
        return Ratio(self.field, -self.above, self.below)

    def __mul__(self, other: "Ratio") -> "Ratio":
        return Ratio(self.field, self.above * other.above, self.below * other.below)

    def __pow__(self, power: int) -> "Ratio":
        """The whole power. If it is negative, the caller must know that the base is not zero."""
        above, below = (self.above, self.below) if power >= 0 else (self.below, self.above)
        if abs(power) > 200:
            raise BeyondMethod
        return Ratio(self.field, above ** abs(power), below ** abs(power))

    @property
    def key(self) -> tuple[str, str]:
        return str(self.above), str(self.below)


def _factors(polynomial: Any) -> list[Any]:
    return [] if polynomial.is_constant() else [factor for factor, _ in polynomial.factor()[1]]


def _atoms(polynomial: Any) -> list[int]:
    return [index for index, degree in enumerate(polynomial.degrees()) if degree > 0]


class Field:
    """The atoms and what is known of them. `pinned` parameters stand under a root, so are not free."""

    def __init__(self, pinned: Iterable[sp.Basic]) -> None:
        self.pinned = set(pinned)
        self.roots: list[Any] = []
        self.index: dict[Hashable, int] = {}
        self.meanings: dict[int, sp.Expr] = {}
        self.nonzero: set[str] = set()
        self.solved: list[tuple[int, Ratio]] = []
        self.unsolved: list[Any] = []
        self.by_continuity: dict[str, sp.Expr] = {}
        self.zero, self.one = self.number(0), self.number(1)

    def number(self, p: int, q: int = 1) -> Ratio:
        return Ratio(self, _RING.constant(fmpq(p, q)))

    def atom(self, key: Hashable, meaning: sp.Expr, square: Any = None) -> Ratio:
        """The atom for `key`. `square`, if given, is a polynomial in earlier atoms that is its square."""
        if key not in self.index:
            if len(self.index) == MAX_ATOMS:
                raise BeyondMethod
            # Later atoms come first in the order of monomials.
            self.index[key] = index = MAX_ATOMS - 1 - len(self.index)
            self.meanings[index] = meaning
            if square is not None:
                self.roots.insert(0, _RING.gen(index) ** 2 - square)
        return Ratio(self, _RING.gen(self.index[key]))

    def _shown(self, polynomial: Any) -> sp.Expr:
        return sp.Add(
            *(
                sp.Mul(
                    sp.Rational(int(c.p), int(c.q)),
                    *(self.meanings[i] ** int(k) for i, k in enumerate(ks) if k),
                )
                for ks, c in polynomial.terms()
            )
        )

    def shown(self, value: Ratio) -> sp.Expr:
        return self._shown(value.above) / self._shown(value.below)

    def _is_free(self, meaning: sp.Expr) -> bool:
        return meaning.is_Symbol and not isinstance(meaning, Size) and meaning not in self.pinned

    def assume_nonzero(self, value: Ratio) -> None:
        if not value:
            raise BeyondMethod
        self.nonzero.update(map(str, _factors(value.above)))

    def is_nonzero(self, value: Ratio) -> bool:
        """Whether the statement or an earlier step has shown so."""
        return bool(value) and all(str(factor) in self.nonzero for factor in _factors(value.above))

    def divides(self, value: Ratio) -> bool:
        """Whether a proof may divide by `value`."""
        for factor in _factors(value.above):
            if str(factor) in self.nonzero:
                continue
            shown = self._shown(factor)
            if shown.has(Functional) or shown.is_zero is not False:
                # The powers of i are reduced, so a polynomial that is not zero over Q is not zero over Q(i).
                if not all(
                    self._is_free(self.meanings[i]) or self.meanings[i] == sp.I for i in _atoms(factor)
                ):
                    return False
                self.by_continuity[str(factor)] = shown
            self.nonzero.add(str(factor))
        return bool(value)

    def _substituted(self, polynomial: Any, index: int, value: Ratio) -> Ratio:
        if polynomial.degrees()[index] <= 0:
            return Ratio(self, polynomial)
        slope, rest = divmod(polynomial, _RING.gen(index))
        return self._substituted(slope, index, value) * value + Ratio(self, rest)

    def settled(self, value: Ratio) -> Ratio:
        """The value with the known relations between traces substituted."""
        for index, solution in self.solved:
            if value.above.degrees()[index] > 0 or value.below.degrees()[index] > 0:
                above, below = (self._substituted(p, index, solution) for p in (value.above, value.below))
                value = above * below**-1
        return self.zero if any((value.above % known).is_zero() for known in self.unsolved) else value

    def learn(self, zero: Ratio) -> bool:
        """Record that `zero` vanishes. True if that is new."""
        zero = self.settled(zero)
        if not zero:
            return False
        if self.divides(zero):
            raise BeyondMethod  # The statement is defined nowhere.
        for index in _atoms(zero.above):
            if zero.above.degrees()[index] == 1 and isinstance(self.meanings[index], Functional):
                slope, rest = divmod(zero.above, _RING.gen(index))
                remainder = rest % slope
                if remainder.is_constant() and not remainder.is_zero():
                    self.assume_nonzero(Ratio(self, slope))  # Were the slope 0, the remainder would be too.
                if self.divides(Ratio(self, slope)):
                    self.solved.append((index, Ratio(self, -rest, slope)))
                    return True
        self.unsolved.append(zero.above)
        return True

    def factors(self, value: Ratio) -> Iterator[tuple[Ratio, int]]:
        """The irreducible factors of a value that is not 0, with their powers. -1 and primes are factors."""
        for polynomial, sign in ((value.above, 1), (value.below, -1)):
            content, factors = polynomial.factor()
            primes = sp.factorrat(sp.Rational(int(content.p), int(content.q)), limit=1000)
            for factor, count in [*factors, *((_RING.constant(int(p)), k) for p, k in primes.items())]:
                if sign < 0:
                    self.assume_nonzero(Ratio(self, factor))
                yield Ratio(self, factor), sign * int(count)

    def terms(self, value: Ratio) -> Iterator[tuple[int, Ratio]]:
        """The value as a sum of small whole multiples."""
        for powers, c in value.above.terms():
            count = int(c.p) if abs(c.p) <= 24 else 1
            yield count, Ratio(self, _RING.from_dict({powers: c / count}), value.below)

    def power(self, base: Ratio, whole: sp.Expr) -> Ratio:
        """base^whole, split over the factors of the base. If that may be 0, the exponent is not negative."""
        result = self.one
        for factor, count in self.factors(base):
            meaning = sp.Pow(self.shown(factor), whole)
            atom = self.atom((factor.key, whole), meaning, _ONE if factor.above == -_ONE else None)
            if self.is_nonzero(factor):
                self.assume_nonzero(atom)
            result *= atom**count
        return result
