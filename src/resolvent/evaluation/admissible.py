"""High precision at a point, after making sure that the statement has a meaning there."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import sympy as sp

from resolvent.derive.backends.balls.digits import PreciseValue, outputs_of, precise_outputs
from resolvent.derive.backends.balls.newton import Root
from resolvent.derive.backends.balls.stages import Evaluation
from resolvent.derive.calculus.conditions import is_explicit, statement, with_partials
from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.kernel.stages import Kernel, System, computing
from resolvent.derive.language.errors import InputError, PrecisionError, RootError, UndefinedError
from resolvent.derive.language.expectation import Expectation, outer_means
from resolvent.derive.language.model import Point
from resolvent.derive.language.points import describe
from resolvent.derive.language.printing import text
from resolvent.derive.language.validity import Condition
from resolvent.evaluation.second_route import Signer
from resolvent.evaluation.sources import Derived


class ShortcutError(InputError):
    """A term of lower order in the size was dropped, and it matters at this point."""


def checked_outputs(
    problem: Derived,
    point: Point,
    digits: int,
    only: str | None = None,
    signer: Signer | None = None,
    near: Mapping[System, Root] | None = None,
) -> dict[str, PreciseValue]:
    """The outputs, or an error that names the law that is invalid or the expectation that diverges.

    Of the last kernel's outputs, `only` one may be asked for. Roots in `near` are only refined.
    """
    *earlier, last = problem.kernels
    kernels = (*earlier, last if only is None else computing(last, {only: last.outputs[only]}))
    for index, kernel in enumerate(kernels):
        # Those on the parameters come first: where they fail there may be no root.
        for condition in sorted(kernel.conditions, key=lambda c: not is_explicit(c, kernel.parameters)):
            require(condition, kernels[: index + 1], point)
    evaluation = Evaluation(kernels, point)
    evaluation._picked.update(near or {})
    try:
        outputs = outputs_of(evaluation, digits)
    except (UndefinedError, RootError, PrecisionError):
        for derivation, kernel in zip(problem.derivations, kernels, strict=True):
            for node in dict.fromkeys(outer_means(statement(derivation.model))):
                _refuse_divergent(node, kernel, point)
        raise
    if signer:
        signer.check(point, {name: value.ball for name, value in outputs.items()}, evaluation.root())
    return outputs


def _where(kernel: Kernel, point: Point) -> str:
    return f"{kernel.origin}: " * bool(kernel.origin) + f"at {describe(point)}, " * bool(point)


def require(condition: Condition, kernels: tuple[Kernel, ...], point: Point) -> None:
    *earlier, kernel = kernels
    probe = computing(replace(kernel, conditions=()), {"a condition": condition.margin})
    try:
        *_, margin = precise_outputs([*earlier, probe], point, 3).values()
    except UndefinedError:
        if not condition.is_shortcut:
            raise
        margin = None
    if margin and margin.text.endswith("j") and condition.relation is not sp.Ne:
        raise InputError(f"{_where(kernel, point)}the parameters of a law must be real.")
    sign = 0 if not margin or margin.text == "0" else -1 if margin.text.startswith("-") else 1
    if not condition.relation(sign, 0):
        if condition.is_final:
            raise UndefinedError(f"{_where(kernel, point)}{condition.breach}. Choose another point.")
        if condition.is_shortcut:
            raise ShortcutError(f"{_where(kernel, point)}{condition.breach}. Scale them to one order.")
        is_solved = bool(probe.systems)
        advice = " at the root. Narrow the unknowns' domains" if is_solved else ". Choose another point"
        kind = UndefinedError if condition.relation is sp.Ne else InputError
        raise kind(f"{_where(kernel, point)}{condition.breach}{advice}.")


def _refuse_divergent(node: Expectation, kernel: Kernel, point: Point) -> None:
    """Raise if the expectation diverges, which the calculus can tell once its parameters are numbers."""
    values = {p.symbol: point[p.name] for p in kernel.parameters if p.name in point}
    if not node.free_symbols <= set(values) or any(values[s].is_infinite for s in node.free_symbols):
        return
    # SymPy refuses to order values that are not real, and then the first error stands.
    with suppress(TypeError):
        try:
            reduce_expectations(with_partials(node).xreplace(values))
        except UndefinedError as error:
            raise UndefinedError(f"{_where(kernel, point)}{text(node)} has no value. {error}") from None
