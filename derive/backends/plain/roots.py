"""The equations of a plain module, and the call of the solver that picks the root which `eval` picks."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from math import prod

import sympy as sp

from resolvent.derive.backends.numpy.layout import Item
from resolvent.derive.backends.numpy.sole import holding_ends
from resolvent.derive.backends.numpy.stable import balanced, newton_form, stable_form
from resolvent.derive.backends.plain.draft import Draft, NotPlainError
from resolvent.derive.backends.systems.searching import is_costly
from resolvent.derive.backends.systems.uniqueness import needs_search, proof_of_uniqueness
from resolvent.derive.kernel.stages import System, off_axis
from resolvent.derive.language.domains import POSITIVE
from resolvent.derive.language.model import Unknown

# A root that is this close to an edge of its domain cannot be told from one on it.
_ROUNDING = sp.Rational(1, 10**12)

# A formula in its stable form, with calls for its means.
Prepare = Callable[[sp.Expr], sp.Expr]


def _centre(unknown: Unknown) -> sp.Expr:
    """Where an unknown with no start begins: at 1, unless its domain is bounded or leaves 1 out."""
    low, high = unknown.domain.low, unknown.domain.high
    if unknown.domain.kind == "upper":
        return sp.I
    if not low.is_infinite:
        return sp.Piecewise((1, low < 1), (2 * low, True)) if high.is_infinite else (low + high) / 2
    return sp.S.One if high.is_infinite else sp.Piecewise((1, high > 1), (high - sp.Max(abs(high), 1), True))


def _continuous(system: System) -> sp.Expr | None:
    """A residual to bisect, which has no pole. Bisection cannot fail, but Newton's method is quicker."""
    if len(system.unknowns) > 1 or is_costly(system):
        return None
    (unknown,), (residual,) = system.unknowns, system.residuals
    if unknown.domain == POSITIVE and balanced(residual, system.symbols):
        return None
    divisors = [p.base for p in residual.atoms(sp.Pow) if p.has(unknown.symbol) and not p.exp.is_nonnegative]
    if all(base.is_nonzero for base in divisors):
        return residual
    # With a pole, it is the numerator that Descartes' rule has counted the roots of.
    return sp.numer(sp.together(residual)) if residual.is_rational_function(unknown.symbol) else None


def _unique_root(system: System, draft: Draft, given: list[sp.Symbol], prepare: Prepare) -> None:
    """The root of a system that is proved to have at most one."""
    both, roots, values = [*system.symbols, *given], draft.listed(system.symbols), draft.listed(given)
    if (residual := _continuous(system)) is not None:
        domain = system.unknowns[0].domain
        # Floats are dense near 0, so an open end there is left out.
        ends = [
            f"{side * 1e-300}" if end == 0 and not closed else draft.text(end)
            for end, side, closed in domain.ends
        ]
        name = draft.define("residual", both, prepare(residual))
        _solve(draft, roots, "_bisection", [name, *ends, *values], as_list=False)
        _check(draft, system.unknowns[:1], [])
        return
    residuals, jacobian = newton_form(system)
    rows = [[*map(prepare, row)] for row in jacobian]
    if len(roots) == 1 and system.symbols[0].is_positive:
        name = draft.define("residual_and_slope", both, (prepare(residuals[0]), rows[0][0]))
        _solve(draft, roots, "_log_newton", [name, *values], as_list=False)
    else:
        name = draft.define("residuals_and_jacobian", both, ([*map(prepare, residuals)], rows))
        signs = ["1" if x.is_positive else "-1" for x in system.symbols]
        if signs == ["1", "1"]:
            _solve(draft, roots, "_log_newton_pair", [name, *values])
        else:
            _solve(draft, roots, "_log_newton_system", [name, signs, *values])
    _check(
        draft, system.unknowns, [t for u in system.unknowns if u.domain != POSITIVE for t in _inside(u, 0)]
    )


def _solve(draft: Draft, roots: list[str], solver: str, call: Sequence[Item], as_list: bool = True) -> None:
    draft.uses.add(solver)
    draft.assign(roots, solver, call, as_list)


def _inside(unknown: Unknown, margin: sp.Expr, is_complex: bool = False) -> list[sp.Basic]:
    """That the root is in its domain, and clear of its open ends. It may have been solved for as complex."""
    x, domain = unknown.symbol, unknown.domain
    height, slack = sp.im(x, evaluate=False), _ROUNDING * sp.Abs(x, evaluate=False)
    if domain.is_complex:
        return [sp.Gt(height, -slack, evaluate=False)] * (domain.kind == "upper")
    tests = [sp.Le(sp.Abs(height, evaluate=False), slack, evaluate=False)] * is_complex
    for end, side, closed in (entry for entry in domain.ends if not entry[0].is_infinite):
        relation = {(1, True): sp.Ge, (1, False): sp.Gt, (-1, True): sp.Le, (-1, False): sp.Lt}[side, closed]
        value = sp.re(x, evaluate=False) if is_complex else x
        tests.append(relation(value, end + (0 if closed else side * margin * abs(end)), evaluate=False))
    return tests


def _check(draft: Draft, unknowns: Sequence[Unknown], tests: Sequence[sp.Basic], cause: str = "") -> None:
    """Raise where the solver failed, or its root fails a test."""
    lost = f"np.isnan({draft.names[unknowns[0].symbol]})"
    if tests:
        whole, name = draft.text(sp.And(*tests, evaluate=False)), draft.fresh("admissible")
        draft.lines.append(f"    {name} = {whole}")
        lost = f"{lost} | ~{name}"
    where = draft.fresh("lost")
    message = f"no root was found for {', '.join(u.name for u in unknowns)} at point {{{where}.argmax()}}"
    draft.refuse(f"({where} := {lost}).any()", f'f"{message}{cause}"')


