"""CPU time to derive gradients, Hessians and Gaussian means, beside the package tensorgrad.

python benchmarks/matrix_calculus.py PYTHON

PYTHON runs in an environment with tensorgrad 0.3 and a PyTorch with named tensors, such as 2.9.
Each case runs once, in a process of its own,
so that all caches are cold. Imports and stating the problem are not timed. Resolvent derives the result and
finds its shortest form. tensorgrad runs `full_simplify`, without multiplying out where that is optional.
Both results are then evaluated at the same matrices, and must agree.
"""

import json
import resource
import subprocess
import sys
import time
from functools import reduce
from operator import matmul

import numpy as np

SIZES = {"n": 3, "d": 2}
SHAPES = {"A": "nn", "B": "nn", "X": "nn", "D": "nd", "G": "nd", "V": "dd", "u": "n", "y": "n", "a": "d"}
# The CPU time of one process.
SECONDS = 25


def network(layers: int) -> str:
    return reduce(lambda inside, _: f"entrywise(tanh, X @ {inside})", range(layers), "u")


# In the file syntax. `stated` below has the same problems for tensorgrad.
CASES = {
    "Gradient of least squares": "diff(norm(D @ a - y)^2, a)",
    "Gradient of logdet": "diff(logdet(D.T @ D), D)",
    "Gradient through an inverse": "diff(u.T @ inv(X) @ y, X)",
    "Gradient of a product of 40 factors": f"diff(tr({' @ '.join(['A @ X @ B @ X.T'] * 10)}), X)",
    "Gradient of 2 layers": f"diff(y.T @ {network(2)}, X)",
    "Gradient of 10 layers": f"diff(y.T @ {network(10)}, X)",
    "Hessian of the logistic loss": "diff(diag(I(n)).T @ entrywise(log(1 + exp(x)), D @ a), a, 2)",
    "Hessian of log-sum-exp": "diff(log(diag(I(n)).T @ entrywise(exp, D @ a)), a, 2)",
    "Hessian of a Rayleigh quotient": "diff(u.T @ A @ u/(u.T @ u), u, 2)",
    "Hessian of 3 layers": f"diff(y.T @ {network(3)}, u, 2)",
    **{f"Mean of degree {2 * k}": f"E({' @ '.join(['G.T @ A @ G @ V'] * k)}, G)" for k in (2, 3, 4)},
}


def values() -> dict[str, np.ndarray]:
    """Eighths, which are exact in float64 and as fractions."""
    rng = np.random.default_rng(0)
    return {name: rng.integers(-8, 9, [SIZES[x] for x in shape]) / 8 for name, shape in SHAPES.items()}


def by_resolvent(case: str) -> list[float]:
    import sympy as sp
    from flint import acb

    from resolvent.derive.calculus.matrices.means.closing import averaged
    from resolvent.derive.calculus.matrices.shortest import shortest
    from resolvent.derive.calculus.matrices.variation import differentiated
    from resolvent.derive.proofs.matrix_values import Instance, entries_of, evaluate_exactly
    from resolvent.reading.files import build_model

    _ = sp.Symbol("x") + 1  # SymPy's first sum imports more of it.
    declared = {
        name: f"{'gaussian' if name == 'G' else 'matrix'}({', '.join((shape + '1')[:2])})"
        for name, shape in SHAPES.items()
    }
    stated = build_model({"matrices": declared, "definitions": {"f": CASES[case]}}, "case").matrices["f"]
    start = time.process_time()
    result = shortest(averaged(stated).formula if case.startswith("Mean") else differentiated(stated))
    print(time.process_time() - start, flush=True)
    matrices = {name: sp.ImmutableMatrix(x).applyfunc(sp.Rational) for name, x in values().items()}
    found = evaluate_exactly(result, Instance(SIZES, {}, matrices))
    return [float(acb(x).real) for x in entries_of(found)]


