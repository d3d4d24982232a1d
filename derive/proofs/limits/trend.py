"""A limit estimated from the values along a path. This is evidence, not proof, and never shows divergence."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

import sympy as sp
from flint import acb, arb, ctx

from resolvent.derive.backends.balls.panels import blurred
from resolvent.derive.backends.balls.values import Values
from resolvent.derive.kernel.pasting import paste
from resolvent.derive.kernel.stages import Assignment, formulas, moving_stages
from resolvent.derive.language import records
from resolvent.derive.language.definedness import is_explicit
from resolvent.derive.language.errors import WorkLimitError
from resolvent.derive.language.printing import text
from resolvent.derive.language.substitution import settle
from resolvent.derive.language.time_limit import work_limit
from resolvent.derive.proofs.limits.formulas import limit_at_infinity
from resolvent.derive.proofs.limits.paths import Path, Sample

# The work of expanding one part of a formula, and how many parts are looked at.
PART_WORK, PARTS = 0.2, 40
_X = sp.Dummy("x", positive=True)


def _settling(samples: Sequence[Sample]) -> acb | None:
    """A ball for the limit, if the values have stopped moving or converge at least like a steady power.

    Each sample is twice as deep as the last, so under a power law each step gains twice as many digits.
    """
    if len(samples) < 3:
        return None
    with ctx.workprec(4096):
        values = [sample.value for sample in samples[-4:]]
        steps = [b - a for a, b in pairwise(values)]
        gains = [(a.abs_upper() / b.abs_upper()).log() for a, b in pairwise(steps)]
        is_steady = len(gains) == 2 and gains[0] > 0 and gains[1] > 1.6 * gains[0] and gains[1] > 7
        if not (is_steady or steps[-1].contains(0)):
            return None
        is_real = all(value.imag.contains(0) for value in values)
        return acb(blurred(values[-1].real if is_real else values[-1], steps[-1]))


def _inlined(path: Path) -> sp.Tuple | None:
    """The formulas of the last kernel, with its output last and its assignments written out."""
    kernel, known = path.kernels[-1], dict[sp.Symbol, sp.Expr]()
    moving = {x for stage in moving_stages(kernel, path.symbol) for x in stage.symbols}
    for stage in kernel.stages:
        if isinstance(stage, Assignment) and not paste(stage, known, {}) and stage.symbol in moving:
            return None
    return sp.Tuple(*formulas(kernel)).xreplace(known)


def _closed_parts(whole: sp.Basic, symbols: set[sp.Symbol]) -> Iterator[sp.Expr]:
    for node in sp.preorder_traversal(whole):
        if node.is_Add or node.is_Mul:
            yield node.func(*(part for part in node.args if is_explicit(part, symbols)))
        parts = [*records.switches(node), *[node] * isinstance(node, sp.Pow | sp.Function)]
        yield from (part for part in parts if is_explicit(part, symbols))


def _lagging(path: Path, whole: sp.Tuple, last: Sample) -> sp.Expr | None:
    """A part in closed form that is still far from its own limit, so that the values are on a plateau."""
    x, parameters = path.symbol, path.kernels[-1].parameters
    at = {p.symbol: path.point[p.name] for p in parameters if p.symbol != x and p.name in path.point}
    at[x] = path.direction.at(1 / _X).xreplace(at)
    parts = dict.fromkeys(part for part in _closed_parts(whole, set(at)) if part.has(x) and part != x)
    for part in sorted(parts, key=sp.count_ops)[:PARTS]:
        end = None
        with suppress(WorkLimitError), work_limit(PART_WORK):
            end = limit_at_infinity(settle(part, at), _X, 1)
        if end is not None:
            here, there = last.values.enclose([part, sp.sign(end) if end.is_infinite else end])
            is_far = (here * there).real < 2 if end.is_infinite else abs(here - there) > (1 + abs(there)) / 10
            if is_far:
                return part
    return None


def _waves(whole: sp.Tuple) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """Each call that can oscillate, with its wave: itself, or the sine whose zeros are the poles of a Γ."""
    yield from ((wave, wave) for wave in whole.atoms(*records.PERIODIC))
    for call in whole.atoms(*records.having(lambda r: r.has_poles and not r.is_periodic)):
        spelled = records.BY_CLASS[call.func].elementary
        parts = sp.Tuple(spelled(*call.args) if spelled else call).atoms(*records.RECURRENT)
        poles = sp.Tuple(*(g for part in parts for g in records.BY_CLASS[part.func].poles(*part.args)))
        yield from ((call, wave) for wave in poles.atoms(*records.PERIODIC) if not call.has(wave))


def _over_all_phases(path: Path, whole: sp.Tuple, samples: Sequence[Sample]) -> acb:
    """The last value, with each unsettled sine or cosine over its whole range: samples can miss a spike."""
    last, phases = samples[-1].values, {}
    for call, wave in (pair for pair in _waves(whole) if pair[1].free_symbols <= set(last.balls)):
        # On the integers, an argument can settle up to whole turns.
        seen = [sample.values.enclose([wave] if path.is_integer else wave.args)[0] for sample in samples[-3:]]
        if not all(abs(a - b) < 1e-3 for a, b in pairwise(seen[-2 - path.is_integer :])):
            phases[call] = sp.Dummy(real=True)
    if not phases:
        return samples[-1].value
    output = whole[-1].xreplace(phases)
    if any(e.residual.has(*records.PERIODIC) for s in path.kernels[-1].systems for e in s.equations):
        return acb("nan")
    ranges = {y: acb(arb(0, 1) if isinstance(w, records.BOUNDED) else arb("nan")) for w, y in phases.items()}
    return Values(last.balls | ranges).enclose([output])[0]


def estimated_limit(path: Path, samples: Sequence[Sample]) -> acb | None:
    """A ball for the limit, or None if the values do not settle or may mislead. `path.cause` says how."""
    if (ball := _settling(samples)) is None:
        return None
    whole, last = _inlined(path), samples[-1]
    if whole is None:
        path.cause = "Its chain of definitions is too long to write out, and could hide a wave or a plateau."
        return None
    with ctx.workprec(max(128, last.value.bits())):
        if (part := _lagging(path, whole, last)) is not None:
            path.cause = f"The values settle before {text(part)} is near its own limit."
            return None
        swing = (_over_all_phases(path, whole, samples) - last.value).abs_upper()
        if not swing < 1e-6 * (1 + abs(last.value)):
            path.cause = "No expansion was found, and a wave in it may keep it from settling."
            return None
    with ctx.workprec(4096):
        return ball + arb(0, swing)
