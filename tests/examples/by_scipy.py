"""The published systems solved without Resolvent, and the estimators that they describe fitted to data."""

import numpy as np
from scipy import integrate, optimize, special, stats

Z = np.linspace(-10, 10, 401)
W = np.exp(-Z * Z / 2) / np.exp(-Z * Z / 2).sum()


def root(equations, start):
    found = optimize.root(equations, start, tol=1e-13)
    assert np.abs(equations(found.x)).max() < 1e-12
    return found.x


def bisect(rising, low, high):
    for _ in range(70):
        middle = (low + high) / 2
        below = rising(middle) < 0
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return low


def normal_mean(f, cuts=()):
    points = [x for x in cuts if abs(x) < 12]
    weighted = lambda z: f(z) * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)  # noqa: E731
    return integrate.quad(weighted, -12, 12, points=points or None, epsabs=1e-14, epsrel=1e-12, limit=200)[0]


def logistic_regression(kappa, gamma):
    v, z, weights = Z[::4, None], Z[None, ::4], np.outer(W[::4], W[::4]) * 16

    def equations(unknowns):
        alpha, sigma, lam = unknowns
        x = -alpha * gamma * v + np.sqrt(kappa) * sigma * z
        s = special.expit(bisect(lambda p: p + lam * special.expit(p) - x, x - lam, x))
        tilted = 2 * special.expit(gamma * v) * weights
        return [
            np.sum(tilted * (lam * s) ** 2) - (kappa * sigma) ** 2,
            np.sum(tilted * v * s),
            np.sum(tilted / (1 + lam * s * (1 - s))) - (1 - kappa),
        ]

    return dict(zip(("alpha", "sigma", "lambda"), root(equations, [1.2, 3.3, 1]), strict=True))


def lasso(delta, eps, s2, lam):
    def moments(tau, alpha):
        def at(x):
            cuts = [(side * alpha * tau - x) / tau for side in (1, -1)]
            soft = lambda u: np.sign(u) * max(abs(u) - alpha * tau, 0)  # noqa: E731
            active = stats.norm.sf(cuts[0]) + stats.norm.cdf(cuts[1])
            return np.array([normal_mean(lambda z: (soft(x + tau * z) - x) ** 2, cuts), active])

        return eps * at(1) + (1 - eps) * at(0)

    def equations(unknowns):
        (tau, alpha), (mse, active) = unknowns, moments(*unknowns)
        return [tau**2 - s2 - mse / delta, lam - alpha * tau * (1 - active / delta)]

    return dict(zip(("mse", "active"), moments(*root(equations, [0.6, 1.7])), strict=True))


def binary_perceptron():
    def solved(alpha):
        q = 0.5
        for _ in range(2000):
            u = np.sqrt(q / (1 - q)) * Z
            qhat = alpha / (1 - q) * W @ np.exp(2 * (stats.norm.logpdf(u) - special.log_ndtr(-u)))
            q, before = W @ np.tanh(np.sqrt(qhat) * Z) ** 2, q
            if abs(q - before) < 1e-15:
                break
        fields = np.logaddexp(np.sqrt(qhat) * Z, -np.sqrt(qhat) * Z)
        return W @ (alpha * special.log_ndtr(-u) + fields) - qhat * (1 - q) / 2, q

    alpha = optimize.brentq(lambda alpha: solved(alpha)[0], 0.7, 0.9, xtol=1e-14)
    return {"alpha": alpha, "q": solved(alpha)[1]}


def hopfield_capacity():
    """With y = m/sqrt(2·alpha·r) the equations give alpha as a function of y, whose maximum is the fold."""
    load = lambda y: (special.erf(y) / y - 2 / np.sqrt(np.pi) * np.exp(-y * y)) ** 2 / 2  # noqa: E731
    return -optimize.minimize_scalar(lambda y: -load(y), bracket=(1, 1.5, 2), tol=1e-12).fun


def huber_regression(delta, k, eps):
    def equations(unknowns):
        tau, b = unknowns
        square = slope = 0
        for weight, centre, scale in ((1 - eps, 0, np.hypot(1, tau)), (eps, 10, tau)):
            cuts = [(side * k * (1 + b) - centre) / scale for side in (1, -1)]
            score = lambda z, c=centre, s=scale: b * np.clip((c + s * z) / (1 + b), -k, k)  # noqa: E731
            square += weight * normal_mean(lambda z, score=score: score(z) ** 2, cuts)
            slope += weight * b / (1 + b) * (stats.norm.cdf(cuts[0]) - stats.norm.cdf(cuts[1]))
        return [tau**2 - delta * square, delta * slope - 1]

    return dict(zip(("tau", "b"), root(equations, [0.7, 0.3]), strict=True))


