"""What `derive` needs of a model with exact outputs: the steps, a module or an ordinary model, and checks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from types import ModuleType

import numpy as np
import sympy as sp

from resolvent.checks.check import Check
from resolvent.checks.exact import MOST_ENTRIES, Instance, Stated, check_exact
from resolvent.derive.backends.matrices.module import Function, function_of, module_text
from resolvent.derive.calculus.matrices.abbreviations import MatrixNames
from resolvent.derive.calculus.presentation import readable
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.matrix_kinds import Arbitrary, Deterministic
from resolvent.derive.language.matrix_operators import free_matrices
from resolvent.derive.language.model import Model, Parameter
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.language.time_limit import time_limit
from resolvent.evaluation.exact.checking import checks_of, closed_value
from resolvent.evaluation.exact.closing import (
    Case,
    Closed,
    as_scalar,
    bound,
    closed_outputs,
    scalar_model,
)
from resolvent.reading.given_matrices import Given, read_given

# Of each check: the instances, and the work of sampling at one.
INSTANCES, WORK = 3, 0.3


def _called(function: Function, instance: Instance) -> object:
    return function(instance.point, instance.matrices)


def _in_some(cases: Sequence[Case]) -> sp.Basic:
    """That the sizes, which are whole, lie in one of the cases. A domain takes a relation, and no `or`."""
    margins = [
        sp.Min(*(c.gts - c.lts + int(c.rel_op in ("<=", ">=")) for c in case.on_sizes)) for case in cases
    ]
    if len(margins) == 2 and (middle := sp.Add(*margins) / 2).is_number:
        return sp.Abs(margins[0] - middle) > -middle
    return sp.Max(*margins) > 0


@dataclass(frozen=True)
class Exact:
    given: Given
    # With the values of its functions.
    model: Model
    closed: Mapping[str, Closed]

    def _derivation(self) -> list[Step]:
        """Each step once, with the earlier outputs under their names on the left of its equations."""
        steps, names = dict[Step, Step](), dict[sp.Basic, sp.Basic]()
        for name, closed in self.closed.items():
            for step in closed.steps:
                shown = (
                    equal(x.lhs.xreplace(names), x.rhs) if isinstance(x, sp.Eq) else x for x in step.formulas
                )
                steps.setdefault(step, Step(step.reason, tuple(shown)))
            if not isinstance(stated := closed.stated, m.Named | sp.Symbol):
                names[stated] = (
                    Arbitrary(name, *stated.shape) if isinstance(stated, m.Matrix) else sp.Symbol(name)
                )
        return [*steps.values()]

    def _named(self, step: Step) -> Step:
        """With the author's names for matrices, which an ordinary model no longer has."""
        return Step(step.reason, tuple(map(MatrixNames(self.model.matrices), step.formulas)))

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        outputs = Step("The outputs.", tuple(equal(*pair) for pair in self.outputs.items()))
        return readable([*self._derivation(), outputs], self.model)

    @property
    def is_scalar(self) -> bool:
        return all(closed.is_scalar for closed in self.closed.values())

    @property
    def outputs(self) -> dict[str, sp.Basic]:
        closed = self.closed
        return {x: as_scalar(closed[x]) if x in closed else f for x, f in self.model.outputs.items()}

    def ordinary(self) -> Model:
        """If every output `is_scalar`. A module then refuses the sizes at which a mean does not exist."""
        conditions = dict.fromkeys(x for y in self.closed.values() if not y.cases[1:] for x in y.conditions)
        conditions |= dict.fromkeys(_in_some(y.cases) for y in self.closed.values() if y.cases[1:])
        cases = (case for y in self.closed.values() for case in y.cases)
        conditions |= dict.fromkeys(x for case in cases for x in case.conditions if x not in case.on_sizes)
        conditions.pop(sp.true, None)
        outputs, parameters = self.outputs, list[Parameter]()
        own = (x for p in self.model.parameters for x in (*p.conditions, p.default) if x is not None)
        used = sp.Tuple(*outputs.values(), *conditions, *self.model.determining).free_symbols
        used |= {y for x in own if len(x.free_symbols) > 1 or not x.is_Relational for y in x.free_symbols}
        for p in self.model.parameters:
            if p.symbol in used or p.name in self.given.values or not isinstance(p.symbol, m.Size):
                known = {p.symbol, *(x.symbol for x in parameters)}
                due = [x for x in conditions if p.symbol in x.free_symbols and x.free_symbols <= known]
                parameters.append(replace(p, given=(*p.given, *(x for x in due if x not in p.given))))
        return replace(
            scalar_model(self.model, outputs, parameters),
            preamble=tuple(map(self._named, self._derivation())),
        )

    def module(self, backend: str) -> str:
        model, first = self.model, next(name for name, x in self.closed.items() if not x.is_scalar)
        if backend != "numpy":
            raise InputError(
                f"{model.origin}: --backend {backend} cannot take {first}, which is a function of matrices. "
                "Leave that option out."
            )
        for name, formula in model.outputs.items():
            if name in self.closed and self.closed[name].cases[1:]:
                raise InputError(
                    f"{model.origin}, [outputs] {name}: its mean has one form for each of "
                    f"{self.closed[name].where}. Declare the sizes in [parameters], with a given that "
                    "picks one."
                )
            if formula.free_symbols & {*model.determined, *model.sizes}:
                raise InputError(
                    f"{model.origin}: one module cannot hold {first}, a function of matrices, and {name}, "
                    "which is a limit or holds an unknown. Derive them from two files; eval takes both."
                )
        conditions = {x: self.closed[x].conditions if x in self.closed else () for x in model.outputs}
        remarks = dict.fromkeys(
            x for closed in self.closed.values() for x in (*closed.conventions, *closed.caveats)
        )
        return module_text(model, self.outputs, conditions, [*remarks])

    def _pinned(self, closed: Closed) -> Instance | None:
        """The values that were given, if they are complete and small enough for differences."""
        point, matrices = self.given.sweep.point(0), {n: x.data for n, x in self.given.matrices.items()}
        needed = {x.name for x in free_matrices(closed.stated) if not isinstance(x, Deterministic)}
        needed |= {x.name for x in closed.stated.free_symbols}
        is_small = sum(map(np.size, matrices.values())) <= MOST_ENTRIES
        return Instance(point, matrices) if needed <= {*point, *matrices} and is_small else None

    def checks(self, module: ModuleType | None, seed: int, timeout: float) -> Iterator[Check]:
        """Of the functions of the module. With none, of the closed forms."""
        model = self.model
        plain = {x: Closed(x, f, (Case(f, ()),), ()) for x, f in model.outputs.items()} if module else {}
        for name, closed in {**plain, **self.closed}.items():
            if not (module or closed.stated.has(m.Matrix)):
                continue
            values = partial(closed_value, model, closed)
            if module:
                values = partial(_called, function_of(module, model, name))
            point = self.given.sweep.point(0)
            with time_limit(timeout, f"Checking {name}"):
                found = list(checks_of(model, closed, values, point, INSTANCES, seed, WORK))
                if self.given.values and (instance := self._pinned(closed)) and found[0].points:
                    pinned = check_exact(Stated(model, name), values, iter([instance]), 1, seed, WORK)
                    found += [replace(pinned, name=f"{pinned.name}, at the given values")] * bool(
                        pinned.points
                    )
            yield from found


def exact_problem(model: Model, values: Mapping[str, object], timeout: float) -> Exact:
    given = read_given(model, values)
    model = bound(given)
    closed = closed_outputs(model, given, timeout)
    for name in (name for name, x in closed.items() if x.is_sampled):
        cause = closed[name].obstacle.rstrip(".") or "no closed form was found for its mean"
        raise InputError(
            f"{model.origin}, [outputs] {name}: derive writes no module that samples, and {cause}. "
            "eval samples it at given sizes."
        )
    return Exact(given, model, closed)
