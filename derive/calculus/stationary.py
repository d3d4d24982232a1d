"""From a potential to its stationarity conditions, in fixed-point form."""

from collections.abc import Sequence

import sympy as sp

from resolvent.derive.language.model import Equation


def additive_terms(expression: sp.Expr, unknowns: Sequence[sp.Symbol]) -> list[sp.Expr]:
    """The terms of a sum, with factors that are free of the unknowns multiplied in."""
    terms = []
    for term in sp.Add.make_args(expression):
        factor, rest = term.as_independent(*unknowns, as_Add=False)
        terms += [factor * part for part in additive_terms(rest, unknowns)] if rest.is_Add else [term]
    return terms


def _solved_for(unknown: sp.Symbol, terms: list[sp.Expr], unknowns: Sequence[sp.Symbol]) -> Equation | None:
    """Σ terms = 0 as `unknown = ...`, from its terms c/unknown or c·unknown."""
    for power in (-1, 1):
        isolated = [term for term in terms if not (term / unknown**power).has(*unknowns)]
        coefficient = sp.Add(*(term / unknown**power for term in isolated))
        rest = sp.Add(*(term for term in terms if term not in isolated))
        # Dividing by a coefficient that can vanish would lose the roots there.
        if coefficient.is_nonzero and rest != 0:
            is_negative = coefficient.could_extract_minus_sign()
            coefficient, rest = (-coefficient, rest) if is_negative else (coefficient, -rest)
            return Equation(unknown, coefficient / rest if power == -1 else rest / coefficient)
    return None


def fixed_point_form(gradient: Sequence[sp.Expr], unknowns: Sequence[sp.Symbol]) -> tuple[Equation, ...]:
    """Each condition ∂Ξ/∂z = 0 solved for an unknown, z itself if possible, or else left as it is."""
    equations: dict[int, Equation] = {}
    terms = [additive_terms(condition, unknowns) for condition in gradient]
    own = [(i, i) for i in range(len(unknowns))]
    crossed = [(i, j) for i in range(len(unknowns)) for j in range(len(unknowns)) if i != j]
    for i, j in own + crossed:
        free = i not in equations and all(equation.lhs != unknowns[j] for equation in equations.values())
        if free and (solved := _solved_for(unknowns[j], terms[i], unknowns)):
            equations[i] = solved
    return tuple(equations.get(i, Equation(condition, sp.S.Zero)) for i, condition in enumerate(gradient))


def is_stationary(
    partials: Sequence[sp.Expr], gradient: Sequence[sp.Expr], unknowns: Sequence[sp.Symbol]
) -> bool:
    """Whether `partials` is a multiple of the gradient, and so vanishes at the fixed point."""

    def cancels(partial: sp.Expr, condition: sp.Expr) -> bool:
        return bool(sp.Add(*additive_terms(partial, unknowns), *additive_terms(-condition, unknowns)) == 0)

    first = additive_terms(gradient[0], unknowns)[0]
    ratios = (term / first for term in additive_terms(partials[0], unknowns))
    pairs = list(zip(partials, gradient, strict=True))
    return any(all(cancels(p, ratio * g) for p, g in pairs) for ratio in ratios if not ratio.has(*unknowns))
