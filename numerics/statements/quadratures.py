"""One standard integral or sum as a ball whose radius is an estimate: in float64, or at any precision."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from flint import acb, arb, ctx
from mpmath import mp

from resolvent.numerics.errors import ConvergenceError, NoValueError
from resolvent.numerics.quadrature import integrate, normal_mean, sign_changes
from resolvent.numerics.statements.arrays import GRIDS, LEVELS, Arrays, Formula, edges_of, hoisted
from resolvent.numerics.statements.functions import Ball, inexact
from resolvent.numerics.statements.integrands import depth
from resolvent.numerics.statements.nodes import Node

# The value of a node that is free of the integral's variables, or of any node at given values of names.
Evaluate = Callable[[Node, Mapping[str, Ball]], Ball]
# So many values of an integral are kept, since each output of a model asks for the same root.
KEPT = 500


def to_mp(x: Ball) -> Any:
    if type(x) is acb:
        return mp.mpc(to_mp(x.real), to_mp(x.imag))
    mantissa, exponent = inexact(x).mid().man_exp()
    return mp.ldexp(int(mantissa), int(exponent))


def from_mp(x: Any, error: Any = 0) -> Ball:
    if isinstance(x, mp.mpc):
        return acb(from_mp(x.real, error), from_mp(x.imag, error))
    sign, mantissa, exponent, _ = mp.mpf(x)._mpf_ if not isinstance(x, mp.mpf) else x._mpf_
    middle = arb((-int(mantissa) if sign else int(mantissa), int(exponent)))
    return middle + arb(0, from_mp(error)) if error else middle


def to_float(x: Ball) -> float | complex:
    return complex(x) if type(x) is acb else float(inexact(x))


class Integral:
    """An integral with its constant parts set apart, to be taken at many values of those."""

    def __init__(self, node: Node) -> None:
        self.t = node.data[0][0]
        self.node, self.constants = hoisted(node, frozenset())
        self.depth = depth(self.node)
        self.arrays = Arrays(self.depth)
        self._known: dict[tuple[Any, ...], Ball] = {}

    @cached_property
    def formula(self) -> Formula:
        return self.arrays.formula(self.node)

    def _levels(self, level: int) -> Iterator[tuple[int, float]]:
        """The rules to try in turn, each with the change from the one before that is small enough."""
        if self.depth <= 1:
            yield from ((k, 1e-13) for k in range(1, LEVELS))
            return
        if self.depth == 2 and level < 2:
            yield from ((k, 1e-12 if level else 1e-8) for k in range(2 * level - 3, 0))
        yield min(1 + level, LEVELS - 1), 0

    def in_float64(self, constants: Mapping[str, Any], level: int, budget: float) -> Ball:
        """`arrays.work` then says how many times the integrand was evaluated."""
        arrays, values, others = self.arrays, {}, {}
        for k, (name, x) in enumerate(constants.items()):
            values[name] = others[name] = x if isinstance(x, bool) else np.asarray(to_float(x))
            if not isinstance(x, bool) and (radius := float(inexact(x).rad())) > 1e-16 * abs(to_float(x)):
                others[name] = values[name] + (-1) ** k * radius
        arrays.work, arrays.budget, arrays.far = 0, budget, set()
        key = (level * (self.depth > 1), *(complex(x) for x in (*values.values(), *others.values())))
        if key in self._known:
            return self._known[key]
        with np.errstate(all="ignore"):
            for fine, tolerance in self._levels(level):
                arrays.level, arrays.jitter = fine, 0.0
                value, mass = self.formula(values), arrays.mass
                arrays.level, arrays.jitter = fine - 1, 2e-16
                coarse = self.formula(others)
                if abs(value - coarse) <= tolerance * mass:
                    break
            # Gauss rules that agree so well gain many digits from one order to the next.
            is_ahead = fine < 0 and all(values[name] is others[name] for name in values)
            error = (0.1 if is_ahead else 4) * abs(value - coarse) + 2e-15 * mass + 1e-280
        if not np.isfinite(error) or (not mass and any(_is_extreme(x) for x in constants.values())):
            raise ConvergenceError("the integrand is beyond float64")
        radius = arb(0, float(error))
        found = acb(complex(value)) + acb(radius, radius) if value.imag else float(value.real) + radius
        if len(self._known) > KEPT:
            self._known.clear()
        return self._known.setdefault(key, found)

    def precisely(self, constants: Mapping[str, Ball], evaluate: Evaluate, bits: int) -> Ball:
        """The value at any precision of an integral that has no other inside it."""
        (integrand,), kind, rounding = self.node.parts, self.node.data[1], []

        def at(node: Node, t: Any) -> Ball:
            return inexact(evaluate(node, {**constants, self.t: from_mp(t)}))

        def f(t: Any) -> Any:
            value = at(integrand, t)
            weight = (-(from_mp(t) ** 2) / 2).exp() if kind == "normal" else 1
            rounding.append((value.rad() * weight).upper())
            return to_mp(value)

        def edge(node: Node, t: Any) -> Any:
            try:
                return to_mp(at(node, t))
            except (NoValueError, ConvergenceError):
                return mp.zero

        grid = [-150, *GRIDS["normal"], 150] if kind == "normal" else GRIDS["unit"]
        with mp.workprec(bits), ctx.workprec(max(ctx.prec, 3 * bits + 128)):
            cuts = [t for e in edges_of(integrand, self.t) for t in sign_changes(lambda t: edge(e, t), grid)]  # noqa: B023
            try:
                found = normal_mean(f, cuts) if kind == "normal" else integrate(f, [0, *cuts, 1])
            except NoValueError:
                raise ConvergenceError("the integrand has no value at a node") from None
            # A node that falls on a jump has a wide ball and next to no weight.
            usual = sorted(rounding)[9 * len(rounding) // 10]
            return from_mp(found.value, 4 * found.error + 40 * to_mp(usual))


def _is_extreme(x: Ball) -> bool:
    return not isinstance(x, bool) and x != 0 and not 1e-30 < abs(inexact(x)) < 1e30


prepared = lru_cache(maxsize=512)(Integral)
