"""A syntax tree to a matrix expression."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import sympy as sp

from resolvent.derive.calculus.matrices.products import is_symmetric
from resolvent.derive.language import matrices as m
from resolvent.derive.language import tensors
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.forms import may_be_complex
from resolvent.derive.language.matrix_kinds import KINDS
from resolvent.derive.language.matrix_operators import Power
from resolvent.derive.language.operators import Total
from resolvent.reading import binders, growth, matrix_operators, syntax
from resolvent.reading.ambiguities import refuse_finite_size, refuse_mixed_sizes
from resolvent.reading.scope import ScalarReader, Scope

OPERATIONS = frozenset(
    {"inv", "pinv", "stack", "entrywise", "spectral", "expm", "I", "kron", "hadamard", "vec", "diag"}
)
FUNCTIONALS = {"tr": m.Trace, "trace": m.Trace, "det": m.Determinant, "logdet": m.LogDeterminant}
CALLS = (*FUNCTIONALS, "norm", *KINDS, *sorted(OPERATIONS))
MAX_POWER = 64
MAX_NODES = 5000

_ENTRY = sp.Dummy("x", real=True)
Value: TypeAlias = sp.Expr | m.Matrix


def is_matrix(tree: syntax.Node, scope: Scope) -> bool:
    match tree:
        case syntax.Name():
            if tree.name in scope.values:
                return isinstance(scope.values[tree.name], m.Matrix)
            return tree.name == "I" and "I" not in scope.names
        case syntax.Call() if tree.name in scope.declared | scope.functions and tree.name != "E":
            return False
        case syntax.Call(name="diff"):
            return any(is_matrix(operand, scope) for operand in tree.operands)
        case syntax.Call(name="E"):
            return bool(matrix_operators.averaged(tree, scope)) and is_matrix(tree.operands[0], scope)
        case syntax.Call(name="sum", operands=(term, syntax.Name() as over, *_)):
            return is_matrix(term, scope.binding({over.name: sp.S.One}))
        case syntax.Call(name="sqrt"):
            return bool(tree.operands) and is_matrix(tree.operands[0], scope)
        case syntax.Call():
            return tree.name in KINDS or tree.name in OPERATIONS
        case syntax.Sum() | syntax.Product() | syntax.Operation():
            return any(is_matrix(child, scope) for child in tree.children)
    return False


def _size(node: sp.Basic, sizes: dict[sp.Basic, int]) -> int:
    if node not in sizes:
        sizes[node] = (
            1 if isinstance(node, m.Named | sp.Symbol) else 1 + sum(_size(a, sizes) for a in node.args)
        )
    return sizes[node]


def undeclared(tree: syntax.Node, scope: Scope) -> str:
    """Advice for a scalar that stands as a matrix would, where no matrix is in sight."""
    name = next(syntax.free_names(tree), "")
    if not name or any(isinstance(value, m.Matrix) for value in scope.values.values()):
        return ""
    return f'If {name} is a matrix, declare it in the [matrices] of a file, as {name} = "matrix(n, d)".'


def as_scalar(tree: syntax.Node, result: Value, advice: str = "") -> sp.Expr:
    """`advice` is for a matrix that stands here."""
    if not isinstance(result, m.Matrix):
        return result
    if result.shape != (1, 1):
        usual = "Take its tr or logdet." if result.shape[0] == result.shape[1] else "Take its norm."
        advice = "The imaginary unit is 1j." if m.ANY in result.shape else advice or usual
        raise tree.place.error(f"expected a scalar, not the matrix {m.described(result)},", advice)
    return m.Trace(result)


def _sum(tree: syntax.Sum, terms: list[Value]) -> Value:
    terms = [-term if sign == "-" else term for sign, term in zip(("+", *tree.operators), terms, strict=True)]
    matrices = [term for term in terms if isinstance(term, m.Matrix)]
    if len(matrices) == len(terms):
        return tree.place.run(m.total, matrices)
    if any(term.shape != (1, 1) for term in matrices):
        advice = "For a multiple of the identity, multiply it by I. The imaginary unit is 1j."
        raise tree.place.error("a scalar is added to a matrix", advice)
    return sp.Add(*(as_scalar(tree, term) for term in terms))


def _times(tree: syntax.Node, left: Value, operator: str, right: Value) -> Value:
    if operator == "/":
        divisor = as_scalar(tree, right, "To divide by a square matrix, multiply by its inv.")
        if divisor == 0:
            raise tree.place.error("found a division by zero")
        return left / divisor
    if isinstance(left, m.Matrix) and isinstance(right, m.Matrix):
        if operator == "@":
            return tree.place.run(m.product, [left, right])
        if (1, 1) not in (left.shape, right.shape):
            raise tree.place.error("two matrices are multiplied with *", "Write @ for the matrix product.")
        return m.Trace(left) * right if left.shape == (1, 1) else left * m.Trace(right)
    # In a*X @ b*Y the grouping is (a*X @ b)*Y, so a scalar may follow @.
    return left * right


def _power(tree: syntax.Node, base: Value, exponent: sp.Expr) -> Value:
    if not isinstance(base, m.Matrix) or base.shape == (1, 1):
        return tree.place.run(growth.power, as_scalar(tree, base), exponent)
    tree.place.run(m.square, base, "a power")
    if exponent.is_integer and not exponent.is_number:
        return Power(exponent, base)
    if not (2 * exponent).is_Integer or abs(exponent) > MAX_POWER:
        whole = "Declare a whole power as an integer. " * (not exponent.is_number)
        raise tree.place.error(
            f"the power of a matrix must be a whole or half number up to {MAX_POWER}",
            f"{whole}For any power p of a symmetric matrix A, write spectral(x^p, A).",
        )
    factor = base if exponent.is_Integer else m.SquareRoot(base)
    factor = m.Inverse(factor) if exponent < 0 else factor
    return m.product([factor] * abs(exponent.p) or [m.Identity(base.shape[0])])


def _arguments(tree: syntax.Call, names: Sequence[str], needed: int) -> dict[str, syntax.Node]:
    found = dict(zip(names, tree.operands, strict=False))
    fits = len(tree.operands) <= len(names) and all(k in names and k not in found for k, _ in tree.keywords)
    found.update(tree.keywords)
    if not fits or not set(names[:needed]) <= set(found):
        usage = ", ".join([*names[:needed], *(f"{name}=" for name in names[needed:])])
        raise tree.place.error(f"{tree.name} is given the wrong arguments", f"Write {tree.name}({usage}).")
    return found


def _only(tree: syntax.Call, name: str) -> syntax.Node:
    return _arguments(tree, (name,), 1)[name]


def _sized(tree: syntax.Node, matrix: m.Matrix) -> m.Matrix:
    if m.ANY in matrix.shape:
        raise tree.place.error("the size of I is unknown", "Write I(n).")
    return matrix


def _items(tree: syntax.Node) -> tuple[syntax.Node, ...]:
    if not isinstance(tree, syntax.List) or not tree.operands:
        raise tree.place.error("expected a list in square brackets")
    return tree.operands


def size_names(tree: syntax.Node) -> list[str]:
    """The names in the shape of a declared matrix. What is exact needs no declaration of them."""
    if not isinstance(tree, syntax.Call) or tree.name not in KINDS:
        return []
    sides = KINDS[tree.name].sides
    shape = [*tree.operands[: len(sides)], *(value for key, value in tree.keywords if key in sides)]
    return [name for side in shape for name in syntax.free_names(side)]


@dataclass(frozen=True)
class MatrixReader:
    """Make one with `expressions.matrix_reader`, which supplies the readers of the scalars inside."""

    scope: Scope
    scalar: ScalarReader
    derivative_variables: Callable[[syntax.Call, Scope], list[sp.Symbol]]

    def value(self, tree: syntax.Node) -> Value:
        """The scalar or the matrix that a tree stands for."""
        if not is_matrix(tree, self.scope):
            return self.scalar(tree, self.scope)
        self.scope.meanings[id(tree)] = result = self._value(tree)
        if _size(result, {}) > MAX_NODES:
            raise tree.place.error(f"found a matrix expression of more than {MAX_NODES:,} parts")
        return result

    def matrix(self, tree: syntax.Node) -> m.Matrix:
        result = self.value(tree)
        if not isinstance(result, m.Matrix):
            advice = "For a multiple of the identity, multiply by I."
            raise tree.place.error("expected a matrix, not a scalar,", undeclared(tree, self.scope) or advice)
        return result

    def functional(self, tree: syntax.Call) -> sp.Expr:
        """tr, det or logdet."""
        argument = tree.place.run(m.square, self.matrix(_only(tree, "matrix")), tree.name)
        return FUNCTIONALS[tree.name](_sized(tree, argument))

    def norm(self, tree: syntax.Call) -> sp.Expr:
        """The Euclidean or Frobenius norm."""
        argument = self._real(tree, self.matrix(_only(tree, "matrix")))
        return sp.sqrt(m.Trace(argument.T @ argument))

    def _real(self, tree: syntax.Call, argument: m.Matrix) -> m.Matrix:
        """The argument of a call that is defined through the adjoint."""
        if may_be_complex(m.Trace(_sized(tree, argument))):
            raise tree.place.error(f"{tree.name} needs a real matrix, and this one may be complex")
        return argument

    def declared(self, name: str, tree: syntax.Node) -> Value:
        """The value of a named formula, which may declare a matrix."""
        if not (isinstance(tree, syntax.Call) and tree.name in KINDS and is_matrix(tree, self.scope)):
            return self.value(tree)
        kind = KINDS[tree.name]
        needed = len(kind.sides) + sum(not a.is_optional for a in kind.arguments)
        found = _arguments(tree, [*kind.sides, *(a.name for a in kind.arguments)], needed)
        sides = found[kind.sides[0]], found[kind.sides[-1]]
        for size in (self.scalar(side, self.scope) for side in sides if kind.has_limit):
            if size.atoms(m.Size) <= self.scope.proportional:
                refuse_finite_size(size)
        shape = list(map(self._dimension, sides))
        if kind.is_random:
            refuse_mixed_sizes(sp.Tuple(*shape).atoms(m.Size), self.scope.proportional)
        written = {a.name: self._nested(found[a.name], a.depth) for a in kind.arguments if a.name in found}
        try:
            return kind(name, *shape, *kind.checked(**written))
        except InputError as error:
            raise tree.children[-1].place.error(str(error)) from None

    def _nested(self, tree: syntax.Node, depth: int) -> sp.Basic:
        """A scalar, or lists of scalars nested to that depth."""
        if not depth:
            return self.scalar(tree, self.scope)
        return sp.Tuple(*(self._nested(item, depth - 1) for item in _items(tree)))

    def _value(self, tree: syntax.Node) -> Value:
        match tree:
            case syntax.Name():
                return self.scope.values.get(tree.name, m.Identity(m.ANY))
            case syntax.Call():
                return self._call(tree)
            case syntax.Sum():
                return _sum(tree, [self.value(operand) for operand in tree.operands])
            case syntax.Product():
                result = self.value(tree.operands[0])
                for operator, operand in zip(tree.operators, tree.operands[1:], strict=True):
                    result = _times(operand, result, operator, self.value(operand))
                return result
            case syntax.Operation(kind="negate"):
                return -self.value(tree.operands[0])
            case syntax.Operation(kind="transpose"):
                return self.matrix(tree.operands[0]).T
            case syntax.Operation(kind="root"):
                return _power(tree, self.value(tree.operands[0]), sp.S.Half)
            case syntax.Operation(kind="power", operands=(base, exponent)):
                return self._for_a_limit(_power(tree, self.value(base), self.scalar(exponent, self.scope)))
        raise tree.place.error(f"there is no rule for reading {type(tree).__name__} as a matrix")

    def _dimension(self, tree: syntax.Node) -> sp.Expr:
        size = sp.expand(self.scalar(tree, self.scope))
        if not m.dimension(size):
            advice = 'For a limit, declare it in [sizes], as n = "1/phi". A count is a "positive integer".'
            raise tree.place.error("expected a size, or a sum of sizes,", advice)
        return size

    def _call(self, tree: syntax.Call) -> Value:
        match tree.name:
            case name if name in KINDS:
                advice = "Declare it on a line of its own in [matrices]."
                raise tree.place.error(f"this {name} has no name", advice)
            case "I":
                return m.Identity(self._dimension(_only(tree, "n")))
            case "E":
                return matrix_operators.read_mean(tree, self.scope, self.value, self.scalar)
            case "sum":
                return binders.read_binder(tree, self.scope, self.scalar, self._within)
            case "kron" | "hadamard":
                left, right = map(self.matrix, map(_arguments(tree, ("A", "B"), 2).__getitem__, "AB"))
                if tree.name == "kron":
                    return tensors.Kronecker(_sized(tree, left), _sized(tree, right))
                return _sized(tree, tree.place.run(tensors.hadamard, [left, right]))
            case "vec":
                return tensors.Vectorised(_sized(tree, self.matrix(_only(tree, "matrix"))))
            case "diag":
                return tree.place.run(tensors.diag, _sized(tree, self.matrix(_only(tree, "matrix"))))
            case "diff" if any(is_matrix(operand, self.scope) for operand in tree.operands[1:]):
                return matrix_operators.read_derivative(tree, self.value)
            case "diff":
                result = self.value(tree.operands[0])
                for x in self.derivative_variables(tree, self.scope):
                    result = m.Slope(x, result) if isinstance(result, m.Matrix) else Total(result, x)
                return result
            case "stack":
                rows = [_items(row) for row in _items(_only(tree, "rows"))]
                return tree.place.run(m.stack, [[self._block(entry) for entry in row] for row in rows])
            case "entrywise":
                found = _arguments(tree, ("function", "matrix"), 2)
                function = self._function(tree, found["function"], found["matrix"])
                return m.Entrywise(function, self.matrix(found["matrix"]))
            case "spectral":
                found = _arguments(tree, ("function", "matrix"), 2)
                function = self._function(tree, found["function"], found["matrix"])
                return self._spectral(tree, function, found["matrix"])
            case "expm":
                return self._spectral(tree, sp.Lambda(_ENTRY, sp.exp(_ENTRY)), _only(tree, "matrix"))
            case "sqrt":
                return _power(tree, self.value(_only(tree, "matrix")), sp.S.Half)
            case "pinv":
                return m.PseudoInverse(self._real(tree, self.matrix(_only(tree, "matrix"))))
            case "inv":
                argument = self.value(_only(tree, "matrix"))
                if isinstance(argument, m.Matrix):
                    return tree.place.run(m.inv, argument)
                return _power(tree, argument, sp.S.NegativeOne)
        raise tree.place.error(f"there is no rule for reading {tree.name}")

    def _for_a_limit(self, power: Value) -> Value:
        """In `[sizes]`, a symbolic power of a symmetric matrix is a function of it, and so has a limit."""
        if not isinstance(power, Power) or not (sizes := power.atoms(m.Size)):
            return power
        has_limit = sizes <= self.scope.proportional and all(x.has_limit for x in power.atoms(m.Named))
        if has_limit and not power.exponent.atoms(sp.Dummy) and is_symmetric(power.matrix):
            return m.Spectral(sp.Lambda(_ENTRY, _ENTRY**power.exponent), power.matrix)
        return power

    def _within(self, tree: syntax.Node, scope: Scope) -> Value:
        result = replace(self, scope=scope).value(tree)
        return _sized(tree, result) if isinstance(result, m.Matrix) else result

    def _block(self, tree: syntax.Node) -> m.Matrix | None:
        result = self.value(tree)
        return result if isinstance(result, m.Matrix) else None if result == 0 else result * m.Identity(m.ANY)

    def _spectral(self, tree: syntax.Call, function: sp.Lambda, argument: syntax.Node) -> m.Matrix:
        matrix = tree.place.run(m.square, self.matrix(argument), tree.name)
        if not is_symmetric(matrix):
            raise argument.place.error(
                f"{tree.name} needs a symmetric matrix, and {m.described(matrix)} is not known to be one,",
                "Write it in a symmetric form, such as A + A.T or sqrt(C) @ A.T @ A @ sqrt(C).",
            )
        return m.Spectral(function, matrix)

    def _function(self, tree: syntax.Call, function: syntax.Node, argument: syntax.Node) -> sp.Lambda:
        """`function` is a function's name, or an expression in x."""
        x = sp.Dummy("x", real=True)
        if isinstance(function, syntax.Name) and function.name != "x":
            function = syntax.Call(function.place, (syntax.Name(function.place, "x"),), function.name)
        body = self.scalar(function, self.scope.binding({"x": x}))
        self.scope.binders[id(tree)] = [x], [function, argument]
        # One variable for all, so that one function of one matrix is the same node wherever it is written.
        return sp.Lambda(_ENTRY, body.xreplace({x: _ENTRY}))