def by_tensorgrad(case: str) -> list[float]:
    import sympy as sp
    import tensorgrad.functions as F
    import torch
    from tensorgrad import Delta, Derivative, Expectation, Variable
    from tensorgrad.extras.evaluate import evaluate

    _ = sp.Symbol("x") + 1
    torch.set_default_dtype(torch.float64)
    # Its evaluator casts to torch.float before it divides, which would leave seven digits.
    torch.float = torch.float64
    sizes = {name: sp.Symbol(name) for name in SIZES}
    # A matrix has the edges i and j, and a column has i.
    named = {
        name: Variable(name, **{edge: sizes[x] for edge, x in zip("ij", shape, strict=False)})
        for name, shape in SHAPES.items()
    }
    A, B, X, D, G, V, u, y, a = named.values()

    def times(*factors):
        return reduce(lambda left, right: matmul(left.rename(j="k"), right.rename(i="k")), factors)

    def turned(matrix):
        return matrix.rename(i="j", j="i")

    def layers(count):
        return y @ reduce(lambda inside, _: F.tanh(times(X, inside)), range(count), u)

    def gradient(f, x):
        return Derivative(f, x, {edge: edge for edge in x.edges})

    def hessian(f, x):
        return Derivative(gradient(f, x), x, {"i": "j"})

    def mean(k):
        return Expectation(times(*[turned(G), A, G, V] * k), G)

    stated = [
        lambda: gradient(F.frobenius2(times(D, a) - y), a),
        lambda: gradient(F.log(F.det(times(turned(D), D))), D),
        # The inverse of tensorgrad cancels against the matrix over the edges of the same name.
        lambda: gradient(u @ times(turned(F.inverse(X)), y), X),
        lambda: gradient(times(*[A, X, B, turned(X)] * 10) @ Delta(sizes["n"], "i", "j"), X),
        lambda: gradient(layers(2), X),
        lambda: gradient(layers(10), X),
        lambda: hessian(F.sum(F.log(1 + F.exp(times(D, a)))), a),
        lambda: hessian(F.log(F.sum(F.exp(times(D, a)))), a),
        lambda: hessian((u @ times(A, u)) / (u @ u), u),
        lambda: hessian(layers(3), u),
        *(lambda k=k: mean(k) for k in (2, 3, 4)),
    ]
    problem = dict(zip(CASES, stated, strict=True))[case]()
    start = time.process_time()
    result = problem.full_simplify(expand=False)
    print(time.process_time() - start, flush=True)
    given = {named[name]: torch.tensor(x, names=tuple("ij"[: x.ndim])) for name, x in values().items()}
    found = evaluate(result, given, {sizes[name]: size for name, size in SIZES.items()})
    return found.align_to(*sorted(found.names)).rename(None).flatten().tolist()


def run(python: str, tool: str, case: str) -> tuple[str, list[float]]:
    # Without -O, tensorgrad spends time on checks of its own.
    command = [python, "-O", __file__, tool, case]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    if not lines:
        return (
            f"over {SECONDS} s" if done.returncode < 0 else f"failed: {done.stderr.splitlines()[-1][:80]}",
            [],
        )
    return f"{1000 * lines[0]:,.0f} ms", lines[1] if lines[1:] else []


def main(python: str) -> None:
    print("| Problem | Resolvent | tensorgrad | Relative difference |\n|---|---|---|---|")
    for case in CASES:
        (ours, x), (theirs, y) = run(sys.executable, "resolvent", case), run(python, "tensorgrad", case)
        gap = np.abs(np.subtract(x, y)).max() / np.abs(x).max() if x and y else np.nan
        compared = f"{gap:.0e}{' DISAGREE' * bool(gap > 1e-10)}" if x and y else "not compared"
        print(f"| {case} | {ours} | {theirs} | {compared} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
        print(json.dumps({"resolvent": by_resolvent, "tensorgrad": by_tensorgrad}[sys.argv[1]](sys.argv[2])))
    elif len(sys.argv) == 2:
        main(sys.argv[1])
    else:
        sys.exit(__doc__)
