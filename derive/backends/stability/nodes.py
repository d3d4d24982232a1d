"""The two nodes that rewriting adds to formulas, and what a formula needs in order to have a value."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import sympy as sp

from resolvent.derive.backends.numpy.expressions import grouped
from resolvent.derive.language import records
from resolvent.derive.language.model import Parameter


class either(sp.Function):
    """either(margin, a, b) is a where margin > 0, and else b. Both are equal to it near the border."""

    @classmethod
    def eval(cls, margin: sp.Expr, a: sp.Expr, b: sp.Expr) -> sp.Expr | None:
        return a if margin.is_positive or a == b else b if margin.is_nonpositive else None

    def _eval_is_extended_real(self) -> bool | None:
        return all(branch.is_extended_real for branch in self.args[1:]) or None


class series(either):
    """A switch whose first branch is a polynomial that is within a rounding of the second."""


def rebuilt(node: sp.Basic, rewrite: Callable[[sp.Basic], sp.Basic]) -> sp.Basic:
    parts = [*map(rewrite, node.args)]
    options = {"evaluate": False} if isinstance(node, sp.Max | sp.Min | sp.Rel) else {}
    return node if tuple(parts) == node.args else node.func(*parts, **options)


def _comparison(margin: sp.Expr) -> sp.Basic:
    gains, losses = sp.sift(sp.Add.make_args(margin), lambda t: bool(t.as_coeff_Mul()[0] > 0), binary=True)
    left, right = sp.Add(*gains), -sp.Add(*losses)
    if len(gains) + len(losses) > 2:  # its terms were measured in one sum
        left, right = margin, sp.S.Zero
    return sp.Lt(right, left, evaluate=False) if left.is_number else sp.Gt(left, right, evaluate=False)


def with_cases(formula: sp.Basic) -> sp.Basic:
    """With each switch as a Piecewise, which every back end knows."""
    node = rebuilt(formula, with_cases)
    if isinstance(node, either):
        return sp.Piecewise((node.args[1], _comparison(node.args[0])), (node.args[2], True))
    return node


def _first_terms(horner: sp.Basic, count: int = 3) -> sp.Basic:
    """A polynomial in Horner's form, whose longest part is always the rest of it, cut short."""
    if not horner.args or sp.count_ops(horner) < 6:
        return horner
    if horner.is_Add and count == 1:
        return horner.as_coeff_Add()[0]
    rest = max(horner.args, key=sp.count_ops)
    return rebuilt(horner, lambda part: _first_terms(part, count - horner.is_Add) if part is rest else part)


def displayed(formula: sp.Basic) -> sp.Basic:
    """With cases for its switches, the first terms of its series, and brackets for its groups."""
    short = formula.replace(series, lambda margin, near, far: either(margin, _first_terms(near), far))
    return _bracketed(with_cases(short))


def _bracketed(formula: sp.Basic) -> sp.Basic:
    if isinstance(formula, grouped):
        return _bracketed(formula.args[0])
    if formula.is_Add and formula.has(grouped):
        return sp.Add(*map(_bracketed, formula.args), evaluate=False)
    return rebuilt(formula, _bracketed)


def ungrouped(formula: sp.Basic) -> sp.Basic:
    return formula.replace(grouped, lambda inner: inner)


# A formula, and the relation to 0 that it must have.
Restriction = tuple[sp.Expr, type[sp.Rel]]
_PROOFS = {sp.Gt: "is_positive", sp.Ge: "is_nonnegative", sp.Ne: "is_nonzero"}


def _nonzero(divisor: sp.Expr) -> list[Restriction]:
    if divisor.is_Mul:
        return [found for factor in divisor.args for found in _nonzero(factor)]
    if divisor.is_Pow or isinstance(divisor, sp.Abs):
        return _nonzero(divisor.args[0])
    record = records.BY_CLASS.get(type(divisor))
    if record and record.keeps_sign:
        return _nonzero(divisor.args[0])
    # No float is a multiple of π/2 but 0.
    u = divisor.args[0] if record and record.is_periodic else None
    if u is not None and u.is_rational_function() and not u.atoms(sp.NumberSymbol, sp.Function):
        return _nonzero(u) if divisor.func(0) == 0 else []
    return [(-divisor if divisor.could_extract_minus_sign() else divisor, sp.Ne)]


