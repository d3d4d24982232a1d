"""resolvent derive"""

import sys
from argparse import Namespace
from contextlib import redirect_stdout
from dataclasses import asdict

from resolvent.api.deriving import derivation
from resolvent.cli.console import assignments, note, print_json, print_table, progress
from resolvent.cli.reading import show_reading
from resolvent.derive.backends.numba import NOT_COMPILED
from resolvent.derive.language.printing import latex, text


def run(arguments: Namespace) -> int:
    with progress() as report:
        result = derivation(
            arguments.source,
            assignments(arguments.values),
            out=arguments.out,
            force=arguments.force,
            backend=arguments.backend,
            plain=arguments.plain,
            check=not arguments.no_check,
            assume=assignments(arguments.assume),
            scheduler=arguments.scheduler,
            seed=arguments.seed,
            timeout=arguments.timeout,
            progress=report,
        )
    show_reading(arguments.source, assignments(arguments.assume), assignments(arguments.values))
    if arguments.backend == "numba" and "import numba" not in result.code:
        note(NOT_COMPILED)
    if arguments.json:
        show = latex if arguments.latex else text
        with result.naming():
            formulas = {
                "equations": [show(equation) for equation in result.equations],
                "outputs": {name: show(value) for name, value in result.outputs.items()},
                "steps": [{"reason": s.reason, "formulas": [*map(show, s.formulas)]} for s in result.steps],
            }
        files = {"file": str(result.files[-1]), "files": [str(path) for path in result.files]}
        print_json({**files, **formulas, "checks": [asdict(check) for check in result.checks]})
    else:
        print(result.latex() if arguments.latex else result)
        with redirect_stdout(sys.stderr if arguments.latex else sys.stdout):
            print(f"\nWrote {' and '.join(map(str, reversed(result.files)))}.")
            if result.checks:
                rows = [(c.name, "pass" if c.passed else "FAIL", c.catches, c.detail) for c in result.checks]
                print_table(("Check", "Result", "Catches", "Evidence"), rows)
    if not result.passed:
        note(f"A check failed, so do not rely on {result.files[-1]}.")
    return 0 if result.passed else 1
