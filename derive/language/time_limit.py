"""Stopping a computation that runs away."""

import ctypes
import math
import signal
import sys
import threading
import time
from types import FrameType, TracebackType

from sympy.core.cache import clear_cache

from resolvent.derive.language import work
from resolvent.derive.language.errors import InputError, TimeLimitError, WorkLimitError
from resolvent.derive.language.watching import Deadline, announce

# SymPy swallows some exceptions, so the interruption comes again until it gets through.
_REPEAT_SECONDS = 0.05
_HAS_ALARM = hasattr(signal, "setitimer")


class _Expired(BaseException):
    """Not an Exception, so that `except Exception` lets it pass."""


class _Active(threading.local):
    def __init__(self) -> None:
        self.limits: list[time_limit] = []


_active = _Active()


class time_limit:
    """`with time_limit(seconds, what):` raises TimeLimitError once the block has run that long.

    None sets no limit. Limits nest, and the error names the one that ran out. In the main thread of a Unix
    process a signal does the work, and elsewhere a thread. Both wait for a long call into C to return, so the
    deadline is also announced to the process that watches this one, if there is one.
    """

    def __init__(self, seconds: float | None, what: str) -> None:
        if seconds is not None and not seconds > 0:
            raise InputError(f"a time limit must be a positive number of seconds, not {seconds}.")
        self.seconds = math.inf if seconds is None else seconds
        self.what = what

    def __enter__(self) -> None:
        self.caller = sys._getframe(1)
        self.fired = False
        self.deadline = time.monotonic() + self.seconds
        self.limits = _active.limits
        self.limits.append(self)
        self._announce()
        # The system's timers overflow somewhere past a few days on Windows, and years elsewhere.
        delay = min(self._first_look(), 1e6)
        self.by_signal = _HAS_ALARM and threading.current_thread() is threading.main_thread()
        if self.by_signal:
            self.handler = signal.signal(signal.SIGALRM, self._on_alarm)
            remaining, self.interval = signal.getitimer(signal.ITIMER_REAL)
            self.earlier_alarm = time.monotonic() + remaining if remaining else None
            nested = remaining and len(self.limits) > 1
            signal.setitimer(signal.ITIMER_REAL, min(delay, remaining) if nested else delay, _REPEAT_SECONDS)
        else:
            self.done, self.lock = threading.Event(), threading.Lock()
            threading.Thread(target=self._watch, args=(threading.get_ident(), delay), daemon=True).start()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self.by_signal:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, signal.SIG_DFL if self.handler is None else self.handler)
            if self.earlier_alarm is not None:
                delay = max(self.earlier_alarm - time.monotonic(), 1e-6)
                signal.setitimer(signal.ITIMER_REAL, delay, self.interval)
        else:
            with self.lock:
                self.done.set()
        self.limits.remove(self)
        self._announce()
        if isinstance(error, KeyboardInterrupt | SystemExit):
            return
        if any(outer.fired for outer in self.limits):
            raise _Expired
        self._finish()

    def _announce(self) -> None:
        announce(min((Deadline(x.deadline, x._message()) for x in self.limits), default=Deadline()))

    def _message(self) -> str:
        return (
            f"{self.what} ran past the time limit of {self.seconds:g} s. "
            "Raise it with --timeout, or simplify the problem."
        )

    def _first_look(self) -> float:
        return self.seconds

    def _is_over(self) -> bool:
        return time.monotonic() >= self.deadline

    def _finish(self) -> None:
        # Even if the block ended by itself: what it made of a swallowed interruption cannot be trusted.
        if self.fired:
            raise TimeLimitError(self._message()) from None

    def _is_due(self, frame: FrameType | None) -> bool:
        """Past the deadline, and not in the middle of an import or of this module's bookkeeping."""
        if not self._is_over():
            return False
        while frame is not None and frame is not self.caller:
            if frame.f_globals.get("__name__") == __name__ or frame.f_code.co_filename.startswith(
                "<frozen importlib"
            ):
                return False
            frame = frame.f_back
        self.fired = True
        return True

    def _on_alarm(self, number: int, frame: FrameType | None) -> None:
        if any(limit._is_due(frame) for limit in self.limits):
            raise _Expired

    def _watch(self, thread: int, delay: float) -> None:
        while not self.done.wait(delay):
            with self.lock:
                if not self.done.is_set() and self._is_due(sys._current_frames().get(thread)):
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(
                        ctypes.c_ulong(thread), ctypes.py_object(_Expired)
                    )
            delay = _REPEAT_SECONDS


class work_limit(time_limit):
    """`with work_limit(amount):` raises WorkLimitError if the block takes more work than that.

    The timer only tells when to look. A block that ends by itself beyond its allowance fails all the same,
    and one that fails is charged exactly its allowance, so what follows does not depend on the machine.
    """

    def __init__(self, amount: float) -> None:
        super().__init__(None, "An attempt")
        self.end = work.done() + amount

    def _first_look(self) -> float:
        return _REPEAT_SECONDS

    def _is_over(self) -> bool:
        return work.done() > self.end

    def _finish(self) -> None:
        if self._is_over():
            clear_cache()
            work.spend(self.end - work.done())
            raise WorkLimitError("It takes more work than an attempt is allowed.") from None
