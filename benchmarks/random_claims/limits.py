"""Limits and remainders, from products of terms whose growth is known."""

from fractions import Fraction

from .kinks import JUMPS
from .scene import Scene, Statement, fill

HALF = Fraction(1, 2)
# (c, a, b, p): as U grows, the term is asymptotic to c*exp(a*U^2 + b*U)*U^p.
LARGE = {
    "sinh(U)": ("1/2", 0, 1, 0),
    "erfc(U)": ("1/sqrt(pi)", -1, 0, -1),
    "erfcx(U)": ("1/sqrt(pi)", 0, 0, -1),
    "normal_cdf(-U)": ("1/sqrt(2*pi)", -HALF, 0, -1),
    "1 - tanh(U)": ("2", 0, -2, 0),
    "softplus(U) - U": ("1", 0, -1, 0),
    "sqrt(U^2 + 1) - U": ("1/2", 0, 0, -1),
    "log(1 + U) - log(U)": ("1", 0, 0, -1),
    "acos(U/(1 + U))": ("sqrt(2)", 0, 0, -HALF),
    "(1 + 1/U)^(U^2)": ("exp(-1/2)", 0, 1, 0),
    "exp(1) - (1 + 1/U)^U": ("exp(1)/2", 0, 0, -1),
    "exp(1/U + exp(-U)) - exp(1/U)": ("1", 0, -1, 0),
    "sin(pi*U/(1 + U))": ("pi", 0, 0, -1),
    "cos(atan(U))": ("1", 0, 0, -1),
    "E(exp(-U*z^2), z)": ("1/sqrt(2)", 0, 0, -HALF),
    "E(relu(U + z), z)": ("1", 0, 0, 1),
}
# The Taylor coefficients of U, ..., U^5.
TAYLOR = {
    "sin(U)": "1 0 -1/6 0 1/120",
    "tanh(U)": "1 0 -1/3 0 2/15",
    "asinh(U)": "1 0 -1/6 0 3/40",
    "sqrt(pi)*erf(U)/2": "1 0 -1/3 0 1/10",
    "expm1(U)": "1 1/2 1/6 1/24 1/120",
    "log1p(U)": "1 -1/2 1/3 -1/4 1/5",
    "sqrt(1 + 2*U) - 1": "1 -1/2 1/2 -5/8 7/8",
    "1 - cos(U)": "0 1/2 0 -1/24 0",
    "softplus(U) - log(2)": "1/2 1/8 0 -1/192 0",
    "E(tanh(U*z)^2, z)": "0 1 0 -2 0",
}
# Each outgrows those before it, whatever the positive K. With large K, small K, and a point where that shows.
LADDER = (
    ("log(log(U))^K", (3, 10), (), ""),
    ("log(U)^K", (5, 40, 300), ("1/10", "1/2", "1"), "exp(exp(3000))"),
    ("exp(K*sqrt(log(U)))", (3, 20), ("1/10", "1"), "exp(1e40)"),
    ("exp(K*log(U)^(9/10))", (1, 5), ("1/2", "1"), "exp(1e40)"),
    ("U^K", (10, 100), ("1/100", "1/10", "1/2"), "exp(1e40)"),
    ("exp(U^K)", (), ("1/100", "1/10"), "1e900"),
)


def towards(template: str, u: str, x: str) -> str:
    """The template at U = x or at U = 1/x."""
    return fill(template if u == "U" else template.replace("1/U", x), fill(u, x))


def leading_term(scene: Scene) -> Statement:
    """A product or quotient of terms, divided by its order of growth."""
    u, goal, near = scene.pick(("U", "inf", "1000"), ("U", "inf", "1000"), ("1/U", "0", "1/1000"))
    x = scene.parameter("x t", "positive", near, free=False)
    text, value, order = "1", "1", (0, 0, 0)
    for term in scene.rng.sample(list(LARGE), scene.pick(1, 2, 2)):
        (c, *growth), (operator, sign) = LARGE[term], scene.pick(("*", 1), ("*", 1), ("/", -1))
        text, value = f"{text}{operator}({term})", f"{value}{operator}({c})"
        order = tuple(total - sign * part for total, part in zip(order, growth, strict=True))
    text += "".join(
        fill(f, K=k) for f, k in zip(("*exp(K*U^2)", "*exp(K*U)", "*U^K"), order, strict=True) if k
    )
    right = scene.pick(value, value, value, f"2*{value}", f"{value}/sqrt(2)", "0")
    return Statement(f"limit({towards(text, u, x)}, {x}, {goal})", "=", right, right == value)


