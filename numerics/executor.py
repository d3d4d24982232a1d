"""Where independent pieces of a simulation run.

Each piece makes its own generator with `stream`, so neither the order nor the number of workers can change a
sample. A piece has one BLAS thread, and pieces that it starts itself run in place.
"""

import multiprocessing
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

_T = TypeVar("_T")
Call = Mapping[str, Any]

# Starting the workers costs about a second, so shorter work stays in this process.
WORTH_SHARING = 3.0
_scheduler: ContextVar[str | None] = ContextVar("scheduler", default=None)
_is_worker = False


@cache
def _libraries() -> Any:
    """Finding them takes milliseconds, so it is done once, with SciPy's own BLAS loaded."""
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()


def stream(seed: int, *key: int) -> np.random.Generator:
    """The random numbers of the piece that `key` names."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def become_worker() -> None:
    """For a process that shares the cores with others: one BLAS thread, and no workers of its own."""
    global _is_worker
    _is_worker = True
    ThreadpoolController().limit(limits=1)


def _piece(task: Callable[..., _T], index: int, call: Call) -> tuple[int, _T]:
    token = _scheduler.set(None)
    try:
        with _libraries().limit(limits=1):
            return index, task(**call)
    finally:
        _scheduler.reset(token)


def _workers() -> Any:
    """The caller's `joblib.parallel_config` sets their number. Inside one of joblib's, there is one."""
    from joblib.parallel import Parallel, SequentialBackend, get_active_backend

    backend, count = get_active_backend(prefer=None, require=None)
    if backend.nesting_level or isinstance(backend, SequentialBackend):
        count = 1
    # Threads would wait for each other, and "multiprocessing" can neither send closures nor report early.
    is_fit = backend.supports_return_generator and not getattr(backend, "uses_threads", False)
    return Parallel(
        count or -1, backend if is_fit else "loky", "generator_unordered", prefer=None, require=None
    )


def _on_local_cores(task: Callable[..., _T], calls: Sequence[Call]) -> Iterator[tuple[int, _T]]:
    start = time.monotonic()
    is_worker = _is_worker or multiprocessing.parent_process() is not None
    for done, call in enumerate(calls):
        left = len(calls) - done
        if done and left > 1 and not is_worker and (time.monotonic() - start) / done * left > WORTH_SHARING:
            from joblib import delayed

            pieces = (delayed(_piece)(task, index, calls[index]) for index in range(done, len(calls)))
            yield from _workers()(pieces)
            return
        yield _piece(task, done, call)


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Within the block, pieces run on the Dask scheduler at this address. None changes nothing."""
    previous = _scheduler.get()
    token = _scheduler.set(address or previous)
    try:
        yield
    finally:
        _scheduler.reset(token)
        if address is not None and address != previous:
            from resolvent.numerics.cluster import disconnect

            disconnect(address)


def as_completed(task: Callable[..., _T], calls: Sequence[Call]) -> Iterator[tuple[int, _T]]:
    """The index of each call and `task(**call)`, once each, as they finish."""
    if (address := _scheduler.get()) is None or not calls:
        return _on_local_cores(task, calls)
    from resolvent.numerics.cluster import results

    return results(address, [partial(_piece, task, index, call) for index, call in enumerate(calls)])


def run_all(task: Callable[..., _T], calls: Sequence[Call]) -> list[_T]:
    results = dict(as_completed(task, calls))
    return [results[index] for index in range(len(calls))]
