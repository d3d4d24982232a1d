"""A mean made ready for quadrature: its integrand's derivatives carried out, and its law made standard."""

from collections.abc import Iterator, Set
from contextlib import suppress
from functools import lru_cache, reduce
from operator import add, mul

from resolvent.numerics.errors import UnsupportedError
from resolvent.numerics.statements.functions import PRIMITIVES
from resolvent.numerics.statements.laws import law_of
from resolvent.numerics.statements.nodes import (
    BLURRED,
    CONTINUOUS,
    LOOPS,
    Memo,
    Node,
    as_node,
    call,
    fresh,
    where,
)

_ZERO, _ONE = as_node(0), as_node(1)


class DeltaError(UnsupportedError):
    def __init__(self) -> None:
        super().__init__("the derivative of a jump is a delta, which has no values")


def slope(node: Node, x: str, bound: Set[str], almost: bool = False) -> Node:
    """The derivative in x, by the table's slopes. A part free of the `bound` variables keeps its diff.

    With `almost` it is the derivative between the jumps.
    """

    def total(terms: list[Node]) -> Node:
        return reduce(add, [term for term in terms if term is not _ZERO] or [_ZERO])

    def times(factor: Node, change: Node) -> Node:
        return _ZERO if change is _ZERO else factor * change

    @Memo
    def of(node: Node) -> Node:
        moves = x in node.free or (x not in bound and "unknown" in node.heads)
        is_inside = x in bound or node.head == "name" or not node.free.isdisjoint(bound)
        return _ZERO if not moves else rule(node) if is_inside else Node("diff", x, (node,))

    def rule(node: Node) -> Node:
        parts = node.parts
        match node.head:
            case "name" | "unknown":
                return _ONE if node.data == x else _ZERO
            case "add":
                return total([of(part) for part in parts])
            case "mul":
                others = (reduce(mul, (*parts[:i], *parts[i + 1 :]), _ONE) for i in range(len(parts)))
                return total([times(rest, of(part)) for rest, part in zip(others, parts, strict=True)])
            case "inverse":
                return times(-node * node, of(parts[0]))
            case "power":
                base, power = parts
                lower = as_node(power.data - 1) if power.head == "number" else power - 1
                return total(
                    [times(power * base**lower, of(base)), times(node * call("log", base), of(power))]
                )
            case "call" if node.data == "max":
                return where(parts[0], ">", parts[1], of(parts[0]), of(parts[1]))
            case "call" if node.data in ("re", "im", "conjugate"):
                return call(node.data, of(parts[0]))
            case "call" if node.data == "abs":
                return call("re", call("conjugate", call("sign", parts[0])) * of(parts[0]))
            case "call" if rate := PRIMITIVES[node.data].slope:
                rates = found if isinstance(found := rate(*parts), list) else [found]
                return total(list(map(times, rates, map(of, parts))))
            case "call" if almost and node.data in ("sign", "heaviside"):
                return _ZERO
            case "within" | "beside":
                return of(parts[0])
            case "root" if node.data[1]:
                (p,) = node.data[0]
                change, rise = (slope(parts[0], name, {*bound, p}, True) for name in (x, p))
                # A further derivative must meet the jumps that were passed over.
                jumps = [call("sign", s) * 0 for s in switches(parts[0], steep=False)]
                return reduce(add, jumps, -change / rise).substituted({p: node})
            case "piecewise" if (
                almost or node.data == CONTINUOUS or not any(test.free & bound for test in parts[1::2])
            ):
                return Node(
                    node.head,
                    node.data and BLURRED,
                    tuple(part if i % 2 else of(part) for i, part in enumerate(parts)),
                )
            case "call" | "piecewise" | "root":
                raise DeltaError
            case "integral" | "series" if not any(x in end.free for end in parts[1:]):
                body = slope(parts[0], x, {*bound, *node.data[0]}, almost)
                return Node(node.head, node.data, (body, *parts[1:]))
        raise UnsupportedError(f"{node.head} cannot be differentiated under a mean")

    return of(node)


