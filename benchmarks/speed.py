"""Generated evaluators against hand-written ones, in one run.

    python benchmarks/speed.py [--points 1000000]

Each time is the least of several calls, so compiling is not counted. A point is wrong if it is further than
1e-10, relatively, from a reference in extended precision. The exit status is 1 if Resolvent has such a point.
"""

import argparse
import subprocess
import sys
import time
import tracemalloc
from functools import partial
from pathlib import Path

import by_hand
import numba
import numpy as np
from mpmath import mp
from threadpoolctl import threadpool_limits

import resolvent
from resolvent.generated import log_determinant, two_layer

EXAMPLES = Path(__file__).parent.parent / "examples"
WRONG = 1e-10
ROUNDS = 4
NETWORKS = {
    "xi": (0.05, 2),
    "nu": (0.005, 1),
    "beta1": (0.01, 100),
    "gamma0": (0.01, 100),
    "noise_var": (1e-4, 100),
}


def cloud(ranges, count):
    rng = np.random.default_rng(0)
    return {name: np.exp(rng.uniform(*np.log(ends), count)) for name, ends in ranges.items()}


def timed(call, repeats=3):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return result, min(seconds)


def raced(exact, *runners):
    """For each (function, points, calls in a round): seconds a point, wrong points, and those in words.

    They take turns, so that a busy spell of the machine slows them all.
    """
    with np.errstate(all="ignore"):
        rounds = [[timed(partial(f, **points), calls) for f, points, calls in runners] for _ in range(ROUNDS)]
    for results in zip(*rounds, strict=True):
        values, seconds = min(results, key=lambda result: result[1])
        errors = np.abs(values / exact[: len(values)] - 1)
        wrong = int(np.sum(~(errors <= WRONG)))
        yield seconds / len(values), wrong, f"{wrong:,} of {len(values):,} (worst {np.nanmax(errors):.0e})"


def output(module, name, threads=1, **fixed):
    def function(**points):
        numba.set_num_threads(threads)
        return getattr(module.evaluate(outputs=[name], on_error="nan", **points, **fixed), name)

    return function


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def compared(path, ours, against, theirs):
    ratio = theirs[0] / ours[0]
    row(path, against, f"{ratio:,.0f}×" if ratio > 20 else f"{ratio:.2g}×", ours[2], theirs[2])
    return ours[1]


def derived(source, backend="numpy"):
    return resolvent.derivation(source, check=False, backend=backend).evaluator


def b2(count):
    points = cloud(NETWORKS, count)
    exact, compiled = by_hand.b2_reduced(**points, exact=True), derived("two-layer", "numba")
    threads = min(2, numba.config.NUMBA_NUM_THREADS)
    reduced, loop, plain, one, two = raced(
        exact,
        (by_hand.b2_reduced, points, 1),
        (by_hand.b2_fsolve, {name: x[:3000] for name, x in points.items()}, 1),
        (output(two_layer, "B2"), points, 3),
        (output(compiled, "B2"), points, 5),
        (output(compiled, "B2", threads), points, 5),
    )
    yield compared("B2, NumPy", plain, "`find_root`, reduced", reduced)
    yield compared("B2, NumPy", plain, "a loop over `fsolve`", loop)
    yield compared("B2, Numba", one, "`find_root`, reduced", reduced)
    if threads > 1:
        yield compared("B2, Numba, two threads", two, "one thread", one)


def others(count):
    ranges = {"t": (0.01, 1), "xi": (0.05, 2), "nu": (0.005, 1), "beta1": (0.1, 10), "gamma0": (0.1, 10)}
    points = cloud(ranges, count // 50)
    points["t"] = np.linspace(-3, 3, count // 50) + 1j * points["t"]
    workloads = [
        ("Complex", output(log_determinant, "m1", s1=0, s2=0), "damped iteration", by_hand.stieltjes, points),
        (
            "Expectation",
            output(derived(EXAMPLES / "variance_map.toml"), "q"),
            "`find_root`, trapezoid rule",
            by_hand.variance_map,
            cloud({"weight_var": (0.1, 10), "bias_var": (0.01, 10)}, count // 500),
        ),
    ]
    points = cloud({"lambda_": (1e-4, 100), "phi": (0.01, 100)}, count // 5)
    for backend in ("NumPy", "Numba"):
        ours = output(derived(EXAMPLES / "marchenko_pastur.toml", backend.lower()), "m")
        workloads.append((f"Matrices, {backend}", ours, "`find_root`", by_hand.resolvent_trace, points))
    for name, ours, against, theirs, points in workloads:
        first, second = raced(theirs(**points, exact=True), (ours, points, 2), (theirs, points, 1))
        yield compared(name, first, against, second)


def digits():
    point = {"beta1": "2", "gamma0": "3", "noise_var": "0.1"}
    sweep = point | {"noise_var": ",".join(f"0.{k}" for k in range(1, 10))}
    for name, given in (("50 digits, one point", point), ("50 digits, nine points", sweep)):
        noises = given["noise_var"].split(",")
        ours, seconds = timed(partial(resolvent.evaluate, "two-layer", given, digits=50))
        theirs, plain = timed(lambda n=noises: [by_hand.two_layer_in_mpmath("2", "3", x, 50) for x in n], 2)
        with mp.workdps(60):
            pairs = [(ours.text(key)[i], x) for i, found in enumerate(theirs) for key, x in found.items()]
            wrong = sum(abs(mp.mpf(text) / x - 1) > 1e-49 for text, x in pairs)
        agreement = f"{wrong} of {len(pairs)} values differ"
        yield compared(name, (seconds, wrong, agreement), "mpmath `quad`, `findroot`", (plain, 0, ""))


def limits(count):
    row("Limit", "Measured")
    row("---", "---")
    small, large = (cloud(NETWORKS, n) for n in (count // 10, 10 * count))
    little, much = (timed(partial(two_layer.evaluate, outputs=["B2"], **p), 2)[1] for p in (small, large))
    row(f"Time a point at {10 * count:,} points, over that at {count // 10:,}", f"{much / little / 100:.2f}")
    side = np.geomspace(0.01, 100, round((10 * count) ** 0.5))
    grid = {"xi": 1, "nu": 0.1, "beta1": side[:, None], "gamma0": side, "noise_var": 0.1}
    for name, points in (("points", large), ("points of a broadcast grid", grid)):
        tracemalloc.start()
        result = two_layer.evaluate(**points)
        extra = tracemalloc.get_traced_memory()[1] - 4 * result.B2.nbytes
        tracemalloc.stop()
        row(f"Memory beyond inputs and outputs at {10 * count:,} {name}", f"{extra / 1e6:.0f} MB")
    scalar = partial(two_layer.evaluate, xi=0.3, nu=0.1, beta1=2, gamma0=1, noise_var=0.1)
    row("One scalar call of `two-layer`", f"{timed(scalar, 1000)[1] * 1e6:.0f} µs")
    for words in ("--help", "eval two-layer beta1=2 gamma0=3 noise_var=0.1"):
        command = [sys.executable, "-m", "resolvent", *words.split()]
        seconds = timed(partial(subprocess.run, command, check=True, capture_output=True))[1]
        row(f"`resolvent {words}`", f"{seconds:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--points", type=int, default=1_000_000, help="of the main workload, 1000 or more")
    count = max(1000, parser.parse_args().points)
    row("Path", "Against", "Speed", "Wrong, Resolvent", "Wrong, the other")
    row(*["---"] * 5)
    with threadpool_limits(1):
        wrong = sum([*b2(count), *others(count), *digits()])
        print()
        limits(count)
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