def _with_reachable_ends(system: System) -> list[Unknown]:
    """The unknowns, with those open ends closed to which a root inside can round."""
    return [
        replace(u, domain=replace(u.domain, low_closed=low == "True", high_closed=high == "True"))
        for u, (low, high) in zip(system.unknowns, holding_ends(system), strict=True)
    ]


def _scale(system: System) -> str:
    """A bound on the scales that the numbers in the equations can make."""
    numbers = system.residuals.atoms(sp.Rational) - {sp.S.Zero}
    return f"{float(min(prod(max(abs(x), 1 / abs(x)) for x in numbers), 10**60)):.0e}".replace("e+", "e")


def _regulated_root(system: System, draft: Draft, given: list[sp.Symbol]) -> None:
    """The physical root of a random matrix. Along its path the unknowns are complex."""
    (moved, path, means), printer = off_axis(system), copy(draft.printer)
    assert not means
    printer.complex_valued = True
    unknowns, roots = list(moved.symbols), draft.listed(system.symbols)
    residuals, far = list(path.residuals), list(path.far)
    jacobian = [list(row) for row in path.jacobian]
    poles = {p.base for p in path.resolvent.atoms(sp.Pow) if p.exp.is_negative}
    if not all(sp.Tuple(*residuals).has(pole) for pole in poles):
        # The trace could diverge while the unknowns settle, so it is followed with them.
        trace = sp.Dummy("trace")
        far.append(path.resolvent.xreplace(dict(zip(unknowns, far, strict=True))))
        residuals.append(trace - path.resolvent)
        jacobian = [
            *([*row, sp.S.Zero] for row in jacobian),
            [*(-path.resolvent.diff(x) for x in unknowns), 1],
        ]
        unknowns, roots = [*unknowns, trace], [*roots, "_"]
    fixed = [path.regulator, *given]
    equations = [*map(stable_form, residuals)], [[stable_form(sp.S(x)) for x in row] for row in jacobian]
    functions = [
        draft.define("residuals_and_jacobian", [*unknowns, *fixed], equations, printer=printer),
        draft.define("far_from_axis", fixed, [*map(stable_form, far)], printer=printer),
    ]
    _solve(draft, roots, "_unregulated_root", [*functions, _scale(system), *draft.listed(given)])
    tests = [test for unknown in system.unknowns for test in _inside(unknown, 0, is_complex=True)]
    assert system.regulated is not None
    shift = system.regulated.shift
    is_shifted = shift.is_nonzero or any((shift / sp.im(z)).is_nonzero for z in draft.upper)
    if system.is_complex and not is_shifted:
        trace = system.regulated.resolvent.xreplace({system.regulated.regulator: 0})
        is_real = sp.Abs(sp.im(trace, evaluate=False), evaluate=False) <= _ROUNDING * abs(trace)
        tests.append(sp.Or(sp.Ne(shift, 0), is_real))
    _check(draft, system.unknowns, tests, ": the inverse may have no limit")


def print_root(system: System, draft: Draft, given: list[sp.Symbol], prepare: Prepare) -> None:
    """Add the equations, and the lines of `evaluate` that find the root or raise."""
    unknowns, names = system.unknowns, ", ".join(unknown.name for unknown in system.unknowns)
    if needs_search(system):
        raise NotPlainError(
            f"it is not proved that the equations have only one root for {names}, so the default module "
            "searches for others at each point",
            f'Pick the root with a start, as in {unknowns[0].name} = {{ domain = "{unknowns[0].domain}", '
            "start = ... }",
        )
    if system.regulated is None and system.spectral is None and proof_of_uniqueness(system):
        _unique_root(system, draft, given, prepare)
        return
    is_complex = True
    if system.regulated is not None:
        _regulated_root(system, draft, given)
    else:
        reachable = unknowns if system.is_complex else _with_reachable_ends(system)
        z, roots = system.spectral, draft.listed(system.symbols)
        given = given if z is None else [z, *(symbol for symbol in given if symbol != z)]
        # Iteration moves each unknown by the equation that it is the left side of.
        sides, order = [equation.lhs for equation in system.equations], [*range(len(roots))]
        order = [*map(sides.index, system.symbols)] if set(sides) == set(system.symbols) else order
        jacobian = [[*map(prepare, system.jacobian[i])] for i in order]
        equations = [prepare(system.residuals[i]) for i in order], jacobian
        name = draft.define("residuals_and_jacobian", [*system.symbols, *given], equations)
        if z is not None:
            _solve(
                draft, roots, "_stieltjes_root", [name, str(len(roots)), _scale(system), *draft.listed(given)]
            )
        else:
            is_complex = system.is_complex
            starts = [draft.text(_centre(u) if u.start is None else u.start) for u in unknowns]
            starts[0] += " + 0j" * is_complex
            ends = [[draft.text(u.domain.ends[side][0]) for u in unknowns] for side in (0, 1)]
            _solve(draft, roots, "_reached_from", [name, starts, *ends, *draft.listed(given)])
        _check(draft, unknowns, [test for u in reachable for test in _inside(u, _ROUNDING, is_complex)])
    real = draft.listed(u.symbol for u in unknowns if is_complex and not u.domain.is_complex)
    draft.lines += [f"    {name} = {name}.real" for name in real]
