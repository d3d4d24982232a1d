"""The body of a mean as a sum of monomials.

What is no polynomial in the random matrices stays whole, as a random letter or in a coefficient. The
inverses of one Gaussian matrix and of its Gram matrices are all written with one letter, inv(TᵀT).
"""

from collections.abc import Callable, Iterable
from functools import reduce
from itertools import pairwise

import sympy as sp

from resolvent.derive.calculus.matrices.chains import flattened
from resolvent.derive.calculus.matrices.means.monomials import (
    MAX_TERMS,
    Alphabet,
    Monomial,
    Sum,
    Word,
    depends,
    too_many_terms,
)
from resolvent.derive.language import matrices as m
from resolvent.derive.language.matrix_kinds import Gaussian, Orthogonal
from resolvent.derive.language.matrix_walker import Walker
from resolvent.derive.language.tensors import AsDiagonal, Hadamard

ONE = sp.S.One
_MAX_POWER = 200
# The orders of the determinants that are written in traces.
_ORDERS = (1, 2, 3, 4, 5, 6)


def _is_invertible(matrix: m.Matrix) -> bool:
    if isinstance(matrix, m.Transposed | m.SquareRoot):
        return _is_invertible(matrix.matrix)
    if isinstance(matrix, m.MatrixProduct):
        return all(map(_is_invertible, matrix.args))
    return isinstance(matrix, m.Inverse) or (isinstance(matrix, m.Named) and matrix.is_invertible)


