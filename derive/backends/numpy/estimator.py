"""The roots of one system in float64, from a module of its own. Ball arithmetic then only refines them."""

from collections.abc import Callable
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
import sympy as sp

from resolvent.derive.backends.numpy.equations import as_written, print_intervals
from resolvent.derive.backends.numpy.in_process import Running
from resolvent.derive.backends.numpy.root_source import RootSource
from resolvent.derive.backends.numpy.selecting import print_iteration, print_landscape
from resolvent.derive.backends.numpy.sole import print_finder
from resolvent.derive.backends.numpy.solving import print_first_root, printer_of
from resolvent.derive.backends.numpy.source import Source, Uses
from resolvent.derive.backends.systems.faces import iteration
from resolvent.derive.kernel.stages import System, needs, stage_formulas
from resolvent.derive.language import calls, work
from resolvent.derive.language.covariances import CovarianceValue
from resolvent.derive.runtime.covariances import _covariance
from resolvent.derive.runtime.linear import _as_matrices, _solve_linear

# The work that goes with a call of a printed function, an operation in it, and each element of that.
CALL_WORK, OPERATION_WORK, ELEMENT_WORK = 1.5e-4, 1.5e-6, 3e-9
CHARACTERS_PER_OPERATION = 12


class Estimator:
    """Its functions take a list with an array for each of the `inputs`.

    Without `select`, `first(p)` is the root reached from the start, or any root, and `roots(p, first)` lists
    them all, with the point of each. They ignore `given`, and keep a root that rounds to an open end. With
    it, `selected(p)` is what `_lowest` or `_iterated_root` gives. `slopes(x, p)` is the Jacobian of the
    equations as written, or for an optimum the Hessian.
    """

    def __init__(self, system: System) -> None:
        self.inputs = sorted(needs(system), key=sp.default_sort_key)
        self._vectors = {
            v.name: _covariance(v.name, v.data) if isinstance(v, CovarianceValue) else v.data
            for v in calls.vectors_in(sp.Tuple(*stage_formulas(system)))
        }
        printer = printer_of(system)
        self._constants = [np.float64(1), np.float64(np.pi)][: len(printer.constants)]
        source = RootSource(printer, [*self.inputs, *printer.constants], "p", "", Uses())
        glue, use = list[Source](), source.use

        def finish(header: str, result: str) -> None:
            glue.append(use.source(f"def {header}:", *source.lines, f"    return {result}"))
            source.lines.clear()

        if system.potential is not None:
            finish(
                "_selected(p)", f"{use('_lowest')}({', '.join(print_landscape(system, source, False))}, p)"
            )
        else:
            source.define("_gradient", [*system.symbols, *source.given], as_written(system))
        if system.select == "iteration":
            finish(
                "_selected(p)", f"{use('_iterated_root')}({', '.join(print_iteration(system, source))}, p)"
            )
        elif not system.select:
            print_first_root(system, source)
            finish("_first(p)", "root")
            print_intervals(system, source)
            finish("_roots(p, root)", f"{print_finder(system, source, for_balls=True)}(p, root)")
        self._names = Running(
            [*source.functions.values(), *printer.integrals, *glue],
            lambda function, piece: (
                function if piece in glue else _counted(function, len(piece.text) / CHARACTERS_PER_OPERATION)
            ),
        )

    def _call(self, name: str, *arguments: Any) -> Any:
        with np.errstate(all="ignore"), self._names["_holding"](self._vectors):
            return self._names[name](*arguments)

    def first(self, p: list[Any]) -> Any:
        return np.array(self._call("_first", [*p, *self._constants]))

    def roots(self, p: list[Any], first: Any) -> Any:
        return self._call("_roots", [*p, *self._constants], first)

    def selected(self, p: list[Any]) -> Any:
        return self._call("_selected", [*p, *self._constants])

    def height(self, x: Any, p: list[Any]) -> float:
        """The potential that is to be least, at one point."""
        return float(np.ravel(self._call("_potential", *x, *p, *self._constants)[0])[0])

    def steps(self, x: Any, p: list[Any]) -> Any:
        """What Newton's method subtracts."""
        residuals, jacobian = self._call("_gradient", *x, *p, *self._constants)
        return np.array(np.broadcast_arrays(*_solve_linear(jacobian, residuals), x[0])[:-1])

    def slopes(self, x: Any, p: list[Any]) -> Any:
        rows = self._call("_gradient", *x, *p, *self._constants)[1]
        return np.broadcast_to(_as_matrices(rows), (x.shape[1], len(x), len(x)))


def _largest_size(result: Any) -> int:
    if isinstance(result, list | tuple):
        return max(map(_largest_size, result), default=1)
    return int(getattr(getattr(result, "value", getattr(result, "low", result)), "size", 1))


def _counted(function: Callable[..., Any], operations: float) -> Callable[..., Any]:
    """The function, which reports its work."""

    def counting(*arguments: Any) -> Any:
        result = function(*arguments)
        axes = getattr(arguments[0], "axes", {}) if arguments else {}
        size, counts = _largest_size(result), {k: np.shape(axis.nodes)[-1] for k, axis in axes.items()}
        if size < prod(counts.values()):  # A nested mean has lost the axes of its inner variables.
            size *= prod(count for k, count in counts.items() if k)
        work.spend(CALL_WORK + operations * (OPERATION_WORK + ELEMENT_WORK * size))
        return result

    return counting


def repulsion(system: System, slopes: Any) -> Any:
    """The spectral radius of the iteration as written, from a Jacobian of the residuals at each point."""
    rates = np.eye(len(system.unknowns)) - slopes[:, iteration(system)]
    is_finite = np.isfinite(rates).all(axis=(1, 2))
    radius = np.abs(np.linalg.eigvals(np.where(is_finite[:, None, None], rates, 0))).max(axis=1)
    return np.where(is_finite, radius, np.where(np.isinf(np.trace(rates, 0, 1, 2)), np.inf, np.nan))


estimator = lru_cache(maxsize=32)(Estimator)
