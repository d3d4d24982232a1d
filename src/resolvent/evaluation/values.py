"""The values of a model's outputs, in float64 or to any number of digits."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import sympy as sp

from resolvent.checks.accuracy import number_text
from resolvent.derive.backends.balls.digits import PreciseValue
from resolvent.derive.calculus.matrices.scaling import UnboundedError
from resolvent.derive.calculus.matrices.two_scales import SMALL, in_two_steps, needs_two_steps
from resolvent.derive.language.errors import InputError, PrecisionError
from resolvent.derive.language.model import Model, Point
from resolvent.derive.language.operators import BigO, Limit
from resolvent.derive.language.points import describe
from resolvent.derive.language.time_limit import time_limit
from resolvent.evaluation.admissible import ShortcutError, checked_outputs
from resolvent.evaluation.defaults import TIMEOUT
from resolvent.evaluation.floating import float_outputs
from resolvent.evaluation.other_roots import other_roots
from resolvent.evaluation.results import Values
from resolvent.evaluation.second_route import DisagreementError, Signer
from resolvent.evaluation.sources import Source, derived, load, posed
from resolvent.reading.axes import Array
from resolvent.reading.names import canonical
from resolvent.reading.points import as_axes, is_table, read_table, refuse_as_table
from resolvent.reading.sweep import Sweep


def _parameters(sweep: Sweep) -> dict[str, Array]:
    """The parameters at each point: floats, or decimal text if one is beyond the range of float64."""
    with suppress(InputError):
        return sweep.arrays()
    rows = [{name: number_text(x._to_mpmath(70)) for name, x in point.items()} for point in sweep.points()]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _precise(
    outputs: Callable[[Point, int], dict[str, PreciseValue]],
    sweep: Sweep,
    digits: int,
    timeout: float,
    signer: Signer,
) -> Values:
    rows: list[dict[str, PreciseValue]] = []
    for point in sweep.points():
        with time_limit(timeout, f"Computing {digits} digits" + f" at {describe(point)}" * bool(point)):
            rows.append(outputs(point, digits))
    columns = {name: [row[name] for row in rows] for name in rows[0]}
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
        unsigned=signer.unsigned,
    )


def _values(model: Model, given: Mapping[str, object], digits: int | None, timeout: float) -> Values:
    _, sweep = posed(model, given, None, timeout)
    problem = derived(model, sweep.functions, timeout)
    if digits is not None:
        signer = Signer(problem.model)
        found = _precise(partial(checked_outputs, problem, signer=signer), sweep, digits, timeout, signer)
    else:
        found = Values(sweep.arrays(), sweep.swept, None, float_outputs(problem, sweep, timeout))
    return replace(found, notes=(*problem.notes, *other_roots(problem, sweep, timeout)))


def _limits(
    model: Model, given: Mapping[str, object], digits: int | None, timeout: float, stated: Model | None = None
) -> Values:
    """`stated` is the model as written, if this one was made from it."""
    from resolvent.evaluation.limiting import Limits, bound_values

    bound = bound_values(model)
    for name in bound.keys() & map(canonical, given):
        raise InputError(f"{name} tends to a limit, so it takes no value.")
    _, sweep = posed(model, {**bound, **given}, None, timeout)
    limits = Limits(model, sweep.functions, timeout, stated or model)
    found = _precise(limits.outputs, sweep, 17 if digits is None else digits, timeout, limits.signer)
    parameters = {name: column for name, column in found.parameters.items() if name not in bound}
    if digits:
        return replace(found, parameters=parameters, notes=tuple(limits.notes))
    columns = {name: np.array([complex(x) for x in found.text(name)]) for name in found}
    columns = {name: column if column.imag.any() else column.real for name, column in columns.items()}
    return Values(parameters, sweep.swept, None, columns, notes=tuple(limits.notes))


def evaluate(
    source: Source,
    values: Mapping[str, object] | None = None,
    /,
    *,
    points: object = None,
    digits: int | None = None,
    limit: Mapping[str, object] | None = None,
    assume: Mapping[str, str] | None = None,
    timeout: float = TIMEOUT,
    **named: object,
) -> Values:
    """What `resolvent eval` does. Values go in the mapping or as keywords: numbers, sequences or text.

    Several lists make a grid. The rows of `points` are taken as they stand instead: it is a data frame, a
    mapping of columns, a list of dictionaries or the path of a CSV file.
    With `limit={"beta1": "inf"}`, the outputs are their limits as that parameter tends to that point.
    """
    given = {**({} if values is None else values), **named}
    with time_limit(timeout, "Reading the problem"):
        table = read_table(points) if is_table(points) else None
        model = load(source, assume, valued=[*given, *(limit or ()), *(table.names if table else ())])
        if table:
            given = {**as_axes(table, model, given), **given}
        elif points is not None:
            if not any(p.name == "points" for part in model.parts for p in part.parameters):
                raise refuse_as_table(points)
            given["points"] = points
    if limit:
        from resolvent.evaluation.limiting import in_the_limit

        model = in_the_limit(model, limit)
    if any(value.has(Limit, BigO) for value in model.outputs.values()):
        return _limits(model, given, digits, timeout)
    try:
        return _values(model, given, digits, timeout)
    except (ShortcutError, UnboundedError) as error:
        refusal = error
        with time_limit(timeout, "Deriving the limit"):
            if model.functions or not needs_two_steps(sp.Tuple(*model.outputs.values()), model.sizes):
                raise
    outputs = {name: in_two_steps(value, model.sizes) for name, value in model.outputs.items()}
    rescaled = replace(model, parameters=(*model.parameters, SMALL), outputs=outputs)
    try:
        found = _limits(rescaled, given, digits, timeout, model)
    except DisagreementError:
        raise
    except PrecisionError:
        raise refusal from None
    return replace(found, notes=("Terms of lower order in the size matter here, and were kept.",))
