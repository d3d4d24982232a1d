"""Where an integrand may have no value, and its jumps that no step function shows to the chain rule."""

from collections.abc import Collection

import sympy as sp

from resolvent.derive.language import records

_MEROMORPHIC = records.having(lambda r: r.has_poles and r.cut is None and not r.jumps)
# A pole inside one of these stays a singularity, where any other function may turn it into a jump.
_TRANSPARENT = (*records.having(lambda r: r.real_on.low.is_finite and r.has_poles), sp.re, sp.im)


def divisors(f: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    """The formulas in x at whose zeros f may have no value as it is written."""
    found: list[sp.Expr] = []
    for node in sp.preorder_traversal(f, keys=True):
        if node.is_Pow and not node.exp.is_positive:
            found.append(node.base)
        elif type(node) in records.RECIPROCALS:
            found.append(records.RECIPROCALS[type(node)](*node.args))
        elif type(node) in records.BY_CLASS and node.has(x):
            found += records.BY_CLASS[type(node)].poles(*node.args)
    own = f.free_symbols
    return [g for g in dict.fromkeys(found) if x in g.free_symbols and g.free_symbols <= own]


def with_steps(f: sp.Expr) -> sp.Expr:
    """f with arg(u), atan2(0, u) and atan(1/u) of a real u, u/|u| and |u|/u written as steps."""

    def is_on_axis(node: sp.Basic) -> bool:
        if not isinstance(node, records.ANGLES):
            return False
        return bool(node.args[0] == 0 if len(node.args) == 2 else node.args[0].is_extended_real)

    f = f.replace(is_on_axis, lambda node: sp.pi * (1 - sp.sign(node.args[-1])) / 2)

    def turned(node: sp.atan) -> sp.Expr:
        top, bottom = node.args[0].as_numer_denom()
        if top.is_nonzero and bottom.is_real and bottom.is_zero is None:
            return sp.pi / 2 * sp.sign(top) * sp.sign(bottom) - sp.atan(bottom / top)
        return node

    f = f.replace(lambda node: isinstance(node, sp.atan), turned)

    def cancelled(product: sp.Mul) -> sp.Expr:
        powers = product.as_powers_dict()
        for size, k in list(powers.items()):
            if isinstance(size, sp.Abs) and k.is_odd and size.args[0].is_extended_real:
                u = size.args[0]
                if any((powers.get(s * u, sp.S.Zero) * k).is_negative for s in (1, -1)):
                    product = sp.cancel(product / size**k * u**k * (step := sp.Dummy())).xreplace(
                        {step: sp.sign(u)}
                    )
        return product

    return f.replace(lambda node: node.is_Mul and node.has(sp.Abs), cancelled)


def _is_weight(f: sp.Basic) -> bool:
    """Whether it is positive wherever its parts are real, as E cosh(√(a - b)·z)^m is."""
    if isinstance(f, sp.cosh | sp.exp):
        return not f.has(sp.I) and all(x.is_real for x in f.free_symbols)
    if f.is_Pow or hasattr(f, "integrand"):
        return _is_weight(f.args[0])
    return bool(f.is_positive) or (bool(f.is_Mul or f.is_Add) and all(map(_is_weight, f.args)))


def hidden_jumps(f: sp.Expr, variables: Collection[sp.Symbol]) -> list[sp.Expr]:
    """Formulas in the variables, at whose changes of sign f may jump."""

    def varies(node: sp.Basic) -> bool:
        return not node.free_symbols.isdisjoint(variables)

    def poles(node: sp.Basic) -> list[sp.Expr]:
        found = [p.base for p in node.atoms(sp.Pow) if not p.exp.is_nonnegative]
        found += [
            g for call in node.atoms(*_MEROMORPHIC) for g in records.BY_CLASS[call.func].poles(*call.args)
        ]
        return [x.args[0] if isinstance(x, sp.Abs) else x for x in found]

    found = []
    for node in filter(varies, f.atoms(sp.Function, sp.Max, sp.Min, sp.Pow)):
        is_root = node.is_Pow and not node.exp.is_integer
        record = records.BY_NAME["sqrt"] if is_root else records.BY_CLASS.get(type(node))
        if record and record.cut and varies(u := node.args[0]) and not u.is_extended_real:
            found += (
                [record.cut(sp.expand(u))]
                if u.has(sp.I) or not all(x.is_real for x in u.free_symbols)
                else []
            )
        if isinstance(node, records.ANGLES):
            found.append(sp.im(node.args[0]) or node.args[0])
        if is_root or isinstance(node, sp.Abs):
            # As in u/sqrt(u²): either factor can hold the pole.
            found += [pole for pole in poles(f) if pole.free_symbols & node.free_symbols & set(variables)]
        if not node.is_Pow and not isinstance(node, _TRANSPARENT):
            found += poles(node)
        elif node.is_Pow:
            found += poles(node.exp)
    factors = (
        x.as_base_exp()[0] if x.is_Pow else x for g in found for x in sp.Mul.make_args(sp.factor_terms(g))
    )
    # A jump that moves with an inner variable is the inner mean's affair.
    own = (x for x in factors if varies(x) and x.free_symbols <= f.free_symbols)
    signed = (x for x in own if not (x.is_nonnegative or x.is_nonpositive or _is_weight(x)))
    return list(sp.ordered({-x if x.could_extract_minus_sign() else x for x in signed}))
