"""The runtime's `_Far`, with only the branches for the functions that a module's formulas call."""

import ast
import inspect
from collections.abc import Iterable

import sympy as sp

from resolvent.derive.backends.numpy.source import Source
from resolvent.derive.kernel.stages import Kernel, formulas
from resolvent.derive.runtime.far import _Far

_COMPARISONS = {
    f"np.{name}" for name in ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
}


def spelling(name: str) -> str:
    """SciPy's own function for the runtime's, whose further rules _Far does not need."""
    return f"special.{name[1:]}" if name in ("_erf", "_erfc", "_ndtr") else name


def _operators(kernel: Kernel) -> set[str]:
    """The functions of NumPy that the formulas call by an operator."""
    whole, found = sp.Tuple(*formulas(kernel)), {"np.multiply", "np.divide"}
    for power in whole.atoms(sp.Pow):
        n = abs(power.exp.p) if power.exp.is_Rational and power.exp.q <= 2 else 999
        found |= {"np.square" if n < 999 else "np.power"} if n != 1 else set()
    return found | (_COMPARISONS if whole.atoms(sp.Rel) else set())


def _functions(node: ast.AST) -> list[str]:
    names = (ast.unparse(part) for part in ast.walk(node) if isinstance(part, ast.Attribute))
    return [name for name in names if name.startswith(("np.", "special."))]


def far_source(kernel: Kernel, model: Iterable[Source]) -> Source:
    lines = inspect.getsource(_Far).splitlines()
    (definition,) = ast.parse("\n".join(lines)).body
    methods = {node.name: node for node in ast.walk(definition) if isinstance(node, ast.FunctionDef)}
    branches = [node for node in methods["__array_ufunc__"].body if isinstance(node, ast.If)]
    called = _operators(kernel).union(*(piece.uses for piece in model))
    # A branch with a further test is a shortcut for the first function that it names.
    served = {b: _functions(b.test)[: 1 if isinstance(b.test, ast.BoolOp) else None] for b in branches}
    unused = [branch for branch in branches if called.isdisjoint(served[branch])]
    dropped = {k for node in unused for k in range(node.lineno - 1, node.end_lineno or 0)}
    if "np.where" not in called:
        dropped |= {*range(methods["__array_function__"].lineno - 1, methods["__array_ufunc__"].lineno - 1)}
    for branch in (branch for branch in branches if isinstance(branch.test, ast.Compare)):
        kept = [name for name in _functions(branch.test) if name in called]
        test = f"is {kept[0]}" if len(kept) == 1 else f"in ({', '.join(kept)})"
        lines[branch.lineno - 1] = f"        if f {test}:"
    text = "\n".join(line for k, line in enumerate(lines) if k not in dropped)
    return Source(
        text, frozenset({"Any", *(name for name in _functions(definition) if name.startswith("np."))})
    )
