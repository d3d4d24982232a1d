"""An exact matrix expression as NumPy code. A vector has one axis, and a 1 × 1 matrix has none."""

from collections.abc import Mapping, Sequence
from functools import reduce

import sympy as sp

from resolvent.derive.backends.matrices.products import Product, axes, transposed
from resolvent.derive.backends.matrices.reshaping import reshaped
from resolvent.derive.backends.matrices.terms import Term, binding, term
from resolvent.derive.backends.numpy.expressions import ExpressionPrinter
from resolvent.derive.backends.numpy.names import LocalNames
from resolvent.derive.backends.numpy.source import Uses
from resolvent.derive.calculus.matrices.chains import factored, is_symmetric, turned
from resolvent.derive.calculus.matrices.positivity import is_semidefinite
from resolvent.derive.language import matrices as m
from resolvent.derive.language import tensors
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.matrix_kinds import Arbitrary, Deterministic
from resolvent.derive.language.matrix_operators import MatrixSeries, Power
from resolvent.derive.language.matrix_walker import Walker
from resolvent.derive.language.operators import Operator


def _is_determinant(node: sp.Basic) -> bool:
    inside = node.args[0] if isinstance(node, sp.Abs) else node
    return isinstance(inside, m.Determinant) and inside.matrix.shape != (1, 1)


