"""Running a module that has just been generated."""

import sys
from types import ModuleType


def load_module(text: str, name: str) -> ModuleType:
    module = ModuleType(f"resolvent_evaluator_{name.replace('-', '_')}")
    # Dataclasses look their module up while it is being defined.
    sys.modules[module.__name__] = module
    try:
        exec(compile(text, f"<{module.__name__}>", "exec"), module.__dict__)
    finally:
        del sys.modules[module.__name__]
    return module
