"""A syntax tree to a matrix expression."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import sympy as sp

from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.operators import Total
from resolvent.reading import expressions, syntax
from resolvent.reading.readings import refuse_finite_size

if TYPE_CHECKING:
    from resolvent.reading.expressions import Scope

# The arguments of each kind of matrix, of which the first so many are needed.
KINDS = {
    "matrix": (("rows", "columns"), 2),
    "gaussian": (("rows", "columns", "variance"), 2),
    "wigner": (("n", "variance"), 1),
    "diagonal": (("n", "values", "weights"), 2),
    "blocks": (("n", "entries"), 2),
}
OPERATIONS = frozenset({"inv", "stack", "entrywise", "I"})
FUNCTIONALS = {"tr": m.Trace, "trace": m.Trace, "det": m.Determinant, "logdet": m.LogDeterminant}
MAX_POWER = 64
MAX_NODES = 5000

_ENTRY = sp.Dummy("x", real=True)
_T = TypeVar("_T")
Value: TypeAlias = sp.Expr | m.Matrix


def is_matrix(tree: syntax.Node, scope: Scope) -> bool:
    match tree:
        case syntax.Name():
            if tree.name in scope.values:
                return isinstance(scope.values[tree.name], m.Matrix)
            return tree.name == "I" and "I" not in scope.names
        case syntax.Call() if tree.name in scope.declared | scope.functions:
            return False
        case syntax.Call():
            passes = (
                tree.name in ("sqrt", "diff") and bool(tree.operands) and is_matrix(tree.operands[0], scope)
            )
            return passes or tree.name in KINDS or tree.name in OPERATIONS
        case syntax.Sum() | syntax.Product() | syntax.Operation():
            return any(is_matrix(child, scope) for child in tree.children)
    return False


def _at(tree: syntax.Node, build: Callable[..., _T], *arguments: object) -> _T:
    try:
        return build(*arguments)
    except InputError as error:
        raise tree.place.error(f"{error},") from None


def _size(node: sp.Basic, sizes: dict[sp.Basic, int]) -> int:
    if node not in sizes:
        sizes[node] = (
            1 if isinstance(node, m.Named | sp.Symbol) else 1 + sum(_size(a, sizes) for a in node.args)
        )
    return sizes[node]


def value(tree: syntax.Node, scope: Scope) -> Value:
    """The scalar or the matrix that a tree stands for."""
    if not is_matrix(tree, scope):
        return expressions.scalar(tree, scope)
    scope.meanings[id(tree)] = result = _value(tree, scope)
    if _size(result, {}) > MAX_NODES:
        raise tree.place.error(f"found a matrix expression of more than {MAX_NODES:,} parts")
    return result


def as_scalar(tree: syntax.Node, result: Value) -> sp.Expr:
    if not isinstance(result, m.Matrix):
        return result
    if result.shape != (1, 1):
        advice = "The imaginary unit is 1j." if m.ANY in result.shape else "Take its tr or logdet."
        raise tree.place.error(f"expected a scalar, not the matrix {m.described(result)},", advice)
    return m.Trace(result)


def matrix(tree: syntax.Node, scope: Scope) -> m.Matrix:
    result = value(tree, scope)
    if not isinstance(result, m.Matrix):
        raise tree.place.error(
            "expected a matrix, not a scalar,", "For a multiple of the identity, multiply by I."
        )
    return result


def functional(tree: syntax.Call, scope: Scope) -> sp.Expr:
    """tr, det or logdet."""
    argument = _at(tree, m.square, matrix(_arguments(tree, ("matrix",), 1)["matrix"], scope), tree.name)
    if m.ANY in argument.shape:
        raise tree.place.error("the size of I is unknown", "Write I(n).")
    return FUNCTIONALS[tree.name](argument)


def _value(tree: syntax.Node, scope: Scope) -> Value:
    match tree:
        case syntax.Name():
            return scope.values.get(tree.name, m.Identity(m.ANY))
        case syntax.Call():
            return _call(tree, scope)
        case syntax.Sum():
            return _sum(tree, [value(operand, scope) for operand in tree.operands])
        case syntax.Product():
            result = value(tree.operands[0], scope)
            for operator, operand in zip(tree.operators, tree.operands[1:], strict=True):
                result = _times(operand, result, operator, value(operand, scope))
            return result
        case syntax.Operation(kind="negate"):
            return -value(tree.operands[0], scope)
        case syntax.Operation(kind="transpose"):
            return matrix(tree.operands[0], scope).T
        case syntax.Operation(kind="root"):
            return _power(tree, value(tree.operands[0], scope), sp.S.Half)
    return _power(tree, value(tree.children[0], scope), expressions.scalar(tree.children[1], scope))


def _sum(tree: syntax.Sum, terms: list[Value]) -> Value:
    terms = [-term if sign == "-" else term for sign, term in zip(("+", *tree.operators), terms, strict=True)]
    matrices = [term for term in terms if isinstance(term, m.Matrix)]
    if len(matrices) == len(terms):
        return _at(tree, m.total, matrices)
    if any(term.shape != (1, 1) for term in matrices):
        advice = "For a multiple of the identity, multiply it by I. The imaginary unit is 1j."
        raise tree.place.error("a scalar is added to a matrix", advice)
    return sp.Add(*(as_scalar(tree, term) for term in terms))


def _times(tree: syntax.Node, left: Value, operator: str, right: Value) -> Value:
    if operator == "/":
        divisor = as_scalar(tree, right)
        if divisor == 0:
            raise tree.place.error("found a division by zero")
        return left / divisor
    if isinstance(left, m.Matrix) and isinstance(right, m.Matrix):
        if operator == "@":
            return _at(tree, m.product, [left, right])
        if (1, 1) not in (left.shape, right.shape):
            raise tree.place.error("two matrices are multiplied with *", "Write @ for the matrix product.")
        return m.Trace(left) * right if left.shape == (1, 1) else left * m.Trace(right)
    # In a*X @ b*Y the grouping is (a*X @ b)*Y, so a scalar may follow @.
    return left * right


def _power(tree: syntax.Node, base: Value, exponent: sp.Expr) -> Value:
    if not isinstance(base, m.Matrix) or base.shape == (1, 1):
        return as_scalar(tree, base) ** exponent
    _at(tree, m.square, base, "a power")
    if not (2 * exponent).is_Integer or abs(exponent) > MAX_POWER:
        raise tree.place.error(f"the power of a matrix must be a whole or half number up to {MAX_POWER}")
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


def _items(tree: syntax.Node) -> tuple[syntax.Node, ...]:
    if not isinstance(tree, syntax.List) or not tree.operands:
        raise tree.place.error("expected a list in square brackets")
    return tree.operands


def _dimension(tree: syntax.Node, scope: Scope) -> sp.Expr:
    size = expressions.scalar(tree, scope)
    if not m.dimension(size):
        raise tree.place.error(
            "expected a size, or a sum of sizes,", 'Declare it in [sizes], for example n = "1/phi".'
        )
    return size


def _call(tree: syntax.Call, scope: Scope) -> Value:
    if tree.name in KINDS:
        raise tree.place.error(
            f"this {tree.name} has no name", "Declare it on a line of its own in [matrices]."
        )
    if tree.name == "I":
        return m.Identity(_dimension(_arguments(tree, ("n",), 1)["n"], scope))
    if tree.name == "diff":
        result = value(tree.operands[0], scope)
        for symbol in expressions.derivative_variables(tree, scope):
            result = m.Slope(symbol, result) if isinstance(result, m.Matrix) else Total(result, symbol)
        return result
    if tree.name == "stack":
        rows = [_items(row) for row in _items(_arguments(tree, ("rows",), 1)["rows"])]
        return _at(tree, m.stack, [[_block(entry, scope) for entry in row] for row in rows])
    if tree.name == "entrywise":
        found = _arguments(tree, ("function", "matrix"), 2)
        return _entrywise(tree, found["function"], found["matrix"], scope)
    argument = value(_arguments(tree, ("matrix",), 1)["matrix"], scope)
    if tree.name == "sqrt":
        return _power(tree, argument, sp.S.Half)
    return _at(tree, m.inv, argument) if isinstance(argument, m.Matrix) else 1 / argument


def _block(tree: syntax.Node, scope: Scope) -> m.Matrix | None:
    result = value(tree, scope)
    return result if isinstance(result, m.Matrix) else None if result == 0 else result * m.Identity(m.ANY)


def _entrywise(tree: syntax.Call, function: syntax.Node, argument: syntax.Node, scope: Scope) -> m.Matrix:
    """`function` is a function's name, or an expression in x."""
    x = sp.Dummy("x", real=True)
    if isinstance(function, syntax.Name) and function.name != "x":
        function = syntax.Call(function.place, (syntax.Name(function.place, "x"),), function.name)
    body = expressions.scalar(function, scope.binding({"x": x}))
    scope.binders[id(tree)] = [x], [function, argument]
    # One variable for all, so that the same function of the same matrix is one matrix wherever it is written.
    return m.Entrywise(sp.Lambda(_ENTRY, body.xreplace({x: _ENTRY})), matrix(argument, scope))


