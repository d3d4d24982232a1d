"""Closed forms of means, against the moments of single entries, one-dimensional integrals and sampling."""

import math
import random
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy as sp
from flint import fmpq, fmpz_mpoly_ctx

from resolvent.derive.calculus.matrices.means.closing import averaged
from resolvent.derive.calculus.matrices.means.monomials import TooLargeError
from resolvent.derive.language.errors import UndefinedError
from resolvent.derive.language.matrix_operators import Mean
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import as_text
from resolvent.derive.proofs.matrix_values import Instance, entries_of, evaluate_exactly
from resolvent.derive.proofs.means import prove_means
from resolvent.reading.files import build_model

FIXED = {"A": "dd", "B": "dd", "N": "nn", "C": "nd", "b": "d1"}
MATRICES = {
    "X": "gaussian(n, d, variance=4)",
    "W": "wigner(d, variance=9)",
    "x": "gaussian(d, 1)",
    "e": "gaussian(n, 1)",
    "Z": "gaussian(d, d)",
    "U": "gaussian(6, 5)",
    "Sigma": "covariance(d)",
    **{name: f"matrix({rows}, {columns})" for name, (rows, columns) in FIXED.items()},
    **{f"A{k}": "matrix(d, d)" for k in range(12)},
}
SHAPES = {"X": "nd", "W": "dd", "x": "d1", "e": "n1", **FIXED}


def read(source):
    document = {"parameters": {"a": "positive"}, "matrices": MATRICES, "claims": {"c": f"{source} = 0"}}
    return build_model(document, "means").claims[0].links[0].lhs


def value(formula, sizes, arrays):
    matrices = {name: sp.ImmutableMatrix(arrays[name].tolist()) for name in FIXED}
    return entries_of(evaluate_exactly(formula, Instance(sizes, {}, matrices)))


def fixed_arrays(rng, sizes):
    shapes = {name: [{**sizes, "1": 1}[side] for side in sides] for name, sides in FIXED.items()}
    return {name: rng.integers(-3, 4, shape).astype(object) for name, shape in shapes.items()}


class Entries:
    """Matrices of polynomials in independent standard normal variables."""

    def __init__(self, rng, sizes):
        n, d = sizes["n"], sizes["d"]
        self.ring = fmpz_mpoly_ctx.get(("g", n * d + 2 * d * d + d + n), "lex")
        letters = iter(self.ring.gens())

        def normal(*shape):
            return np.fromiter(letters, object, math.prod(shape)).reshape(shape)

        # Off the diagonal, G + G.T has variance 2. So a factor W stands for 3·(G + G.T)/√2.
        square = normal(d, d)
        self.own = {str(letter) for letter in square.flat}
        self.arrays = {
            "X": normal(n, d) * 2,
            "W": 3 * (square + square.T),
            "x": normal(d, 1),
            "e": normal(n, 1),
        }
        self.arrays |= fixed_arrays(rng, sizes)

    def mean(self, polynomial):
        total, is_own = fmpq(0), [str(letter) in self.own for letter in self.ring.gens()]
        for powers, c in (self.ring.constant(0) + polynomial).terms():
            if not any(k % 2 for k in powers):
                halves = sum(int(k) for k, own in zip(powers, is_own, strict=True) if own) // 2
                total += fmpq(c * math.prod(math.prod(range(1, int(k), 2)) for k in powers), 2**halves)
        return total


