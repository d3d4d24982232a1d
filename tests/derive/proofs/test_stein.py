"""Stein's identity as a step of a proof."""

import itertools
import random

import numpy as np
import pytest
import sympy as sp

from resolvent.derive.calculus.matrices.means.closing import averaged
from resolvent.derive.calculus.matrices.means.integrability import Degree
from resolvent.derive.calculus.matrices.means.stein import Terms
from resolvent.derive.language.errors import UndefinedError
from resolvent.derive.language.printing import text
from resolvent.derive.proofs.means import prove_means
from resolvent.reading.files import build_model

DOCUMENT = {
    "parameters": {"v": "positive", "a": "positive", "z": "upper", "w": "complex", "t": "real"},
    "matrices": {
        "X": "gaussian(n, d)",
        "W": "wigner(d, variance=v)",
        "x": "gaussian(d, 1)",
        "A": "matrix(d, d)",
        "b": "matrix(d, 1)",
        "Sigma": "covariance(d)",
        "R": "inv(W - z*I)",
        "V": "inv(W + Sigma - z*I)",
        "S": "inv(X.T @ X + a*I)",
        "T": "inv(sqrt(Sigma) @ X.T @ X @ sqrt(Sigma) + a*I)",
    },
    "definitions": {"m": "tr(R)/d"},
}


def read(claim):
    model = build_model(DOCUMENT | {"claims": {"c": claim}}, "stein")
    return model.claims[0], [p.symbol for p in model.parameters if p.domain.kind == "upper"]


def proof(claim):
    claim, upper = read(claim)
    return prove_means(*averaged(claim.links[0].sides, upper=upper).formula, upper, claim.given)


@pytest.mark.parametrize(
    ("claim", "right", "slip"),
    [
        ("E(W @ R, W) = -v*E(tr(R)*R + {}, W)", "R @ R", "2*R @ R"),
        ("E(W @ A @ R, W) = -v*E(tr(A @ R)*R + R @ {} @ R, W)", "A.T", "A"),
        ("1 + z*E(m, W) = -v*d*{} - v*E(tr(R^2), W)/d", "E(m^2, W)", "E(m, W)^2"),
        ("(Sigma - z*I) @ E(V, W) = I {} v*E(tr(V)*V + V^2, W)", "+", "-"),
        ("I - a*E(S, X) = E(({})*S + a*tr(S)*S + a*S^2, X)", "n - d - 1", "n - d"),
        ("E(X.T @ X @ S, X) = E(n*S - tr(X.T @ X @ S)*S - {}, X)", "S @ X.T @ X @ S", "S @ S"),
        ("I - a*E(T, X) = {} @ E((n - d - 1)*T + a*tr(T)*T + a*T^2, X)", "Sigma", "sqrt(Sigma)"),
        ("E((m - E(m, W))^2, W) = E(m^2, W) - {}", "E(m, W)^2", "E(m^2, W)"),
        ("E((R - E(R, W))^2, W) = E(R^2, W) - {}", "E(R, W)^2", "E(R^2, W)"),
        ("tr(A @ E(R, W)) = E({}, W)", "tr(R @ A)", "tr(R)*tr(A)/d"),
        ("diff(E(R, W), z) = {}", "E(R^2, W)", "E(R, W)^2"),
        ("E(tanh(b.T @ x)*x, x) = {}E(diff(tanh(b.T @ x), x), x)", "", "2*"),
        ("E(exp(b.T @ x)*x, x) = b*{}", "E(exp(b.T @ x), x)", "exp(E(b.T @ x, x))"),
        ("E(entrywise(tanh, A @ x) @ x.T, x) = E(diff(entrywise(tanh, A @ x), x.T), x){}", "", ".T"),
        ("E(x.T @ entrywise(tanh, A @ x), x) = E(tr(diff(entrywise(tanh, A @ x), x.T){}), x)", "", " @ A"),
    ],
)
def test_an_identity_is_proved_and_its_slip_is_not(claim, right, slip):
    assert proof(claim.format(right))
    assert proof(claim.format(slip)) is None


