"""Pieces on a Dask cluster. Dask runs again whatever a lost worker held, and a piece's result is its own."""

import logging
import os
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from resolvent.numerics.errors import ClusterError

_T = TypeVar("_T")

CONNECT_SECONDS = 4
# How long a run waits while the cluster has no worker.
WORKER_SECONDS = 20
# By process and address: a forked child cannot use its parent's connection.
_clients: dict[tuple[int, str], Any] = {}


def connected(address: str) -> Any:
    if (key := (os.getpid(), address)) not in _clients:
        try:
            from distributed import Client
        except ImportError:
            raise ClusterError('A scheduler needs the extra "cluster": pip install distributed') from None
        try:
            _clients[key] = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, RuntimeError, AssertionError):
            raise ClusterError(
                f"No Dask scheduler answers at {address}. Check the address, such as tcp://127.0.0.1:8786, "
                "or start one with: dask scheduler"
            ) from None
    return _clients[key]


def disconnect(address: str) -> None:
    if client := _clients.pop((os.getpid(), address), None):
        logger = logging.getLogger("distributed")
        level = logger.level
        logger.setLevel(logging.CRITICAL)
        try:
            client.close(timeout=CONNECT_SECONDS)
        except (OSError, TimeoutError):
            pass  # the scheduler has gone, and with it what there was to close
        finally:
            logger.setLevel(level)


def _opaque(piece: Callable[[], _T]) -> Callable[[], _T]:
    """Pickled here and opened on the worker, so that the scheduler needs no Resolvent, and Dask reads nothing
    in the arguments as a key."""
    import cloudpickle

    content = cloudpickle.dumps(piece)
    return lambda: pickle.loads(content)()


def results(address: str, pieces: Sequence[Callable[[], _T]]) -> Iterator[_T]:
    """The result of each piece, once, as they finish."""
    from distributed import KilledWorker, wait

    client = connected(address)
    pending, seen = {client.submit(_opaque(piece), pure=False) for piece in pieces}, time.monotonic()
    try:
        while pending:
            try:
                with client.as_current():
                    wait(pending, timeout=1, return_when="FIRST_COMPLETED")
            except TimeoutError:
                if client.status == "running" and client.nthreads():
                    seen = time.monotonic()
                elif time.monotonic() - seen > WORKER_SECONDS:
                    raise ClusterError(
                        f"The scheduler at {address} has no worker. Start one with: dask worker {address}"
                    ) from None
            for future in [future for future in pending if future.done()]:
                # If its worker has died since, this waits for the piece to be run again.
                try:
                    result = future.result(timeout=1)
                except TimeoutError:
                    continue
                pending.remove(future)
                yield result
    except KilledWorker:
        raise ClusterError("One piece killed every worker that ran it. They may lack memory.") from None
    except ImportError as error:
        raise ClusterError(
            f"A worker lacks {error.name}. Install the same Resolvent on every worker."
        ) from None
    except (CancelledError, OSError):
        raise ClusterError(f"The scheduler at {address} was lost.") from None
    finally:
        for future in pending:
            future.release()
