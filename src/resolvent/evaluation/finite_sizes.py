"""Outputs on finite matrices at some points of a sweep, to lay over their limits.

One size keeps its dimension along the sweep, as in a paper's figure. Nothing is extrapolated.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import count
from typing import NamedTuple

import numpy as np
import sympy as sp

from resolvent.checks.statement import Written
from resolvent.derive.calculus.derivation import bind_functions
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.matrices import is_random
from resolvent.derive.language.model import Model, Point
from resolvent.derive.language.points import admits, describe
from resolvent.derive.language.time_limit import time_limit
from resolvent.evaluation.sources import posed
from resolvent.evaluation.values import evaluate
from resolvent.numerics.errors import ConvergenceError, NoValueError, UnsupportedError
from resolvent.numerics.monte_carlo import draw_all
from resolvent.numerics.statements.nodes import Node
from resolvent.numerics.statements.simulation import Simulation
from resolvent.reading.axes import Array
from resolvent.reading.names import canonical
from resolvent.reading.sweep import Sweep
from resolvent.reports.curves import MAX_CURVES, across_first, as_curves, coordinate
from resolvent.reports.finite import Finite

POINTS, REPEATS, FEW_REPEATS = 12, 20, 5
# The dimensions to choose from, and the work that they may take, of which a unit is about a second.
DIMENSIONS, BUDGET = (400, 300, 200, 150, 100, 60, 40), 15.0
# A point is left out below this dimension, and above so many bytes for one draw.
LEAST_DIMENSION, MOST_MEMORY = 3, 6e9
_FAILURES = (UnsupportedError, NoValueError, ConvergenceError)


class Request(NamedTuple):
    """`size` is a dimension, such as 400, or says whose it is, as in n=400."""

    size: str | None = None
    repeats: int | None = None
    seed: int = 0


def simulable(model: Model, sweep: Sweep, wanted: Sequence[str]) -> tuple[dict[str, Node], list[str]]:
    """The outputs that can be simulated, and a note on each of the others. Raises if there are none."""
    if min(len(sweep.axes[name]) for name in sweep.swept) > MAX_CURVES and sweep.swept[1:]:
        raise InputError(f"--simulate needs curves. Give the second parameter at most {MAX_CURVES} values.")
    if not any(map(is_random, model.outputs.values())):
        raise InputError(
            f"there is nothing to simulate: no random matrix stands in {', '.join(wanted)}. "
            "--simulate draws those that a file declares in [matrices]."
        )
    written = Written(bind_functions(model, sweep.functions))
    trees, formulas, notes = written.model.output_trees(), {}, []
    for name in wanted:
        if name not in model.outputs or not is_random(model.outputs[name]):
            notes.append(f"{name} is not simulated: it holds no random matrix.")
        elif setters := written.moved_setters(node := written.node(trees[name])):
            notes.append(f"{name} is not simulated: it is a derivative in {min(setters)}, which sets a size.")
        else:
            formulas[name] = node
    if not formulas:
        raise InputError(f"there is nothing to simulate. {' '.join(notes)}")
    return formulas, notes


def _held(model: Model, sweep: Sweep, used: set[str], request: Request) -> tuple[sp.Symbol, int | None]:
    """The size that keeps its dimension, and that dimension if it was asked for."""
    sizes = {size.name: size for size in model.sizes if size.name in used}
    asked = re.fullmatch(r"\s*(?:(\w+)\s*=\s*)?(\d{1,6})\s*", request.size or "0")
    if not asked or (request.size is not None and int(asked[2]) < LEAST_DIMENSION):
        raise InputError(
            f"--size is a dimension from {LEAST_DIMENSION} to 999999, such as 400 or {min(sizes)}=400."
        )
    if asked[1] and canonical(asked[1]) not in sizes:
        raise InputError(f"--size: there is no size {asked[1]}. The sizes are {', '.join(sizes)}.")
    moving = {*sweep.swept, *sweep.formulas}
    given = (x.size for x in model.covariances.values() if x.order > 1)
    still = (
        name for name, size in sizes.items() if moving.isdisjoint(map(str, model.sizes[size].free_symbols))
    )
    choices = canonical(asked[1] or ""), *given, *still, *sizes
    return next(sizes[name] for name in choices if name in sizes), int(asked[2]) or None


def _spread(sweep: Sweep, limits: Mapping[str, Array]) -> list[int]:
    """About a dozen places on the axis, evenly among those where some curve has its outputs finite."""
    is_finite = as_curves(sweep, np.isfinite(sum(limits.values(), np.zeros(1)))).any(axis=0)
    order = np.argsort(coordinate(sweep, across_first(sweep)[0]).values)
    places = order[is_finite] if is_finite.any() else order
    chosen = np.unique(np.linspace(0, len(places) - 1, POINTS).round().astype(int))
    return [int(place) for place in places[chosen]]


def _share(model: Model, size: sp.Symbol, point: Point) -> sp.Expr:
    share = sp.S(model.sizes[size])
    return share.xreplace({x: point[x.name] for x in share.free_symbols if x.name in point})


def _whole(model: Model, sweep: Sweep, held: sp.Symbol, dimension: int, value: sp.Expr) -> sp.Expr:
    """The nearest value across at which the sizes are whole, if it sets one proportion in a simple way."""
    name = across_first(sweep)[0]
    others = {key: x for key, x in sweep.point(0).items() if key != name}
    counts = (dimension * _share(model, size, others) / _share(model, held, others) for size in model.sizes)
    moving = [x for x in counts if x.free_symbols]
    if sweep.formulas or not moving or not value.is_real:
        return value
    (x,) = moving[0].free_symbols
    if (exact := moving[0].subs(x, value)).is_Integer or not exact.is_positive:
        return value
    equation = sp.fraction(sp.together(moving[0] - round(float(exact))))[0]
    if not equation.is_polynomial(x) or sp.degree(equation, x) != 1:
        return value
    root = -equation.subs(x, 0) / equation.diff(x)
    is_fit = root.is_Rational and admits(model.parameters, {**others, name: root})
    return root if is_fit and abs(root - value) < abs(value) / 5 else value


@dataclass(frozen=True)
class _Site:
    """One point, ready to be drawn. `share` is the proportion of the size that is held."""

    simulation: Simulation
    share: Fraction

    def scale(self, dimension: int) -> Fraction:
        return dimension / self.share * self.simulation.proportions.least

    def work(self, dimension: int) -> float:
        return self.simulation.work(self.scale(dimension))


class _Sites:
    """The points at which the parameter across takes some values, with the limits there."""

    def __init__(
        self,
        model: Model,
        given: Mapping[str, object],
        formulas: Mapping[str, Node],
        held: sp.Symbol,
        timeout: float,
    ) -> None:
        taken = {*model.outputs, *model.definitions, *(p.name for p in model.parameters)}
        free = (name for k in count() if (name := f"unknown{k}") not in taken)
        sought = dict(zip(free, sorted(model.determined, key=str), strict=False))
        shown = replace(model, outputs={**{name: model.outputs[name] for name in formulas}, **sought})
        values = evaluate(shown, given, timeout=timeout, on_error="nan")
        self.sweep = sweep = posed(model, given, None, timeout)[1]
        self.limits = {name: np.atleast_1d(values[name]) for name in formulas}
        self.parameters = values.table()[0]
        written = Written(bind_functions(model, sweep.functions))
        self.ready: dict[int, _Site] = {}
        self.left_out: dict[int, str] = {}
        for index, point in enumerate(sweep.points()):
            root = {x.name: np.atleast_1d(values[name])[index] for name, x in sought.items()}
            try:
                if not np.isfinite([*root.values()]).all():
                    raise NoValueError("the unknowns have no value")
                if any(np.isinf(x[index]) and np.isfinite(x).any() for x in self.limits.values()):
                    raise NoValueError("a limit is infinite there")
                simulation = written.simulation([*formulas.values()], point, root)
                simulation.work(Fraction(1))
                share = simulation.proportions.ratios[held.name] * simulation.proportions.least
                self.ready[index] = _Site(simulation, share)
            except _FAILURES as reason:
                self.left_out[index] = str(reason)

    def work(self, dimension: int) -> float:
        """Of one draw at every point."""
        return sum(site.work(dimension) for site in self.ready.values())

    def restrict(self, dimension: int, most_work: float) -> None:
        for index, site in list(self.ready.items()):
            if site.scale(dimension) < LEAST_DIMENSION:
                self.left_out[index] = f"a dimension would be below {LEAST_DIMENSION}. Raise --size"
            elif (
                site.work(dimension) > most_work
                or site.simulation.memory(site.scale(dimension)) > MOST_MEMORY
            ):
                self.left_out[index] = "the matrices would be too large. Choose a --size"
            elif site.simulation.proportions.fitted(site.scale(dimension)) != 1:
                self.left_out[index] = "--size must be a multiple of the order of the dense covariances"
        self.ready = {index: site for index, site in self.ready.items() if index not in self.left_out}

    def notes(self, names: Sequence[str]) -> list[str]:
        """For each cause, the points that it leaves out."""
        places: dict[str, list[str]] = {}
        for index, reason in sorted(self.left_out.items()):
            point = self.sweep.point(index)
            places.setdefault(reason, []).append(describe({name: point[name] for name in names}))
        notes = []
        for reason, found in places.items():
            more = f" and {len(found) - 3} more" * bool(found[3:])
            notes.append(f"Nothing is simulated at {'; '.join(found[:3])}{more}: {reason.rstrip('.')}.")
        return notes


def _affordable(model: Model, sites: _Sites, held: sp.Symbol, repeats: int | None) -> int:
    """The order of the user's covariances if the budget reaches it, or else the largest round dimension."""
    given = [x for x in model.covariances.values() if x.size == held.name and x.order > 1]
    order = max((x.order for x in given), default=1)
    is_bound = len(given) > 1 and any(x.is_dense for x in given)
    fitting = [order * max(1, x // order) for x in DIMENSIONS]
    if not is_bound and sites.work(fitting[-1]) * (repeats or FEW_REPEATS) > 2 * BUDGET:
        fitting = list(DIMENSIONS)
    return next((x for x in fitting if sites.work(x) * (repeats or REPEATS) <= BUDGET), fitting[-1])


def finite_sizes(
    model: Model,
    given: Mapping[str, object],
    sweep: Sweep,
    limits: Mapping[str, Array],
    request: Request,
    timeout: float,
    progress: Callable[[str], None],
) -> Finite:
    """The draws for a plot of these limits, which are over the sweep that `given` states."""
    formulas, notes = simulable(model, sweep, [*limits])
    bound, name = bind_functions(model, sweep.functions), across_first(sweep)[0]
    held, asked = _held(bound, sweep, set[str]().union(*(x.free for x in formulas.values())), request)
    values = [sweep.axes[name].exact(k) for k in _spread(sweep, {key: limits[key] for key in formulas})]

    def sites_at(values: Sequence[sp.Expr]) -> _Sites:
        moved = {key: x for key, x in given.items() if canonical(key) != name}
        return _Sites(model, {**moved, name: list(dict.fromkeys(values))}, formulas, held, timeout)

    sites = sites_at(values)
    dimension = asked or _affordable(bound, sites, held, request.repeats)
    with time_limit(timeout, "Making the sizes whole"):
        whole = [_whole(model, sweep, held, dimension, value) for value in values]
    sites = sites if whole == values else sites_at(whole)
    sites.restrict(dimension, np.inf if asked else BUDGET / FEW_REPEATS)
    if not sites.ready:
        raise InputError(" ".join(sites.notes(sweep.swept)))
    repeats = request.repeats or (
        REPEATS if asked else int(np.clip(BUDGET / sites.work(dimension), FEW_REPEATS, REPEATS))
    )
    progress(f"simulating {len(sites.ready)} points with {held.name} = {dimension}, {repeats} times each")
    samplers = {index: site.simulation.sampler(site.scale(dimension)) for index, site in sites.ready.items()}
    try:
        draws = draw_all(
            lambda index, rng: samplers[index](rng), dict.fromkeys(samplers, repeats), request.seed
        )
    except _FAILURES as reason:
        raise InputError(f"the matrices cannot be simulated: {reason}") from None
    except MemoryError:
        raise InputError("the matrices do not fit into memory. Lower --size.") from None
    for index in (index for index, rows in draws.items() if not np.isfinite(rows).all()):
        sites.left_out[index] = "some draws have no finite value, as where a matrix is singular"
    if not (kept := [index for index in draws if np.isfinite(draws[index]).all(axis=0).any()]):
        raise InputError(" ".join(sites.notes(sweep.swept)))
    notes += (
        f"The {x.order:,} eigenvalues of {x.name} are thinned evenly, so a draw may miss a few large ones "
        f"that matter. --size {x.size}={x.order} keeps all."
        for x in bound.covariances.values()
        if x.size == held.name and x.order > dimension
    )
    ratios = [sites.ready[index].simulation.proportions.ratios for index in kept]
    return Finite(
        {key: [column[index] for index in kept] for key, column in sites.parameters.items()},
        {key: column[kept] for key, column in sites.sweep.arrays().items()},
        {
            size.name: [dimension * ratio[size.name] / ratio[held.name] for ratio in ratios]
            for size in model.sizes
            if size.name in ratios[0]
        },
        {key: np.array([draws[index][:, k] for index in kept]) for k, key in enumerate(formulas)},
        {key: column[kept] for key, column in sites.limits.items()},
        request.seed,
        (*notes, *sites.notes(sweep.swept)),
    )
