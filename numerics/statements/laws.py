"""The checkers' table of laws: each as standard integrals for quadrature, and as draws for sampling."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from resolvent.numerics.errors import UnsupportedError
from resolvent.numerics.statements.nodes import BLURRED, NAN, PI, Node, as_node, call, fresh, sqrt, where

# The integrand at given values of its variables.
Integrand = Callable[..., Node]
RARE = 1e-30


class Law(NamedTuple):
    # From the integrand, the number of its variables and the law's arguments.
    mean: Callable[[Integrand, int, Sequence[Node]], Node]
    # From a generator, the shape (variables, draws) and the arguments as numbers. A sum has none.
    draw: Callable[[np.random.Generator, tuple[int, int], Sequence[Any]], Any] | None
    has_atoms: bool = False
    # For tails heavier than normal: from the arguments, a size that a draw exceeds with a chance near RARE.
    far: Callable[[Sequence[Any]], Any] | None = None


def _over(kind: str, t: Node, body: Node) -> Node:
    return Node("integral", ((t.data,), kind), (body,))


def _deviation(variance: Node) -> Node:
    """A variance that cannot be told from 0 has a deviation, as at a root with perfect correlation."""
    return where(variance, "<", 0, NAN, call("re", sqrt(call("max", variance, 0))), BLURRED)


def _normal(f: Integrand, size: int, given: Sequence[Node]) -> Node:
    """The normal mean through L·D·Lᵀ, which takes no root before the end and so keeps a zero pivot zero."""
    draws = [fresh("t") for _ in range(size)]
    values = list(given[:size] or draws)
    rest = [list(given[size * (i + 1) :][:size]) for i in range(size)]
    for j in range(size if given else 0):
        pivot = rest[j][j]
        for i in range(j, size):
            weight = as_node(1) if i == j else where(pivot, ">", 0, rest[i][j] / pivot, 0, BLURRED)
            values[i] += weight * _deviation(pivot) * draws[j]
            if i > j:
                rest[i] = [entry - weight * above for entry, above in zip(rest[i], rest[j], strict=True)]
    return reduce(lambda body, t: _over("normal", t, body), reversed(draws), f(*values))


def _draw_normal(rng: np.random.Generator, shape: tuple[int, int], given: Sequence[Any]) -> Any:
    size, count = shape
    if not given:
        return rng.standard_normal(shape)
    covariance = np.reshape(given[size:], (size, size))
    return rng.multivariate_normal(given[:size], covariance, count, "ignore", method="eigh").T


class Atom(NamedTuple):
    """Marks a sum of one term, the integrand on an atom. `offset` is a 0 in it, to be moved for a limit."""

    offset: Node
    sides: tuple[int, ...]


def _atom(f: Integrand, place: Node, weight: Node, sides: tuple[int, ...] = (1, -1)) -> Node:
    atom = Atom(as_node(0), sides)
    return where(weight, ">", 0, weight * Node("add", atom, (f(place + atom.offset),)), 0)


def _discrete(f: Integrand, _: int, given: Sequence[Node]) -> Node:
    half = len(given) // 2
    return reduce(add, (_atom(f, *pair) for pair in zip(given[:half], given[half:], strict=True)))


def _draw_discrete(rng: np.random.Generator, shape: tuple[int, int], given: Sequence[Any]) -> Any:
    weights = np.array(given[len(given) // 2 :], dtype=float)
    return rng.choice(given[: len(weights)], shape, p=weights / weights.sum())


def _uniform(f: Integrand, _: int, given: Sequence[Node]) -> Node:
    (low, high), t = given, fresh("t")
    return _over("unit", t, f(low + (high - low) * t))


def _semicircle(f: Integrand, _: int, given: Sequence[Node]) -> Node:
    t = fresh("t")
    return _over("unit", t, 2 * call("sin", PI * t) ** 2 * f(-2 * _deviation(given[0]) * call("cos", PI * t)))


def _marchenko_pastur(f: Integrand, _: int, given: Sequence[Node]) -> Node:
    # With s = low + width·sin²(πt/2) the bulk has the density 2·sin²(πt)/s.
    (ratio,), t = given, fresh("t")
    root = _deviation(ratio)
    s = ((1 - ratio) / (1 + root)) ** 2 + 4 * root * call("sin", PI * t * Fraction(1, 2)) ** 2
    bulk = _over("unit", t, 2 * call("sin", PI * t) ** 2 / s * f(s))
    return bulk + _atom(f, as_node(0), 1 - 1 / ratio, (1,))


@lru_cache(maxsize=4)
def _marchenko_pastur_table(c: float) -> tuple[Any, Any]:
    """Angles along the bulk, and the share of it that lies before each."""
    angles = np.linspace(0, np.pi, 200_001)
    middles = (angles[1:] + angles[:-1]) / 2
    low, width = (1 - np.sqrt(c)) ** 2, 4 * np.sqrt(c)
    mass = np.cumsum(np.sin(middles) ** 2 / (low + width * np.sin(middles / 2) ** 2))
    return angles, np.append(0, mass / mass[-1])


def _draw_marchenko_pastur(rng: np.random.Generator, shape: tuple[int, int], given: Sequence[Any]) -> Any:
    c = given[0]
    angles, shares = _marchenko_pastur_table(float(c))
    drawn = np.interp(rng.random(shape), shares, angles)
    return ((1 - np.sqrt(c)) ** 2 + 4 * np.sqrt(c) * np.sin(drawn / 2) ** 2) * (rng.random(shape) * c < 1)


def _laplace(f: Integrand, _: int, given: Sequence[Node]) -> Node:
    # For a normal z, erfc(|z|/√2) is uniform, so its logarithm is exponential.
    (scale,), z = given, fresh("t")
    size = -call("log", call("erfc", call("abs", z) / sqrt(as_node(2))))
    return _over("normal", z, f(where(scale, ">", 0, scale, NAN) * call("sign", z) * size))


def _student_t(f: Integrand, _: int, given: Sequence[Node]) -> Node:
    # x = √df·sinh(u) has the weight cosh(u)^(-df). The factor exp(z²/2) undoes the normal density of z.
    df = where(given[0], ">", 0, given[0], NAN)

    def integral(g: Integrand) -> Node:
        z = fresh("t")
        ratio = call("sinh", 3 * call("sinh", z * Fraction(1, 6)) / sqrt(df + 2))
        weight = call("exp", (z * z - df * call("log1p", ratio * ratio)) * Fraction(1, 2))
        return _over("normal", z, g(sqrt(df) * ratio) * weight * call("cosh", z * Fraction(1, 6)))

    return integral(f) / integral(lambda x: as_node(1))


def _mixture(f: Integrand, size: int, given: Sequence[Node]) -> Node:
    half = len(given) // 2
    means = (_law(law).mean(f, size, law.parts) for law in given[:half])
    return reduce(add, (where(w, ">", 0, w * mean, 0) for mean, w in zip(means, given[half:], strict=True)))


def _draw_mixture(rng: np.random.Generator, shape: tuple[int, int], given: Sequence[Any]) -> Any:
    half = len(given) // 2
    which = _draw_discrete(rng, (1, shape[1]), [*range(half), *given[half:]])
    return np.select([which == k for k in range(half)], [part.draw(rng, shape) for part in given[:half]])


def _far_in_mixture(given: Sequence[Any]) -> Any:
    return max(part.far for part in given[: len(given) // 2])


def _counting(f: Integrand, _: int, given: Sequence[Node]) -> Node:
    k = fresh("k")
    return Node("series", ((k.data,),), (f(k), *given))


def _empirical(f: Integrand, _: int, given: Sequence[Node]) -> Node:
    (vector,), count = given, len(given[0].data)
    ends = as_node(1), as_node(count)
    return _counting(lambda k: f(Node("entry", None, (vector, k))), 1, ends) * Fraction(1, count)


def _lebesgue(f: Integrand, _: int, given: Sequence[Node]) -> Node:
    """The integral between two finite ends, from one to +∞, or with none over the whole line."""
    if len(given) == 2:
        return (given[1] - given[0]) * _uniform(f, 1, given)
    # The factor exp(z²/2)·√(2π) undoes the normal density of z.
    z = fresh("t")
    u, stretch = (call(name, z * Fraction(1, 6)) for name in ("sinh", "cosh"))
    x, rate = (given[0] + call("exp", 3 * u), "exp") if given else (call("sinh", 3 * u), "cosh")
    return _over("normal", z, f(x) * call(rate, 3 * u) * stretch * call("exp", z * z / 2)) * sqrt(PI / 2)


# The laws that take more than numbers, and the measures of sums and integrals.
_COMPOUND = {
    "mixture": Law(_mixture, _draw_mixture, far=_far_in_mixture),
    "empirical": Law(_empirical, lambda rng, shape, given: rng.choice(given[0], shape)),
    "counting": Law(_counting, None),
    "lebesgue": Law(_lebesgue, None),
}
LAWS = {
    "normal": Law(_normal, _draw_normal),
    "discrete": Law(_discrete, _draw_discrete, has_atoms=True),
    "uniform": Law(_uniform, lambda rng, shape, given: given[0] + (given[1] - given[0]) * rng.random(shape)),
    "semicircle": Law(
        _semicircle, lambda rng, shape, given: np.sqrt(given[0]) * (4 * rng.beta(1.5, 1.5, shape) - 2)
    ),
    "marchenko_pastur": Law(_marchenko_pastur, _draw_marchenko_pastur, has_atoms=True),
    "laplace": Law(
        _laplace,
        lambda rng, shape, given: rng.laplace(0, given[0], shape),
        far=lambda given: -given[0] * np.log(RARE),
    ),
    "student_t": Law(
        _student_t,
        lambda rng, shape, given: rng.standard_t(given[0], shape),
        far=lambda given: np.sqrt(given[0] * np.expm1(-2 * np.log(RARE) / given[0])),
    ),
}


@lru_cache(maxsize=1024)
def atoms_outside(mean: Node) -> Node:
    """Two means in the other order, if the inner one may need a limit on an atom. Arrays take no limits."""
    inner, law = mean.parts
    if inner.head != "mean" or law_of(mean).has_atoms or not law_of(inner).has_atoms:
        return mean
    body, inner_law = inner.parts
    singular = (n for n in body.walk() if n.head == "inverse" or (n.head, n.data) == ("call", "log"))
    if inner_law.free.isdisjoint(mean.data[0]) and any(n.free == set(inner.data[0]) for n in singular):
        return Node("mean", inner.data, (Node("mean", mean.data, (body, law)), inner_law))
    return mean


def _law(node: Node) -> Law:
    if (law := LAWS.get(node.data) or _COMPOUND.get(node.data)) is None:
        raise UnsupportedError(f"the checkers know no law {node.data}")
    return law


def law_of(mean: Node) -> Law:
    return _law(mean.parts[1])


class Source:
    """A law at numbers, to draw from. `far` is 0 unless its tails are heavier than normal."""

    def __init__(self, node: Node, number: Callable[[Node], Any]) -> None:
        self._law = _law(node)
        self._given = [
            Source(x, number) if x.head == "law" else x.data if x.head == "vector" else number(x)
            for x in node.parts
        ]
        self.far = self._law.far(self._given) if self._law.far else 0

    def draw(self, rng: np.random.Generator, shape: tuple[int, int]) -> Any:
        assert self._law.draw
        return self._law.draw(rng, shape, self._given)
