"""Stages that are needed only in a region. Elsewhere they get equations that cannot fail."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import sympy as sp

from resolvent.derive.kernel.pencil import Space
from resolvent.derive.kernel.stages import Assignment, BlockEquation, LinearSystem, Stage, System
from resolvent.derive.language.model import Equation


def confined(stages: Sequence[Stage], regions: Mapping[sp.Symbol, sp.Basic]) -> tuple[Stage, ...]:
    """`regions` has the condition under which a symbol is needed, if it is not needed everywhere."""
    flags: dict[sp.Basic, sp.Symbol] = {}
    result: list[Stage] = []
    for stage in stages:
        if (region := regions.get(stage.symbols[0], sp.true)) is sp.true:
            result.append(stage)
            continue
        if region not in flags:
            # An assignment decides a tie exactly, which the balls inside a solver could not.
            flags[region] = sp.Dummy(f"in_regime{len(flags) + 1}", nonnegative=True)
            result.append(Assignment(flags[region], sp.Piecewise((1, region), (0, True))))
        result.append(_confined(stage, flags[region] > sp.S.Half))
    return tuple(result)


def _confined(stage: Stage, region: sp.Basic) -> Stage:
    def there(value: sp.Expr, otherwise: sp.Expr | int = 1) -> sp.Expr:
        return sp.Piecewise((value, region), (otherwise, True))

    def matrix(rows: Sequence[Sequence[sp.Expr]]) -> tuple[tuple[sp.Expr, ...], ...]:
        return tuple(tuple(there(x, int(i == j)) for j, x in enumerate(row)) for i, row in enumerate(rows))

    def space(old: Space) -> Space:
        atoms = (replace(a, constant=sp.ImmutableMatrix(matrix(a.constant.tolist()))) for a in old.atoms)
        return replace(old, atoms=tuple(atoms))

    if isinstance(stage, Assignment):
        return replace(stage, value=there(stage.value))
    if isinstance(stage, LinearSystem):
        return replace(stage, matrix=matrix(stage.matrix), rhs=tuple(map(there, stage.rhs)))
    if isinstance(stage, BlockEquation):
        entries = tuple(replace(e, coefficient=there(e.coefficient, 0)) for e in stage.pencil.entries)
        spaces = tuple(map(space, stage.pencil.spaces))
        return replace(stage, pencil=replace(stage.pencil, spaces=spaces, entries=entries))
    assert isinstance(stage, System)
    # The unknowns of a limit are positive, real or complex, so 1 is in their domains.
    pairs = zip(stage.symbols, stage.equations, strict=True)
    equations = tuple(Equation(there(lhs, x), there(rhs)) for x, (lhs, rhs) in pairs)
    if path := stage.regulated:
        residuals = tuple(there(r, x - 1) for x, r in zip(stage.symbols, path.residuals, strict=True))
        path = replace(path, residuals=residuals, jacobian=matrix(path.jacobian))
        path = replace(path, far=tuple(map(there, path.far)), resolvent=there(path.resolvent))
    return replace(stage, equations=equations, jacobian=matrix(stage.jacobian), regulated=path)
