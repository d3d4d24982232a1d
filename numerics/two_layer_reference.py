"""The two-layer bounds and the log-determinant at mpmath's working precision, by routes of their own.

Equation numbers are those of Seroussi and Zeitouni. Nothing here is in closed form: the moments and B1
are quadratures, and the derivatives of g are differences.
"""

from collections.abc import Callable, Sequence
from typing import Any

from mpmath import mp

from resolvent.numerics.errors import ConvergenceError
from resolvent.numerics.quadrature import marchenko_pastur_mean, normal_mean
from resolvent.numerics.roots import continue_from_infinity, polish


def _decades(*values: Any) -> int:
    """How many digits a sum of such terms can cancel."""
    return int(sum(abs(mp.log10(abs(value))) for value in values if value))


def _slope(f: Callable[[Any], Any], x: Any) -> Any:
    """f'(x) by a central difference. The step is below the rounding of x, so it does not smear a kink."""
    exponent = (mp.mag(x) if x else 0) - mp.prec - 10
    return mp.diff(f, x, h=mp.ldexp(1, exponent), addprec=max(5, 3 - (exponent + mp.prec) // 4))


def moments(
    activation: Callable[[Any], Any], kinks: Sequence[Any], *, sigma_x: Any, alpha: Any
) -> dict[str, Any]:
    """xi = (E z σ(vz))², eta0 = Var σ(vz), eta1 = v² E σ'(vz)² and nu = eta0 - xi, at v = sigma_x/√alpha.

    xi or nu is left out when it is lost in the rounding of eta0, as for an even or an affine σ.
    """
    wanted = +mp.eps
    # nu is of order v⁶ for an odd activation, and σ(0) may be of order 1.
    with mp.extradps(8 + 5 * _decades(min(1, sigma_x / mp.sqrt(alpha)))):
        v = sigma_x / mp.sqrt(alpha)
        breakpoints = [kink / v for kink in kinks]

        def mean(f: Callable[[Any], Any]) -> Any:
            return normal_mean(f, breakpoints).value

        offset = mean(lambda z: activation(v * z))
        slope = mean(lambda z: z * activation(v * z))
        eta0 = mean(lambda z: (activation(v * z) - offset) ** 2)
        eta1 = mean(lambda z: (v * _slope(activation, v * z)) ** 2)
        floor = mp.eps / wanted * (eta0 + abs(offset) * mp.sqrt(eta0))
        parts = {"xi": slope**2, "nu": eta0 - slope**2}
        return {"eta0": eta0, "eta1": eta1} | {name: part for name, part in parts.items() if part > floor}


def first_bound(*, xi: Any, gamma0: Any, noise_var: Any, alpha2: Any) -> Any:
    """(7), integrated over the Marchenko-Pastur law of ratio 1/gamma0."""
    if not xi:
        return mp.zero
    # The atom and the bulk cancel by up to the signal-to-noise ratio, and by the ratio of the sizes.
    with mp.extradps(3 + _decades(max(1, xi / (alpha2 * noise_var)), gamma0, gamma0)):
        psi = 1 / mp.mpf(gamma0)

        def integrand(s: Any) -> Any:
            return (1 + xi * (1 - psi) * s / (noise_var * alpha2)) / (xi * s + alpha2 * noise_var)

        return noise_var * xi * marchenko_pastur_mean(integrand, psi).value


class _Potential:
    """Ξ with its misprint corrected, and the fixed-point equations (44) and (45) as printed."""

    def __init__(self, xi: Any, nu: Any, beta1: Any, gamma0: Any) -> None:
        self.constants = xi, nu, beta1, gamma0

    def residuals(self, t: Any, s: Sequence[Any], m: Sequence[Any]) -> list[Any]:
        (xi, nu, beta1, gamma0), (s1, s2), (m1, m2) = self.constants, s, m
        shared = 1 + s2 * m1 - xi * m1 * m2
        return [
            m1 * (-t + s1 - nu * m2 + (s2 - xi * m2) / shared) - beta1,
            m2 * (-t - nu * m1 - xi * m1 / shared) - 1 / gamma0,
        ]

    def g(self, t: Any, s: Sequence[Any], near: Sequence[Any]) -> Any:
        """Ξ at the fixed point next to `near`."""
        (xi, nu, beta1, gamma0), (s1, s2) = self.constants, s
        z1, z2 = polish(lambda m: self.residuals(t, s, m), near)
        entropy = beta1 * (mp.log(z1 / beta1) + 1) + (mp.log(gamma0 * z2) + 1) / gamma0
        return mp.log(s2 * z1 + 1 - xi * z1 * z2) - nu * z1 * z2 + s1 * z1 - t * (z1 + z2) - entropy

    def slopes(self, t: Any, s1: Any, s2: Any, near: Sequence[Any]) -> tuple[Any, Any]:
        """The derivatives of g in s1 and s2, with the fixed point solved again at each step."""
        return _slope(lambda x: self.g(t, [x, s2], near), s1), _slope(lambda x: self.g(t, [s1, x], near), s2)


def _positive_root(u: Any, xi: Any, nu: Any, beta1: Any, psi: Any) -> tuple[Any, Any]:
    """(a1, a2) under (8), by bisection in chi = a1·a2.

    With h = nu·chi + xi·chi/(1 + xi·chi), the equations are u·a1 = beta1 - h and u·a2 = psi - h. While h
    is below both beta1 and psi their product falls as chi rises, so exactly one root is positive.
    """

    def h(chi: Any) -> Any:
        return nu * chi + xi * chi / (1 + xi * chi)

    def too_small(chi: Any) -> bool:
        return bool(h(chi) < min(beta1, psi) and u**2 * chi < (beta1 - h(chi)) * (psi - h(chi)))

    low = high = beta1 * psi / u**2
    while not too_small(low):
        low /= 2**32
    for _ in range(mp.prec + 16):
        middle = mp.sqrt(low * high)
        low, high = (middle, high) if too_small(middle) else (low, middle)
    return (beta1 - h(low)) / u, (psi - h(low)) / u


def second_bound(*, xi: Any, nu: Any, beta1: Any, gamma0: Any, noise_var: Any, alpha2: Any) -> Any:
    """(47), with the derivatives of g(iu, s) at s = 0 taken by differences."""
    with mp.extradps(10 + 2 * _decades(xi, nu, beta1, gamma0, noise_var, alpha2)):
        u = mp.sqrt(noise_var * alpha2 * beta1)
        root = [1j * a for a in _positive_root(u, xi, nu, beta1, 1 / gamma0)]
        dg_ds1, dg_ds2 = _Potential(xi, nu, beta1, gamma0).slopes(1j * u, mp.zero, mp.zero, root)
        return mp.re(-noise_var / u * 1j * (xi * dg_ds2 + nu * dg_ds1))


def bayes_error(*, xi: Any, nu: Any, gamma0: Any, noise_var: Any, alpha2: Any) -> Any:
    """Bisects the overlap equation of Cui, Krzakala and Zdeborová, 1/e = 1/r + 1/(gamma0·(D + e))."""
    if not xi:
        return nu / alpha2
    with mp.extradps(10 + _decades(xi, gamma0, noise_var, alpha2)):
        r, noise = xi / alpha2, noise_var + nu / alpha2
        low, high = 1 / (1 / r + 1 / (gamma0 * noise)), r
        for _ in range(mp.prec + 16):
            e = mp.sqrt(low * high)
            low, high = (e, high) if e / r + e / (gamma0 * (noise + e)) < 1 else (low, e)
        return nu / alpha2 + low


def bounds(*, xi: Any, nu: Any, beta1: Any, gamma0: Any, noise_var: Any, alpha2: Any) -> dict[str, Any]:
    first = first_bound(xi=xi, gamma0=gamma0, noise_var=noise_var, alpha2=alpha2)
    second = second_bound(xi=xi, nu=nu, beta1=beta1, gamma0=gamma0, noise_var=noise_var, alpha2=alpha2)
    bayes = bayes_error(xi=xi, nu=nu, gamma0=gamma0, noise_var=noise_var, alpha2=alpha2)
    return {"B1": first, "B2": second, "bound": max(first, second), "bayes": bayes}


def log_determinant(*, t: Any, s1: Any, s2: Any, xi: Any, nu: Any, beta1: Any, gamma0: Any) -> dict[str, Any]:
    """g, its derivatives in s, and the root of (44) and (45) in the upper half-plane."""
    potential, s = _Potential(xi, nu, beta1, gamma0), [s1, s2]
    height = 100 * (1 + abs(s1) + abs(s2) + xi + nu) * (1 + beta1) * (1 + 1 / gamma0)
    root = continue_from_infinity(lambda z, m: potential.residuals(z, s, m), 2, t, height)
    if min(m.imag for m in root) <= 0:
        raise ConvergenceError("the root left the upper half-plane")
    with mp.extradps(10 + 2 * _decades(t.imag, s1, s2, xi, nu, beta1, gamma0)):
        m1, m2 = root = polish(lambda m: potential.residuals(t, s, m), root)
        dg_ds1, dg_ds2 = potential.slopes(t, s1, s2, root)
        return {"g": potential.g(t, s, root), "m1": m1, "m2": m2, "dg_ds1": dg_ds1, "dg_ds2": dg_ds2}
