"""A trace of covariances that have values, as a function of the scalars in it. Kernels hold only these."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import sympy as sp

from resolvent.derive.language import form_words
from resolvent.derive.language.covariances import CovarianceValue
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation, Local
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.laws import Discrete, Law
from resolvent.derive.language.mixtures import Empirical, Mixture
from resolvent.derive.language.operators import Operator
from resolvent.derive.language.traces import (
    Applied,
    Largest,
    Letter,
    MeanTrace,
    Pseudo,
    letters,
    on_eigenvalues,
)

Values = Mapping[str, CovarianceValue]
_X = sp.Dummy("x", real=True)
_NONZERO = sp.Lambda(_X, sp.sign(_X))


class Slot(sp.Symbol):
    """The place of a scalar in a Word."""


def _slot(k: int) -> Slot:
    return Slot(f"c{k + 1}")


class Word(sp.Atom):
    """A product of forms whose scalars are Slots, with the values of its letters. No walker looks inside."""

    factors: tuple[sp.Expr, ...]
    values: tuple[CovarianceValue, ...]
    slots: tuple[Slot, ...]

    def __new__(cls, factors: Sequence[sp.Expr], values: Sequence[CovarianceValue], count: int) -> "Word":
        word: Word = super().__new__(cls)
        word.factors, word.values, word.slots = tuple(factors), tuple(values), tuple(map(_slot, range(count)))
        return word

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.factors, self.values, len(self.slots)

    def _hashable_content(self) -> tuple[sp.Basic, ...]:
        return sp.Tuple(*self.factors), sp.Tuple(*self.values)

    def _sympystr(self, _: Any) -> str:
        return f"Word({self._text})"

    _sympyrepr = _sympystr

    @cached_property
    def _text(self) -> str:
        return ", ".join(map(sp.srepr, (*self.factors, *self.values)))

    @property
    def form(self) -> sp.Expr:
        return sp.Mul(*self.factors)

    @property
    def law(self) -> Law | None:
        """The law of the only letter that is no multiple of I, if it has one."""
        return next((value.law for value in self.values if value.law is not None), None)

    @property
    def commutes(self) -> bool:
        """Whether the values are diagonal in one basis, as they are given."""
        large = [value for value in self.values if value.order != 1]
        return len(large) < 2 or not any(value.is_dense for value in large)

    @cached_property
    def moving(self) -> tuple[int, ...]:
        """The places of the one or two factors that hold the scalars, if each has one letter; else none."""
        found = tuple(k for k, factor in enumerate(self.factors) if factor.has(Slot)) or (0,)
        return found if len(found) < 3 and all(len(letters(self.factors[k])) == 1 for k in found) else ()

    def term(self, eigenvalues: Mapping[str, sp.Expr], scalars: Sequence[sp.Expr]) -> sp.Expr:
        """What is averaged where the letters commute."""
        found = on_eigenvalues(self.form, {x: eigenvalues[x.name] for x in letters(self.form)})
        return found.xreplace(dict(zip(self.slots, scalars, strict=True)))


def _like(scalar: sp.Expr) -> sp.Dummy:
    facts = ("real", "positive", "nonnegative", "negative", "nonpositive")
    return sp.Dummy(**{fact: True for fact in facts if getattr(scalar, f"is_{fact}")})


class ValuedTrace(Operator):
    """`ValuedTrace(word, *scalars)`: the trace of the word over its order, with the scalars in its slots."""

    is_number = False

    @property
    def word(self) -> Word:
        word: Word = self.args[0]
        return word

    @property
    def scalars(self) -> tuple[sp.Expr, ...]:
        return tuple(self.args[1:])

    def _filled(self, formula: sp.Basic) -> Any:
        return formula.xreplace(dict(zip(self.word.slots, self.scalars, strict=True)))

    @property
    def typical_term(self) -> sp.Expr:
        """The term at any eigenvalues, if the letters were to commute."""
        eigenvalues = {value.name: sp.Dummy(value.name, nonnegative=True) for value in self.word.values}
        return self.word.term(eigenvalues, self.scalars)

    @cached_property
    def _signs(self) -> tuple[bool, bool]:
        """Whether it is real, and whether it is nonnegative, wherever it has a value."""
        word = self.word
        known = dict(zip(word.slots, map(_like, self.scalars), strict=True))
        if len(word.values) > 1:
            factors = [factor.xreplace(known) for factor in word.factors]
            is_real = all(x.is_real for x in known.values()) and all(map(_is_real, factors))
            return is_real, form_words.has_nonnegative_trace(factors, _is_nonnegative)
        at = (
            word.term({word.values[0].name: x}, [*known.values()])
            for x in (sp.Dummy(positive=True), sp.S.Zero)
        )
        terms = [term for term in at if not term.has(sp.nan, sp.zoo)]
        is_rational = all(x.is_real for x in known.values()) and _is_rational(word.form)
        return is_rational or all(x.is_real for x in terms), all(x.is_nonnegative for x in terms)

    @property
    def acts_as_commuting(self) -> bool:
        """Whether it is a mean of positive terms, whose elasticities are those of its `typical_term`.

        So is tr(A·f(B)), and so is tr(A·inv(c₁B₁ + c₂B₂ + ...)), for semidefinite A and B.
        """
        moving = [factor for factor in self.word.factors if factor.has(Slot)]
        if not self.is_nonnegative or len(moving) != 1 or (self.word.law or sp.S.Zero).has(Slot):
            return False
        (factor,), others = moving, [factor for factor in self.word.factors if not factor.has(Slot)]
        if len(others) > 1 or not all(map(is_semidefinite, others)):
            return False
        if len(letters(factor)) == 1:
            return True
        terms = factor.base.args if factor.is_Pow and factor.exp == -1 and factor.base.is_Add else [factor]
        return not any(sp.Mul(*term.args_cnc()[1]).has(Slot) for term in terms)

    def _eval_is_real(self) -> bool | None:
        return any(self._signs) or None

    def _eval_is_extended_nonnegative(self) -> bool | None:
        return self._signs[1] or None

    def _eval_derivative(self, x: sp.Symbol) -> sp.Expr:
        word = self.word
        if word.law is not None and x in self._filled(word.law).free_symbols:
            return self.as_mean().diff(x)
        pairs = (
            (slot, scalar) for slot, scalar in zip(word.slots, self.scalars, strict=True) if scalar.has(x)
        )
        return sp.Add(*(self._filled(_slope(word, slot)) * scalar.diff(x) for slot, scalar in pairs))

    def exactly(self) -> sp.Expr | None:
        """The share that a rank has."""
        (first, *_), (value, *_) = self.word.factors, self.word.values
        if value.rank is None or self.word.factors != (Applied(_NONZERO, letters(first)[0]),):
            return None
        return sp.Rational(value.rank, value.order)

    def as_mean(self) -> sp.Expr:
        """The mean over its law."""
        word, x = self.word, Local("x", real=True)
        own = {v.name: x if v.data is None else sp.Rational(repr(float(v.data[0]))) for v in word.values}
        return _mean(unfold(word.term(own, self.scalars)), x, self._filled(word.law))

    def _sympystr(self, printer: Any) -> str:
        return str(printer._print(MeanTrace(self._filled(self.word.form))))

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return MeanTrace(self._filled(self.word.form))._latex(printer, exp)


class ValuedLargest(Operator):
    """`ValuedLargest(word)`: the largest eigenvalue of the word's one letter, which has no law."""

    is_number, is_nonnegative = False, True

    def _sympystr(self, printer: Any) -> str:
        return str(printer._print(Largest(self.args[0].form)))

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return Largest(self.args[0].form)._latex(printer, exp)


