"""What the readings of a survey add up to."""

import re

import sympy as sp

from resolvent.derive.backends.balls.stages import written
from resolvent.derive.language.points import describe, digits_of, short
from resolvent.derive.proofs.finding import Finding
from resolvent.derive.proofs.question import Question
from resolvent.derive.proofs.readings import Reading
from resolvent.derive.proofs.survey import Survey

# Fewer points than this confirm nothing, unless the domain has no more.
LEAST_POINTS = 4


def typed(value: sp.Expr) -> str:
    """A decimal, to 30 digits if it does not end."""
    text = written(value)
    if "/" in text or not all(part.is_Rational or part.is_infinite for part in value.as_real_imag()):
        return written(short(value, 30))
    return text


def pinned(value: sp.Expr) -> str:
    """The value as exact text that the command line reads."""
    return re.sub(r"\bE\b", "exp(1)", written(sp.S(value)))


def refutation(question: Question, witness: Reading) -> Finding:
    lhs, rhs = question.as_stated(witness.texts())
    at = {name: typed(value) for name, value in witness.point.items()}
    pins = {name: pinned(value) for name, value in witness.point.items()}
    places = [", ".join(f"{n} = {v}" for n, v in pins.items())] * bool(at)
    places += [f"the root {witness.told_root()}, one of {witness.roots},"] * (witness.roots > 1)
    where = f"At {' and '.join(places)} the" if places else "The"
    how = "Ball arithmetic certifies this." if witness.certified else "Two working precisions agree on this."
    told = (
        f"sides are exactly equal, with the value {lhs}."
        if witness.is_equal
        else f"left side is {lhs} and the right side is {rhs}. {how}"
    )
    return Finding(
        "refuted",
        f"{where} {told}",
        counterexample=at,
        sides=(lhs, rhs),
        pins=pins,
        checkpoints=(witness.checkpoint(question),),
    )


def _doubt(survey: Survey, is_pinned: bool, is_final: bool) -> str:
    """Why the readings confirm nothing, if they do not."""
    held, unsettled = survey.having("holds"), survey.having("unknown", "underived", "blurred")
    failed = unsettled + survey.having("tied", "undefined")
    if not held and not failed:
        if survey.left <= 0:
            return "The work ran out before any point was evaluated. Raise --timeout."
        which = "agrees with the pinned values and meets" if is_pinned else "meets"
        return f"No point was found that {which} the claim's conditions."
    for tie in survey.having("tied"):
        reach = 10 if survey.candidates.at_end(tie.point) else 4
        if all(v == 0 or v.is_infinite or 0.1 <= abs(v) <= reach for v in tie.point.values()):
            where = f" at {describe(tie.point)}" if tie.point else ""
            return f"The sides agree to {tie.digits} digits{where}, and may be equal."
    is_thin = (unsettled and len(held) < LEAST_POINTS) or len(unsettled) > len(held)
    if not held or (is_final and is_thin):
        return f"It could be evaluated at {len(held)} of {len(held) + len(failed)} points. {failed[0].cause}"
    if is_final and len(held) < LEAST_POINTS and survey.left <= 0 and held[0].point:
        return f"The work ran out with only {len(held)} of the points evaluated. Raise --timeout."
    most = max(r.digits for r in held)
    is_level = all(r.sides[0].overlaps(r.sides[1]) for r in held)
    if is_final and is_level and most < digits_of(survey.question.stated.sides) + 3:
        return f"The sides agree to {most} digits, too few to see every constant in the claim."
    return ""


def summary(survey: Survey, is_pinned: bool, is_final: bool) -> Finding:
    """The finding of a survey in which no point fails. The second route settles its open points."""
    question, held = survey.question, survey.having("holds")
    checkpoints = survey.checkpoints()
    if doubt := _doubt(survey, is_pinned, is_final):
        is_void = len(survey.having("undefined", "outside")) == len(survey.readings) > 0
        return Finding("undecided", doubt, checkpoints=checkpoints, is_void=is_void)
    first = held[0]
    is_whole = not first.point and first.roots == 1 and first.certified
    if is_whole and question.operator != "=" and not first.sides[0].overlaps(first.sides[1]):
        lhs, rhs = question.as_stated(first.texts())
        evidence = f"The sides are {lhs} and {rhs}, in disjoint certified balls."
        return Finding("proved", evidence, checkpoints=checkpoints)
    digits = sorted(r.digits for r in held)
    typical = digits[len(digits) // 2]
    evidence = "The sides agree to" if question.operator == "=" else "It holds, with the sides known to"
    evidence += f" {typical} digits" + f" ({digits[0]} at worst)" * (digits[0] < 0.8 * typical)
    evidence += f"{',' * (question.operator != '=')} at {len(held)} point{'s' * (len(held) > 1)}"
    evidence += ", and at every root." if any(r.roots > 1 for r in held) else "."
    if undefined := survey.having("undefined"):
        evidence += f" It is undefined at {len(undefined)} more."
    if far := sum(not r.is_open for r in survey.having("tied", "blurred")):
        evidence += f" At {far} extreme point{'s' * (far > 1)} the digits ran out."
    if not all(r.certified for r in held):
        evidence += " Some error bounds are estimates."
    return Finding("confirmed", evidence, checkpoints=checkpoints)
