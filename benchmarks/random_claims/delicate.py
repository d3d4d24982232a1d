"""Statements that turn on one point or digit: holes, tiny constants, infinity, degenerate parameters."""

from .scene import Scene, Statement, fill

# Each equals U where it is defined. Only the first kind is undefined at 0.
HOLED = ("U^2/U", "1/(1/U)", "exp(log(U))", "U + 1/U - 1/U", "((U + 1)^2 - 1)/U - 2", "abs(U)*U/abs(U)")
WHOLE = ("log(exp(U))", "(U^3 + U)/(U^2 + 1)", "relu(U) - relu(-U)", "U*exp(U)/exp(U)", "sinh(asinh(U))")
# All vanish at 0. For U > 0 they lie between 0 and U, and above U.
BELOW = ("log1p(U)", "tanh(U)", "atan(U)", "asinh(U)", "-expm1(-U)", "U/(1 + U)", "sqrt(pi)*erf(U)/2")
ABOVE = ("expm1(U)", "sinh(U)", "U*cosh(U)", "U*sqrt(1 + U)", "exp(U) - 1")
# Positive for U > 0, and 0 at infinity.
DECAYS = (
    "1/U",
    "exp(-U)",
    "1/(1 + U^2)",
    "erfc(U)",
    "1 - tanh(U)",
    "pi/2 - atan(U)",
    "1/log(2 + U)",
    "sigmoid(-U)",
)
# The values for U > 0 and for U = 0.
SWITCHES = {
    "limit(U*T/(2 + U*T), T, inf)": ("1", "0"),
    "limit(exp(-U*T), T, inf)": ("0", "1"),
    "limit(atan(U*T), T, inf)": ("pi/2", "0"),
    "limit((U*T^2 + T)/(U*T^2 + 2*T), T, inf)": ("1", "1/2"),
    "limit(E(erf(U*T*z)^2, z), T, inf)": ("1", "0"),
    "limit(T/(T + U), T, 0)": ("0", "1"),
    "limit(T^U, T, 0)": ("0", "1"),
    "limit(T^2/(T + U), T, 0)": ("0", "0"),
    "E(sign(sqrt(U)*z)^2, z)": ("1", "0"),
    "E(heaviside(U*z), z)": ("1/2", "1/2"),
    "E(heaviside(z)^2, z, law=normal(0, U))": ("1/2", "1/4"),
    "E(heaviside(z), z, law=uniform(0, U))": ("1", "1/2"),
    "E(sign(z), z, law=discrete([U, 1]))": ("1", "1/2"),
}


def positivity(scene: Scene, u: str, sign: int) -> Statement:
    """A way to say something of the sign of u, which is at worst `sign`."""
    left, relation, right, true = scene.pick(
        ("0", "<", "U", sign > 0),
        ("0", "<", "U", sign > 0),
        ("0", "<=", "U", sign >= 0),
        ("sign(U)", "=", "1", sign > 0),
        ("heaviside(U)", "=", "1", sign > 0),
        ("abs(U)", "=", "U", sign >= 0),
        ("relu(-U)", "=", "0", sign >= 0),
    )
    return Statement(fill(left, u), relation, fill(right, u), true)


def cancellation(scene: Scene) -> Statement:
    """A claim says nothing of a point where it is undefined as written."""
    side, form = scene.pick(">=", ">=", "real"), scene.pick(*HOLED, *WHOLE)
    u, outer = scene.argument(side), scene.pick("U", "U", "U", *BELOW[1:4], ABOVE[1])
    left = fill(outer, fill(form, u.text))
    if scene.chance(0.2):
        return Statement(left, "=", fill(outer, u.text), True)
    if side == "real" and scene.chance():
        statement = Statement(left, "!=", "0", form in HOLED)
    else:
        statement = positivity(scene, left if side == ">=" else f"({left})^2", int(form in HOLED))
    if not statement.true:
        scene.move(u)
    return statement


