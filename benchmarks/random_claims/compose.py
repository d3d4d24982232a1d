"""From statements to claims, by steps whose effect on the truth is known."""

import random
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from . import (
    averages,
    covariances,
    delicate,
    gradients,
    inequalities,
    kinks,
    letters,
    limits,
    matrices,
    order,
    roots,
    tensors,
)
from .notation import tidy
from .scene import Scene, Statement, fill

Family = Callable[[Scene], Statement]
Kinds = dict[str, tuple[int, tuple[Family, ...]]]

# The weight of each kind, and its families.
GENERAL: Kinds = {
    "kinks": (10, (kinks.derivative,)),
    "means": (10, (kinks.scaled_mean, kinks.scaled_mean, kinks.hidden_jump)),
    "cancellation": (5, (delicate.cancellation,)),
    "constants": (5, (delicate.tiny_constant,)),
    "degenerate": (9, (delicate.degenerate, delicate.degenerate, delicate.threshold)),
    "roots": (
        13,
        (roots.late_roots, roots.pitchfork, roots.pitchfork, roots.inverse_function, roots.quadratic),
    ),
    "limits": (15, (limits.leading_term, limits.race, limits.race, limits.series, limits.one_sided)),
    "random-matrices": (
        11,
        (matrices.wishart_limit, matrices.wishart_limit, matrices.unscaled, matrices.square_limit),
    ),
    "exact-matrices": (6, (matrices.identity, matrices.semidefinite)),
    "ends": (8, (inequalities.touching, inequalities.far_end, delicate.closed_at_infinity)),
    "integers": (4, (inequalities.integers,)),
    "functions": (4, (inequalities.every_function,)),
}
ALGEBRA: Kinds = {
    "gradients": (3, (gradients.backpropagated, gradients.backpropagated, gradients.in_a_vector)),
    "tensors": (3, (tensors.kronecker, tensors.entrywise)),
    "pseudoinverses": (2, (letters.pseudoinverse,)),
    "powers": (2, (letters.whole_power,)),
    "special-matrices": (2, (letters.special,)),
    "order": (3, (order.norms, order.loewner)),
    "exact-means": (3, (averages.polynomial, averages.polynomial, averages.inverse_wishart)),
    "covariances": (2, (covariances.traces, covariances.sample_limit)),
}
SUITES = {"general": GENERAL, "algebra": ALGEBRA}
KINDS = GENERAL | ALGEBRA
# Two ways to write one strictly increasing function on the reals.
INCREASING = (
    ("atan(U)", "atan(U)"),
    ("U^3", "U^3"),
    ("asinh(U)", "log(U + sqrt(1 + U^2))"),
    ("U*abs(U)", "relu(U)^2 - relu(-U)^2"),
    ("U", "softplus(U) - softplus(-U)"),
    ("U", "E(U*w^2 + sin(w), w)"),
    ("U^3 + 3*U", "E((U + w)^3, w)"),
)
# Both keep every relation between the U, if the V are equal.
JOINS = ("U + V", "U + V", "U - V", "U + 2*V", "U*(1 + V^2)", "U/sqrt(1 + V^2)")
BOUNDS = ("<= abs(U)", "< softplus(U)", "<= (1 + U^2)/2", "< sqrt(1 + U^2)")
FLIPPED = {"=": "=", "!=": "!=", "<": ">", "<=": ">="}
# Nobody types a longer claim, or a factor 0.
LONGEST = 200
TIMES_ZERO = re.compile(r"(?<![\w.])0[*/]|\*0(?!\.)")


class Claim(NamedTuple):
    index: int
    kind: str
    document: dict[str, Any]
    truth: bool
    point: dict[str, str]

    @property
    def name(self) -> str:
        return next(iter(self.document["claims"]))


def is_fact(statement: Statement) -> bool:
    return statement.true and statement.relation == "=" and not statement.alone


def joined(scene: Scene, one: Statement, other: Statement) -> Statement | None:
    """A true equality, combined with a statement that keeps its relation and its truth."""
    fact, carrier = (other, one) if is_fact(other) else (one, other)
    if not is_fact(fact) or carrier.alone:
        return None
    # Between limits of matrices, a strict relation that fails by touching would be read at finite sizes.
    if "sizes" in scene.sections and carrier.relation in ("<", "!=") and not carrier.true:
        return None
    join = scene.pick(*JOINS)
    first, second = (fact.left, fact.right)[:: scene.pick(1, 1, -1)]
    return carrier._replace(left=fill(join, carrier.left, V=first), right=fill(join, carrier.right, V=second))


