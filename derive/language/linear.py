"""The linear forms through which an integrand depends on its normal variables."""

from collections.abc import Sequence

import sympy as sp

from resolvent.derive.language.forms import factored, multiply_out, split_constant


def linear_forms(f: sp.Expr, variables: Sequence[sp.Symbol]) -> tuple[sp.Expr, dict[sp.Symbol, sp.Expr]]:
    """f in new variables, and the homogeneous linear form that each of them stands for."""
    names: dict[sp.Expr, sp.Symbol] = {}
    outside = f.free_symbols

    def is_form(node: sp.Expr) -> bool:
        if node.is_Add:
            return all(map(is_form, node.args))
        constant, rest = split_constant(node, *variables)
        return constant.free_symbols <= outside and (rest in variables or (rest.is_Add and is_form(rest)))

    def named(form: sp.Expr) -> sp.Expr:
        number, form = form.as_coeff_Mul()
        if form.could_extract_minus_sign():
            number, form = -number, -form
        return number * names.setdefault(form, sp.Dummy("u", real=True))

    def visit(node: sp.Basic) -> sp.Basic:
        if node.free_symbols.isdisjoint(variables):
            return node
        if isinstance(node, sp.Expr) and is_form(node) and not node.has(sp.I):
            return named(node)
        if node.is_Add and not node.has(sp.I):
            forms, others = sp.sift(node.args, is_form, binary=True)
            return sp.Add(named(sp.Add(*forms)) if forms else 0, *map(visit, others))
        return node.func(*map(visit, node.args))

    if any(x.is_complex and not x.is_real for x in outside) or f.has(sp.Derivative):
        return f, {x: x for x in variables}
    return visit(f), {name: form for form, name in names.items()}


def moments(
    forms: Sequence[sp.Expr], variables: Sequence[sp.Symbol], mean: Sequence[sp.Expr], covariance: sp.Matrix
) -> tuple[list[sp.Expr], sp.Matrix]:
    """The mean and the covariance of affine functions of a normal vector."""
    slopes = sp.Matrix(len(forms), len(variables), lambda i, j: forms[i].diff(variables[j]))
    centres = [factored(form.xreplace(dict(zip(variables, mean, strict=True)))) for form in forms]
    return centres, (slopes * covariance * slopes.T).applyfunc(lambda x: factored(multiply_out(x)))
