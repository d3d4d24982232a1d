"""What an expert would write for the sweeps of `systems.py`: Newton's method at all points, on a fixed rule.

Each step `h` is the coarsest that keeps 13 digits on the benchmark's range. Half of it gives the reference.
"""

import numpy as np
from scipy.special import expit, ndtr


def _rule(h, half=False):
    z = h * np.arange(0 if half else -int(8.3 / h), int(8.3 / h) + 1)
    weights = np.exp(-z * z / 2) * np.where(half & (z > 0), 2, 1)
    return z, weights / weights.sum()


def _newton(step, x):
    for _ in range(50):
        change = step(x)
        x = x - change
        if np.abs(change / x).max() < 1e-8:
            return x
    raise ArithmeticError("no convergence")


def _variance(weight_var, bias_var, h):
    z, weights = _rule(h, half=True)

    def step(q):
        t = np.tanh(np.sqrt(q)[:, None] * z)
        slope = (t * (1 - t * t)) @ (weights * z) / np.sqrt(q)
        return (q - weight_var * (t * t @ weights) - bias_var) / (1 - weight_var * slope)

    return _newton(step, weight_var + bias_var)


def variance_map(weight_var, bias_var, h=0.07):
    return _variance(weight_var, bias_var, h)


def correlation_map(sw2, sb2, h=0.2):
    q = _variance(sw2, sb2, h / 2)
    (z, outer), (w, inner) = _rule(h, half=True), _rule(h)

    def solved(q, sw2, sb2):
        first = np.tanh(np.sqrt(q)[:, None] * z)

        def step(c):
            along, across = (np.sqrt(q) * x for x in (c, np.sqrt(1 - c * c)))
            second = np.tanh((along[:, None] * z)[..., None] + (across[:, None] * w)[:, None])
            slope = (1 - first**2) * (1 - second**2 @ inner) @ outer
            return (c * q - sw2 * (first * (second @ inner) @ outer) - sb2) / (q - q * sw2 * slope)

        return _newton(step, np.full(len(q), 0.3))

    blocks = np.array_split(np.arange(len(q)), len(q) // 16 + 1)
    return np.concatenate([solved(q[k], sw2[k], sb2[k]) for k in blocks])


def lasso(delta, eps, s2, lambda_, h=None):
    """In tau and the threshold theta, with the Jacobian by hand."""

    def parts(tau, theta):
        mse = active = mse_tau = mse_theta = active_tau = active_theta = 0
        for x, weight in ((0, 1 - eps), (1, eps)):
            a, b = (theta - x) / tau, (theta + x) / tau
            tails, (pa, pb) = ndtr(-a) + ndtr(-b), np.exp(-np.square([a, b]) / 2) / np.sqrt(2 * np.pi)
            risk = x + (tau**2 + theta**2 - x) * tails - tau * ((theta + x) * pa + (theta - x) * pb)
            mse, active = mse + weight * risk, active + weight * tails
            mse_tau = mse_tau + 2 * weight * (tau * tails - x * (pa - pb))
            mse_theta = mse_theta + 2 * weight * (theta * tails - tau * (pa + pb))
            active_tau = active_tau + weight * (a * pa + b * pb) / tau
            active_theta = active_theta - weight * (pa + pb) / tau
        return mse, active, mse_tau, mse_theta, active_tau, active_theta

    def step(x):
        (tau, theta), (mse, active, mse_tau, mse_theta, active_tau, active_theta) = x, parts(*x)
        f, g = tau**2 - s2 - mse / delta, theta * (1 - active / delta) - lambda_
        a, b = 2 * tau - mse_tau / delta, -mse_theta / delta
        c, d = -theta * active_tau / delta, 1 - (active + theta * active_theta) / delta
        return np.array([d * f - b * g, a * g - c * f]) / (a * d - b * c)

    tau = np.sqrt(s2 + eps / delta)
    return parts(*_newton(step, np.array([tau, lambda_ + tau])))[0]


def logistic_regression(kappa, gamma, h=0.14):
    """The normals are rotated so that the prox depends on one. The Jacobian is by differences."""
    z, weights = _rule(h)

    def solved(kappa, gamma):
        def residuals(alpha, sigma, lam):
            scale = np.hypot(alpha * gamma, np.sqrt(kappa) * sigma)
            along, across, t = -alpha * gamma / scale, np.sqrt(kappa) * sigma / scale, lam[:, None]
            x = scale[:, None] * z
            p = x - t * expit(x)
            for _ in range(6):
                s = expit(p)
                p = p - (p + t * s - x) / (1 + t * s * (1 - s))
            s, u = expit(p), along[:, None] * z
            label = 1 / (
                1 + np.exp(-gamma[:, None] * u)[..., None] * np.exp(-(gamma * across)[:, None] * z)[:, None]
            )
            mass = label @ weights
            moment = u * mass + across[:, None] * (label @ (weights * z))
            return np.array(
                [
                    2 * lam**2 * (mass * s * s @ weights) - (kappa * sigma) ** 2,
                    moment * s @ weights,
                    2 * (mass / (1 + t * s * (1 - s)) @ weights) - (1 - kappa),
                ]
            )

        def step(x):
            here = residuals(*x)
            columns = [(residuals(*(x + 1e-7 * unit[:, None])) - here) / 1e-7 for unit in np.eye(3)]
            return np.linalg.solve(np.transpose(columns, (2, 1, 0)), here.T[..., None])[..., 0].T

        return _newton(step, np.array([1 + kappa, 2 + gamma / 2 + 3 * kappa, kappa * (5 + 2 * gamma)]))[0]

    blocks = np.array_split(np.arange(len(kappa)), len(kappa) // 16 + 1)
    return np.concatenate([solved(kappa[k], gamma[k]) for k in blocks])
