"""A verdict and its evidence for every claim of a source."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike, fspath
from typing import TypeAlias

import sympy as sp

from resolvent.api.scheduling import require, scheduled
from resolvent.claims.audit import Audit, Entry, ModelClaim, entries_of, judge, pending
from resolvent.claims.effort import Effort
from resolvent.claims.problems import problems_of
from resolvent.claims.python import PythonClaim
from resolvent.derive.language.domains import COUNT
from resolvent.derive.language.errors import InputError, ResolventError, TimeLimitError
from resolvent.derive.language.matrices import ANY, Size
from resolvent.derive.language.model import Model, Parameter
from resolvent.derive.language.precision import exclusive
from resolvent.derive.language.time_limit import time_limit
from resolvent.derive.language.watching import CAN_WATCH, side_by_side
from resolvent.evaluation.defaults import TIMEOUT
from resolvent.evaluation.sources import Source, load
from resolvent.numerics.executor import become_worker
from resolvent.reading.names import canonical, refuse_unknown, shown
from resolvent.reading.values import read_values
from resolvent.reports.verdict import Verdict
from resolvent.reports.verification import Verification
from resolvent.studies import catalogue

Claims: TypeAlias = Source | PythonClaim | Sequence[Source | PythonClaim]

MAX_PINNED = 1000
THOROUGH = 4


def gather(source: Claims, assume: Mapping[str, str] | None = None, valued: Collection[str] = ()) -> Audit:
    """The claims of a source, not yet decided."""
    if isinstance(source, str) and source in catalogue.PAPERS:
        return catalogue.audit(source)
    if isinstance(source, PythonClaim):
        return Audit(source.name, [source])
    if isinstance(source, list | tuple):
        entries = [entry for part in source for entry in gather(part, assume, valued).entries]
        if not entries:
            raise InputError("The list has no claims.")
        for name, count in Counter(entry.name for entry in entries).items():
            if count > 1:
                raise InputError(f"{count} claims are named {shown(name)}. Give each a name of its own.")
        return Audit("Claims", entries)
    catalogue.refuse_misnamed(source)
    model = load(source, assume, valued=valued)
    if not model.claims:
        if model.origin:
            raise InputError(f'{model.origin}, [claims]: there are none. Add a line such as step = "a = b".')
        audits = "".join(f", or the audit {name}" for name in catalogue.PAPERS)
        raise InputError(
            f'There is no claim. Give a comparison such as "a = b", a file with [claims]{audits}.'
        )
    return Audit(model.title or model.origin or "Claims", entries_of(model))


def _chosen(audit: Audit, names: Sequence[str]) -> list[Entry]:
    refuse_unknown(names, [entry.name for entry in audit.entries], "There is no claim", "claims")
    return [entry for entry in audit.entries if not names or entry.name in names]


def _listed(model: Model) -> set[str]:
    return {*model.vectors, *model.covariances}


def _parameters(model: Model) -> tuple[Parameter, ...]:
    """With the sizes that are declared nowhere, which can be pinned too."""
    sides = (side for claim in model.claims for link in claim.links for side in link.sides)
    sizes = sp.Tuple(*model.matrices.values(), *sides).atoms(Size) - {ANY, *model.sizes}
    free = sp.ordered(sizes - {parameter.symbol for parameter in model.parameters})
    return (*(Parameter(size, COUNT) for size in free), *model.parameters)


def _declared(model: Model) -> set[str]:
    return {*(parameter.name for parameter in _parameters(model)), *model.functions, *_listed(model)}


def _efforts(entries: Sequence[Entry], values: Mapping[str, object], effort: Effort) -> list[Effort]:
    """The effort for each entry. A value goes to those models that have a parameter of its name."""
    models = {id(entry.model): entry.model for entry in entries if isinstance(entry, ModelClaim)}
    known = set().union(*map(_declared, models.values()))
    if values and not models:
        raise InputError(
            "A Python claim draws its own instances, so it takes no values. Change --seed instead."
        )
    efforts = {}
    for key, model in models.items():
        others = known - _declared(model)
        own = {
            name: value for name, value in values.items() if canonical(name.partition(".")[0]) not in others
        }
        # A claim is about the whole domain, so defaults pin nothing.
        free = tuple(replace(parameter, default=None) for parameter in _parameters(model))
        bare = replace(model, parameters=free, functions=dict.fromkeys(model.functions), upstream=None)
        sweep = read_values(bare, own, complete=False)
        if len(sweep) > MAX_PINNED:
            raise InputError(f"At most {MAX_PINNED:,} points can be pinned, not {len(sweep):,}.")
        words = {
            name: str(x) for name, x in own.items() if canonical(name.partition(".")[0]) in _listed(model)
        }
        pinned = [point for point in sweep.points() if point]
        efforts[key] = replace(effort, pinned=pinned, functions=sweep.functions, words=words)
    return [efforts[id(entry.model)] if isinstance(entry, ModelClaim) else effort for entry in entries]


def _judged(
    scheduler: str | None, entry: Entry, effort: Effort, seconds: float, command: Sequence[str]
) -> Verdict:
    try:
        with time_limit(seconds, "The claim"), scheduled(scheduler):
            if CAN_WATCH:  # This process has only the one claim.
                become_worker()
                # What a user's function prints must not get into the JSON.
                sys.stdout = sys.stderr
                os.dup2(2, 1)
            return judge(entry, effort, seconds, command)
    except TimeLimitError:
        raise
    except Exception as error:
        return _lost(entry, f"Its check crashed with {type(error).__name__}: {str(error)[:300]}")


def _lost(entry: Entry, cause: str) -> Verdict:
    return replace(pending(entry), evidence=cause)


@exclusive
def verify(
    source: Claims,
    values: Mapping[str, object] | None = None,
    /,
    *,
    claims: str | Sequence[str] = (),
    assume: Mapping[str, str] | None = None,
    seed: int = 0,
    timeout: float = TIMEOUT,
    thorough: bool = False,
    simulate: bool = False,
    scheduler: str | None = None,
    progress: Callable[[str], None] = lambda _: None,
    **named: object,
) -> Verification:
    """What `resolvent verify` does. The source may also be a PythonClaim, or a list of sources and those.

    Values pin the points to check, `claims` picks some by name, and `timeout` is for each claim. With
    `simulate`, every random-matrix limit is also compared with finite matrices.
    """
    scale = THOROUGH if thorough else 1
    given = {**({} if values is None else values), **named}
    with time_limit(max(timeout, 10), "Reading the claims"):
        audit = gather(source, assume, given)
        entries = _chosen(audit, [claims] if isinstance(claims, str) else claims)
        efforts = _efforts(entries, given, Effort(seed, scale=scale, simulate=simulate))
    command = ["resolvent", "verify", fspath(source).strip()] if isinstance(source, str | PathLike) else []
    for name, domain in (assume or {}).items() if command else ():
        command += ["--assume", f"{name}={domain}"]
    seconds = timeout * scale
    require(scheduler)
    jobs = [
        partial(_judged, scheduler, *pair, seconds, command) for pair in zip(entries, efforts, strict=True)
    ]
    done: dict[int, Verdict] = {}
    interrupted = False

    def started(index: int) -> None:
        progress(f"claim {index + 1} of {len(entries)}: {entries[index].name}")

    try:
        for index, result in side_by_side(jobs, started):
            try:
                done[index] = result()
            except TimeLimitError:
                cause = f"It ran past the time limit of {seconds:g} s. Raise that with --timeout."
                done[index] = _lost(entries[index], cause)
            except ResolventError as error:
                done[index] = _lost(entries[index], f"Its check crashed. {error}")
    except KeyboardInterrupt:
        interrupted = True
    verdicts = tuple(
        done.get(index) or _lost(entry, "The run was interrupted before its verdict.")
        for index, entry in enumerate(entries)
    )
    unchecked = {} if claims else audit.unchecked
    return Verification(
        audit.title, verdicts, seed, audit.preface, unchecked, interrupted, problems_of(entries)
    )
