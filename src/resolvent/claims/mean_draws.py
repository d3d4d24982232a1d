"""Draws of both sides of a claim that holds means, at one point, repeated until a failure is beyond doubt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from resolvent.checks.simulation import five_digits
from resolvent.claims.effort import Effort
from resolvent.derive.language import work
from resolvent.derive.language.errors import ResolventError
from resolvent.derive.proofs.finding import Checkpoint
from resolvent.numerics.ensembles import Array
from resolvent.numerics.errors import ConvergenceError, NoValueError, UnsupportedError
from resolvent.numerics.monte_carlo import standard_errors_allowed
from resolvent.numerics.statements.averages import Estimate, estimates
from resolvent.numerics.statements.evaluation import Statement
from resolvent.numerics.statements.heavy_tails import Tail
from resolvent.numerics.statements.matrices import Setting
from resolvent.numerics.statements.nodes import Node

# The work of each independent run at a point.
RUNS = (0.15, 0.6, 0.6)
# In margins: a distance that is worth another run, and one that puts a second failure beyond doubt.
SUSPECT, FAR = 0.7, 1.5
# What float64 and the quadratures of scalars may lose, as a share of the sides.
ROUNDING = 1e-9
UNSAMPLED = (UnsupportedError, NoValueError, ConvergenceError, ResolventError)


def margin(found: Estimate) -> Array:
    """What noise may explain, in each entry."""
    return np.asarray(standard_errors_allowed(found.value.size) * found.error + 1e-100)


def excess(gap: Estimate, operator: str) -> float:
    """By how many margins lhs - rhs is on the wrong side of 0. Below -1 the comparison clearly holds."""
    noise = margin(gap)
    if operator in ("=", "==", "!="):
        return float((np.abs(gap.value) / noise).max()) * (-1 if operator == "!=" else 1)
    wrong = np.atleast_2d(gap.value) * (1 if operator[0] == "<" else -1)
    if (np.abs(wrong - wrong.real.T) > noise + noise.T).any():
        raise NoValueError("the sides differ by what is not real and symmetric, so they have no order")
    return float(np.linalg.eigvalsh((wrong + wrong.T).real / 2)[-1] / np.linalg.norm(noise))


def with_error(value: Array, error: Array) -> str:
    """A number or the rows of a matrix, each entry with its standard error unless that is only rounding."""
    if np.size(value) > 1:
        rows = (", ".join(map(with_error, *pair)) for pair in zip(value, error, strict=True))
        return f"[{', '.join(f'[{row}]' for row in rows)}]"
    number, noise = np.asarray(value).item(), float(np.max(error))
    is_exact = noise <= 100 * ROUNDING * max(abs(number), 1)
    return five_digits(number) + ("" if is_exact else f" ± {float(f'{noise:.2g}'):g}")


def entry(shape: Sequence[int], k: int) -> str:
    return f"entry ({k // shape[1] + 1}, {k % shape[1] + 1}) of " if np.prod(shape) > 1 else ""


@dataclass(frozen=True)
class Run:
    """The sides and their difference, in one shape and from the same draws."""

    lhs: Estimate
    rhs: Estimate
    gap: Estimate

    @property
    def size(self) -> float:
        return float(max(np.abs(side.value).max() for side in (self.lhs, self.rhs)))

    @property
    def error(self) -> float:
        return float(max(side.error.max() for side in (self.lhs, self.rhs)))


@dataclass(frozen=True)
class Sampler:
    """The sides and the conditions as the second route holds them. Its methods raise one of UNSAMPLED."""

    statement: Statement
    lhs: Node
    rhs: Node
    given: Sequence[Node]
    effort: Effort
    # If the means are shown to exist at the point, the length of an interval that holds their draws.
    span: float | None = None

    def run(self, at: Checkpoint, index: int) -> Run:
        """It has no value unless the conditions on matrices are clearly met."""
        tests = [node for node in self.given if "matrix" in node.heads]
        formulas = [self.lhs, self.rhs, self.lhs - self.rhs, *(x.parts[0] - x.parts[1] for x in tests)]
        # Here a size is one more scalar, but for having no derivative.
        point = {**at.point, **at.root, **at.sizes}
        setting = Setting(self.statement, point, (), Node("add", None, tuple(formulas)))
        setting.setters = at.sizes
        given = {name: np.array(matrix.tolist(), float) for name, matrix in at.matrices.items()}
        seed, budget = len(RUNS) * self.effort.seed + index, RUNS[index] * self.effort.scale
        lhs, rhs, gap, *conditions = estimates(setting, formulas, {}, given, seed, budget, span=self.span)
        work.spend(gap.work)
        for test, found in zip(tests, conditions, strict=True):
            may_be_level = test.data in ("==", "<=", ">=") and margin(found).max() < ROUNDING
            if not excess(found, test.data) < (1 if may_be_level else -1):
                raise NoValueError("the conditions are not clearly met")
        rounding = ROUNDING * Run(lhs, rhs, gap).size

        def shaped(side: Estimate) -> Estimate:
            """Beside a matrix, a number is that multiple of I."""
            one = np.eye(*gap.value.shape) if gap.value.ndim > side.value.ndim else np.ones(gap.value.shape)
            return replace(side, value=one * side.value, error=np.where(one, side.error, 0) + rounding)

        return Run(*map(shaped, (lhs, rhs, gap)))

    def settled(
        self, at: Checkpoint, distance: Callable[[Run], float], needs_more: Callable[[Run], bool]
    ) -> tuple[Run, bool]:
        """The last run, and whether it and the one before lie so many margins off as to leave no doubt."""
        run = self.run(at, 0)
        for index in range(1, len(RUNS)):
            if not run.gap.has_error or self.effort.left < RUNS[index] * self.effort.scale:
                break
            before = distance(run)
            if before <= 1 and (index > 1 or not (before > SUSPECT or needs_more(run))):
                break
            run = self.run(at, index)
            if before > 1:
                return run, distance(run) > FAR and run.gap.tail == Tail.LIGHT
        return run, False
