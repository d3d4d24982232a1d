"""CPU time to derive each random-matrix example after import, and how it grows with the number of factors.

    python benchmarks/random_matrices.py

A time covers reading the file and deriving its equations, from an empty SymPy cache. It leaves out code
generation and checks.
"""

import tempfile
import time
from pathlib import Path

import sympy as sp

from resolvent import ResolventError, load
from resolvent.derive.calculus.derivation import derive
from resolvent.derive.kernel.stages import BlockEquation

EXAMPLES = Path(__file__).parent.parent / "examples"
NAMES = (
    *("marchenko_pastur", "covariance", "ridge_bias", "ridge_variance"),
    *("two_covariances", "random_features", "double_descent"),
)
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


def main() -> None:
    for name in NAMES:
        print(f"{name:18}{timed(EXAMPLES / f'{name}.toml'):>10}", flush=True)
    print(f"\n{'factors':8}", *(f"{name:>12}" for name in families(2)))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "growth.toml"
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
