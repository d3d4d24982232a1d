"""The pencil, assembled at a small size, against the expression computed directly."""

from itertools import pairwise

import numpy as np
import pytest
import scipy.linalg
import sympy as sp

from resolvent.derive.calculus.matrices.linearisation import linearise
from resolvent.derive.calculus.matrices.scaling import leading
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.matrix_kinds import Arbitrary, Blocks, Diagonal, Gaussian, Wigner

D = 12
d, n = m.Size("d"), m.Size("n")
SIZES = {d: sp.S.One, n: sp.S(2)}
lam, t, z = sp.Symbol("lam", positive=True), sp.Symbol("t", real=True), sp.Symbol("z")
POINT = {lam: 0.7, t: -0.4, z: 0.3 + 0.8j, d: D, n: 2 * D}
half, third = sp.S.Half, sp.Rational(1, 3)

X, Y = Gaussian("X", n, d, 1 / n), Gaussian("Y", n, d, lam / d)
U, Q, H = Gaussian("U", n, d, 1), Gaussian("Q", d, d, 1 / d), Wigner("H", d, d, 1 / d)
S = Diagonal("S", d, d, (1, lam), (half, half))
T = Diagonal("T", d, d, (2, 3), (third, 2 * third))
N = Diagonal("N", n, n, (2, 3), (third, 2 * third))
B, C = Blocks("B", d, d, ((2, 1), (1, 3))), Blocks("C", d, d, ((1, 2, 0), (0, 1, 1), (0, 0, 4)))
ONE = m.Identity(m.ANY)
R = m.inv(X.T @ X + lam * ONE)
K = m.stack([[lam * ONE + S, X.T], [X, -2 * ONE]])


def root(matrix):
    return m.SquareRoot(matrix)


def pencil_of(node, steps=None):
    return linearise(node, lambda e: leading(e, SIZES, None), [] if steps is None else steps)


def number(scalar, point=POINT):
    return complex(sp.S(scalar).subs(point))


def draw(name, rows, columns):
    sample = np.random.default_rng(list(name.encode())).normal(size=(rows, columns))
    return (sample + sample.T) / np.sqrt(2) if name == "H" else sample


