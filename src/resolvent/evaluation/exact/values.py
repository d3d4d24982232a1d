"""`eval` of a model that has exact outputs. Each becomes a formula, a number, a matrix or a sampled mean."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from resolvent.checks.exact import Instance, Stated
from resolvent.derive.backends.balls.digits import precise_outputs
from resolvent.derive.calculus.matrices.means.existence import UnknownMeanError, require_existence
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import InputError, PrecisionError, UndefinedError
from resolvent.derive.language.matrix_kinds import Deterministic
from resolvent.derive.language.matrix_operators import free_matrices
from resolvent.derive.language.model import Model, Point
from resolvent.derive.language.operators import Limit
from resolvent.derive.language.points import describe
from resolvent.derive.language.time_limit import time_limit
from resolvent.evaluation.exact.checking import signed
from resolvent.evaluation.exact.closing import (
    Closed,
    as_scalar,
    bound,
    closed_outputs,
    scalar_model,
    written_out,
)
from resolvent.evaluation.exact.formulas import formula_at
from resolvent.evaluation.exact.numbers import Numbers, shape_at
from resolvent.evaluation.exact.results import ExactValues, measured
from resolvent.evaluation.failures import Failures
from resolvent.evaluation.results import Values
from resolvent.numerics.errors import NoValueError, UnsupportedError
from resolvent.numerics.statements.heavy_tails import Tail
from resolvent.reading.given_matrices import read_given
from resolvent.reading.names import canonical, located
from resolvent.reports.tables import float_text

# Of a sweep with an output that is no scalar formula, since each point is worked out by itself.
MOST_POINTS = 2_000
# Of one value, each of which is kept as text.
MOST_ENTRIES = 1_000_000
# The work of sampling one output at one point, and the least that a point of a sweep gets.
SAMPLING_WORK, LEAST_WORK = 1.0, 0.1
# A sampled value that is 0 within so little rounding is still given, with its error.
LEAST_ROUNDING = 1e-9


@dataclass(frozen=True)
class Request:
    digits: int | None
    timeout: float | None
    check: bool
    # The errors that end the call. Any other costs only its point.
    fatal: tuple[type[Exception], ...]
    limit: Mapping[str, object]
    seed: int
    # Evaluates an ordinary model, and takes the limit.
    ordinary: Callable[[Model, Mapping[str, object]], Values]


def _nested(texts: list[str], shape: tuple[int, ...]) -> Any:
    return np.reshape(np.array(texts, object), shape).tolist()


class _Evaluating:
    def __init__(self, model: Model, values: Mapping[str, object], request: Request) -> None:
        with time_limit(request.timeout, "Reading the problem"):
            self.given = given = read_given(model, values)
        self.model, self.sweep, self.request = bound(given), given.sweep, request
        moving = {*self.sweep.swept, *map(canonical, request.limit)}
        sizes = {p.name for p in self.model.parameters if isinstance(p.symbol, m.Size)} - moving
        ones = [name for name, x in self.sweep.point(0).items() if name in sizes and x == 1]
        self.closed = closed_outputs(self.model, given, request.timeout, ones)
        self.numbers, self.notes = Numbers(self.model, given.matrices), dict[str, None]()
        for name, matrix in given.matrices.items():
            # The reader leaves out headers, labels and empty columns.
            if matrix.is_from_file and 1 not in self.model.declared[name].shape:
                self.notes[f"{name} was read as {' by '.join(map(str, matrix.data.shape))}."] = None
        self.failures = Failures(len(self.sweep), request.fatal)
        self.valued = {*self.sweep.point(0), *given.matrices, *self.sweep.functions}
        self.columns: dict[str, list[Any]] = {}
        self.errors: dict[str, list[Any]] = {}

    def _symbols(self, formula: sp.Basic) -> set[str]:
        """The parameters that it needs, with those in the ends of their domains."""
        names = {x.name for x in formula.free_symbols}
        for _ in self.model.parameters:
            own = (p.domain for p in self.model.parameters if p.name in names)
            names |= {x.name for d in own for x in sp.Tuple(d.low, d.high).free_symbols}
        return names & {p.name for p in self.model.parameters}

    def missing(self, name: str) -> list[str]:
        model = self.model
        if closed := self.closed.get(name):
            formula = sp.Tuple(*closed.formulas, closed.stated if closed.is_sampled else 0)
            matrices = {x.name for x in free_matrices(formula) if not isinstance(x, Deterministic)}
            formula = sp.Tuple(formula, closed.conditions)
        else:
            formula = model.outputs[name]
            matrices = {x.name for x in model.covariances_in(formula) if not x.is_given}
            formula = sp.Tuple(formula, *(share for x, share in model.sizes.items() if formula.has(x)))
        if not closed or closed.is_scalar:
            formula = sp.Tuple(formula, *model.determining)
        limits = {x.args[1].name for x in formula.atoms(Limit)} | {*map(canonical, self.request.limit)}
        return sorted((self._symbols(formula) | matrices) - self.valued - limits)

    def _ordinary(self, names: list[str]) -> Values:
        """The outputs that are scalar formulas or limits."""
        model = self.model
        outputs = {x: as_scalar(self.closed[x]) if x in self.closed else model.outputs[x] for x in names}
        limits = {x.args[1].name for x in sp.Tuple(*outputs.values()).atoms(Limit)}
        wanted = self.valued | limits | {*map(canonical, self.request.limit)}
        kept = [p for p in model.parameters if p.name in wanted and self._symbols(p.symbol) <= wanted]
        dropped = {p.name for p in model.parameters} - {p.name for p in kept}
        values = {name: x for name, x in self.given.values.items() if name not in dropped}
        conditional = [self.closed[x] for x in names if x in self.closed and self.closed[x].conditions]
        absent = [pair for closed in conditional for pair in self._absences(closed)]
        for _, _, error in absent[:1] if self.request.fatal or not self.sweep.swept else ():
            raise error
        found = self.request.ordinary(scalar_model(model, outputs, kept), values)
        self.columns |= {name: found.text(name) for name in found}
        self.failures.status[:] = found.status
        self.failures.messages |= found._messages
        for name, index, error in absent:
            self.columns[name][index] = "nan"
            self.failures.add(index, error)
        return found

    def _absences(self, closed: Closed) -> Iterator[tuple[str, int, UndefinedError]]:
        """The points at which the mean does not exist, also on the way to a limit."""
        moving = {x.args[1].name: x.args[2] for x in closed.stated.atoms(Limit)}
        for name, end in self.request.limit.items():
            moving[canonical(name)] = sp.oo if str(end).strip() in ("inf", "oo") else None
        moving = {x: end for x, end in moving.items() if x in map(str, closed.conditions.free_symbols)}
        if any(end != sp.oo for end in moving.values()) or moving.keys() & self.valued:
            raise InputError(f"{closed.name} exists only for {closed.where}. Take a size only to inf.")
        for index, point in enumerate(self.sweep.points()):
            try:
                closed.case_at({**point, **dict.fromkeys(moving, sp.oo)})
            except UndefinedError as error:
                yield closed.name, index, UndefinedError(f"{self.model.origin}: {error}")

    def _sampled(self, closed: Closed, point: Point) -> tuple[Any, Any]:
        data = {name: x.data for name, x in self.given.matrices.items()}
        budget = max(SAMPLING_WORK / len(self.sweep) ** 0.5, LEAST_WORK)
        try:
            whole, unclosed = (written_out(x, point) for x in (closed.stated, closed.case_at(point).formula))
            span = require_existence(whole, unclosed, point, data)
            stated = Stated(self.model, closed.name)
            found = stated.sampled(Instance(point, data), self.request.seed, budget, span)
        except UnknownMeanError as error:
            raise InputError(f"no closed form was found, and {error}.") from None
        except UndefinedError as error:
            raise UndefinedError(f"its mean does not exist: {error}.") from None
        except UnsupportedError as error:
            raise InputError(f"no closed form was found, and it cannot be sampled: {error}.") from None
        except NoValueError as error:
            cause = str(error).replace(
                "a matrix is singular", "it cannot invert a matrix, which is singular or nearly so"
            )
            raise PrecisionError(
                f"no closed form was found, and float64 cannot sample it: {cause}."
            ) from None
        if found.rounding > max(np.abs(found.value).max() / 10, found.error.max() / 10, LEAST_ROUNDING):
            raise PrecisionError(
                "no closed form was found, and the rounding of float64 swamps the sampled value: "
                f"it may err by {found.rounding:.1g}."
            )
        is_wild = found.tail > Tail.LIGHT and found.error.max() > np.abs(found.value).max() / 10
        if is_wild or not np.isfinite(found.error).all():
            raise PrecisionError(
                f"no closed form was found, and sampling gives no value: {found.tail.words}."
            )
        if found.tail > Tail.LIGHT:
            self.notes[f"In {closed.name}, {found.tail.words}, so its error may be larger."] = None
        pairs = map(measured, np.ravel(found.value).tolist(), np.ravel(found.error).tolist())
        values, errors = zip(*pairs, strict=True)
        shape = shape_at(closed.stated, point)
        return _nested([*values], shape), _nested([*errors], shape)

    def _cell(self, closed: Closed, point: Point, index: int, is_formula: bool) -> Any:
        if is_formula:
            return formula_at(closed, point)
        formula, digits = closed.case_at(point).formula, self.request.digits
        if (count := math.prod(shape_at(formula, point))) > MOST_ENTRIES:
            raise InputError(
                f"it has {count:,} entries; the limit is {MOST_ENTRIES:,}. derive writes its function."
            )
        self.numbers.require_defined(closed, point)
        if closed.is_sampled:
            cell, self.errors[closed.name][index] = self._sampled(closed, point)
            return cell
        if digits:
            texts = self.numbers.of_output(closed, point, lambda x: self.numbers.texts(x, point, digits))
        else:
            floats = self.numbers.of_output(closed, point, lambda x: self.numbers.floats(x, point))
            texts = [*map(float_text, floats.tolist())]
        return _nested(texts, shape_at(formula, point))

    def _refuse_options(self, closed: Closed, missing: list[str]) -> None:
        wanted = " ".join(f"{name}=..." for name in missing)
        if self.request.limit:
            advice = f"Add {wanted}" if closed.is_scalar else "Leave that output out."
            raise InputError(
                f"--limit needs a scalar formula with values, and {closed.name} is none. {advice}"
            )
        if self.request.digits and closed.is_sampled:
            raise InputError(
                f"--digits cannot take {closed.name}: its mean has no closed form, and is sampled. "
                "Leave out --digits."
            )
        if self.request.digits and missing:
            raise InputError(f"no value for {', '.join(missing)}, which --digits needs. Add {wanted}")
        if self.request.digits:
            self.numbers.require_digits(closed.stated)
        if len(self.sweep) > MOST_POINTS:
            raise InputError(
                f"{closed.name} takes at most {MOST_POINTS:,} points, as it is no scalar formula."
            )

    def _own(self, closed: Closed, missing: list[str]) -> None:
        name, origin, count = closed.name, self.model.origin, len(self.sweep)
        self.columns[name] = ["nan"] * count
        self.notes |= dict.fromkeys(closed.caveats if missing else ())
        if closed.is_sampled:
            how = (
                f"To sample it, add {' '.join(f'{x}=...' for x in missing)}" if missing else "It is sampled."
            )
            why = f": {closed.obstacle.rstrip('.')}" * bool(closed.obstacle)
            self.notes[f"No closed form was found for the mean in {name}{why}. {how}"] = None
            self.errors |= {} if missing else {name: ["nan"] * count}
        elif missing and self.given.matrices.keys() & {x.name for x in free_matrices(closed.formulas)}:
            self.notes[f"{name} stays a formula, as there is no value for {', '.join(missing)}."] = None
        for index, point in enumerate(self.sweep.points()):
            at = f" at {describe({x: point[x] for x in self.sweep.swept})}" * bool(self.sweep.swept)
            place = f"{origin}, [outputs] {name}{at}"
            with (
                self.failures.at(index),
                time_limit(self.request.timeout, f"Computing {name}{at}"),
                located(place),
            ):
                try:
                    self.columns[name][index] = self._cell(closed, point, index, bool(missing))
                except PrecisionError as error:
                    raise PrecisionError(f"{place}: {error}") from None

    def result(self) -> Values:
        model, request, closed = self.model, self.request, self.closed
        missing = {name: self.missing(name) for name in model.outputs}
        own = [name for name, x in closed.items() if missing[name] or not x.is_scalar]
        with located(model.origin):
            for name in own:
                self._refuse_options(closed[name], missing[name])
        unsigned = dict.fromkeys(closed, "the check was turned off")
        if request.check:
            with time_limit(request.timeout, "Checking the closed forms"):
                unsigned = signed(model, closed, request.seed)
        for name in (x for x in model.outputs if x not in closed and missing[x]):
            absent = (
                f"no value for {', '.join(missing[name])}. Add {' '.join(f'{x}=...' for x in missing[name])}"
            )
            if not any(missing[x] for x in own):
                raise InputError(f"{model.origin}: {absent}")
            self.notes[f"{name} is left out, as there is {absent}"] = None
        found = Values(self.sweep.arrays(), self.sweep.swept, request.digits, {})
        if names := [name for name in model.outputs if name not in own and not missing[name]]:
            found = self._ordinary(names)
        for name in own:
            self._own(closed[name], missing[name])
        notes = [
            *found.notes,
            *(x for y in closed.values() for x in y.conventions),
            *self.notes,
            *self.numbers.notes,
        ]
        if request.check and not request.digits:
            notes += [f"No second route signs {name}: {cause}." for name, cause in unsigned.items()]
        return ExactValues(
            found.parameters,
            found.swept,
            request.digits,
            {name: self.columns[name] for name in model.outputs if name in self.columns},
            {**found.certified, **dict.fromkeys(own, self.numbers.is_certified)} if request.digits else {},
            found.bounds,
            tuple(dict.fromkeys(notes)),
            {**found.unsigned, **unsigned} if request.digits else {},
            self.failures.status,
            self.failures.messages,
            {name: names for name, names in missing.items() if names},
            self.errors,
            frozenset(x for x in own if isinstance(y := closed[x].stated, m.Matrix) and 1 in y.shape),
        )


def exact_values(model: Model, values: Mapping[str, object], request: Request) -> Values:
    if request.digits is not None:
        precise_outputs([], {}, request.digits)  # It refuses a bad number of digits.
    return _Evaluating(model, values, request).result()
