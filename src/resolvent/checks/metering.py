"""Counting the work of a generated module, which stands alone and so reports none."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from decimal import getcontext
from types import ModuleType
from typing import Any

import numpy as np

from resolvent.derive.language import work

# The work for each use of NumPy, for each node of an adaptive mean, and for a decimal of 32 digits.
PER_USE, PER_NODE, PER_DECIMAL = 4e-6, 6e-7, 3e-6


class _CountedNumPy:
    def __getattr__(self, name: str) -> Any:
        work.spend(PER_USE)
        return getattr(np, name)


def _by_size(function: Callable[..., Any]) -> Callable[..., Any]:
    def counted(*arguments: Any) -> Any:
        sizes = (getattr(getattr(x, "value", x), "size", 1) for x in arguments)
        work.spend(PER_NODE * max(sizes, default=1))
        return function(*arguments)

    return counted


@contextmanager
def metered(module: ModuleType) -> Iterator[None]:
    """Within the block the module's arithmetic counts as work. Numba needs NumPy itself."""
    names = vars(module)
    with ExitStack() as stack:
        if "np" in names and "numba" not in names:
            stack.callback(names.update, np=np)
            names["np"] = _CountedNumPy()
        integrands = {name: f for name, f in names.items() if name.endswith("_integrand") and callable(f)}
        stack.callback(names.update, integrands)
        names.update({name: _by_size(f) for name, f in integrands.items()})
        if wide := names.get("_Wide"):
            make = wide.__init__

            def counted(self: Any, *parts: Any) -> None:
                make(self, *parts)
                work.spend(PER_DECIMAL * self.re.size * (getcontext().prec / 32) ** 1.5)

            stack.callback(setattr, wide, "__init__", make)
            wide.__init__ = counted
        yield
