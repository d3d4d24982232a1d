"""Python names for the author's names."""

import builtins
import keyword
import unicodedata
from collections.abc import Container, Iterable
from itertools import count

import sympy as sp

from resolvent.derive.language.errors import InputError

# Taken by `evaluate` and its result.
_INTERFACE = frozenset({"on_error", "outputs", "status", "as_dict"})
# Taken inside the functions of a generated module.
_MODULE = frozenset({"np", "special", "partial", "Array", "Result", "evaluate", *dir(builtins)})


def python_name(name: str, among: Container[str] = ()) -> str:
    """The keyword or attribute under which a generated module offers `name`, beside the names `among`."""
    name = unicodedata.normalize("NFKC", name)
    if not name.isidentifier() or name.startswith("_"):
        raise InputError(f"{name!r} cannot be a name: begin with a letter, then use letters, digits and _.")
    if keyword.iskeyword(name) or name in _INTERFACE:
        name += "_"
        while name in among:
            name += "_"
    return name


class LocalNames:
    """A distinct variable for each symbol of one function."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._names: dict[sp.Symbol, str] = {}
        self._taken = {*_MODULE, *taken}

    def __getitem__(self, symbol: sp.Symbol) -> str:
        if symbol not in self._names:
            letters = unicodedata.normalize("NFKC", symbol.name).lstrip("_")
            name = letters if letters.isidentifier() else "x"
            # Linters reject l, I and O as too like digits.
            while name in self._taken or keyword.iskeyword(name) or name in ("l", "I", "O"):
                name += "_"
            self._taken.add(name)
            self._names[symbol] = name
        return self._names[symbol]

    def temporary(self) -> str:
        """A fresh variable: t1, t2, ..."""
        return self[sp.Dummy(next(f"t{k}" for k in count(1) if f"t{k}" not in self._taken))]
