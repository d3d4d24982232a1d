"""`diff` in a matrix, and `E` over one."""

from collections.abc import Callable, Collection

import sympy as sp

from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.matrix_kinds import KINDS, Deterministic, Orthogonal
from resolvent.derive.language.matrix_operators import Gradient, Jacobian, mean
from resolvent.derive.language.operators import Total
from resolvent.reading import limits, syntax
from resolvent.reading.ambiguities import two_means
from resolvent.reading.scope import ScalarReader, Scope

Reader = Callable[[syntax.Node], sp.Basic]
_USAGE = "Write diff(f, X), or diff(f, x, 2) for a vector x."


def declares_random(tree: syntax.Node) -> bool:
    return isinstance(tree, syntax.Call) and tree.name in KINDS and KINDS[tree.name].is_random


def _over(tree: syntax.Node) -> list[str]:
    is_mean = isinstance(tree, syntax.Call) and tree.name == "E" and len(tree.operands) == 2
    return list(syntax.free_names(tree.children[1])) if is_mean else []


def needed_names(tree: syntax.Node, random: Collection[str]) -> list[str]:
    """The free names, and the random matrices that a mean is taken over."""
    means = (name for node in syntax.walk(tree) for name in _over(node) if name in random) if random else ()
    return [*syntax.free_names(tree), *means]


def averaged(tree: syntax.Call, scope: Scope) -> list[str]:
    """The random matrices among the variables of E."""
    return [name for name in _over(tree) if name in scope.random]


def _reads_as_number(body: syntax.Node, names: Collection[str], scope: Scope, scalar: ScalarReader) -> bool:
    try:
        scalar(body, scope.binding({name: sp.Dummy(real=True) for name in names}))
    except InputError:
        return False
    return True


def read_mean(tree: syntax.Call, scope: Scope, value: Reader, scalar: ScalarReader) -> sp.Basic:
    (body, over), names = tree.operands, averaged(tree, scope)
    listed = over.operands if isinstance(over, syntax.List) else (over,)
    if len(set(names)) != len(listed) or not all(isinstance(x, syntax.Name) for x in listed):
        advice = "For a mean over a number as well, put one E inside the other."
        raise over.place.error(f"beside {names[0]}, E takes only the names of other random matrices", advice)
    try:
        if tree.keywords:
            raise tree.place.error(
                f"{names[0]} has its law in [matrices], so E takes no {tree.keywords[0][0]}="
            )
        return mean(value(body), sp.Tuple(*map(value, listed)))
    except InputError:
        if _reads_as_number(body, names, scope, scalar):
            advice = "write a trace, with entrywise for a function of the entries"
            raise two_means(body.place, names[0], advice) from None
        raise


def _variable(place: syntax.Place, written: m.Matrix) -> m.Named:
    leaf = written.matrix if isinstance(written, m.Transposed) else written
    if not isinstance(leaf, m.Named):
        advice = "Name a matrix that is declared in [matrices], as matrix(n, d)."
        raise place.error(f"diff is taken in {m.described(written)}, which is a formula,", advice)
    if isinstance(leaf, Orthogonal | Deterministic):
        advice = f"For the gradient among all matrices, declare {leaf.name} as matrix(n, n)."
        raise place.error(f"the entries of {leaf.name} cannot move freely, so diff has no gradient", advice)
    return leaf


def _in_a_matrix(place: syntax.Place, f: sp.Basic, written: m.Matrix) -> m.Matrix:
    x = _variable(place, written)
    if not isinstance(f, m.Matrix) or f.shape == (1, 1):
        gradient = Gradient(m.Trace(f) if isinstance(f, m.Matrix) else f, x)
        return gradient if written == x else gradient.T
    if 1 not in f.shape or 1 not in x.shape:
        raise place.error(
            f"the derivative of {m.described(f)} in {m.described(x)} is not a matrix",
            "Differentiate a scalar such as tr(A.T @ F), for a matrix A of the shape of F.",
        )
    is_column = f.shape[1] == 1
    is_second = isinstance(f.matrix if isinstance(f, m.Transposed) else f, Gradient)
    if is_column == (written.shape[1] == 1) and not is_second and x.shape != (1, 1):
        f_name, x_name = "f" + ".T" * (not is_column), x.name + ".T" * (x.shape[1] != 1)
        raise place.error(
            "the derivative of a vector f in a vector has two readings, the Jacobian or its transpose,",
            f"For one row for each entry of f, write diff({f_name}, {x_name}.T). For one column, write "
            f"diff({f_name}.T, {x_name}).".replace(".T.T", ""),
        )
    return Jacobian(f, x) if is_column else Jacobian(f.T, x).T


def read_derivative(tree: syntax.Call, value: Reader) -> sp.Basic:
    """A `diff` that has a matrix among its variables."""
    if tree.keywords:
        raise tree.place.error("diff takes no named argument", _USAGE)
    variables: list[tuple[syntax.Place, sp.Basic]] = []
    for operand in tree.operands[1:]:
        x = value(operand)
        if isinstance(x, m.Matrix) or (x.is_Symbol and not isinstance(x, m.Size)):
            variables.append((operand.place, x))
        elif variables and isinstance(operand, syntax.Number) and x.is_Integer and x > 0:
            variables += variables[-1:] * (int(min(x, limits.DERIVATIVE_ORDER + 1)) - 1)
        else:
            raise operand.place.error("diff needs a matrix, a parameter or an order", _USAGE)
    if len(variables) > limits.DERIVATIVE_ORDER:
        raise tree.place.error(f"a derivative of order above {limits.DERIVATIVE_ORDER}")
    result = value(tree.operands[0])
    for place, x in variables:
        if isinstance(x, m.Matrix):
            result = _in_a_matrix(place, result, x)
        else:
            result = m.Slope(x, result) if isinstance(result, m.Matrix) else Total(result, x)
    return result
