"""A hand-written float64 function against a model's output at high precision, under the accuracy rule."""

import inspect
import math
import sys
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from html import escape
from numbers import Number
from typing import Any

import numpy as np
import sympy as sp
from mpmath import mp

from resolvent.checks.accuracy import DIGITS, STEP, TOLERANCE, as_float, number_text, rounded
from resolvent.derive.language.errors import InputError, PrecisionError, TimeLimitError
from resolvent.derive.language.model import Model, Parameter, Point
from resolvent.derive.language.points import admits, sample_points
from resolvent.derive.language.precision import exclusive
from resolvent.derive.language.time_limit import time_limit
from resolvent.evaluation.admissible import checked_outputs
from resolvent.evaluation.defaults import TIMEOUT
from resolvent.evaluation.sources import Derived, Source, derived, load
from resolvent.reading.arrays import array_of, is_masked
from resolvent.reading.expressions import substituted
from resolvent.reading.names import canonical, suggestion
from resolvent.reading.sweep import Sweep, in_float64
from resolvent.reading.values import read_values
from resolvent.reports.markup import table
from resolvent.studies.catalogue import refuse_misnamed

MAX_POINTS = 100_000
ROUNDOFF = 2.0**-53
ALL_DIGITS = 16.0
# What people write because lambda is a keyword.
_LAMBDAS = ("lam", "lamb", "lambd", "lamda", "lmbda", "lmb", "λ")

Arguments = Mapping[str, float | complex]


@dataclass(frozen=True, repr=False)
class Comparison:
    """The worst point is the one with the largest error for its condition number."""

    output: str
    # These four are None if the function gave no number at any point.
    worst: Arguments | None
    got: float | complex | None
    expected: Any
    relative_error: float | None
    # At the worst point, of float64's 16: those lost, and those that rounding the inputs would cost.
    digits_lost: float
    digits_excused: float
    compared: int
    # The points beyond the tolerance, worst first.
    inaccurate: tuple[Arguments, ...]
    # The points at which a value exists but the function raised or gave NaN, each with what happened.
    failures: tuple[tuple[Arguments, str], ...]
    # The points at which the model has no value, or high precision found none, each with the reason.
    skipped: tuple[tuple[Arguments, str], ...]
    tolerance: float
    notes: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return not self.inaccurate and not self.failures

    def __bool__(self) -> bool:
        return self.passed

    def _summary(self) -> str:
        rule = f"{self.tolerance:g} × max(1, condition number)"
        if self.passed:
            return f"{self.output}: passed. The relative error is within {rule} at {_count(self.compared)}."
        wrong = len(self.inaccurate) + len(self.failures)
        return f"{self.output}: FAILED at {wrong} of {_count(self.compared)}. The error allowed is {rule}."

    def _facts(self) -> list[tuple[str, str]]:
        facts = []
        if self.worst is not None:
            excused = f"{min(self.digits_excused, self.digits_lost):.1f}"
            facts += [
                ("Worst point", _where(self.worst)),
                ("Function", repr(self.got).strip("()")),
                ("Exact", number_text(self.expected)),
                ("Digits lost", f"{self.digits_lost:.1f} of 16, of which conditioning excuses {excused}"),
            ]
        for heading, found in (("No answer", self.failures), ("Skipped", self.skipped)):
            if found:
                facts.append((heading, f"{_count(len(found))}, such as {_where(found[0][0])}: {found[0][1]}"))
        return facts + [("Note", note) for note in self.notes]

    def __repr__(self) -> str:
        return "\n".join([self._summary(), *(f"  {name + ':':<13}{text}" for name, text in self._facts())])

    def _repr_html_(self) -> str:
        return f"<p><b>{escape(self._summary())}</b></p>{table((), self._facts())}"


def _count(points: int) -> str:
    return f"{points:,} point{'s' * (points != 1)}"


def _where(arguments: Arguments) -> str:
    return ", ".join(f"{name}={repr(x).strip('()')}" for name, x in arguments.items()) or "the only point"


