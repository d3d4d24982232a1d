"""The values of a model's outputs, in float64 or to any number of digits."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Protocol

import numpy as np
import sympy as sp
from flint import acb

from resolvent.checks.accuracy import number_text
from resolvent.derive.backends.balls.digits import PreciseValue, precise_outputs
from resolvent.derive.calculus.matrices.scaling import UnboundedError
from resolvent.derive.calculus.matrices.two_scales import SMALL, in_two_steps, needs_two_steps
from resolvent.derive.language.errors import InputError, PrecisionError, ResolventError
from resolvent.derive.language.model import Model, Point
from resolvent.derive.language.operators import BigO, Limit
from resolvent.derive.language.points import describe
from resolvent.derive.language.time_limit import time_limit, work_limit
from resolvent.evaluation.admissible import ShortcutError, checked_outputs
from resolvent.evaluation.checking import Floats
from resolvent.evaluation.covariances import require_digits
from resolvent.evaluation.defaults import TIMEOUT
from resolvent.evaluation.failures import Failures
from resolvent.evaluation.other_roots import other_roots, repelling_roots
from resolvent.evaluation.prepared import Prepared, prepared
from resolvent.evaluation.results import Values
from resolvent.evaluation.second_route import DisagreementError, Signer
from resolvent.evaluation.sources import Source, load, posed
from resolvent.reading.axes import Array
from resolvent.reading.names import canonical
from resolvent.reading.points import as_axes, is_table, read_table, refuse_as_table
from resolvent.reading.sweep import Sweep

# The work for the other outputs of a point at which one fails.
RESCUE_WORK = 2
_NO_VALUE = PreciseValue("nan", acb("nan"), certified=True)


def _parameters(sweep: Sweep) -> dict[str, Array]:
    """The parameters at each point: floats, or decimal text if one is beyond the range of float64."""
    with suppress(InputError):
        return sweep.arrays()
    rows = [{name: number_text(x._to_mpmath(70)) for name, x in point.items()} for point in sweep.points()]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


@dataclass(frozen=True)
class _Request:
    digits: int | None
    timeout: float | None
    check: bool
    # The errors that end the call. Any other costs only its point.
    fatal: tuple[type[Exception], ...]
    # The caller's own model, with which the derivation is kept for later calls.
    loaded: Model | None


class _Outputs(Protocol):
    def __call__(self, point: Point, digits: int, only: str | None = None) -> dict[str, PreciseValue]: ...


def _rescued(
    outputs: _Outputs, names: Sequence[str], point: Point, digits: int, timeout: float | None
) -> dict[str, PreciseValue]:
    """The outputs that have a value by themselves, as far as that is quickly found."""
    found: dict[str, PreciseValue] = {}
    for name in names if len(names) > 1 else ():
        with suppress(ResolventError), work_limit(RESCUE_WORK / len(names)), time_limit(timeout, name):
            found |= outputs(point, digits, name)
    return found


def _precise(
    outputs: _Outputs, model: Model, sweep: Sweep, digits: int, request: _Request, signer: Signer | None
) -> Values:
    precise_outputs([], {}, digits)  # A bad number of digits is no failure of one point.
    rows: list[dict[str, PreciseValue]] = [{} for _ in range(len(sweep))]
    failures, timeout = Failures(len(sweep), request.fatal), request.timeout
    for i in range(len(sweep)):
        with failures.at(i):
            point = sweep.point(i)
            what = f"Computing {digits} digits" + f" at {describe(point)}" * bool(point)
            with failures.at(i), time_limit(timeout, what):
                rows[i] = outputs(point, digits)
            if failures.status[i] in ("undefined", "inaccurate"):
                rows[i] = _rescued(outputs, list(model.outputs), point, digits, timeout)
    names = [name for part in model.parts for name in part.outputs]
    columns = {name: [row.get(name, _NO_VALUE) for row in rows] for name in names}
    return Values(
        _parameters(sweep),
        sweep.swept,
        digits,
        {name: [value.text for value in column] for name, column in columns.items()},
        certified={name: all(value.certified for value in column) for name, column in columns.items()},
        bounds={
            name: [v.bound for v in column]
            for name, column in columns.items()
            if any(v.bound for v in column)
        },
        unsigned=signer.unsigned if signer else dict.fromkeys(names, "the check was turned off"),
        _status=failures.status,
        _messages=failures.messages,
    )


def _root_notes(floats: Floats) -> list[str]:
    """Later calls on a model look for other roots only where float64 has seen some."""
    model, sweep, timeout, answered = floats.model, floats.sweep, floats.timeout, floats.status == "ok"
    notes = []
    if floats.is_first or (floats.is_sole is not None and not floats.is_sole[answered].all()):
        notes += other_roots(model.problem, sweep, timeout)
    elif model.has_choice and floats.is_sole is None:
        notes.append("Other roots are looked for only in the first call on this model.")
    if any(system.has_start for system in model.problem.kernels[-1].systems):
        shown = replace(model.problem, kernels=tuple(floats.solver.kernels))
        columns = {name: np.where(answered, x, np.nan) for name, x in floats.with_root(slice(None)).items()}
        notes += repelling_roots(shown, sweep, columns, timeout)
    return notes


@np.errstate(all="ignore")
def _in_floats(model: Prepared, sweep: Sweep, request: _Request) -> Values:
    failures, notes = Failures(len(sweep), request.fatal), list(model.problem.notes)
    floats = Floats(model, sweep, request.timeout, failures)
    floats.solve(nudges=request.check)
    if request.check and "ok" in failures.status:
        notes += [*floats.check(), *_root_notes(floats)]
        if request.loaded and model.can_count:
            with suppress(InputError):  # Later calls need it, and are to be quick.
                model.counter(request.timeout)
    found = Values(sweep.arrays(), sweep.swept, None, floats.result(), notes=tuple(notes))
    found = replace(found, _status=failures.status, _messages=failures.messages)
    if failures.raises and found.failures:
        raise PrecisionError(next(iter(found.failures.values())))
    return found


def _values(model: Model, given: Mapping[str, object], request: _Request) -> Values:
    _, sweep = posed(model, given, None, request.timeout)
    if request.digits is not None:
        require_digits(sweep.functions)
    ready = prepared(model, sweep.functions, request.timeout, request.loaded or model)
    if request.digits is None:
        return _in_floats(ready, sweep, request)
    problem = ready.problem
    signer = Signer(problem.model) if request.check else None
    outputs = partial(checked_outputs, problem, signer=signer)
    found = _precise(outputs, problem.model, sweep, request.digits, request, signer)
    notes = list(problem.notes)
    if request.check and "ok" in found.status:
        notes += other_roots(problem, sweep, request.timeout)
        notes += repelling_roots(problem, sweep, found.table()[1], request.timeout)
    if any(s.potential is not None and len(s.unknowns) > 1 for s in problem.kernels[-1].systems):
        notes.append(
            "The digits are those of the best optimum found from many starts. A search can miss one."
        )
    return replace(found, notes=tuple(notes))


def _limits(
    model: Model, given: Mapping[str, object], request: _Request, stated: Model | None = None
) -> Values:
    """`stated` is the model as written, if this one was made from it."""
    from resolvent.evaluation.limiting import Limits, bound_values

    bound, digits = bound_values(model), request.digits
    for name in bound.keys() & map(canonical, given):
        raise InputError(f"{name} tends to a limit, so it takes no value.")
    _, sweep = posed(model, {**bound, **given}, None, request.timeout)
    if digits is not None:
        require_digits(sweep.functions)
    limits = Limits(model, sweep.functions, request.timeout, stated or model, request.check)
    found = _precise(limits.outputs, model, sweep, 17 if digits is None else digits, request, limits.signer)
    parameters = {name: column for name, column in found.parameters.items() if name not in bound}
    found = replace(found, parameters=parameters, notes=tuple(limits.notes))
    if digits:
        return found
    columns = {name: np.array([complex(x) for x in found.text(name)]) for name in found}
    columns = {name: column if column.imag.any() else column.real for name, column in columns.items()}
    return replace(found, digits=None, _columns=columns, certified={}, bounds={}, unsigned={})


def _with_lower_orders(model: Model, given: Mapping[str, object], request: _Request) -> Values:
    """The values, with the terms of lower order in the size if it turns out that they matter."""
    try:
        return _values(model, given, replace(request, fatal=(*request.fatal, ShortcutError)))
    except (ShortcutError, UnboundedError) as error:
        refusal = error
    with time_limit(request.timeout, "Deriving the limit"):
        can_keep = not model.functions and needs_two_steps(sp.Tuple(*model.outputs.values()), model.sizes)
    if can_keep:
        outputs = {name: in_two_steps(value, model.sizes) for name, value in model.outputs.items()}
        rescaled = replace(model, parameters=(*model.parameters, SMALL), outputs=outputs)
        try:
            found = _limits(rescaled, given, request, model)
        except DisagreementError:
            raise
        except PrecisionError:
            raise refusal from None
        if any(found.status != "inaccurate"):
            return replace(found, notes=("Terms of lower order in the size matter here, and were kept.",))
    if request.fatal or isinstance(refusal, UnboundedError):
        raise refusal
    return _values(model, given, request)


def _ordinary(
    limit: Mapping[str, object] | None, request: _Request, model: Model, given: Mapping[str, object]
) -> Values:
    if limit:
        from resolvent.evaluation.limiting import in_the_limit

        model = in_the_limit(model, limit)
    if any(value.has(Limit, BigO) for value in model.outputs.values()):
        return _limits(model, given, request)
    return _with_lower_orders(model, given, request)


def evaluate(
    source: Source,
    values: Mapping[str, object] | None = None,
    /,
    *,
    points: object = None,
    digits: int | None = None,
    limit: Mapping[str, object] | None = None,
    assume: Mapping[str, str] | None = None,
    timeout: float | None = TIMEOUT,
    on_error: object = "raise",
    check: object = True,
    seed: Any = None,
    **named: object,
) -> Values:
    """What `resolvent eval` does. Values go in the mapping or as keywords: numbers, sequences or text.

    Several lists make a grid. The rows of `points` are taken as they stand instead: it is a data frame, a
    mapping of columns, a list of dictionaries or the path of a CSV file.
    With `limit={"beta1": "inf"}`, the outputs are their limits as that parameter tends to that point.

    With `on_error="nan"` a point that fails gives NaN, and `status` and `failures` say why. `check=False`
    is `--no-check`. Anything else in either is the value of a parameter of that name.
    An exact matrix expression that lacks values is given as its formula. `seed` is for the means that
    are sampled, unless a parameter has that name.
    A model from `load` is derived once, and only its first call spends the budget of the checks.
    """
    given = {**({} if values is None else values), **named}
    is_option = isinstance(on_error, str) and on_error in ("raise", "nan")
    tolerates = is_option and on_error == "nan"
    given |= {} if is_option else {"on_error": on_error}
    given |= {} if isinstance(check, bool) else {"check": check}
    with time_limit(timeout, "Reading the problem"):
        table = read_table(points) if is_table(points) else None
        model = load(source, assume, valued=[*given, *(limit or ()), *(table.names if table else ())])
        if seed is not None and any(p.name == "seed" for part in model.parts for p in part.parameters):
            given, seed = {"seed": seed, **given}, None
        elif not (seed is None or (isinstance(seed, Integral) and int(seed) >= 0)):
            raise InputError(f"seed must be a whole number, 0 or more, not {seed!r}.")
        model = model.with_sizes() if model.exact_outputs else model
        if not is_option and not any(p.name == "on_error" for part in model.parts for p in part.parameters):
            raise InputError(f'on_error must be "raise" or "nan", not {on_error!r}.')
        if table:
            given = {**as_axes(table, model, given), **given}
        elif points is not None:
            if not any(p.name == "points" for part in model.parts for p in part.parameters):
                raise refuse_as_table(points)
            given["points"] = points
    loaded = source if isinstance(source, Model) else None
    request = _Request(digits, timeout, check is not False, () if tolerates else (ResolventError,), loaded)
    if not model.exact_outputs:
        return _ordinary(limit, request, model, given)
    from resolvent.evaluation.exact.values import Request, exact_values

    # Which outputs are ordinary depends on the values, so their derivation is not kept with the model.
    ordinary = partial(_ordinary, limit, replace(request, loaded=None))
    own = Request(digits, timeout, request.check, request.fatal, limit or {}, seed or 0, ordinary)
    return exact_values(model, given, own)
