"""Proofs that a scalar made of matrices is nonnegative, or that a matrix is semidefinite, at all sizes."""

from collections.abc import Iterator, Sequence
from itertools import islice

import sympy as sp

from resolvent.derive.calculus.matrices.chains import chain, flattened
from resolvent.derive.calculus.matrices.positivity import is_real_where_defined
from resolvent.derive.calculus.matrices.tensors.contraction import contracted
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.matrix_kinds import Covariance, PositiveDefinite, Symmetric
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step
from resolvent.derive.language.tensors import Kronecker
from resolvent.derive.proofs.eigenvalues import with_mean_traces
from resolvent.derive.proofs.matrix_spectra import by_one_spectrum
from resolvent.derive.proofs.squares.certificates import by_squares
from resolvent.derive.proofs.squares.premises import Domains, Premises, Steps, by_the_sign_prover, has_sign
from resolvent.derive.proofs.squares.words import expanded

# The most reductions in a row, and the most terms with roots that squaring may leave.
DEPTH, MAX_RADICALS = 3, 6
# A reason, and gaps with whether each is strict, which together give the one at hand.
Reductions = Iterator[tuple[str, list[tuple[sp.Basic, bool]]]]


def _by_form(gap: sp.Basic, strict: bool, premises: Premises) -> Steps | None:
    if isinstance(gap, m.Matrix):
        holds = premises.is_semidefinite(gap, strict) or premises.is_semidefinite(flattened(gap), strict)
        reason = (
            "Sums, inverses, congruences, and Kronecker and Hadamard products of "
            f"{'semi' * (not strict)}definite matrices are {'semi' * (not strict)}definite."
        )
    else:
        holds = premises.is_nonnegative(gap, strict)
        reason = "A semidefinite matrix has a nonnegative trace and determinant, which gives the sign."
    return (Step(reason, (has_sign(gap, strict),)),) if holds else None


def _by_two_spectra(gap: sp.Basic, strict: bool, premises: Premises) -> Steps | None:
    is_few = gap.has(PositiveDefinite) and len(gap.atoms(m.Named)) < 3
    if isinstance(gap, m.Matrix) or not (is_few or (gap.has(Covariance) and not gap.has(PositiveDefinite))):
        return None
    try:
        steps = by_the_sign_prover(with_mean_traces(gap), premises.region, strict)
    except BeyondMethod:
        return None
    return steps and (Step("The gap has its sign because no eigenvalue of a covariance is negative."), *steps)


def _by_fewer_terms(gap: sp.Basic, strict: bool, premises: Premises) -> Steps | None:
    """Traces of one matrix under different weights are no one mean, so those with a sign are left out."""
    if isinstance(gap, m.Matrix):
        return None
    try:
        apart = {x: sp.Add(*_traces_of_words(x.matrix)) for x in gap.atoms(m.Trace)}
    except BeyondMethod:
        return None
    terms = [
        x
        for term in sp.Add.make_args(gap.xreplace(apart))
        for x in sp.Add.make_args(sp.expand_mul(term, False))
    ]
    dropped = [x for x in terms if x.has(m.Trace) and premises.is_nonnegative(x)]
    rest = sp.Add(*(x for x in terms if x not in dropped))
    steps = by_one_spectrum(rest, strict, premises) if dropped and rest.has(m.Functional) else None
    reason = f"Leave out {text(sp.Add(*dropped))}, which cannot be negative."
    return steps and (Step(reason, (has_sign(rest, strict),)), *steps)


def _traces_of_words(matrix: m.Matrix) -> Iterator[sp.Expr]:
    """Each is turned into a quadratic form, if it is one."""
    for c, word in expanded(matrix):
        cut = next((k for k, x in enumerate(word) if x.shape[0] == 1), 0)
        yield c * (m.Trace(m.product(word[cut:] + word[:cut])) if word else matrix.shape[0])


def _by_shared_factors(gap: m.Matrix) -> Reductions:
    """Kronecker products, collected by their left factors or by their right ones."""
    terms = [m.unscaled(term) for term in m.terms(contracted(gap, thorough=True))]
    if not all(isinstance(x, Kronecker) and x.left.shape[0] == x.left.shape[1] for _, x in terms):
        return
    for side in (0, 1):
        groups: dict[tuple[m.Matrix, m.Shape], list[m.Matrix]] = {}
        for c, x in terms:
            groups.setdefault((x.args[side], x.left.shape), []).append(m.scaled(c, x.args[1 - side]))
        pairs = [(shared, m.total(others))[:: 1 - 2 * side] for (shared, _), others in groups.items()]
        total = text(m.total([Kronecker(*pair) for pair in pairs]))
        yield (
            f"The gap is {total}, which is semidefinite if each factor is.",
            [(x, False) for pair in pairs for x in pair],
        )


