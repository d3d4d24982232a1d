"""Cutting the line at an integrand's kinks, and sifting by the deltas that their derivatives leave."""

from collections.abc import Callable

import sympy as sp

from resolvent.derive.calculus.expectations.cases import Case, known_sign
from resolvent.derive.language import records
from resolvent.derive.language.errors import DivergenceError, UndefinedError
from resolvent.derive.language.expectation import Bound
from resolvent.derive.language.forms import (
    NoClosedForm,
    at_zeros,
    coefficients,
    factored,
    is_undefined,
    split_constant,
    tidy,
)

STEPS = (*records.STEPS, sp.Piecewise)
KINKS = (*records.KINKED, sp.Piecewise)
SIGN_PRESERVING = records.having(lambda r: r.is_smooth and r.keeps_sign)

Piece = tuple[sp.Expr, sp.Expr, sp.Expr]


class _Cut(Exception):
    """A kink lies inside the interval."""


def pieces(
    f: sp.Expr,
    z: sp.Symbol,
    case: Case,
    low: sp.Expr = -sp.oo,
    high: sp.Expr = sp.oo,
    cuts: tuple[sp.Expr, ...] = (),
) -> list[Piece]:
    """Intervals from left to right, each with the smooth formula that f has there."""

    def side(root: sp.Expr) -> int:
        if _compare(root, low, case) <= 0:
            return 1
        if _compare(root, high, case) >= 0:
            return -1
        raise _Cut(root)

    try:
        return [(low, high, _smooth(f, z, case, side))]
    except _Cut as cut:
        (point,) = cut.args
    if point in cuts:
        raise UndefinedError("No values of the parameters put the kinks in this order.")
    cuts = (*cuts, point)
    return pieces(f, z, case, low, point, cuts) + pieces(f, z, case, point, high, cuts)


def sign_changes(g: sp.Expr, z: sp.Symbol, case: Case) -> tuple[int, list[sp.Expr]]:
    """A sign and real roots, with multiplicity, such that g has the sign of sign·Π(z - root)."""
    if not g.has(z):
        return case.sign(g), []
    if known := known_sign(g):
        return known, []
    if isinstance(g, SIGN_PRESERVING):
        return sign_changes(g.args[0], z, case)
    if g.is_Pow and g.exp.is_Integer:
        sign, roots = sign_changes(g.base, z, case)
        return sign ** abs(int(g.exp)), roots * min(abs(int(g.exp)), 2 + int(g.exp) % 2)
    if g.is_Mul:
        parts = [sign_changes(factor, z, case) for factor in g.args]
        return int(sp.prod(sign for sign, _ in parts)), [root for _, roots in parts for root in roots]
    try:
        c, b, a = coefficients(g, z, 2)
    except NoClosedForm:
        if (product := factored(g)).is_Pow or len([x for x in sp.Mul.make_args(product) if x.has(z)]) > 1:
            if product == g:
                raise
            return sign_changes(product, z, case)
        return _invert(g, z, case)
    if leading := case.sign(a):
        discriminant = factored(b**2 - 4 * a * c)
        if case.sign(discriminant) < 0:
            return leading, []
        return leading, [factored((-b + way * sp.sqrt(discriminant)) / (2 * a)) for way in (-1, 1)]
    if leading := case.sign(b):
        return leading, [factored(-c / b)]
    return case.sign(c), []


def _invert(g: sp.Expr, z: sp.Symbol, case: Case) -> tuple[int, list[sp.Expr]]:
    """The sign changes of scale·F(x) + shift, for an increasing F."""
    shift, term = g.as_independent(z, as_Add=True)
    scale, function = split_constant(term, z)
    record = records.BY_CLASS.get(function.func)
    if record is None or record.inverse is None:
        raise NoClosedForm
    if not (direction := case.sign(scale)):
        return case.sign(shift), []
    low, high, inverse = record.values.low, record.values.high, record.inverse
    level = -shift / scale
    if _compare(level, low, case) <= 0:
        return direction, []
    if _compare(level, high, case) >= 0:
        return -direction, []
    sign, roots = sign_changes(function.args[0] - inverse(level), z, case)
    return direction * sign, roots


def _compare(point: sp.Expr, other: sp.Expr, case: Case) -> int:
    return 1 if other == -sp.oo else -1 if other == sp.oo else case.sign(point - other)


