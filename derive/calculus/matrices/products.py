"""Matrix expressions in one spelling, so that a matrix is recognised wherever it stands in a product."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import product

import sympy as sp

from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.matrix_operators import Gradient, Jacobian, MatrixSeries, Mean, Power
from resolvent.derive.language.matrix_walker import Walker
from resolvent.derive.language.tensors import TENSORS, AsDiagonal, DiagonalOf, Hadamard, Kronecker, Vectorised

MAX_TERMS = 256
# An eigenvalue.
X = sp.Dummy("x", real=True)

Word = tuple[m.Matrix, ...]


def parts(node: sp.Basic) -> Iterator[m.Matrix]:
    """The matrices in an expression, outermost first, without those under its scalars' traces."""
    if isinstance(node, m.Matrix):
        yield node
    for argument in () if isinstance(node, m.Named) else node.args:
        if isinstance(argument, m.Matrix | sp.Tuple):
            yield from parts(argument)


def leaves(node: m.Matrix) -> set[m.Named]:
    return {part for part in parts(node) if isinstance(part, m.Named)}


def value_at(function: sp.Lambda, value: sp.Expr) -> sp.Expr:
    """A trace in the function may bind the same variable again, and is left alone."""
    (x,), traces = function.variables, function.expr.atoms(m.Functional)
    if any(x in trace.free_symbols for trace in traces):
        raise InputError("a trace inside the function of a matrix cannot depend on that function's x.")
    return function.expr.xreplace({x: value} | {trace: trace for trace in traces})


def applied(formula: sp.Expr, matrix: m.Matrix) -> m.Spectral:
    """The matrix whose eigenvalues are this formula in X."""
    return m.Spectral(sp.Lambda(X, formula), matrix)


class _Tidy(Walker[m.Matrix]):
    """Transposes stand on declared matrices and scalars in front, and the terms of a sum are in order."""

    task = "the test for a symmetric matrix"

    def rule(self, node: m.Matrix) -> m.Matrix:
        match node:
            case m.Named() | m.Identity() | m.Zero() | Gradient() | Jacobian():
                return node
            case m.Transposed():
                return self._transposed(self(node.matrix))
            case m.Scaled():
                return m.scaled(node.scalar, self(node.matrix))
            case m.MatrixProduct():
                scalars, bare = zip(*(m.unscaled(self(factor)) for factor in node.args), strict=True)
                kept = [factor for factor in bare if not isinstance(factor, m.Identity)]
                return m.scaled(sp.Mul(*scalars), m.product(kept or bare[:1]))
            case m.MatrixSum():
                return _collected([self(term) for term in node.args])
            case m.Inverse():
                scalar, matrix = m.unscaled(self(node.matrix))
                return m.scaled(1 / scalar, m.Inverse(matrix))
            case m.Spectral():
                return applied(value_at(node.function, X), self(node.matrix))
            case m.SquareRoot() | m.PseudoInverse() | m.Entrywise() | m.Slope() | Power():
                return type(node)(*node.args[:-1], self(node.matrix))
            case Kronecker() | Hadamard() | Vectorised() | DiagonalOf() | AsDiagonal():
                scalars, bare = zip(*(m.unscaled(self(part)) for part in node.args), strict=True)
                ordered = sp.ordered(bare) if isinstance(node, Hadamard) else bare
                return m.scaled(sp.Mul(*scalars), type(node)(*ordered))
            case Mean() if node.is_scalar:
                return node
            case Mean() | MatrixSeries():
                return type(node)(self(node.args[0]), *node.args[1:])
            case m.Stack():
                return m.Stack(*(sp.Tuple(*map(self, row)) for row in node.args))
        return super().rule(node)

    def _transposed(self, node: m.Matrix) -> m.Matrix:
        match node:
            case m.Named() | Gradient() | Jacobian():
                return node if node.is_symmetric else node.T
            case m.Identity() | m.Spectral() | AsDiagonal():
                return node
            case Vectorised() | DiagonalOf():
                return node.T
            case Kronecker() | Hadamard():
                return self(type(node)(node.left.T, node.right.T))
            case Mean() if node.is_scalar:
                return node
            case Mean() | MatrixSeries():
                return self(type(node)(node.args[0].T, *node.args[1:]))
            case m.Zero():
                return m.Zero(*node.shape[::-1])
            case m.Transposed():
                return self(node.matrix)
            case m.MatrixProduct() | m.MatrixSum():
                return self(type(node)(*(part.T for part in node.args[::-1])))
            case m.Stack():
                return m.Stack(*(sp.Tuple(*(self(x.T) for x in row)) for row in zip(*node.args, strict=True)))
        return self(type(node)(*node.args[:-1], node.args[-1].T))


def tidy(node: m.Matrix) -> m.Matrix:
    return _Tidy()(node)


def _coefficients(node: m.Matrix) -> list[tuple[sp.Expr, m.Matrix]]:
    scalar, bare = m.unscaled(node)
    return [(scalar * c, term) for c, term in map(m.unscaled, m.terms(bare))]


def _collected(terms: Sequence[m.Matrix]) -> m.Matrix:
    """The sum of tidy terms, with their common factor in front."""
    found: dict[m.Matrix, sp.Expr] = defaultdict(lambda: sp.S.Zero)
    for c, term in (pair for each in terms for pair in _coefficients(each)):
        found[term] += c
    order = sorted(found, key=lambda term: (isinstance(term, m.Identity), sp.default_sort_key(term)))
    if len(order) == 1:
        return m.scaled(found[order[0]], order[0])
    powers = [found[term].as_coeff_Mul()[1].as_powers_dict() for term in order]
    common = sp.Mul(*(b**k for b, k in powers[0].items() if all(other.get(b) == k for other in powers)))
    common *= found[order[0]].as_coeff_Mul()[0] or 1
    return m.scaled(common, m.total([term * (found[term] / common) for term in order]))