def _with_only(model: Model, output: str | None) -> Model:
    """The model with one output, so that the others cost no time and no points."""
    known = {**model.definitions, **{u.name: u.symbol for u in model.unknowns}, **model.outputs}
    listing = f"The outputs are {', '.join([*model.supplied, *model.outputs])}."
    if not model.outputs and output not in known:
        raise InputError("There is no output to compare with. Give an expression, or a file with [outputs].")
    if output is None and len(model.outputs) > 1:
        raise InputError(f"Name the output to compare with. {listing}")
    name = next(iter(model.outputs)) if output is None else canonical(str(output))
    if name in known:
        return replace(model, outputs={name: known[name]})
    if model.upstream and name in model.supplied:
        return _with_only(model.upstream, name)
    raise InputError(f"There is no output {name}. {suggestion(name, [*known, *model.supplied], listing)}")


def _free_parameters(model: Model) -> list[Parameter]:
    free = {p.name: p for part in model.parts for p in part.parameters if p.name not in part.supplied}
    return list(free.values())


def _without_defaults(model: Model, names: Collection[str]) -> Model:
    parameters = tuple(replace(p, default=None) if p.name in names else p for p in model.parameters)
    upstream = model.upstream and _without_defaults(model.upstream, names)
    return replace(model, parameters=parameters, upstream=upstream)


def _slots(function: Callable[..., Any], names: Sequence[str], functions: Sequence[str]) -> dict[str, str]:
    """The keyword under which the function takes each name; "" for one that goes by position."""
    try:
        arguments = list(inspect.signature(function).parameters.values())
    except ValueError:  # a ufunc or another built-in
        arguments = [inspect.Parameter("x", inspect.Parameter.POSITIONAL_ONLY)]
    slots = {}
    named = [a for a in arguments if a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD)]
    required = [a for a in named if a.default is a.empty]
    for argument in named:
        name = canonical(argument.name)
        if name not in names and name in _LAMBDAS:
            name = "lambda"
        if name not in (*names, *functions) and required == [argument] and len(names) == 1:
            name = names[0]
        if name in (*names, *functions):
            slots[name] = "" if argument.kind == argument.POSITIONAL_ONLY else argument.name
        elif argument in required:
            raise InputError(
                f"The function takes {argument.name}, which is not a parameter. "
                f"Name its arguments after the parameters: {', '.join(names) or 'there are none'}."
            )
    if any(a.kind == a.VAR_KEYWORD for a in arguments) and not (slots and isinstance(function, np.ufunc)):
        slots |= {name: f"{name}_" if name == "lambda" else name for name in names if name not in slots}
    return slots


