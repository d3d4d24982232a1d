"""Values of a model's parameters, from the command line or from Python, checked against their domains."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress

import numpy as np
import sympy as sp

from resolvent.derive.language.covariances import CovarianceValue
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.model import Model, Parameter, Point
from resolvent.derive.language.operators import Operator
from resolvent.derive.language.vectors import Vector
from resolvent.reading import limits
from resolvent.reading.arrays import refuse_masks, refuse_non_number, same_indexes
from resolvent.reading.axes import Axis, Floats, LinearRange, Listed, LogRange, Run
from resolvent.reading.covariances import read_covariance, require_one_order, spectrum_law
from resolvent.reading.domains import contains, holds
from resolvent.reading.expressions import CONSTANTS, read_expression, read_function, substituted
from resolvent.reading.names import canonical, in_dependency_order, located, quoted, shown, suggestion
from resolvent.reading.objects import tree_of
from resolvent.reading.scope import Scope
from resolvent.reading.sweep import EXACT_POINTS, Sweep, in_float64
from resolvent.reading.syntax import free_names, split_outside_brackets
from resolvent.reading.vectors import read_vector, refuse_settings

_RANGE = "A range is first:last:count, as in 0:1:11 or 1e-3:1e3:61:log."


def read_values(model: Model, values: Mapping[str, object], *, complete: bool = True) -> Sweep:
    """The grid that `values` describe, with defaults filled in. Unless `complete`, some may stay unset."""
    with located(model.origin):
        parts = model.parts[::-1]
        parameters = [p for part in parts for p in part.parameters if p.name not in part.supplied]
        order = tuple(dict.fromkeys(parameter.name for parameter in parameters))
        owners = {name: owner for owner in parts for name in owner.functions}
        listed = {**model.vectors, **model.covariances}
        settings = {key: x for key, x in values.items() if str(key).rpartition(".")[0] in listed}
        values = {key: value for key, value in values.items() if key not in settings}
        given = _by_declared_name(model, values, [*order, *owners, *listed])
        vectors = _vectors(model, given, settings)
        given = {name: value for name, value in given.items() if name not in vectors}
        same_indexes(given)
        defaults = {p.name: p.default for p in parameters if p.default is not None and p.name not in given}
        functions = {**_functions(owners, given), **vectors}
        needed = (
            *order,
            *owners,
            *model.vectors,
            *(x.name for x in model.needed_covariances if not x.is_given),
        )
        missing = [n for n in needed if n not in {*given, *defaults, *functions}]
        if complete and missing:
            example = " ".join(f"{name}=..." for name in missing)
            raise InputError(f"no value for {', '.join(missing)}. Add {example}")
        axes, following = {}, {}
        for name, value in given.items():
            if name not in owners:
                with located(name):
                    if (formula := _following(value, parameters, {*given, *defaults})) is None:
                        axes[name] = read_axis(value)
                    else:
                        following[name] = formula
        size = len(Sweep(axes))
        if size > limits.GRID_POINTS:
            raise InputError(f"the grid has {size:,} points; the limit is {limits.GRID_POINTS:,}. Use fewer.")
        # Every parameter as a number, or as a formula in those that are swept or unset.
        known = {name: axis.exact(0) for name, axis in axes.items() if not axis.is_swept}
        dependent = {}
        formulas = defaults | following
        needs = {name: sorted(map(str, formula.free_symbols)) for name, formula in formulas.items()}
        for name in in_dependency_order(
            needs, {name: name for name in needs}, "value" if following else "default"
        ):
            with located(f"the {'value' if name in following else 'default'} of {name}"):
                known[name] = unfold(substituted(sp.S(formulas[name]), known), primitives=True)
            if not known[name].free_symbols:
                axes[name] = Axis((Listed([known[name]]),), is_swept=False)
            elif _names(known[name]) <= set(axes):
                dependent[name] = known[name]
        complex_names = frozenset(p.name for p in parameters if p.domain.is_complex)
        following = {name: dependent.pop(name) for name in following if name in dependent}
        sweep = Sweep(axes, dependent, functions, complex_names, order, following)
        for parameter in parameters:
            _check_values(parameter, sweep)
        for parameter in parameters:
            _check_conditions(parameter, sweep, known)
        return sweep


def _names(expression: sp.Basic) -> set[str]:
    return {symbol.name for symbol in expression.free_symbols}


def _by_declared_name(model: Model, values: Mapping[str, object], names: Sequence[str]) -> dict[str, object]:
    declared = {canonical(name): name for name in names}
    computed = {name for m in model.parts for name in (*m.outputs, *m.definitions, *map(str, m.determined))}
    given = {}
    for key, value in values.items():
        name = declared.get(canonical(str(key)))
        if name is None:
            listing = f"The parameters are {', '.join(names)}." if names else "There are no parameters."
            if key in computed:
                raise InputError(f"{key} is computed, so it cannot be given a value. {listing}")
            raise InputError(f"unknown parameter {shown(key)}. {suggestion(str(key), names, listing)}")
        if name in given:
            raise InputError(f"{name} is given twice. Keep one value.")
        given[name] = value
    return given


def _functions(owners: Mapping[str, Model], given: Mapping[str, object]) -> dict[str, sp.Lambda]:
    functions = {}
    for name, owner in owners.items():
        if name in given:
            symbols = {parameter.name: parameter.symbol for parameter in owner.parameters}
            with located(name):
                functions[name] = read_function(given[name], Scope(symbols, declared=frozenset(symbols)))
        elif (default := owner.functions[name]) is not None:
            functions[name] = default
    return functions


def _vectors(model: Model, given: Mapping[str, object], settings: Mapping[str, object]) -> dict[str, Vector]:
    found: dict[str, Vector] = {}
    for name, vector in {**model.vectors, **model.covariances}.items():
        own = {key.rpartition(".")[2]: x for key, x in settings.items() if key.rpartition(".")[0] == name}
        with located(name):
            if isinstance(value := given.get(name), str) and not value.startswith("@"):
                refuse_file_name(name, value)
                if isinstance(vector, CovarianceValue):
                    found[name] = _typed_covariance(vector, value, own, model)
                    continue
                value = read_axis(value).rounded()
            if name in given and isinstance(vector, CovarianceValue):
                found[name] = read_covariance(vector, value, own)
            elif name in given:
                found[name] = read_vector(vector, value, own)
    require_one_order({name: x for name, x in found.items() if isinstance(x, CovarianceValue)}, given)
    return found


def refuse_file_name(name: str, text: str) -> None:
    if re.fullmatch(r"[^,:]*\.[A-Za-z]{2,4}(#.*)?", text):
        raise InputError(f"to read a file, write {name}=@{shown(text)}.")


def typed_rows(text: str) -> list[Axis]:
    """Eigenvalues, I, or a matrix by its rows, as in [[2, 1], [1, 2]]."""
    if re.match(r"\[\s*\[", text := text.strip()) and text.endswith("]"):
        return [*map(read_axis, split_outside_brackets(text[1:-1], ","))]
    return [read_axis("1" if text == "I" else text)]


def _is_rounded(rows: Iterable[Axis]) -> bool:
    pairs = ((row.exact(k), x) for row in rows for k, x in enumerate(row.rounded().real.tolist()))
    return any(k > 10**4 or exact != sp.Rational(repr(x)) for k, (exact, x) in enumerate(pairs))


def _typed_covariance(
    declared: CovarianceValue, text: str, settings: Mapping[str, object], model: Model
) -> CovarianceValue:
    refuse_settings(declared.name, text, settings)
    if (law := spectrum_law(text, model)) is not None:
        return declared.following(law)
    rows = typed_rows(text)
    found = read_covariance(declared, [row.rounded() for row in rows], {})
    found.is_rounded = _is_rounded(rows)
    return found


def _following(value: object, parameters: Sequence[Parameter], valued: Collection[str]) -> sp.Expr | None:
    """The value as a formula, if it is one in other parameters."""
    if isinstance(value, str) and value.startswith("@"):
        raise InputError("it takes numbers, not a file. Declare it as a vector, or use --points.")
    symbols = {parameter.name: parameter.symbol for parameter in parameters}
    pieces = [value] if isinstance(value, sp.Expr) else []
    if isinstance(value, str) and any(map(str.isalpha, value)):
        pieces = [
            x
            for item in split_outside_brackets(value.strip("[] "), ",")
            for x in split_outside_brackets(item, ":")[:3]
        ]
    used: list[str] = []
    for piece in pieces:
        with suppress(InputError):  # It is then reported as a number would be.
            used += [name for name in free_names(tree_of(piece)) if name in symbols and name not in CONSTANTS]
    if not used:
        return None
    if len(pieces) > 1:
        raise InputError(
            f"a list or a range cannot use the parameter {used[0]}. Give numbers, or one formula."
        )
    if unset := [name for name in used if name not in valued]:
        raise InputError(f"it follows {unset[0]}, which has no value. Add {unset[0]}=...")
    formula = read_expression(pieces[0], Scope(symbols, declared=frozenset(symbols)))
    if formula.has(Expectation, Operator):
        raise InputError("a value cannot use E, diff or another operation. Give a formula in closed form.")
    return formula


def read_number(source: object) -> sp.Expr:
    if not isinstance(source, str):
        refuse_non_number(source)
    value = read_expression(source, Scope(admits_infinity=True))
    if value.has(Expectation, Operator):
        raise InputError("a value cannot use E or diff, nor a sum, an integral or prox. Give a number.")
    value = unfold(value, primitives=True)
    if value.has(sp.oo, -sp.oo) and value not in (sp.oo, -sp.oo):
        raise InputError("a complex value must be finite.")
    return sp.expand_complex(value) if value.has(sp.I) else value


def _run(text: str) -> Run:
    parts = [part.strip() for part in split_outside_brackets(text, ":")]
    if len(parts) == 1:
        return Listed([read_number(text)])
    if len(parts) < 3 or parts[3:] not in ([], ["log"]):
        raise InputError(f"cannot read the range {quoted(text)}. {_RANGE}")
    first, last, count = map(read_number, parts[:3])
    if not count.is_Integer or count < (1 if first == last else 2):
        raise InputError(f"the count in {quoted(text)} must be a whole number, 2 or more. {_RANGE}")
    if count > limits.GRID_POINTS:
        raise InputError(f"the range {quoted(text)} has more than {limits.GRID_POINTS:,} points. Use fewer.")
    if first.is_infinite or last.is_infinite:
        raise InputError(f"the ends of {quoted(text)} must be finite. To add inf, write 0:10:11,inf.")
    if count == 1:
        return Listed([first])
    if len(parts) == 3:
        return LinearRange(first, last, int(count))
    ratio = sp.expand_complex(last / first) if first != 0 else sp.S.Zero
    if not holds(ratio, ">", sp.S.Zero):
        raise InputError(f"the ends of the log range {quoted(text)} must be nonzero and of the same sign.")
    return LogRange(first, ratio, int(count))


def read_axis(value: object) -> Axis:
    if isinstance(value, Axis):
        return value
    if isinstance(value, str):
        text = value.strip()
        bracketed = text.startswith("[") and text.endswith("]")
        items = split_outside_brackets(text[1:-1] if bracketed else text, ",")
        if any(re.fullmatch(r"0[0-9]+(\.[0-9]*)?", item) for item in items[1:]):
            raise InputError(f"commas separate values, so {quoted(text)} is unclear. Write 1000 or 0.05.")
        is_swept = bracketed or len(items) > 1 or ":" in text
        return Axis(tuple(map(_run, items[:-1] if len(items) > 1 and not items[-1] else items)), is_swept)
    refuse_masks(value)
    if hasattr(value, "__array__") and not isinstance(value, sp.Expr):
        array = np.asarray(value)
        if array.ndim > 1:
            raise InputError(f"expected a one-dimensional array, not one of shape {array.shape}.")
        return _sequence(array) if array.ndim else Axis((Listed([read_number(array[()])]),), is_swept=False)
    if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray):
        return _sequence(value)
    return Axis((Listed([read_number(value)]),), is_swept=False)


def _sequence(values: Sequence[object] | np.ndarray) -> Axis:
    if not 0 < len(values) <= limits.GRID_POINTS:
        raise InputError(f"a list needs from 1 to {limits.GRID_POINTS:,} values, not {len(values):,}.")
    kinds = {values.dtype.type} if isinstance(values, np.ndarray) else set(map(type, values))
    whole = {kind for kind in kinds if kind is int or issubclass(kind, np.integer)} - {np.timedelta64}
    if kinds - whole <= {float, complex, np.float64, np.complex128}:
        array = np.array(values)
        # Beyond 2**53 a float would not hold a whole number exactly.
        if not whole or (array.dtype != object and np.abs(array * 1.0).max() < 2**53):
            if np.isnan(array).any():
                raise InputError("nan is not a number. Remove missing values, or fill them in.")
            if np.iscomplexobj(array) and np.isinf(array).any():
                raise InputError("a complex value must be finite.")
            return Axis((Floats(array * 1.0),), is_swept=True)
    return Axis((Listed([read_number(value) for value in values]),), is_swept=True)


def _text(value: sp.Expr) -> str:
    if value.is_infinite:
        return str(float(value))
    exact = str(value)
    return (exact if len(exact) <= 30 else str(value.evalf(17))).replace("*I", "j").replace("I", "1j")


def _check_values(parameter: Parameter, sweep: Sweep) -> None:
    """Whatever of the domain does not depend on other parameters."""
    values: Iterable[tuple[int, sp.Expr]] = ()
    grid = sweep.over(parameter.symbol)
    if parameter.name in sweep.axes:
        values = sweep.axes[parameter.name].extremes()
    elif (formula := sweep.formulas.get(parameter.name)) is not None:
        grid = sweep.over(formula)
        indices: Iterable[int] = range(len(grid))
        if len(grid) > EXACT_POINTS:
            indices = Floats(in_float64(formula, grid.arrays())).extremes()
        with located(sweep.source(parameter.name)):
            values = [(index, substituted(formula, grid.point(index))) for index in indices]
    for index, value in values:
        if contains(parameter.domain, value) is False:
            with located(grid.row(index)):
                raise InputError(
                    f"{parameter.name} = {_text(value)} is outside its domain, {parameter.domain}."
                )


def _check_conditions(parameter: Parameter, sweep: Sweep, known: Point) -> None:
    """The ends that depend on other parameters, and the givens."""
    bounds = [bound for bound in parameter.domain.bounds(parameter.symbol) if bound.rhs.free_symbols]
    rules = [(bound, f"{parameter.name} is outside its domain, {parameter.domain}") for bound in bounds]
    rules += [(given, f"the condition {given} on {parameter.name} fails") for given in parameter.given]
    for condition, complaint in rules:
        with located(f"in the condition {condition}"):
            sides = sp.Tuple(substituted(condition.lhs, known), substituted(condition.rhs, known))
        if not _names(sides) <= set(sweep.axes):
            continue
        grid = sweep.over(sides)
        for index in _doubtful(sides, condition.rel_op, grid):
            point = grid.point(index)
            with located(f"in the condition {condition}"):
                left, right = (substituted(side, point) for side in sides)
            if not holds(left, condition.rel_op, right):
                values = {s.name: substituted(substituted(s, known), point) for s in condition.free_symbols}
                where = ", ".join(f"{name} = {_text(values[name])}" for name in sorted(values))
                end = f" There the limit is {float(right):.10g}." if condition in bounds else ""
                with located(grid.row(index)):
                    raise InputError(f"{complaint}, at {where}.{end}")


def _doubtful(sides: sp.Tuple, relation: str, grid: Sweep) -> Iterable[int]:
    """The points at which float64 does not show the relation to hold with room to spare."""
    if len(grid) <= EXACT_POINTS:
        return range(len(grid))
    arrays = grid.arrays()
    left, right = ([in_float64(term, arrays) for term in sp.Add.make_args(side)] for side in sides)
    with np.errstate(all="ignore"):
        gap = np.asarray(sum(left) - sum(right))
        room = (
            np.abs(gap)
            if relation == "!="
            else np.where(gap.imag, 0, gap.real if ">" in relation else -gap.real)
        )
        clear = (room > 1e-9 * sum(map(np.abs, left + right))) | (room == np.inf)
    return map(int, np.flatnonzero(~np.broadcast_to(clear, len(grid))))
