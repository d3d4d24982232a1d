"""What both directions of the chain rule ask of scalars, of functions of a matrix, and of means."""

from collections.abc import Callable, Collection, Iterator
from itertools import pairwise

import sympy as sp

from resolvent.derive.calculus.matrices import building as b
from resolvent.derive.language import matrices as m
from resolvent.derive.language import records
from resolvent.derive.language.errors import NoRuleError
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.matrix_operators import MatrixSeries, Mean, Power
from resolvent.derive.language.printing import text

# The functions of a matrix that commute with it.
FUNCTIONS = (m.SquareRoot, m.Spectral, Power)


def with_stand_ins(scalar: sp.Expr) -> tuple[sp.Expr, dict[sp.Expr, sp.Expr]]:
    """The scalar with a symbol for each outermost tr, det and logdet, and what each symbol stands for."""
    symbols = {node: sp.Dummy() for node in _functionals(scalar)}
    return scalar.xreplace(symbols), {symbol: node for node, symbol in symbols.items()}


def _functionals(scalar: sp.Basic) -> Iterator[m.Functional]:
    if isinstance(scalar, m.Functional):
        yield scalar
    else:
        for part in scalar.args:
            yield from _functionals(part)


def _is_real_modulus(node: sp.Expr) -> bool:
    return isinstance(node, sp.Abs) and bool(node.args[0].is_real)


def _slope(formula: sp.Expr, symbol: sp.Symbol) -> sp.Expr:
    """The derivative away from the jumps."""
    # log|u| and log u have one derivative, and that of the second holds no sign.
    plain = {x: sp.log(x.args[0].args[0]) for x in formula.atoms(sp.log) if _is_real_modulus(x.args[0])}
    symbols = {x: sp.Dummy(real=True) for x in plain}
    held = formula.xreplace(symbols)
    slope = held.diff(symbol) + sp.Add(*(held.diff(symbols[x]) * plain[x].diff(symbol) for x in plain))
    slope = slope.xreplace({y: x for x, y in symbols.items()}).replace(sp.DiracDelta, lambda *_: sp.S.Zero)
    if slope.has(sp.Derivative, sp.Subs):
        raise NoRuleError(
            "A function that may have no derivative stands beside a matrix: abs of what may be complex, "
            "or a function that has no formula. Write its formula out."
        )
    return slope


def partials(scalar: sp.Expr, moving: Collection[sp.Basic]) -> dict[sp.Expr, sp.Expr]:
    """The derivative in each symbol that moves, and in each outermost tr, det and logdet that does."""
    if not scalar.has(*moving):
        return {}
    symbols = {node: sp.Dummy(real=node.is_real or None) for node in _functionals(scalar)}
    plain, back = scalar.xreplace(symbols), {symbol: node for node, symbol in symbols.items()}
    variables = [symbol for node, symbol in symbols.items() if node.has(*moving)]
    variables += [symbol for symbol in moving if symbol.is_Symbol and plain.has(symbol)]
    return {back.get(x, x): _slope(plain, x).xreplace(back) for x in variables}


def mapped(node: m.Mapped, formula: sp.Expr) -> m.Matrix:
    """Another function of the same matrix."""
    (x,), matrix = node.function.variables, node.matrix
    whole = isinstance(node, m.Spectral)
    unit = (
        m.Identity(matrix.shape[0]) if whole else b.times(b.ones(matrix.shape[0]), b.ones(matrix.shape[1]).T)
    )
    constant, rest = formula.as_independent(x, as_Add=False)
    if formula == 0 or rest in (1, x):
        return b.scale(constant, matrix if rest == x else unit)
    if whole and rest == 1 / x:
        return b.scale(constant, m.Inverse(matrix))
    return b.scale(constant, type(node)(sp.Lambda(x, rest), matrix))


def function_slope(node: m.Matrix) -> m.Matrix:
    """f′(M), of f(M)."""
    match node:
        case m.SquareRoot():
            return m.Inverse(node) / 2
        case Power():
            return b.scale(node.exponent, b.power(node.exponent - 1, node.matrix))
    (x,) = node.function.variables
    # A trace in the function is a constant, though it may bind the same variable again.
    symbols = {part: sp.Dummy(real=part.is_real or None) for part in _functionals(node.function.expr)}
    slope = _slope(node.function.expr.xreplace(symbols), x)
    return mapped(node, slope.xreplace({symbol: part for part, symbol in symbols.items()}))


