"""What `roots` and `transitions` return."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from resolvent.evaluation.long_numbers import number
from resolvent.reports.tables import Columns, text_table

_T = TypeVar("_T")
STABILITY = {True: "yes", False: "no", None: "unknown"}


def _number(text: str, digits: int | None) -> Any:
    if digits:
        return number(text, digits)
    return complex(text) if text.endswith("j") else float(text)


def with_columns(columns: Columns, added: Columns) -> dict[str, Sequence[str]]:
    """Both. An added name that the model has taken gains an underscore."""
    whole = dict(columns)
    for name, column in added.items():
        while name in whole:
            name += "_"
        whole[name] = column
    return whole


@dataclass(frozen=True, eq=False, repr=False)
class FoundRoot(Mapping[str, Any]):
    """The unknowns and the outputs at one root, by name. With `digits` the numbers are mpmath's."""

    # The same as decimal strings.
    text: Mapping[str, str]
    # None where it has no meaning or could not be decided.
    stable: bool | None
    digits: int | None = None
    # The outputs that are NaN here, and why.
    undefined: Mapping[str, str] = field(default_factory=dict)
    # Whether ball arithmetic proved every digit.
    certified: bool = False

    def __getitem__(self, name: str) -> Any:
        return _number(self.text[name], self.digits)

    def __iter__(self) -> Iterator[str]:
        return iter(self.text)

    def __len__(self) -> int:
        return len(self.text)

    def as_json(self) -> dict[str, Any]:
        outputs = {name: None if name in self.undefined else x for name, x in self.text.items()}
        document: dict[str, Any] = {"outputs": outputs, "stable": self.stable}
        document |= {"undefined": dict(self.undefined)} if self.undefined else {}
        return document | ({"certified": self.certified} if self.digits else {})

    def __repr__(self) -> str:
        return f"FoundRoot({', '.join(f'{k}={v}' for k, v in self.text.items())}, stable={self.stable})"


@dataclass(frozen=True)
class Transition:
    """A fold, a bifurcation or a crossing. `text` is the value of the swept parameter, as a decimal."""

    kind: str
    text: str
    # The unknowns there, in float64. A crossing has two roots: the one selected before it, and after.
    roots: tuple[Mapping[str, float], ...]
    # What happens, in words.
    detail: str
    digits: int | None = None

    @property
    def at(self) -> Any:
        return _number(self.text, self.digits)

    def as_json(self) -> dict[str, Any]:
        roots = [{name: repr(x) for name, x in root.items()} for root in self.roots]
        return {"kind": self.kind, "at": self.text, "roots": roots, "detail": self.detail}


@dataclass(frozen=True, repr=False)
class _Found(Generic[_T]):
    found: tuple[_T, ...]
    # The parameters that are fixed, as decimal strings.
    parameters: Mapping[str, str]
    # How the search was made, what it covered, and what it met on the way.
    notes: tuple[str, ...]

    def __getitem__(self, index: int) -> _T:
        return self.found[index]

    def __iter__(self) -> Iterator[_T]:
        return iter(self.found)

    def __len__(self) -> int:
        return len(self.found)


@dataclass(frozen=True, repr=False)
class Roots(_Found[FoundRoot]):
    """The roots at one point, in increasing order of the first unknown."""

    names: tuple[str, ...]
    # Whether a count or a proof shows that none is missing.
    complete: bool

    def table(self) -> Columns:
        columns = {name: [root.text[name] for root in self] for name in self.names}
        return with_columns(columns, {"stable": [STABILITY[root.stable] for root in self]})

    def __repr__(self) -> str:
        return text_table({}, self.table()) if self else f"No root{' was found' * (not self.complete)}."


@dataclass(frozen=True, repr=False)
class Transitions(_Found[Transition]):
    """The transitions in the order of the sweep."""

    swept: str
    # Whether every branch that was met could be followed to its end.
    followed: bool

    def table(self) -> Columns:
        added = {"kind": [x.kind for x in self], "detail": [x.detail for x in self]}
        return with_columns({self.swept: [x.text for x in self]}, added)

    def __repr__(self) -> str:
        return text_table({}, self.table()) if self else "No transition was found."
