"""The power of `resolvent verify`: true claims, and seeded corruptions of them.

    python benchmarks/mutations.py [--mutants 3] [--seed 1] [--every 10] [FILE ...]

A mutant that `plain_reading.py` finds still true is set aside and another is drawn. It is verified all the
same, since refuting it would be a fault. The exit status is 1 unless every target is met.
"""

import argparse
import ast
import copy
import random
import sys
import time
import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from plain_reading import Reading, calls, parse, written

import resolvent
from resolvent.derive.language.errors import InputError

CLAIMS = Path(__file__).parent / "claims"
FACTORS = ("2", "1/2", "1 + 1e-3", "1 - 1e-12", "1 + 1e-25")
TRUE = ("proved", "confirmed", "undecided", "refuted")
FALSE = ("mutant refuted", "mutant undecided", "mutant passed", "set aside")
DRAWS_FOR_A_MUTANT = 3


class Case(NamedTuple):
    name: str
    claim: str
    given: list[str]
    is_mutant: bool
    is_true: bool


def is_out_of_reach(side: ast.AST, file: dict[str, Any]) -> bool:
    """A random-matrix limit, or a mean under another law: never corrupted, and read as its other side."""
    is_limit = "sizes" in file and bool(calls(side, "tr") + calls(side, "logdet"))
    return is_limit or any(mean.keywords for mean in calls(side, "E"))


def terms(node: ast.AST) -> Iterator[Any]:
    """The parts that may be corrupted: not an exponent, a remainder, or the variable of an operation."""
    match node:
        case ast.Call(ast.Name("O")):
            return
        case ast.Call(ast.Name("diff" | "E" | "limit"), [body, *_]) | ast.BinOp(body, ast.Pow()):
            parts = [body]
        case ast.Call(_, arguments):
            parts = arguments
        case _:
            parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
    if not calls(node, "O"):
        yield node
    for part in parts:
        yield from terms(part)


def corruptions(node: Any, file: dict[str, Any], is_equality: bool) -> Iterator[tuple[str, str]]:
    """Each kind of slip at this part, with the text that takes its place."""
    text = written(node)
    if text in ("0", "I"):
        return
    yield "sign", f"-({text})"
    # Sampling cannot tell whether an inequality survives a tiny factor.
    for factor in FACTORS if is_equality else FACTORS[:2]:
        yield "factor", f"({factor})*({text})"
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
        for change in (1, -1):
            power = node.right.value + change if isinstance(node.right, ast.Constant) else None
            yield "exponent", f"({written(node.left)})^({power or f'{written(node.right)} + {change}'})"
    scalars = [name for name, domain in file["parameters"].items() if domain != "function"]
    scalars += file.get("unknowns", {})
    if text in scalars:
        yield "exponent", f"{text}^2"
    if isinstance(node, ast.Attribute):
        yield "transpose", written(node.value)
    elif text in file.get("matrices", {}):
        yield "transpose", f"{text}.T"
    for names in (scalars, file.get("matrices", {})):
        yield from (("symbol", other) for other in names if text in names and other != text)


def replaced(tree: Any, old: ast.AST, new: str) -> Any:
    return copy.deepcopy(tree, {id(old): parse(new)})


def mutants(tree: ast.Compare, file: dict[str, Any], draw: random.Random) -> Iterator[tuple[str, Any]]:
    """Every mutant once, in an order that gives each kind of slip the same chance."""
    slips = defaultdict(list)
    for side in (tree.left, *tree.comparators):
        for node in () if is_out_of_reach(side, file) else terms(side):
            for kind, text in corruptions(node, file, all(isinstance(op, ast.Eq) for op in tree.ops)):
                slips[kind].append((node, text))
    while kinds := [kind for kind in slips if slips[kind]]:
        kind = draw.choice(kinds)
        yield kind, replaced(tree, *slips[kind].pop(draw.randrange(len(slips[kind]))))


