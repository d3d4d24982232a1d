"""The benchmark's labels, checked by evaluating each claim as written in mpmath and NumPy."""

import ast
import functools
import itertools
import operator
import random
import re
import sys
import tomllib

import numpy as np
import pytest
from mpmath import mp
from places import ROOT
from scipy.optimize import brentq

sys.path.append(str(ROOT / "benchmarks"))
from random_claims import compose, score
from random_claims.scene import Scene

FAMILIES = {family.__name__: family for _, families in compose.GENERAL.values() for family in families}
NAMED = {"real": "(-inf, inf)", "positive": "(0, inf)", "nonnegative": "[0, inf)", "nonpositive": "(-inf, 0]"}
OPERATORS = {"Add": operator.add, "Sub": operator.sub, "Mult": operator.mul, "Div": operator.truediv}
OPERATORS |= {"Pow": operator.pow, "MatMult": operator.matmul}
KINKED = {
    "abs": abs,
    "sign": mp.sign,
    "arg": mp.arg,
    "im": mp.im,
    "relu": lambda u: max(u, 0),
    "heaviside": lambda u: (1 + mp.sign(u)) / 2,
    "leaky_relu": lambda u, slope: max(u, slope * u),
    "log": lambda u: mp.log(u) if u else 1 / u,
}
FUNCTIONS = KINKED | {
    "max": max,
    "min": min,
    "elu": lambda u: u if u > 0 else mp.expm1(u),
    "hardtanh": lambda u: max(-1, min(u, 1)),
    "softplus": lambda u: mp.log1p(mp.exp(u)),
    "gelu": lambda u: u * mp.ncdf(u),
    "erfcx": lambda u: mp.exp(u * u) * mp.erfc(u),
    "normal_cdf": mp.ncdf,
    "normal_pdf": mp.npdf,
    "inv": lambda a: np.linalg.inv(a) if np.linalg.cond(a) < 1e7 else 1 / 0,
    "tr": lambda a: mp.mpf(np.trace(a)),
    "det": lambda a: mp.mpf(np.linalg.det(a)),
    "logdet": lambda a: mp.mpf(np.linalg.slogdet(a)[1]),
}
GRID = sorted({s * x for s in (1, -1) for x in [k / 8 for k in range(57)] + [1e3**k for k in range(-11, 2)]})


class Identity(float):
    """A multiple of I, of the size that its neighbour has."""


@functools.cache
def parse(text):
    return ast.parse(re.sub(r"\b1e([+-]?\d{3})", r"(10**\1)", text.replace("^", "**")), mode="eval").body


