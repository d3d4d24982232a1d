"""The settings of an experiment, read from text or from Python values."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from resolvent.derive.language.errors import InputError
from resolvent.evaluation.activations import read_activation
from resolvent.reading.arrays import same_indexes
from resolvent.reading.names import located, refuse_unknown, shown
from resolvent.reading.syntax import split_outside_brackets
from resolvent.reading.values import read_axis

Reader = Callable[[object], Any]
Settings = Mapping[str, Any]

MAX_VALUES = 10_000


@dataclass(frozen=True)
class Setting:
    """`default` is written as a user would type it. With None, the value is None unless it is given."""

    default: str | None
    read: Reader
    meaning: str


def numbers(
    least: float = 0,
    most: float = math.inf,
    *,
    strict: bool = False,
    whole: bool = False,
    infinite: bool = False,
) -> Reader:
    """A tuple of finite numbers from `least`, or with `strict` above it. A whole log range is rounded."""

    def read(value: object) -> tuple[float, ...]:
        axis = read_axis(value)
        if len(axis) > MAX_VALUES:
            raise InputError(f"at most {MAX_VALUES:,} values are allowed, not {len(axis):,}.")
        found = axis.rounded()
        if whole and isinstance(value, str) and value.strip().endswith(":log"):
            found = found.round()
        for x in (x for x in found.tolist() if not (infinite and x == math.inf)):
            if x.imag or not math.isfinite(x.real) or (whole and x.real % 1):
                kind = "whole" if whole else "finite real"
                raise InputError(f"expected a {kind} number, not {x if x.imag else x.real:g}.")
            if x.real > most:
                raise InputError(f"{x.real:g} is too large. It can be at most {most:g}.")
            if x.real < least or (strict and x.real == least):
                raise InputError(f"must be {'above' if strict else 'at least'} {least:g}, not {x.real:g}.")
        return tuple(int(x) if whole and x < math.inf else float(x) for x in found.real)

    return read


def _items(value: object) -> list[Any]:
    if isinstance(value, str):
        return [item.strip() for item in split_outside_brackets(value, ",")]
    items = list(value) if isinstance(value, list | tuple) else [value]
    if not items:
        raise InputError("the list is empty.")
    return items


def choices(*names: str) -> Reader:
    def read(value: object) -> tuple[str, ...]:
        for item in (items := _items(value)):
            if not isinstance(item, str) or item not in names:
                raise InputError(f"expected one of {', '.join(names)}, not {shown(item)}.")
        return tuple(items)

    return read


def activations(value: object) -> tuple[Any, ...]:
    return tuple(map(read_activation, _items(value)))


def one(read: Reader) -> Reader:
    """The same reader, for a setting that takes a single value."""

    def single(value: object) -> Any:
        if len(found := read(value)) != 1:
            raise InputError(f"takes one value, not {len(found)}.")
        return found[0]

    return single


POSITIVES = numbers(strict=True)
COUNTS = numbers(1, whole=True)


def read_settings(declared: Mapping[str, Setting], values: Mapping[str, object]) -> dict[str, Any]:
    refuse_unknown(values, declared, "unknown setting", "settings")
    settings = {}
    for name, setting in declared.items():
        value = values.get(name, setting.default)
        with located(name):
            settings[name] = None if value is None else setting.read(value)
    same_indexes({name: value for name, value in values.items() if isinstance(settings[name], tuple)})
    return settings


def grid(settings: Settings, *swept: str) -> Iterator[dict[str, Any]]:
    """The settings at each combination of the values of those named, the first varying slowest."""
    for values in itertools.product(*(settings[name] for name in swept)):
        yield {**settings, **dict(zip(swept, values, strict=True))}
