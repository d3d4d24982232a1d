"""The transitions along a sweep."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from resolvent.derive.backends.balls.digits import MAX_DIGITS
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.model import Point
from resolvent.derive.language.points import describe
from resolvent.derive.language.time_limit import time_limit
from resolvent.evaluation.branches.crossings import with_crossings
from resolvent.evaluation.branches.curve import Span
from resolvent.evaluation.branches.diagram import Diagram, Event, diagram_of, searched_at
from resolvent.evaluation.branches.family import Compiled, Family
from resolvent.evaluation.branches.listing import parameter_texts
from resolvent.evaluation.branches.refining import refined
from resolvent.evaluation.branches.results import Transition, Transitions
from resolvent.evaluation.branches.subject import Subject, subject_of
from resolvent.evaluation.covariances import require_digits
from resolvent.evaluation.defaults import TIMEOUT
from resolvent.evaluation.sources import Source, posed
from resolvent.reading.expressions import substituted
from resolvent.reports.tables import float_text

# The branches are followed this share of the sweep beyond its ends, so that a transition on one is seen.
BEYOND = 1e-3
_DETAILS = {
    "fold": "two roots meet and vanish",
    "corner": "two roots meet in a corner and vanish",
    "branching": "branches meet",
    "apex": "branches meet",
    "flip": "stability changes through the multiplier -1",
    "spiral": "stability changes through two complex multipliers",
    "cone": "stability changes on an end of the domain",
    "contact": "an optimum reaches an end of the domain",
    "domain": "leaves the domain",
    "edge": "ceases to be admissible",
    "infinity": "runs off to infinity",
    "tie": "is so nearly as good as another that float64 cannot tell whether they cross,",
    "lost": "could not be followed further",
}


def compiled_of(subject: Subject, option: str, timeout: float) -> Compiled:
    origin = subject.kernel.origin or subject.kernel.name
    if cause := subject.obstacle:
        raise InputError(f"{origin}: {option} {cause}.")
    with time_limit(timeout, f"Generating the equations of {origin}"):
        return Compiled(subject)


def _span(subject: Subject, name: str, point: Point) -> Span:
    values = subject.sweep.axes[name].rounded()
    low, high = float(values.min()), float(values.max())
    is_log = low > 0 and high > 30 * low
    wider = Span(low, high, is_log).value(np.array([-4 * BEYOND, 4 + 4 * BEYOND]))
    domain = next(p.domain for kernel in subject.problem.kernels for p in kernel.parameters if p.name == name)
    least, most = (float(substituted(end, point)) for end in (domain.low, domain.high))
    return Span(
        float(wider[0]) if wider[0] > least else low, float(wider[1]) if wider[1] < most else high, is_log
    )


def diagram_along(compiled: Compiled, name: str, point: Point, timeout: float) -> Diagram:
    """The branches through the point as this parameter moves, and the events within its sweep."""
    sweep = compiled.subject.sweep
    fixed = {other: point[other] for other in sweep.axes if other != name}
    with time_limit(timeout, f"Following the branches along {name}"):
        diagram = with_crossings(
            diagram_of(Family(compiled, fixed, name), _span(compiled.subject, name, point))
        )
    places = diagram.span.place(sweep.axes[name].rounded())
    events, loose_ends = (
        [event for event in found if places.min() - 1e-10 <= event.place <= places.max() + 1e-10]
        for found in (diagram.events, diagram.loose_ends)
    )
    return replace(diagram, events=events, loose_ends=loose_ends)


def value_text(diagram: Diagram, event: Event) -> str:
    """To the digits that are right, which are about ten at best."""
    value, span = diagram.value(event), diagram.span
    size = abs(value) if span.is_log else max(abs(value), (span.high - span.low) / 30)
    size = max(size, 1e10 * abs(float(span.value(np.array(event.place + event.blur))) - value))
    return float_text(round(value, 9 - math.floor(math.log10(size))) + 0.0)


def _roots(diagram: Diagram, event: Event) -> list[dict[str, float]]:
    names = diagram.family.compiled.subject.names
    return [
        {name: float(f"{x:.7g}") if abs(x) > 1e-13 else 0.0 for name, x in zip(names, root, strict=True)}
        for root in event.roots
    ]


def transition_of(diagram: Diagram, event: Event, is_falling: bool = False) -> Transition:
    roots = _roots(diagram, event)[:: -1 if is_falling else 1]
    if event.kind == "crossing":
        detail = f"the selected root jumps from {describe(roots[0])} to {describe(roots[1])}"
    else:
        detail = f"{_DETAILS[event.cause]} at {describe(roots[0])}"
    return Transition(event.kind, value_text(diagram, event), tuple(roots), detail)


def remarks(diagram: Diagram) -> Iterator[str]:
    """What the branches met, other than transitions."""
    said: list[Event] = []
    for event in sorted(diagram.loose_ends, key=lambda event: (event.place, *-event.roots[0])):
        if not any(x.cause == event.cause and abs(x.place - event.place) < 1e-6 for x in said):
            said.append(event)
            where = f"{diagram.family.swept}={float(value_text(diagram, event)):.4g}"
            root = f", where {describe(_roots(diagram, event)[0])}" * (event.cause != "infinity")
            yield f"A branch {_DETAILS.get(event.cause, _DETAILS['lost'])} near {where}{root}."
    yield from diagram.doubts
    if not diagram.arcs:
        yield "No admissible root was found."


def transitions_of(diagram: Diagram, digits: int | None, timeout: float) -> Transitions:
    family, subject = diagram.family, diagram.family.compiled.subject
    name, values = family.swept, subject.sweep.axes[family.swept].rounded()
    is_falling, found = bool(values[0] > values[-1]), []
    unrefined = []
    for event in diagram.events[:: -1 if is_falling else 1]:
        found.append(transition_of(diagram, event, is_falling))
        if digits:
            with time_limit(timeout, f"Computing {digits} digits of the {event.kind} at {found[-1].text}"):
                if (text := refined(diagram, event, digits)) is not None:
                    found[-1] = replace(found[-1], text=text, digits=digits)
                else:
                    unrefined.append(
                        f"The {event.kind} at {name}={found[-1].text} has only the digits of float64, "
                        "unconfirmed: the equations that define it are singular there."
                    )
    notes = [
        f"The branches were followed in float64 from {name}={values.min():.6g} to {values.max():.6g}, from "
        f"the roots found at {len(searched_at(family, diagram.span))} values. A branch that meets none of "
        "those roots or their branches is missed.",
        *remarks(diagram),
    ]
    if any(event.kind == "crossing" for event in diagram.events) and subject.cost is not None:
        notes.append(f"A crossing is a change in the best local {subject.system.select} of the potential.")
    notes += unrefined
    if digits and len(found) > len(unrefined):
        notes.append("The digits are refined in ball arithmetic. They are estimated, not proved.")
    return Transitions(tuple(found), parameter_texts(family.fixed), tuple(notes), name, diagram.is_followed)


def transitions(
    source: Source,
    values: Mapping[str, object] | None = None,
    /,
    *,
    digits: int | None = None,
    timeout: float = TIMEOUT,
    **named: object,
) -> Transitions:
    """What `resolvent eval --transitions` does: the folds, bifurcations and crossings along one parameter.

    Values go in the mapping or as keywords. One is a range or a list, of which only the ends matter.
    """
    if digits is not None and not 1 <= digits <= MAX_DIGITS:
        raise InputError(f"The number of digits must be from 1 to {MAX_DIGITS:,}, not {digits}.")
    model, sweep = posed(source, {**(values or {}), **named}, None, timeout)
    if digits is not None:
        require_digits(sweep.functions)
    subject = subject_of(model, sweep, "--transitions", timeout)
    if len(sweep.swept) != 1:
        advice = "Fix the others, or draw a phase diagram of two with plot --transitions"
        raise InputError(
            f"--transitions needs exactly one swept parameter, and {' and '.join(sweep.swept)} are. {advice}."
            if sweep.swept
            else "--transitions needs exactly one swept parameter. Give one a range, such as beta=0.5:2:16."
        )
    compiled = compiled_of(subject, "--transitions", timeout)
    return transitions_of(diagram_along(compiled, sweep.swept[0], sweep.point(0), timeout), digits, timeout)
