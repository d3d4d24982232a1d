"""The real points at which a Stieltjes transform is not analytic, where only float64 can evaluate it."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from flint import arb
from numpy.polynomial import legendre

from resolvent.derive.language.errors import PrecisionError
from resolvent.evaluation.spectra.singularities import Singularity

# The significant digits of a position or a mass, and the least mass of an atom.
DIGITS, LEAST_MASS = 9, 1e-9


def _rounded(x: float, digits: int = DIGITS) -> float:
    return float(f"{x:.{digits}g}")


class FloatAxis:
    """It stands in for `RealAxis` where covariances leave the transform without a pencil."""

    def __init__(self, transform: Callable[[Any], Any]) -> None:
        self._g = transform

    def _are_inside(self, x: Any, distance: Any) -> Any:
        """Off the spectrum Im g falls with the height, and on it Im g stays."""
        low, high = self._g(x + 1j * distance * np.array([[1e-3], [1e-2]])).imag
        if np.isnan(lost := low + high).any():
            raise PrecisionError(f"the Stieltjes transform was lost beside {x[np.isnan(lost)][0]:.9g}.")
        return low > high / np.sqrt(10)

    def _masses(self, centres: Any, radii: Any) -> Any:
        """The mass within each circle, to the digits in which a smaller circle holds the same."""
        nodes, weights = legendre.leggauss(16)
        arms = np.multiply.outer([radii, radii / 8], np.exp(1j * np.pi * (nodes + 1) / 2))
        wide, narrow = -(self._g(centres[:, None] + arms) * arms).real @ weights / 2
        gaps = np.abs(wide / narrow - 1)
        return np.array(
            [
                _rounded(mass, min(DIGITS, int(-np.log10(gap + 1e-16)) - 1))
                if mass > LEAST_MASS and gap < 1e-4
                else 0.0
                for mass, gap in zip(narrow, gaps, strict=True)
            ]
        )

    def _edges(self, centres: Any, reach: Any, before: Any) -> Any:
        while np.any(is_wide := (reach > 1e-11 * np.abs(centres)) & (centres != 0)):
            x, reach = centres[is_wide], np.where(is_wide, reach * 0.6, reach)
            is_short = self._are_inside(x, reach[is_wide]) == before[is_wide]
            centres[is_wide] = x + np.where(is_short, 1, -1) * reach[is_wide] * 2 / 3
        return centres

    def points(self, spots: Iterable[tuple[float, float, float]], bound: float) -> list[Singularity]:
        """The singularities in increasing order, from the centre, width and radius of each suspected spot."""
        centres, widths, radii = np.reshape(sorted(spots), (-1, 3)).T
        reach = np.minimum(radii, np.where(radii > 100 * widths, 100, 1) * widths)
        before, after = (self._are_inside(centres + side * reach, reach) for side in (-1, 1))
        masses, turns = self._masses(centres, radii), before != after
        centres[turns] = self._edges(centres[turns], reach[turns], before[turns])
        kept = np.flatnonzero((masses > 0) | turns)
        places = np.array([-bound, *map(_rounded, centres[kept]), bound])
        gaps = np.diff(places)
        # Right beside an atom a density is hidden, so the middle of each gap decides.
        inside = self._are_inside(places[1:] - gaps / 2, 1e-6 * np.where(gaps > 0, gaps, 1))
        for k, i in enumerate(kept):
            if not gaps[k] or (not masses[i] and (before[i], after[i]) != (inside[k], inside[k + 1])):
                raise PrecisionError(
                    f"the spectrum has a band or a gap near {centres[i]:.9g} that is too narrow for float64."
                )
        return [
            Singularity(arb(places[k + 1]), arb(0), float(masses[i]), bool(inside[k]), bool(inside[k + 1]))
            for k, i in enumerate(kept)
        ]