def _blocks(matrix: m.Matrix) -> set[m.Matrix]:
    """The matrices of which it is built by sums, products, inverses and functions."""
    match matrix:
        case m.Identity() | m.Zero():
            return set()
        case m.Scaled() | m.Inverse() | m.SquareRoot() | m.Spectral() | Power():
            return _blocks(matrix.matrix)
        case MatrixSeries():
            return _blocks(matrix.term)
        case m.MatrixSum():
            return set().union(*map(_blocks, matrix.args))
        case m.Transposed() if isinstance(matrix.matrix, (m.Inverse, *FUNCTIONS)):
            return {b.transposed(block) for block in _blocks(matrix.matrix)}
    flat = m.unscaled(b.times(matrix))[1]
    word = m.factors(flat)
    if not word[1:]:
        return {flat} if flat == matrix else _blocks(flat)
    # Cut where the factors so far are square.
    cuts = [0, *(i + 1 for i, factor in enumerate(word) if factor.shape[1] == flat.shape[0])]
    pieces = [m.product(word[start:end]) for start, end in pairwise(cuts)]
    return set().union(*map(_blocks, pieces)) if pieces[1:] else {flat}


def commute(left: m.Matrix, right: m.Matrix) -> bool:
    """Whether their form shows that two square matrices commute, as functions of one matrix do."""
    found, others = _blocks(left), _blocks(right)
    if not found or not others or len(found | others) == 1:
        return True
    whole = m.unscaled(b.times(right))[1]
    if isinstance(whole, m.Named):
        return False
    letter = m.Zero(*whole.shape)
    return not _blocks(left.xreplace({right: letter, whole: letter}))


def across_a_power(node: Power, term: Callable[[m.Matrix, m.Matrix], m.Matrix], around: sp.Basic) -> m.Matrix:
    """The sum of term(L, R), where d(M^k) is the sum of L dM R. `around` has the names that are taken."""
    k, matrix = node.exponent, node.matrix
    taken = {symbol.name for symbol in sp.Tuple(node, around).atoms(sp.Symbol)}
    name = next(name for i in range(len(taken) + 1) if (name := "j" + str(i or "")) not in taken)
    upward, downward = sp.Symbol(name, integer=True, nonnegative=True), sp.Symbol(name, integer=True)
    sums = []
    # Each is empty where the other applies.
    for sign, j, low, high in ((1, upward, sp.S.Zero, k - 1), (-1, downward, k, sp.S.NegativeOne)):
        body = term(Power(j, matrix), Power(k - 1 - j, matrix))
        if not (isinstance(body, m.Zero) or (sign * k).is_nonpositive):
            sums.append(b.scale(sp.S(sign), MatrixSeries(body, j, low, high)))
    return b.plus(sums, body.shape)


def refuse_function(node: m.Matrix) -> NoRuleError:
    return NoRuleError(
        f"The derivative of {m.described(node)} has a closed form only beside matrices that commute with it, "
        f"as in tr({text(node)})."
    )


def check_mean(node: Mean, moving: Collection[sp.Basic]) -> None:
    """Raises unless the derivative may pass inside the mean."""
    if laws := [x.name for x in node.variables if sp.Tuple(*x.law_arguments).has(*moving)]:
        raise NoRuleError(
            f"diff moves the variance of {laws[0]}. Give it variance 1, and write its scale as a factor."
        )
    body = unfold(node.body)
    mapped_kinks = (part.function for part in body.atoms(m.Mapped) if part.has(*moving))
    kinked = [
        *(part for part in body.atoms(*records.KINKED, sp.Piecewise) if part.has(*moving)),
        *mapped_kinks,
    ]
    if any(part.has(*records.KINKED, sp.Piecewise) for part in kinked):
        raise NoRuleError(
            "diff is not taken through a mean over a matrix of a function with a kink or a jump."
        )
