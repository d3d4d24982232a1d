"""A closed form against its statement, before `eval` shows it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from weakref import WeakSet

import sympy as sp

from resolvent.checks.check import DERIVATION, Check
from resolvent.checks.exact import Instance, Stated, check_exact, instances
from resolvent.derive.language.errors import PrecisionError
from resolvent.derive.language.model import Model, Parameter, Point
from resolvent.derive.language.operators import BigO, Limit, Substitution
from resolvent.derive.language.printing import text
from resolvent.evaluation.exact.closing import Closed
from resolvent.evaluation.exact.numbers import Numbers
from resolvent.evaluation.second_route import DisagreementError
from resolvent.numerics.errors import UnsupportedError
from resolvent.reading.given_matrices import GivenMatrix

# The work of sampling, for all the outputs together.
WORK = 0.5
# The closed forms that have passed, so that a later call on one is quick.
_passed: WeakSet[Closed] = WeakSet()


def _freed(model: Model) -> Model:
    """With the unknowns as parameters, since a closed form holds at any value of them."""
    free = (Parameter(unknown.symbol, unknown.domain) for unknown in model.unknowns)
    bare = replace(model, unknowns=(), equations=(), potential=None, given=(), select="")
    return replace(bare, parameters=(*model.parameters, *free))


def closed_value(model: Model, closed: Closed, instance: Instance) -> object:
    if (
        closed.formulas.has(Limit, BigO, Substitution)
        or closed.formulas.free_symbols & _freed(model).determined
    ):
        raise PrecisionError("it holds a limit, a subs, a state or an optimum")
    numbers = Numbers(model, {name: GivenMatrix(x) for name, x in instance.matrices.items()})
    return numbers.floats(closed.case_at(instance.point).formula, instance.point)


def checks_of(
    model: Model,
    closed: Closed,
    values: Callable[[Instance], object],
    pinned: Point,
    count: int,
    seed: int,
    budget: float,
) -> Iterator[Check]:
    """One for each case."""
    try:
        stated = Stated(_freed(model), closed.name)
    except UnsupportedError as error:
        yield Check(f"{closed.name} as written", False, DERIVATION, f"Nothing was compared: {error}.")
        return
    for case in closed.cases:
        tried = instances(stated, case.conditions, pinned, seed)
        check = check_exact(stated, values, tried, count, seed, budget)
        where = f", for {' and '.join(map(text, case.conditions))}" * bool(closed.cases[1:])
        yield replace(check, name=check.name + where)


def signed(model: Model, outputs: Mapping[str, Closed], seed: int) -> dict[str, str]:
    """The outputs that the second route could not look at, and why. Raises if it disagrees."""
    changed = [x for x in outputs.values() if not x.is_sampled and x.formulas != sp.Tuple(x.stated)]
    budget, unsigned = WORK / max(1, sum(len(x.cases) for x in changed)), {}
    for closed in (x for x in changed if x not in _passed):
        for check in checks_of(model, closed, partial(closed_value, model, closed), {}, 1, seed, budget):
            if check.failures:
                raise DisagreementError(
                    f"{model.origin}, [outputs] {closed.name}: two routes disagree, so the answer is "
                    f"withheld. {check.detail}"
                )
            if not check.passed:
                unsigned[closed.name] = check.detail.removeprefix("Nothing was compared: ").rstrip(".")
        if closed.name not in unsigned:
            _passed.add(closed)
    return unsigned
