"""How the time of each command grows with the length of a chain of definitions.

python benchmarks/chains.py [--levels 50,100,200] [--commands load,eval] [KIND ...]
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

from sympy.core.cache import clear_cache

import resolvent

Document = dict[str, Any]
MEAN = "3/2*E(tanh(sqrt({a})*z)^2, z) + 1/10"


def chain(link: str, levels: int, first: str = "x") -> dict[str, str]:
    """In `link`, {a} is the level before and {b} the one before that."""
    later = {f"d{k}": link.format(a=f"d{k - 1}", b=f"d{max(k - 2, 0)}") for k in range(1, levels + 1)}
    return {"d0": first, **later}


def document(link: str, output: str = "{a}", first: str = "x", **more: Any) -> Callable[[int], Document]:
    def build(levels: int) -> Document:
        last = f"d{levels}"
        system = {"equations": [more["equation"].format(a=last)]} if more else None
        return {
            "parameters": {"x": "positive"},
            "definitions": chain(link, levels, first),
            "outputs": {"y": output.format(a=last)},
            **({"unknowns": {"m": "positive"}, "system": system} if more else {}),
        }

    return build


KINDS: dict[str, Callable[[int], Document]] = {
    "quotients": document("{a}/(1 + {a})"),
    "slope": document("{a}/(1 + {a})", "diff({a}, x)"),
    "curvature": document("tanh({a}) + {a}/10", "diff({a}, x, 2)"),
    "kinks": document("abs({a} - 1/3) + {a}/7", "diff({a}, x)"),
    "outputs": lambda n: {"parameters": {"x": "positive"}, "outputs": chain("{a}/(1 + {a})", n)},
    "two-term": document("({a} + {b})/(1 + {a}*{b}/4)"),
    "means": document(MEAN),
    "slope-of-means": document(MEAN, "diff({a}, x)"),
    "in-a-mean": document("{a}/(1 + {a})", "E(tanh({a}*z)^2, z)"),
    "into-a-system": document("{a}/(1 + {a})", "diff(m, x)", equation="m = 1/({a} + m)"),
    "out-of-a-system": document("{a}/(1 + {a})", "diff({a}, x)", "m", equation="m = 1/(x + m)"),
    "within-a-system": document("{a}/(1 + {a})", "diff(m, x)", "m", equation="m + {a} = x"),
}
COMMANDS: dict[str, Callable[[Document], object]] = {
    "load": resolvent.load,
    "eval": lambda source: resolvent.evaluate(source, x="0.7"),
    "digits": lambda source: resolvent.evaluate(source, x="0.7", digits=30),
    "derive": resolvent.derivation,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS))
    parser.add_argument("--levels", default="50,100,200")
    parser.add_argument("--commands", default=",".join(COMMANDS))
    arguments = parser.parse_args()
    levels = [int(n) for n in arguments.levels.split(",")]
    resolvent.evaluate("E(tanh(x*z)^2, z)", x=1)  # The imports.
    print(f"{'CPU seconds at levels':<26}" + "".join(f"{n:>8}" for n in levels))
    for kind in arguments.kinds:
        for command in arguments.commands.split(","):
            seconds = []
            for n in levels:
                clear_cache()
                start = time.process_time()
                COMMANDS[command](KINDS[kind](n))
                seconds.append(time.process_time() - start)
            print(f"{kind:<18}{command:<8}" + "".join(f"{s:>8.2f}" for s in seconds), flush=True)


if __name__ == "__main__":
    main()
