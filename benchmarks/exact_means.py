"""CPU time to find the closed form of a mean, or to refuse it.

python benchmarks/exact_means.py

Each case runs once, with SymPy's caches cleared. Reading the formula is not timed.
"""

import time

from sympy.core.cache import clear_cache

from resolvent.derive.calculus.matrices.means.closing import averaged
from resolvent.derive.calculus.matrices.means.monomials import TooLargeError
from resolvent.reading.files import build_model

MATRICES = {"X": "gaussian(d, d)", "Y": "gaussian(n, d)", "W": "wigner(d)", "G": "inv(Y.T @ Y)"}
MATRICES |= {f"A{k}": "matrix(d, d)" for k in range(12)}


def between(letter, degree):
    return f"tr({' @ '.join(f'{letter} @ A{k}' for k in range(degree))})"


CASES = {
    "Gaussian, degree 8, different matrices between": between("X", 8),
    "Wigner, degree 8, different matrices between": between("W", 8),
    "Wigner, degree 12, different matrices between": between("W", 12),
    "tr(W^24)": "tr(W^24)",
    "tr((Y.T @ Y)^12)": "tr((Y.T @ Y)^12)",
    "Inverse Wishart, second moment": between("G", 2),
    "Inverse Wishart, fourth moment": between("G", 4),
}

if __name__ == "__main__":
    for name, body in CASES.items():
        model = build_model({"matrices": MATRICES, "claims": {"c": f"E({body}, [X, Y, W]) = 0"}}, "means")
        clear_cache()
        start, outcome = time.process_time(), ""
        try:
            averaged(model.claims[0].links[0].lhs)
        except TooLargeError:
            outcome = " (refused)"
        print(f"{name:50} {time.process_time() - start:5.2f} s{outcome}")
