"""A Stieltjes transform that starts each root from a known one nearby, since a path from i∞ is long."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from resolvent.checks.accuracy import keywords
from resolvent.derive.backends.numpy.module import running_module
from resolvent.derive.backends.numpy.names import python_name
from resolvent.derive.kernel.stages import Kernel, Stage, System
from resolvent.derive.language.domains import Domain
from resolvent.derive.language.model import Parameter

# A root may differ by this share from its start. Of the points that have none, so many then take the path.
NEAR, SEEDS, ROUNDS = 0.5, 24, 6


def _plane(z: Any) -> Any:
    return np.column_stack([z.real, z.imag])


class Neighbours:
    """`kernel` has z as its last parameter and one output, and `fixed` has the values of the others.

    Above the axis no unknown changes the sign of its imaginary part, which tells its root from the others.
    """

    def __init__(self, kernel: Kernel, fixed: Mapping[str, Any]) -> None:
        unknowns = [u for system in kernel.systems if system.is_complex for u in system.unknowns]
        taken, domain = (
            max(len(x) for x in (*fixed, *kernel.outputs, kernel.parameters[-1].name)),
            Domain("complex"),
        )
        starts = {u: Parameter(domain.symbol(f"{'s' * taken}{k}"), domain) for k, u in enumerate(unknowns)}

        def started(stage: Stage) -> Stage:
            if not (isinstance(stage, System) and stage.is_complex):
                return stage
            own = tuple(replace(u, start=starts[u].symbol) for u in stage.unknowns)
            return replace(stage, unknowns=own, regulated=None, spectral=None)

        roots = {f"{'r' * taken}{k}": u.symbol for k, u in enumerate(unknowns)}
        far = replace(kernel, outputs={**roots, **kernel.outputs})
        near = replace(
            far, parameters=(*far.parameters, *starts.values()), stages=tuple(map(started, far.stages))
        )
        self._kernels = [(k, running_module(k, guarded=False)["evaluate"]) for k in (far, near)]
        self._fixed, self._names = fixed, [p.name for p in (kernel.parameters[-1], *starts.values())]
        self._points, self._rows = np.zeros(0, complex), np.zeros((len(far.outputs), 0), complex)

    def _solved(self, z: Any, *starts: Any) -> Any:
        """A row for each unknown, and one for the transform."""
        kernel, evaluate = self._kernels[bool(starts)]
        given = {**self._fixed, **dict(zip(self._names, (z, *starts), strict=False))}
        result = evaluate(on_error="nan", **keywords(kernel, given))
        return np.array([getattr(result, python_name(x, kernel.outputs)) for x in kernel.outputs], complex)

    def _from_nearest(self, z: Any) -> Any:
        start = self._rows[:, KDTree(_plane(self._points)).query(_plane(z))[1]]
        # A tiny imaginary part is right only after a step from the right real part.
        found = self._solved(z, *self._solved(z, *start[:-1])[:-1])
        is_near = (np.abs(found - start) <= NEAR * np.abs(start))[:-1].all(axis=0)
        return np.where(is_near & (np.sign(found.imag) == np.sign(start.imag)).all(axis=0), found, np.nan)

    def __call__(self, points: Any) -> Any:
        z = np.ravel(points)
        values, left = np.full(z.shape, np.nan, complex), np.arange(z.size)

        def keep(at: Any, rows: Any) -> Any:
            """The points that are left."""
            is_found = ~np.isnan(rows).any(axis=0)
            values[at] = rows[-1]
            self._points = np.append(self._points, z[at][is_found])
            self._rows = np.hstack([self._rows, rows[:, is_found]])
            return np.setdiff1d(left, at[is_found])

        for _ in range(ROUNDS):
            count = 2 * left.size
            while self._points.size and len(self._names) > 1 and 0 < left.size < 0.9 * count:
                count, left = left.size, keep(left, self._from_nearest(z[left]))
            if left.size <= 4 * SEEDS:
                break
            seeds = left[:: left.size // SEEDS]
            left = np.setdiff1d(keep(seeds, self._solved(z[seeds])), seeds)
        if left.size:
            keep(left, self._solved(z[left]))
        return values.reshape(np.shape(points))