class Code(Walker[Term]):
    """`variables` has the Python name of each parameter, size and matrix."""

    task = "a NumPy function"

    def __init__(self, variables: Mapping[str, str], local: LocalNames, use: Uses) -> None:
        super().__init__()
        self.variables, self.local, self.use = variables, local, use

    def rule(self, node: sp.Basic) -> Term:
        if isinstance(node, m.Matrix):
            return self._matrix(node)
        if isinstance(node, m.Functional):
            return self._functional(node)
        if node.is_Symbol:
            return Term(self.variables[node.name])
        if isinstance(node, sp.log) and _is_determinant(inside := node.args[0]):
            matrix = (inside.args[0] if isinstance(inside, sp.Abs) else inside).matrix
            both = term("np.linalg.slogdet({0})", self.regular(matrix))
            is_plain = isinstance(inside, sp.Abs) or is_semidefinite(matrix)
            return term("{0}[1]", both) if is_plain else term("np.log({0}[0]) + {1}[1]", both, both)
        return self._scalar(node, {})

    def regular(self, matrix: m.Matrix) -> Term:
        """With two axes, and tested. Only what is larger than it says how large its rounding is."""
        if isinstance(matrix, m.Transposed):
            return term("{0}.T", self.regular(matrix.matrix))
        value, terms = self._full(matrix), []
        if isinstance(matrix, m.SquareRoot):
            terms = [term("np.trace({0})", value)]
        elif isinstance(matrix, m.MatrixSum) and not is_semidefinite(matrix):
            terms = [self(x) for x in matrix.args[:-1]]
        listed = ", ".join(f"{{{k + 1}}}" for k in range(len(terms)))
        return term(f"{self.use('_regular')}({{0}}{f', terms=[{listed}]' * bool(terms)})", value, *terms)

    def _divisors(self, node: sp.Expr) -> dict[sp.Basic, Term]:
        """The determinants that it divides by, each of a matrix that is tested."""
        bases = (x.base for x in node.atoms(sp.Pow) if x.exp.is_negative and not x.base.is_Add)
        found = (x.args[0] if isinstance(x, sp.Abs) else x for x in bases if _is_determinant(x))
        return {x: term("np.linalg.det({0})", self.regular(x.matrix)) for x in found}

    def _stand_in(self, value: Term, shape: m.Shape) -> m.Matrix:
        self.known[matrix := Arbitrary(f"#{len(self.known)}", *shape)] = value
        return matrix

    def adjugate(self, matrix: m.Matrix) -> m.Matrix:
        return self._stand_in(term(self.use("_adjugate") + "({0})", self(matrix)), matrix.shape)

    def _denoised(self, matrix: m.Matrix) -> m.Matrix:
        """With a stand-in for each sum whose terms may cancel."""
        if not isinstance(matrix, m.MatrixSum | m.MatrixProduct | m.Scaled | m.Transposed):
            return matrix
        inner: m.Matrix = matrix.func(
            *(self._denoised(x) if isinstance(x, m.Matrix) else x for x in matrix.args)
        )
        if not isinstance(matrix, m.MatrixSum) or all(map(is_semidefinite, matrix.args)):
            return inner
        listed = ", ".join(f"{{{k + 1}}}" for k in range(len(inner.args)))
        value = term(f"{self.use('_denoised')}({{0}}, [{listed}])", self._full(inner), *map(self, inner.args))
        return self._stand_in(self._reduced(value, matrix), matrix.shape)

    def _pseudoinverse(self, node: m.PseudoInverse) -> Term:
        """That of a Gram matrix comes from its factor, whose small singular values it has squared away."""
        c, bare = factored(node.matrix)
        word = m.factors(bare)
        half, is_odd = divmod(len(word), 2)
        if (
            not is_odd
            and c.is_zero is False
            and turned(right := m.product(word[half:])) == m.product(word[:half])
        ):
            root = m.PseudoInverse(right)
            return self(m.scaled(1 / c, root @ root.T))
        return self._reduced(term(self.use("_pinv") + "({0})", self._full(self._denoised(node.matrix))), node)

    def _contracted(self, factors: Sequence[m.Matrix]) -> list[m.Matrix]:
        """With a stand-in for each run of factors that is a reshape."""
        for i in range(len(factors)):
            if found := reshaped(factors[i:], self):
                run = m.product(factors[i : i + found[0]])
                stand_in = self._stand_in(found[1], run.shape)
                return [*factors[:i], stand_in, *self._contracted(factors[i + found[0] :])]
        return list(factors)

    def _scalar(self, node: sp.Expr, given: Mapping[sp.Basic, Term]) -> Term:
        logarithms = (x for x in node.atoms(sp.log) if _is_determinant(x.args[0]))
        hidden = {x: sp.Dummy() for x in sp.ordered([*node.atoms(m.Functional), *logarithms])}
        plain, meanings = unfold(node.xreplace(hidden)), {symbol: x for x, symbol in hidden.items()}
        for operator in plain.atoms(Operator, Expectation):
            raise m.no_rule(operator, self.task)
        parts: list[Term] = []
        given = {**given, **{hidden[x]: value for x, value in self._divisors(node).items()}}

        def name(symbol: sp.Symbol) -> str:
            parts.append(given.get(symbol) or self(meanings.get(symbol, symbol)))
            return f"{{{len(parts) - 1}}}"

        is_complex = plain.has(sp.I)
        template = ExpressionPrinter(name, lambda x: f"({x})", 10**9, False, is_complex, False, self.use, {})
        return term(template(plain), *parts)

    def _functional(self, node: m.Functional) -> Term:
        matrix = node.matrix
        if isinstance(node, m.Trace):
            return self._diagonal(matrix, is_summed=True)
        if isinstance(node, m.Determinant):
            return self(matrix) if matrix.shape == (1, 1) else term("np.linalg.det({0})", self(matrix))
        if is_semidefinite(matrix):
            return term("{0}[1]", term("np.linalg.slogdet({0})", self.regular(matrix)))
        return term(self.use("_logdet") + "({0})", self.regular(matrix))

    def _diagonal(self, matrix: m.Matrix, is_summed: bool) -> Term:
        if matrix.shape == (1, 1):
            return self(matrix)
        c, bare = factored(matrix)
        factors = self._contracted(m.factors(bare))
        if isinstance(bare, m.MatrixSum):
            parts = (self._diagonal(x, is_summed) for x in bare.args)
            value = reduce(lambda a, b: term("{0} + {1}", a, b), parts)
        elif isinstance(bare, tensors.AsDiagonal):
            value = term("np.sum({0})", self(bare.matrix)) if is_summed else self(bare.matrix)
        elif isinstance(bare, m.Identity):
            value = self(bare.shape[0]) if is_summed else term("np.ones({0})", self(bare.shape[0]))
        elif not factors[1:]:
            value = term("np.trace({0})" if is_summed else "np.diagonal({0}).copy()", self(bare))
        elif is_summed and (rows := [k for k, x in enumerate(factors) if x.shape[0] == 1]):
            value = Product(factors[rows[0] :] + factors[: rows[0]], self).whole()
        else:
            value = Product(factors, self).diagonal(is_summed)
        return self._scaled(c, value)

    def _scaled(self, c: sp.Expr, value: Term) -> Term:
        above, below = sp.fraction(c)
        if above != 1:
            value = term("-{0}", value) if above == -1 else term("{0} * {1}", self(above), value)
        if below == 1:
            return value
        is_tested = any(map(_is_determinant, (x.as_base_exp()[0] for x in sp.Mul.make_args(below))))
        if is_tested:
            return term("{0} * {1}", value, self(1 / below))
        return term("{0} / {1}", value, self(below))

    def _full(self, node: m.Matrix) -> Term:
        """With two axes."""
        if axes(node.shape) == 1:
            return term("{0}[:, None]" if node.shape[1] == 1 else "{0}[None, :]", self(node))
        return self(node) if axes(node.shape) else term("np.atleast_2d({0})", self(node))

    def _reduced(self, value: Term, node: m.Matrix) -> Term:
        return term(("{0}[0, 0]", "{0}.ravel()")[axes(node.shape)], value) if 1 in node.shape else value

    def _bound(self, symbol: sp.Symbol) -> Term:
        name = self.local[sp.Dummy(symbol.name.partition("#")[0])]
        return Term(name, (), frozenset({name}))

    def _spectral(self, node: m.Matrix, function: sp.Lambda) -> Term:
        (symbol,), matrix = function.variables, node.args[-1]
        if matrix.shape == (1, 1):
            return self._scalar(function.expr, {symbol: self(matrix)})
        if not (is_symmetric(matrix) or is_semidefinite(matrix)):
            raise m.no_rule(node, f"{self.task}, unless its matrix is symmetric")
        x = self._bound(symbol)
        template = f"{self.use('_matrix_function')}(lambda {x.template}: {{0}}, {{1}})"
        return binding(x, template, self._scalar(function.expr, {symbol: x}), self(matrix))

    def _series(self, node: MatrixSeries) -> Term:
        k, inner = self._bound(node.variable), Code(self.variables, self.local, self.use)
        inner.known = {x: y for x, y in self.known.items() if y.bound or isinstance(x, m.Named)}
        inner.known[node.variable] = k
        template = f"sum(({{0}} for {k.template} in range({{1}}, {{2}})), {{3}})"
        low, high = node.ends
        return binding(k, template, inner(node.term), self(low), self(high + 1), self(m.Zero(*node.shape)))

    def _sum(self, node: m.Matrix) -> Term:
        total = self(node.args[0])
        for c, part in map(m.unscaled, node.args[1:]):
            is_negative = c.could_extract_minus_sign() and not c.is_Add
            value = self(m.scaled(-c if is_negative else c, part))
            total = term("{0} - {1}" if is_negative else "{0} + {1}", total, value)
        return total

    def _matrix(self, node: m.Matrix) -> Term:
        is_number = node.shape == (1, 1)
        match node:
            case m.Named() if not isinstance(node, Deterministic):
                return Term(self.variables[node.name])
            case m.Identity():
                return Term("1.0") if is_number else term("np.eye({0})", self(node.shape[0]))
            case m.Zero():
                template = ("0.0", "np.zeros({0})", "np.zeros(({0}, {1}))")[axes(node.shape)]
                return term(template, *(self(side) for side in node.shape if side != 1))
            case m.Scaled():
                return self._scaled(node.scalar, self(node.matrix))
            case m.Transposed():
                inside = self(node.matrix)
                is_own = axes(node.shape) == 2 and is_symmetric(node.matrix)
                return inside if is_own else transposed(inside, node.shape)
            case m.MatrixSum():
                return self._sum(node)
            case m.MatrixProduct():
                c, factors = sp.S.One, list[m.Matrix]()
                for scalar, factor in map(m.unscaled, node.args):
                    if isinstance(factor, m.Transposed) and isinstance(factor.matrix, m.Inverse):
                        factor = m.Inverse(factor.matrix.matrix.T)
                    c, factors = c * scalar, factors + [factor] * (not isinstance(factor, m.Identity))
                return self._scaled(
                    c, Product(self._contracted(factors) or [m.Identity(node.shape[0])], self).whole()
                )
            case m.Inverse():
                if is_number:
                    return term("1 / {0}", self(node.matrix))
                return term("np.linalg.inv({0})", self.regular(node.matrix))
            case m.PseudoInverse():
                return self._pseudoinverse(node)
            case Power():
                name = "np.linalg.matrix_power" if node.exponent.is_nonnegative else self.use("_matrix_power")
                power = term(name + "({0}, {1})", self._full(node.matrix), self(node.exponent))
                return self._reduced(power, node)
            case MatrixSeries():
                return self._series(node)
            case m.SquareRoot():
                return self._spectral(node, sp.Lambda(x := sp.Dummy("x"), sp.sqrt(x)))
            case m.Spectral():
                return self._spectral(node, node.function)
            case m.Entrywise():
                (x,), body, inside = node.function.variables, node.function.expr, self(node.matrix)
                value = self._scalar(body, {x: inside})
                return value if body.has(x) else term("np.full_like({0}, {1})", inside, value)
            case m.Stack():
                places = iter(range(len(node.heights) * len(node.widths)))
                rows = ("[" + ", ".join(f"{{{next(places)}}}" for _ in row) + "]" for row in node.args)
                blocks = (self._full(block) for row in node.args for block in row)
                return self._reduced(term(f"np.block([{', '.join(rows)}])", *blocks), node)
            case tensors.Kronecker():
                return self._reduced(
                    term(self.use("_kron") + "({0}, {1})", *map(self._full, node.args)), node
                )
            case tensors.Hadamard():
                return term("{0} * {1}", *map(self, node.args))
            case tensors.Vectorised():
                inside = self(node.matrix)
                return term("{0}.ravel(order='F')", inside) if axes(node.matrix.shape) == 2 else inside
            case tensors.DiagonalOf():
                return self._diagonal(node.matrix, is_summed=False)
            case tensors.AsDiagonal():
                return self(node.matrix) if is_number else term("np.diag({0})", self(node.matrix))
        return super().rule(node)