def _upper_end(law: Any) -> sp.Expr:
    if isinstance(law, Mixture):
        return sp.Max(*(_upper_end(part) for part, _ in law.components))
    return sp.Max(*(place for place, _ in law.point_masses)) if isinstance(law, Discrete) else law.support[1]


def _without_cases_at_zero(f: sp.Expr, x: sp.Symbol, is_zero: sp.Expr) -> sp.Expr:
    """With a factor for the value at x = 0. In a condition, SymPy would move a Piecewise out of its mean."""

    def plain(node: sp.Piecewise) -> sp.Expr:
        (special, test), (usual, _) = node.args
        if not (isinstance(test, sp.Eq) and (test.lhs - test.rhs).subs(x, 0) == 0):
            return node
        return is_zero * special + (1 - is_zero) * usual.subs(x, x + is_zero)

    return f.replace(lambda node: isinstance(node, sp.Piecewise) and len(node.args) == 2, plain)


def _mean(f: sp.Expr, x: sp.Symbol, law: Any) -> sp.Expr:
    if isinstance(law, Mixture):
        parts = [(_mean(f, x, part), weight) for part, weight in law.components]
    elif isinstance(law, Discrete):
        parts = [(f.subs(x, place), weight) for place, weight in law.point_masses]
    else:
        location, scale, standard = law.standard
        f = _without_cases_at_zero(f, x, 1 - sp.sign(x) if law.point_masses else sp.S.Zero)
        return Expectation(f.xreplace({x: location + scale * x}), x, standard) if f.has(x) else f
    return sp.Add(*(sp.Piecewise((0, sp.Eq(weight, 0)), (weight * part, True)) for part, weight in parts))


