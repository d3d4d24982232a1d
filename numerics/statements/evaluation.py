"""A statement at one point, in balls. Rounding is bounded; every other error is estimated."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, lru_cache, partial, reduce
from typing import Any, NamedTuple

from flint import acb, arb, ctx, fmpq

from resolvent.numerics.errors import ConvergenceError, NoValueError, UnsupportedError
from resolvent.numerics.statements.functions import PRIMITIVES, Ball, inexact, real
from resolvent.numerics.statements.integrands import depth, slope, standardised
from resolvent.numerics.statements.laws import Atom, atoms_outside
from resolvent.numerics.statements.nodes import Memo, Node, fresh, peeled
from resolvent.numerics.statements.proximal import root_in_balls
from resolvent.numerics.statements.quadratures import KEPT, prepared
from resolvent.numerics.statements.recursions import last_states
from resolvent.numerics.statements.slopes import derivative, extrapolated, widened
from resolvent.numerics.statements.solving import refined
from resolvent.numerics.statements.trends import Path, trend

Values = Mapping[str, Ball]

LEVELS = 4
# An exact number longer than this becomes a ball.
EXACT_BITS = 20_000
# One operation on balls is a unit of work, and so are this many nodes of a float64 rule.
NODES_PER_UNIT = 40
# At each level, a sum of up to so many terms is taken in balls. Few are, if a root needs float64 anyway.
EXACT_TERMS, FEW_TERMS = (40, 400, 2000, 2000), 4
MEANS = ("mean", "integral", "series", "dense")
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


class Goal(NamedTuple):
    """These names minimise the objective over their domains, or with a `sign` of -1 they maximise it."""

    names: tuple[str, ...]
    objective: Node
    sign: int
    given: tuple[Node, ...]


@dataclass(frozen=True)
class Statement:
    ranges: Mapping[str, Range] = field(default_factory=dict)
    unknowns: tuple[str, ...] = ()
    residuals: tuple[Node, ...] = ()
    # What picks the root: conditions, and then a potential, an iteration, a parameter at i∞ or the starts.
    given: tuple[Node, ...] = ()
    selected: Goal | None = None
    # None for an iteration that is not written out, as that of a potential.
    updates: tuple[Node, ...] | None = ()
    spectral: str | None = None
    starts: Mapping[str, Node] = field(default_factory=dict)
    # The parameters that are optimised. Their nodes are those of unknowns.
    optimised: Goal | None = None
    # A recursion with a mean is as costly as a system with one.
    states: tuple[Node, ...] = ()
    # The latest runs of the recursion, since each output asks for the same.
    runs: dict[tuple[Any, ...], list[Ball]] = field(default_factory=dict, compare=False)

    @cached_property
    def _formulas(self) -> list[Node]:
        goals = [goal for goal in (self.selected, self.optimised) if goal]
        ends = [end for goal in goals for name in goal.names for end in self.ranges[name][1:3]]
        return [*self.residuals, *(goal.objective for goal in goals), *ends]

    @cached_property
    def has_means(self) -> bool:
        return any(not formula.heads.isdisjoint(MEANS) for formula in (*self._formulas, *self.states))

    @cached_property
    def inputs(self) -> frozenset[str]:
        """The names on which the root depends."""
        return frozenset[str]().union(*(formula.free for formula in self._formulas))

    @property
    def optimised_names(self) -> tuple[str, ...]:
        return self.optimised.names if self.optimised else ()


def holding(values: Values, names: Iterable[str]) -> Values:
    """The values, with a mark that these parameters are not to be optimised."""
    return {**values, **{f"held {name}": fmpq(1) for name in names}}


@lru_cache(maxsize=512)
def needs_float64(whole: Node) -> bool:
    """Whether balls would be too slow for its means: they are nested, or hold a sum or a root."""
    loops = [
        n for mean in whole.outermost("mean") for n in standardised(mean).outermost("integral", "series")
    ]
    loops += whole.outermost("integral", "series")
    if "dense" in whole.heads:
        return True
    return depth(whole) > 1 or any(n.head == "series" or n.heads & {"series", "root"} for n in loops)


@lru_cache(maxsize=512)
def _under_the_integrals(derivative: Node) -> Node:
    body = derivative.parts[0].rewritten(lambda part: standardised(part) if part.head == "mean" else None)
    return slope(body, derivative.data, {derivative.data})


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


def _whole(x: Ball, rounding: str) -> int:
    """The floor or the ceil."""
    found = getattr(x, rounding)() if type(x) is fmpq else getattr(real(x), rounding)().unique_fmpz()
    if found is None:
        raise ConvergenceError("an index cannot be told from a whole number")
    return int(found)


def _exactly(x: Ball) -> Any:
    """A key that tells any two balls apart."""
    if type(x) is acb:
        return _exactly(x.real), _exactly(x.imag)
    return (x.mid().man_exp(), x.rad().man_exp()) if type(x) is arb and x.is_finite() else str(x)


def _entry(vector: Any, index: Ball) -> Ball:
    if not 1 <= (k := _whole(index, "floor")) <= len(vector) or k != _whole(index, "ceil"):
        raise NoValueError("a vector has no such entry")
    return fmpq(*Fraction(repr(float(vector[k - 1]))).as_integer_ratio())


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
        # How many values have come from float64.
        self._floats = 0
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
                    try:
                        is_met = value(test)
                    except ConvergenceError:
                        if node.data is None:
                            raise
                        is_met = False
                    if is_met:
                        return value(piece)
                raise NoValueError("no case of it holds")
            case "relation":
                return self._relation(node, value)
            case "mean":
                return value(standardised(atoms_outside(node)))
            case "integral":
                return self._integral(node, value, values)
            case "series":
                return self._series(node, value, values)
            case "dense":
                self.spend(node.data.work)
                self.is_estimate, self._floats = True, self._floats + 1
                return node.data([*map(value, parts)])
            case "entry":
                return _entry(parts[0].data, value(parts[1]))
            case "root":
                self.is_estimate = True
                return root_in_balls(
                    lambda p: self(parts[0], {**values, node.data[0][0]: p}), value(parts[1])
                )
            case "beside":
                self.is_estimate, x = True, inexact(real(value(parts[0])))
                gap = abs(x) * arb((1, 16 - ctx.prec)) + 8 * x.rad() + arb((1, -8 * ctx.prec))
                return (x + node.data * gap).mid()
            case "within":
                with suppress(NoValueError):
                    if inexact(real(value(parts[1]))).is_finite():
                        return value(parts[0])
                return value(parts[2])
            case "state":
                return self._states(parts[0], values)[node.data]
            case "subs":
                return self._substituted(node, {**values, node.data: value(parts[1])})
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
        return self.level == 0 or self.statement.has_means or needs_float64(node)

    def _integral(self, node: Node, value: Callable[[Node], Ball], values: Values) -> Ball:
        integral, constants = prepared(node), {}
        for name, part in integral.constants.items():
            try:
                constants[name] = value(part)
            except NoValueError:
                if all(n.head != "piecewise" for n in integral.node.walk()):
                    raise
                constants[name] = arb("nan")
        self.is_estimate = True
        if not integral.node.heads.isdisjoint(("subs", "state")) and node.head == "integral":
            if needs_float64(node):
                raise UnsupportedError("a subs or a recursion stands under nested means")
            return integral.precisely({**values, **constants}, self, self._mean_bits - 8)
        if node.head == "integral" and not self._in_float64(node):
            return integral.precisely(constants, self, self._mean_bits)
        self._floats += 1
        try:
            return integral.in_float64(constants, self.level, (self.budget - self.work) * NODES_PER_UNIT)
        finally:
            self.spend(integral.arrays.work and 100 + integral.arrays.work / NODES_PER_UNIT)

    def _series(self, node: Node, value: Callable[[Node], Ball], values: Values) -> Ball:
        (k,), (body, low, high) = node.data[0], node.parts
        if not is_infinite(end := value(high)):
            indices = range(_whole(value(low), "ceil"), _whole(end, "floor") + 1)
            most = EXACT_TERMS[self.level * ("integral" not in body.heads)]
            is_short = indices.stop - indices.start <= (FEW_TERMS if self.statement.has_means else most)
            if is_short or not body.heads.isdisjoint(("subs", "state")):
                return sum((self(body, {**values, k: fmpq(index)}) for index in indices), fmpq(0))
        return self._integral(node, value, values)

    def _states(self, node: Node, values: Values) -> list[Ball]:
        (names,), (steps, *rest) = node.data, node.parts

        ends = {name: self.statement.ranges[name][1:3] for name in names}
        bounded = [name for name in names if not all(is_infinite(self(end, values)) for end in ends[name])]

        def admitted(formulas: Sequence[Node], states: Sequence[Ball]) -> list[Ball]:
            there = {**values, **dict(zip(names, states, strict=False))}
            found = {name: self(formula, there) for name, formula in zip(names, formulas, strict=True)}
            for name in bounded:
                if any(far < 0 for far in self.room(name, {**values, **found}).values()):
                    raise NoValueError(f"the recursion takes {name} out of its domain")
            return list(found.values())

        key = (node, ctx.prec, *((name, _exactly(values[name])) for name in sorted(values)))
        if key not in (runs := self.statement.runs):
            if len(runs) > KEPT:
                runs.clear()
            if is_infinite(count := self(steps, values)):
                raise UnsupportedError("an endless recursion cannot be run")
            first, step = admitted(rest[: len(names)], ()), partial(admitted, rest[len(names) :])
            runs[key] = last_states(step, first, _whole(count, "floor"))
        self.is_estimate |= any(type(x) is not fmpq for x in runs[key])
        return runs[key]

    def _substituted(self, node: Node, values: Values) -> Ball:
        """The value of a `subs`, whose parameter already has its new value."""
        if node.data in self.statement.inputs and "unknown" in node.parts[0].heads:
            raise UnsupportedError("no root is known to start from")
        return self(node.parts[0], values)

    def residuals(self, values: Values, indices: Iterable[int] | None = None) -> list[Ball]:
        """Inside the system a derivative holds the unknowns fixed."""
        before, self._is_partial, residuals = self._is_partial, True, self.statement.residuals
        try:
            return [self(residuals[i], values) for i in indices or range(len(residuals))]
        finally:
            self._is_partial = before

    def slopes(self, values: Values, indices: Iterable[int]) -> list[Ball]:
        """The derivatives of the objective in those of the optimised parameters."""
        goal = self.statement.optimised
        assert goal
        return [self(Node("diff", goal.names[i], (goal.objective,)), values) for i in indices]

    def _solved_for(self, values: Values, moved: str) -> tuple[str, ...]:
        """What is solved for again when this name moves."""
        optimised = () if moved in (names := self.statement.optimised_names) else names
        return (*self.statement.unknowns, *(name for name in optimised if f"held {name}" not in values))

    def _solves_means(self, body: Node, follows: bool) -> bool:
        return self.statement.has_means and (follows or "subs" in body.heads)

    def _on_ends(self, names: Iterable[str], values: Values) -> Values:
        """The values, with a mark on each of these names that is on a closed end, and with that end exact."""
        found = dict(values)
        for name in names:
            span, x = self.statement.ranges[name], inexact(values[name]).real
            for side, end, is_closed in ((-1, span.low, span.low_closed), (1, span.high, span.high_closed)):
                if is_closed and (at := inexact(exact := self(end, values))).is_finite():
                    is_there = x.overlaps(at) or (not at.is_exact() and abs(x - at) < abs(at) * 2.0**-50)
                    if values.get(f"end {name}", side * is_there) == side:
                        found |= {name: exact, f"end {name}": fmpq(side)}
            found.setdefault(f"end {name}", fmpq(0))
        return found

    def _released(self, goal: Goal | None, slopes: Callable[..., list[Ball]], values: Values) -> Values:
        """The values without the marks on those ends from which the objective improves."""
        for i, name in enumerate(goal.names if goal else ()):
            if goal and (side := values.get(f"end {name}", 0)) and f"held {name}" not in values:
                with suppress(ConvergenceError, NoValueError):
                    gain = inexact(goal.sign * side * slopes(values, [i])[0]).real
                    if gain > 1000 * gain.rad():
                        values = {**values, f"end {name}": fmpq(0)}
        return values

    def _stationary(
        self, names: Sequence[str], residuals: Callable[..., list[Ball]], values: Values, is_close: bool
    ) -> Values:
        """The values with these names at a root, but for those that are held or on an end."""
        free = [i for i, u in enumerate(names) if f"held {u}" not in values and not values.get(f"end {u}", 0)]

        def placed(x: Sequence[Ball]) -> Values:
            return {**values, **{names[i]: part for i, part in zip(free, x, strict=True)}}

        near, is_coarse = [values[names[i]] for i in free], self.statement.has_means
        return placed(free and refined(lambda x: residuals(placed(x), free), near, is_coarse, is_close))

    def solved(self, values: Values, near: Sequence[Ball] | None = None, is_close: bool = False) -> Values:
        """The values with the unknowns at the root next to `near`, or to where they are.

        The parameters that are optimised move too. An optimum leaves a closed end only if that gains.
        """
        names, optimised = self.statement.unknowns, self.statement.optimised_names
        values = {**values, **dict(zip(names, near or (), strict=False))}
        if not all(name in values for name in (*names, *optimised)):
            raise UnsupportedError("no root is known to start from")
        self.is_estimate = True
        values = self._on_ends([p for p in optimised if f"held {p}" not in values], values)
        values = self._on_ends(names if self.statement.selected else (), values)
        values = self._released(self.statement.optimised, self.slopes, values)
        values = self._stationary(optimised, self.slopes, values, is_close)
        values = self._released(self.statement.selected, self.residuals, values)
        root = self._stationary(names, self.residuals, values, is_close)
        # A partial derivative in an unknown moves it off the root, and that offset must outlast the solving.
        return {**root, **{u: root[u] + values.get(f"offset {u}", 0) for u in names}}

    def _moved(self, body: Node, values: Values, name: str, path: list[Values], x: Ball) -> Ball:
        """`path` collects the roots on the way, from which a costly one is foreseen."""
        moved = {**values, name: x}
        if name in self.statement.unknowns and not self._is_partial:
            moved[f"offset {name}"] = values.get(f"offset {name}", 0) + (x - values[name]).mid()
        if name in self.statement.optimised_names:
            moved = dict(holding(moved, self.statement.optimised_names))
        if not self._follows_root(body, name):
            return self(body, moved)
        if self.statement.has_means and path:
            for u in self._solved_for(values, name):
                moved[u] = extrapolated([(root[name], root[u]) for root in path], x)
        path.append(self.solved(moved, is_close=len(path) not in (1, 2)))
        return self(body, path[-1])

    def _follows_root(self, body: Node, name: str) -> bool:
        is_parameter = name not in self.statement.unknowns and not self._is_partial
        return is_parameter and "unknown" in body.heads and name in self.statement.inputs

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
        has_means = not body.heads.isdisjoint(MEANS) or self._solves_means(body, follows)
        is_coarse = has_means and self._in_float64(body)
        if is_coarse and self._is_partial and order == 1 and self.level < 2:
            with suppress(UnsupportedError, NoValueError, ConvergenceError):
                return self(_under_the_integrals(node), values)
        if is_coarse and not self.statement.has_means and not depth(body):
            floats, _ = self._floats, self(body, values)
            is_coarse = self._floats > floats  # Short sums are exact.
        scale = min(far.mid() for far in (size, *room.values(), *[arb(1)] * (not is_coarse)))
        if not (size.is_finite() and scale > 0):
            raise ConvergenceError("no step can be taken from this point")
        unit = int(float(scale.log()) / 0.693)

        def at(values: Values, shift: int, spare: int) -> Ball:
            f, step = partial(self._moved, body, values, name, []), fmpq(2) ** (unit - shift)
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
        moving = {n: x for n, x in rough.items() if not (follows and n in self._solved_for(values, name))}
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
        if follows and (self.statement.selected or self.statement.optimised or self.statement.updates != ()):
            raise UnsupportedError("a limit is not followed through a choice of the root")
        path = Path(
            partial(self, body),
            values,
            name,
            point,
            is_whole=self.statement.ranges[name].kind == "integer",
            has_means="mean" in body.heads or self._solves_means(body, follows),
            unknowns=self._solved_for(values, name) if follows else (),
            solve=self.solved,
            is_out_of_work=lambda: self.work > self.budget,
        )
        found = [trend(path, side) for side, far in room.items() if far > 0 and asked in (0, side)]
        if not found or not all(x == found[0] or acb(x).overlaps(acb(found[0])) for x in found):
            raise ConvergenceError("the limits from the two sides differ")
        return found[0]