@pytest.mark.parametrize(
    "inverse", ["inv(W - t*I)", "inv(W - w*I)", "inv(W + A - z*I)", "inv(W + a*I)", "inv(W + z*Sigma)"]
)
def test_a_resolvent_that_may_be_unbounded_gives_no_identity(inverse):
    assert proof(f"E(W @ {inverse}, W) = -v*E(tr({inverse})*{inverse} + {inverse}.T @ {inverse}, W)") is None


def test_the_sign_of_a_shift_may_be_given():
    s = "inv(X.T @ X + t*I)"
    claim = f"I - t*E({s}, X) = E((n - d - 1)*{s} + t*tr({s})*{s} + t*{s}^2, X)"
    assert proof(claim) is None
    assert proof({"claim": claim, "given": ["t > 0"]})


@pytest.mark.parametrize(
    "claim",
    [
        "E(sign(b.T @ x)*x, x) = 0",
        "E(exp(norm(x)^2)*x, x) = 2*E(exp(norm(x)^2)*x, x)",
        "E(R, W) = R",
        "E(R @ W, W) = E(R, W) @ W",
        "E(tanh(x.T @ W @ x), W) = E(tanh(x.T @ W @ x), x)",
    ],
)
def test_jumps_poles_and_free_matrices_give_no_proof(claim):
    assert proof(claim) is None


def test_a_pole_that_has_no_mean_is_refused_before_stein_is_tried():
    claim = "E(x/(b.T @ x), x) = -b*E(1/(b.T @ x)^2, x)"
    with pytest.raises(UndefinedError, match="not known to exist"):
        proof(claim)
    assert prove_means(*read(claim)[0].links[0].sides, [], ()) is None


@pytest.mark.slow
def test_random_relations_hold_by_quadrature():
    """A Wigner matrix of order 2 has three entries, so Gauss-Hermite nodes give its means."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(24)
    grid, weights = np.array(list(itertools.product(nodes, repeat=3))), weights / weights.sum()
    weight = np.einsum("i,j,k->ijk", weights, weights, weights).reshape(-1, 1, 1)
    v, z, rng = 0.5, 0.3 + 4j, random.Random(3)
    w = np.sqrt(v) * grid[:, [0, 1, 1, 2]].reshape(-1, 2, 2) * np.array([[2**0.5, 1], [1, 2**0.5]])

    class Stack(np.ndarray):
        T = property(lambda self: self.swapaxes(-1, -2))

        def __pow__(self, k):
            return np.linalg.matrix_power(self, k) if self.shape[-1] == 2 else super().__pow__(k)

    names = {"W": w, "A": np.array([[1.0, 2], [-1, 3]]), "I": np.eye(2)}
    names = {name: array.view(Stack) for name, array in names.items()} | {"v": v, "z": z, "d": 2}
    names |= {
        "inv": np.linalg.inv,
        "tr": lambda x: np.trace(x, axis1=-2, axis2=-1)[..., None, None].view(Stack),
    }
    names["R"], count = np.linalg.inv(w - z * np.eye(2)).view(Stack), 0
    for _ in range(8):
        word, traced = (" @ ".join(rng.choices(["W", "R", "R", "A", "A.T"], k=k)) for k in (3, 2))
        claim, upper = read(f"E(tr({traced})*{word} @ R, W) = 0")
        node = claim.links[0].lhs
        terms = Terms(node.body, Degree(node.variables, upper), ())
        for relation in itertools.islice(itertools.chain(terms.plain(), terms.hidden()), 5):
            left, right = (
                np.sum(weight * np.asarray(eval(text(x).replace("inv(W - z*I)", "R"), names)), axis=0)
                for x in relation
            )
            np.testing.assert_allclose(left, right, rtol=1e-7, atol=1e-12, err_msg=text(sp.Tuple(*relation)))
            count += 1
    assert count > 30
