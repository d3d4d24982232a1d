"""The built-in two-layer and log-determinant models against references and simulated matrices."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np
import sympy as sp
from flint import ctx
from mpmath import mp

from resolvent.checks.accuracy import Reference, module_outputs
from resolvent.checks.check import Check
from resolvent.checks.limits import asked_point, exact_point, judge, refusal
from resolvent.checks.run import Checked, Progress
from resolvent.checks.statement import Written
from resolvent.derive.language.model import Model, Point
from resolvent.derive.language.written import Tree
from resolvent.numerics import two_layer_reference as references
from resolvent.numerics import two_layer_simulation as matrices
from resolvent.numerics.monte_carlo import ROUNDING, simulate_limit
from resolvent.numerics.panels import zeros
from resolvent.numerics.quadrature import sign_changes
from resolvent.numerics.statements.arrays import GRIDS, Arrays, edges_of
from resolvent.numerics.statements.evaluation import Evaluation, Statement
from resolvent.numerics.statements.integrands import switches
from resolvent.numerics.statements.nodes import Node
from resolvent.numerics.statements.quadratures import from_mp, to_mp

# No two ratios are equal or reciprocal and no scale is 1, so that a slip in any of them shows.
NETWORK = {"beta1": 1.5, "gamma0": 2, "noise_var": 0.15, "alpha": 1.7, "alpha2": 0.6, "sigma_x": 1.3}
PENCIL = {"t": 0.3 + 0.5j, "s1": 0.2, "s2": 0.4, "xi": 0.35, "nu": 0.15, "beta1": 1.25, "gamma0": 2}
# Repeats at each d. The sizes are multiples of 8, and the simulated ratios multiples of 1/8.
BOUND_REPEATS = {"B1": {24: 200, 48: 400, 96: 200}, "B2": {24: 1200, 48: 2400, 96: 900}}
PENCIL_REPEATS = {16: 800, 32: 1400, 64: 600}


def _reference(function: Callable[..., Mapping[str, Any]]) -> Reference:
    return lambda point: function(
        **{name: value._to_mpmath(mp.prec, allow_ints=False) for name, value in point.items()}
    )


def _simulable_ratios(at: Mapping[str, Any]) -> dict[str, float]:
    """The nearest ratios that give small matrices of whole sizes."""
    beta1, psi = (round(8 * np.clip(ratio, 0.25, 2)) / 8 for ratio in (at["beta1"], 1 / at["gamma0"]))
    return {"beta1": beta1, "gamma0": 1 / psi}


def _applied(activation: sp.Lambda) -> Node:
    """The activation at the name x."""
    return Written(Model("activation", functions={"f": activation})).node(
        Tree("apply", "f", (Tree("name", "x"),))
    )


def _vectorised(activation: sp.Lambda) -> Callable[[Any], Any]:
    formula = Arrays().formula(_applied(activation))

    def f(x: Any) -> Any:
        # As a decorator, errstate could not be sent to another process.
        with np.errstate(all="ignore"):
            return np.broadcast_to(formula({"x": x}) + 0.0, x.shape)

    return f


def _jumps(activation: sp.Lambda) -> bool:
    body, f = _applied(activation), _vectorised(activation)
    with np.errstate(all="ignore"):
        formulas = [Arrays().formula(switch) for switch in switches(body, steep=False)]
        found = [zeros(lambda x: g({"x": x}), GRIDS["normal"] + 0.01, ()) for g in formulas]  # noqa: B023
    kinks = np.concatenate([[], *found])
    # Across a jump the change stays as the step shrinks.
    wide, narrow = (np.abs(f(kinks + h) - f(kinks - h)) for h in (1e-6, 1e-12))
    return bool(np.any((narrow > wide / 2) & (narrow > 1e-14 * np.abs(f(kinks)))))


def _moments(activation: sp.Lambda) -> Reference:
    body, evaluation = _applied(activation), Evaluation(Statement(), 0, math.inf)

    def function(node: Node) -> Callable[[Any], Any]:
        def value(x: Any) -> Any:
            with ctx.workprec(mp.prec + 64):
                return to_mp(evaluation(node, {"x": from_mp(x)}))

        return value

    def moments(**parameters: Any) -> Mapping[str, Any]:
        grid = [-150, *GRIDS["normal"], 150]
        kinks = [kink for edge in edges_of(body, "x") for kink in sign_changes(function(edge), grid)]
        values = references.moments(function(body), kinks, **parameters)
        # Quadrature sees the slope between the jumps, and not the square of the delta at each.
        return {**values, "eta1": mp.inf} if _jumps(activation) else values

    return _reference(moments)


def _simulate_bounds(
    activation: sp.Lambda,
    modules: Sequence[ModuleType],
    pinned: Sequence[Point],
    seed: int,
    progress: Progress,
) -> Iterator[Check]:
    asked, at = asked_point(NETWORK, pinned)
    at |= _simulable_ratios(at)
    # A wide input saturates the activation or makes the features heavy-tailed.
    v = at["sigma_x"] / np.sqrt(at["alpha"])
    if not 0.25 <= v <= 2:
        at["sigma_x"] = float(np.clip(v, 0.25, 2) * np.sqrt(at["alpha"]))
    scales = exact_point({name: at[name] for name in ("sigma_x", "alpha")})
    status, moments = module_outputs(modules[0], ("xi", "nu"), scales)
    if status != "ok":
        yield refusal("two-layer: finite matrices", scales, status)
        return
    # At low noise the corrections in 1/d grow without bound near M = d and M = N. At high
    # noise small matrices never learn the activation's mean.
    signal = (moments["xi"] + moments["nu"]) / at["alpha2"]
    if signal:
        low, high = (float(f"{signal * k:.1g}") for k in (0.05, 3))
        at["noise_var"] = min(max(at["noise_var"], low), high)
    rest = {name: value for name, value in at.items() if name not in scales}
    status, claimed = module_outputs(modules[1], ("B1", "B2"), exact_point(moments | rest))
    network = matrices.Network(_vectorised(activation), **at)
    for output, equation, sample in (("B1", 16, network.first_bound), ("B2", 40, network.second_bound)):
        if output == "B1" and _jumps(activation):
            continue  # The Fisher matrix of (16) is infinite, so there is nothing to simulate.
        progress(name := f"two-layer: {output} against the finite matrices of ({equation})")
        if status != "ok":
            yield refusal(name, at, status)
            continue
        repeats = BOUND_REPEATS[output]
        limit = simulate_limit(sample, repeats, seed)
        # (16) uses tabulated slopes, and is pure rounding for an even activation.
        known_bias = 1e-4 * np.abs(limit.value) if output == "B1" else network.unlearned_mean(repeats)
        limit = replace(limit, margin=limit.margin + known_bias + ROUNDING * signal)
        yield judge(name, {output: claimed[output]}, limit, repeats, asked, at)


def two_layer_checks(
    found: Checked, pinned: Sequence[Point], seed: int, progress: Progress
) -> Iterator[Check]:
    """Part 0 is the activation's moments, and part 1 the bounds."""
    assert found.model.upstream is not None
    activation = found.model.upstream.functions["activation"]
    progress(name := "two-layer: moments against quadrature")
    yield found.against(name, _moments(activation), found.points[0][:2])
    name = "two-layer: B1 against quadrature of (7), B2 against differences of g, bayes against its overlap"
    progress(name)
    yield found.against(name, _reference(references.bounds), found.points[1][:12], part=1)
    yield from _simulate_bounds(activation, found.modules, pinned, seed, progress)


