"""resolvent plot"""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import sympy as sp

from resolvent.api.scheduling import require, scheduled
from resolvent.cli import simulate
from resolvent.cli.console import assignments, deliver, note, progress
from resolvent.cli.eval import _failures as failure_text
from resolvent.derive.language.errors import InputError, PrecisionError, ResolventError
from resolvent.derive.language.matrices import Matrix
from resolvent.derive.language.model import Model
from resolvent.derive.language.points import describe
from resolvent.derive.language.time_limit import time_limit
from resolvent.evaluation.branches import drawing, locating, phases
from resolvent.evaluation.branches.jumps import breaks_in_sweep
from resolvent.evaluation.branches.subject import subject_of
from resolvent.evaluation.finite_sizes import Request, finite_sizes, simulable
from resolvent.evaluation.results import Values
from resolvent.evaluation.sources import posed
from resolvent.evaluation.spectra.figure import draw_spectrum
from resolvent.evaluation.spectra.spectrum import spectrum
from resolvent.evaluation.values import evaluate
from resolvent.numerics.errors import UnsupportedError
from resolvent.reading.names import canonical, refuse_unknown
from resolvent.reading.sweep import Sweep
from resolvent.reports.curves import check_sweep, draw_outputs, real_parts
from resolvent.reports.figures import FigureTargets, figure_files, figure_targets, new_figure
from resolvent.reports.finite import draw_points
from resolvent.reports.tables import float_text, with_gaps, with_status
from resolvent.reports.targets import Target, check, identified
from resolvent.studies import catalogue

# The files, the JSON object, and the text to print in its place.
Drawn = tuple[dict[Target, bytes], dict[str, Any], str]


def _spectrum(model: Model, targets: FigureTargets, arguments: Namespace) -> Drawn:
    if arguments.output:
        raise InputError("--output needs a swept parameter, such as phi=0.1:10:100:log, and no --spectrum.")
    found = spectrum(model, arguments.spectrum, assignments(arguments.values), timeout=arguments.timeout)
    try:
        eigenvalues = found.sample(arguments.seed)
    except (InputError, UnsupportedError) as error:
        eigenvalues = np.empty(0)
        note(f"There is no histogram: {error}")
    with new_figure() as figure:
        files = figure_files(targets, figure, draw_spectrum(figure, found, eigenvalues))
    document = {
        "matrix": found.name,
        "atoms": [{"position": float_text(x), "mass": float_text(mass)} for x, mass in found.atoms],
        "edges": [[float_text(left), float_text(right)] for left, right in found.edges],
        "mass": float_text(found.mass),
        "passed": found.passed,
    }
    return files, document, f"{found}\n"


def _title(model: Model, sweep: Sweep) -> str:
    varying = {*sweep.swept, *sweep.formulas}
    fixed = describe({name: value for name, value in sweep.point(0).items() if name not in varying})
    return f"{model.title}\n{fixed}".strip()


def _gaps(values: Values, no_root: str = "no root found") -> list[str]:
    """For each cause of failure, the points that it leaves out."""
    gaps, causes = [], {"no_convergence": no_root, "outside_domain": "outside the domain"}
    for status in dict.fromkeys(values.status[values.status != "ok"].tolist()):
        points = np.flatnonzero(values.status == status).tolist()
        places = [describe({name: values.parameters[name][i] for name in values.swept}) for i in points[:3]]
        last = describe({name: values.parameters[name][points[-1]] for name in values.swept})
        where = "; ".join(places) if len(points) <= 3 else f"{len(points):,} points, {places[0]} to {last}"
        gaps.append(f"{causes.get(status, status.replace('_', ' '))} at {where}")
    return gaps


def _columns(values: Values, wanted: Sequence[str]) -> dict[str, Any]:
    """The JSON object of a plot's values. What went wrong with them goes to stderr."""
    for message in (*values.notes, *([failure_text(values)] if values.failures else ())):
        note(message)
    outputs, status = {name: values.text(name) for name in wanted}, values.statuses()
    document = {"parameters": values.table()[0], "outputs": with_gaps(outputs, None) if status else outputs}
    document |= {key: x for key, x in values.in_json().items() if key == "standard_errors"}
    return document | ({"status": status} if status else {})