def declared(name: str, tree: syntax.Node, scope: Scope) -> Value:
    """The value of a named formula, which may declare a matrix."""
    if not (isinstance(tree, syntax.Call) and tree.name in KINDS and is_matrix(tree, scope)):
        return value(tree, scope)
    found = _arguments(tree, *KINDS[tree.name])
    sides = [found.get(key) or found["n"] for key in ("rows", "columns")]
    for size in (expressions.scalar(side, scope) for side in sides if tree.name != "matrix"):
        if size.atoms(m.Size) <= scope.proportional:
            refuse_finite_size(size)
    shape = [_dimension(side, scope) for side in sides]

    def scalars(node: syntax.Node) -> sp.Tuple:
        return sp.Tuple(*(expressions.scalar(item, scope) for item in _items(node)))

    if tree.name == "matrix":
        return m.Arbitrary(name, *shape)
    if tree.name == "blocks":
        rows = [scalars(row) for row in _items(found["entries"])]
        if any(len(row) != len(rows) for row in rows):
            raise found["entries"].place.error("the entries of blocks must form a square")
        return m.Blocks(name, *shape, sp.Tuple(*rows))
    if tree.name == "diagonal":
        values = scalars(found["values"])
        weights = (
            scalars(found["weights"]) if "weights" in found else [sp.Rational(1, len(values))] * len(values)
        )
        if len(weights) != len(values):
            raise tree.place.error(f"diagonal has {len(values)} values and {len(weights)} weights")
        if sp.cancel(sp.Add(*weights)) != 1 or any(weight.is_negative for weight in weights):
            raise tree.place.error("the weights of diagonal must be nonnegative and sum to 1")
        return m.Diagonal(name, *shape, values, sp.Tuple(*weights))
    variance = expressions.scalar(found["variance"], scope) if "variance" in found else sp.S.One
    if variance.is_nonnegative is False:
        raise found["variance"].place.error("a variance cannot be negative or complex")
    return (m.Gaussian if tree.name == "gaussian" else m.Wigner)(name, *shape, variance)


def size_names(tree: syntax.Node) -> list[str]:
    """The names in the shape of `matrix(rows, columns)`, which need no declaration."""
    if not (isinstance(tree, syntax.Call) and tree.name == "matrix"):
        return []
    return [name for child in tree.children for name in syntax.free_names(child)]
