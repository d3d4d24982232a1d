"""The papers, and their audits, experiments and checks by name."""

import difflib
import re
from typing import TYPE_CHECKING, cast

from resolvent.derive.language.errors import InputError
from resolvent.derive.models import BUILT_IN
from resolvent.reading.names import refuse_unknown
from resolvent.studies import kuzborskij, seroussi_zeitouni

if TYPE_CHECKING:
    from resolvent.checks.run import ExtraChecks
    from resolvent.claims.audit import Audit
    from resolvent.studies.experiment import Experiment

PAPERS = {paper.name: paper for paper in (seroussi_zeitouni.PAPER, kuzborskij.PAPER)}
EXPERIMENTS = {name: paper for paper in PAPERS.values() for name in paper.experiments}


def audit(name: str) -> "Audit":
    """The paper's statements as printed, misprints included."""
    return cast("Audit", PAPERS[name].part("audit:audit")())


def experiment(name: str) -> "Experiment":
    refuse_unknown([name], EXPERIMENTS, "There is no experiment", "experiments")
    return cast("Experiment", EXPERIMENTS[name].part(EXPERIMENTS[name].experiments[name]))


def extra_checks(model: str) -> list["ExtraChecks"]:
    return [paper.part(paper.checks[model]) for paper in PAPERS.values() if model in paper.checks]


def refuse_misnamed(source: object) -> None:
    """Refuse a source that names an audit or an experiment, or misspells a name.

    `van-trees` and `two-layers` are valid differences of two parameters, but nobody means that.
    """
    if not isinstance(source, str) or source in BUILT_IN or not re.fullmatch(r"[\w-]{1,40}", source):
        return
    # A name without a hyphen, such as sgd, may well be a parameter.
    experiments = [name for name in EXPERIMENTS if "-" in name]
    if source in PAPERS:
        raise InputError(f"{source} is the audit of a paper. Run: resolvent verify {source}")
    if source in experiments:
        raise InputError(f"{source} is an experiment. Run: resolvent simulate {source}")
    for name in difflib.get_close_matches(source.lower(), [*BUILT_IN, *PAPERS, *experiments], 1, 0.85):
        raise InputError(f"There is no built-in model {source}. Did you mean {name}?")
