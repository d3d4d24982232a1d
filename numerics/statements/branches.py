"""Roots that the second route finds by itself, and its test of the root that the engine chose."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from random import Random

from flint import acb, arb, ctx
from mpmath import mp

from resolvent.numerics.errors import ConvergenceError, NoValueError, WrongRootError
from resolvent.numerics.roots import Residuals, Vector, continue_from_infinity, polish
from resolvent.numerics.statements.evaluation import Evaluation, Goal, Statement, Values, holding, is_infinite
from resolvent.numerics.statements.functions import Ball, inexact, real
from resolvent.numerics.statements.nodes import Node
from resolvent.numerics.statements.quadratures import from_mp, to_float, to_mp
from resolvent.numerics.statements.solving import FLOAT_ROOT_BITS, in_mpmath

STARTS, ITERATIONS = 30, 2000
# The points at which an objective is sampled, for each of its variables.
SAMPLES = 16
# The work for testing the choice of a root: this share of what is left, and at most so much.
SHARE, MOST = 0.4, 50_000


def is_inside(evaluation: Evaluation, name: str, values: Values) -> bool:
    """Whether the value may lie in its domain. One that cannot be told from an open end does not."""
    span, x = evaluation.statement.ranges[name], inexact(values[name])
    if span.kind in ("upper", "complex"):
        return span.kind == "complex" or bool(x.imag > 0)
    room = evaluation.room(name, {**values, name: x.real})
    ends = ((room[1], span.high_closed), (room[-1], span.low_closed))
    return bool(x.imag.contains(0)) and all(not far < 0 if closed else far > 0 for far, closed in ends)


def _residuals(evaluation: Evaluation, values: Values) -> Residuals:
    names = evaluation.statement.unknowns
    return in_mpmath(lambda x: evaluation.residuals({**values, **dict(zip(names, x, strict=True))}))


def _inside(evaluation: Evaluation, name: str, values: Values, size: arb, turn: float) -> Ball:
    """A point of the name's domain. The size sweeps out an interval, and the turn is between 0 and 1."""
    span = evaluation.statement.ranges[name]
    if span.kind in ("upper", "complex"):
        return size * acb(turn * (1 if span.kind == "upper" else 2)).exp_pi_i()
    low, high = (inexact(evaluation(end, values)) for end in (span.low, span.high))
    if not low.is_finite():
        return high - size if high.is_finite() else (size - 1 / size) / 2
    return low + (high - low) / (1 + size) if high.is_finite() else low + size


def _descent(evaluation: Evaluation, values: Values, start: Sequence[Ball]) -> list[Ball]:
    """The rough root that Newton's method reaches without leaving the domains."""
    names = evaluation.statement.unknowns

    def admissible(x: Vector) -> bool:
        there = {**values, **dict(zip(names, map(from_mp, x), strict=True))}
        return all(is_inside(evaluation, name, there) for name in names)

    with mp.workprec(FLOAT_ROOT_BITS):
        root = polish(_residuals(evaluation, values), list(map(to_mp, start)), admissible, 30)
    return [from_mp(x) for x in root]


def searched(evaluation: Evaluation, values: Values, rng: Random) -> Iterator[list[Ball]]:
    """Rough roots in the domains, with repeats: from the author's starts, and else from random ones."""
    names, starts = evaluation.statement.unknowns, evaluation.statement.starts

    def start(name: str) -> Ball:
        size, turn = arb(rng.gauss(0, 3)).exp(), rng.random()
        if name in starts:
            return evaluation(starts[name], values)
        return _inside(evaluation, name, values, size, turn)

    for _ in range(1 if starts.keys() >= set(names) else STARTS):
        try:
            yield _descent(evaluation, values, list(map(start, names)))
        except (ConvergenceError, NoValueError):
            if evaluation.work > evaluation.budget:
                return


