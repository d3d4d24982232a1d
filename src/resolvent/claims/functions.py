"""The verdict on a claim with a function parameter that has no value: it is about every function."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import sympy as sp
from sympy.core.function import AppliedUndef, UndefinedFunction

from resolvent.claims.effort import Effort
from resolvent.claims.posing import posed
from resolvent.derive.calculus.expectations.stein import stein_normal_form
from resolvent.derive.calculus.implicit import partial
from resolvent.derive.language import work
from resolvent.derive.language.claims import Comparison, Link
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.laws import StandardNormal
from resolvent.derive.language.matrices import Matrix, Size
from resolvent.derive.language.model import Model
from resolvent.derive.language.operators import BigO, Binder, Limit, Substitution, Total, carried_out
from resolvent.derive.language.points import digits_of
from resolvent.derive.language.printing import text
from resolvent.derive.language.proximal import Moreau, Prox
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.proofs.finding import Finding
from resolvent.reading.expressions import read_function
from resolvent.reading.scope import Scope

# Those with closed forms come first. Kinked, odd, even, shifted, decreasing, small, large, bounded, wavy.
FAMILY = (
    *("relu", "x**3+x**2-2*x-3", "linear", "1-abs(x)", "x**2/100", "1", "-30*relu(x-1)"),
    *("exp(-x/2)", "sin(3*x)", "tanh"),
)
# An inequality is also tried at the extremes: zero, huge, tiny, far in the tail, and fast.
EXTREMES = ("0", "10**K*(1+x)", "-10**K*(1+x)", "(1+x)/10**K", "relu(x-8)", "relu(-x-8)", "cos(1000*x)")
# A limit is also tried with a gap at one point, a pole that has a value, and fast growth.
WILD = ("sign(x)**2", "x/(x**2+1-sign(x)**2)**2", "exp(exp(x))")
# In u, the distance from a centre.
ROUGH = ("sign(u)", "sqrt(abs(u))", "max(0,1-1000*abs(u))")
# A function under prox or moreau must be convex. Kinked, smooth, shifted, flat, steep.
CONVEX = (
    *("abs", "x**2/2-x+3", "relu(1-x)", "softplus", "linear", "1", "30*abs(x-1)+x**2/100"),
    *("relu(x)**2", "max(2*x,-x-1)", "exp"),
)
# With a proof in hand, this many are tried all the same.
AFTER_PROOF = 2
_REGULARITY = "real and smooth, with derivatives of at most polynomial growth"


@functools.cache
def _smooth(name: str) -> UndefinedFunction:
    """A real function whose derivative is another, since SymPy has several forms for one Derivative."""

    def fdiff(call: AppliedUndef, argindex: int = 1) -> sp.Expr:
        return _smooth(f"{name}'")(*call.args)

    return UndefinedFunction(name, __dict__={"fdiff": fdiff}, real=True)


def _slacks(gap: sp.Expr) -> Iterator[tuple[str, sp.Expr]]:
    """Quantities that are nonnegative for every function."""
    for node in sp.ordered(gap.atoms(Expectation)):
        if len(node.variables) > 1 or not isinstance(node.law, StandardNormal):
            continue
        (z,) = node.variables
        for g in sp.ordered(node.integrand.atoms(AppliedUndef)):
            if not g.free_symbols <= gap.free_symbols | {z}:
                continue
            slack = Expectation(g**2, z)
            yield "A mean square is nonnegative", slack
            for k in range(4):
                slack -= Expectation(sp.hermite_prob(k, z) * g, z) ** 2 / sp.factorial(k)
                yield "Bessel's inequality for the Hermite polynomials", slack
            variance = Expectation(g**2, z) - Expectation(g, z) ** 2
            yield "The Gaussian Poincaré inequality", Expectation(g.diff(z) ** 2, z) - variance
            yield "A variance is nonnegative", Expectation(g.diff(z) ** 2, z) - Expectation(g.diff(z), z) ** 2


def _prove_for_all(model: Model, link: Link) -> Step | None:
    if link.operator not in ("=", "<=", ">=") or link.sides.has(
        Matrix, Size, Limit, BigO, Binder, Substitution
    ):
        return None
    if link.sides.has(Total) and link.sides.has(*model.determined):
        return None
    with suppress(InputError, sp.PolynomialError):
        gap = link.lhs - link.rhs if link.operator == ">=" else link.rhs - link.lhs
        for name in model.functions:
            gap = gap.replace(sp.Function(name), _smooth(name))
        if not all(call.args[0].is_real for call in gap.atoms(AppliedUndef)):
            return None
        gap = carried_out(gap, partial)
        for reason, slack in [("", sp.S.Zero), *(_slacks(gap) if link.operator != "=" else ())]:
            if sp.cancel(stein_normal_form(gap - slack)) == 0:
                reason = reason or "Linearity, parity and Stein's identity reduce the difference to 0"
                return Step(f"{reason}.", (equal(gap, slack),))
    return None


def _rough(link: Link) -> list[str]:
    """Trial functions with jumps, cusps and narrow bumps, first at the arguments that the claim uses."""
    numbers = [
        call.args[0] for call in sp.ordered(link.sides.atoms(AppliedUndef)) if call.args[0].is_Rational
    ]
    centres = dict.fromkeys([*numbers, *map(sp.S, (0, 1, -1)), sp.S.Half])
    return [
        shape.replace("(u)", f"({text(sp.Symbol('x') - c)})".replace(" ", ""))
        for c in centres
        for shape in ROUGH
    ]


def _hard_cases(link: Link) -> list[str]:
    """The trial functions beyond FAMILY that could break this kind of claim."""
    extremes = [f.replace("K", str(min(12 + digits_of(link.sides), 999))) for f in EXTREMES]
    return [*WILD * link.sides.has(Limit, BigO), *_rough(link), *extremes * (link.operator != "=")]


def decide_for_functions(
    model: Model,
    comparison: Comparison,
    names: Sequence[str],
    effort: Effort,
    decide: Callable[[Effort], Finding],
) -> Finding:
    """`decide` judges the comparison once an effort binds each of `names` to a trial function."""

    def tried(texts: Sequence[str], fraction: float, most: float) -> Finding:
        choice = dict(zip(names, texts, strict=False))
        functions = {name: read_function(f, Scope()) for name, f in choice.items()}
        share = replace(effort.share(fraction), functions={**effort.functions, **functions})
        share = replace(share, deadline=min(share.deadline, work.done() + most * effort.scale))
        found = effort.attempt(lambda: decide(share), 0.6, 3 * share.left + 0.3)
        found = found or Finding("undecided", "It takes too much work.")
        points = tuple(replace(c, functions={**c.functions, **functions}) for c in found.checkpoints)
        return replace(found, checkpoints=points).naming(choice)

    bound, link, _ = posed(model, comparison, effort.functions)
    proof = effort.attempt(lambda: _prove_for_all(bound, link), 0.2, 5)
    penalties = sp.Tuple(
        *(node.body for node in sp.Tuple(link.sides, *bound.determining).atoms(Prox, Moreau))
    )
    is_convex = [penalties.has(sp.Function(name)) for name in names]
    families = [CONVEX if convex else FAMILY for convex in is_convex]
    held: dict[str, Finding] = {}
    left: list[str] = []
    unsettled: list[list[str]] = []
    for index in range(len(FAMILY)):
        # Different parameters get different functions.
        texts = [family[(index + k) % len(FAMILY)] for k, family in enumerate(families)]
        found = tried(texts, min(0.9, 2.5 / (len(FAMILY) + 4 - index)), math.inf)
        if found.verdict == "refuted":
            return found
        if found.verdict == "undecided":
            left.append(" with ".join(texts))
        else:
            held[" with ".join(texts)] = found
        if proof and len(held) == AFTER_PROOF:
            break
        # These come early, as they are quick to fail.
        hard = _hard_cases(link) if index == 1 and not proof else []
        each = 0.4 * min(effort.left, 30) / max(1, len(hard) * len(names))
        for k, function in itertools.product((k for k in range(len(names)) if not is_convex[k]), hard):
            texts = [function if i == k else family[i + (i < k)] for i, family in enumerate(families)]
            found = tried(texts, 0.5, each)
            if found.verdict == "refuted":
                return found
            if found.verdict == "undecided" and function in _rough(link)[: len(ROUGH)]:
                unsettled.append(texts[: len(names)])
    # The likeliest of the rough ones get what work is left.
    for texts in list(unsettled):
        if (found := tried(texts, 0.9 / len(unsettled), math.inf)).verdict == "refuted":
            return found
        if found.verdict != "undecided":
            unsettled.remove(texts)
    left += [" with ".join(texts) for texts in unsettled]
    subject, findings = " and ".join(names), list(held.values())
    finding = Finding(
        "confirmed",
        f"It holds for {subject} = {', '.join(held)}. " * bool(held)
        + f"It is undecided for {', '.join(left)}. " * bool(left),
        reading=findings[0].reading if held else "exact",
        where=tuple(c for c in findings[0].where if all(c in f.where for f in findings)) if held else (),
        checkpoints=tuple(c for found in findings[:4] for c in found.checkpoints[:2]),
    )
    if proof and held:
        evidence = f"{proof.reason} It holds for every {subject} that is {_REGULARITY}."
        where = (*finding.where, *(f"{name} is smooth" for name in names))
        return replace(finding, verdict="proved", evidence=evidence, steps=(proof,), where=where)
    # The first two have no symmetry that could hide an error.
    is_thorough = len(left) <= len(FAMILY) // 3 and not unsettled
    if is_thorough and any(label.startswith(families[0][:2]) for label in held):
        ending = "No jump, cusp or narrow bump broke it, and no proof for every function was found."
        ending = "No proof for every convex function was found." if all(is_convex) else ending
        return replace(finding, evidence=finding.evidence + ending)
    example = f"{names[0]}={'abs' if is_convex[0] else 'tanh'}"
    return Finding("undecided", f"{finding.evidence}To ask about one function, pin it, as in {example}.")