def own_restrictions(node: sp.Basic) -> list[Restriction]:
    """What this node asks of its arguments, unless their domains settle it."""
    found: list[Restriction] = []
    if node.is_Pow and node.exp.is_number:
        found += _nonzero(node.base) * bool(node.exp.is_negative)
        found += [(node.base, sp.Ge)] * (not node.exp.is_integer)
    elif node.is_Pow:
        found.append((node.base, sp.Gt))
    elif record := records.BY_CLASS.get(type(node)):
        found += [
            (b.gts - b.lts, sp.Ge if "=" in b.rel_op else sp.Gt) for b in record.real_on.bounds(node.args[0])
        ]
        poles = [pole for pole in record.poles(*node.args) if (pole, sp.Gt) not in found]
        found += [restriction for pole in poles for restriction in _nonzero(pole)]
    return [(margin, relation) for margin, relation in found if not getattr(margin, _PROOFS[relation])]


def _is_opaque(node: sp.Basic) -> bool:
    """Whether restrictions cannot say exactly where it has a value."""
    return isinstance(node, sp.Piecewise) or bool(
        node.is_Pow and not node.exp.is_number and own_restrictions(node)
    )


@lru_cache(maxsize=4096)
def restrictions(node: sp.Basic) -> frozenset[Restriction | sp.Basic]:
    """Wherever one of these fails, the formula has no value. An opaque part stands for its own."""
    if _is_opaque(node):
        return frozenset({node})
    if isinstance(node, either):
        return restrictions(node.args[1]) & restrictions(node.args[2])
    return frozenset(own_restrictions(node)).union(*map(restrictions, node.args))


def _implies(strong: Restriction, weak: Restriction) -> bool:
    (a, first), (b, second) = strong, weak
    if first is sp.Ne:
        return strong == weak
    gaps = [b - a, -b - a] if second is sp.Ne else [b - a]
    return any(gap.is_nonnegative if first is sp.Gt or second is sp.Ge else gap.is_positive for gap in gaps)


def is_settled(restriction: Restriction, parameters: Sequence[Parameter]) -> bool:
    """Whether the parameters' intervals imply it."""
    margin, relation = restriction
    for parameter in (p for p in reversed(parameters) if margin.has(p.symbol)):
        (low, _, has_low), (high, _, has_high) = parameter.domain.ends
        above, below = (
            sp.Dummy(nonnegative=True, positive=not closed or None) for closed in (has_low, has_high)
        )
        if low.is_infinite or high.is_infinite:
            value = (
                low + above
                if not low.is_infinite
                else high - below
                if not high.is_infinite
                else parameter.symbol
            )
        else:
            value = (low * below + high * above) / (above + below)
        margin = margin.xreplace({parameter.symbol: value})
    return bool(margin.is_rational_function() and getattr(sp.factor(margin), _PROOFS[relation]))


def lost_conditions(
    old: sp.Expr, new: sp.Expr, spared: frozenset[Restriction | sp.Basic]
) -> list[Restriction] | None:
    """What to ask beside `new`, so that it has no value where `old` has none. None if that is unknown."""
    kept, lost = restrictions(new), restrictions(old) - restrictions(new) - spared
    if not all(isinstance(restriction, tuple) for restriction in lost):
        return None
    known = [restriction for restriction in kept if isinstance(restriction, tuple)]
    needed = sorted(lost, key=lambda pair: (pair[1].rel_op, sp.default_sort_key(pair[0])))
    for weak in [*needed]:
        if any(_implies(strong, weak) for strong in (*known, *needed) if strong != weak):
            needed.remove(weak)
    return needed