def perturbed(scene: Scene, fact: Statement) -> Statement:
    """A true equality, moved by a term whose sign is known, and that is 0 or not at the scene's point."""
    tiny = f"1e-{scene.pick(3, 6, 12, 20, 30)}"
    terms = [(tiny, "positive")]
    if scene.free:
        x = scene.pick(*scene.free)
        u = f"({x} - ({scene.point[x]}))"
        terms += [(f"{tiny}*exp(-{x}^2)", "positive"), (f"{u}^2", "touches"), (f"abs{u}", "touches")]
        terms += [(f"(1 - sign{u}^2)", "local"), (f"relu(1/{scene.pick(10, 1000)} - abs{u})", "local")]
    term, shape = scene.pick(*terms)
    above, below = f"{fact.right} + {term}", f"{fact.right} - {term}"
    options = [("<=", above, True)]
    if shape != "touches":
        options += [("=", above, False), ("=", below, False), ("<=", below, False)]
    if shape == "positive" or (shape == "touches" and "sizes" not in scene.sections):
        options.append(("<", above, shape == "positive"))
    return Statement(fact.left, *scene.pick(*options))


def defined(scene: Scene, name: str, text: str) -> str:
    scene.declare("definitions", **{name: tidy(text)})
    return name


def chain(scene: Scene, statement: Statement) -> str:
    """The statement as text, perhaps inside a function, behind a definition, or as a link of a chain."""
    left, relation, right, _, alone = statement
    plain = not alone and not re.search(r"\b(E|diff|limit|tr|det|logdet)\(", right)
    if not alone and "limit" not in left and re.search(r"[a-z]\(", left) and scene.chance(0.2):
        left = defined(scene, scene.pick("risk", "gap", "energy"), left)
    if plain and scene.chance(0.15):
        outer, other = scene.pick(*INCREASING)
        right = defined(scene, "closed", right) if len(tidy(right)) > 15 else right
        left, right = fill(outer, left), fill(other, right)
    elif plain and re.search("[a-z]", right) and scene.chance(0.15):
        return f"{left} {relation} {right} {fill(scene.pick(*BOUNDS), right)}"
    elif not alone and right != "0" and scene.chance(0.1):
        left, right = f"({left}) - ({right})", "0"
    if relation != "=" and (left == "0" or scene.chance(0.3)):
        return f"{right} {FLIPPED[relation]} {left}"
    return f"{left} {relation} {right}"


def document(scene: Scene, name: str, text: str) -> dict[str, Any]:
    if "system" in scene.sections:
        scene.declare(
            "system", equations=[tidy(equation) for equation in scene.sections["system"]["equations"]]
        )
    claim = {"claim": tidy(text), "given": [tidy(c) for c in scene.given]} if scene.given else tidy(text)
    return scene.sections | {"claims": {name: claim}}


def draw(seed: int, index: int, suite: str = "general") -> Claim:
    """Claim number `index` of a seed. Its kind and truth are drawn first, and then claims until one fits."""
    rng, kinds = random.Random(f"{seed}/{index}"), SUITES[suite]
    (kind,) = rng.choices(list(kinds), [weight for weight, _ in kinds.values()])
    # The vectors of the algebra have the names of the other families' parameters.
    truth, mixed = rng.random() < 0.5, rng.random() < 0.35 and kinds is GENERAL
    # One file has one set of matrices, so they never come second.
    second = rng.choice([other for other in GENERAL if other != kind and "matrices" not in other])
    for attempt in range(10_000):
        scene = Scene(rng)
        statement = rng.choice(KINDS[kind][1])(scene)
        if mixed and attempt < 500:  # Some pairs of kinds have no true equality between them.
            statement = joined(scene, statement, rng.choice(KINDS[second][1])(scene))
        elif is_fact(statement) and scene.chance(0.3):
            statement = perturbed(scene, statement)
        if statement and statement.true == truth:
            text = tidy(chain(scene, statement))
            if len(text) <= LONGEST and not TIMES_ZERO.search(f"{text} {scene.sections.get('definitions')}"):
                return Claim(index, kind, document(scene, f"c{index}", text), truth, scene.point)
    raise RuntimeError(f"no {truth} claim of the kind {kind} for seed {seed}, index {index}")
