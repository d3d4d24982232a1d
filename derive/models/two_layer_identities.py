"""The exact matrix steps behind the two-layer bounds, numbered as in Seroussi and Zeitouni, Section 5.1."""

from collections.abc import Callable

import sympy as sp

from resolvent.derive.language.domains import POSITIVE
from resolvent.derive.language.matrices import Identity, Size, inv, logdet, stack, tr
from resolvent.derive.language.matrix_kinds import Arbitrary
from resolvent.derive.language.operators import Total
from resolvent.derive.language.steps import Step
from resolvent.derive.models.log_determinant import nu, s1, s2, t, xi
from resolvent.derive.models.proofs import proved


def steps(bound: Callable[..., sp.Expr], noise_var: sp.Symbol, u: sp.Symbol) -> tuple[Step, ...]:
    """`bound` gives B2 from the two slopes of the log-determinant."""
    n, d, samples, weights = map(Size, ("N", "d", "M", "p"))
    alpha = POSITIVE.symbol("alpha")
    a, b, j = Arbitrary("A", n, n), Arbitrary("B", n, n), Arbitrary("J", weights, samples)
    ridge = alpha * noise_var
    small = inv(Identity(samples) + xi / noise_var * (j.T @ j))
    w, features, one = Arbitrary("W", n, d), Arbitrary("X1", n, samples), Identity(n)
    q, gram = alpha / d * (w @ w.T), features @ features.T / d
    block = stack([[s1 * one + s2 * q, features / sp.sqrt(d)], [features.T / sp.sqrt(d), None]])
    g = logdet(block - t * Identity(n + samples)) / d
    schur = inv((s1 - t) * one + s2 * q + gram / t)
    slopes = {s1: tr(schur) / d, s2: tr(schur @ q) / d}
    # The term in s2 is dropped whole, since a matrix expression would keep it as 0·W Wᵀ.
    at_zero = {schur: inv((s1 - t) * one + gram / t).xreplace({s1: sp.S.Zero, t: sp.I * u})}
    on_axis = [slope.xreplace(at_zero) for slope in slopes.values()]
    return (
        proved(
            "The resolvent identity, (25) in Seroussi and Zeitouni.",
            inv(a) - inv(b),
            inv(a) @ (b - a) @ inv(b),
        ),
        proved(
            "Woodbury's formula (30), where J has p = N·d rows.",
            inv(alpha * xi * (j @ j.T) + ridge * Identity(weights)),
            Identity(weights) / ridge - alpha * xi / ridge**2 * (j @ small @ j.T),
        ),
        *(
            proved(
                f"The slope in {s.name} of G_d = logdet(A(s) - t)/d, by a Schur complement.",
                Total(g, s),
                slope,
            )
            for s, slope in slopes.items()
        ),
        proved(
            "(43) writes the trace (40), with the covariance (41) less its term in a, as a sum of these "
            "slopes at t = i·u and s = 0.",
            noise_var * tr(inv(gram + u**2 * one) @ (xi * q + nu * one)) / d,
            bound(*on_axis),
        ),
    )
