"""The Kernel's limits against finite matrices, drawn as the statement describes them."""

import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import sympy as sp

from resolvent.checks.accuracy import Tally, kernel_values, point_text
from resolvent.checks.check import STATEMENT, Check
from resolvent.checks.route import root_of, showing_root
from resolvent.checks.statement import Written, holds_matrices
from resolvent.derive.kernel.stages import Kernel
from resolvent.derive.language.errors import InputError, PrecisionError
from resolvent.derive.language.model import Model, Point
from resolvent.derive.language.points import admits, sample_points
from resolvent.numerics.errors import ConvergenceError, NoValueError, UnsupportedError
from resolvent.numerics.statements.nodes import Node
from resolvent.numerics.statements.simulation import Simulated, Simulation

PINNED_POINTS, OWN_POINTS = 3, 2
# Points that are simulated, and that are looked at, before giving up.
MAX_RUNS, MAX_CANDIDATES = 4, 24
# A margin above this share of the value is too weak to stop at.
SHARP = 0.1
# A disagreement counts only if it is seen again with this much more work, on larger matrices.
SECOND_LOOK = 4.0
# Beyond these magnitudes, what decides the limit is too rare or too fine for small matrices.
MODERATE = (1e-4, 1e4)

# None is 1, where a wrong power or ratio would not show.
_SMALL = [sp.Rational(text) for text in ("1/2", "2/3", "3/2", "2", "3/4", "1/3", "3", "2/5", "5/2")]
_RATIOS = [sp.Rational(text) for text in ("1/2", "2", "1/3", "3", "2/3", "3/2", "1/4")]


def moderate_points(model: Model, fixed: Point, seed: int) -> Iterator[Point]:
    """Points of simple fractions, which make the sizes whole; other values where the domain has none."""
    rng = random.Random(seed)
    ratios = sp.Tuple(*model.sizes.values()).free_symbols
    for attempt, point in enumerate(
        sample_points(model.parameters, 4 * MAX_CANDIDATES, seed, fixed, decades=1)
    ):
        for parameter in model.parameters:
            if parameter.name in fixed or parameter.domain.kind == "integer":
                continue
            # Later points reach further, to get out of a spectrum.
            reach = (1, 1, 4, 1, sp.S(1) / 8, 10)[attempt % 6]
            pool = _RATIOS if parameter.symbol in ratios else [x * reach for x in _SMALL]
            for _ in range(20):
                value = rng.choice(pool) * rng.choice((1, -1))
                value += sp.I * rng.choice(_SMALL[:4]) if parameter.domain.is_complex else 0
                if value not in point.values() and admits(
                    model.parameters, moved := {**point, parameter.name: value}
                ):
                    point = moved
                    break
        yield point


def moderately(
    written: Written, formulas: Sequence[Node], point: Point, root: Mapping[str, Any]
) -> Simulation:
    if any(x and not MODERATE[0] <= abs(x) <= MODERATE[1] for x in point.values()):
        raise UnsupportedError("the point is too extreme for small matrices")
    return written.simulation(formulas, point, root)


def five_digits(value: Any) -> str:
    return f"{value if value.imag else value.real:.5g}"


