"""kron, vec, hadamard and diag."""

from .alphabet import equation
from .scene import Scene, Statement, fill

# A formula in K = kron(M, N), and the two factors of which it is the Kronecker product.
STEPS = (
    ("K.T", "M.T", "N.T"),
    ("inv(K)", "inv(M)", "inv(N)"),
    ("K @ kron(B, G)", "M @ B", "N @ G"),
    ("kron(C, I(d)) @ K", "C @ M", "N"),
    ("K + kron(F, N)", "M + F", "N"),
    ("3*K", "M", "3*N"),
)
# M is n × n and N is d × d.
ENDS = (
    ("K", "kron(M, N)", "kron(M.T, N)"),
    ("K", "kron(M, I(d)) @ kron(I(n), N)", "kron(N, M)"),
    ("tr(K)", "tr(M)*tr(N)", "d*tr(M) + n*tr(N)"),
    ("det(K)", "det(M)^d*det(N)^n", "det(M)^n*det(N)^d"),
    ("norm(K)", "norm(M)*norm(N)", "norm(M) + norm(N)"),
    ("K @ vec(X.T)", "vec(N @ X.T @ M.T)", "vec(N @ X.T @ M)"),
    ("K @ kron(u, x)", "kron(M @ u, N @ x)", "kron(N @ x, M @ u)"),
    ("tr(vec(Y.T).T @ K @ vec(X.T))", "tr(Y @ N @ X.T @ M.T)", "tr(Y @ N.T @ X.T @ M.T)"),
    ("diag(K)", "kron(diag(M), diag(N))", "kron(diag(N), diag(M))"),
)
ENTRYWISE = (
    ("hadamard(M, N).T", "hadamard(N.T, M.T)", "hadamard(N.T, M)"),
    ("hadamard(M, u @ v.T)", "diag(u) @ M @ diag(v)", "diag(v) @ M @ diag(u)"),
    ("tr(u.T @ hadamard(M, N) @ v)", "tr(diag(u) @ M @ diag(v) @ N.T)", "tr(diag(u) @ M @ diag(v) @ N)"),
    ("tr(hadamard(M, N) @ F)", "tr(hadamard(M, F.T) @ N.T)", "tr(hadamard(M, F) @ N)"),
    ("diag(M @ diag(u) @ N.T)", "hadamard(M, N) @ u", "hadamard(M, N.T) @ u"),
    ("diag(diag(M))", "hadamard(M, I)", "hadamard(M, M)"),
    ("diag(M @ N)", "hadamard(M, N.T) @ diag(I(n))", "hadamard(diag(M), diag(N))"),
    ("diag(u) @ hadamard(U, Y)", "hadamard(diag(u) @ U, Y)", "hadamard(diag(u) @ U, diag(u) @ Y)"),
    ("vec(hadamard(U, Y))", "diag(vec(U)) @ vec(Y)", "diag(vec(U)) @ vec(Y.T)"),
    ("tr(U.T @ Y)", "vec(U).T @ vec(Y)", "vec(U.T).T @ vec(Y)"),
    (
        "vec(M @ U + U @ D)",
        "(kron(I(d), M) + kron(D.T, I(n))) @ vec(U)",
        "(kron(I(d), M) + kron(D, I(n))) @ vec(U)",
    ),
    ("vec(M @ u @ x.T)", "kron(x, M @ u)", "kron(M @ u, x)"),
    ("hadamard(kron(M, D), kron(N, G))", "kron(hadamard(M, N), hadamard(D, G))", "kron(M @ N, D @ G)"),
    ("tr(diag(u) @ M)", "u.T @ diag(M)", "u.T @ M @ diag(I(n))"),
)


def kronecker(scene: Scene) -> Statement:
    parts = {"K": "kron(A, D)", "M": "A", "N": "D"}
    for step in scene.rng.sample(STEPS, scene.pick(1, 1, 2, 3)):
        parts = {name: fill(text, **parts) for name, text in zip("KMN", step, strict=True)}
    return equation(scene, scene.pick(*ENDS), **parts)


def entrywise(scene: Scene) -> Statement:
    return equation(scene, scene.pick(*ENTRYWISE))
