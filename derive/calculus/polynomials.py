"""A formula as a rational function of its variables and of the function values in it."""

import sympy as sp

from resolvent.derive.language.points import digits_of


def atoms(e: sp.Expr) -> list[sp.Expr]:
    """The parts, other than variables and constants, in which e is a rational function."""
    if e.is_Add or e.is_Mul or (e.is_Pow and e.exp.is_Integer):
        return list(dict.fromkeys(atom for part in e.args for atom in atoms(part)))
    return [] if e.is_Atom or e.is_number else [e]


def hidden(e: sp.Expr, names: dict[sp.Expr, sp.Expr]) -> sp.Expr:
    """Replace atoms, but not within other atoms."""
    if e.is_Add or e.is_Mul or (e.is_Pow and e.exp.is_Integer):
        return e.func(*(hidden(part, names) for part in e.args))
    return names.get(e, e)


def coefficients(e: sp.Expr, x: sp.Expr) -> list[sp.Expr]:
    """The coefficients of e in a variable or an atom, highest first. Empty if e is no polynomial."""
    names = {atom: sp.Dummy() for atom in atoms(e)}
    plain, y = hidden(e, names), names.get(x, x)
    if not plain.is_polynomial(y):
        return []
    back = {name: atom for atom, name in names.items()}
    return [c.xreplace(back) for c in sp.Poly(plain, y).all_coeffs()]


def factored(e: sp.Expr) -> sp.Expr:
    # SymPy would read exp(10¹²) as a polynomial of that degree in e.
    names = {atom: sp.Dummy() for atom in (*atoms(e), *(x for x in e.atoms(sp.exp) if x.is_number))}
    # It factors modulo a prime above the coefficients, which takes very long to find if they are long.
    factor = sp.factor if digits_of(plain := hidden(e, names)) <= 40 else sp.together
    return factor(plain).xreplace({name: atom for atom, name in names.items()})
