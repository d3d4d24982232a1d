"""An expectation as source: its integrand, the places that quadrature must not miss, and the call."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import islice, product

import sympy as sp

from resolvent.derive.backends.numpy.expressions import ONE, PI, as_complex
from resolvent.derive.backends.numpy.layout import bracketed
from resolvent.derive.backends.numpy.names import LocalNames
from resolvent.derive.backends.numpy.nesting import iterated, vanishing_root
from resolvent.derive.backends.numpy.source import Source, Uses
from resolvent.derive.backends.numpy.stable import with_stable_functions
from resolvent.derive.backends.statements import means_in
from resolvent.derive.calculus.expectations.calculus import integrand_at
from resolvent.derive.language import records
from resolvent.derive.language.calls import Solved
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import normal_cdf, sigmoid, softplus, unfold
from resolvent.derive.language.jumps import divisors
from resolvent.derive.language.laws import Loop, StandardNormal
from resolvent.derive.language.proximal import Proximal
from resolvent.derive.language.sums import Lattice

# `Printer.function`: the source of a function, from its name, its arguments and what it returns.
Define = Callable[..., Source]
# A place and the width of what happens there, as runtime/quadrature.py reads them.
Breakpoint = tuple[sp.Expr, sp.Expr]


def print_expectation(
    name: str, expectation: Expectation, arguments: Sequence[sp.Symbol], define: Define
) -> list[Source]:
    """The source of `def name(*arguments)` and of the functions that it hands to the quadrature."""
    law, (x, *others) = expectation.law, expectation.variables
    if law.quadrature is None or law.standard[2] != law or depth_of(expectation) > 2:
        raise InputError(f"No NumPy code can be generated for {expectation}. Use --digits.")
    integrand = unfold(expectation.integrand)
    if depth_of(expectation) == 2 and (square := vanishing_root(expectation)) is not None:
        return _print_with_root(name, expectation, square, arguments, define)
    if others:
        integrand, x = iterated(unfold(expectation), lambda f, *variables: has_parity(f, variables, -1))
    if integrand.has(sp.DiracDelta):
        raise InputError(f"No NumPy code can be generated for the integrand {integrand}. Use --digits.")
    # The quadrature takes its constants from the first two arguments.
    inner = [ONE, PI, *(symbol for symbol in arguments if symbol not in (ONE, PI))]
    normal = isinstance(law, StandardNormal)
    nested = integrand.has(Expectation)
    shifted, weight, offset = _tilted(integrand, x) if normal and not nested else (integrand, sp.S.One, {})
    breakpoints, levels = ([], []) if isinstance(law, Loop) else find_breakpoints(shifted, x)
    breakpoints = [(place.xreplace(offset), width.xreplace(offset)) for place, width in breakpoints]
    levels = [level.xreplace(offset) for level in levels]
    means = {node: sp.Dummy(real=node.is_real) for node in means_in(shifted)}
    formula = weight * _without_overflow(shifted.xreplace(means)).xreplace(offset)
    formula = formula.xreplace({symbol: node for node, symbol in means.items()})
    names, use = LocalNames(), Uses()
    values = [names[symbol] for symbol in inner[2:]]
    constants = [names[ONE], names[PI]] if ONE in arguments else [f"{use('np.float64')}(1)", use("np.pi")]
    call: list[str | list[str]] = ["_f", [*constants, *values]]
    fields = [f"{name}_integrand", f"{name}_breakpoints"]
    sources = [define(f"{name}_integrand", [x, *inner], formula)]

    def auxiliary(suffix: str, value: sp.Expr) -> str:
        sources.append(define(f"{name}_{suffix}", arguments, value))
        return f"{name}_{suffix}({', '.join(names[symbol] for symbol in arguments)})"

    opening = f"return {use(law.quadrature)}("
    call += [names[value] if value.is_Symbol else auxiliary(key, value) for key, value in law.shape.items()]
    for place, _ in law.point_masses if divisors(integrand, x) else ():
        sources.append(define(f"{name}_atom", inner, integrand_at(integrand, x, place)))
        call.append(f"atom={name}_atom")
    if law.centre == 0:
        breakpoints += moved_mass(integrand, x) if normal and not nested else []
        if has_parity(integrand, [x], 1):
            fields.append("is_even=True")
        elif (shift := distance_from_odd(integrand, x)) is not None:
            # No precision can tell a true 0 from a small mean. As a factor it keeps the NaN of a divergence.
            opening = f"return {auxiliary('is_shifted', sp.sign(shift)) if shift else 0} * {law.quadrature}("
    sources.append(define(f"{name}_breakpoints", inner, [list(pair) for pair in breakpoints]))
    if normal and (scale := _scale_of(integrand, x, set(arguments))) is not None:
        sources.append(define(f"{name}_scale", inner, scale))
        fields.append(f"scale={name}_scale")
    if levels:
        sources.append(define(f"{name}_levels", [x, *inner], levels))
        fields.append(f"levels={name}_levels")
    body = [*bracketed(f"_f = {use('_Integrand')}(", fields, ")"), *bracketed(opening, call, ")")]
    return [*sources, use.function(name, [names[symbol] for symbol in arguments], body)]


def depth_of(expectation: Expectation) -> int:
    """How many levels of integration it takes."""
    own = 0 if isinstance(expectation.law, Lattice) else len(expectation.variables)
    return own + max(map(depth_of, means_in(expectation.integrand)), default=0)


def _scale_of(integrand: sp.Expr, x: sp.Symbol, known: set[sp.Symbol]) -> sp.Expr | None:
    """Σ|a|, if the integrand holds x only in terms a·x, which can all vanish."""
    terms = [node for node in sp.ordered(integrand.atoms(sp.Mul)) if x in node.args]
    slopes = [term / x for term in terms]
    if any(a.is_number or not a.free_symbols <= known or a.has(Expectation) for a in slopes):
        return None
    return (
        None
        if integrand.xreplace(dict.fromkeys(terms, sp.Dummy(real=True))).has(x)
        else sp.Add(*map(abs, slopes))
    )


def _print_with_root(
    name: str, expectation: Expectation, square: sp.Expr, arguments: Sequence[sp.Symbol], define: Define
) -> list[Source]:
    """The mean as a function of √square, which near 0 has a far larger error than the mean has."""
    root, names, use = sp.Dummy("root", nonnegative=True), LocalNames(), Uses()
    powers = {p: root ** (2 * p.exp) for p in expectation.atoms(sp.Pow) if p.base == square}
    values = [names[symbol] for symbol in arguments]
    body = bracketed(f"return {use('_at_root')}(", [f"{name}_at", f"{name}_square", values], ")")
    sources = [
        *print_expectation(f"{name}_at", expectation.xreplace(powers), [*arguments, root], define),
        define(f"{name}_square", arguments, sp.factor(square)),
    ]
    return [*sources, use.function(name, values, body)]


def find_breakpoints(integrand: sp.Expr, x: sp.Symbol) -> tuple[list[Breakpoint], list[sp.Expr]]:
    """Kinks, poles and steep places in closed form, and the functions whose zeros give the others."""
    breakpoints: list[Breakpoint] = []
    levels: list[sp.Expr] = []
    # Along a path in the plane a complex level has no zeros to find, and each try would solve a system.
    is_path = any(node.has(sp.I) for node in integrand.atoms(Solved))
    for level, steep in critical_levels(integrand, x):
        if is_path and level.has(sp.I):
            continue
        for branch in islice(branches(through_prox(level, x), x), 32):
            if not branch.has(x):
                continue
            coefficients = _coefficients(branch, x)
            if len(coefficients) == 2:
                slope, offset = coefficients
                breakpoints.append((-offset / slope, 1 / abs(slope) if steep else sp.S.Zero))
            elif len(coefficients) == 3:
                a, b, c = coefficients
                vertex, discriminant = -b / (2 * a), sp.expand(b**2 - 4 * a * c)
                root = sp.sqrt(discriminant if discriminant.is_nonnegative else as_complex(discriminant))
                breakpoints.append((vertex, 1 / sp.sqrt(abs(a)) if steep else sp.S.Zero))
                if discriminant != 0:
                    width = 1 / abs(root) if steep else sp.S.Zero
                    breakpoints += [(vertex + sign * root / (2 * a), width) for sign in (1, -1)]
            elif not level.has(Expectation):
                levels += [] if branch.is_positive or branch.is_negative else [level]
                levels += _turning_level(branch, x)
    if any(place == 0 and width != 0 for place, width in breakpoints):
        breakpoints = [pair for pair in breakpoints if pair != (0, 0)]
    return list(dict.fromkeys(breakpoints)), list(dict.fromkeys(levels))


def through_prox(level: sp.Expr, *variables: sp.Symbol) -> sp.Expr:
    """If the level is linear in a proximal point, one in that point's argument that has the same zero."""
    if len(nodes := level.atoms(Proximal)) != 1:
        return level
    [node], p = nodes, sp.Dummy(real=True)
    line, (penalty, t, x, *values) = _coefficients(level.xreplace({node: p}), p), node.args
    if len(line) != 2 or sp.Tuple(*line).has(*variables):
        return level
    place = -line[1] / line[0]
    moved = line[0] * (x - place - t * penalty.at(penalty.slope, place, values))
    return level if moved.has(sp.nan, sp.zoo, sp.oo, -sp.oo, sp.I) else moved


