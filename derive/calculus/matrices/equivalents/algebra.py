"""Sums of products of deterministic matrices that need not commute, their inverses and their traces."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from math import prod
from typing import TypeAlias

import sympy as sp

from resolvent.derive.calculus.matrices.equivalents.scalars import (
    ONE,
    SWELL,
    ZERO,
    Ratio,
    Scalars,
    Sign,
    single,
    total,
)
from resolvent.derive.calculus.matrices.positivity import is_semidefinite
from resolvent.derive.calculus.matrices.self_consistency import OFFSET
from resolvent.derive.calculus.matrices.sums import IrreducibleError
from resolvent.derive.language import traces
from resolvent.derive.language.form_words import is_mirrored, turns_into_two
from resolvent.derive.language.traces import Letter, Pseudo

MAX_WORDS = 400


@dataclass(eq=False)
class Atom:
    """A form that is not taken apart. Atoms of one family commute."""

    form: sp.Expr
    index: int
    family: object
    is_symmetric: bool
    is_semidefinite: bool
    # Its value if every letter is 1.
    sample: float = 1.0
    # For a resolvent, what it inverts.
    inverts: "Element | None" = None


# Powers of atoms that commute, in the order of their indices.
Run: TypeAlias = tuple[tuple[Atom, sp.Rational], ...]
Word: TypeAlias = tuple[Run, ...]
Element: TypeAlias = dict[Word, Ratio]
IDENTITY: Element = {(): ONE}


def _merged(runs: Iterable[Run]) -> Run:
    powers: dict[Atom, sp.Rational] = {}
    for atom, power in (pair for run in runs for pair in run):
        powers[atom] = powers.get(atom, 0) + power
    for pseudo in [atom for atom in powers if isinstance(atom.form, Pseudo)]:
        for atom in [atom for atom in powers if atom.form == pseudo.form.form]:
            # A·A⁺ projects on the range, and so vanishes beside either.
            net = powers[atom] - powers[pseudo]
            powers[atom], powers[pseudo] = (max(net, 0), max(-net, 0)) if net else (sp.S.One, sp.S.One)
    return tuple(sorted(((a, p) for a, p in powers.items() if p), key=lambda pair: pair[0].index))


def joined(*words: Word) -> Word:
    result: list[Run] = []
    for run in (run for word in words for run in word):
        if result and result[-1][0][0].family == run[0][0].family:
            run = _merged([result.pop(), run])
        result += [run] if run else []
    return tuple(result)


def added(pairs: Iterable[tuple[Word, Ratio]]) -> Element:
    result: Element = {}
    for word, c in pairs:
        result[word] = result[word] + c if word in result else c
    if len(result) > MAX_WORDS:
        raise IrreducibleError(SWELL)
    return {word: c for word, c in result.items() if c}


def dot(pairs: Iterable[tuple[Element, Element]]) -> Element:
    return added(
        (joined(u, v), a * b) for left, right in pairs for u, a in left.items() for v, b in right.items()
    )


def times(left: Element, right: Element) -> Element:
    return dot([(left, right)])


def scalar(value: Ratio) -> Element:
    return {(): value} if value else {}


def plus(left: Element, right: Element, factor: Ratio = ONE) -> Element:
    return added([*left.items(), *((word, factor * c) for word, c in right.items())])


def substituted(element: Element, values: Mapping[int, Ratio]) -> Element:
    return added((word, c.substituted(values)) for word, c in element.items())


def atoms(word: Word) -> list[Atom]:
    return [atom for run in word for atom, _ in run]


def form_of(word: Word) -> sp.Expr:
    return sp.Mul(*(atom.form**power for run in word for atom, power in run))


def _is_positive_run(run: Run) -> bool:
    return all(atom.is_semidefinite or (atom.is_symmetric and power % 2 == 0) for atom, power in run)


def _is_symmetric_run(run: Run) -> bool:
    return all(atom.is_symmetric for atom, _ in run)


def _is_semidefinite(word: Word) -> bool:
    return is_mirrored(word, _is_symmetric_run, lambda run: _is_symmetric_run(run) and _is_positive_run(run))


def _rotations(word: Word) -> list[Word]:
    return [word[k:] + word[:k] for k in range(len(word))] or [word]


def cyclic(word: Word) -> Word:
    """The same word for all that have one trace by rotation and transposition."""
    while len(word) > 1 and word[0][0][0].family == word[-1][0][0].family:
        word = joined(word[-1:], word[:-1])
    options = _rotations(word) + _rotations(word[::-1]) * all(atom.is_symmetric for atom in atoms(word))
    return min(options, key=lambda w: [[(-bool(a.inverts), a.index, p) for a, p in run[::-1]] for run in w])


def zeros_beside(word: Word, resolvents: Iterable[Atom]) -> Iterator[Element]:
    """Elements that are 0 since Q·D = I for Q = D⁻¹, and that hold the word or its product with Q."""
    for atom in resolvents:
        assert atom.inverts is not None
        once, back = (((atom, sp.S.One),),), (((atom, sp.S.NegativeOne),),)
        for k in range(len(word) + 1):
            left, right = word[:k], word[k:]
            for start in [left, joined(left, back)] if atom in atoms(left[-1:]) else [left]:
                product = ((joined(start, once, part, right), c) for part, c in atom.inverts.items())
                yield added([*product, (joined(start, right), -ONE)])


def tidied(element: Element) -> Element:
    """With fewer terms where Q·D = I allows it: I - Σ·(Σ + κ)⁻¹ is κ·(Σ + κ)⁻¹."""
    resolvents = [*dict.fromkeys(atom for word in element for atom in atoms(word) if atom.inverts)]
    for word in element if len(element) > 1 else ():
        for zero in zeros_beside(word, resolvents):
            meets = word in zero and len(zero.keys() & element.keys()) > 1
            if meets and len(shorter := plus(element, zero, -element[word] / zero[word])) < len(element):
                return tidied(shorter)
    return element


class Algebra:
    """The atoms and the traces of one derivation.

    `explicit` gives the normalised trace of a form as a formula, or None if it holds a covariance.
    """

    def __init__(self, scalars: Scalars, explicit: Callable[[sp.Expr], sp.Expr | None]) -> None:
        self.scalars, self.explicit = scalars, explicit
        self._atoms: dict[sp.Expr, Atom] = {}
        self._traces: dict[Word, Ratio] = {}
        # The word under each variable that is a normalised trace.
        self.words: dict[int, Word] = {}

    def _atom(self, form: sp.Expr) -> Atom:
        if form not in self._atoms:
            matrices = [letter.matrix for letter in traces.letters(form)]
            family: object = form
            if all(matrix.is_diagonal for matrix in matrices):
                family = matrices[0].shape
            elif len(matrices) == 1:
                family = matrices[0].name
            inner = form.form if isinstance(form, Pseudo) else form
            is_positive = not inner.has(traces.Applied, Pseudo) and is_semidefinite(traces.as_matrix(inner))
            self._atoms[form] = Atom(form, len(self._atoms), family, traces.is_symmetric(form), is_positive)
        return self._atoms[form]

    def of(self, form: sp.Expr) -> Element:
        if not form.has(Letter):
            return scalar(self.scalars.of(form))
        if form.is_Add:
            return added(pair for term in form.args for pair in self.of(term).items())
        if form.is_Mul:
            result = IDENTITY
            for factor in form.args:
                result = times(result, self.of(factor))
            return result
        base, power = form.as_base_exp() if form.is_Pow else (form, sp.S.One)
        if isinstance(base, Pseudo) and base.form.is_Pow and isinstance(base.form.base, Letter):
            base, power = Pseudo(base.form.base), power * base.form.exp
        return {(((self._atom(base), power),),): ONE}

    def form(self, element: Element) -> sp.Expr:
        return sp.Add(*(self.scalars.formula(c) * form_of(word) for word, c in element.items()))

    def _sample(self, word: Word) -> float:
        return prod(atom.sample ** float(power) for run in word for atom, power in run)

    def inverse(self, element: Element) -> Element:
        if not element:
            raise IrreducibleError("a block of the pencil is singular")
        if len(element) == 1:
            ((word, c),) = element.items()
            if any(isinstance(atom.form, Pseudo) for atom in atoms(word)):
                raise IrreducibleError("a pseudoinverse is inverted")
            self.scalars.never_zero(c.top)
            return {tuple(tuple((atom, -power) for atom, power in run) for run in word[::-1]): ONE / c}
        if (split := self._on_range_and_kernel(element)) is not None:
            return split
        atom = self._atom(self.form(element) ** -1)
        if atom.inverts is None:
            atom.inverts = element
            atom.is_symmetric = all(element.get(word[::-1]) == c for word, c in element.items()) and all(
                inner.is_symmetric for word in element for inner in atoms(word)
            )
            atom.is_semidefinite = all(
                _is_semidefinite(word) and self.scalars.sign(c, strictly=False) > 0
                for word, c in element.items()
            )
            sample = sum(self.scalars.sample(c) * self._sample(word) for word, c in element.items())
            atom.sample = 1 / (sample or 1)
        return {(((atom, sp.S.One),),): ONE}

    def _on_range_and_kernel(self, element: Element) -> Element | None:
        """The inverse of a·Aᵖ + c·(I - A·A⁺), or of a·A·A⁺ + c·I, if the element is that."""
        for word, a in element.items() if len(element) == 2 and () in element else ():
            pseudos = (atom.form for atom in atoms(word) if isinstance(atom.form, Pseudo))
            if any(self.of(x.form * x) == {word: ONE} for x in pseudos) and (whole := a + element[()]):
                self.scalars.never_zero(whole.top * element[()].top)
                return {(): ONE / element[()], word: ONE / whole - ONE / element[()]}
        for word, a in element.items() if len(element) == 3 and () in element else ():
            if len(found := atoms(word)) == 1 and isinstance(found[0].form, Letter) and word[0][0][1] > 0:
                letter, c = found[0].form, element[()]
                kernel = plus(IDENTITY, self.of(letter * Pseudo(letter)), -ONE)
                if plus({word: a}, kernel, c) == element:
                    self.scalars.never_zero(a.top * c.top)
                    return plus(
                        times(scalar(ONE / a), self.of(Pseudo(letter) ** word[0][0][1])), kernel, ONE / c
                    )
        return None

    def known_trace(self, word: Word) -> Ratio | None:
        return self._traces.get(cyclic(word)) if word else ONE

    def trace(self, element: Element) -> Ratio:
        """Over the order."""
        return total(
            c * self._trace(word) for word, c in added((cyclic(w), c) for w, c in element.items()).items()
        )

    def _trace(self, word: Word) -> Ratio:
        if not word:
            return ONE
        if word not in self._traces:
            value = self.explicit(form_of(word))
            if value is not None and not any(atom.inverts for atom in atoms(word)):
                self._traces[word] = self.scalars.of(value) if value != 0 else ZERO
            else:
                variable = self.scalars.fresh("t", self._sign(word), self._sample(word))
                self.words[variable], self._traces[word] = word, single(variable)
        return self._traces[word]

    def _sign(self, word: Word) -> Sign:
        """A trace of two semidefinite matrices is not negative, and with one nonzero letter positive."""
        if turns_into_two(word, _is_semidefinite):
            letters = {atom.form for atom in atoms(word) if not atom.inverts}
            is_plain = all(isinstance(x, Letter) and not _may_vanish(x) for x in letters)
            return "positive" if len(letters) < 2 and is_plain else "nonnegative"
        form = form_of(word).xreplace({OFFSET: sp.S.Zero})
        is_real = not form.has(sp.I) and all(x.is_real for x in form.free_symbols)
        return (
            "real"
            if is_real and all(x.is_real for a in traces.letters(form) for x in a.matrix.free_symbols)
            else "complex"
        )


def _may_vanish(letter: Letter) -> bool:
    entries = getattr(letter.matrix, "entries", None)
    return entries is not None and not any(entry.is_nonzero for entry in entries)
