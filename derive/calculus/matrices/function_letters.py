"""Letters for pseudoinverses, whole powers, functions and sums of matrices, and for the special kinds.

Here each is taken apart as far as its form allows. function_rules.py finds the relations between them.
"""

from collections.abc import Iterable
from functools import reduce

import sympy as sp

from resolvent.derive.calculus.matrices import positivity
from resolvent.derive.calculus.matrices.coefficients import Ratio
from resolvent.derive.calculus.matrices.exponents import natural_terms
from resolvent.derive.calculus.matrices.products import X, applied, value_at
from resolvent.derive.calculus.matrices.rewriting import Polynomial, minus, times
from resolvent.derive.calculus.matrices.scalar_laws import ScalarLaws
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.matrix_kinds import Orthogonal
from resolvent.derive.language.matrix_operators import MatrixSeries, Power

MAX_FACTORS = 24


def formula_of(node: m.Matrix) -> sp.Expr | None:
    """The function of X that the node applies to the eigenvalues of its argument, if it is one."""
    match node:
        case Power():
            return X**node.exponent
        case m.SquareRoot():
            return sp.sqrt(X)
        case m.Spectral():
            return value_at(node.function, X)
    return None


def _elementary(formula: sp.Expr, matrix: m.Matrix) -> m.Matrix:
    """The function of the matrix, in sums, products and compositions of its simplest parts."""
    if not formula.has(X):
        return m.scaled(formula, m.Identity(matrix.shape[0]))
    if formula == X:
        return matrix
    if formula.is_Add:
        return m.total([_elementary(term, matrix) for term in formula.args])
    scalar, rest = formula.as_independent(X, as_Add=False)
    if scalar != 1:
        return m.scaled(scalar, _elementary(rest, matrix))
    if isinstance(formula, sp.exp) and _is_total(formula):
        exponent = _elementary(formula.exp, matrix)
        return applied(formula, matrix) if isinstance(exponent, m.Spectral) else applied(sp.exp(X), exponent)
    if not _is_total(formula, matrix):
        # (1 - exp(-x))/x may have a value where its factors have none.
        return applied(formula, matrix)
    if formula.is_Mul:
        return m.product([_elementary(factor, matrix) for factor in formula.args])
    if formula.is_Pow and formula.exp.is_integer and not formula.exp.has(X):
        return Power(formula.exp, _elementary(formula.base, matrix))
    return m.SquareRoot(matrix) if formula == sp.sqrt(X) else applied(formula, matrix)


def _is_total(formula: sp.Expr, matrix: m.Matrix | None = None) -> bool:
    """Whether each part of the formula has a value at each eigenvalue."""
    x = X
    if matrix is not None and positivity.is_semidefinite(matrix):
        x = sp.Dummy(nonnegative=True, positive=positivity.is_positive_definite(matrix) or None)
    divisors = [p.base for p in formula.atoms(sp.Pow) if p.base.has(X) and not p.exp.is_nonnegative]
    divisors += [f.args[0] for f in formula.atoms(sp.log) if f.has(X)]
    return all(divisor.xreplace({X: x}).is_positive for divisor in divisors)