def _points(parameters: Sequence[Parameter], sweep: Sweep, count: int, seed: int) -> list[Point]:
    """Each pinned point, completed by defaults and by sampling, and rounded to float64."""
    share, found = -(-count // len(sweep)), {}
    for index, pinned in enumerate(sweep.points()):
        defaults = {p.name: p.default for p in parameters if p.default is not None and p.name not in pinned}
        for point in sample_points(parameters, share, seed + index, pinned):
            for _ in defaults:  # One default may rest on another.
                point = {**point, **{name: substituted(value, point) for name, value in defaults.items()}}
            if admits(parameters, point := rounded(point)):
                found[tuple(point.values())] = point
    return list(found.values())


@dataclass(frozen=True)
class _Subject:
    """The user's function, called at one point at a time, so that it need not broadcast."""

    function: Callable[..., Any]
    slots: Mapping[str, str]
    functions: Mapping[str, sp.Lambda]
    output: str

    def __call__(self, arguments: Arguments) -> float | complex | str:
        """The value, or what went wrong."""
        given: dict[str, Any] = {
            name: x if isinstance(x, int) else np.asarray(x)[()] for name, x in arguments.items()
        }
        arrays: dict[str, Any] = {n: x if isinstance(x, int) else np.array([x]) for n, x in given.items()}
        for name, f in self.functions.items():
            given[name] = arrays[name] = lambda x, f=f: in_float64(f.expr, {**given, f.variables[0].name: x})
        try:
            result = self.call(given)
        except Exception as error:  # Whatever the user's code raises is a finding.
            try:
                result = self.call(arrays)
            except Exception:
                return f"raised {type(error).__name__}: {error}"
        return self.number(result)

    def call(self, given: Mapping[str, Any]) -> Any:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return self.function(
                *(given[name] for name, keyword in self.slots.items() if not keyword),
                **{keyword: given[name] for name, keyword in self.slots.items() if keyword},
            )

    def number(self, result: Any) -> float | complex | str:
        if isinstance(result, Mapping) or hasattr(result, "iloc"):
            result = result.get(self.output, result)
        elif not isinstance(result, np.ndarray | np.generic | Number):
            result = getattr(result, self.output, result)
        if is_masked(result):
            return "gave a masked value"
        try:
            value = complex(array_of(result).item())
        except OverflowError:
            return "gave a number beyond the range of float64"
        except (InputError, TypeError, ValueError):
            raise InputError(
                f"The function must return one number for one point, not {repr(result)[:60]}."
            ) from None
        return "gave NaN" if value != value else value if value.imag else value.real


@dataclass(frozen=True)
class _Reference:
    problem: Derived
    parameters: Sequence[Parameter]
    output: str
    timeout: float

    def __call__(self, point: Point) -> Any:
        with time_limit(self.timeout, f"Computing {DIGITS} digits"):
            return mp.mpmathify(checked_outputs(self.problem, point, DIGITS)[self.output].text)

    def sensitivity(self, point: Point, names: Collection[str]) -> Any:
        """Σ|p ∂f/∂p| over the named parameters, from two points on one side: a jump excuses nothing."""
        total = mp.zero
        for p in self.parameters:
            if p.name not in names or p.domain.kind == "integer" or not point[p.name].is_finite:
                continue
            for step in (STEP, -STEP):
                near, far = ({**point, p.name: sp.expand(point[p.name] * (1 + k * step))} for k in (1, 2))
                with suppress(InputError, PrecisionError, TimeLimitError):
                    if admits(self.parameters, far) and mp.isfinite(change := abs(self(far) - self(near))):
                        total += change * STEP.q
                        break
        return total


@dataclass
class _Sample:
    point: Point
    arguments: Arguments
    got: float | complex
    exact: Any
    condition: float = 1.0

    @property
    def size(self) -> Any:
        """The size to judge the error against. Below the least normal number float64 loses accuracy."""
        return max(abs(self.exact), mp.mpf(sys.float_info.min) / TOLERANCE)

    @property
    def error(self) -> Any:
        if not np.isfinite(complex(self.exact)):
            return mp.zero if self.got == complex(self.exact) else mp.inf
        return abs(self.got - self.exact) / self.size

    @property
    def excess(self) -> Any:
        return self.error / self.condition


def _ranked(
    samples: list[_Sample], reference: _Reference, names: Collection[str], tolerance: float
) -> list[_Sample]:
    """The samples, worst first. Condition numbers are computed only where they can change the result."""
    largest = -1
    for sample in sorted(samples, key=lambda s: -s.error):
        if sample.error <= min(largest, tolerance):
            break
        if mp.isfinite(sample.exact):
            sample.condition = max(1, reference.sensitivity(sample.point, names) / sample.size)
        largest = max(largest, sample.excess)
    # Among values that are wholly wrong, the best witness is the one that is best conditioned.
    return sorted(samples, key=lambda s: (-min(s.excess, 1), s.condition))


def _arguments(parameters: Sequence[Parameter], point: Point) -> Arguments:
    def number(p: Parameter, x: sp.Expr) -> float | complex:
        if p.domain.is_complex:
            return complex(x)
        return int(x) if p.domain.kind == "integer" and x.is_finite else as_float(x)

    return {p.name: number(p, point[p.name]) for p in parameters}


def _sweep(
    subject: _Subject, reference: _Reference, points: Sequence[Point], tolerance: float, notes: Sequence[str]
) -> Comparison:
    samples, failures, skipped = [], [], []
    is_real = not any(p.domain.is_complex for p in reference.parameters)
    for point in points:
        arguments = _arguments(reference.parameters, point)
        try:
            exact = reference(point)
        except (InputError, PrecisionError, TimeLimitError) as error:
            skipped.append((arguments, str(error)))
            continue
        if not isinstance(got := subject(arguments), str):
            samples.append(_Sample(point, arguments, got, exact))
        elif is_real and exact.imag:
            skipped.append((arguments, "the value is not real."))
        else:
            failures.append((arguments, got))
    if not samples and not failures:
        cause = skipped[0][1] if skipped else "none was found that meets every condition. Give values."
        raise InputError(f"No point could be compared: {cause}")
    ranked = _ranked(samples, reference, subject.slots, tolerance)
    worst = ranked[0] if ranked else None
    return Comparison(
        output=reference.output,
        worst=worst.arguments if worst else None,
        got=worst.got if worst else None,
        expected=worst.exact if worst else None,
        relative_error=float(worst.error) if worst else None,
        digits_lost=_digits(worst.error / ROUNDOFF) if worst else ALL_DIGITS,
        digits_excused=_digits(worst.condition) if worst else 0.0,
        compared=len(samples) + len(failures),
        inaccurate=tuple(sample.arguments for sample in ranked if sample.excess > tolerance),
        failures=tuple(failures),
        skipped=tuple(skipped),
        tolerance=tolerance,
        notes=tuple(notes),
    )


def _digits(factor: Any) -> float:
    return min(math.log10(max(float(factor), 1)), ALL_DIGITS)


@exclusive
def compare(
    function: Callable[..., Any],
    source: Source,
    /,
    output: str | None = None,
    values: Mapping[str, object] | None = None,
    *,
    points: int = 200,
    tolerance: float = TOLERANCE,
    assume: Mapping[str, str] | None = None,
    seed: int = 0,
    timeout: float = TIMEOUT,
    **named: object,
) -> Comparison:
    """Sweep the domain, and compare `function` with an output of `source` at 20 digits.

    The function's arguments are named after the parameters, with `lambda_` or `lam` for lambda. Values,
    in the mapping or as keywords, pin parameters or give their ranges. The others are sampled from 1e-12
    to 1e12 and at thresholds, except that one with a default keeps it if the function does not take it.
    The relative error may be `tolerance` × max(1, condition number). `timeout` is for each point.
    """
    if not callable(function):
        raise InputError(f"The first argument is the function to test, not {type(function).__name__}.")
    if not isinstance(points, int) or not 1 <= points <= MAX_POINTS:
        raise InputError(f"points must be a whole number from 1 to {MAX_POINTS:,}, not {points!r}.")
    if not isinstance(tolerance, float) or not 0 < tolerance < 1:
        raise InputError(f"tolerance must be a number between 0 and 1, not {tolerance!r}.")
    refuse_misnamed(source)
    given = {**({} if values is None else values), **named}
    with time_limit(timeout, "Reading the problem"):
        model = _with_only(load(source, assume, valued=given), output)
        functions = [name for part in model.parts for name in part.functions]
        slots = _slots(function, [p.name for p in _free_parameters(model)], functions)
        model = _without_defaults(model, slots)
        sweep = read_values(model, given, complete=False)
    if len(sweep) > MAX_POINTS:
        raise InputError(f"At most {MAX_POINTS:,} points can be pinned, not {len(sweep):,}.")
    for name in set(functions) - set(sweep.functions):
        raise InputError(f'No value for the function {name}. Add one, such as {name}="tanh".')
    (name,), parameters = model.outputs, _free_parameters(model)
    notes = [
        f"The function does not take {p.name}, which varies."
        for p in parameters
        if p.name not in slots and (p.name in sweep.swept or (p.default is None and p.name not in sweep.axes))
    ]
    reference = _Reference(derived(model, sweep.functions, timeout), parameters, name, timeout)
    with mp.workdps(DIGITS + 5):
        subject = _Subject(function, slots, sweep.functions, name)
        return _sweep(subject, reference, _points(parameters, sweep, points, seed), tolerance, notes)
