"""Ridge regression for any covariance: a sweep of 1,000 penalties, against the best that NumPy does by hand.

    python benchmarks/covariances.py

Times are CPU time on one thread, the least of three calls, each with new covariances, so that each includes
checking and diagonalising them. `evaluate` also derives the model and runs its default checks. The command
starts cold. The difference is the largest relative one between the module and the code by hand.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import resolvent

MODEL = """
[parameters]
gamma = "positive"
lambda = "positive"
[sizes]
d = "1"
n = "1/gamma"
[matrices]
Z = "gaussian(n, d)"
Sigma = "covariance(d)"
Theta = "covariance(d)"
[definitions]
X = "Z @ sqrt(Sigma)"
R = "inv(X.T @ X/n + lambda*I)"
[outputs]
bias = "lambda^2*tr(R @ Sigma @ R @ Theta)/d"
variance = "tr(R @ X.T @ X @ R @ Sigma)/n^2"
"""
GAMMA, PENALTIES = 2.0, np.logspace(-6, 2, 1000)


def by_hand(sigma, theta):
    """Newton's method from above, which the convex equation makes safe, from the root at the last penalty."""
    if sigma.ndim == 2:
        sigma, basis = np.linalg.eigh(sigma)
        theta = ((theta @ basis) * basis).sum(axis=0)
    bias, variance = np.empty((2, len(PENALTIES)))
    kappa, share, weights = PENALTIES[-1] + GAMMA * sigma.mean(), GAMMA / len(sigma), theta / len(sigma)
    for k in reversed(range(len(PENALTIES))):
        step = np.inf
        while abs(step) > 1e-14 * kappa:
            q = 1 / (sigma + kappa)
            kept = sigma * q
            df2 = share * (kept @ kept)
            step = (kappa - PENALTIES[k] - kappa * share * kept.sum()) / (1 - df2)
            kappa -= step
        bias[k], variance[k] = kappa**2 * ((kept * q) @ weights) / (1 - df2), df2 / (1 - df2)
    return bias, variance


def power_law(rng):
    return np.arange(1.0, 10_001) ** -rng.uniform(1.4, 1.6), rng.uniform(0.5, 2, 10_000)


def dense(rng):
    return [(x := rng.standard_normal((2000, 1000))).T @ x / 2000 for _ in range(2)]


def command(model, sigma, theta):
    for name, value in (("sigma", sigma), ("theta", theta)):
        np.save(model.parent / name, value)
    values = [f"gamma={GAMMA}", "lambda=1e-6:1e2:1000:log", "Sigma=@sigma.npy", "Theta=@theta.npy"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    words = [sys.executable, "-m", "resolvent", "eval", model.name, *values]
    subprocess.run(words, cwd=model.parent, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def timed(function):
    def run(*arguments):
        start = time.process_time()
        function(*arguments)
        return time.process_time() - start

    return run


def main(model):
    model.write_text(MODEL)
    module, rng = resolvent.derivation(model, check=False).evaluator, np.random.default_rng(0)

    def generated(sigma, theta):
        result = module.evaluate(gamma=GAMMA, lambda_=PENALTIES, Sigma=sigma, Theta=theta)
        return result.bias, result.variance

    def checked(sigma, theta):
        resolvent.evaluate(model, {"gamma": GAMMA, "lambda": PENALTIES, "Sigma": sigma, "Theta": theta})

    print("| Covariance and target | By hand | The module | `evaluate` | `eval`, cold | Difference |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, draw in (("10,000 eigenvalues", power_law), ("Dense, 1,000 × 1,000", dense)):
        ways = [*map(timed, (by_hand, generated, checked)), lambda *values: command(model, *values)]
        times = [f"{min(way(*draw(rng)) for _ in range(3)):.2f} s" for way in ways]
        values = draw(rng)
        difference = np.abs(np.divide(generated(*values), by_hand(*values)) - 1).max()
        print("|", " | ".join([name, *times, f"{difference:.0e}"]), "|", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        main(Path(folder, "ridge.toml"))
