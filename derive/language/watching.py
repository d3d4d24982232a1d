"""A time limit kept from outside the process, on Linux.

No signal and no thread can interrupt one long call of flint or NumPy. So a child process does the work and
announces each deadline, and its parent ends it if a deadline passes unheeded.
"""

import ctypes
import math
import os
import pickle
import signal
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, NamedTuple, TypeVar, cast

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


def end_with(parent: int) -> None:
    # PR_SET_PDEATHSIG: the kernel ends this process with its parent, even one that was killed.
    ctypes.CDLL(None).prctl(1, int(signal.SIGKILL))
    if os.getppid() != parent:
        os._exit(1)


class Child:
    """Forks. Both processes go on from here, and in the new one `pid` is 0."""

    def __init__(self) -> None:
        global _parent
        self.reader, writer = Pipe(duplex=False)
        parent = os.getpid()
        with warnings.catch_warnings():
            # No other thread is inside Resolvent.
            warnings.simplefilter("ignore", DeprecationWarning)
            self.pid = os.fork()
        (writer if self.pid else self.reader).close()
        if not self.pid:
            end_with(parent)
            _parent = writer

    def _last_word(self) -> Any:
        """Its outcome, or None if it has ended without one."""
        word = Deadline()
        while isinstance(word, Deadline):
            left = word.time + GRACE_SECONDS - time.monotonic()
            # A short wait lets this process's own time limit through, which off the main thread is no signal.
            if self.reader.poll(min(max(left, 0), 0.1)):
                try:
                    word = self.reader.recv()
                except EOFError:
                    return None
            elif left <= 0:
                raise TimeLimitError(word.message)
        return word

    def watch(self) -> tuple[Any, int]:
        """Its outcome and exit status. Raises TimeLimitError if it had to be ended."""
        try:
            with self.reader:
                outcome = self._last_word()
        except BaseException:
            os.kill(self.pid, signal.SIGKILL)
            raise
        finally:
            status = os.waitpid(self.pid, 0)[1]
        return outcome, os.waitstatus_to_exitcode(status)

    def result(self, job: Callable[[], _T]) -> _T:
        """The child runs the job and ends, and the parent returns or raises what the job did."""
        if not self.pid:
            try:
                signal.signal(signal.SIGINT, signal.SIG_IGN)
                assert _parent is not None
                _parent.send(_outcome(job))
            finally:
                os._exit(0)
        outcome, status = self.watch()
        value, error = outcome or (None, ResolventError(f"The computation ended with status {status}."))
        if error is not None:
            raise error
        return cast("_T", value)


def _outcome(job: Callable[[], _T]) -> tuple[_T | None, Exception | None]:
    try:
        return job(), None
    except Exception as error:
        if not isinstance(error, ResolventError):
            error.add_note(traceback.format_exc())
        # Balls cannot be pickled, so an error that holds some is sent as its message.
        with suppress(Exception):
            return None, pickle.loads(pickle.dumps(error))
        plain = (kind for kind in type(error).__mro__ if kind.__module__ == ResolventError.__module__)
        return None, next(plain, RuntimeError)(str(error))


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
    _, status = child.watch()
    os._exit(status if status >= 0 else 128 - status)


def _let_go() -> None:
    """The deadlines of a process that the child starts are not the child's."""
    global _parent
    _parent = None


if CAN_WATCH:
    os.register_at_fork(after_in_child=_let_go)