class Reading:
    """A document's formulas at a point. What is undefined there raises ZeroDivisionError."""

    def __init__(self, document):
        self.document, self.kinks, self.bound = document, None, set()
        self.rough = "E(" in str(document)

    def value(self, node, at):
        match parse(node) if isinstance(node, str) else node:
            case ast.Constant(number):
                return mp.mpmathify(repr(number))
            case ast.Name(name) if name in at:
                return at[name]
            case ast.Name("I"):
                return Identity(1)
            case ast.Name("pi" | "inf" as name):
                return +getattr(mp, name)
            case ast.Name(name):
                return self.value(self.document["definitions"][name], at)
            case ast.List(items):
                return [self.value(item, at) for item in items]
            case ast.Attribute(matrix):
                return self.value(matrix, at).T
            case ast.UnaryOp(_, operand):
                return -self.value(operand, at)
            case ast.BinOp(left, op, right):
                return self.binary(type(op).__name__, self.value(left, at), self.value(right, at))
            case ast.Call(ast.Name("E" | "diff" | "limit" as name), (f, x, *rest), keywords):
                return getattr(self, name)(f, x.id, at, *rest, *(word.value for word in keywords))
            case ast.Call(ast.Name(name), arguments):
                values = [self.value(argument, at) for argument in arguments]
                if name in at:
                    return self.value(at[name], {"x": values[0]})
                if self.kinks is not None and name in KINKED:
                    self.kinks.append(mp.re(values[0]))
                if name == "sqrt" and isinstance(values[0], np.ndarray):
                    return np.sqrt(values[0])  # of a diagonal matrix
                result = (FUNCTIONS.get(name) or getattr(mp, name))(*values)
                return mp.chop(result) if isinstance(result, mp.mpc) else result

    def binary(self, name, a, b):
        size = next((len(x) for x in (a, b) if isinstance(x, np.ndarray)), None)
        if name == "Div" and self.kinks is not None:
            self.kinks.append(b)
        if size is None:
            return (
                Identity(OPERATORS[name](a, b)) if Identity in (type(a), type(b)) else OPERATORS[name](a, b)
            )
        a, b = (x * np.eye(size) if type(x) is Identity else x if np.ndim(x) else float(x) for x in (a, b))
        return np.linalg.matrix_power(a, int(b)) if name == "Pow" else OPERATORS[name](a, b)

    def E(self, f, z, at, law=None):
        name, numbers = (law.func.id, [self.value(a, at) for a in law.args]) if law else ("normal", [0, 1])
        if name == "discrete":
            return sum(self.value(f, at | {z: v}) for v in numbers[0]) / len(numbers[0])
        a, b = numbers[0], numbers[-1]
        centre, scale, ends, density = {
            "normal": lambda: (a, mp.sqrt(b), [-16, -4, 0, 4, 16], mp.npdf),
            "uniform": lambda: (a, b - a, [0, 0.5, 1], lambda t: 1),
            "semicircle": lambda: (0, mp.sqrt(a), [-2, 0, 2], lambda t: mp.sqrt(4 - t * t) / (2 * mp.pi)),
        }[name]()
        if not scale:
            return self.value(f, at | {z: centre})
        # The kinks are where an affine argument vanishes, which two values of it show.
        seen = []
        for t in (mp.pi, mp.pi + 1):
            self.kinks = []
            self.value(f, at | {z: centre + scale * t})
            seen.append(self.kinks)
        self.kinks = None
        cuts = {mp.pi - u / (v - u) for u, v in zip(*seen, strict=True) if u != v}
        cuts = sorted({*ends, *(cut for cut in cuts if ends[0] < cut < ends[-1])})

        def integrand(t):
            try:
                return self.value(f, at | {z: centre + scale * t}) * density(t)
            except ZeroDivisionError:
                return 0

        with mp.workdps(80 if "tanh(" in ast.unparse(f) else 30):  # A series needs the digits.
            method = "gauss-legendre" if "m" in at and not law else "tanh-sinh"  # The first is the faster.
            return mp.quad(integrand, cuts, maxdegree=6, method=method)

    def moved(self, f, at, x, value):
        at = at | {x: value}
        if "m" in at and self.rough:
            at["m"] = mp.findroot(functools.partial(self.residual, at), (at["m"], at["m"] + 1e-9), tol=1e-25)
        elif "m" in at:
            at["m"] = min(self.roots(at) or [1 / mp.zero], key=lambda root: abs(root - at["m"]))
        return self.value(f, at)

    def diff(self, f, x, at, order=None):
        """Differences from each side that the domain has, which must agree."""
        h, found = mp.ldexp(1, -22 if "matrices" in self.document else -30 if self.rough else -300), []
        for step in (step for step in (h, -h) if self.admits(x, at[x] + step)):
            y = [self.moved(f, at, x, at[x] + k * step) for k in range(3)]
            found.append(
                [self.binary("Div", v, step**k) for k, v in ((1, y[1] - y[0]), (2, y[2] - 2 * y[1] + y[0]))]
            )
        kept = 2 if order else 1
        if not all(close(a, b, 1e-4, 1e-4) for a, b in zip(found[0][:kept], found[-1], strict=False)):
            raise ZeroDivisionError
        return found[0][kept - 1]

    def limit(self, f, x, at, goal, side=None):
        """The value at the point, which the family put near the goal."""
        self.bound.add(x)
        found = self.value(f, at)
        return mp.inf if found > 1e6 else found

    def admits(self, name, value):
        domain = (self.document.get("parameters", {}) | self.document.get("unknowns", {}))[name]
        domain = domain["domain"] if isinstance(domain, dict) else domain
        if domain == "positive integer":
            return mp.isint(value) and value > 0
        domain = NAMED.get(domain, domain)
        low, high = self.value(f"[{domain[1:-1]}]", {})
        return low < value < high or (value, domain[0]) == (low, "[") or (value, domain[-1]) == (high, "]")

    def residual(self, at, m):
        left, right = self.document["system"]["equations"][0].split(" = ")
        try:
            return self.value(f"{left} - ({right})", at | {"m": mp.mpf(m)})
        except ZeroDivisionError:
            return mp.nan

    def roots(self, at):
        """By changes of sign on a grid, which holds the double roots of the families."""
        (equation,), residual = self.document["system"]["equations"], functools.partial(self.residual, at)
        values = [(mp.mpf(m), residual(m)) for m in ((-3, -1e-9, 0, 1e-9, 3) if "E(" in equation else GRID)]
        steps = 3 if "E(" in equation else 30
        found = [m for m, r in values if abs(r) <= (1e-29 if "E(" in equation else 0)]
        for (a, ra), (b, rb) in itertools.pairwise(values):
            if ra * rb < 0 and a not in found and b not in found:
                m = brentq(lambda m: float(mp.atan(residual(m))), a, b, xtol=1e-200, rtol=1e-12, disp=False)
                if abs(residual(m)) < 1e-6:  # not a pole
                    found.append(mp.findroot(residual, (m, m * (1 + 1e-12)), verify=False, maxsteps=steps))
        found, unknown = [m for m in found if self.admits("m", m)], self.document["unknowns"]["m"]
        if isinstance(unknown, dict):
            return [min(found, key=lambda m: abs(m - self.value(unknown["start"], {})))]
        return found

    def matrices(self, at, rng):
        """Large random matrices, or for exact claims small ones, ones of low rank and large identities."""
        declared = self.document.get("matrices", {})
        if "sizes" in self.document:
            sizes = {name: self.value(text, at) for name, text in self.document["sizes"].items()}
            at = at | {name: mp.nint(300 * size / min(sizes.values())) for name, size in sizes.items()}
            for name, text in declared.items():
                n, words = (
                    int(at["n"]),
                    {word.arg: self.value(word.value, at) for word in parse(text).keywords},
                )
                x = rng.normal(size=(n, int(at.get("d", n)))) * float(words.get("variance", 1)) ** 0.5
                if "diagonal" in text:
                    x = np.diag(
                        np.repeat(words["values"], [int(n * w) for w in words["weights"]]).astype(float)
                    )
                at[name] = (x + x.T) / 2**0.5 if "wigner" in text else x
            yield at
            return
        draws = (
            lambda n, d: rng.normal(size=(n, d)),
            lambda n, d: np.outer(rng.integers(-3, 4, n), rng.integers(-3, 4, d)) * 1.0,
        )
        trials = [(n, draw) for n in (1, 2, 3) for draw in draws] * 30 + [
            (2, lambda *size: np.zeros(size)),
            (90, lambda n, d: 3 * np.eye(n, d)),
        ]
        for n, draw in trials if declared else trials[:1]:
            shapes = {name: (n, n + ("d" in text)) for name, text in declared.items()}
            yield (
                at
                | {"n": mp.mpf(n), "d": mp.mpf(n + 1)}
                | {name: draw(*shape) for name, shape in shapes.items()}
            )

    def holds(self, text, at, tolerance):
        parts = re.split(r" ([<>!]?=|[<>]) ", text)
        if "O(" in parts[-1]:
            known, gauge = re.fullmatch(r"(.*?)O\(([^,]*).*\)", parts[-1]).groups()
            self.bound.add(next(iter(self.document["parameters"])))
            return abs(self.value(f"({parts[0]} - ({known} 0))/({gauge})", at)) < 1e6
        sides = [self.value(side, at) for side in parts[::2]]
        for a, relation, b in zip(sides, parts[1::2], sides[1:], strict=False):
            found = "=" if close(a, b, *tolerance) else "!" if relation in ("=", "!=") else "<>"[a > b]
            if found not in relation.replace("!=", "!"):
                return False
        return True

    def outcomes(self, point, tolerance):
        """Whether the claim holds, at each root and each draw of the matrices where it is defined."""
        (claim,) = self.document["claims"].values()
        claim, domains = (
            claim if isinstance(claim, dict) else {"claim": claim},
            self.document.get("parameters", {}),
        )
        at = {x: text if domains[x] == "function" else self.value(text, {}) for x, text in point.items()}
        if not all(isinstance(v, str) or self.admits(x, v) for x, v in at.items()):
            return
        if not all(self.holds(condition, at, (0, 0)) for condition in claim.get("given", [])):
            return
        for root in [{"m": m} for m in self.roots(at)] if "system" in self.document else [{}]:
            for full in self.matrices(at | root, np.random.default_rng(0)):
                try:
                    yield self.holds(claim["claim"], full, tolerance)
                except ZeroDivisionError:
                    continue