@lru_cache(maxsize=256)
def _turning_level(branch: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    """A peak can stand where a level turns, without reaching 0: that of exp(n·g) is at the maximum of g."""
    slope = branch.as_independent(x, as_Add=False)[1].diff(x)
    is_usable = slope.has(x) and not slope.has(sp.Derivative, sp.DiracDelta, sp.I)
    return [slope] if is_usable and not (slope.is_nonnegative or slope.is_nonpositive) else []


def critical_levels(integrand: sp.Expr, x: sp.Symbol) -> Iterator[tuple[sp.Expr, bool]]:
    """Each g such that something happens at g = 0, and whether it is spread over |g| ≲ 1."""
    seen, waiting = set(), [integrand]
    while waiting:
        if (node := waiting.pop()) in seen or not node.has(x):
            continue
        seen.add(node)
        waiting += () if isinstance(node, Expectation) else reversed(node.args)
        if isinstance(node, Expectation):
            yield from _swept_levels(node, x)
        elif isinstance(node, Proximal):
            yield node.args[2], True
            yield from _penalty_levels(node)
        elif switches := records.switches(node):
            yield from ((switch, False) for switch in switches)
        elif node.is_Pow and node.exp.has(x):
            yield node.exp * sp.log(node.base), True
        elif node.is_Pow and not (node.exp.is_Integer and 0 < node.exp < 100):
            yield node.base, False
        elif isinstance(node, records.PARTLY_REAL):
            yield from ((node.args[0] - value, False) for value in records.BY_CLASS[node.func].branch_points)
        elif node.is_Function and not isinstance(
            node, sp.sin | sp.cos | sp.Piecewise | sp.And | sp.Or | sp.Not
        ):
            yield from ((u, True) for u in node.args if u.has(x))
            # The peak of exp(-k·g²) is where g changes sign, which g² does not.
            powers = sorted(node.atoms(sp.Pow), key=sp.default_sort_key)
            yield from ((power.base, False) for power in powers if not _coefficients(power.base, x))


def _penalty_levels(node: Proximal) -> Iterator[tuple[sp.Expr, bool]]:
    """The critical levels of the penalty's slope, at the proximal point."""
    penalty = node.penalty
    for level, steep in critical_levels(penalty.slope, penalty.variable):
        yield penalty.at(level, node, node.args[3:]), steep


def _swept_levels(inner: Expectation, x: sp.Symbol) -> Iterator[tuple[sp.Expr, bool]]:
    """The critical levels of an inner mean: where those of its integrand pass the bulk or an edge."""
    w = inner.variables[-1]
    for level, steep in critical_levels(inner.integrand, x):
        for anchor in inner.law.anchors:
            if not (swept := level.xreplace({w: anchor})).has(sp.nan, sp.zoo):
                yield swept, steep
        line = _coefficients(level, w)
        if isinstance(inner.law, StandardNormal) and len(line) == 2:
            yield (line[0], steep) if line[0].has(x) else (line[1] / line[0], True)


def branches(level: sp.Expr, x: sp.Symbol) -> Iterator[sp.Expr]:
    """The smooth formulas that a piecewise expression is made of."""
    if not level.has(x) or level.is_Atom:
        yield level
    elif isinstance(level, sp.Max | sp.Min | sp.Piecewise):
        for argument in level.args:
            yield from branches(argument[0] if isinstance(level, sp.Piecewise) else argument, x)
    elif isinstance(level, sp.Abs) and level.args[0].is_real:
        for branch in branches(level.args[0], x):
            yield from (branch, -branch)
    elif isinstance(level, records.STEPS):
        yield from (level.func(1), level.func(-1))
    elif level.is_Add or level.is_Mul or (level.is_Pow and level.exp.is_positive):
        yield from (level.func(*parts) for parts in product(*(islice(branches(a, x), 8) for a in level.args)))
    else:
        yield level


def _coefficients(polynomial: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    """The unexpanded coefficients, leading one first. Empty if it is no polynomial of degree 8 or less."""
    if polynomial.has(Expectation) or not polynomial.is_polynomial(x):
        return []
    found: list[sp.Expr] = []
    for k in range(9):
        found.insert(0, polynomial.subs(x, 0))
        polynomial = polynomial.diff(x) / (k + 1)
        if polynomial == 0:
            return found
    return []


def moved_mass(integrand: sp.Expr, z: sp.Symbol) -> list[Breakpoint]:
    """For terms polynomial·exp(g), the peak of g - z²/2, which is at infinity if the mean diverges."""
    breakpoints = []
    for term in sp.Add.make_args(integrand):
        factors = [factor for factor in sp.Mul.make_args(term) if not factor.is_polynomial(z)]
        if not factors or not all(isinstance(factor, sp.exp) for factor in factors):
            continue
        g = _coefficients(sp.Add(*(sp.re(factor.exp) for factor in factors)) - z**2 / 2, z)
        if len(g) >= 3:
            diverges = sp.Ne(g[0], 0) if len(g) % 2 == 0 else g[0] > 0
            peak = -g[1] / (2 * g[0]) if len(g) == 3 else 0
            breakpoints.append((sp.Piecewise((sp.oo, diverges), (peak, True)), sp.S.NegativeOne))
    return breakpoints


def has_parity(integrand: sp.Expr, variables: Sequence[sp.Symbol], sign: int) -> bool:
    """Whether f(-z) = sign·f(z) is plain to see, with all the variables in z."""
    if any(node.has(*variables) for node in integrand.atoms(Proximal)):
        return False
    means = {}
    for inner in means_in(integrand):  # a symbol of the same parity stands for each
        both = [*variables, *(inner.variables if inner.law.centre == 0 else ())]
        power = next((k for k in (0, 1) if has_parity(inner.integrand, both, (-1) ** k)), None)
        if power is None or inner.law.has(*variables):
            return False
        means[inner] = sp.Dummy(real=True) * variables[0] ** power
    symmetric = integrand.xreplace(means).replace(lambda node: node.has(*variables), _symmetric_form)
    difference = symmetric.xreplace({z: -z for z in variables}) - sign * symmetric
    return bool(difference == 0 or (sp.count_ops(difference) < 60 and sp.expand_mul(difference) == 0))


def _symmetric_form(node: sp.Basic) -> sp.Basic:
    """The node in terms of functions that SymPy knows to be even or odd."""
    if isinstance(node, sp.Max) and len(node.args) == 2 and isinstance(inner := node.args[1], sp.Min):
        low, (high, *rest) = node.args[0], inner.args
        if len(rest) == 1 and (high - low).is_positive:
            return (low + high + abs(rest[0] - low) - abs(rest[0] - high)) / 2
    if isinstance(node, sp.Max) and len(node.args) == 2:
        return (sum(node.args) + abs(node.args[0] - node.args[1])) / 2
    forms: dict[type, Callable[[sp.Expr], sp.Expr]] = {
        sigmoid: lambda x: (1 + sp.tanh(x / 2)) / 2,
        softplus: lambda x: x / 2 + sp.log(2 * sp.cosh(x / 2)),
        normal_cdf: lambda x: (1 + sp.erf(x / sp.sqrt(2))) / 2,
        sp.Heaviside: lambda x: (1 + sp.sign(x)) / 2,
    }
    return forms[node.func](node.args[0]) if node.func in forms else node


def distance_from_odd(integrand: sp.Expr, z: sp.Symbol) -> sp.Expr | None:
    """Σ|b| over the arguments a·z + b, if without these shifts the integrand is odd."""
    if integrand.has(Expectation):
        return sp.S.Zero if has_parity(integrand, [z], -1) else None
    sums = sorted(integrand.atoms(sp.Add), key=sp.default_sort_key)
    lines = {node: line for node in sums if len(line := _coefficients(node, z)) == 2}
    if not has_parity(integrand.xreplace({node: a * z for node, (a, _) in lines.items()}), [z], -1):
        return None
    shift = sp.Add(*(abs(b) for _, b in lines.values()))
    return None if shift.is_positive else shift


def _tilted(integrand: sp.Expr, z: sp.Symbol) -> tuple[sp.Expr, sp.Expr, dict[sp.Symbol, sp.Expr]]:
    """For odd g, E g(az + b) = E[g(az)·sinh(δz)]·exp(-δ²/2) with δ = b/a, which does not cancel at small δ.

    Returns the integrand with a new symbol for b, a weight, and that symbol's value: 0 where δ is small.
    """
    unchanged: tuple[sp.Expr, sp.Expr, dict[sp.Symbol, sp.Expr]] = integrand, sp.S.One, {}
    sums = sorted(integrand.atoms(sp.Add), key=sp.default_sort_key)
    lines = {node: line for node in sums if len(line := _coefficients(node, z)) == 2}
    ratios = {sp.cancel(b / a) for a, b in lines.values()}
    # At a pole the new form would give a principal value where there is no mean.
    poles = integrand.has(sp.coth, sp.csch, sp.cot, sp.csc) or any(
        power.has(z) and not (power.exp.is_positive or power.base.is_positive)
        for power in integrand.atoms(sp.Pow)
    )
    if poles or len(ratios) != 1 or not all(line.is_real for line in lines):
        return unchanged
    u, rest = sp.Dummy("u", real=True), sp.Dummy("b", real=True)
    g = integrand.xreplace({node: a * u for node, (a, _) in lines.items()})
    if g.has(z) or not has_parity(g, [u], -1):
        return unchanged
    a, b = next(iter(lines.values()))
    near = abs(b) < sp.Rational(701, 1024) * abs(a)  # no round ratio lands on this seam
    delta = sp.Piecewise((b / a, near), (0, True))
    weight = sp.Piecewise((sp.sinh(delta * z) * sp.exp(-(delta**2) / 2), near), (1, True))
    shifted = integrand.xreplace({node: k * z + k / a * rest for node, (k, _) in lines.items()})
    return shifted, weight, {rest: sp.Piecewise((0, near), (b, True))}


def _without_overflow(integrand: sp.Expr) -> sp.Expr:
    """Forms that hold in the far tails, where exp and cosh overflow and 1 - tanh² cancels."""

    def sech(x: sp.Expr) -> sp.Expr:
        return 2 * sp.exp(-abs(x)) * sigmoid(2 * abs(x))

    def real_call(node: sp.Expr, function: type) -> bool:
        return isinstance(node, function) and bool(node.args[0].is_real)  # type: ignore[attr-defined]

    def rewritten(node: sp.Expr) -> sp.Expr:
        if real_call(node, sp.sech):
            return sech(node.args[0])
        if node.is_Pow and node.exp.is_negative and real_call(node.base, sp.cosh):
            return sech(node.base.args[0]) ** -node.exp
        if node.is_Pow and node.exp.is_negative and real_call(node.base - 1, sp.exp):
            return sigmoid(-(node.base - 1).exp) ** -node.exp
        return node

    return with_stable_functions(integrand).replace(lambda node: isinstance(node, sp.Expr), rewritten)
