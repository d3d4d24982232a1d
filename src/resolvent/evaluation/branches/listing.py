"""Every root at one point."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import sympy as sp

from resolvent.checks.accuracy import number_text
from resolvent.derive.backends.balls.branch import all_roots
from resolvent.derive.backends.balls.digits import PreciseValue, outputs_of
from resolvent.derive.backends.balls.ideals import InfinitelyMany
from resolvent.derive.backends.balls.newton import Root
from resolvent.derive.backends.balls.problem import Problem
from resolvent.derive.backends.balls.refining import Floats
from resolvent.derive.backends.balls.stages import Evaluation
from resolvent.derive.backends.systems.uniqueness import proof_of_uniqueness
from resolvent.derive.calculus.conditions import is_explicit
from resolvent.derive.kernel.stages import computing
from resolvent.derive.language.errors import InputError, PrecisionError, RootError, UndefinedError
from resolvent.derive.language.model import Point
from resolvent.derive.language.points import describe
from resolvent.derive.language.time_limit import time_limit
from resolvent.evaluation.admissible import require
from resolvent.evaluation.branches.family import Compiled, Family
from resolvent.evaluation.branches.results import FoundRoot, Roots
from resolvent.evaluation.branches.seeds import seeds
from resolvent.evaluation.branches.stability import MARGINAL, is_stable, margin
from resolvent.evaluation.branches.subject import Subject, subject_of
from resolvent.evaluation.covariances import require_digits
from resolvent.evaluation.defaults import TIMEOUT
from resolvent.evaluation.second_route import Signer
from resolvent.evaluation.sources import Source, posed
from resolvent.reports.tables import float_text

# The rounds of further starts, without means and with them, and the most roots that they add.
ROUNDS, MOST_ADDED = (32, 3), 200


def _as_float(text: str) -> str:
    value = complex(text)
    is_in_range = text == "0" or 1e-300 < abs(value) < 1e300
    return float_text(value if value.imag else value.real) if is_in_range else text


def parameter_texts(point: Point) -> dict[str, str]:
    return {name: _as_float(number_text(x._to_mpmath(70))) for name, x in point.items()}


def _evaluation(subject: Subject, point: Point, root: Root, outputs: Mapping[str, sp.Expr]) -> Evaluation:
    kernel = computing(replace(subject.kernel, conditions=()), outputs)
    evaluation = Evaluation([*subject.problem.kernels[:-1], kernel], point)
    evaluation._picked = {subject.system: root}
    return evaluation


def _breach(subject: Subject, point: Point, root: Root) -> str:
    """What is wrong, if a condition of the statement fails at this root."""
    for condition in subject.kernel.conditions:
        if not is_explicit(condition, subject.kernel.parameters):
            sign = 0
            with suppress(UndefinedError, PrecisionError):
                text = outputs_of(_evaluation(subject, point, root, {"m": condition.margin}), 3)["m"].text
                sign = 0 if text == "0" else -1 if text.startswith("-") else 1
            if not condition.relation(sign, 0):
                return f"{condition.breach}."
    return ""


def _values(
    subject: Subject, point: Point, root: Root, digits: int, signer: Signer | None
) -> tuple[dict[str, PreciseValue], dict[str, str]]:
    """The outputs that have a value at the root, and why each of the others has none."""
    if not (breach := _breach(subject, point, root)):
        evaluation = _evaluation(subject, point, root, subject.outputs)
        try:
            values = outputs_of(evaluation, digits)
        except (UndefinedError, PrecisionError):
            pass
        else:
            if signer:
                signer.check(point, {name: x.ball for name, x in values.items()}, evaluation.root())
            return values, {}
    values, undefined = {}, {}
    for name, formula in subject.outputs.items():
        try:
            if breach and formula not in subject.system.symbols:
                raise UndefinedError(breach)
            values |= outputs_of(_evaluation(subject, point, root, {name: formula}), digits)
        except (UndefinedError, PrecisionError) as error:
            undefined[name] = str(error).removesuffix(" Choose another point.")
    if signer:
        signer.unsigned |= dict.fromkeys(values, "another output has no value at one root")
    return values, undefined


@np.errstate(all="ignore")
def _in_floats(subject: Subject, point: Point) -> Roots:
    """For means over several variables, which take too long in balls."""
    family, names = Family(Compiled(subject), point, ""), tuple(subject.outputs)
    x, p = seeds(family, np.zeros(1))
    sample, outputs = family.sample(x, p), family.outputs(x, p, names)
    listed = []
    slack = family.slack(x, p, sample.pressure)
    # A multiple root is known to half the digits, so on the edge of what is given it may seem to lie inside.
    is_multiple = np.linalg.cond(np.nan_to_num(sample.slopes)) > 1e6 if len(x) else False
    for k in np.flatnonzero(slack > 1e-6 * is_multiple).tolist():
        is_known = subject.has_stability and np.isfinite(sample.response[k]).all()
        found = margin(sample.response[k], subject.cost is not None, family.inward(x[k])) if is_known else 0
        texts = {name: float_text(column[k]) for name, column in outputs.items()}
        undefined = {name: "float64 gives it no value." for name, text in texts.items() if text == "nan"}
        listed.append(FoundRoot(texts, found > 0 if abs(found) > MARGINAL else None, None, undefined))
    method = "a scan of the domain" if x.shape[1] == 1 else "many starts"
    how = f"How the roots were found: in float64 alone, from {method}. A search can miss a root."
    return Roots(tuple(listed), parameter_texts(point), (how,), names, complete=False)


@np.errstate(all="ignore")
def _with_more(subject: Subject, point: Point, problem: Problem, found: list[Root]) -> list[Root]:
    """With the simple roots that the search of `transitions` adds, whose starts are placed differently."""
    roots = [*found]
    with suppress(InputError):  # or there is no float64 code
        family, floats = Family(Compiled(subject), point, ""), Floats(problem)
        is_costly = family.compiled.is_costly
        for x in seeds(family, np.zeros(ROUNDS[is_costly]))[0]:
            known = np.reshape([float(ball.real) for root in roots for ball in root.balls], (-1, len(x)))
            if np.isclose(known, x, 1e-6, 1e-12).all(axis=1).any() or len(roots) > len(found) + MOST_ADDED:
                continue
            slopes = floats.slopes(x)
            if is_costly and np.isfinite(slopes).all() and np.linalg.cond(slopes) > 1e8:
                continue
            root = floats.root(x, is_sure=False)
            root = problem.admit(root) if root and (is_costly or root.certified) else None
            is_new = root and not any(map(root.overlaps, roots))
            if root and is_new and all(problem.meets(root, link) for link in problem.system.given):
                roots.append(root)
    return sorted(roots, key=lambda root: [float(ball.real) for ball in root.balls])


def _in_balls(subject: Subject, point: Point, digits: int | None) -> Roots:
    problem = subject.at(point)
    try:
        found, method, is_counted = all_roots(problem)
    except InfinitelyMany:
        raise RootError(
            f"{subject.kernel.origin}: the equations have infinitely many roots, counting complex ones, so "
            "--roots cannot list them. Check that no equation follows from the others."
        ) from None
    names = (*subject.outputs, *(name for name in subject.model.supplied if name not in subject.outputs))
    is_complete = is_counted or bool(found and proof_of_uniqueness(problem.system))
    coverage = "None is missing." if is_complete else "A search can miss a root."
    notes = [f"How the roots were found: {method}. {coverage}"]
    if not (is_complete or subject.obstacle) and len(subject.names) > 1:
        found = _with_more(subject, point, problem, found)
    signer = Signer(replace(subject.problem.model, select="")) if digits else None
    listed = []
    for k, root in enumerate(found, 1):
        values, undefined = _values(subject, point, root, 17 if digits is None else digits, signer)
        texts = {name: x.text if digits else _as_float(x.text) for name, x in values.items()}
        stable = is_stable(subject, problem, root, [other for other in found if other is not root])
        certified = all(value.certified for value in values.values())
        listed.append(
            FoundRoot({n: texts.get(n, "nan") for n in names}, stable, digits, undefined, certified)
        )
        if digits:
            bounds = {name: value.bound for name, value in values.items() if value.bound}
            notes += [f"At root {k}, {n} cannot be told from zero: |{n}| < {b}." for n, b in bounds.items()]
            notes += [f"The digits at root {k} are estimated, not proved."] * (not certified)
    if signer and listed:
        notes += ["All digits are certified by ball arithmetic."] * all(root.certified for root in listed)
        notes += [f"No second route signs {name}: {cause}." for name, cause in signer.unsigned.items()]
    return Roots(tuple(listed), parameter_texts(point), tuple(notes), names, is_complete)


def _remarks(subject: Subject, found: Roots) -> Iterator[str]:
    yield from (*subject.problem.notes, subject.stability)
    for k, root in enumerate(found, 1):
        yield from (f"At root {k}, {name} has no value: {cause}" for name, cause in root.undefined.items())
    undecided = [str(k) for k, root in enumerate(found, 1) if root.stable is None and subject.has_stability]
    if len(undecided) > 3:
        yield (
            f"The stability of roots {', '.join(undecided)} is undecided: their slopes are marginal, or have "
            "no value. They may be mere samples of a curve of roots."
        )
    for number in undecided if len(undecided) <= 3 else ():
        yield f"The stability of root {number} is undecided: its slopes are marginal, or have no value."
    if subject.model.select in ("minimum", "maximum") and not any(root.stable for root in found):
        yield "An optimum on an end or a kink, where the gradient does not vanish, is not a root."


def roots(
    source: Source,
    values: Mapping[str, object] | None = None,
    /,
    *,
    digits: int | None = None,
    timeout: float = TIMEOUT,
    **named: object,
) -> Roots:
    """What `resolvent eval --roots` does: every admissible root at one point, with its outputs and stability.

    Values go in the mapping or as keywords. A `start` is ignored, and no root or several is no error.
    """
    model, sweep = posed(source, {**(values or {}), **named}, None, timeout)
    if digits is not None:
        require_digits(sweep.functions)
    if len(sweep) > 1:
        raise InputError(
            f"--roots lists the roots at one point, and {' and '.join(sweep.swept)} "
            f"{'is' if len(sweep.swept) == 1 else 'are'} swept. Give one value, or use --transitions or plot."
        )
    subject, point = subject_of(model, sweep, "--roots", timeout), sweep.point(0)
    with time_limit(timeout, "Listing the roots" + f" at {describe(point)}" * bool(point)):
        for index, kernel in enumerate(kernels := subject.problem.kernels):
            for condition in kernel.conditions:
                if is_explicit(condition, kernel.parameters):
                    require(condition, kernels[: index + 1], point)
        is_quick = digits is None and subject.is_nested and not subject.obstacle
        found = _in_floats(subject, point) if is_quick else _in_balls(subject, point, digits)
        return replace(found, notes=(*found.notes, *_remarks(subject, found)))