def gaussian_mixture(alpha, delta, lam):
    m, q, g = 0.5, 1.0, 1.0
    for _ in range(400):
        h = m + np.sqrt(delta * q) * Z
        pull = special.expit(-bisect(lambda p, g=g, h=h: p - g * special.expit(-p) - h, h, h + g))
        shrink = lam + alpha * delta * W @ (pull * (1 - pull) / (1 + g * pull * (1 - pull)))
        m_hat, q_hat = alpha * W @ pull, alpha * delta * W @ pull**2
        m, q, g = np.add([m, q, g], [m_hat / shrink, (q_hat + m_hat**2) / shrink**2, delta / shrink]) / 2
    return {"m": m, "q": q, "error": stats.norm.cdf(-m / np.sqrt(delta * q))}


def one_step_rsb(beta):
    """From the self-consistent equations in tilted averages, and not from the potential's derivatives."""

    def parts(q0, q1, m):
        field = beta * (np.sqrt(q0) * Z[:, None] + np.sqrt(q1 - q0) * Z)
        energy = np.logaddexp(field, -field)
        mass = np.exp(m * energy) @ W
        tilted = np.exp(m * energy) * W / mass[:, None]
        overlaps = W @ (tilted * np.tanh(field)).sum(1) ** 2, W @ (tilted * np.tanh(field) ** 2).sum(1)
        return *overlaps, W @ np.log(mass) / m, W @ (tilted * energy).sum(1)

    def equations(unknowns):
        (q0, q1, m), (between, within, free, energy) = unknowns, parts(*unknowns)
        return [between - q0, within - q1, (energy - free) / m - beta**2 / 4 * (q1**2 - q0**2)]

    q0, q1, m = root(equations, [0.2, 0.6, 0.27])
    potential = beta**2 / 4 * ((1 - q1) ** 2 - m * (q1**2 - q0**2)) + parts(q0, q1, m)[2]
    return {"q0": q0, "q1": q1, "m": m, "free_energy": -potential / beta}


def phase_retrieval(alpha):
    """By Nishimori's identity, the mean square of the score is the mean of its product with the true one."""
    q = 0.01
    for _ in range(3000):
        omega, w = np.sqrt(q) * Z[::2, None], Z[::2]
        y = np.abs(omega + np.sqrt(1 - q) * w)
        score = (y * np.tanh(y * omega / (1 - q)) - omega) / (1 - q)
        qhat = 4 * alpha * W[::2] @ (score * w / np.sqrt(1 - q)) @ W[::2]
        q, before = qhat / (1 + qhat), q
        if abs(q - before) < 1e-15:
            break
    return {"mse": 1 - q}


def deep_ntk(c, depth):
    """The arc-cosine kernels of Cho and Saul, for ReLU at He's scale."""
    ntk = c
    for _ in range(depth):
        angle = np.arccos(c)
        c = (np.sin(angle) + (np.pi - angle) * c) / np.pi
        ntk = c + (1 - angle / np.pi) * ntk
    return {"K": c, "ntk": ntk}


def kernel_ridge(eta, w2, samples, s2):
    """The penalty is a function of kappa, so the risk can be minimised over kappa."""

    def risk(kappa):
        learnt = samples * eta / (samples * eta + kappa)
        df2 = np.sum(learnt**2) / samples
        return (w2 @ (1 - learnt) ** 2 + s2 * df2) / (1 - df2)

    kappa = optimize.brentq(lambda kappa: risk(kappa + 1e-30j).imag, 0.1, 10, xtol=1e-15)
    return {"risk": risk(kappa), "lambda": kappa * (1 - np.sum(eta / (samples * eta + kappa)))}


def fit_logistic(inputs, labels, penalty=0.0):
    """Newton's method, for labels of 0 and 1."""
    weights, ridge = np.zeros(inputs.shape[1]), penalty * np.eye(inputs.shape[1])
    for _ in range(50):
        p = special.expit(inputs @ weights)
        hessian = inputs.T @ (inputs * (p * (1 - p))[:, None]) + ridge
        step = np.linalg.solve(hessian, inputs.T @ (p - labels) + penalty * weights)
        weights -= step
        if np.abs(step).max() < 1e-8:
            return weights
    raise AssertionError("the fit did not converge")


def fit_lasso(design, response, penalty):
    """Proximal gradient descent, until the conditions of optimality hold."""
    step, x = 1 / (1.1 * (1 + np.sqrt(design.shape[1] / len(design))) ** 2), np.zeros(design.shape[1])
    for _ in range(5000):
        moved = x + step * design.T @ (response - design @ x)
        x, before = np.sign(moved) * np.maximum(np.abs(moved) - step * penalty, 0), x
        if np.abs(x - before).max() < 1e-8:
            return x
    raise AssertionError("the fit did not converge")