def descended(evaluation: Evaluation, values: Values, z: str) -> list[Ball]:
    """The root that decays like -c/z at i∞, followed down to z."""
    with mp.workprec(FLOAT_ROOT_BITS if evaluation.statement.has_means else min(ctx.prec, 64)):
        sizes = [abs(to_mp(x)) for x in values.values() if x != 0]
        height = 100 * mp.fprod(1 + max(x, min(1 / x, 100)) for x in sizes)
        root = continue_from_infinity(
            lambda w, x: _residuals(evaluation, {**values, z: from_mp(w)})(x),
            len(evaluation.statement.unknowns),
            to_mp(acb(values[z])),
            height,
        )
    return [from_mp(x) for x in root]


def _distance(these: Sequence[Ball], those: Sequence[Ball], floors: Sequence[Ball] = ()) -> float:
    """The largest relative difference. A part below a thousandth of its floor is measured against that."""
    sizes = (abs(to_float(x)) / 1000 for x in floors or these)
    triples = zip(map(to_float, these), map(to_float, those), sizes, strict=True)
    return max(abs(x - y) / (max(abs(x), abs(y), size) or 1) for x, y, size in triples)


def _beats(value: arb, other: arb) -> bool:
    return bool(other.mid() - value.mid() > 1000 * (value.rad() + other.rad()))


