"""Atoms, edges and density of a measure, from its Stieltjes transform g(z) = ∫ dμ(t)/(t - z) above the axis.

g continues analytically across the axis except at atoms, edges and cusps. The axis is cut into cells until a
polynomial fits g on each, which closes in on those points. A narrow band looks like a pole from afar, so it
is found even if no sample falls in it. That survey is in float64, and each point that it finds is then
settled in higher precision.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, legendre
from numpy.typing import NDArray

from resolvent.derive.language.errors import InputError, PrecisionError
from resolvent.evaluation.spectra.float_axis import FloatAxis
from resolvent.evaluation.spectra.singularities import RealAxis

Array = NDArray[Any]
# NaN where it cannot be computed.
Transform = Callable[[Array], Array]

NODES, PARTS, FIT = 16, 8, 1e-8
MAX_CELLS = 4000
# The least cell, against its distance from 0 and against the root mean square of the spectrum.
FINEST, FINEST_AT_ZERO = 1e-12, 1e-18
# The spectrum is sought within this many root mean squares of 0, which by Chebyshev misses 1e-10 of it.
REACH = 1e5
# Heights above the axis, against the length of the piece of it that is being looked at.
LOW = 1e-10
# The decimals to which the density is integrated.
MASS_DIGITS = 6


class Atom(NamedTuple):
    position: float
    mass: float


@dataclass(frozen=True, eq=False)
class Measure:
    # (position, mass) in increasing order.
    atoms: tuple[Atom, ...]
    # (left, right) for each interval on which there is a density.
    edges: tuple[tuple[float, float], ...]
    # The atoms' masses plus the integral of the density, to six decimals. Nothing is normalised.
    mass: float


class _Spot(NamedTuple):
    """A stretch in which g is not analytic, and a radius within which there is no other."""

    centre: float
    width: float
    radius: float


def _scale(g: Transform) -> float:
    """About the root mean square, from 1 - y·Im g(iy) = ∫ t²/(t² + y²) dμ."""
    heights = 4.0 ** np.arange(-30, 50)
    beyond = np.abs(1 - heights * g(1j * heights).imag) < REACH**-2
    if not beyond.any():
        raise PrecisionError(
            "the Stieltjes transform does not decay like -1/z, so the spectrum was not found."
        )
    return float(heights[beyond][0] / REACH)


def _cells(g: Transform, scale: float) -> tuple[Array, Array]:
    """Rows (left, right) in increasing order: the cells on which g is smooth, and the others."""
    nodes = chebyshev.chebpts1(NODES)
    last_coefficients = np.linalg.inv(chebyshev.chebvander(nodes, NODES - 1))[-2:].T
    # Lopsided, so that no cut falls on a round number.
    parents, smooth, rough = REACH * scale * np.array([[-1.0137, 1.0291]]), [], []
    while len(parents):
        if len(parents) * PARTS > MAX_CELLS:
            if np.diff(parents).sum() > 1e-3 * scale:
                raise PrecisionError(
                    "the Stieltjes transform is too noisy near the real axis to find the spectrum."
                )
            rough.append(parents)
            break
        cuts = np.linspace(parents[:, 0], parents[:, 1], PARTS + 1, axis=1)
        cells = np.stack([cuts[:, :-1].ravel(), cuts[:, 1:].ravel()], axis=1)
        middle, width = cells.mean(axis=1), cells[:, 1] - cells[:, 0]
        values = g(middle[:, None] + width[:, None] * (nodes / 2 + 1e-3j))
        # The nodes of a small cell are rounded.
        tolerance = FIT + 4e-15 * np.abs(middle) / width
        fits = np.abs(values @ last_coefficients).max(axis=1) <= tolerance * np.abs(values).max(axis=1)
        # Where no part of a small cell fits, the cause is rounding, which cutting does not cure.
        noisy = np.repeat(~fits.reshape(-1, PARTS).any(axis=1), PARTS) & (width < 1e-7 * scale)
        noisy |= np.isnan(values).any(axis=1) & (width < 1e-3 * scale)
        final = noisy | (width < FINEST * np.abs(middle) + FINEST_AT_ZERO * scale)
        smooth.append(cells[fits])
        rough.append(cells[~fits & final])
        parents = cells[~fits & ~final]
    return np.sort(np.concatenate(smooth), axis=0), np.sort(np.concatenate(rough), axis=0)


def _spots(rough: Array) -> list[_Spot]:
    runs: list[list[float]] = []
    for left, right in rough:
        if runs and left - runs[-1][1] <= 20 * max(right - left, runs[-1][1] - runs[-1][0]):
            runs[-1][1] = right
        else:
            runs.append([left, right])
    centres = np.array([0.0 if left <= 0 <= right else (left + right) / 2 for left, right in runs])
    gaps = np.diff([-np.inf, *centres, np.inf])
    room = np.minimum(gaps[:-1], gaps[1:]) / 3
    return [
        _Spot(float(centre), float(right - left), float(min(1e4 * (right - left), most)))
        for centre, (left, right), most in zip(centres, runs, room, strict=True)
    ]


def _soft_edges(g: Transform, smooth: Array, spots: list[_Spot]) -> list[_Spot]:
    """Where Im g starts or stops falling with the height. g is so mild there that the cells may all fit."""
    x, width = smooth.mean(axis=1), smooth[:, 1] - smooth[:, 0]
    low, high = g(x + 1j * LOW * width * [[1], [10]])
    known = ~np.isnan(low + high)
    x, inside = x[known], ((low.imag > high.imag / np.sqrt(10)) & (low.imag > 1e-13 * np.abs(low)))[known]
    if not inside.size or inside[0] or inside[-1]:
        raise InputError(
            "the spectrum is unbounded, as when a singular matrix is inverted. Add a regulariser."
        )
    turns = np.flatnonzero(np.diff(inside))
    return [
        _Spot((left + right) / 2, right - left, 4 * (right - left))
        for left, right in zip(x[turns].tolist(), x[turns + 1].tolist(), strict=True)
        if not any(left - spot.width <= spot.centre <= right + spot.width for spot in spots)
    ]


def _continuous_mass(
    g: Transform, bands: Array, smooth: Array, spots: list[_Spot], atoms: list[Atom]
) -> float:
    """The integral of the density over the bands, going round each spot on a half circle."""
    nodes, weights = legendre.leggauss(NODES)
    spots = [
        s for s in spots if ((bands[:, 0] - s.radius < s.centre) & (s.centre < bands[:, 1] + s.radius)).any()
    ]
    rims = [spot.centre + side * spot.radius for spot in spots for side in (-1, 1)]
    cuts = np.unique([*smooth.ravel(), *bands.ravel(), *rims])
    middle, half = (cuts[1:] + cuts[:-1]) / 2, np.diff(cuts) / 2
    kept = np.searchsorted(bands.ravel(), middle) % 2 == 1
    mass: Any = 0.0
    for spot in spots:
        kept &= np.abs(middle - spot.centre) > spot.radius
        arm = spot.radius * np.exp(1j * np.pi * (nodes + 1) / 2)
        mass -= (g(spot.centre + arm) * arm).real @ weights / 2
        mass -= sum(atom.mass for atom in atoms if abs(atom.position - spot.centre) < spot.radius)
    values = g(middle[kept, None] + half[kept, None] * (nodes + 1j * LOW)).imag
    return float(mass + half[kept] @ values @ weights / np.pi)


@np.errstate(all="ignore")
def invert(g: Transform, axis: RealAxis | FloatAxis) -> Measure:
    """`axis` holds the same transform, in any precision if it can."""
    scale = _scale(g)
    smooth, rough = _cells(g, scale)
    spots = _spots(rough)
    points = axis.points([*spots, *_soft_edges(g, smooth, spots)], REACH * scale)
    atoms = [Atom(float(point.position), point.mass) for point in points if point.mass]
    edges = [float(point.position) for point in points if point.before != point.after]
    bands = np.reshape(edges, (-1, 2))
    mass = sum(atom.mass for atom in atoms) + _continuous_mass(g, bands, smooth, spots, atoms)
    return Measure(tuple(atoms), tuple(map(tuple, bands.tolist())), round(mass, MASS_DIGITS))


def is_accurate(g: Transform, axis: RealAxis, measure: Measure) -> bool:
    """Whether g in float64 is accurate across the bands. Its slope counts, since z itself is rounded."""
    for left, right in measure.edges:
        z = left + (right - left) * (np.array([0.05, 0.95]) + 0.01j)
        tolerance = 1e-12 + 1e-14 * np.abs(z) / (right - left)
        if not (np.abs(g(z) / [*map(axis.value, z.tolist())] - 1) < tolerance).all():
            return False
    return True


def density(g: Transform, measure: Measure, x: Array) -> Array:
    """The density at each x, without the atoms. It is 0 at the edges themselves."""
    result = np.where(np.isnan(x), np.nan, 0.0)
    for left, right in measure.edges:
        inside = (left < x) & (x < right)
        z = x[inside] + 1e-14j * np.minimum(x[inside] - left, right - x[inside])
        result[inside] = (g(z) - sum(a.mass / (a.position - z) for a in measure.atoms)).imag / np.pi
    return result
