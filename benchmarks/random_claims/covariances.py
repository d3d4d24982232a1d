"""Claims about every covariance: exact ones in its traces, and limits of a sample from it."""

from .alphabet import declared
from .scene import Scene, Statement, fill

# A side, a relation, a side that fits and a slip. M and N are covariances, and K is the resolvent of M.
TRACES = (
    ("tr(M @ K)", "=", "n - lam*tr(K)", "n - tr(K)"),
    ("diff(tr(M @ K), lam)", "=", "-tr(M @ K^2)", "-tr(M^2 @ K^2)"),
    ("tr(M @ K @ N)", "=", "tr(K @ M @ N)", "tr(M @ K)*tr(N)/n"),
    ("tr(K @ N @ K @ M)", "=", "tr(N @ K) - lam*tr(N @ K^2)", "tr(N @ K) - tr(N @ K^2)"),
    ("tr(M^2 @ K^2)", "<=", "tr(M @ K)", "tr(M @ K)^2/n"),
    ("tr(M @ K)^2", "<=", "n*tr(M^2 @ K^2)", "2*tr(M^2 @ K^2)"),
    ("tr(M @ K)", "<=", "tr(M)/lam", "tr(M)/(1 + lam)"),
    ("lam*tr(N @ K)", "<=", "tr(N)", "lam*tr(N)*tr(K)/n"),
    ("tr(M @ K)", "<=", "logdet(I + M/lam)", "logdet(I + M/lam)/2"),
    ("tr((M @ N)^2)", "<=", "tr(M^2 @ N^2)", "tr(M @ N)^2/n"),
)
# S is the sample covariance, R its resolvent and P is d/n. K is the resolvent of Sigma at kappa.
LIMITS = (
    ("tr(S @ Theta)/d", "tr(Sigma @ Theta)/d", "tr(Sigma)*tr(Theta)/d^2"),
    ("tr(S^2)/d", "tr(Sigma^2)/d + P*(tr(Sigma)/d)^2", "(1 + P)*tr(Sigma^2)/d"),
    ("tr(S @ Sigma @ S)/d", "tr(Sigma^3)/d + P*tr(Sigma)*tr(Sigma^2)/d^2", "tr(Sigma^3)/d"),
    ("lam*tr(R)/d", "kappa*tr(K)/d", "lam*tr(inv(Sigma + lam*I))/d"),
    ("lam*tr(R @ Theta)/d", "kappa*tr(K @ Theta)/d", "lam*tr(K @ Theta)/d"),
    ("tr(R @ S)/n", "1 - lam/kappa", "P*(1 - lam/kappa)"),
    ("tr(R @ Sigma)/n", "kappa/lam - 1", "1 - lam/kappa"),
)


def traces(scene: Scene) -> Statement:
    true, (left, relation, *rights) = scene.chance(), scene.pick(*TRACES)
    m = scene.pick("Sigma", "Sigma", "Sigma/2", "Sigma^2")
    parts = {"M": m, "N": scene.pick("Theta", "Theta", "Theta^2"), "K": f"inv({m} + lam*I)"}
    return declared(scene, fill(left, **parts), relation, fill(rights[not true], **parts), true, scalar=True)


def sample_limit(scene: Scene) -> Statement:
    true, (left, *rights) = scene.chance(), scene.pick(*LIMITS)
    right, ratio = rights[not true], scene.parameter("phi gamma", "positive", 2)
    scene.declare("sizes", d="1", n=f"1/{ratio}")
    names = ("Sigma", "Theta") if "Theta" in left else ("Sigma",)
    scene.declare("matrices", Z="gaussian(n, d)", **dict.fromkeys(names, "covariance(d)"))
    scene.declare("definitions", S="sqrt(Sigma) @ Z.T @ Z @ sqrt(Sigma)/n")
    if "R" in left:
        scene.parameter("lam", "positive", "1/2")
        scene.declare("definitions", R="inv(S + lam*I)")
    if "kappa" in right or "K" in right:
        scene.declare("definitions", K="inv(Sigma + kappa*I)")
        scene.declare("unknowns", kappa="positive")
        scene.declare("system", equations=["kappa - lam = kappa*tr(Sigma @ K)/n"])
    return Statement(left, "=", fill(right, P=ratio), true)
