"""Pseudoinverses, whole powers, and symmetric, positive definite and orthogonal matrices."""

from .alphabet import equation
from .scene import Scene, Statement

# Some slips hold at full rank, or for every tall matrix of full rank.
PSEUDOINVERSES = (
    ("pinv(U) @ U @ pinv(U)", "pinv(U)", "pinv(U) @ pinv(U).T @ pinv(U)"),
    ("pinv(U)", "pinv(U.T @ U) @ U.T", "U.T @ pinv(U @ U.T)^2"),
    ("pinv(U.T @ U)", "pinv(U) @ pinv(U).T", "pinv(U) @ U"),
    ("U.T @ U @ pinv(U)", "U.T", "pinv(U)"),
    ("(pinv(U) @ U)^2", "U.T @ pinv(U.T)", "I"),
    ("pinv(lam*U)", "pinv(U)/lam", "lam*pinv(U)"),
    ("pinv(Q @ U)", "pinv(U) @ Q.T", "pinv(U) @ Q"),
    ("M @ N @ pinv(M @ N) @ M @ N", "M @ N", "M @ N @ pinv(M @ N)"),
    ("tr(pinv(M) @ M)", "tr(M @ pinv(M))", "n"),
    ("norm(v - U @ pinv(U) @ v)^2", "v.T @ v - v.T @ U @ pinv(U) @ v", "v.T @ v - norm(pinv(U) @ v)^2"),
    ("pinv(pinv(M).T)", "M.T", "M"),
    ("pinv(kron(M, D))", "kron(pinv(M), pinv(D))", "kron(pinv(D), pinv(M))"),
)
POWERS = (
    ("M^k @ M^2", "M^(k + 2)", "M^(2*k)"),
    ("(M^k).T", "M.T^k", "M^k"),
    ("(M @ N)^k @ M", "M @ (N @ M)^k", "M^k @ N^k @ M"),
    ("tr((M @ N)^k)", "tr((N @ M)^k)", "tr(M^k @ N^k)"),
    ("det(M^k)", "det(M)^k", "k*det(M)"),
    ("(F @ M @ inv(F))^k", "F @ M^k @ inv(F)", "F^k @ M^k @ inv(F)^k"),
    ("(lam*M)^k", "lam^k*M^k", "lam*M^k"),
    ("(I - M) @ sum(M^j, j, 0, k - 1)", "I - M^k", "I - M^(k - 1)"),
    ("sum(M^j, j, 1, k)", "inv(I - M) @ (M - M^(k + 1))", "inv(I - M) @ (I - M^(k + 1))"),
    ("U @ (I - lam*U.T @ U)^k", "(I - lam*U @ U.T)^k @ U", "(I - lam*U @ U.T)^(k - 1) @ U"),
    ("(u @ v.T)^k", "(v.T @ u)^(k - 1)*u @ v.T", "(v.T @ u)^k*u @ v.T"),
    ("diff(tr((M + lam*N)^k), lam)", "k*tr((M + lam*N)^(k - 1) @ N)", "k*tr((M + lam*N)^(k - 1))*tr(N)"),
)
# J is any symmetric matrix, K any positive definite one, and V any orthogonal one.
SPECIAL = (
    ("(J @ H).T", "H @ J", "J @ H"),
    ("tr(J @ M)", "tr(J @ (M + M.T))/2", "tr(J @ (M - M.T))/2"),
    ("tr(J @ H @ K)", "tr(H @ J @ K)", "tr(J @ H)*tr(K)"),
    ("norm(J)^2", "tr(J^2)", "tr(J)^2"),
    ("norm(V @ U)", "norm(U)", "norm(U)*det(V)"),
    ("inv(V @ K @ V.T)", "V @ inv(K) @ V.T", "V.T @ inv(K) @ V"),
    ("det(V @ M)^2", "det(M)^2", "det(V)*det(M)^2"),
    ("tr(V.T @ M @ V)", "tr(M)", "tr(M @ V^2)"),
    ("inv(V + lam*I)", "V.T @ inv(I + lam*V.T)", "V @ inv(I + lam*V)"),
    ("sqrt(K) @ inv(K) @ sqrt(K)", "I", "K"),
    ("sqrt(V @ K @ V.T)", "V @ sqrt(K) @ V.T", "sqrt(K)"),
    ("logdet(K @ R)", "logdet(K) + logdet(R)", "logdet(K + R)"),
    ("norm(sqrt(K) @ u)^2", "u.T @ K @ u", "norm(K @ u)^2"),
    ("sqrt(K^2)", "K", "sqrt(K)"),
    ("pinv(K)", "inv(K)", "inv(K + R)"),
)


def pseudoinverse(scene: Scene) -> Statement:
    return equation(scene, scene.pick(*PSEUDOINVERSES))


def whole_power(scene: Scene) -> Statement:
    return equation(scene, scene.pick(*POWERS))


def special(scene: Scene) -> Statement:
    return equation(
        scene,
        scene.pick(*SPECIAL),
        J=scene.pick("S", "S", "S - I", "S + B + B.T", "B @ S @ B.T"),
        K=scene.pick("P", "P", "inv(P)", "P + B.T @ B", "P/2"),
        V=scene.pick("Q", "Q", "Q.T", "Q @ O", "inv(Q)"),
        M=scene.pick("A", "A.T", "A @ C"),
        U="X",
    )