def _smooth(f: sp.Basic, z: sp.Symbol, case: Case, side: Callable[[sp.Expr], int]) -> sp.Basic:
    """f without its kinks, in a region where `side(root)` is the sign of z - root."""

    def sign(g: sp.Expr) -> int:
        leading, roots = sign_changes(g, z, case)
        return leading and leading * int(sp.prod(map(side, roots)))

    def holds(condition: sp.Basic) -> sp.Basic:
        if isinstance(condition, sp.Rel):
            return condition.func(sign(visit(condition.lhs) - visit(condition.rhs)), 0)
        return condition.func(*map(holds, condition.args)) if condition.args else condition

    def visit(node: sp.Basic) -> sp.Basic:
        if not node.has(*KINKS) or z not in node.free_symbols:
            return node
        if isinstance(node, sp.Piecewise):
            return next((visit(value) for value, condition in node.args if holds(condition)), sp.nan)
        if hasattr(node, "bound_symbols") or isinstance(node, sp.Derivative):
            raise NoClosedForm
        args = [visit(arg) for arg in node.args]
        if node.is_Mul and 0 in args:  # Switched off, whatever the other factors are.
            return sp.S.Zero
        if isinstance(node, KINKS) and not any(arg.has(z) for arg in args):
            return node.func(*args)
        return records.by_sign(node.func, args, sign)

    return visit(f)


def _beside(f: sp.Expr, z: sp.Symbol, point: sp.Expr, way: int, case: Case) -> sp.Expr:
    """The smooth formula of f just to the left (way = -1) or to the right of the point."""
    return _smooth(f, z, case, lambda root: case.sign(point - root) or way)


def split_deltas(f: sp.Expr, z: sp.Symbol) -> tuple[sp.Expr, sp.Expr]:
    """The part of f without deltas in z, and the terms with them."""
    deltas = [delta for delta in sp.ordered(f.atoms(sp.DiracDelta)) if z in delta.free_symbols]
    if not deltas:
        return f, sp.S.Zero
    names = [sp.Symbol(f"#delta{index}") for index in range(len(deltas))]
    named = f.xreplace(dict(zip(deltas, names, strict=True)))
    if not named.is_polynomial(*names):
        raise UndefinedError(f"{f} is not defined: it applies a function to a Dirac delta.")
    weights = {sp.S.One: named}
    for delta, name in zip(deltas, names, strict=True):
        collected = {}
        for product, weight in weights.items():
            order = 0
            while weight != 0:
                collected[product * delta**order] = weight.xreplace({name: sp.S.Zero})
                order += 1
                weight = weight.diff(name) / order if weight.has(name) else sp.S.Zero
        weights = collected
    regular = weights.pop(sp.S.One)
    return regular, sp.Add(*(weight * product for product, weight in weights.items()))


def sift(f: sp.Expr, z: sp.Symbol, case: Case) -> sp.Expr:
    """The integral over the line of f, each of whose terms has a delta for a factor."""
    total = sp.S.Zero
    for term in sp.Add.make_args(f):
        constant, term = split_constant(term, z)
        singular, regular = sp.sift(sp.Mul.make_args(term), lambda x: x.has(sp.DiracDelta), binary=True)
        deltas = [base for base, power in (x.as_base_exp() for x in singular) for _ in range(power)]
        if not deltas:
            # A scale of zero has left δ(constant), which is 0 wherever it is defined.
            arguments = [delta.args[0] for delta in sp.ordered(constant.atoms(sp.DiracDelta))]
            if any(x.has(Bound) or case.vanishes(x) for x in arguments):
                raise DivergenceError(f"{constant} diverges: a Dirac delta is taken at 0.")
            continue
        if not all(isinstance(delta, sp.DiracDelta) for delta in deltas):
            raise NoClosedForm
        weight = sp.Mul(*regular)
        for point, g in _zeros(deltas[0].args[0], weight, z, case):
            together = [delta for delta in deltas[1:] if case.vanishes(_at(delta.args[0], z, point))]
            if len(together) < len(deltas) - 1:
                continue
            if together:
                order = sum(_order(delta) + 1 for delta in deltas)
                if any(_jet(weight, z, point, way, case, order) != [0] * order for way in (-1, 1)):
                    raise DivergenceError(
                        f"The expectation diverges: {sp.Mul(*deltas)} is the square of a Dirac delta, as "
                        "when the derivative of a jump is squared. Use a continuous function."
                    )
                continue
            total += constant * _sift_at(weight, g, _order(deltas[0]), z, point, case)
    return tidy(total)