class _Comparison:
    def __init__(self, model: Model, kernel: Kernel, seed: int) -> None:
        self.model, self.kernel, self.seed = model, showing_root(model, kernel), seed
        self.written = written = Written(model)
        self.tally, self.runs, self.sharp = Tally(), 0, 0
        self.evidence: list[str] = []
        self.regimes: set[sp.Symbol | None] = set()
        self.left_out: dict[str, str] = {}
        self.quantities = {}
        for name, value in (written.equations() | written.outputs()).items():
            if not holds_matrices(value, model):
                continue
            if setters := written.moved_setters(value):
                self.left_out[name] = f"it is a derivative in {min(setters)}, which sets a size"
            else:
                self.quantities[name] = value
        self.unseen = set(self.quantities)

    def regime(self, point: Point) -> sp.Symbol | None:
        """The least size, which sets the rank under a pseudoinverse."""
        values = {p.symbol: point[p.name] for p in self.model.parameters if p.name in point}
        shares = {size: share.xreplace(values) for size, share in self.model.sizes.items()}
        return min((size for size in shares if shares[size].is_number), key=shares.__getitem__, default=None)

    def at(self, point: Point, effort: float) -> None:
        try:
            self._compare(point, effort)
        except InputError:
            self.tally.refused += 1
        except (UnsupportedError, NoValueError, PrecisionError, ConvergenceError) as reason:
            self.tally.skipped.append(f"at {point_text(point)}: {reason}")

    def _compare(self, point: Point, effort: float) -> None:
        exact = kernel_values(self.kernel, point, 8)
        names = list(self.quantities)
        claimed = np.array([complex(exact.get(name, 0)) for name in names])

        simulation = moderately(
            self.written, list(self.quantities.values()), point, root_of(self.model, exact)
        )

        def simulated(seed: int, effort: float) -> tuple[Simulated, Any, Any]:
            limit = simulation.limits(seed, effort)
            judged = np.isfinite(limit.margin) & np.isfinite(claimed)
            # What is exactly zero is left with rounding errors only.
            return limit, judged, judged & ~limit.admits(claimed) & (np.abs(claimed - limit.value) > 1e-12)

        limit, judged, wrong = simulated(self.seed, effort)
        self.runs += 1
        self.regimes.add(self.regime(point))
        if wrong.any():
            limit, judged, again = simulated(self.seed + 1, SECOND_LOOK)
            wrong &= again
        if not judged.any():
            raise ConvergenceError(f"matrices with {limit.sizes} are not yet near their limit")

        def stated(i: int) -> str:
            return (
                f"at {point_text(point)} {names[i]} is {five_digits(claimed[i])} as derived and "
                f"{five_digits(limit.value[i])} from {limit.sizes} (standard error "
                f"{limit.standard_error[i]:.1g}, margin {limit.margin[i]:.2g})"
            )

        self.tally.compared += 1
        self.tally.failures += map(stated, np.flatnonzero(wrong).tolist())
        self.unseen -= {names[i] for i in np.flatnonzero(judged)}
        self.sharp += bool((limit.margin <= SHARP * np.where(claimed == 0, 1, np.abs(claimed))).all())
        with np.errstate(all="ignore"):
            used = np.where(judged, np.nan_to_num(np.abs(claimed - limit.value) / limit.margin), -1)
        self.evidence.append(stated(int(used.argmax())))


def check_simulation(name: str, model: Model, kernel: Kernel, pinned: Sequence[Point], seed: int) -> Check:
    """Compare with simulations at the first pinned points, or at moderate ones if those show too little."""
    comparison = _Comparison(model, kernel, seed)
    tally, names = comparison.tally, {parameter.name for parameter in model.parameters}
    chosen = [{key: x for key, x in point.items() if key in names} for point in pinned[:PINNED_POINTS]]
    if comparison.quantities:
        for fixed in chosen:
            for point in islice(moderate_points(model, fixed, seed), MAX_CANDIDATES):
                before = comparison.runs
                comparison.at(point, min(1, 2 / len(chosen)))
                if comparison.runs > before:
                    break
        for point in islice(moderate_points(model, {}, seed), MAX_CANDIDATES):
            enough = comparison.sharp >= (1 if chosen else OWN_POINTS) or (
                comparison.runs >= 3 and not comparison.unseen
            )
            if enough or tally.failures or comparison.runs >= MAX_RUNS + len(chosen):
                break
            if point not in chosen:
                comparison.at(point, 1)
    if any("pinv" in value.heads for value in comparison.quantities.values()):
        for point in islice(moderate_points(model, {}, seed + 1), MAX_CANDIDATES):
            if not tally.failures and comparison.regime(point) not in comparison.regimes:
                comparison.at(point, 1)
    left_out = comparison.left_out | dict.fromkeys(sorted(comparison.unseen), "small matrices did not settle")
    notes = [f"{key} not simulated: {why}" for key, why in left_out.items()]
    if not comparison.quantities:
        tally.skipped += notes
    return tally.check(name, STATEMENT, "extrapolated in 1/n; " + "; ".join([*comparison.evidence, *notes]))
