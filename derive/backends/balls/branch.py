"""The rule that picks one root of a system at a point, or refuses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import sympy as sp
from flint import acb, ctx

from resolvent.derive.backends.balls.counting import count_roots
from resolvent.derive.backends.balls.ideals import InfinitelyMany
from resolvent.derive.backends.balls.neighbours import continued
from resolvent.derive.backends.balls.newton import Root, Vector, finite
from resolvent.derive.backends.balls.paths import descent, far_height, reach, roots_far_up, starts
from resolvent.derive.backends.balls.problem import Problem
from resolvent.derive.backends.balls.refining import Floats, NoFloatsError, in_floats
from resolvent.derive.backends.balls.regulator_limit import NoLimitError, regulated_root
from resolvent.derive.backends.balls.search import SCANNED, search
from resolvent.derive.backends.balls.selecting import NotSelected, limit_of_iteration, optima
from resolvent.derive.backends.balls.walls import WallError
from resolvent.derive.backends.systems.searching import in_one_unknown, is_costly
from resolvent.derive.backends.systems.uniqueness import proof_of_uniqueness
from resolvent.derive.kernel.stages import Assignment, Stage, System
from resolvent.derive.language.errors import InputError, PrecisionError, RootError
from resolvent.derive.language.model import Equation
from resolvent.derive.language.printing import text

SEARCH_BITS = 128
COSTLY_SEARCH_BITS = 64
MAX_EXTRA_BITS = 1024
ROOTS_LISTED = 6
# Exact counting is not tried with more unknowns than this.
MOST_COUNTED = 12
NUMBER_WORDS = {2: "two", 3: "three", 4: "four", 5: "five", 6: "six"}


class NoRootError(RootError):
    """The rule finds no root at this point, as opposed to several."""


class UnfoundRootError(NoRootError):
    """No root was found, by a search that could have missed one."""


class SeveralRootsError(RootError):
    system: System
    roots: Sequence[Root]


@dataclass(frozen=True)
class Choice:
    root: Root
    rule: str
    how: str


@dataclass(frozen=True)
class Place:
    """What a refusal names: the file, and the point as ' at a=1, b=2'."""

    origin: str
    at: str

    def says(self, system: System, message: str) -> str:
        names = ", ".join(unknown.name for unknown in system.unknowns)
        return f"{self.origin}, [{'parameters' if system.objective else 'unknowns'}] {names}: {message}"


def search_bits(system: System) -> int:
    return COSTLY_SEARCH_BITS if is_costly(system) else SEARCH_BITS


def all_roots(problem: Problem) -> tuple[list[Root], str, bool]:
    """Every admissible root that can be found, how, and whether they were counted.

    With a mean, a root may be only as accurate as float64 until `problem.refine` is asked for it.
    """
    roots, method, is_counted = _in_domains(problem)
    return _sifted(problem, roots)[0], method, is_counted


def _sifted(problem: Problem, roots: Sequence[Root]) -> tuple[list[Root], str]:
    """The roots that meet the conditions, and a sentence on those that do not."""
    kept, excluded = [], dict[sp.Rel, list[Vector]]()
    for root in roots:
        if (failed := next((c for c in problem.system.given if not problem.meets(root, c)), None)) is None:
            kept.append(root)
        else:
            excluded.setdefault(failed, []).append(root.balls)
    sentences = (
        f"The condition {_stated(link)} excludes {listed(balls)}. " for link, balls in excluded.items()
    )
    return kept, "".join(sentences)


def _stated(condition: sp.Rel) -> str:
    written = text(condition)
    return written if len(written) <= 60 else f"{written[:28]} ... {written[-28:]}"


def _estimated(floats: Floats) -> tuple[list[Root], str, bool]:
    system, first = floats.problem.system, floats.estimator.first(floats.p)
    if not np.isnan(first).any() and (proof := proof_of_uniqueness(system)):
        found, method = first, f"no other can exist, by {proof}"
    else:
        found = floats.estimator.roots(floats.p, first)[1]
        method = f"{SCANNED if in_one_unknown(system) else 'searched from many starts'} in float64"
    distinct: list[Root] = []
    for x in sorted(map(tuple, found.T)):
        root = floats.root(x, is_sure=found.shape[1] == 1 or (is_costly(system) and floats.is_simple(x)))
        if root and not any(root.overlaps(other) for other in distinct):
            distinct.append(root)
    return distinct, method, False


def _in_domains(problem: Problem) -> tuple[list[Root], str, bool]:
    is_countable = len(problem.system.unknowns) <= MOST_COUNTED and not is_costly(problem.system)
    if not is_countable and (floats := in_floats(problem)):
        return _estimated(floats)
    with ctx.workprec(search_bits(problem.system)):
        counted = count_roots(problem)
        if not isinstance(counted, str):
            return *counted, True
        # What float64 cannot find, balls still may.
        if (
            is_countable
            and (floats := in_floats(problem, is_search=True))
            and (found := _estimated(floats))[0]
        ):
            return found
        f = problem.residual()
    # An input such as 1 + 1e-50 can lie that close to a threshold.
    numbers = sp.Tuple(*f.values.exact.values(), *f.expressions).atoms(sp.Rational)
    extra = 0 if f.costly else max((number.q.bit_length() for number in numbers), default=0) // 64 * 128
    with ctx.workprec(search_bits(problem.system) + min(extra, MAX_EXTRA_BITS)):
        roots, method = search(problem)
    return roots, f"{method}, as {counted}", False


def choose(problem: Problem, earlier: Sequence[Stage], place: Place) -> Choice:
    system = problem.system
    with ctx.workprec(search_bits(system)):
        if system.regulated is not None:
            return _from_off_axis(problem, place)
        if system.select:
            return _selected(problem, place)
        if system.spectral is not None:
            return _allowed(problem, _from_infinity(problem, tuple(earlier), place), place)
        if system.has_start:
            return _from_start(problem, place)
        try:
            roots, method, is_counted = _in_domains(problem)
        except InfinitelyMany:
            message = (
                f"the equations have infinitely many roots{place.at}, counting complex ones, so they do not "
                "determine the unknowns.\nCheck that no equation follows from the others."
            )
            raise RootError(place.says(system, message)) from None
    roots, excluded = _sifted(problem, roots)
    meeting = " that meets the conditions" * bool(system.given)
    if len(roots) == 1:
        return Choice(roots[0], f"the only root in the domain{meeting}", method)
    if not roots:
        message = f"no {_described(system, 'root')}{meeting}{' was found' * (not is_counted)}"
        message += f"{place.at} ({method}).\n"
        advice = f"{excluded}Check the equations and the values, or widen the domain"
        advice += "." if is_counted else ", or give a start."
        if system.subject:
            advice = f"There is none where {system.subject} is singular. Add a regulariser, or use pinv."
        is_exhaustive = is_counted or in_one_unknown(system) is not None
        raise (NoRootError if is_exhaustive else UnfoundRootError)(place.says(system, message + advice))
    many = NUMBER_WORDS.get(len(roots), str(len(roots)))
    many = many if is_counted or len(roots) <= ROOTS_LISTED else f"at least {many}"
    meeting = " that meet the conditions" * bool(system.given)
    message = (
        f"{many} {_described(system, 'roots')}{meeting}{place.at} ({listed([r.balls for r in roots])}).\n"
    )
    raise _several(
        problem, roots, place, message + excluded + _narrowing(problem, roots, ", or give a start.")
    )


def _several(problem: Problem, roots: Sequence[Root], place: Place, message: str) -> SeveralRootsError:
    several = SeveralRootsError(place.says(problem.system, message))
    several.system, several.roots = problem.system, roots
    return several


def _allowed(problem: Problem, choice: Choice, place: Place) -> Choice:
    """The choice, unless a condition excludes it."""
    kept, excluded = _sifted(problem, [choice.root])
    if not kept:
        message = f"{choice.rule} does not meet the conditions{place.at}.\n{excluded.strip()}"
        raise NoRootError(place.says(problem.system, message))
    return choice


def _selected(problem: Problem, place: Place) -> Choice:
    system = problem.system
    try:
        roots = [limit_of_iteration(problem)] if system.potential is None else optima(problem)
    except NotSelected as error:
        at = f"{place.at.strip()}, " * bool(place.at)
        raise NoRootError(place.says(system, f"{at}{error}.\n{error.advice}")) from None
    except PrecisionError as error:
        advice = "Move the point slightly."
        if isinstance(error, WallError):
            advice = "Take the logarithm of that distance as the unknown."
        raise PrecisionError(place.says(system, f"{error}{place.at}. {advice}")) from None
    except NoFloatsError as error:
        rule = (
            f"the {system.select} of {system.objective}"
            if system.objective
            else f'select = "{system.select}"'
        )
        raise InputError(place.says(system, f"for {rule}, {error}.")) from None
    if system.potential is None:
        return _allowed(problem, Choice(roots[0], "the limit of the iteration", "from the start"), place)
    if len(roots) > 1:
        message = f"the {system.select}{f' of {system.objective}' * bool(system.objective)} is tied between"
        message += f" several points{place.at} ({listed([root.balls for root in roots])}).\n"
        raise _several(
            problem, roots, place, message + _narrowing(problem, roots, ", or break the symmetry.")
        )
    how = SCANNED if len(system.unknowns) == 1 else "searched from many starts"
    return Choice(roots[0], f"the global {system.select}", how)


def _described(system: System, noun: str) -> str:
    domains = [str(unknown.domain) for unknown in system.unknowns]
    if len(set(domains)) == 1 and domains[0].isalpha() and domains[0] != "upper":
        return f"{domains[0]} {noun}"
    if set(domains) == {"upper"}:
        return f"{noun} in the upper half-plane"
    return f"{noun} in {domains[0] if len(domains) == 1 else 'the domains'}"


def _number(ball: acb, digits: int) -> str:
    real, imag = (
        sp.sstr(sp.Float(part.mid().str(digits, radius=False), digits), full_prec=False).removesuffix(".0")
        if not part.contains(0)
        else "0"
        for part in (ball.real, ball.imag)
    )
    return real if imag == "0" else f"{real}{'' if imag[0] == '-' else '+'}{imag}j"


def listed(roots: Sequence[Vector]) -> str:
    """The roots, with as many digits as tell them apart."""
    for digits in (3, 6, 12, 24, 48):
        texts = [", ".join(_number(ball, digits) for ball in root) for root in roots[:ROOTS_LISTED]]
        if len(set(texts)) == len(texts):
            break
    texts = [f"({one})" if len(roots[0]) > 1 else one for one in texts]
    texts += ["more"] if len(roots) > ROOTS_LISTED else []
    return texts[0] if len(texts) == 1 else f"{', '.join(texts[:-1])} and {texts[-1]}"


def _narrowing(problem: Problem, roots: Sequence[Root], otherwise: str) -> str:
    """Advice, with a domain that would keep only the largest root."""
    for index, unknown in enumerate(problem.system.unknowns):
        below, top = sorted(root.balls[index].real.mid() for root in roots)[-2:]
        for digits in range(1, 16):
            cut = f"{float((below + top) / 2):.{digits}g}"
            if not unknown.domain.is_complex and below < float(cut) < top:
                high = unknown.domain.high
                end = "inf" if high is sp.oo else sp.sstr(high)
                domain = f"({cut}, {end}{']' if unknown.domain.high_closed else ')'}"
                return f'Narrow the domain, for example {unknown.name} = "{domain}"{otherwise}'
    return f"Narrow the domain{otherwise}"


def _from_off_axis(problem: Problem, place: Place) -> Choice:
    where = f"{place.origin}:{place.at}{',' * bool(place.at)}"
    try:
        root = continued(problem, regulated_root)
    except NoLimitError as error:
        raise NoLimitError(f"{where} {error}") from None
    except PrecisionError as error:
        raise PrecisionError(f"{where} {error}. Move the point slightly.") from None
    return Choice(root, "the physical root", "followed from far off the real axis")


def _reached(problem: Problem) -> tuple[Root, str] | None:
    if (floats := in_floats(problem)) is None:
        return reach(problem)
    x = floats.estimator.first(floats.p)[:, 0]
    root = None if np.isnan(x).any() else floats.root(x)
    return (root, "Newton's method in float64") if root else None


def _from_start(problem: Problem, place: Place) -> Choice:
    reached = _reached(problem)
    kept, excluded = _sifted(problem, reached[:1] if reached else [])
    if reached and kept:
        return Choice(reached[0], "the root reached from the start", f"by {reached[1]}")
    roots = other_roots(problem, None)
    if reached and len(roots) == 1:
        return Choice(
            roots[0],
            "the only root in the domain that meets the conditions",
            "after the start led to another",
        )
    if reached:
        message = f"the start leads to a root that does not meet the conditions{place.at}.\n{excluded}"
        if not roots:
            raise NoRootError(
                place.says(problem.system, f"{message}No other root was found that meets them.")
            )
        message += f"Give a start nearer to the root you want: {listed([root.balls for root in roots])}."
        raise _several(problem, roots, place, message)
    start = starts(problem.residual())
    message = f"no {_described(problem.system, 'root')} is reached from the start"
    message += f" {listed([start]) if finite(start) else '(undefined here)'}{place.at}.\n"
    if roots:
        message += f"Give a start nearer to the root you want: {listed([root.balls for root in roots])}."
    else:
        message += "None was found elsewhere in the domain. Check the equations and the values."
    is_exhaustive = not roots and len(problem.system.unknowns) == 1
    raise (NoRootError if is_exhaustive else UnfoundRootError)(place.says(problem.system, message))


def other_roots(problem: Problem, chosen: Root | None) -> list[Root]:
    try:
        roots, _, _ = all_roots(problem)
    except InfinitelyMany:
        with ctx.workprec(search_bits(problem.system)):
            roots, _ = _sifted(problem, search(problem)[0])
    return [root for root in roots if chosen is None or not root.overlaps(chosen)]


@lru_cache(maxsize=64)
def _with_all_of_z(system: System, earlier: tuple[Stage, ...]) -> System:
    """The system with the earlier stages that depend on z folded in, since they move along the path."""
    unknowns, equations = list(system.unknowns), list(system.equations)
    moving: set[sp.Symbol] = {system.spectral}
    formulas: dict[sp.Symbol, sp.Expr] = {}
    for stage in earlier:
        if isinstance(stage, Assignment) and stage.value.free_symbols & moving:
            formulas[stage.symbol] = stage.value.xreplace(formulas)
            moving.add(stage.symbol)
        elif isinstance(stage, System) and stage.residuals.free_symbols & moving:
            unknowns += stage.unknowns
            equations += stage.equations
            moving.update(stage.symbols)
    if len(moving) == 1:
        return system
    equations = [Equation(e.lhs.xreplace(formulas), e.rhs.xreplace(formulas)) for e in equations]
    jacobian = tuple(tuple(e.residual.diff(u.symbol) for u in unknowns) for e in equations)
    return System(tuple(unknowns), tuple(equations), jacobian, system.spectral)


def _from_infinity(problem: Problem, earlier: tuple[Stage, ...], place: Place) -> Choice:
    system, z = problem.system, problem.system.spectral
    whole = Problem(_with_all_of_z(system, earlier), problem.values_at)
    f = whole.residual()
    if not f.balls[z].imag > 0:
        raise NoRootError(place.says(system, f"{z} must lie above the real axis{place.at}."))
    height = far_height(f)
    # Terms of the size of the height cancel far up, and near an edge those of the size of 1/Im z.
    bits = ctx.prec + (0 if f.costly else 64 * (int(float((height / f.balls[z].imag).log())) // 16 + 1))
    with ctx.workprec(bits):
        f = whole.residual()
        far, decaying = roots_far_up(f, acb(f.balls[z].real, height))
        if len(far) != 1:
            count = f"{NUMBER_WORDS.get(len(far), len(far))} roots" if far else "no root"
            message = (
                f"{count} in the domain found to decay like -c/{z} as {z} goes to i∞{place.at}.\n"
                f"Check the signs in the equations and the domains, or declare {z} complex and give a start."
            )
            raise (RootError if far else UnfoundRootError)(place.says(system, message))
        real, levels = f.balls[z].real, (float(height.log()), float(f.balls[z].imag.log()))
        path = descent(lambda y: f.moved(z, acb(real, y)), f, far[0], *levels)
        x = next((root for here, _, root in path if here is f), None)
    root = None if x is None else problem.root_near(x[: len(system.unknowns)], bits)
    if root is None:
        message = f"the root could not be followed from i∞ down to {z}{place.at}: it meets another."
        raise PrecisionError(place.says(system, message))
    if (inside := problem.admit(root)) is None:
        message = (
            f"the root continued from i∞ ends outside the domain{place.at} ({listed([root.balls])}).\n"
            'Check the signs in the equations, or declare the unknown "complex".'
        )
        raise NoRootError(place.says(system, message))
    rule = (
        f"the root that decays like -c/{z} at i∞" if decaying else "the only root found in the domain at i∞"
    )
    return Choice(inside, rule, "continued from there")
