"""Kinks and jumps under derivatives and means."""

import math
from collections.abc import Iterable
from fractions import Fraction

from .scene import Scene, Statement, fill

# A smooth branch: {(p, k): c} is the sum of the terms c*U^p*exp(k*U).
Branch = dict[tuple[int, int], Fraction]

# The slopes below and above 0.
CORNERS = {
    "relu(U)": (0, 1),
    "abs(U)": (-1, 1),
    "min(U, 0)": (1, 0),
    "max(U, -2*U)": (-2, 1),
    "leaky_relu(U, 1/4)": (Fraction(1, 4), 1),
    "U*heaviside(U)": (0, 1),
    "U*sign(U)": (-1, 1),
    "sqrt(U^2)": (-1, 1),
}
PIECES = {text: ({(1, 0): below}, {(1, 0): above}) for text, (below, above) in CORNERS.items()} | {
    "elu(U)": ({(0, 1): 1, (0, 0): -1}, {(1, 0): 1}),
    "exp(-abs(U))": ({(0, 1): 1}, {(0, -1): 1}),
    "hardtanh(U + 1)": ({(1, 0): 1, (0, 0): 1}, {(0, 0): 1}),  # for U > -2
}
# The values below and above 0.
JUMPS = {
    "heaviside(U)": ("0", "1"),
    "sign(U)": ("-1", "1"),
    "U/abs(U)": ("-1", "1"),
    "arg(U)": ("pi", "0"),
    "im(log(U))": ("pi", "0"),
    "atan(U) + atan(1/U)": ("-pi/2", "pi/2"),
}
# Whether U is a variance rather than a scale, and E|z|^p for p = 1, ..., 4 at U = 1.
LAWS = {
    "normal(0, U)": (True, ("sqrt(2/pi)", "1", "2*sqrt(2/pi)", "3")),
    "semicircle(U)": (True, ("8/(3*pi)", "1", "64/(15*pi)", "2")),
    "uniform(-U, U)": (False, ("1/2", "1/3", "1/4", "1/5")),
    "discrete([-U, U])": (False, ("1", "1", "1", "1")),
}
DENSITIES = (
    ("", "real", "normal_pdf(U)"),
    (", law=normal(1, 4)", "real", "normal_pdf((U - 1)/2)/2"),
    (", law=uniform(-1, 3)", "(-1, 3)", "1/4"),
    (", law=semicircle(1)", "(-2, 2)", "sqrt(4 - U^2)/(2*pi)"),
)


def collect(terms: Iterable[tuple[tuple[int, int], Fraction]]) -> Branch:
    total: Branch = {}
    for key, c in terms:
        total[key] = total.get(key, 0) + c
    return {key: c for key, c in total.items() if c}


def times(f: Branch, g: Branch) -> Branch:
    return collect(((p + q, k + j), c * b) for (p, k), c in f.items() for (q, j), b in g.items())


def plus(f: Branch, weight: int, g: Branch) -> Branch:
    return collect([*f.items(), *((key, weight * c) for key, c in g.items())])


def slope(f: Branch) -> Branch:
    return collect(term for (p, k), c in f.items() for term in (((p - 1, k), p * c), ((p, k), k * c)))


def at_zero(f: Branch) -> Fraction:
    return sum(c for (p, _), c in f.items() if p == 0)


def written(f: Branch) -> str:
    terms = (f"({c})" + f"*U^{p}" * bool(p) + f"*exp({k}*U)" * bool(k) for (p, k), c in f.items())
    return f"({' + '.join(terms) or 0})"


def product(scene: Scene) -> tuple[str, Branch, Branch]:
    """One piece or a product of two, with its branches below and above 0."""
    f = scene.pick(*PIECES)
    g = scene.pick(f, f, scene.pick(*PIECES), None, None)
    if g is None:
        return f, *map(collect, (branch.items() for branch in PIECES[f]))
    return f"({f})^2" if f == g else f"{f}*{g}", *map(times, PIECES[f], PIECES[g])


