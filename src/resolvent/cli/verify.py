"""resolvent verify"""

import json
from argparse import Namespace
from dataclasses import asdict

from resolvent.api.verification import verify
from resolvent.cli.console import assignments, deliver, print_table, progress
from resolvent.reports.targets import check
from resolvent.reports.verdict import Verdict, Verdicts
from resolvent.reports.verification import report_file, report_target


def _decimal(value: object) -> object:
    """Floats become decimal strings, at any depth."""
    return json.loads(json.dumps(value), parse_float=str, parse_constant=lambda name: repr(float(name)))


def _print_details(verdict: Verdict, steps: bool) -> None:
    print(f"{verdict.name}: {verdict.label}")
    for heading, text in {**verdict.readings, "Note": verdict.note, **verdict.facts}.items():
        if text:
            print(f"  {heading + ':':<12}{text}")
    for number, step in enumerate(verdict.steps if steps else (), 1):
        print(f"  {number}. {step.reason}", *step.text, sep="\n       ")
    print()


def _evidence(verdict: Verdict) -> str:
    told = verdict.readings
    if told.get("As typed", "").replace(" ", "") == verdict.statement.replace(" ", ""):
        del told["As typed"]
    return "\n".join(
        [*(f"{heading}: {text}" for heading, text in told.items() if verdict.latex), verdict.evidence]
    )


def _print(result: Verdicts, steps: bool) -> None:
    if result.preface:
        print(result.title, result.preface, sep="\n\n")
    for problem in result.problems:
        print("\n" * bool(result.preface) + result.heading(problem))
        for heading, lines in problem.sections.items():
            texts = [text for text, _ in lines]
            print(f"  {heading + ':':<14}" + (", " if heading == "Domains" else "\n" + " " * 16).join(texts))
    print_table(("Claim", "Verdict", "Evidence"), [(v.name, v.label, _evidence(v)) for v in result.verdicts])
    for verdict in result.verdicts:
        if not verdict.passed or verdict.verdict == "refuted" or (steps and verdict.steps):
            _print_details(verdict, steps)
    if result.unchecked:
        print("Not checked:", *(f"  {name}: {why}" for name, why in result.unchecked.items()), "", sep="\n")
    print(result.summary)


def _document(result: Verdicts) -> dict[str, object]:
    claims = [{**asdict(verdict), "passed": verdict.passed} for verdict in result.verdicts]
    problems = [
        {
            **asdict(problem),
            "sections": {key.lower(): [text for text, _ in lines] for key, lines in problem.sections.items()},
        }
        for problem in result.problems
    ]
    return {
        "claims": _decimal(claims),
        "passed": result.passed,
        "seed": result.seed,
        "unchecked": dict(result.unchecked),
        "interrupted": result.interrupted,
        "problems": problems,
    }


def run(arguments: Namespace) -> int:
    target = None if arguments.report is None else report_target(arguments.report, arguments.force)
    if target:
        check([target], [arguments.source])
    with progress() as report:
        result = verify(
            arguments.source,
            assignments(arguments.values),
            claims=arguments.claim,
            assume=assignments(arguments.assume),
            scheduler=arguments.scheduler,
            seed=arguments.seed,
            timeout=arguments.timeout,
            thorough=arguments.thorough,
            simulate=arguments.simulate or bool(arguments.report),
            progress=report,
        )
    files = report_file(target, result) if target else {}
    if not deliver(files, _document(result) if arguments.json else lambda: _print(result, arguments.steps)):
        return 2
    return 130 if result.interrupted else 0 if result.passed else 1
