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
from resolvent.numerics.panels import column, gauss_rule, panel_rule, zeros
from resolvent.numerics.statements import tails
from resolvent.numerics.statements.functions import PRIMITIVES
from resolvent.numerics.statements.integrands import slope, switches
from resolvent.numerics.statements.nodes import LOOPS, NAN, Memo, Node, fresh
from resolvent.numerics.statements.proximal import roots_in_float64, straight_zeros
from resolvent.numerics.statements.series import CHUNK, endless_sum, finite_sum

Values = Mapping[str, Any]
Formula = Callable[[Values], Any]

LEVELS = 4
# Evaluations of an integrand in one array.
MAX_NODES = 5_000_000
EDGES = {"normal": np.array([-37.0, -7, 0, 7, 37]), "unit": np.array([0.0, 1])}
# The levels below 0 are Gauss rules of these orders, on more panels.
ORDERS = {-4: 8, -3: 12, -2: 18, -1: 27}
GAUSS_EDGES = {
    "normal": np.array([-37, -12, -8.5, *range(-6, 7, 2), 8.5, 12, 37]),
    "unit": np.linspace(0, 1, 5),
}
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
    names: dict[Node, Node] = {}

    def inside(body: Node, bound: Set[str]) -> Node:
        def rule(part: Node) -> Node | None:
            if part.head in LOOPS and (part is node or not part.free.isdisjoint(bound)):
                rest = (inside(end, bound) for end in part.parts[1:])
                return Node(part.head, part.data, (inside(part.parts[0], {*bound, *part.data[0]}), *rest))
            if part.head in ("number", "vector") or part is NAN or not part.free.isdisjoint(bound):
                # What stands inside these is evaluated at other values.
                return part if part.head in ("subs", "state") else None
            if part in names:
                return names[part]
            names[part] = fresh("constant")
            return names[part]

        return body.rewritten(rule)

    return inside(node, bound), {name.data: part for part, name in names.items()}


def _without_roots(switch: Node, is_kink: bool) -> list[Node]:
    """Switches that need no solving, if there are any: a root is k just where its function is 0 at k."""
    roots = list(switch.outermost("root"))
    if len(roots) != 1:
        return [switch] * (is_kink or not roots)
    (p,), excess = roots[0].data[0], roots[0].parts[0]
    found = list(straight_zeros(switch.rewritten({roots[0]: Node("name", p)}.get), p))
    return [excess.substituted({p: k}) for k in found if k] + [switch] * (is_kink and None in found)


def _switches(integrand: Node, steep: bool) -> list[Node]:
    if "root" not in integrand.heads:
        return list(switches(integrand, steep))
    found = [x for s in switches(integrand, steep=False) for x in _without_roots(s, True)]
    if steep:
        found += [x for s in switches(integrand, steep=True) for x in _without_roots(s, False)]
    return found


def edges_of(integrand: Node, t: str) -> list[Node]:
    """Where the integrand may have a kink in t or turn fast. A bump peaks where its exponent is level."""
    found = [
        s for s in _switches(integrand, True) if t in s.free and s.heads.isdisjoint(("integral", "series"))
    ]
    for part in integrand.walk(lambda part: part.head in LOOPS):
        if part.head == "call" and part.data == "exp" and part.parts[0] in found:
            with suppress(UnsupportedError):
                found.append(slope(part.parts[0], t, {t}))
    return list(dict.fromkeys(found))


def _power(base: Any, exponent: Any) -> Any:
    base = np.asarray(base) + 0.0
    is_complex = np.isrealobj(base) and np.any(exponent != np.round(np.real(exponent))) and np.any(base < 0)
    return (base + 0j if is_complex else base) ** exponent


def _entry(vector: Any, k: Any) -> Any:
    is_inside = (k >= 1) & (k <= len(vector)) & (k == np.round(k))
    return np.where(is_inside, vector[np.where(is_inside, k - 1, 0).astype(int)], np.nan)


def _batch(node: Node, values: Values) -> tuple[int, ...]:
    return np.broadcast_shapes(*(np.shape(values[name]) for name in node.free))


