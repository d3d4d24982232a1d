"""The functions of a generated module that make sure, at each point, that its root is the only one."""

from itertools import combinations

import sympy as sp
from flint import acb, arb

from resolvent.derive.backends.balls.newton import is_costly
from resolvent.derive.backends.balls.search import in_one_unknown, number_of_starts
from resolvent.derive.backends.balls.values import Values
from resolvent.derive.backends.numpy.layout import bracketed
from resolvent.derive.backends.numpy.root_source import RootSource
from resolvent.derive.backends.numpy.stable import stable_form
from resolvent.derive.calculus.stationary import additive_terms
from resolvent.derive.kernel.stages import System
from resolvent.derive.language import records
from resolvent.derive.language.substitution import settle

# These come closer to a constant than any precision can tell.
_LEVELLING = records.having(lambda record: record.levels != (None, None))
_NO_INTERVALS = (sp.atan2, *records.having(lambda r: not r.is_holomorphic and not r.is_piecewise))


def holding_ends(system: System) -> list[list[str]]:
    """Whether a root that float64 finds on each end counts.

    One next to an open end can round to it, unless the end is 0 or makes an equation hold by itself, as a
    correlation of 1 does. Under a mean that cannot be seen, and is taken to be so.
    """

    def counts(x: sp.Symbol, end: sp.Expr, is_closed: bool) -> bool:
        if is_closed or end.is_infinite or end == 0 or is_costly(system):
            return is_closed
        on_end = sp.Tuple(*(settle(residual, {x: end}) for residual in system.residuals))
        if 0 in on_end or any(f.has(x) for f in sp.Tuple(*system.equations).atoms(*_LEVELLING)):
            return 0 not in on_end
        anywhere = {y: acb(k + 2).log() / (k + 2) for k, y in enumerate(sp.ordered(on_end.free_symbols))}
        sizes = [abs(ball) for ball in Values(anywhere).enclose(on_end) if ball.is_finite()]
        return not any(a.overlaps(b) for a, b in combinations([*sizes, arb(0)], 2))

    return [[str(counts(u.symbol, end, closed)) for end, _, closed in u.domain.ends] for u in system.unknowns]


def is_enclosed(system: System) -> bool:
    """Whether the search is one by intervals, along one unknown."""
    if is_costly(system) or system.residuals.has(sp.I, *_NO_INTERVALS):
        return False
    return all(x.is_extended_real for x in system.residuals.free_symbols) and bool(in_one_unknown(system))


def _line(system: System, source: RootSource) -> str:
    """The call that makes a `_Line`, if the system comes down to one unknown."""
    if (reduced := in_one_unknown(system)) is None or source.printer.complex_valued:
        return ""
    line, whole = reduced
    (x,), residual = line.symbols, line.equations[0].residual
    takes_intervals = is_enclosed(system)
    slope = line.jacobian[0][0].replace(sp.DiracDelta, lambda *_: sp.S.Zero)
    if takes_intervals:
        jumps = sp.ordered(residual.atoms(*records.STEPS, sp.Rel))
        more = [s for node in jumps for s in records.switches(node) if s.has(x)]
        doc = "The residual in one unknown, its slope, and what vanishes at its jumps."
    else:
        more = [sp.Add(*(sp.Abs(term, evaluate=False) for term in additive_terms(residual, [x])))]
        doc = "The residual in one unknown, its slope, and the size of its terms."
    both, values = [x, *source.given], [*map(stable_form, (residual, slope, *more))]
    name = source.define("_residual", both, values, doc=doc)
    unknowns = source.define("_unknowns", both, [*map(stable_form, whole)])
    return f"{source.use('_Line')}({name}, {takes_intervals}, {system.symbols.index(x)}, {unknowns})"


def print_search(system: System, source: RootSource) -> None:
    """Set `several<suffix>` at the points that have another root, and there make `root<suffix>` NaN."""
    suffix, starts = source.suffix, str(number_of_starts(system))
    equations, intervals = f"_equations{suffix}", f"_intervals{suffix}"
    last = [source.values, f"root{suffix}"]
    use = source.use
    source.failure = f"{use('np.where')}(several{suffix}, {use('_SEVERAL_ROOTS')}, {use('_NO_CONVERGENCE')})"
    if system.is_complex:
        upper = [str(unknown.domain.kind == "upper") for unknown in system.unknowns]
        source.call("root several", "_sole_complex", equations, f"_admissible{suffix}", upper, starts, *last)
        return
    source.lines += bracketed("ends = [", holding_ends(system), "]")
    if line := _line(system, source):
        source.call("root several", "_sole_on_line", line, intervals, "ends", *last)
    else:
        source.call("root several", "_sole_real", equations, intervals, "ends", starts, *last)
