"""A Kernel with its formulas in their most stable forms, and how far float64 can be trusted with those."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import sympy as sp

from resolvent.derive.backends.numpy.elimination import eliminations, reduced_outputs
from resolvent.derive.backends.numpy.error_bounds import cramer
from resolvent.derive.backends.numpy.expressions import settled
from resolvent.derive.backends.stability.candidates import Candidate
from resolvent.derive.backends.stability.choice import Chooser, Form, cost
from resolvent.derive.backends.stability.cloud import Cloud, Points, is_within
from resolvent.derive.backends.stability.nodes import (
    either,
    rebuilt,
    restrictions,
    series,
    ungrouped,
    with_cases,
)
from resolvent.derive.backends.stability.quadratics import positive_root
from resolvent.derive.backends.stability.rounding import Rounding, UnmeasurableError, elementary, has_far_code
from resolvent.derive.backends.stability.trust import is_trusted
from resolvent.derive.kernel.stages import (
    Assignment,
    Kernel,
    LinearSystem,
    Stage,
    System,
    computing,
    formulas,
    has_links,
    is_costly,
)
from resolvent.derive.language.functions import log_cosh, sigmoid, softplus
from resolvent.derive.language.model import Parameter

MOST_OPERATIONS, MOST_PARAMETERS = 400, 8
# In roundings: half of what the accuracy rule allows, and the most that `Rounding.doubt` may be.
_MOST_EXCESS, _MOST_DOUBT = 450, 10_000
_MOST_WATCHED = 12


@dataclass(frozen=True)
class Stabilised:
    """`kernel` has the outputs of `written`. If it `is_accurate`, it has no system and needs no guard."""

    written: Kernel
    kernel: Kernel
    # The formulas that changed, by the symbol or the output that they compute.
    forms: dict[sp.Symbol | str, Form]
    # The symbols among those that take the place of a quadratic equation.
    roots: list[sp.Symbol]
    is_accurate: bool
    # Points of all magnitudes, and those at which the forms are least accurate.
    sample: Points
    hardest: Points
    cloud: Cloud

    @np.errstate(all="ignore")
    def worst_within(self, factor: float) -> Points:
        """Where the forms are least accurate, among points whose numbers are 0 or within this factor of 1."""
        outputs = [self.forms[x].formula if x in self.forms else f for x, f in self.written.outputs.items()]

        def measures(rounding: Rounding) -> list[Any]:
            counts = is_within([*rounding.columns.values()], factor)
            return [np.where(counts, rounding.excess(output), np.nan) for output in outputs]

        peaks = self.cloud.peaks(measures)
        return peaks[:, np.fmax.reduce(measures(self.cloud.at(peaks))) > _MOST_EXCESS / 10]

    @property
    def has_series(self) -> bool:
        return any(form.formula.has(series) for form in self.forms.values())


def _explicit(kernel: Kernel, solves: bool) -> Iterator[tuple[Stage, bool]]:
    """The stages, with assignments for all that has a closed form, and whether each belongs to a root."""
    taken = {
        *kernel.outputs,
        *kernel.names.values(),
        *(x.name for x in sp.Tuple(*formulas(kernel)).free_symbols),
    }
    for stage in kernel.stages:
        if isinstance(stage, LinearSystem):
            if len(stage.symbols) > 2:
                raise UnmeasurableError
            yield from ((step, False) for step in cramer(stage.symbols, stage.matrix, stage.rhs))
        elif isinstance(stage, System) and solves and (steps := positive_root(stage, taken)):
            yield from ((step, True) for step in steps)
        else:
            yield stage, False


def _in_numpy_functions(formula: sp.Basic) -> sp.Basic:
    node = rebuilt(formula, _in_numpy_functions)
    return elementary(node) if isinstance(node, sigmoid | softplus | log_cosh) else node


def _has_partial_tests(kernel: Kernel) -> bool:
    """Whether a comparison may have no value, which float64 would take for false."""
    return any(map(restrictions, sp.Tuple(*formulas(kernel)).atoms(sp.Rel)))


def _measures(outputs: Sequence[sp.Expr], sums: Sequence[sp.Expr], rounding: Rounding) -> list[Any]:
    """What must stay small, and then the cancellation in each sum, which leads to where it may not."""
    worst = [np.fmax.reduce([*map(rounding.excess, outputs)])]
    worst.append(np.fmax.reduce([rounding.doubt(f) + 0 * worst[0] for f in outputs]))
    return [*worst, *map(rounding.relative, sums)]


class _Rewriting:
    def __init__(self, kernel: Kernel, solves: bool) -> None:
        self.kernel, self.stages = kernel, [*_explicit(kernel, solves)]
        # An unknown that stays is taken as free, since an identity holds at the root as well.
        unknowns = [u for stage, _ in self.stages if isinstance(stage, System) for u in stage.unknowns]
        free = [*kernel.parameters, *(Parameter(unknown.symbol, unknown.domain) for unknown in unknowns)]
        if not 0 < len(free) <= MOST_PARAMETERS or any(
            p.domain.is_complex or p.domain.infinite_values for p in free
        ):
            raise UnmeasurableError
        self.is_explicit = not unknowns
        self.named = {stage.symbol: stage.value for stage, _ in self.stages if isinstance(stage, Assignment)}
        self.cloud = Cloud(free, self.named, kernel.outputs.values())
        self.forms: dict[sp.Symbol | str, Form] = {}
        self.outputs: dict[str, sp.Expr] = {}

    def choose(self) -> None:
        kernel, self.forms = self.kernel, {}
        points = self.cloud.points
        is_wild = self.cloud.at(points).is_wild(sp.Tuple(*self.named.values(), *kernel.outputs.values()))
        choose = Chooser(self.cloud.at(points[:, ~is_wild]), self.cloud.parameters)
        for stage, is_root in self.stages:
            if isinstance(stage, Assignment):
                form = choose(stage.value) if self.is_explicit else choose.cure(stage.value)
                self.named[stage.symbol] = form.formula
                if is_root or form.formula != stage.value:
                    self.forms[stage.symbol] = form
        starts = kernel.outputs.values() if self.is_explicit else reduced_outputs(kernel)
        others = eliminations(kernel) if self.is_explicit and kernel.stages else [[]] * len(starts)
        for name, start, equal in zip(kernel.outputs, starts, others, strict=True):
            eliminated = [Candidate(formula, "the model's equations") for formula in equal]
            form = choose(start, eliminated) if self.is_explicit else choose.cure(start)
            self.outputs[name] = form.formula
            self.forms |= {name: form} if form.formula != start else {}

    def simplify(self) -> None:
        """Drop a switch between two orders of one sum if the outputs are as good without it."""
        for symbol, value in [*self.named.items()]:
            if isinstance(value, either) and ungrouped(value.args[1]) == ungrouped(value.args[2]):
                for self.named[symbol] in (*value.args[1:], value):
                    if self.passes(self.cloud.points):
                        break
                self.forms[symbol] = self.forms[symbol]._replace(formula=self.named[symbol])

    def drop_costly(self) -> None:
        """A guard bounds the error of each step too, so under one a long form is no gain."""
        for name, start in self.kernel.outputs.items():
            form = self.outputs[name]
            if not self.kernel.stages and not form.has(series) and cost(form) > 3 * cost(start) + 20:
                self.outputs[name] = start
                del self.forms[name]

    def passes(self, points: Points) -> bool:
        excess, doubt = _measures([*self.outputs.values()], [], self.cloud.at(points))
        return not ((excess > _MOST_EXCESS) | (doubt > _MOST_DOUBT)).any()

    def cancelling(self, output: sp.Expr) -> list[sp.Add]:
        """The sums on the way to the output whose terms can have opposite signs."""
        used = computing(replace(self.kernel, stages=tuple(self.assignments())), {"": output})
        exact = sp.Tuple(*formulas(used)).replace(series, lambda margin, _, far: far)
        value = self.cloud.at(self.cloud.points).value
        sums = (x for x in sp.ordered(exact.atoms(sp.Add)) if x.free_symbols)
        return [x for x in sums if any((abs(value(term)) > abs(value(x)) * 1.01).any() for term in x.args)]

    def searched(self) -> tuple[bool, Points]:
        """Whether the search finds no point that breaks the rule, and the worst that it does find."""
        outputs = [*self.outputs.values()]
        by_output = [(output, self.cancelling(output)) for output in outputs]
        if not all(is_trusted(x, output, self.named) for output, sums in by_output for x in sums):
            return False, self.cloud.points[:, :0]
        sums = [*dict.fromkeys(x for _, found in by_output for x in found)]
        measures = partial(_measures, outputs, sums[:_MOST_WATCHED])
        peaks = self.cloud.points[:, :0]
        # The second search starts from what the first has found.
        for _ in range(2 if sums else 1):
            if not self.passes(self.cloud.points):
                return False, peaks
            self.cloud.extend(peaks := self.cloud.peaks(measures))
        return len(sums) <= _MOST_WATCHED and self.passes(peaks), peaks

    def assignments(self) -> Iterator[Stage]:
        for stage, _ in self.stages:
            yield replace(stage, value=self.named[stage.symbol]) if isinstance(stage, Assignment) else stage

    def result(self) -> Stabilised:
        sample = self.cloud.points
        self.choose()
        is_accurate, hardest = False, sample[:, :0]
        if self.is_explicit:
            self.simplify()
            is_accurate, hardest = self.searched()
            if not is_accurate and hardest.size:  # The choice was made without these points.
                self.choose()
                is_accurate, hardest = self.searched()
        if not is_accurate:
            self.drop_costly()
        spelled = _in_numpy_functions if is_accurate else lambda formula: formula
        is_accurate &= not _has_partial_tests(self.kernel)
        is_accurate &= all(has_far_code(spelled(f)) for f in self.named.values())
        is_accurate &= all(has_far_code(spelled(f), is_output=True) for f in self.outputs.values())

        def final(key: sp.Symbol | str, value: sp.Expr) -> sp.Expr:
            is_final = (is_accurate or key in self.forms) and not value.is_Atom
            return settled(with_cases(spelled(value) if is_accurate else value)) if is_final else value

        stages = [
            replace(s, value=final(s.symbol, s.value)) if isinstance(s, Assignment) else s
            for s in self.assignments()
        ]
        outputs = {name: final(name, value) for name, value in self.outputs.items()}
        kernel = replace(self.kernel, stages=tuple(stages), outputs=outputs)
        roots = [stage.symbols[0] for stage, is_root in self.stages if is_root]
        return Stabilised(self.kernel, kernel, self.forms, roots, is_accurate, sample, hardest, self.cloud)


def has_closed_form(kernel: Kernel) -> bool:
    return all(positive_root(system, ()) for system in kernel.systems)


def stabilised(kernel: Kernel, solves_quadratics: bool = True) -> Stabilised | None:
    """None for a kernel that is too large, or has means, complex numbers or special functions."""
    if has_links(kernel) or is_costly([kernel]) or sp.count_ops(formulas(kernel)) > MOST_OPERATIONS:
        return None
    try:
        with np.errstate(all="ignore"):
            return _Rewriting(kernel, solves_quadratics).result()
    except UnmeasurableError:
        return None
