"""Random scalars and matrices in the file syntax, for tests of calculus on matrices."""

import random
import tomllib

import sympy as sp

from resolvent.derive.language import matrices as m
from resolvent.derive.proofs.matrix_values import Instance
from resolvent.reading.files import build_model

HEADER = """
[parameters]
k = "positive integer"
l = "integer"
t = "positive"
[matrices]
A = "matrix(n, n)"
B = "matrix(n, n)"
D = "matrix(n, d)"
W = "matrix(d, n)"
V = "matrix(d, d)"
S = "symmetric(n)"
P = "positive_definite(n)"
Q = "orthogonal(n)"
G = "gaussian(n, d)"
u = "matrix(n, 1)"
y = "matrix(n, 1)"
a = "matrix(d, 1)"
r = "matrix(1, d)"
[definitions]
one = "diag(I(n))"
"""
LEAVES = {"nn": "A A B S P Q I(n)", "nd": "D", "dn": "W", "dd": "V I(d)", "n1": "u u y", "d1": "a", "1d": "r"}


def model_of(source):
    document = tomllib.loads(HEADER)
    document["definitions"]["f"] = source
    return build_model(document, "formula")


def read(source):
    model = model_of(source)
    return {**model.definitions, **model.matrices}["f"]


def instance(formula, seed, **scalars):
    """Sevenths, so that a matrix is seldom singular."""
    rng, sizes = random.Random(seed), {"n": 3, "d": 2}
    matrices = {}
    for leaf in sp.ordered(formula.atoms(m.Named)):
        rows, columns = (sizes.get(str(side), 1) for side in leaf.shape)
        entries = [sp.Rational(rng.choice((1, -1)) * rng.randint(1, 9), 7) for _ in range(rows * columns)]
        matrices[leaf.name] = leaf.example(sp.ImmutableMatrix(rows, columns, entries))
    scalars = {"k": 3, "l": -2, "t": sp.Rational(2, 3), **scalars}
    return Instance(sizes, {name: sp.S(x) for name, x in scalars.items()}, matrices)


class Formulas:
    def __init__(self, seed):
        self.rng = random.Random(seed)

    def matrix(self, shape, depth):
        rng, (rows, columns) = self.rng, shape
        if depth <= 0:
            if shape in LEAVES:
                return rng.choice(LEAVES[shape].split())
            return "(y.T @ u)" if shape == "11" else f"{rng.choice(LEAVES[shape[::-1]].split())}.T"

        def part(shape=shape):
            return self.matrix(shape, depth - rng.randint(1, 2))

        if shape == "11":
            return f"({part('1n')} @ {part('n1')})"
        inner = rng.choice("nd1" if "1" not in shape else "nd")
        forms = [
            lambda: f"({part()} {rng.choice('+-')} {part()})",
            *[lambda: f"({part(rows + inner)} @ {part(inner + columns)})"] * 3,
            lambda: f"{part(shape[::-1])}.T",
            lambda: f"({self.scalar(depth - 2)}*{part()})",
            lambda: f"hadamard({part()}, {part()})",
            lambda: f"entrywise({rng.choice(['x^2', 'x^3 - t*x', '1/(1 + x^2)', 'tr(A)*x^2'])}, {part()})",
            lambda: f"(kron({part(rows + '1')}, {part('1' + columns)}))",
            lambda: (
                f"(stack([[{part(rows + 'n')}, {part(rows + 'd')}]]) @ stack([[{part('n' + columns)}], "
                f"[{part('d' + columns)}]]))"
            ),
        ]
        if rows == columns:
            forms += [
                lambda: f"inv({part()})",
                lambda: f"inv({part()} + t*I)",
                lambda: f"diag({part(rows + '1')})",
                lambda: f"({part()}^{rng.choice(['2', 'k', 'l'])})",
                lambda: f"sum({part()}^j @ {part()}, j, 0, k)",
            ]
        elif columns == "1":
            forms.append(lambda: f"diag({part(rows + rows)})")
        elif rows != "1":
            forms.append(lambda: f"pinv({self.matrix(shape[::-1], 0)} + {part(shape[::-1])}/5)")
        return rng.choice(forms)()

    def scalar(self, depth):
        rng = self.rng
        if depth <= 0:
            return rng.choice(["2", "t", "(-1/3)", "tr(A)", "(u.T @ y)"])

        def part(shape):
            return self.matrix(shape, depth - 1)

        side = rng.choice("nd")
        forms = [
            *[lambda: f"tr({part(side * 2)})"] * 2,
            lambda: f"det({part(side * 2)})",
            lambda: f"norm({part(side + rng.choice('nd1'))})^2",
            lambda: f"tr({part('1' + side)} @ {part(side + '1')})",
            lambda: f"({self.scalar(depth - 1)} {rng.choice('+-*/')} {self.scalar(depth - 1)})",
            lambda: f"tr(vec({part('nd')}).T @ kron({part('dd')}, {part('nn')}) @ vec({part('nd')}))",
            lambda: f"det(kron({part('dd')}, {self.matrix('dd', 0)}) + t*I)",
        ]
        return rng.choice(forms)()
