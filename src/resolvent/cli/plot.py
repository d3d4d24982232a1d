"""resolvent plot"""

from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np

from resolvent.cli import simulate
from resolvent.cli.console import assignments, deliver, note
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.model import Model
from resolvent.derive.language.points import describe
from resolvent.evaluation.sources import posed
from resolvent.evaluation.spectra.figure import draw_spectrum
from resolvent.evaluation.spectra.spectrum import spectrum
from resolvent.evaluation.values import evaluate
from resolvent.numerics.errors import UnsupportedError
from resolvent.reading.names import canonical, refuse_unknown
from resolvent.reading.sweep import Sweep
from resolvent.reports.curves import check_sweep, draw_outputs
from resolvent.reports.figures import FigureTargets, figure_files, figure_targets, new_figure
from resolvent.reports.tables import float_text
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


def _outputs(model: Model, sweep: Sweep, targets: FigureTargets, arguments: Namespace) -> Drawn:
    check_sweep(sweep)
    wanted = [canonical(name.strip()) for name in arguments.output] or list(model.outputs)
    refuse_unknown(wanted, [*model.supplied, *model.outputs], "there is no output", "outputs")
    kept = {name: value for name, value in model.outputs.items() if name in wanted} or model.outputs
    values = evaluate(replace(model, outputs=kept), assignments(arguments.values), timeout=arguments.timeout)
    for message in values.notes:
        note(message)
    varying = {*sweep.swept, *sweep.dependent}
    fixed = describe({name: value for name, value in sweep.point(0).items() if name not in varying})
    parameters, outputs = values.table()[0], {name: values.text(name) for name in wanted}
    with new_figure() as figure:
        draw_outputs(
            figure, sweep, {name: values[name] for name in wanted}, f"{model.title}\n{fixed}".strip()
        )
        files = figure_files(targets, figure, parameters | outputs)
    return files, {"parameters": parameters, "outputs": outputs}, ""


def run(arguments: Namespace) -> int:
    if arguments.source.strip() in catalogue.EXPERIMENTS:
        if arguments.spectrum or arguments.output or arguments.assume:
            raise InputError("--spectrum, --output and --assume are for models, not for experiments.")
        return simulate.run(Namespace(**{**vars(arguments), "table": None, "timeout": None}))
    catalogue.refuse_misnamed(arguments.source)
    given, assumed = assignments(arguments.values), assignments(arguments.assume)
    model, sweep = posed(arguments.source, given, assumed, arguments.timeout, complete=False)
    targets = figure_targets(arguments.out, identified(arguments.source), arguments.force)
    check(targets, [arguments.source])
    if arguments.spectrum is not None or (model.matrices and not sweep.swept):
        files, document, text = _spectrum(model, targets, arguments)
    elif sweep.swept:
        files, document, text = _outputs(model, sweep, targets, arguments)
    else:
        raise InputError("there is nothing to plot against. Give a parameter a range, such as x=0:1:101.")
    document["files"] = [str(target.path) for target in files]
    if not deliver(files, document if arguments.json else lambda: print(text, end="")):
        return 2
    return 0 if document.get("passed", True) else 1
