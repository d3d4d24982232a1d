"""What exact trials of finite matrices saw, in words and as points for the second route."""

from collections.abc import Container
from contextlib import suppress
from dataclasses import replace
from typing import Any

from flint import acb, acb_mat, ctx, fmpq, fmpq_mat

from resolvent.derive.calculus.matrices.chains import is_symmetric, turned
from resolvent.derive.language import matrices as m
from resolvent.derive.language.claims import Link
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.model import Point
from resolvent.derive.proofs.conclusions import pinned as exactly
from resolvent.derive.proofs.finding import Checkpoint, Finding
from resolvent.derive.proofs.matrix_order import difference, is_asymmetric, quadratic_form
from resolvent.derive.proofs.matrix_shrinking import simplest
from resolvent.derive.proofs.matrix_trials import Counterexample, MatrixTrials
from resolvent.derive.proofs.matrix_values import BITS, Evaluation, Instance, Value, entries_of
from resolvent.derive.proofs.squares.words import tidied


def _shown(value: Value) -> str:
    if isinstance(value, fmpq_mat | acb_mat):
        return "[" + ", ".join(f"[{', '.join(map(_shown, row))}]" for row in value.tolist()) + "]"
    if isinstance(value, fmpq):
        return str(value)
    ball = acb(value)
    return str((ball.real if ball.imag.contains(0) else ball).str(30, radius=False))


def _checkpoint(instance: Instance, *sides: Value) -> Checkpoint:
    with ctx.workprec(BITS):
        values = tuple(acb(x) for side in sides for x in entries_of(side))
    return Checkpoint(instance.scalars, values, sizes=instance.sizes, matrices=instance.matrices)


def checkpoints_of(trials: MatrixTrials) -> tuple[Checkpoint, ...]:
    with ctx.workprec(BITS):
        return tuple(_checkpoint(x, *trials.sides(Evaluation(x))) for x in trials.held[:3])


def _along(found: Counterexample, taken: Container[str]) -> str:
    """The direction in which the semidefinite order fails."""
    if not found.direction:
        return ""
    v = next(name for k in range(999) if (name := "v" + "_" * k) not in taken)
    with ctx.workprec(BITS):
        left, right = (_shown(quadratic_form(side, found.direction)) for side in (found.lhs, found.rhs))
        is_skew = is_asymmetric(difference(found.lhs, found.rhs))
    return (
        f" Along {v} = {list(found.direction)}, the form {v}.T @ M @ {v} is {left} on the left and {right} "
        f"on the right.{' Nor is the difference of the sides symmetric.' * is_skew}"
    )


def refutation(found: Counterexample, pinned: Point) -> Finding:
    witness: dict[str, Any] = {name: exactly(x) for name, x in {**found.sizes, **found.scalars}.items()}
    where = ", ".join(f"{name} = {value}" for name, value in witness.items())
    witness |= {name: [list(map(str, row)) for row in x.tolist()] for name, x in found.matrices.items()}
    exact = all(isinstance(side, fmpq | fmpq_mat) for side in (found.lhs, found.rhs))
    return Finding(
        "refuted",
        f"It fails{' for explicit matrices' * bool(found.matrices)}{f' at {where}' * bool(where)}, "
        f"in {'exact rational' if exact else 'ball'} arithmetic.{_along(found, witness)}",
        counterexample=witness,
        sides=(_shown(found.lhs), _shown(found.rhs)),
        # The seed fixes the trials, so pinning more than the user did would change them.
        pins={name: exactly(value) for name, value in pinned.items()},
        checkpoints=(_checkpoint(found, found.lhs, found.rhs),),
    )


def suspicion(instance: Instance) -> Finding:
    values = {**instance.sizes, **instance.scalars}
    words = [f"{name} = {exactly(x)}" for name, x in values.items()]
    words += [f"{name} = {x.tolist()}" for name, x in instance.matrices.items()]
    return Finding(
        "undecided",
        f"By difference quotients it seems to fail at {', '.join(words)}, where the derivative exists but "
        "the chain rule does not give it. Leave such points out with `given`.",
    )


def hinted(seen: Finding, trials: MatrixTrials, pinned: Point) -> Finding:
    """The verdict of exact arithmetic where the scalar search saw a failure."""
    first, witness = trials.held[0], seen.checkpoints[0]
    with suppress(InputError), ctx.workprec(BITS):
        if found := trials.compare(replace(first, scalars={**first.scalars, **witness.point})):
            return refutation(simplest(trials, found), pinned)
    place = ", ".join(f"{name} = {value}" for name, value in (seen.counterexample or {}).items())
    return Finding("undecided", f"It seems to fail at {place}.")


def asymmetric(link: Link) -> Finding:
    def part(side: m.Matrix) -> m.Matrix:
        return side if is_symmetric(side) else tidied((side + turned(side)) / 2)

    return Finding(
        "undecided",
        "The difference of the sides is not symmetric, and the semidefinite order compares only matrices "
        f"whose difference is. For their quadratic forms, claim {link.rewritten(part)}.",
    )