class Arrays:
    """Each `level` has twice the nodes of the one before. `depth` integrals run inside one another.

    With a `jitter`, each term of a sum errs by about that share, so that a second run shows what cancels.
    Callers silence NumPy's warnings.
    """

    def __init__(self, depth: int = 1) -> None:
        self.depth, self.level, self.jitter, self.work = depth, 0, 0.0, 0.0
        # The work, in evaluations of an integrand, at which it gives up.
        self.budget = np.inf
        # The integral of the modulus, for the last integral that was taken.
        self.mass: Any = 0.0
        # The formulas that have needed the tails. A jitter can hide that need.
        self.far: set[Node] = set()
        self._random = Random(0)

    def _leaf(self, node: Node) -> Formula:
        head, data = node.head, node.data
        if head in LOOPS:
            return {"integral": self._integral, "series": self._series, "root": self._root}[head](node)
        if head in ("name", "unknown"):
            return lambda values: values[data]
        try:
            constant = _CONSTANTS[data] if head == "constant" else float(data) if head == "number" else data
        except OverflowError:
            constant = np.nan
        return lambda values: constant

    def formula(self, whole: Node) -> Formula:
        """Each distinct part is worked out once. What float64 loses in the tails is worked out again."""
        leaves: dict[Node, Formula] = {}
        steps: list[tuple[Node, Callable[..., Any]]] = []

        @Memo
        def visit(node: Node) -> None:
            if node.head in (*LOOPS, "name", "unknown", "number", "constant", "vector"):
                leaves[node] = self._leaf(node)
                return
            operation = self.operation(node)
            for part in node.parts:
                visit(part)
            steps.append((node, operation))

        visit(whole)
        last_use = {part: node for node, _ in steps for part in node.parts}
        has_tails = any(tails.has_tails(node) for node, _ in steps)

        def run(known: dict[Node, Any], is_far: bool) -> Any:
            for node, operation in steps:
                operands = [known[part] for part in node.parts]
                known[node] = tails.applied(node, operation, operands) if is_far else operation(*operands)
                for part in node.parts:
                    if last_use[part] is node:
                        known.pop(part, None)
            return tails.plain(known[whole])

        def evaluate(values: Values) -> Any:
            known = {node: leaf(values) for node, leaf in leaves.items()}
            found = run(dict(known), False)
            if not has_tails or (whole not in self.far and np.isfinite(found).all()):
                return found
            self.far.add(whole)
            self.work += 2 * np.size(found)
            again = run(known, True)
            return np.where(np.isfinite(again), again, found)

        return evaluate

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
            case "entry":
                return _entry
            case "beside":
                return lambda x: x + node.data * (np.abs(x) * 2.0**-48 + 1e-290)
            case "within":
                return lambda x, f, otherwise: np.where(np.isfinite(f) & (np.imag(f) == 0), x, otherwise)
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
        kinks = [s for s in _switches(integrand, False) if s.free & {t, *names}] if len(inner) == 1 else []
        for pair in combinations(kinks, 2):
            # Two kinks that are straight in the inner variable cross where this determinant vanishes.
            a, b, c, d = (at(switch, [place]) for switch in pair for place in (0, 1))
            yield lambda v, a=a, b=b, c=c, d=d: a(v) * d(v) - b(v) * c(v)  # type: ignore[misc]
        for node in integrand.outermost(*LOOPS):
            if node.head == "integral" and t in node.free:
                yield from self._edges(node.parts[0], t, [*inner, node])

    def _spend(self, work: float) -> None:
        if self.work + work > self.budget:
            raise ConvergenceError("it is too costly")
        self.work += work

    def _root(self, node: Node) -> Formula:
        (p,), (excess, *rest) = node.data[0], map(self.formula, node.parts)

        def evaluate(values: Values) -> Any:
            batch, own = _batch(node, values), {name: values[name] for name in node.free}
            flat = {name: np.broadcast_to(x, batch).ravel() for name, x in own.items() if np.ndim(x)}

            def at(x: Any, which: Any) -> Any:
                self._spend(len(which) / 8 + 100)
                return np.real(excess({**own, **{name: a[which] for name, a in flat.items()}, p: x}))

            start, is_found = (np.broadcast_to(part(values), batch).ravel() for part in rest)
            return roots_in_float64(at, start.real + 0.0, is_found).reshape(batch)

        return evaluate

    def _series(self, node: Node) -> Formula:
        (k,), (body, *ends) = node.data[0], map(self.formula, node.parts)
        chunk = CHUNK // 32 if "integral" in node.heads else CHUNK

        def evaluate(values: Values) -> Any:
            batch, (low, high) = _batch(node, values), (end(values) for end in ends)

            def terms(x: Any) -> Any:
                self._spend(len(x) * prod(batch) / 4)
                return body({**values, k: x})

            if np.all(high == np.inf):
                total, self.mass = endless_sum(terms, np.ceil(low), batch, max(self.level, 0))
            else:
                total, self.mass = finite_sum(terms, np.ceil(low), np.floor(high), batch, chunk)
            return total

        return evaluate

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
            fixed = (GAUSS_EDGES if self.level < 0 else EDGES)[kind]
            cuts = [np.broadcast_to(column(fixed, batch), (len(fixed), *batch))]
            cuts += [zeros(lambda x: edge({**values, t: x}), GRIDS[kind], batch) for edge in edges]  # noqa: B023
            if self.level < 0:
                return gauss_rule(np.concatenate(cuts), ORDERS[self.level])
            return panel_rule(np.concatenate(cuts), self.level)

        def evaluate(values: Values) -> Any:
            batch = _batch(node, values)
            if prod(batch) > MAX_NODES / (2 if many > 2 else 100):
                raise ConvergenceError("the nested quadratures are too costly")
            x, weights = rule(values, batch)
            self._spend(size := len(x) * prod(batch))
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
