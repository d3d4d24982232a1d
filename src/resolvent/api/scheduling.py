"""Where the simulations of one call run."""

from collections.abc import Iterator
from contextlib import contextmanager

from resolvent.derive.language.errors import InputError
from resolvent.numerics.errors import ClusterError
from resolvent.numerics.executor import on_cluster


@contextmanager
def scheduled(address: str | None) -> Iterator[None]:
    """Run the block's simulations on the Dask scheduler at this address, or with None locally."""
    try:
        with on_cluster(address):
            yield
    except ClusterError as error:
        raise InputError(str(error)) from None


def require(address: str | None) -> None:
    """Refuse an unreachable scheduler now, before any work is done."""
    if address is not None:
        from resolvent.numerics.cluster import connected

        with scheduled(address):
            connected(address)