def drawn(rng, arrays, rows, columns, depth, with_tensors):
    """A random polynomial of this shape, as text and as an array."""

    def part(a, b):
        return drawn(rng, arrays, a, b, depth - 1, with_tensors)

    leaves = [(name, arrays[name]) for name, shape in SHAPES.items() if shape == rows + columns]
    leaves += [(f"{name}.T", arrays[name].T) for name, shape in SHAPES.items() if shape == columns + rows]
    if depth <= 0 and leaves:
        return rng.choice(leaves + [leaf for leaf in leaves if leaf[0][0] in "XWxe"] * 2)
    kinds = ["product"] * 4 + ["sum", "trace", "stack"] + ["hadamard", "diag", "kron"] * with_tensors
    kind = rng.choice(kinds) if depth > 0 and rows + columns != "11" else "product"
    if kind == "sum":
        (s, p), (t, q) = part(rows, columns), part(rows, columns)
        return f"({s} - 2*{t})", p - 2 * q
    if kind == "hadamard":
        (s, p), (t, q) = part(rows, columns), part(rows, columns)
        return f"hadamard({s}, {t})", p * q
    if kind == "trace":
        (s, p), (t, q) = part("d", "d"), part(rows, columns)
        return f"(tr({s})*{t})", q * np.diag(p).sum(keepdims=True)
    if kind == "diag" and rows != "1":
        (s, p), (t, q) = part(rows, rows), part(rows, columns)
        return f"(diag(diag({s})) @ {t})", np.diag(np.diag(p)) @ q
    if kind == "kron" and "1" not in rows + columns:
        (s, p), (t, q) = part(rows, "1"), part("1", columns)
        return f"kron({s}, {t})", p @ q
    if kind == "stack" and "1" not in rows + columns:
        (s, p), (t, q), (u, r), (v, w) = (
            part(rows, "n"),
            part(rows, "d"),
            part("n", columns),
            part("d", columns),
        )
        return f"(stack([[{s}, {t}]]) @ stack([[{u}], [{v}]]))", p @ r + q @ w
    inner = rng.choice("nd")
    (s, p), (t, q) = part(rows, inner), part(inner, columns)
    return f"({s} @ {t})", p @ q


@pytest.mark.slow
@pytest.mark.parametrize("with_tensors", [False, True])
def test_random_polynomials_have_the_means_of_their_entries(with_tensors):
    rng, telling = random.Random(17), 0
    for k in range(90):
        sizes = rng.choice([{"n": 3, "d": 2}, {"n": 1, "d": 2}, {"n": 2, "d": 3}, {"n": 2, "d": 1}])
        entries = Entries(np.random.default_rng(k), sizes)
        rows = rng.choice("nd")
        source, array = drawn(rng, entries.arrays, rows, rng.choice("nd1"), rng.choice([1, 2]), with_tensors)
        # A product with its own transpose has terms of even degree.
        other, middle = drawn(rng, entries.arrays, rows, rows, 0, False)
        source, array = f"{source}.T @ {other} @ {source}", array.T @ middle @ array
        closed = averaged(read(f"E({source}, [X, W, x, e])"))
        if closed.formula.has(Mean):
            assert with_tensors, source
            continue
        expected = [entries.mean(entry) for entry in array.flat]
        assert value(closed.formula, sizes, entries.arrays) == expected, source
        telling += any(expected)
    assert telling > 30


def test_high_moments_of_one_entry():
    one = {"n": 1, "d": 1}
    arrays = fixed_arrays(np.random.default_rng(0), one)
    moment = math.prod(range(1, 16, 2))
    assert value(averaged(read("E(tr(W^16), W)")).formula, one, arrays) == [18**8 * moment]
    assert value(averaged(read("E(tr((X.T @ X)^8), X)")).formula, one, arrays) == [4**8 * moment]


