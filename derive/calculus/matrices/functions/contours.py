"""A function of a symmetric matrix A as integrals of its resolvent, by Cauchy's formula.

Clockwise round the spectrum, f(A) = ∮ f(z)·(A - z)⁻¹ dz/(2πi). A path may also start on the axis, at a kink
or a branch point of f, and then takes what lies beyond that place.
"""

from contextlib import suppress
from typing import NamedTuple

import sympy as sp

from resolvent.derive.calculus.matrices import products
from resolvent.derive.calculus.matrices.functions import analytic
from resolvent.derive.calculus.matrices.functions.analytic import Region
from resolvent.derive.calculus.matrices.functions.bounds import Bounds, vanishes_without_noise
from resolvent.derive.calculus.matrices.functions.context import Context
from resolvent.derive.calculus.matrices.functions.scalars import at_eigenvalue, grown, is_continuous, unit
from resolvent.derive.calculus.matrices.positivity import has_nonnegative_spectrum
from resolvent.derive.calculus.matrices.products import X
from resolvent.derive.calculus.matrices.scaling import LOG_SCALE
from resolvent.derive.calculus.matrices.words import is_real
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.laws import Law, Loop, Pinched, Uniform
from resolvent.derive.language.printing import text

# The place along a path.
U = sp.Dummy("u", real=True)
# The widest angle of a path, seen from about 0. Within it exp(-t·z) and (1 - step·z)^k decay.
_ANGLE = sp.Rational(3, 4)
_MARGIN = sp.Rational(17, 16)
# The highest order of a pole at 0.
_MAX_POLE = 4


class Path(NamedTuple):
    """The function of the matrix, by a path z(U) from left to right above the axis, and its mirror image."""

    matrix: m.Matrix
    function: sp.Expr
    z: sp.Expr
    # Unless the law is Uniform, z goes on into its mirror image, and is back at its start at U = 2.
    law: Law


# A scalar times a product, of which at most one factor is a path.
Term = tuple[sp.Expr, tuple[m.Matrix | Path, ...]]


def _arc(centre: sp.Expr, left: sp.Expr, right: sp.Expr) -> sp.Expr:
    """An ellipse in log(z - centre), so that every scale of the spectrum gets a share of the path."""
    length = sp.log((right - centre) / (left - centre))
    return centre + (left - centre) * sp.exp(
        length * sp.sin(sp.pi * U / 2) ** 2 + sp.I * _ANGLE * sp.sin(sp.pi * U)
    )