def _is_radical(node: sp.Basic) -> bool:
    is_root = node.is_Pow and node.exp.is_Rational and node.exp.q == 2
    return bool((is_root or isinstance(node, sp.Abs)) and node.args[0].has(m.Functional))


def _without_radicals(gap: sp.Expr, strict: bool, premises: Premises) -> Reductions:
    names = premises.stand_ins(gap)
    back = {name: node for node, name in names.items()}
    if not is_real_where_defined(plain := sp.expand(gap.xreplace(names), log=False, power_exp=False)):
        return

    def radicals(e: sp.Expr) -> list[sp.Expr]:
        return [x for x in sp.Add.make_args(e) if x.xreplace(back).find(_is_radical)]

    signs = []
    for node in islice(sp.ordered(x for x in plain.atoms(sp.Abs) if x.args[0].is_real), 1):
        cases = [(plain.xreplace({node: sign * node.args[0]}).xreplace(back), strict) for sign in (1, -1)]
        signs.append((f"Take each sign in {text(node.xreplace(back))}.", cases))
    # Squaring doubles the degree, which pays only where it removes a root.
    has_roots = any(x.is_Pow for x in gap.find(_is_radical))
    yield from signs * (not has_roots)
    radical = radicals(plain)
    plus = [x for x in sp.Add.make_args(plain) if premises.is_nonnegative(x.xreplace(back))]
    sides = [sp.Add(*(x for x in plus if x in radical)), sp.Add(*plus)]
    sides.append(plain - sp.Add(*(x for x in radical if x not in plus)))
    for side in dict.fromkeys(x for x in sides if x not in (0, plain)):
        square = sp.expand(side**2 - (plain - side) ** 2, log=False, power_exp=False)
        if len(left := radicals(square)) < min(len(radical), MAX_RADICALS + 1) or (
            len(left) == 1 and plain.has(sp.Abs) and not square.has(sp.Abs)
        ):
            needs = [] if side in sides[:2] else [(side.xreplace(back), False)]
            yield (
                "The greater side is nonnegative, and the squares of the sides compare as claimed.",
                [*needs, (square.xreplace(back), strict)],
            )
    yield from signs * has_roots


def _in_logarithms(gap: sp.Expr, strict: bool, premises: Premises) -> Reductions:
    def logarithm(x: sp.Expr) -> sp.Expr:
        if isinstance(x, m.Determinant) and premises.is_semidefinite(x.matrix, True):
            return m.LogDeterminant(x.matrix)
        if x.is_Mul and all(premises.is_nonnegative(factor, True) for factor in x.args):
            return sp.Add(*map(logarithm, x.args))
        if x.is_Pow and premises.is_nonnegative(x.base, True) and x.exp.xreplace(names).is_real:
            return x.exp * logarithm(x.base)
        return x.args[0] if isinstance(x, sp.exp) and x.args[0].xreplace(names).is_real else sp.log(x)

    names = premises.stand_ins(gap)
    logs = {x: logarithm(x.args[0]) for x in gap.atoms(sp.log) if premises.is_nonnegative(x.args[0], True)}
    if (split := gap.xreplace(logs)) != gap:
        yield "Split the logarithms of positive factors.", [(sp.expand_mul(split, False), strict)]
    elif gap.is_Add and len(gap.args) == 2 and gap.has(m.Determinant):
        for high, low in ((a, -b) for a, b in (gap.args, gap.args[::-1])):
            if premises.is_nonnegative(high, True) and premises.is_nonnegative(low, True):
                logged = sp.expand_mul(logarithm(high) - logarithm(low), False)
                yield "Both sides are positive, and their logarithms compare as claimed.", [(logged, strict)]


