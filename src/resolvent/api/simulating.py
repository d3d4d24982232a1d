"""Running an experiment by name."""

from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path

from resolvent.api.scheduling import require, scheduled
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.precision import exclusive
from resolvent.reading.names import located
from resolvent.studies import catalogue
from resolvent.studies.experiment import Results, Run
from resolvent.studies.journal import Journal, run_name
from resolvent.studies.settings import read_settings


@exclusive
def simulate(
    experiment: str,
    values: Mapping[str, object] | None = None,
    /,
    *,
    seed: int = 0,
    scheduler: str | None = None,
    journal: str | PathLike[str] | None = None,
    force: bool = False,
    progress: Callable[[str], None] = lambda _: None,
    **named: object,
) -> Results:
    """What `resolvent simulate` does. Finished pieces go to the file `journal`, and are not run again."""
    found = catalogue.experiment(experiment)
    if not isinstance(seed, int) or seed < 0:
        raise InputError(f"The seed must be a whole number, 0 or more, not {seed!r}.")
    with located(experiment):
        settings = read_settings(found.settings, {**({} if values is None else values), **named})
        path = None if journal is None else Path(journal)
        run = Run(seed, progress, Journal(path, run_name(experiment, settings, seed), force))
        try:
            with scheduled(scheduler):
                require(scheduler)
                rows = found.rows(settings, run)
        except MemoryError:
            raise InputError("these sizes do not fit in memory. Use smaller ones.") from None
    return Results(experiment, settings, seed, rows, tuple(dict.fromkeys(run.notes)), found.draw)
