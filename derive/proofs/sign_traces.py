"""Inequalities in traces of covariances, reduced to inequalities in their eigenvalues."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations, permutations

import sympy as sp

from resolvent.derive.calculus.polynomials import atoms, hidden
from resolvent.derive.language.domains import NONNEGATIVE, POSITIVE
from resolvent.derive.language.printing import text
from resolvent.derive.language.traces import Applied, Letter, MeanTrace, Pseudo, letters, mean_trace
from resolvent.derive.proofs.eigenvalues import integrand
from resolvent.derive.proofs.sign_prover import Goal, Prover, Reductions
from resolvent.derive.proofs.sign_rules import Region, is_broken

# The most traces in a product.
MAX_DEGREE = 3
MAX_RATIOS = 12
LOOKS = 24
_VALUES = tuple(map(sp.Rational, ("1/50", "1/3", "4/5", "3", "60")))


def _is_not_zero(prover: Prover, letter: Letter, region: Region) -> bool:
    """Whether a known fact would fail if the matrix were 0."""
    for fact, strict in region.facts:
        traces = [t for t in fact.atoms(MeanTrace) if t.has(letter) and not t.has(Applied, Pseudo)]
        rest = fact.xreplace({t: mean_trace(t.form.xreplace({letter: sp.S.Zero})) for t in traces})
        if traces and not is_broken(rest) and prover.plainly(-rest, Region(region.intervals), not strict):
            return True
    return False


def _fails_somewhere(e: sp.Expr, region: Region) -> bool:
    """A quick look at a few points of the region, which spares the search for a proof of what is false."""
    margins = [x for x, _ in (*region.facts, *(end for y in region.reach(e) for end in region.ends(y)))]
    xs, rng = sorted(sp.Tuple(e, *margins).free_symbols, key=str), random.Random(0)
    for _ in range(LOOKS if e.is_rational_function() else 0):
        point = {x: rng.choice(_VALUES) for x in xs}
        if e.xreplace(point).is_negative and all(x.xreplace(point).is_positive for x in margins):
            return True
    return False


def symmetrised(
    polynomial: sp.Poly, integrands: Sequence[sp.Expr], moves: Sequence[Mapping[sp.Basic, sp.Basic]]
) -> sp.Expr:
    """What a polynomial in means is the mean of, up to a positive factor. Each move gives one draw."""
    found = sp.S.Zero
    for powers, coefficient in polynomial.terms():
        factors = [f for f, power in zip(integrands, powers, strict=True) for _ in range(power)]
        for order in permutations(moves):
            found += coefficient * sp.Mul(
                *(f.xreplace(move) for f, move in zip(factors, order, strict=False))
            )
    return found


def _pointwise(prover: Prover, goal: Goal, chosen: tuple[Letter, ...]) -> Reductions:
    """A product of k means is a mean over k independent draws, and is unchanged if they swap places."""
    e, region, strict = goal
    draws = [
        {letter: sp.Dummy(f"{'xy'[i]}{k or ''}", nonnegative=True) for i, letter in enumerate(chosen)}
        for k in range(MAX_DEGREE)
    ]
    names = {atom: sp.Dummy() for atom in atoms(e)}
    found = {
        a: f for a in names if isinstance(a, MeanTrace) and (f := integrand(a.form, draws[0])) is not None
    }
    plain, means = hidden(e, names), [names[trace] for trace in found]
    if set(letters(sp.Tuple(*found))) != set(chosen) or not plain.is_polynomial(*means):
        return
    polynomial, back = sp.Poly(plain, *means), {name: atom for atom, name in names.items()}
    if not 0 < (degree := polynomial.total_degree()) <= MAX_DEGREE:
        return
    moves = [{draws[0][letter]: draw[letter] for letter in chosen} for draw in draws[:degree]]
    pointwise = symmetrised(polynomial, list(found.values()), moves).xreplace(back)
    if not (is_left := pointwise.has(MeanTrace)):
        region = replace(region, facts=tuple(known for known in region.facts if not known[0].has(MeanTrace)))
    for x in (x for draw in draws[:degree] for x in draw.values()):
        region = region.within(x, NONNEGATIVE)
    told = " and ".join(f"{x.name} of {letter.name}" for letter, x in draws[0].items())
    reason = f"Take the mean of that over the eigenvalues {told}" + ", drawn independently" * (degree > 1)
    # A function may have its value at 0 as a limit, which keeps only a weak inequality.
    if (strict and sp.Tuple(*found).has(Applied)) or (not is_left and _fails_somewhere(pointwise, region)):
        return
    if not pointwise.has(sp.Piecewise):
        yield f"{reason}.", [Goal(pointwise, region, strict)]
    if degree == len(chosen) == 1:
        # A pseudoinverse jumps at 0, and a strict inequality need not hold there unless the matrix is 0.
        x, above = draws[0][chosen[0]], sp.Dummy("x", positive=True)
        at_zero, inside = (pointwise.xreplace({x: value}) for value in (sp.S.Zero, above))
        is_weak = strict and _is_not_zero(prover, chosen[0], goal.region)
        if (is_weak or pointwise.has(sp.Piecewise)) and not inside.has(sp.Piecewise):
            goals = [
                Goal(at_zero, region, strict and not is_weak),
                Goal(inside, region.within(above, POSITIVE), strict),
            ]
            yield reason + ", not all 0" * is_weak + ".", goals


def eigenvalues(prover: Prover, goal: Goal) -> Reductions:
    found = letters(goal.e)
    for chosen in (*combinations(found, 1), *combinations(found, 2)):
        yield from _pointwise(prover, goal, chosen)


def multiples(prover: Prover, goal: Goal) -> Reductions:
    """Subtract that multiple of a fact in traces which cancels a term."""
    e, region, strict = goal
    facts = [known for known in region.facts if known[0].has(MeanTrace)]
    kept = [(MeanTrace(x), True) for x in letters(e) if strict and _is_not_zero(prover, x, region)]
    for fact, sharp in sorted(facts, key=lambda known: len(known[0].free_symbols ^ e.free_symbols)):
        names = {atom: sp.Dummy() for atom in (*atoms(e), *atoms(fact))}
        back = {name: atom for atom, name in names.items()}
        own, known = (sp.Add.make_args(sp.expand(hidden(x, names))) for x in (e, fact))
        reason = f"Use that {text(fact)} {'>' if sharp else '>='} 0."
        for ratio in list(dict.fromkeys(a / b for a in own for b in known if not (a / b).has(*back)))[
            :MAX_RATIOS
        ]:
            if prover.plainly(ratio, region, True) and prover.is_real(ratio, region, smooth=True):
                rest = sp.expand(sp.Add(*own) - ratio * sp.Add(*known)).xreplace(back)
                # The same fact is not tried again, with either sign.
                others = tuple(known for known in region.facts if known[0] not in (fact, -fact))
                yield reason, [Goal(rest, replace(region, facts=(*others, *kept)), strict and not sharp)]
