"""The runtime's `_Far`, with only the branches for the functions that a module's formulas call."""

import ast
import inspect
from collections.abc import Iterable

import sympy as sp

from resolvent.derive.backends.numpy.source import Source
from resolvent.derive.kernel.stages import Kernel, formulas
from resolvent.derive.runtime.far import _Far


def _operators(kernel: Kernel) -> set[str]:
    """The functions of NumPy that the formulas call by an operator."""
    whole, found = sp.Tuple(*formulas(kernel)), {"np.multiply"}
    for power in whole.atoms(sp.Pow):
        n = abs(power.exp.p) if power.exp.is_Rational and power.exp.q <= 2 else 999
        found |= {"np.square" if n < 999 else "np.power"} if n != 1 else set()
    return found | ({"np.less"} if whole.atoms(sp.Rel) else set())


def _functions(node: ast.AST) -> list[str]:
    names = (ast.unparse(part) for part in ast.walk(node) if isinstance(part, ast.Attribute))
    return [name for name in names if name.startswith("np.")]


def far_source(kernel: Kernel, model: Iterable[Source]) -> Source:
    lines = inspect.getsource(_Far).splitlines()
    (definition,) = ast.parse("\n".join(lines)).body
    methods = {node.name: node for node in ast.walk(definition) if isinstance(node, ast.FunctionDef)}
    branches = [node for node in methods["__array_ufunc__"].body if isinstance(node, ast.If)]
    called = _operators(kernel).union(*(piece.uses for piece in model))
    unused: list[ast.stmt] = [branch for branch in branches if called.isdisjoint(_functions(branch.test))]
    dropped = {k for node in unused for k in range(node.lineno - 1, node.end_lineno or 0)}
    if "np.where" not in called:
        dropped |= {*range(methods["__array_function__"].lineno - 1, methods["__array_ufunc__"].lineno - 1)}
    for branch in (
        b for b in branches if isinstance(b.test, ast.Compare) and "np.less" not in _functions(b.test)
    ):
        kept = [name for name in _functions(branch.test) if name in called or name == "np.divide"]
        test = f"is {kept[0]}" if len(kept) == 1 else f"in ({', '.join(kept)})"
        lines[branch.lineno - 1] = f"        if f {test}:"
    text = "\n".join(line for k, line in enumerate(lines) if k not in dropped)
    return Source(text, frozenset({"np", "Any"}))
