"""A statement at one point, in balls. Rounding is bounded; every other error is estimated."""

import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, NamedTuple

from flint import acb, arb, ctx, fmpq

from resolvent.numerics.errors import ConvergenceError, NoValueError, UnsupportedError
from resolvent.numerics.statements.functions import PRIMITIVES, Ball, inexact, real
from resolvent.numerics.statements.integrands import standardised
from resolvent.numerics.statements.laws import Atom, atoms_outside
from resolvent.numerics.statements.nodes import Memo, Node, fresh, peeled
from resolvent.numerics.statements.quadratures import prepared
from resolvent.numerics.statements.slopes import derivative, widened
from resolvent.numerics.statements.solving import refined
from resolvent.numerics.statements.trends import Path, trend

Values = Mapping[str, Ball]

LEVELS = 4
# An exact number longer than this becomes a ball.
EXACT_BITS = 20_000
# One operation on balls is a unit of work, and so are this many nodes of a float64 rule.
NODES_PER_UNIT = 40
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ORDERS |= {"==": operator.eq, "!=": operator.ne}
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


class Range(NamedTuple):
    """A domain: real, integer, upper or complex, with its ends."""

    kind: str
    low: Node
    high: Node
    low_closed: bool
    high_closed: bool


@dataclass(frozen=True)
class Statement:
    ranges: Mapping[str, Range] = field(default_factory=dict)
    unknowns: tuple[str, ...] = ()
    residuals: tuple[Node, ...] = ()

    @property
    def has_means(self) -> bool:
        return any("mean" in residual.heads for residual in self.residuals)


def holds(left: Ball, relation: str, right: Ball) -> bool | None:
    """None where the balls do not tell."""
    if type(left) is not fmpq or type(right) is not fmpq:
        is_order = relation not in ("==", "!=")
        left, right = (real(inexact(x)) if is_order else acb(inexact(x)) for x in (left, right))
    if _ORDERS[relation](left, right):
        return True
    return False if _ORDERS[_OPPOSITES[relation]](left, right) else None


def is_infinite(x: Ball) -> bool:
    return type(x) is arb and x.is_exact() and not x.is_finite() and not x.is_nan()


def _inverse(x: Ball) -> Ball:
    if x == 0:
        raise NoValueError("it divides by 0")
    return 1 / x


def _power(base: Ball, exponent: Ball) -> Ball:
    if base == 0:
        if exponent == 0 or inexact(exponent).real > 0:
            return fmpq(int(exponent == 0))
        raise (NoValueError if inexact(exponent).real <= 0 else ConvergenceError)("0 has no such power")
    if type(exponent) is fmpq and exponent.q == 1 and abs(exponent) < 2**62:
        k = int(exponent.p)
        if type(base) is fmpq and base.height_bits() * abs(k) > EXACT_BITS:
            base = inexact(base)
        if type(base) is arb and base.contains(0) and k > 0:
            return arb(0, (base.abs_upper() ** k).upper())
        return base**k
    base, exponent = inexact(base), inexact(exponent)
    if base.contains(0) and type(exponent) is arb and exponent > 0:
        radius = arb(0, (base.abs_upper() ** exponent).upper())
        return acb(radius, radius)
    return (
        base**exponent if type(base) is arb and base > 0 and type(exponent) is arb else acb(base) ** exponent
    )


