"""Where a mean cannot be differentiated under the sign, since a kink carries mass or meets another."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import combinations, product

import sympy as sp

from resolvent.derive.language import records
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.forms import factored, is_undefined
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.jumps import hidden_jumps, with_steps
from resolvent.derive.language.sums import Lattice


def outer_nodes(f: sp.Basic) -> Iterator[sp.Basic]:
    """Innermost first, and none from inside a mean."""
    for part in () if isinstance(f, Expectation) else f.args:
        yield from outer_nodes(part)
    yield f


def zero_of(s: sp.Expr, x: sp.Symbol) -> dict[sp.Symbol, sp.Expr] | None:
    """Where s vanishes, as the value of one symbol."""
    # A sum has no slope in its ends.
    ends = sp.Tuple(*s.atoms(Lattice)).free_symbols
    for symbol in sorted(s.free_symbols - ends, key=lambda symbol: (symbol != x, symbol.name)):
        if (slope := s.diff(symbol)).is_nonzero and not slope.has(symbol):
            return {symbol: factored(symbol - s / slope)}
    return None


def value_at(f: sp.Expr, locus: Mapping[sp.Symbol, sp.Expr] | None) -> sp.Expr:
    with suppress(TypeError, ValueError):  # SymPy refuses to order what is infinite.
        moved = unfold(f.xreplace(locus or {}), primitives=True)
        is_regular = not any(is_undefined(p.xreplace(locus or {})) for p in f.atoms(sp.Pow, sp.log))
        return factored(sp.expand(moved)) if is_regular and not is_undefined(moved) else sp.nan
    return sp.nan


def _means(mean: Expectation) -> list[Expectation]:
    """The mean and those inside it, innermost first."""
    return list(dict.fromkeys(x for x in sp.postorder_traversal(mean) if isinstance(x, Expectation)))


def _on_atoms(means: Sequence[Expectation], *formulas: sp.Expr) -> list[tuple[sp.Expr, ...]]:
    """The formulas as they are, and with their variables on the atoms of their laws in every way."""
    found = [formulas]
    for mean in means:
        x, places = mean.variables[0], [place for place, _ in mean.law.point_masses]
        moved = [[value_at(g, {x: p}) for g in row] for row in found if sp.Tuple(*row).has(x) for p in places]
        found = list(dict.fromkeys([*found, *(tuple(row) for row in moved if sp.nan not in row)]))
    return found


def _flattening(g: sp.Expr, variables: set[sp.Symbol]) -> list[sp.Expr]:
    """Formulas that vanish where g is 0 for all values of the variables."""
    if not (used := list(sp.ordered(variables & g.free_symbols))):
        return [g]
    if g.is_polynomial(*used):
        factors = sp.Poly(g, *used).coeffs()
        return factors if len(factors) == 1 else [sp.Add(*(c**2 for c in factors))]
    rests = {y: value_at(g, {y: sp.S.Zero}) for y in sp.ordered(g.free_symbols - variables)}
    return [y if rest == 0 else y**2 + rest**2 for y, rest in rests.items() if not rest.has(*used)]


def degeneracies(mean: Expectation) -> Iterator[sp.Expr]:
    """Formulas that vanish where a kink of the integrand may carry some of the laws' mass."""
    means, nodes = _means(mean), sp.preorder_traversal(unfold(mean.integrand))
    variables = {x for inner in means for x in inner.variables}
    for switch in dict.fromkeys(s for node in nodes for s in records.switches(node)):
        found = [switch]
        for inner in means:
            found += [
                d
                for g in found
                if g.has(*inner.variables)
                for d in inner.law.degeneracies(g, inner.variables)
            ]
        for formula in found:
            yield from (d for (g,) in _on_atoms(means, formula) for d in _flattening(g, variables))


