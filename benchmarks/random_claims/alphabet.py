"""The names of matrices in exact claims, and a statement from a row of a table."""

import re

from .scene import Scene, Statement, fill

Row = tuple[str, str, str]
DECLARED = {
    "matrix(n, n)": "A B C F",
    "matrix(d, d)": "D G",
    "matrix(n, d)": "X Y",
    "matrix(n, 1)": "u v",
    "matrix(d, 1)": "x y",
    "symmetric(n)": "S H",
    "positive_definite(n)": "P R",
    "orthogonal(n)": "Q O",
    "covariance(n)": "Sigma Theta",
    "gaussian(n, d)": "Z",
    "gaussian(n, 1)": "g",
    "wigner(n)": "W",
}
# Each takes every value of its shape, so putting it for a letter keeps both an identity and a slip.
SQUARE = ("U", "U", "U", "U.T", "U + I", "U @ C", "U - 2*C")
OBLONG = ("U", "U", "U", "C @ U", "U/2", "U + u @ y.T")
SCALAR = re.compile(r"(tr|det|logdet|norm)\(")


def declared(scene: Scene, left: str, relation: str, right: str, true: bool, scalar: bool) -> Statement:
    """Declares the names that the sides use. lam is a positive number, and k a count."""
    names = set(re.findall(r"\w+", f"{left} {right}"))
    for kind, letters in DECLARED.items():
        for name in (name for name in letters.split() if name in names):
            scene.sections.setdefault("matrices", {}).setdefault(name, kind)
    for name, domain, value in (("lam", "positive", "1/2"), ("k", "positive integer", 3)):
        if name in names and name not in scene.point:
            scene.parameter(name, domain, value, free=name == "lam")
    return Statement(left, relation, right, true, alone=not scalar)


def any_matrices(scene: Scene) -> dict[str, str]:
    """Formulas for M and N, which are any n × n matrices, and for U, which is any n × d matrix."""
    m, n = (fill(scene.pick(*SQUARE), name) for name in "AB")
    return {"M": m, "N": n, "U": fill(scene.pick(*OBLONG), "X")}


def equation(scene: Scene, row: Row, **parts: str) -> Statement:
    """From a side, what it equals, and a slip that fails for some matrices. The parts replace capitals."""
    true, parts = scene.chance(), parts or any_matrices(scene)
    left, right = (fill(side, **parts) for side in (row[0], row[1 if true else 2]))
    return declared(scene, left, "=", right, true, bool(SCALAR.match(left)))
