"""The stages of a chain of kernels, run in balls at one point."""

import decimal
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import partial

import sympy as sp
from flint import acb, acb_mat, ctx

from resolvent.derive.backends.balls.branch import Choice, Place, SeveralRootsError, choose
from resolvent.derive.backends.balls.inner import solved_operation
from resolvent.derive.backends.balls.newton import Root, finite
from resolvent.derive.backends.balls.problem import Problem
from resolvent.derive.backends.balls.program import EXTERNAL
from resolvent.derive.backends.balls.recursion import last_states
from resolvent.derive.backends.balls.values import Values
from resolvent.derive.kernel.stages import (
    Assignment,
    BlockEquation,
    Kernel,
    LinearSystem,
    Recursion,
    Stage,
    System,
)
from resolvent.derive.language import arithmetic
from resolvent.derive.language.calls import Solved
from resolvent.derive.language.errors import InputError, PrecisionError, UndefinedError
from resolvent.derive.language.model import Point
from resolvent.derive.language.rigour import approximation, rigour

# The inputs of a system are recomputed with this many times the bits when cancellation has eaten them.
INPUT_BOOSTS = (1, 2, 4, 16)


def written(value: sp.Expr) -> str:
    """An exact value as a user would type it."""
    if value.is_Rational:
        with decimal.localcontext(prec=60) as context:
            number = (decimal.Decimal(value.p) / value.q).normalize()
        if context.flags[decimal.Inexact] and max(abs(value.p), value.q) < 10**60:
            return str(value)
        return f"{number:f}" if -5 < number.adjusted() < 6 else f"{number:e}"
    real, imag = value.as_real_imag()
    if real.is_Rational and imag.is_Rational:
        return f"{written(real)}{'+' if imag > 0 else ''}{written(imag)}j"
    return str(value).replace("oo", "inf")


@dataclass
class _Progress:
    values: Values
    # Whether the parameters and every stage so far came out as proved enclosures.
    certified: bool
    done: int = 0


