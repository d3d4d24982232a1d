"""Normalised traces of products of covariances, at many points at once.

A matrix is written as a tree: the name of a covariance; (f, matrix) for f(eigenvalue, *scalars) of each of
its eigenvalues; or ("+", ...), ("@", ...), ("inv", matrix) and ("pinv", matrix).
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from resolvent.derive.runtime.arrays import Value
from resolvent.derive.runtime.covariances import _Covariance
from resolvent.derive.runtime.kinds import _bare, _each, _like, _per_point, _rounded_value, _rows
from resolvent.derive.runtime.pairs import _Pair, _pair
from resolvent.derive.runtime.sums import _MOST_DECIMALS, _digits, _stacked, _total
from resolvent.derive.runtime.tracked import _size, _track, _Tracked
from resolvent.derive.runtime.vectors import _VECTORS
from resolvent.derive.runtime.wide import _OutOfReachError

_Tree: TypeAlias = Any
# A trace of dense matrices that their own rounding moves by more than this share of it has no value.
_SHAKEN = 1e-9


class _Product(NamedTuple):
    """The factors under a trace."""

    factors: tuple[_Tree, ...]
    # The one or two that hold the scalars, if each of those is a function of one covariance.
    moving: tuple[int, ...] = ()
    # If nothing in it is subtracted, how many times a relative error in its inputs can be magnified.
    degree: float = 0


def _names(tree: _Tree) -> list[str]:
    return [tree] if isinstance(tree, str) else [name for part in tree[1:] for name in _names(part)]


def _remembered_part(key: object, compute: Callable[[], Value]) -> Value:
    """What is computed once in a call of `evaluate`."""
    held: dict[Any, Value] = _VECTORS.get()
    if key not in held:
        held[key] = compute()
    return held[key]


def _largest_eigenvalue(name: str, like: list[Value]) -> Value:
    """As a bound it needs no more digits than float64 has."""
    return _like(like, _VECTORS.get()[name].eigenvalues.max())


def _on_diagonal(tree: _Tree, columns: dict[str, Value], scalars: list[Value]) -> Value:
    """The diagonal of a matrix, from those of the covariances, if they have nothing else."""
    if isinstance(tree, str):
        return columns[tree]
    head, *parts = tree[0], *(_on_diagonal(part, columns, scalars) for part in tree[1:])
    if callable(head):
        return head(parts[0], *scalars)
    if head in ("+", "@"):
        return reduce(np.add if head == "+" else np.multiply, parts)
    return 1 / parts[0] if head == "inv" else np.where(parts[0] == 0, 0 * parts[0], 1 / parts[0])


def _turn(first: str, second: str) -> Value:
    """The eigenvectors of the second covariance, in those of the first."""

    def turn() -> Value:
        a, b = (_VECTORS.get()[name].basis for name in (first, second))
        return b if a is None else a.T if b is None else a.T @ b

    return None if first == second else _remembered_part(("turn", first, second), turn)


def _times(a: Value, b: Value) -> Value:
    """The product of matrices, of which a diagonal one is only its diagonal."""
    if np.ndim(a) < 2 or np.ndim(b) < 2:
        return (_rows(a, (..., None)) if np.ndim(b) == 2 else a) * b
    return _precise_product(a, b)[0] if isinstance(a, _Pair) or isinstance(b, _Pair) else a @ b


def _precise_product(a: Value, b: Value) -> tuple[Value, Value]:
    """a @ b as pairs, and its error. The leading bits of the rows and the columns multiply exactly."""
    a, b = _pair(a), _pair(b)
    if np.iscomplexobj(a) or np.iscomplexobj(b):
        raise NotImplementedError
    spare = 2.0 ** np.ceil(28 + np.log2(len(b.hi)) / 2)
    shifts = (
        spare * 2.0 ** np.frexp(np.abs(x.hi).max(axis=k, keepdims=True))[1] for x, k in ((a, 1), (b, 0))
    )
    top_a, top_b = ((x.hi + shift) - shift for x, shift in zip((a, b), shifts, strict=True))
    rest_a, rest_b = a.hi - top_a + a.lo, b.hi - top_b + b.lo
    error = 2.0**-50 * (np.abs(top_a) @ np.abs(rest_b) + np.abs(rest_a) @ np.abs(b.hi))
    return _pair(top_a @ top_b) + (top_a @ rest_b + rest_a @ b.hi), error


def _form_inverse(matrix: Value) -> Value:
    inverse, one = np.linalg.inv(_rounded_value(matrix)), np.eye(np.shape(matrix)[0])
    for _ in range(2 * isinstance(matrix, _Pair)):
        inverse = _pair(inverse) + _rounded_value(inverse) @ _rounded_value(one - _times(matrix, inverse))
    return inverse


def _of_eigenvalues(f: Callable[[Value], Value], matrix: Value) -> Value:
    is_symmetric = np.isrealobj(matrix) and np.abs(matrix - matrix.T).max() <= 1e-9 * np.abs(matrix).max()
    values, basis = (np.linalg.eigh if is_symmetric else np.linalg.eig)(matrix)
    values = np.where(np.abs(values) > (4 + len(values)) * 2.0**-52 * np.abs(values).max(), values, 0)
    return (basis * f(values)) @ (basis.T if is_symmetric else np.linalg.inv(basis))


def _in_basis(tree: _Tree, basis: str, scalars: list[Value], shake: Value = 0.0) -> Value:
    """The matrix at one point, in the eigenvectors of one covariance. `shake` stands for rounding errors."""
    held, names = _VECTORS.get(), set(_names(tree))
    if len(names) == 1:
        name, order = names.pop(), len(held[basis].eigenvalues)
        eigenvalues = _like(scalars, held[name].eigenvalues)
        values = _on_diagonal(tree, {name: eigenvalues}, scalars) + np.zeros(order)
        if len(held[name].eigenvalues) == 1 or (turn := _turn(basis, name)) is None:
            return values
        if tree == name:
            return _remembered_part(("turned", basis, name), lambda: (turn * held[name].eigenvalues) @ turn.T)
        return _times(turn * values, turn.T)
    head, *parts = tree[0], *(_in_basis(part, basis, scalars, shake) for part in tree[1:])
    if head == "@":
        return reduce(_times, parts)
    matrix = reduce(np.add, (x if np.ndim(x) == 2 else x * np.eye(np.shape(x)[0]) for x in parts))
    if head == "+":
        return matrix
    if np.ndim(shake):
        spreads = np.sqrt(np.abs(_rounded_value(matrix)).max(axis=1))
        matrix = matrix + shake * np.outer(spreads, spreads)
    if head == "inv":
        return _form_inverse(matrix)
    if isinstance(matrix, _Pair):
        raise NotImplementedError
    if head == "pinv":
        return np.linalg.pinv(matrix, (4 + len(matrix)) * 2.0**-52)
    return _of_eigenvalues(lambda x: head(x, *scalars), matrix)


def _mean(y: Value) -> Value:
    return _total(y) / np.shape(y)[-1]


def _diagonal_of(matrix: Value) -> Value:
    return _each(np.diagonal, matrix) if np.ndim(matrix) == 2 else matrix


def _point_by_point(factors: tuple[_Tree, ...], basis: str, scalars: list[Value]) -> Value:
    """At one point, by dense algebra. Its error is estimated, by doing that again with others."""

    def trace(given: list[Value], shake: Value = 0.0) -> Value:
        try:
            found = {tree: _in_basis(tree, basis, given, shake) for tree in set(factors)}
        except np.linalg.LinAlgError:
            return _like(given, np.full(1, np.nan))
        return _mean(_rows(_diagonal_of(reduce(_times, map(found.get, factors))), None))

    scalars = [_each(lambda part: part.reshape(()), x) for x in scalars]
    value = trace([*map(_bare, scalars)])
    if not any(isinstance(x, _Tracked) for x in scalars):
        return value
    order, stream, tracked = (
        len(_VECTORS.get()[basis].eigenvalues),
        np.random.default_rng(0),
        _track(*scalars),
    )
    floats, noise = [*map(_rounded_value, tracked)], stream.standard_normal((order, order)) * 2.0**-53
    plain = trace(floats) if isinstance(value, _Pair) else value
    rounding = 2 * np.abs(trace(floats, noise + noise.T) - plain) + 2.0**-51 * np.abs(plain)
    error = np.where(rounding <= _SHAKEN * np.abs(plain), rounding, np.nan)
    error = error * (2.0**-16 if isinstance(value, _Pair) else 1)
    for k, x in enumerate(tracked):
        if x.error > (1e-25 if isinstance(value, _Pair) else 0) * np.abs(floats[k]):
            step = 2.0**-20 * np.abs(floats[k]) + x.error
            moved = trace([*floats[:k], floats[k] + step, *floats[k + 1 :]])
            error = error + 1.1 * np.abs(moved - plain) * x.error / step
    return _Tracked(value, error)


def _weighted_trace(tree: _Tree, columns: dict[str, Value], weights: Value, scalars: list[Value]) -> Value:
    """The mean over the eigenvalues."""
    given = {name: _like(scalars, column) for name, column in columns.items()}
    values = _on_diagonal(tree, given, [_rows(x, (..., None)) for x in scalars])
    return _mean(values if weights is None else values * weights)


def _bilinear(first: _Tree, second: _Tree, weights: Value, scalars: list[Value]) -> Value:
    """f @ weights @ g over the order, for the eigenvalues f and g of two factors."""
    held, given = _VECTORS.get(), [_rows(x, (..., None)) for x in scalars]
    zero = np.zeros((max(np.size(_rounded_value(x)) for x in scalars), len(weights)))
    f, g = (
        _on_diagonal(tree, {name: _like(scalars, held[name].eigenvalues)}, given) + zero
        for tree, name in ((first, _names(first)[0]), (second, _names(second)[0]))
    )
    if isinstance(_bare(f), _Pair):
        product, error = _precise_product(_bare(f), weights)
    else:
        product, error = _bare(f) @ weights, 0.0
    if isinstance(f, _Tracked):
        own = 0 if isinstance(product, _Pair) else 2.0**-50 * _size(f.value)
        product = _Tracked(product, error + (f.error + own) @ np.abs(weights))
    return _mean(product * g)


def _weights(product: _Product, floats: list[Value]) -> Value:
    """What the eigenvalues of the moving factors are multiplied by, which the scalars do not change."""
    factors, places = product.factors, product.moving
    bases, sides = [_names(factors[k])[0] for k in places], []
    for start, stop in zip(places, [*places[1:], places[0] + len(factors)], strict=True):
        between = (_in_basis(factors[k % len(factors)], bases[0], floats) for k in range(start + 1, stop))
        sides.append(reduce(_times, between, np.ones(len(_VECTORS.get()[bases[0]].eigenvalues))))
    if len(sides) == 1:
        return _diagonal_of(sides[0])
    left, right = (np.diag(x) if x.ndim == 1 else x for x in (sides[0], sides[1].T))
    return left * right if (turn := _turn(*bases)) is None else (left @ turn) * (right @ turn)


def _in_blocks(mean: Callable[[list[Value]], Value], scalars: list[Value], rows: int) -> Value:
    """The mean at each point, for so many points at a time."""
    shape = np.broadcast_shapes(*map(np.shape, scalars))
    count, scalars = int(np.prod(shape)), [_per_point(x, shape) for x in scalars]
    if not count:
        return _like(scalars, np.zeros(shape))
    parts = [mean([_rows(x, slice(k, k + rows)) for x in scalars]) for k in range(0, count, rows)]
    parts = parts if len(parts) > 1 else [_each(np.atleast_1d, parts[0])]
    found = _stacked(parts, np.arange(count).reshape(shape))
    # A singular matrix has no inverse and no logarithm.
    return np.where(np.abs(_bare(found)) < np.inf, found, np.nan)


def _is_tame(product: _Product, columns: dict[str, Value], scalars: list[Value]) -> bool:
    """Whether they are floats, of which every term is nonnegative and no step can leave the range."""
    if not product.degree or not any(isinstance(x, _Tracked) for x in scalars):
        return False
    values, reach = [*map(_bare, scalars), *columns.values()], 10 ** min(280 / product.degree, 280)
    if any(isinstance(x, _Pair) or np.iscomplexobj(x) for x in values) or _digits(scalars):
        return False
    return not any(np.any((x != 0) & ((x > reach) | (x * reach < 1))) for x in values)


@np.errstate(all="ignore")
def _mean_trace(
    factors: list[_Tree], scalars: list[Value], moving: tuple[int, ...] = (), degree: float = 0
) -> Value:
    """The trace of the product, over its order. `_Product` describes the last two arguments."""
    product = _Product(tuple(factors), moving, degree)
    tree: _Tree = ("@", *product.factors)
    matrices: dict[str, _Covariance] = {name: _VECTORS.get()[name] for name in _names(tree)}
    large = [name for name, x in matrices.items() if len(x.eigenvalues) > 1]
    order, weights = max(len(x.eigenvalues) for x in matrices.values()), None
    if _digits(scalars) * order * np.prod(np.broadcast_shapes(*map(np.shape, scalars))) > _MOST_DECIMALS:
        raise _OutOfReachError
    if len(large) > 1 and any(x.basis is not None for x in matrices.values()):
        is_simple = bool(moving) and all(_names(factors[k])[0] in large for k in moving)
        if _digits(scalars) and not (is_simple and len(moving) == 1):
            raise _OutOfReachError
        if not is_simple:
            return _in_blocks(partial(_point_by_point, product.factors, large[0]), scalars, 1)
        floats = [np.ravel(_rounded_value(x))[:1].sum() for x in scalars]
        weights = _remembered_part(product, partial(_weights, product, floats))
        if len(moving) == 2:
            return _in_blocks(
                partial(_bilinear, factors[moving[0]], factors[moving[1]], weights),
                scalars,
                2**17 // order + 1,
            )
        tree = factors[moving[0]]
    columns = {name: matrices[name].eigenvalues for name in _names(tree)}
    mean, rows = partial(_weighted_trace, tree, columns, weights), 2**15 // order + 1
    if not (_is_tame(product, columns, scalars) and (weights is None or weights.min() >= 0)):
        return _in_blocks(mean, scalars, rows)
    # Nothing cancels, so the error follows from the formula, and need not be carried through each term.
    tracked = _track(*scalars)
    value = _in_blocks(mean, [x.value for x in tracked], rows)
    share = reduce(np.maximum, (np.where(x.error == 0, 0, x.error / x.value) for x in tracked))
    share = product.degree * np.where(share < 1e-3 / product.degree, 1.01 * share, np.nan)
    return _Tracked(value, value * (share + (6 + 2 * product.degree) * 2.0**-53))