def race(scene: Scene) -> Statement:
    """A high power of a slow function against a low power of a fast one, which wins late."""
    low, high = sorted(scene.rng.sample(range(len(LADDER)), 2))
    u, domain, goal = scene.pick(("U", "(3, inf)", "inf"), ("U", "(3, inf)", "inf"), ("1/U", "(0, 1/3)", "0"))
    x, k = scene.parameter("x t", domain, fill(u, LADDER[high][3]), free=False), scene.pick(*LADDER[high][2])
    vanishes, right = scene.chance(0.6), scene.pick("O", "0", "inf")
    true = vanishes != (right == "inf")
    if high < len(LADDER) - 1 and scene.chance(0.4):
        # The exponent is a parameter. Where it is 0 the fast function is constant, and loses.
        closed = scene.chance(0.35)
        exponent = scene.argument(">=" if closed else ">", linear=True, names="a eps p")
        scene.move(exponent, 0 if closed and true else 1)
        k, true = exponent.text, true and not closed
    slow = fill(LADDER[low][0], fill(u, x), K=scene.pick(*LADDER[low][1]))
    top, bottom = (slow, fill(LADDER[high][0], fill(u, x), K=k))[:: 1 if vanishes else -1]
    factor = towards(scene.pick("1", "1", "cos(1/U)", "atan(U)", "(2 + sin(1/U))"), u, x)
    if right == "O":
        return Statement(f"{factor}*{top}", "=", f"O({bottom}, {x}, {goal})", true, alone=True)
    return Statement(
        f"limit({factor}*{top}/{bottom}, {x}, {goal})", "=", right, true, not (true and vanishes)
    )


def series(scene: Scene) -> Statement:
    """The Taylor series of f(g(x)), cut at the right place or too early."""
    outer, inner = scene.pick(*TAYLOR), scene.pick("U", "2*U", *list(TAYLOR)[:-1])
    g = [0, *map(Fraction, TAYLOR.get(inner, f"{1 + (inner != 'U')} 0 0 0 0").split())]
    total, power = [Fraction(0)] * 6, g
    for c in map(Fraction, TAYLOR[outer].split()):
        total = [t + c * p for t, p in zip(total, power, strict=True)]
        power = [sum(power[i] * g[n - i] for i in range(n + 1)) for n in range(6)]
    x = scene.parameter("x t eps", scene.pick("(0, 1/8)", "(-1/8, 1/8)"), "1e-12", free=False)
    f, cut = fill(outer, fill(inner, x)), scene.pick(2, 3, 4, 5)
    polynomial = " + ".join(f"({c})*{x}^{n}" for n, c in enumerate(total[:cut]) if c) or "0"
    if scene.chance():
        order = cut + scene.pick(0, 1)
        return Statement(f, "=", f"{polynomial} + O({x}^{order})", not any(total[cut:order]), alone=True)
    value = scene.pick(total[cut], total[cut], -total[cut], total[cut] * cut, total[cut - 1])
    return Statement(f"limit(({f} - ({polynomial}))/{x}^{cut}, {x}, 0)", "=", str(value), value == total[cut])


def one_sided(scene: Scene) -> Statement:
    """The side is named, or is the only one that the domain has."""
    jumps = JUMPS | {"atan(1/U)": ("-pi/2", "pi/2"), "tanh(1/U)": ("-1", "1"), "1/(1 + exp(1/U))": ("1", "0")}
    step, side, named = scene.pick(*jumps), scene.pick(1, -1), scene.chance(0.6)
    u = scene.argument("real" if named else ">=" if side > 0 else "<=", names="x t")
    scene.free.remove(u.name)
    scene.move(u, Fraction(side, 10**12))
    factor = scene.pick("1", "cos(U)", "sin(U)/U", "expm1(U)/U", "(1 + U)^U")
    left = f"limit({fill(f'({step})*{factor}', u.text)}, {u.name}, {u.zero}{f', side={side}' * named})"
    other, value = jumps[step][::side]
    right = scene.pick(value, value, other, f"({value} + {other})/2")
    return Statement(left, "=", right, right == value)