def test_a_claim_of_degree_eight_is_compared_in_one_spelling():
    word = [f"W @ A{k}" for k in range(8)]
    turned = [f"A{k}.T @ W" for k in (2, 1, 0, 7, 6, 5, 4, 3)]
    swapped = [word[1], word[0], *word[2:]]
    first, same, other = (
        averaged(read(f"E(tr({' @ '.join(w)}), W)")).formula for w in (word, turned, swapped)
    )
    assert prove_means(first, same)
    assert prove_means(first, other) is None


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("E((b + sqrt(Sigma) @ x) @ (b + sqrt(Sigma) @ x).T, x)", "b @ b.T + Sigma"),
        ("E((x.T @ A @ x)^2, x) - E(x.T @ A @ x, x)^2", "tr(A**2) + tr(A @ A.T)"),
        ("E(E(X @ Z @ Z.T @ X.T, Z), X)", "4*d**2*I"),
        ("E(diff(norm(X @ b - e)^2, b), [X, e])", "8*n*b"),
        ("E(stack([[W, A], [A, W]]) + I, W)", "stack([[I, A], [A, I]])"),
        ("E(stack([[W, x], [x.T, I(1)]]) @ stack([[A], [b.T]]), [W, x])", "stack([[0], [b.T]])"),
        ("E(det(U.T @ U), U)", "720"),
        ("E(entrywise(x^4, x), x)", "3*diag(I(d))"),
        ("E(inv(X.T @ X + a*I) @ (X.T @ X + a*I), X)", "I"),
        ("E(tr(inv(X.T @ X + a*I))*norm(e)^2, [X, e])", "E(n*tr(inv(X.T @ X + a*I)), X)"),
        ("E(stack([[x], [e]]) @ stack([[b], [e]]).T, [x, e])", "stack([[0, 0], [0, I]])"),
    ],
)
def test_results_are_collected(source, shown):
    assert text(averaged(read(source)).formula) == shown


def draws(sizes, count=40_000):
    rng = np.random.default_rng(5)
    arrays = fixed_arrays(rng, sizes)
    x = 2 * rng.standard_normal((count, sizes["n"], sizes["d"]))
    names = {"X": x, "e": rng.standard_normal((count, sizes["n"], 1)), "inv": np.linalg.inv}
    names |= {
        "pinv": lambda a: np.linalg.pinv(a, 1e-10),
        "tr": lambda a: np.einsum("kii->k", a)[:, None, None],
    }
    return arrays, names | {name: array.astype(float) for name, array in arrays.items()}


G, H = "inv(X.T @ X)", "X @ inv(X.T @ X) @ X.T"
TALL, WIDE = {"n": 18, "d": 3}, {"n": 3, "d": 18}


@pytest.mark.parametrize(
    ("body", "sizes", "condition"),
    [
        (G, TALL, "n > d + 1"),
        ("inv(X @ X.T)", WIDE, "d > n + 1"),
        (f"{G} @ A @ {G}", TALL, "n > d + 3"),
        (f"tr(A @ {G})*{G}", TALL, "n > d + 3"),
        (f"{G} @ A @ {G} @ B @ {G}", {"n": 26, "d": 3}, "n > d + 5"),
        ("inv((X @ A).T @ X @ A)", TALL, "n > d + 1"),
        (f"X.T @ X @ A @ {G} @ B @ X.T @ X", TALL, "n > d + 1"),
        (f"{H} @ N @ {H}", {"n": 4, "d": 3}, "n >= d"),
        (f"tr(N @ {H})*{H} @ N.T @ {H}", {"n": 4, "d": 2}, "n >= d"),
        (f"{G} @ X.T @ N @ X @ {G}", TALL, "n > d + 1"),
        (f"C @ {G} @ X.T @ C @ X.T @ N", TALL, "n > d"),
        (f"{G} @ X.T @ e @ e.T @ X @ {G}", TALL, "n > d + 1"),
        ("pinv(X.T @ X)", WIDE, "d > n + 1"),
        ("pinv(X) @ X @ A @ pinv(X) @ X", {"n": 2, "d": 3}, "d > n"),
        ("pinv(X) @ (X @ b + e) @ (X @ b + e).T @ pinv(X).T", WIDE, "d > n + 1"),
        ("pinv(X) @ (X @ b + e) @ (X @ b + e).T @ pinv(X).T", TALL, "n > d + 1"),
    ],
)
def test_inverse_moments_agree_with_sampling(body, sizes, condition):
    closed = averaged(read(f"E({body}, [X, e])"))
    at = {size: sizes[size.name] for size in read("X").shape}
    (case,) = (x for x in closed.cases or [closed] if all(c.xreplace(at) for c in x.conditions))
    assert list(map(text, case.conditions)) == [condition]
    arrays, names = draws(sizes, 10_000)
    sample = eval(body.replace(".T", ".swapaxes(-1, -2)"), names).reshape(10_000, -1)
    exact = np.array([float(x) for x in value(case.formula, sizes, arrays)])
    errors = sample.std(axis=0) / 100
    assert np.all(np.abs(sample.mean(axis=0) - exact) < 5 * errors)
    assert np.abs(exact).max() > 10 * errors.max()


