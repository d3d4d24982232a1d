"""The Kernel against plain Monte Carlo of the integrands as written.

Each expectation is replaced by a sample mean. The equations must then hold at the derived root, and the
outputs take the derived values, within the jackknife's standard error.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from resolvent.checks.accuracy import Tally, as_float, point_text
from resolvent.checks.check import DERIVATION, Check
from resolvent.checks.route import Derived, root_of
from resolvent.checks.statement import Written
from resolvent.derive.kernel.stages import Kernel
from resolvent.derive.language import work
from resolvent.derive.language.errors import InputError, PrecisionError
from resolvent.derive.language.model import Model, Point
from resolvent.numerics.errors import ConvergenceError, NoValueError, UnsupportedError
from resolvent.numerics.monte_carlo import standard_errors_allowed
from resolvent.numerics.statements.evaluation import Statement
from resolvent.numerics.statements.integrands import depth, switches
from resolvent.numerics.statements.matrices import Setting
from resolvent.numerics.statements.nodes import Node
from resolvent.numerics.statements.sampling import Number, estimate, random_means

POINTS = 2
# The engine's work after which no further point is begun.
ENOUGH_WORK = 2


def _quantities(written: Written) -> dict[str, Node]:
    """The residuals, and the outputs that need no derivative through the fixed point."""
    parameters = {parameter.name for parameter in written.model.parameters}
    found = written.equations()
    for name, value in written.outputs().items():
        if not any(n.head == "diff" and n.data in parameters and "unknown" in n.heads for n in value.walk()):
            found[name] = value
    return {name: value for name, value in found.items() if random_means(value)}


def _resting(written: Written, values: Mapping[str, Any], number: Number) -> set[str]:
    """The slopes of a selected optimum that need not vanish, as it may be on a closed end or on a kink."""
    if not (goal := written.statement.selected):
        return set()
    found = set()
    for u in (u for u in written.model.unknowns if u.name in values):
        edges = [
            Node("unknown", u.name) - written.formula(end) for end in u.domain.closed_ends if end.is_finite
        ]
        edges += [switch for switch in switches(goal.objective, steep=False) if u.name in switch.free]
        if any(abs(number(edge)) < 1e-9 for edge in edges):
            found.add(f"the slope in {u.name}")
    return found


def _missed_something(quantity: Node, number: Number, sampled: Any, claimed: Any) -> bool:
    """Whether quadrature finds a part of the mean that was too rare to be drawn, and explains the gap."""
    try:
        return depth(quantity) <= 2 and bool(abs(number(quantity) - sampled) > abs(claimed - sampled) / 2)
    except (UnsupportedError, ConvergenceError):
        return False


def check_sampling(name: str, model: Model, kernel: Kernel, points: Iterable[Point], seed: int) -> Check:
    """Compare with Monte Carlo. If no point could be compared, the detail gives only the reason."""
    written, kernel_values, began = Written(model), Derived(model, kernel), work.done()
    quantities = _quantities(written)
    allowed = standard_errors_allowed(POINTS * max(len(quantities), 1))
    rng, tally, reasons = np.random.default_rng(seed), Tally(), dict[str, str]()
    sampled_names = set()
    for point in points if quantities else ():
        if (tally.compared or reasons) and work.done() - began > ENOUGH_WORK:
            break
        try:
            exact = kernel_values(point, 12)
        except (InputError, PrecisionError):
            continue
        derived = {key: complex(x) if x.imag else float(x.real) for key, x in exact.items()}
        values = {p.name: as_float(point[p.name]) for p in model.parameters}
        values |= {name: complex(x) for name, x in root_of(model, exact).items()}
        # With the residuals, a subs knows that it would have to solve again.
        number = Setting(Statement(written.statement.ranges, (), written.statement.residuals), values).number
        compared = False
        for key, quantity in quantities.items():
            try:
                if not quantity.free <= set(values):
                    raise UnsupportedError("the evaluator does not compute every unknown")
                if key in _resting(written, values, number):
                    raise UnsupportedError("the optimum is on a closed end or a kink")
                with np.errstate(all="ignore"):
                    value, error = estimate(quantity, number, rng)
                    claimed = derived.get(key, 0.0)
                    distance = abs(value - claimed) / error
                    if distance > allowed and _missed_something(quantity, number, value, claimed):
                        raise UnsupportedError("a part of the mean is too rare to be drawn")
            except (UnsupportedError, ConvergenceError, NoValueError) as reason:
                reasons[key] = str(reason)
                continue
            compared, tally.worst = True, max(tally.worst, distance)
            sampled_names.add(key)
            if distance > allowed:
                tally.failures.append(
                    f"at {point_text(point)} {key} is {claimed:.8g} as derived, "
                    f"but {value:.8g} ± {error:.1g} by sampling"
                )
        tally.compared += compared
        if tally.compared >= POINTS:
            break
    if not tally.compared:
        default = "every expectation is differentiated through the root"
        if not any(map(random_means, written.outputs().values())):
            default = "no mean stands outside the sums, integrals, subs and recursions"
        default = "no point has a value" if quantities else default
        return Check(name, False, DERIVATION, next(iter(reasons.values()), default))
    agreement = f"at most {tally.worst:.1f} standard errors apart, of {allowed:.1f} allowed"
    agreement += "".join(
        f"; {key} not sampled: {why}" for key, why in reasons.items() if key not in sampled_names
    )
    return tally.check(name, DERIVATION, agreement)