class Solver(Evaluation):
    """An evaluation that also chooses roots. `covered` says how far each choice was tested."""

    def __init__(self, statement: Statement, level: int, budget: float, digits: int = 0) -> None:
        super().__init__(statement, level, budget, digits)
        self.covered: dict[str, str] = {}

    def tested(self, values: Values) -> Values:
        """The values at the root next to theirs, unless the statement's own rule picks another."""
        statement = self.statement
        if statement.optimised and not self._has_root(values):
            if not all(p in values for p in statement.optimised_names):
                return self.chosen(values)
            held = self.chosen(holding(values, statement.optimised_names))
            values = {**values, **{u: held[u] for u in statement.unknowns}}
        try:
            root = self.solved(values, is_close=True)
        except ConvergenceError:
            if not (statement.selected or statement.optimised):
                raise
            root = self.chosen(values)
        except NoValueError:
            # An optimum needs no slope, and the limit of an iteration need not be one of its steps.
            if statement.selected:
                self._score(statement.selected, values)
                raise ConvergenceError("the potential has no slope at the optimum") from None
            if statement.updates != () and any(
                not far > 0 for u in statement.unknowns for far in self.room(u, values).values()
            ):
                raise ConvergenceError("the iteration tends to an end, where it has no value") from None
            raise
        for goal in filter(None, (statement.selected, statement.optimised)):
            self._require_smooth(goal, values, root)
        if not self._meets(
            statement.given + (statement.optimised.given if statement.optimised else ()), root
        ):
            raise WrongRootError("the root that was derived breaks `given`")
        if statement.selected:
            root = self._best(statement.selected, root, True)
        elif statement.updates != () and (end := self._iterated(root, True)):
            root = self.solved(root, end)
        return self._best(statement.optimised, root, True) if statement.optimised else root

    def _require_smooth(self, goal: Goal, derived: Values, root: Values) -> None:
        """An optimum on a kink is no root, so Newton's method leaves it for a worse point."""
        if _distance(*([point[name] for name in goal.names] for point in (derived, root))) > 1e-9:
            if goal is self.statement.optimised:
                derived = self.solved(holding(derived, goal.names))
            if not goal.given and _beats(self._score(goal, derived), self._score(goal, root)):
                raise ConvergenceError("the optimum is not a stationary point")

    def _score(self, goal: Goal, values: Values) -> arb:
        return goal.sign * inexact(real(self(goal.objective, values)))

    def chosen(self, values: Values) -> Values:
        """The values at the root that the statement's own rule picks. Any root in them is only a hint."""
        statement, names = self.statement, self.statement.unknowns
        values = {name: x for name, x in values.items() if not name.startswith("end ")}
        if free := tuple(p for p in statement.optimised_names if f"held {p}" not in values):
            assert statement.optimised
            return self._best(statement.optimised._replace(names=free), values, False)
        if statement.selected:
            return self._best(statement.selected, values, False)
        if not names:
            return values
        if statement.spectral or statement.updates != ():
            z = statement.spectral
            if not (end := self._iterated(values, False) if z is None else descended(self, values, z)):
                raise ConvergenceError("the iteration did not settle")
            return self.solved(values, end)
        roots = (
            r
            for r in self._roots(values)
            if self._meets(statement.given, {**values, **dict(zip(names, r, strict=True))})
        )
        if not (found := list(islice(roots, 2 if statement.starts else 1))):
            raise ConvergenceError("no root of the statement was found")
        if _distance(found[0], found[-1]) > 1e-6:
            raise ConvergenceError("it cannot tell which root the start leads to")
        return self.solved(values, found[0], is_close=True)

    def _has_root(self, values: Values) -> bool:
        return all(u in values for u in (*self.statement.unknowns, *self.statement.optimised_names))

    def _roots(self, values: Values) -> Iterator[list[Ball]]:
        if all(u in values for u in self.statement.unknowns):
            with suppress(ConvergenceError, NoValueError):
                yield _descent(self, values, [values[u] for u in self.statement.unknowns])
        yield from searched(self, values, Random(0))

    def _substituted(self, node: Node, values: Values) -> Ball:
        body, name = node.parts[0], node.data
        if name in self.statement.ranges and any(far < 0 for far in self.room(name, values).values()):
            raise NoValueError(f"a subs takes {name} out of its domain")
        values = holding(values, [name] * (name in self.statement.optimised_names))
        if "unknown" not in body.heads or (name not in self.statement.inputs and self._has_root(values)):
            return self(body, values)
        values = {key: value for key, value in values.items() if not key.startswith("offset ")}
        return self(body, self.chosen(values))

    def _meets(self, given: Sequence[Node], values: Values) -> bool:
        """A condition that cannot be decided counts as met."""
        for test in given:
            with suppress(ConvergenceError):
                if not self(test, values):
                    return False
        return True

    def _limit_of_work(self, is_test: bool) -> float:
        return self.work + min(SHARE * (self.budget - self.work), MOST) if is_test else self.budget

    def _iterated(self, values: Values, is_test: bool) -> list[Ball]:
        """Where the iteration ends. Nothing if that is not seen, or in a test if it is the values' root."""
        statement, names, limit = self.statement, self.statement.unknowns, self._limit_of_work(is_test)
        if statement.updates is None:
            self.covered["select"] = "the iteration was not run, as it is not written out"
            return []
        x = start = [self(statement.starts[u], values) for u in names]
        root, steps = [values[u] for u in names] if is_test else [], 0
        with suppress(ConvergenceError, NoValueError):
            while (steps := steps + 1) < ITERATIONS and self.work < limit:
                there = {**values, **dict(zip(names, x, strict=True))}
                before, x = x, [inexact(self(update, there)).mid() for update in statement.updates]
                if root and _distance(x, root, start) <= min(1e-4, _distance(before, root, start)):
                    self.covered["select"] = "the iteration reaches the root"
                    return []
                if _distance(x, before, start) < 1e-11:
                    return x
        self.covered["select"] = f"the iteration had not settled after {steps} steps"
        return []

    def _samples(self, names: Sequence[str], values: Values, is_test: bool) -> Iterator[Values]:
        """In a test, first the root's neighbours. Then the closed ends, and points all over the domains."""
        rng, spans = Random(0), self.statement.ranges
        for name in names if is_test else ():
            x = inexact(values[name]).mid()
            yield from ({name: x + k * (abs(x) if x != 0 else 1) / 256} for k in (1, -1))
        ends = {
            u: [self(e, values) for e, shut in zip(spans[u][1:3], spans[u][3:], strict=True) if shut]
            for u in names
        }
        for count in range(SAMPLES * len(names) + 2):
            point = {}
            for name in names:
                # Van der Corput's order, so that a sample that is cut short is still spread out.
                share = int(f"{count + 1:08b}"[::-1], 2) / 256 if len(names) == 1 else rng.random()
                size = arb(share / (1 - share)) ** (
                    2.5 if is_infinite(self(spans[name].high, values)) else 1.5
                )
                point[name] = _inside(self, name, values, size, rng.random()).mid()
                if finite := [end for end in ends[name] if inexact(end).is_finite()]:
                    if len(names) == 1 and count < len(finite):
                        yield {name: finite[count]}
                    elif len(names) > 1 and rng.random() < 0.25:
                        point[name] = rng.choice(finite)
            yield point

    def _best(self, goal: Goal, values: Values, is_test: bool) -> Values:
        """The best optimum that a sample leads to. In a test, the values are at the one to beat."""
        is_outer, limit = goal is not self.statement.selected, self._limit_of_work(is_test)
        bare = {name: x for name, x in values.items() if name not in {f"end {u}" for u in goal.names}}
        if not is_outer:
            bare = dict(holding(bare, self.statement.optimised_names))

        def score(point: Values) -> tuple[arb, Values]:
            return self._score(goal, point), point

        sample = []
        for point in self._samples(goal.names, values, is_test):
            if self.work > limit:
                break
            with suppress(ConvergenceError, NoValueError):
                there = {**bare, **point}
                if all(is_inside(self, name, there) for name in goal.names):
                    # An objective is that of the root which the system picks there.
                    found = self.chosen(holding(there, goal.names)) if is_outer else there
                    sample.append(score({n: x for n, x in found.items() if n in there or "held " not in n}))
        word = "lower" if goal.sign > 0 else "higher"
        subject = f"the objective of {goal.names[0]}" if is_outer else "the potential"
        if is_test:
            self.covered[subject] = f"{subject} is no {word} at {len(sample)} other points"
        optima = [score(values)] if is_test else []
        for _, point in _promising(sample, optima, goal.names):
            with suppress(ConvergenceError, NoValueError):
                if self.work > limit and not (optima and _beats(score(point)[0], optima[0][0])):
                    continue
                root = self.solved(point)
                if all(is_inside(self, name, root) for name in goal.names) and self._meets(goal.given, root):
                    root = {n: x for n, x in root.items() if n in values or not n.startswith("held ")}
                    if not optima or _beats(score(root)[0], optima[0][0]):
                        optima = [score(root)]
        if not optima:
            raise ConvergenceError(f"no optimum of {subject} was found")
        best, root = optima[0]
        # Under `given` only a root can beat a root.
        for value, point in () if goal.given else sample:
            if _beats(value, best):
                place = ", ".join(f"{name} = {to_float(point[name]):.6g}" for name in goal.names)
                raise (WrongRootError if is_test else ConvergenceError)(f"{subject} is {word} at {place}")
        return root


def _promising(
    sample: Sequence[tuple[arb, Values]], optima: Sequence[tuple[arb, Values]], names: Sequence[str]
) -> list[tuple[arb, Values]]:
    """The points to seek optima from: on a line those that beat their neighbours, and else the best few."""
    if len(names) == 1:
        line = sorted((*sample, *optima), key=lambda pair: to_float(pair[1][names[0]]).real)
        around = [(pair, line[max(i - 1, 0) : i + 2]) for i, pair in enumerate(line)]
        found = [pair for pair, near in around if all(pair is x or pair[0] < x[0] for x in near)]
    else:
        found = [pair for pair in sample if not optima or _beats(pair[0], optima[0][0])]
    return sorted((x for x in found if not optima or x is not optima[0]), key=lambda x: float(x[0]))[:4]
