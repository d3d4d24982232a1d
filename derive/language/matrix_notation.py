"""Matrix expressions in the file syntax and in LaTeX."""

from typing import Any

import sympy as sp

from resolvent.derive.language import matrices as m
from resolvent.derive.language.naming import constant


class _Verbatim(sp.Symbol):
    """LaTeX that stands as an argument."""

    def _latex(self, printer: Any) -> str:
        return str(self.name)


def written(node: m.Matrix, printer: Any, latex: bool) -> str:
    def show(part: sp.Basic, *loose: type) -> str:
        text = str(printer._print(part))
        return text if not isinstance(part, loose) else rf"\left({text}\right)" if latex else f"({text})"

    compound = (m.MatrixSum, m.MatrixProduct, m.Scaled)
    match node:
        case m.Named():
            return show(sp.Symbol(node.name))
        case m.Identity():
            return constant("I", latex)
        case m.Zero():
            return "0"
        case m.MatrixSum():
            first, *terms = map(show, node.args)
            return first + "".join(f" - {t[1:].lstrip()}" if t.startswith("-") else f" + {t}" for t in terms)
        case m.MatrixProduct():
            beside = printer._settings["mul_symbol_latex"] if latex else " @ "
            return str(beside).join(show(factor, m.MatrixSum, m.Scaled) for factor in node.args)
        case m.Scaled():
            negative = node.scalar.could_extract_minus_sign() and not node.scalar.is_Add
            scalar = -node.scalar if negative else node.scalar
            above, below = (scalar, sp.S.One) if latex else sp.fraction(scalar)
            before = "" if above == 1 else show(above, sp.Add) + (r" \, " if latex else "*")
            after = "" if below == 1 else f"/{show(below, sp.Add, sp.Mul)}"
            return f"{'-' * negative}{before}{show(node.matrix, m.MatrixSum)}{after}"
        case m.Stack() if latex:
            rows = r" \\ ".join(" & ".join(map(show, row)) for row in node.args)
            return rf"\begin{{bmatrix}} {rows} \end{{bmatrix}}"
        case m.Stack():
            return f"stack([{', '.join('[' + ', '.join(map(show, row)) + ']' for row in node.args)}])"
        case m.Entrywise():
            body = node.function.expr
            named = body.is_Function and body.args == node.function.variables
            if latex and named:
                return show(body.func(_Verbatim(show(node.matrix)), evaluate=False))
            function = type(body).__name__ if named else show(body)
            return (
                rf"\left[{function}\right]\left({show(node.matrix)}\right)"
                if latex
                else f"entrywise({function}, {show(node.matrix)})"
            )
        case m.Slope():
            if latex:
                return rf"\partial_{{{show(node.symbol)}}} \left({show(node.matrix)}\right)"
            return f"diff({show(node.matrix)}, {show(node.symbol)})"
    assert isinstance(node, m.Unary)
    if latex:
        power = {m.Transposed: r"\top", m.Inverse: "-1", m.SquareRoot: "1/2"}[type(node)]
        return f"{show(node.matrix, *compound, m.Unary)}^{{{power}}}"
    if isinstance(node, m.Transposed):
        return f"{show(node.matrix, *compound)}.T"
    return f"{'inv' if isinstance(node, m.Inverse) else 'sqrt'}({show(node.matrix)})"
