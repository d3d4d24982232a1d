"""Gradients by the chain rule, Jacobians and Hessians."""

from .alphabet import declared
from .scene import Scene, Statement, fill

# A scalar function of U, its gradient, and a slip.
HEADS = (
    ("tr(F @ U)", "F.T", "F"),
    ("norm(U - F)^2", "2*(U - F)", "U - F"),
    ("norm(U)", "U/norm(U)", "U/(2*norm(U))"),
    ("u.T @ U @ v", "u @ v.T", "v @ u.T"),
    ("det(U)", "det(U)*inv(U).T", "det(U)*inv(U)"),
    ("logdet(I + U.T @ U)", "2*U @ inv(I + U.T @ U)", "2*inv(I + U.T @ U) @ U"),
    ("tr(U^3)", "3*(U^2).T", "3*U^2"),
    ("exp(tr(F.T @ U))", "exp(tr(F.T @ U))*F", "exp(tr(F.T @ U))*F.T"),
)
# A map of U with a constant K, what it makes of the gradient V in its value, and a slip.
LAYERS = (
    ("K @ U", "K.T @ V", "K @ V"),
    ("U @ K", "V @ K.T", "K.T @ V"),
    ("U.T + K", "V.T", "V"),
    ("K - 2*U", "-2*V", "2*V"),
    ("inv(U + K)", "-inv(U + K).T @ V @ inv(U + K).T", "-inv(U + K) @ V @ inv(U + K)"),
    ("U @ K @ U", "V @ (K @ U).T + (U @ K).T @ V", "V @ (K @ U).T"),
    ("U.T @ K @ U", "K @ U @ V.T + K.T @ U @ V", "2*K @ U @ V"),
    ("hadamard(K, U)", "hadamard(K, V)", "hadamard(K.T, V)"),
)
# A function of a column U of length n, its gradient and its Hessian, each with a slip.
FORMS = (
    ("U.T @ A @ U", "(A + A.T) @ U", "2*A @ U", "A + A.T", "2*A"),
    ("norm(U)^2/2", "U", "2*U", "I", "2*I"),
    ("norm(U)^4", "4*norm(U)^2*U", "4*norm(U)^3*U", "4*norm(U)^2*I + 8*U @ U.T", "12*norm(U)^2*I"),
    ("norm(U)", "U/norm(U)", "U/norm(U)^2", "I/norm(U) - U @ U.T/norm(U)^3", "I/norm(U)"),
    ("(v.T @ U)^3", "3*(v.T @ U)^2*v", "3*(v.T @ U)^2*U", "6*(v.T @ U)*v @ v.T", "6*(v.T @ U)*norm(v)^2*I"),
    ("exp(v.T @ U)", "exp(v.T @ U)*v", "exp(v.T @ U)*U", "exp(v.T @ U)*v @ v.T", "exp(v.T @ U)*I"),
    ("U.T @ diag(v) @ U", "2*hadamard(v, U)", "hadamard(v, U)", "2*diag(v)", "2*v @ v.T"),
)
# An affine map of x onto the columns of length n, and its Jacobian.
AFFINE = (("X @ x", "X"), ("X @ x - u", "X"), ("u - X @ x/2", "-X/2"), ("B @ X @ x", "B @ X"))


def backpropagated(scene: Scene) -> Statement:
    """A slip is in the step that is taken last, so that no later step can hide it."""
    true, inputs = scene.chance(), ["A"]
    layers = list(zip(scene.rng.sample(LAYERS, scene.pick(0, 1, 1, 1, 2)), "BC", strict=False))
    for (forward, _, _), constant in layers:
        inputs.append(fill(forward, inputs[-1], K=constant))
    head, gradient, slip = scene.pick(*HEADS)
    found = fill(gradient if true or layers else slip, inputs[-1])
    for depth, ((_, backward, slip), constant) in reversed(list(enumerate(layers))):
        found = fill(backward if true or depth else slip, inputs[depth], K=constant, V=found)
    return declared(scene, f"diff({fill(head, inputs[-1])}, A)", "=", found, true, scalar=False)


def in_a_vector(scene: Scene) -> Statement:
    true, (form, *slopes), (inner, jacobian) = scene.chance(), scene.pick(*FORMS), scene.pick(*AFFINE)
    f, gradient, hessian = (fill(text, inner) for text in (form, slopes[not true], slopes[2 + (not true)]))
    gradient, hessian = f"({jacobian}).T @ ({gradient})", f"({jacobian}).T @ ({hessian}) @ ({jacobian})"
    if scene.chance(0.3):
        f, gradient, hessian = f"{f} + lam*x.T @ x", f"{gradient} + 2*lam*x", f"{hessian} + 2*lam*I"
    left, right = scene.pick(
        (f"diff({f}, x)", gradient), (f"diff({f}, x, 2)", hessian), (f"diff(diff({f}, x), x.T)", hessian)
    )
    return declared(scene, left, "=", right, true, scalar=False)