def affine(node: m.Matrix) -> tuple[sp.Expr, m.Matrix, sp.Expr]:
    """A tidy matrix as slope·base + shift·I."""
    pairs = _coefficients(node)
    rest = [term * c for c, term in pairs if not isinstance(term, m.Identity)]
    shift = sp.Add(*(c for c, term in pairs if isinstance(term, m.Identity)))
    return (*m.unscaled(_collected(rest)), shift) if rest else (shift, pairs[0][1], sp.S.Zero)


def on_base(node: m.Spectral) -> tuple[sp.Expr, m.Matrix]:
    """The function of slope·base + shift·I, as a formula in the eigenvalue X of the base, and that base."""
    slope, base, shift = affine(tidy(node.matrix))
    return value_at(node.function, slope * X + shift), base


def as_function(node: m.Matrix, base: m.Matrix) -> sp.Expr | None:
    """The formula in X that makes a tidy matrix from the base, if its form shows one."""

    def joined(operation: type[sp.Expr], matrices: Sequence[m.Matrix]) -> sp.Expr | None:
        found = [as_function(matrix, base) for matrix in matrices]
        return None if None in found else operation(*found)

    slope, own, shift = affine(node)
    if own == base:
        return slope * X + shift
    match node:
        case m.Identity():
            return sp.S.One
        case m.MatrixSum():
            return joined(sp.Add, node.args)
        case m.MatrixProduct():
            word, unit = node.args, tuple(m.factors(base))
            cut = len(unit) if word[: len(unit)] == unit else 1
            return joined(sp.Mul, [m.product(word[:cut]), m.product(word[cut:])])
        case m.Scaled() | m.Inverse() | m.SquareRoot() | m.Spectral():
            if (inner := as_function(node.matrix, base)) is None:
                return None
            if isinstance(node, m.Spectral):
                return value_at(node.function, inner)
            return node.scalar * inner if isinstance(node, m.Scaled) else inner ** _POWERS[type(node)]
    return None


_POWERS = {m.Inverse: sp.S.NegativeOne, m.SquareRoot: sp.S.Half}


def bases(node: m.Matrix) -> list[m.Matrix]:
    """The matrices of which a tidy one may be a function, the innermost first."""
    found = [affine(p.matrix)[1] for p in parts(node) if isinstance(p, m.Spectral | m.Inverse | m.SquareRoot)]
    return list(dict.fromkeys(found[::-1]))


def expanded(node: m.Matrix, is_opened: Callable[[m.Matrix], bool]) -> list[tuple[sp.Expr, Word]]:
    """A tidy matrix as coefficients and words, with the sums that pass the test multiplied out."""
    scalar, bare = m.unscaled(node)
    if isinstance(bare, m.MatrixSum) and is_opened(bare):
        return [(scalar * c, word) for term in bare.args for c, word in expanded(term, is_opened)]
    if not isinstance(bare, m.MatrixProduct):
        return [(scalar, () if isinstance(bare, m.Identity) else (bare,))]
    choices = [expanded(factor, is_opened) for factor in bare.args]
    if sp.prod(map(len, choices)) > MAX_TERMS:
        raise InputError(f"this product of sums of matrix functions has more than {MAX_TERMS} terms.")
    return [
        (sp.Mul(scalar, *(c for c, _ in choice)), tuple(x for _, word in choice for x in word))
        for choice in product(*choices)
    ]


# Their values need not commute with the matrices that they are made from.
_BY_ENTRIES = (m.Stack, m.Entrywise, Gradient, Jacobian, Mean, *TENSORS)


def _is_symmetric(node: m.Matrix) -> bool:
    if node == tidy(node.T):
        return True
    named = leaves(node)
    if not any(isinstance(part, _BY_ENTRIES) for part in parts(node)):
        commute = len(named) == 1 or all(leaf.is_diagonal for leaf in named)
        if commute and all(leaf.is_symmetric for leaf in named):
            return True
    match node:
        case m.Scaled() | m.Inverse() | m.SquareRoot() | m.PseudoInverse() | m.Entrywise() | m.Slope():
            return _is_symmetric(node.matrix)
        case Power():
            return _is_symmetric(node.matrix)
        case Kronecker() | Hadamard():
            return all(map(is_symmetric, node.args))
        case Mean() | MatrixSeries():
            return _is_symmetric(node.args[0])
        case m.MatrixSum():
            return all(tidy(term.T) in node.args or _is_symmetric(term) for term in node.args)
        case m.MatrixProduct():
            first, *middle, last = node.args
            for inverse, rest in ((first, node.args[1:]), (last, node.args[:-1])):
                if isinstance(inverse, m.PseudoInverse) and m.unscaled(inverse.matrix)[1] == m.product(rest):
                    return True
            if first == tidy(last.T) and _is_symmetric(m.product(middle or [first @ last])):
                return True
            inner = (base for base in bases(node) if as_function(node, base) is not None)
            return any(map(_is_symmetric, inner))
    return False


def is_symmetric(node: m.Matrix) -> bool:
    """Whether its form shows that the matrix equals its transpose."""
    return node.shape[0] == node.shape[1] and _is_symmetric(tidy(node))