class Evaluation:
    """A higher `level` takes more digits and finer rules. Use it inside `with evaluation.precision():`.

    It raises NoValueError where the statement has no value, and ConvergenceError where it cannot tell.
    """

    def __init__(self, statement: Statement, level: int, budget: float, digits: int = 0) -> None:
        self.statement, self.level, self.budget, self.work = statement, level, budget, 0.0
        self._bits = 4 * digits + 128 * 4**level
        # What a mean is computed to, where that is not in float64.
        self._mean_bits = 32 * 2**level
        # Whether a difference, a quadrature or a root was used; and whether a limit was.
        self.is_estimate = self.has_trend = False
        self._is_partial = False
        self._integrals: dict[tuple[Any, ...], Ball] = {}
        self._atom_offsets: set[Node] = set()

    def precision(self) -> Any:
        return ctx.workprec(self._bits)

    def spend(self, work: float) -> None:
        self.work += work
        if self.work > self.budget:
            raise ConvergenceError("it is too costly")

    def __call__(self, node: Node, values: Values) -> Ball:
        @Memo
        def value(node: Node) -> Ball:
            return self._tidied(self._value(node, value, values))

        try:
            return value(node)
        finally:
            self.spend(len(value.known) * (1 + ctx.prec / 1000))

    @staticmethod
    def _tidied(x: Ball) -> Ball:
        if type(x) is fmpq:
            return x if x.height_bits() <= EXACT_BITS else inexact(x)
        if type(x) is not bool and not x.is_finite() and not is_infinite(x):
            raise ConvergenceError("too few digits survive")
        return x.real if type(x) is acb and x.imag.is_zero() else x

    def _value(self, node: Node, value: Callable[[Node], Ball], values: Values) -> Ball:
        parts = node.parts
        match node.head:
            case "number":
                return fmpq(node.data.numerator, node.data.denominator)
            case "name" | "unknown" if node.data in values:
                return values[node.data]
            case "add" if isinstance(node.data, Atom):
                self._atom_offsets.add(node.data.offset)
                try:
                    return value(parts[0])
                except (NoValueError, ConvergenceError):
                    if (limit := self._on_atom(parts[0], node.data, values)) is None:
                        raise
                    return limit
            case "add" | "mul":
                try:
                    operands = list(map(value, parts))
                except NoValueError:
                    if node.head == "mul" and any(self._is_off(part, values) for part in parts):
                        return fmpq(0)
                    raise
                total = reduce(operator.add if node.head == "add" else operator.mul, operands)
                if (
                    any(map(is_infinite, operands))
                    and total.is_nan()
                    and all(inexact(x).is_exact() for x in operands)
                ):
                    raise NoValueError("infinities cancel")
                return total
            case "inverse":
                return _inverse(value(parts[0]))
            case "power":
                return _power(*map(value, parts))
            case "call":
                return PRIMITIVES[node.data].ball(*map(value, parts))
            case "constant" if node.data != "nan":
                return {"pi": arb.pi, "i": lambda: acb(0, 1), "inf": arb.pos_inf}[node.data]()
            case "piecewise" | "constant":
                for piece, test in zip(parts[::2], parts[1::2], strict=True):
                    if value(test):
                        return value(piece)
                raise NoValueError("no case of it holds")
            case "relation":
                return self._relation(node, value)
            case "mean":
                return value(standardised(atoms_outside(node)))
            case "integral":
                return self._integral(node, value)
            case "origin":
                return self(parts[0], {**values, **dict.fromkeys(node.data[0], fmpq(0))})
            case "diff":
                return self._derivative(node, values)
            case "limit":
                return self._limit(node, value(parts[1]), values)
        raise UnsupportedError(
            f"{node.data if node.head in ('name', 'unknown') else node.head} has no value as a number"
        )

    def _on_atom(self, body: Node, atom: Atom, values: Values) -> Ball | None:
        """The limit of an integrand that has no value there, or None at a pole or a jump."""
        name, bits, found = fresh("offset"), ctx.prec, []
        body = body.rewritten(lambda part: name if part is atom.offset else None)
        for side in atom.sides:
            with suppress(NoValueError), ctx.workprec(12 * bits):
                steps = (arb((side, -depth)) for depth in (bits // 2, bits, 2 * bits))
                far, middle, near = (inexact(self(body, {**values, name.data: step})) for step in steps)
                gap = abs(near - middle)
                if gap > abs(middle - far) * 0.6 or gap > (1 + abs(near)) / 8:
                    return None
                found.append(widened(near, 2 * gap.upper()))
        if not found or not all(acb(x).overlaps(acb(found[0])) for x in found):
            return None
        self.is_estimate = True
        return min(found, key=lambda x: type(x) is acb)

    def _is_off(self, factor: Node, values: Values) -> bool:
        """Whether a switch makes it 0 here and on every side, so that the other factors need no value."""
        if not any(node.head == "call" and PRIMITIVES[node.data].switches for node in factor.walk()):
            return False
        if not self._atom_offsets.isdisjoint(factor.walk()):  # It may be 0 on the atom alone.
            return False
        steps = [fmpq(side, 2 ** (ctx.prec // 2)) for side in (1, -1)]
        beside = ({**values, name: values[name] + h} for name in factor.free & values.keys() for h in steps)
        try:
            return all(self(factor, point) == 0 for point in (values, *beside))
        except NoValueError:
            return False

    def _relation(self, node: Node, value: Callable[[Node], Ball]) -> bool:
        if node.data in ("and", "or", "not"):
            tests = map(value, node.parts)
            return all(tests) if node.data == "and" else any(tests) != (node.data == "not")
        if (found := holds(value(node.parts[0]), node.data, value(node.parts[1]))) is None:
            raise ConvergenceError("a condition cannot be decided")
        return found

    def _in_float64(self, node: Node) -> bool:
        if self.level == 0 or self.statement.has_means:
            return True
        found = (standardised(n) if n.head == "mean" else n for n in node.outermost("mean", "integral"))
        return any(prepared(n).depth > 1 for whole in found for n in whole.outermost("integral"))

    def _integral(self, node: Node, value: Callable[[Node], Ball]) -> Ball:
        integral, constants = prepared(node), {}
        for name, part in integral.constants.items():
            try:
                constants[name] = value(part)
            except NoValueError:
                if all(n.head != "piecewise" for n in integral.node.walk()):
                    raise
                constants[name] = arb("nan")
        self.is_estimate = True
        if not self._in_float64(node):
            return integral.precisely(constants, self, self._mean_bits)
        key = (node, *map(repr, constants.values()))
        if key not in self._integrals:
            self._integrals[key], nodes = integral.in_float64(constants, self.level)
            self.spend(200 + nodes / NODES_PER_UNIT)
        return self._integrals[key]

    def residuals(self, values: Values) -> list[Ball]:
        """Inside the system a derivative holds the unknowns fixed."""
        before, self._is_partial = self._is_partial, True
        try:
            return [self(residual, values) for residual in self.statement.residuals]
        finally:
            self._is_partial = before

    def solved(self, values: Values, near: Sequence[Ball] | None = None) -> Values:
        """The values with the unknowns at the root next to `near`, or to where they are."""
        names = self.statement.unknowns
        if near is None and not all(name in values for name in names):
            raise UnsupportedError("no root is known to start from")
        self.is_estimate = True
        root = refined(
            lambda x: self.residuals({**values, **dict(zip(names, x, strict=True))}),
            [values[name] for name in names] if near is None else near,
            self.statement.has_means,
        )
        # A partial derivative in an unknown moves it off the root, and that offset must outlast the solving.
        return {**values, **{u: x + values.get(f"offset {u}", 0) for u, x in zip(names, root, strict=True)}}

    def _moved(self, body: Node, values: Values, name: str, x: Ball) -> Ball:
        moved = {**values, name: x}
        if name in self.statement.unknowns and not self._is_partial:
            moved[f"offset {name}"] = values.get(f"offset {name}", 0) + (x - values[name]).mid()
        return self(body, self.solved(moved) if self._follows_root(body, name) else moved)

    def _follows_root(self, body: Node, name: str) -> bool:
        is_parameter = name not in self.statement.unknowns and not self._is_partial
        return (
            is_parameter and "unknown" in body.heads and any(name in r.free for r in self.statement.residuals)
        )

    def room(self, name: str, values: Values) -> dict[int, Ball]:
        """How far the domain reaches on each side of a name's value."""
        span, x = self.statement.ranges.get(name), values[name]
        if span is None or span.kind in ("upper", "complex") or type(x) is acb:
            return dict.fromkeys((1, -1), abs(x.imag) if span and span.kind == "upper" else arb("inf"))
        return {1: inexact(self(span.high, values) - x), -1: inexact(x - self(span.low, values))}

    def _derivative(self, node: Node, values: Values) -> Ball:
        (body, order), name = peeled(node), node.data
        follows = self._follows_root(body, name)
        if name not in body.free and not follows:
            return 0 * self(body, values)
        self.is_estimate = True
        room = {side: far for side, far in self.room(name, values).items() if far > 0}
        size = arb(1) if inexact(values[name]).contains(0) else abs(inexact(values[name]))
        has_means = not body.heads.isdisjoint(("mean", "integral")) or (follows and self.statement.has_means)
        is_coarse = has_means and self._in_float64(body)
        scale = min(far.mid() for far in (size, *room.values(), *[arb(1)] * (not is_coarse)))
        if not (size.is_finite() and scale > 0):
            raise ConvergenceError("no step can be taken from this point")
        unit = int(float(scale.log()) / 0.693)

        def at(values: Values, shift: int, spare: int) -> Ball:
            f, step = partial(self._moved, body, values, name), fmpq(2) ** (unit - shift)
            return derivative(f, values[name], order, step, spare, list(room))

        if is_coarse:
            orders = sum(part.head == "diff" for part in node.walk())
            return at(values, round(8 - 1.3 * (orders - 1)) + (0, 2, -1, 5)[self.level], 5)
        shift = (self._mean_bits if has_means else ctx.prec) // 2
        extra, before = order * (shift - unit) + max(0, int(float(size.log()) / 0.693)), self._mean_bits
        if extra > 2**17:
            raise ConvergenceError("the differences need too many digits")
        # Differences would magnify the radii of the inputs, so their effect is measured apart.
        rough = {n: x for n, x in values.items() if type(x) is not fmpq and not x.is_exact()}
        middle = {**values, **{n: x.mid() for n, x in rough.items()}}
        moving = {n: x for n, x in rough.items() if not (follows and n in self.statement.unknowns)}
        self._mean_bits += extra
        try:
            with ctx.workprec(ctx.prec + extra):
                found = at(middle, shift, 2)
                if moving:
                    other = at(middle | {n: (x.mid() + x.rad()).mid() for n, x in moving.items()}, shift, 2)
                    found = widened(found, 4 * (other - found))
                return found
        finally:
            self._mean_bits = before

    def _limit(self, node: Node, point: Ball, values: Values) -> Ball:
        (name, asked), body = node.data, node.parts[0]
        self.has_trend = True
        room = (
            {1: point < 0, -1: point > 0} if is_infinite(point) else self.room(name, {**values, name: point})
        )
        follows = self._follows_root(body, name)
        path = Path(
            partial(self, body),
            values,
            name,
            point,
            is_whole=self.statement.ranges[name].kind == "integer",
            has_means="mean" in body.heads or (follows and self.statement.has_means),
            unknowns=self.statement.unknowns if follows else (),
            solve=self.solved,
            is_out_of_work=lambda: self.work > self.budget,
        )
        found = [trend(path, side) for side, far in room.items() if far > 0 and asked in (0, side)]
        if not found or not all(x == found[0] or acb(x).overlaps(acb(found[0])) for x in found):
            raise ConvergenceError("the limits from the two sides differ")
        return found[0]
