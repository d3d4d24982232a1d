"""Gradient descent on least squares, for a given design D with n rows and covariance S = DᵀD/n.

The loss is |Dw - y|²/(2n), with y = Dw* + ε. The excess risk is half the squared error in the norm of the
test covariance. Propositions 1 and 2 are those of Kuzborskij, Szepesvári, Rivasplata, Rannen-Triki and
Pascanu.
"""

from functools import cache

import sympy as sp

from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.language.errors import ResolventError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.matrices import Identity, Size, tr
from resolvent.derive.language.matrix_kinds import Arbitrary
from resolvent.derive.language.operators import Total
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.models.proofs import proved

step, s, n = sp.symbols("step s n", positive=True)
noise_var = sp.Symbol("noise_var", nonnegative=True)
# The starting error and the gradient's noise, along an eigenvector of S with the eigenvalue s.
start, kick, z = sp.symbols("start kick z", real=True)
T = sp.Symbol("T", integer=True, nonnegative=True)


def _moved(error: sp.Expr) -> sp.Expr:
    return error - step * (s * error - kick)


@cache
def mode_error() -> sp.Expr:
    """The error along one eigenvector after T steps: its distance from the fixed point shrinks each time."""
    e = sp.Dummy()
    (fixed,) = sp.solveset(_moved(e) - e, e)
    closed = fixed + _moved(e).diff(e) ** T * (start - fixed)
    if sp.expand(closed.subs(T, 0) - start) != 0 or sp.simplify(_moved(closed) - closed.subs(T, T + 1)) != 0:
        raise ResolventError("The induction for the iterate of gradient descent failed.")
    return closed


@cache
def mode_risk() -> tuple[sp.Expr, sp.Expr]:
    """The squared bias and the variance of that error. The kick has the variance noise_var·s/n."""
    error = mode_error().xreplace({kick: sp.sqrt(noise_var * s / n) * z})
    mean = reduce_expectations(Expectation(sp.expand(error), z))
    return mean**2, sp.factor(error.diff(z)) ** 2


def steps() -> tuple[Step, ...]:
    rows, d, one = Size("n"), Size("d"), sp.S.One
    design, noise = Arbitrary("D", rows, d), Arbitrary("eps", rows, one)
    w, w0, best, v = (Arbitrary(name, d, one) for name in ("w", "w0", "w_star", "v"))
    power, total, test = (Arbitrary(name, d, d) for name in ("P", "G", "Sigma"))
    y, h = design @ best + noise, sp.Symbol("h", real=True)
    covariance, pull, eye = design.T @ design / rows, design.T @ y / rows, Identity(d)
    residual, shrink = design @ (w + h * v) - y, eye - step * covariance
    iterate = power @ w0 + step * (total @ pull)

    def square(x: sp.Basic, norm: sp.Basic) -> sp.Expr:
        return tr(x.T @ norm @ x)

    a, b = (Arbitrary(name, d, one) for name in ("a", "b"))
    bias, variance = mode_risk()
    return (
        proved(
            "The gradient of the loss is S·w - Dᵀy/n, with S = DᵀD/n.",
            Total(tr(residual.T @ residual) / (2 * rows), h),
            tr(v.T @ (covariance @ (w + h * v) - pull)),
        ),
        proved(
            "Proposition 2, by induction on T. Let w_T = P·w0 + step·G·Dᵀy/n, where P is the T-th power of "
            "I - step·S and G the sum of the lower powers. That is so at T = 0, with P = I and G = 0, and "
            "one more step gives the same form for T + 1.",
            iterate - step * (covariance @ iterate - pull),
            (shrink @ power) @ w0 + step * ((eye + shrink @ total) @ pull),
        ),
        proved(
            "Proposition 1. Split the error w_T - w* into a = A(w0) - A(w*) and b = A(w*) - w*. Leaving out "
            "the square of a - b, and bounding the last term by the norm of Sigma - S, gives the inequality.",
            square(a + b, test) / 2,
            square(a, covariance)
            + square(b, covariance)
            - square(a - b, covariance) / 2
            + square(a + b, test - covariance) / 2,
        ),
        Step(
            "Along an eigenvector of S with the eigenvalue s > 0, a step takes the error e to "
            "e - step·(s·e - kick), where the kick is that component of Dᵀε/n. Both the start and the step "
            "of the induction are checked for this solution. Where s = 0 the error stays as it starts.",
            (equal("e_T", mode_error()),),
        ),
        Step(
            "The kicks are uncorrelated, with mean 0 and variance noise_var·s/n. So the expected excess risk "
            "of a given design is half the squared norm of the mean errors, plus half the sum of these "
            "variances, each times uᵀ·Sigma·u for its eigenvector u.",
            (equal("mean_error_squared", bias), equal("error_variance", variance)),
        ),
    )
