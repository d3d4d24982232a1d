"""The main job: derive a model, write its evaluator, and check it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from html import escape
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import sympy as sp

from resolvent.api.scheduling import require, scheduled
from resolvent.checks.check import Check
from resolvent.checks.points import kernel_points
from resolvent.checks.run import Progress, run_checks, statement_checks
from resolvent.checks.stated import Stated
from resolvent.derive import models
from resolvent.derive.backends.numpy.loading import load_module
from resolvent.derive.calculus.presentation import readable
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.model import Model, Point
from resolvent.derive.language.naming import among
from resolvent.derive.language.precision import exclusive
from resolvent.derive.language.printing import latex, text
from resolvent.derive.language.steps import Step, as_latex, as_text, equal
from resolvent.derive.language.time_limit import time_limit
from resolvent.evaluation.covariances import problems_to_check
from resolvent.evaluation.defaults import TIMEOUT
from resolvent.evaluation.floating import evaluator
from resolvent.evaluation.generation import BACKENDS, Generated, generate
from resolvent.evaluation.plain import generate_plain
from resolvent.evaluation.sources import Derived, Source, derived, posed
from resolvent.reading.vectors import path_of
from resolvent.reports import targets
from resolvent.reports.appendix import appendix_target, section
from resolvent.studies.catalogue import extra_checks, refuse_misnamed

if TYPE_CHECKING:
    from resolvent.evaluation.exact.deriving import Exact

MAX_PINNED = 1000


@dataclass(frozen=True)
class Steps:
    """The symbolic part of a derivation."""

    steps: tuple[Step, ...]
    equations: tuple[sp.Eq, ...]
    outputs: Mapping[str, sp.Expr]

    def naming(self) -> AbstractContextManager[None]:
        """Within the block, each name has one spelling in all the formulas."""
        formulas = (formula for step in self.steps for formula in step.formulas)
        return among([*formulas, *self.equations, *self.outputs.values()], self.outputs)

    @exclusive
    def __str__(self) -> str:
        with self.naming():
            return as_text(self.steps)

    @exclusive
    def latex(self) -> str:
        with self.naming():
            return as_latex(self.steps)


@dataclass(frozen=True)
class DerivationResult(Steps):
    """`code` is the text of the evaluator and `evaluator` is that module, loaded."""

    code: str
    evaluator: ModuleType
    # What was written: the model's own module last, after that of its upstream model.
    files: tuple[Path, ...]
    checks: tuple[Check, ...]
    model: Model

    @exclusive
    def appendix(self) -> str:
        """The model, the steps and the checks as a section of a paper, in LaTeX."""
        return section(self.model, self.steps, [check.row for check in self.checks])

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def __repr__(self) -> str:
        checks = f"{sum(check.passed for check in self.checks)} of {len(self.checks)} checks passed"
        return f"<Derivation of {', '.join(self.outputs)}: {len(self.steps)} steps, {checks}>"

    @exclusive
    def _repr_html_(self) -> str:
        from resolvent.reports.mathml import formula

        steps = (
            escape(s.reason) + "".join(formula(latex(f), text(f)) for f in s.formulas) for s in self.steps
        )
        with self.naming():
            items = "".join(f"<li>{step}</li>" for step in steps)
        return f"<ol>{items}</ol><p>{escape(repr(self)[1:-1])}</p>"


def file_name(model: str) -> str:
    return f"{model.replace('-', '_')}.py"


def _identity(source: Source) -> object:
    if not isinstance(source, Model):
        return targets.identified(source)
    if models.record_of(models.owned(source)):
        return source.name
    # A function prints with its address.
    return source.path or replace(source, lemmas=tuple)


def _names_a_file(value: object) -> bool:
    is_name = isinstance(value, str) and Path(value).suffix[1:].isalpha() and not value.startswith("@")
    return is_name or isinstance(value, PathLike)


def _modules(
    problem: Derived, pinned: Sequence[Point], timeout: float, backend: str, plain: bool
) -> list[Generated]:
    texts = []
    for kernel in problem.kernels:
        names = [parameter.name for parameter in kernel.parameters]
        own = [{name: point[name] for name in names if name in point} for point in pinned]
        complete = [full for point in own if point for full in kernel_points(kernel, 1, 0, point)]
        with time_limit(timeout, f"Generating the evaluator of {kernel.origin or kernel.name}"):
            texts.append(generate_plain(kernel, complete) if plain else generate(kernel, complete, backend))
    return texts


def _of_matrices(
    exact: "Exact",
    backend: str,
    files: Sequence[targets.Target],
    timeout: float,
    on_result: Callable[[Steps], None],
) -> DerivationResult:
    """The module of functions of matrices, which is plain as it is."""
    with time_limit(timeout, f"Generating the evaluator of {exact.model.origin}"):
        code = exact.module(backend)
    on_result(Steps(exact.steps, (), exact.outputs))
    module, paths = load_module(code, exact.model.name), tuple(file.path for file in files)
    targets.write(dict.fromkeys(files, code.encode()))
    code = files[-1].text(code) if files else code
    on_result(
        result := DerivationResult(exact.steps, (), exact.outputs, code, module, paths, (), exact.model)
    )
    return result


@exclusive
def derivation(
    source: Source,
    values: Mapping[str, object] | None = None,
    /,
    *,
    out: str | PathLike[str] | None = None,
    appendix: object = None,
    force: object = False,
    check: bool = True,
    backend: str = "numpy",
    plain: object = False,
    assume: Mapping[str, str] | None = None,
    seed: int = 0,
    scheduler: str | None = None,
    timeout: float = TIMEOUT,
    progress: Progress = lambda _: None,
    on_result: Callable[[Steps], None] = lambda _: None,
    **named: object,
) -> DerivationResult:
    """What `resolvent derive` does. Modules are written only if `out` names a folder.

    Values, in the mapping or as keywords, choose the functions and pin the points to check.
    `force=True` is `--force`, and `plain=True` is `--plain`. Anything but True or False in either is the
    value of a parameter of that name. `appendix` is a .tex file to write; what names no file is a value too.
    `on_result` is given the steps as soon as they are derived, and then the result each time that it grows.
    """
    if backend not in BACKENDS:
        raise InputError(f"The back end is {' or '.join(BACKENDS)}, not {backend!r}.")
    if plain is True and backend != "numpy":
        raise InputError(f"A plain module uses only NumPy. Leave out --plain or --backend {backend}.")
    if (package := BACKENDS[backend].package) and find_spec(package) is None:
        extra = BACKENDS[backend].extra
        raise InputError(f'The {backend.title()} back end needs the extra "{extra}": pip install {package}')
    given = {**({} if values is None else values), **named}
    given |= {name: x for name, x in (("force", force), ("plain", plain)) if not isinstance(x, bool)}
    sections = [appendix_target(str(appendix), force is True)] if _names_a_file(appendix) else []
    given |= {} if sections or appendix is None else {"appendix": appendix}
    refuse_misnamed(source)
    model, sweep = posed(source, given, assume, timeout, complete=False)
    if len(sweep) > MAX_PINNED:
        raise InputError(f"At most {MAX_PINNED:,} points can be pinned for checking, not {len(sweep):,}.")
    pinned = (
        list(sweep.points()) if any(name.partition(".")[0] not in sweep.functions for name in given) else []
    )
    paths = [Path(out, file_name(part.name)) for part in model.parts if out is not None]
    files = [targets.unnamed(path, _identity(source), force is True) for path in paths]
    inputs = [model.path, *(data[0] for x in given.values() if (data := path_of(x)))]
    targets.check([*files, *sections], inputs)
    require(scheduler)
    progress("deriving")
    exact = None
    if model.exact_outputs:
        from resolvent.evaluation.exact.deriving import exact_problem

        exact = exact_problem(model, given, timeout)
        if not exact.is_scalar:
            result = _of_matrices(exact, backend, files, timeout, on_result)
            for finished in exact.checks(result.evaluator, seed, timeout) if check else ():
                on_result(result := replace(result, checks=(*result.checks, finished)))
            targets.write({target: result.appendix().encode() for target in sections})
            return result
        model = exact.ordinary()
        _, sweep = posed(model, exact.given.values, None, timeout, complete=False)
    problem = derived(model, sweep.functions, timeout)
    with time_limit(timeout, "Proving the exact steps"):
        shown = ((*part.model.lemmas(), *readable(part.steps, part.model)) for part in problem.derivations)
        steps = tuple(step for part in shown for step in part)
        parts = [part.written_out() for part in problem.derivations]
    equations = tuple(equal(*equation) for part in parts for equation in part.equations)
    outputs = {name: value for part in parts for name, value in part.outputs.items()}
    on_result(Steps(steps, equations, outputs))
    progress("surveying the branch and generating the evaluator")
    general, other = problems_to_check(problem, timeout)
    texts, rewritings, promises = zip(
        *_modules(general, pinned, timeout, backend, plain is True), strict=True
    )
    steps += tuple(step for rewriting in rewritings for step in rewriting)
    modules = [load_module(text, kernel.name) for text, kernel in zip(texts, problem.kernels, strict=True)]
    targets.write({file: text.encode() for file, text in zip(files, texts, strict=False)})
    code = files[-1].text(texts[-1]) if files else texts[-1]
    stated = exact.model if exact else problem.model
    result = DerivationResult(steps, equations, outputs, code, modules[-1], tuple(paths), (), stated)
    on_result(result)

    def add(finished: Check) -> None:
        nonlocal result
        on_result(result := replace(result, checks=(*result.checks, finished)))

    if check:
        run = partial(run_checks, seed=seed, progress=progress, timeout=timeout, on_check=add)
        record = models.record_of(problem.model)
        checked = [Stated(m, said) if said else m for m, said in zip(modules, promises, strict=True)]
        with scheduled(scheduler):
            if record and record.built_on:
                base = derived(models.built_in(record.built_on), {}, timeout)
                module = evaluator(base.kernels[0], timeout)
                run(base.model, base.kernels, [module], extras=extra_checks(record.built_on))
            for finished in exact.checks(None, seed, timeout) if exact else ():
                add(finished)
            extras = extra_checks(record.name) if record else []
            run(general.model, general.kernels, checked, pinned=pinned, extras=extras)
            if other:
                for finished in statement_checks(
                    other.model, other.kernels[-1], pinned, seed, progress, timeout
                ):
                    add(finished)
    targets.write({target: result.appendix().encode() for target in sections})
    return result
