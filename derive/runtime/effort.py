"""Rough means, for the steps of a computation that something more accurate will follow."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_IS_ROUGH = ContextVar("is_rough", default=False)
_IS_SEARCHING = ContextVar("is_searching", default=False)
_IS_ON_GRIDS = ContextVar("is_on_grids", default=False)


@contextmanager
def _roughly() -> Iterator[None]:
    """Normal means of plain floats have about eight digits here as a rule, and nothing checks that."""
    token = _IS_ROUGH.set(True)
    try:
        yield
    finally:
        _IS_ROUGH.reset(token)


@contextmanager
def _searching() -> Iterator[None]:
    """A mean that cancels is taken as it comes here. If it is also rough, a very dear one is NaN."""
    token = _IS_SEARCHING.set(True)
    try:
        yield
    finally:
        _IS_SEARCHING.reset(token)


@contextmanager
def _on_grids() -> Iterator[None]:
    """A normal mean in several variables is NaN here if no grid will do for it."""
    token = _IS_ON_GRIDS.set(True)
    try:
        yield
    finally:
        _IS_ON_GRIDS.reset(token)


@contextmanager
def _smoothly() -> Iterator[None]:
    """For a rule that would take the errors of rough inner means for features. It stays as lenient."""
    tokens = _IS_SEARCHING.set(_IS_SEARCHING.get() or _IS_ROUGH.get()), _IS_ROUGH.set(False)
    try:
        yield
    finally:
        for token in tokens:
            token.var.reset(token)
