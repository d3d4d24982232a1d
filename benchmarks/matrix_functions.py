"""CPU time to derive a trace of matrix functions and evaluate it at one point, without checks.

python benchmarks/matrix_functions.py
"""

import tempfile
import time
from pathlib import Path

import numpy as np

import resolvent

MODEL = """
[parameters]
gamma = "positive"
t = "positive"
[sizes]
d = "1"
n = "1/gamma"
[matrices]
Z = "gaussian(n, d)"
Sigma = "covariance(d)"
Theta = "covariance(d)"
[definitions]
S = "sqrt(Sigma) @ Z.T @ Z @ sqrt(Sigma)/n"
[outputs]
value = "tr(%s)/d"
"""
MATRICES = (
    "expm(-t*Z.T @ Z/n) @ Sigma",
    "expm(-t*S) @ Sigma",
    "spectral(heaviside(x - 1/t)/x, S) @ Sigma",
    "sqrt(S)",
    "expm(-t*S) @ Sigma @ expm(-t*S) @ Theta",
)
COUNTS = (2, 400)


def seconds(matrix: str, count: int, folder: Path) -> float:
    source, ranks = folder / "model.toml", np.arange(1.0, count + 1)
    source.write_text(MODEL % matrix, encoding="utf-8")
    values = {"Sigma": ranks**-1.5} | ({"Theta": ranks**-0.5} if "Theta" in matrix else {})
    start = time.process_time()
    resolvent.evaluate(source, values, gamma=2, t=10, check=False, timeout=None)
    return time.process_time() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        seconds("expm(-S)", 1, Path(folder))  # The first call imports the engine.
        print(f"| Under the trace | {' | '.join(f'{count} eigenvalues' for count in COUNTS)} |")
        print("|---" * (len(COUNTS) + 1) + "|")
        for matrix in MATRICES:
            times = (f"{seconds(matrix, count, Path(folder)):.1f} s" for count in COUNTS)
            print(f"| `{matrix}` | {' | '.join(times)} |")


if __name__ == "__main__":
    main()