@pytest.mark.parametrize("k", [1, 2, 3, 4])
def test_inverse_powers_of_a_norm_are_chi_squared_integrals(k):
    closed, d = averaged(read(f"E(1/norm(x)^{2 * k}, x)")), 2 * k + 2
    assert list(map(text, closed.conditions)) == [f"d > {2 * k}"]
    above, below = (
        mpmath.quad(lambda r, p=p: r**p * mpmath.exp(-r * r / 2), [0, mpmath.inf]) for p in (1, d - 1)
    )
    found = closed.formula.xreplace({read("x").shape[0]: d})
    assert float(Fraction(str(found))) == pytest.approx(float(above / below), rel=1e-12)


def test_a_direction_has_a_mean_at_every_size():
    closed = averaged(read("E(x @ x.T/norm(x)^2, x)"))
    assert (text(closed.formula), closed.conditions) == ("I/d", ())


def test_given_picks_the_case_of_a_pseudoinverse():
    formula, (n, d) = read("E(pinv(X) @ X, X)"), read("X").shape
    assert averaged(formula).formula == formula
    assert text(averaged(formula, [n > d + 4]).formula) == "I"
    assert text(averaged(formula, [n <= d]).formula) == "n*I/d"
    assert text(averaged(formula, [sp.Eq(n, 2), sp.Eq(d, 5)]).formula) == "n*I/d"


@pytest.mark.parametrize(
    "source",
    [
        "E(inv(Z), Z)",
        "E(inv(W), W)",
        "E(tr(inv(W)^2), W)",
        "E(inv(U.T @ U), U)",
        "E(inv(U @ U.T), U)",
        "E(inv(Z) @ x, [Z, x])",
    ],
)
def test_a_mean_that_does_not_exist_is_refused(source):
    with pytest.raises(UndefinedError, match="does not exist"):
        averaged(read(source))


def test_a_mean_that_exists_at_the_size_one_is_not_said_never_to():
    with pytest.raises(UndefinedError, match="is not known to exist"):
        averaged(read("E(inv(Z) - inv(Z).T, Z)"))


def test_a_mean_whose_terms_cancel_keeps_its_condition():
    closed = averaged(read(f"E(tr({G})*I - d*{G}, X)"))
    assert (text(closed.formula), text(closed.conditions[0])) == ("0", "n > d + 1")
    assert "exists for n > d + 1" in " ".join(as_text(closed.steps).split())


@pytest.mark.parametrize(
    "source",
    [
        "E(inv(W + A) @ x, [W, x])",
        "E(inv(X.T @ N @ X), X)",
        "E(pinv(X @ Sigma), X)",
        "E(1/tr(X.T @ X @ A), X)",
        "E(det(X.T @ X), X)",
        f"E(tr({G})^2 - tr({G}^2), X)",
        "E(inv(X @ X.T + C @ C.T) @ (X @ X.T + C @ C.T), X)",
    ],
)
def test_other_means_stay(source):
    assert averaged(read(source)).formula == read(source)


@pytest.mark.parametrize(
    ("body", "limit"),
    [
        ("tr(W^26)", "degree 26 in W"),
        (" @ ".join(f"W @ A{k}" for k in range(12)), "6000 terms"),
        (" @ ".join(f"{G} @ A{k} @ X.T @ X @ A{k + 4}" for k in range(4)), "20000 products"),
        (f"tr({G}^5)", "degree 5 in inv"),
        ("entrywise(x^6, W @ W)", "pairings"),
    ],
)
def test_a_mean_past_a_limit_is_refused(body, limit):
    with pytest.raises(TooLargeError, match=limit):
        averaged(read(f"E({body}, [W, X])"))
