"""Counting the work of a generated module, which stands alone and so reports none."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from decimal import getcontext
from types import ModuleType
from typing import Any

import numpy as np

from resolvent.derive.language import work

# The work for each use of NumPy on the arrays of one point, and for one number of 32 decimal digits.
PER_USE, PER_DECIMAL = 4e-6, 3e-6


class _CountedNumPy:
    def __getattr__(self, name: str) -> Any:
        work.spend(PER_USE)
        return getattr(np, name)


@contextmanager
def metered(module: ModuleType) -> Iterator[None]:
    """Within the block the module's arithmetic counts as work. Numba needs NumPy itself."""
    names = vars(module)
    with ExitStack() as stack:
        if "np" in names and "numba" not in names:
            stack.callback(names.update, np=np)
            names["np"] = _CountedNumPy()
        if wide := names.get("_Wide"):
            make = wide.__init__

            def counted(self: Any, *parts: Any) -> None:
                make(self, *parts)
                work.spend(PER_DECIMAL * self.re.size * (getcontext().prec / 32) ** 1.5)

            stack.callback(setattr, wide, "__init__", make)
            wide.__init__ = counted
        yield