def close(a, b, relative, absolute):
    if isinstance(a, np.ndarray):
        return np.abs(a - b).max() <= relative * np.abs(a).max() + absolute
    return a == b or (mp.isfinite(a - b) and abs(a - b) <= relative * max(abs(a), abs(b)) + absolute)


def accuracy(document):
    """The digits to work with, and the relative and absolute error of a side."""
    text = str(document)
    if "sizes" in document:
        finite = re.search(r" [<>] |\([nd] \+ \d|= d'", text)
        return 30, (1e-12, 0) if finite else (0.04, 0.02)
    if "matrices" in document:
        return 30, (1e-3, 1e-4) if "diff" in text else (1e-7, 1e-9)
    if "limit" in text or "O(" in text:
        return 1500, (0.02, 1e-6)
    if "E(" in text:
        return 40, (1e-4, 1e-4) if "diff" in text else (1e-18, 1e-22)
    return (300, (1e-40, 1e-40)) if "diff" in text else (500, (1e-300, 1e-300))


def check_label(document, truth, point, rng, tries=4):
    """A false claim fails at its point. A true one holds there, and at other points of the domain."""
    reading, (digits, tolerance) = Reading(document), accuracy(document)
    with mp.workdps(digits):
        outcomes = list(reading.outcomes(point, tolerance))
        assert outcomes and all(outcomes) == truth, f"at {point}:\n{score.toml(document)}"
        # Finite matrices converge too slowly near their thresholds.
        pool = f"0 1/2 -1/2 3 -3 {'' if 'sizes' in document else '1 -1 3/2 -3/2 2 -2 5 inf'}".split()
        for _ in range(tries * truth):
            other = dict(point)
            for x, domain in document.get("parameters", {}).items():
                if domain == "function":
                    other[x] = rng.choice(["sign(x - 1/2)", "relu(x) - 1", "sin(x) + x^2"])
                elif x not in reading.bound:
                    other[x] = rng.choice(
                        [v for v in pool if reading.admits(x, reading.value(v, {}))] or [point[x]]
                    )
            assert all(reading.outcomes(other, tolerance)), f"at {other}:\n{score.toml(document)}"


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_labels_its_statements_rightly(name):
    rng = random.Random(name)
    for _ in range(8):
        scene = Scene(rng)
        left, relation, right, true, _ = FAMILIES[name](scene)
        check_label(compose.document(scene, "c", f"{left} {relation} {right}"), true, scene.point, rng, 2)


