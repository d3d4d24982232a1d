"""The value of a covariance: a file, an array, a list of eigenvalues, or their law."""

import re
from collections.abc import Mapping

import numpy as np

from resolvent.derive.language import records
from resolvent.derive.language.covariances import CovarianceValue, support_conditions
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.laws import Law
from resolvent.derive.language.model import Model
from resolvent.derive.language.operators import Operator
from resolvent.derive.runtime.covariances import _covariance, _covariances
from resolvent.reading import limits
from resolvent.reading.arrays import reals, same_indexes
from resolvent.reading.expressions import CONSTANTS, law_reader
from resolvent.reading.laws import named_law
from resolvent.reading.objects import tree_of
from resolvent.reading.scope import Scope
from resolvent.reading.vectors import path_of, read_file, refuse_settings


def read_covariance(
    declared: CovarianceValue, value: object, settings: Mapping[str, object]
) -> CovarianceValue:
    """`value` is `@FILE`, `@FILE#COLUMN`, a path or an array. `settings` are those of the file's reader."""
    refuse_settings(declared.name, value, settings)
    data = read_file(*found, settings, is_square_too=True) if (found := path_of(value)) else reals(value)
    if data.ndim == 2 and min(data.shape) > limits.DENSE_ORDER:
        raise InputError(
            f"it has the order {len(data):,}; the limit for a matrix is {limits.DENSE_ORDER:,}. "
            "Give its eigenvalues."
        )
    if max(data.shape, default=1) > limits.GRID_POINTS:
        raise InputError(f"it has {data.size:,} eigenvalues; the limit is {limits.GRID_POINTS:,}.")
    try:
        checked = _covariance("it", data)
    except ValueError as error:
        raise InputError(str(error)) from None
    return declared.holding(checked.eigenvalues if checked.basis is None else data)


def spectrum_law(text: str, model: Model) -> Law | None:
    """The law that the text names, which may be one of the file's. None if the text is numbers."""
    if not (match := re.match(r"\s*([^\W\d]\w*)\s*(\(|$)", text)):
        return None
    if match[1] in model.laws and not match[2]:
        law = model.laws[match[1]]
    else:
        symbols = {parameter.name: parameter.symbol for parameter in model.parameters}
        if match[1] in symbols:
            raise InputError(f"a multiple of I that follows {match[1]} is written discrete([{match[1]}]).")
        if match[1] in ("I", *CONSTANTS, *records.BY_NAME):
            return None
        law = named_law(tree_of(text), 1, law_reader(Scope(symbols, declared=frozenset(symbols))))
    if not law.free_symbols <= {parameter.symbol for parameter in model.parameters} or law.has(Operator):
        raise InputError("a law of eigenvalues may hold only numbers and parameters. Give a vector as it is.")
    support_conditions(law)
    return law


def require_one_order(values: Mapping[str, CovarianceValue], given: Mapping[str, object]) -> None:
    """Those of one size must have one order, and the same labels if they come from pandas."""
    for size in dict.fromkeys(value.size for value in values.values()):
        orders = {name: x.order for name, x in values.items() if x.size == size and x.order}
        try:
            _covariances({name: np.zeros(order) for name, order in orders.items()})
        except ValueError as error:
            raise InputError(str(error)) from None
        same_indexes({name: given[name] for name in orders})