def _mass_at_zero(law: Any) -> sp.Expr:
    if isinstance(law, Mixture):
        return sp.Add(*(weight * _mass_at_zero(part) for part, weight in law.components))
    return sp.Add(*(sp.Piecewise((weight, sp.Eq(place, 0)), (0, True)) for place, weight in law.point_masses))


def _is_rational(form: sp.Expr) -> bool:
    return not form.has(Applied) and all(power.exp.is_Integer for power in form.atoms(sp.Pow))


def _is_real(form: sp.Expr) -> bool:
    """Its scalars are known to be real."""
    return _is_rational(form) or is_semidefinite(form)


def _is_nonnegative(scalar: sp.Expr) -> bool:
    return bool(scalar.xreplace({form_words.EIGENVALUE: sp.Dummy(positive=True)}).is_nonnegative)


def is_semidefinite(form: sp.Expr) -> bool:
    return form_words.is_semidefinite(form, _is_nonnegative)


def _with_slots(node: sp.Basic, found: dict[sp.Expr, Slot], bound: tuple[Any, ...] = (Letter,)) -> Any:
    """With a Slot for each largest part that holds nothing `bound`, unless it is a rational number."""
    if isinstance(node, sp.Lambda):
        return sp.Lambda(node.variables, _with_slots(unfold(node.expr), found, node.variables))
    if isinstance(node, sp.Expr) and not node.has(*bound):
        return node if node.is_Rational else found.setdefault(node, _slot(len(found)))
    if node.is_Add or node.is_Mul:
        moving, fixed = sp.sift(node.args, lambda part: part.has(*bound), binary=True)
        return node.func(*(_with_slots(part, found, bound) for part in (node.func(*fixed), *moving)))
    if isinstance(node, Expectation | Operator):
        raise InputError(
            f"a function of the eigenvalues of a covariance must have a closed form, not {node}."
        )
    return node.func(*(_with_slots(part, found, bound) for part in node.args)) if node.args else node


def _of_word(factors: Sequence[sp.Expr], values: Values) -> sp.Expr:
    if not (factors := [factor for factor in form_words.merged(factors) if factor != 1]):
        return sp.S.One
    names, found = [letter.name for letter in letters(sp.Tuple(*factors))], dict[sp.Expr, Slot]()
    for name in (name for name in names if name not in values):
        raise InputError(f"{name} stands in a trace of covariances, but is not one.")
    letter = letters(factors[0])[0]
    if factors == form_words.merged([letter, Pseudo(letter)]):
        # A rank decides thresholds, so it is counted and not rounded.
        if (law := values[letter.name].law) is not None and not law.has(Empirical):
            return 1 - _mass_at_zero(law)
        factors = [Applied(_NONZERO, letter)]
    own, factors = [values[name] for name in names], [_with_slots(factor, found) for factor in factors]
    large = sorted((value for value in own if value.order != 1), key=lambda value: value.law is None)
    if large and (law := large[0].law) is not None:
        if len(large) > 1:
            raise InputError(
                f"{large[0].name} and {large[1].name} meet in one trace, and a law does not say how they lie "
                "to each other. Give both as lists of eigenvalues, which pair entry by entry, or as matrices."
            )
        slots = {x: found.setdefault(x, _slot(len(found))) for x in sp.ordered(law.free_symbols)}
        own = [value.following(law.xreplace(slots)) if value is large[0] else value for value in own]
    return ValuedTrace(Word(factors, own, len(found)), *found)


def with_covariances(formula: sp.Basic, values: Values) -> Any:
    """The formula with a ValuedTrace for each trace of covariances."""

    def valued(form: sp.Expr) -> sp.Expr:
        return sp.Add(*(c * _of_word(factors, values) for c, factors in form_words.words(form)))

    def largest(letter: Letter) -> sp.Expr:
        value = values[letter.name]
        return ValuedLargest(Word([letter], [value], 0)) if value.law is None else _upper_end(value.law)

    formula = formula.replace(Largest, largest) if formula.has(Largest) else formula
    return formula.replace(MeanTrace, valued) if formula.has(MeanTrace) else formula


@lru_cache(maxsize=256)
def _slope(word: Word, slot: Slot) -> sp.Expr:
    return with_covariances(MeanTrace(word.form).diff(slot), {value.name: value for value in word.values})
