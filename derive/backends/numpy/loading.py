"""Running a module that has just been generated, in this process or in one that unpickles it.

No file holds such a module, so pickle cannot find it by name. It travels as its text instead.
"""

import copyreg
import sys
import zlib
from functools import cached_property, lru_cache, partial, update_wrapper
from types import FunctionType, ModuleType
from typing import Any
from uuid import uuid4
from weakref import WeakValueDictionary


class _Origin:
    """What a module is made from. Its copies in every process share the `key`."""

    def __init__(self, text: str, name: str, key: str) -> None:
        self.text, self.name, self.key = text, name, key

    @cached_property
    def recipe(self) -> tuple[Any, ...]:
        return _restored, (zlib.compress(self.text.encode()), self.name, self.key)


class _Module(ModuleType):
    __origin__: _Origin

    def __reduce__(self) -> tuple[Any, ...]:
        return self.__origin__.recipe


class _Function(partial[Any]):
    """A function of a module. Calls pass through no Python code on their way to it."""

    place: tuple[_Module, str]

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, self.place

    def __repr__(self) -> str:
        return repr(self.func)


class _ResultType(type):
    __home__: _Module


def _result(module: _Module, *fields: object) -> object:
    return module.Result(*fields)


def _reduce_result(result: Any) -> tuple[Any, ...]:
    return _result, (result.__home__, *(getattr(result, name) for name in result.__match_args__))


copyreg.pickle(_ResultType, lambda kind: (getattr, (kind.__home__, "Result")))
_LOADED: WeakValueDictionary[str, _Module] = WeakValueDictionary()


def _run(origin: _Origin) -> _Module:
    module = _Module(f"resolvent_evaluator_{origin.name.replace('-', '_')}")
    module.__origin__, names = origin, vars(module)
    # Dataclasses look their module up while it is being defined.
    sys.modules[module.__name__] = module
    try:
        exec(compile(origin.text, f"<{module.__name__}>", "exec"), names)
    finally:
        sys.modules.pop(module.__name__, None)
    for name, value in names.items():
        if isinstance(value, FunctionType) and value.__module__ == module.__name__ and name[0] != "_":
            names[name] = update_wrapper(_Function(value), value)
            names[name].place = module, name
    if base := names.get("Result"):
        same = {name: getattr(base, name) for name in ("__module__", "__doc__", "__annotations__")}
        added = {"__slots__": (), "__home__": module, "__reduce__": _reduce_result}
        names["Result"] = _ResultType("Result", (base,), same | added)
    _LOADED[origin.key] = module
    return module


@lru_cache(maxsize=32)  # A worker keeps a module from one task to the next.
def _restored(packed: bytes, name: str, key: str) -> _Module:
    return _LOADED.get(key) or _run(_Origin(zlib.decompress(packed).decode(), name, key))


def load_module(text: str, name: str) -> ModuleType:
    """The module. It can be pickled, and so can its public functions, its `Result` and each result."""
    return _run(_Origin(text, name, uuid4().hex))
