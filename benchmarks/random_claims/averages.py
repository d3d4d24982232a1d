"""Means over Gaussian and Wigner matrices at finite sizes."""

from .alphabet import SCALAR, any_matrices, declared
from .scene import Scene, Statement, fill

# A function of one random matrix of unit variance, its degree, its mean, and a slip.
POLYNOMIALS = {
    "Z": (
        ("Z.T @ M @ Z", 2, "tr(M)*I", "n*tr(M)*I"),
        ("Z @ U.T @ Z", 2, "U", "n*U"),
        ("tr(U.T @ Z)^2", 2, "norm(U)^2", "d*norm(U)^2"),
        ("(Z.T @ Z)^2", 4, "n*(n + d + 1)*I", "n*(n + d)*I"),
        ("Z @ Z.T @ M @ Z @ Z.T", 4, "d^2*M + d*M.T + d*tr(M)*I", "d*(d + 1)*M + d*tr(M)*I"),
        ("tr(Z.T @ M @ Z)^2", 4, "d^2*tr(M)^2 + d*tr(M^2) + d*norm(M)^2", "d^2*tr(M)^2 + 2*d*tr(M^2)"),
        ("norm(Z)^4", 4, "n*d*(n*d + 2)", "n*d*(n*d + 1)"),
        ("tr((Z.T @ Z)^3)", 6, "n*d*(n^2 + d^2 + 3*n*d + 3*n + 3*d + 4)", "n*d*(n^2 + d^2 + 3*n*d)"),
    ),
    "g": (
        ("norm(M @ g - v)^2", 0, "norm(M)^2 + norm(v)^2", "tr(M^2) + norm(v)^2"),
        ("g @ g.T @ M @ g @ g.T", 4, "M + M.T + tr(M)*I", "2*M + tr(M)*I"),
        (
            "tr(g.T @ M @ g)*tr(g.T @ N @ g)",
            4,
            "tr(M)*tr(N) + tr(M @ (N + N.T))",
            "tr(M)*tr(N) + 2*tr(M @ N)",
        ),
        ("tr(v.T @ g)^4", 4, "3*norm(v)^4", "norm(v)^4"),
        ("norm(g)^6", 6, "n*(n + 2)*(n + 4)", "n*(n + 1)*(n + 2)"),
        ("kron(g, g)", 2, "vec(I(n))", "vec(I(n))/n"),
    ),
    "W": (
        ("W @ M @ W", 2, "M.T + tr(M)*I", "M + tr(M)*I"),
        ("tr(M @ W)^2", 2, "tr(M^2) + norm(M)^2", "2*norm(M)^2"),
        ("tr(W^4)", 4, "2*n^3 + 5*n^2 + 5*n", "2*n^3 + n"),
        ("tr(W^2)^2", 4, "n*(n + 1)*(n^2 + n + 4)", "n^2*(n + 1)^2"),
    ),
}
# With K for the inverse of Z.T @ Z and J for n - d, which must exceed the number that comes first.
INVERSES = (
    (1, "K", "I/(J - 1)", "I/J"),
    (1, "tr(K @ D)", "tr(D)/(J - 1)", "tr(D)/n"),
    (1, "norm(K @ Z.T @ v)^2", "d*norm(v)^2/(n*(J - 1))", "d*norm(v)^2/(n*J)"),
    (1, "tr(x.T @ K @ x)", "norm(x)^2/(J - 1)", "norm(x)^2/(J + 1)"),
    (0, "Z @ K @ Z.T", "d*I/n", "I/n"),
    (3, "K^2", "(n - 1)*I/(J*(J - 1)*(J - 3))", "I/(J - 1)^2"),
    (3, "K @ D @ K", "((J - 2)*D + D.T + tr(D)*I)/(J*(J - 1)*(J - 3))", "D/((J - 1)*(J - 3))"),
    (3, "tr(K)^2", "d*(d*(J - 2) + 2)/(J*(J - 1)*(J - 3))", "d^2/(J - 1)^2"),
)


def polynomial(scene: Scene) -> Statement:
    """A mean of the degree 0 is not homogeneous, and keeps the variance 1."""
    true, name, parts = scene.chance(), scene.pick("Z", "Z", "g", "W"), any_matrices(scene)
    body, degree, *means = scene.pick(*POLYNOMIALS[name])
    left, right = f"E({fill(body, **parts)}, {name})", fill(means[not true], **parts)
    variance = scene.pick("1", "1", "lam", "1/n") if degree else "1"
    right = f"({variance})^{degree // 2}*({right})"
    found = declared(scene, left, "=", right, true, bool(SCALAR.match(body)))
    if variance != "1":
        scene.declare("matrices", **{name: f"{scene.sections['matrices'][name][:-1]}, variance={variance})"})
    return found


def inverse_wishart(scene: Scene) -> Statement:
    true, (least, body, *means) = scene.chance(), scene.pick(*INVERSES)
    scene.given.append(f"n > d + {least + scene.pick(0, 0, 2)}")
    left, right = f"E({fill(body, K='inv(Z.T @ Z)')}, Z)", fill(means[not true], J="n - d")
    return declared(scene, left, "=", right, true, bool(SCALAR.match(body)))
