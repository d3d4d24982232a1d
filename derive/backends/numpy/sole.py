"""The functions of a generated module that make sure, at each point, that its root is the only one."""

import math
from functools import lru_cache
from itertools import combinations

import sympy as sp

from resolvent.derive.backends.numpy.equations import print_given, size_of_terms
from resolvent.derive.backends.numpy.layout import bracketed
from resolvent.derive.backends.numpy.root_source import RootSource
from resolvent.derive.backends.numpy.stable import stable_form
from resolvent.derive.backends.systems.faces import faces, on_end
from resolvent.derive.backends.systems.searching import in_one_unknown, is_costly, number_of_starts
from resolvent.derive.kernel.stages import System
from resolvent.derive.language import calls, records
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.substitution import settle
from resolvent.derive.language.vectors import Entry, Length

# These come closer to a constant than any precision can tell.
_LEVELLING = records.having(lambda record: record.levels != (None, None))
_NO_INTERVALS = (sp.atan2, *records.having(lambda r: not r.is_holomorphic and not r.is_piecewise))


def _sizes_anywhere(formulas: sp.Tuple) -> list[float]:
    """The finite magnitudes of the formulas at a point that is not special."""
    anywhere = {
        y: sp.Float(math.log(k + 2) / (k + 2), 30) for k, y in enumerate(sp.ordered(formulas.free_symbols))
    }
    values = (unfold(formula, primitives=True).xreplace(anywhere).evalf(30) for formula in formulas)
    return [abs(complex(value)) for value in values if value.is_finite and not value.has(sp.Function)]


@lru_cache(maxsize=64)
def holding_ends(system: System, in_doubt: bool = False) -> list[list[str]]:
    """Whether a root that float64 finds on each end counts.

    One next to an open end can round to it, unless the end is 0 or makes an equation hold by itself, as a
    correlation of 1 does. Under a mean that cannot always be seen, and then the root counts if `in_doubt`.
    """

    def counts(x: sp.Symbol, end: sp.Expr, inward: int, is_closed: bool) -> bool:
        if is_closed or end.is_infinite or end == 0:
            return is_closed
        if is_costly(system):
            if not in_doubt:
                return False
            left = {on_end(residual, x, end, inward) for residual in system.residuals}
            return 0 not in left and len(left) == len(system.unknowns)
        there = sp.Tuple(*(settle(residual, {x: end}) for residual in system.residuals))
        if 0 in there or any(f.has(x) for f in sp.Tuple(*system.equations).atoms(*_LEVELLING)):
            return 0 not in there
        return not any(
            math.isclose(a, b, abs_tol=1e-25) for a, b in combinations([*_sizes_anywhere(there), 0], 2)
        )

    return [[str(counts(u.symbol, *end)) for end in u.domain.ends] for u in system.unknowns]


def has_open_root(system: System) -> bool:
    """Whether an open end other than 0 solves an equation."""
    pairs = zip(system.unknowns, holding_ends(system, True), strict=True)
    ends = (pair for unknown, flags in pairs for pair in zip(unknown.domain.ends, flags, strict=True))
    return any(flag == "False" and not end.is_infinite and end != 0 for (end, _, _), flag in ends)


def print_ends(system: System, source: RootSource, in_doubt: bool = False) -> str:
    source.lines += bracketed("ends = [", holding_ends(system, in_doubt), "]")
    return "ends"


def is_enclosed(system: System) -> bool:
    """Whether the search is one by intervals, along one unknown, and nothing else has a say."""
    return not (system.given or system.select) and _takes_intervals(system)


def accepts_intervals(formulas: sp.Basic) -> bool:
    if formulas.has(*calls.COSTLY, sp.I, Entry, Length, *_NO_INTERVALS):
        return False
    return all(x.is_extended_real for x in formulas.free_symbols)


def _takes_intervals(system: System) -> bool:
    return accepts_intervals(system.residuals) and not faces(system) and bool(in_one_unknown(system))


def print_line(system: System, source: RootSource) -> str:
    """The call that makes a `_Line`, if the system comes down to one unknown."""
    # An objective is real, even where its steps are not.
    if (reduced := in_one_unknown(system)) is None or (
        source.printer.complex_valued and not system.objective
    ):
        return ""
    line, whole = reduced
    (x,), residual = line.symbols, line.equations[0].residual
    takes_intervals = _takes_intervals(system)
    slope = line.jacobian[0][0].replace(sp.DiracDelta, lambda *_: sp.S.Zero)
    if takes_intervals:
        jumps = sp.ordered(residual.atoms(*records.STEPS, sp.Rel))
        more = [s for node in jumps for s in records.switches(node) if s.has(x)]
        doc = "The residual in one unknown, its slope, and what vanishes at its jumps."
    else:
        more = [size_of_terms(residual, [x], is_absolute=bool(faces(line)))]
        doc = "The residual in one unknown, its slope, and the size of its terms."
    both, values = [x, *source.given], [*map(stable_form, (residual, slope, *more))]
    for face in faces(line):
        there = [stable_form(formula) for formula in (*face.residuals, size_of_terms(face.residuals[0], [x]))]
        for k, value in zip((0, 2), there, strict=True):
            values[k] = sp.Piecewise((value, sp.Eq(x, face.place)), (values[k], True))
    name = source.define("_residual", both, values, doc=doc)
    unknowns = source.define("_unknowns", both, [*map(stable_form, whole)])
    return f"{source.use('_Line')}({name}, {takes_intervals}, {system.symbols.index(x)}, {unknowns})"


def print_finder(system: System, source: RootSource, for_balls: bool = False) -> str:
    """Set `search<suffix>(p, root)` to find every root. `for_balls`, all ends but an open 0 count."""
    suffix, starts, use = source.suffix, str(number_of_starts(system, for_balls)), source.use
    equations, intervals = f"_equations{suffix}", f"_intervals{suffix}"
    if system.is_complex:
        upper = [str(unknown.domain.kind == "upper") for unknown in system.unknowns]
        source.call(
            "search", "partial", use("_complex_roots"), equations, f"_admissible{suffix}", upper, starts
        )
        return f"search{suffix}"
    if for_balls:
        flags = [
            [str(not end.is_infinite and (closed or end != 0)) for end, _, closed in u.domain.ends]
            for u in system.unknowns
        ]
        source.lines += bracketed("ends = [", flags, "]")
    else:
        print_ends(system, source)
    if line := print_line(system, source):
        source.call("search", "partial", use("_roots_on_line"), line, intervals, "ends")
    else:
        source.call(
            "search",
            "partial",
            use("_roots_from_starts"),
            equations,
            intervals,
            "ends",
            starts,
            str(system.residuals.has(Expectation)),
        )
    return f"search{suffix}"


def failure_if_several(source: RootSource) -> str:
    use = source.use
    return f"{use('np.where')}(several{source.suffix}, {use('_SEVERAL_ROOTS')}, {use('_NO_CONVERGENCE')})"


def print_search(system: System, source: RootSource) -> None:
    """Set `several<suffix>` where there is another admissible root, and there make `root<suffix>` NaN."""
    search, values, root = print_finder(system, source), source.values, f"root{source.suffix}"
    given = [print_given(system, source)] if system.given else []
    if system.has_start:
        source.call("root several", "_sole_if_excluded", search, values, root, *given)
    else:
        source.call("root several", "_sole", f"{search}({values}, {root})", values, *given)
    source.failure = failure_if_several(source)