def direct(node, point=POINT):
    rows, columns = (int(size.subs(point)) for size in node.shape)
    inner = [direct(a, point) for a in node.args if isinstance(a, m.Matrix)]
    match node:
        case Gaussian() | Wigner():
            return draw(node.name, rows, columns) * np.sqrt(number(node.variance, point))
        case Diagonal():
            return np.diag(
                np.repeat([number(v, point) for v in node.entries], [int(w * rows) for w in node.weights])
            )
        case Blocks():
            return np.kron([[number(e, point) for e in r] for r in node.rows], np.eye(rows // len(node.rows)))
        case m.Stack():
            return np.block([[direct(cell, point) for cell in row] for row in node.args])
        case m.Slope():
            up, down = (direct(node.matrix, {**point, lam: point[lam] + h}) for h in (1e-5, -1e-5))
            return (up - down) / 2e-5
    return {
        m.Identity: lambda: np.eye(rows),
        m.Zero: lambda: np.zeros((rows, columns)),
        m.Scaled: lambda: number(node.scalar, point) * inner[0],
        m.Transposed: lambda: inner[0].T,
        m.Inverse: lambda: np.linalg.inv(inner[0]),
        m.SquareRoot: lambda: scipy.linalg.sqrtm(inner[0]),
        m.MatrixSum: lambda: sum(inner),
        m.MatrixProduct: lambda: np.linalg.multi_dot(inner),
    }[type(node)]()


def assembled(pencil):
    """L as a grid of arrays. Atoms follow one another within each of the `order` parts of a block."""
    count = sum(len(space.blocks) for space in pencil.spaces)
    sides = [int(pencil.space_of(block).size * D) for block in range(count)]
    grid = [[np.zeros((a, b), complex) for b in sides] for a in sides]
    for space in pencil.spaces:
        order = space.atoms[0].order
        owner = np.repeat(
            range(len(space.atoms)), [int(a.weight * space.size * D / order) for a in space.atoms]
        )
        for k, atom in enumerate(space.atoms):
            constant = np.array(atom.constant.subs(POINT).evalf(), complex)
            for a, i in enumerate(space.blocks):
                for b, j in enumerate(space.blocks):
                    small = constant[a * order : (a + 1) * order, b * order : (b + 1) * order]
                    grid[i][j] += np.kron(small, np.diag(owner == k))
    for e in pencil.entries:
        shape = sides[e.row], sides[e.column]
        sample = draw(e.matrix, *shape[::-1]).T if e.form == "transposed" else draw(e.matrix, *shape)
        grid[e.row][e.column] += number(e.coefficient) * sample / np.sqrt(D)
    starts = np.cumsum([0, *sides])
    return np.block(grid), [np.arange(a, b) for a, b in pairwise(starts)]


TRACED = [
    R,
    m.Identity(d),
    R @ R.T @ S + 3 * R - X.T @ X @ R @ R @ S,
    m.inv(U.T @ U + lam * n * ONE) @ U.T @ U @ U.T @ U,
    m.inv(root(S) @ X.T @ X @ root(S) + T @ Y.T @ Y @ T - z * ONE),
    m.inv(X @ B @ X.T + t * N @ X @ H @ X.T @ N + lam * ONE),
    m.inv(X.T @ Y + Y.T @ X + t * H @ H - lam * Y.T @ Y + 5 * ONE),
    m.inv((X + Y @ Q).T @ (X + Y @ Q) + (H + S) @ (H + T) @ (H + S) + lam * ONE),
    m.inv(Q @ C - z * ONE).T @ root(C) @ Q @ root(B) @ m.inv(B + T) @ H,
    m.inv(m.inv(R + H) @ R + Y.T @ X @ R @ Q + ONE),
    S @ H @ T @ H @ S,
    m.inv(K) @ K.T @ m.inv(K - z * ONE),
    m.inv(m.stack([[K, m.stack([[Q], [Y]])], [m.stack([[Q.T, Y.T]]), H]]) + lam * ONE),
    m.inv(m.stack([[S, B], [T, lam * ONE]])) @ m.stack([[H, Q], [None, ONE]]),
    m.Slope(lam, m.inv(root(S) @ Y.T @ Y + lam**2 * ONE) @ S),
    m.Slope(lam, m.inv(K)),
    root(B @ T @ B) @ C + m.inv(S),
]


@pytest.mark.parametrize("matrix", TRACED, ids=str)
def test_trace_is_a_block_of_the_inverse(matrix):
    pencil, order = pencil_of(m.tr(matrix))
    whole, at = assembled(pencil)
    inverse = np.linalg.inv(whole)
    found = sum(number(c) * inverse[at[i], at[j]].sum() for c, i, j in pencil.trace) * D ** float(order)
    assert found == pytest.approx(np.trace(direct(matrix)), rel=1e-7)


@pytest.mark.parametrize(
    "matrix", [X.T @ X + lam * ONE, K, Q @ S @ H, B + T, T @ X.T @ X @ T - z * ONE], ids=str
)
def test_logdet_keeps_the_determinant(matrix):
    pencil, _ = pencil_of(m.logdet(matrix))
    assert pencil.is_logdet
    assert np.linalg.det(assembled(pencil)[0]) == pytest.approx(
        np.linalg.det(direct(matrix)), rel=1e-9, abs=0
    )


@pytest.mark.parametrize(
    ("matrix", "blocks"),
    [(X.T @ X + lam * ONE, 2), (root(S) @ X.T @ X @ root(S) + Y.T @ Y + ONE, 5), (X @ B @ X.T, 3), (K, 2)],
    ids=str,
)
def test_symmetric_matrices_get_small_symmetric_pencils(matrix, blocks):
    whole, at = assembled(pencil_of(m.tr(m.inv(matrix)))[0])
    assert len(at) == blocks
    np.testing.assert_allclose(whole, whole.T, atol=1e-14)


@pytest.mark.parametrize(
    ("matrix", "shift"),
    [
        (X.T @ X - z * ONE, -sp.im(z)),
        (X.T @ (X + Y) + Y.T @ X + lam * ONE, 0),
        (H @ C @ H + H @ C.T @ H, 0),
        (H @ C @ H, None),
        (S @ H, None),
        (Q + ONE, None),
        (z * H, None),
        (H + z * S, None),
        (K + z * ONE, sp.im(z)),
        (m.stack([[z * ONE, X.T], [X, z * ONE]]), sp.im(z)),
        (m.stack([[z * ONE, X.T], [X, ONE]]), None),
        (H + R, 0),
        (H + m.inv(H + z * ONE), None),
    ],
    ids=str,
)
def test_shift(matrix, shift):
    assert pencil_of(m.tr(m.inv(matrix)))[0].inversions[0].shift == shift


def test_symbolic_weights_overlap_in_order():
    pencil, _ = pencil_of(m.tr(Diagonal("P", d, d, (5, 7), (lam, 1 - lam)) @ T))
    for share, expected in [(third / 2, (10 + 14) / 6 + 14), (half, 10 / 3 + 15 / 6 + 21 / 2)]:
        found = sum(-atom.weight.subs(lam, share) * atom.constant[0, 1] for atom in pencil.spaces[0].atoms)
        assert float(found) == pytest.approx(expected)


def test_terms_that_cancel_keep_their_order():
    """This is 3·I, and not the I that is left if the bracket counts as zero."""
    pencil, order = pencil_of(m.tr(2 * (U.T @ U + ONE - U.T @ U) + ONE))
    assert order == 1 and all(c == 0 for c, _, _ in pencil.trace)


def random_matrix(rng, depth):
    if depth == 0:
        return [Q, Q.T, H, S, T, B, C, X.T @ Y, X.T @ N @ X][rng.integers(9)]
    a, b = (random_matrix(rng, depth - 1) for _ in range(2))
    wide = m.stack([[a, b]])
    choices = [a @ b, a + t * b.T, m.inv(a + 7 * ONE), m.inv(a.T @ (b + b.T) @ a + z * ONE), wide @ wide.T]
    return choices[rng.integers(len(choices))]


@pytest.mark.parametrize("seed", range(12))
def test_random_expressions(seed):
    test_trace_is_a_block_of_the_inverse(random_matrix(np.random.default_rng(seed), 2))


def test_lower_order_drops_out_with_a_step():
    steps = []
    pencil, order = pencil_of(m.tr(m.inv(U.T @ U + lam * ONE)), steps)
    assert order == -1 and lam not in pencil.free_symbols and "lower order" in steps[0].reason


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (Arbitrary("A", d, d), "arbitrary"),
        (Wigner("V", 3, 3, 1), "fixed size"),
        (root(X.T @ X), "not a rational function"),
        (m.inv(S - ONE), "singular"),
        (root(Blocks("J", d, d, ((0, 1), (0, 0)))), "no square root"),
        (Diagonal("P", d, d, (5, 7), (lam, 1 - lam)) @ B, "joint form"),
        (K @ Wigner("V", n + d, n + d, 1 / d), "same blocks"),
        (m.product([R] * 200), "more than 256 blocks"),
        (m.product([H] * 2000), "more than 256 blocks"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(matrix, message):
    with pytest.raises(InputError, match=message):
        pencil_of(m.tr(matrix))