def cases(file: dict[str, Any], name: str, count: int, seed: int) -> Iterator[Case]:
    entry, reading = file["claims"][name], Reading(file)
    text, given = (entry, []) if isinstance(entry, str) else (entry["claim"], entry["given"])
    tree = parse(text)

    def holds(claim: Any) -> bool | None:
        if is_out_of_reach(claim.left, file):
            claim = ast.Compare(tree.comparators[0], claim.ops, claim.comparators)
        return reading.holds(claim, given)

    if not holds(tree):
        raise SystemExit(f"{file['title']}, {name}: the plain reading does not find it true.")
    yield Case(name, text, given, False, True)
    found: list[bool] = []
    for kind, mutant in mutants(tree, file, random.Random(f"{seed} {text}")):
        try:
            resolvent.load({**file, "claims": {name: written(mutant)}})
        except InputError:  # as for shapes that no longer fit
            continue
        if (is_true := holds(mutant)) is not None:
            found.append(is_true)
            yield Case(f"{name}_{kind}_{len(found)}", written(mutant), given, True, is_true)
        if found.count(False) == count or len(found) == DRAWS_FOR_A_MUTANT * count:
            return


def columns(case: Case, verdict: str) -> list[str]:
    if not case.is_mutant:
        return [verdict]
    if case.is_true:
        return ["set aside", *["set aside and refuted"] * (verdict == "refuted")]
    return [f"mutant {verdict}" if verdict in ("refuted", "undecided") else "mutant passed"]


def targets(total: Counter[str]) -> dict[str, bool]:
    true, false = sum(total[key] for key in TRUE), sum(total[key] for key in FALSE[:3])
    proved, refuted = total["proved"], total["mutant refuted"]
    return {
        "No false claim passes": not total["mutant passed"],
        f"At least 98% of the false claims are refuted ({refuted} of {false})": 100 * refuted >= 98 * false,
        "No true claim is refuted": not total["refuted"] + total["set aside and refuted"],
        f"At least 70% of the true claims are proved ({proved} of {true})": 100 * proved >= 70 * true,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", type=Path, default=sorted(CLAIMS.glob("*.toml")))
    parser.add_argument("--mutants", type=int, default=1, help="false mutants for each claim")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--every", type=int, default=1, help="take one claim in this many")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for each claim")
    options = parser.parse_args()
    rows: dict[str, Counter[str]] = defaultdict(Counter)
    for path in options.files:
        file = tomllib.loads(path.read_text(encoding="utf-8"))
        names = list(file["claims"])[:: options.every]
        made = [case for name in names for case in cases(file, name, options.mutants, options.seed)]
        claims = {case.name: {"claim": case.claim, "given": case.given} for case in made}
        start = time.monotonic()
        verdicts = resolvent.verify({**file, "claims": claims}, seed=options.seed, timeout=options.timeout)
        rows[file["title"]]["milliseconds"] += round(1000 * (time.monotonic() - start))
        for case in made:
            found = verdicts[case.name]
            rows[file["title"]].update(columns(case, found.verdict))
            if found.verdict not in (("proved", "confirmed") if case.is_true else ("refuted",)):
                truth = f"{path.stem}, {case.name} is {str(case.is_true).lower()} but {found.verdict}"
                print(f"{truth}: {case.claim}\n    {found.evidence}", file=sys.stderr, flush=True)
        print(f"{path.stem}: {dict(rows[file['title']])}", file=sys.stderr, flush=True)
    rows["All"] = sum(rows.values(), Counter())
    print(f"| Kind | {' | '.join(key.capitalize() for key in TRUE + FALSE)} | Seconds |\n|{'---|' * 10}")
    for kind, row in rows.items():
        counts = " | ".join(str(row[key]) for key in TRUE + FALSE)
        print(f"| {kind} | {counts} | {row['milliseconds'] / 1000:.0f} |")
    met = targets(rows["All"])
    print("", *(f"{'met' if is_met else 'MISSED'}: {target}" for target, is_met in met.items()), sep="\n")
    return 0 if all(met.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
