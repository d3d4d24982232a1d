"""The labels of the benchmark's matrix algebra, checked by evaluating each claim as written in NumPy.

Every value is a stack of matrices, and a scalar is 1 × 1. Derivatives are differences, and means are sampled.
"""

import ast
import random
import sys

import numpy as np
import pytest
from places import ROOT
from scipy.optimize import brentq

sys.path.append(str(ROOT / "benchmarks"))
from random_claims import compose, score
from random_claims.scene import Scene

FAMILIES = {family.__name__: family for _, families in compose.ALGEBRA.values() for family in families}
DRAWS = 40_000


class Identity(float):
    """A multiple of I, of the size that its neighbour has."""


def scalar(x):
    return np.asarray(x, dtype=float)[..., None, None]


def beside(a, b):
    """Both as arrays."""
    return [x * np.eye(y.shape[k]) if type(x) is Identity else x for x, y, k in ((a, b, -2), (b, a, -1))]


def inv(a):
    if a.ndim == 2 and np.linalg.cond(a) > 1e4:
        raise ZeroDivisionError
    return np.linalg.inv(a)


def sqrt(a):
    values, vectors = np.linalg.eigh(a)
    return (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T


def kron(a, b):
    blocks = a[..., :, None, :, None] * b[..., None, :, None, :]
    return blocks.reshape(*blocks.shape[:-4], a.shape[-2] * b.shape[-2], -1)


FUNCTIONS = {
    "tr": lambda a: scalar(np.trace(a, axis1=-2, axis2=-1)),
    "det": lambda a: scalar(np.linalg.det(a)),
    "logdet": lambda a: scalar(np.linalg.slogdet(a)[1]),
    "norm": lambda a: scalar(np.linalg.norm(a, axis=(-2, -1))),
    "pinv": lambda a: np.linalg.pinv(a, rtol=1e-11),
    "vec": lambda a: a.T.reshape(-1, 1),
    "diag": lambda a: np.diag(a[:, 0]) if a.shape[1] == 1 else np.diag(a)[:, None],
    "hadamard": lambda a, b: np.multiply(*beside(a, b)),
    "I": lambda n: np.eye(int(n.item())),
} | {"inv": inv, "sqrt": sqrt, "kron": kron, "exp": np.exp, "abs": np.abs}


def binary(op, a, b):
    if Identity in (type(a), type(b)) and isinstance(op, ast.Mult | ast.Div):
        a, b = (np.asarray(x).item() for x in (a, b))
        return Identity(a * b if isinstance(op, ast.Mult) else a / b)
    if type(a) is type(b) is Identity:
        return Identity(a + b if isinstance(op, ast.Add) else a - b)
    a, b = beside(a, b)
    if isinstance(op, ast.Pow) and a.shape[-1] > 1:
        return np.linalg.matrix_power(a, int(b.item()))
    if isinstance(op, ast.MatMult) and a.shape[-1] == b.shape[-2]:
        return a @ b
    known = {ast.Add: np.add, ast.Sub: np.subtract, ast.Div: np.divide, ast.Pow: np.power}
    return known.get(type(op), np.multiply)(a, b)


def parse(text):
    return ast.parse(text.replace("^", "**"), mode="eval").body


class Reading:
    def __init__(self, document, rng):
        self.document, self.rng, self.error = document, rng, 0

    def value(self, node, at):
        match parse(node) if isinstance(node, str) else node:
            case ast.Constant(number):
                return scalar(number)
            case ast.Name("I"):
                return Identity(1)
            case ast.Name(name):
                return at[name] if name in at else self.value(self.document["definitions"][name], at)
            case ast.Attribute(matrix):
                return self.value(matrix, at).mT
            case ast.UnaryOp(_, operand):
                return binary(ast.Mult(), scalar(-1), self.value(operand, at))
            case ast.BinOp(left, op, right):
                return binary(op, self.value(left, at), self.value(right, at))
            case ast.Call(ast.Name("E"), (body, ast.Name(name))):
                values = self.value(body, at | {name: self.matrix(name, at, (DRAWS,))})
                self.error = self.error + values.std(axis=0) / DRAWS**0.5
                return values.mean(axis=0)
            case ast.Call(ast.Name("sum"), (term, ast.Name(name), *ends)):
                low, high = (int(self.value(end, at).item()) for end in ends)
                return sum(self.value(term, at | {name: scalar(j)}) for j in range(low, high + 1))
            case ast.Call(ast.Name("diff"), (f, x, *second)):
                f = ast.Call(ast.Name("diff"), [f, x], []) if second else f
                return self.slope(f, getattr(x, "value", x).id, at, bool(second) or hasattr(x, "attr"))
            case ast.Call(ast.Name(name), arguments):
                return FUNCTIONS[name](*(self.value(argument, at) for argument in arguments))

    def slope(self, f, name, at, is_jacobian):
        x, h = at[name], 1e-3 if is_jacobian else 1e-6
        steps = h * np.eye(x.size).reshape(-1, *x.shape)
        found = np.hstack(
            [self.value(f, at | {name: x + e}) - self.value(f, at | {name: x - e}) for e in steps]
        )
        return (found if is_jacobian else found.reshape(x.shape)) / (2 * h)

    def matrix(self, name, at, draws=(), pattern="dense"):
        call = parse(self.document["matrices"][name])
        rows, columns = (int(self.value(call.args[k], at).item()) for k in (0, -1))
        x = self.rng.normal(size=(*draws, rows, columns))
        if call.func.id in ("gaussian", "wigner"):
            x *= np.sqrt(self.value(call.keywords[0].value, at)) if call.keywords else 1
            return x if call.func.id == "gaussian" else (x + x.mT) / 2**0.5
        if pattern == "low":
            x = np.outer(x[:, 0], self.rng.normal(size=columns)) * self.rng.choice([0.3, 3])
        elif pattern == "equal":
            x = np.eye(rows, columns) * self.rng.choice([0.3, 1, -1, 3])
        elif pattern == "spread":
            # Eigenvalues near 0 and near 4, in the same basis for each covariance.
            x = np.diag(np.repeat([0.1, 2], rows // 2))
        return {
            "symmetric": lambda: x + x.T,
            "covariance": lambda: x @ x.T,
            "positive_definite": lambda: x @ x.T + np.eye(rows) / 8,
            "orthogonal": lambda: np.linalg.qr(x)[0] * self.rng.choice([-1, 1], rows),
        }.get(call.func.id, lambda: x)()

    def solved(self, at):
        left, right = self.document["system"]["equations"][0].split(" = ")

        def residual(kappa):
            return self.value(f"{left} - ({right})", at | {"kappa": scalar(kappa)}).item()

        return at | {"kappa": scalar(brentq(residual, 1e-2, 1e2, rtol=1e-4))}

    def holds(self, left, relation, right, at, tolerance):
        self.error = 0
        a, b = self.value(left, at), self.value(right, at)
        a, b = (scalar(a), scalar(b)) if type(a) is type(b) is Identity else beside(a, b)
        assert a.shape == b.shape
        margin = tolerance * max(np.abs(a).max(), np.abs(b).max(), 1e-2) + 6 * self.error
        if relation == "=":
            return bool(np.all(np.abs(a - b) <= margin))
        assert np.allclose(b - a, (b - a).T, atol=margin)
        return bool(np.linalg.eigvalsh(b - a)[0] >= -margin)


def trials(document, text):
    """The sizes and the patterns of the matrices to try, and the relative error of a side."""
    if "sizes" in document:
        return [(100, 200, ["spread"])], 0.06
    if "inv(Z" in text:
        return [(14, 3, ["dense"])], 1e-9
    if "E(" in text:
        return [(2, 3, ["dense"]), (3, 2, ["dense"])], 1e-9
    if "diff(" in text:
        return [(2, 3, ["dense"]), (3, 2, ["dense"])] * 2, 2e-3
    mixes = (["dense"], ["low"], ["equal"], ["dense", "low", "equal"])
    return [(n, d, mix) for n, d in ((2, 3), (3, 2), (4, 4)) for mix in mixes] * 8, 1e-6


def outcomes(scene, left, relation, right):
    """Whether the statement holds, at each trial where it is defined."""
    document, rng = compose.document(scene, "c", f"{left} {relation} {right}"), np.random.default_rng(0)
    reading, (shapes, tolerance) = Reading(document, rng), trials(document, left)
    for n, d, mix in shapes:
        at = {name: reading.value(text, {}) for name, text in scene.point.items()}
        at |= {"n": scalar(n), "d": scalar(d)}
        at |= {name: reading.matrix(name, at, pattern=rng.choice(mix)) for name in document["matrices"]}
        try:
            yield reading.holds(
                left, relation, right, reading.solved(at) if "system" in document else at, tolerance
            )
        except ZeroDivisionError:
            continue


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_labels_its_statements_rightly(name):
    rng = random.Random(name)
    for _ in range(30):
        left, relation, right, true, _ = FAMILIES[name](scene := Scene(rng))
        found = list(outcomes(scene, compose.tidy(left), relation, compose.tidy(right)))
        assert found and all(found) == true, f"{left} {relation} {right}"


@pytest.mark.slow
def test_a_sample_gets_no_wrong_verdict():
    claims = [compose.draw(0, index, "algebra") for index in range(30)]
    records = list(score.verified(claims, timeout=15, seed=0))
    assert score.passes(records), [score.shown(r) for r in records if r.wrong or not r.decided]
