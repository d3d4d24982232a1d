"""CPU time of the module for examples/variance_map.toml, against the same module from another version.

    python benchmarks/wide_arithmetic.py OTHER/variance_map.py

Write the other module by running `resolvent derive examples/variance_map.toml --out OTHER` in that version.
Many of the points lose too many digits in float64 for `response`, so this times the wider arithmetic.
"""

import argparse
import time
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

import resolvent
from resolvent.derive.backends.numpy.loading import load_module

EXAMPLE = Path(__file__).parent.parent / "examples" / "variance_map.toml"


def timed(module: ModuleType, points: dict[str, Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = module.evaluate(**points)
    return time.process_time() - start, np.array([result.q, result.chi, result.response])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    other = load_module(parser.parse_args().other.read_text(encoding="utf-8"), "other")
    modules, random = (resolvent.derivation(str(EXAMPLE)).evaluator, other), np.random.default_rng(0)
    weights, biases = 10 ** random.uniform(-1, 1, 1000), 10 ** random.uniform(-2, 1, 1000)
    for name, points in {
        "1,000 points of the domain": {"weight_var": weights, "bias_var": biases},
        "1,000 points near chi = 1": {"weight_var": np.linspace(0.5, 4, 1000), "bias_var": 0.05},
        "one point near chi = 1": {"weight_var": 1.5, "bias_var": 0.05},
    }.items():
        runs = [[timed(module, points) for module in modules] for _ in range(3)]
        ours, theirs = (min(run[k][0] for run in runs) for k in (0, 1))
        gap = np.abs(runs[0][0][1] / runs[0][1][1] - 1).max()
        print(f"{name:28}{ours:7.3f} s against {theirs:.3f} s: {ours / theirs:.2f}×, differing by {gap:.0e}")


if __name__ == "__main__":
    main()
