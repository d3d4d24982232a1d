"""The relations between functions of matrices, as far as they follow from the rewriting rules so far.

If U·M = N·U, then U·f(M) = f(N)·U, since f is one polynomial on the eigenvalues of both. This gives
similarity, commuting and pushing through. With N a number it gives the functions of projectors and the like.
"""

from collections.abc import Iterator
from itertools import combinations, combinations_with_replacement, product
from typing import NamedTuple

import sympy as sp

from resolvent.derive.calculus.matrices import positivity
from resolvent.derive.calculus.matrices.coefficients import Ratio
from resolvent.derive.calculus.matrices.exponents import is_at_least_zero
from resolvent.derive.calculus.matrices.function_letters import FunctionAlgebra, formula_of
from resolvent.derive.calculus.matrices.letters import rotations
from resolvent.derive.calculus.matrices.products import X, is_symmetric
from resolvent.derive.calculus.matrices.rewriting import Polynomial, Rule, collected, minus, order, times
from resolvent.derive.language import matrices as m
from resolvent.derive.language.matrix_kinds import PositiveDefinite
from resolvent.derive.language.matrix_operators import MatrixSeries, Power

PENROSE = "Penrose's equations for the pseudoinverse, each solved for its longest product:"
_INTERTWINED = "If U @ M = N @ U, then U @ f(M) = f(N) @ U for a power or other function f. Hence:"
_EIGENVALUE = "If M @ U = c*U, then f(M) @ U = f(c)*U. Hence:"
_EXPONENTS = "Exponents add, for powers of one matrix and for exponentials of matrices that commute:"
_CANCELLED = "A real matrix M is 0 if M.T @ M is. Hence:"
_ONLY_PSEUDOINVERSE = "Only one matrix satisfies Penrose's four equations. Hence:"
_ONLY_ROOT = "Only one square root is semidefinite. Hence:"
_TELESCOPED = "A sum of consecutive powers of K, times I - K, telescopes:"


class _Function(NamedTuple):
    letter: str
    node: m.Matrix
    argument: Polynomial
    # In X. For a pseudoinverse it is 1/X, and says nothing about the eigenvalue 0.
    formula: sp.Expr

    @property
    def is_pseudoinverse(self) -> bool:
        return isinstance(self.node, m.PseudoInverse)


