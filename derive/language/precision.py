"""The precisions of flint and mpmath belong to the whole process, so threads take turns with them."""

import os
import threading
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from flint import ctx
from mpmath import mp

_P = ParamSpec("_P")
_T = TypeVar("_T")

# Both libraries start with this.
DEFAULT_BITS = 53

_turn = threading.RLock()


def exclusive(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """The function, run by one thread at a time from the default precisions. It leaves the caller's."""

    @wraps(function)
    def run(*arguments: _P.args, **named: _P.kwargs) -> _T:
        with _turn, ctx.workprec(DEFAULT_BITS), mp.workprec(DEFAULT_BITS):
            return function(*arguments, **named)

    return run


def _start_afresh() -> None:
    """The thread whose turn it was may not exist in a forked process."""
    global _turn
    _turn = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