def derivative(scene: Scene) -> Statement:
    """At the kink a derivative exists if its sides agree, or if the domain ends there."""
    order, side = scene.pick(1, 1, 2), scene.pick("real", "real", ">=", "<=")
    u = scene.argument(side, linear=order == 2)
    f, below, above = product(scene)
    if scene.chance(0.75):
        # With its mirror image a kink often cancels.
        mirror = [{(p, -k): c * (-1) ** p for (p, k), c in branch.items()} for branch in (above, below)]
        g, low, high = scene.pick((fill(f, "-U"), *mirror), product(scene))
        weight = scene.pick(1, 1, -1, -1, 2)
        f, below, above = f"{f} + {weight}*{g}", plus(below, weight, low), plus(above, weight, high)
    if "hardtanh" in f:
        scene.given.append(f"abs({u.text}) < 2")
    exists = True
    for _ in range(order):
        below, above = slope(below), slope(above)
        exists &= side != "real" or at_zero(below) == at_zero(above)
    own, jump = below if side == "<=" else above, plus(above, -1, below)
    joined = f"({written(below)} + {written(jump)}*heaviside(U))" if jump else written(own)
    right, true, offset = scene.pick(
        (joined, side == "real" or not at_zero(jump), 0),
        (written(own), side != "real" or not jump, Fraction(-1, 16)),
        (f"{joined if side == 'real' else written(own)}*sign(U)^2", not (exists and at_zero(own)), 0),
    )
    if not true:
        scene.move(u, offset)
    left = f"diff({fill(f, u.text)}, {u.name}{', 2' * (order == 2)})"
    return Statement(left, "=", f"({u.slope})^{order}*{fill(right, u.text)}", true)


def scaled_mean(scene: Scene) -> Statement:
    """Under a symmetric law the mean of corner(v*z)^p is a multiple of |v|^p."""
    corner, law, p = scene.pick(*CORNERS), scene.pick("normal(0, U)", *LAWS), scene.pick(1, 2, 2, 2, 3, 4)
    (below, above), (variance, moments), inside = CORNERS[corner], LAWS[law], scene.chance(0.7)
    variance = scene.chance(0.4) if inside else variance
    real = inside and not variance and scene.chance()
    v = scene.parameter("q s" if variance else "v sigma", "real" if real else "nonnegative", 2)
    argument = f"{f'sqrt({v})' if variance else v}*z" if inside else "z"
    named = "" if inside and "normal" in law else f", law={fill(law, 1 if inside else v)}"
    left = f"E(({fill(corner, argument)})^{p}, z{named})"
    power = Fraction(p, 1 + variance)
    order = min(int(power), scene.pick(0, 1, 2, 2))
    if order:
        left = f"diff({left}, {v}{', 2' * (order == 2)})"
    weight = Fraction(above**p + (-below) ** p, 2) * math.prod(power - j for j in range(order))
    plain = f"({weight})*({moments[p - 1]})" + f"*{v}^({power - order})" * (power > order)
    odd = real and p % 2 == 1
    whole = plain + f"*sign({v})" * odd
    right, true, witness = scene.pick(
        (plain, not odd, "-1"),
        (whole, True, "2"),
        (f"{whole}*sign({v})^{1 + real}", power > order or odd, "0"),
    )
    if not true:
        scene.point[v] = witness
    return Statement(left, "=", right, true)


def hidden_jump(scene: Scene) -> Statement:
    """A jump that moves adds its size times the density to the derivative of a mean."""
    step, (law, domain, density) = scene.pick(*JUMPS, "atan(1/U)"), scene.pick(*DENSITIES)
    below, above = JUMPS.get(step, ("-pi/2", "pi/2"))
    a, weight = scene.parameter("a b theta", domain, "1/2"), scene.pick("1", "1", "U", "U^2", "cos(U)")
    direction, factor = scene.pick(1, -1), scene.pick(1, 1, 1, 0, 0, -1, 2)
    u = f"z - {a}" if direction == 1 else f"{a} - z"
    left = f"diff(E({fill(weight, 'z')}*({fill(step, u)}), z{law}), {a})"
    terms = [f"{-direction * factor}*({above} - ({below}))*{fill(f'{weight}*{density}', a)}"] * bool(factor)
    if step not in JUMPS:
        terms.append(f"{direction}*E({fill(weight, 'z')}/(1 + ({u})^2), z{law})")
    return Statement(left, "=", " + ".join(terms) or "0", factor == 1)
