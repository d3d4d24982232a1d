"""Means that share a law, estimated together from the values of their integrands at real nodes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

import sympy as sp
from flint import arb

from resolvent.derive.backends.balls.adaptive import Sample, Stuck, Undecayed, integrate
from resolvent.derive.backends.balls.columns import Column, Columns
from resolvent.derive.backends.balls.convolution import Convolution, Sharp
from resolvent.derive.backends.balls.integrands import is_even, stable
from resolvent.derive.backends.balls.iterated import spared
from resolvent.derive.backends.balls.panels import Unresolved
from resolvent.derive.backends.balls.program import EXTERNAL, Averaging, Program
from resolvent.derive.backends.balls.projections import HEIGHT, NotProjection, frames, separate
from resolvent.derive.backends.balls.watching import Sight, Watch, moving_nodes, watches
from resolvent.derive.language.arithmetic import Ball, narrowed
from resolvent.derive.language.expectation import Expectation, outermost
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.laws import Law
from resolvent.derive.language.records import STEPS, sides
from resolvent.derive.language.sums import Lattice

# The cells of a chart on the whole line, outwards from its bulk.
_TAIL = (2, 4, 7, 10, 13, 18, 32, 128, 1024, 2**22)
_CENTRE = sp.Dummy("mu", real=True)
_SPREAD = sp.Dummy("c")
# From the values of the outer variable, and the bits needed, a column for each inner mean.
Inner = Callable[[Column, int], list[Column]]


class Blurred(NamedTuple):
    """E w^power · profile(centre + spread·w), with the profile in HEIGHT. Only the centre moves."""

    profile: sp.Expr
    power: int
    centre: sp.Expr
    spread: sp.Expr


class Layers(NamedTuple):
    """An integrand in `variable`, with a symbol for each inner mean that is taken on whole columns.

    For a sum it is the term.
    """

    variable: sp.Symbol
    integrand: sp.Expr
    inner: dict[sp.Symbol, Blurred | Expectation]

    @property
    def is_projected(self) -> bool:
        return all(isinstance(mean, Blurred) for mean in self.inner.values())

    @property
    def is_smooth(self) -> bool:
        """Whether, by their form, the inner integrands have no kink, nor a cusp that moves."""
        return not any(
            _may_vanish(watch) and (watch.sight is Sight.KINK or isinstance(mean, Expectation))
            for mean in self.inner.values()
            for watch in _inner_watches(mean)
        )


def _may_vanish(watch: Watch) -> bool:
    if watch.sight not in (Sight.KINK, Sight.POLE):
        return False
    return not (isinstance(g := watch.formula.as_coeff_Mul()[1], sp.cosh | sp.exp) or g.is_positive)


def _inner_watches(mean: Blurred | Expectation) -> list[Watch]:
    if isinstance(mean, Blurred):
        return watches(mean.profile, {HEIGHT})
    return watches(unfold(mean.integrand), set(mean.variables))


def is_opaque(node: Expectation) -> bool:
    """Whether a part of the integrand that moves has values only at real points."""
    return any(
        type(part) in EXTERNAL or (isinstance(part, Expectation) and part.has(Lattice, *EXTERNAL))
        for part in moving_nodes(unfold(node.integrand), set(node.variables))
    )


def _height(node: Expectation) -> int:
    return max((len(mean.variables) + _height(mean) for mean in node.integrand.atoms(Expectation)), default=0)


@cache
def _variable(height: int, is_nonnegative: bool) -> sp.Symbol:
    """Means that are taken together share it. No mean has the same one as a mean inside it."""
    return sp.Dummy("x", nonnegative=True) if is_nonnegative else sp.Dummy("x", real=True)


def _by_cases(f: sp.Expr, variables: set[sp.Symbol]) -> Iterator[sp.Expr]:
    """f, and then f with its one step in the variables, such as the sign of a label, taken out in front."""
    yield f
    own = f.free_symbols
    steps = [x for x in f.atoms(*STEPS) if x.free_symbols & variables and x.free_symbols <= own]
    if len(steps) == 1 and steps[0].args[0].is_real:
        switch, values = sides(step := steps[0])
        cases = sp.Heaviside(-switch, 0), 1 - sp.sign(switch) ** 2, sp.Heaviside(switch, 0)
        yield sum(case * f.xreplace({step: x}) for case, x in zip(cases, values, strict=True))


def _projected(f: sp.Expr, x: sp.Symbol) -> Layers:
    """The inner means may hold x through one function of it, such as the entry of a vector."""
    own = f.free_symbols

    @cache
    def is_carrier(part: sp.Basic) -> bool:
        return not (part.is_Add or part.is_Mul) and {x} <= part.free_symbols <= own

    means = (part for part in moving_nodes(f, {x}) if isinstance(part, Expectation))
    carriers = {part for mean in means for part in outermost(mean.args[0], is_carrier)}
    carrier = carriers.pop() if len(carriers) == 1 and not any(g.has(Expectation) for g in carriers) else x
    y = x if carrier == x else sp.Dummy(real=True)
    outer, projections = separate(f.xreplace({carrier: y}), y)
    inner = {name: Blurred(g, p, slope * carrier, c) for name, (g, p, slope, c) in projections.items()}
    return Layers(x, outer.xreplace({y: carrier}), dict(inner))


def _opened(node: Expectation) -> tuple[sp.Expr, sp.Symbol]:
    """The integrand, or the term of a sum, in the variable that means of its kind share."""
    x = _variable(_height(node), "nonnegative" in node.law.facts)
    weight = node.law.weight(*node.variables) if isinstance(node.law, Lattice) else 1
    return unfold(node.integrand * weight).xreplace({node.variables[0]: x}), x


def _layers(node: Expectation) -> Layers:
    f, x = _opened(node)
    means = [part for part in moving_nodes(f, {x}) if isinstance(part, Expectation)]
    for form in _by_cases(f, {x}) if means else ():
        with suppress(NotProjection):
            return _projected(form, x)
    plain = (m for m in means if not (m.law.free_symbols or m.law.point_masses or isinstance(m.law, Lattice)))
    symbols = {mean: sp.Dummy(real=mean.is_real) for mean in plain}
    return Layers(x, f.xreplace(symbols), {symbol: mean for mean, symbol in symbols.items()})


@lru_cache(maxsize=256)
def layers(node: Expectation) -> Layers:
    """Two normals are turned, if that leaves inside only smooth functions of one projection."""
    if len(node.variables) == 1:
        return _layers(node)
    forms = _by_cases(unfold(node.integrand), set(node.variables))
    for frame in (frame for f in forms for frame in frames(Expectation(f, node.variables))):
        with suppress(NotProjection):
            if (found := _projected(*_opened(frame))).is_smooth:
                return found
    # Nothing is gained by multiplying out. If either variable is free of kinks, that one goes inside.
    x, y = (sp.Dummy(real=True) for _ in range(2))
    wholes = (
        node.integrand.xreplace(dict(zip(node.variables, pair, strict=True))) for pair in ((x, y), (y, x))
    )
    first, second = (_layers(Expectation(Expectation(f, y), x)) for f in wholes)
    return second if second.is_smooth and not first.is_smooth else first


class _Projected:
    """Blurred means with one centre and one spread. The outer variable is the last of `symbols`."""

    def __init__(self, means: Sequence[Blurred], symbols: Sequence[sp.Symbol], average: Averaging) -> None:
        self.projections, self.symbols, self.average = means, symbols[:-1], average
        profiles = list(dict.fromkeys(mean.profile for mean in means))
        self.means = [(profiles.index(mean.profile), mean.power) for mean in means]
        profiles = list(stable(sp.Tuple(*profiles)))
        found = watches(sp.Tuple(*profiles), {HEIGHT})
        self.sights = [watch.sight for watch in found]
        self.columns = Columns(
            Program([*profiles, *(g for _, g in found)], [*symbols[:-1], HEIGHT], average), 1
        )
        self.spread = Program([means[0].spread], symbols[:-1], average)
        self.centres = Columns(Program([means[0].centre], symbols, average), 1)

    @cached_property
    def directly(self) -> "Estimate":
        w = sp.Dummy(real=True)
        terms = (w**p * g.xreplace({HEIGHT: _CENTRE + _SPREAD * w}) for g, p, *_ in self.projections)
        return Estimate([Expectation(f, w) for f in terms], [*self.symbols, _SPREAD, _CENTRE], self.average)

    def at(self, fixed: Sequence[Ball], is_hasty: bool) -> Inner:
        c, loaded, moved = narrowed(self.spread(fixed)[0]), self.columns.load(fixed), self.centres.load(fixed)
        lattice = None
        if type(c) is arb and c != 0:
            lattice = Convolution(lambda y: self.columns(loaded, y), self.sights, self.means, c)

        def means(mu: Ball, bits: int) -> list[Ball]:
            nonlocal lattice
            if c.is_zero() or (type(mu) is arb and abs(c) < mu.rad()):
                # No node could be told from μ.
                values = self.columns(loaded, [mu + c * arb(0, bits)])
                return [values[i][0] * _moment(p, c) for i, p in self.means]
            try:
                if lattice and type(mu) is arb and (found := lattice(mu, bits)):
                    return found
            except Sharp:
                if is_hasty:
                    raise
                lattice = None
            return self.directly([*fixed, c, mu], bits)

        return lambda column, bits: _transposed([means(mu, bits) for mu in self.centres(moved, column)[0]])


def _moment(p: int, c: Ball) -> arb:
    """E wᵖ. Unless c is 0, an odd one is only bounded, since it multiplies a ball of values."""
    if p % 2:
        return arb(0, 0 if c.is_zero() else int(sp.factorial2(p)))
    return arb(int(sp.factorial2(p - 1)))


def _transposed(rows: list[list[Ball]]) -> list[Column]:
    return list(map(list, zip(*rows, strict=True)))


class _Nested:
    """Means with one law, in any function of the outer variable, which is the last of `symbols`."""

    def __init__(
        self, means: Sequence[Expectation], symbols: Sequence[sp.Symbol], average: Averaging
    ) -> None:
        self.estimate = Estimate(means, symbols, average)
        self.estimate.is_hasty = False

    def at(self, fixed: Sequence[Ball], is_hasty: bool) -> Inner:
        return lambda column, bits: _transposed([self.estimate([*fixed, x], bits) for x in column])


def _seen_outside(mean: Blurred | Expectation, x: sp.Symbol) -> list[Watch]:
    """What a narrow inner law leaves sharp lies where the inner watches pass 0 in the middle of that law."""
    if isinstance(mean, Blurred):
        middle = {HEIGHT: mean.centre}
    else:
        middle = dict.fromkeys(mean.variables, mean.law.centre or sp.S.Zero)
    found = (watch for watch in _inner_watches(mean) if not watch.formula.has(Expectation, *EXTERNAL))
    moved = (Watch(Sight.STEP, g.xreplace(middle)) for sight, g in found if sight is not Sight.WAVE)
    return [watch for watch in moved if x in watch.formula.free_symbols]


class Integrands:
    """Functions of one variable, with the means inside them, on columns of its values."""

    def __init__(self, parts: Sequence[Layers], symbols: Sequence[sp.Symbol], average: Averaging) -> None:
        x, self.count = parts[0].variable, len(parts)
        # Equal inner means get one symbol, and those that can share nodes are taken together.
        names: dict[Blurred | Expectation, sp.Symbol] = {}
        same = {name: names.setdefault(mean, name) for part in parts for name, mean in part.inner.items()}
        groups: dict[object, list[Any]] = {}
        for mean in names:
            groups.setdefault(mean[2:] if isinstance(mean, Blurred) else kind_of(mean), []).append(mean)
        self.inner = [
            (_Projected if isinstance(group[0], Blurred) else _Nested)(group, [*symbols, x], average)
            for group in groups.values()
        ]
        moving = [x, *(names[mean] for group in groups.values() for mean in group)]
        formulas = stable(sp.Tuple(*(part.integrand for part in parts)).xreplace(same))
        found = [*watches(formulas, set(moving)), *(w for mean in names for w in _seen_outside(mean, x))]
        found = list(dict.fromkeys(found))
        self.sights = [watch.sight for watch in found]
        results = [*formulas, *(watch.formula for watch in found)]
        self.columns = Columns(Program(results, [*symbols, *moving], average), len(moving))

    def at(self, fixed: Sequence[Ball], is_hasty: bool = False) -> Callable[[Column, Column, int], Sample]:
        """From values of the variable, the density there and the bits needed, the sample.

        If it `is_hasty`, it gives up on a sharp profile, where it would take an adaptive rule for each value.
        """
        loaded, inner = self.columns.load(fixed), [group.at(fixed, is_hasty) for group in self.inner]

        def sample(places: Column, density: Column, bits: int) -> Sample:
            found = self.columns(loaded, places, *(x for means in inner for x in means(places, bits + 2)))
            return Sample(
                found[: self.count], density, list(zip(self.sights, found[self.count :], strict=True))
            )

        return sample


def kind_of(node: Expectation) -> tuple[Law, sp.Symbol]:
    """Means of one kind can be taken together."""
    return node.law, layers(node).variable


class Estimate:
    """The parts of means of one kind that are not on atoms, as functions of the balls of `symbols`."""

    def __init__(
        self, nodes: Sequence[Expectation], symbols: Sequence[sp.Symbol], average: Averaging
    ) -> None:
        parts = [layers(node) for node in nodes]
        self.integrands = Integrands(parts, symbols, average)
        self.is_dear = not all(part.is_projected for part in parts)
        # The series of smoothing.py is the quicker on a sharp profile, but cannot read an opaque one.
        self.is_hasty = not any(map(is_opaque, nodes))
        self.name, law = nodes[0].variables[0].name, nodes[0].law
        chart = law.chart(t := sp.Dummy(real=True))
        self.chart = Columns(Program([chart.position, chart.weight], [*symbols, t], average), 1)
        # The rules hand out the same list for the same cell, and a law without parameters keeps its values.
        self.is_fixed = not law.free_symbols
        self.known: dict[int, list[Column]] = {}
        self.bulk, self.tails = [arb(point) for point in chart.points], []
        if law.support[1] is sp.oo:
            sides = (1,) if all(map(is_even, nodes)) else (1, -1)
            self.bulk = sorted(arb(side * _TAIL[0]) for side in (0, *sides))
            self.tails = [[arb(side * point) for point in _TAIL] for side in sides]

    def __call__(self, fixed: Sequence[Ball], bits: int) -> list[Ball]:
        loaded, sample = self.chart.load(fixed), self.integrands.at(fixed, self.is_hasty)

        def f(nodes: list[arb], bits: int) -> Sample:
            if not (self.is_fixed and id(nodes) in self.known):
                if len(self.known) > 256:
                    self.known.clear()
                self.known[id(nodes)] = [nodes, *self.chart(loaded, nodes)]
            _, places, density = self.known[id(nodes)]
            return sample(places, density, bits)

        try:
            values = integrate(f, self.bulk, self.tails, spared(bits) if self.is_dear else bits)
        except Stuck as error:
            place = self.chart(loaded, [error.place])[0][0].mid().str(4, radius=False)
            raise Unresolved(f"its integrand {error} near {self.name} = {place}") from None
        except Undecayed:
            if Sight.WAVE not in self.integrands.sights:
                raise
            raise Unresolved("its integrand oscillates far into the tails, and falls too slowly") from None
        return [2 * value for value in values] if len(self.tails) == 1 else values
