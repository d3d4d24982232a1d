"""CPU time to derive each random-matrix example after import, and how it grows with the number of factors.

    python benchmarks/random_matrices.py

A time covers reading the file and deriving its equations, from an empty SymPy cache. It leaves out code
generation and checks. Beside it stand the characters in the formulas of the steps. Each example is also taken
with `covariance(d)` in place of its deterministic matrices.
"""

import re
import tempfile
import time
from pathlib import Path

import sympy as sp

from resolvent import ResolventError, load
from resolvent.derive.calculus.derivation import derive
from resolvent.derive.calculus.presentation import readable
from resolvent.derive.kernel.stages import BlockEquation
from resolvent.derive.language.printing import text

EXAMPLES = Path(__file__).parent.parent / "examples"
NAMES = (
    *("marchenko_pastur", "covariance", "ridge_bias", "ridge_variance"),
    *("two_covariances", "random_features", "double_descent", "ridge_any_covariance"),
)
EXPLICIT = re.compile(r'"(diagonal|blocks)\(d,.*?"')
COUNTS = (2, 10, 20, 30, 40, 50)


def families(count: int) -> dict[str, str]:
    """Expressions with `count` random factors."""
    chain = " @ ".join(f"X{k}" for k in range(count // 2))
    return {
        "moment": f"(X0.T @ X0)^{count // 2}",
        "resolvents": f"inv(X0.T @ X0 + lambda*I)^{count // 2}",
        "sum": f"inv({' + '.join(f'{k + 1}*X{k}.T @ X{k}' for k in range(count // 2))} + lambda*I)",
        "product": f"inv(({chain}).T @ {chain} + lambda*I)",
    }


def timed(path: Path) -> str:
    sp.core.cache.clear_cache()
    start = time.process_time()
    try:
        stages = derive(load(str(path))).stages
    except ResolventError:
        return "refused"
    mark = "*" if any(isinstance(stage, BlockEquation) for stage in stages) else " "
    return f"{time.process_time() - start:.2f} s{mark}"


def characters(path: Path) -> int:
    """In the formulas of the steps that `derive` shows."""
    found = derive(load(str(path)))
    return sum(len(text(formula)) for step in readable(found.steps, found.model) for formula in step.formulas)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.toml"
        print(f"{'':22} {'as stated':>17} {'any covariance':>17}")
        for name in NAMES:
            stated = (EXAMPLES / f"{name}.toml").read_text(encoding="utf-8")
            cells = []
            for source in dict.fromkeys([stated, EXPLICIT.sub('"covariance(d)"', stated)]):
                path.write_text(source, encoding="utf-8")
                cells.append(f"{timed(path):>10}{characters(path):>7}")
            print(f"{name:22}", *cells, flush=True)
        print(f"\n{'factors':8}", *(f"{name:>12}" for name in families(2)))
        for count in COUNTS:
            matrices = "".join(f'X{k} = "gaussian(d, d, variance=1/d)"\n' for k in range(count // 2))
            head = f'[parameters]\nlambda = "positive"\n[sizes]\nd = "1"\n[matrices]\n{matrices}[outputs]\n'
            times = []
            for source in families(count).values():
                path.write_text(f'{head}value = "tr({source})/d"\n', encoding="utf-8")
                times.append(timed(path))
            print(f"{count:<8}", *(f"{each:>12}" for each in times), flush=True)
    print("* left to the block equation")


if __name__ == "__main__":
    main()
