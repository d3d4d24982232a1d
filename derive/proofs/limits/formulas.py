"""The limit of a kernel's output as a formula in the other parameters."""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import sympy as sp
from flint import acb, arb, ctx

from resolvent.derive.backends.balls.evaluation import to_ball
from resolvent.derive.backends.balls.stages import Evaluation
from resolvent.derive.backends.balls.values import Values
from resolvent.derive.calculus.asymptotics.expansion import Expansion, deepened
from resolvent.derive.calculus.asymptotics.series import T
from resolvent.derive.calculus.asymptotics.signs import Need, NoExpansionError, tidy
from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.kernel.pasting import paste
from resolvent.derive.kernel.stages import Assignment, Kernel, LinearSystem, System, moving_stages, rewritten
from resolvent.derive.language.errors import WorkLimitError
from resolvent.derive.language.model import Equation
from resolvent.derive.language.points import digits_of
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.language.time_limit import work_limit
from resolvent.derive.proofs.limits.balance import Scales, expand_root
from resolvent.derive.proofs.limits.paths import Path
from resolvent.derive.proofs.question import is_stationary
from resolvent.derive.proofs.readings import meets

REFERENCE_BITS = 512


@dataclass(frozen=True)
class LimitFormula:
    """`value`, which may be ±∞, is the limit wherever the needs are met."""

    value: sp.Expr
    needs: tuple[Need, ...]
    steps: tuple[Step, ...]
    # The value in terms of the scaled unknowns, and then those.
    parts: tuple[sp.Basic, ...] = ()
    # Whether it was derived for the numbers of one point.
    is_pointwise: bool = False

    def told(self) -> str:
        value, *roots = map(text, self.parts or (self.value,))
        plain = [text(need.shown()) for need in self.needs if sp.count_ops(need.formula) < 12]
        value += f", with {' and '.join(roots)}" * bool(roots)
        return value + f", if {' and '.join(plain)}" * bool(plain)


def _depth(path: Path) -> int:
    return 16 + 3 * digits_of(sp.Tuple(*path.point.values()))


def _scales(path: Path, system: System) -> Scales:
    near, far = (path.sample(k * _depth(path), 64) for k in (2, 1))
    if not near or not far:
        raise NoExpansionError
    scales = {}
    for u in system.symbols:
        a, b = (sample.values.balls[u].real for sample in (near, far))
        if not a * b > 0 or not near.values.balls[u].imag.contains(0):
            raise NoExpansionError
        slope = float((a / b).log() / to_ball(near.distance / far.distance).real.log())
        power = sp.Rational(slope).limit_denominator(6)
        scales[u] = power, acb((a / to_ball(near.distance).real ** (arb(power.p) / power.q)).mid())
    return scales


def _expanded(path: Path, kernel: Kernel, reference: Values, expansion: Expansion) -> LimitFormula:
    x, moving, signs = path.symbol, path.direction.at(T), expansion.signs
    expansion.known[x] = expansion(moving)
    steps = [Step(f"Let t fall to 0, where {x.name} is this.", (equal(x, moving),))]
    values: dict[sp.Symbol, sp.Expr] = {}
    for stage in moving_stages(kernel, x):
        if isinstance(stage, Assignment):
            if not paste(stage, values, {}):
                raise NoExpansionError
        elif isinstance(stage, LinearSystem) and len(stage.symbols) <= 3:
            values |= stage.solution(values)
        elif isinstance(stage, System) and is_stationary(stage):
            equations = tuple(Equation(*(side.xreplace(values) for side in e)) for e in stage.equations)
            system = replace(stage, equations=equations)
            steps += expand_root(system, expansion, reference, _scales(path, stage))
        else:
            raise NoExpansionError
    (output,) = kernel.outputs.values()
    value = expansion.limit(output.xreplace(values))
    reason = "Expand in t, its logarithms and its exponentials. What does not vanish with t is the limit."
    steps.append(Step(reason, (value,)))
    whole = tidy(value.xreplace(signs.roots))
    roots = [equal(symbol, root) for symbol, root in signs.roots.items() if value.has(symbol)]
    parts = (value, *roots) if sp.count_ops(whole) > 25 else ()
    return LimitFormula(whole, tuple(signs.needs), tuple(steps), parts)


