"""Systems with means inside: generated code against solvers by hand, commands from a cold start, and scale.

    python benchmarks/systems.py [sweeps] [commands] [scale]

Times are CPU time. A sweep's is the least of three calls, each at new points. Its error is the largest
relative difference from the solver by hand on a rule twice as fine.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import numpy as np
import systems_by_hand as by_hand

import resolvent

ROOT = Path(__file__).parent.parent
CASES = {
    case["name"]: case
    for name in ("fixed_points", "everyday")
    for case in json.loads((ROOT / "tests" / "cases" / f"{name}.json").read_text(encoding="utf-8"))
}


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def heading(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def timed(function, *arguments, **named):
    start = time.process_time()
    return function(*arguments, **named), time.process_time() - start


def document(name):
    return tomllib.loads(CASES[name]["toml"])


def module(source):
    return resolvent.derivation(source, check=False).evaluator


def sweeps():
    heading("Sweep", "Points", "By hand", "Speed", "Error, Resolvent", "Error, by hand")
    variance = {"weight_var": (0.1, 10), "bias_var": (0.01, 10)}
    lasso = {"delta": (0.5, 2), "eps": (0.05, 0.3), "s2": (0.05, 0.5), "lambda_": (0.3, 3)}
    workloads = [
        ("Variance map", ROOT / "examples" / "variance_map.toml", "q", by_hand.variance_map, variance, 5000),
        ("LASSO", document("lasso"), "mse", by_hand.lasso, lasso, 5000),
        (
            "Sur–Candès",
            document("sur_candes"),
            "alpha",
            by_hand.logistic_regression,
            {"kappa": (0.05, 0.2), "gamma": (1, 2.5)},
            100,
        ),
        (
            "Correlation map",
            document("chaos_correlation"),
            "c",
            by_hand.correlation_map,
            {"sw2": (2.2, 3), "sb2": (0.02, 0.05)},
            200,
        ),
    ]
    stream = np.random.default_rng(0)
    for name, source, output, rival, ranges, count in workloads:
        evaluate, ours, theirs = module(source).evaluate, [], []
        for _ in range(3):
            points = {key: np.exp(stream.uniform(*np.log(ends), count)) for key, ends in ranges.items()}
            ours.append(timed(evaluate, outputs=[output], **points))
            theirs.append(timed(rival, **points))
        exact = rival(**points, h=(rival.__defaults__[0] or 0) / 2)
        errors = (np.abs(x / exact - 1).max() for x in (getattr(ours[-1][0], output), theirs[-1][0]))
        mine, other = (min(seconds for _, seconds in runs) for runs in (ours, theirs))
        row(
            name, f"{count:,}", f"{1e3 * other:.0f} ms", f"{other / mine:.2g}×", *(f"{e:.0e}" for e in errors)
        )


def command(folder, *words):
    def spent():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = spent()
    run = subprocess.run(
        [sys.executable, "-m", "resolvent", *words], cwd=folder, capture_output=True, check=False
    )
    return f"{spent() - before:.1f} s" + f" (exit {run.returncode})" * bool(run.returncode)


def commands():
    heading("Case", "`eval`, from a cold start", "`derive` with its checks")
    with tempfile.TemporaryDirectory() as folder:
        for name, case in CASES.items():
            Path(folder, path := f"{name}.toml").write_text(case["toml"], encoding="utf-8")
            flags = [f"--{key}" for key in ("roots", "transitions") if key in case]
            derive = "" if flags else command(folder, "derive", path)
            row(f"`{name}`", command(folder, "eval", path, *case["at"], *flags), derive)


def populations(count):
    """Ridge regression with a variance for each pair of a group of rows and a group of columns."""
    half = range(count // 2)
    equations = [
        f"1/{a}{i} = lambda + " + " + ".join(f"{b}{j}/{1 + abs(i - j)}" for j in half)
        for a, b in ("mn", "nm")
        for i in half
    ]
    unknowns = {f"{a}{i}": "positive" for a in "mn" for i in half}
    return {"parameters": {"lambda": "positive"}, "unknowns": unknowns, "system": {"equations": equations}}


def scale():
    heading("Task", "Time")
    source, values = document("lasso"), {"delta": 0.64, "eps": 0.128, "s2": 0.2}
    model, solve = resolvent.load(source), module(source).evaluate
    resolvent.evaluate(model, values, lambda_=1)
    penalties = np.linspace(0.5, 2, 20).tolist()
    again = np.median([timed(resolvent.evaluate, model, values, lambda_=x)[1] for x in penalties])
    alone = np.median([timed(solve, **values, lambda_=x)[1] for x in penalties])
    row(
        "`evaluate` again on a loaded LASSO, and its solve alone",
        f"{1e3 * again:.0f} ms, {1e3 * alone:.0f} ms",
    )
    empirical = {
        "parameters": {"eta": "positive vector", "P": "positive"},
        "unknowns": {"kappa": "positive"},
        "system": {
            "equations": ["kappa = 1/1000 + len(eta)*E(kappa*s/(kappa + P*s), s, law=empirical(eta))"]
        },
    }
    kernel = {"P": 100, "lambda_": 1e-3, "s2": 0.1}
    evolution = {**values, "alpha": 1.5}
    for name, source, at, sizes in (
        ("a sum", document("kernel_ridge"), lambda n: {**kernel, "modes": n}, (10_000, 100_000, 1_000_000)),
        (
            "an empirical law",
            empirical,
            lambda n: {"P": 100, "eta": np.arange(1, n + 1.0) ** -2},
            (10_000, 100_000, 1_000_000),
        ),
        ("a recursion", document("state_evolution"), lambda n: {**evolution, "T": n}, (100, 1000, 10_000)),
    ):
        evaluate = module(source).evaluate
        times = (f"{timed(evaluate, **at(n))[1]:.2g} s" for n in sizes)
        row(f"The module of {name}, at sizes {', '.join(f'{n:,}' for n in sizes)}", ", ".join(times))
    result, seconds = timed(resolvent.derivation, populations(30))
    row("`derive` of 30 unknowns, with its checks", f"{seconds:.0f} s" + " (FAILED)" * (not result.passed))


if __name__ == "__main__":
    for part in (sweeps, commands, scale):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