def _curves(
    model: Model,
    sweep: Sweep,
    values: Values,
    wanted: Sequence[str],
    targets: FigureTargets,
    arguments: Namespace,
) -> Drawn:
    for name, missing in values.missing.items():
        raise InputError(
            f"{name} is still a formula, so it cannot be drawn. Give values to {', '.join(missing)}."
        )
    outputs = {name: values[name] for name in wanted}
    if all(np.isnan(column).all() for column in outputs.values()):
        kind = PrecisionError if set(values.status) == {"inaccurate"} else InputError
        raise kind(f"there is nothing to draw. {failure_text(values)}")
    document, given = _columns(values, wanted), assignments(arguments.values)
    breaks = breaks_in_sweep(model, given, sweep, outputs, arguments.timeout)
    data = with_gaps(values.table()[1] if values.standard_errors else {x: values.text(x) for x in wanted}, "")
    table = {**document["parameters"], **with_status(document["parameters"], data, values.statuses())}
    overlay, text = None, ""
    if arguments.simulate:
        request = Request(arguments.size, arguments.repeats, arguments.seed)
        with scheduled(arguments.scheduler), progress() as report:
            finite = finite_sizes(model, given, sweep, outputs, request, arguments.timeout, report)
        for message in finite.notes:
            note(message)
        overlay = partial(draw_points, sweep=sweep, finite=finite, like=outputs)
        document["simulated"], table, text = finite.as_json(), finite.under(table), finite.text(sweep.swept)
    with new_figure() as figure:
        draw_outputs(figure, sweep, real_parts(outputs), _title(model, sweep), breaks, _gaps(values), overlay)
        return figure_files(targets, figure, table), document, text


def _branches(
    model: Model,
    sweep: Sweep,
    values: Values | None,
    wanted: list[str],
    targets: FigureTargets,
    arguments: Namespace,
) -> Drawn | None:
    """None if they were not asked for, and a plain curve tells as much or they cannot be followed."""
    option, timeout = _option(arguments), arguments.timeout
    subject = subject_of(model, sweep, f"plot {option}", timeout)
    if not option and subject.obstacle:
        return None
    compiled = locating.compiled_of(subject, f"plot {option}", timeout)
    diagram = locating.diagram_along(compiled, sweep.swept[0], sweep.point(0), timeout)
    if not (option or (diagram.arcs and model.select) or drawing.is_crowded(diagram)):
        return None
    if not diagram.arcs:
        raise InputError(f"{model.origin}: there is nothing to draw, as no admissible root was found.")
    found = locating.transitions_of(diagram, None, timeout)
    chosen = values if _has_rule(model) else None
    roots = np.column_stack([chosen[name] for name in _unknown_outputs(model)]) if chosen else None
    if roots is not None and (strays := drawing.count_strays(diagram, roots)):
        cause = f"the selected root lies on no branch that was followed, at {strays:,} of the points."
        if not option:
            raise InputError(cause)
        note(f"The figure is incomplete: {cause}")
    document = _columns(replace(chosen, notes=()), wanted) if chosen else {}
    for message in found.notes:
        note(message)
    with time_limit(timeout, "Computing the outputs along the branches"):
        traces = drawing.traces_of(diagram, wanted, roots)
    with new_figure() as figure:
        failed = f"{'select' if model.select else 'the start'} leads to no root"
        gaps = [f"nothing is selected: {gap}" for gap in _gaps(chosen, failed)] if chosen else []
        drawing.draw_branches(
            figure, diagram, traces, _title(model, sweep), chosen.status != "ok" if chosen else None, gaps
        )
        files = figure_files(targets, figure, drawing.table_of(diagram, traces))
    document["branches"] = [trace.as_json(sweep.swept[0]) for trace in traces]
    document["transitions"] = [x.as_json() for x in found]
    return files, document, f"{found}\n" * bool(found or arguments.transitions)


def _phases(model: Model, sweep: Sweep, targets: FigureTargets, arguments: Namespace) -> Drawn:
    if not arguments.transitions or arguments.output:
        raise InputError(
            "plot --roots needs exactly one swept parameter. With two, --transitions draws a phase diagram, "
            "which takes no --output."
        )
    found = phases.phase_diagram(
        subject_of(model, sweep, "plot --transitions", arguments.timeout), arguments.timeout
    )
    for message in found.notes:
        note(message)
    with new_figure() as figure:
        phases.draw_phases(figure, found, _title(model, sweep))
        return figure_files(targets, figure, found.table()), {"transitions": found.as_json()}, ""


def _option(arguments: Namespace) -> str:
    return "--transitions" if arguments.transitions else "--roots" if arguments.roots else ""


def _has_rule(model: Model) -> bool:
    return bool(model.select) or any(unknown.start is not None for unknown in model.unknowns)


def _unknown_outputs(model: Model) -> dict[str, sp.Symbol]:
    """Free names for outputs that tell which root a rule has picked."""
    taken = {
        *model.outputs,
        *model.supplied,
        *(x.name for x in model.parameters),
        *(x.name for x in model.unknowns),
    }
    free = (name for k in count(1) if (name := f"root{k}") not in taken)
    names = {value: name for name, value in model.outputs.items()}
    return {names.get(x.symbol) or next(free): x.symbol for x in model.unknowns}