class Spectrum:
    """What is known of the spectrum of one tidy random matrix. `matrix` is that one, scaled to order one."""

    def __init__(self, base: m.Matrix, bounds: Bounds, context: Context) -> None:
        self._context, self._dropped = context, set[sp.Basic]()
        words, order = context.in_words(m.LogDeterminant(base), self._dropped)
        if not is_real(words):
            raise InputError(f"{text(base)} is not known to be real, as a matrix under a function must be.")
        self.scale = _scale(base, order)
        self.matrix: m.Matrix = base / self.scale
        self.is_semidefinite = has_nonnegative_spectrum(base)
        self._has_atoms = not vanishes_without_noise(words)
        top = _MARGIN * bounds.norm(words) / context.proportion(self.scale)
        self._top = context.held(
            "b", top, f"The norms of its factors bound the spectrum of {text(self.matrix)}."
        )
        self._has_outlier = True
        with suppress(InputError):  # It refuses the mean of an entrywise function.
            context.in_words(m.Trace(base), set())
            self._has_outlier = False

    def terms(self, node: m.Spectral, beside_features: bool) -> list[Term]:
        """The terms whose sum is the function of the base."""
        written = unfold(products.value_at(node.function, self.scale * X), primitives=True)
        formula, order = grown(written, node, self._context.bare_leading)
        moves = self._dropped or any(x.has(m.Size) for x in written.atoms(sp.Add))
        if formula.has(LOG_SCALE) or (moves and not is_continuous(formula)):
            raise InputError(
                f"in {text(node)}, terms of lower order in the size may matter. Scale the matrix to order 1."
            )
        if self._has_outlier and not _is_bounded(formula * X ** int(beside_features)):
            raise InputError(
                f"the mean of an entrywise function gives {text(self.matrix)} one large eigenvalue, on which "
                f"{text(node)} is not known to be small. Centre the activation."
            )
        scalar = unit(node.shape[0], self._context.leading) ** order
        return [(scalar * c, word) for c, word in self._terms(formula, node)]

    def _terms(self, formula: sp.Expr, node: m.Spectral) -> list[Term]:
        found = analytic.pieces(formula)
        worst = Region.RIGHT if self.is_semidefinite else Region.PLANE
        if found is None or any(analytic.region(g) > worst for _, g in found):
            raise _not_analytic(node, self.is_semidefinite)
        terms: list[Term] = []
        for place, g in found:
            if place is None:
                terms += self._whole(g, node)
            else:
                z = self._beyond(place, g, formula, found, node)
                terms.append((sp.S.One, (Path(self.matrix, g, z, Uniform()),)))
        return terms

    def _ellipse(self, left: sp.Expr, right: sp.Expr, formula: sp.Expr) -> sp.Expr:
        """For an entire function, which may oscillate and so grow off the axis."""
        height = 4 / (16 / (right - left) + analytic.rate(formula))
        height = self._context.held("h", height, "The path stays low enough for the function not to grow.")
        return left + (right - left) * sp.sin(sp.pi * U / 2) ** 2 + sp.I * height * sp.sin(sp.pi * U)

    def _whole(self, formula: sp.Expr, node: m.Spectral) -> list[Term]:
        if not formula.has(X):
            return [(formula, ())]
        limits = (
            at_eigenvalue(formula * X**k, sp.S.Zero, self.is_semidefinite) for k in range(_MAX_POLE + 1)
        )
        poles, at_zero = next(((k, x) for k, x in enumerate(limits) if x is not sp.nan), (0, sp.nan))
        if at_zero is sp.nan:
            raise _not_analytic(node, self.is_semidefinite)
        formula, inverses = formula * X**poles, (m.Inverse(self.matrix),) * poles
        if not self.is_semidefinite:
            z = self._ellipse(-self._top, self._top, formula)
        elif analytic.region(formula) == Region.PLANE and formula.has(sp.sin, sp.cos, sp.I):
            z = self._ellipse(-self._top / 16, self._top, formula)
        elif analytic.region(formula) < Region.RIGHT:
            gap = 1 / (4 * analytic.rate(formula) + 8 / self._top)
            gap = self._context.held(
                "a", gap, "The path passes 0 so closely that the function does not grow."
            )
            z = _arc(-2 * gap, -gap, self._top)
        else:
            # The path leaves from the branch point, where the function must vanish to outweigh an atom.
            turn = sp.pi * U / 2
            z = self._top * sp.exp(-8 * sp.cos(turn) ** 2 / sp.sin(turn) ** 2 + sp.I * _ANGLE * sp.cos(turn))
            if poles and at_zero == 0:
                # With an inverse there is no atom, and it is enough that the function is integrable.
                formula, inverses = formula / X, inverses[1:]
            rest = Path(self.matrix, formula - at_zero, z, Pinched())
            return [(at_zero, inverses)] * (at_zero != 0) + [(sp.S.One, (rest, *inverses))]
        return [(sp.S.One, (Path(self.matrix, formula, z, Loop()), *inverses))]

    def _beyond(
        self,
        place: sp.Expr,
        g: sp.Expr,
        formula: sp.Expr,
        found: list[tuple[sp.Expr | None, sp.Expr]],
        node: m.Spectral,
    ) -> sp.Expr:
        """The path from a kink. It leaves the axis at a right angle, and so takes half of an atom there."""
        if self._has_atoms or not place.is_nonzero:
            halves = sp.Add(*(h * (1 if c is None else sp.Heaviside(X - c)) for c, h in found))
            if sp.simplify((halves - formula).xreplace({X: place})) != 0:
                raise InputError(
                    f"the jump of {text(node)} may fall on an atom of the spectrum, and its value there is "
                    "not the mean of its two sides."
                )
        if self.is_semidefinite and place.is_positive:
            return _arc(sp.S.Zero, place, self._context.held("b", sp.Max(self._top, 2 * place), _END))
        if analytic.region(g, allows_pole=False) > Region.PLANE:
            raise _not_analytic(node, self.is_semidefinite)
        return self._ellipse(place, self._context.held("b", sp.Max(self._top, place + self._top), _END), g)


_END = "The path ends beyond both the spectrum and the kink."


def _scale(base: m.Matrix, order: sp.Rational) -> sp.Expr:
    """A power of a size, which for a sample covariance is the number of samples."""
    inner = (factor.shape[1] for factor in m.factors(base) if m.is_random(factor))
    return next(inner).as_coeff_Mul()[1] ** order


def _is_bounded(formula: sp.Expr) -> bool:
    with suppress(NotImplementedError, ValueError, TypeError, sp.PoleError):
        limit = sp.limit(formula, X, sp.oo)
        return bool(limit.is_finite) and not limit.has(sp.Limit)
    return False


def _not_analytic(node: m.Spectral, is_semidefinite: bool) -> InputError:
    allowed = "exp, sin, cos, sinh, cosh, erf and whole powers"
    allowed += ", and logarithms and any powers of x or of a*x + b with a, b ≥ 0" * is_semidefinite
    return InputError(
        f"{text(node)} is not derived, as the matrix has no law in closed form and the function is not known "
        f"to be analytic round its spectrum. It may hold {allowed}, with steps or kinks where a line is 0."
    )
