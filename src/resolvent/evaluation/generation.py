"""The module for a Kernel. Its choice of root is surveyed, and a trial shows where it needs no guard."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import NamedTuple

import numpy as np
import sympy as sp

from resolvent.checks.accuracy import as_float, kernel_values, meets_rule
from resolvent.checks.points import kernel_points
from resolvent.checks.stated import Promise
from resolvent.derive.backends.backend import Backend, Config
from resolvent.derive.backends.balls.roots import survey
from resolvent.derive.backends.numba import NUMBA
from resolvent.derive.backends.numpy.defaults import has_computed_default
from resolvent.derive.backends.numpy.error_bounds import plain_reach, with_error_bounds
from resolvent.derive.backends.numpy.loading import load_module
from resolvent.derive.backends.numpy.module import NUMPY, module_text
from resolvent.derive.backends.numpy.names import python_name
from resolvent.derive.backends.stability.kernels import Stabilised, has_closed_form
from resolvent.derive.backends.systems.uniqueness import needs_search
from resolvent.derive.calculus.positive_roots import with_positive_roots
from resolvent.derive.kernel.stages import Kernel, is_costly
from resolvent.derive.language.model import Point
from resolvent.derive.language.steps import Step
from resolvent.evaluation.rewriting import is_rewritable, rewriting_steps, stable_forms, trial_points
from resolvent.reading.axes import Array

BACKENDS = {"numpy": NUMPY, "numba": NUMBA}
SAMPLE = 160
CLOUD = 5_000
SUSPECTS = 6
# The search for the worst points closes in by these relative distances.
SPREADS = (1, 1e-2, 1e-4, 1e-7)
REACH = 1e12
# With more unknowns the trial of plain float64 takes minutes.
MOST_UNKNOWNS = 8
# Plain float64 may use this share of the allowed error at the sampled points.
MARGIN = 0.1
# The same for forms whose error was also bounded in a search.
STABLE_MARGIN = 0.5

RULE = "The relative error allowed is 1e-13 * max(1, sum of |d log f/d log p| over the parameters p)."
PLAIN = (
    "Plain float64 stayed within a tenth of that in a search for its worst points, and is used where the "
    "parameters and the root have magnitudes from {least:g} to {reach:g}. The rest is guarded."
)
STABLE = "A search of the whole domain found no relative error above 1e-13 * max(1, condition number)."
GUARDED = (
    "Rounding errors are bounded as the formulas run. Points that lose too many digits are computed again "
    "in decimal arithmetic, which is much slower."
)


def _noise(kernel: Kernel, plain: ModuleType, cloud: Mapping[str, Array]) -> list[Array]:
    """For each output, its change over a few roundings of the parameters, against what the rule allows."""
    ways = np.random.default_rng(0).choice([-1, -0.6, 0.7, 1], (len(cloud), CLOUD))
    ways *= [[parameter.domain.kind != "integer"] for parameter in kernel.parameters]
    results = [
        plain.evaluate(
            on_error="nan",
            **{
                python_name(n, cloud): cloud[n] * (1 + step * way) for n, way in zip(cloud, ways, strict=True)
            },
        )
        for step in (0, 1e-15, 1e-7)
    ]
    found = []
    for name in kernel.outputs:
        here, near, far = (getattr(result, python_name(name, kernel.outputs)) for result in results)
        with np.errstate(all="ignore"):
            found.append(np.nan_to_num(np.abs(near - here) / (np.abs(here) + 1e7 * np.abs(far - here))))
    return found


def _suspects(kernel: Kernel, plain: ModuleType, bases: Sequence[Point]) -> list[Point]:
    """Where plain float64 is noisiest in a large cloud: narrow zones of cancellation."""
    rng, found = np.random.default_rng(0), list[Point]()
    centres = {p.name: np.array([as_float(point[p.name]) for point in bases]) for p in kernel.parameters}
    for spread in SPREADS:
        cloud, picks = {}, rng.integers(len(next(iter(centres.values()))), size=CLOUD)
        for parameter in kernel.parameters:
            values = centres[parameter.name][picks if spread < 1 else rng.permutation(picks)]
            moved = values * np.exp(spread * rng.normal(size=CLOUD))
            cloud[parameter.name] = values if parameter.domain.kind == "integer" else moved
        gaps = _noise(kernel, plain, cloud)
        worst = [i for gap in gaps for i in np.argsort(gap, kind="stable")[-SUSPECTS:] if gap[i] > 1e-14]
        if not worst:
            break
        centres = {name: values[np.unique(worst)] for name, values in cloud.items()}
        found += [
            dict(zip(centres, map(sp.S, row), strict=True)) for row in zip(*centres.values(), strict=True)
        ]
    return found


def _plain_reach(kernel: Kernel, points: Sequence[Point]) -> float:
    """How far from 1 plain float64 may go unguarded. Only with a root does the guard cost enough to ask."""
    # The equations of a random matrix cancel next to the edges of its spectrum, which a sample would miss.
    of_matrices = any(system.regulated for system in kernel.systems)
    if not (kernel.systems and points and kernel.parameters) or of_matrices or is_costly([kernel]):
        return 0
    if any(map(has_computed_default, kernel.parameters)):  # The trial gives them values.
        return 0
    if sum(len(system.unknowns) for system in kernel.systems) > MOST_UNKNOWNS:
        return 0
    if any(map(needs_search, kernel.systems)) or not is_rewritable(kernel):
        return 0
    if (reach := min(REACH, plain_reach(kernel))) < 1e4:
        return 0
    plain = load_module(module_text(kernel), kernel.name)
    accurate = partial(meets_rule, plain, kernel, partial(kernel_values, kernel), share=MARGIN)
    return reach if accurate(points) and accurate(_suspects(kernel, plain, points)) else 0


class Generated(NamedTuple):
    text: str
    # Why it computes some formulas in other forms.
    steps: Sequence[Step] = ()
    # If it is plain: the errors that it states, at moderate points and at the others.
    promises: Sequence[Promise] = ()


def _is_confirmed(text: str, kernel: Kernel, points: Sequence[Point]) -> bool:
    reference = partial(kernel_values, with_positive_roots(kernel))
    return meets_rule(load_module(text, kernel.name), kernel, reference, points, STABLE_MARGIN)


def _unguarded(kernel: Kernel, stable: Stabilised, branch: str, points: Sequence[Point]) -> str | None:
    """The module that has only the stable forms, if balls confirm what the search found."""
    established = [*([branch] if kernel.systems else []), STABLE]
    text = NUMPY.print_module(kernel, Config(False, established, quick=stable.kernel))
    return text if _is_confirmed(text, kernel, trial_points(kernel, stable, points[::4])) else None


def _guarded(kernel: Kernel, stable: Stabilised | None, config: Config, backend: Backend) -> Generated:
    """Stable forms serve the first pass, if their errors can be bounded. The guard has the written ones."""
    if stable and stable.forms and with_error_bounds(stable.kernel):
        quick = replace(config, quick=stable.kernel, has_series=stable.has_series)
        text = NUMPY.print_module(kernel, quick)
        if _is_confirmed(text, kernel, trial_points(kernel, stable)):
            text = text if backend is NUMPY else backend.print_module(kernel, quick)
            return Generated(text, rewriting_steps(kernel, stable))
    return Generated(backend.print_module(kernel, config))


def generate(kernel: Kernel, pinned: Sequence[Point] = (), backend: str = "numpy") -> Generated:
    """Raises RootError if the branch is ambiguous anywhere that was looked at."""
    points = kernel_points(kernel, SAMPLE, seed=0)
    if pinned:
        survey(kernel, pinned, pinned=True)
    branch = survey(kernel, points or pinned)
    is_explicit = backend == "numpy" and has_closed_form(with_positive_roots(kernel))
    stable = stable_forms(kernel) if is_explicit else None
    if stable and stable.is_accurate and (text := _unguarded(kernel, stable, branch, points)):
        return Generated(text, rewriting_steps(kernel, stable))
    reach = _plain_reach(kernel, points)
    if kernel.systems or not is_explicit:  # The guard polishes a root by its equation, which must stay.
        stable = None if reach else stable_forms(kernel, solves_quadratics=False)
    accuracy = [RULE, *([PLAIN.format(least=1 / reach, reach=reach)] if reach else []), GUARDED]
    return _guarded(kernel, stable, Config(True, [branch, " ".join(accuracy)], reach), BACKENDS[backend])