def carried_out(node: Node, bound: Set[str]) -> Node:
    """The node with no mean and no diff left in the parts that hold the `bound` variables."""

    def rule(part: Node) -> Node | None:
        if part.free.isdisjoint(bound):
            return _ZERO if part.head == "diff" and part.data in bound else part
        if part.head == "subs":
            return part
        if part.head == "diff":
            return slope(carried_out(part.parts[0], bound), part.data, bound)
        return _standard(part, bound) if part.head == "mean" else None

    return node.rewritten(rule)


def gradient(potential: Node, x: str) -> Node:
    """The gradient by the table's slopes, which is faster than differences. A mean keeps differences."""
    whole = Node("diff", x, (potential,))
    with suppress(UnsupportedError):
        return whole if "mean" in potential.heads else carried_out(whole, {x})
    return whole


def _standard(mean: Node, outer: Set[str]) -> Node:
    (variables,), (integrand, law) = mean.data, mean.parts
    body = carried_out(integrand, {*outer, *variables})
    return law_of(mean).mean(
        lambda *values: body.substituted(dict(zip(variables, values, strict=True))),
        len(variables),
        [carried_out(argument, outer) for argument in law.parts],
    )


def _flattened(node: Node, head: str) -> list[Node]:
    return [leaf for part in node.parts for leaf in _flattened(part, head)] if node.head == head else [node]


def _lifted(term: Node, mean: Node) -> Node:
    """E g·∂f is the derivative of E g(z)·f(z + ε) at ε = 0, and that sees a jump in f."""
    bound, factors = set(mean.data[0]), _flattened(term, "mul")
    for i, factor in enumerate(factors):
        try:
            carried_out(factor, bound)
        except DeltaError:
            rest = factors[:i] + factors[i + 1 :]
            if factor.head == "add":
                return reduce(add, (_lifted(reduce(mul, rest, part), mean) for part in factor.parts))
            order: list[str] = []
            while factor.head == "diff":
                order, factor = [*order, factor.data], factor.parts[0]
            if not order or ("unknown" in factor.heads and not bound.issuperset(order)):
                raise
            shifts = {x: fresh("shift") for x in order}
            moved = carried_out(factor, bound).substituted(
                {x: Node("name", x) + e for x, e in shifts.items()}
            )
            whole = _standard(Node("mean", mean.data, (reduce(mul, rest, moved), mean.parts[1])), set())
            whole = reduce(lambda body, x: Node("diff", shifts[x].data, (body,)), order, whole)
            return Node("origin", (tuple(shift.data for shift in shifts.values()),), (whole,))
    return _standard(Node("mean", mean.data, (term, mean.parts[1])), set())


@lru_cache(maxsize=1024)
def standardised(mean: Node) -> Node:
    """The mean in terms of integrals over a standard normal or over [0, 1]."""
    try:
        return _standard(mean, set())
    except DeltaError:
        return _lifted(mean.parts[0], mean)


def depth(whole: Node) -> int:
    """How many quadratures must run inside one another."""

    @Memo
    def within(pair: tuple[Node, frozenset[str]]) -> int:
        node, bound = pair
        if node.head == "mean":
            return within((standardised(node), frozenset()))
        if node.heads.isdisjoint(("mean", "integral")):
            return 0
        if node.head == "series":
            return within((node.parts[0], bound))
        if node.head != "integral":
            return max(within((part, bound if part.free & bound else frozenset())) for part in node.parts)
        inner = frozenset({*(bound if node.free & bound else ()), *node.data[0]})
        return max(len(inner), within((node.parts[0], inner)))

    return within((whole, frozenset()))


def switches(node: Node, steep: bool) -> Iterator[Node]:
    """Formulas at whose zeros this one has a kink or a jump or, with `steep`, may peak or turn fast."""
    for part in node.walk(lambda part: part.head in (*LOOPS, "mean")):
        is_kink = part.head == "call" and PRIMITIVES[part.data].switches
        if len(part.parts) == 2 and (is_kink or (part.head == "relation" and part.data not in ("and", "or"))):
            yield part.parts[0] - part.parts[1]
        elif is_kink or (steep and part.head in ("call", "power", "inverse")):
            yield from part.parts if part.head == "call" else part.parts[:1]