def _at_definite_matrices(gap: sp.Expr, strict: bool, premises: Premises) -> Reductions:
    """Each covariance is a limit of definite matrices, at which a determinant has a logarithm."""
    is_continuous = not gap.has(m.Inverse, m.PseudoInverse, m.LogDeterminant, m.Mapped, sp.Function)
    is_continuous &= all(
        premises.is_nonnegative(x.exp) or not x.base.has(m.Matrix) for x in gap.atoms(sp.Pow)
    )
    is_free = not premises.orders and not sp.Tuple(*premises.margins).has(m.Matrix)
    is_plain = all(isinstance(x, _POLYNOMIAL) for x in gap.atoms(m.Matrix))
    if (
        gap.has(m.Determinant)
        and gap.has(Covariance)
        and is_continuous
        and is_free
        and is_plain
        and not strict
    ):
        definite = {x: PositiveDefinite(*x.args[:3]) for x in gap.atoms(Covariance)}
        yield (
            "It holds for definite covariances, and so by continuity for all.",
            [(gap.xreplace(definite), False)],
        )


_POLYNOMIAL = (m.Named, m.Identity, m.Scaled, m.Transposed, m.MatrixSum, m.MatrixProduct)


def _reductions(gap: sp.Basic, strict: bool, premises: Premises) -> Reductions:
    if isinstance(gap, m.Matrix):
        yield from _by_shared_factors(gap) if gap.has(Kronecker) and not strict else ()
        return
    numerator, denominator = gap.as_numer_denom()
    if denominator.has(m.Functional) and premises.is_nonnegative(denominator):
        # It is not 0 where the claim has a value.
        yield (
            f"Multiply by {text(denominator)}, which is positive.",
            [(sp.expand_mul(numerator, False), strict)],
        )
    if gap.find(_is_radical):
        yield from _without_radicals(gap, strict, premises)
    yield from _in_logarithms(gap, strict, premises)
    yield from _at_definite_matrices(gap, strict, premises)


def _proved(gap: sp.Basic, strict: bool, premises: Premises, depth: int) -> Steps | None:
    if steps := _by_form(gap, strict, premises):
        return steps
    if not gap.has(m.Matrix):
        return by_the_sign_prover(gap, premises.region, strict)
    # Squaring many roots makes more, so slacks that hold the roots themselves come first.
    has_many_roots = isinstance(gap, sp.Expr) and len(gap.find(_is_radical)) > 2 and depth < DEPTH
    if has_many_roots and (steps := by_squares(gap, strict, premises)):
        return steps
    for reason, goals in _reductions(gap, strict, premises) if depth else ():
        found = [Step(reason, tuple(has_sign(*goal) for goal in goals))]
        for goal in goals:
            if not (steps := _proved(*goal, premises, depth - 1)):
                break
            found += steps
        else:
            return tuple(found)
    methods = (by_one_spectrum, _by_fewer_terms, *[by_squares] * (not has_many_roots), _by_two_spectra)
    return next(filter(None, (method(gap, strict, premises) for method in methods)), None)


def _with_scalars_out(gap: sp.Basic) -> sp.Basic:
    """A product such as c*(u.T @ v) is read as the trace of one 1 × 1 matrix, which hides c."""

    def split(node: m.Trace) -> sp.Expr:
        terms = (m.unscaled(chain([term])) for term in m.terms(node.matrix))
        return sp.Add(*(c * (split(m.Trace(x)) if m.terms(x)[1:] else m.Trace(x)) for c, x in terms))

    return gap.replace(lambda x: isinstance(x, m.Trace) and x.matrix.has(m.Functional), split)


def _with_given_kinds(stated: sp.Tuple) -> sp.Tuple:
    """A symmetric matrix that a condition calls definite is of that kind."""
    kinds = {}
    for leaf, strict in Premises(stated[0], {}, stated[1:]).orders.items():
        if isinstance(leaf, Symmetric | Covariance):
            kinds[leaf] = (PositiveDefinite if strict else Covariance)(*leaf.args[:3])
    given = (c.func(*(side.xreplace(kinds) for side in c.args), evaluate=False) for c in stated[1:])
    return sp.Tuple(stated[0].xreplace(kinds), *given)


def prove_nonnegative(
    gap: sp.Basic, strict: bool, domains: Domains | None = None, given: Sequence[sp.Rel] = ()
) -> Steps | None:
    """Wherever the gap has a value and the conditions are met. Of a matrix, it also proves the symmetry."""
    gap, *given = _with_given_kinds(sp.Tuple(gap, *given))
    return _proved(_with_scalars_out(gap), strict, Premises(gap, domains or {}, given), DEPTH)
