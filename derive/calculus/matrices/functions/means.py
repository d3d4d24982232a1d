"""The trace of a function of one Gaussian or Wigner matrix, as a mean over its limiting law."""

import sympy as sp

from resolvent.derive.calculus.matrices import scaling
from resolvent.derive.calculus.matrices.functions.context import Context
from resolvent.derive.calculus.matrices.functions.invariant import SQUARE, Element, Singular
from resolvent.derive.calculus.matrices.functions.scalars import at_eigenvalue, grown, is_continuous
from resolvent.derive.calculus.matrices.products import X
from resolvent.derive.calculus.matrices.scaling import LOG_SCALE, Growth
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.laws import Law, MarchenkoPastur, Semicircle
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.language.validity import Condition

_S = sp.Dummy("s", nonnegative=True)


def mean_over_law(matrix: m.Matrix, singular: Singular, context: Context) -> Growth:
    """The leading term of the trace of a tidy matrix that is built from one random matrix."""
    element, leaf = singular(matrix), singular.leaf
    if leaf.is_symmetric:
        size, spread = leaf.shape[0], sp.sqrt(leaf.variance * leaf.shape[0])
        bulk, order = grown(element.bulk.xreplace({X: spread * X}), matrix, context.bare_leading)
        value, law, subject = _mean(bulk, X, Semicircle()), "semicircle", leaf / spread
    else:
        axis = singular.functions[0][1]
        size, spread = leaf.shape[axis], leaf.variance * leaf.shape[1 - axis]
        value, order = _over_squares(matrix, element, spread, singular, context)
        law, subject = "Marchenko-Pastur", (leaf.T @ leaf if axis else leaf @ leaf.T) / spread
    if element.axes and element.axes[0] != element.axes[1]:
        return Growth(sp.S.Zero, order + 1)
    if order == 0:
        reason = f"The eigenvalues of {text(subject)} follow the {law} law, so the trace tends to a mean."
        context.steps.append(Step(reason, (equal(m.Trace(matrix) / size, value),)))
    return Growth(context.proportion(size) * value, order + 1)


def _mean(formula: sp.Expr, x: sp.Symbol, law: Law) -> sp.Expr:
    constant, varying = formula.as_independent(x, as_Add=False)
    if formula.has(LOG_SCALE):
        rate = formula.diff(LOG_SCALE)
        if rate.has(LOG_SCALE):
            raise InputError("a function of a matrix holds the logarithm of a size. Divide the matrix by it.")
        return _mean(rate, x, law) * LOG_SCALE + _mean(formula.xreplace({LOG_SCALE: sp.S.Zero}), x, law)
    return constant * Expectation(varying, x, law) if varying.has(x) else formula


def _is_finite(value: sp.Expr) -> bool:
    """SymPy takes 0^p to be finite for every real p."""
    return bool(value.is_finite) and all(power.base != 0 for power in value.atoms(sp.Pow))


def _over_squares(
    matrix: m.Matrix, element: Element, spread: sp.Expr, singular: Singular, context: Context
) -> Growth:
    """The trace over the size of the axis on which the first function acts."""
    leaf, axis = singular.leaf, singular.functions[0][1]
    sizes = [context.proportion(size) for size in leaf.shape]
    ratio, formula = sizes[axis] / sizes[1 - axis], element.bulk.xreplace({SQUARE: spread * _S})
    dropped: set[sp.Basic] = set()
    jumps: list[Condition] = []
    bulk, order = grown(
        formula, matrix, lambda x: scaling.leading(x, context.sizes, context.functional, dropped, jumps)
    )
    is_delicate = bool(dropped) and not is_continuous(formula.xreplace({_S: X}))
    # The axes that are shown to have no null space.
    full = set()
    for node, side, null in singular.functions:
        room, name = sizes[1 - side] - sizes[side], text(leaf.T @ leaf if side else leaf @ leaf.T)
        breach = f"{text(node)} has no value, as {name} has eigenvalues that are 0"
        if null is sp.nan:
            context.require(Condition(room, sp.Ge, breach))
            full.add(side)
        elif is_delicate:
            breach = f"{name} has eigenvalues that are 0, so terms of lower order in the size matter"
            context.require(Condition(room, sp.Gt, breach, True))
            full.add(side)
        elif not null.has(m.Size, m.Functional) and not _is_finite(null):
            context.require_value(null, breach, unless=room >= 0)
    for jump in () if full else jumps:
        context.require(jump._replace(margin=jump.margin.xreplace({_S: sp.S.Zero})))
    if dropped:
        context.steps.append(Step("Terms of lower order in the size drop out of this matrix.", (matrix,)))
    own = element.axes[0] if element.axes else axis
    null = context.bare_leading(element.null) if own not in full and element.null != 0 else Growth(0, order)
    if null.order > order:
        raise InputError(f"in {text(matrix)} the null space of {leaf.name} outweighs the rest.")
    at_null = null.coefficient if null.order == order else sp.S.Zero
    # The law gives its atom the limit of the integrand, where the matrix has its own value.
    at_atom = sp.S.Zero if axis in full else at_eigenvalue(bulk.xreplace({_S: X}), sp.S.Zero, True)
    if at_atom.has(sp.nan):
        bulk, at_atom = sp.Piecewise((bulk, _S > 0), (0, True)), sp.S.Zero
    masses = [sp.Max(0, sp.expand((sizes[k] - sizes[1 - k]) / sizes[axis])) for k in (0, 1)]
    rest = masses[own] * at_null - masses[axis] * at_atom
    if own != axis and at_null == at_atom:
        rest = (sizes[own] / sizes[axis] - 1) * at_null
    return Growth(_mean(bulk, _S, MarchenkoPastur(ratio)) + rest, order)
