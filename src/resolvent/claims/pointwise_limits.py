"""A comparison with limits or a remainder, read point by point: by expansion, or else by its trend."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import sympy as sp
from flint import acb, arb, ctx

from resolvent.claims.effort import Effort
from resolvent.derive.backends.balls.digits import exact_middle
from resolvent.derive.backends.balls.panels import blurred
from resolvent.derive.calculus.asymptotics.signs import Need
from resolvent.derive.calculus.conditions import restricted
from resolvent.derive.kernel.stages import Kernel, computing, formulas, is_costly
from resolvent.derive.language import work
from resolvent.derive.language.arithmetic import narrowed
from resolvent.derive.language.claims import Link
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.model import Model, Parameter, Point
from resolvent.derive.language.operators import BigO, Limit
from resolvent.derive.language.points import digits_of
from resolvent.derive.language.validity import Condition
from resolvent.derive.proofs.finding import Checkpoint
from resolvent.derive.proofs.limits.formulas import Formulas, LimitFormula, is_local
from resolvent.derive.proofs.limits.paths import Direction, Path
from resolvent.derive.proofs.limits.placeholders import with_placeholders
from resolvent.derive.proofs.limits.trend import estimated_limit
from resolvent.derive.proofs.question import Question, pose
from resolvent.derive.proofs.readings import LEAST_DIGITS, Reader, Reading, is_moderate
from resolvent.derive.proofs.special_points import Candidates

Choice = tuple[Direction, ...]
# After this many points that cannot be settled, the search for a witness is given up.
MOST_OPEN = 4


def _as_limit(link: Link) -> tuple[Link, bool]:
    """A remainder O(g) says that the difference of the sides over g stays finite."""
    if not (remainders := link.sides.atoms(BigO)):
        return link, False
    (node, *others), o = remainders, sp.Dummy()
    gap = (link.lhs - link.rhs).xreplace({node: o})
    if others or link.operator != "=" or gap.has(Limit) or gap.diff(o).has(o) or not gap.has(o):
        raise InputError("a remainder must be one term of an equality, with no other limit or remainder.")
    gauge, x, point = node.args
    ratio = gap.xreplace({o: sp.S.Zero}) / (-gap.diff(o) * gauge)
    return Link(Limit(ratio, x, point), "=", sp.S.Zero), True


def _ties(parameters: Sequence[Parameter]) -> list[set[sp.Symbol]]:
    return [sp.Tuple(p.symbol, p.domain.low, p.domain.high, *p.given).free_symbols for p in parameters]


def _trimmed(kernel: Kernel, kept: Sequence[sp.Expr]) -> Kernel:
    """The kernel with only the parameters that it uses, and those that their domains tie them to."""
    used = set(sp.Tuple(*kept, *formulas(kernel), *(system.ends for system in kernel.systems)).free_symbols)
    for _ in (ties := _ties(kernel.parameters)):
        used.update(*(tie for tie in ties if tie & used))
    return replace(kernel, parameters=tuple(p for p in kernel.parameters if p.symbol in used))


@dataclass(frozen=True)
class Seen:
    reading: Reading
    choice: Choice
    # The limits' formulas, or else how far their trends were followed.
    limits: tuple[LimitFormula, ...] = ()
    depth: int = 0
    estimates: tuple[sp.Expr, ...] = ()


class Trials:
    """The readings of one link at many points, with a placeholder for each of its limits."""

    def __init__(self, model: Model, link: Link, given: Sequence[sp.Rel], effort: Effort) -> None:
        link, self.is_remainder = _as_limit(link)
        if sp.Tuple(*given).has(Limit, BigO):
            raise InputError("a limit cannot stand in a condition.")
        model, (lhs, rhs), found = with_placeholders(model, link.sides, link.operator not in ("=", "!="))
        self.effort, self.nodes = effort, [p.limit for p in found]
        self.placeholders = [p.symbol for p in found]
        moving = sp.Tuple(*(part for node in self.nodes for part in node.args[1:])).free_symbols
        more = {p.symbol.name: p.limit.args[0] for p in found} | {"moving": sp.Add(*moving)}
        self.whole = whole = pose(model, Link(lhs, link.operator, rhs), given, more)
        parameters = tuple(p for p in whole.parameters if p.symbol not in self.placeholders)
        kernel = replace(whole.kernel, parameters=parameters)
        self.parameters = parameters
        inner = (computing(kernel, {"value": kernel.outputs[p.name]}) for p in self.placeholders)
        self.inner = [_trimmed(k, node.args[1:3]) for k, node in zip(inner, self.nodes, strict=True)]
        self.is_local = any(map(is_local, self.inner, (node.args[1] for node in self.nodes)))
        self._paths: dict[tuple[object, ...], Path] = {}
        self.rest = {n: value for n, value in kernel.outputs.items() if n not in more}
        self.reader = Reader(replace(whole, kernel=computing(whole.kernel, self.rest)))
        self.candidates = Candidates(replace(whole, kernel=kernel), effort.seed)
        self.choices: list[Choice] = list(itertools.product(*(p.directions for p in found)))
        outside = sp.Tuple(*formulas(self.reader.question.kernel)).free_symbols
        self.bound = {node.args[1].name for node in self.nodes if node.args[1] not in outside}
        if len({node.args[1] for node in self.nodes}) > 1:
            self.bound = set()
        self.is_costly = is_costly(self.inner)
        inside = sp.Tuple(*(formula for kernel in self.inner for formula in formulas(kernel)))
        self.is_algebraic = (
            all(p.exp.is_Rational for p in inside.atoms(sp.Pow))
            and all(isinstance(f, sp.Abs | sp.Piecewise | sp.sign) for f in inside.atoms(sp.Function))
            and not self.is_costly
        )
        self.formulas = Formulas(min(0.25 * effort.left, 8 * effort.scale))
        self.seen: dict[tuple[object, ...], Seen] = {}

    def having(self, *statuses: str) -> list[Seen]:
        return [seen for seen in self.seen.values() if seen.reading.status in statuses]

    def open(self) -> list[Reading]:
        """The readings that settle nothing. Far out, one may lack the digits to tell the sides apart."""
        blurred = (
            seen for seen in self.having("tied", "blurred") if is_moderate(self.free(seen.reading.point))
        )
        underived = (seen for seen in self.having("underived") if not seen.limits)
        return [seen.reading for seen in (*self.having("unknown"), *underived, *blurred)]

    def paths(self, choice: Choice, point: Point) -> list[Path]:
        """Points that differ only in what a limit does not use share its path."""
        found = []
        for index, (kernel, way) in enumerate(zip(self.inner, choice, strict=True)):
            own = {p.name: point[p.name] for p in kernel.parameters}
            key = (index, way, *(value for name, value in own.items() if name != way.parameter.name))
            found.append(self._paths.setdefault(key, Path([kernel], way, own)))
        return found

    def free(self, point: Point) -> Point:
        return {name: value for name, value in point.items() if name not in self.bound}

    def reduced(self, sides: Mapping[str, sp.Expr], operator: str, needs: Sequence[Need] = ()) -> Question:
        """A question in the parameters that do not move, about the region where the needs are met."""
        conditions = tuple(Condition(need.formula, type(need.shown()), "") for need in needs)
        kernel = replace(self.whole.kernel, conditions=(*self.whole.kernel.conditions, *conditions))
        kernel = computing(kernel, {**self.rest, **sides})
        parameters = restricted(self.parameters, conditions)
        used = sp.Tuple(*formulas(kernel), *(c.margin for c in kernel.conditions)).free_symbols
        used = used.union(*(tie for tie in _ties(parameters) if len(tie) > 1))
        kept = tuple(p for p in parameters if p.name not in self.bound or p.symbol in used)
        return replace(self.whole, operator=operator, kernel=replace(kernel, parameters=kept))

    def sides(self, values: Iterable[sp.Expr]) -> dict[str, sp.Expr]:
        named = dict(zip(self.placeholders, values, strict=True))
        return {name: self.rest[name].xreplace(named) for name in ("lhs", "rhs")}

    def read(self, point: Point, choice: Choice) -> Seen:
        key = (choice, *sorted(self.free(point).items()))
        if key not in self.seen:
            paths = self.paths(choice, point)
            if any(path.moved(60) is None for path in paths):
                seen = Seen(Reading(point, "outside"), choice)
            else:
                # A formula that serves just one point is worth deriving only if the trend does not settle.
                ways = (self._by_formulas, self._by_trend)[:: -1 if self.is_local else 1]
                seen = ways[0](paths, point, choice)
                if not seen.reading.sides and not seen.limits:
                    other = ways[1](paths, point, choice)
                    seen = other if other.limits or not seen.reading.cause else seen
            self.seen[key] = seen
        return self.seen[key]

    def _by_formulas(self, paths: Sequence[Path], point: Point, choice: Choice) -> Seen:
        limits = tuple(filter(None, itertools.takewhile(bool, map(self.formulas, paths))))
        if len(limits) < len(paths):
            return Seen(Reading(point, "unknown"), choice)
        reading = Reader(self.reduced(self.sides(limit.value for limit in limits), self.whole.operator)).read(
            point
        )
        if self.is_remainder and reading.sides:
            reading = replace(reading, status="holds" if reading.sides[0].is_finite() else "fails")
        return Seen(reading, choice, limits)

    def _by_trend(self, paths: Sequence[Path], point: Point, choice: Choice) -> Seen:
        balls, depth = [], 0
        is_coupled = self.is_local or any(len(stage.symbols) > 1 for k in self.inner for stage in k.stages)
        digits = 30 if self.is_costly else (12 if is_coupled else 45) + digits_of(self.whole.stated.sides)
        for path in paths:
            samples = path.samples(digits, min(0.4 * self.effort.left, 8 * self.effort.scale))
            if (ball := estimated_limit(path, samples)) is None:
                cause = path.cause or "No expansion was found, and the values on the way do not settle."
                return Seen(Reading(point, path.status, cause=cause), choice)
            balls.append(ball)
            depth = max(depth, samples[-1].depth)
        if self.is_remainder:
            return Seen(Reading(point, "holds", (balls[0], acb(0))), choice, depth=depth)
        reading = self._compared(point, balls)
        # A parameter in an exponent can put off the true trend beyond any depth that is tried.
        is_plain = self.is_algebraic or all(is_moderate(self.free(path.point)) for path in paths)
        if reading.status == "fails" and not is_plain:
            reading = replace(reading, status="unknown", cause="The trend may not have set in.")
        return Seen(reading, choice, depth=depth, estimates=tuple(map(exact_middle, balls)))

    def checkpoint(self, seen: Seen) -> Checkpoint:
        found = seen.reading.checkpoint(self.whole)
        root = self.paths(seen.choice, found.point)[0].root() if self.whole.derivation.model.unknowns else {}
        side = seen.choice[0].side if len(self.placeholders) == 1 else 0
        return replace(found, values=found.values[: 2 - self.is_remainder], root=root, side=side)

    def _compared(self, point: Point, balls: Sequence[acb]) -> Reading:
        """The sides at the limits' estimates, widened by their change over each estimate's radius."""
        middle = {p.name: exact_middle(b) for p, b in zip(self.placeholders, balls, strict=True)}
        radii = {p.name: exact_middle(acb(b.rad())) for p, b in zip(self.placeholders, balls, strict=True)}
        moves = [{}, *({name: middle[name] + s * r} for name, r in radii.items() if r for s in (2, -2))]
        first, *others = (self.reader.read({**point, **middle, **move}) for move in moves)
        first = replace(first, point=point, certified=False)
        if not first.sides or not all(side.is_finite() for side in first.sides):
            return first
        if not all(r.sides and all(side.is_finite() for side in r.sides) for r in others):
            return replace(first, status="unknown", cause="A side is not continuous at the limit.")
        with ctx.workprec(2048):
            spreads = [
                sum(((r.sides[i] - first.sides[i]).abs_upper() for r in others), arb(0)) for i in (0, 1)
            ]
            lhs, rhs = (acb(blurred(narrowed(side), w)) for side, w in zip(first.sides, spreads, strict=True))
            gap, operator = rhs - lhs, self.whole.operator
            unit = arb(1) if lhs.contains(0) or rhs.contains(0) else abs(lhs) + abs(rhs)
            lost = float((gap.rad() / unit).log()) / math.log(10) if gap.rad() > 0 else -600
            reading = replace(first, sides=(lhs, rhs), digits=int(max(0, -lost)), is_equal=False)
            if abs(gap) > 1000 * gap.rad():
                fails = operator == "=" or (operator != "!=" and gap.real < 0)
                return replace(reading, status="fails" if fails else "holds")
        if (
            operator in ("=", "<=")
            and gap.contains(0)
            and reading.digits >= LEAST_DIGITS - 5 * self.is_costly
        ):
            return replace(reading, status="holds")
        return replace(
            reading,
            status="tied" if operator in ("<", "!=") else "blurred",
            cause="The limit cannot be told from the other side.",
        )

    def sweep(self, points: Iterable[Point], allowance: float, enough: float = math.inf) -> bool:
        """Read points until one fails or `enough` hold. True if the points ran out first."""
        end = min(work.done() + allowance * self.effort.scale, self.effort.deadline - 0.5)
        points = iter(points)
        while (
            not self.having("fails")
            and len(self.open()) < MOST_OPEN
            and enough > 0
            and (work.done() < end or not self.seen)
        ):
            if (point := next(points, None)) is None:
                return True
            before = len(self.having("holds"))
            for choice in self.choices:
                self.read(point, choice)
            enough -= (len(self.having("holds")) - before) / len(self.choices)
        return False

    def pins(self) -> list[Point]:
        names = {p.name for p in self.parameters} - self.bound
        return [{n: sp.S(v) for n, v in pin.items() if n in names} for pin in self.effort.pinned] or [{}]

    def further(self, pin: Point) -> Iterator[Point]:
        """More points to try: thresholds, plain numbers and many magnitudes, in turn."""
        candidates, bases = self.candidates, [seen.reading.point for seen in self.seen.values()]
        bases = [base for base in bases if all(base[name] == value for name, value in pin.items())][:1]
        sources = [candidates.drawn(24 * self.effort.scale, pin, 2, 2)]
        sources += [way(base, pin) for base in bases for way in (candidates.edges, candidates.plain)]
        if not self.is_costly:
            sources += [
                candidates.drawn(24 * self.effort.scale, pin, 8, 3),
                *(candidates.special(b, pin) for b in bases),
            ]
        return (point for points in itertools.zip_longest(*sources) for point in points if point)
