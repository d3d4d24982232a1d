"""One spelling for the functions that are rational in exp(x), as sigmoid, tanh and their slopes are."""

from functools import lru_cache

import sympy as sp

from resolvent.derive.language.functions import sigmoid, softplus

_HYPERBOLIC = (sp.tanh, sp.cosh, sp.sinh, sp.sech)
# Partial fractions take long past this power of exp(x).
_MOST_DEGREE = 12


def _in_exponentials(node: sp.Expr) -> sp.Expr:
    return node.rewrite(sp.exp, deep=False) if isinstance(node, _HYPERBOLIC) else node.definition()


@lru_cache(maxsize=256)
def in_partial_fractions(formula: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """An equal formula, which is defined wherever this one is."""
    kinds, growth = (*_HYPERBOLIC, sigmoid, softplus), sp.Dummy()
    opened = formula.replace(lambda node: isinstance(node, kinds) and node.has(x), _in_exponentials)
    rates = {node: node.args[0] / x for node in opened.atoms(sp.exp)}
    powers = {node: growth**k for node, k in rates.items() if k.is_Integer}

    def split(part: sp.Expr) -> sp.Expr:
        plain = part.xreplace(powers)
        if plain.free_symbols == {growth} and plain.is_rational_function() and not plain.atoms(sp.Function):
            degrees = sum(abs(power.exp) for power in plain.atoms(sp.Pow))
            is_simple = all(atom.is_Rational or atom == growth for atom in plain.atoms())
            if is_simple and degrees <= _MOST_DEGREE:
                return sp.apart(plain, growth).xreplace({growth: sp.exp(x)})
        if part.is_Mul and (pair := plain.as_independent(growth))[0] != 1 and pair[1] != 1:
            return pair[0] * split(pair[1].xreplace({growth: sp.exp(x)}))
        return sp.Add(*map(split, part.args)) if part.is_Add else part

    return split(opened)
