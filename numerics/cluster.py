"""Pieces on a Dask cluster. Dask reruns those of a lost worker, and a rerun gives the same result."""

import logging
import os
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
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
            _compare_versions(_clients[key])
        except (OSError, ValueError, RuntimeError, AssertionError):
            raise ClusterError(
                f"No Dask scheduler answers at {address}. Check the address, such as tcp://127.0.0.1:8786, "
                "or start one with: dask scheduler"
            ) from None
    return _clients[key]


def _compare_versions(client: Any) -> set[str]:
    """Refuse another Python or Dask, on which pickled code can crash. Returns the workers that answered.

    Asking for the versions sends no code.
    """

    def versions(report: Any) -> str:
        found = report["packages"]
        # Bytecode changes only with Python's second number.
        python = ".".join(found["python"].split(".")[:2])
        return f"Python {python}, dask {found['dask']} and distributed {found['distributed']}"

    reports = client.get_versions()
    others = {f"worker at {address}": report for address, report in reports["workers"].items()}
    for who, report in {"scheduler": reports["scheduler"], **others}.items():
        if versions(report) != versions(reports["client"]):
            raise ClusterError(
                f"The {who} runs {versions(report)}, but this process runs {versions(reports['client'])}. "
                "Install the same versions on all of them."
            )
    return set(reports["workers"])


def _workers(client: Any, address: str) -> set[str]:
    """The addresses of the workers, once there is one."""
    end = time.monotonic() + WORKER_SECONDS
    while client.status == "running":
        if workers := client.nthreads():
            return set(workers)
        if time.monotonic() > end:
            raise ClusterError(
                f"The scheduler at {address} has no worker. Start one with: dask worker {address}"
            )
        time.sleep(0.1)
    raise CancelledError


def disconnect(address: str) -> None:
    if client := _clients.pop((os.getpid(), address), None):
        logger = logging.getLogger("distributed")
        level = logger.level
        logger.setLevel(logging.CRITICAL)
        try:
            client.close(timeout=CONNECT_SECONDS)
        except OSError:
            pass  # the scheduler has gone, and with it what there was to close
        finally:
            logger.setLevel(level)


def _opaque(piece: Callable[[], _T]) -> Callable[[], _T]:
    """The piece, pickled here and opened on the worker.

    So the scheduler needs no Resolvent, and Dask reads nothing in the arguments as a key.
    """
    import cloudpickle

    content = cloudpickle.dumps(piece)
    return lambda: pickle.loads(content)()


def results(address: str, pieces: Sequence[Callable[[], _T]]) -> Iterator[_T]:
    """The result of each piece, once, as they finish."""
    from distributed import KilledWorker, wait

    client = connected(address)
    pending = set()
    try:
        _workers(client, address)
        compared = _compare_versions(client)
        pending = {client.submit(_opaque(piece), pure=False) for piece in pieces}
        while pending:
            with suppress(TimeoutError), client.as_current():
                wait(pending, timeout=1, return_when="FIRST_COMPLETED")
            if _workers(client, address) - compared:
                compared = _compare_versions(client)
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