class Expansion(Walker[Sum]):
    """`is_tall(rows, columns)` picks the form of a pseudoinverse. A fixed sum is a letter unless `opens`."""

    task = "an exact mean"

    def __init__(
        self,
        variables: Iterable[m.Named],
        is_tall: Callable[[sp.Expr, sp.Expr], bool] | None = None,
        opens: bool = False,
    ) -> None:
        super().__init__()
        self.alphabet, self.is_tall, self.opens = Alphabet(variables), is_tall, opens
        # For each inverted Gaussian matrix, the letter T, itself or its transpose, that has no fewer rows.
        self.tall: dict[m.Named, str] = {}
        self._plain: dict[str, m.Named] = {}
        # Beside a random stack, the fixed ones are taken apart too.
        self._has_blocks = False
        for variable in self.alphabet.variables:
            letter = self.alphabet.letter(variable)
            self._plain |= {letter: variable, self.alphabet.turned[letter]: variable}

    def _is_random(self, node: sp.Basic) -> bool:
        return depends(node, self.alphabet.variables)

    def expanded(self, body: sp.Basic) -> Sum:
        """Each coefficient is read once more, since two roots in it may have made a whole power."""
        self._has_blocks = any(map(self._is_random, body.atoms(m.Stack)))
        parts = (
            self.times(self(c), {monomial: ONE}) if self._is_random(c) else {monomial: c}
            for monomial, c in self(body).items()
        )
        return self.alphabet.collected(term for part in parts for term in part.items())

    def is_closed(self, total: Sum) -> bool:
        """Whether it is a polynomial in the random matrices and in their inverse Gram matrices."""
        alphabet, grams = self.alphabet, {self.gram(tall) for tall in self.tall.values()}
        others = {x for monomial in total for x in monomial.letters} & alphabet.random - set(self._plain)
        is_known = all(x in alphabet.powers and alphabet.powers[x][0] in grams for x in others)
        return is_known and not any(map(self._is_random, set(total.values())))

    def word(self, *letters: str) -> Sum:
        return self.alphabet.collected([(self.alphabet.monomial(letters), ONE)])

    def times(self, p: Sum, q: Sum) -> Sum:
        if len(p) * len(q) > 8 * MAX_TERMS:
            raise too_many_terms()
        return self.alphabet.collected(
            (self.alphabet.monomial(u.word + v.word, u.traces + v.traces), a * b)
            for u, a in p.items()
            for v, b in q.items()
        )

    def _added(self, parts: Iterable[Sum]) -> Sum:
        return self.alphabet.collected(term for part in parts for term in part.items())

    def _whole(self, node: sp.Basic) -> Sum:
        if not isinstance(node, m.Matrix):
            return {Monomial(): node} if node != 0 else {}
        letter = self.alphabet.letter(node)
        if isinstance(node, Orthogonal):
            other = self.alphabet.turned[letter]
            self.alphabet.relate({(letter, other): (), (other, letter): ()})
        return self.word(letter)

    def gram(self, tall: str) -> str:
        matrix = self.alphabet.spelt((self.alphabet.turned[tall], tall))
        return self.alphabet.power(self.alphabet.letter(matrix, matrix), ONE)

    def _pseudoinverse(self, letter: str) -> Word:
        tall = self.tall[self._plain[letter]]
        word = self.alphabet.power(self.gram(tall), -ONE), self.alphabet.turned[tall]
        return word if letter == tall else self.alphabet.transposed(word)

    def _fixed_inverse(self, word: Word) -> Word:
        alphabet = self.alphabet
        base, exponent = alphabet.powers[alphabet.letter(alphabet.spelt(word))]
        return (alphabet.power(base, -exponent),)

    def _inverse_factor(self, word: Word) -> Word | None:
        """The inverse of a square word that has no square part."""
        alphabet, variable = self.alphabet, self._plain.get(word[-1])
        if word[0] in alphabet.identities:
            return word
        if not alphabet.random.intersection(word) or (len(word) == 1 and word[0] in alphabet.powers):
            return self._fixed_inverse(word)
        if not (self.is_tall and isinstance(variable, Gaussian)):
            return None
        if len(word) == 1:
            self.tall.setdefault(variable, alphabet.letter(variable))
            return self._pseudoinverse(word[0])
        if word == (alphabet.turned[word[-1]], self.tall.get(variable, word[-1])) and word[0] != word[1]:
            self.tall[variable] = word[-1]
            return (alphabet.power(self.gram(word[-1]), -ONE),)
        return None

    def _inverse_word(self, word: Word) -> Word | None:
        """If a product of square matrices is invertible, so is each of them."""
        shapes = self.alphabet.shapes
        cuts = [0, *(i + 1 for i, letter in enumerate(word) if shapes[letter][1] == shapes[word[0]][0])]
        found: Word = ()
        for start, end in pairwise(cuts):
            if (part := self._inverse_factor(word[start:end])) is None:
                return None
            found = part + found
        return found

    def _pseudoinverse_word(self, word: Word) -> Word | None:
        """For X, Xᵀ, X, ... in turn, with invertible matrices at an end that has the smaller size."""
        alphabet = self.alphabet
        places = [i for i, letter in enumerate(word) if letter in alphabet.random]
        if not (places and self.is_tall):
            return None
        left, core, right = word[: places[0]], word[places[0] : places[-1] + 1], word[places[-1] + 1 :]
        variable = self._plain.get(core[0])
        if not isinstance(variable, Gaussian) or variable.variance.is_zero is not False:
            return None
        if any(b != alphabet.turned[a] for a, b in pairwise(core)):
            return None
        if not all(_is_invertible(alphabet.matrices[letter]) for letter in left + right):
            return None
        if variable not in self.tall:
            letter = alphabet.letter(variable)
            self.tall[variable] = letter if self.is_tall(*variable.shape) else alphabet.turned[letter]
        if (left and core[0] == self.tall[variable]) or (right and core[-1] != self.tall[variable]):
            return None
        parts = (self._pseudoinverse(x) if x in core else self._fixed_inverse((x,)) for x in reversed(word))
        return tuple(letter for part in parts for letter in part)

    def _inverse(self, p: Sum, is_pseudo: bool = False) -> Sum | None:
        if len(p) != 1:
            return None
        (((word, traces), c),), alphabet = p.items(), self.alphabet
        if is_pseudo and word[0] in alphabet.identities and len(traces) == 1:
            word, traces = traces[0] if alphabet.shapes[word[0]][0] == 1 else word, ()
            if alphabet.shapes[word[0]][0] != 1:
                return None
        if is_pseudo and (traces or c.is_zero is not False):
            return None
        random = [trace for trace in traces if alphabet.random.intersection(trace)]
        if any(alphabet.shapes[trace[0]][0] != 1 for trace in random):
            return None
        invert = self._pseudoinverse_word if is_pseudo else self._inverse_word
        found = [inverse for w in (word, *random) if (inverse := invert(w) if w else ()) is not None]
        if len(found) <= len(random):
            return None
        c = sp.Mul(c, *alphabet.traced(trace for trace in traces if trace not in random))
        return alphabet.collected([(alphabet.monomial(found[0], found[1:]), 1 / c)])

    def _root(self, node: m.SquareRoot) -> Sum:
        base = self.alphabet.letter(flattened(node.matrix))
        if self.alphabet.powers.get(base) != (base, 1):
            return self._whole(node)
        return self.word(self.alphabet.power(base, sp.S.Half))

    def _stack(self, node: m.Stack) -> Sum:
        lefts = self.alphabet.block_columns(tuple(node.heights))
        rights = self.alphabet.block_columns(tuple(node.widths))
        return self._added(
            reduce(self.times, (self.word(left), self(block), self.word(self.alphabet.turned[right])))
            for left, row in zip(lefts, node.args, strict=True)
            for right, block in zip(rights, row, strict=True)
        )

    def _power(self, node: sp.Pow) -> Sum:
        if not node.exp.is_Integer or abs(node.exp) > _MAX_POWER:
            return self._whole(node)
        if node.exp > 0:
            return reduce(self.times, [self(node.base)] * int(node.exp))
        inverse = self._inverse(self(node.base)) if self._is_random(node) else None
        return reduce(self.times, [inverse] * int(-node.exp)) if inverse else self._whole(node)

    def _determinant(self, matrix: m.Matrix) -> Sum:
        """By Newton's identities, k·e_k = Σ (-1)^(i-1)·e_(k-i)·tr(M^i)."""
        sums = [{Monomial(): ONE}]
        for k in range(1, int(matrix.shape[0]) + 1):
            powers = (m.Trace(m.product([matrix] * i)) * (-1) ** (i - 1) / k for i in range(1, k + 1))
            sums.append(self._added(map(self.times, map(self, powers), sums[::-1])))
        return sums[-1]

    def rule(self, node: sp.Basic) -> Sum:
        alphabet = self.alphabet
        match node:
            case sp.Expr() if not node.has(m.Functional):
                return self._whole(node)
            case m.Zero():
                return {}
            case m.MatrixSum() if not (self.opens or self._is_random(node)):
                return self._whole(flattened(node))
            case m.MatrixSum() | sp.Add():
                return self._added(map(self, node.args))
            case m.MatrixProduct() | m.Scaled() | sp.Mul():
                return reduce(self.times, map(self, node.args))
            case sp.Pow():
                return self._power(node)
            case m.Trace() if not node.matrix.is_scalar:
                terms = self(node.matrix).items()
                return alphabet.collected((alphabet.monomial((), (x.word, *x.traces)), c) for x, c in terms)
            case m.Determinant() if (
                self.is_tall and self._is_random(node) and node.matrix.shape[0] in _ORDERS
            ):
                return self._determinant(node.matrix)
            case m.Transposed():
                terms = self(node.matrix).items()
                return {Monomial(alphabet.transposed(x.word), x.traces): c for x, c in terms}
            case m.Inverse() | m.PseudoInverse():
                inverse = self._inverse(self(node.matrix), isinstance(node, m.PseudoInverse))
                return inverse or self._whole(flattened(node))
            case m.SquareRoot():
                return self._root(node)
            case m.Stack() if self.opens or self._has_blocks or self._is_random(node):
                return self._stack(node)
            case Hadamard() if node.shape[1] == 1 and sum(map(self._is_random, node.args)) == 1:
                fixed, moving = sorted(node.args, key=self._is_random)
                return self.times(
                    self.word(alphabet.letter(AsDiagonal(fixed), AsDiagonal(fixed))), self(moving)
                )
        return self._whole(node)
