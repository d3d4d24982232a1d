"""Fixed points. A claim is about every root in the unknown's domain, unless a start picks one."""

from fractions import Fraction

from .scene import Scene, Statement, fill

# Even, 0 at 0, and above 1/2 from 1 on.
WELLS = ("U^2", "U^4", "cosh(U) - 1", "abs(U)", "log1p(U^2)")
# Odd, concave for U > 0, below 2, and of slope 1 at 0; with their derivatives.
SIGMOIDS = {
    "tanh(U)": "sech(U)^2",
    "atan(U)": "1/(1 + U^2)",
    "U/sqrt(1 + U^2)": "(1 + U^2)^(-3/2)",
    "U/(1 + abs(U))": "1/(1 + abs(U))^2",
    "sqrt(pi)*erf(U)/2": "exp(-U^2)",
    "sqrt(pi/2)*E(sign(U + z), z)": "exp(-U^2/2)",
}
# Increasing, with the derivative, and the power and coefficient of the leading term at 0.
RISING = (
    ("U", "1", 1, Fraction(1)),
    ("sinh(U)", "cosh(U)", 1, Fraction(1)),
    ("tanh(2*U)", "2*sech(2*U)^2", 1, Fraction(2)),
    ("U*exp(U^2)", "(1 + 2*U^2)*exp(U^2)", 1, Fraction(1)),
    ("U^3", "3*U^2", 3, Fraction(1)),
    ("U - tanh(U)", "tanh(U)^2", 3, Fraction(1, 3)),
    ("sinh(U) - U", "cosh(U) - 1", 3, Fraction(1, 6)),
    ("U^5", "5*U^4", 5, Fraction(1)),
)


def solve_for_m(scene: Scene, equation: tuple[str, str], domain: str, start: object = None) -> None:
    scene.declare("unknowns", m=domain if start is None else {"domain": domain, "start": str(start)})
    scene.declare("system", equations=[" = ".join(equation)])


def late_roots(scene: Scene) -> Statement:
    """m = r is a root. From a = t on there are others, within 1 of r + 3."""
    r, t = scene.number(), scene.number()
    top, end = t + scene.pick(Fraction(-1, 4), 0, 0, Fraction(1, 1000), Fraction(1, 2)), scene.pick(")", "]")
    several = top > t or (top == t and end == "]")
    a = scene.parameter("a alpha", f"(0, {top}{end}", t if several else "1/8")
    well = f"{fill(scene.pick(*WELLS), f'm - {r + 3}')} + {t}"
    equation = scene.pick((f"(m - {r})*({well} - {a})", "0"), (f"(m - {r})*({well})", f"{a}*(m - {r})"))
    domain, start = scene.pick(
        ("real", None), ("positive", None), (f"(0, {r + 1})", None), ("real", r + Fraction(1, 64))
    )
    solve_for_m(scene, equation, domain, start)
    only = not several or start is not None or domain.startswith("(")
    return Statement(
        *scene.pick(("m", "=", str(r), only), ("m", "<", str(r + 1), only), (str(r), "<=", "m", True))
    )


def pitchfork(scene: Scene) -> Statement:
    """m = f(b*m/k) has the root 0, and for b > k two more, which leave 0 continuously."""
    f, k, case = scene.pick(*SIGMOIDS), scene.number(), scene.pick("zero", "sign", "small", "slope")
    top = k + scene.pick(0, 0, Fraction(-1, 4), Fraction(1, 1000), Fraction(1, 10**6), 3)
    domains = {"zero": (f"(0, {top}]", top), "sign": (f"({k}, inf)", 2 * k)}
    b = scene.parameter("beta g", *domains.get(case, ("positive", 2 * k)))
    u, domain, start = f"{b}*m/({k})", "real" if case == "zero" else "positive", None
    if case == "sign":
        domain, start = scene.pick(("real", None), ("real", 2), ("real", -2), ("positive", None))
    solve_for_m(scene, ("m", fill(f, u)), domain, start)
    if case == "zero":
        return Statement(scene.pick("m", "m^2", "abs(m)"), "=", "0", top <= k)
    if case == "sign":
        true = domain == "positive" or start == 2
        return Statement(*scene.pick(("0", "<", "m"), ("abs(m)", "=", "m"), ("sign(m)", "=", "1")), true)
    true, slope = scene.chance(), fill(SIGMOIDS[f], u)
    if case == "slope":
        return Statement(f"diff(m, {b})", "=", f"m*({slope})/({k}{f' - {b}*({slope})' * true})", true)
    if true:
        return Statement(*scene.pick(("m", "<", u), ("m", "<", "2"), (f"{b}*({slope})", "<", str(k))), True)
    digits = scene.pick(2, 4, 6)
    scene.point[b] = f"{k} + 1e-{2 * digits + 2}"
    return Statement(f"1e-{digits}", "<", "m", False)


def inverse_function(scene: Scene) -> Statement:
    """The one root of g(m) = u for an increasing g, which may be flat at 0."""
    terms, side = scene.rng.sample(RISING, scene.pick(1, 2, 2)), scene.pick("real", ">", ">=")
    g, slope = (fill(" + ".join(term[i] for term in terms), "m") for i in (0, 1))
    u, case, true = scene.argument(side, names="a h y"), scene.pick("slope", "limit", "sign"), scene.chance()
    solve_for_m(scene, (g, u.text), "real")
    if case == "slope":
        return Statement(f"diff(m, {u.name})", "=", f"({u.slope})/({slope}{' + 1' * (not true)})", true)
    if case == "limit":
        power = min(term[2] for term in terms)
        value = 1 / sum(term[3] for term in terms if term[2] == power)
        scene.free.remove(u.name)
        scene.move(u, Fraction(1, 10**30))
        left = f"limit(m^{power}/({u.text}), {u.name}, {u.zero})"
        return Statement(left, "=", str(value if true else scene.pick(0, 2 * value)), true)
    if true or side == ">":
        return Statement(*scene.pick(("sign(m)", "=", f"sign({u.text})"), ("0", "<=", f"m*({u.text})")), True)
    scene.move(u)
    return Statement("0", "<", f"m*({u.text})", False)


def quadratic(scene: Scene) -> Statement:
    """a*m^2 + b*m = k has a positive root, which is k/b at a = 0, and for a > 0 a negative one."""
    b, k, closed, domain = scene.number(), scene.number(), scene.chance(0.7), scene.pick("positive", "real")
    a = scene.parameter("a phi", "nonnegative" if closed else "positive", 1)
    forms = (f"{a}*m^2 + {b}*m", str(k)), ("m", f"{k}/({b} + {a}*m)"), (f"{k}/m", f"{b} + {a}*m")
    solve_for_m(scene, scene.pick(*forms), domain)
    if scene.chance(0.3):
        scene.point[a] = "0" if closed else "1"
        return Statement("m", "<", str(k / b), not closed)
    return scene.pick(
        Statement("m", "=", f"{2 * k}/({b} + sqrt({b * b} + {4 * k}*{a}))", domain == "positive"),
        Statement(f"diff(m, {a})", "=", f"-m^2/(2*{a}*m + {b})", True),
        Statement(f"diff(m, {a})", "<", "0", domain == "positive"),
    )
