"""A formula as it was written: its names resolved, and nothing evaluated or simplified.

| head | data | parts |
|---|---|---|
| number, constant, name | a Fraction; pi, i, inf or nan; the name | |
| defined | the name of a definition | its formula |
| sum, product | the operator before each part | the terms or factors |
| negate, power, transpose | | the operands |
| call, apply | the name of a built-in function; of a function parameter | the arguments |
| diff | the variable | the formula |
| mean, law | the variables; the law's name | the integrand and the law; its arguments, flattened |
| series, quadrature | the variable | the term or the integrand, and both ends |
| prox, moreau | the variable | the function's formula, t and x |
| entry, length | the vector's name | the index; none |
| subs | the parameter | the formula and the value |
| macro | the name of one of the file's functions, and its variables | its formula, then the arguments |
| opaque | | the arguments of a node that only the engine builds |
| limit, O | the variable and the side; the variable | the formula or the gauge, and the point |
| relation, piecewise | the operator, or and, or, not | the operands; each value and its condition |
| matrix | the kind and the name | the rows, the columns and the arguments, flattened |
| identity, zero | | the order; the rows and the columns |
| inv, pinv, tr, det, logdet, norm | | the matrix |
| kron, hadamard, vec, diag | | the matrices |
| gradient, jacobian | | the scalar or the column, and the declared matrix |
| average | | the scalar or the matrix, then the random matrices that it is the mean over |
| terms | the variable | a matrix, and both ends of its sum |
| entrywise, spectral | the variable | the formula and the matrix |
| stack | the numbers of rows and columns | the blocks row by row, then the heights and the widths |

A bound variable's name holds a #, which no declared name does. A bare `I` is the number 1, and a 1 × 1
matrix stands under `tr`. The checkers read `head`, `data` and `parts`, and never `meaning`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef

from resolvent.derive.language import matrices as m
from resolvent.derive.language import records
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.laws import Law
from resolvent.derive.language.matrix_operators import Gradient, Jacobian, MatrixSeries, Mean, Power
from resolvent.derive.language.operators import At, BigO, Exists, Limit, Operator, Substitution, Total
from resolvent.derive.language.proximal import Envelope, Moreau, Prox
from resolvent.derive.language.shared import Shared, reached
from resolvent.derive.language.sums import Integral, Series
from resolvent.derive.language.tensors import TENSORS
from resolvent.derive.language.vectors import Entry, Length

_CONSTANTS = {sp.pi: "pi", sp.I: "i", sp.oo: "inf", sp.nan: "nan", sp.zoo: "nan"}
BINDERS = {Series: "series", Integral: "quadrature", Prox: "prox", Moreau: "moreau"}
_LOGIC = {sp.And: "and", sp.Or: "or", sp.Not: "not"}
_PLAIN = {sp.Pow: "power", m.Transposed: "transpose", m.Identity: "identity", m.Zero: "zero"}
_PLAIN |= {
    node: node.label for node in (m.Inverse, m.PseudoInverse, m.Trace, m.Determinant, m.LogDeterminant)
}
_PLAIN |= {Gradient: "gradient", Jacobian: "jacobian"} | {node: node.label for node in TENSORS}


@dataclass(frozen=True, eq=False)
class Tree:
    head: str
    data: Any = None
    parts: tuple["Tree", ...] = ()
    # What the engine makes of it.
    meaning: Any = None

    def walk(self) -> Iterator["Tree"]:
        """Each distinct node once, parents first."""
        seen, pending = set(), [self]
        while pending:
            if (node := pending.pop()) not in seen:
                seen.add(node)
                yield node
                pending += reversed(node.parts)


def cancelled_means(tree: Tree, formula: sp.Basic) -> list[sp.Expr]:
    """For each mean over matrices in the tree that the formula has lost, a scalar that exists with it."""
    found = []
    for node in (x.meaning for x in tree.walk() if x.head == "average"):
        if not formula.has(node):
            found.append(m.Trace(node if node.shape[0] == node.shape[1] else node.T @ node))
    return list(dict.fromkeys(found))


_Trees = dict[sp.Basic, Tree]


def tree_of_formula(
    formula: sp.Basic, bound: Mapping[sp.Basic, str] | None = None, known: _Trees | None = None
) -> Tree:
    """The tree of a formula that was built in SymPy. `known` has the trees of parts that were written."""
    formula, found = sp.S(formula), dict(known or {})
    for node in reached(formula, found):
        found[node] = Tree("defined", node.name, (_tree(node.value, {}, {}, found),), node)
    return _tree(formula, bound or {}, found, found)


def _tree(formula: sp.Basic, bound: Mapping[sp.Basic, str], found: _Trees, shared: _Trees) -> Tree:
    def tree(node: sp.Basic) -> Tree:
        if isinstance(node, Shared):
            return shared[node]
        if node not in found:
            head, data, parts = described(node)
            found[node] = Tree(head, data, tuple(p if isinstance(p, Tree) else tree(p) for p in parts), node)
        return found[node]

    def binding(body: sp.Basic, variables: tuple[sp.Symbol, ...]) -> tuple[tuple[str, ...], Tree]:
        names = {x: f"{x.name}#s{len(bound) + k}" for k, x in enumerate(variables)}
        return tuple(names.values()), _tree(body, {**bound, **names}, {}, shared)

    def described(node: Any) -> tuple[str, Any, Any]:
        if node.is_Rational or node.is_Float:
            return "number", Fraction(*map(int, sp.fraction(sp.Rational(node)))), ()
        if node in _CONSTANTS:
            return "constant", _CONSTANTS[node], ()
        if node is sp.E:
            return "call", "exp", [sp.S.One]
        if node is -sp.oo:
            return "negate", None, [sp.oo]
        if node.is_Symbol:
            return "name", bound.get(node, node.name), ()
        if node.is_Add or isinstance(node, m.MatrixSum):
            return "sum", ("+",) * len(node.args), node.args
        if node.is_Mul or isinstance(node, m.MatrixProduct | m.Scaled):
            between = "@" if isinstance(node, m.MatrixProduct) else "*"
            return "product", ("*", *[between] * (len(node.args) - 1)), node.args
        if type(node) in _PLAIN:
            return _PLAIN[type(node)], None, node.args
        if type(node) in records.BY_CLASS:
            record = records.BY_CLASS[type(node)]
            return "call", record.names[0], node.args[: 1 if record.arity[1] == 1 else None]
        if type(node) in records.RECIPROCALS:
            return "power", None, [records.RECIPROCALS[type(node)](*node.args), -sp.S.One]
        if isinstance(node, m.Matrix):
            return of_matrix(node)
        return of_operator(node)

    def of_operator(node: Any) -> tuple[str, Any, Any]:
        match node:
            case AppliedUndef():
                return "apply", node.name, node.args
            case Total():
                return "diff", tree(node.args[1]).data, node.args[:1]
            case sp.DiracDelta() if len(node.args) == 1:
                return "call", "delta", node.args
            case Expectation():
                names, body = binding(node.integrand, node.variables)
                return "mean", names, [body, node.law]
            case Series() | Integral() | Prox() | Moreau():
                (name,), body = binding(node.body, (node.variable,))
                return BINDERS[type(node)], name, [body, *node.args[1:]]
            case At():
                names, body = binding(node.body, (node.variable,))
                return "macro", ("", names), [body, node.args[1]]
            case Entry():
                return "entry", node.vector.name, [node.index]
            case Length():
                return "length", node.vector.name, ()
            case Substitution():
                return "subs", node.args[1].name, node.args[::2]
            case Law():
                return "law", node.keyword, sp.flatten(node.args)
            case Limit():
                return "limit", (node.args[1].name, int(node.args[3])), node.args[0:3:2]
            case BigO():
                return "O", node.args[1].name, node.args[0:3:2]
            case Exists():
                return "product", ("*", "*"), [sp.S.Zero, *node.args]
            case sp.Piecewise():
                return "piecewise", None, [part for piece in node.args for part in piece.args]
            case sp.Rel():
                return "relation", node.rel_op, node.args
            case sp.logic.boolalg.BooleanAtom():
                return "relation", "and" if node else "or", ()
            case sp.And() | sp.Or() | sp.Not():
                return "relation", _LOGIC[type(node)], node.args
            case Operator() | Envelope():
                return "opaque", None, [part for part in node.args if isinstance(part, sp.Expr)]
        raise InputError(f"{type(node).__name__} cannot stand in a statement.")

    def of_matrix(node: Any) -> tuple[str, Any, Any]:
        match node:
            case m.Named():
                return "matrix", (node.label, node.name), sp.flatten(node.args[1:])
            case m.SquareRoot():
                return "call", "sqrt", node.args
            case Power():
                return "power", None, node.args[::-1]
            case Mean():
                return "average", None, [node.body, *node.variables]
            case MatrixSeries():
                (name,), body = binding(node.term, (node.variable,))
                return "terms", name, [body, *node.ends]
            case m.Slope():
                return "diff", node.symbol.name, [node.matrix]
            case m.Entrywise() | m.Spectral():
                (name,), body = binding(node.function.expr, node.function.variables)
                return node.label, name, [body, node.matrix]
            case m.Stack():
                blocks = [block for row in node.args for block in row]
                return "stack", (len(node.heights), len(node.widths)), [*blocks, *node.heights, *node.widths]
        raise m.no_rule(node, "a written statement")

    return tree(formula)