class FunctionAlgebra(ScalarLaws):
    def __init__(self, pinned: Iterable[sp.Basic]) -> None:
        super().__init__(pinned)
        self._orthogonal: set[str] = set()
        # The equations that were used in taking the statement apart, for its steps.
        self.facts: dict[sp.Basic, sp.Basic] = {}

    def product(self, *factors: Polynomial) -> Polynomial:
        return reduce(self._multiplied, factors, self.word(""))

    def has_powers(self) -> bool:
        """Whether a root or a symbolic power has been met, of a matrix or of a scalar."""
        scalars = sp.Tuple(*self.field.meanings.values()).atoms(sp.Pow, sp.exp)
        return bool(scalars) or any(formula_of(x.matrix) is not None for x in self.letters.values())

    def repeated(self, p: Polynomial, count: int, size: sp.Expr) -> Polynomial:
        if abs(count) > MAX_FACTORS:
            raise BeyondMethod
        return self.product(*[self._inverse(p, size) if count < 0 else p] * abs(count))

    def trace(self, letter: str) -> Ratio:
        return self._trace(self.word(letter), self.shape(letter)[0])

    def _named(self, node: m.Named) -> Polynomial:
        p = super()._named(node)
        if isinstance(node, Orthogonal) and not self._orthogonal & set(p):
            turned = self.transposed(p)
            self._orthogonal |= {*p, *turned}
            for pair in ((p, turned), (turned, p)):
                self.rewriting.add(minus(self.product(*pair), self.word("")))
        return p

    def _inverse_letter(self, p: Polynomial, size: sp.Expr) -> Polynomial:
        if len(p) == 1 and set(p) <= self._orthogonal:
            leaf = self.shown(p, (size, size))
            self.facts[m.Inverse(leaf)] = self.shown(self.transposed(p), leaf.shape)
            return self.transposed(p)
        return super()._inverse_letter(p, size)

    def _power(self, p: Polynomial, exponent: sp.Expr, size: sp.Expr) -> Polynomial:
        if exponent.is_Integer:
            return self.repeated(p, int(exponent), size)
        if exponent.is_negative:
            self._inverse(p, size)
        if len(p) <= 1:
            ((word, c),) = p.items() or [("", self.field.zero)]
            scale = self.power(c, exponent, sp.Pow(self.field.shown(c), exponent))
            return times(scale, self._power_of_word(word, exponent, size))
        return self._split_power(p, exponent, size)

    def _power_of_word(self, word: str, exponent: sp.Expr, size: sp.Expr) -> Polynomial:
        if not word:
            return self.word("")
        if (period := (word * 2).index(word, 1)) < len(word):
            return self._power(self.word(word[:period]), exponent * (len(word) // period), size)
        if word in self._orthogonal and isinstance(self.letters[word].matrix, m.Transposed):
            return self._power(self.transposed(self.word(word)), -exponent, size)
        if len(word) == 1 and (argument := self.letters[word].argument):
            match inner := self.letters[word].matrix:
                case m.Inverse():
                    return self._power(argument, -exponent, size)
                case m.Spectral() if formula_of(inner) == sp.exp(X):
                    return self._applied(
                        applied(sp.exp(X), exponent * inner.matrix), times(self.scalar(exponent), argument)
                    )
        return self._split_power(self.word(word), exponent, size)

    def _split_power(self, p: Polynomial, exponent: sp.Expr, size: sp.Expr) -> Polynomial:
        terms, number = natural_terms(exponent) or ({sp.expand(exponent): 1}, 0)
        factors = [self.repeated(p, number, size)]
        for term, count in terms.items():
            letter = super()._applied(Power(term, self.shown(p, (size, size))), p)
            factors.append(self.repeated(letter, count, size))
        return self.product(*factors)

    def _pseudoinverse(self, node: m.Matrix, p: Polynomial) -> Polynomial:
        if not p:
            return {}
        if not positivity.is_real(node):
            raise BeyondMethod
        if positivity.is_invertible(node.matrix):
            self.facts[node] = m.Inverse(node.matrix)
            return self._inverse(p, node.shape[0])
        return super()._applied(node, p)

    def _applied(self, node: m.Matrix, p: Polynomial) -> Polynomial:
        match node:
            case Power():
                return self._power(p, node.exponent, node.shape[0])
            case m.PseudoInverse():
                return self._pseudoinverse(node, p)
        return super()._applied(node, p)

    def _spectral(self, node: m.Spectral) -> Polynomial:
        formula, matrix = value_at(node.function, X), node.matrix
        if any(f.function.has(m.Mapped) for f in node.atoms(m.Mapped)):
            # A trace in the formula binds the same variable again.
            return self.word(self._pair(node, node, True)[0])
        if isinstance(matrix, m.Spectral) and positivity.is_real(matrix.matrix):
            return self(applied(formula.xreplace({X: value_at(matrix.function, X)}), matrix.matrix))
        whole = applied(formula, matrix)
        if (parts := _elementary(formula, matrix)) != whole:
            if not isinstance(parts, m.Spectral):
                self.facts[node] = parts
            return self(parts)
        p = self._applied(whole, self(matrix))
        above, below = sp.fraction(sp.together(formula))
        if below.has(X) and _is_total(above, matrix) and _is_total(below, matrix):
            top, bottom = (self(_elementary(part, matrix)) for part in (above, below))
            self.rewriting.add(minus(self.product(bottom, p), top))
        return p

    def _expanded(self, node: m.Matrix) -> Polynomial:
        match node:
            case Power() if isinstance(node.matrix, Power):
                return self(Power(node.exponent * node.matrix.exponent, node.matrix.matrix))
            case Power() if isinstance(node.matrix, m.Inverse):
                self(node.matrix)
                return self(Power(-node.exponent, node.matrix.matrix))
            case Power() | m.PseudoInverse():
                return self._applied(node, self(node.matrix))
            case m.Spectral():
                return self._spectral(node)
            case MatrixSeries():
                return self.word(self._pair(node, node, False)[0])
        return super()._expanded(node)
