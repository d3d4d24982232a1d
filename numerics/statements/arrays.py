"""Formulas as NumPy callables. An integral is a fixed float64 rule, cut at the kinks."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import reduce
from itertools import combinations, product
from math import prod
from random import Random
from typing import Any

import numpy as np

from resolvent.numerics.errors import ConvergenceError, UnsupportedError
from resolvent.numerics.panels import column, panel_rule, zeros
from resolvent.numerics.statements.functions import PRIMITIVES
from resolvent.numerics.statements.integrands import slope, switches
from resolvent.numerics.statements.nodes import Node, fresh

Values = Mapping[str, Any]
Formula = Callable[[Values], Any]

LEVELS = 4
# Evaluations of an integrand in one array.
MAX_NODES = 5_000_000
EDGES = {"normal": np.array([-37.0, -7, 0, 7, 37]), "unit": np.array([0.0, 1])}
GRIDS = {"normal": np.array([-37, -20, *np.arange(-10, 10.1, 0.5), 20, 37]), "unit": np.linspace(0, 1, 33)}
# Where a kink in an inner variable leaves one in the variables outside it.
_BREAKPOINTS = {"normal": (0.0,), "unit": (0.0, 1.0)}
_CONSTANTS = {"pi": np.pi, "i": 1j, "inf": np.inf, "nan": np.nan}
RELATIONS: dict[str, Callable[..., Any]] = {
    **{"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal},
    **{"==": np.equal, "!=": np.not_equal, "not": np.logical_not},
    "and": lambda *tests: reduce(np.logical_and, tests, True),
    "or": lambda *tests: reduce(np.logical_or, tests, False),
}


def hoisted(node: Node, bound: Set[str]) -> tuple[Node, dict[str, Node]]:
    """The node with a name for each largest part that is free of the `bound` variables, and those parts."""
    parts: dict[str, Node] = {}

    def inside(body: Node, bound: Set[str]) -> Node:
        def rule(part: Node) -> Node | None:
            if part.head == "integral" and (part is node or not part.free.isdisjoint(bound)):
                return Node(part.head, part.data, (inside(part.parts[0], {*bound, *part.data[0]}),))
            if part.head == "number" or not part.free.isdisjoint(bound):
                return None
            parts[(name := fresh("constant")).data] = part
            return name

        return body.rewritten(rule)

    return inside(node, bound), parts


def edges_of(integrand: Node, t: str) -> list[Node]:
    """Where the integrand may have a kink in t or turn fast. A bump peaks where its exponent is level."""
    found = [s for s in switches(integrand, steep=True) if t in s.free and "integral" not in s.heads]
    for part in integrand.walk(lambda part: part.head == "integral"):
        if part.head == "call" and part.data == "exp" and part.parts[0] in found:
            with suppress(UnsupportedError):
                found.append(slope(part.parts[0], t, {t}))
    return list(dict.fromkeys(found))


def _power(base: Any, exponent: Any) -> Any:
    base = np.asarray(base) + 0.0
    is_complex = np.isrealobj(base) and np.any(exponent != np.round(np.real(exponent))) and np.any(base < 0)
    return (base + 0j if is_complex else base) ** exponent


class Arrays:
    """Each `level` has twice the nodes of the one before. `depth` integrals run inside one another.

    With a `jitter`, each term of a sum errs by about that share, so that a second run shows what cancels.
    Callers silence NumPy's warnings.
    """

    def __init__(self, depth: int = 1) -> None:
        self.depth, self.level, self.jitter, self.work = depth, 0, 0.0, 0
        # The integral of the modulus, for the last integral that was taken.
        self.mass: Any = 0.0
        self._random = Random(0)

    def formula(self, node: Node) -> Formula:
        head, data = node.head, node.data
        if head in ("name", "unknown"):
            return lambda values: values[data]
        if head in ("number", "constant"):
            try:
                constant = _CONSTANTS[data] if head == "constant" else float(data)
            except OverflowError:
                constant = np.nan
            return lambda values: constant
        if head == "integral":
            return self._integral(node)
        parts = [self.formula(part) for part in node.parts]
        operation = self.operation(node)
        return lambda values: operation(*[part(values) for part in parts])

    def operation(self, node: Node) -> Callable[..., Any]:
        match node.head:
            case "add":
                errors = [
                    self._random.choice((1, -1)) * (k + self._random.uniform(1, 1.5))
                    for k in range(len(node.parts))
                ]
                return lambda *terms: reduce(
                    np.add,
                    [x * (1 + e * self.jitter) for x, e in zip(terms, errors, strict=True)]
                    if self.jitter
                    else terms,
                )
            case "mul":
                return lambda *factors: reduce(np.multiply, factors)
            case "inverse":
                return lambda x: np.divide(1.0, x)
            case "power" if node.parts[1].head == "number" and node.parts[1].data in range(2, 9):
                return lambda x, k: reduce(np.multiply, [x] * int(k))  # NumPy's power is slow.
            case "power":
                return _power
            case "call":
                return PRIMITIVES[node.data].array
            case "relation":
                return RELATIONS[node.data]
            case "piecewise":
                return lambda *pairs: reduce(
                    lambda rest, k: np.where(pairs[k + 1], pairs[k], rest),
                    range(len(pairs) - 2, -1, -2),
                    np.array(np.nan),
                )
        raise UnsupportedError(f"{node.head} cannot be evaluated inside a mean")

    def _edges(self, integrand: Node, t: str, inner: Sequence[Node] = ()) -> Iterator[Formula]:
        """Functions that vanish where the integrand, averaged over the `inner` integrals, may have a kink."""
        names = [node.data[0][0] for node in inner]

        def at(switch: Node, places: Sequence[float]) -> Formula:
            body = self.formula(switch)
            return lambda values: body({**values, **dict(zip(names, places, strict=True))})

        for switch in edges_of(integrand, t):
            yield from (
                at(switch, places) for places in product(*(_BREAKPOINTS[node.data[1]] for node in inner))
            )
        kinks = (
            [s for s in switches(integrand, steep=False) if s.free & {t, *names}] if len(inner) == 1 else []
        )
        for pair in combinations(kinks, 2):
            # Two kinks that are straight in the inner variable cross where this determinant vanishes.
            a, b, c, d = (at(switch, [place]) for switch in pair for place in (0, 1))
            yield lambda v, a=a, b=b, c=c, d=d: a(v) * d(v) - b(v) * c(v)  # type: ignore[misc]
        for node in integrand.outermost("integral"):
            if t in node.free:
                yield from self._edges(node.parts[0], t, [*inner, node])

    def _integral(self, node: Node) -> Formula:
        ((t,), kind), many = node.data, self.depth
        body = self.formula(node.parts[0])
        edges = [] if many > 2 else list(self._edges(node.parts[0], t))

        def rule(values: Values, batch: tuple[int, ...]) -> tuple[Any, Any]:
            if many > 2:  # Gauss rules, for smooth integrands only
                from scipy import special

                count = int((2000 * 10**self.level) ** (1 / many)) + 1
                x, weights = (special.roots_hermitenorm if kind == "normal" else special.roots_sh_legendre)(
                    count
                )
                weights = weights * np.exp(x * x / 2) if kind == "normal" else weights
                return column(x, batch), column(weights, batch)
            cuts = [np.broadcast_to(column(EDGES[kind], batch), (len(EDGES[kind]), *batch))]
            cuts += [zeros(lambda x: edge({**values, t: x}), GRIDS[kind], batch) for edge in edges]  # noqa: B023
            return panel_rule(np.concatenate(cuts), self.level)

        def evaluate(values: Values) -> Any:
            batch = np.broadcast_shapes(*(np.shape(values[name]) for name in node.free))
            if prod(batch) > MAX_NODES / (2 if many > 2 else 100):
                raise ConvergenceError("the nested quadratures are too costly")
            x, weights = rule(values, batch)
            self.work += (size := len(x) * prod(batch))
            if size > MAX_NODES:
                raise ConvergenceError("the nested quadratures are too costly")
            if kind == "normal":
                weights = weights * np.exp(-x * x / 2) / np.sqrt(2 * np.pi)
            terms = np.where(weights == 0, 0, weights * body({**values, t: x}))
            # A node can round onto a singular point, and beyond 30 deviations float64 can overflow.
            is_lost = (np.abs(x) > 30) | ((weights < 1e-15) & (np.abs(x) < 5))
            terms = np.where(is_lost & ~np.isfinite(terms), 0, terms)
            mass = np.abs(terms).sum(axis=0)
            if kind == "normal" and not batch and np.abs(terms[np.abs(x) > 29]).sum() > 1e-12 * mass:
                raise ConvergenceError("the integrand lies too far in the tail for float64")
            self.mass = mass
            return terms.sum(axis=0)

        return evaluate
