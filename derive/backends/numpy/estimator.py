"""The roots of one system in float64, from a module of its own. Ball arithmetic then only refines them."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from resolvent.derive.backends.numpy.equations import as_written, print_intervals
from resolvent.derive.backends.numpy.linking import linked
from resolvent.derive.backends.numpy.printer import Printer
from resolvent.derive.backends.numpy.root_source import RootSource
from resolvent.derive.backends.numpy.selecting import print_iteration, print_landscape
from resolvent.derive.backends.numpy.sole import print_finder
from resolvent.derive.backends.numpy.solving import print_first_root
from resolvent.derive.backends.numpy.source import Source, Uses
from resolvent.derive.backends.systems.faces import iteration
from resolvent.derive.kernel.stages import System, needs, stage_formulas
from resolvent.derive.language import calls, work
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.runtime.linear import _as_matrices, _solve_linear

# The work of one call, for each mean or root in it; and of one operation at one node of a mean.
CALL_WORK, NODE_WORK, NODES = 5e-4, 3e-9, 100


class Estimator:
    """Its functions take a list with an array for each of the `inputs`.

    Without `select`, `first(p)` is the root reached from the start, or any root, and `roots(p, first)` lists
    them all, with the point of each. They ignore `given`, and keep a root that rounds to an open end. With
    it, `selected(p)` is what `_lowest` or `_iterated_root` gives. `slopes(x, p)` is the Jacobian of the
    equations as written, or for an optimum the Hessian.
    """

    def __init__(self, system: System) -> None:
        self.inputs = sorted(needs(system), key=sp.default_sort_key)
        self._vectors = {v.name: v.data for v in calls.vectors_in(sp.Tuple(*stage_formulas(system)))}
        source = RootSource(Printer(), self.inputs, "p", "", Uses())
        glue, use = list[Source](), source.use

        def finish(header: str, result: str) -> None:
            glue.append(use.source(f"def {header}:", *source.lines, f"    return {result}"))
            source.lines.clear()

        if system.potential is not None:
            finish("_selected(p)", f"{use('_lowest')}({', '.join(print_landscape(system, source))}, p)")
        else:
            source.define("_gradient", [*system.symbols, *self.inputs], as_written(system))
        if system.select == "iteration":
            finish(
                "_selected(p)", f"{use('_iterated_root')}({', '.join(print_iteration(system, source))}, p)"
            )
        elif not system.select:
            print_first_root(system, source)
            finish("_first(p)", "root")
            print_intervals(system, source)
            finish("_roots(p, root)", f"{print_finder(system, source, keeps_ends=True)}(p, root)")
        pieces = [*source.functions.values(), *source.printer.integrals, *glue]
        text = linked(
            pieces,
            [Source("_MOST_DIGITS = 0", frozenset({"_holding"}))],
            own=["_MOST_DIGITS"],
            complex_valued=False,
        )
        self._names: dict[str, Any] = {"__name__": __name__}
        exec(compile(text, "<estimator>", "exec"), self._names)
        for name in source.functions:
            if name.startswith(("_equations", "_update", "_residual", "_gradient", "_step")):
                self._names[name] = _counted(self._names[name], system)

    def _call(self, name: str, *arguments: Any) -> Any:
        with np.errstate(all="ignore"), self._names["_holding"](self._vectors):
            return self._names[name](*arguments)

    def first(self, p: list[Any]) -> Any:
        return np.array(self._call("_first", p))

    def roots(self, p: list[Any], first: Any) -> Any:
        return self._call("_roots", p, first)

    def selected(self, p: list[Any]) -> Any:
        return self._call("_selected", p)

    def height(self, x: Any, p: list[Any]) -> float:
        """The potential that is to be least, at one point."""
        return float(np.ravel(self._call("_potential", *x, *p)[0])[0])

    def steps(self, x: Any, p: list[Any]) -> Any:
        """What Newton's method subtracts."""
        residuals, jacobian = self._call("_gradient", *x, *p)
        return np.array(np.broadcast_arrays(*_solve_linear(jacobian, residuals), x[0])[:-1])

    def slopes(self, x: Any, p: list[Any]) -> Any:
        rows = self._call("_gradient", *x, *p)[1]
        return np.broadcast_to(_as_matrices(rows), (x.shape[1], len(x), len(x)))


def _counted(function: Callable[..., Any], system: System) -> Callable[..., Any]:
    """The function, which reports its work."""
    whole = sp.Tuple(*system.residuals, *(entry for row in system.jacobian for entry in row))
    nodes, means = whole.atoms(*calls.COSTLY), whole.atoms(Expectation)
    each = NODE_WORK * sum(NODES ** len(mean.variables) for mean in means) * 30

    def counting(*arguments: Any) -> Any:
        work.spend(
            CALL_WORK * (len(nodes) + len(system.unknowns) ** 2 / 50)
            + each * np.size(getattr(arguments[0], "low", arguments[0]))
        )
        return function(*arguments)

    return counting


def repulsion(system: System, slopes: Any) -> Any:
    """The spectral radius of the iteration as written, from a Jacobian of the residuals at each point."""
    rates = np.eye(len(system.unknowns)) - slopes[:, iteration(system)]
    is_finite = np.isfinite(rates).all(axis=(1, 2))
    radius = np.abs(np.linalg.eigvals(np.where(is_finite[:, None, None], rates, 0))).max(axis=1)
    return np.where(is_finite, radius, np.nan)


estimator = lru_cache(maxsize=32)(Estimator)