def _order(delta: sp.DiracDelta) -> int:
    return int(delta.args[1]) if len(delta.args) > 1 else 0


def _at(f: sp.Expr, z: sp.Symbol, point: sp.Expr) -> sp.Expr:
    """f at the point, with the arguments of functions simplified so that zeros show."""
    if z not in f.free_symbols:
        return f
    if f.is_polynomial(z):
        return factored(f.xreplace({z: point}))
    if isinstance(f, sp.Add | sp.Mul | sp.Pow | sp.Function) and not isinstance(f, sp.Piecewise):
        return at_zeros(f.func(*(_at(arg, z, point) for arg in f.args)))
    return f.subs(z, point)


def _jet(f: sp.Expr, z: sp.Symbol, point: sp.Expr, way: int, case: Case, size: int) -> list[sp.Expr]:
    smooth = _beside(f, z, point, way, case)
    return [tidy(_at(smooth.diff(z, order), z, point)) for order in range(size)]


def _zeros(g: sp.Expr, weight: sp.Expr, z: sp.Symbol, case: Case) -> list[tuple[sp.Expr, sp.Expr]]:
    """The simple zeros of g, each with the smooth formula of g there."""
    found = []
    for low, high, smooth in pieces(g, z, case):
        sign, roots = sign_changes(smooth, z, case)
        if sign == 0 and any(part != 0 for *_, part in pieces(weight, z, case, low, high)):
            raise DivergenceError(f"The expectation diverges: DiracDelta({g}) is infinite on an interval.")
        for root in roots:
            if _compare(root, low, case) < 0 or _compare(root, high, case) > 0:
                continue
            on_kink = 0 in (_compare(root, low, case), _compare(root, high, case))
            if on_kink or tidy(_at(smooth.diff(z), z, root)) == 0:
                raise UndefinedError(
                    f"DiracDelta({g}) is not defined: its argument has a kink or a multiple zero at "
                    f"{z} = {root}. Simplify the function before differentiating it."
                )
            found.append((root, smooth))
    return found


def _sift_at(weight: sp.Expr, g: sp.Expr, order: int, z: sp.Symbol, point: sp.Expr, case: Case) -> sp.Expr:
    """∫ weight·δ⁽ᵏ⁾(g) dz near a simple zero of g, which is (-d/dg)ᵏ (weight/|g′|) there."""
    slope = g.diff(z)
    weight = weight * case.sign(_at(slope, z, point)) / slope
    if order == 0:
        value = _across_jump(weight, z, point, case)
    else:
        left, right = (_jet(weight, z, point, way, case, order) for way in (-1, 1))
        if left != right:
            raise DivergenceError(
                "The expectation diverges: a derivative of a Dirac delta meets a jump or a kink at "
                f"{z} = {point}."
            )
        value = sp.S.Zero
        for way in (-1, 1):
            smooth = _beside(weight, z, point, way, case)
            for _ in range(order):
                smooth = -smooth.diff(z) / slope
            value += _at(smooth, z, point) / 2
    if is_undefined(value):
        raise DivergenceError(f"The expectation diverges: a Dirac delta meets a pole at {z} = {point}.")
    return value


def _across_jump(weight: sp.Expr, z: sp.Symbol, point: sp.Expr, case: Case) -> sp.Expr:
    """F(H)·δ = δ·∫₀¹ F(t) dt for a step H, the one rule that agrees with the chain rule for every F."""
    t = sp.Symbol("#t", positive=True)
    ramps = {}
    for step in sp.ordered(weight.atoms(*STEPS)):
        if z in step.free_symbols:
            left, right = (_at(_beside(step, z, point, way, case), z, point) for way in (-1, 1))
            ramps[step] = left + (right - left) * t
    value = _at(weight.xreplace(ramps), z, point)
    if not value.has(t):
        return value
    if not value.is_polynomial(t):
        raise NoClosedForm
    degree = max(sp.degree(value, t), 0)
    return sp.Add(*(part / (power + 1) for power, part in enumerate(coefficients(value, t, int(degree)))))