class _Rules:
    def __init__(self, algebra: FunctionAlgebra) -> None:
        self.algebra, self.field = algebra, algebra.field
        # The rules behind the premise that is being tested.
        self.used: set[Rule] = set()

    def functions(self) -> list[_Function]:
        return [
            _Function(name, letter.matrix, letter.argument, formula_of(letter.matrix) or 1 / X)
            for name, letter in self.algebra.letters.items()
            if letter.argument is not None
            and isinstance(letter.matrix, m.PseudoInverse | m.SquareRoot | m.Spectral | Power)
        ]

    def reduced(self, *factors: Polynomial) -> Polynomial:
        return self.algebra.reduced(self.algebra.product(*factors), self.used)

    def holds(self, left: list[Polynomial], right: list[Polynomial]) -> bool:
        return not minus(self.reduced(*left), self.reduced(*right))

    def ratio(self, left: list[Polynomial], right: list[Polynomial]) -> Ratio | None:
        """The c for which the left product is c times the right one. It starts a new premise."""
        self.used = set()
        p, q = self.reduced(*left), self.reduced(*right)
        if not minus(p, q):
            return self.field.one
        if not p:
            return self.field.zero
        if p.keys() != q.keys():
            return None
        lead = max(p, key=order)
        c = p[lead] * q[lead] ** -1
        return c if not minus(p, times(c, q)) and self.field.divides(Ratio(self.field, c.below)) else None

    def conclude(self, reason: str, left: list[Polynomial], right: list[Polynomial]) -> None:
        relation = minus(self.algebra.product(*left), self.algebra.product(*right))
        self.algebra.rewriting.add(relation, self.used, reason)

    def _links(self, f: _Function, g: _Function) -> Iterator[str]:
        """The words U for which U·f and g·U may be equal."""
        words = [*f.argument, *g.argument]
        ends = [part for word in words for i in range(2, len(word) + 1) for part in (word[:i], word[-i:])]
        if f is not g and f.node.shape == g.node.shape:
            yield ""
        for word in dict.fromkeys([*self.algebra.letters, *ends]):
            if (
                self.algebra.shape(word)
                == (g.node.shape[0], f.node.shape[0])
                == (
                    g.node.shape[1],
                    f.node.shape[1],
                )
            ):
                yield word

    def _scale(self, f: _Function, c: Ratio) -> Ratio | None:
        """f(c·M)/f(M), where that is a number."""
        if not c + -self.field.one:
            return c
        sign, is_root = self.algebra.signed(c), isinstance(f.node, m.SquareRoot)
        if f.is_pseudoinverse:
            return c**-1 if sign.is_real and self.field.divides(c) else None
        return self._value(f, c) if isinstance(f.node, Power) or (is_root and sign.is_nonnegative) else None

    def _value(self, f: _Function, c: Ratio) -> Ratio | None:
        """f(c), if it surely has a value."""
        number = self.field.shown(c)
        if isinstance(f.node, m.Spectral):
            value = f.formula.xreplace({X: number})
            is_finite = f.formula == sp.exp(X) or value.is_finite
            return self.algebra.scalar(value) if is_finite else None
        k = f.node.exponent if isinstance(f.node, Power) else sp.S.Half
        return self.algebra.power(c, k, number**k) if is_at_least_zero(k) or self.field.divides(c) else None

    def intertwine(self, f: _Function, g: _Function) -> None:
        algebra = self.algebra
        for u in map(algebra.word, self._links(f, g)):
            c = self.ratio([u, f.argument], [g.argument, u])
            if c and f.is_pseudoinverse:
                turned = [algebra.transposed(h.argument) for h in (f, g)]
                c = c if self.holds([u, turned[0]], [{"": c}, turned[1], u]) else None
            if c and (scale := self._scale(f, c)):
                self.conclude(_INTERTWINED, [u, algebra.word(f.letter)], [{g.letter: scale}, u])

    def commute(self, f: _Function) -> None:
        self.used, own = set(), self.algebra.word(f.letter)
        self.conclude(_INTERTWINED, [own, f.argument], [f.argument, own])

    def eigenvalues(self, f: _Function) -> None:
        """The spaces on which the argument is a number: all, a letter, a kernel or a projector's range."""
        algebra, own, size = self.algebra, self.algebra.word(f.letter), f.node.shape[0]
        shift = f.argument.get("", self.field.zero)
        both = [algebra.word(""), minus(f.argument, {"": shift})]
        for u in both[1:]:
            if (c := self.ratio([f.argument, u], [u])) is not None:
                both.append(minus(f.argument, {"": c}))
        if (c := self.ratio([f.argument] * 2, [algebra.word("")])) and not c + -self.field.one:
            both += [minus(f.argument, {"": root}) for root in (c, -c)]
        for g in self.functions():
            if g.is_pseudoinverse:
                pairs = ((g.argument, algebra.word(g.letter)), (algebra.word(g.letter), g.argument))
                kernels = zip(pairs, g.node.shape[::-1], strict=True)
                both += [minus(algebra.word(""), algebra.product(*pair)) for pair, n in kernels if n == size]
        for side in (0, 1):
            letters = [algebra.word(x) for x in algebra.letters if algebra.shape(x)[side] == size]
            for u in both + letters:
                step = -1 if side else 1
                c = self.ratio([f.argument, u][::step], [u])
                if c is not None and self.reduced(u) and (value := self._value(f, c)) is not None:
                    self.conclude(_EIGENVALUE, [own, u][::step], [{"": value}, u])

    def zero_modes(self, f: _Function, g: _Function) -> None:
        """c·I + U·V and c·I + V·U have the same eigenvalues, but for c."""
        algebra, shift = self.algebra, f.argument.get("", self.field.zero)
        p, q = (minus(h.argument, {"": shift}) for h in (f, g))
        if len(p) != 1 or not any(
            not minus(q, {turn: c}) for word, c in p.items() for turn in rotations(word)
        ):
            return
        excess = f.node.shape[0] - g.node.shape[0]
        if (value := self._value(f, shift) if excess else self.field.zero) is not None:
            gap = algebra.scalar(excess) * value
            if self.field.learn(algebra.trace(f.letter) + -(algebra.trace(g.letter) + gap)):
                algebra.facts[m.Trace(f.node)] = m.Trace(g.node) + self.field.shown(gap)

    def _excess(self, group: tuple[_Function, ...], target: _Function | None) -> Polynomial | None:
        """The exponents of the exponentials less that of the target, if they commute and it is a number."""
        total = collected(term for f in group for term in f.argument.items())
        rest = self.reduced(minus(total, target.argument if target else {}))
        pairs = ([f.argument, g.argument] for f, g in combinations(group, 2))
        return rest if set(rest) <= {""} and all(self.holds(pair, pair[::-1]) for pair in pairs) else None

    def add_exponents(self, group: tuple[_Function, ...], target: _Function | None) -> None:
        algebra, self.used, first = self.algebra, set(), group[0]
        left, right = [algebra.word(f.letter) for f in group], [algebra.word(target.letter if target else "")]
        everyone = [*group, *([target] if target else [])]
        if target in group or any(f.node.shape != first.node.shape for f in everyone):
            return
        if all(f.formula == sp.exp(X) for f in everyone):
            if (rest := self._excess(group, target)) is not None:
                self.conclude(
                    _EXPONENTS, left, [{"": algebra.exponential(rest.get("", self.field.zero))}, *right]
                )
        elif all(f.formula.as_base_exp()[0] == X for f in everyone):
            total = sp.Add(*(f.formula.as_base_exp()[1] for f in group))
            k = sp.expand(total - (target.formula.as_base_exp()[1] if target else 0))
            if k.is_Integer and all(self.holds([f.argument], [first.argument]) for f in everyone):
                rest = algebra.repeated(first.argument, abs(int(k)), first.node.shape[0])
                (left if k < 0 else right).append(rest)
                self.conclude(_EXPONENTS, left, right)

    def _stated(self, f: _Function) -> list[m.Matrix]:
        """The other parts of the statement that have its shape."""
        return [node for node in self.algebra.known if node.shape == f.node.shape and not node.has(f.node)]

    def recognise_root(self, f: _Function) -> None:
        algebra = self.algebra
        if positivity.is_invertible(f.node):
            algebra(m.Inverse(f.node))
        halves = [algebra.spelt(word[: len(word) // 2]) for word in f.argument if len(word) > 1]
        for node in dict.fromkeys([*self._stated(f), *(h for h in halves if h.shape == f.node.shape)]):
            if positivity.is_semidefinite(node):
                c = self.ratio([f.argument], [algebra(node)] * 2)
                if c and (scale := self._scale(f, c)):
                    self.conclude(_ONLY_ROOT, [algebra.word(f.letter)], [{"": scale}, algebra(node)])

    def _penrose(self, a: Polynomial, x: Polynomial) -> Iterator[tuple[list[Polynomial], list[Polynomial]]]:
        yield from (([a, x, a], [a]), ([x, a, x], [x]))
        b, y = self.algebra.transposed(a), self.algebra.transposed(x)
        yield from (([y, b], [a, x]), ([b, y], [x, a]), ([b, y, b], [b]), ([y, b, y], [y]))

    def _gram_factor(self, word: str, c: Ratio) -> Polynomial | None:
        """If the term is a positive multiple of Vᵀ·C·V with C semidefinite, C·V, or V if C is definite."""
        algebra, half = self.algebra, len(word) // 2
        left, middle, right = word[:half], word[half : len(word) - half], word[len(word) - half :]
        is_gram = not minus(algebra.transposed(algebra.word(left)), algebra.word(right))
        if not (word and is_gram and algebra.signed(c).is_positive):
            return None
        if not positivity.is_real(algebra.spelt(word)):
            return None
        if not middle or positivity.is_positive_definite(algebra.spelt(middle)):
            return algebra.word(right)
        return algebra.word(middle + right) if positivity.is_semidefinite(algebra.spelt(middle)) else None

    def pseudoinvert(self, f: _Function) -> None:
        algebra, own, self.used = self.algebra, self.algebra.word(f.letter), set()
        for left, right in self._penrose(f.argument, own):
            self.conclude(PENROSE, left, right)
        factors = [self._gram_factor(*term) for term in f.argument.items()]
        # A sum of Gram matrices has only the kernel that they all share.
        for v in filter(None, factors if None not in factors else []):
            self.conclude(_CANCELLED, [v, own, f.argument], [v])
            self.conclude(_CANCELLED, [f.argument, own, turned := algebra.transposed(v)], [turned])
        for node in self._stated(f):
            self.used = set()
            equations = self._penrose(f.argument, algebra(node))
            if positivity.is_real(node) and all(self.holds(*equation) for equation in equations):
                self.conclude(_ONLY_PSEUDOINVERSE, [own], [algebra(node)])

    def telescope(self, node: MatrixSeries) -> None:
        """For a geometric series with no negative power, whose ends cannot cross."""
        algebra, term, (low, high), self.used = self.algebra, node.term, node.ends, set()
        if not isinstance(term, Power) or term.exponent != node.variable or term.matrix.has(node.variable):
            return
        if is_at_least_zero(low) and is_at_least_zero(sp.expand(high - low + 1)):
            own, gap = algebra(node), minus(algebra.word(""), algebra(term.matrix))
            ends = algebra(Power(low, term.matrix) - Power(high + 1, term.matrix))
            if is_symmetric(term.matrix):
                self.conclude(_TELESCOPED, [algebra.transposed(own)], [own])
            for turn in (dict, algebra.transposed):
                for pair in ((own, gap), (gap, own)):
                    self.conclude(_TELESCOPED, list(map(turn, pair)), [turn(ends)])


def relate_functions(algebra: FunctionAlgebra) -> None:
    """Give the algebra the rules for its function letters whose premises it can now prove."""
    rules = _Rules(algebra)
    for letter in list(algebra.letters.values()):
        if isinstance(letter.matrix, MatrixSeries):
            rules.telescope(letter.matrix)
    for f in rules.functions():
        if f.is_pseudoinverse:
            rules.pseudoinvert(f)
    functions = rules.functions()
    for letter in list(algebra.letters.values()) if functions else ():
        if isinstance(letter.matrix, PositiveDefinite):
            algebra(m.Inverse(letter.matrix))
    proper = [f for f in functions if not f.is_pseudoinverse]
    for f in proper:
        rules.eigenvalues(f)
        if isinstance(f.node, m.SquareRoot):
            rules.recognise_root(f)
    for f, g in product(functions, repeat=2):
        if (f.formula, f.is_pseudoinverse) == (g.formula, g.is_pseudoinverse):
            rules.intertwine(f, g)
    for f in proper:
        rules.commute(f)
    for f, g in combinations(proper, 2):
        if f.formula == g.formula and algebra.traces:
            rules.zero_modes(f, g)
    for count in range(1, 4 if len(proper) <= 6 else 3):
        for group, target in product(combinations_with_replacement(proper, count), [None, *proper]):
            rules.add_exponents(group, target)
