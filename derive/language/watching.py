"""Work in a child process, which can be ended from outside. Only Linux has this.

No signal and no thread can interrupt one long call of flint or NumPy. So a child does the work and announces
the deadline of each `time_limit`, and its parent kills it if one passes unheeded.
"""

import ctypes
import math
import os
import pickle
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing import current_process
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NamedTuple, TypeVar

from resolvent.derive.language.errors import ResolventError, TimeLimitError

_T = TypeVar("_T")

CAN_WATCH = sys.platform == "linux"
# How long after a deadline the child may take to stop by itself, and to clean up.
GRACE_SECONDS = 1.5

_parent: Connection | None = None


class Deadline(NamedTuple):
    """`time` is a value of `time.monotonic`."""

    time: float = math.inf
    message: str = ""


def announce(deadline: Deadline) -> None:
    if _parent is not None:
        _parent.send(deadline)


@contextmanager
def _interrupts_noted() -> Iterator[list[int]]:
    """Within the block Ctrl-C is only added to a list, since Python drops what is raised while it forks."""
    heard: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGUSR1) if is_main else ()
    raising = [number for number in numbers if signal.getsignal(number) is signal.default_int_handler]
    for number in raising:
        signal.signal(number, lambda number, _: heard.append(number))
    try:
        yield heard
    finally:
        for number in raising:
            signal.signal(number, signal.default_int_handler)


class Child:
    """A forked process that runs `job`. With no job both processes carry on, and the child's `pid` is 0."""

    def __init__(self, job: Callable[[], object] | None = None) -> None:
        # What it sent last: a Deadline while it works, then its value and error, or None if it just ended.
        self.latest: Deadline | tuple[Any, Exception | None] | None = Deadline()
        self.reader, writer = Pipe(duplex=False)
        parent = os.getpid()
        with _interrupts_noted() as heard:
            # Python warns of forking beside other threads, but none of those is inside Resolvent.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                self.pid = os.fork()
            (writer if self.pid else self.reader).close()
            if not self.pid:
                _begin(job, writer, parent)
        if heard and self.pid:
            self.end()
            raise KeyboardInterrupt

    def is_over(self) -> bool:
        """Whether it has answered, ended or outlived its deadline."""
        try:
            while isinstance(self.latest, Deadline) and self.reader.poll():
                self.latest = self.reader.recv()
        except (EOFError, OSError):
            self.latest = None
        return not isinstance(self.latest, Deadline) or time.monotonic() > self.latest.time + GRACE_SECONDS

    def end(self) -> int:
        """Kill it, unless it is ending by itself, and return its exit status."""
        self.reader.close()
        # If the caller ignores SIGCHLD, a child that has ended leaves no trace.
        with suppress(ProcessLookupError, ChildProcessError):
            if self.latest is not None:
                os.kill(self.pid, signal.SIGKILL)
            return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return 0

    def wait(self) -> int:
        """Its exit status. Raises TimeLimitError if it outlives a deadline."""
        try:
            _first_over([self])
        finally:
            status = self.end()
        if isinstance(self.latest, Deadline):
            raise TimeLimitError(self.latest.message)
        return status

    def result(self) -> Any:
        """Wait for the job, and return or raise what it did."""
        status = self.wait()
        value, error = self.latest or (None, ResolventError(f"The computation ended with status {status}."))
        if isinstance(error, Exception):
            raise error
        return value


def _first_over(children: Collection[Child]) -> Child:
    while not (over := [child for child in children if child.is_over()]):
        # A short wait lets this process's own time limit through, which off the main thread is no signal.
        wait([child.reader for child in children], 0.1)
    return over[0]


def _begin(job: Callable[[], object] | None, writer: Connection, parent: int) -> None:
    """The child's first steps. With a job it never returns."""
    global _parent
    try:
        # PR_SET_PDEATHSIG: the kernel ends this process with its parent, even one that was killed.
        ctypes.CDLL(None).prctl(1, int(signal.SIGKILL))
        _parent = writer
        if job and os.getppid() == parent:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            _answer(job, writer)
    finally:
        if job or os.getppid() != parent:
            os._exit(1)


def _answer(job: Callable[[], object], parent: Connection) -> None:
    try:
        parent.send((job(), None))
    except Exception as error:
        if not isinstance(error, ResolventError):
            error.add_note(traceback.format_exc())
        try:
            parent.send((None, pickle.loads(pickle.dumps(error))))
        except Exception:
            # Balls cannot be pickled, so an error that holds some is sent as its message.
            plain = (kind for kind in type(error).__mro__ if kind.__module__ == ResolventError.__module__)
            parent.send((None, next(plain, RuntimeError)(str(error))))


def side_by_side(
    jobs: Sequence[Callable[[], _T]], started: Callable[[int], None]
) -> Iterator[tuple[int, Callable[[], _T]]]:
    """Run a child on each core. As each ends, yield its index and its `result`, to be called at once."""
    # A daemonic process is a worker of some pool, which has the other cores.
    cores = len(os.sched_getaffinity(0)) if CAN_WATCH and not current_process().daemon else 1
    running: dict[Child, int] = {}
    try:
        for index, job in enumerate(jobs):
            started(index)
            if CAN_WATCH:
                running[Child(job)] = index
            else:
                yield index, job
            while len(running) >= (cores if index + 1 < len(jobs) else 1):
                child = _first_over(running)
                yield running.pop(child), child.result
    finally:
        for child in running:
            child.end()


def watch_the_command() -> None:
    """Returns in a child, which carries on. The parent exits as the child does, or raises TimeLimitError."""
    if not CAN_WATCH:
        return
    child = Child()
    # A terminal sends Ctrl-C to both and `kill` to one. Passed on as another signal, it arrives once.
    if not child.pid:
        signal.signal(signal.SIGUSR1, signal.signal(signal.SIGINT, lambda *_: None))
        return

    def pass_on(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.kill(child.pid, signal.SIGUSR1)

    signal.signal(signal.SIGINT, pass_on)
    status = child.wait()
    os._exit(status if status >= 0 else 128 - status)


def _let_go() -> None:
    """The deadlines of a process that the child starts are not the child's."""
    global _parent
    _parent = None


if CAN_WATCH:
    os.register_at_fork(after_in_child=_let_go)
