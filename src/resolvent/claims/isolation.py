"""Running jobs so that one that hangs or crashes costs only itself."""

import multiprocessing
import os
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import TypeVar

from threadpoolctl import threadpool_limits

from resolvent.derive.language.errors import ResolventError, TimeLimitError
from resolvent.derive.language.time_limit import time_limit
from resolvent.derive.language.watching import CAN_WATCH, Child, end_with

_T = TypeVar("_T")


@dataclass(frozen=True)
class Lost:
    """Why a job has no result."""

    cause: str


def _timed_out(seconds: float) -> Lost:
    return Lost(f"It ran past the time limit of {seconds:g} s. Raise that with --timeout.")


def _guarded(job: Callable[[], _T], seconds: float) -> _T | Lost:
    try:
        with time_limit(seconds, "The claim"):
            return job()
    except TimeLimitError:
        return _timed_out(seconds)
    except Exception as error:
        return Lost(f"Its check crashed with {type(error).__name__}: {str(error)[:300]}")


def _alone(job: Callable[[], _T], seconds: float) -> _T | Lost:
    """Where multiprocessing starts no process."""
    guarded = partial(_guarded, job, seconds)
    try:
        return Child().result(guarded) if CAN_WATCH else guarded()
    except TimeLimitError:
        return _timed_out(seconds)
    except ResolventError as error:
        return Lost(f"Its check crashed. {error}")


def _child(job: Callable[[], object], seconds: float, pipe: Connection, parent: int) -> None:
    end_with(parent)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.setitimer(signal.ITIMER_REAL, 0)
    # What a user's function prints must not get into the JSON.
    sys.stdout = sys.stderr
    os.dup2(2, 1)
    with threadpool_limits(1):
        pipe.send(_guarded(job, seconds))


def isolated(
    jobs: Sequence[Callable[[], _T]], seconds: float, started: Callable[[int], None]
) -> Iterator[tuple[int, _T | Lost]]:
    """Each job's index and result, as it finishes. On Linux each has a process, and the cores share them."""
    if not CAN_WATCH or multiprocessing.current_process().daemon:
        for index, job in enumerate(jobs):
            started(index)
            yield index, _alone(job, seconds)
        return
    context = multiprocessing.get_context("fork")
    waiting = list(enumerate(jobs))
    running: dict[Connection, tuple[int, BaseProcess, float]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < len(os.sched_getaffinity(0)):
                index, job = waiting.pop(0)
                started(index)
                reader, writer = context.Pipe(duplex=False)
                child = context.Process(target=_child, args=(job, seconds, writer, os.getpid()))
                with warnings.catch_warnings():
                    # The other threads only draw the progress line or serve a notebook.
                    warnings.simplefilter("ignore", DeprecationWarning)
                    child.start()
                writer.close()
                # A long call into C does not hear the child's own alarm.
                running[reader] = index, child, time.monotonic() + seconds + 1
            ready = wait(list(running), min(1.0, min(end for *_, end in running.values()) - time.monotonic()))
            for reader, (index, process, end) in list(running.items()):
                if reader in ready or time.monotonic() > end:
                    try:
                        result = reader.recv() if reader in ready else _timed_out(seconds)
                    except EOFError:
                        process.join(1)
                        result = Lost(f"Its check crashed: the process ended with status {process.exitcode}.")
                    _stop(reader, running.pop(reader)[1])
                    yield index, result
    finally:
        for reader, (_, process, _) in running.items():
            _stop(reader, process)


def _stop(reader: Connection, process: BaseProcess) -> None:
    process.kill()
    process.join()
    reader.close()
