"""Inequalities between norms and traces, and the semidefinite order."""

from .alphabet import any_matrices, declared
from .scene import Scene, Statement, fill

# A side, a bound on it, and a bound that fails.
NORMS = (
    ("norm(M + N)", "norm(M) + norm(N)", "sqrt(norm(M)^2 + norm(N)^2)"),
    ("norm(M + N)^2", "2*norm(M)^2 + 2*norm(N)^2", "3*(norm(M)^2 + norm(N)^2)/2"),
    ("norm(M @ U)", "norm(M)*norm(U)", "norm(M)*norm(U)/sqrt(n)"),
    ("abs(tr(M @ N))", "norm(M)*norm(N)", "norm(M @ N)"),
    ("tr(M^2)", "norm(M)^2", "tr(M)^2"),
    ("tr(M)^2", "n*norm(M)^2", "2*norm(M)^2"),
    ("2*tr(M.T @ N)", "lam*norm(M)^2 + norm(N)^2/lam", "lam*norm(M)^2 + lam*norm(N)^2"),
    ("norm(hadamard(M, N))", "norm(M)*norm(N)", "norm(M @ N)"),
    ("norm(diag(M))", "norm(M)", "abs(tr(M))"),
    ("norm(U @ pinv(U) @ v)", "norm(v)", "norm(U.T @ v)"),
    ("(v.T @ M @ v)^2", "(v.T @ v)*norm(M @ v)^2", "norm(M @ v)^2"),
    ("norm(v)^4", "(v.T @ P @ v)*(v.T @ inv(P) @ v)", "(v.T @ P @ v)^2"),
    ("n^2", "tr(P)*tr(inv(P))", "tr(P)*tr(inv(P))/2"),
)
# The same for symmetric n × n matrices. K is any semidefinite one.
LOEWNER = (
    ("M.T @ N + N.T @ M", "M.T @ M + N.T @ N", "M @ M.T + N @ N.T"),
    ("(M + N).T @ (M + N)", "2*M.T @ M + 2*N.T @ N", "M.T @ M + N.T @ N"),
    ("inv(K + lam*I)", "I/lam", "I"),
    ("K @ inv(K + lam*I)", "I", "K"),
    ("inv(P + K)", "inv(P)", "inv(P + 2*K)"),
    ("P^2", "2*(P + K)^2 + 2*K^2", "(P + K)^2"),
    ("K", "tr(K)*I", "tr(K)*I/n"),
    ("v @ v.T", "norm(v)^2*I", "norm(v)*I"),
    ("U @ pinv(U)", "I", "U @ U.T"),
    ("U @ inv(U.T @ U + lam*I) @ U.T", "I", "I/(1 + lam)"),
    ("2*I", "P + inv(P)", "P + inv(P)/2"),
    ("4*inv(P + R)", "inv(P) + inv(R)", "2*inv(P)"),
)
# Each keeps the order between the U, and for some F and u also its failure. The last two are scalars.
MONOTONE = ("U", "U", "U", "U + S", "F.T @ U @ F", "Q @ U @ Q.T", "tr(u.T @ U @ u)", "tr(U @ F @ F.T)")


def norms(scene: Scene) -> Statement:
    true, row, parts = scene.chance(), scene.pick(*NORMS), any_matrices(scene)
    left, right = (fill(side, **parts) for side in (row[0], row[1 if true else 2]))
    return declared(scene, left, "<=", right, true, scalar=True)


def loewner(scene: Scene) -> Statement:
    true, row, outer = scene.chance(), scene.pick(*LOEWNER), scene.pick(*MONOTONE)
    parts = any_matrices(scene) | {"K": scene.pick("Sigma", "Y @ Y.T", "B.T @ B", "Sigma + Y @ Y.T")}
    left, right = (fill(outer, fill(side, **parts)) for side in (row[0], row[1 if true else 2]))
    return declared(scene, left, "<=", right, true, scalar=outer.startswith("tr"))
