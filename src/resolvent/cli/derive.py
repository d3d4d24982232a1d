"""resolvent derive"""

import sys
from argparse import Namespace
from contextlib import redirect_stdout, suppress
from dataclasses import asdict, replace
from pathlib import Path

from resolvent.api.deriving import DerivationResult, Steps, derivation
from resolvent.cli.console import assignments, note, print_json, print_table, progress
from resolvent.cli.reading import show_reading
from resolvent.derive.backends.numba import NOT_COMPILED
from resolvent.derive.language.printing import latex, text
from resolvent.derive.language.steps import as_latex, as_text

HEADER, SHARES = ("Check", "Result", "Catches", "Evidence"), (4, 2, 3, 7)


class _Printer:
    """Prints what is new in each result. A list in LaTeX stays open until it is closed."""

    def __init__(self, in_latex: bool) -> None:
        self.in_latex, self.steps, self.ending = in_latex, 0, ""

    def _split(self, found: Steps) -> tuple[str, str]:
        if not self.in_latex:
            return as_text(found.steps), "\n"
        body, _, ending = as_latex(found.steps).rpartition("\n")
        return body, f"\n{ending}\n"

    def close(self) -> None:
        print(self.ending, end="", flush=True)
        self.ending = ""

    def show(self, found: Steps) -> None:
        if len(found.steps) > self.steps or not self.steps:
            with found.naming():
                old = self._split(replace(found, steps=found.steps[: self.steps]))[0] if self.steps else ""
                body, ending = self._split(found)
            print(body[len(old) + bool(old) :], flush=True)
            self.steps, self.ending = len(found.steps), ending[1:]
        if isinstance(found, DerivationResult):
            self.close()
            with redirect_stdout(sys.stderr if self.in_latex else sys.stdout):
                if not found.checks:
                    print(f"\nWrote {' and '.join(map(str, reversed(found.files)))}.")
                for c in found.checks[-1:]:
                    print()
                    print_table(HEADER, [c.row], SHARES, goes_on=len(found.checks) > 1)
                sys.stdout.flush()


def _add(document: dict[str, object], found: Steps, in_latex: bool) -> None:
    show = latex if in_latex else text
    if isinstance(found, DerivationResult):
        document |= {"file": str(found.files[-1]), "files": [str(path) for path in found.files]}
        document["checks"] = [asdict(check) for check in found.checks]
        if found.checks:
            return
    with found.naming():
        document["equations"] = [show(equation) for equation in found.equations]
        document["outputs"] = {name: show(value) for name, value in found.outputs.items()}
        document["steps"] = [{"reason": s.reason, "formulas": [*map(show, s.formulas)]} for s in found.steps]


def run(arguments: Namespace) -> int:
    values, assume = assignments(arguments.values), assignments(arguments.assume)
    printer = _Printer(arguments.latex)
    with progress() as report:

        def show(found: Steps) -> None:
            report("")
            if not isinstance(found, DerivationResult):
                show_reading(arguments.source, assume, values)
            if arguments.json:
                _add(arguments.so_far, found, arguments.latex)
            elif isinstance(found, DerivationResult):
                printer.show(found)
            else:
                with suppress(BrokenPipeError):  # It comes again once the file is written.
                    printer.show(found)

        try:
            result = derivation(
                arguments.source,
                values,
                out=arguments.out,
                appendix=None if arguments.appendix is None else Path(arguments.appendix),
                force=arguments.force,
                backend=arguments.backend,
                plain=arguments.plain,
                check=not arguments.no_check,
                assume=assume,
                scheduler=arguments.scheduler,
                seed=arguments.seed,
                timeout=arguments.timeout,
                progress=report,
                on_result=show,
            )
        finally:
            report("")
            printer.close()
    if arguments.backend == "numba" and "import numba" not in result.code:
        note(NOT_COMPILED)
    if arguments.appendix is not None:
        arguments.so_far["appendix"] = arguments.appendix
        note(f"Wrote {arguments.appendix}.")
    if arguments.json:
        print_json(arguments.so_far)
    if any(check.verdict == "FAIL" for check in result.checks):
        note(f"A check failed, so do not rely on {result.files[-1]}.")
    elif not result.passed:
        note(
            f"A check could compare nothing, so {result.files[-1]} is not confirmed. "
            "Give values, as for eval, at which to check it."
        )
    return 0 if result.passed else 1
