"""The equations of one inverse in as few unknowns as can be had without gaining or losing a root."""

from dataclasses import dataclass, field, replace

from resolvent.derive.calculus.matrices.equivalents.fixed_point import FixedPoint
from resolvent.derive.calculus.matrices.equivalents.scalars import (
    UNIT,
    Polynomial,
    Ratio,
    Scalars,
    factorised,
    single,
    solution,
    variables,
)


@dataclass(frozen=True)
class Reduced:
    unknowns: tuple[int, ...]
    # What is 0 at the root, under the variable whose equation it was.
    relations: dict[int, Polynomial]
    # The other variables, in the unknowns.
    values: dict[int, Ratio] = field(default_factory=dict)
    # In order, those that were replaced by their own formulas.
    substituted: tuple[int, ...] = ()
    # There is a root only where these are positive. They hold no unknown.
    margins: tuple[Ratio, ...] = ()

    @property
    def is_nested(self) -> bool:
        return len(self.substituted) == len(self.values)

    def without(self, variable: int, source: int, value: Ratio, scalars: Scalars, is_own: bool) -> "Reduced":
        change = {variable: value}
        relations = {k: Ratio(r).substituted(change).top for k, r in self.relations.items() if k != source}
        return Reduced(
            tuple(v for v in self.unknowns if v != variable),
            {k: scalars.core(relation) for k, relation in relations.items()},
            {v: x.substituted(change) for v, x in self.values.items()} | change,
            (*self.substituted, variable) if is_own else self.substituted,
        )


def _start(point: FixedPoint, scalars: Scalars) -> tuple[Reduced, list[int]]:
    """All the equations, and the variables that may go. The trace of the inverse itself goes last."""
    own = point.map.graph.own

    def preference(variable: int) -> tuple[bool, bool, int]:
        row, column = point.places[variable][1]
        return row == column and row in own, row == column, -variable

    for variable, formula in point.formulas.items():
        scalars.never_zero(formula.bottom)
        if scalars.is_nonzero(formula.top):
            scalars.never_zero(single(variable).top)
    relations = {v: scalars.core((single(v) - formula).top) for v, formula in point.formulas.items()}
    loose = sorted((v for v in point.places if v not in point.pinned), key=preference)
    return Reduced(tuple(point.formulas), relations), loose


def by_substitution(point: FixedPoint, scalars: Scalars) -> Reduced:
    """Without the variables whose formulas do not hold themselves."""
    reduced, loose = _start(point, scalars)
    for variable in loose:
        if variable not in (value := point.formulas[variable].substituted(reduced.values)).variables:
            reduced = reduced.without(variable, variable, value, scalars, True)
    return reduced


def in_a_network(point: FixedPoint, scalars: Scalars, moving: set[int]) -> Reduced:
    """Without those that some equation gives as plainly positive, and with linear equations solved.

    `moving` are the traces that hold an unknown.
    """
    start, loose = _start(point, scalars)

    def eliminated(reduced: Reduced, is_careful: bool) -> Reduced:
        for variable in (v for v in loose if v in reduced.unknowns):
            own = point.formulas[variable].substituted(reduced.values)
            is_explicit = variable in reduced.relations and variable not in own.variables
            options = [(variable, own)] * is_explicit
            for source, relation in reduced.relations.items():
                if (found := solution(relation, variable)) and (scalars.sign(found) > 0 or not is_careful):
                    options.append((source, found))
            if options:
                source, value = min(options, key=lambda pair: len(moving.intersection(pair[1].variables)))
                return eliminated(reduced.without(variable, source, value, scalars, value is own), is_careful)
        return reduced

    careful = eliminated(start, True)
    bold = _with_given_traces(eliminated(careful, False), moving)
    margins = [_margin(value, scalars, {*bold.unknowns, *moving}) for value in bold.values.values()]
    if None in margins or any(relation.is_constant() for relation in bold.relations.values()):
        return careful
    return replace(bold, margins=tuple({x: 0 for x in margins if x is not None and x != Ratio(1)}))


def _with_given_traces(reduced: Reduced, moving: set[int]) -> Reduced:
    """An equation such as tr(Σ·(Σ + κ)⁻¹)/n = 1 gives its trace a value, which the other variables take."""
    values = reduced.values
    for relation in reduced.relations.values():
        own = [v for v in variables(relation) if v in moving or v in reduced.unknowns]
        if len(own) == 1 and own[0] in moving and (found := solution(relation, own[0])):
            values = {v: x.substituted({own[0]: found}) for v, x in values.items()}
    return replace(reduced, values=values)


def _margin(value: Ratio, scalars: Scalars, moving: set[int]) -> Ratio | None:
    """What has the sign of the value and none of the moving variables, if there is such a thing."""
    number, factors = factorised(value.top * value.bottom)
    margin = UNIT * (1 if number > 0 else -1)
    for factor, power in factors:
        if side := scalars.side(factor):
            margin *= side**power
        elif moving.isdisjoint(variables(factor)):
            margin *= factor ** (2 - power % 2)
        else:
            return None
    return Ratio(margin)
