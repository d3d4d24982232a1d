"""Values for exact outputs: matrices, and the sizes that their shapes show."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy as sp

from resolvent.derive.language.covariances import CovarianceValue
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.matrices import Named
from resolvent.derive.language.matrix_kinds import Covariance, Deterministic
from resolvent.derive.language.model import Model
from resolvent.derive.runtime.matrices import _argument
from resolvent.reading import limits
from resolvent.reading.arrays import reals, same_indexes
from resolvent.reading.axes import Array
from resolvent.reading.covariances import read_covariance, spectrum_law
from resolvent.reading.names import canonical, located, shown, suggestion
from resolvent.reading.sweep import Sweep
from resolvent.reading.values import read_axis, read_values, refuse_file_name, typed_rows
from resolvent.reading.vectors import SETTINGS, path_of, read_file, refuse_settings


@dataclass(frozen=True)
class GivenMatrix:
    """`data` has two axes, and each float stands for its shortest decimal. Typed `entries` are exact."""

    data: Array
    entries: sp.ImmutableMatrix | None = None
    is_from_file: bool = False


@dataclass(frozen=True)
class Given:
    """The model has a parameter for each size. The sweep lacks those that have no value."""

    model: Model
    sweep: Sweep
    matrices: Mapping[str, GivenMatrix]
    # The values of all but the matrices as they were given, and the sizes that were read from shapes.
    values: Mapping[str, object]


def _typed(matrix: Named, text: str, model: Model) -> sp.ImmutableMatrix:
    refuse_file_name(matrix.name, text)
    if spectrum_law(text, model) is not None:
        raise InputError("an exact output needs a matrix, and a law gives only a limit. Give its entries.")
    rows = [[row.exact(k) for k in range(len(row))] for row in typed_rows(text)]
    if len({len(row) for row in rows}) > 1:
        raise InputError("its rows differ in length.")
    entries = sp.ImmutableMatrix(rows)
    if not all(x.is_real for x in entries):
        raise InputError("its entries must be real and finite.")
    is_list = not re.match(r"\s*\[\s*\[", text)
    if is_list and isinstance(matrix, Covariance):
        return sp.ImmutableMatrix(sp.diag(*entries))
    if is_list and 1 not in matrix.shape and len(entries) > 1:
        raise InputError("write a matrix by its rows, as in [[2, 1], [0, 3]].")
    return entries.T if is_list and matrix.shape[1] == 1 else entries


def _read(matrix: Named, value: object, settings: Mapping[str, object], model: Model) -> GivenMatrix:
    refuse_settings(matrix.name, value, settings)
    if isinstance(matrix, Deterministic):
        raise InputError("its entries are declared in [matrices], so it takes no value.")
    if isinstance(value, sp.MatrixBase):
        value = str(value.tolist())
    if isinstance(value, str) and not value.startswith("@"):
        entries = _typed(matrix, value, model)
        return GivenMatrix(reals(entries.tolist()), entries)
    if isinstance(matrix, Covariance):
        data: Any = read_covariance(CovarianceValue(matrix.name, ""), value, settings).data
        if len(data) > limits.DENSE_ORDER:
            raise InputError(f"it has the order {len(data):,}; the limit here is {limits.DENSE_ORDER:,}.")
        return GivenMatrix(data if data.ndim == 2 else np.diag(data))
    if not (found := path_of(value)):
        return GivenMatrix(reals(value))
    return GivenMatrix(read_file(*found, settings, is_table=1 not in matrix.shape), is_from_file=True)


def _checked(matrix: Named, given: GivenMatrix, sizes: dict[str, Any]) -> GivenMatrix:
    try:
        data = _argument(matrix.name, given.data, matrix.label, tuple(map(str, matrix.shape)), sizes)
    except ValueError as error:
        raise InputError(str(error)) from None
    if matrix.is_symmetric and given.entries is not None and given.entries != given.entries.T:
        raise InputError(f"{matrix.name} is not symmetric as it was typed.")
    return replace(given, data=np.reshape(data, [sizes[str(side)][0] for side in matrix.shape]))


def _sizes(declared: list[Named], seen: Mapping[str, Any], values: Mapping[str, object]) -> dict[str, int]:
    """The sizes that the shapes give. Those that are also among the `values` must agree."""
    sides = sorted({side for x in declared for side in x.shape if side.free_symbols}, key=sp.count_ops)
    known: dict[sp.Symbol, sp.Expr] = {}
    for size in sp.Tuple(*sides).free_symbols:
        if size.name in values:
            with located(size.name):
                axis = read_axis(values[size.name])
                if len(axis) > 1:
                    raise InputError("it is a side of a matrix that has a value, so it cannot be swept.")
            known[size] = axis.exact(0)
    for side in sides:
        count, source = seen[str(side)]
        if len((rest := side.xreplace(known)).free_symbols) == 1:
            (size,) = rest.free_symbols
            if not (roots := [sp.S(count)] if rest.is_Symbol else sp.solve(rest - count)):
                raise InputError(f"{source}, but {side} cannot be {count}.")
            known[size] = roots[0]
        elif rest.is_number and rest != count:
            others = (
                f"{x} is given as {known[x]}" if x.name in values else f"{x} = {known[x]}"
                for x in sp.ordered(side.free_symbols)
            )
            raise InputError(f"{source}, so {side} = {count}. But {' and '.join(others)}.")
    return {size.name: int(count) for size, count in known.items() if size.name not in values}


def read_given(model: Model, values: Mapping[str, object]) -> Given:
    model, declared = model.with_sizes(), model.declared
    names = {canonical(name): name for name in declared}
    values = {names.get(canonical(str(key)), key): value for key, value in values.items()}
    own = {key: x for key, x in values.items() if key in declared or str(key).rpartition(".")[0] in declared}
    rest = {canonical(str(key)): value for key, value in values.items() if key not in own}
    matrices, seen, identities = {}, dict[str, Any](), []
    with located(model.origin):
        others = [p.name for p in model.parameters] + [*model.functions, *model.vectors, *model.covariances]
        for key in (x for x in rest if x.partition(".")[0] not in map(canonical, others)):
            if key in SETTINGS and own:
                raise InputError(
                    f"{key} is a setting of one matrix's file. Write {next(iter(own))}.{key}=..."
                )
            if key not in (*model.outputs, *model.definitions):
                listing = f"Values can be given to {', '.join([*declared, *others])}."
                raise InputError(f"unknown parameter {shown(key)}. {suggestion(key, declared, listing)}")
        for name, matrix in declared.items():
            settings = {key.rpartition(".")[2]: x for key, x in own.items() if key.startswith(f"{name}.")}
            with located(name):
                if name not in own:
                    refuse_settings(name, None, settings)
                    continue
                if isinstance(own[name], str) and str(own[name]).strip() == "I":
                    identities.append(matrix)
                    continue
                found = _read(matrix, own[name], settings, model)
            matrices[name] = _checked(matrix, found, seen)
        for size in {side for name in matrices for side in declared[name].shape if side != 1}:
            same_indexes({name: own[name] for name in matrices if declared[name].shape[0] == size})
        rest |= _sizes([declared[name] for name in matrices], seen, rest)
    sweep = read_values(model, rest, complete=False)
    for matrix in identities:
        point = {x: sweep.point(0).get(x.name) for x in sp.Tuple(*matrix.shape).free_symbols}
        if None in point.values() or {x.name for x in point} & {*sweep.swept, *sweep.formulas}:
            raise InputError(f"{matrix.name}=I needs one value for {', '.join(sorted(map(str, point)))}.")
        shape = [int(side.xreplace(point)) for side in matrix.shape]
        if shape[0] != shape[1] or shape[0] > limits.DENSE_ORDER:
            raise InputError(
                f"{matrix.name}=I needs a square matrix, of order at most {limits.DENSE_ORDER:,}."
            )
        matrices[matrix.name] = GivenMatrix(np.eye(shape[0]))
    return Given(model, sweep, matrices, rest)
