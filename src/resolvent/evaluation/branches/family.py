"""A system in float64, as a function of its unknowns and of one parameter, at many points at once."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
import sympy as sp

from resolvent.derive.backends.numpy.estimator import Estimator, estimator
from resolvent.derive.backends.numpy.loading import load_module
from resolvent.derive.backends.numpy.module import module_text
from resolvent.derive.backends.numpy.names import python_name
from resolvent.derive.backends.systems.searching import without_rule
from resolvent.derive.kernel.stages import Kernel, is_costly
from resolvent.derive.language.model import Point
from resolvent.evaluation.branches.subject import Subject
from resolvent.evaluation.branches.walls import Wall, against, possible_walls, soften
from resolvent.reading.axes import Array
from resolvent.reading.expressions import substituted

# A formula that is 0/0 on an end of the domain is extrapolated from five points, at most this far apart.
SPACING = 1e-4
_QUARTIC, _CUBIC = np.array([5, -10, 10, -5, 1]), np.array([4, -6, 4, -1, 0])
# A relation that holds or fails by less than this is taken for an equality.
TIE = 1e-12


class Formulas:
    """Some formulas in the parameters and the unknowns, compiled."""

    def __init__(
        self, subject: Subject, formulas: Iterable[sp.Expr], is_output: bool = False, solves: bool = False
    ) -> None:
        self.kernel: Kernel = subject.probe({f"f{k}": f for k, f in enumerate(formulas)}, is_output, solves)
        text = module_text(self.kernel, guarded=is_output, decimal_means=False)
        module = load_module(text, self.kernel.name)
        self._evaluate = module.evaluate
        # Within this context its means are quick and unchecked.
        self.roughly = getattr(module, "_roughly", nullcontext)
        names = [parameter.name for parameter in self.kernel.parameters]
        self._keywords = {name: python_name(name, names) for name in names}
        self._vectors = {python_name(vector.name, names): vector.data for vector in self.kernel.vectors}
        # The faces of the domains, as directions inward, on which only a limit has been found.
        self.singular: set[tuple[int, ...]] = set()
        self.spacing, self.may_narrow = SPACING, True

    def __call__(self, values: Mapping[str, object], only: int | None = None) -> Array:
        """A row for each point, which is NaN if any of it is."""
        names = list(self.kernel.outputs) if only is None else [f"f{only}"]
        given = {keyword: values[name] for name, keyword in self._keywords.items()}
        result = self._evaluate(on_error="nan", outputs=names, **given, **self._vectors)
        return np.array([getattr(result, name) for name in names]).T


class Compiled:
    """What every sweep of one subject shares."""

    def __init__(self, subject: Subject) -> None:
        self.subject, system = subject, subject.system
        moving = {*subject.sweep.swept, *subject.sweep.formulas, *subject.names}
        # The ends that stay put bound the search. The others are conditions, like those that are given.
        self.ends: dict[tuple[int, int], tuple[float, bool]] = {}
        self.relations = [
            (sp.Abs(x.lhs - x.rhs) if x.rel_op == "!=" else x.gts - x.lts, x.rel_op not in ("<=", ">="))
            for x in system.given
        ]
        point = subject.sweep.point(0)
        for i, unknown in enumerate(system.unknowns):
            for end, way, is_closed in unknown.domain.ends:
                if any(x.name in moving or x.name not in point for x in end.free_symbols):
                    self.relations.append((way * (unknown.symbol - end), not is_closed))
                elif np.isfinite(value := float(substituted(end, point))):
                    self.ends[i, way] = value, is_closed
        self.low, self.high = (
            np.array([self.ends.get((i, way), (-way * np.inf,))[0] for i in range(len(system.unknowns))])
            for way in (1, -1)
        )
        self.is_open = ~np.array([[u.domain.low_closed, u.domain.high_closed] for u in system.unknowns]).T
        entries = [entry for row in (*subject.slopes, *(subject.update or ())) for entry in row]
        self.equations = Formulas(subject, [*subject.residuals, *entries])
        self.is_costly = is_costly([self.equations.kernel])
        self.is_nested = subject.is_nested
        places = {side: end for side, (end, _) in self.ends.items()}
        self.possible_walls = possible_walls(subject.residuals, system.symbols, places)
        # Those that have proved to be walls.
        self.walls: set[Wall] = set()

    @cached_property
    def margins(self) -> Formulas:
        return Formulas(self.subject, [margin for margin, _ in self.relations])

    @cached_property
    def cost(self) -> Formulas:
        return Formulas(self.subject, [self.subject.cost])

    @cached_property
    def selected(self) -> Formulas:
        """The root that the model's own rule picks."""
        return Formulas(self.subject, self.subject.system.symbols, solves=True)

    @cached_property
    def scanner(self) -> tuple[Estimator, Formulas]:
        finder = estimator(without_rule(self.subject.system))
        return finder, Formulas(self.subject, finder.inputs, solves=True)

    @cached_property
    def outputs(self) -> Formulas:
        return Formulas(self.subject, self.subject.outputs.values(), is_output=True)