def ordered(scene: Scene, u: str) -> tuple[str, str]:
    """Two functions of u that agree at 0, of which the first is the smaller for u > 0."""
    small, large = fill(scene.pick(*BELOW), u), fill(scene.pick(*ABOVE), u)
    return scene.pick((small, u), (u, large), (small, large), (fill(scene.pick(*BELOW), small), small))


def tiny_constant(scene: Scene) -> Statement:
    t, k = f"{scene.pick(1, 1, 2, 5)}e-{scene.pick(3, 5, 8, 12, 20, 40)}", scene.pick(10, 15, 20, 25)
    small, large = scene.pick(
        ordered(scene, t),
        ordered(scene, t),
        ("0", fill(scene.pick(*BELOW, *ABOVE), t)),
        scene.pick((f"sqrt(2*{t})", f"acos(1 - {t})"), (f"1 - cos({t})", f"{t}^2/2"), (f"cos({t})", "1")),
        scene.pick(
            (f"tanh({k})", "1"), (f"erf({k})", "1"), (f"{k}", f"softplus({k})"), (f"gelu({k})", f"{k}")
        ),
    )
    sign = scene.pick(1, -1)
    gap = "({}) - ({})".format(*(large, small)[::sign])
    return scene.pick(
        positivity(scene, gap, sign),
        positivity(scene, gap, sign),
        Statement(f"abs({gap})", "=", "0", False),
        Statement(f"max({small}, {large})", "=", large if sign > 0 else small, sign > 0),
    )


def closed_at_infinity(scene: Scene) -> Statement:
    closed = scene.chance(0.65)
    x = scene.parameter("x t snr", scene.pick("(0", "[1", "(2") + ", inf" + ")]"[closed], 3, free=False)
    decay = fill(scene.pick(*DECAYS), scene.pick(x, x, f"{x}/2", f"sqrt({x})", f"{x} + 1"))
    statement = positivity(scene, fill(scene.pick("U", "U", *BELOW), decay), int(not closed))
    if not statement.true:
        scene.point[x] = "inf"
    return statement


def degenerate(scene: Scene) -> Statement:
    """A value that is the same wherever a coefficient is positive, and may differ where it vanishes."""
    form, side = scene.pick(*SWITCHES), scene.pick(">=", ">=", ">", "real", "real")
    u, (usual, special) = scene.argument(side, names="a b s"), SWITCHES[form]
    size = fill(scene.pick("U^2", "abs(U)", "relu(U)") if side == "real" else "U", u.text)
    if "limit" in form:
        form = fill(
            form, T=scene.parameter("x t", "positive", "1e30" if "inf" in form else "1e-900", free=False)
        )
    left = fill(form, size)
    if scene.chance(0.2):
        return Statement(left, "=", f"{special} + ({usual} - {special})*sign({size})", True)
    if side == ">" or usual == special:
        return Statement(left, "=", usual, True)
    if scene.chance(0.25):
        scene.given.append(f"{size} > 0")
        return Statement(left, "=", usual, True)
    scene.move(u)
    return Statement(left, "=", usual, False)


def threshold(scene: Scene) -> Statement:
    """An identity that holds up to K, on a domain that may reach a little or far beyond."""
    k = scene.pick("1", "2", "7", "50", "1000", "1e6", "1e12")
    form = scene.pick(
        "min(U, K)", "K*hardtanh(U/K)", "K - sqrt((K - U)^2)", "U - relu(U - K)", "K - abs(U - K)"
    )
    if scene.chance(0.3):
        form, k = scene.pick(("asin(sin(U))", "pi/2"), ("acos(cos(U))", "pi"), ("arg(exp(1j*U))", "pi"))
    top = scene.pick(k, k, f"{k} + 1e-{scene.pick(2, 6, 15)}", "inf")
    x = scene.parameter(
        "x y s", f"(0, {top})", "1/2" if top == k else f"{k} + 1e-16" if "+" in top else f"{k} + 1"
    )
    return Statement(fill(form, x, K=k), "=", x, top == k)
