"""Identities between functions of one symmetric matrix, which are identities in each eigenvalue."""

from contextlib import suppress

import sympy as sp

from resolvent.derive.calculus.matrices.function_letters import formula_of
from resolvent.derive.calculus.matrices.positivity import is_positive_definite, is_real, is_semidefinite
from resolvent.derive.calculus.matrices.products import X, is_symmetric, parts
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.matrix_operators import Power
from resolvent.derive.language.matrix_walker import Walker
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step, equal

_FUNCTIONS = (m.Spectral, m.SquareRoot, m.PseudoInverse, Power)
MAX_OPERATIONS = 60


class _Eigenvalue(Walker[sp.Expr]):
    """The eigenvalue of a function of the base, on a vector for which that of the base is x."""

    task = "a function of one matrix"

    def __init__(self, base: m.Matrix, x: sp.Expr) -> None:
        super().__init__()
        self.known[base] = x

    def rule(self, node: m.Matrix) -> sp.Expr:
        match node:
            case m.Identity() | m.Zero():
                return sp.S.One if isinstance(node, m.Identity) else sp.S.Zero
            case m.Scaled():
                return node.scalar * self(node.matrix)
            case m.Transposed():
                return self(node.matrix)
            case m.MatrixSum() | m.MatrixProduct():
                return (sp.Add if isinstance(node, m.MatrixSum) else sp.Mul)(*map(self, node.args))
            case m.Inverse():
                return 1 / self(node.matrix)
            case m.PseudoInverse() if self(node.matrix).is_zero is not None:
                return sp.S.Zero if self(node.matrix).is_zero else 1 / self(node.matrix)
            case m.Spectral() if not self(node.matrix).is_real and not self(node.matrix).has(sp.zoo, sp.nan):
                raise BeyondMethod  # Its formula was read for a real x.
            case m.Spectral() | m.SquareRoot() | Power():
                return unfold(formula_of(node)).xreplace({X: self(node.matrix)})
        return super().rule(node)


def _vanishes(gap: sp.Expr) -> bool:
    if sp.count_ops(gap) > MAX_OPERATIONS or gap.has(sp.nan, sp.zoo):
        return False
    exponential = gap.rewrite([sp.sin, sp.cos, sp.tan, sp.sinh, sp.cosh, sp.tanh], sp.exp)
    return any(sp.expand(sp.numer(sp.together(sp.expand(form)))) == 0 for form in (gap, exponential))


def _by_eigenvalue(sides: sp.Tuple, base: m.Matrix) -> list[Step]:
    x = sp.Dummy("x", positive=True)
    values = [x, sp.S.Zero, -x][: 1 if is_positive_definite(base) else 2 if is_semidefinite(base) else 3]
    pairs, cases = [], []
    for value in values:
        eigenvalue = _Eigenvalue(base, value)
        pair = [eigenvalue(side) for side in sides]
        # Where a part has no value at 0, the statement is about matrices without that eigenvalue.
        # A quotient 0/0, as in sin(x)/x, may be meant to have its limit there, so it does not count.
        if value == 0 and any(x.has(sp.zoo) and not x.has(sp.nan) for x in eigenvalue.known.values()):
            continue
        if not _vanishes(pair[0] - pair[1]):
            raise BeyondMethod
        pairs.append(equal(*pair))
        cases.append(text(value))
    reason = (
        f"Both sides are functions of the symmetric matrix {text(base)}. With x > 0, they agree at its "
        f"eigenvalues {', '.join(cases)}:"
    )
    return [Step(reason, tuple(pairs))]


def equal_eigenvalues(sides: sp.Tuple) -> list[Step]:
    """The steps that show two functions of one real symmetric matrix to be equal, or BeyondMethod."""
    functions = [node for node in parts(sides) if isinstance(node, _FUNCTIONS)]
    if functions and isinstance(sides[0], m.Matrix) and not sides.has(m.Functional):
        inside = (node for function in functions for node in parts(function.matrix))
        for base in dict.fromkeys(node for node in inside if node.shape == sides[0].shape):
            if base.has(m.Named) and is_real(base) and not base.has(*_FUNCTIONS) and is_symmetric(base):
                with suppress(BeyondMethod):
                    return _by_eigenvalue(sides, base)
    raise BeyondMethod
