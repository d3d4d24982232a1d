"""Calls that bind a variable or name a parameter: sum, integral, prox, moreau, subs and the file's own."""

from collections.abc import Iterator
from dataclasses import replace

import sympy as sp

from resolvent.derive.language.expectation import Local
from resolvent.derive.language.matrices import Matrix, Size
from resolvent.derive.language.matrix_operators import MatrixSeries
from resolvent.derive.language.operators import At, Substitution
from resolvent.derive.language.proximal import Moreau, Prox
from resolvent.derive.language.records import FUNCTIONS
from resolvent.derive.language.sums import Integral, Series
from resolvent.derive.language.vectors import Entry, Length, Vector
from resolvent.reading import syntax
from resolvent.reading.ambiguities import refuse_hidden_variable
from resolvent.reading.names import located, suggestion
from resolvent.reading.scope import ScalarReader, Scope

USAGES = {
    "sum": "sum(f, k, 1, n)",
    "integral": "integral(f, x, 0, inf)",
    "prox": "prox(abs, t, x)",
    "moreau": "moreau(abs, t, x)",
    "subs": "subs(f, lambda, 1)",
    "len": "len(v)",
}


def is_whole(value: sp.Expr) -> bool:
    """Whether it is a whole number wherever it is finite."""
    finite = {x: sp.Dummy(integer=True) for x in value.free_symbols if x.is_finite is None and value == x}
    return bool(value.is_infinite or value.xreplace(finite).is_integer)


def _local(name: str, **facts: bool) -> sp.Symbol:
    return Local(name.partition("#")[0], **facts)


def _total(tree: syntax.Call, scope: Scope, read: ScalarReader, read_body: ScalarReader) -> sp.Expr:
    body, over, *ends = tree.operands
    if not isinstance(over, syntax.Name):
        raise over.place.error(f"the variable of {tree.name} must be a name", f"Write {USAGES[tree.name]}.")
    low, high = (read(end, replace(scope, admits_infinity=syntax.is_infinity(end))) for end in ends)
    for end, value in zip(ends, (low, high), strict=True):
        may_be_infinite = any(x.is_finite is None and x.is_extended_real for x in value.free_symbols)
        if tree.name == "sum" and (not is_whole(value) or (may_be_infinite and end is ends[0])):
            advice = "Use whole numbers, and parameters that are declared as integers."
            raise end.place.error("an end of the sum may not be a whole number", advice)
        if tree.name == "integral" and (value.is_extended_real is False or may_be_infinite):
            raise end.place.error("an end of the integral must be a finite real formula, inf or -inf")
    least = low if tree.name == "sum" else sp.Min(low, high) if (high - low).is_comparable else low
    is_ordered = tree.name == "sum" or high.is_extended_nonnegative
    signs = ("positive", "nonnegative") if is_ordered else ()
    facts = {
        sign: True
        for sign in signs
        if getattr(least, f"is_{sign}")
        and (tree.name == "sum" or high.is_extended_positive or sign != "positive")
    }
    x = _local(over.name, **{"integer" if tree.name == "sum" else "real": True}, **facts)
    refuse_hidden_variable(body, [over.name], scope, tree.name)
    scope.binders[id(tree)] = [x], [body, *ends]
    term = read_body(body, scope.binding({over.name: x}))
    if not isinstance(term, Matrix):
        return (Series if tree.name == "sum" else Integral)(sp.Lambda(x, term), low, high)
    if not (low.is_finite and high.is_finite):
        raise tree.place.error("a sum of matrices needs finite ends", "Sum to n, and state the remainder.")
    return MatrixSeries(term, x, low, high)


def _proximal(tree: syntax.Call, scope: Scope, read: ScalarReader) -> sp.Expr:
    function, *given = tree.operands
    if isinstance(function, syntax.Name) and function.name in {*FUNCTIONS, *scope.functions}:
        function = syntax.Call(function.place, (syntax.Name(function.place, "x"),), function.name)
    if "x" not in syntax.free_names(function):
        name = function.name if isinstance(function, syntax.Name) else ""
        usual = (
            "Name a function of one variable, such as abs or one from [functions], or give a formula in x."
        )
        advice = suggestion(name, [*FUNCTIONS, *scope.functions], usual) if name not in scope.names else usual
        raise function.place.error(f"{tree.name} needs a function", advice)
    p = _local("x", real=True)
    scope.binders[id(tree)] = [p], [function, *given]
    values = [read(function, scope.binding({"x": p})), *(read(part, scope) for part in given)]
    if any(value.has(sp.I) or any(not x.is_extended_real for x in value.free_symbols) for value in values):
        raise tree.place.error(f"{tree.name} takes only real values")
    return (Prox if tree.name == "prox" else Moreau)(sp.Lambda(p, values[0]), *values[1:])


def _substitution(tree: syntax.Call, scope: Scope, read: ScalarReader) -> sp.Expr:
    formula, x, value = (read(part, scope) for part in tree.operands)
    name = tree.operands[1]
    if not isinstance(name, syntax.Name) or x not in scope.parameters or isinstance(x, Size):
        raise name.place.error("subs needs a numeric parameter", f"Write {USAGES['subs']}.")
    return Substitution(formula, x, value)


def vector_of(tree: syntax.Node, scope: Scope) -> Vector | None:
    is_vector = isinstance(tree, syntax.Name) and tree.name not in scope.values
    return scope.vectors.get(tree.name) if is_vector and isinstance(tree, syntax.Name) else None


def read_entry(tree: syntax.Indexed, scope: Scope, read: ScalarReader) -> sp.Expr:
    name, index = tree.operands
    if (vector := vector_of(name, scope)) is None:
        raise tree.place.error("unexpected '['", "Functions take round brackets, as in E(f, z).")
    k = read(index, scope)
    if not k.is_integer or k.is_positive is False:
        raise index.place.error(f"an index of {vector.name} must be a whole number from 1")
    return Entry(vector, k)


def read_binder(
    tree: syntax.Call, scope: Scope, read: ScalarReader, read_body: ScalarReader | None = None
) -> sp.Expr:
    """`read_body` reads the term of a sum, if that may be a matrix."""
    usage = USAGES[tree.name]
    if tree.keywords or len(tree.operands) != usage.count(",") + 1:
        raise tree.place.error(f"{tree.name} has the wrong arguments", f"Write it as in {usage}.")
    if tree.name == "len":
        if (vector := vector_of(tree.operands[0], scope)) is None:
            raise tree.place.error("len needs a vector", 'Declare one as v = "vector".')
        return Length(vector)
    if tree.name == "subs":
        return _substitution(tree, scope, read)
    if tree.name in ("sum", "integral"):
        return _total(tree, scope, read, read_body or read)
    return _proximal(tree, scope, read)


def _differentiated(tree: syntax.Node) -> Iterator[str]:
    if isinstance(tree, syntax.Call) and tree.name == "diff":
        yield from (x.name for x in tree.operands[1:] if isinstance(x, syntax.Name))
    for child in tree.children:
        yield from _differentiated(child)


def read_pasted(tree: syntax.Pasted, scope: Scope, read: ScalarReader) -> sp.Expr:
    """An argument in which the body differentiates stays a variable until that is done."""
    values = dict(zip(tree.variables, (read(part, scope) for part in tree.operands), strict=True))
    held = {name: _local(name, real=True) for name in _differentiated(tree.body) if name in values}
    with located(f"in {tree.name}"):
        result = read(tree.body, replace(scope, admits_infinity=False).binding(values | held))
    for name, x in held.items():
        result = At(sp.Lambda(x, result), values[name])
    return result