class Evaluation:
    """Kernels at a point, at any precision. Each branch is chosen once and refined after that.

    The outputs of a kernel supply the parameters of the same names in the later ones.
    """

    def __init__(self, kernels: Sequence[Kernel], point: Point) -> None:
        self.kernels = kernels
        self.point = {name: sp.S(value) for name, value in point.items()}
        self.choices: dict[tuple[int, int], tuple[Problem, Choice]] = {}
        self._progress: dict[tuple[int, int], _Progress] = {}
        self._picked: dict[System, Root] = {}

    def place(self, index: int) -> Place:
        kernel = self.kernels[index]
        at = ", ".join(f"{name}={written(value)}" for name, value in self.point.items())
        return Place(kernel.origin or kernel.name, f" at {at}" if at else "")

    def certified(self, prec: int) -> bool:
        """Whether every ball computed at this precision is a proved enclosure."""
        found = [progress.certified for (_, bits), progress in self._progress.items() if bits == prec]
        return bool(found) and all(found)

    def branches(self, prec: int) -> Iterator["Evaluation"]:
        """This one, or where the domains hold several roots and nothing picks one, an evaluation for each."""
        try:
            self.values(len(self.kernels) - 1, prec)
        except SeveralRootsError as error:
            for root in error.roots:
                branch = Evaluation(self.kernels, self.point)
                branch._picked = {**self._picked, error.system: root}
                yield from branch.branches(prec)
        else:
            yield self

    def root(self) -> dict[str, acb]:
        """The declared unknowns, to the highest precision so far."""
        found: dict[str, acb] = {}
        for (index, _), progress in sorted(self._progress.items()):
            systems = (s for s in self.kernels[index].stages[: progress.done] if isinstance(s, System))
            found |= {u.name: progress.values.balls[u] for s in systems if not s.regulated for u in s.symbols}
        return found

    def values(self, index: int, prec: int, stop: int | None = None) -> Values:
        """The balls of the parameters of kernels[index] and of the symbols of its stages before `stop`."""
        stages = self.kernels[index].stages[:stop]
        with ctx.workprec(prec):
            if (index, prec) not in self._progress:
                with rigour() as record:
                    parameters = self._parameters(index)
                self._progress[index, prec] = _Progress(parameters, record.certified)
            progress = self._progress[index, prec]
            while progress.done < len(stages):
                with rigour() as record, approximation() as step:
                    step.is_proved = self._run(stages[progress.done], index, progress)
                progress.certified &= record.certified
                progress.done += 1
        return progress.values

    def _run(self, stage: Stage, index: int, progress: _Progress) -> bool:
        """Whether the stage's own method proves its radii."""
        values = progress.values
        if isinstance(stage, Assignment):
            values.balls[stage.symbol] = sharp(values, [stage.value])[0]
            values.formulas[stage.symbol] = stage.value
            return True
        if isinstance(stage, LinearSystem):
            _solve_linear(stage, values)
            return True
        if isinstance(stage, Recursion):
            values.balls.update(
                zip(stage.symbols, last_states(stage, values, *astuple(self.place(index))), strict=True)
            )
            return True
        if isinstance(stage, BlockEquation):
            from resolvent.derive.backends.balls.dyson import block_limit

            values.balls[stage.symbol] = block_limit(stage, partial(sharp, values), self.place(index))
            return False
        return self._solve(stage, index, progress)

    def _parameters(self, index: int) -> Values:
        values, defaults = Values(), []
        for parameter in self.kernels[index].parameters:
            symbol, name = parameter.symbol, parameter.name
            earlier = [k for k in range(index) if name in self.kernels[k].outputs]
            if earlier:
                source, output = self.values(earlier[-1], ctx.prec), self.kernels[earlier[-1]].outputs[name]
                if (exact := source.settle(output)).is_Rational or exact in (sp.oo, -sp.oo):
                    values.know(symbol, exact)
                else:
                    ball = sharp(source, [output])[0]
                    is_real = not parameter.domain.is_complex and ball.imag.contains(0)
                    values.balls[symbol] = acb(arithmetic.real(ball)) if is_real else ball
            elif name in self.point:
                values.know(symbol, self.point[name])
            elif parameter.default is not None:
                defaults.append(parameter)
            else:
                raise InputError(f"{self.place(index).origin}: no value for {name}. Give one as {name}=...")
        for parameter in defaults:
            values.balls[parameter.symbol] = values.decide(parameter.default)
            values.formulas[parameter.symbol] = parameter.default
        return values

    def _inputs(self, index: int, position: int, prec: int) -> Values:
        """What a system depends on, with at least half of `prec` correct bits where that can be had."""
        system = self.kernels[index].stages[position]
        assert isinstance(system, System)
        needed = set().union(*(side.free_symbols for e in system.equations for side in e)) - {*system.symbols}
        for boost in INPUT_BOOSTS:
            values = self.values(index, prec * boost, position)
            balls = [values.balls[s] for s in needed if s not in values.exact]
            if all(b.is_finite() and (b.is_zero() or b.rel_accuracy_bits() >= prec // 2) for b in balls):
                break
        if not finite(balls):
            place = self.place(index)
            raise UndefinedError(place.says(system, f"the equations are undefined{place.at}."))
        if not self._progress[index, prec * boost].certified:
            self._progress[index, prec].certified = False
        # Later stages go on writing to `values`, and the system must not see its own solution.
        stages = self.kernels[index].stages[position:]
        later = {s for stage in stages for s in stage.symbols}
        return Values(dict(values.balls), {s: v for s, v in values.known().items() if s not in later})

    def choice(self, index: int, position: int) -> tuple[Problem, Choice]:
        """The branch of the system kernels[index].stages[position]."""
        if (index, position) not in self.choices:
            stages = self.kernels[index].stages
            system = stages[position]
            assert isinstance(system, System)
            problem = Problem(system, partial(self._inputs, index, position))
            if system in self._picked:
                choice = Choice(self._picked[system], "one of several roots", "as each is taken in turn")
            else:
                choice = choose(problem, stages[:position], self.place(index))
            self.choices[index, position] = problem, choice
        return self.choices[index, position]

    def _solve(self, system: System, index: int, progress: _Progress) -> bool:
        problem, choice = self.choice(index, progress.done)
        root = problem.refine(choice.root, ctx.prec)
        if root is None:
            place = self.place(index)
            message = (
                f"the root found{place.at} does not survive at {ctx.prec} bits. "
                "The point is within rounding of one where roots meet; move it slightly."
            )
            raise PrecisionError(place.says(system, message))
        progress.values.balls.update(zip(system.symbols, root.balls, strict=True))
        for symbol, value in root.exact.items():
            progress.values.know(symbol, value)
        return root.certified


def _inner_values(kernel: Kernel, point: Point, formulas: Sequence[sp.Expr]) -> list[acb]:
    return sharp(Evaluation([kernel], point).values(0, ctx.prec), formulas)


EXTERNAL[Solved] = partial(solved_operation, _inner_values)


def sharp(values: Values, expressions: Sequence[sp.Expr]) -> list[acb]:
    """Enclosures, with exact values put in wherever balls alone leave much in doubt."""
    infinite = any(value.is_infinite for value in values.exact.values())
    return [
        ball
        if not infinite and ball.is_finite() and ball.rel_accuracy_bits() > ctx.prec // 2
        else values.decide(expression)
        for expression, ball in zip(expressions, values.enclose(expressions), strict=True)
    ]


def _solve_linear(stage: LinearSystem, values: Values) -> None:
    n = len(stage.symbols)
    entries = [*(entry for row in stage.matrix for entry in row), *stage.rhs]
    balls = sharp(values, entries)
    solution = acb_mat(n, n, balls[: n * n]).solve(acb_mat(n, 1, balls[n * n :]), nonstop=True).entries()
    values.balls.update(zip(stage.symbols, solution, strict=True))
    exact = []
    for entry in entries:
        exact.append(values.settle(entry))
        if not exact[-1].is_Rational:
            return
    matrix = sp.Matrix(n, n, exact[: n * n])
    solved = matrix.LUsolve(sp.Matrix(exact[n * n :])) if matrix.det() else [sp.nan] * n
    for symbol, value in zip(stage.symbols, solved, strict=True):
        values.know(symbol, value)