def _in_general(path: Path, kernel: Kernel, reference: Values, deepest: int) -> LimitFormula | None:
    return deepened(partial(_expanded, path, kernel, reference), reference, reduce_expectations, deepest)


def _bits(path: Path) -> int:
    return REFERENCE_BITS // 4 if path.is_costly else REFERENCE_BITS + 16 * _depth(path)


def _reference_at(path: Path) -> Values | None:
    """The values of all that does not move along the path."""
    kernel = path.kernels[-1]
    if kernel.stages:
        sample = path.sample(_depth(path), REFERENCE_BITS // (4 if path.is_costly else 1))
        reference = sample and sample.values
    else:
        reference = Evaluation(path.kernels, path.point).values(len(path.kernels) - 1, _bits(path), 0)
    moving = path.direction.parameter
    is_real = reference and all(
        not p.domain.is_complex and (p == moving or reference.balls[p.symbol].is_finite())
        for p in kernel.parameters
    )
    return reference if is_real else None


def is_local(kernel: Kernel, x: sp.Symbol) -> bool:
    """Whether a rule picks a root that moves, so that an expansion serves just one point."""
    systems = (stage for stage in moving_stages(kernel, x) if isinstance(stage, System))
    return any(s.has_start or s.regulated or s.select or s.given for s in systems)


def _at_point(path: Path, kernel: Kernel, reference: Values, deepest: int) -> LimitFormula | None:
    """The limit for the numbers of this point alone."""
    exact = {p.symbol: reference.exact[p.symbol] for p in kernel.parameters if p.symbol in reference.exact}
    exact.pop(path.symbol, None)
    try:
        kernel = rewritten(kernel, lambda f: f.xreplace(exact))
    except ValueError:  # A pole stands in a max or a min.
        return None
    found = _in_general(path, kernel, reference, deepest)
    fixed = (Need(symbol - value, "==") for symbol, value in exact.items())
    return found and replace(found, needs=(*fixed, *found.needs), is_pointwise=bool(exact))


class Formulas:
    """Limits by expansion, each within `allowance` of work. One is used again wherever its needs are met."""

    def __init__(self, allowance: float, deepest: int = 13) -> None:
        self.allowance, self.deepest = allowance, deepest
        self._found: dict[tuple[object, ...], list[LimitFormula]] = defaultdict(list)
        self._exhausted: Counter[tuple[object, ...]] = Counter()

    def __call__(self, path: Path, only_here: bool = False) -> LimitFormula | None:
        if (reference := _reference_at(path)) is None:
            return None
        kernel = path.kernels[-1]
        key = (*kernel.outputs.values(), path.direction)

        def fits(formula: LimitFormula | None) -> bool:
            return formula is not None and all(meets(reference, *need) for need in formula.needs)

        with ctx.workprec(_bits(path)):
            if formula := next((known for known in self._found[key] if fits(known)), None):
                return formula
            for at_point in (True,) if only_here or is_local(kernel, path.symbol) else (False, True):
                # The general formula is given up once its work has run out, and that at a point after twice.
                if self._exhausted[key, at_point] >= (2 if at_point else 1):
                    continue
                self._exhausted[key, at_point] += 1
                with suppress(WorkLimitError):
                    with work_limit(self.allowance):
                        derive = _at_point if at_point else _in_general
                        formula = derive(path, kernel, reference, self.deepest)
                    self._exhausted[key, at_point] -= 1
                    if formula and fits(formula):
                        self._found[key].append(formula)
                        return formula
        return None


@lru_cache(maxsize=1024)
def limit_at_infinity(formula: sp.Expr, x: sp.Symbol, side: int) -> sp.Expr | None:
    """The limit of a formula in x alone as x tends to side·∞, or None if it is not found."""

    def attempt(expansion: Expansion) -> sp.Expr | None:
        expansion.known[x] = expansion(side / T)
        value = expansion.limit(formula)
        return None if expansion.signs.needs else value

    with ctx.workprec(512):
        return deepened(attempt, Values(), reduce_expectations, 3)
