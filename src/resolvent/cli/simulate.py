"""resolvent simulate, and resolvent plot of an experiment"""

import os
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from resolvent.api.simulating import simulate
from resolvent.cli.console import assignments, deliver, note, progress
from resolvent.derive.language.errors import InputError, TimeLimitError
from resolvent.derive.language.time_limit import time_limit
from resolvent.reports.figures import FigureTargets, figure_files, figure_targets, new_figure
from resolvent.reports.tables import table_file, table_target
from resolvent.reports.targets import Target, check, is_same_file
from resolvent.studies import catalogue
from resolvent.studies.experiment import Results, cell
from resolvent.studies.journal import close, run_name


class Output:
    """The figure and the table that were asked for. They are refused now if they cannot be written later."""

    def __init__(self, arguments: Namespace, source: str | Path) -> None:
        self.arguments = arguments
        self.figure = figure_targets(arguments.out, source, arguments.force) if arguments.out else None
        self.table = None if arguments.table is None else table_target(arguments.table, arguments.force)
        if self.figure and self.table and self.table.path.suffix.lower() == ".csv":
            image, beside = self.figure
            if is_same_file(beside.path, self.table.path):
                self.figure, self.table = FigureTargets(image, replace(beside, is_named=True)), None
        inputs = [source, *assignments(arguments.values).values()]
        check([*(self.figure or ()), *filter(None, [self.table])], inputs)

    def _files(self, results: Results) -> dict[Target, bytes]:
        files = {}
        if self.figure and results._draw:
            with new_figure() as figure:
                results._draw(figure, results)
                files = figure_files(self.figure, figure, results.text())
        return files | (table_file(self.table, {}, results.text()) if self.table else {})

    def deliver(self, results: Results, **keys: str) -> bool:
        files = self._files(results)
        if not self.arguments.json:
            return deliver(files, lambda: None if self.arguments.command == "plot" else print(results))
        document = {
            "settings": {name: cell(value) for name, value in results.settings.items() if value is not None},
            "seed": results.seed,
            "outputs": {name: cell(value) for name, value in results.facts.items()}
            | {name: c[0] if len(c) == 1 else c for name, c in results.text().items()},
            "notes": results.notes,
            "files": [str(target.path) for target in files],
        }
        return deliver(files, keys | document)


def run(arguments: Namespace) -> int:
    name = arguments.source.strip()
    if arguments.out and not catalogue.experiment(name).draw:
        raise InputError(f"{name} has no figure. Use: resolvent simulate {name} --table FILE")
    output, first = Output(arguments, name), arguments.out or arguments.table
    journal = Path(f"{first or name}.partial") if first or os.access(".", os.W_OK) else None
    try:
        with progress() as report, time_limit(arguments.timeout, name):
            results = simulate(
                name,
                assignments(arguments.values),
                seed=arguments.seed,
                scheduler=arguments.scheduler,
                journal=journal,
                force=arguments.force,
                progress=report,
            )
    except (KeyboardInterrupt, TimeLimitError):
        if journal and journal.exists():
            note(f"The finished pieces are in {journal}. The same command resumes from them.")
        raise
    if not output.deliver(results, experiment=name):
        return 2
    if journal and not close(journal, run_name(name, results.settings, results.seed)):
        note(f"{journal} stays, since it holds pieces that another run may need.")
    return 0
