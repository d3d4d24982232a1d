"""Letters for what contraction leaves of kron, vec, hadamard and diag, so that inverses of them have rules.

kron(P, Q) is kron(I, Q) @ kron(P, I), and a word between two identities is a word of such letters. vec(P) is
kron(I, P) @ vec(I). Every relation between these letters is found by contracting their products.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import product
from typing import NamedTuple

import sympy as sp

from resolvent.derive.calculus.matrices.coefficients import Ratio
from resolvent.derive.calculus.matrices.determinant_laws import DeterminantLaws
from resolvent.derive.calculus.matrices.letters import Letter
from resolvent.derive.calculus.matrices.rewriting import Polynomial, Rule, collected, minus, order, times
from resolvent.derive.calculus.matrices.tensors.contraction import contracted
from resolvent.derive.calculus.matrices.tensors.diagonals import entrywise_product, is_diagonal
from resolvent.derive.language import matrices as m
from resolvent.derive.language.matrix_operators import Power
from resolvent.derive.language.tensors import TENSORS, AsDiagonal, DiagonalOf, Hadamard, Kronecker, Vectorised

# The most products that one proof contracts in search of rules.
MAX_PRODUCTS = 300
# Letters that commute breed rules without end, so past this many the search stops.
MAX_RULES = 250
CONTRACTED = "Contract the indices of these products:"
LIFTED = "A rule still holds inside a Kronecker product with I:"
_FUNCTIONS = (m.Inverse, m.PseudoInverse, m.SquareRoot, m.Spectral, Power)


class _Lift(NamedTuple):
    """kron(I(before), letter, I(after))"""

    before: sp.Expr
    letter: str
    after: sp.Expr


class TensorAlgebra(DeterminantLaws):
    def __init__(self, pinned: Iterable[sp.Basic]) -> None:
        super().__init__(pinned)
        self._lifts: dict[str, _Lift] = {}
        # The words of which a letter is the Hadamard product.
        self._entrywise: dict[str, tuple[str, ...]] = {}
        self._stated: set[str] = set()
        self._contracted_words: set[str] = set()
        self._lifted_rules: set[Hashable] = set()

    def _inside(self, p: Polynomial) -> Polynomial:
        """An argument, by the rules so far. The steps of the proof show those rules."""
        return self.reduced(p, self.rewriting.rules_for_scalars)

    def _linear(self, image: Callable[[str], Polynomial], p: Polynomial) -> Polynomial:
        return collected(term for word, c in p.items() for term in times(c, image(word)).items())

    def _lift(self, before: sp.Expr, letter: str, after: sp.Expr) -> str:
        if before == after == 1:
            return letter
        if inner := self._lifts.get(letter):
            before, letter, after = (
                sp.expand(before * inner.before),
                inner.letter,
                sp.expand(after * inner.after),
            )
        key = _Lift(before, letter, after)
        if key not in self._names:
            matrix = self.letters[letter].matrix
            matrix = matrix if after == 1 else Kronecker(matrix, m.Identity(after))
            matrix = matrix if before == 1 else Kronecker(m.Identity(before), matrix)
            # With the letters of one side all above those of the other, finitely many rules commute them.
            self._names[key] = name = chr(0x1000 * (2 + (before == 1) - (after == 1)) + len(self._names))
            self.letters[name], self._lifts[name] = Letter(matrix), key
        return self._names[key]

    def _lifted(self, before: sp.Expr, p: Polynomial, after: sp.Expr) -> Polynomial:
        return collected(("".join(self._lift(before, x, after) for x in word), c) for word, c in p.items())

    def _hadamard_letter(self, words: Sequence[str], shape: m.Shape) -> str:
        flat = tuple(sorted(part for word in words for part in self._entrywise.get(word, (word,))))
        matrix = entrywise_product(self.spelt(word, shape[0]) for word in flat)
        letter = self._letter((Hadamard, flat, shape), matrix)
        self._entrywise[letter] = flat
        return letter

    def _hadamard(self, factors: Sequence[Polynomial], shape: m.Shape) -> Polynomial:
        result, *others = map(self._inside, factors)
        for other in others:
            self.rewriting.spend(len(result) * len(other))
            pairs = product(result.items(), other.items())
            result = collected((self._hadamard_letter([u, v], shape), a * b) for (u, a), (v, b) in pairs)
        return result

    def _diagonal_of(self, word: str, size: sp.Expr) -> Polynomial:
        """A word and its transpose get the same letter."""
        turned = self._inside(self.transposed(self.word(word)))
        if all(order(other) < order(word) for other in turned):
            return self._linear(lambda other: self._diagonal_of(other, size), turned)
        return self._own(DiagonalOf(self.spelt(word, size)))

    def _own(self, node: m.Matrix) -> Polynomial:
        return self.word(self._pair(node, node, isinstance(node, AsDiagonal))[0])

    def transposed(self, p: Polynomial) -> Polynomial:
        for letter in dict.fromkeys("".join(p)):
            if letter in self._transposes:
                continue
            if lift := self._lifts.get(letter):
                turned = self.transposed(self.word(lift.letter))
                self._transposes[letter] = self._lifted(lift.before, turned, lift.after)
            elif words := self._entrywise.get(letter):
                factors = [self.transposed(self.word(word)) for word in words]
                self._transposes[letter] = self._hadamard(factors, self.shape(letter)[::-1])
        return super().transposed(p)

    def _expanded(self, node: m.Matrix) -> Polynomial:
        is_function = isinstance(node, _FUNCTIONS) and node.has(Kronecker)
        if is_function and isinstance(m.unscaled(apart := contracted(node))[1], Kronecker):
            return self(apart)
        if not isinstance(node, TENSORS):
            return super()._expanded(node)
        if isinstance(node, Hadamard):
            return self._hadamard([self(part) for part in node.args], node.shape)
        one, p, (rows, columns) = sp.S.One, self._inside(self(node.args[-1])), node.args[-1].shape
        if isinstance(node, Kronecker):
            left = self._lifted(one, self._inside(self(node.left)), columns)
            return self.product(self._lifted(node.left.shape[0], p, one), left)
        if node.shape == (1, 1) or (isinstance(node, Vectorised) and columns == 1):
            return p
        if isinstance(node, Vectorised):
            return self.product(self._lifted(columns, p, one), self._own(Vectorised(m.Identity(columns))))
        if isinstance(node, DiagonalOf):
            return self._linear(lambda word: self._diagonal_of(word, rows), p)
        return self._linear(lambda word: self._own(AsDiagonal(self.spelt(word))), p)

    def _determinant(self, node: m.Matrix) -> Ratio:
        if node.has(Kronecker) and not isinstance(apart := contracted(m.Determinant(node)), m.Determinant):
            return self.scalar(apart)
        return super()._determinant(node)

    def _lift_rules(self) -> None:
        contexts = dict.fromkeys((lift.before, lift.after) for lift in self._lifts.values())
        rules = [*self.rewriting.rules.values(), *self.rewriting.spare.values()]
        for (before, after), rule in product(contexts, rules):
            relation = minus(self.word(rule.lead), rule.tail) if rule.lead else rule.tail
            is_met = all(_Lift(before, x, after) in self._names for x in max(relation, key=order))
            if is_met and (before, after, rule) not in self._lifted_rules:
                self._lifted_rules.add((before, after, rule))
                self.rewriting.add(self._lifted(before, relation, after), [rule], LIFTED)

    def _paired(self) -> list[str]:
        """The letters whose products may help to undo an inverse or other function of tensors.

        Those that earlier pairs gave are left out, but for Kronecker products, or there would be no end.
        """
        self._stated = self._stated or set(self.letters)
        if not any(x.argument is not None and x.matrix.has(*TENSORS) for x in self.letters.values()):
            return []
        return [
            name
            for name, letter in self.letters.items()
            if name in self._stated or name in self._lifts or isinstance(letter.matrix, Vectorised)
        ]

    def _may_contract(self, pair: str) -> bool:
        if self.shape(pair[0])[1] != self.shape(pair[1])[0] or self.shape(pair[0])[1] == 1:
            return False
        a, b = (self._lifts.get(letter) for letter in pair)
        if a and b:
            return (a.before, a.after) != (b.before, b.after)
        if (a or b) and any(lift.letter in pair for lift in self._lifts.values()):
            return True
        left, right = (self.letters[letter].matrix for letter in pair)
        is_active = (a or is_diagonal(left) or left.shape[0] == 1) and (
            b or is_diagonal(right) or right.shape[1] == 1
        )
        return bool(is_active) and (left.has(*TENSORS) or right.has(*TENSORS))

    def _contract_word(self, word: str) -> None:
        is_due = word not in self._contracted_words and len(self._contracted_words) < MAX_PRODUCTS
        if is_due and (matrix := self.spelt(word)).has(*TENSORS):
            self._contracted_words.add(word)
            relation = minus(self.word(word), self(contracted(matrix, thorough=True)))
            for same in (relation, self.transposed(relation)):
                self.rewriting.add(same, reason=CONTRACTED)

    def _contract_trace(self, word: str, atom: Ratio) -> None:
        used: set[Rule] = set()
        size = self.shape(word)[0]
        trace = m.Trace(self.shown(self.reduced(self.word(word), used), (size, size)))
        if self.field.learn(atom + -self.scalar(contracted(trace, thorough=True))):
            self.rewriting.rules_for_scalars |= used

    def is_exhausted(self) -> bool:
        return bool(self._contracted_words) and len(self.rewriting.rules) > MAX_RULES

    def relate_tensors(self, difference: Polynomial) -> None:
        """Add the rules that contraction gives for pairs of letters, for traces, and for these words."""
        if not any(letter.matrix.has(*TENSORS) for letter in self.letters.values()):
            return
        self._lift_rules()
        for pair in filter(self._may_contract, map("".join, product(self._paired(), repeat=2))):
            self._contract_word(pair)
        scalars = [lead for lead in self.rewriting.rules if self.shape(lead) == (1, 1)]
        for word in [*difference, *self.reduced(difference, set()), *scalars]:
            self._contract_word(word)
        for word, atom in list(self.traces.items()):
            if self.spelt(word).has(*TENSORS):
                self._contract_trace(word, atom)