def jumps_on_an_atom(mean: Expectation) -> bool:
    """Whether a smooth integrand has a jump on an atom of another variable, as atan2(y, z) has at y = 0."""
    means = _means(mean)
    variables = {x for inner in means for x in inner.variables}
    for inner in means:
        for place in (place for place, mass in inner.law.point_masses if not mass.is_zero):
            f = with_steps(unfold(inner.integrand))
            with suppress(TypeError, ValueError):  # SymPy refuses to order what is infinite.
                g = f.xreplace({inner.variables[0]: place})
                if is_undefined(g) or not g.has(*variables):
                    continue
                if with_steps(g) != g or (hidden_jumps(g, variables) and not hidden_jumps(f, variables)):
                    return True
    return False


def _formulas(switch: sp.Expr, variables: Sequence[sp.Symbol]) -> list[sp.Expr]:
    """The formulas that a switch has between its own kinks."""
    for node in outer_nodes(switch):
        if isinstance(node, sp.Max | sp.Min | sp.Abs) and node.has(*variables):
            options = (node.args[0], -node.args[0]) if isinstance(node, sp.Abs) else node.args
            return [g for option in options for g in _formulas(switch.xreplace({node: option}), variables)]
    return [switch]


def _meeting(g: sp.Expr, h: sp.Expr, variables: Sequence[sp.Symbol]) -> sp.Expr:
    """A formula that vanishes where two polynomial switches mark the same kink. For others it is 1."""
    used = [x for x in variables if g.has(x) or h.has(x)]
    is_shared = any(g.has(x) and h.has(x) for x in used)
    if not (is_shared and g.is_polynomial(*used) and h.is_polynomial(*used)):
        return sp.S.One
    if len(used) == 1:
        return sp.resultant(g, h, *used)
    p, q = (sp.Poly(switch, *used) for switch in (g, h))
    columns = [(p.coeff_monomial(m), q.coeff_monomial(m)) for m in sorted({*p.monoms(), *q.monoms()})]
    return sp.Add(*((a * d - b * c) ** 2 for (a, b), (c, d) in combinations(columns, 2)))


def collisions(slope: Expectation, x: sp.Symbol, at_any_order: bool = False) -> Iterator[sp.Expr]:
    """Formulas that vanish where a mean, differentiated in x under the sign, takes a jump at its midpoint.

    There a step's switch vanishes on an interval, a delta meets a jump, or a delta's derivative meets a kink.
    With `at_any_order` the mean is yet to be differentiated, so each of its kinks may become any of these.
    """
    means, f = _means(slope), unfold(slope.integrand)
    variables = list(dict.fromkeys(z for mean in means for z in mean.variables))
    formulas: dict[sp.Basic, list[sp.Expr]] = {
        node: [g for switch in switches for g in _formulas(switch, variables)]
        for node in sp.preorder_traversal(f)
        if (switches := node.args[:1] if isinstance(node, sp.DiracDelta) else records.switches(node))
        and node.has(*variables)
    }
    jumps: list[sp.Basic] = [
        node for node in formulas if isinstance(node, (*records.STEPS, sp.DiracDelta, sp.Rel))
    ]
    of_density = [mean.variables[0] - place for mean in means for place in mean.law.kinks]
    for node in formulas if at_any_order else jumps:
        placed = (g for formula in formulas[node] for (g,) in _on_atoms(means, formula))
        for flat in (g for g in placed if g.free_symbols and not g.has(*variables)):
            is_step = isinstance(node, records.STEPS)
            if not is_step or value_at(f.xreplace({node: sp.Dummy()}) - f, zero_of(flat, x)) != 0:
                yield flat
        if at_any_order or isinstance(node, sp.DiracDelta):
            is_derivative = at_any_order or any(node.args[1:])
            others = [h for other in (formulas if is_derivative else jumps) for h in formulas[other]]
            for g, h in product(formulas[node], dict.fromkeys(others + of_density * is_derivative)):
                if g != h:
                    yield from (_meeting(a, b, variables) for a, b in _on_atoms(means, g, h))
