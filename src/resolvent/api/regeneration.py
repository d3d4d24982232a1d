"""Keeping generated/ equal to what the built-in models derive."""

from dataclasses import replace
from pathlib import Path

import sympy as sp

from resolvent import generated
from resolvent.api.deriving import file_name
from resolvent.derive import models
from resolvent.derive.backends.numpy.header import MARKER
from resolvent.derive.backends.numpy.module import module_text
from resolvent.derive.calculus.derivation import bind_functions, derive
from resolvent.derive.calculus.lowering import lower
from resolvent.derive.models import activation_moments
from resolvent.evaluation.generation import generate
from resolvent.reading.expressions import read_function
from resolvent.reading.scope import Scope
from resolvent.reports.receipts import plain
from resolvent.reports.targets import Target, check, unnamed, write

FOLDER = Path(generated.__file__).resolve().parent


def _moments() -> str:
    """One evaluator for the moments of the usual activations, with outputs such as xi_tanh."""
    model = activation_moments.model()
    outputs: dict[str, sp.Expr] = {}
    for name in models.ACTIVATIONS:
        bound = bind_functions(model, {"activation": read_function(name, Scope())})
        outputs |= {f"{key}_{name}": value for key, value in bound.outputs.items()}
    title = "Gaussian moments of the usual activations, for resolvent eval. Not a public module"
    return module_text(lower(derive(replace(bound, title=title, outputs=outputs))), guarded=True)


def expected_files() -> dict[str, str]:
    files = {"__init__.py": f'{MARKER}\n"""Evaluators of the built-in models."""\n'}
    for name in models.BUILT_IN:
        files[file_name(name)] = generate(lower(derive(models.built_in(name)))).text
    return files | {"_moments.py": _moments()}


def _target(path: Path, force: bool = False) -> Target:
    """The target for a built-in model's module, as `derive` would write it."""
    return unnamed(path, path.stem.replace("_", "-"), force)


def check_folder(folder: Path, force: bool = False) -> None:
    """Refuse edited files before the models are derived."""
    check(
        _target(folder / name, force)
        for name in ("__init__.py", "_moments.py", *map(file_name, models.BUILT_IN))
    )


def differences(folder: Path, expected: dict[str, str]) -> dict[str, str]:
    """Each file that is missing, stale or orphaned."""
    present = {path.name: plain(path.read_bytes()) for path in folder.glob("*.py")}
    states = dict.fromkeys(sorted(present.keys() - expected.keys()), "orphaned")
    for name, text in expected.items():
        if present.get(name) != _target(folder / name).text(text).encode():
            states[name] = "stale" if name in present else "missing"
    return states


def regenerate(folder: Path, expected: dict[str, str], force: bool = False) -> dict[str, str]:
    """Repair the folder, and return what is still wrong: orphans that were edited, or never built in."""
    wrong = differences(folder, expected)
    files = {_target(folder / name, force): expected[name].encode() for name in wrong if name in expected}
    check(files)
    write(files)
    for name in wrong.keys() - expected.keys():
        if not _target(folder / name).objection():
            (folder / name).unlink()
    return differences(folder, expected)
