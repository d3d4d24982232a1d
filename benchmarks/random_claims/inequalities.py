"""Inequalities that fail at an end or at an integer, and statements about every function."""

import itertools
import math

from .delicate import ordered
from .scene import Scene, Statement, fill

# Increasing, unbounded, and above 55 at exp(exp(60)).
SLOW = (
    "log(log(3 + U))",
    "asinh(log1p(U))",
    "log1p(U)^(1/10)",
    "U^(1/100)",
    "log1p(U)",
    "sqrt(U)/log(2 + U)",
)
# Each rises to its supremum, and is within 1/50 of it at 55.
SATURATING = (("U/(1 + U)", "1"), ("atan(U)", "pi/2"), ("U/sqrt(9 + U^2)", "1"), ("exp(-1/U)", "1"))
BUMP = "relu(x - C + 1e-6)*relu(C + 1e-6 - x)*1e12"
# Statements about the function F, each with a function for which it fails, if there is one.
EVERY_FUNCTION = (
    ("E(F(V*z + C), z)", "=", "E(F(C - V*z), z)", None),
    ("E(F(V*z + C), z)", "=", "E(F(z), z, law=normal(C, V^2))", None),
    ("E(F(z + V), z)", "=", "E(F(z)*exp(V*z - V^2/2), z)", None),
    ("E((F(V*z) - C)^2, z)", "=", "E(F(V*z)^2, z) - 2*C*E(F(V*z), z) + C^2", None),
    ("E(z*(F(V*z) + F(-V*z) + C), z)", "=", "0", None),
    ("E(F(V*z + C), z)^2", "<=", "E(F(V*z + C)^2, z)", None),
    ("E(z*F(V*z + C), z)^2", "<=", "E(F(V*z + C)^2, z)", None),
    ("2*F(V)*F(C)", "<=", "F(V)^2 + F(C)^2", None),
    ("E(F(V*z + C), z)^2", "<", "E(F(V*z + C)^2, z)", "1"),
    ("limit(E(F(V*z + C)^2, z), V, 0)", "=", "F(C)^2", "sign(x - C)"),
    ("limit(F(C + V), V, 0)", "=", "F(C)", "sign(x - C)"),
    ("limit(F(C + V) - F(C - V), V, 0)", "=", "0", "sign(x - C)"),
    ("limit((F(C + V) + F(C - V) - 2*F(C))/V, V, 0)", "=", "0", "abs(x - C)"),
    ("limit((F(C + V) - F(C))/V, V, 0)", "=", "limit((F(C) - F(C - V))/V, V, 0)", "abs(x - C)"),
    ("F(C)^2", "<=", "K*E(F(V*z)^2, z)", BUMP),
    ("E(F(V*z + C)^4, z)", "<=", "K*E(F(V*z + C)^2, z)^2", f"1e3*{BUMP}"),
    ("E(F(V*z + C)^2, z)", "<=", "K*E(abs(F(V*z + C)), z)^2", f"1e3*{BUMP}"),
)


def touching(scene: Scene) -> Statement:
    """The sides meet where the argument vanishes, and nowhere else."""
    side, relation = scene.pick(">", ">=", ">=", "real"), scene.pick("<", "<=")
    u = scene.argument(side, linear=True)
    small, large = ordered(scene, fill(scene.pick("U^2", "abs(U)") if side == "real" else "U", u.text))
    if scene.chance(0.15):
        return Statement(large, relation, small, False)
    true = relation == "<=" or side == ">"
    if not true:
        scene.move(u)
    return Statement(small, relation, large, true)


def far_end(scene: Scene) -> Statement:
    """A bound that can fail only far towards 0 or infinity."""
    true, (u, domain) = scene.chance(), scene.pick(("U", "(1, inf)"), ("1/U", "(0, 1)"))
    x = scene.parameter("x t y", domain, fill(u, 2 if true else "exp(exp(60))"))
    slow = fill(scene.pick(*SLOW), fill(u, x))
    if not true and scene.chance():
        return Statement(slow, scene.pick("<", "<="), str(scene.pick(5, 10, 20, 50)), False)
    form, top = scene.pick(*SATURATING)
    return Statement(
        fill(form, slow), scene.pick("<", "<="), top if true else f"{top} - 1/{scene.pick(20, 50)}", true
    )


def integers(scene: Scene) -> Statement:
    """The truth comes from trying every integer up to where the growth of the sides settles it."""
    low, strict = scene.pick(1, 1, 2, 5, 10), scene.chance()
    a, b, p, gap = scene.rng.randint(2, 40), scene.pick(2, 3), scene.pick(2, 3, 4), scene.pick(1, 1, 2)
    left, right, slack = scene.pick(
        (f"U^{p}", f"{b}^U", lambda n: b**n - n**p),
        ("0", f"(U - {a})*(U - {a + gap})", lambda n: (n - a) * (n - a - gap)),
        (f"1/{b}", f"abs(U - {a}/{p})", lambda n: b * abs(p * n - a) - p),
        (f"{a}*U", f"U^2 + {a * a // 4}", lambda n: n * n + a * a // 4 - a * n),
    )
    failures = (n for n in range(low, 100) if slack(n) < strict)
    if scene.chance(0.3):
        # The multiples of 1 and 2 are dense modulo 2 pi.
        wave, k, top = (
            scene.pick("sin", "cos"),
            scene.pick(1, 2),
            scene.pick("0.99", "0.9999", "0.999999", "1"),
        )
        left, right = f"{wave}({k}*U)", top
        failures = (n for n in itertools.count(low) if getattr(math, wave)(k * n) > float(top))
    witness = None if right == "1" else next(failures, None)
    n = scene.parameter("k j", "positive integer", witness or low)
    scene.given += [f"{n} >= {low}"] * (low > 1)
    return Statement(fill(left, n), "<" if strict else "<=", fill(right, n), witness is None)


def every_function(scene: Scene) -> Statement:
    left, relation, right, witness = scene.pick(*EVERY_FUNCTION)
    c, bound = scene.pick(0, 0, 0, "1/2", 1, -1), "limit" in left
    parts = {
        "F": scene.parameter("f g", "function", fill(witness or "tanh(x)", C=c), free=False),
        "V": scene.parameter("v h", "positive", "1e-12" if bound else 1, free=not bound),
        "C": c,
        "K": scene.pick(10, 30, 100),
    }
    return Statement(fill(left, **parts), relation, fill(right, **parts), witness is None)