@pytest.mark.slow
def test_composition_keeps_the_labels():
    """Only claims that can be evaluated to many digits, since a perturbation may be tiny."""
    claims = [compose.draw(0, index) for index in range(200)]
    precise = [claim for claim in claims if not re.search(r"limit|[EO]\(|matrices", str(claim.document))]
    assert len(precise) > 50
    for claim in precise:
        check_label(claim.document, claim.truth, claim.point, random.Random(0), 2)


def test_a_claim_depends_only_on_its_seed_and_index_and_is_shown_as_toml():
    claims = [compose.draw(3, index) for index in range(100)]
    assert compose.draw(3, 57) == claims[57] != compose.draw(4, 57)
    assert 35 < sum(claim.truth for claim in claims) < 65
    assert all(tomllib.loads(score.shown(claim)) == claim.document for claim in claims)


def test_the_score_allows_no_wrong_verdict_and_few_undecided():
    def records(*verdicts):
        return [
            score.Record(0, "kinks", {}, True, verdict, verdict == "proved", 0.0, "") for verdict in verdicts
        ]

    right = ["proved"] * 16 + ["confirmed"]
    assert score.passes(records(*right, *["undecided"] * 3))
    assert not score.passes(records(*right, *["undecided"] * 4))
    assert not score.passes(records(*right, "refuted"))
    assert "| kinks | 19 | 16 | 1 | 1 | 1 | 1 | 16 |" in score.summary(
        records(*right, "refuted", "undecided")
    )


@pytest.mark.slow
def test_a_sample_gets_no_wrong_verdict():
    records = list(score.verified([compose.draw(0, index) for index in range(120)], timeout=15, seed=0))
    assert not [score.shown(record) for record in records if record.wrong]
    assert sum(record.decided for record in records) >= 0.85 * len(records)
