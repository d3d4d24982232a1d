"""Generated modules against the formulas that a careful person would write: time, accuracy and length.

    python benchmarks/modules.py [--points 1000000]

Points are log-uniform. Each time is the least of several calls of CPU time, taken in turns. The error is the
largest relative difference from the form by hand. The exit status is 1 if one is above 1e-13.
"""

import argparse
import statistics
import sys
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import resolvent

EXAMPLES = Path(__file__).parent.parent / "examples"
WIDE, SMALL, MODERATE = (1e-12, 1e12), (1e-12, 0.9), (1e-3, 10)
# Each with the ranges of its parameters, and its stable form.
CANCELLING = {
    "sqrt(x + 1) - sqrt(x)": ({"x": WIDE}, lambda x: 1 / (np.sqrt(x + 1) + np.sqrt(x))),
    "log(x + 1) - log(x)": ({"x": WIDE}, lambda x: np.log1p(1 / x)),
    "1/(x + 1) - 1/x": ({"x": WIDE}, lambda x: -1 / (x * (x + 1))),
    "(x + 1)^(1/3) - x^(1/3)": ({"x": WIDE}, lambda x: np.cbrt(x) * np.expm1(np.log1p(1 / x) / 3)),
    "atan(x + h) - atan(x)": ({"x": WIDE, "h": WIDE}, lambda x, h: np.arctan(h / (1 + x * (x + h)))),
    "log((1 - x)/(1 + x))": ({"x": SMALL}, lambda x: -2 * np.arctanh(x)),
    "exp(x + h) - exp(x)": ({"x": MODERATE, "h": SMALL}, lambda x, h: np.exp(x) * np.expm1(h)),
    "cos(x + h) - cos(x)": ({"x": SMALL, "h": SMALL}, lambda x, h: -2 * np.sin(x + h / 2) * np.sin(h / 2)),
    "tan(x + h) - tan(x)": (
        {"x": (1e-12, 0.7), "h": (1e-12, 0.7)},
        lambda x, h: np.sin(h) / (np.cos(x) * np.cos(x + h)),
    ),
    "sqrt(x^2 + 1) - x": ({"x": WIDE}, lambda x: 1 / (np.sqrt(x * x + 1) + x)),
}
STABLE = {
    "sqrt(x^2 + y^2)": ({"x": WIDE, "y": WIDE}, lambda x, y: np.sqrt(x**2 + y**2)),
    "x/(1 + x)": ({"x": WIDE}, lambda x: x / (1 + x)),
    "x*exp(-x^2/2)": ({"x": MODERATE}, lambda x: x * np.exp(-(x**2) / 2)),
    "log(1 + x*y)/y": ({"x": WIDE, "y": WIDE}, lambda x, y: np.log1p(x * y) / y),
}


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def lines(source, **options):
    return len(resolvent.derivation(source, check=False, **options).code.splitlines())


def measured(source, spans, by_hand, count, assume):
    """The module's time over that by hand, the largest relative difference, and its lines."""
    rng = np.random.default_rng(0)
    points = {name: np.exp(rng.uniform(*np.log(ends), count)) for name, ends in spans.items()}
    derived = resolvent.derivation(source, assume=assume, check=False)
    calls = [partial(function, **points) for function in (derived.evaluator.evaluate, by_hand)]
    rounds = [
        [min(timeit.repeat(f, timer=time.process_time, number=1, repeat=3)) for f in calls] for _ in range(5)
    ]
    ours, theirs = np.min(rounds, axis=0)
    return ours / theirs, np.abs(calls[0]().value / calls[1]() - 1).max(), len(derived.code.splitlines())


def formulas(table, count):
    """A row for each, with its parameters positive or in (0, 1), and with no domain stated."""
    ratios, errors = [], []
    for source, (spans, by_hand) in table.items():
        stated = {name: "(0, 1)" if ends[1] < 1 else "positive" for name, ends in spans.items()}
        found = [measured(source, spans, by_hand, count, assume) for assume in (stated, None)]
        ratios.append([ratio for ratio, _, _ in found])
        errors.append(max(error for _, error, _ in found))
        row(
            f"`{source}`",
            *(f"{ratio:.1f}×, {length:,} lines" for ratio, _, length in found),
            f"{errors[-1]:.0e}",
        )
    row("Median", *(f"{statistics.median(column):.1f}×" for column in zip(*ratios, strict=True)), "")
    return max(errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--points", type=int, default=1_000_000)
    count = parser.parse_args().points
    row("Formula", "Time over that by hand, with a domain", "With none", "Error")
    row(*["---"] * 4)
    worst = max(formulas(CANCELLING, count), formulas(STABLE, count))
    print()
    row("Model", "Lines", "With `--plain`")
    row(*["---"] * 3)
    for source in (EXAMPLES / "ridge.toml", "two-layer", EXAMPLES / "variance_map.toml"):
        row(f"`{Path(source).name}`", *(f"{lines(source, plain=plain):,}" for plain in (False, True)))
    ridge = partial(
        resolvent.derivation(EXAMPLES / "ridge.toml", check=False).evaluator.evaluate, lambda_=0.1, phi=2.0
    )
    print(
        f"\nOne scalar call of ridge takes {min(timeit.repeat(ridge, number=1000, repeat=9)) * 1e3:.0f} µs."
    )
    return int(not worst <= 1e-13)


if __name__ == "__main__":
    sys.exit(main())
