"""Matrix expressions with kron, vec, hadamard and diag: read from text, or drawn at random."""

import random
from collections.abc import Sequence

import sympy as sp
from flint import fmpq

from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import PrecisionError, UndefinedError
from resolvent.derive.language.matrix_kinds import Arbitrary, Deterministic, Diagonal, Symmetric
from resolvent.derive.language.tensors import AsDiagonal, DiagonalOf, Hadamard, Kronecker, Vectorised
from resolvent.derive.proofs.matrix_values import Instance, entries_of, evaluate_exactly
from resolvent.reading import syntax
from resolvent.reading.expressions import matrix_reader
from resolvent.reading.scope import Scope

n, d, k = map(m.Size, "ndk")
DECLARED = {
    "A B C F": "matrix(n, n)",
    "D G": "matrix(d, d)",
    "H": "matrix(k, k)",
    "X Z": "matrix(n, d)",
    "Y": "matrix(d, n)",
    "u v": "matrix(n, 1)",
    "x y": "matrix(d, 1)",
    "w": "matrix(k, 1)",
    "M": "matrix(n*d, n*d)",
    "U": "matrix(n*d, k)",
    "z": "matrix(n*d, 1)",
    "S": "symmetric(n)",
    "T": "symmetric(d)",
    "P": "positive_definite(n)",
    "R": "positive_definite(d)",
    "Q": "orthogonal(n)",
    "L": "diagonal(n, [2, c])",
    "A2 B2": "matrix(2, 2)",
    "A4": "matrix(4, 4)",
}
VALUES = {"n": n, "d": d, "k": k, "c": sp.Symbol("c", positive=True), "t": sp.Symbol("t", real=True)}
VALUES["p"] = sp.Symbol("p", integer=True, positive=True)
for names, source in DECLARED.items():
    for name in names.split():
        VALUES[name] = matrix_reader(Scope(VALUES)).declared(name, syntax.parse(source))


def read(source: str) -> sp.Basic:
    return matrix_reader(Scope(VALUES)).value(syntax.parse(source))


def value(expression: sp.Basic, seed: int, sizes: Sequence[int] = (2, 3, 2)) -> list | None:
    """The entries in exact arithmetic, at matrices that the seed and their names fix. None if undefined."""
    counts = dict(zip((n, d, k), sizes, strict=True))
    matrices = {}
    for leaf in expression.atoms(m.Named) - expression.atoms(Deterministic):
        draw, shape = random.Random(f"{seed} {leaf.name}"), [int(size.subs(counts)) for size in leaf.shape]
        entries = [draw.randint(-9, 9) for _ in range(shape[0] * shape[1])]
        matrices[leaf.name] = leaf.example(sp.ImmutableMatrix(*shape, entries))
    scalars = {"c": sp.Rational(7, 2), "t": sp.Rational(-2, 3), "p": sp.S(3)}
    instance = Instance({size.name: count for size, count in counts.items()}, scalars, matrices)
    try:
        return entries_of(evaluate_exactly(expression, instance))
    except (UndefinedError, PrecisionError):
        return None


def agree(left: list, right: list) -> bool:
    pairs = zip(left, right, strict=True)
    return all(a == b if isinstance(a - b, fmpq) else (a - b).contains(0) for a, b in pairs)


def _size(sizes: list) -> sp.Expr:
    return sp.Mul(*sizes)


def drawn(draw: random.Random, rows: list, columns: list, depth: int, sizes: Sequence = (n, d)) -> m.Matrix:
    """The sides are lists of sizes, which are multiplied. Their order is shuffled at every level."""
    rows, columns = draw.sample(rows, len(rows)), draw.sample(columns, len(columns))
    shape = _size(rows), _size(columns)
    is_square = shape[0] == shape[1]

    def part(rows: list, columns: list) -> m.Matrix:
        return drawn(draw, rows, columns, depth - 1, sizes)

    kinds = ["kron"] * 5 * (len(rows + columns) > 2) + ["vec"] * 4 * (len(rows) > 1 and not columns)
    if depth > 0:
        kinds += ["product"] * 4 + ["sum", "transpose", "hadamard", "kron"]
        kinds += ["inverse", "diagonal"] * is_square + ["diag"] * (not columns)
    match draw.choice([*kinds, "leaf"]) if depth > -2 else "leaf":
        case "kron":
            s, t = (draw.choice([len(side) // 2, draw.randint(0, len(side))]) for side in (rows, columns))
            return Kronecker(part(rows[:s], columns[:t]), part(rows[s:], columns[t:]))
        case "vec":
            return Vectorised(part(rows[:1], rows[1:]))
        case "product":
            inner = draw.choice([rows, columns, draw.choices(sizes, k=draw.randint(0, 2))])
            return part(rows, inner) @ part(inner, columns)
        case "sum":
            return part(rows, columns) + draw.choice([1, -2, VALUES["t"]]) * part(rows, columns)
        case "transpose":
            return part(columns, rows).T
        case "hadamard":
            return Hadamard(part(rows, columns), part(rows, columns))
        case "inverse":
            return m.Inverse(part(rows, columns))
        case "diagonal":
            return AsDiagonal(part(rows, []))
        case "diag":
            return DiagonalOf(part(rows, rows))
    leaves = [Arbitrary(f"{name}{shape}", *shape) for name in "AB"]
    if is_square:
        leaves += [m.Identity(shape[0]), Symmetric(f"S{shape}", *shape)]
    if shape == (n, n):
        leaves.append(Diagonal("L", n, n, sp.Tuple(2, 5), sp.Tuple(sp.S.Half, sp.S.Half)))
    return draw.choice(leaves)


def expression(seed: int, depth: int = 3) -> sp.Basic:
    """A matrix or a scalar, over sizes that differ, coincide or are numbers."""
    draw = random.Random(seed)
    sizes = draw.choice([(n, d), (n, d), (n,), (sp.S(2), sp.S(3)), (n, sp.S(2))])
    rows, columns = (draw.choices(sizes, k=draw.randint(0, 2)) for _ in range(2))
    if kind := draw.choice([None, None, None, m.Trace, m.Trace, m.Determinant]):
        return kind(drawn(draw, rows, rows, depth, sizes))
    return drawn(draw, rows, draw.choice([rows, columns]), depth, sizes)
