"""Limits of random matrices, and exact statements about all matrices."""

import re
from fractions import Fraction

from .scene import Scene, Statement, fill

# S is the sample covariance, R is n times S, G and H are those or their duals, P is d/n and L is the penalty.
STIELTJES = "2/(L + 1 - P + sqrt((L + 1 - P)^2 + 4*L*P))"
# A trace, its limit, a slip, and where the slip is wrong.
WISHART = (
    ("tr(inv(S + L*I))/d", STIELTJES, "1/(1 + L)", "both"),
    ("tr(G @ inv(G + L*I))/d", f"1 - L*{STIELTJES}", "min(1, 1/P)", "both"),
    ("tr(G^2)/d", "1 + P", "1", "both"),
    ("tr(G^3)/d", "1 + 3*P + P^2", "(1 + P)^2", "both"),
    ("tr((S + L*I)^2)/d", "(1 + L)^2 + P", "(1 + L)^2", "both"),
    ("logdet(I + L*G/d)", "L", "L*P", "both"),
    ("tr(H @ inv(H + L*I))/d", "min(1, 1/P)", "1", "wide"),
    ("tr(H @ inv(H + L*I))/n", "min(1, P)", "1", "tall"),
    ("L*tr(inv(R + L*I))/d", "max(0, 1 - 1/P)", "0", "wide"),
    ("tr(inv(S + L*I/n) @ S)/d", "min(1, 1/P)", "1/P", "tall"),
    ("tr(H @ inv(H + L*I)^2)", "min(1, P)/abs(1 - P)", "P/(1 - P)", "wide"),
)
# Sides that grow, strict inequalities whose limits touch, and formulas for finite sizes.
UNSCALED = (
    ("K", "<", "tr(G)", True),
    ("K", "<=", "logdet(I + L*H)/d", True),
    ("tr(H)/d", "<", "K", False),
    ("tr(G^2)", "=", "1 + P", False),
    ("tr(G)", "=", "d", False),
    ("tr(H @ inv(H + L*I))/d", "<", "1", True),
    ("tr(H @ inv(H + L*I))/n", "<", "min(1, d/n)", True),
    ("min(1, n/d)", "<", "tr(H @ inv(H + L*I))/d", False),
    ("0", "<", "tr(inv(R + L*I))/d", True),
    ("1 - n/d", "<", "L*tr(inv(R + L*I))/d", True),
    ("tr(G^2)/d", "=", "1 + (d + K)/n", False),
    ("tr(H)/(n*d)", "=", "n/(n + K)", False),
)
# A trace, its limit on one domain of U, and another domain with a point where that is wrong. D is diagonal,
# with a share P of its values equal to U. The others contribute K to its mean.
SQUARE = (
    ("tr(inv(W^2 + U^2*I))/n", "(sqrt(U^2 + 4) - U)/(2*U)", "positive", "real", -1),
    ("tr(inv(W + U*I))/n", "(U - sqrt(U^2 - 4))/2", "(2, inf)", "(-inf, -2)", -3),
    ("re(logdet(X + U*I))/n", "log(U)", "(1, inf)", "positive", "1/4"),
    ("tr(inv(n*D + I) @ W^2)/n", "0", "positive", "nonnegative", 0),
    ("tr(X @ D @ inv(D + I/n) @ X.T)/n", "1", "positive", "nonnegative", 0),
    ("tr(W @ sqrt(D^2) @ W)/n", "K + P*U", "nonnegative", "real", -1),
)
# A side, what it equals, a slip, and how many of M and N must be symmetric for the slip to hold.
IDENTITIES = (
    ("inv(M @ N)", "inv(N) @ inv(M)", "inv(M) @ inv(N)", 3),
    ("inv(M) - inv(N)", "inv(M) @ (N - M) @ inv(N)", "inv(M) @ inv(N) @ (N - M)", 3),
    ("(M @ N).T", "N.T @ M.T", "N @ M", 2),
    ("(M + N)^2", "M^2 + M @ N + N @ M + N^2", "M^2 + 2*M @ N + N^2", 3),
    ("M @ inv(L*I + N @ M)", "inv(L*I + M @ N) @ M", "inv(L*I + N @ M) @ M", 3),
    ("diff(inv(M + L*N), L)", "-inv(M + L*N) @ N @ inv(M + L*N)", "-inv(M + L*N)^2 @ N", 3),
    ("tr(M @ N)", "tr(N.T @ M.T)", "tr(M.T @ N)", 1),
    ("det(I + M @ N)", "det(I + N @ M)", "det(I + M.T @ N)", 1),
    ("tr(inv(M @ X @ X.T + L*I))", "tr(inv(X.T @ M @ X + L*I)) + (n - d)/L", "tr(inv(X.T @ M @ X + L*I))", 3),
)
# For positive semidefinite M and N, which may be any such matrices.
SEMIDEFINITE = (
    ("0", "<=", "tr(M @ N)", True),
    ("tr(M @ N)", "<=", "tr(M)*tr(N)", True),
    ("tr(M @ N)^2", "<=", "tr(M^2)*tr(N^2)", True),
    ("tr(M)^2", "<=", "n*tr(M^2)", True),
    ("tr((M @ N)^2)", "<=", "tr(M^2 @ N^2)", True),
    ("1 + L*tr(M)", "<=", "det(I + L*M)", True),
    ("tr(M @ inv(M + L*I))", "<", "n", True),
    ("tr(inv(M + N + L*I))", "<=", "tr(inv(M + L*I))", True),
    ("tr(M)^2", "<=", "K*tr(M^2)", False),
    ("tr(M @ inv(M + L*I))", "<=", "K", False),
    ("logdet(I + M)", "<=", "K*log(1 + tr(M))", False),
    ("0", "<", "det(M + N)", False),
    ("tr(inv(M + L*I))", "<", "n/L", False),
    ("tr(M^2)", "<=", "(1 - 1/K)*tr(M)^2", False),
    ("0", "<=", "tr(F.T @ F @ ((M + N)^2 - M^2))", False),
)


