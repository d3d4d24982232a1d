"""The spectrum of a matrix of a model, at one point."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike
from sympy.core.function import AppliedUndef

from resolvent.checks.statement import Written
from resolvent.derive.backends.numpy.loading import load_module
from resolvent.derive.backends.numpy.module import module_text
from resolvent.derive.backends.numpy.names import python_name
from resolvent.derive.calculus.derivation import bind_functions
from resolvent.derive.language.errors import InputError, PrecisionError
from resolvent.derive.language.matrices import Matrix, Size
from resolvent.derive.language.model import Model, Point
from resolvent.derive.language.precision import exclusive
from resolvent.derive.language.time_limit import time_limit
from resolvent.evaluation.defaults import TIMEOUT
from resolvent.evaluation.sources import Source, derived, posed
from resolvent.evaluation.spectra import inversion
from resolvent.evaluation.spectra.float_axis import FloatAxis
from resolvent.evaluation.spectra.inversion import MASS_DIGITS, Array, Measure, Transform
from resolvent.evaluation.spectra.matrix import (
    centred,
    needed_for,
    obvious_matrix,
    pencil_model,
    read_matrix,
    require_symmetric,
    stieltjes_model,
)
from resolvent.evaluation.spectra.neighbours import Neighbours
from resolvent.evaluation.spectra.singularities import RealAxis
from resolvent.evaluation.spectra.transform import PreciseTransform
from resolvent.reading.arrays import reals
from resolvent.reading.names import located
from resolvent.reading.sweep import Sweep
from resolvent.reading.values import read_values

# No side of a sampled matrix is longer than this.
SAMPLE_SIDE = 1200
LEAST_SIDE = 8


@dataclass(frozen=True, eq=False, repr=False)
class Spectrum(Measure):
    """The limiting distribution of the eigenvalues of the matrix `name`."""

    name: str
    point: Point
    _transform: Transform
    _model: Model
    _matrix: Matrix

    @property
    def passed(self) -> bool:
        return self.mass == 1

    @exclusive
    def density(self, x: ArrayLike) -> Array:
        """The density of the part that is not atoms."""
        with located("x"):
            x = reals(x)
        return inversion.density(self._transform, self, x.ravel()).reshape(x.shape)

    @exclusive
    def sample(self, seed: int = 0) -> Array:
        """The eigenvalues of finite matrices, pooled over as many as give about a thousand."""
        exact = {p.symbol: self.point[p.name] for p in self._model.parameters}
        sizes = {s: float(self._model.sizes[s].xreplace(exact)) for s in self._matrix.atoms(Size)}
        scale, rng = SAMPLE_SIDE / max(sizes.values()), np.random.default_rng(seed)
        if scale * min(sizes.values()) < LEAST_SIDE:
            raise InputError("the sizes are too far apart to sample the matrix.")
        count = int(np.clip(SAMPLE_SIDE / (scale * float(self._matrix.shape[0].xreplace(sizes))), 1, 20))
        written = Written(self._model)
        simulation = written.simulation([written.formula(self._matrix)], self.point, {})
        least = max(1, round(round(scale) * min(sizes.values())))
        rows = [np.linalg.eigvalsh(simulation.draw(least, rng)[0]) for _ in range(count)]
        return np.concatenate(rows)

    def __repr__(self) -> str:
        lines = [f"Spectrum of {self.name}"]
        places = {*np.ravel(self.edges), *(atom.position for atom in self.atoms)}
        # As many digits as tell the places apart.
        n = next(n for n in range(12, 18) if len({f"{x:.{n}g}" for x in places}) == len(places))
        lines += [f"  density on [{left:.{n}g}, {right:.{n}g}]" for left, right in self.edges]
        lines += [f"  atom at {atom.position:.{n}g} of mass {atom.mass:.12g}" for atom in self.atoms]
        verdict = "" if self.passed else ", which is not 1: the check FAILED"
        return "\n".join([*lines, f"  total mass {self.mass:.{MASS_DIGITS}f}{verdict}"])


def _transform(
    model: Model, matrix: Matrix, sweep: Sweep, timeout: float, guarded: bool = False
) -> Transform:
    point = sweep.point(0)
    matrix, shift = centred(matrix, {p.symbol: point[p.name] for p in model.parameters})
    kernel = derived(stieltjes_model(model, matrix), {}, timeout).kernels[-1]
    with time_limit(timeout, "Generating the Stieltjes transform"):
        if model.covariances_in(matrix):
            near = Neighbours(kernel, {name: column[0] for name, column in sweep.arrays().items()})
            return lambda z: near(z - shift)
        evaluate = load_module(module_text(kernel, guarded), kernel.name).evaluate
    fixed = {python_name(name, point): column[0] for name, column in sweep.arrays().items()}
    [output] = kernel.outputs

    def transform(z: Array) -> Array:
        result = evaluate(on_error="nan", **fixed, **{kernel.parameters[-1].name: z - shift})
        return np.asarray(getattr(result, output), complex)

    return transform


def spectrum(
    source: Source,
    matrix: str | None = None,
    values: Mapping[str, object] | None = None,
    /,
    *,
    timeout: float = TIMEOUT,
    **named: object,
) -> Spectrum:
    """The limiting spectrum of `matrix`, a name or an expression in the source's matrices.

    It may be left out if the source has one resolvent, or one symmetric random matrix. Only the parameters
    that the matrix depends on need values.
    """
    given = {**({} if values is None else values), **named}
    model, sweep = posed(source, given, None, timeout, complete=False)
    if sweep.swept:
        raise InputError(
            f"a spectrum is taken at one point, but {sweep.swept[0]} has several values. Give one."
        )
    if not model.matrices:
        raise InputError(f"{model.origin or model.name} has no [matrices], so there is no spectrum.")
    with time_limit(timeout, "Reading the matrix"):
        chosen, name = (
            obvious_matrix(model) if matrix is None else (read_matrix(model, matrix), matrix.strip())
        )
        # Only the functions that the matrix uses need values.
        used = {f.name for f in chosen.atoms(AppliedUndef)} if not model.unknowns else None
        valued = {key: sweep.functions.get(key, x) for key, x in model.covariances.items()}
        model = needed_for(replace(model, matrices={name: chosen}, covariances=valued), chosen)
        for x in model.covariances_in(sp.Tuple(chosen, *model.determining)):
            if not x.is_given:
                raise InputError(f"no value for {x.name}. Add {x.name}=...")
        model = replace(
            model, functions={k: f for k, f in model.functions.items() if used is None or k in used}
        )
        known = {**{k: axis.exact(0) for k, axis in sweep.axes.items()}, **sweep.functions}
        wanted = {*(p.name for p in model.parameters), *model.functions}
        sweep = read_values(model, {k: value for k, value in known.items() if k in wanted})
        model = bind_functions(model, sweep.functions)
        chosen, point = model.matrices[name], sweep.point(0)
        with located(model.origin):
            require_symmetric(model, chosen, name)
    transform = _transform(model, chosen, sweep, timeout)
    with time_limit(timeout, f"Finding the spectrum of {name}"), located(model.origin):
        try:
            if not model.covariances_in(chosen):
                pencil, numbers = pencil_model(model, chosen)
                axis = RealAxis(PreciseTransform(pencil, derived(numbers, {}, timeout).kernels[-1], point))
                measure = inversion.invert(transform, axis)
                if not inversion.is_accurate(transform, axis, measure):
                    transform = _transform(model, chosen, sweep, timeout, guarded=True)
            else:
                measure = inversion.invert(transform, FloatAxis(transform))
        except PrecisionError as error:
            raise PrecisionError(f"For {name}, {error}") from None
    return Spectrum(measure.atoms, measure.edges, measure.mass, name, point, transform, model, chosen)