def _outputs(model: Model, sweep: Sweep, targets: FigureTargets, arguments: Namespace) -> Drawn:
    check_sweep(sweep)
    option, is_line = _option(arguments), len(sweep.swept) == 1
    if option and not is_line:
        return _phases(model, sweep, targets, arguments)
    outputs = {x.name: x.symbol for x in model.unknowns} | dict(model.outputs)
    wanted = [canonical(name.strip()) for name in arguments.output] or list(model.outputs or outputs)
    refuse_unknown(wanted, [*model.supplied, *outputs], "there is no output", "outputs")
    model = replace(model, outputs={n: x for n, x in outputs.items() if n in wanted} or model.outputs)
    if arguments.simulate:
        simulable(model, sweep, wanted)
    values, has_rule = None, is_line and _has_rule(model)
    shown = replace(model, outputs={**model.outputs, **_unknown_outputs(model)}) if has_rule else model
    if has_rule or not option:
        values = evaluate(shown, assignments(arguments.values), timeout=arguments.timeout, on_error="nan")
    # A start that passes over other roots leaves a note.
    is_open = (
        values is None or "several_roots" in values.status or (has_rule and (model.select or values.notes))
    )
    if option or (is_line and is_open and model.unknowns and not arguments.simulate):
        try:
            if drawn := _branches(model, sweep, values, wanted, targets, arguments):
                return drawn
        except ResolventError as error:
            if option:
                raise
            note(f"The branches are not drawn: {error}")
    assert values is not None
    return _curves(shown, sweep, values, wanted, targets, arguments)


def _check_simulate(arguments: Namespace) -> None:
    if not arguments.simulate:
        if arguments.size is not None or arguments.repeats is not None:
            raise InputError("--size and --repeats belong to --simulate. Add that, or leave them out.")
    elif arguments.source.strip() in catalogue.EXPERIMENTS:
        raise InputError("--simulate is for models. An experiment is a simulation already.")
    elif option := _option(arguments):
        raise InputError(f"--simulate lays points over plain curves. Leave it out, or {option}.")
    elif arguments.repeats is not None and not 2 <= arguments.repeats <= 100_000:
        raise InputError("--repeats is from 2 to 100000, as an error bar needs two draws.")
    else:
        require(arguments.scheduler)


def _refuse_for_exact(model: Model, arguments: Namespace) -> None:
    """A file may have limits too, and these options take those."""
    wanted = [canonical(name.strip()) for name in arguments.output] or model.outputs
    exact = [name for name in model.exact_outputs if name in wanted]
    if exact and (option := _option(arguments) or "--simulate" * arguments.simulate):
        raise InputError(
            f"plot {option} cannot take {exact[0]}, which is exact at finite sizes. "
            "Leave out that option, or choose other outputs with --output."
        )
    if exact and arguments.spectrum is not None and not model.sizes:
        raise InputError(
            "plot --spectrum draws a limit, and these matrices are exact. Declare their [sizes]."
        )
    for name in (name for name in exact if isinstance(model.outputs[name], Matrix)):
        if arguments.spectrum is None:
            raise InputError(
                f"plot draws numbers, and {name} is a matrix. Choose other outputs with --output, or add one "
                f"such as norm({name})."
            )


def run(arguments: Namespace) -> int:
    _check_simulate(arguments)
    if arguments.source.strip() in catalogue.EXPERIMENTS:
        if arguments.spectrum or arguments.output or arguments.assume:
            raise InputError("--spectrum, --output and --assume are for models, not for experiments.")
        if option := _option(arguments):
            raise InputError(f"{option} is for models, not for experiments.")
        return simulate.run(Namespace(**{**vars(arguments), "table": None, "timeout": None}))
    catalogue.refuse_misnamed(arguments.source)
    given, assumed = assignments(arguments.values), assignments(arguments.assume)
    model, sweep = posed(arguments.source, given, assumed, arguments.timeout, complete=False)
    targets = figure_targets(arguments.out, identified(arguments.source), arguments.force)
    check(targets, [arguments.source])
    if (option := _option(arguments)) and (arguments.spectrum is not None or not sweep.swept):
        raise InputError(f"plot {option} needs a swept parameter, such as beta=0.5:2:16, and no --spectrum.")
    if arguments.simulate and (arguments.spectrum is not None or not sweep.swept):
        raise InputError(
            "plot --simulate needs a swept parameter, such as phi=0.1:10:100:log, and no --spectrum. "
            "A spectrum is drawn over sampled eigenvalues without it."
        )
    _refuse_for_exact(model, arguments)
    if arguments.spectrum is not None or (model.matrices and not (sweep.swept or model.exact_outputs)):
        files, document, text = _spectrum(model, targets, arguments)
    elif sweep.swept:
        files, document, text = _outputs(model, sweep, targets, arguments)
    else:
        raise InputError("there is nothing to plot against. Give a parameter a range, such as x=0:1:101.")
    document["files"] = [str(target.path) for target in files]
    if not deliver(files, document if arguments.json else lambda: print(text, end="")):
        return 2
    return 0 if document.get("passed", True) else 1