class Sample(NamedTuple):
    """One entry for each point."""

    residuals: Array
    slopes: Array
    # The matrix whose eigenvalues tell the stability.
    response: Array
    # How hard the cost presses against the ends on which unknowns are held. It is inf if none is.
    pressure: Array


@dataclass(frozen=True)
class Family:
    """The equations as `swept` moves. The unknowns in `held` stay on an end, where 1 means the low one."""

    compiled: Compiled
    fixed: Point
    swept: str
    held: tuple[tuple[int, int], ...] = ()

    @cached_property
    def _numbers(self) -> dict[str, float]:
        return {name: float(value) for name, value in self.fixed.items()}

    def point(self, value: sp.Expr) -> Point:
        point = {**self.fixed, self.swept: value}
        for name, formula in self.compiled.subject.sweep.formulas.items():
            point[name] = substituted(formula, point)
        return point

    def faces(self) -> list["Family"]:
        """Itself, and the faces of the domains on which an optimum that is no root can be selected."""
        subject, ends = self.compiled.subject, self.compiled.ends
        if subject.model.select not in ("minimum", "maximum"):
            return [self]
        ways = [
            [(), *(((i, way),) for way in (1, -1) if ends.get((i, way), (0, False))[1])]
            for i in range(len(subject.names))
        ]
        return [replace(self, held=sum(choice, ())) for choice in product(*ways)]

    def inward(self, x: Array) -> Array:
        way: Array = (x <= self.compiled.low) * 1 - (x >= self.compiled.high)
        return way

    def _run(self, formulas: Formulas, x: Array, p: Array, only: int | None) -> Array:
        if not len(x):
            return np.zeros((0, len(formulas.kernel.outputs) if only is None else 1))
        unknowns = dict(zip(self.compiled.subject.names, x.T, strict=True))
        return formulas({**self._numbers, self.swept: p, **unknowns}, only)

    def _limits(
        self, formulas: Formulas, x: Array, p: Array, inward: Array, only: int | None
    ) -> tuple[Array, Array, Array]:
        """The values extrapolated from inside, their errors and their sizes. The spacing adapts."""
        way = inward * np.minimum(1, self.compiled.high - self.compiled.low)

        def spaced(spacing: float) -> tuple[Array, Array, Array]:
            inside = x + spacing * np.arange(1, 6)[:, None, None] * way
            near = self._run(formulas, np.concatenate(inside), np.tile(p, 5), only).reshape(5, len(x), -1)
            limit = np.tensordot(_QUARTIC, near, 1)
            return limit, np.abs(limit - np.tensordot(_CUBIC, near, 1)), np.abs(near).max(axis=0)

        found = spaced(formulas.spacing)
        while formulas.may_narrow and (worst := np.nan_to_num(found[1] / (1 + found[2])).max()) > 1e-9:
            finer = spaced(formulas.spacing / 6)
            formulas.may_narrow = (finer[1] / (1 + finer[2]))[np.isfinite(found[1])].max() < worst / 20
            if formulas.may_narrow:
                found, formulas.spacing = finer, formulas.spacing / 6
        return found

    def values(self, formulas: Formulas, x: Array, p: Array, only: int | None = None) -> Array:
        """The formulas at each row of x. Where they are undefined on an end or at 0, their limits."""
        for wall in self.compiled.walls:
            x = wall.off(x)
        inward = self.inward(x)
        # A mean takes long to fail, so an end on which the formulas have failed is not tried again.
        is_open = (np.where(inward > 0, *self.compiled.is_open) & (inward != 0)).any(axis=1)
        # Nested means are too dear to follow a branch that the domain leaves out.
        is_skipped = is_open & self.compiled.is_nested
        is_singular, is_closed = is_skipped.copy(), inward.any(axis=1) & ~is_open
        # At 0, too, a formula may be 0/0, or a mean may cancel to nothing and fail.
        inward = np.where((inward == 0) & (np.abs(x) < 1e-13), 1, inward)
        for face in formulas.singular:
            is_singular |= (inward == face).all(axis=1)
        found = self._run(formulas, x[~is_singular], p[~is_singular], only)
        found = np.insert(found, np.cumsum(~is_singular)[is_singular], np.nan, axis=0)
        lost = np.flatnonzero(~np.isfinite(found).all(axis=1) & inward.any(axis=1) & ~is_skipped)
        if lost.size:
            limit, error, size = self._limits(formulas, x[lost], p[lost], inward[lost], only)
            is_smooth = np.asarray((error <= 1e-4 * size + 1e-9).all(axis=1))
            found[lost] = np.where(
                is_smooth[:, None], np.where(np.abs(limit) < 1e-6 * size, 0, limit), np.nan
            )
            if formulas is self.compiled.equations:
                formulas.singular.update(map(tuple, inward[lost[is_smooth]]))
                rough = lost[~is_smooth & is_closed[lost]]
                beside = x[rough] + inward[rough] * np.maximum(1e-30, np.spacing(np.abs(x[rough])))
                found[rough] = self._run(formulas, beside, p[rough], only)
        return found

    def sample(self, x: Array, p: Array) -> Sample:
        equations, n = self.compiled.equations, x.shape[1]

        def jacobians(y: Array, rows: Array) -> Array:
            return self._run(equations, y, p[rows], None)[:, n : n + n * n].reshape(-1, n, n)

        walls = against(self.compiled.possible_walls, jacobians, x)
        self.compiled.walls.update(walls)
        found = self.values(equations, x, p)
        residuals, slopes = found[:, :n], found[:, n : n + n * n].reshape(-1, n, n)
        if self.compiled.is_costly:
            # The rounding of a mean must not push a root off its end, next to which the mean cancels.
            residuals[(np.abs(residuals) < 1e-14) & self.inward(x).any(axis=1, keepdims=True)] = 0
        pressure = np.full(len(x), np.inf)
        for wall in [wall for wall in walls if wall[:2] in self.held]:
            rows, i = walls.pop(wall), wall.position
            residuals[rows, i] = -wall.inward * np.sign(slopes[rows, i, i])
        for i, way in self.held:
            pressure = np.minimum(pressure, way * residuals[:, i])
            slopes[:, i], slopes[:, :, i], slopes[:, i, i] = 0, 0, 1
            residuals[:, i] = x[:, i] - self.compiled.ends[i, way][0]
        response = slopes.copy()
        if self.compiled.subject.update is not None:
            response = solved(found[:, n + n * n :].reshape(-1, n, n), slopes)
        for wall, rows in walls.items():
            soften(wall, rows, x, residuals, slopes, None if self.compiled.subject.cost is None else response)
        return Sample(residuals, slopes, response, pressure)

    def slack(self, x: Array, p: Array, pressure: Array) -> Array:
        """Positive where a root meets what is given."""
        slack = pressure - TIE
        if relations := self.compiled.relations:
            ties = [TIE if is_strict else -100 * TIE for _, is_strict in relations]
            slack = np.minimum(slack, (self.values(self.compiled.margins, x, p) - ties).min(axis=1))
        return np.nan_to_num(slack, nan=-1, posinf=1)

    def scanned(self, p: Array) -> tuple[Array, Array]:
        """The roots that the scan of `eval` finds, whose intervals miss no narrow feature, and p at each."""
        finder, inputs = self.compiled.scanner
        values = np.broadcast_to(inputs({**self._numbers, self.swept: p}), (len(p), len(finder.inputs)))
        owner, x = finder.roots([*values.T], np.full((1, len(p)), np.nan))
        return x.T, p[owner]

    def selected(self, p: Array) -> Array:
        return self.compiled.selected({**self._numbers, self.swept: p})

    def outputs(self, x: Array, p: Array, names: Sequence[str]) -> dict[str, Array]:
        """NaN where an output depends on a distance from a wall that float64 has lost."""
        formulas, order, further = self.compiled.outputs, list(self.compiled.subject.outputs), x
        for wall in self.compiled.walls:
            further = wall.off(further, 1e-13 * wall.unit)
        found, rows = {}, np.flatnonzero((further != x).any(axis=1))
        for name in names:
            y = found[name] = self.values(formulas, x, p, order.index(name))[:, 0]
            other = self.values(formulas, further[rows], p[rows], order.index(name))[:, 0]
            y[rows[~np.isclose(y[rows], other, 1e-9, 1e-9)]] = np.nan
        return found


def solved(matrices: Array, right: Array) -> Array:
    """inv(matrix) @ right for each matrix, by least squares if it is singular."""
    try:
        return np.linalg.solve(matrices, right)
    except np.linalg.LinAlgError:
        is_finite = np.isfinite(matrices).all(axis=(-2, -1), keepdims=True)
        return np.where(is_finite, np.linalg.pinv(np.where(is_finite, matrices, 0)) @ right, np.nan)
