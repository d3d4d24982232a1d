"""resolvent plot"""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from resolvent import experiments
from resolvent.commands import simulate
from resolvent.commands.console import assignments, note, print_json
from resolvent.derive.errors import InputError
from resolvent.derive.model import Model
from resolvent.derive.points import describe
from resolvent.evaluation import evaluate
from resolvent.numerics.errors import UnsupportedError
from resolvent.plotting.curves import check_sweep, draw_outputs
from resolvent.plotting.density import draw_spectrum
from resolvent.plotting.saving import check_figure_name, new_figure, save_figure
from resolvent.reading.names import canonical, shown, suggestion
from resolvent.reading.values import Sweep
from resolvent.sources import posed
from resolvent.spectra.spectrum import spectrum
from resolvent.tables import float_text


def _spectrum(model: Model, arguments: Namespace) -> dict[str, Any]:
    if arguments.output:
        raise InputError("--output needs a swept parameter, such as phi=0.1:10:100:log, and no --spectrum.")
    found = spectrum(model, arguments.spectrum, assignments(arguments.values), timeout=arguments.timeout)
    try:
        eigenvalues = found.sample(arguments.seed)
    except (InputError, UnsupportedError) as error:
        eigenvalues = np.empty(0)
        note(f"There is no histogram: {error}")
    with new_figure() as figure:
        files = save_figure(figure, Path(arguments.out), draw_spectrum(figure, found, eigenvalues))
    if not arguments.json:
        print(found)
    return {
        "matrix": found.name,
        "atoms": [{"position": float_text(x), "mass": float_text(mass)} for x, mass in found.atoms],
        "edges": [[float_text(left), float_text(right)] for left, right in found.edges],
        "mass": float_text(found.mass),
        "passed": found.passed,
        "files": [*map(str, files)],
    }


def _outputs(model: Model, sweep: Sweep, arguments: Namespace) -> dict[str, Any]:
    check_sweep(sweep)
    known = [*(model.feed.outputs if model.feed else ()), *model.outputs]
    wanted = [canonical(name.strip()) for name in arguments.output] or list(model.outputs)
    for name in wanted:
        if name not in known:
            advice = suggestion(name, known, f"The outputs are {', '.join(known)}.")
            raise InputError(f"there is no output {shown(name)}. {advice}")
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
        files = save_figure(figure, Path(arguments.out), parameters | outputs)
    return {"parameters": parameters, "outputs": outputs, "files": [*map(str, files)]}


def run(arguments: Namespace) -> int:
    if arguments.source.strip() in experiments.NAMES:
        if arguments.spectrum or arguments.output or arguments.assume:
            raise InputError("--spectrum, --output and --assume are for models, not for experiments.")
        return simulate.run(Namespace(**{**vars(arguments), "table": None, "timeout": None}))
    check_figure_name(Path(arguments.out))
    given, assumed = assignments(arguments.values), assignments(arguments.assume)
    model, sweep = posed(arguments.source, given, assumed, arguments.timeout, complete=False)
    if arguments.spectrum is not None or (model.matrices and not sweep.swept):
        document = _spectrum(model, arguments)
    elif sweep.swept:
        document = _outputs(model, sweep, arguments)
    else:
        raise InputError("there is nothing to plot against. Give a parameter a range, such as x=0:1:101.")
    if arguments.json:
        print_json(document)
    note(f"Wrote {' and '.join(document['files'])}.")
    return 0 if document.get("passed", True) else 1
