"""The steps of a derivative in a matrix: the differential, the form tr(G.T @ dX), and the gradient."""

from contextlib import suppress

import sympy as sp

from resolvent.derive.calculus.matrices import building as b
from resolvent.derive.calculus.matrices.gradients import conditions
from resolvent.derive.calculus.matrices.shortening.lengths import length
from resolvent.derive.calculus.matrices.shortest import shortest
from resolvent.derive.calculus.matrices.variation import DIFFS, Variation, differentiated
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import NoRuleError
from resolvent.derive.language.matrix_kinds import Arbitrary, Symmetric
from resolvent.derive.language.matrix_operators import Derivative, Gradient, Mean, Power
from resolvent.derive.language.printing import text
from resolvent.derive.language.spellings import Form
from resolvent.derive.language.steps import Step, equal

# A differential that is longer than this before it is shortened helps no reader.
_LONGEST = 1500
_RULES: dict[type | tuple[type, ...], str] = {
    m.Inverse: "d inv(M) = -inv(M) dM inv(M)",
    m.LogDeterminant: "d logdet(M) = tr(inv(M) dM)",
    m.Determinant: "d det(M) = det(M) tr(inv(M) dM)",
    m.Entrywise: "the slope of an entrywise function at each entry",
    (m.Spectral, m.SquareRoot, Power): "d tr(f(M)) = tr(f′(M) dM)",
    m.PseudoInverse: "the derivative of pinv at constant rank",
    Mean: "d E(M) = E(dM)",
}


def _rules(body: sp.Basic, variable: sp.Basic) -> str:
    moving = [node for node in body.atoms(m.Matrix, m.Functional) if node.has(variable)]
    used = [rule for kind, rule in _RULES.items() if any(isinstance(node, kind) for node in moving)]
    return f", with {' and '.join(used)}" if used else ""


def _of_a_matrix(node: Derivative, result: m.Matrix) -> list[Step]:
    x, body = node.variable, differentiated(node.function)
    node = node.func(shortest(body), x)
    if not body.has(x):
        return [Step(f"It does not depend on {x.name}.", (equal(node, result),))]
    taken = {leaf.name for leaf in (*node.atoms(m.Named), *node.free_symbols)}
    name = next(name for k in range(len(taken) + 1) if (name := f"d{x.name}" + "_" * k) not in taken)
    move, steps = (Symmetric if x.is_symmetric else Arbitrary)(name, *x.shape), []
    with suppress(NoRuleError):
        variation = Variation({x: move})
        differential = variation.scalar(body) if isinstance(node, Gradient) else variation(body)
        if max(length(differential), length(result)) <= _LONGEST:
            reason = f"The differential, as {x.name} moves by {name}{_rules(body, x)}."
            steps.append(Step(reason, (shortest(differential),)))
    if not isinstance(node, Gradient):
        reason = f"The Jacobian is the factor before {name}{'.T' * (x.shape[1] != 1)} in the differential."
        return [*steps, Step(reason, (equal(node, result),))]
    if steps and not isinstance(result, m.Zero):
        paired = b.times(result if x.is_symmetric else shortest(result.T), move)
        c, bare = m.unscaled(paired)
        if (collected := c * (Form if x.shape[1] == 1 else m.Trace)(bare)) != steps[0].formulas[0]:
            steps.append(Step(f"By cyclic shifts and transposition, bring {name} to the end.", (collected,)))
    reason = f"The gradient is the transpose of the factor before {name} in the differential."
    return [*steps, Step(conditions.convention(x) if x.is_symmetric else reason, (equal(node, result),))]


def with_steps(expression: sp.Basic) -> tuple[sp.Basic, list[Step]]:
    """The expression with each `diff` carried out, and the steps, which show each in its shortest form."""
    done, steps = differentiated(expression), []
    for node in dict.fromkeys(x for x in sp.postorder_traversal(expression) if isinstance(x, DIFFS)):
        result = shortest(differentiated(node))
        if isinstance(node, Derivative):
            steps += _of_a_matrix(node, result)
        else:
            body, symbol = node.args[::-1] if isinstance(node, m.Slope) else node.args
            steps.append(
                Step(f"Differentiate in {text(symbol)}{_rules(body, symbol)}.", (equal(node, result),))
            )
    where = [need.words for need in conditions.needs(expression)]
    where += [f"{text(shortest(kink))} is not 0" for kink in conditions.scalar_kinks(expression)]
    return done, [*steps, *[Step(f"This holds where {' and '.join(where)}.")] * bool(where)]
