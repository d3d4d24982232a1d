"""Whether a comparison fails on the way to an end of a domain, however far out that sets in."""

import sympy as sp
from flint import acb

from resolvent.derive.kernel.stages import computing, moving_stages
from resolvent.derive.language.model import Parameter, Point
from resolvent.derive.language.printing import text
from resolvent.derive.proofs.conclusions import pinned, typed
from resolvent.derive.proofs.finding import Checkpoint, End, Finding
from resolvent.derive.proofs.limits.formulas import Formulas
from resolvent.derive.proofs.limits.paths import Direction, Path
from resolvent.derive.proofs.question import Question

# The work of one expansion, and the powers that it may take to see past a cancellation.
ALLOWANCE, DEEPEST = 0.25, 3


def _ways(parameter: Parameter) -> list[Direction]:
    """Towards each end of the domain, and towards 0 from both sides if that is inside."""
    d = parameter.domain
    ways = [Direction(parameter, end, inward) for end, inward, _ in reversed(d.ends)]
    if d.kind == "real" and d.low.is_extended_negative and d.high.is_extended_positive:
        ways += [Direction(parameter, sp.S.Zero, side) for side in (1, -1)]
    return [way for way in ways if d.kind == "real" or (d.kind == "integer" and way.point.is_infinite)]


def _eventual_sign(question: Question) -> sp.Expr:
    """The sign that rhs - lhs takes near the end, or 0 where a condition fails."""
    kernel = question.kernel
    conditions = [c for p in kernel.parameters for c in p.conditions]
    conditions += [c.formula for c in kernel.conditions if c.is_shortcut]
    conditions += [sp.Rel(margin, 0, relation) for margin, relation in question.conditions]
    sign = sp.sign(kernel.outputs["rhs"] - kernel.outputs["lhs"], evaluate=False)
    return sp.Piecewise((sign, sp.And(*conditions)), (0, True))


def failure_at_an_end(question: Question, base: Point, pin: Point, scale: int) -> Finding | None:
    """Look for a failure along each free parameter in turn, with the others as in `base`."""
    kernel = question.kernel
    if question.operator == "!=" or any(p.domain.is_complex for p in kernel.parameters):
        return None
    formulas, gap = Formulas(ALLOWANCE * scale, DEEPEST), _eventual_sign(question)
    cheapest_first = sorted(kernel.parameters, key=lambda p: len(list(moving_stages(kernel, p.symbol))))
    for way in (way for p in cheapest_first if p.name not in pin for way in _ways(p)):
        path = Path([computing(kernel, {"value": gap})], way, base)
        found = formulas(path, only_here=True) if path.moved(60) else None
        if not found or found.value not in ((1, -1) if question.operator == "=" else (-1,)):
            continue
        name, sign = way.parameter.name, int(found.value) * (1 if question.is_swapped else -1)
        end = text(way.point.xreplace({p.symbol: base[p.name] for p in kernel.parameters}))
        end += "" if way.point.is_infinite else " from above" if way.side > 0 else " from below"
        rest = {n: value for n, value in base.items() if n != name}
        at = ", ".join(f"{n} = {pinned(value)}" for n, value in rest.items())
        return Finding(
            "refuted",
            f"As {name} tends to {end}{f', at {at}' * bool(at)}, an exact expansion shows that the left side "
            f"ends up {'above' if sign > 0 else 'below'} the right.",
            counterexample={n: typed(value) for n, value in rest.items()} | {name: f"limit at {end}"},
            pins={n: pinned(value) for n, value in rest.items()},
            checkpoints=(Checkpoint(base, (acb(sign),), path.root(), end=End(name, way.point, way.side)),),
        )
    return None
