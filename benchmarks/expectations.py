"""Closed forms found, and CPU time spent, by Resolvent and by `sympy.integrate` on the same integrals.

    python benchmarks/expectations.py --limit 3

Both sides get the same integrand, with a positive symbol v. Each answer is compared with a quadrature of the
integrand as written. The limit is on CPU time, and needs a Unix.
"""

import argparse
import signal
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import sympy as sp

import resolvent
from resolvent.checks.statement import Written
from resolvent.derive.calculus.conditions import with_partials
from resolvent.derive.calculus.derivation import derive
from resolvent.derive.language.errors import ResolventError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.model import Model
from resolvent.numerics.statements.evaluation import Statement
from resolvent.numerics.statements.matrices import Setting

ACTIVATIONS = ("relu", "leaky_relu", "abs", "sign", "hardtanh", "elu", "erf", "gelu", "sin", "exp", "tanh")
KERNELS = ("relu", "step", "erf", "sin")
POINTS = ({"v": "7/10", "rho": "2/5"}, {"v": "19/10", "rho": "-4/5"})
VERDICTS = ("solved", "wrong", "unsolved", "timed out")


class Problem(NamedTuple):
    name: str
    source: str
    diverges: bool = False


class OutOfTime(BaseException):
    """Not an Exception, which SymPy would catch."""


def one_variable() -> Iterator[Problem]:
    for f in ACTIVATIONS:
        for mark, body in (("", f"{f}(v*z)"), ("'", f"(diff({f}(v*z), z)/v)")):
            yield Problem(f"E {f}{mark}", f"E({body}, z)")
            yield Problem(f"E {f}{mark}²", f"E({body}^2, z)", diverges=(f, mark) == ("sign", "'"))


def two_variables() -> Iterator[Problem]:
    for f in KERNELS:
        yield Problem(f"E {f}(u) {f}(w)", f"E({f}(u)*{f}(w), [u, w], cov=[[1, rho], [rho, 1]])")


def by_resolvent(model: Model) -> sp.Expr:
    try:
        return derive(model).outputs["value"]
    except ResolventError as error:
        if "diverge" in str(error):
            return sp.oo
        raise


def by_sympy(model: Model) -> sp.Expr:
    (node,) = model.outputs["value"].atoms(Expectation)
    z = [sp.Symbol(x.name, real=True) for x in node.variables]
    placed = list(z)
    if len(z) == 2:
        rho = model.parameters[0].symbol
        placed[1] = rho * z[0] + sp.sqrt(1 - rho**2) * z[1]
    f = unfold(with_partials(unfold(node.integrand)), primitives=True).xreplace(
        dict(zip(node.variables, placed, strict=True))
    )
    # The forms that SymPy integrates best: erf for erfc, and pieces for max and min.
    f = f.replace(sp.erfc, lambda x: 1 - sp.erf(x)).rewrite([sp.Max, sp.Min], sp.Piecewise)
    density = sp.Mul(*(sp.exp(-(x**2) / 2) / sp.sqrt(2 * sp.pi) for x in z))
    return sp.integrate(f * density, *((x, -sp.oo, sp.oo) for x in reversed(z)))


def verdict(problem: Problem, model: Model, answer: sp.Expr) -> str:
    if answer.has(sp.Integral, Expectation, sp.DiracDelta):
        return "unsolved"
    if problem.diverges:
        return "solved" if answer.has(sp.oo, sp.zoo) else "wrong"
    for point in POINTS:
        exact = {p.symbol: sp.Rational(point[p.name]) for p in model.parameters}
        wanted = Setting(Statement(), {x.name: float(y) for x, y in exact.items()}).number(
            Written(model).outputs()["value"]
        )
        if not np.isclose(complex(answer.subs(exact).evalf(20)), wanted, rtol=1e-8, atol=1e-10):
            return "wrong"
    return "solved"


def attempt(solve: Callable[[Model], sp.Expr], problem: Problem, limit: float) -> tuple[str, float]:
    def stop(*_: object) -> None:
        raise OutOfTime

    model = resolvent.load(
        problem.source, {"rho": "(-1, 1)"} if "rho" in problem.source else {"v": "positive"}
    )
    sp.core.cache.clear_cache()
    signal.signal(signal.SIGPROF, stop)
    start = time.process_time()
    try:
        signal.setitimer(signal.ITIMER_PROF, limit)
        answer = solve(model)
    except OutOfTime:
        return "timed out", time.process_time() - start
    except Exception as error:  # either side may give up by raising
        print(f"  {solve.__name__} raised {type(error).__name__}")
        return "unsolved", time.process_time() - start
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    spent = time.process_time() - start
    return verdict(problem, model, answer), spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--limit", type=float, default=30, help="CPU seconds for each integral (default 30)")
    limit = parser.parse_args().limit
    sides = {"Resolvent": by_resolvent, f"SymPy {sp.__version__}": by_sympy}
    for problems in (list(one_variable()), list(two_variables())):
        results: dict[str, list[tuple[str, float]]] = {side: [] for side in sides}
        for problem in problems:
            for side, solve in sides.items():
                results[side].append(attempt(solve, problem, limit))
            cells = (f"{side}: {rows[-1][0]:9} {rows[-1][1]:5.2f} s" for side, rows in results.items())
            print(f"{problem.name:20}", *cells, sep="   ", flush=True)
        for side, rows in results.items():
            counts, times = Counter(outcome for outcome, _ in rows), [spent for _, spent in rows]
            summary = ", ".join(f"{counts[outcome]} {outcome}" for outcome in VERDICTS)
            print(f"{side}, of {len(rows)}: {summary}; {sum(times):.1f} s, slowest {max(times):.2f} s")


if __name__ == "__main__":
    main()