def wishart(scene: Scene, texts: str, regime: str, wide: bool) -> dict[str, object]:
    """Declares X and what the texts use. The point has d > n if `wide`."""
    if regime != "both" and scene.chance(0.4):
        d, n = scene.pick((1, 2), (2, 5), (1, 3))[:: -1 if wide else 1]
        scene.declare("sizes", d=str(d), n=str(n))
        ratio = scene.pick("d/n", Fraction(d, n))
    else:
        domain = {"tall": "(0, 1)", "wide": "(1, inf)", "both": "positive"}[regime]
        ratio = scene.parameter("phi gamma", domain, 2 if wide else "1/2")
        scene.declare("sizes", d="1", n=f"1/{ratio}")
    unit = scene.chance(0.85 if re.search("[HR]", texts) else 0.3)
    scene.declare("matrices", X="gaussian(n, d)" if unit else "gaussian(n, d, variance=1/n)")
    scaled, raw = ("{}/n", "{}") if unit else ("{}", "n*{}")
    either = scene.pick("X.T @ X", "X.T @ X", "X @ X.T")
    parts = {"S": scaled.format("X.T @ X"), "R": raw.format("X.T @ X"), "P": ratio}
    penalty = scene.parameter("lam", "positive", "1/2") if "L" in texts and scene.chance(0.75) else "1/2"
    return parts | {"G": scaled.format(either), "H": raw.format(either), "L": penalty}


def wishart_limit(scene: Scene) -> Statement:
    left, right, slip, wrong = scene.pick(*WISHART)
    # A trace with a pole at d = n keeps to one side of it.
    regime = scene.pick("tall", "wide", *["both"] * ("abs" not in right))
    slipped = scene.chance(0.6)
    parts = wishart(scene, left, regime, regime == "wide" or (regime == "both" and wrong != "tall"))
    true = not slipped or {regime, wrong} == {"tall", "wide"}
    return Statement(fill(left, **parts), "=", fill(slip if slipped else right, **parts), true)


def unscaled(scene: Scene) -> Statement:
    (left, relation, right, true), regime = scene.pick(*UNSCALED), scene.pick("tall", "wide", "both")
    parts = wishart(scene, left + right, regime, regime == "wide")
    parts["K"] = "1/2" if "logdet" in right else scene.pick(3, 10, 50)
    return Statement(fill(left, **parts), relation, fill(right, **parts), true, alone=True)


def square_limit(scene: Scene) -> Statement:
    left, right, holds, fails, witness = scene.pick(*SQUARE)
    true, k, weight = scene.chance(), scene.number(), Fraction(scene.pick(1, 2, 3), 4)
    a = scene.parameter("a s t", *((holds, 3) if true else (fails, witness)))
    matrices = {
        "W": "wigner(n, variance=1/n)",
        "X": "gaussian(n, n, variance=1/n)",
        "D": f"diagonal(n, values=[{k}, {a}], weights=[{1 - weight}, {weight}])",
    }
    scene.declare("sizes", n="1")
    scene.declare("matrices", **{name: text for name, text in matrices.items() if name in left})
    return Statement(fill(left, a), "=", fill(right, a, K=(1 - weight) * k, P=weight), true)


def exact(scene: Scene, left: str, relation: str, right: str, **parts: object) -> tuple[str, str, str]:
    """Fills in both sides, and declares what they use."""
    if "L" in left + right:
        parts["L"] = scene.parameter("lam t", "positive", 1)
    left, right = fill(left, **parts), fill(right, **parts)
    names = sorted(set(re.findall(r"\b[ABCFXY]\b", f"{left} {right}")))
    scene.declare("matrices", **{name: "matrix(n, d)" if name in "XY" else "matrix(n, n)" for name in names})
    return left, relation, right


def identity(scene: Scene) -> Statement:
    (left, right, slip, needed), slipped = scene.pick(*IDENTITIES), scene.chance()
    symmetric = ("U + U.T", "U.T @ U")
    forms = [
        scene.pick("U", "U", "U", "U.T", "U + I", "inv(U)", "U @ C", "U - 2*C", *symmetric) for _ in "MN"
    ]
    right, scalar = slip if slipped else right, left.startswith(("tr", "det"))
    if not scalar and scene.chance(0.4):
        left, right, scalar = f"tr(F @ ({left}))", f"tr(F @ ({right}))", True
    true = not slipped or sum(form in symmetric for form in forms) >= needed
    return Statement(
        *exact(scene, left, "=", right, M=fill(forms[0], "A"), N=fill(forms[1], "B")), true, not scalar
    )


def semidefinite(scene: Scene) -> Statement:
    *sides, true = scene.pick(*SEMIDEFINITE)
    m, n = scene.pick("A.T @ A", "A @ A.T", "X @ X.T"), scene.pick("B.T @ B", "Y @ Y.T", "B @ B.T/2")
    return Statement(*exact(scene, *sides, M=m, N=n, K=scene.pick(4, 8, 12, 20)), true)
