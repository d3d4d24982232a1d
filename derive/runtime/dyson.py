"""The limit that a linear pencil stands for, on the physical branch of its block equation."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeAlias

import numpy as np

from resolvent.derive.runtime.arrays import Value, _point_count
from resolvent.derive.runtime.blocks import _INACCURATE, _NO_CONVERGENCE, _NO_LIMIT, _OK, _UNDEFINED
from resolvent.derive.runtime.descent import _descend, _is_stable, _NoValueError
from resolvent.derive.runtime.linear import _log_determinant
from resolvent.derive.runtime.pairs import _PAIR_LOG2, _PAIR_PI, _nearest
from resolvent.derive.runtime.paths import _Path
from resolvent.derive.runtime.pencils import (
    _balance,
    _components,
    _Dyson,
    _magnitudes,
    _modulus,
    _Pencil,
    _rescaled,
    _restricted,
    _Space,
    _State,
)

# The estimate of the rounding error is a worst case, some ten times the usual one.
_BLOCK_TOLERANCE = 2e-12
# The precision that pairs are counted on for, while the Jacobian stays in float64.
_SHARP_BITS = 64


# For each component, roughly G, or None if 0 is inside its spectrum.
_Starts: TypeAlias = dict[tuple[int, ...], Value | None]


class _Layout(NamedTuple):
    """A pencil in which each coefficient is an index into a list of numbers."""

    # (size, blocks, atoms), with an atom as (weight, order, [(row, column, value), ...]).
    spaces: list[tuple[int, list[int], list[tuple[int, int, list[tuple[int, int, int]]]]]]
    entries: list[tuple[int, int, int, int, int]]
    # (diagonal, blocks, shift), where the matrix inverted is symmetric plus i*shift, if that is not None.
    inversions: list[tuple[list[int], list[int], int | None]]
    # (coefficient, row, column), or None for the log-determinant of the first inversion.
    trace: list[tuple[int, int, int]] | None


class _Branches:
    """The physical solutions of the parts of one pencil, each found once."""

    def __init__(self, pencil: _Pencil, found: _Starts | None = None) -> None:
        self.pencil, self.offset = pencil, len(_magnitudes(pencil))
        self._found = {} if found is None else found

    def _bounded(self, group: tuple[int, ...]) -> Value | None:
        """Roughly G on a component, or None if 0 is inside its spectrum."""
        if group not in self._found:
            part = _restricted(self.pencil, group)
            g: Value = np.zeros((self.offset,) * 2, complex)
            if part.entries:
                left, right = _balance(part, [group])
                bounded, _, doubled = _descend(_rescaled(part, left, right))
                at = np.array(group)
                g[np.ix_(at, at)] = doubled[np.ix_(at + len(left), at)] * np.outer(right[at], left[at])
                g = g if bounded else None
            self._found[group] = g
        return self._found[group]

    def come_down(self, diagonal: list[int], blocks: list[int], shift: float) -> None:
        """For a symmetric matrix plus i*shift near the real axis, come down from far above it instead."""
        part = _restricted(self.pencil, blocks)
        left, right = _balance(part, _components(part))
        height = np.copysign((1 / (left * right))[diagonal].max(), shift)
        if abs(shift) > abs(height) / 1000:
            return
        spaces = []
        for size, members, atoms in part.spaces:
            lift = 1j * height * np.isin(members, diagonal)
            spaces.append(_Space(size, members, [(w, k, c + np.diag(lift.repeat(k))) for w, k, c in atoms]))
        dyson, state, left, right = _Branches(part._replace(spaces=spaces)).solved(blocks)
        unit = 1j * height * np.isin(range(dyson.count), diagonal) * left * right
        # The equation without the lift, so that a small shift is not lost beside it.
        dyson = _Dyson(_rescaled(_restricted(part, list(dyson.sizes)), left, right))
        # No singularity is nearer than the real axis, so each step stays well within the disc of convergence.
        steps = (np.log(abs(shift)) - np.log(2 * abs(height))) / np.log(0.6)
        for share in [*0.6 ** np.arange(1, steps + 1), 0]:
            state = dyson.root(state.g[dyson.read], unit * share, 40, 12)
        for group in _components(part):
            at = np.ix_(group, group)
            self._found[group] = g = np.zeros((self.offset,) * 2, complex)
            g[at] = (state.g * np.outer(right, left))[at]

    def are_bounded(self, blocks: Sequence[int]) -> bool:
        groups = _components(_restricted(self.pencil, blocks))
        found = [self._bounded(group) for group in groups]
        return all(g is not None for g in found)

    def solved(self, blocks: Sequence[int]) -> tuple[_Dyson, _State, Value, Value]:
        """At epsilon = 0, where every component is bounded: the equation, its solution, and its balance."""
        groups = _components(_restricted(self.pencil, blocks))
        part = _restricted(self.pencil, [b for group in groups for b in group])
        left, right = _balance(part, groups)
        dyson = _Dyson(_rescaled(part, left, right))
        start: Value = sum(g for g in map(self._bounded, groups) if g is not None)
        x = start[dyson.read] / (right[dyson.read[0]] * left[dyson.read[1]])
        # Between components the equations are linear in turn, and each step settles a further span.
        state = dyson.root(x, 0, dyson.bits - 8, 30 + len(groups))
        return dyson, state, left, right

    def trace(self, terms: list[tuple[Value, int, int]]) -> tuple[Value, float]:
        """The value, and its error in roundoffs."""
        blocks = [b for space in self.pencil.spaces for b in space.blocks]
        damping, offset = 0.0, 0
        if self.are_bounded(blocks):
            dyson, state, left, right = self.solved(blocks)
        else:
            left, right = _balance(self.pencil, [blocks])
            _, dyson, g = _descend(_rescaled(self.pencil, left, right))
            offset = self.offset
            # The solutions at epsilon = 0 form a family. Damping picks one; the trace must not care which.
            damping = 2.0 ** -min(dyson.bits * 0.45, 40)
            state = dyson.root(g[dyson.read], 0, dyson.bits - 5, 30, damping)
        factors = dyson.cast(np.array([c * right[i] * left[j] for c, i, j in terms], complex))
        factors = factors * np.array([dyson.sizes[i] for _, i, _ in terms])
        at = np.array([i + offset for _, i, _ in terms], int), np.array([j for _, _, j in terms], int)
        scale, jacobian = state.scale, dyson.jacobian(state)
        gradient = (_nearest(factors) @ dyson.slopes(state, *at)) * scale

        def inherited(damping: float) -> float:
            adjoint = np.linalg.solve(jacobian.T + damping * np.eye(len(scale)), gradient)
            return float(_modulus(adjoint) @ (state.noise[dyson.read] / scale))

        direct, error = float(_modulus(factors) @ state.noise[at]), inherited(damping)
        if damping and error > 8 * inherited(32 * damping) + direct:
            raise _NoValueError(_NO_LIMIT)  # inside the spectrum, this trace does not settle
        return (factors * state.sharp[0][at]).sum(), direct + error

    def log_modulus(self, blocks: Sequence[int]) -> tuple[Value, float]:
        """The limit of log|det| on these blocks, and its error in roundoffs."""
        if not blocks:
            return 0, 0
        if not self.are_bounded(blocks):
            raise _NoValueError(_NO_LIMIT)  # inside a spectrum the determinant has no known phase
        dyson, state, left, right = self.solved(blocks)
        logs, quadratic = dyson.potential(state)
        log2 = _PAIR_LOG2 if dyson.bits > 53 else np.log(2)
        balance = [log2 * np.rint(np.log2(left[b] * right[b])) * size for b, size in dyson.sizes.items()]
        parts = zip(dyson.shares(), state.matrices, state.inverses, strict=True)
        error = sum(_modulus(w) * (_modulus(m) * _modulus(r).T).sum() for w, m, r in parts)
        error += sum(map(_modulus, [logs, quadratic, *balance]))
        return logs + np.real(quadratic) - sum(balance), float(error)

    def phase(self, diagonal: list[int], blocks: list[int], direction: complex) -> Value:
        """Im logdet P, by continuity along P + t*direction from infinity."""
        dyson, first, left, right = self.solved(blocks)
        unit = np.zeros(dyson.count, complex)
        unit[diagonal] = direction * (left * right)[diagonal]
        state, turned = first, np.zeros(len(first.matrices))
        step = 0.1 / max(float((_modulus(first.noise.diagonal()) * np.abs(unit)).max()), 1e-100)
        # The level is -t, and each step starts from the last root.
        path = _Path(first.g[dyson.read][:, None], 0, -np.inf, most_steps=3000, first=step, retreat=1 / 3)
        for _, [level], _ in path:
            try:
                moved = dyson.root(state.g[dyson.read], -level * unit, 30, 8)
                pairs = zip(state.inverses, moved.matrices, strict=True)
                factors = [np.linalg.eigvals(r @ m) for r, m in pairs]
                change = max(np.abs(f - 1).max() for f in factors)
            except np.linalg.LinAlgError:
                change = np.inf
            if not change < 0.5:
                if path.stride < -1e-9 * path.level:
                    break
                continue
            state, turned = moved, turned + [np.angle(f).sum() for f in factors]
            path.accept(state.g[dyson.read], min(2, 0.4 / max(change, 0.1)))
            if direction == 1 and not _is_stable(dyson, state):
                break
            if np.abs(state.g.diagonal()[diagonal] * unit[diagonal] * level + 1).max() < 1e-3:
                return self._wound(dyson, first, turned, diagonal, direction)
        raise _NoValueError(_NO_LIMIT)  # there may be eigenvalues on the cut of the logarithm

    def _wound(
        self, dyson: _Dyson, first: _State, turned: Value, diagonal: list[int], direction: complex
    ) -> Value:
        """The phase to full accuracy, given roughly how far each atom's determinant turns on the way out.

        At infinity it is direction**rows times that of the same atom of L without P's own blocks.
        """
        rest = [b for b in dyson.sizes if b not in diagonal]
        phase, inner = np.imag(dyson.potential(first)[1]), {}
        if rest:
            equation, state, _, _ = self.solved(rest)
            phase -= np.imag(equation.potential(state)[1])
            keys = [(b, k) for _, b, atoms in equation.pencil.spaces for k in range(len(atoms))]
            inner = {(min(b), k): m for (b, k), m in zip(keys, state.sharp[2], strict=True)}
        pi = _PAIR_PI if dyson.bits > 53 else np.pi
        atoms = [(b, k, atom[1]) for _, b, parts in dyson.pencil.spaces for k, atom in enumerate(parts)]
        for (blocks, k, order), matrix, share, turn in zip(
            atoms, first.sharp[2], dyson.shares(), turned, strict=True
        ):
            angle = np.imag(_log_determinant(matrix))
            if others := [b for b in blocks if b in rest]:
                angle -= np.imag(_log_determinant(inner[min(others), k]))
            rough = np.angle(direction) * order * (len(blocks) - len(others)) - turn
            turns = (rough - float(_nearest(angle))) / (2 * np.pi)
            if abs(turns - round(turns)) > 0.1:
                raise _NoValueError(_NO_CONVERGENCE)
            phase += (angle + 2 * round(turns) * pi) * share
        return phase


def _pencil_at(layout: _Layout, values: Value, bits: int) -> _Pencil:
    spaces = []
    for size, blocks, atoms in layout.spaces:
        parts = []
        for weight, order, cells in atoms:
            constant = np.zeros((order * len(blocks),) * 2, values.dtype)
            for i, j, value in cells:
                constant[i, j] = values[value]
            if values[weight] != 0:
                parts.append((values[weight], order, constant))
        spaces.append(_Space(values[size], blocks, parts))
    entries = [(i, j, values[c], name, form) for i, j, c, name, form in layout.entries if values[c] != 0]
    return _Pencil(spaces, entries, bits)


def _pencil_limit(layout: _Layout, values: Value, bits: int, found: _Starts | None) -> tuple[Value, float]:
    """The limit at one point, and an estimate of its error in roundoffs. Raises _NoValueError."""
    if not np.isfinite(_modulus(values)).all():
        raise _NoValueError(_UNDEFINED)
    branches = _Branches(_pencil_at(layout, values, bits), found)
    shifts = [None if shift is None else complex(values[shift]).real for _, _, shift in layout.inversions]
    for k in sorted(range(len(shifts)), key=lambda k: len(layout.inversions[k][1])):
        try:
            if height := shifts[k]:
                with suppress(np.linalg.LinAlgError, _NoValueError):
                    branches.come_down(*layout.inversions[k][:2], height)
            if not branches.are_bounded(layout.inversions[k][1]) and shifts[k] is not None:
                raise _NoValueError(_NO_LIMIT)  # 0 is inside the spectrum
        except _NoValueError as error:
            if shifts[k]:  # Off the real axis the inverse exists.
                raise _NoValueError(_INACCURATE) from error
            raise
    try:
        if layout.trace is not None:
            return branches.trace([(values[c], i, j) for c, i, j in layout.trace])
        diagonal, blocks, _ = layout.inversions[0]
        whole, error_whole = branches.log_modulus(blocks)
        inner, error_inner = branches.log_modulus([b for b in blocks if b not in diagonal])
        direction = 1 if shifts[0] is None else -1j if shifts[0] < 0 else 1j
        return whole - inner + 1j * branches.phase(diagonal, blocks, direction), error_whole + error_inner
    except np.linalg.LinAlgError as error:
        raise _NoValueError(_NO_CONVERGENCE) from error


def _float_limit(
    layout: _Layout, values: Value, bits: int = 53, found: _Starts | None = None
) -> tuple[complex, float, int]:
    """The limit or NaN, its estimated error, and a status."""
    try:
        value, error = _pencil_limit(layout, values, bits, found)
    except _NoValueError as refusal:
        return np.nan, np.nan, refusal.args[0]
    return complex(_nearest(value)), error * 2.0**-bits, _OK


def _sharper_limit(layout: _Layout, values: Value) -> tuple[complex, float, int]:
    """In pairs. The coefficients still bear the rounding of float64, whose effect is measured."""
    found: _Starts = {}
    value, error, status = _float_limit(layout, values, _SHARP_BITS, found)
    rounded = values != values.astype(np.complex64)
    if status == _OK and rounded.any():
        # The nudges are 8 times too large, so that float64 can hold them.
        nudges = rounded * np.sin(1 + np.arange(len(values)) ** 2) * 2.0**-48
        error += abs(_float_limit(layout, values + values * nudges, _SHARP_BITS, found)[0] - value) / 8
    return value, error, status


def _block_limit(
    layout: _Layout, coefficients: Callable[..., list[Value]], given: list[Value], real: bool
) -> tuple[list[Value], Value]:
    """The limit at each point, NaN where there is none, and the status of each point."""
    count = _point_count(given)

    def table(arguments: list[Value]) -> Value:
        return np.array([np.broadcast_to(c, count) for c in coefficients(*arguments)], complex).T

    def is_accurate(k: int, value: complex, error: float) -> bool:
        """Whether the error is small against the value, or its slopes in the parameters' logarithms."""
        if error <= _BLOCK_TOLERANCE * abs(value):
            return True
        for i in (i for i, array in enumerate(given) if np.ndim(array) and error < 1e-6 * abs(value) + 1e-12):
            # A slope that would excuse the error moves the value by a thousand errors over this step.
            for step in (1e3 * _BLOCK_TOLERANCE, -1e3 * _BLOCK_TOLERANCE):
                moved = table([*given[:i], given[i] * (1 + step), *given[i + 1 :]])[k]
                if not abs(_float_limit(layout, moved, _SHARP_BITS)[0] - value) > 1e3 * error:
                    break
            else:
                return True
        return False

    def vanishes(k: int) -> bool:
        """Whether it is lost in rounding at moderate parameters too, as a limit that is 0 by symmetry is."""
        moderate = [1.1 * p / np.where(p == 0, 1, np.abs(p) ** 0.99) if np.ndim(p) else p for p in given]
        value, error, _ = _float_limit(layout, table(moderate)[k], _SHARP_BITS)
        return abs(value) <= 4 * error

    limits, status = np.full(count, np.nan, complex), np.full(count, _OK)
    known: dict[bytes, int] = {}
    for k, values in enumerate(table(given)):
        if (same := known.setdefault(values.tobytes(), k)) != k:
            limits[k], status[k] = limits[same], status[same]
            continue
        value, error, status[k] = _float_limit(layout, values)
        if status[k] in (_INACCURATE, _NO_CONVERGENCE) or error > _BLOCK_TOLERANCE / 10 * abs(value):
            value, error, status[k] = _sharper_limit(layout, values)
        if real and abs(value.imag) > 1e4 * error + 1e-10 * abs(value):
            status[k] = _UNDEFINED
        elif error and abs(value) <= 4 * error and vanishes(k):
            value = 0
        elif status[k] == _OK and not is_accurate(k, value, error):
            status[k] = _INACCURATE
        limits[k] = value if status[k] == _OK else np.nan
    return [limits.real if real else limits], status
