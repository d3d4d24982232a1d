"""The curve of roots, in coordinates in which a step of length 1 is a large one."""

from dataclasses import dataclass, replace

import numpy as np

from resolvent.evaluation.branches.family import Family, solved
from resolvent.evaluation.branches.stability import margin
from resolvent.reading.axes import Array

# The length of the sweep in those coordinates, and the step of the differences along it.
LENGTH, DIFFERENCE = 4.0, 1e-5


@dataclass(frozen=True)
class Span:
    """The values of the parameter that are followed."""

    low: float
    high: float
    is_log: bool

    def value(self, s: Array) -> Array:
        share = s / LENGTH
        low, high = self.low, self.high
        return low * (high / low) ** share if self.is_log else low + (high - low) * share

    def place(self, p: Array) -> Array:
        low, high = self.low, self.high
        return np.array(
            LENGTH * (np.log(p / low) / np.log(high / low) if self.is_log else (p - low) / (high - low))
        )


@dataclass(frozen=True, eq=False)
class Node:
    """A root. `y` holds the coordinates of the unknowns, and last that of the parameter."""

    y: Array
    tangent: Array
    # The Jacobian in y, and the determinant of its square part.
    matrix: Array
    determinant: float
    # Those of the response, by increasing real part.
    eigenvalues: Array
    # Positive if it is stable, and NaN if that has no meaning.
    margin: float
    # Positive if it meets what is given.
    slack: float
    event: str = ""

    def turned(self) -> "Node":
        return replace(self, tangent=-self.tangent)


def between(a: Node, b: Node, share: Array | float) -> Array:
    """Points of the cubic that joins two nodes along their tangents."""
    t, chord = np.asarray(share)[..., None], b.y - a.y
    length = np.linalg.norm(chord)
    bend = (1 - t) * (length * a.tangent - chord) - t * (length * b.tangent - chord)
    return np.array(a.y + t * chord + t * (1 - t) * bend)


class Curve:
    """An unknown's coordinate is linear up to its typical size among the `seeds`, and logarithmic beyond."""

    def __init__(self, family: Family, span: Span, seeds: Array, values: Array) -> None:
        self.family, self.span = family, span
        low, high = family.compiled.low, family.compiled.high
        self.centre = np.clip(0, low, high)
        sizes = [size[size > 1e-12] for size in np.abs(seeds - self.centre).T]
        self.scale = np.minimum([np.quantile(size, 0.25) if size.size else 1 for size in sizes], high - low)
        for x in (seeds[values == p, 0] for p in np.unique(values) if len(low) == 1):
            # Two small roots at one value must not look alike.
            if len(x) > 1 and (second := np.sort(np.abs(x - self.centre))[1]) > 1e-12:
                self.scale = np.minimum(self.scale, 30 * second)
        self.low, self.high = (
            self.coordinates(low, np.array(span.low)),
            self.coordinates(high, np.array(span.high)),
        )

    def coordinates(self, x: Array, p: Array) -> Array:
        return np.concatenate([np.arcsinh((x - self.centre) / self.scale), self.span.place(p)[..., None]], -1)

    def unknowns(self, y: Array) -> Array:
        """What lies within rounding of an end, or of 0, is on it."""
        u, compiled = y[..., :-1], self.family.compiled
        x = self.centre + self.scale * np.sinh(np.where(np.abs(u) < 1e-14, 0, u))
        x = np.where(u < self.low[:-1] + 1e-14, compiled.low, x)
        return np.where(u > self.high[:-1] - 1e-14, compiled.high, x)

    def parameter(self, y: Array) -> Array:
        return self.span.value(y[..., -1])

    def corrected(self, guess: Array, normal: Array, tolerance: float = 1e-6) -> Node | None:
        """The root in the plane through the guess, with its tangent on the side of the normal."""
        y, last = np.clip(guess, self.low, self.high), np.inf
        for _ in range(12):
            s = np.clip(y[-1] + np.array([0, -DIFFERENCE, DIFFERENCE]), 0, LENGTH)
            x, p = np.tile(self.unknowns(y), (3, 1)), self.span.value(s)
            f, slopes, response, pressure = self.family.sample(x, p)
            matrix = np.column_stack(
                [slopes[0] * self.scale * np.cosh(y[:-1]), (f[2] - f[1]) / (s[2] - s[1])]
            )
            if not (np.isfinite(matrix).all() and np.isfinite(response[0]).all()):
                return None
            right = np.zeros((len(y), 2))
            right[:-1, 0], right[-1] = f[0], (normal @ (y - guess), 1)
            step, tangent = solved(np.vstack([matrix, normal]), right).T
            size, y = float(np.linalg.norm(step)), np.clip(y - step, self.low, self.high)
            # Where the branch is nearly upright, a small error could turn its tangent over.
            if size < 1e-14 + tolerance * min(1, 100 * tangent[-1] ** 2) or last / 2 < size < 1e-8:
                break
            if not size < min(1, 0.9 * last):
                return None
            last = size
        else:
            return None
        subject, inward = self.family.compiled.subject, self.family.inward(x[0])
        if inward.any() and np.abs(f[0]).max() > 1e-6:  # A pole on an end makes the step small too.
            return None
        return Node(
            y,
            tangent / np.linalg.norm(tangent),
            matrix,
            float(np.linalg.det(slopes[0])),
            np.sort(np.linalg.eigvals(response[0])),
            margin(response[0], subject.cost is not None, inward) if subject.has_stability else np.nan,
            float(self.family.slack(x[:1], p[:1], pressure[:1])[0]),
        )

    def polished(self, y: Array) -> Array:
        """The unknowns at each row of y, after Newton's method at that value of the parameter."""
        y, active = np.clip(y, self.low, self.high), np.arange(len(y))
        for _ in range(12):
            if not active.size:
                break
            f, slopes, *_ = self.family.sample(self.unknowns(y[active]), self.parameter(y[active]))
            step = solved(slopes, f[..., None])[..., 0] / (self.scale * np.cosh(y[active, :-1]))
            size = np.abs(step).max(axis=1)
            # A long step comes from a point where branches meet, and there the guess is better.
            y[active[size < 0.02], :-1] -= step[size < 0.02]
            y, active = np.clip(y, self.low, self.high), active[(size > 1e-9) & (size < 0.02)]
        return self.unknowns(y)