def log_determinant_checks(
    found: Checked, pinned: Sequence[Point], seed: int, progress: Progress
) -> Iterator[Check]:
    progress(name := "log-determinant: against (44), (45) and differences of g")
    reference = _reference(references.log_determinant)
    yield found.against(name, reference, found.points[0][:4])

    progress(name := "log-determinant: against the finite matrices of G_d")
    asked, at = asked_point(PENCIL, pinned)
    at |= _simulable_ratios(at)
    # Closer to the axis than a fraction of the spectrum's width, single eigenvalues show.
    width = abs(at["s2"]) + np.sqrt(at["xi"] + at["nu"])
    at["t"] = complex(at["t"].real, max(at["t"].imag, float(f"{width / 3:.1g}")))
    status, claimed = module_outputs(found.modules[0], ("g", "m1", "m2", "dg_ds1", "dg_ds2"), exact_point(at))
    if status != "ok":
        yield refusal(name, at, status)
        return

    def sample(d: int, rng: np.random.Generator) -> list[complex]:
        values = matrices.log_determinant(d, rng, **at)
        return [values[output] for output in claimed]

    # Larger matrices cost more and fluctuate less.
    share = min(1, 2 / (at["beta1"] + 1 / at["gamma0"])) ** 2
    repeats = {d: round(share * count) for d, count in PENCIL_REPEATS.items()}
    yield judge(name, claimed, simulate_limit(sample, repeats, seed), repeats, asked, at)
